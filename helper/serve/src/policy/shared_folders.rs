//! Opens `/tmp` and `~/.cache` to a command, with only the chat's own entries writable among those that exist.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use handoff::tools::command_of;
use handoff::transcript::Entry;
use sandbox::{Permissions, Rules, SharedFolder};

use super::writes::Writes;
use crate::request::Situation;
use crate::services::Made;

/// Returns the folders that it has opened. It lists them, so it blocks.
pub(crate) fn open(
    situation: &Situation,
    command: &str,
    rules: &Rules,
    permissions: &mut Permissions,
) -> Vec<SharedFolder> {
    let environment = &situation.services.environment;
    let caches = environment.cache.parent().unwrap_or(&environment.cache);
    // One may lie in a later one, which would otherwise have decided on it.
    let places =
        [(caches, "cache"), (&environment.tmp, &environment.tmp.to_string_lossy()), (Path::new("/tmp"), "/tmp")];
    let named_caches = named_caches(command);
    let made = Made::load(environment);
    let mut opened = Vec::new();
    for (place, name) in places {
        let Some(mut folder) = SharedFolder::list(place, command.contains(name)) else { continue };
        // That reads the whole chat, so it waits for an entry that is new enough to be Claude's.
        let of_claude = LazyCell::new(|| written_by_claude(situation, name));
        let is_own = |entry: &Path| {
            let is_new =
                || entry.metadata().and_then(|it| it.created()).is_ok_and(|at| at >= situation.services.started_at);
            made.has(entry)
                || (entry.is_dir() && named_caches.iter().any(|cache| cache == entry))
                || (is_new() && of_claude.iter().any(|path| path.starts_with(entry)))
        };
        if folder.open(permissions, rules, is_own) {
            opened.push(folder);
        }
    }
    opened
}

/// Such as the folder in `GOCACHE=/tmp/go`.
fn named_caches(command: &str) -> Vec<PathBuf> {
    let settings = command.split_whitespace().filter_map(|word| word.split_once('='));
    let caches = settings.filter(|(name, _)| name.to_lowercase().contains("cache"));
    caches.map(|(_, place)| sandbox::resolved(Path::new(place.trim_matches(['"', '\'', ';'])))).collect()
}

/// What the chat's earlier commands that have `word` in them are seen to write.
fn written_by_claude(situation: &Situation, word: &str) -> Vec<PathBuf> {
    let Ok(transcript) = situation.transcript() else { return Vec::new() };
    let mut written = Vec::new();
    for entry in &transcript.entries {
        if let Entry::Tool(call) = entry
            && call.by == handoff::transcript::Speaker::Claude
            && command_of(&call.name, &call.input).is_some_and(|command| command.contains(word))
        {
            written.extend(Writes::of(&call.name, &call.input, situation.folder()).named);
        }
    }
    written
}
