//! Opens and closes the record of a turn, with the checkpoints that show what changed in it.
//!
//! Turns that overlap in one project share their first checkpoint. Whichever ends first is given the changes so far,
//! and the others go on from its last checkpoint. So each change is in exactly one turn.
//!
//! There is also a checkpoint on each side of an action, so that what others change between two actions stays theirs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use checkpoint::{Author, Change, Comparison, Extent, Git, Scope, Span};
use config::Environment;
use handoff::claims::{Claim, Claimant};
use handoff::deny::Rule;
use handoff::folders::summed_up;
use handoff::ledger::{FileChange, MAX_FILES, Outcome, Ran, Turn};
use handoff::text::line;
use jiff::Timestamp;
use sandbox::Rules;

use super::actions::Action;
use super::file::Record;
use super::file::Taken;
use crate::wording::{list, relative};

pub const CUT_OFF: &str = "Claude Code or Nightshift's helper stopped in the middle of it";

const CODEX_ENDS_WITHIN: Duration = Duration::from_secs(3);

/// The checkpoint after an action serves the next action too, if that begins as soon as this.
const FRESH: Duration = Duration::from_millis(100);

/// What the checkpoints of one project cover.
#[derive(Clone)]
pub struct Watched {
    pub rules: Rules,
    pub scope: Scope,
}

impl Watched {
    pub fn new(environment: &Environment, project: &Path, deny_rules: &[Rule], folders: Vec<PathBuf>) -> Self {
        let rules = environment.rules(project, deny_rules);
        Self { scope: Scope { guarded: rules.watched_paths(), excluded: rules.closed_paths(), folders }, rules }
    }
}

impl Record {
    /// Puts a turn on record, and returns its id. Turns that overlap or serve one request fall into one group.
    pub fn begin_turn(&self, mut turn: Turn, is_restart: bool, deny_rules: Vec<Rule>, folders: Vec<PathBuf>) -> u64 {
        let now = Timestamp::now().as_millisecond();
        (turn.id, turn.started_at, turn.claims) = (now.unsigned_abs(), Some(now), Some(Vec::new()));
        // After a crash of the helper, nothing says that the request is not a new one.
        let cut_off = Outcome::Failed { cause: CUT_OFF.into() };
        self.update(|stored| {
            (stored.deny_rules, stored.folders) = (deny_rules, folders);
            let running = stored.ledger.running().next().map(|turn| turn.group.clone());
            if running.is_none() {
                stored.actions.retain(|action| is_restart && action.goes_on);
            }
            let parent = stored
                .ledger
                .turns()
                .last()
                .filter(|_| turn.agent.is_some() && (is_restart || stored.ledger.awaits_claude()));
            let shared = running.or(parent.map(|parent| parent.group.clone())).flatten();
            turn.group = shared.or(turn.group.take()).or(Some(now.to_string()));
            let id = stored.ledger.begin(turn);
            if is_restart || stored.ledger.before(id).last().is_some_and(|turn| turn.outcome == cut_off) {
                stored.ledger.carry_on(id);
            }
            id
        })
    }

    /// Has turn `id` begin where the one that it takes over from has ended, if that has left something running.
    pub async fn follow_on(&self, id: u64) {
        let _alone = self.checkpointing.lock().await;
        let Some(Turn { project, group, before: None, .. }) = self.turn(id) else { return };
        let after = self.read(|stored| {
            let is_alone = stored.ledger.turns().iter().all(|turn| turn.outcome != Outcome::Running || turn.id == id);
            let last = stored.ledger.ended().rfind(|turn| turn.project == project && turn.after.is_some())?;
            last.after.clone().filter(|_| is_alone && last.group == group && !stored.actions.is_empty())
        });
        if after.is_some() {
            let head = head(&project).await;
            self.update(|stored| stored.ledger.turn(id).map(|turn| (turn.before, turn.head) = (after, head)));
        }
    }

