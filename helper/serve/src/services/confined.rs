//! The commands that are to run in Codex's sandbox, from their ruling until what they have planted is dealt with.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use codex::Codex;
use parking_lot::Mutex;
use protocol::confine::Launch;
use sandbox::{Inventory, Permissions, SharedFolder};

use super::planted::Sweep;
use super::{Made, Services};

/// The oldest is forgotten past this many. Only a command in the background stays for long.
const MAX_OPEN: usize = 256;
/// What appears during a longer command may well be the user's, so it is only named.
const SHORT_COMMAND: Duration = Duration::from_secs(10 * 60);

pub(crate) struct Confined {
    pub launch: Launch,
    pub recipe: Recipe,
    /// The id of the call that it is the whole of, or a segment of.
    pub call: String,
    /// These two are as they were before the command.
    pub inventory: Inventory,
    pub shared: Vec<SharedFolder>,
    pub stage: Stage,
}

/// What the sandbox's arguments are made from.
pub(crate) struct Recipe {
    pub codex: Codex,
    pub project: PathBuf,
    pub permissions: Permissions,
    pub argv: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Stage {
    #[default]
    Ruled,
    Started(SystemTime),
    Ended,
}

impl Recipe {
    pub(crate) fn arguments(&mut self) -> Result<Vec<String>, codex::Error> {
        self.permissions.forget_vanished();
        let argv: Vec<_> = self.argv.iter().map(String::as_str).collect();
        self.codex.sandbox_arguments(&self.project, &self.permissions, &argv)
    }
}

/// By the id that `nightshift confine` is given.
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
        let mut launch = confined.launch.clone();
        launch.arguments = confined.recipe.arguments().unwrap_or(launch.arguments);
        Some(launch)
    }

    pub(crate) fn retry(&self, id: &str) -> Option<Vec<String>> {
        let mut open = self.0.lock();
        let (_, confined) = open.iter_mut().find(|(known, _)| known == id)?;
        confined.recipe.arguments().ok()
    }
}

impl Services {
    /// Sets aside what the command has planted. Returns what is to be added to its output.
    pub(crate) async fn end_confined(&self, id: &str, shell_folder: Option<PathBuf>) -> Option<String> {
        let (call, command, inventory, shared, project, started_at) = {
            let mut open = self.confined.0.lock();
            let (_, confined) = open.iter_mut().find(|(known, _)| known == id)?;
            let Stage::Started(at) = std::mem::replace(&mut confined.stage, Stage::Ended) else { return None };
            let inventory = std::mem::take(&mut confined.inventory);
            let shared = std::mem::take(&mut confined.shared);
            (
                confined.call.clone(),
                confined.launch.command.clone(),
                inventory,
                shared,
                confined.recipe.project.clone(),
                at,
            )
        };
        let record = self.record()?;
        let action = record.action(&call);
        let is_short = started_at.elapsed().is_ok_and(|took| took <= SHORT_COMMAND);
        let sweep = Sweep {
            project,
            saved: self.jobs.saved(),
            was_alone: is_short && action.as_ref().is_none_or(|action| !action.was_attended()),
            lulls: record.lulls.all(),
        };
        let mut planted = Made::take_stock(&self.environment, &shared, &command, sweep.was_alone);
        let sweeping = move || {
            planted.extend(inventory.planted_since(shell_folder.as_deref()));
            sweep.run(&planted)
        };
        let swept = tokio::task::spawn_blocking(sweeping).await;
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

    /// The same for a job's command, whose copy of the `project` needs no such care. The user may be at work meanwhile.
    pub(crate) fn end_in_copy(&self, project: PathBuf, shared: &[SharedFolder], command: &str) {
        let planted = Made::take_stock(&self.environment, shared, command, false);
        let sweep = Sweep { project, saved: self.jobs.saved(), was_alone: true, lulls: Vec::new() };
        if let Some(notice) = sweep.run(&planted).for_user() {
            self.outbox.tell(notice);
        }
    }

    /// For a call whose result has come. A command that was killed has not said that it ended.
    pub(crate) async fn forget_confined(&self, call: &str) {
        let find = || self.confined.0.lock().iter().find(|(_, it)| it.call == call).map(|(id, _)| id.clone());
        while let Some(id) = find() {
            self.end_confined(&id, None).await;
            let mut open = self.confined.0.lock();
            let found = open.iter().position(|(known, _)| *known == id).and_then(|at| open.remove(at));
            let file = found.map(|(_, confined)| confined.launch.folder_for_host).filter(|file| file.exists());
            if let Some(Err(error)) = file.map(std::fs::remove_file) {
                tracing::info!(%error, "the note of the shell's folder cannot be removed");
            }
        }
    }
}
