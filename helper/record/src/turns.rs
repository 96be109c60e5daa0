//! Opens and closes the record of a turn.
//!
//! Of turns that overlap in one project, whichever ends first is given the changes so far, and the others go on from its
//! last checkpoint. So each change is in exactly one turn.

use std::path::{Path, PathBuf};
use std::time::Duration;

use checkpoint::{Change, Comparison, Error, Git};
use config::Environment;
use handoff::claims::{Claim, Claimant};
use handoff::deny::Rule;
use handoff::ledger::{Exit, Ledger, Outcome, Turn, TurnId, Watch};
use handoff::text::list;
use jiff::{SignedDuration, Timestamp};
use sandbox::relative;

use crate::actions::{Action, Reach};
use crate::file::Record;
use crate::findings::{self, head, span_of};
use crate::watch::Watched;
use crate::{claude_chats, other_chats};

const CODEX_ENDS_WITHIN: Duration = Duration::from_secs(3);
/// Checkpoints of this age are kept whatever room they take.
const ALWAYS_KEPT: SignedDuration = SignedDuration::from_hours(24);

impl Record {
    /// Puts a turn on record, and returns its id. Turns that overlap or serve one request fall into one group.
    pub fn begin_turn(&self, mut turn: Turn, is_restart: bool, deny_rules: Vec<Rule>, folders: Vec<PathBuf>) -> TurnId {
        let now = Timestamp::now();
        turn.id = TurnId::at(now);
        turn.times.started_at = Some(now);
        turn.watch.claims = Some(Vec::new());
        turn.repository = Some(config::repository_of(&turn.project));
        self.mark_in_use();
        self.update(|stored| {
            stored.deny_rules = deny_rules;
            stored.folders = folders;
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
            turn.group = shared.or(turn.group.take()).or(Some(turn.id.to_string()));
            let id = stored.ledger.begin(turn);
            // After a crash of the helper, nothing says that the request is not a new one.
            if is_restart || stored.ledger.before(id).last().is_some_and(|turn| turn.outcome == Outcome::CutOff) {
                stored.ledger.carry_on(id);
            }
            id
        })
    }

    /// Has turn `id` begin where the one that it takes over from has ended, if that has left something running.
    pub async fn follow_on(&self, id: TurnId) {
        let _alone = self.checkpointing.lock().await;
        let Some(Turn { project, group, .. }) = self.turn(id).filter(|turn| turn.watch.before.is_none()) else {
            return;
        };
        let after = self.read(|stored| {
            let is_alone = stored.ledger.turns().iter().all(|turn| turn.outcome != Outcome::Running || turn.id == id);
            let last = stored.ledger.ended().rfind(|turn| turn.project == project && turn.watch.after.is_some())?;
            last.watch.after.clone().filter(|_| is_alone && last.group == group && !stored.actions.is_empty())
        });
        let after = after.or_else(|| self.follow_claude(id, &project));
        if after.is_some() {
            let head = head(&project).await;
            self.update(|stored| {
                stored.ledger.turn(id).map(|turn| {
                    turn.watch.before = after;
                    turn.git.head = head;
                })
            });
        }
    }

    /// Where Claude's stretch has ended, if it has just had the chat and has left a command running. What that command
    /// writes during turn `id` is then in doubt, and is not taken for the user's.
    fn follow_claude(&self, id: TurnId, project: &Path) -> Option<String> {
        let night = self.open_night()?;
        let is_here = |turn: &&Turn| turn.project == project && turn.watch.after.is_some() && night.has(turn);
        let stretch = self.read_nights(|nights| nights.claudes.ended().rfind(is_here).cloned())?;
        let is_last = self.read(|stored| stored.ledger.before(id).all(|turn| turn.start() < stretch.start()));
        let goes_on = |claim: &Claim| claim.by == Claimant::Perhaps && claim.time.end == i64::MAX;
        if !is_last || !stretch.watch.claims.iter().flatten().any(goes_on) {
            return None;
        }
        let began = stretch.watch.after.as_deref().and_then(|id| checkpoint::moment_of(id).ok())?;
        let action =
            Action { began, ended: Some(began), goes_on: true, ..Action::new("", id, project, Reach::Delegated) };
        self.update(|stored| stored.actions.push(action));
        stretch.watch.after
    }

    /// Whether the request of turn `id` may have changed a file so far.
    pub async fn has_changed_files(&self, id: TurnId, watched: &Watched) -> bool {
        let _alone = self.checkpointing.lock().await;
        let Some(mut turn) = self.turn(id) else { return false };
        let is_of_request = |other: &&Turn| other.group == turn.group;
        if !turn.changes.rebuildable_edits.is_empty()
            || self.read(|it| it.ledger.ended().filter(is_of_request).any(Turn::has_edits))
        {
            return true;
        }
        if turn.watch.before.is_none() {
            return false;
        }
        self.claim(&mut turn).await;
        let compared = self.compare(&mut turn, watched).await;
        compared.map_or(true, |it| !it.changes.is_empty() || it.untracked.is_some())
    }

