//! Who else has edited or claimed a file.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::events::folder;
use super::{Call, Claim, Context, Event, KEPT_FOR, Viewer, commit_of, is_commit, items, relative};
use crate::api::body;
use crate::{Error, Marks, names};

const WINDOW: u32 = 30;
pub(crate) const MAX_HOLDERS: usize = 20;
const MAX_EDITS: u32 = 200;
const MAX_BRANCHES: usize = 5;
/// [`Viewer::is`], negated, with the developer in `?3` and the session in `?4`.
const OTHERS: &str = "NOT (developer = ?3 AND (?4 IS NULL OR session = ?4 OR is_commit))";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Check {
    pub file_path: String,
    pub minutes: Option<u32>,
    /// The names that the edit touches, between commas.
    pub symbols: String,
    /// The names that the file imports, between commas. One may be given as a checksum, and `*` is every name.
    pub imports: String,
    /// With `dir`, the other files of the folder count too, and with `tree`, all under the path. With none, as from
    /// agentmash's client, `holders` takes in `related`.
    pub scope: String,
    /// With `1`, older work on branches that are not merged is given too.
    pub memory: String,
    /// The asker's, whose own branches are no news.
    pub checkout_id: String,
    #[serde(flatten)]
    pub viewer: Viewer,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Sighting {
    pub conflict: bool,
    pub holders: Vec<Holder>,
    /// Edits of other files that changed an imported name.
    #[serde(default)]
    pub related: Vec<Holder>,
    /// Older edits, one for each developer and branch that is not merged.
    #[serde(default)]
    pub unmerged: Vec<Holder>,
    #[serde(default)]
    pub claimed: bool,
    #[serde(default)]
    pub claims: Vec<Claim>,
    pub window_minutes: i64,
    pub scope: String,
}

/// One chat's edits of one file: the newest, with the names of all.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Holder {
    pub developer: String,
    pub session_id: String,
    /// Whether it is another chat of the viewer's.
    pub yours: bool,
    pub tool: Option<String>,
    pub file_path: String,
    pub last_touched: Timestamp,
    /// `last_touched`, in milliseconds.
    pub ts: i64,
    pub minutes_ago: i64,
    pub branch: Option<String>,
    pub checkout_id: Option<String>,
    pub task_hint: Option<String>,
    pub change_summary: Option<String>,
    pub symbols: BTreeSet<String>,
    pub presence: Presence,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_reason: Option<String>,
    /// A commit that holds these edits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marks: Option<Marks>,
    /// In a check with no scope: `symbol` if it changed a name that was asked about, or else `file` or `dir`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_kind: Option<String>,
    /// `high`, `medium` or `low`, for each of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<String>,
}

impl Holder {
    /// As agentmash's client reads a holder: with why it is one, and only the names that were asked about.
    fn matched(self, file: &str, asked: &[String]) -> Self {
        let shared = BTreeSet::from_iter(names::shared(&self.symbols, asked));
        let (kind, confidence, symbols) = match (shared.is_empty(), self.file_path == file) {
            (false, _) => ("symbol", "high", shared),
            (true, true) => ("file", "medium", self.symbols),
            (true, false) => ("dir", "low", self.symbols),
        };
        Self { match_kind: Some(kind.into()), confidence: Some(confidence.into()), symbols, ..self }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Active,
    Stale,
    Ended,
    #[default]
    #[serde(other)]
    Idle,
}

impl Context<'_> {
    /// Gathers `edits`, which are newest first, by chat and file.
    pub(super) fn holders(&self, edits: &[Event], viewer: &Viewer) -> Vec<Holder> {
        let mut holders = Vec::<Holder>::new();
        let mut places = std::collections::HashMap::new();
        for edit in edits {
            let place = *places.entry((&edit.developer, &edit.session_id, &edit.file_path)).or_insert(holders.len());
            if place == holders.len() {
                let at = edit.at().unwrap_or_default();
                holders.push(Holder {
                    developer: edit.developer.clone(),
                    session_id: edit.session_id.clone(),
                    yours: edit.developer == viewer.developer,
                    tool: edit.tool.clone(),
                    file_path: edit.file_path.clone().unwrap_or_default(),
                    last_touched: at,
                    ts: at.as_millisecond(),
                    minutes_ago: self.minutes_since(at),
                    branch: edit.git_branch.clone(),
                    checkout_id: edit.checkout_id.clone(),
                    task_hint: edit.task_hint.clone(),
                    change_summary: edit.change_summary.clone(),
                    commit: edit.commit.clone(),
                    marks: edit.marks.clone(),
                    ..Holder::default()
                });
            }
            let symbols = &mut holders[place].symbols;
            symbols.extend(edit.names().take(500 - symbols.len()).map(str::to_owned));
        }
        holders
    }

    /// Of the chat whose newest event is `last`.
    pub(super) fn presence(&self, last: &Event) -> Presence {
        match self.minutes_since(last.at().unwrap_or_default()) {
            _ if last.event_type == "session_end" || commit_of(&last.session_id).is_some() => Presence::Ended,
            ..2 => Presence::Active,
            2..10 => Presence::Idle,
            _ => Presence::Stale,
        }
    }

