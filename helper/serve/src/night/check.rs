//! The project's check at the end of a night's work.
//!
//! No model calls it, and the host applies none of its rules to a call of the mod's. It runs what the night has written,
//! so it goes the way of a stand-in's command: as it is where a rule allows it, and else in the sandbox.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use handoff::ledger::{Check, Checked};
use handoff::text::{clip, line};
use handoff::tools::exit_code_in;
use ladder::remedies;
use parking_lot::Mutex;
use protocol::{CallResult, CheckedCall, Decision, Event, PermissionMode, ProposedCall, Proviso, Ruling, Scene};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::policy::referee::Referee;
use crate::policy::verdicts::Verdicts;
use crate::request::{Exchange, Situation};
use crate::tools::translate::check_input;

/// The host lets a command run for ten minutes.
const TIMEOUT: Duration = Duration::from_mins(11);
const OUTPUT_SHOWN: usize = 12_000;

#[derive(Default)]
pub(crate) struct Checker {
    due: Mutex<Option<Due>>,
    last_output: Mutex<String>,
    counts: AtomicBool,
}

struct Due {
    round: u32,
    command: String,
    /// Its result, or why it cannot run.
    outcome: oneshot::Sender<Result<CallResult, String>>,
}

enum Way {
    Run(Value),
    NeedsVerdicts,
    Barred(String),
}

impl Checker {
    /// Has the mod run `command`, and puts the result on record.
    pub(super) async fn run(&self, situation: &Situation, round: u32, command: &str) -> Checked {
        let Situation { services, record, scene, .. } = situation;
        let scope = record.last_watched(&services.environment, &scene.project).scope;
        let (outcome, awaited) = oneshot::channel();
        *self.due.lock() = Some(Due { round, command: command.to_owned(), outcome });
        services.show_activity(Some(format!("Running your check: {}", line(&record.mask(command), 60))));
        // The sandbox is planned from this. With none, it lets nothing be written.
        drop(record.checkpoint(&scene.project, &scope).await);
        services.outbox.push(Event::CheckIsDue);
        let outcome = platform::timeout(TIMEOUT, awaited).await.ok().and_then(Result::ok);
        services.forget_confined(&call_id(round)).await;
        services.show_activity(None);

        let mut check = match outcome.unwrap_or(Err("Claude Code did not run it".to_owned())) {
            Ok(CallResult { text, failed, goes_on, is_excused }) => {
                *self.last_output.lock() = format!("$ {command}\n{}", clip(&text, OUTPUT_SHOWN));
                let exit_code = if failed { exit_code_in(&text) } else { (!goes_on).then_some(is_excused.into()) };
                Check::from_output(command, exit_code, goes_on, &text)
            }
            Err(why) => Check::new(command, Checked::Unfinished, line(&why, 300)),
        };
        check.checkpoint = record.checkpoint(&scene.project, &scope).await.ok().map(|kept| kept.id().to_owned());
        let result = check.result;
        if self.counts.load(Ordering::Relaxed) {
            record.note_nights_check(&scene.project, check);
        }
        result
    }

    /// Call this as the work's end is looked into, and with `false` when a turn begins: a check that runs beside a
    /// turn says nothing of the files that the turn leaves.
    pub(super) fn set_idle(&self, is_idle: bool) {
        self.counts.store(is_idle, Ordering::Relaxed);
    }

    pub(super) fn last_output(&self) -> String {
        self.last_output.lock().clone()
    }

    /// Replies with the call that runs the check that is due.
    pub(crate) async fn rule(&self, exchange: &Exchange, checked: &[CheckedCall]) -> anyhow::Result<()> {
        let shell_folder = &exchange.known()?.context.shell_folder;
        let Some((round, command)) = self.due.lock().as_ref().map(|due| (due.round, due.command.clone())) else {
            return Ok(());
        };
        let call = ProposedCall { tool: "Bash".into(), input: check_input(&command, exchange.folder(), shell_folder) };
        let mut verdicts = Verdicts::new(checked);
        match way_for(exchange, &call, round, &mut verdicts).await {
            Ok(Way::Run(input)) => exchange.reply.send(Event::RunCheck { round, input }).await,
            Ok(Way::NeedsVerdicts) => {
                if let Some(needed) = verdicts.still_needed() {
                    exchange.reply.send(needed).await;
                }
            }
            Ok(Way::Barred(why)) => self.finish(round, Err(format!("It was not run. {why}"))),
            Err(error) => self.finish(round, Err(format!("It needs an allow rule here. {error:#}"))),
        }
        Ok(())
    }

    pub(crate) fn finish(&self, round: u32, outcome: Result<CallResult, String>) {
        let due = self.due.lock().take_if(|due| due.round == round);
        if due.is_none_or(|due| due.outcome.send(outcome).is_err()) {
            tracing::info!(round, "a check has ended too late");
        }
    }
}

async fn way_for(
    situation: &Situation,
    call: &ProposedCall,
    round: u32,
    verdicts: &mut Verdicts<'_>,
) -> anyhow::Result<Way> {
    let Some(mut appeal) = verdicts.appeal(call, &situation.known()?.context.shell_folder) else {
        return Ok(Way::NeedsVerdicts);
    };
    appeal.id = call_id(round);
    let decision = appeal.verdict.decision;
    if let Some(by) = appeal.verdict.by.as_ref().filter(|_| decision != Decision::Allow) {
        return Ok(Way::Barred(remedies::decided_by(by, decision)));
    }
    // Where no stand-in may run there is no sandbox, and all that the night has written is Claude's.
    if decision == Decision::Allow && situation.settings().is_err() {
        return Ok(Way::Run(call.input.clone()));
    }
    // The user has named this command, so the mode need not ask about it.
    let mut scene: Scene = situation.scene.clone();
    if matches!(scene.mode(), PermissionMode::Default | PermissionMode::Auto) {
        scene.permission_mode = "acceptEdits".into();
    }
    let referee = Referee::new(situation.clone(), None);
    let mut ruled = referee.rule(&scene, &appeal, false).await?;
    if let Event::NeedVerdicts { commands } = &ruled {
        let Some(parts) = verdicts.on_parts(commands) else { return Ok(Way::NeedsVerdicts) };
        appeal.part_verdicts = Some(parts);
        ruled = referee.rule(&scene, &appeal, false).await?;
    }
    Ok(match ruled {
        Event::Ruling { ruling: Ruling::Host, .. } if decision == Decision::Allow => Way::Run(call.input.clone()),
        Event::Ruling { ruling: Ruling::Run { wrapped: Some(wrapped), .. }, .. } => Way::Run(wrapped),
        Event::Ruling { ruling: Ruling::Run { proviso: Proviso::None, .. }, .. } => Way::Run(call.input.clone()),
        Event::Ruling { advice, .. } => Way::Barred(advice.remedy),
        _ => Way::Barred(remedies::ONLY_YOU.into()),
    })
}

fn call_id(round: u32) -> String {
    format!("check-{round}")
}
