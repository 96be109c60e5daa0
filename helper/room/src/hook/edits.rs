//! Checks an edit or a command before it runs, and reports what it changed.

use std::time::Duration;

use futures_util::future::join_all;
use handoff::text::line;
use jiff::Timestamp;

use super::{Agent, Chat, ONCE, Payload, QUIET, Reply};
use crate::advice::{Advisory, Intent, Moment};
use crate::api::Check;
use crate::commands::{Snapshot, Stamp, stamp, visibly_written};
use crate::edit::{Change, Edit, on_disk};
use crate::imports::Imports;
use crate::names::{DEFAULT, owner};
use crate::{Checkout, Error, Marks, Member, words};

const MAX_CHECKED: usize = 16;
const MAX_REPORTED: usize = 50;

/// A file in a worktree of the room's repository.
struct Target {
    checkout: Checkout,
    path: String,
    change: Change,
    /// The file as it is after the edit.
    text: Option<String>,
}

impl Chat {
    async fn targets(&self, edits: Vec<Edit>) -> Vec<Target> {
        let mut targets = Vec::new();
        for edit in edits.into_iter().take(MAX_REPORTED) {
            if let Some((checkout, path)) = self.member.checkout.place(&edit.file).await {
                let (before, after) = edit.texts();
                let change = Change::unmarked(&path, before.as_deref(), after.as_deref());
                targets.push(Target { checkout, path, change, text: after });
                // Parsing is not interrupted, so the deadline gets its chance between files.
                tokio::task::yield_now().await;
            }
        }
        targets
    }

    pub(super) async fn before_edit(&self, payload: &Payload) -> Result<Reply, Error> {
        self.member.client.open_early();
        let targets = self.targets(Edit::read(&payload.tool_name, &payload.tool_input, &payload.cwd)).await;
        // Afterwards the old text is gone.
        let changes: Vec<_> = targets.iter().map(|target| (&target.path, &target.change)).collect();
        self.member.memory.keep(&["edit", &self.id, &payload.tool_use_id], &changes);
        self.advise(targets, true).await
    }

    pub(super) async fn after_edit(&self, payload: &Payload) -> Result<Reply, Error> {
        let known: Vec<(String, Change)> =
            self.member.memory.take(&["edit", &self.id, &payload.tool_use_id]).unwrap_or_default();
        let mut targets = Vec::new();
        for edit in Edit::read(&payload.tool_name, &payload.tool_input, &payload.cwd).into_iter().take(MAX_REPORTED) {
            let Some((checkout, path)) = self.member.checkout.place(&edit.file).await else {
                continue;
            };
            let mut change =
                known.iter().find(|known| known.0 == path).map(|known| known.1.clone()).unwrap_or_else(|| {
                    let (before, after) = edit.texts();
                    Change::unmarked(&path, before.as_deref(), after.as_deref())
                });
            let committed = checkout.text_at("HEAD", &path).await;
            // An ignored file may hold a password, so not even checksums of it are sent.
            change.is_ignored = committed.is_none() && checkout.ignores(&path).await;
            change.marks =
                Marks::between(committed.as_deref(), on_disk(&edit.file).as_deref()).filter(|_| !change.is_ignored);
            targets.push(Target { checkout, path, change, text: None });
        }
        self.report(payload, "HEAD", &targets).await?;
        if targets.iter().any(|target| target.change.marks.as_ref().is_some_and(Marks::is_empty)) {
            self.member.follow_git(Duration::MAX).await;
        }
        Ok(Reply::default())
    }

    pub(super) async fn before_command(&self, payload: &Payload) -> Result<Reply, Error> {
        let snapshot = Snapshot::take(&self.member.checkout).await;
        self.member.memory.keep(&["command", &self.id, &payload.tool_use_id], &snapshot);
        let files = visibly_written(payload.tool_input["command"].as_str().unwrap_or_default());
        self.advise(self.targets(files.iter().map(|file| Edit::unknown(payload.cwd.join(file))).collect()).await, true)
            .await
    }

