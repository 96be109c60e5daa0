//! Claude's part of a night. A stretch lasts until a stand-in takes over or the work ends.
//!
//! Claude's calls are neither held back nor sandboxed. They are only put on record, between checkpoints.

use std::path::Path;

use checkpoint::{Checkpoints, Git, Scope};
use config::Environment;
use handoff::claims::{Claim, Claimant};
use handoff::ledger::{Check, Declined, Exit, Outcome, Turn, TurnId};
use jiff::Timestamp;

use crate::file::Record;
use crate::findings::{self, head, span_of};
use crate::nights::{Nights, Progress};
use crate::watch::Watched;
use crate::{claude_chats, other_chats, reading};

/// Some calls of Claude's in one folder.
#[derive(Default)]
pub struct ClaudesCalls {
    pub claims: Vec<Claim>,
    pub commands: Vec<(String, Exit)>,
    pub declined: Vec<Declined>,
}

impl Record {
    /// Puts `calls` on record, with a checkpoint after them. `check` is the project's.
    pub async fn note_claudes_calls(&self, project: &Path, scope: &Scope, check: Option<String>, calls: ClaudesCalls) {
        let _alone = self.stretching.lock().await;
        let checkpoint = match self.checkpoint(project, scope).await {
            Ok(kept) => Some(kept.id().to_owned()),
            // A worktree that has been removed takes its changes with it.
            Err(_) if !project.exists() => None,
            Err(error) => {
                self.note_gap(&error);
                None
            }
        };
        let is_here = |turn: &&Turn| turn.outcome == Outcome::Running && turn.project == project;
        let stretch = match self.read_nights(|it| it.claudes.turns().iter().find(is_here).map(|turn| turn.id)) {
            Some(open) => open,
            None => self.begin_stretch(project, checkpoint.clone(), check, &calls).await,
        };
        let ClaudesCalls { claims, commands, declined } = calls;
        let progress = Progress { stretch, checkpoint, claims, commands, declined };
        let mut nights = self.nights.lock();
        self.write(|| progress.append(&self.folder));
        nights.apply(progress);
    }

    /// It begins where the night's last stretch has ended, so that a call which is reported late is still in one.
    async fn begin_stretch(
        &self,
        project: &Path,
        checkpoint: Option<String>,
        check: Option<String>,
        calls: &ClaudesCalls,
    ) -> TurnId {
        let now = Timestamp::now();
        let first_call = calls.claims.iter().map(|claim| claim.time.start).min();
        let mut stretch = claudes_turn(project);
        stretch.times.started_at = first_call.and_then(|it| Timestamp::from_nanosecond(it.into()).ok()).or(Some(now));
        stretch.checks.check_command = check;
        stretch.watch.claims = Some(Vec::new());
        stretch.watch.before = checkpoint;
        stretch.git.head = head(project).await;
        let left_running = self.left_running(project);
        self.update_nights(|nights| {
            let night = nights.all.last();
            let is_before = |turn: &&Turn| {
                turn.project == project && turn.watch.after.is_some() && night.is_some_and(|night| night.has(turn))
            };
            let last = nights.claudes.ended().rfind(is_before);
            let is_latest = |turn: &Turn| last.is_none_or(|last| last.start() < turn.start());
            if let Some((turn, claims)) = left_running.filter(|(turn, _)| is_before(&turn) && is_latest(turn)) {
                stretch.watch.before = turn.watch.after;
                stretch.watch.claims = Some(claims);
                stretch.is_idle = false;
            } else if let Some(last) = last.filter(|_| first_call.is_some()) {
                stretch.watch.before.clone_from(&last.watch.after);
                stretch.git.head.clone_from(&last.git.head);
            }
            nights.claudes.begin(stretch)
        })
    }

    /// The stand-in's last turn, if it has left commands running in `project`, and what those may still change.
    fn left_running(&self, project: &Path) -> Option<(Turn, Vec<Claim>)> {
        self.read(|stored| {
            let turn = stored.ledger.turns().last().filter(|turn| turn.outcome != Outcome::Running)?;
            let running = stored.actions.iter().filter(|action| action.goes_on && action.project == project);
            let claims: Vec<_> = running.map(|action| Claim::new(Claimant::Perhaps, action.began..i64::MAX)).collect();
            (!claims.is_empty()).then(|| (turn.clone(), claims))
        })
    }

    fn note_gap(&self, error: &checkpoint::Error) {
        let gap = format!("Some of Claude's changes may be missing, since {error}.");
        self.user.tell_once(gap.clone());
        self.update_nights(|nights| nights.open().map(|night| night.gap = Some(gap)));
    }

    /// Ends Claude's open stretches, each at its last checkpoint.
    pub async fn close_stretches(&self, environment: &Environment) {
        let _alone = self.stretching.lock().await;
        let now = Timestamp::now();
        for mut stretch in self.open_stretches() {
            self.complete_stretch(environment, &mut stretch).await;
            stretch.outcome = Outcome::Finished;
            stretch.times.ended_at = Some(now);
            self.update_nights(|nights| nights.claudes.put(stretch));
        }
    }

