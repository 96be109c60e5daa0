//! What the MCP tools and `status` do, and how their results read.

use std::path::{Path, PathBuf};
use std::time::Duration;

use handoff::mask::secrets;
use handoff::text::count;
use serde::{Deserialize, Serialize};

use crate::api::{Activity, Ask, Check, Claim, Claims, MAX_HOLDERS, Release, Resolution, Stake, Viewer};
use crate::hook::Chat;
use crate::text::quote;
use crate::{Checkout, Error, Member, words};

const MAX_LINES: usize = 40;
const PARTIAL: &str = "Only the newest 5000 events were read. Ask for fewer minutes.\n";

/// A claim that lasts until its branch is merged. Only its owner's Git can tell when that is.
#[derive(Deserialize, Serialize)]
struct Pending {
    id: String,
    branch: String,
    /// Where the branch left the trunk. A branch that is still there has nothing merged.
    base: String,
}

fn listing(lines: impl IntoIterator<Item = String>, is_partial: bool, if_none: String) -> String {
    let lines = words::bullets(lines, MAX_LINES);
    let warning = if is_partial { PARTIAL } else { "" };
    if lines.is_empty() { format!("{warning}{if_none}") } else { format!("{lines}{warning}{}", words::DATA) }
}

impl Chat {
    pub(crate) fn viewer(&self) -> Viewer {
        Viewer::chat(&self.member.membership.developer, &self.id)
    }

    /// A relative path starts at the top of the checkout.
    async fn path(&self, typed: &str) -> Result<String, Error> {
        let checkout = &self.member.checkout;
        let placed = checkout.place(&checkout.root.join(Path::new(typed.trim()))).await;
        let outside =
            || Error::invalid(format!("{} is not a file or folder within this repository.", quote(typed, 200)));
        placed.map(|(_, path)| path).ok_or_else(outside)
    }

    async fn paths(&self, typed: &[String]) -> Result<Vec<String>, Error> {
        if typed.len() > 50 {
            return Err(Error::invalid("paths must be 1 to 50 files or folders."));
        }
        futures_util::future::try_join_all(typed.iter().map(|path| self.path(path))).await
    }

    pub async fn who_is_working(&self, minutes: u32, include_self: bool) -> Result<String, Error> {
        let viewer = self.viewer();
        let mut board =
            self.member.client.call(Activity { minutes: Some(minutes), limit: None, viewer: viewer.clone() }).await?;
        let is_wanted = |developer: &str, session: &str| include_self || !viewer.is(developer, session);
        board.sessions.retain(|session| is_wanted(&session.developer, &session.session_id));
        board.claims.retain(|claim| is_wanted(&claim.developer, &claim.session_id));
        for session in &mut board.sessions {
            session.yours &= session.session_id != self.id;
        }
        let lines =
            board.sessions.iter().map(words::session).chain(board.claims.into_iter().map(|claim| self.describe(claim)));
        Ok(listing(
            lines,
            board.is_partial,
            format!("Nobody else has worked here in the last {} min.", board.window_minutes),
        ))
    }

    pub async fn who_touched(&self, path: &str, minutes: u32, include_self: bool) -> Result<String, Error> {
        let viewer = if include_self { Viewer::default() } else { self.viewer() };
        let Member { checkout, client, .. } = &self.member;
        let file_path = self.path(path).await?;
        let scope = "tree".to_owned();
        let memory = "1".to_owned();
        let here = checkout.id();
        self.member.follow_git(Duration::MAX).await;
        let check = Check { file_path, minutes: Some(minutes), scope, memory, viewer, ..Check::default() };
        let seen = client.call(Check { checkout_id: here.clone(), ..check }).await?;
        let unmerged = self.member.not_arrived(checkout, seen.unmerged).await;
        let lines = (seen.holders.iter().map(|holder| words::edit(holder, &here)))
            .chain((seen.holders.len() == MAX_HOLDERS).then(|| "There may be more. Ask about a narrower path.".into()))
            .chain(unmerged.iter().map(|holder| format!("{} It is not merged.", words::edit(holder, &here))))
            .chain(seen.claims.iter().map(words::claim));
        Ok(listing(
            lines,
            false,
            format!("Nobody else has edited or claimed it in the last {} min.", seen.window_minutes),
        ))
    }

    pub async fn contested_files(&self, minutes: u32) -> Result<String, Error> {
        let board =
            self.member.client.call(Activity { minutes: Some(minutes), limit: None, viewer: self.viewer() }).await?;
        let none = format!("No file has had two editors in the last {} min.", board.window_minutes);
        Ok(listing(board.hot_files.iter().map(words::collision), board.is_partial, none))
    }

    pub async fn collisions(&self, minutes: u32) -> Result<String, Error> {
        let open = self.open_collisions(Some(minutes)).await?;
        let none = format!("This chat has no open collision in the last {} min.", open.window_minutes);
        let listed = listing(open.collisions.iter().map(words::collision), open.is_partial, none);
        let advice = "Tell the user, and leave the others' changes as they are.";
        Ok(if open.collisions.is_empty() {
            listed
        } else {
            format!("{} {advice}\n{listed}", words::heading("OVERLAP"))
        })
    }

