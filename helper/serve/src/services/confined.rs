//! The commands that are to run in Codex's sandbox, from their ruling until what they have planted is dealt with.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use protocol::confine::Launch;
use sandbox::Inventory;

use super::Services;
use super::planted::Sweep;

/// The oldest is forgotten past this many. Only a command in the background stays for long.
const MAX_OPEN: usize = 256;
/// What appears during a longer command may well be the user's, so it is only named.
const SHORT_COMMAND: Duration = Duration::from_secs(10 * 60);

pub(crate) struct Confined {
    pub launch: Launch,
    /// As it was before the command.
    inventory: Inventory,
    project: PathBuf,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Ruled,
    Started(SystemTime),
    Ended,
}

impl Confined {
    pub(crate) fn new(launch: Launch, inventory: Inventory, project: PathBuf) -> Self {
        Self { launch, inventory, project, stage: Stage::Ruled }
    }
}

/// By the id of the call.
#[derive(Default)]
pub(crate) struct ConfinedCommands(Mutex<VecDeque<(String, Confined)>>);

impl ConfinedCommands {
    pub(crate) fn add(&self, id: &str, confined: Confined) {
        let mut open = self.0.lock();
        open.truncate(MAX_OPEN);
        open.push_front((id.to_owned(), confined));
    }

    /// How to start the command. That is given once.
    pub(crate) fn start(&self, id: &str) -> Option<Launch> {
        let mut open = self.0.lock();
        let (_, confined) = open.iter_mut().find(|(known, it)| known == id && it.stage == Stage::Ruled)?;
        confined.stage = Stage::Started(SystemTime::now());
        Some(confined.launch.clone())
    }
}

impl Services {
    /// Sets aside what the command has planted. Returns what is to be added to its output.
    pub(crate) async fn end_confined(&self, id: &str, shell_folder: Option<PathBuf>) -> Option<String> {
        let (inventory, project, started_at) = {
            let mut open = self.confined.0.lock();
            let (_, confined) = open.iter_mut().find(|(known, _)| known == id)?;
            let Stage::Started(at) = std::mem::replace(&mut confined.stage, Stage::Ended) else { return None };
            (std::mem::take(&mut confined.inventory), confined.project.clone(), at)
        };
        let record = self.record()?;
        let action = record.action(id);
        let is_short = started_at.elapsed().is_ok_and(|took| took <= SHORT_COMMAND);
        let sweep = Sweep {
            project,
            saved: self.jobs.saved(),
            was_alone: is_short && action.as_ref().is_none_or(|action| !action.was_attended()),
            lulls: record.lulls.all(),
        };
        let swept =
            tokio::task::spawn_blocking(move || sweep.run(&inventory.planted_since(shell_folder.as_deref()))).await;
        let swept = swept.inspect_err(|error| tracing::error!(%error, "a command's traces were not looked at")).ok()?;
        // A command in the background may outlast its turn.
        let turn = action.map(|action| action.turn).filter(|id| record.turn(*id).is_some());
        if let Some(turn) = turn.or_else(|| record.read(|stored| stored.ledger.turns().last().map(|turn| turn.id))) {
            for file in &swept.moved {
                record.note(turn, record::Deed::SetAside(file.clone()));
            }
        }
        self.outbox.tell(swept.for_user()?);
        swept.for_model()
    }

    /// For a call whose result has come. A command that was killed has not said that it ended.
    pub(crate) async fn forget_confined(&self, id: &str) {
        self.end_confined(id, None).await;
        let mut open = self.confined.0.lock();
        let found = open.iter().position(|(known, _)| known == id).and_then(|at| open.remove(at));
        let file = found.map(|(_, confined)| confined.launch.folder_for_host).filter(|file| file.exists());
        if let Some(Err(error)) = file.map(std::fs::remove_file) {
            tracing::info!(%error, "the note of the shell's folder cannot be removed");
        }
    }
}
