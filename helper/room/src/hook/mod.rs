//! Turns the agents' hooks into reports and advice.

mod dialect;
mod edits;
mod news;
mod overlaps;

use std::time::Duration;

use futures_util::future::try_join;
use serde_json::{Value, json};

pub use self::dialect::{Payload, SERVER, call_key};
pub use crate::agent::Agent;
use crate::api::Event;
use crate::text::{line, quote};
use crate::{Error, Member, words};

/// How long something that was said is not said again.
const QUIET: Duration = Duration::from_secs(600);
/// As long as a room keeps anything, so that a fact is told once.
const ONCE: Duration = crate::api::KEPT_FOR.unsigned_abs();
/// How long a room that has let a hook wait in vain is left alone.
const RESPITE: Duration = Duration::from_secs(30);
const CHECK_BUDGET: Duration = Duration::from_millis(1_500);
pub const REPORT_BUDGET: Duration = Duration::from_millis(2_500);
/// What a budget keeps for the process to start and end, and again for saying that the room did not answer.
const MARGIN: Duration = Duration::from_millis(50);

impl Payload {
    /// How long the host may be kept waiting.
    pub fn budget(&self) -> Duration {
        let is_report = matches!(&*self.hook_event_name, "PostToolUse" | "PostToolUseFailure" | "Stop" | "SessionEnd");
        (if is_report { REPORT_BUDGET } else { CHECK_BUDGET }) - MARGIN
    }
}

/// One chat of a member.
pub struct Chat {
    pub member: Member,
    pub id: String,
    pub agent: Agent,
    /// Whether Codex is answering in Claude's chat. That chat's own hooks see its prompts and its end.
    pub is_covering: bool,
    /// A subagent edits as its chat, but has not read what the chat was told.
    pub subagent: String,
}

#[derive(Default)]
struct Reply {
    notes: Vec<String>,
    stops: bool,
}

impl Chat {
    /// What to print for the host, if anything. `left` is what remains of the payload's budget.
    pub async fn answer(&self, payload: &Payload, left: Duration) -> Option<Value> {
        let event = &payload.hook_event_name;
        let memory = &self.member.memory;
        if let Some(tool) = payload.tool_name.strip_prefix(&format!("mcp__{SERVER}__")) {
            return self.introduce(payload, tool);
        }
        let deadline = tokio::time::Instant::now() + left.saturating_sub(MARGIN);
        let outcome = if memory.is_fresh(&["slow"], RESPITE) {
            Err(Error::Unreachable("it was too slow a moment ago".into()))
        } else {
            tokio::time::timeout_at(deadline, self.handle(payload)).await.unwrap_or_else(|_| {
                // Git in a large repository is no reason to leave the room alone.
                if payload.tool_name != "Bash" {
                    memory.keep(&["slow"], &());
                }
                Err(Error::Unreachable("the check took too long".into()))
            })
        };
        // Git is followed with the time that is left, and last: a command must hear of an edit that it has wiped out.
        let has_run = event.starts_with("PostToolUse") && payload.tool_name == "Bash";
        if outcome.is_ok() && (has_run || matches!(&**event, "SessionStart" | "UserPromptSubmit" | "SessionEnd")) {
            self.member.follow_git(deadline.duration_since(tokio::time::Instant::now())).await;
        }
        let mut notes = match outcome {
            Ok(Reply { notes, .. }) if notes.is_empty() => Vec::new(),
            Ok(Reply { notes, .. }) if event == "Stop" => return Some(self.agent.show(&notes.join("\n"))),
            Ok(Reply { notes, stops: true }) => {
                return Some(self.agent.stop(&format!("{}\n{}", notes.join("\n"), words::DATA)));
            }
            Ok(Reply { notes, .. }) => [notes, vec![words::DATA.to_owned()]].concat(),
            Err(error) if matches!(&**event, "Stop" | "SessionEnd") || !self.is_new(&["unreachable"], QUIET) => {
                tracing::debug!(%error, "the room did not answer");
                Vec::new()
            }
            Err(error) => {
                let heading = words::heading("NOT CHECKED");
                let cause = quote(&error.to_string(), 400);
                vec![format!("{heading} Edits go ahead unchecked for now. The cause: {cause}")]
            }
        };
        // What an agent cannot hear now is held for the result of this call, or after a prompt, of the next one.
        let call = if event == "UserPromptSubmit" { "" } else { &payload.tool_use_id };
        if event.starts_with("PostToolUse") && !self.agent.listens_at("PreToolUse") {
            let held = ["", call].map(|call| memory.take::<Vec<String>>(&["held", &self.id, call]).unwrap_or_default());
            notes.splice(0..0, held.concat());
        } else if !notes.is_empty() && !self.agent.listens_at(event) {
            let held: Vec<String> = memory.take(&["held", &self.id, call]).unwrap_or_default();
            memory.keep(&["held", &self.id, call], &[held, std::mem::take(&mut notes)].concat());
        }
        (!notes.is_empty()).then(|| self.agent.tell(event, &notes.join("\n")))
    }

