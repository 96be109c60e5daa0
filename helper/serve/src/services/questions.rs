//! Questions for the user, shown above the strip one at a time. None is waited on for ever.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use protocol::{Choice, Question};
use tokio::sync::{Notify, oneshot};

const MAX_WAITING: usize = 32;

pub(crate) struct Questions {
    waiting: Mutex<Waiting>,
    changed: Arc<Notify>,
}

/// Has a question taken off the screen, however the wait for it ends.
struct Redraw(Arc<Notify>);

impl Drop for Redraw {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

#[derive(Default)]
struct Waiting {
    asked: u32,
    queue: Vec<(Question, oneshot::Sender<Choice>)>,
}

impl Questions {
    pub(crate) fn new(changed: Arc<Notify>) -> Self {
        Self { waiting: Mutex::default(), changed }
    }

    /// The user's choice, or nothing if none came in time. Dropping the future withdraws the question.
    pub(crate) fn ask(
        &self,
        title: String,
        body: &str,
        offers_all: bool,
        timeout: Duration,
    ) -> impl Future<Output = Option<Choice>> + use<> {
        let (sender, answer) = oneshot::channel();
        let mut waiting = self.waiting.lock();
        waiting.asked += 1;
        // Invisible characters are shown, not dropped: the user must see all of what is to run.
        let visible = |c: char| {
            if handoff::text::printable(&c.to_string()).is_empty() {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        };
        let question = Question {
            id: waiting.asked,
            title,
            body: handoff::text::clip(&body.chars().map(visible).collect::<String>(), 8_000),
            offers_all,
        };
        if waiting.queue.len() < MAX_WAITING {
            waiting.queue.push((question, sender));
        } else {
            tracing::warn!("too many questions are waiting, so one counts as unanswered");
        }
        self.changed.notify_one();
        let redraw = Redraw(self.changed.clone());
        async move {
            let _redraw = redraw;
            tokio::time::timeout(timeout, answer).await.ok()?.ok()
        }
    }

    pub(crate) fn current(&self) -> Option<Question> {
        let queue = &mut self.waiting.lock().queue;
        queue.retain(|(_, asker)| !asker.is_closed());
        queue.first().map(|(question, _)| question.clone())
    }

    /// Answers question `id`, or else the one that is shown. False if it is no longer open.
    pub(crate) fn answer(&self, id: Option<u32>, choice: Choice) -> bool {
        let id = id.or_else(|| Some(self.current()?.id));
        let queue = &mut self.waiting.lock().queue;
        let at = queue.iter().position(|(question, _)| Some(question.id) == id);
        at.is_some_and(|at| queue.remove(at).1.send(choice).is_ok())
    }
}
