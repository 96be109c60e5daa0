//! The commands that are to run in Codex's sandbox, from their ruling until what they have planted is dealt with.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use protocol::confine::Launch;
use sandbox::Inventory;

use crate::outbox::Outbox;
use crate::wording::{list, relative};

/// The oldest is forgotten past this many. Only a command in the background stays for long.
const MAX_OPEN: usize = 256;
/// What appears during a longer command may well be the user's, so it is only named.
const SHORT_COMMAND: Duration = Duration::from_secs(10 * 60);

pub struct Confined {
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
    pub fn new(launch: Launch, inventory: Inventory, project: PathBuf) -> Self {
        Self { launch, inventory, project, stage: Stage::Ruled }
    }
}

/// By the id of the call.
#[derive(Default)]
pub struct ConfinedCommands(Mutex<VecDeque<(String, Confined)>>);

impl ConfinedCommands {
    pub fn add(&self, id: &str, confined: Confined) {
        let mut open = self.0.lock();
        open.truncate(MAX_OPEN);
        open.push_front((id.to_owned(), confined));
    }

    /// How to start the command. That is given once.
    pub fn start(&self, id: &str) -> Option<Launch> {
        let mut open = self.0.lock();
        let (_, confined) = open.iter_mut().find(|(known, it)| known == id && it.stage == Stage::Ruled)?;
        confined.stage = Stage::Started(SystemTime::now());
        Some(confined.launch.clone())
    }

    /// Holds back what the command has planted. Returns what is to be added to its output.
    pub async fn end(&self, id: &str, shell_folder: Option<PathBuf>, outbox: &Outbox) -> Option<String> {
        let (inventory, project, started_at) = {
            let mut open = self.0.lock();
            let (_, confined) = open.iter_mut().find(|(known, _)| known == id)?;
            let Stage::Started(at) = std::mem::replace(&mut confined.stage, Stage::Ended) else { return None };
            (std::mem::take(&mut confined.inventory), confined.project.clone(), at)
        };
        let is_short = started_at.elapsed().is_ok_and(|took| took <= SHORT_COMMAND);
        let sweep = move || sweep(&inventory.planted_since(shell_folder.as_deref()), &project, is_short);
        let warning = tokio::task::spawn_blocking(sweep).await;
        warning
            .inspect_err(|error| tracing::error!(%error, "a command's traces were not looked at"))
            .ok()?
            .inspect(|warning| outbox.tell(warning))
    }

    /// For a call whose result has come. A command that was killed has not said that it ended.
    pub async fn forget(&self, id: &str, outbox: &Outbox) {
        self.end(id, None, outbox).await;
        let mut open = self.0.lock();
        let found = open.iter().position(|(known, _)| known == id).and_then(|at| open.remove(at));
        let file = found.map(|(_, confined)| confined.launch.folder_for_host).filter(|file| file.exists());
        if let Some(Err(error)) = file.map(std::fs::remove_file) {
            tracing::info!(%error, "the note of the shell's folder cannot be removed");
        }
    }
}

fn sweep(planted: &[PathBuf], project: &Path, holds_back: bool) -> Option<String> {
    let (mut held, mut left) = (Vec::new(), Vec::new());
    for path in planted {
        match holds_back.then(|| sandbox::hold_back(path)) {
            Some(Ok(renamed)) => held.push(relative(&renamed, project)),
            Some(Err(error)) => left.push(format!("{} ({error})", relative(path, project))),
            None => left.push(relative(path, project)),
        }
    }
    let held = list(held).map(|names| format!(
        "A sandboxed command made files that can run programs outside any sandbox, so they were renamed: {names}. Only the user may take `.held` off their names."
    ));
    let left = list(left).map(|names| format!(
        "Warning: protected files appeared while a sandboxed command ran: {names}. Such files can run commands outside any sandbox, so review them."
    ));
    held.into_iter().chain(left).reduce(|a, b| format!("{a}\n{b}"))
}
