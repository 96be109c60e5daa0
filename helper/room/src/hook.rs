//! Turns the hooks of Claude Code, Codex and Git into reports and advice.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::{join_all, try_join};
use handoff::text::line;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::advice::{Advisory, Intent, Moment};
use crate::api::{Check, Event, Viewer};
use crate::edit::{Change, Edit, on_disk};
use crate::imports::Imports;
use crate::shell::{Snapshot, Stamp, stamp, visibly_written};
use crate::{Checkout, Error, Member, words};

/// The name of the room's MCP server in both hosts.
pub const SERVER: &str = "nightshift-room";
/// How long something that was said is not said again.
pub(crate) const QUIET: Duration = Duration::from_secs(600);
/// How long a room that has let a hook wait in vain is left alone.
const RESPITE: Duration = Duration::from_secs(30);
const CHECK_BUDGET: Duration = Duration::from_millis(1_500);
pub const REPORT_BUDGET: Duration = Duration::from_millis(2_500);
/// What a budget keeps for the process to start and end, and again for saying that the room did not answer.
const MARGIN: Duration = Duration::from_millis(50);
const MAX_CHECKED: usize = 16;
const MAX_REPORTED: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    Claude,
    Codex,
}

impl Agent {
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }
}

/// What both hosts give a hook.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    pub session_id: String,
    pub cwd: PathBuf,
    hook_event_name: String,
    prompt: String,
    reason: Option<String>,
    tool_name: String,
    tool_input: Value,
    tool_use_id: String,
}

impl Payload {
    /// How long the host may be kept waiting.
    pub fn budget(&self) -> Duration {
        let is_report = self.hook_event_name.starts_with("PostToolUse") || self.hook_event_name == "SessionEnd";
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
}

/// A file in a worktree of the room's repository.
struct Target {
    checkout: Checkout,
    path: String,
    change: Change,
    imports: Imports,
}

#[derive(Default)]
struct Reply {
    notes: Vec<String>,
    stops: bool,
}

impl Chat {
    /// What to print for the host, if anything. `left` is what remains of the payload's budget.
    pub async fn answer(&self, payload: &Payload, left: Duration) -> Option<Value> {
        let (event, memory) = (&payload.hook_event_name, &self.member.memory);
        if let Some(tool) = payload.tool_name.strip_prefix(&format!("mcp__{SERVER}__")) {
            return self.introduce(payload, tool);
        }
        let outcome = match memory.is_fresh(&["slow"], RESPITE) {
            true => Err(Error::Unreachable("it was too slow a moment ago".into())),
            false => {
                tokio::time::timeout(left.saturating_sub(MARGIN), self.handle(payload)).await.unwrap_or_else(|_| {
                    // Git in a large repository is no reason to leave the room alone.
                    if payload.tool_name != "Bash" {
                        memory.keep(&["slow"], &());
                    }
                    Err(Error::Unreachable("the check took too long".into()))
                })
            }
        };
        let (text, stops) = match outcome {
            Ok(reply) if reply.notes.is_empty() => return None,
            Ok(Reply { notes, stops }) => (format!("{}\n{}", notes.join("\n"), words::DATA), stops),
            Err(_) if event == "SessionEnd" || !self.is_new(&["unreachable"], QUIET) => return None,
            Err(error) => {
                let heading = words::heading("NOT CHECKED");
                (
                    format!(
                        "{heading} Edits go ahead unchecked for now. The cause: {}",
                        words::list([error.to_string()])
                    ),
                    false,
                )
            }
        };
        let output = match stops {
            true => json!({"hookEventName": event, "permissionDecision": "deny", "permissionDecisionReason": text}),
            false => json!({"hookEventName": event, "additionalContext": text}),
        };
        Some(json!({"hookSpecificOutput": output}))
    }