    pub(super) async fn after_command(&self, payload: &Payload) -> Result<Reply, Error> {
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
            let text = on_disk(&checkout.root.join(&path)).filter(|_| targets.len() < MAX_CHECKED);
            targets.push(Target { checkout: checkout.clone(), path, change, text });
        }
        self.report(payload, &before.head, &targets).await?;
        self.advise(targets, false).await
    }

    async fn report(&self, payload: &Payload, base: &str, targets: &[Target]) -> Result<(), Error> {
        let prefix = if self.agent == Agent::Claude { String::new() } else { format!("{}:", self.agent.name()) };
        let event = self.member.event(&self.id, "edit", &line(&format!("{prefix}{}", payload.tool_name), 100));
        for file in targets.iter().map(|target| target.checkout.root.join(&target.path)) {
            self.member.memory.keep(&["reported", &file.to_string_lossy()], &(stamp(&file), Timestamp::now()));
        }
        for targets in targets.chunk_by(|a, b| a.checkout == b.checkout) {
            let changes = targets.iter().map(|target| (target.path.clone(), target.change.clone())).collect();
            self.member.report(event.clone(), &targets[0].checkout, base, changes).await?;
            self.member.memory.keep(&["edited", &self.id], &());
        }
        Ok(())
    }

    async fn advise(&self, targets: Vec<Target>, is_pending: bool) -> Result<Reply, Error> {
        let advisories = join_all(targets.into_iter().take(MAX_CHECKED).map(|target| self.check(target))).await;
        let advisories = advisories.into_iter().collect::<Result<Vec<_>, _>>()?;
        let news: Vec<_> = advisories
            .into_iter()
            .filter_map(|advisory| advisory.if_news(|fact, lasts| self.is_new(fact, if lasts { ONCE } else { QUIET })))
            .collect();
        // Once for a file, whatever else turns up, so that a busy teammate cannot keep the agent out of it.
        let stops = |advisory: &&Advisory| advisory.is_serious() && self.is_new(&["stopped", advisory.path()], QUIET);
        let stops = is_pending && self.member.membership.strict && news.iter().filter(stops).count() > 0;
        let moment = match self.agent {
            _ if stops => Moment::Stopped,
            Agent::Claude if is_pending => Moment::Before,
            _ => Moment::After,
        };
        let mut notes: Vec<_> = news.iter().take(4).map(|advisory| advisory.text(moment)).collect();
        if news.len() > 4 {
            notes.push(format!("Others are also in: {}.", words::list(news[4..].iter().map(Advisory::path))));
        }
        if stops {
            notes.push({
                "This edit was stopped once, and was not made. Make it again when you have looked.".to_owned()
            });
        }
        Ok(Reply { notes, stops })
    }

    async fn check(&self, Target { checkout, path, change, text }: Target) -> Result<Advisory, Error> {
        let member = &self.member;
        let imports = Imports::read(&checkout.root, &path, text.unwrap_or_default());
        let check = Check {
            file_path: path.clone(),
            minutes: None,
            symbols: Vec::from_iter(change.names.iter().filter(|name| owner(name) != DEFAULT).take(40).cloned())
                .join(","),
            imports: imports.list(),
            scope: if member.membership.nearby { "dir" } else { "file" }.to_owned(),
            memory: "1".to_owned(),
            checkout_id: checkout.id(),
            viewer: self.viewer(),
        };
        let mut seen = member.client.call(check.clone()).await?;
        if member
            .follow_rewritten(&Vec::from_iter(seen.holders.iter().chain(&seen.related).chain(&seen.unmerged)))
            .await?
        {
            seen = member.client.call(check).await?;
        }
        seen.related = imports.narrow(&seen.related);
        for holders in [&mut seen.holders, &mut seen.related, &mut seen.unmerged] {
            *holders = member.not_arrived(&checkout, std::mem::take(holders)).await;
        }
        let needs_branch = seen.holders.iter().chain(&seen.related).any(|holder| holder.checkout_id.is_none());
        let branch = if needs_branch { checkout.branch().await } else { None };
        Ok(Advisory::new(Intent { path, names: change.names, checkout: checkout.id(), branch }, seen))
    }
}
