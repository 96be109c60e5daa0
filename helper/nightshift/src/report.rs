//! `nightshift report`: what was done in all of this project's chats.

use std::io::Write;

use config::Environment;
use handoff::ledger::Turn;
use handoff::night::Night;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use jobs::StoredJobs;
use serde_json::json;

pub(crate) fn print(environment: &Environment, as_json: bool) -> anyhow::Result<()> {
    let here = std::env::current_dir()?;
    let (morning, jobs, tasks) = crate::executor::block_on(async {
        let here = serve::home_of(&environment.jobs(), &here);
        let morning = record::Morning::of(environment, &here, None).await;
        let jobs = serve::job_report_lines(&environment.jobs(), &here, morning.report().night()).await;
        Ok((morning, jobs, serve::TaskReport::of(&environment.jobs(), &here).await))
    })?;
    let missing = [morning.missing.clone(), environment.jobs().missing()].concat();
    let report = morning.report().with_tasks(tasks.words());
    let entry = |turn: &Turn| {
        json!({
            "session_id": turn.chat, "request": turn.request, "subagent": turn.agent, "fallback": turn.fallback,
            "started_at": turn.times.started_at.map(Timestamp::as_millisecond), "ended_at": turn.times.ended_at.map(Timestamp::as_millisecond), "outcome": turn.outcome, "completion": turn.completion, "undone": turn.undo.undone,
            "files": turn.changes.files, "commits": turn.git.commits, "commands": turn.commands, "declined": turn.declined, "todos": turn.todos,
            "tokens": turn.usage.tokens, "branch": turn.git.branch, "check": turn.checks.check, "goal": turn.goal, "answer": turn.answer,
            "doubted": turn.changes.doubted, "undone_paths": turn.undo.undone_paths, "weakened": turn.changes.weakened,
            "rebuildable_edits": turn.changes.rebuildable_edits, "set_aside": turn.changes.set_aside,
        })
    };
    let night = |night: &Night| {
        let claudes = report.turns().iter().filter(|turn| turn.is_claudes).map(|turn| entry(turn));
        json!({
            "opened_at": night.opened_at.as_millisecond(), "task": night.task, "stage": night.stage, "goal": night.goal,
            "claude_plan": night.plan,
            "claude": claudes.collect::<Vec<_>>(),
        })
    };
    let text = if as_json {
        let turns: Vec<_> = report.all_stand_ins().into_iter().map(entry).collect();
        let night = report.night().map(night);
        json!({"version": 1, "turns": turns, "night": night, "tasks": tasks.json(), "missing": missing}).to_string()
    } else {
        report.text(&TimeZone::system(), Timestamp::now(), missing) + &jobs
    };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}