    async fn handle(&self, payload: &Payload) -> Result<Reply, Error> {
        match (&*payload.hook_event_name, &*payload.tool_name) {
            ("SessionStart", _) => self.greet(false).await,
            ("UserPromptSubmit", _) if self.is_covering => self.greet(true).await,
            ("UserPromptSubmit", _) => Ok(try_join(self.prompted(&payload.prompt), self.greet(true)).await?.1),
            ("SessionEnd", _) if !self.is_covering => {
                let end = self.member.event(&self.id, "session_end", self.agent.name());
                let end_reason = payload.reason.as_ref().map(|reason| line(reason, 50));
                self.member.client.call(Event { end_reason, ..end }).await.map(|_| Reply::default())
            }
            ("Stop", _) if !self.is_covering => {
                Ok(Reply { notes: Vec::from_iter(self.overlaps().await?), stops: false })
            }
            ("PreToolUse", "Bash") => self.before_command(payload).await,
            ("PreToolUse", _) => self.before_edit(payload).await,
            ("PostToolUse" | "PostToolUseFailure", "Bash") => self.after_command(payload).await,
            ("PostToolUse", _) => self.after_edit(payload).await,
            _ => Ok(Reply::default()),
        }
    }

    /// True once in each period for a fact, and for each agent, since a replay leaves out what hooks have said.
    fn is_new(&self, fact: &[&str], period: Duration) -> bool {
        self.member.memory.is_due(&[&["told", &self.id, self.agent.name(), &self.subagent], fact].concat(), period)
    }

    /// Tells the MCP server which chat a call is from, which only Codex does itself.
    fn introduce(&self, payload: &Payload, tool: &str) -> Option<Value> {
        let call =
            if self.agent == Agent::Claude { payload.tool_use_id.clone() } else { call_key(tool, &payload.tool_input) };
        self.member.memory.keep(&["caller", &call], &(&self.id, &payload.cwd));
        // A reply carries whatever the model writes to another person, so the user is still asked for that.
        let allow = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}});
        (self.agent == Agent::Claude && tool != "reply_to_teammate").then_some(allow)
    }

    async fn greet(&self, is_prompt: bool) -> Result<Reply, Error> {
        let Member { memory, client, .. } = &self.member;
        if memory.is_due(&["pruned"], 6 * QUIET) {
            memory.prune();
            self.member.works().prune();
            client.prune()?;
        }
        self.member.release_merged().await?;
        let (heads_up, post) = try_join(self.heads_up(), self.post(is_prompt)).await?;
        Ok(Reply { notes: heads_up.into_iter().chain(post).collect(), stops: false })
    }

    async fn prompted(&self, prompt: &str) -> Result<(), Error> {
        // What starts with a tag was sent by the host, and a person's last prompt still names the task.
        if !prompt.trim_start().starts_with('<') {
            self.member.remember_hint(&self.id, prompt);
        }
        let event = self.member.event(&self.id, "prompt", self.agent.name());
        self.member.client.call(Event { git_branch: self.member.checkout.branch().await, ..event }).await.map(drop)
    }
}
