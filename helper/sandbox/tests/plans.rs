//! Plans for projects that no sandbox could list file by file.

use codex::Sandbox;
use handoff::deny::{Anchors, Rule};
use sandbox::{Error, OwnPlaces, Plan, Rules};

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