    pub async fn claim(&self, mut stake: Stake, until_merged: bool) -> Result<String, Error> {
        let Member { checkout, memory, client, .. } = &self.member;
        let base = if until_merged { branch_point(checkout).await } else { None };
        stake.task = secrets(&stake.task);
        stake.paths = self.paths(&stake.paths).await?;
        stake.branch = checkout.branch().await;
        stake.until = base.as_ref().map(|_| "merged".to_owned());
        let staked = client.call(Stake { viewer: self.viewer(), ..stake }).await?;
        if let (Some(base), Some(branch)) = (base, staked.claim.branch.clone()) {
            let mut pending: Vec<Pending> = memory.recall(&["claims"]).unwrap_or_default();
            pending.retain(|claim| claim.id != staked.claim.id);
            pending.push(Pending { id: staked.claim.id.clone(), branch, base });
            memory.keep(&["claims"], &pending);
        }
        let overlaps = listing(staked.overlaps.iter().map(words::claim), false, String::new());
        let verdict =
            if overlaps.is_empty() { "It overlaps no other claim." } else { "It overlaps these, so tell the user:\n" };
        let renewed = if staked.renewed { "This extends the user's claim on that branch. " } else { "" };
        Ok(format!("{renewed}{} {verdict}{overlaps}", self.describe(staked.claim)))
    }

    /// With neither an id nor paths, all of this chat's claims.
    pub async fn release(&self, id: Option<String>, paths: &[String]) -> Result<String, Error> {
        let client = &self.member.client;
        let developer = &self.member.membership.developer;
        let mut ids = vec![id];
        if ids[0].is_none() && !paths.is_empty() {
            let paths = self.paths(paths).await?;
            let claims = client.call(Claims::default()).await?.claims;
            let is_meant = |claim: &Claim| {
                let is_own = claim.developer == *developer && (claim.session_id == self.id || claim.until.is_some());
                is_own && claim.shares(&paths, &[]).is_some()
            };
            ids = claims.into_iter().filter(is_meant).map(|claim| Some(claim.id)).collect();
        }
        let mut released = 0;
        for claim_id in ids {
            let release = Release { developer: developer.clone(), session_id: self.id.clone(), claim_id, all: true };
            released = client.call(release).await?.released.saturating_add(released);
        }
        Ok(format!("Released {}.", count(released, "claim")))
    }

    pub async fn claims(&self, include_self: bool) -> Result<String, Error> {
        let viewer = self.viewer();
        let claims =
            self.member.client.call(Claims { developer: viewer.developer.clone(), ..Claims::default() }).await?.claims;
        let wanted = claims.into_iter().filter(|claim| include_self || !viewer.is(&claim.developer, &claim.session_id));
        Ok(listing(wanted.map(|claim| self.describe(claim)), false, "Nobody else has a claim.".to_owned()))
    }

    fn describe(&self, claim: Claim) -> String {
        let yours = claim.yours && claim.session_id != self.id;
        format!("Claim {}: {}", quote(&claim.id, 40), words::claim(&Claim { yours, ..claim.clone() }))
    }

    pub async fn resolve(&self, resolution: Resolution) -> Result<String, Error> {
        let file_path = self.path(&resolution.file_path).await?;
        let Viewer { developer, session_id, .. } = self.viewer();
        let note = resolution.note.as_deref().map(secrets);
        self.member.client.call(Resolution { developer, session_id, file_path, note, ..resolution }).await?;
        Ok("Recorded. The collision opens again if the file is edited again.".to_owned())
    }

    pub async fn waiting(&self) -> Result<String, Error> {
        let (messages, _) = self.member.inbox().await?;
        let senders: Vec<_> =
            messages.iter().filter(|message| !message.is_accepted).map(|message| &*message.from).collect();
        Ok(if senders.is_empty() { "No request is waiting.".to_owned() } else { words::waiting(&senders) })
    }

    pub async fn reply(&self, id: String, text: &str) -> Result<String, Error> {
        let developer = self.member.membership.developer.clone();
        let sent = self
            .member
            .client
            .call(Ask { developer, reply_to: Some(id), text: secrets(text), ..Ask::default() })
            .await?;
        Ok(format!("The reply waits in the inbox of {}.", quote(&sent.to, 80)))
    }
}

/// Where the current branch left the trunk, unless it is the trunk.
async fn branch_point(checkout: &Checkout) -> Option<String> {
    let branch = checkout.git(&["symbolic-ref", "HEAD"]).await?;
    let trunks = checkout.trunks().await;
    for trunk in trunks.iter().filter(|_| !trunks.contains(&branch)) {
        if let Some(base) = checkout.git(&["merge-base", "HEAD", trunk]).await {
            return Some(base);
        }
    }
    None
}

impl Member {
    /// The chat and the folder of the MCP call `id`, as its hook has left them.
    pub fn caller(&self, id: &str) -> Option<(String, PathBuf)> {
        self.memory.take(&["caller", id])
    }

    /// Everyone of the last hour, for a person to read.
    pub async fn who_is_here(&self) -> Result<Vec<String>, Error> {
        let board = self.client.call(Activity::default()).await?;
        Ok(board.sessions.iter().map(words::session).chain(board.claims.iter().map(words::claim)).collect())
    }

    /// Ends the claims whose branch has been merged or deleted.
    pub(crate) async fn release_merged(&self) -> Result<(), Error> {
        let Some(claims) = self.memory.recall::<Vec<Pending>>(&["claims"]).filter(|claims| !claims.is_empty()) else {
            return Ok(());
        };
        let trunks = self.checkout.trunks().await;
        let mut open = Vec::new();
        for claim in claims {
            let tip = self.checkout.git(&["rev-parse", "--verify", &format!("refs/heads/{}", claim.branch)]).await;
            let mut is_over = tip.is_none();
            for (tip, trunk) in tip.iter().filter(|tip| **tip != claim.base).cycle().zip(&trunks) {
                is_over = is_over || self.checkout.contains(trunk, tip).await;
            }
            if !is_over {
                open.push(claim);
                continue;
            }
            let release = Release {
                developer: self.membership.developer.clone(),
                claim_id: Some(claim.id),
                ..Release::default()
            };
            match self.client.call(release).await {
                Ok(_) | Err(Error::Refused { status: 403 | 404, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        self.memory.keep(&["claims"], &open);
        Ok(())
    }
}
