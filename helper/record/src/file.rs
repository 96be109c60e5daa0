//! One chat's record in memory, kept in step with the disk.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use checkpoint::{Checkpoints, Kept};
use config::Environment;
use handoff::ledger::{Check, Declined, Outcome, Turn, TurnId};
use handoff::mask::Secrets;
use handoff::text::{clip, line};
use handoff::{Speaker, Transcript, mask};
use parking_lot::Mutex;
use store::Unreadable;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::actions::Action;
use crate::in_use;
use crate::journal::{self, Journal};
use crate::lulls::Lulls;
use crate::nights::Nights;
use crate::reading::Damage;
use crate::stored::{self, Deed, Stored};
use crate::unfinished::Unfinished;

/// For how many folders the last checkpoint stays in memory.
const WARM_FOLDERS: usize = 4;
const SIGN_OF_LIFE_EVERY: Duration = Duration::from_millis(250);

/// Whoever shows the user a line in the chat.
pub trait Teller: Send + Sync {
    fn tell(&self, text: String);
    /// Once for each start of Claude Code.
    fn tell_once(&self, text: String);
}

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
    pub(crate) checkpointing: tokio::sync::Mutex<Option<Taken>>,
    /// Held while one of Claude's stretches is added to or ended.
    pub(crate) stretching: tokio::sync::Mutex<()>,
    pub(crate) nights: Mutex<Nights>,
    in_use: Mutex<Option<std::fs::File>>,
    /// The turns that were still open when the record was read.
    pub(crate) cut_off: tokio::sync::Mutex<Vec<TurnId>>,
    pub(crate) user: Arc<dyn Teller>,
    pub lulls: Arc<Lulls>,
    /// Where Claude Code keeps the transcripts of all chats.
    pub(crate) transcripts: PathBuf,
    /// What the last checkpoint of each folder has kept, unless the last try has failed.
    pub(crate) kept: Mutex<Vec<(PathBuf, Arc<Kept>)>>,
    /// The last one used comes first.
    checkpoints: Mutex<VecDeque<Checkpoints>>,
    stored: Mutex<Stored>,
    journal: Mutex<Journal>,
    secrets: OnceLock<Secrets>,
    /// Nothing is written: there is no chat, or its file could not be read and may be whole.
    is_in_memory: bool,
    /// The chat as it stood before the compaction that is under way.
    compacting: Mutex<Option<Arc<Transcript>>>,
}

/// The last checkpoint.
pub(crate) struct Taken {
    pub project: PathBuf,
    pub began: std::time::Instant,
    pub ended: std::time::Instant,
}

impl Record {
    pub fn open(environment: &Environment, session: &str, user: Arc<dyn Teller>) -> Self {
        let folder = environment.chats().join(store::name(session));
        let loaded = Stored::load(&folder).and_then(|(stored, damage)| Ok((stored, damage, Nights::load(&folder)?)));
        let is_foreign = loaded.is_err();
        let (mut stored, damage, nights) = loaded.unwrap_or_else(|problem| {
            tracing::warn!(?problem, "a chat's record cannot be read");
            let warning = match problem {
                Unreadable::Io(error) => {
                    format!("cannot be read ({error}), and is left untouched. Correct that, then resume the chat")
                }
                _ => "is from a newer Nightshift, and is left untouched. Upgrade Nightshift to use it".into(),
            };
            user.tell(format!("This chat's record, {}, {warning}.", stored::file(&folder).display()));
            Default::default()
        });
        let cut_off = stored.mark_cut_off(&folder);
        let needs_saving = !cut_off.is_empty() || damage != Damage::default();
        let record = Self {
            cut_off: cut_off.into(),
            is_in_memory: is_foreign,
            nights: nights.into(),
            ..Self::new(environment, session, stored, user)
        };
        record.set_aside(damage);
        if needs_saving {
            // Every write is a sign of life, so the time of the crash must be in the first.
            record.update(|_| {});
        }
        record
    }

