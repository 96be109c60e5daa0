//! The collisions that a chat has left open, for its user at the end of a turn.

use std::time::Duration;

use super::{Chat, ONCE};
use crate::api::{Collision, Collisions, Open, Presence};
use crate::{Error, words};

impl Chat {
    /// Without those that Git has settled, and without the user's own earlier chats in this checkout.
    pub(crate) async fn open_collisions(&self, minutes: Option<u32>) -> Result<Open, Error> {
        let member = &self.member;
        let viewer = self.viewer();
        member.follow_git(Duration::MAX).await;
        let mut open = member.client.call(Collisions { minutes, viewer: viewer.clone() }).await?;
        let here = Some(member.checkout.id());
        for Collision { file_path, mine, mut theirs, .. } in std::mem::take(&mut open.collisions) {
            theirs.retain(|party| !(party.yours && party.checkout_id == here && party.presence == Presence::Ended));
            let parties = mine.into_iter().chain(member.not_arrived(&member.checkout, theirs).await).collect();
            open.collisions.extend(Collision::between(file_path, parties, &viewer));
        }
        Ok(open)
    }

    /// Each collision is told once, however often its file is edited again.
    pub(super) async fn overlaps(&self) -> Result<Option<String>, Error> {
        if !self.member.memory.is_fresh(&["edited", &self.id], ONCE) {
            return Ok(None);
        }
        let is_news = |collision: &&Collision| {
            let is_new = |chat: &&str| self.is_new(&["overlap", &collision.file_path, chat], ONCE);
            collision.theirs.iter().map(|party| &*party.session_id).filter(is_new).count() > 0
        };
        let open = self.open_collisions(None).await?.collisions;
        let lines = words::bullets(open.iter().filter(is_news).map(words::collision), 5);
        let advice = "Look at both changes before you commit or merge.";
        Ok((!lines.is_empty())
            .then(|| format!("{} This chat shares files with others.\n{lines}{advice}", words::heading("OVERLAP"))))
    }
}
