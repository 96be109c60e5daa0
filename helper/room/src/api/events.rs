//! Reports: that a developer's chat edited a file, was prompted, or ended.

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Call, Context, Release, commit_of, is_commit, is_symbol, relative, require, tidy};
use crate::api::body;
use crate::marks::MAX_MARKS;
use crate::{Error, Marks};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Event {
    pub developer: String,
    pub session_id: String,
    /// `edit`, `prompt` or `session_end`. Any other is stored and not read.
    pub event_type: String,
    /// Names the agent too: `Edit` is Claude's, and `codex:apply_patch` is Codex's.
    pub tool: Option<String>,
    pub file_path: Option<String>,
    pub git_branch: Option<String>,
    pub task_hint: Option<String>,
    pub change_summary: Option<String>,
    /// What is not a name here costs the event that entry alone.
    pub symbols: Option<Vec<Value>>,
    pub checkout_id: Option<String>,
    pub prompt_id: Option<String>,
    pub end_reason: Option<String>,
    /// ISO 8601, or milliseconds.
    pub timestamp: Value,
    /// How the file now differs from its last commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marks: Option<Marks>,
    /// A commit that holds the edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Whether no merge is to come, so that the edit is not remembered with its branch.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub merged: bool,
}

impl Event {
    pub(super) fn at(&self) -> Option<Timestamp> {
        let millisecond = || Timestamp::from_millisecond(self.timestamp.as_f64()? as i64).ok();
        self.timestamp.as_str().and_then(|text| text.parse().ok()).or_else(millisecond)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.symbols.iter().flatten().filter_map(Value::as_str)
    }

    fn clean(&mut self) -> Result<(), Error> {
        require("developer", &self.developer, 200)?;
        require("session_id", &self.session_id, 200)?;
        require("event_type", &self.event_type, 50)?;
        tidy("tool", &mut self.tool, 100)?;
        tidy("git_branch", &mut self.git_branch, 200)?;
        tidy("task_hint", &mut self.task_hint, 500)?;
        tidy("change_summary", &mut self.change_summary, 300)?;
        tidy("end_reason", &mut self.end_reason, 50)?;
        self.file_path = self.file_path.as_deref().map(relative).transpose()?;
        for id in [&mut self.checkout_id, &mut self.prompt_id] {
            id.take_if(|id| store::name(id) != *id);
        }
        self.marks.take_if(|marks| marks.present.len().max(marks.absent.len()) > MAX_MARKS);
        self.commit = commit_of(&self.session_id).or(self.commit.as_deref().filter(|id| is_commit(id))).map(Into::into);
        self.symbols = Some(self.names().filter(|name| is_symbol(name)).take(500).map(Value::from).collect());
        Ok(())
    }
}

impl Call for Event {
    const PATH: &str = "/events";
    const IS_POST: bool = true;
    const STATUS: u16 = 201;
    type Reply = Value;

    fn answer(mut self, room: &Context) -> Result<Value, Error> {
        self.clean()?;
        // A clock that runs fast would keep its owner looking busy.
        let at = self.at().map_or(room.now, |at| at.min(room.now)).as_millisecond();
        self.timestamp = at.into();
        let Self { developer, session_id, .. } = &self;
        let file = self.file_path.as_deref().filter(|_| self.event_type == "edit");
        let now = room.now.as_millisecond();
        let is_commit = commit_of(session_id).is_some();
        room.execute(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![at, now, developer, session_id, is_commit, file, file.map(folder), body(&self)],
        )?;
        let id = room.db.last_insert_rowid();
        for name in self.names().filter(|_| file.is_some()).flat_map(crate::names::keys) {
            room.execute("REPLACE INTO names VALUES (?, ?, ?)", params![name, at, id])?;
        }
        if self.event_type == "session_end" {
            Release { developer: self.developer, session_id: self.session_id, ..Release::default() }.answer(room)?;
        }
        Ok(json!({"ok": true, "id": id}))
    }
}

pub(super) fn folder(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}
