//! Has the mod move the chat, one step at a time.

use std::time::Duration;

use parking_lot::Mutex;
use protocol::{Arrival, Event, Move};
use tokio::sync::oneshot;

use crate::outbox::Outbox;

/// The user's `SessionStart` hooks run in this time.
const TIMEOUT: Duration = Duration::from_mins(3);

#[derive(Default)]
pub(super) struct Mover(Mutex<Option<(String, oneshot::Sender<Arrival>)>>);

impl Mover {
    pub(super) async fn make(&self, outbox: &Outbox, step: Move) -> Arrival {
        let id = uuid::Uuid::new_v4().to_string();
        let (sender, arrival) = oneshot::channel();
        *self.0.lock() = Some((id.clone(), sender));
        outbox.push(Event::Move { id, step });
        let arrival = platform::timeout(TIMEOUT, arrival).await.ok().and_then(Result::ok);
        *self.0.lock() = None;
        arrival.unwrap_or(Arrival::Failed { cause: "it gave no answer".to_owned() })
    }

    pub(super) fn is_moving(&self) -> bool {
        self.0.lock().is_some()
    }

    pub(super) fn arrived(&self, id: &str, arrival: Arrival) {
        let waiting = self.0.lock().take_if(|(awaited, _)| awaited == id);
        if waiting.is_none_or(|(_, sender)| sender.send(arrival).is_err()) {
            tracing::info!("a move of the chat has ended too late");
        }
    }
}
