//! What a turn's checkpoints and Git show of its work, as it is entered in the record.

use std::collections::HashSet;
use std::path::Path;

use checkpoint::{Author, Change, Checkpoints, Comparison, Extent, Git, Scope, Span};
use handoff::claims::{Claim, Claimant};
use handoff::folders::summed_up;
use handoff::ledger::{FileChange, MAX_FILES, Turn};
use handoff::text::line;
use handoff::weakening::{self, Edit, Runner, Weakening};
use sandbox::relative;

/// Of a turn's files, this many are read for changes to the tests.
const MAX_READ: usize = 2_000;

/// The changes of `turn` that have not been undone.
pub fn span_of(turn: &Turn) -> Extent {
    Extent {
        span: Span {
            before: turn.watch.before.clone().unwrap_or_default(),
            after: turn.watch.after.clone().unwrap_or_default(),
            absences: turn.watch.absences.clone(),
        },
        claims: turn.watch.claims.clone(),
        only: Vec::new(),
        except: turn.undo.undone_paths.iter().map(Into::into).collect(),
    }
}

pub(crate) async fn enter(turn: &mut Turn, comparison: Comparison, checkpoints: &Checkpoints, scope: &Scope) {
    if let Some(command) = &turn.checks.check_command {
        turn.changes.weakened = weakenings(turn, command, &comparison, checkpoints).await;
    }
    enter_files(turn, comparison);
    if let Some(check) = &mut turn.checks.check
        && let Some(checked) = &check.checkpoint
    {
        match checkpoints.changed_since(checked, scope).await {
            Ok(paths) => check.changed_since = names(&paths, &turn.project),
            Err(error) => tracing::info!(%error, "it is not known whether a check still holds"),
        }
    }
}

/// The first of `paths`, as the record names them.
pub(crate) fn names(paths: &[std::path::PathBuf], project: &Path) -> Vec<String> {
    paths.iter().take(MAX_FILES).map(|path| relative(path, project)).collect()
}

async fn weakenings(turn: &Turn, check: &str, comparison: &Comparison, checkpoints: &Checkpoints) -> Vec<Weakening> {
    let mut changes: Vec<_> = comparison.changes.iter().filter(|change| change.can_be_shown).collect();
    changes.sort_by_key(|change| change.kind == checkpoint::Kind::Added);
    let paths: HashSet<_> = changes.into_iter().take(MAX_READ).map(|change| change.path.clone()).collect();
    let texts = checkpoints.texts(span_of(turn), paths).await;
    let texts = texts
        .inspect_err(|error| tracing::info!(%error, "changes to the tests are not looked for"))
        .unwrap_or_default();
    let edits: Vec<_> =
        texts.into_iter().map(|(path, old, new)| Edit { path: relative(&path, &turn.project), old, new }).collect();
    let runner = Runner::of(check, |name| store::read_text(&turn.project.join(name)).ok());
    let mut found = weakening::find(&edits, &runner);
    // An installed test runner is a part of the check too.
    found.extend(turn.changes.rebuildable_edits.iter().map(|path| Weakening::ChangedRunner { path: path.clone() }));
    found
}

fn enter_files(turn: &mut Turn, comparison: Comparison) {
    let project = turn.project.clone();
    let named =
        |change: &Change| FileChange { path: relative(&change.path, &project), kind: change.kind.name().into() };
    let (own, doubted): (Vec<_>, Vec<_>) = comparison.changes.iter().partition(|change| change.author == Author::Codex);
    // Edits were noted as they came. Those outside the watched folders are known in no other way.
    let noted = std::mem::replace(&mut turn.changes.files, own.iter().copied().map(named).collect());
    let is_elsewhere = |change: &FileChange| comparison.untracked.is_some() || Path::new(&change.path).is_absolute();
    let is_unwatched = |change: &FileChange| {
        comparison.unwatched.iter().any(|folder| Path::new(&change.path).starts_with(relative(folder, &project)))
    };
    for change in noted.into_iter().filter(|it| is_elsewhere(it) || is_unwatched(it)) {
        turn.changed(change);
    }
    turn.changes.file_count = turn.changes.files.len();
    turn.changes.files = summed_up(std::mem::take(&mut turn.changes.files), MAX_FILES);
    let lines = own.iter().filter_map(|change| Some((relative(&change.path, &project), change.lines?)));
    turn.changes.lines = lines.filter(|(path, _)| turn.changes.files.iter().any(|file| file.path == *path)).collect();

    turn.changes.doubted = summed_up(doubted.into_iter().map(named).collect(), MAX_FILES);
    turn.changes.unwatched =
        comparison.unwatched.iter().take(MAX_FILES).map(|folder| relative(folder, &project)).collect();
    turn.changes.untracked = comparison.untracked;
}

/// Nothing outside Git, or before the first commit.
pub(crate) async fn head(project: &Path) -> Option<String> {
    Git::new(project).text(&["rev-parse", "--verify", "--quiet", "HEAD"]).await.ok()
}

/// The commits that were made during the actions of `turn`. Those that a checkout or a pull brought in are older than it.
pub(crate) async fn commits(turn: &Turn, head: Option<&str>) -> Vec<String> {
    let Some(head) = head.filter(|head| turn.git.head.as_deref() != Some(head)) else { return Vec::new() };
    let range = turn.git.head.as_ref().map_or(head.to_owned(), |old| format!("{old}..{head}"));
    let since = format!("--since=@{}", turn.times.started_at.unwrap_or_default().as_second() - 1);
    let log =
        ["log", "--no-show-signature", "--reverse", "--max-count=100", "--format=%ct %h %s", &since, &range, "--"];
    let log =
        Git::new(&turn.project).text(&log).await.inspect_err(|error| tracing::warn!(%error, "no list of commits"));
    let own = |commit: &str| {
        let (second, commit) = commit.split_once(' ')?;
        let second: i64 = second.parse().ok()?;
        let is_during = |claim: &Claim| {
            let seconds = claim.time.start / 1_000_000_000..=claim.time.end / 1_000_000_000;
            claim.by != Claimant::OtherChat && seconds.contains(&second)
        };
        let is_own = turn.watch.claims.as_ref().is_none_or(|claims| claims.iter().any(is_during));
        is_own.then(|| line(&handoff::mask::secrets(commit), 100))
    };
    log.unwrap_or_default().lines().filter_map(own).collect()
}
