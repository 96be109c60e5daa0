//! Runs that answer no step of the host's: a brief, a summary, a judgement. The machine finds them a source too.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use handoff::ledger;
use protocol::Ending;

use super::pause::Pause;
use crate::machine::{Input, LaneId, Order, Relayed, Seen, Step};
use crate::owner::Owner;
use crate::request::Exchange;
use crate::run::{End, Output, Purpose, Run, Task};

/// Does `task`, showing its output to `watch`. Returns how its last run has ended, and that run's record.
pub async fn aside(
    exchange: &Exchange,
    owner: &Owner,
    task: Task,
    mut watch: impl FnMut(Output),
) -> (End, Option<ledger::Turn>) {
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
    let (mut last, mut pause) = ((End::Stopped, None), Pause::new(exchange, owner));
    let work = async {
        loop {
            let before = owner.status();
            match owner.send_from(Some(task.clone()), Input::Step(step.clone())).await {
                (Order::Wait, _) => pause.briefly(&before).await,
                (Order::Pause(until), _) => pause.until(until, &before).await,
                (Order::Relay { run: id, .. }, Some(run)) => {
                    pause.end();
                    last = (follow(&run, &mut watch).await, run.record().cloned());
                    pause.cause = last.0.cause();
                    if owner.send(Input::Relayed(id, Relayed::from(&last.0))).await != Order::Again {
                        break;
                    }
                }
                _ => break,
            }
        }
    };
    tokio::select! {
        () = work => {}
        () = exchange.reply.closed() => last.0 = End::Stopped,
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
