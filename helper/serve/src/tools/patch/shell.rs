//! Finds a patch in a shell command, where Codex's models often give it.

use anyhow::{Context, bail, ensure};

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const ALONE: &str = "Nothing was done. Give apply_patch a command of its own.";

#[derive(Debug, PartialEq)]
pub(crate) struct ShellPatch {
    /// The folder of a `cd` before it.
    pub folder: Option<String>,
    pub text: String,
}

/// Nothing if `command` does not call `apply_patch`.
pub(crate) fn in_command(command: &str) -> Option<anyhow::Result<ShellPatch>> {
    let (before, _) = command.split_once(BEGIN)?;
    let name_at = ["apply_patch", "applypatch"].iter().find_map(|name| before.rfind(name))?;
    let (earlier, call) = command.split_at(name_at);
    let earlier = earlier.trim_end_matches([' ', '\t']);
    let separator = ["&&", ";", "\n"].iter().find_map(|separator| earlier.strip_suffix(separator));
    // With a `<<` before it, it is the text of another command.
    let earlier = separator.or(earlier.is_empty().then_some("")).filter(|earlier| !earlier.contains("<<"))?;
    Some(read(earlier, call))
}

fn read(earlier: &str, call: &str) -> anyhow::Result<ShellPatch> {
    let folder = match shlex::split(earlier).as_deref() {
        Some([]) => None,
        Some([cd, folder]) if cd == "cd" && !folder.contains(['$', '`', '~', '*']) => Some(folder.clone()),
        _ => bail!(ALONE),
    };
    let (opening, body) = call.split_at(call.find(BEGIN).context(ALONE)?);
    let Some((_, delimiter)) = opening.split_once("<<") else {
        let Ok([_, text]) = <[String; 2]>::try_from(shlex::split(call).unwrap_or_default()) else { bail!(ALONE) };
        return Ok(ShellPatch { folder, text });
    };
    let (text, rest) = body.split_at(body.rfind(END).map_or(body.len(), |at| at + END.len()));
    ensure!([delimiter, rest].iter().all(|words| words.split_whitespace().count() <= 1), ALONE);
    Ok(ShellPatch { folder, text: text.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATCH: &str = "*** Begin Patch\n*** Add File: a\n+it's\n*** End Patch";

    #[test]
    fn a_patch_reads_alike_however_the_shell_is_given_it() {
        for (command, folder) in [
            (format!("apply_patch <<'EOF'\n{PATCH}\nEOF\n"), None),
            (format!("cd 'a b' && applypatch <<X\n{PATCH}\nX"), Some("a b")),
            (format!("cd pkg\napply_patch << X\n{PATCH}\nX"), Some("pkg")),
            (format!("apply_patch {}", shlex::try_quote(PATCH).unwrap()), None),
        ] {
            let expected = ShellPatch { folder: folder.map(Into::into), text: PATCH.into() };
            assert_eq!(in_command(&command).unwrap().unwrap(), expected);
        }
    }

    #[test]
    fn a_command_beside_a_patch_is_not_dropped_in_silence() {
        for (before, beside, after) in [("make && ", "", ""), ("", " && make", ""), ("", "", "\nmake")] {
            assert!(in_command(&format!("{before}apply_patch <<X{beside}\n{PATCH}\nX{after}")).unwrap().is_err());
        }
        assert!(in_command(&format!("cat > notes <<X\napply_patch <<Y\n{PATCH}\nY\nX")).is_none());
    }
}
