//! Scripts that stand before everyday programs in the sandbox, so that those work there as they do outside.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use record::Record;
use sandbox::{Permissions, System};

const GIT: &str = include_str!("git_shim.sh");
const MKTEMP: &str = include_str!("mktemp_shim.sh");

/// Writes those that `command` may need. Returns what the shell must do before it.
pub(crate) fn provide(
    record: &Record,
    project: &Path,
    command: &str,
    permissions: &mut Permissions,
) -> anyhow::Result<String> {
    let mut opening = String::new();
    // The word may also be a target of `make`, or a script's name.
    if command.contains("clean") || command.contains("stash") {
        permissions.set_variable("NIGHTSHIFT_PROJECT", project.to_string_lossy());
        let first_on_path = put_on_path(record, "git", GIT)?;
        opening += &format!("NIGHTSHIFT_NEXT_GIT=$(command -v git) && export NIGHTSHIFT_NEXT_GIT && {first_on_path}");
    }
    if System::THIS == System::MacOs {
        opening += &put_on_path(record, "mktemp", MKTEMP)?;
    }
    Ok(opening)
}

fn put_on_path(record: &Record, program: &str, script: &str) -> anyhow::Result<String> {
    let folder = record.scratch.join(format!("shim-{program}"));
    write(&folder.join(program), script)?;
    Ok(format!("PATH={}:$PATH; ", shlex::try_quote(&folder.to_string_lossy())?))
}

pub(super) fn write(shim: &Path, script: &str) -> std::io::Result<()> {
    if store::read_text(shim).is_ok_and(|written| written == script) {
        return Ok(());
    }
    store::jot(shim, script.as_bytes())?;
    std::fs::set_permissions(shim, PermissionsExt::from_mode(0o700))
}

#[cfg(test)]
mod tests {
    /// `echo` stands for Apple's program, and shows what that is given.
    #[test]
    fn mktemp_gets_a_whole_template_unless_it_has_been_told_where() {
        for (given, passed_on) in [
            ("", "/t/tmp.XXXXXXXXXX"),
            ("-d", "-d /t/tmp.XXXXXXXXXX"),
            ("-dt build", "-d /t/build.XXXXXXXXXX"),
            ("-d out.XXXX", "-d out.XXXX"),
            ("-p /a", "-p /a"),
            ("--tmpdir=/a", "--tmpdir=/a"),
        ] {
            let mut shell = platform::command("sh");
            shell.args(["-c", &super::MKTEMP.replace("/usr/bin/mktemp", "/bin/echo"), "mktemp"]);
            let output = shell.args(given.split_whitespace()).env("TMPDIR", "/t/").output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), passed_on);
        }
    }
}
