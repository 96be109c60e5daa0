//! Gathers what a report is made of: the turns of all chats in a repository, checked against the disk as it is now.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use checkpoint::Checkpoints;
use config::Environment;
use handoff::ledger::{Ledger, Turn};
use handoff::report::{NIGHT, Report};
use handoff::text::line;
use store::Unreadable;

use crate::findings::{names, span_of};
use crate::reading::Damage;
use crate::stored::{self, Stored};
use crate::{Record, Watched, journal};

const RECENT: Duration = NIGHT.unsigned_abs();

pub struct Night {
    pub turns: Vec<Turn>,
    /// A sentence for each thing that was damaged, or cannot be read.
    pub missing: Vec<String>,
}

impl Night {
    /// That of the repository around `folder`. The record of the chat that asks may be in memory only.
    pub async fn of(environment: &Environment, folder: &Path, own: Option<&Record>) -> Self {
        let top = config::top_of(&sandbox::resolved(folder));
        let mut night = Self { turns: Vec::new(), missing: Vec::new() };
        let mut scopes = HashMap::new();
        let others = store::children(&environment.chats()).filter(|chat| own.is_none_or(|own| own.folder != *chat));
        for chat in others {
            match Stored::load(&chat) {
                Ok((stored, damage)) => {
                    let here: Vec<_> = stored.ledger.turns().iter().filter(|turn| is_in(turn, &top)).collect();
                    if !here.is_empty() || (damage.is_file_lost && store::is_newer_than(RECENT, &stored::file(&chat))) {
                        night.add(&chat, here, damage);
                        scopes.insert(name(&chat), (stored.deny_rules, stored.folders));
                    }
                }
                Err(problem) => night.leave_out(&chat, &problem),
            }
        }
        if let Some(own) = own {
            own.read(|stored| {
                night.add(&own.folder, stored.ledger.turns().iter().collect(), Damage::default());
                scopes.insert(name(&own.folder), (stored.deny_rules.clone(), stored.folders.clone()));
            });
        }
        let checkpoints = |turn: &Turn| match own.filter(|own| name(&own.folder) == turn.chat) {
            Some(own) => own.checkpoints(&turn.project),
            None => Checkpoints::new(&turn.project, &stored::checkpoints(&environment.chats().join(&turn.chat))),
        };

        let recent: Vec<Turn> = Report::new(night.turns.iter()).turns().iter().copied().cloned().collect();
        for turn in recent.iter().filter(|turn| turn.has_edits() && turn.watch.after.is_some()) {
            let is_whole = checkpoints(turn).is_whole(span_of(turn)).await;
            if !is_whole.inspect_err(|error| tracing::info!(%error, "a checkpoint was not checked")).unwrap_or(true) {
                let request = line(&turn.request, 44);
                night
                    .missing
                    .push(format!("The checkpoints of “{request}” are damaged, so not all of it can be undone."));
            }
        }
        let checked = night.turns.iter_mut().filter(|turn| turn.checks.check.is_some());
        if let Some(turn) = checked.max_by_key(|turn| turn.times.ended_at.or(turn.times.started_at)) {
            let (rules, folders) = scopes.remove(&turn.chat).unwrap_or_default();
            let watched = Watched::new(environment, &turn.project, &rules, folders);
            compare_check(&checkpoints(turn), turn, &watched).await;
        }
        for chat in scopes.keys().chain(recent.iter().map(|turn| &turn.chat)).collect::<std::collections::BTreeSet<_>>()
        {
            let damaged = checkpoint::set_aside(&stored::checkpoints(&environment.chats().join(chat)));
            for file in damaged.iter().filter(|file| store::is_newer_than(RECENT, file)) {
                night.missing.push(format!("Damaged checkpoints were set aside as {}", file.display()));
            }
        }
        night
    }

    fn add(&mut self, chat: &Path, turns: Vec<&Turn>, damage: Damage) {
        self.turns.extend(turns.into_iter().map(|turn| Turn { chat: name(chat), ..turn.clone() }));
        let parts = [
            (stored::file(chat), damage.is_file_damaged, "Unless its twin was whole, earlier requests are missing"),
            (journal::file(chat), damage.is_journal_damaged, "An action may be missing"),
        ];
        for (file, is_damaged_now, loss) in parts {
            if is_damaged_now {
                self.missing.push(format!("{} is damaged. {loss}.", file.display()));
            } else if store::is_newer_than(RECENT, &store::damaged(&file)) {
                self.missing
                    .push(format!("A damaged record was set aside as {}. {loss}.", store::damaged(&file).display()));
            }
        }
    }

    fn leave_out(&mut self, chat: &Path, problem: &Unreadable) {
        tracing::warn!(?problem, "a chat is left out of the report");
        let why = match problem {
            Unreadable::Newer => "is from a newer Nightshift".to_owned(),
            Unreadable::Damaged => "is damaged".to_owned(),
            Unreadable::Io(error) => format!("cannot be read ({error})"),
        };
        if store::is_newer_than(RECENT, chat) {
            self.missing.push(format!("{} {why}, and is left out. It may be of another project.", chat.display()));
        }
    }
}

/// Finds out whether the files are still those that the check of `turn` ran on.
async fn compare_check(checkpoints: &Checkpoints, turn: &mut Turn, watched: &Watched) {
    let Some(check) = &mut turn.checks.check else { return };
    let Some(checked) = &check.checkpoint else { return };
    match checkpoints.changed_since(checked, &watched.scope).await {
        Ok(paths) => {
            check.changed_since = names(&paths, &turn.project);
            check.is_compared = true;
        }
        Err(error) => tracing::info!(%error, "it is not known whether the check still holds"),
    }
}

/// The id and the turns of each chat under `chats`, or why it cannot be read. Nothing is changed.
pub fn stored_chats(chats: &Path) -> impl Iterator<Item = (String, Result<Ledger, Unreadable>)> + use<> {
    store::children(chats).map(|chat| (name(&chat), Stored::load(&chat).map(|(stored, _)| stored.ledger)))
}

/// The turns of all chats in the repository around `folder`, as they are stored.
pub fn project_turns(chats: &Path, folder: &Path) -> Vec<Turn> {
    let top = config::top_of(&sandbox::resolved(folder));
    let mut turns = Vec::new();
    for (chat, ledger) in stored_chats(chats) {
        let here = ledger.iter().flat_map(Ledger::turns).filter(|turn| is_in(turn, &top));
        turns.extend(here.map(|turn| Turn { chat: chat.clone(), ..turn.clone() }));
    }
    turns
}

fn is_in(turn: &Turn, top: &Path) -> bool {
    sandbox::resolved(&turn.project).starts_with(top)
}

fn name(chat: &Path) -> String {
    chat.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
