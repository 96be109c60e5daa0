//! Runs that answer no step of the host's: a brief, a summary, a judgement. The machine finds them a source too.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use handoff::ledger;
use protocol::Ending;

use super::pause::Pause;
use crate::owner::Owner;
use crate::request::Exchange;
use crate::run::{self, Output, Purpose, Run, Task};
use machines::chat::{Input, LaneId, Order, Relayed, Seen, Step};
use machines::{End, Restart};

/// Does `task`, showing its output to `watch`. Returns the answer or why there is none, and the record of its last run.
pub async fn aside(
    exchange: &Exchange,
    owner: &Owner,
    task: Task,
    mut watch: impl FnMut(Output),
) -> (Result<String, String>, Option<ledger::Turn>) {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let number = MADE.fetch_add(1, Ordering::Relaxed);
    let lane = if task.purpose == Purpose::Brief { LaneId::Brief(number) } else { LaneId::Text(number) };
    let step = Step {
        number: 0,
        lane: lane.clone(),
        turn: format!("aside {number}"),
        index: 0,
        model: exchange.scene.model.clone(),
        refusal: None,
        note_is_due: Some(false),
        seen: Some(Seen::default()),
    };
    let (mut last, mut pause) = ((answer(&End::Stopped, ""), None), Pause::new(exchange, owner));
    let work = async {
        loop {
            let before = owner.status();
            match owner.send_from(Some(task.clone()), Input::Step(step.clone())).await {
                (Order::Wait, _) => pause.briefly(&before).await,
                (Order::Pause(until), _) => pause.until(until, &before).await,
                (Order::Relay { run: id, .. }, Some(run)) => {
                    pause.end();
                    let end = follow(&run, &mut watch).await;
                    last = (answer(&end, run.answer()), run.record().cloned());
                    pause.cause = run::cause(&end);
                    if owner.send(Input::Relayed(id, Relayed::Ended(end))).await != Order::Again {
                        break;
                    }
                }
                _ => break,
            }
        }
    };
    tokio::select! {
        () = work => {}
        () = exchange.reply.closed() => last.0 = answer(&End::Stopped, ""),
    }
    owner.send(Input::TurnEnded { lane, turn: step.turn, ending: Ending::Interrupted }).await;
    last
}

async fn follow(run: &Arc<Run>, watch: &mut impl FnMut(Output)) -> End {
    loop {
        match run.next().await {
            Output::Ended(end) => return end,
            output => watch(output),
        }
    }
}

fn answer(end: &End, last_message: &str) -> Result<String, String> {
    match end {
        End::Finished(_) => Ok(last_message.to_owned()),
        End::Outdated(Restart::Mode) => Err("Codex was stopped, since the permission mode has changed.".into()),
        End::Outdated(_) => Err("Codex was stopped, since its thread could not be continued.".into()),
        End::Failed(_) | End::Stopped => Err(run::cause(end).unwrap_or_default()),
    }
}
