//! A chat's nights on disk: `nights.json`, and a line in `nights.jsonl` for each few calls of Claude's since then.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use handoff::claims::Claim;
use handoff::ledger::{Declined, Exit, Ledger, TurnId};
use handoff::night::Night;
use serde::{Deserialize, Serialize};
use store::{Found, Twins, Unreadable};

const VERSION: u32 = 1;
const NIGHTS_KEPT: usize = 7;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Nights {
    /// Oldest first.
    pub all: Vec<Night>,
    /// Claude's stretches of work in them, and the checks at their ends.
    pub claudes: Ledger,
    /// The file and its twin were both damaged.
    #[serde(skip)]
    pub(crate) was_lost: bool,
}

/// What Claude has done in one stretch, up to a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct Progress {
    pub stretch: TurnId,
    pub checkpoint: Option<String>,
    pub claims: Vec<Claim>,
    pub commands: Vec<(String, Exit)>,
    pub declined: Vec<Declined>,
}

impl Nights {
    /// The one that is open, if any is.
    pub fn open(&mut self) -> Option<&mut Night> {
        self.all.last_mut().filter(|night| night.is_open())
    }

    /// The newest in which work has begun.
    pub fn last_worked(&self) -> Option<&Night> {
        self.all.iter().rfind(|night| night.has_begun())
    }

    pub fn add(&mut self, night: Night) {
        self.all.retain(Night::has_begun);
        self.all.push(night);
        self.all.drain(..self.all.len().saturating_sub(NIGHTS_KEPT));
        let is_kept = |turn| self.all.iter().any(|night| night.has(turn));
        let dropped: Vec<_> = self.claudes.turns().iter().filter(|turn| !is_kept(turn)).map(|turn| turn.id).collect();
        for id in dropped {
            self.claudes.forget(id);
        }
    }

    /// Opens `night`, which has begun in another chat or at another time. This chat keeps what it has of it already.
    pub fn take_over(&mut self, night: Night) {
        let Night { host, until, stage, stage_since, plan, .. } = night.clone();
        if let Some(own) = self.all.last_mut().filter(|own| own.opened_at == night.opened_at) {
            *own = Night { host, until, stage, stage_since, plan, closed_at: None, obstacle: None, ..own.clone() };
            return;
        }
        if let Some(other) = self.open() {
            other.closed_at = Some(stage_since);
        }
        self.add(Night { closed_at: None, task: None, goal: None, last_words: None, obstacle: None, ..night });
    }

    pub(crate) fn load(folder: &Path) -> Result<Self, Unreadable> {
        let lines = std::fs::read(journal(folder)).unwrap_or_default();
        let mut nights = match twins(folder).load()? {
            Found::Whole(nights) | Found::Mended(nights) => nights,
            Found::Lost => Self { was_lost: true, ..Self::default() },
        };
        for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            match serde_json::from_slice(line) {
                Ok(progress) => nights.apply(progress),
                Err(error) => tracing::warn!(%error, "some calls of Claude's are left out of a night"),
            }
        }
        Ok(nights)
    }

    pub(crate) fn save(&self, folder: &Path) -> io::Result<()> {
        if self.was_lost && !store::damaged(&twins(folder).file).exists() {
            store::set_aside(&twins(folder).file)?;
        }
        twins(folder).save(self)?;
        open_journal(folder)?.set_len(0)
    }

    pub(crate) fn apply(&mut self, progress: Progress) {
        let Some(stretch) = self.claudes.running().find(|turn| turn.id == progress.stretch) else { return };
        stretch.is_idle &= progress.claims.is_empty() && progress.declined.is_empty();
        stretch.watch.after = progress.checkpoint.or(stretch.watch.after.take());
        stretch.watch.claims.get_or_insert_default().extend(progress.claims);
        for declined in progress.declined {
            stretch.decline(declined);
        }
        for (command, result) in progress.commands {
            self.claudes.ran(progress.stretch, &command, result);
        }
    }
}

impl Progress {
    /// Claude does not wait for the disk. After a power cut, the changes of a lost line are in doubt.
    pub(crate) fn append(&self, folder: &Path) -> io::Result<()> {
        open_journal(folder)?.write_all(&store::json_line(self))
    }
}

pub(crate) fn file(folder: &Path) -> PathBuf {
    folder.join("nights.json")
}

pub(crate) fn journal(folder: &Path) -> PathBuf {
    folder.join("nights.jsonl")
}

fn twins(folder: &Path) -> Twins {
    Twins { file: file(folder), version: VERSION }
}

fn open_journal(folder: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(journal(folder))
}

#[cfg(test)]
mod tests {
    use handoff::ledger::Turn;

    use super::*;

    #[test]
    fn what_is_whole_of_a_night_outlasts_damage() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let mut nights = Nights::default();
        nights.add(Night::default());
        let stretch = nights.claudes.begin(Turn::default());
        nights.save(folder).unwrap();
        let commands = vec![("make".to_owned(), Exit::Code(2))];
        let progress = Progress { stretch, checkpoint: None, claims: Vec::new(), commands, declined: Vec::new() };
        progress.append(folder).unwrap();
        open_journal(folder).unwrap().write_all(b"{\"stretch\":\xff").unwrap();
        std::fs::write(file(folder), "").unwrap();

        let loaded = Nights::load(folder).unwrap();
        assert_eq!((loaded.all.len(), loaded.was_lost), (1, false));
        assert_eq!(loaded.claudes.turns()[0].commands[0].command, "make");
    }
}
