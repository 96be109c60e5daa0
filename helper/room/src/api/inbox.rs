//! Requests from one developer to another.
//!
//! Everyone holds the room's token, so it cannot say who is asking. A name belongs to the first key that enters with it.

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Call, Context, limit, require};
use crate::api::body;
use crate::text::{quote, visible};
use crate::{Error, digest};

/// A request, its reply, and one more.
const MAX_CHAIN: u32 = 3;
const MAX_WAITING: usize = 50;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Message {
    pub id: String,
    pub from: String,
    pub to: String,
    pub text: String,
    pub created_at: Timestamp,
    /// Its place in a chain of replies, from 1.
    pub depth: u32,
    pub is_accepted: bool,
}

impl Context<'_> {
    /// The developer's name in the inbox, if the caller's key is the one that goes with it.
    fn authenticate(&self, developer: &str) -> Result<String, Error> {
        let name = developer.to_lowercase();
        let key = digest(&[self.key]);
        let mut query = self.db.prepare_cached("SELECT 1 FROM members WHERE name = ? AND key = ?")?;
        if query.exists([&name, &key])? {
            return Ok(name);
        }
        let message = format!(
            "The inbox of {} is not this machine's. Join with another --name, or copy the key from the machine that has it.",
            quote(developer, 80)
        );
        Err(Error::refused(403, "not_yours", message))
    }

    fn may_ask(&self) -> Result<bool, Error> {
        Ok(!self.db.prepare_cached("SELECT 1 FROM switched_off WHERE feature = 'asking'")?.exists([])?)
    }

    fn messages(&self, name: &str) -> Result<Vec<Message>, Error> {
        self.records("SELECT body FROM messages WHERE recipient = ? ORDER BY at, rowid", [name])
    }

    /// Another's message is answered like one that does not exist.
    fn message(&self, name: &str, id: &str) -> Result<Message, Error> {
        let found = self.records("SELECT body FROM messages WHERE recipient = ? AND id = ?", [name, id])?.pop();
        let message = "Your inbox has no request with that id. See `nightshift room inbox`.";
        found.ok_or_else(|| Error::refused(404, "no_such_message", message))
    }

    /// The member that `@typed` means: by the whole name, or else by what stands before an address's `@`.
    fn recipient(&self, typed: &str) -> Result<String, Error> {
        let typed = typed.trim().trim_start_matches('@').to_lowercase();
        let names: Vec<String> = self.records("SELECT json_quote(name) FROM members ORDER BY name", [])?;
        let meant: Vec<_> = names.iter().filter(|name| name.split('@').next() == Some(&typed)).collect();
        match (names.contains(&typed), &*meant) {
            (true, _) => Ok(typed),
            (_, [name]) => Ok((*name).clone()),
            _ => {
                let typed = quote(&typed, 80);
                let names = quote(&names.join(", "), 400);
                Err(Error::refused(404, "no_such_member", format!("{typed} is not one member. Choose from: {names}.")))
            }
        }
    }
}

/// Takes a name, if it is free.
#[derive(Debug, Deserialize, Serialize)]
pub struct Enter {
    pub developer: String,
}

impl Call for Enter {
    const PATH: &str = "/members";
    const IS_POST: bool = true;
    type Reply = Value;

    fn answer(self, room: &Context) -> Result<Value, Error> {
        require("developer", &self.developer, 200)?;
        require("x-nightshift-key", room.key, 200)?;
        room.execute(
            "INSERT OR IGNORE INTO members VALUES (?, ?)",
            [self.developer.to_lowercase(), digest(&[room.key])],
        )?;
        Ok(json!({"ok": true, "name": room.authenticate(&self.developer)?}))
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Inbox {
    pub developer: String,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Messages {
    pub asking: bool,
    pub messages: Vec<Message>,
}

impl Call for Inbox {
    const PATH: &str = "/inbox";
    const IS_POST: bool = false;
    type Reply = Messages;

    fn answer(self, room: &Context) -> Result<Messages, Error> {
        Ok(Messages { asking: room.may_ask()?, messages: room.messages(&room.authenticate(&self.developer)?)? })
    }
}

/// Sends a request `to` someone, or a reply to the sender of the accepted message `reply_to`.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Ask {
    pub developer: String,
    pub to: String,
    pub reply_to: Option<String>,
    pub text: String,
}

impl Call for Ask {
    const PATH: &str = "/inbox";
    const IS_POST: bool = true;
    const STATUS: u16 = 201;
    type Reply = Message;

    fn answer(self, room: &Context) -> Result<Message, Error> {
        let from = room.authenticate(&self.developer)?;
        if !room.may_ask()? {
            return Err(Error::refused(403, "asking_off", "This room has asking turned off. Reach them another way."));
        }
        limit("The text", &self.text, 4_000)?;
        let text = visible(self.text.trim());
        require("The text", &text, 4_000)?;
        let (to, depth) = match self.reply_to.map(|id| room.message(&from, &id)).transpose()? {
            None => (room.recipient(&self.to)?, 1),
            Some(Message { is_accepted: false, .. }) => {
                return Err(Error::invalid("That request has not been accepted. Accepting it is the user's decision."));
            }
            Some(Message { depth: MAX_CHAIN.., .. }) => {
                return Err(Error::invalid("A chain stops at three messages. The user can start a new one."));
            }
            Some(message) => (message.from, message.depth + 1),
        };
        if room.messages(&to)?.iter().filter(|message| !message.is_accepted).count() >= MAX_WAITING {
            return Err(Error::refused(429, "inbox_full", "Their inbox is full. Try again once they have read it."));
        }
        let message =
            Message { id: crate::random("msg_", 8), from, to, text, created_at: room.now, depth, is_accepted: false };
        let row = params![message.id, message.to, room.now.as_millisecond(), body(&message)];
        room.execute("INSERT INTO messages VALUES (?, ?, ?, ?)", row)?;
        Ok(message)
    }
}

/// Accepts a message, or deletes it.
#[derive(Debug, Deserialize, Serialize)]
pub struct Decide {
    pub developer: String,
    pub id: String,
    pub accept: bool,
}

impl Call for Decide {
    const PATH: &str = "/inbox/decide";
    const IS_POST: bool = true;
    type Reply = Message;

    fn answer(self, room: &Context) -> Result<Message, Error> {
        let message =
            Message { is_accepted: self.accept, ..room.message(&room.authenticate(&self.developer)?, &self.id)? };
        if self.accept {
            room.execute("UPDATE messages SET body = ? WHERE id = ?", [&body(&message), &self.id])?
        } else {
            room.execute("DELETE FROM messages WHERE id = ?", [&self.id])?
        };
        Ok(message)
    }
}