    /// The record of a chat that is not on this screen. Nothing if it is open on another.
    pub async fn open_other(environment: &Environment, session: &str, user: Arc<dyn Teller>) -> Option<Self> {
        if in_use::is_marked(&environment.chats().join(store::name(session))) {
            return None;
        }
        let record = Self::open(environment, session, user);
        record.recover(environment).await;
        Some(record)
    }

    /// For work that has no chat. Nothing of it is stored.
    pub fn in_memory(environment: &Environment, session: &str, user: Arc<dyn Teller>) -> Self {
        Self::new(environment, session, Stored::default(), user)
    }

    fn new(environment: &Environment, session: &str, mut stored: Stored, user: Arc<dyn Teller>) -> Self {
        let folder = environment.chats().join(store::name(session));
        stored.salt.get_or_insert_with(|| uuid::Uuid::new_v4().to_string());
        Self {
            cut_off: Default::default(),
            session: session.to_owned(),
            scratch: environment.cache.join("scratch").join(store::name(session)),

            unfinished: Unfinished::new(folder.join("unfinished")),
            working: Default::default(),
            thread_lock: Default::default(),
            checkpointing: Default::default(),
            stretching: Default::default(),
            nights: Mutex::default(),
            in_use: Mutex::default(),
            lulls: Arc::default(),
            transcripts: environment.claude_config.join("projects"),
            kept: Mutex::default(),
            checkpoints: Mutex::default(),
            stored: Mutex::new(stored),
            journal: Mutex::new(Journal::new(&folder)),
            secrets: OnceLock::new(),
            compacting: Mutex::default(),
            is_in_memory: true,
            folder,
            user,
        }
    }

    fn set_aside(&self, damage: Damage) {
        let advice = "Check `git status` for changes that Claude was not told of";
        let mut damaged = Vec::new();
        if damage.is_file_damaged {
            let loss = if damage.is_file_lost { advice } else { "Nothing is lost, since it has a twin" };
            damaged.push((stored::file(&self.folder), loss));
        }
        if damage.is_journal_damaged {
            damaged.push((journal::file(&self.folder), "An action may be missing from the report"));
        }
        for (file, loss) in damaged {
            self.user.tell(format!("This chat's record, {}, is damaged, and was set aside. {loss}.", file.display()));
            // The journal stays in force until all that is whole in it has been saved.
            self.write(|| std::fs::write(store::damaged(&file), std::fs::read(&file).unwrap_or_default()));
        }
    }

