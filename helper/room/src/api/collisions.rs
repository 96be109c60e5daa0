//! Files that several have edited, and how that was settled.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Call, Context, Holder, Resolution, Viewer, commit_of, relative, require, tidy};
use crate::api::body;
use crate::{Error, names};

const OUTCOMES: [&str; 4] = ["pr", "merged", "no_conflict", "dismissed"];

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Collision {
    pub file_path: String,
    /// The same for as long as the parties are.
    pub key: String,
    pub parties: Vec<Holder>,
    pub developers: BTreeSet<String>,
    pub last_touched: Timestamp,
    pub mine: Option<Holder>,
    pub theirs: Vec<Holder>,
    pub shared_symbols: BTreeSet<String>,
    pub same_branch: bool,
}

impl Collision {
    /// Parties are chats for a viewer that is a chat, and otherwise developers.
    pub(super) fn among(mut edited: Vec<Holder>, viewer: &Viewer) -> Vec<Self> {
        // A commit is a party only where its author's chats are not.
        edited.sort_by_key(|holder| commit_of(&holder.session_id).is_some());
        let mut files = BTreeMap::<String, Vec<Holder>>::new();
        for holder in edited {
            let parties = files.entry(holder.file_path.clone()).or_default();
            let stands_alone = viewer.session().is_some() && commit_of(&holder.session_id).is_none();
            match parties.iter_mut().find(|party| party.developer == holder.developer && !stands_alone) {
                Some(party) => party.symbols.extend(holder.symbols),
                None => parties.push(holder),
            }
        }
        files.into_iter().filter_map(|(file, parties)| Self::between(file, parties, viewer)).collect()
    }

    pub(crate) fn between(file_path: String, mut parties: Vec<Holder>, viewer: &Viewer) -> Option<Self> {
        let is_mine = |party: &Holder| viewer.is(&party.developer, &party.session_id);
        parties.sort_by_key(|party| !is_mine(party));
        parties.truncate(10);
        let (first, rest) = parties.split_first().filter(|(_, rest)| !rest.is_empty())?;
        let developers: BTreeSet<_> = parties.iter().map(|party| party.developer.clone()).collect();
        Some(Self {
            key: format!("{file_path}|{}", Vec::from_iter(developers.clone()).join(",")),
            developers,
            last_touched: parties.iter().map(|party| party.last_touched).max()?,
            mine: is_mine(first).then(|| first.clone()),
            theirs: parties.iter().filter(|party| !is_mine(party)).cloned().collect(),
            shared_symbols: rest.iter().flat_map(|party| names::shared(&party.symbols, &first.symbols)).collect(),
            same_branch: rest.iter().all(|party| party.branch == first.branch),
            file_path,
            parties,
        })
    }
}

/// The collisions that are not settled: all, or a developer's, or with a `session_id` those in files of that chat.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Collisions {
    pub minutes: Option<u32>,
    #[serde(flatten)]
    pub viewer: Viewer,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Open {
    pub window_minutes: i64,
    pub collisions: Vec<Collision>,
    #[serde(default)]
    pub is_partial: bool,
}

impl Call for Collisions {
    const PATH: &str = "/collisions";
    const IS_POST: bool = false;
    type Reply = Open;

    fn answer(self, room: &Context) -> Result<Open, Error> {
        let viewer = &self.viewer;
        let (window_minutes, since) = room.window(self.minutes, WINDOW);
        let (events, is_partial) = room.recent(since, None)?;
        let edited = room.edited(events, viewer);
        let mut collisions = Vec::new();
        let is_the_chats =
            |holder: &&Holder| (&holder.developer, &holder.session_id) == (&viewer.developer, &viewer.session_id);
        let own_files: BTreeSet<_> =
            edited.iter().filter(is_the_chats).map(|holder| holder.file_path.clone()).collect();
        let is_narrowed = !viewer.developer.is_empty() && !viewer.session_id.is_empty();
        for mut collision in Collision::among(edited, viewer) {
            if is_narrowed && !own_files.contains(&collision.file_path) {
                continue;
            }
            collision.parties.iter_mut().try_for_each(|party| room.follow_up(party))?;
            let settled = "SELECT body FROM resolutions WHERE file = ? AND at >= ? LIMIT 100";
            let settled: Vec<Resolution> =
                room.records(settled, params![collision.file_path, collision.last_touched.as_millisecond()])?;
            // One party settles its own side, so a collision stays open while two have not.
            let has_settled =
                |party: &Holder| settled.iter().any(|resolution| resolution.speaks_for(party, &collision.parties));
            let open = collision.parties.iter().filter(|party| !has_settled(party)).cloned().collect();
            let open = Collision::between(collision.file_path, open, viewer);
            collisions.extend(open.filter(|open| open.mine.is_some() || viewer.developer.is_empty()));
        }
        Ok(Open { window_minutes, collisions, is_partial })
    }
}

impl Resolution {
    /// Someone who is no party to a collision settles it for all.
    fn speaks_for(&self, party: &Holder, parties: &[Holder]) -> bool {
        party.developer == self.developer || parties.iter().all(|party| party.developer != self.developer)
    }
}

impl Call for Resolution {
    const PATH: &str = "/resolutions";
    const IS_POST: bool = true;
    const STATUS: u16 = 201;
    type Reply = Value;

    fn answer(mut self, room: &Context) -> Result<Value, Error> {
        require("developer", &self.developer, 200)?;
        require("session_id", &self.session_id, 200)?;
        tidy("url", &mut self.url, 500)?;
        tidy("note", &mut self.note, 500)?;
        self.file_path = relative(&self.file_path)?;
        if !OUTCOMES.contains(&&*self.outcome) {
            return Err(Error::invalid(format!("outcome must be one of: {}.", OUTCOMES.join(", "))));
        }
        let row = params![self.file_path, room.now.as_millisecond(), body(&self)];
        room.execute("INSERT INTO resolutions VALUES (?, ?, ?)", row)?;
        Ok(json!({"ok": true, "resolution": self}))
    }
}

pub(super) const WINDOW: u32 = 60;
