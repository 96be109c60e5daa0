//! How a room's answers change as time passes.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use jiff::{SignedDuration, Timestamp};
use room::api::{
    Activity, Ask, Call, Check, Claims, Collisions, Decide, Enter, Event, Inbox, Presence, Resolution, Stake, Viewer,
};
use room::{Db, Error};
use serde_json::json;

struct Room {
    db: Db,
    now: Timestamp,
    folder: tempfile::TempDir,
}

impl Room {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            db: Db::open(&folder.path().join("room")).unwrap(),
            now: "2026-01-01T00:00:00Z".parse().unwrap(),
            folder,
        }
    }

    fn call<C: Call>(&mut self, call: C) -> C::Reply {
        self.db.answer(call, self.now, "key").unwrap()
    }

    fn wait(&mut self, minutes: i64) {
        self.now += SignedDuration::from_mins(minutes);
    }

    fn presence(&mut self) -> Option<Presence> {
        let check = Check { file_path: "a.rs".into(), viewer: Viewer::chat("bo", "bo"), ..Check::default() };
        self.call(check).holders.first().map(|holder| holder.presence)
    }

    fn tasks(&mut self) -> Vec<String> {
        let mut tasks: Vec<_> = self.call(Claims::default()).claims.into_iter().map(|claim| claim.task).collect();
        tasks.sort();
        tasks
    }
}

fn event(developer: &str, kind: &str) -> Event {
    let (developer, session_id) = (developer.to_owned(), developer.to_owned());
    Event { developer, session_id, event_type: kind.into(), file_path: Some("a.rs".into()), ..Event::default() }
}

#[test]
fn presence_fades_and_an_edit_counts_for_half_an_hour() {
    let mut room = Room::new();
    room.call(Event { timestamp: json!("2099-01-01T00:00:00Z"), ..event("ana", "edit") });
    for (minutes, presence) in [(1, Presence::Active), (1, Presence::Idle), (8, Presence::Stale)] {
        room.wait(minutes);
        assert_eq!(room.presence(), Some(presence));
    }
    room.call(event("ana", "session_end"));
    assert_eq!(room.presence(), Some(Presence::Ended));
    room.call(event("ana", "prompt"));
    assert_eq!(room.presence(), Some(Presence::Active));
    room.wait(21);
    assert_eq!(room.presence(), None);
}

#[test]
fn a_claim_ends_with_its_time_or_its_chat_unless_it_waits_for_a_merge() {
    let mut room = Room::new();
    for (task, ttl_minutes, branch) in [("brief", Some(5), "main"), ("chat", None, "main"), ("merge", Some(5), "side")]
    {
        let branch = Some(branch.into());
        let until = Some("merged".into());
        let viewer = Viewer::chat("ana", "ana");
        room.call(Stake {
            task: task.into(),
            paths: vec!["src".into()],
            ttl_minutes,
            branch,
            until,
            viewer,
            symbols: None,
        });
    }
    room.wait(5);
    assert_eq!(room.tasks(), ["chat", "merge"]);
    room.call(event("ana", "session_end"));
    assert_eq!(room.tasks(), ["merge"]);
    room.wait(7 * 24 * 60);
    assert!(room.tasks().is_empty());
}

#[test]
fn a_settled_collision_opens_with_the_next_edit() {
    let mut room = Room::new();
    let open =
        |room: &mut Room, who| room.call(Collisions { minutes: None, viewer: Viewer::chat(who, who) }).collisions.len();
    for developer in ["ana", "bo", "cy"] {
        room.call(event(developer, "edit"));
    }
    let developer = "ana".into();
    let session_id = "ana".into();
    let file_path = "a.rs".into();
    let outcome = "pr".into();
    room.call(Resolution { developer, session_id, file_path, outcome, url: None, note: None });
    assert_eq!([open(&mut room, "ana"), open(&mut room, "bo")], [0, 1]);
    room.wait(1);
    room.call(event("bo", "edit"));
    assert_eq!(open(&mut room, "ana"), 1);
}

#[test]
fn a_chain_stops_at_three() {
    let mut room = Room::new();
    room.call(Enter { developer: "ana".into() });
    let ask = |reply_to| Ask { developer: "ana".into(), to: "ana".into(), reply_to, text: "Why?".into() };
    let mut last = None;
    for _ in 0..3 {
        let id = room.call(ask(last)).id;
        last = Some(room.call(Decide { developer: "ana".into(), id, accept: true }).id);
    }
    assert!(room.db.answer(ask(last), room.now, "key").unwrap_err().to_string().contains("three"));
}

#[test]
fn a_week_later_nothing_is_left() {
    let mut room = Room::new();
    let began = room.now;
    room.call(event("ana", "edit"));
    room.call(Enter { developer: "ana".into() });
    room.call(Ask { developer: "ana".into(), to: "ana".into(), reply_to: None, text: "Why?".into() });
    for (minutes, left) in [(7 * 24 * 60, 1), (7 * 24 * 60 + 1, 0)] {
        room.db.prune(began + SignedDuration::from_mins(minutes)).unwrap();
        assert_eq!(room.call(Activity::default()).sessions.len(), left);
        assert_eq!(room.call(Inbox { developer: "ana".into() }).messages.len(), left);
    }
}

/// Version 0.1.0 wrote this file. Ana and Bo have edited `a.py`, and Ana has settled that and claimed it.
#[test]
fn a_room_of_the_first_release_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("room");
    std::fs::write(&file, include_bytes!("released/room.sqlite3")).unwrap();
    let mut room = Room { db: Db::open(&file).unwrap(), now: "2026-12-26T16:21:00Z".parse().unwrap(), folder };
    let check =
        Check { file_path: "a.py".into(), memory: "1".into(), viewer: Viewer::chat("cy", "cy"), ..Check::default() };
    let holders = room.call(check.clone()).holders;
    assert_eq!(json!([holders[0].developer, holders[1].developer, holders[1].symbols]), json!(["bo", "ana", ["save"]]));
    assert_eq!(room.tasks(), ["Rework saving"]);
    assert_eq!(
        (room.call(Activity::default()).hot_files.len(), room.call(Collisions::default()).collisions.len()),
        (1, 0)
    );
    let inbox = room.db.answer(Inbox { developer: "ana".into() }, room.now, "376f87ae387c89bbb1a7391dd6481ab7");
    assert_eq!(inbox.unwrap().messages[0].text, "Can save keep its name?");
    room.wait(60);
    assert_eq!(room.call(check).unmerged.len(), 2);
}

#[test]
fn a_newer_room_is_left_alone() {
    let room = Room::new();
    let file = room.folder.path().join("room");
    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 2).unwrap();
    assert!(matches!(Db::open(&file), Err(Error::Newer(_))));
}