    /// The secrets that have been hidden from a model in this chat. Those in the environment are known from the start.
    pub fn secrets(&self, environment: &Environment) -> &Secrets {
        self.secrets.get_or_init(|| {
            let secrets = Secrets::new(&self.read(|stored| stored.salt.clone().unwrap_or_default()));
            for (name, value) in &environment.variables.0 {
                secrets.hide(&format!("{}={}", name.display(), value.display()));
            }
            let keys = platform::withheld().into_iter().filter_map(|name| environment.variables.text(&name));
            for key in keys {
                secrets.learn(key.trim());
            }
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

    /// Changes the record and saves it. If it cannot be saved, the chat goes on from memory.
    pub fn update<T>(&self, change: impl FnOnce(&mut Stored) -> T) -> T {
        let mut stored = self.stored.lock();
        let outcome = change(&mut stored);
        self.write(|| self.journal.lock().revise(&mut stored));
        outcome
    }

    /// Adds to turn `id`.
    pub fn note(&self, id: TurnId, deed: Deed) {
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
        if self.is_in_memory {
            stored.apply(id, deed);
        } else {
            self.write(|| self.journal.lock().note(&mut stored, id, deed));
        }
    }

    /// The action of that call, while its turn is open or the last.
    pub fn action(&self, call: &str) -> Option<Action> {
        self.read(|stored| stored.actions.iter().rfind(|action| action.call == call).cloned())
    }

    pub fn turn(&self, id: TurnId) -> Option<Turn> {
        self.read(|stored| stored.ledger.turns().iter().rfind(|turn| turn.id == id).cloned())
    }

    /// Whether a stand-in has had the last word, and has not finished.
    pub fn has_stand_in_failed(&self) -> bool {
        let is_failed = |turn: &Turn| turn.outcome.cause().is_some() || turn.doubt().is_some();
        self.read(|stored| stored.ledger.since_claude().next().is_some_and(is_failed))
    }

    /// Whether a turn is open.
    pub fn is_recording(&self) -> bool {
        self.read(|stored| stored.ledger.turns().iter().any(|turn| turn.outcome == Outcome::Running))
    }

    /// Leaves signs on the disk that a turn is still going, for as long as the guard is held.
    pub fn keep_alive(self: &Arc<Self>) -> DropGuard {
        let ended = CancellationToken::new();
        let record = self.clone();
        tokio::spawn(ended.clone().run_until_cancelled_owned(async move {
            loop {
                tokio::time::sleep(SIGN_OF_LIFE_EVERY).await;
                record.write(|| journal::mark_alive(&record.folder));
            }
        }));
        ended.drop_guard()
    }

    /// When it was last written.
    pub fn last_alive(&self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_nanosecond(crate::reading::last_alive(&self.folder)?.into()).ok()
    }

    /// Lets a report from elsewhere tell work that is going on from work that was cut off.
    pub(crate) fn mark_in_use(&self) {
        let mut mark = self.in_use.lock();
        if mark.is_none() {
            *mark = self.write(|| in_use::mark(&self.folder));
        }
    }

    pub(crate) fn write<T>(&self, write: impl FnOnce() -> std::io::Result<T>) -> Option<T> {
        let warn = |error: &std::io::Error| {
            tracing::warn!(%error, "a chat's record cannot be saved");
            let folder = self.folder.parent().unwrap_or(&self.folder).display();
            self.user.tell_once(format!(
                "Nightshift cannot save to {folder}, so notes will not survive a restart. Make it writable, make room, or set XDG_STATE_HOME."
            ));
        };
        (!self.is_in_memory).then(write)?.inspect_err(warn).ok()
    }

    /// Once in this chat, however often it is resumed.
    pub fn tell_once(&self, text: String) {
        if !self.read(|stored| stored.told.contains(&text)) {
            self.update(|stored| stored.told.insert(text.clone()));
            self.user.tell(text);
        }
    }

    /// Keeps Codex from starting work while the guard is held.
    pub async fn idle(&self) -> anyhow::Result<tokio::sync::RwLockWriteGuard<'_, ()>> {
        let idle = tokio::time::timeout(Duration::from_secs(3), self.working.write()).await;
        idle.map_err(|_| anyhow::anyhow!("A stand-in is still working. Wait for it, or press Esc."))
    }

    pub fn checkpoints(&self, project: &Path) -> Checkpoints {
        let mut warm = self.checkpoints.lock();
        let known = warm.iter().position(|it| it.project() == project).and_then(|at| warm.remove(at));
        let checkpoints = known.unwrap_or_else(|| {
            // With no writable state the files must still be kept, if only until the chat ends.
            let home = [&self.folder, &self.scratch].into_iter().find(|folder| store::private_folder(folder).is_ok());
            Checkpoints::new(project, &stored::checkpoints(home.unwrap_or(&self.folder)))
        });
        warm.push_front(checkpoints.clone());
        warm.truncate(WARM_FOLDERS);
        checkpoints
    }

    /// Notes that Claude has the chat again, and what it has settled in `transcript`.
    pub fn claude_answered(&self, at: jiff::Timestamp, transcript: Option<&Transcript>) {
        self.update(|stored| {
            stored.ledger.claude_answered(at);
            if let Some(transcript) = transcript {
                let todos = stored.keepsakes.with(transcript).todos_after(&[]);
                let todos: Vec<_> = todos.iter().map(|todo| line(&mask::secrets(todo), 200)).collect();
                stored.ledger.settle_by_claude(transcript, &todos);
            }
        });
        self.checkpoints.lock().iter().for_each(Checkpoints::rest);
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
