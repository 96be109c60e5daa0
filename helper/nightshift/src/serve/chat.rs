//! What is kept of one chat, across restarts and `--resume`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use checkpoint::{Checkpoints, Scope};
use handoff::ledger::{FileChange, Ledger, Outcome};
use handoff::replay::Keepsakes;
use handoff::text::line;
use handoff::transcript::Position;
use handoff::{Speaker, Transcript};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{MappedMutexGuard, MutexGuard, mpsc};

use super::permit;
use crate::machine::Machine;
use crate::protocol::Event;
use store::Unreadable;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    pub id: String,
    pub seen: Position,
    /// A thread that was told the full history must not outlive `context = "text"`.
    pub saw_tools: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stored {
    pub thread: Option<Thread>,
    pub ledger: Ledger,
    pub keepsakes: Keepsakes,
    /// The user has let Codex edit, although Claude must ask.
    pub edits_allowed: bool,
    /// The user has let Codex take over despite the organization's data rules.
    pub takeover_allowed: bool,
    /// The rules of the last run, for completing its record after a crash.
    pub deny_rules: Vec<handoff::deny::Rule>,
    /// What is said once in a chat.
    pub told: BTreeSet<String>,
}

pub struct Chat {
    pub session: String,
    /// Closed to Codex.
    pub folder: PathBuf,
    /// Open to Codex, for pasted images.
    pub scratch: PathBuf,
    /// Held for the length of a run, so that two never edit side by side.
    pub working: tokio::sync::Mutex<()>,
    stored: Mutex<Stored>,
    /// A newer Nightshift wrote the file. It is left as it is.
    is_foreign: bool,
    checkpoints: tokio::sync::Mutex<Option<Checkpoints>>,
    /// The chat as it stood before the compaction that is under way.
    compacting: Mutex<Option<Arc<Transcript>>>,
    recovered: tokio::sync::OnceCell<()>,
    warned_unwritable: AtomicBool,
    outbox: mpsc::Sender<Event>,
}

impl Chat {
    pub fn open(machine: &Machine, session: &str, outbox: mpsc::Sender<Event>) -> Self {
        let folder = machine.state.join("chats").join(store::name(session));
        let file = folder.join("chat.json");
        let stored = store::load(&file);
        let warning = stored.as_ref().err().map(|problem| match problem {
            Unreadable::Newer => "is from a newer Nightshift, and is left untouched. Upgrade Nightshift to use it",
            Unreadable::Damaged => {
                let _ = std::fs::rename(&file, file.with_extension("damaged"));
                "is damaged, and was set aside. Check `git status` for changes that Claude was not told of"
            }
        });
        let chat = Self {
            session: session.to_owned(),
            scratch: machine.cache.join("scratch").join(store::name(session)),
            working: Default::default(),
            is_foreign: matches!(stored, Err(Unreadable::Newer)),
            stored: Mutex::new(stored.unwrap_or_default()),
            checkpoints: Default::default(),
            compacting: Mutex::default(),
            recovered: Default::default(),
            warned_unwritable: AtomicBool::new(false),
            folder,
            outbox,
        };
        if let Some(warning) = warning {
            chat.tell(format!("This chat's record, {}, {warning}.", file.display()));
        }
        chat
    }

    pub fn read<T>(&self, look: impl FnOnce(&Stored) -> T) -> T {
        look(&self.stored.lock())
    }

    /// Changes the record and saves it. If it cannot be saved, the chat goes on from memory.
    pub fn update<T>(&self, change: impl FnOnce(&mut Stored) -> T) -> T {
        let mut stored = self.stored.lock();
        let outcome = change(&mut stored);
        if !self.is_foreign
            && let Err(error) = store::save(&self.folder.join("chat.json"), &*stored)
            && !self.warned_unwritable.swap(true, Ordering::Relaxed)
        {
            let folder = self.folder.display();
            self.tell(format!("Nightshift cannot save to {folder} ({error}), so notes will not survive a restart. Make it writable, or set XDG_STATE_HOME."));
        }
        outcome
    }

    pub fn update_turn(&self, id: u64, change: impl FnOnce(&mut handoff::ledger::Turn)) {
        self.update(|stored| stored.ledger.turn(id).map(change));
    }

