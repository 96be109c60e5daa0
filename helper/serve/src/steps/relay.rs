//! Passes a run's output on, until the step is complete.

use std::sync::Arc;
use std::time::Duration;

use machines::chat::Relayed;
use machines::{End, Restart};
use protocol::{Event, HostCall};
use tokio::time::{Instant, timeout_at};

use super::answer::Answer;
use super::open_rows::Role;
use crate::run::{self, Output, Run};

/// The host redraws for each piece of text. So after this many, pieces are joined for a moment.
const PIECES_SENT_SINGLY: usize = 200;
const JOIN_TEXT_FOR: Duration = Duration::from_millis(25);
/// Subagents run side by side only if they are started in one step.
const JOIN_AGENTS_FOR: Duration = Duration::from_millis(300);

/// What the machine is to hear, and why Codex cannot go on, if it cannot.
/// `then` is why the run is to end after the results that it has just been given.
pub(super) async fn relay(
    answer: &mut Answer<'_>,
    run: &Arc<Run>,
    is_main: bool,
    then: Option<Restart>,
) -> (Relayed, Option<String>) {
    let reply = &answer.exchange.reply;
    let mut pieces = 0;
    let end = loop {
        let output = tokio::select! {
            output = run.next() => output,
            () = reply.closed() => return (Relayed::HungUp, None),
        };
        match output {
            // Any text would end the subagent's step, which is to be Claude's.
            Output::Text(_) if !is_main && then == Some(Restart::Claude) => {}
            Output::Text(text) => {
                pieces += 1;
                answer.say(&if pieces > PIECES_SENT_SINGLY { more_text(run, text).await } else { text }).await;
            }
            // A subagent may not have the tool that carries a row.
            Output::Row(row) if !is_main => {
                if let Some(brief) = answer.brief.as_ref().filter(|_| row.input.get("drew").is_some()) {
                    brief.drawings.lock().push(row);
                }
            }
            Output::Row(row) => {
                answer.say("").await;
                answer.end_with(row, Role::Action(run.clone())).await;
                return (Relayed::Calls { awaits_agents: false }, None);
            }
            // It would not hear their results.
            Output::Calls(_) if then == Some(Restart::Folder) => {}
            Output::Calls(calls) => {
                let calls = more_agents(run, calls).await;
                let awaits_agents = calls.iter().any(is_agent);
                run.await_results(&calls);
                answer.say("").await;
                reply.send(Event::Calls { calls }).await;
                return (Relayed::Calls { awaits_agents }, None);
            }
            Output::Answered if answer.has_text && !run.has_missed_prompt() => reply.send(Event::Answered).await,
            Output::Answered => {}
            Output::Ended(end) => break end,
        }
    };
    match end {
        End::Finished(..) if run.has_missed_prompt() => return (Relayed::Ended(End::Outdated(Restart::Prompt)), None),
        // A step with nothing in it would be taken for Claude's.
        End::Finished(..) => {
            answer.say(if answer.has_text { "" } else { "(Finished, with no closing message.)" }).await;
        }
        _ => {}
    }
    let cause = run::cause(&end);
    (Relayed::Ended(end), cause)
}

async fn more_text(run: &Run, mut text: String) -> String {
    let until = Instant::now() + JOIN_TEXT_FOR;
    while let Ok(output) = timeout_at(until, run.next()).await {
        match output {
            Output::Text(more) if Instant::now() < until => text += &more,
            other => {
                run.put_back(other);
                break;
            }
        }
    }
    text
}

async fn more_agents(run: &Run, mut calls: Vec<HostCall>) -> Vec<HostCall> {
    while calls.iter().any(is_agent)
        && let Ok(output) = tokio::time::timeout(JOIN_AGENTS_FOR, run.next()).await
    {
        match output {
            Output::Calls(more) => calls.extend(more),
            other => {
                run.put_back(other);
                break;
            }
        }
    }
    calls
}

fn is_agent(call: &HostCall) -> bool {
    call.name == "Agent"
}