    /// Adds what has happened since the holder's edit.
    pub(super) fn follow_up(&self, holder: &mut Holder) -> Result<(), Error> {
        let last = "SELECT body FROM events WHERE session = ? AND developer = ? ORDER BY at DESC, id DESC LIMIT 1";
        if let Some(last) = self.records::<Event>(last, [&holder.session_id, &holder.developer])?.pop() {
            holder.presence = self.presence(&last);
            holder.end_reason = last.end_reason;
        }
        if holder.commit.is_some() {
            return Ok(());
        }
        let commits = "SELECT body FROM events WHERE file = ? AND at >= ? AND is_commit AND developer = ? LIMIT 20";
        let since = holder.last_touched.as_millisecond();
        let commits = self.records::<Event>(commits, params![holder.file_path, since, holder.developer])?;
        let is_theirs =
            |commit: &&Event| commit.git_branch == holder.branch && commit.checkout_id == holder.checkout_id;
        holder.commit = commits.iter().find(is_theirs).and_then(|commit| commit_of(&commit.session_id)).map(Into::into);
        Ok(())
    }

    /// The edits of `file` before `until` that wait on others' branches, unless their collision was settled since.
    fn unmerged(&self, check: &Check, file: &str, until: i64, present: &[Holder]) -> Result<Vec<Holder>, Error> {
        let viewer = &check.viewer;
        let horizon = (self.now - KEPT_FOR).as_millisecond();
        let query = format!(
            "SELECT body FROM events WHERE file = ?1 AND at < ?2 AND {OTHERS} AND at >= ?5 \
            AND body ->> 'git_branch' NOT IN ('main', 'master') AND body ->> 'merged' IS NULL \
            AND body ->> 'checkout_id' IS NOT ?6 ORDER BY at DESC, id DESC LIMIT 200"
        );
        let edits =
            self.records(&query, params![file, until, viewer.developer, viewer.session(), horizon, check.checkout_id])?;
        let mut branches = Vec::<Holder>::new();
        for mut holder in self.holders(&edits, viewer) {
            let is_same = |other: &Holder| (&other.developer, &other.branch) == (&holder.developer, &holder.branch);
            if let Some(newer) = branches.iter_mut().find(|other| is_same(other)) {
                newer.symbols.extend(holder.symbols);
            } else if branches.len() < MAX_BRANCHES
                && is_side_branch(holder.branch.as_deref())
                && !present.iter().any(|other| other.file_path == file && is_same(other))
            {
                let settled = "SELECT body FROM resolutions WHERE file = ? AND at >= ? LIMIT 100";
                let settled: Vec<Resolution> = self.records(settled, params![file, holder.ts])?;
                if settled.iter().all(|one| one.developer != viewer.developer) {
                    self.follow_up(&mut holder)?;
                    branches.push(holder);
                }
            }
        }
        Ok(branches)
    }
}

/// Whether `branch` is one that is merged into another in the end. A detached `HEAD` is given as its commit.
fn is_side_branch(branch: Option<&str>) -> bool {
    let is_trunk = |branch| matches!(branch, "main" | "master" | "trunk" | "dev" | "develop" | "default");
    branch.is_some_and(|branch| !is_trunk(branch) && !is_commit(branch))
}

impl Call for Check {
    const PATH: &str = "/check";
    const IS_POST: bool = false;
    type Reply = Sighting;

    fn answer(self, room: &Context) -> Result<Sighting, Error> {
        let file = relative(&self.file_path)?;
        let viewer = &self.viewer;
        let (window_minutes, since) = room.window(self.minutes, WINDOW);
        let find = |source: &str, wanted: &str| {
            let query = format!("SELECT body FROM {source} AND {OTHERS} ORDER BY events.at DESC, id DESC LIMIT ?6");
            let edits =
                room.records(&query, params![wanted, since, viewer.developer, viewer.session(), file, MAX_EDITS])?;
            let mut holders = room.holders(&edits, viewer);
            holders.truncate(MAX_HOLDERS);
            holders.iter_mut().try_for_each(|holder| room.follow_up(holder)).map(|()| holders)
        };
        let is_elsewhere = |holder: &Holder| holder.file_path != file;

        let scope = ["dir", "tree"].into_iter().find(|scope| self.scope == *scope).unwrap_or("file");
        let mut holders = match scope {
            "tree" => find("events WHERE (file = ?1 OR (file > ?1 || '/' AND file < ?1 || '0')) AND at >= ?2", &file)?,
            _ => find("events WHERE file = ?1 AND at >= ?2", &file)?,
        };
        if scope == "dir" {
            holders
                .extend(find("events WHERE folder = ?1 AND at >= ?2", folder(&file))?.into_iter().filter(is_elsewhere));
        }
        let symbols = items(&self.symbols);
        let imports = items(&self.imports);
        let by_name = "events WHERE file != ?5 AND id IN \
            (SELECT event FROM names WHERE name IN (SELECT value FROM json_each(?1)) AND names.at >= ?2)";
        let related = if imports.iter().any(|name| name == names::ANY) {
            find("events WHERE file != ?5 AND id IN (SELECT event FROM names WHERE names.at >= ?2)", "")?
        } else {
            find(by_name, &body(&imports))?
        };
        if self.scope.is_empty() {
            let imported = related.iter().map(|holder| holder.clone().matched(&file, &imports));
            holders = holders.into_iter().map(|holder| holder.matched(&file, &symbols)).chain(imported).collect();
        }
        let unmerged = if self.memory == "1" { room.unmerged(&self, &file, since, &holders)? } else { Vec::new() };
        let mut claims = room.others_claims(viewer, std::slice::from_ref(&file), &symbols)?;
        claims.truncate(MAX_HOLDERS);
        Ok(Sighting {
            conflict: !holders.is_empty(),
            holders,
            related,
            unmerged,
            claimed: !claims.is_empty(),
            claims,
            window_minutes,
            scope: scope.to_owned(),
        })
    }
}

/// Closes a collision until the file is edited again.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Resolution {
    pub developer: String,
    pub session_id: String,
    pub file_path: String,
    pub outcome: String,
    pub url: Option<String>,
    pub note: Option<String>,
}
