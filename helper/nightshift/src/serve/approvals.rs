//! Codex's requests to go beyond its sandbox, put to the user one at a time.

use std::collections::VecDeque;

use codex::{Action, Approval};
use futures_util::future::BoxFuture;
use handoff::text::line;

use super::Serve;
use super::chat::relative;
use super::permit::Edits;
use super::run::Job;
use crate::protocol::Choice;

pub struct Approvals<'a> {
    serve: &'a Serve,
    job: &'a Job,
    /// Bounded by Codex, which waits for each answer.
    waiting: VecDeque<Approval>,
    /// The question about the first of them.
    asking: Option<BoxFuture<'static, Option<Choice>>>,
    allows_all: bool,
}

impl<'a> Approvals<'a> {
    pub fn new(serve: &'a Serve, job: &'a Job) -> Self {
        Self { serve, job, waiting: VecDeque::new(), asking: None, allows_all: false }
    }

    pub fn add(&mut self, approval: Approval) {
        self.waiting.push_back(approval);
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The next request that is decided, and whether it is allowed. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> (Approval, bool) {
        let Some(approval) = self.waiting.front().cloned() else { return std::future::pending().await };
        let allow = match self.decided(&approval.action) {
            Some(allow) => allow,
            None => self.ask(&approval).await,
        };
        self.asking = None;
        self.waiting.pop_front();
        (approval, allow)
    }

    /// The answer, where there is no need to ask.
    fn decided(&self, action: &Action) -> Option<bool> {
        let Job { permit, chat, .. } = self.job;
        match action {
            // An organization can make Codex ask, also in plan mode.
            _ if permit.edits == Edits::Never => Some(false),
            Action::Edit(edits) if edits.iter().any(|edit| permit.rules.is_denied(&edit.path)) => Some(false),
            Action::Edit(_) if self.is_first_edit(action) && chat.read(|stored| stored.edits_allowed) => Some(true),
            // "Allow all" was said of ordinary work, and does not reach the host's own files.
            Action::Edit(edits) if edits.iter().any(|edit| permit.rules.is_protected(&edit.path)) => None,
            _ => self.allows_all.then_some(true),
        }
    }

    /// Whether `action` is an ordinary edit, held back only because Claude too would have to ask.
    fn is_first_edit(&self, action: &Action) -> bool {
        let permit = &self.job.permit;
        permit.edits == Edits::AskFirst
            && matches!(action, Action::Edit(edits) if edits.iter().all(|edit| permit.rules.is_ordinary(&edit.path)))
    }

    async fn ask(&mut self, approval: &Approval) -> bool {
        let Job { scene, settings, chat, .. } = self.job;
        let is_first_edit = self.is_first_edit(&approval.action);
        let (title, what) = match &approval.action {
            Action::Command(command) => ("Codex wants to run this outside its sandbox", command.clone()),
            Action::Edit(edits) => {
                let files = edits.iter().map(|edit| format!("{} {}", edit.kind, relative(&edit.path, &scene.project)));
                let title = if is_first_edit {
                    "Let Codex edit the project's files in this chat?"
                } else {
                    "Codex wants to change these files"
                };
                (title, files.collect::<Vec<_>>().join("\n"))
            }
            Action::Tool { name, input } => ("Codex wants to use a tool", format!("{name} {input}")),
            Action::Image => ("Codex wants to make an image", String::new()),
        };
        let mut choice = None;
        if scene.attended {
            let body = format!(
                "{what}{}",
                approval.reason.as_ref().map(|why| format!("\nIts reason: {}", line(why, 300))).unwrap_or_default()
            );
            let question = || {
                Box::pin(self.serve.questions.ask(title.into(), &body, !is_first_edit, settings.approval_timeout)) as _
            };
            choice = self.asking.get_or_insert_with(question).await;
        }
        match choice {
            None => self
                .serve
                .tell(format!("Declined, since nobody answered. {title}: {}", line(&what, 200)).replace("?:", "?")),
            Some(Choice::Deny) => {}
            Some(_) if is_first_edit => chat.update(|stored| stored.edits_allowed = true),
            Some(choice) => self.allows_all = choice == Choice::AllowAll,
        }
        choice.is_some_and(|choice| choice != Choice::Deny)
    }
}