    pub fn tell_once(&self, text: String) {
        if !self.read(|stored| stored.told.contains(&text)) {
            self.update(|stored| stored.told.insert(text.clone()));
            self.tell(text);
        }
    }

    fn tell(&self, text: String) {
        let _ = self.outbox.try_send(Event::Notice { text });
    }

    /// Keeps Codex from starting work while the guard is held.
    pub async fn idle(&self) -> anyhow::Result<MutexGuard<'_, ()>> {
        let idle = tokio::time::timeout(Duration::from_secs(3), self.working.lock()).await;
        idle.map_err(|_| anyhow::anyhow!("Codex is still working. Wait for it, or press Esc."))
    }

    pub async fn checkpoints(&self, project: &Path) -> MappedMutexGuard<'_, Checkpoints> {
        MutexGuard::map(self.checkpoints.lock().await, |slot| {
            slot.take_if(|checkpoints| checkpoints.project() != project);
            slot.get_or_insert_with(|| {
                // With no writable state the changed files must still be found, if only until the chat ends.
                let home =
                    [&self.folder, &self.scratch].into_iter().find(|folder| store::private_folder(folder).is_ok());
                Checkpoints::new(project, &home.unwrap_or(&self.folder).join("checkpoints"))
            })
        })
    }

    /// Completes the record of turn `id` with the files that changed in it.
    /// Returns a warning if any of them are ones that Codex should not have touched.
    pub async fn close_turn(&self, id: u64, outcome: Outcome, scope: &Scope) -> Option<String> {
        let turn = self.read(|stored| stored.ledger.turns().iter().rfind(|turn| turn.id == id).cloned())?;
        let compared = async {
            let before = turn.before.as_deref().ok_or("no checkpoint could be saved".to_owned())?;
            let checkpoints = self.checkpoints(&turn.project).await;
            let after = checkpoints.take(scope).await.map_err(|error| error.to_string())?;
            Ok::<_, String>((checkpoints.compare(before, &after).await.map_err(|error| error.to_string())?, after))
        };
        let (changes, untracked, after) = match compared.await {
            Ok((comparison, after)) => (comparison.changes, comparison.untracked, Some(after)),
            Err(why) => (Vec::new(), Some(why), None),
        };
        let name = |path: &Path| relative(path, &turn.project);
        self.update_turn(id, |turn| {
            // Patches were noted as they came. Those to ignored files are known in no other way.
            let patched = std::mem::take(&mut turn.files);
            turn.files.extend(
                changes.iter().map(|change| FileChange { path: name(&change.path), kind: change.kind.name().into() }),
            );
            patched.into_iter().for_each(|change| turn.changed(change));
            (turn.outcome, turn.untracked, turn.after) = (outcome, untracked, after);
        });
        let guarded = changes.iter().filter(|change| scope.guarded.iter().any(|path| change.path.starts_with(path)));
        let guarded: Vec<_> = guarded.map(|change| name(&change.path)).collect();
        (!guarded.is_empty()).then(|| {
            let names = line(&guarded.join(", "), 600);
            format!("Warning: protected files changed while Codex worked: {names}. Such files can run commands outside any sandbox, so review them before you go on.")
        })
    }

    /// Completes the record of any turn that a crash cut off.
    pub async fn recover(&self, machine: &Machine) {
        let recover = || async {
            let cut_off = |turn: &&handoff::ledger::Turn| turn.outcome == Outcome::Running;
            let turns: Vec<_> = self.read(|stored| stored.ledger.turns().iter().filter(cut_off).cloned().collect());
            for turn in turns {
                let scope = permit::scope(machine, &turn.project, &self.read(|stored| stored.deny_rules.clone()));
                let outcome =
                    Outcome::Failed { cause: "Claude Code or Nightshift's helper stopped in the middle of it".into() };
                // How much of that turn the thread holds is unknown.
                self.update(|stored| stored.thread = None);
                self.close_turn(turn.id, outcome, &scope).await.into_iter().for_each(|warning| self.tell(warning));
            }
        };
        self.recovered.get_or_init(recover).await;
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

/// `path` as the user would name it from `project`.
pub fn relative(path: &Path, project: &Path) -> String {
    let inside = path.strip_prefix(project).ok().or_else(|| path.strip_prefix(project.canonicalize().ok()?).ok());
    line(&inside.unwrap_or(path).to_string_lossy(), 1_000)
}