    /// Takes a checkpoint for each open stretch, since what Claude has left running may have written more.
    pub async fn extend_stretches(&self, environment: &Environment) {
        for Turn { project, .. } in self.open_stretches() {
            let scope = self.last_watched(environment, &project).scope;
            self.note_claudes_calls(&project, &scope, None, ClaudesCalls::default()).await;
        }
    }

    /// Ends the stretches that a closed terminal has cut off. Whatever has changed since their last line is in doubt.
    pub async fn recover_stretches(&self, environment: &Environment) {
        let gone = reading::last_alive(&self.folder).unwrap_or_default();
        for Turn { project, .. } in self.open_stretches() {
            let calls =
                ClaudesCalls { claims: vec![Claim::new(Claimant::Perhaps, gone..i64::MAX)], ..Default::default() };
            self.note_claudes_calls(&project, &self.last_watched(environment, &project).scope, None, calls).await;
        }
        self.close_stretches(environment).await;
    }

    /// All of Claude's stretches. An open one has its changes so far.
    pub async fn stretches(&self, environment: &Environment) -> Vec<Turn> {
        let mut stretches = self.read_nights(|nights| nights.claudes.turns().to_vec());
        for stretch in stretches.iter_mut().filter(|turn| turn.outcome == Outcome::Running) {
            self.complete_stretch(environment, stretch).await;
        }
        stretches
    }

    fn open_stretches(&self) -> Vec<Turn> {
        self.nights.lock().claudes.running().map(|turn| turn.clone()).collect()
    }

    async fn complete_stretch(&self, environment: &Environment, stretch: &mut Turn) {
        let claims = stretch.watch.claims.get_or_insert_default();
        if let Some(since) = claims.iter().map(|claim| claim.time.start).min() {
            let folder = self.folder.clone();
            let transcripts = self.transcripts.clone();
            let session = self.session.clone();
            let project = stretch.project.clone();
            let others = tokio::task::spawn_blocking(move || {
                let of_claude = claude_chats::of_other_chats(&transcripts, &session, &project, since);
                [other_chats::claims(&folder, &project, since), of_claude].concat()
            });
            match others.await {
                Ok(others) => claims.extend(others),
                Err(error) => tracing::error!(%error, "the other chats were not looked at"),
            }
        }
        let watched = self.last_watched(environment, &stretch.project);
        complete(stretch, &self.checkpoints(&stretch.project), &watched).await;
        // A commit's time is known only to the second, in which someone else may have had the chat too.
        let of_others = |turns: &[Turn]| -> Vec<String> {
            turns.iter().filter(|turn| turn.id != stretch.id).flat_map(|turn| turn.git.commits.clone()).collect()
        };
        let of_stand_ins = self.read(|stored| of_others(stored.ledger.turns()));
        let of_claude = self.read_nights(|nights| of_others(nights.claudes.turns()));
        stretch.git.commits.retain(|commit| !of_stand_ins.contains(commit) && !of_claude.contains(commit));
    }

    /// Puts the check at a night's end on record.
    pub fn note_nights_check(&self, project: &Path, check: Check) {
        let mut turn = claudes_turn(project);
        turn.outcome = Outcome::Finished;
        turn.times.started_at = Some(Timestamp::now());
        turn.times.ended_at = turn.times.started_at;
        turn.checks.check =
            Some(Check { command: self.mask(&check.command), detail: self.mask(&check.detail), ..check });
        self.update_nights(|nights| nights.claudes.begin(turn));
    }

    pub fn read_nights<T>(&self, look: impl FnOnce(&Nights) -> T) -> T {
        look(&self.nights.lock())
    }

    /// Changes them and saves them. If they cannot be saved, the night goes on from memory.
    pub fn update_nights<T>(&self, change: impl FnOnce(&mut Nights) -> T) -> T {
        self.mark_in_use();
        let mut nights = self.nights.lock();
        let outcome = change(&mut nights);
        self.write(|| nights.save(&self.folder));
        outcome
    }

    pub fn open_night(&self) -> Option<handoff::night::Night> {
        self.nights.lock().open().cloned()
    }
}

fn claudes_turn(project: &Path) -> Turn {
    Turn {
        id: TurnId::at(Timestamp::now()),
        project: project.to_owned(),
        repository: Some(config::repository_of(project)),
        is_claudes: true,
        is_idle: true,
        ..Turn::default()
    }
}

/// Enters what has changed in `stretch`, up to its last checkpoint.
pub(crate) async fn complete(stretch: &mut Turn, checkpoints: &Checkpoints, watched: &Watched) {
    if stretch.is_idle || stretch.watch.before.is_none() || stretch.watch.after.is_none() {
        return;
    }
    let project = stretch.project.clone();
    stretch.git.branch = Git::new(&project).text(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await.ok();
    stretch.git.commits = findings::commits(stretch, head(&project).await.as_deref()).await;
    match checkpoints.changes(span_of(stretch)).await {
        Ok(comparison) => findings::enter(stretch, comparison, checkpoints, &watched.scope).await,
        Err(error) => {
            tracing::warn!(%error, "Claude's changes cannot be worked out");
            stretch.changes.untracked = Some(error.to_string());
        }
    }
}
