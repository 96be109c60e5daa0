//! Whether a call could destroy something that the last checkpoint has no copy of, and the words for that.

use std::path::{Path, PathBuf};

use checkpoint::{BUDGET, Kept};
use handoff::text::list_up_to;
use ladder::Exposure;
use sandbox::relative;

use super::writes::Writes;

const SHOWN: usize = 8;

/// `is_read_only` says of a place that the host itself lets no command write it.
pub(crate) fn of(
    writes: &Writes,
    is_command: bool,
    kept: &Kept,
    folder: &Path,
    is_read_only: impl Fn(&Path) -> bool,
) -> Exposure {
    // Only a command reaches all that is in a folder.
    let at_risk = |path: &PathBuf| kept.at_risk_from(path).filter(|place| is_command || path.starts_with(place));
    if let Some(place) = writes.named.iter().find_map(at_risk) {
        let why = why_unkept(kept, &[place], folder);
        let can_be_guarded = is_command && kept.unkept().iter().any(|unkept| unkept == place);
        return if can_be_guarded { Exposure::Guardable(why) } else { Exposure::Unguardable(why) };
    }
    let open: Vec<_> = kept.unkept().iter().map(AsRef::as_ref).filter(|place| !is_read_only(place)).collect();
    if is_command && !writes.is_all && !open.is_empty() {
        return Exposure::Guardable(why_unkept(kept, &open, folder));
    }
    Exposure::None
}

/// What the model and the user are told of the places that are read-only. Nothing if all is kept.
pub(crate) fn explain(kept: &Kept, folder: &Path) -> Option<String> {
    let places: Vec<_> = kept.unkept().iter().map(AsRef::as_ref).collect();
    (!places.is_empty())
        .then(|| format!("{} So writing there needs the user's permission.", why_unkept(kept, &places, folder)))
}

/// `store` is where the checkpoints are.
pub(crate) fn no_checkpoint(error: &checkpoint::Error, store: &Path) -> String {
    format!("Nothing is written without a checkpoint for undo, and {error}. It needs room in {}.", store.display())
}

fn why_unkept(kept: &Kept, places: &[&Path], folder: &Path) -> String {
    if kept.is_too_wide() {
        return format!(
            "The chat's folder, {}, is too wide to keep a copy of, and no change in it could be undone.",
            folder.display()
        );
    }
    let names = list_up_to(SHOWN, places.iter().map(|place| relative(place, folder))).unwrap_or_default();
    if places.iter().all(|place| !kept.unkept().iter().any(|unkept| unkept == place)) {
        return format!("This chat keeps no copy of {names}, and no change there could be undone.");
    }
    format!(
        "No copy is kept of {names}, and no change there could be undone: Nightshift keeps up to {} GiB of readable files, as the disk has room.",
        BUDGET >> 30
    )
}
