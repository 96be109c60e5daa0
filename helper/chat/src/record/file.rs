//! One chat's record in memory, kept in step with the disk.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use checkpoint::Checkpoints;
use config::Environment;
use handoff::ledger::{Check, Declined, Outcome, Turn};
use handoff::mask::Secrets;
use handoff::text::clip;
use handoff::{Speaker, Transcript, mask};
use parking_lot::Mutex;
use store::Unreadable;

use super::actions::Action;
use super::stored::{self, Deed, MAX_JOURNAL, Stored};
use super::unfinished::Unfinished;
use crate::outbox::Outbox;
use std::time::Instant;

pub struct Record {
    pub session: String,
    /// Closed to Codex.
    pub folder: PathBuf,
    /// Open to Codex, for pasted images.
    pub scratch: PathBuf,

    pub unfinished: Unfinished,
    /// Shared by the runs that may change files. An undo or an apply holds it alone.
    pub working: tokio::sync::RwLock<()>,
    /// Held while a Codex that has ended its turn still has the chat's thread open.
    pub thread_lock: tokio::sync::Mutex<()>,
    /// Held while a checkpoint is taken and entered, so that the turns' spans never overlap.
    pub(super) checkpointing: tokio::sync::Mutex<Option<Taken>>,
    /// The turns that were still open when the record was read.
    pub(super) cut_off: tokio::sync::Mutex<Vec<u64>>,
    pub(super) outbox: Arc<Outbox>,
    stored: Mutex<Stored>,
    secrets: OnceLock<Secrets>,
    /// The file could not be read, and may be whole. It is left as it is.
    is_foreign: bool,
    /// The chat as it stood before the compaction that is under way.
    compacting: Mutex<Option<Arc<Transcript>>>,
}

impl Record {
    pub fn open(environment: &Environment, session: &str, outbox: Arc<Outbox>) -> Self {
        let folder = environment.chats().join(store::name(session));
        let (file, stored) = (stored::file(&folder), Stored::load(&folder));
        let mut is_foreign = stored.is_err();
        if let Err(problem) = &stored {
            tracing::warn!(?problem, "a chat's record cannot be read");
            let warning = match problem {
                Unreadable::Newer => {
                    "is from a newer Nightshift, and is left untouched. Upgrade Nightshift to use it".into()
                }
                Unreadable::Io(error) => {
                    format!("cannot be read ({error}), and is left untouched. Correct that, then resume the chat")
                }
                Unreadable::Damaged => {
                    is_foreign = std::fs::rename(&file, file.with_extension("damaged")).is_err();
                    "is damaged, and was set aside. Check `git status` for changes that Claude was not told of".into()
                }
            };
            outbox.tell(format!("This chat's record, {}, {warning}.", file.display()));
        }
        let mut stored = stored.unwrap_or_default();
        stored.salt.get_or_insert_with(|| uuid::Uuid::new_v4().to_string());
        let cut_off = stored.mark_cut_off(&folder);
        let has_crashed = !cut_off.is_empty();
        let record = Self {
            cut_off: cut_off.into(),
            session: session.to_owned(),
            scratch: environment.cache.join("scratch").join(store::name(session)),

            unfinished: Unfinished::new(folder.join("unfinished")),
            working: Default::default(),
            thread_lock: Default::default(),
            checkpointing: Default::default(),
            stored: Mutex::new(stored),
            secrets: OnceLock::new(),
            compacting: Mutex::default(),
            is_foreign,
            folder,
            outbox,
        };
        if has_crashed {
            // Every write is a sign of life, so the time of the crash must be in the first.
            record.update(|_| {});
        }
        record
    }

    /// The secrets that have been hidden from a model in this chat. Those in the environment are known from the start.
    pub fn secrets(&self, environment: &Environment) -> &Secrets {
        self.secrets.get_or_init(|| {
            let secrets = Secrets::new(&self.read(|stored| stored.salt.clone().unwrap_or_default()));
            for (name, value) in &environment.variables.0 {
                secrets.hide(&format!("{}={}", name.display(), value.display()));
            }
            let keys = platform::withheld().into_iter().filter_map(|name| environment.variables.text(&name));
            keys.for_each(|key| secrets.learn(key.trim()));
            secrets
        })
    }

