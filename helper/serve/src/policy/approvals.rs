//! The requests of a Codex with its own tools to go beyond its sandbox, put to the user one at a time.

use std::collections::VecDeque;

use config::Settings;
use futures_util::future::BoxFuture;
use handoff::ledger::Declined;
use handoff::text::line;
use protocol::Choice;
use sandbox::relative;
use standin::{Action, Approval};

use super::permit::{Edits, Permit};
use crate::request::Situation;

pub(crate) struct Approvals<'a> {
    situation: &'a Situation,
    settings: &'a Settings,
    permit: &'a Permit,
    /// What nobody was there to allow, for the record.
    pub unanswered: Vec<Declined>,
    /// Bounded by Codex, which waits for each answer.
    waiting: VecDeque<Approval>,
    /// The question about the first of them.
    asking: Option<BoxFuture<'static, Option<Choice>>>,
    allows_all: bool,
}

impl<'a> Approvals<'a> {
    pub(crate) fn new(situation: &'a Situation, settings: &'a Settings, permit: &'a Permit) -> Self {
        Self {
            situation,
            settings,
            permit,
            unanswered: Vec::new(),
            waiting: VecDeque::new(),
            asking: None,
            allows_all: false,
        }
    }

    pub(crate) fn add(&mut self, approval: Approval) {
        self.waiting.push_back(approval);
    }

    /// The next request that is decided, and whether it is allowed. Nothing is lost if this is cancelled.
    pub(crate) async fn next(&mut self) -> (Approval, bool) {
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
        let permit = self.permit;
        let record = &self.situation.record;
        match action {
            // An organization can make Codex ask, also in plan mode.
            _ if permit.edits == Edits::Never => Some(false),
            Action::Edit(edits) if edits.iter().any(|edit| permit.watched.rules.is_denied(&edit.path)) => Some(false),
            Action::Edit(edits) if edits.iter().any(|edit| self.has_no_copy(&edit.path)) => None,
            Action::Edit(_) if self.is_first_edit(action) && record.read(|stored| stored.edits_allowed) => Some(true),
            // "Allow all" was said of ordinary work, and does not reach the host's own files.
            Action::Edit(edits) if edits.iter().any(|edit| permit.watched.rules.is_protected(&edit.path)) => None,
            _ => self.allows_all.then_some(true),
        }
    }

    fn has_no_copy(&self, path: &std::path::Path) -> bool {
        let kept = self.situation.record.kept(self.situation.folder());
        kept.is_none_or(|kept| kept.at_risk_from(&sandbox::resolved(path)).is_some())
    }

    /// Whether `action` is an ordinary edit, held back only because Claude too would have to ask.
    fn is_first_edit(&self, action: &Action) -> bool {
        let permit = self.permit;
        permit.edits == Edits::AskFirst
            && matches!(action, Action::Edit(edits) if edits.iter().all(|edit| permit.watched.rules.is_ordinary(&edit.path)))
    }

    async fn ask(&mut self, approval: &Approval) -> bool {
        let Situation { scene, record, services, .. } = self.situation;
        let settings = self.settings;
        let is_first_edit = self.is_first_edit(&approval.action);
        // Codex keeps an approved command in the sandbox for as long as that closes anything.
        let outside = if self.permit.permissions.closes_anything() {
            "Codex wants to run this with more rights (it still gets no network, and no denied file)"
        } else {
            "Codex wants to run this outside its sandbox"
        };
        let (title, what) = match &approval.action {
            Action::Command(command) => (outside, command.clone()),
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
            let question = || Box::pin(services.ask(title, &body, !is_first_edit, settings.approval_timeout)) as _;
            choice = self.asking.get_or_insert_with(question).await;
        }
        match choice {
            None => {
                let remedy = if is_first_edit {
                    "/nightshift allow edits would let it through."
                } else {
                    "Only you can allow that."
                };
                services
                    .outbox
                    .tell(format!("Declined, since nobody answered. {title}: {}", line(&what, 200)).replace("?:", "?"));
                self.unanswered.push(Declined { what, remedy: remedy.into(), is_unanswered: true });
            }
            Some(Choice::Deny) => {}
            Some(_) if is_first_edit => record.update(|stored| stored.edits_allowed = true),
            Some(choice) => self.allows_all = choice == Choice::AllowAll,
        }
        choice.is_some_and(|choice| choice != Choice::Deny)
    }
}
