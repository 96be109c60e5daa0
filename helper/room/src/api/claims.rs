//! Claims: what a chat says that it is about to work on. They are advice, and they expire.

use std::path::Path;

use handoff::text::len;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Call, Context, KEPT_FOR, Viewer, is_symbol, items, relative, require, tidy};
use crate::api::body;
use crate::text::line;
use crate::{Error, names};

const MAX_LIVE: u32 = 1_000;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Claim {
    pub id: String,
    pub developer: String,
    pub session_id: String,
    pub task: String,
    pub paths: Vec<String>,
    pub symbols: Vec<String>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    pub branch: Option<String>,
    /// `merged` for a claim that outlasts its chat.
    pub until: Option<String>,
    /// Whether it is another chat of the viewer's.
    pub yours: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap: Option<Overlap>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Overlap {
    pub paths: Vec<String>,
    pub symbols: Vec<String>,
}

impl Claim {
    /// What it shares with `paths` and `symbols`. A path covers everything under it.
    pub(crate) fn shares(&self, paths: &[String], symbols: &[String]) -> Option<Overlap> {
        let covers = |outer: &str, inner: &str| Path::new(inner).starts_with(outer);
        let meets = |own: &&String| paths.iter().any(|path| covers(own, path) || covers(path, own));
        let paths: Vec<_> = self.paths.iter().filter(meets).cloned().collect();
        let symbols = names::shared(&self.symbols, symbols);
        (!paths.is_empty() || !symbols.is_empty()).then_some(Overlap { paths, symbols })
    }
}

impl Context<'_> {
    pub(super) fn live_claims(&self, viewer: &Viewer) -> Result<Vec<Claim>, Error> {
        let mut claims: Vec<Claim> =
            self.records("SELECT body FROM claims WHERE ends_at > ?", [self.now.as_millisecond()])?;
        for claim in &mut claims {
            claim.yours = claim.developer == viewer.developer;
        }
        Ok(claims)
    }

    pub(super) fn others_claims(
        &self,
        viewer: &Viewer,
        paths: &[String],
        symbols: &[String],
    ) -> Result<Vec<Claim>, Error> {
        // Every check comes here, so SQLite passes over the claims that cannot match.
        let query = "SELECT body FROM claims WHERE ends_at > ?1 AND id IN (\
            SELECT claim FROM claimed WHERE term IN (SELECT value FROM json_each(?2)) UNION \
            SELECT claim FROM json_each(?3) CROSS JOIN claimed WHERE term BETWEEN value || '/' AND value || '0')";
        let around = paths.iter().flat_map(|path| Path::new(path).ancestors().filter_map(Path::to_str));
        let terms: Vec<_> = around.chain(symbols.iter().flat_map(|name| name.split('.'))).collect();
        let claims: Vec<Claim> = self.records(query, params![self.now.as_millisecond(), body(&terms), body(&paths)])?;
        let others = claims.into_iter().filter(|claim| !viewer.is(&claim.developer, &claim.session_id));
        let mark = |claim: Claim| {
            let overlap = Some(claim.shares(paths, symbols)?);
            let yours = claim.developer == viewer.developer;
            Some(Claim { overlap, yours, ..claim })
        };
        Ok(others.filter_map(mark).collect())
    }
}

/// Makes a claim.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Stake {
    pub task: String,
    pub paths: Vec<String>,
    pub symbols: Option<Vec<String>>,
    pub ttl_minutes: Option<i64>,
    pub branch: Option<String>,
    pub until: Option<String>,
    #[serde(flatten)]
    pub viewer: Viewer,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Staked {
    pub ok: bool,
    pub claim: Claim,
    pub overlaps: Vec<Claim>,
    /// Whether the developer's claim on that branch was extended, in place of a new one.
    #[serde(default)]
    pub renewed: bool,
    /// The renewed claim as it was, if another chat had made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Claim>,
}

impl Call for Stake {
    const PATH: &str = "/claims";
    const IS_POST: bool = true;
    const STATUS: u16 = 201;
    type Reply = Staked;