    /// `text` without any secret, also one that was put back into it for a placeholder.
    pub fn mask(&self, text: &str) -> String {
        self.secrets.get().map_or_else(|| mask::secrets(text), |secrets| secrets.mask(text))
    }

    pub fn read<T>(&self, look: impl FnOnce(&Stored) -> T) -> T {
        look(&self.stored.lock())
    }

    /// Changes the record and saves it whole. If it cannot be saved, the chat goes on from memory.
    pub fn update<T>(&self, change: impl FnOnce(&mut Stored) -> T) -> T {
        let mut stored = self.stored.lock();
        let outcome = change(&mut stored);
        self.write(|| stored.save(&self.folder));
        outcome
    }

    /// Adds to turn `id`, at a cost that does not grow with the record.
    pub fn note(&self, id: u64, deed: Deed) {
        let masked = |text: &str| clip(&self.mask(&clip(text, 4_000)), 400);
        let deed = match deed {
            Deed::Ran { command, result } => Deed::Ran { command: masked(&command), result },
            Deed::Declined(it) => Deed::Declined(Declined { what: masked(&it.what), remedy: masked(&it.remedy), ..it }),
            Deed::Checked(it) => {
                Deed::Checked(Check { command: masked(&it.command), detail: masked(&it.detail), ..it })
            }
            Deed::Began(it) => Deed::Began(Action { command: it.command.as_deref().map(masked), ..it }),
            textless => textless,
        };
        let mut stored = self.stored.lock();
        let size = self.write(|| stored.append(&self.folder, id, &deed));
        stored.apply(id, deed);
        if size > Some(MAX_JOURNAL) {
            self.write(|| stored.save(&self.folder));
        }
    }

    pub fn turn(&self, id: u64) -> Option<Turn> {
        self.read(|stored| stored.ledger.turns().iter().rfind(|turn| turn.id == id).cloned())
    }

    /// Whether a turn is open.
    pub fn is_recording(&self) -> bool {
        self.read(|stored| stored.ledger.turns().iter().any(|turn| turn.outcome == Outcome::Running))
    }

    /// Leaves a sign that Codex is still at work, if it is.
    pub fn mark_alive(&self) {
        if self.is_recording() {
            self.write(|| stored::mark_alive(&self.folder));
        }
    }

    fn write<T>(&self, write: impl FnOnce() -> std::io::Result<T>) -> Option<T> {
        let warn = |error: &std::io::Error| {
            tracing::warn!(%error, "a chat's record cannot be saved");
            let folder = self.folder.display();
            self.outbox.tell_once(format!(
                "Nightshift cannot save to {folder}, so notes will not survive a restart. Make it writable, make room, or set XDG_STATE_HOME."
            ));
        };
        (!self.is_foreign).then(write)?.inspect_err(warn).ok()
    }

    /// Once in this chat, however often it is resumed.
    pub fn tell_once(&self, text: String) {
        if !self.read(|stored| stored.told.contains(&text)) {
            self.update(|stored| stored.told.insert(text.clone()));
            self.outbox.tell(text);
        }
    }

    /// Keeps Codex from starting work while the guard is held.
    pub async fn idle(&self) -> anyhow::Result<tokio::sync::RwLockWriteGuard<'_, ()>> {
        let idle = tokio::time::timeout(std::time::Duration::from_secs(3), self.working.write()).await;
        idle.map_err(|_| anyhow::anyhow!("Codex is still working. Wait for it, or press Esc."))
    }

    pub fn checkpoints(&self, project: &Path) -> Checkpoints {
        // With no writable state the changed files must still be found, if only until the chat ends.
        let home = [&self.folder, &self.scratch].into_iter().find(|folder| store::private_folder(folder).is_ok());
        Checkpoints::new(project, &home.unwrap_or(&self.folder).join("checkpoints"))
    }

    pub fn begin_compaction(&self, transcript: Arc<Transcript>) {
        *self.compacting.lock() = Some(transcript);
    }

    pub fn compacted(&self, by: Speaker) {
        if let Some(transcript) = self.compacting.lock().take() {
            self.update(|stored| {
                stored.keepsakes = stored.keepsakes.with(&transcript);
                stored.ledger.compacted(&transcript, by);
            });
        }
    }
}

/// The last checkpoint.
pub(super) struct Taken {
    pub project: PathBuf,
    pub began: Instant,
    pub ended: Instant,
}
