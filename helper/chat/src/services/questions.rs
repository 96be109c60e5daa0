//! Questions for the user, shown above the strip one at a time. None is waited on for ever.

use std::time::Duration;

use parking_lot::Mutex;
use protocol::{Choice, Question};
use tokio::sync::oneshot;

const MAX_WAITING: usize = 32;

#[derive(Default)]
pub struct Questions(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    asked: u32,
    queue: Vec<(Question, oneshot::Sender<Choice>)>,
}

impl Questions {
    /// The user's choice, or nothing if none came in time. Dropping the future withdraws the question.
    pub fn ask(
        &self,
        title: String,
        body: &str,
        offers_all: bool,
        timeout: Duration,
    ) -> impl Future<Output = Option<Choice>> + use<> {
        let (sender, answer) = oneshot::channel();
        let mut waiting = self.0.lock();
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
        async move { tokio::time::timeout(timeout, answer).await.ok()?.ok() }
    }

    pub fn current(&self) -> Option<Question> {
        let queue = &mut self.0.lock().queue;
        queue.retain(|(_, asker)| !asker.is_closed());
        queue.first().map(|(question, _)| question.clone())
    }

    /// Answers question `id`, or else the one that is shown. False if it is no longer open.
    pub fn answer(&self, id: Option<u32>, choice: Choice) -> bool {
        let id = id.or_else(|| Some(self.current()?.id));
        let queue = &mut self.0.lock().queue;
        let at = queue.iter().position(|(question, _)| Some(question.id) == id);
        at.is_some_and(|at| queue.remove(at).1.send(choice).is_ok())
    }
}