    async fn handle(&self, payload: &Payload) -> Result<Reply, Error> {
        match (&*payload.hook_event_name, &*payload.tool_name) {
            ("SessionStart", _) => self.greet(false).await,
            ("UserPromptSubmit", _) if !self.is_covering => {
                Ok(try_join(self.prompted(&payload.prompt), self.greet(true)).await?.1)
            }
            ("SessionEnd", _) if !self.is_covering => {
                let end = self.member.event(&self.id, "session_end", self.agent.name());
                let end_reason = payload.reason.as_ref().map(|reason| line(reason, 50));
                self.member.client.call(Event { end_reason, ..end }).await.map(|_| Reply::default())
            }
            ("PreToolUse", "Bash") => self.before_command(payload).await,
            ("PreToolUse", _) => self.before_edit(payload).await,
            ("PostToolUse" | "PostToolUseFailure", "Bash") => self.after_command(payload).await,
            ("PostToolUse", _) => self.after_edit(payload).await,
            _ => Ok(Reply::default()),
        }
    }

    /// True once in each period for a fact, and for each agent, since a replay leaves out what hooks have said.
    pub(crate) fn is_new(&self, fact: &[&str], period: Duration) -> bool {
        self.member.memory.is_due(&[&["told", &self.id, self.agent.name()], fact].concat(), period)
    }