    /// Takes the checkpoint before an action of turn `id`. Call this before Codex can change a file.
    pub async fn watch(&self, id: u64, watched: &Watched) {
        let mut last = self.checkpointing.lock().await;
        let Some(Turn { project, before, untracked: None, .. }) = self.turn(id) else { return };
        let began = Instant::now();
        if before.is_some() {
            if !last.as_ref().is_some_and(|last| last.project == project && last.ended.elapsed() < FRESH) {
                *last = self.take_between(project, &watched.scope).await;
            }
            return;
        }
        let is_beside =
            |turn: &&Turn| turn.outcome == Outcome::Running && turn.project == project && turn.before.is_some();
        let shared = self.read(|stored| stored.ledger.turns().iter().find(is_beside).cloned());
        let (before, head) = match shared {
            Some(Turn { before: Some(before), head, .. }) => {
                *last = self.take_between(project, &watched.scope).await;
                (Ok(before), head)
            }
            _ => {
                let checkpoints = self.checkpoints(&project);
                let taken = tokio::join!(checkpoints.take(&watched.scope), head(&project));
                *last = Some(Taken { project, began, ended: Instant::now() });
                taken
            }
        };
        let before = before.inspect_err(|error| tracing::warn!(%error, "the checkpoint before a turn failed"));
        self.update(|stored| {
            if let Some(turn) = stored.ledger.turn(id) {
                turn.untracked = before.as_ref().err().map(|error| format!("no checkpoint could be saved: {error}"));
                (turn.before, turn.head) = (before.ok(), head);
            }
        });
    }

    /// Takes a checkpoint soon, while the model thinks or the user is asked.
    pub fn watch_soon(self: &Arc<Self>, project: &Path, scope: &Scope) {
        let record = self.clone();
        let project = project.to_owned();
        let scope = scope.clone();
        let asked = Instant::now();
        tokio::spawn(async move {
            let mut last = record.checkpointing.lock().await;
            let is_watched =
                |turn: &Turn| turn.outcome == Outcome::Running && turn.project == project && turn.before.is_some();
            let is_due = !last.as_ref().is_some_and(|last| last.project == project && last.began >= asked);
            if is_due && record.read(|stored| stored.ledger.turns().iter().any(is_watched)) {
                *last = record.take_between(project, &scope).await;
            }
        });
    }

    /// Notes that the user was still being asked about `call` at the time `at`. True the first time.
    pub fn still_asked(self: &Arc<Self>, environment: &Environment, call: &str, at: i64) -> bool {
        let found = self.read(|stored| {
            let action = stored.actions.iter().rfind(|action| action.call == call)?;
            Some((action.clone(), stored.deny_rules.clone(), stored.folders.clone()))
        });
        let Some((Action { call, turn, project, asked_until, .. }, rules, folders)) = found else { return true };
        self.note(turn, super::Deed::StillAsked { call, at });
        self.watch_soon(&project, &Watched::new(environment, &project, &rules, folders).scope);
        asked_until.is_none()
    }

    /// Without it, more changes are in doubt.
    async fn take_between(&self, project: PathBuf, scope: &Scope) -> Option<Taken> {
        let (began, taken) = (Instant::now(), self.checkpoints(&project).take(scope).await);
        taken.inspect_err(|error| tracing::warn!(%error, "a checkpoint between two actions failed")).ok()?;
        Some(Taken { project, began, ended: Instant::now() })
    }

    /// Whether the request of turn `id` may have changed a file so far.
    pub async fn has_changed_files(&self, id: u64, watched: &Watched) -> bool {
        let (_alone, Some(mut turn)) = (self.checkpointing.lock().await, self.turn(id)) else { return false };
        if self.read(|stored| stored.ledger.ended().any(|other| other.group == turn.group && other.has_edits())) {
            return true;
        }
        if turn.before.is_none() {
            return turn.untracked.is_some();
        }
        let compared = self.compare(&mut turn, watched).await;
        compared.map_or(true, |it| !it.changes.is_empty() || it.untracked.is_some())
    }

