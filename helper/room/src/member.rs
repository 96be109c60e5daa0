//! Which repositories have joined a room, as whom, and how.

use std::path::{Path, PathBuf};

use handoff::mask::secrets;
use handoff::text::{line, shorten};
use serde::{Deserialize, Serialize};
use store::Unreadable;

use crate::api::{Enter, Event, Inbox, Message};
use crate::edit::Change;
use crate::memory::Memory;
use crate::{Checkout, Client, Db, Error, Team, digest};

const MEMBERSHIP: &str = "member.json";
const LOCAL_ROOM: &str = "room.sqlite3";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Membership {
    pub repository: PathBuf,
    pub developer: String,
    /// With none, the room is a file on this machine.
    pub team: Option<Team>,
    /// Whether an advisory stops the edit, once.
    pub strict: bool,
    /// Whether prompts are kept from the room.
    pub withholds_hints: bool,
    /// Whether the other files of a folder count.
    pub nearby: bool,
}

/// One user's folder of memberships, with a subfolder for each repository.
pub struct Rooms(pub PathBuf);

impl Rooms {
    pub fn membership(&self, checkout: &Checkout) -> Result<Membership, Error> {
        load(&self.folder(&checkout.repository).join(MEMBERSHIP))?.ok_or(Error::NotJoined)
    }

    pub fn all(&self) -> Vec<Membership> {
        let folders = self.0.read_dir().into_iter().flatten().flatten();
        folders.filter_map(|folder| load(&folder.path().join(MEMBERSHIP)).ok().flatten()).collect()
    }

    pub fn member(&self, checkout: Checkout, membership: Membership) -> Result<Member, Error> {
        let folder = self.folder(&checkout.repository);
        let secret = self.secret()?;
        let client = match membership.team.clone() {
            None => Client::local(folder.join(LOCAL_ROOM), secret),
            // Each room gets a key of its own, so that no server can use one elsewhere.
            Some(team) => Client::remote(team.clone(), digest(&[&secret, &team.token])),
        };
        Ok(Member { checkout, membership, client, memory: Memory(folder.join("memory")) })
    }

    pub fn save(&self, membership: &Membership) -> Result<(), Error> {
        let file = self.folder(&membership.repository).join(MEMBERSHIP);
        store::save(&file, membership).map_err(|error| Error::Storage(file, error))
    }

    /// Deletes the membership, with the room if that is local. Returns whether there was one.
    pub fn remove(&self, repository: &Path) -> Result<bool, Error> {
        let folder = self.folder(repository);
        match std::fs::remove_dir_all(&folder) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(|error| Error::Storage(folder, error)),
        }
    }

    pub fn local_room(&self, checkout: &Checkout) -> Result<Db, Error> {
        Db::open(&self.folder(&checkout.repository).join(LOCAL_ROOM))
    }

    /// What proves the user's name to each inbox. It outlives `leave`, so that the name can be taken up again.
    fn secret(&self) -> Result<String, Error> {
        let file = self.0.join("key.json");
        if let Some(secret) = load(&file)? {
            return Ok(secret);
        }
        let secret = crate::random("", 32);
        store::save(&file, &secret).map(|()| secret).map_err(|error| Error::Storage(file, error))
    }

    fn folder(&self, repository: &Path) -> PathBuf {
        self.0.join(digest(&[&repository.to_string_lossy()]))
    }
}

fn load<T: serde::de::DeserializeOwned>(file: &Path) -> Result<Option<T>, Error> {
    store::load(file).map_err(|problem| match problem {
        Unreadable::Newer => Error::Newer(file.to_owned()),
        Unreadable::Damaged => Error::Damaged(file.to_owned()),
        Unreadable::Io(error) => Error::Storage(file.to_owned(), error),
    })
}

/// A developer at work in a checkout.
#[derive(Clone)]
pub struct Member {
    pub checkout: Checkout,
    pub membership: Membership,
    pub client: Client,
    pub(crate) memory: Memory,
}

impl Member {
    /// The developer's messages, and whether the room allows asking.
    pub async fn inbox(&self) -> Result<(Vec<Message>, bool), Error> {
        let inbox = || self.client.call(Inbox { developer: self.membership.developer.clone() });
        let inbox = match inbox().await {
            // The name may be new here.
            Err(Error::Refused { status: 403, .. }) => {
                self.client.call(Enter { developer: self.membership.developer.clone() }).await?;
                inbox().await?
            }
            inbox => inbox?,
        };
        Ok((inbox.messages, inbox.asking))
    }

    /// Names the task of `chat` by the start of `prompt`, with keys masked.
    pub(crate) fn remember_hint(&self, chat: &str, prompt: &str) {
        let hint = || line(&secrets(&shorten(prompt, 10_000)), 500);
        self.memory.keep(&["hint", chat], &(!self.membership.withholds_hints).then(hint));
    }

    pub(crate) fn event(&self, chat: &str, kind: &str, tool: &str) -> Event {
        Event {
            developer: self.membership.developer.clone(),
            session_id: chat.to_owned(),
            event_type: kind.to_owned(),
            tool: Some(tool.to_owned()),
            task_hint: self.memory.recall(&["hint", chat]).filter(|_| !self.membership.withholds_hints),
            ..Event::default()
        }
    }

    /// Reports each change as a copy of `event`. `base` is the last commit without them.
    pub(crate) async fn report(
        &self,
        event: Event,
        checkout: &Checkout,
        base: &str,
        changes: Vec<(String, Change)>,
    ) -> Result<(), Error> {
        let verify = ["rev-parse", "--verify", base];
        let (git_branch, start) = tokio::join!(checkout.branch(), checkout.git(&verify));
        let event = Event { git_branch, checkout_id: Some(checkout.id()), ..event };
        let send = async |(path, change): &(String, Change)| {
            let edit = Event {
                file_path: Some(path.clone()),
                change_summary: Some(change.summary.clone()),
                symbols: Some(change.names.iter().cloned().map(Into::into).collect()),
                marks: change.marks.clone(),
                merged: change.is_ignored,
                ..event.clone()
            };
            if let Some(id) = self.client.call(edit).await?["id"].as_i64().filter(|_| !change.is_ignored) {
                self.track(checkout, path, event.git_branch.as_deref(), start.as_deref(), id);
            }
            Ok::<_, Error>(())
        };
        for batch in changes.chunks(8) {
            futures_util::future::try_join_all(batch.iter().map(&send)).await?;
        }
        Ok(())
    }
}
