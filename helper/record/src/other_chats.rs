//! What the stand-ins of other chats have done in the same project.

use std::path::Path;

use handoff::claims::{Claim, Claimant};

use crate::actions::Action;
use crate::reading;
use crate::stored::Stored;

/// In nanoseconds. A chat leaves a sign of life more often than this while it works.
const SIGN_OF_LIFE: i64 = 10_000_000_000;

/// What the stand-ins of the chats beside the one in `own_folder` have done in `project`, from `since` on.
pub(crate) fn claims(own_folder: &Path, project: &Path, since: i64) -> Vec<Claim> {
    let is_here = |other: &Path| shares_files(other, project);
    let chats = own_folder.parent().and_then(|chats| chats.read_dir().ok()).into_iter().flatten().flatten();
    let mut claims = Vec::new();
    for folder in chats.map(|chat| chat.path()).filter(|folder| folder != own_folder) {
        let Some(gone) = reading::last_alive(&folder).map(|alive| alive + SIGN_OF_LIFE).filter(|gone| *gone > since)
        else {
            continue;
        };
        let Ok((stored, _)) =
            Stored::load(&folder).inspect_err(|problem| tracing::info!(?problem, "a chat is unreadable"))
        else {
            continue;
        };
        let open = stored.actions.iter().filter(|action| is_here(&action.project)).flat_map(Action::claims);
        let turns = stored.ledger.ended().filter(|turn| {
            turn.times.ended_at >= jiff::Timestamp::from_nanosecond(since.into()).ok() && is_here(&turn.project)
        });
        let theirs = open.chain(turns.flat_map(|turn| turn.watch.claims.clone().unwrap_or_default()));
        let theirs = theirs.filter(|claim| claim.by == Claimant::StandIn && claim.time.end >= since);
        claims.extend(theirs.map(|it| Claim {
            by: Claimant::OtherChat,
            time: it.time.start..it.time.end.min(gone),
            ..it
        }));
    }
    claims
}

/// Whether one folder is in the other. A worktree under `.claude` is a project of its own.
pub(crate) fn shares_files(one: &Path, other: &Path) -> bool {
    let one = sandbox::resolved(one);
    let other = sandbox::resolved(other);
    let is_within =
        |inner: &Path, outer: &Path| inner.strip_prefix(outer).is_ok_and(|rest| !rest.starts_with(".claude"));
    is_within(&one, &other) || is_within(&other, &one)
}
