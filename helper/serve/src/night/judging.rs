//! Finds out how the work stands, once it has ended.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use handoff::ledger::{Checked, Goal, Turn};
use handoff::night::{Night, Stop, task_folder_around};
use handoff::text::{clip, line};
use machines::night::Judgement;
use record::{GoalStatus, Record};

use super::check::Checker;
use crate::request::Situation;
use crate::services::Services;

/// The host writes a goal's verdict to its transcript a moment after the turn's end.
const VERDICT_LOOKS: usize = 20;
const VERDICT_PAUSE: Duration = Duration::from_millis(200);
const MAX_LAST_WORDS: usize = 40_000;

/// What the host has said of the main lane's last turn.
#[derive(Clone, Default)]
pub(super) struct LastTurn {
    pub transcript: Option<PathBuf>,
    pub was_judged: bool,
    /// If they are Claude's.
    pub last_words: Option<String>,
}

pub(super) struct Judge<'a> {
    pub services: &'a Arc<Services>,
    pub record: &'a Arc<Record>,
    pub checker: &'a Checker,
}

impl Judge<'_> {
    pub(super) async fn judge(&self, round: u32, has_task: bool, last_turn: LastTurn) -> Judgement {
        let Self { services, record, .. } = *self;
        let Some(night) = record.open_night() else { return Judgement::default() };
        record.recover(&services.environment).await;
        record.extend_stretches(&services.environment).await;
        record.close_stretches(&services.environment).await;
        let goal = goal_status(&night, &last_turn).await;
        record.update_nights(|nights| {
            let Some(night) = nights.open() else { return };
            night.last_words = last_turn.last_words.map(|words| clip(&record.mask(&words), MAX_LAST_WORDS));
            let verdict = goal.as_ref().filter(|goal| !goal.sentinel);
            night.goal = verdict.map(|it| Goal { is_met: it.met, reason: line(&record.mask(&it.reason), 2_000) });
        });

        let mut turns = record.read(|stored| stored.ledger.turns().to_vec());
        turns.extend(record.stretches(&services.environment).await);
        turns.retain(|turn| night.has(turn));
        let has_changes = turns.iter().any(|turn| turn.has_edits() || !turn.git.commits.is_empty());
        let is_in_task = services.scene().is_some_and(|scene| task_folder_around(&scene.project).is_some());
        let stop = match goal {
            // The host judges no goal while anything runs in the background, such as the user's own server.
            Some(GoalStatus { sentinel: true, .. }) if is_in_task && !record.has_stand_in_failed() => None,
            Some(GoalStatus { failed: true, .. }) => Some(Stop::GoalGivenUp),
            Some(GoalStatus { met: false, .. }) => Some(Stop::GoalUnmet),
            Some(_) => None,
            None => record.has_stand_in_failed().then_some(Stop::StandInUnfinished),
        };
        // The next task would meet the same closed door.
        if is_in_task && services.spares_claude.load(Ordering::Relaxed) && turns.iter().all(|turn| turn.is_idle) {
            return Judgement { stop: Some(Stop::Spared), ..Judgement::default() };
        }
        let mut judgement = Judgement { stop, has_changes, ..Judgement::default() };
        let Some(scene) = services.scene().filter(|_| has_task || has_changes) else { return judgement };
        let situation = Situation::new(services.clone(), record.clone(), scene, None);
        let Some(command) = situation.check(&situation.settings_for_claude()) else { return judgement };
        judgement.check = standing_result(&situation, &turns, &command).await;
        if judgement.check.is_none() {
            judgement.check = Some(self.checker.run(&situation, round, &command).await);
            judgement.is_check_new = true;
        }
        judgement
    }
}

/// The check's last result, if that was on the files as they are now.
async fn standing_result(situation: &Situation, turns: &[Turn], command: &str) -> Option<Checked> {
    let Situation { services, record, scene, .. } = situation;
    let turn = turns.iter().filter(|turn| turn.checks.check.is_some()).max_by_key(|turn| turn.end())?;
    let check = turn.checks.check.as_ref().filter(|check| check.result != Checked::Unfinished)?;
    if turn.project != scene.project || check.command != record.mask(command) {
        return None;
    }
    let scope = record.last_watched(&services.environment, &turn.project).scope;
    let changed = record.checkpoints(&turn.project).changed_since(check.checkpoint.as_ref()?, &scope).await;
    changed.is_ok_and(|paths| paths.is_empty()).then_some(check.result)
}

async fn goal_status(night: &Night, last_turn: &LastTurn) -> Option<GoalStatus> {
    let mut status = None;
    for _ in 0..VERDICT_LOOKS {
        let transcript = last_turn.transcript.clone()?;
        let since = night.opened_at;
        let read = tokio::task::spawn_blocking(move || record::last_goal_status(&transcript, since)).await.ok()?;
        status = read.inspect_err(|error| tracing::warn!(%error, "the goal's verdict cannot be read")).ok()?;
        if !last_turn.was_judged || status.as_ref().is_some_and(|it| it.met || it.failed) {
            break;
        }
        tokio::time::sleep(VERDICT_PAUSE).await;
    }
    status
}