    /// Takes the checkpoint after `turn`, and enters that and its claims.
    async fn compare(&self, turn: &mut Turn, watched: &Watched) -> Result<Comparison, checkpoint::Error> {
        let checkpoints = self.checkpoints(&turn.project);
        let after = checkpoints.take(&watched.scope).await?;
        if let Some(claims) = &mut turn.claims {
            *claims = self.read(|stored| stored.actions.iter().flat_map(Action::claims).collect());
            let since = claims.iter().map(|claim| claim.time.start).min().unwrap_or(i64::MAX);
            claims.extend(super::other_chats::claims(&self.folder, &turn.project, since));
        }
        let mut span = span_of(turn);
        span.span.after.clone_from(&after);
        checkpoints.changes(span).await.inspect(|_| turn.after = Some(after))
    }

    /// Completes the record of turn `id` with the files that changed in it, and returns it.
    pub async fn close_turn(&self, id: u64, watched: &Watched, finish: impl FnOnce(&mut Turn)) -> Option<Turn> {
        let _alone = self.checkpointing.lock().await;
        let mut turn = self.turn(id)?;
        let mut new_head = None;
        let project = turn.project.clone();
        turn.branch = Git::new(&project).text(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await.ok();
        if turn.before.is_some() {
            let compared;
            (compared, new_head) = tokio::join!(self.compare(&mut turn, watched), head(&project));
            match compared {
                Ok(comparison) => {
                    self.warn_of_protected(&comparison, watched, &project);
                    enter(&mut turn, comparison);
                }
                Err(error) => {
                    tracing::warn!(%error, "the checkpoint after a turn failed");
                    turn.untracked = Some(error.to_string());
                }
            }
            turn.commits = commits(&turn, new_head.as_deref()).await;
            if !turn.has_edits() {
                turn.claims = turn.claims.map(|_| Vec::new());
            }
        }
        turn.ended_at = Some(Timestamp::now().as_millisecond());
        finish(&mut turn);
        let (turn, needed) = self.update(|stored| {
            let is_beside =
                |other: &&mut Turn| other.project == turn.project && other.before.is_some() && turn.after.is_some();
            for other in stored.ledger.running().filter(is_beside) {
                (other.before, other.head) = (turn.after.clone(), new_head.clone());
            }
            turn.id = stored.ledger.move_to_end(id);
            *stored.ledger.turn(turn.id)? = turn.clone();
            let shift = stored.ledger.last_shift();
            let needed =
                shift.iter().filter(|other| other.project == turn.project).find_map(|turn| turn.before.clone());
            Some((turn, needed))
        })?;
        if let Some(needed) = needed.or(turn.before.clone()).filter(|_| turn.after.is_some())
            && let Err(error) = self.checkpoints(&turn.project).trim(&needed).await
        {
            tracing::warn!(%error, "old checkpoints cannot be dropped");
        }
        Some(turn)
    }

    fn warn_of_protected(&self, comparison: &Comparison, watched: &Watched, project: &Path) {
        let is_guarded = |change: &&Change| {
            let name = relative(&change.path, project);
            watched.scope.guarded.iter().any(|path| change.path.starts_with(sandbox::resolved(path)))
                || Path::new(&name).is_relative() && name.split('/').any(|part| sandbox::HOST_FILES.contains(&part))
        };
        let guarded = comparison.changes.iter().filter(is_guarded).map(|change| relative(&change.path, project));
        if let Some(names) = list(guarded) {
            self.outbox.tell(format!("Warning: protected files changed while Codex worked: {names}. Such files can run commands outside any sandbox, so review them before you go on."));
        }
    }

    /// Completes the record of the turns that a crash cut off. What changed after the crash is not taken for Codex's.
    pub async fn recover(&self, environment: &Environment) {
        let mut cut_off = self.cut_off.lock().await;
        let (rules, folders) = self.read(|stored| (stored.deny_rules.clone(), stored.folders.clone()));
        for Turn { id, project, absences, .. } in cut_off.iter().filter_map(|id| self.turn(*id)) {
            tracing::warn!(id, "a turn was cut off by a crash");
            // The last helper's Codex may still be ending, and what it does until then must be found too.
            let since_crash = absences.first().map_or(i64::MAX, |it| checkpoint::now().saturating_sub(it.start));
            let since_crash = Duration::from_nanos(since_crash.try_into().unwrap_or(0));
            tokio::time::sleep(CODEX_ENDS_WITHIN.saturating_sub(since_crash)).await;
            let cause = CUT_OFF.into();
            let ended_at = absences.first().map(|absence| absence.start / 1_000_000);
            let is_open = |action: &&Action| action.turn == id && action.ended.is_none();
            let open: Vec<_> = self.read(|stored| stored.actions.iter().filter(is_open).cloned().collect());
            let finish = |turn: &mut Turn| {
                open.iter().flat_map(|action| &action.command).for_each(|command| turn.ran(command, Ran::CUT_OFF));
                (turn.outcome, turn.ended_at) = (Outcome::Failed { cause }, ended_at.min(turn.ended_at))
            };
            self.close_turn(id, &Watched::new(environment, &project, &rules, folders.clone()), finish).await;
        }
        cut_off.clear();
    }
}

/// The changes of `turn` that have not been undone.
pub fn span_of(turn: &Turn) -> Extent {
    Extent {
        span: Span {
            before: turn.before.clone().unwrap_or_default(),
            after: turn.after.clone().unwrap_or_default(),
            absences: turn.absences.clone(),
        },
        claims: turn.claims.clone(),
        only: Vec::new(),
        except: turn.undone_paths.iter().map(Into::into).collect(),
    }
}

fn enter(turn: &mut Turn, comparison: Comparison) {
    let project = turn.project.clone();
    let named =
        |change: &Change| FileChange { path: relative(&change.path, &project), kind: change.kind.name().into() };
    let (own, doubted): (Vec<_>, Vec<_>) = comparison.changes.iter().partition(|change| change.author == Author::Codex);
    // Edits were noted as they came. Those outside the watched folders are known in no other way.
    let noted = std::mem::replace(&mut turn.files, own.iter().copied().map(named).collect());
    let is_elsewhere = |change: &FileChange| comparison.untracked.is_some() || Path::new(&change.path).is_absolute();
    let is_unwatched = |change: &FileChange| {
        comparison.unwatched.iter().any(|folder| Path::new(&change.path).starts_with(relative(folder, &project)))
    };
    noted.into_iter().filter(|it| is_elsewhere(it) || is_unwatched(it)).for_each(|change| turn.changed(change));
    turn.file_count = turn.files.len();
    turn.files = summed_up(std::mem::take(&mut turn.files), MAX_FILES);
    let lines = own.iter().filter_map(|change| Some((relative(&change.path, &project), change.lines?)));
    turn.lines = lines.filter(|(path, _)| turn.files.iter().any(|file| file.path == *path)).collect();

    turn.doubted = summed_up(doubted.into_iter().map(named).collect(), MAX_FILES);
    turn.unwatched = comparison.unwatched.iter().take(MAX_FILES).map(|folder| relative(folder, &project)).collect();
    turn.untracked = comparison.untracked;
}

/// Nothing outside Git, or before the first commit.
async fn head(project: &Path) -> Option<String> {
    Git::new(project).text(&["rev-parse", "--verify", "--quiet", "HEAD"]).await.ok()
}

/// The commits that were made during the actions of `turn`. Those that a checkout or a pull brought in are older than it.
async fn commits(turn: &Turn, head: Option<&str>) -> Vec<String> {
    let Some(head) = head.filter(|head| turn.head.as_deref() != Some(head)) else { return Vec::new() };
    let range = turn.head.as_ref().map_or(head.to_owned(), |old| format!("{old}..{head}"));
    let since = format!("--since=@{}", turn.started_at.unwrap_or(0) / 1_000 - 1);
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
        let is_own = turn.claims.as_ref().is_none_or(|claims| claims.iter().any(is_during));
        is_own.then(|| line(&handoff::mask::secrets(commit), 100))
    };
    log.unwrap_or_default().lines().filter_map(own).collect()
}
