//! What an undo says of the files that it leaves, and of those that it asks about. Each line starts with its break.

use std::collections::BTreeSet;
use std::path::Path;

use checkpoint::{Doubt, Error, Left, Plan};
use handoff::text::{list, list_up_to};
use sandbox::relative;

const LOST_SHOWN: usize = 2_000;

/// A repository's folder stands for all that is in it.
pub(super) fn name(path: &Path, project: &Path) -> String {
    let history = path.ancestors().filter(|folder| folder.ends_with(".git") || folder.ends_with(".jj")).last();
    relative(history.unwrap_or(path), project)
}

pub(super) fn overlap(error: &Error, whereabouts: &[String]) -> String {
    let whereabouts: String = whereabouts.iter().map(|place| format!("\n{place}")).collect();
    format!(
        "Nothing was undone, because {error}.{whereabouts}\n/nightshift undo <path>… takes back only those that you name. \
         It offers to overwrite one of these, and saves what is there."
    )
}

/// `uncopied` are the deliberate edits in rebuildable folders.
pub(super) fn left<'a>(
    plans: impl Iterator<Item = &'a Plan>,
    uncopied: Vec<String>,
    project: &Path,
    scope: Option<&str>,
) -> String {
    let left: Vec<_> = plans.flat_map(|plan| &plan.left).collect();
    let names =
        |wanted: Left| list(left.iter().filter(|(_, why)| **why == wanted).map(|(path, _)| name(path, project)));
    let all = scope.map(|word| format!("{word} ")).unwrap_or_default();
    let lines = [
        names(Left::Shared).map(|names| {
            format!("Left as they are, since something else writes them too: {names}. To put one back: /nightshift undo {all}<path>")
        }),
        list(uncopied.into_iter().collect::<BTreeSet<_>>())
            .map(|names| format!("These edits stay, since what builds and installers make has no copy: {names}. Build or install again to be rid of them.")),
        names(Left::Cleared).map(|names| format!("These were removed, and a build or an install brings them back: {names}.")),
        names(Left::UsedHistory).map(|names| format!("These have been used since, so only what was removed from them comes back: {names}.")),
        names(Left::NewRepository).map(|names| format!("This new repository stays: {names}.")),
        names(Left::Uncopied).map(|names| format!("Left as they are, since there is no copy of them: {names}.")),
    ];
    lines.into_iter().flatten().map(|line| format!("\n{line}")).collect()
}

pub(super) fn absent<'a>(plans: impl Iterator<Item = &'a Plan>, whereabouts: &[String], project: &Path) -> String {
    let Some(names) = list(plans.flat_map(|plan| &plan.absent).map(|path| name(path, project))) else {
        return String::new();
    };
    let whereabouts: String = whereabouts.iter().map(|place| format!(" {place}")).collect();
    format!("\nThese files do not have those changes now: {names}.{whereabouts}")
}

pub(super) fn doubts<'a>(plans: impl Iterator<Item = &'a Plan>, project: &Path) -> String {
    let [mut lost, mut survivors, mut strays, mut others, mut named, mut overwritten] =
        <[BTreeSet<String>; 6]>::default();
    let mut is_incomplete = false;
    for doubt in plans.flat_map(|plan| &plan.doubts) {
        let names = match doubt {
            Doubt::Lost { survivors: likely, .. } => {
                survivors.extend(likely.iter().map(|path| name(path, project)));
                &mut lost
            }
            Doubt::Stray { .. } => &mut strays,
            Doubt::Author { .. } => &mut others,
            Doubt::Named { .. } => &mut named,
            Doubt::Overwrites { .. } => &mut overwritten,
            Doubt::Incomplete { .. } => {
                is_incomplete = true;
                continue;
            }
        };
        names.insert(name(doubt.path(), project));
    }
    let lines = [
        is_incomplete.then(|| "Some of the checkpoints were damaged, so a part of the work may stay.".to_owned()),
        list_up_to(LOST_SHOWN, lost)
            .map(|names| format!("No copy was kept of these, so they cannot be restored: {names}.")),
        list(survivors).map(|names| format!("These may be all that is left of them: {names}.")),
        list(strays).map(|names| format!("These seem to have been moved here, and may have no other copy: {names}.")),
        list(others).map(|names| {
            format!(
                "Someone else may have changed these, so an undo leaves them as they are unless you name them: {names}."
            )
        }),
        list(named)
            .map(|names| format!("Someone else may have changed these, and the undo takes that back too: {names}.")),
        list(overwritten)
            .map(|names| format!("These were changed again since, and the undo overwrites that too: {names}.")),
    ];
    lines.into_iter().flatten().map(|line| format!("\n{line}")).collect()
}