    fn answer(mut self, room: &Context) -> Result<Staked, Error> {
        require("developer", &self.viewer.developer, 200)?;
        require("session_id", &self.viewer.session_id, 200)?;
        tidy("branch", &mut self.branch, 200)?;
        let is_side_branch = self.branch.as_deref().is_some_and(|branch| !matches!(branch, "main" | "master"));
        let until = self.until.filter(|until| until == "merged" && is_side_branch);
        let is_renewed = |claim: &Claim| claim.yours && claim.until.is_some() && claim.branch == self.branch;
        let earlier = if until.is_some() { room.live_claims(&self.viewer)?.into_iter().find(is_renewed) } else { None };
        let (old_paths, old_symbols) = earlier.clone().map(|claim| (claim.paths, claim.symbols)).unwrap_or_default();
        let new_paths: Vec<_> = self.paths.iter().filter_map(|path| relative(path).ok()).collect();
        let has_paths = !new_paths.is_empty();
        let paths = joined(old_paths, new_paths);
        let symbols = joined(old_symbols, self.symbols.iter().flatten().map(|name| name.replace("::", ".")));
        let minutes = self.ttl_minutes.unwrap_or(120);
        let live = "SELECT count(*) FROM claims WHERE ends_at > ?";
        let live: u32 = room.db.query_row(live, [room.now.as_millisecond()], |row| row.get(0))?;
        let rules = [
            ((3..=300).contains(&len(self.task.trim())), "task must be 3 to 300 characters."),
            (
                has_paths && paths.len() <= 50,
                "paths must be 1 to 50 files or folders within the repository, with those already claimed on this branch.",
            ),
            (symbols.len() <= 100, "symbols must be at most 100 names."),
            ((5..=480).contains(&minutes), "ttl_minutes must be from 5 to 480."),
            (live < MAX_LIVE || earlier.is_some(), "The room holds 1000 claims. Release some."),
        ];
        if let Some((_, rule)) = rules.iter().find(|(holds, _)| !holds) {
            return Err(Error::invalid(rule));
        }
        let claim = Claim {
            id: earlier.as_ref().map_or_else(|| crate::random("claim_", 12), |claim| claim.id.clone()),
            developer: self.viewer.developer.clone(),
            session_id: self.viewer.session_id.clone(),
            task: line(&self.task, 300),
            paths,
            symbols: symbols.into_iter().filter(|name| is_symbol(name)).collect(),
            created_at: earlier.as_ref().map_or(room.now, |claim| claim.created_at),
            expires_at: room.now + if until.is_some() { KEPT_FOR } else { SignedDuration::from_mins(minutes) },
            branch: self.branch,
            until,
            ..Claim::default()
        };
        let mut overlaps = room.others_claims(&self.viewer, &claim.paths, &claim.symbols)?;
        overlaps.retain(|other| other.id != claim.id);
        let row = params![claim.id, claim.expires_at.as_millisecond(), body(&claim)];
        room.execute("REPLACE INTO claims VALUES (?, ?, ?)", row)?;
        for term in claim.paths.iter().map(String::as_str).chain(claim.symbols.iter().flat_map(|name| name.split('.')))
        {
            room.execute("REPLACE INTO claimed VALUES (?, ?)", [term, &claim.id])?;
        }
        let renewed = earlier.is_some();
        let replaced = earlier.filter(|old| old.session_id != claim.session_id);
        Ok(Staked { ok: true, claim, overlaps, renewed, replaced })
    }

    fn status(reply: &Staked) -> u16 {
        if reply.renewed { 200 } else { Self::STATUS }
    }
}

/// `old`, then what is new of `more`.
fn joined(old: Vec<String>, more: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    old.into_iter().chain(more).filter(|item| seen.insert(item.clone())).collect()
}

/// Lists the live claims, or those that overlap some paths or names.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Claims {
    #[serde(alias = "path")]
    pub paths: String,
    pub symbols: String,
    /// A developer to leave out.
    pub exclude: String,
    pub developer: String,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Listed {
    pub claims: Vec<Claim>,
}

impl Call for Claims {
    const PATH: &str = "/claims";
    const IS_POST: bool = false;
    type Reply = Listed;

    fn answer(self, room: &Context) -> Result<Listed, Error> {
        let paths = items(&self.paths);
        let symbols = items(&self.symbols);
        let mut claims = room.live_claims(&Viewer { developer: self.developer, ..Viewer::default() })?;
        let wants_all = paths.is_empty() && symbols.is_empty();
        claims
            .retain(|claim| claim.developer != self.exclude && (wants_all || claim.shares(&paths, &symbols).is_some()));
        Ok(Listed { claims })
    }
}

/// Ends one of the developer's claims, or else those of a chat.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Release {
    pub developer: String,
    pub session_id: String,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "claim_id")]
    pub claim_id: Option<String>,
    /// Also the chat's claims that would outlast it.
    pub all: bool,
}

/// An id that is null or empty is a client's mistake, which must not release every claim.
fn claim_id<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<String>, D::Error> {
    let id = Option::<String>::deserialize(field)?.filter(|id| !id.is_empty());
    id.map(Some).ok_or_else(|| serde::de::Error::custom("claim_id must be a claim's id, or be left out"))
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Released {
    pub ok: bool,
    pub outcome: String,
    pub released: usize,
}

impl Call for Release {
    const PATH: &str = "/claims/release";
    const IS_POST: bool = true;
    type Reply = Released;

    fn answer(self, room: &Context) -> Result<Released, Error> {
        require("developer", &self.developer, 200)?;
        let is_the_chats = |claim: &Claim| {
            (&claim.developer, &claim.session_id) == (&self.developer, &self.session_id)
                && (self.all || claim.until.is_none())
        };
        let claims = match &self.claim_id {
            None => room.live_claims(&Viewer::default())?.into_iter().filter(is_the_chats).collect(),
            Some(id) => match room.records::<Claim>("SELECT body FROM claims WHERE id = ?", [id])?.pop() {
                None => return Err(Error::refused(404, "no_such_claim", "There is no such claim. List the claims.")),
                Some(claim) if claim.developer == self.developer => vec![claim],
                Some(_) => {
                    return Err(Error::refused(403, "not_yours", "That claim is another developer's to release."));
                }
            },
        };
        let end = |claim: &Claim| {
            let statement = "UPDATE claims SET ends_at = ?1 WHERE id = ?2 AND ends_at > ?1";
            room.execute(statement, params![room.now.as_millisecond(), claim.id])
        };
        let released = claims.iter().map(end).sum::<Result<usize, _>>()?;
        let outcome = if released > 0 { "released" } else { "already_released" };
        Ok(Released { ok: true, outcome: outcome.to_owned(), released })
    }
}
