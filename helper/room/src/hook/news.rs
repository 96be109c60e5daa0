//! The heads-up at the start of a chat and at a prompt.

use super::{Chat, ONCE, QUIET};
use crate::api::{Activity, Presence};
use crate::text::quote;
use crate::{Error, words};

const MAX_LINES: usize = 5;

impl Chat {
    /// The others' work that this chat has not heard of, at most once in ten minutes.
    pub(super) async fn heads_up(&self) -> Result<Option<String>, Error> {
        let last = ["heads-up", &self.id, self.agent.name()];
        if self.member.memory.is_fresh(&last, QUIET) {
            return Ok(None);
        }
        let viewer = self.viewer();
        let board = self.member.client.call(Activity::glance(viewer.clone())).await?;
        let claims = board.claims.iter().filter(|claim| !viewer.is(&claim.developer, &claim.session_id));
        let claims = claims.filter(|claim| self.is_new(&[&claim.id], ONCE)).map(words::claim);
        let sessions = board.sessions.iter().filter(|session| {
            let is_gone = session.presence == Presence::Ended && (session.yours || session.files.is_empty());
            let mut files: Vec<_> = session.files.iter().map(|file| &*file.file_path).collect();
            files.sort_unstable();
            !is_gone
                && !viewer.is(&session.developer, &session.session_id)
                && self.is_new(&[&session.session_id, &files.join("\0")], ONCE)
        });
        let lines = words::bullets(claims.chain(sessions.map(words::session)), MAX_LINES);
        Ok((!lines.is_empty()).then(|| {
            self.member.memory.keep(&last, &());
            format!("{} Others at work in this repository:\n{}", words::heading("HEADS-UP"), lines.trim_end())
        }))
    }

    /// A line about the requests that wait. At a prompt also those that the user has accepted, each in one chat only.
    pub(super) async fn post(&self, is_prompt: bool) -> Result<Vec<String>, Error> {
        let messages = match self.member.inbox().await {
            // Another machine has this name's inbox, which `status` explains.
            Err(Error::Refused { status: 403, .. }) => return Ok(Vec::new()),
            inbox => inbox?.0,
        };
        let (accepted, waiting): (Vec<_>, Vec<_>) = messages.iter().partition(|message| message.is_accepted);
        let mut notes = Vec::new();
        if waiting.iter().filter(|message| self.is_new(&[&message.id], ONCE)).count() > 0 {
            let senders: Vec<_> = waiting.iter().map(|message| &*message.from).collect();
            notes.push(format!("{} {}", words::heading("INBOX"), words::waiting(&senders)));
        }
        let due = accepted.iter().filter(|message| is_prompt && self.takes(&message.id));
        // The hosts cut a long note short.
        notes.extend(due.take(1).map(|message| {
            format!(
                "{} The user accepted request {} from {}: {} Take it up if it fits what the user asks. reply_to_teammate answers it.",
                words::heading("REQUEST"),
                quote(&message.id, 40),
                quote(&message.from, 80),
                quote(&message.text, 4_000)
            )
        }));
        Ok(notes)
    }

    /// The first chat to ask gets a request, once for each agent that answers in it.
    fn takes(&self, message: &str) -> bool {
        let memory = &self.member.memory;
        let key = ["delivered", message];
        if memory.recall::<String>(&key).is_some_and(|chat| chat != self.id) {
            return false;
        }
        memory.keep(&key, &self.id);
        self.is_new(&key, ONCE)
    }
}
