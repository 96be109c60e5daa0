//! Plans for projects that no sandbox could list file by file.

use handoff::deny::{Anchors, Rule};
use sandbox::{Error, OwnPlaces, Plan, Rules, Sandbox};

fn plan(files: impl Iterator<Item = String>) -> Result<Plan, Error> {
    let project = tempfile::tempdir().expect("a folder");
    for file in files.map(|name| project.path().join(name)) {
        std::fs::create_dir_all(file.parent().expect("a parent"))
            .and_then(|()| std::fs::write(file, ""))
            .expect("a file");
    }
    let anchors = Anchors { project: project.path(), home: "/none".as_ref(), claude_config: "/none".as_ref() };
    let rules = Rules::new(&[Rule { rule: "Read(*.map)".into(), source: "project".into() }], anchors);
    Plan::new(Sandbox::ReadOnly, &rules, &OwnPlaces::default())
}

#[test]
fn too_many_matches_close_their_folder_and_that_is_named() -> Result<(), Error> {
    let files = (0..300).map(|n| format!("dist/js/{n}.map")).chain(["src/a/1.map".into(), "src/a/2.map".into()]);
    assert!(plan(files)?.notices[0].ends_with("for all of: dist/js."));
    Ok(())
}

#[test]
fn the_project_itself_is_never_closed_in_silence() {
    assert!(matches!(plan((0..300).map(|n| format!("{n}.map"))), Err(Error::ClosesProject(_))));
}

/// As `/tmp` leads to `/private/tmp` on macOS.
#[test]
fn a_rule_that_leads_through_a_link_holds_for_the_real_path() -> std::io::Result<()> {
    let folder = tempfile::tempdir()?;
    let top = folder.path().canonicalize()?;
    let project = top.join("private/tmp/app");
    std::fs::create_dir_all(&project)?;
    std::os::unix::fs::symlink("private/tmp", top.join("tmp"))?;
    let rules = ["app/secret.txt", "**/*.key", "app/absent/file"]
        .map(|rest| Rule { rule: format!("Read(/{}/tmp/{rest})", top.display()), source: "user".into() });
    let rules = Rules::new(&rules, Anchors { project: &project, home: &top, claude_config: &top });
    for path in ["secret.txt", "src/a.key", "absent/file"].map(|name| project.join(name)) {
        assert!(!rules.may_read(&path) && rules.closed_paths().is_match(&path), "{}", path.display());
    }
    assert!(rules.is_ordinary(&project.join("open.txt")));
    Ok(())
}

#[test]
fn a_host_file_is_protected_under_each_name_that_a_disk_which_ignores_case_takes_for_it() {
    let none = std::path::Path::new("/none");
    let rules = Rules::new(&[], Anchors { project: none, home: none, claude_config: none });
    for name in [".MCP.json", ".mcp.jſon", "a/.Claude/settings.json"] {
        assert!(rules.is_protected(&none.join(name)), "{name}");
    }
}
