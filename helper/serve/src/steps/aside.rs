//! Runs that answer no step of the host's: a summary, a judgement. The machine finds them a source too.

use std::sync::atomic::{AtomicU64, Ordering};

use machines::chat::{Input, LaneId, Order, Origin, Relayed, Seen, Step};
use machines::{End, Restart};
use protocol::Ending;

use super::pause::Pause;
use crate::owner::Owner;
use crate::request::Exchange;
use crate::run::{self, Task};

/// Does `task`, and returns the answer or why there is none.
pub(crate) async fn aside(exchange: &Exchange, owner: &Owner, task: Task) -> Result<String, String> {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let number = MADE.fetch_add(1, Ordering::Relaxed);
    let lane = LaneId::Aside(number);
    let step = Step {
        number: 0,
        lane: lane.clone(),
        turn: format!("aside {number}"),
        index: 0,
        model: exchange.scene.model.clone(),
        origin: Origin::Chat,
        refusal: None,
        note_is_due: Some(false),
        seen: Some(Seen::default()),
    };
    let mut last = answer(&End::Stopped, "");
    let mut pause = Pause::new(exchange, owner);
    let work = async {
        loop {
            let before = owner.status();
            match owner.send_from(Some(task.clone()), Input::Step(step.clone())).await {
                (Order::Wait, _) => pause.briefly(&before).await,
                (Order::Pause(until), _) => pause.until(until, &before).await,
                (Order::Relay { run: id, .. }, Some(run)) => {
                    pause.end();
                    let end = run.end().await;
                    last = answer(&end, run.answer());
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
        () = exchange.reply.closed() => last = answer(&End::Stopped, ""),
    }
    owner.send(Input::TurnEnded { lane, turn: step.turn, ending: Ending::Interrupted }).await;
    last
}

fn answer(end: &End, last_message: &str) -> Result<String, String> {
    match end {
        End::Finished(_) => Ok(last_message.to_owned()),
        End::Outdated(Restart::Mode) => Err("The stand-in was stopped, since the permission mode has changed.".into()),
        End::Outdated(_) => Err("The stand-in was stopped, since its thread could not be continued.".into()),
        End::Failed(_) | End::Stopped => Err(run::cause(end).unwrap_or_default()),
    }
}
