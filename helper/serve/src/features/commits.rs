//! An undo changes only files. This says which commits stay, and how to take them back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use checkpoint::Git;
use handoff::ledger::Turn;
use handoff::text::list;
use record::Record;

/// `turns` are those whose `files` have been undone: all of theirs, if `is_whole`.
pub(super) async fn that_stay(
    record: &Record,
    here: &Path,
    turns: &[Turn],
    files: &[PathBuf],
    is_whole: bool,
) -> String {
    let mut text = String::new();
    for project in turns.iter().map(|turn| &turn.project).collect::<BTreeSet<_>>() {
        // A later request may have committed these changes.
        let first = turns.iter().filter(|turn| turn.project == *project).map(Turn::end).min();
        let mut since: Vec<_> = record.read(|stored| stored.ledger.ended().cloned().collect());
        if turns.iter().any(|turn| turn.is_claudes) {
            since.extend(record.read_nights(|nights| nights.claudes.turns().to_vec()));
        }
        since.retain(|turn| turn.project == *project && Some(turn.end()) >= first);
        since.sort_by_key(Turn::end);
        let made: Vec<_> = since.into_iter().flat_map(|turn| turn.git.commits).collect();
        let found = advice(project, made, files, is_whole, project != here).await;
        text.extend(found.inspect_err(|error| tracing::warn!(%error, "the commits cannot be listed")).ok().flatten());
    }
    text
}

async fn advice(
    project: &Path,
    made: Vec<String>,
    files: &[PathBuf],
    is_whole: bool,
    is_elsewhere: bool,
) -> Result<Option<String>, checkpoint::Error> {
    let git = Git::new(project);
    let project = sandbox::resolved(project);
    let id = |commit: &str| commit.split(' ').next().unwrap_or_default().to_owned();
    let mut staying = Vec::new();
    let mut committed = BTreeSet::new();
    for commit in made {
        if git.text(&["merge-base", "--is-ancestor", &id(&commit), "HEAD"]).await.is_err() {
            continue;
        }
        let names = git
            .text(&["diff-tree", "-r", "-z", "--root", "--relative", "--name-only", "--no-commit-id", &id(&commit)])
            .await?;
        let undone: Vec<_> =
            names.split('\0').filter(|name| files.contains(&project.join(name))).map(str::to_owned).collect();
        if is_whole || !undone.is_empty() {
            staying.push(commit);
        }
        committed.extend(undone);
    }
    let Some(first) = staying.first().map(|commit| id(commit)) else { return Ok(None) };
    let parent = git.text(&["rev-parse", "--short", "--verify", "--quiet", &format!("{first}^")]).await.ok();
    let after_first = git.text(&["rev-list", "--count", &format!("{first}..HEAD")]).await?;
    let is_pushed = !git.text(&["branch", "--remotes", "--contains", &first]).await?.is_empty();
    let is_the_tip = after_first.parse() == Ok(staying.len() - 1);

    let place = is_elsewhere.then(|| project.to_string_lossy().into_owned());
    let command = |words: &[&str]| {
        let start = ["git"].into_iter().chain(place.iter().flat_map(|place| ["-C", place]));
        shlex::try_join(start.chain(words.iter().copied())).unwrap_or_default()
    };
    let names: Vec<_> = committed.iter().map(String::as_str).collect();
    let with_names = |words: &[&str]| command(&[&["--literal-pathspecs"], words, &["--"], &names].concat());
    let how = match parent.filter(|_| is_whole && is_the_tip && !is_pushed) {
        Some(parent) => format!("\nTo take them back too: {}", command(&["reset", &parent])),
        None if names.is_empty() => String::new(),
        None => format!(
            "\nTo commit this undo: {} && {}",
            with_names(&["add", "--all"]),
            with_names(&["commit", "-m", "Take back changes of the night"])
        ),
    };
    Ok(list(staying).map(|commits| format!("\nThese commits stay: {commits}.{how}")))
}
