//! Who is in the room, and what each is working on.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::collisions::WINDOW;
use super::{Call, Claim, Collision, Context, Event, Holder, Presence, Viewer};
use crate::Error;

/// Of a busier window, the newest are read.
const MAX_EVENTS: usize = 5_000;
const MAX_FILES: usize = 20;

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Activity {
    pub minutes: Option<u32>,
    /// How many of the newest events to read.
    pub limit: Option<usize>,
    #[serde(flatten)]
    pub viewer: Viewer,
}

impl Activity {
    /// Enough for a heads-up, which every chat asks for.
    pub fn glance(viewer: Viewer) -> Self {
        Self { minutes: None, limit: Some(200), viewer }
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Board {
    pub window_minutes: i64,
    /// The one that was heard from last comes first.
    pub sessions: Vec<Session>,
    /// Files that several have edited, whether or not they have settled it.
    pub hot_files: Vec<Collision>,
    pub claims: Vec<Claim>,
    /// Whether the window held more events than were read.
    pub is_partial: bool,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Session {
    pub developer: String,
    pub session_id: String,
    pub yours: bool,
    pub tool: Option<String>,
    pub presence: Presence,
    pub minutes_ago: i64,
    pub last_touched: Timestamp,
    pub ended: bool,
    pub branch: Option<String>,
    /// `branch`, as agentmash's client reads it.
    pub git_branch: Option<String>,
    pub checkout_id: Option<String>,
    pub task_hint: Option<String>,
    pub files: Vec<Holder>,
}

impl Context<'_> {
    /// The window's events, newest first, and whether older ones were left out.
    pub(super) fn recent(&self, since: i64, limit: Option<usize>) -> Result<(Vec<Event>, bool), Error> {
        let limit = limit.unwrap_or(MAX_EVENTS).min(MAX_EVENTS);
        let query = "SELECT body FROM events WHERE at >= ? ORDER BY at DESC, id DESC LIMIT ?";
        let mut events: Vec<Event> = self.records(query, [since, limit as i64])?;
        let is_partial = events.len() == limit;
        events.retain(|event| matches!(&*event.event_type, "edit" | "prompt" | "session_end"));
        Ok((events, is_partial))
    }

    pub(super) fn edited(&self, mut events: Vec<Event>, viewer: &Viewer) -> Vec<Holder> {
        events.retain(|event| event.event_type == "edit" && event.file_path.is_some());
        self.holders(&events, viewer)
    }

    fn sessions(&self, events: &[Event], edited: &[Holder], viewer: &Viewer) -> Vec<Session> {
        let mut sessions = Vec::<Session>::new();
        let mut places = HashMap::new();
        for event in events {
            let place = *places.entry((&event.developer, &event.session_id)).or_insert(sessions.len());
            if place == sessions.len() {
                sessions.push(Session {
                    developer: event.developer.clone(),
                    session_id: event.session_id.clone(),
                    yours: event.developer == viewer.developer,
                    tool: event.tool.clone(),
                    presence: self.presence(event),
                    minutes_ago: self.minutes_since(event.at().unwrap_or_default()),
                    last_touched: event.at().unwrap_or_default(),
                    ended: self.presence(event) == Presence::Ended,
                    ..Session::default()
                });
            }
            let Session { branch, git_branch, checkout_id, task_hint, .. } = &mut sessions[place];
            for (known, older) in [
                (branch, &event.git_branch),
                (git_branch, &event.git_branch),
                (checkout_id, &event.checkout_id),
                (task_hint, &event.task_hint),
            ] {
                *known = known.take().or_else(|| older.clone());
            }
        }
        for holder in edited {
            let session = places.get(&(&holder.developer, &holder.session_id)).map(|place| &mut sessions[*place]);
            if let Some(session) = session.filter(|session| session.files.len() < MAX_FILES) {
                session.files.push(Holder { presence: session.presence, ..holder.clone() });
            }
        }
        sessions
    }
}

impl Call for Activity {
    const PATH: &str = "/activity";
    const IS_POST: bool = false;
    type Reply = Board;

    fn answer(self, room: &Context) -> Result<Board, Error> {
        let (window_minutes, since) = room.window(self.minutes, WINDOW);
        let (events, is_partial) = room.recent(since, self.limit)?;
        let edited = room.edited(events.clone(), &self.viewer);
        let sessions = room.sessions(&events, &edited, &self.viewer);
        let hot_files = Collision::among(edited, &self.viewer);
        let claims = room.live_claims(&self.viewer)?;
        Ok(Board { window_minutes, sessions, hot_files, claims, is_partial })
    }
}

/// The other developers, each by their newest chat.
#[derive(Debug, Deserialize, Serialize)]
pub struct Roster {
    #[serde(flatten)]
    pub viewer: Viewer,
}

impl Call for Roster {
    const PATH: &str = "/team";
    const IS_POST: bool = false;
    type Reply = Value;

    fn answer(self, room: &Context) -> Result<Value, Error> {
        let mut seen = HashSet::from([self.viewer.developer.clone()]);
        let sessions = Activity { minutes: None, limit: None, viewer: self.viewer }.answer(room)?.sessions;
        let developers = sessions.iter().filter(|session| seen.insert(session.developer.clone())).map(|session| {
            let files = || session.files.iter().take(5);
            let edit = |edit: &Holder| json!({"file_path": edit.file_path, "task_hint": edit.task_hint, "ts": edit.ts});
            json!({
                "developer": session.developer, "presence": session.presence, "minutes_ago": session.minutes_ago,
                "branch": session.branch, "checkout_id": session.checkout_id, "prompt": session.task_hint,
                "files": files().map(|edit| &edit.file_path).collect::<Vec<_>>(),
                "edits": files().map(edit).collect::<Vec<_>>(),
            })
        });
        Ok(json!({"developers": developers.collect::<Vec<_>>()}))
    }
}
