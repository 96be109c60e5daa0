//! What a room can be asked: each call's route, its reply, and how it is answered.
//!
//! The routes and fields are those of agentmash's protocol 1, with the inbox and `/progress` added.

mod activity;
mod check;
mod claims;
mod collisions;
mod events;
mod inbox;
mod progress;

use handoff::text::len;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::activity::{Activity, Board, Roster, Session};
pub(crate) use self::check::MAX_HOLDERS;
pub use self::check::{Check, Holder, Presence, Resolution, Sighting};
pub use self::claims::{Claim, Claims, Release, Stake};
pub use self::collisions::{Collision, Collisions, Open};
pub use self::events::Event;
pub use self::inbox::{Ask, Decide, Enter, Inbox, Message};
pub use self::progress::Progress;
use crate::Error;
use crate::text::{line, visible};

pub const KEPT_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

/// How many items of a list in a query are read.
pub(crate) const MAX_ITEMS: usize = 500;

pub trait Call: Serialize + DeserializeOwned + Send + 'static {
    const PATH: &str;
    /// A POST has its fields in a JSON body, and a GET in its query.
    const IS_POST: bool;
    const STATUS: u16 = 200;
    type Reply: Serialize + DeserializeOwned + Send;

    fn answer(self, room: &Context) -> Result<Self::Reply, Error>;

    fn status(_: &Self::Reply) -> u16 {
        Self::STATUS
    }
}

pub struct Context<'a> {
    pub(crate) db: &'a rusqlite::Connection,
    pub(crate) now: Timestamp,
    pub(crate) key: &'a str,
}

impl Context<'_> {
    /// The window that was asked for, within what a room keeps, and its start in milliseconds.
    fn window(&self, minutes: Option<u32>, default: u32) -> (i64, i64) {
        let minutes = i64::from(minutes.unwrap_or(default)).clamp(1, KEPT_FOR.as_mins());
        (minutes, self.now.as_millisecond() - minutes * 60_000)
    }

    fn minutes_since(&self, then: Timestamp) -> i64 {
        self.now.duration_since(then).as_mins().max(0)
    }
}

/// `record` as it is stored and sent.
pub(crate) fn body(record: &impl Serialize) -> String {
    serde_json::to_string(record).unwrap_or_default()
}

/// Who is asking, and so whose work is no news.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Viewer {
    pub developer: String,
    pub session_id: String,
    /// With `session`, the developer's other chats count as others.
    #[serde(rename = "self")]
    pub scope: String,
}

impl Viewer {
    pub fn chat(developer: &str, session: &str) -> Self {
        Self { developer: developer.to_owned(), session_id: session.to_owned(), scope: "session".to_owned() }
    }

    /// The one session of the developer that is the viewer, or None if all are.
    fn session(&self) -> Option<&str> {
        (self.scope == "session" && !self.session_id.is_empty()).then_some(&self.session_id)
    }

    pub fn is(&self, developer: &str, session: &str) -> bool {
        developer == self.developer && self.session().is_none_or(|own| own == session || commit_of(session).is_some())
    }
}

/// The commit that a session of the Git hook stands for.
pub(crate) fn commit_of(session: &str) -> Option<&str> {
    session.strip_prefix("commit-").filter(|id| is_commit(id))
}

fn is_commit(id: &str) -> bool {
    (7..=64).contains(&id.len()) && id.bytes().all(|c| c.is_ascii_hexdigit())
}

/// `path` as a room spells it.
pub(crate) fn relative(path: &str) -> Result<String, Error> {
    let path = path.replace('\\', "/");
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let is_rooted = path.starts_with('/') || path.starts_with("~/") || path.get(1..3) == Some(":/");
    if is_rooted || parts.is_empty() || parts.contains(&"..") {
        let message = "A path must be relative to the top of the repository, and stay within it.";
        return Err(Error::refused(400, "file_path_not_relative", message));
    }
    limit("file_path", &path, 1024).map(|()| parts.join("/"))
}

fn limit(field: &str, text: &str, max: usize) -> Result<(), Error> {
    if len(text) > max { Err(Error::invalid(format!("{field} is over {max} characters. Shorten it."))) } else { Ok(()) }
}

fn require(field: &str, text: &str, max: usize) -> Result<(), Error> {
    if text.trim().is_empty() {
        Err(Error::invalid(format!("{field} is empty. Give it.")))
    } else {
        limit(field, text, max)
    }
}

/// Free text as it is stored: on one line, with nothing hidden.
fn tidy(field: &str, text: &mut Option<String>, max: usize) -> Result<(), Error> {
    limit(field, text.as_deref().unwrap_or_default(), max)?;
    *text = text.take().map(|text| line(&text, max)).filter(|text| !text.is_empty());
    Ok(())
}

fn is_symbol(text: &str) -> bool {
    (1..=100).contains(&text.len())
        && text.chars().all(|c| c == '.' || crate::names::is_letter(c))
        && visible(text) == text
}

/// A list as a query spells it.
fn items(list: &str) -> Vec<String> {
    list.split(',').filter(|item| !item.is_empty()).take(MAX_ITEMS).map(str::to_owned).collect()
}