    /// Tells the MCP server which chat a call is from, which Claude Code does not.
    fn introduce(&self, payload: &Payload, tool: &str) -> Option<Value> {
        self.member.memory.keep(&["caller", &payload.tool_use_id], &(&self.id, &payload.cwd));
        // A reply carries whatever the model writes to another person, so the user is still asked for that.
        let allow = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}});
        (self.agent == Agent::Claude && tool != "reply_to_teammate").then_some(allow)
    }

    async fn greet(&self, is_prompt: bool) -> Result<Reply, Error> {
        let Member { memory, client, .. } = &self.member;
        if memory.is_due(&["pruned"], 6 * QUIET) {
            memory.prune();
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

    async fn targets(&self, edits: Vec<Edit>) -> Vec<Target> {
        let mut targets = Vec::new();
        for edit in edits.into_iter().take(MAX_REPORTED) {
            if let Some((checkout, path)) = self.member.checkout.place(&edit.file).await {
                let (before, after) = edit.texts();
                let change = Change::between(&path, before.as_deref(), after.as_deref());
                let imports = Imports::read(&path, &after.unwrap_or_default());
                targets.push(Target { checkout, path, change, imports });
            }
        }
        targets
    }

    async fn before_edit(&self, payload: &Payload) -> Result<Reply, Error> {
        let targets = self.targets(Edit::read(&payload.tool_name, &payload.tool_input, &payload.cwd)).await;
        // Afterwards the old text is gone.
        let changes: Vec<_> = targets.iter().map(|target| (&target.path, &target.change)).collect();
        self.member.memory.keep(&["edit", &self.id, &payload.tool_use_id], &changes);
        self.advise(targets, true).await
    }

    async fn after_edit(&self, payload: &Payload) -> Result<Reply, Error> {
        let known: Vec<(String, Change)> =
            self.member.memory.take(&["edit", &self.id, &payload.tool_use_id]).unwrap_or_default();
        let mut targets = self.targets(Edit::read(&payload.tool_name, &payload.tool_input, &payload.cwd)).await;
        for target in &mut targets {
            if let Some((_, change)) = known.iter().find(|(path, _)| *path == target.path) {
                target.change = change.clone();
            }
        }
        self.report(payload, &targets).await.map(|()| Reply::default())
    }

    async fn before_command(&self, payload: &Payload) -> Result<Reply, Error> {
        let snapshot = Snapshot::take(&self.member.checkout).await;
        self.member.memory.keep(&["command", &self.id, &payload.tool_use_id], &snapshot);
        let files = visibly_written(payload.tool_input["command"].as_str().unwrap_or_default());
        self.advise(self.targets(files.iter().map(|file| Edit::unknown(payload.cwd.join(file))).collect()).await, true)
            .await
    }

    async fn after_command(&self, payload: &Payload) -> Result<Reply, Error> {
        let Member { checkout, memory, .. } = &self.member;
        let Some(before) = memory.take::<Snapshot>(&["command", &self.id, &payload.tool_use_id]) else {
            return Ok(Reply::default());
        };
        // Another agent may have reported a file of its own while the command ran.
        let is_unreported = |path: &String| {
            let file = checkout.root.join(path);
            memory
                .recall::<(Stamp, Timestamp)>(&["reported", &file.to_string_lossy()])
                .is_none_or(|(then, at)| then != stamp(&file) || at < before.at)
        };
        let mut targets = Vec::new();
        for path in before.written(checkout).await.into_iter().flatten().filter(is_unreported).take(MAX_REPORTED) {
            let change = before.change(checkout, &path).await;
            let imports = Imports::read(&path, &on_disk(&checkout.root.join(&path)).unwrap_or_default());
            targets.push(Target { checkout: checkout.clone(), path, change, imports });
        }
        self.report(payload, &targets).await?;
        self.advise(targets, false).await
    }

    async fn report(&self, payload: &Payload, targets: &[Target]) -> Result<(), Error> {
        let prefix = if self.agent == Agent::Codex { "codex:" } else { "" };
        let event = self.member.event(&self.id, "edit", &line(&format!("{prefix}{}", payload.tool_name), 100));
        for file in targets.iter().map(|target| target.checkout.root.join(&target.path)) {
            self.member.memory.keep(&["reported", &file.to_string_lossy()], &(stamp(&file), Timestamp::now()));
        }
        for targets in targets.chunk_by(|a, b| a.checkout == b.checkout) {
            let changes = targets.iter().map(|target| (target.path.clone(), target.change.clone())).collect();
            self.member.report(event.clone(), &targets[0].checkout, changes).await?;
        }
        Ok(())
    }

    async fn advise(&self, targets: Vec<Target>, is_pending: bool) -> Result<Reply, Error> {
        let advisories = join_all(targets.into_iter().take(MAX_CHECKED).map(|target| self.check(target))).await;
        let advisories = advisories.into_iter().collect::<Result<Vec<_>, _>>()?;
        let news: Vec<_> =
            advisories.into_iter().filter_map(|advisory| advisory.if_news(|fact| self.is_new(fact, QUIET))).collect();
        // Once for a file, whatever else turns up, so that a busy teammate cannot keep the agent out of it.
        let stops = |advisory: &&Advisory| advisory.is_serious() && self.is_new(&["stopped", advisory.path()], QUIET);
        let stops = is_pending && self.member.membership.strict && news.iter().filter(stops).count() > 0;
        let moment = match self.agent {
            _ if stops => Moment::Stopped,
            Agent::Claude if is_pending => Moment::Before,
            _ => Moment::After,
        };
        let mut notes: Vec<_> = news.iter().take(4).map(|advisory| advisory.text(moment)).collect();
        notes.extend(
            (news.len() > 4)
                .then(|| format!("Others are also in: {}.", words::list(news[4..].iter().map(Advisory::path)))),
        );
        notes.extend(
            stops.then(|| {
                "This edit was stopped once, and was not made. Make it again when you have looked.".to_owned()
            }),
        );
        Ok(Reply { notes, stops })
    }

    async fn check(&self, Target { checkout, path, change, imports }: Target) -> Result<Advisory, Error> {
        let check = Check {
            file_path: path.clone(),
            minutes: None,
            symbols: Vec::from_iter(change.names.iter().take(40).cloned()).join(","),
            imports: imports.list(),
            scope: if self.member.membership.nearby { "dir" } else { "file" }.to_owned(),
            viewer: Viewer::chat(&self.member.membership.developer, &self.id),
        };
        let mut seen = self.member.client.call(check).await?;
        for holders in [&mut seen.holders, &mut seen.related] {
            for holder in std::mem::take(holders) {
                match &holder.commit {
                    Some(commit) if checkout.contains("HEAD", commit).await => {}
                    _ => holders.push(holder),
                }
            }
        }
        let needs_branch = seen.holders.iter().chain(&seen.related).any(|holder| holder.checkout_id.is_none());
        let branch = if needs_branch { checkout.branch().await } else { None };
        Ok(Advisory::new(Intent { path, names: change.names, imports, checkout: checkout.id(), branch }, seen))
    }
}