    /// Enters the claims of this chat's actions, and of what other chats did meanwhile.
    async fn claim(&self, turn: &mut Turn) {
        let Some(claims) = &mut turn.watch.claims else { return };
        *claims = self.read(|stored| stored.actions.iter().flat_map(Action::claims).collect());
        let Some(since) = claims.iter().map(|claim| claim.time.start).min() else { return };
        let folder = self.folder.clone();
        let transcripts = self.transcripts.clone();
        let session = self.session.clone();
        let project = turn.project.clone();
        let others = tokio::task::spawn_blocking(move || -> Vec<Claim> {
            let of_claude = claude_chats::claims(&transcripts, &session, &project, since);
            [other_chats::claims(&folder, &project, since), of_claude].concat()
        });
        match others.await {
            Ok(others) => claims.extend(others),
            Err(error) => tracing::error!(%error, "the other chats were not looked at"),
        }
    }

    /// Takes the checkpoint after `turn`, and enters it.
    async fn compare(&self, turn: &mut Turn, watched: &Watched) -> Result<Comparison, Error> {
        let after = self.take(&mut None, &turn.project, &watched.scope, self.lulls.reader()).await?.id().to_owned();
        let mut extent = span_of(turn);
        extent.span.after.clone_from(&after);
        let comparison = self.checkpoints(&turn.project).changes(extent).await?;
        turn.watch.after = Some(after);
        Ok(comparison)
    }

    /// Enters what has changed in `turn`. If that fails, as on a full disk, it is left for [`Self::catch_up`].
    async fn enter_changes(&self, turn: &mut Turn, watched: &Watched) -> Result<(), Error> {
        let compared = self.compare(turn, watched).await;
        turn.watch.awaits_checkpoint =
            compared.as_ref().is_err_and(|error| !matches!(error, Error::Gone | Error::Untracked(_)));
        let comparison = compared.inspect_err(|error| turn.changes.untracked = Some(error.to_string()))?;
        self.warn_of_protected(&comparison, watched, &turn.project);
        findings::enter(turn, comparison, &self.checkpoints(&turn.project), &watched.scope).await;
        if !turn.has_edits() {
            turn.watch.claims = turn.watch.claims.take().map(|_| Vec::new());
        }
        Ok(())
    }

