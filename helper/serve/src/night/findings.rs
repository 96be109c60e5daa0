//! What a task's chat has on record, for the task's own.

use config::Environment;
use handoff::ledger::{Turn, who_answered};
use handoff::night::Stop;
use handoff::text::line;
use jobs::{Cause, Findings, Job, SentBack, State};
use record::Record;

use crate::job_words::warnings_of;

const MAX_WARNINGS: usize = 10;

pub(super) fn state_for(stop: Option<Stop>) -> State {
    match stop {
        None => State::Completed,
        Some(Stop::OutOfTime) => State::TimedOut,
        Some(Stop::ByUser) => State::Cancelled,
        Some(Stop::Error) => unfinished("Claude's turn failed. Its chat is under /resume, and says why"),
        Some(stop) => unfinished(stop.cause()),
    }
}

fn unfinished(cause: &str) -> State {
    State::Failed { cause: Cause::Unfinished, message: format!("It stopped: {cause}.") }
}

/// `stop` is why `task` has ended unfinished.
pub(super) async fn enter(task: &mut Job, environment: &Environment, record: &Record, stop: Option<Stop>) {
    record.recover(environment).await;
    record.close_stretches(environment).await;
    let mut turns = record.read(|stored| stored.ledger.turns().to_vec());
    turns.extend(record.stretches(environment).await);
    turns.sort_by_key(Turn::end);
    let night = record.open_night().unwrap_or_default();

    let has_stand_in_worked = turns.iter().any(|turn| !turn.is_claudes && !turn.is_idle);
    // Work that was cut short has changed the files since any check.
    let was_cut_short = matches!(stop, Some(Stop::OutOfTime | Stop::Looping | Stop::ByUser));
    let check = turns.iter().rev().find_map(|turn| turn.checks.check.clone()).filter(|_| !was_cut_short);
    let mut warnings = Vec::from_iter(night.goal.filter(|goal| !goal.is_met).map(|goal| line(&goal.reason, 300)));
    let doubt = record.read(|stored| stored.ledger.since_claude().next().and_then(Turn::doubt));
    warnings.extend(doubt.map(|doubt| format!("It may be unfinished: {doubt}.")));
    for warning in turns.iter().flat_map(warnings_of) {
        if !warnings.contains(&warning) && warnings.len() < MAX_WARNINGS {
            warnings.push(warning);
        }
    }
    let who = if has_stand_in_worked { who_answered(&turns) } else { "Claude".to_owned() };
    task.findings = Findings { who: Some(who), check, warnings, ..Findings::default() };

    let stand_ins_words = turns.iter().rfind(|turn| turn.agent.is_none() && !turn.answer.is_empty());
    task.messages.extend(night.last_words.or_else(|| Some(stand_ins_words?.answer.clone())));
    if let Some(SentBack::WithComment(comment)) = task.listed.as_mut().and_then(|listed| listed.sent_back.take()) {
        task.add_to_task(&comment);
    }
}
