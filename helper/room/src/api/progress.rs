//! What has become of reported edits in Git: they were committed, merged or taken back.

use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Call, Context, Event, commit_of, is_commit, relative, require, tidy};
use crate::api::body;
use crate::{Error, Marks};

/// How one file stands in one checkout. Saying it twice changes nothing.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Progress {
    pub checkout_id: String,
    pub file_path: String,
    /// The edits that are meant: those on this branch, from this event on.
    pub git_branch: Option<String>,
    pub first_event: i64,
    /// The branch that they are on now.
    pub branch: Option<String>,
    /// Whether the file still differs from its last commit.
    pub uncommitted: bool,
    /// The newest commit of the file since the first edit.
    pub commit: Option<String>,
    /// Whether no merge is to come.
    pub merged: bool,
}

impl Call for Progress {
    const PATH: &str = "/progress";
    const IS_POST: bool = true;
    type Reply = Value;

    fn answer(mut self, room: &Context) -> Result<Value, Error> {
        require("checkout_id", &self.checkout_id, 200)?;
        tidy("git_branch", &mut self.git_branch, 200)?;
        tidy("branch", &mut self.branch, 200)?;
        if self.commit.as_deref().is_some_and(|commit| !is_commit(commit)) {
            return Err(Error::invalid("commit must be 7 to 64 hex digits."));
        }
        let query = "SELECT json_array(id, json(body)) FROM events WHERE file = ? AND id >= ? \
            AND body ->> 'checkout_id' = ? AND body ->> 'git_branch' IS ? ORDER BY id DESC LIMIT 1000";
        let meant = params![relative(&self.file_path)?, self.first_event, self.checkout_id, self.git_branch];
        let edits: Vec<(i64, Event)> = room.records(query, meant)?;

        // The Git hook's own report of a commit does not say which edits went into it.
        let is_known = |edit: &Event| edit.commit == self.commit && commit_of(&edit.session_id).is_none();
        let is_new = self.commit.is_some() && !edits.iter().any(|(_, edit)| is_known(edit));
        let is_undone = |edit: &Event| !self.uncommitted && !is_new && (self.commit.is_none() || edit.commit.is_none());
        // A chat that has wiped out another's edit has news for that one.
        let wipes = |edit: &Event| {
            edit.marks.as_ref().is_some_and(Marks::is_empty)
                && edits.iter().any(|(_, other)| is_undone(other) && other.session_id != edit.session_id)
        };
        for (id, edit) in &edits {
            if is_undone(edit) && !wipes(edit) {
                room.execute("DELETE FROM events WHERE id = ?", [id])?;
                continue;
            }
            let commit = if is_new && !self.uncommitted { &self.commit } else { &edit.commit }.clone();
            let git_branch = self.branch.clone();
            let merged = self.merged || is_undone(edit);
            let edit = Event { commit, git_branch, merged, ..edit.clone() };
            room.execute("UPDATE events SET body = ? WHERE id = ?", params![body(&edit), id])?;
        }
        Ok(json!({"ok": true}))
    }
}