    /// Completes the record of turn `id` with the files that changed in it, and returns it.
    pub async fn close_turn(&self, id: TurnId, watched: &Watched, finish: impl FnOnce(&mut Turn)) -> Option<Turn> {
        let _alone = self.checkpointing.lock().await;
        let mut turn = self.turn(id)?;
        let mut new_head = None;
        let project = turn.project.clone();
        turn.git.branch = Git::new(&project).text(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await.ok();
        if turn.watch.before.is_some() {
            self.claim(&mut turn).await;
            new_head = head(&project).await;
            turn.git.commits = findings::commits(&turn, new_head.as_deref()).await;
            if let Err(error) = self.enter_changes(&mut turn, watched).await {
                tracing::warn!(%error, "the checkpoint after a turn failed");
                turn.watch.absences.push(checkpoint::now()..i64::MAX);
            }
        }
        turn.times.ended_at = Some(Timestamp::now());
        finish(&mut turn);
        let (turn, needed) = self.update(|stored| {
            for other in stored.ledger.running().filter(|other| goes_on_from(other, &turn)) {
                other.watch.before.clone_from(&turn.watch.after);
                other.git.head.clone_from(&new_head);
            }
            turn.id = stored.ledger.move_to_end(id);
            *stored.ledger.turn(turn.id)? = turn.clone();
            let needed = first_needed(&stored.ledger, &turn);
            Some((turn, needed))
        })?;
        let needed = needed.into_iter().chain(self.first_of_night(&turn.project)).min();
        if let Some(needed) = needed.filter(|_| turn.watch.after.is_some())
            && let Err(error) = self.checkpoints(&turn.project).trim(&needed).await
        {
            tracing::warn!(%error, "old checkpoints cannot be dropped");
        }
        Some(turn)
    }

    /// The checkpoint of `project` that an undo of the last night goes back to.
    fn first_of_night(&self, project: &Path) -> Option<String> {
        let night = self.read_nights(|nights| nights.last_worked().cloned())?;
        let first = |ledger: &Ledger| {
            let of_night = ledger.turns().iter().filter(|turn| turn.project == project && night.has(turn));
            of_night.filter_map(|turn| turn.watch.before.clone()).min()
        };
        let of_claude = self.read_nights(|nights| first(&nights.claudes));
        of_claude.into_iter().chain(self.read(|stored| first(&stored.ledger))).min()
    }

    /// Completes the turns in `project` whose last checkpoint could not be taken. The caller holds `checkpointing`.
    pub(crate) async fn catch_up(&self, project: &Path, watched: &Watched) -> Result<(), Error> {
        while let Some(mut turn) = self.awaiting_checkpoint().into_iter().find(|turn| turn.project == project) {
            let entered = self.enter_changes(&mut turn, watched).await;
            if turn.watch.awaits_checkpoint {
                return entered;
            }
            self.update(|stored| {
                let is_open = |other: &&Turn| other.outcome == Outcome::Running || other.watch.awaits_checkpoint;
                let beside = stored.ledger.turns().iter().filter(is_open).filter(|other| goes_on_from(other, &turn));
                for mut other in beside.cloned().collect::<Vec<_>>() {
                    other.watch.before.clone_from(&turn.watch.after);
                    stored.ledger.put(other);
                }
                stored.ledger.put(turn);
            });
        }
        Ok(())
    }

    fn awaiting_checkpoint(&self) -> Vec<Turn> {
        self.read(|stored| stored.ledger.ended().filter(|turn| turn.watch.awaits_checkpoint).cloned().collect())
    }

    fn warn_of_protected(&self, comparison: &Comparison, watched: &Watched, project: &Path) {
        let is_guarded = |change: &&Change| {
            let name = relative(&change.path, project);
            watched.scope.guarded.iter().any(|path| change.path.starts_with(sandbox::resolved(path)))
                || Path::new(&name).is_relative() && name.split('/').any(|part| sandbox::HOST_FILES.contains(&part))
        };
        let guarded = comparison.changes.iter().filter(is_guarded).map(|change| relative(&change.path, project));
        if let Some(names) = list(guarded) {
            self.user.tell(format!("Warning: protected files changed while a stand-in worked: {names}. Such files can run commands outside any sandbox, so review them before you go on."));
        }
    }

    /// Completes the record of the turns that a crash or a full disk cut off. What changed after the crash is not taken for Codex's.
    pub async fn recover(&self, environment: &Environment) {
        let mut cut_off = self.cut_off.lock().await;
        for Turn { id, project, watch: Watch { absences, .. }, .. } in cut_off.iter().filter_map(|id| self.turn(*id)) {
            tracing::warn!(%id, "a turn was cut off by a crash");
            // The last helper's Codex may still be ending, and what it does until then must be found too.
            let since_crash = absences.first().map_or(i64::MAX, |it| checkpoint::now().saturating_sub(it.start));
            let since_crash = Duration::from_nanos(since_crash.try_into().unwrap_or(0));
            tokio::time::sleep(CODEX_ENDS_WITHIN.saturating_sub(since_crash)).await;
            let ended_at = absences.first().and_then(|absence| Timestamp::from_nanosecond(absence.start.into()).ok());
            let is_open = |action: &&Action| action.turn == id && action.ended.is_none();
            let open: Vec<_> = self.read(|stored| stored.actions.iter().filter(is_open).cloned().collect());
            let finish = |turn: &mut Turn| {
                for command in open.iter().flat_map(|action| &action.command) {
                    turn.ran(command, Exit::CutOff);
                }
                // Its answer is noted as soon as that is whole.
                turn.outcome = if turn.completion.is_some() { Outcome::Finished } else { Outcome::CutOff };
                turn.times.ended_at = ended_at.min(turn.times.ended_at);
            };
            self.close_turn(id, &self.last_watched(environment, &project), finish).await;
        }
        cut_off.clear();
        for Turn { project, .. } in self.awaiting_checkpoint() {
            let _alone = self.checkpointing.lock().await;
            if let Err(error) = self.catch_up(&project, &self.last_watched(environment, &project)).await {
                tracing::info!(%error, "a turn still lacks its last checkpoint");
            }
        }
    }
}

/// Whether the changes of `other` so far have just been given to `ended`.
fn goes_on_from(other: &Turn, ended: &Turn) -> bool {
    other.project == ended.project && other.watch.before.is_some() && ended.watch.after.is_some()
}

/// The oldest checkpoint of the night that `latest` is part of.
fn first_needed(ledger: &Ledger, latest: &Turn) -> Option<String> {
    let shift_began = ledger.last_shift().first().map_or(TurnId::MAX, |turn| turn.id);
    let is_of_night = |turn: &&Turn| {
        turn.id >= shift_began
            || turn.outcome == Outcome::Running
            || turn.times.ended_at.and_then(|end| end.checked_add(ALWAYS_KEPT).ok()) > latest.times.ended_at
    };
    ledger
        .turns()
        .iter()
        .filter(|turn| turn.project == latest.project)
        .filter(is_of_night)
        .find_map(|turn| turn.watch.before.clone())
}
