//! Gathers what a report is made of: the turns and nights of all chats in a repository, checked against the disk as it is now.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use checkpoint::Checkpoints;
use config::Environment;
use handoff::deny::Rule;
use handoff::ledger::{Ledger, Outcome, Turn};
use handoff::night::{Night, Stage, Stop};
use handoff::report::Report;
use handoff::text::line;
use jiff::Timestamp;
use store::Unreadable;

use crate::findings::{names, span_of};
use crate::nights::{self, Nights};
use crate::reading::{self, Damage};
use crate::stored::{self, Stored};
use crate::{Record, Watched, in_use, journal, stretches};

/// Older damage is no longer news.
const RECENT: Duration = Duration::from_hours(24);

#[derive(Default)]
pub struct Morning {
    turns: Vec<Turn>,
    nights: Vec<Night>,
    /// A sentence for each thing that was damaged, or cannot be read.
    pub missing: Vec<String>,
    /// The deny rules and the further folders of each chat.
    scopes: HashMap<String, (Vec<Rule>, Vec<PathBuf>)>,
}

impl Morning {
    /// That of the repository around `folder`. The record of the chat that asks may be in memory only.
    pub async fn of(environment: &Environment, folder: &Path, own: Option<&Record>) -> Self {
        let repository = config::repository_of(folder);
        let mut morning = Self::default();
        for chat in store::children(&environment.chats()).filter(|chat| own.is_none_or(|own| own.folder != *chat)) {
            if let Err(problem) = morning.add_stored(environment, &chat, &repository).await {
                morning.leave_out(&chat, &problem);
            }
        }
        if let Some(own) = own {
            morning.add_own(environment, own).await;
        }
        morning.compare_with_disk(environment, own).await;
        morning
    }

    /// That of one chat, as it is on record.
    pub async fn of_chat(environment: &Environment, own: &Record) -> Self {
        let mut morning = Self::default();
        morning.add_own(environment, own).await;
        morning
    }

    pub fn report(&self) -> Report<'_> {
        Report::new(self.turns.iter(), &self.nights)
    }

    async fn add_own(&mut self, environment: &Environment, own: &Record) {
        let mut turns = own.stretches(environment).await;
        own.read(|stored| {
            turns.extend_from_slice(stored.ledger.turns());
            self.scopes.insert(name(&own.folder), (stored.deny_rules.clone(), stored.folders.clone()));
        });
        self.add(&own.folder, turns, Damage::default());
        own.read_nights(|nights| self.add_nights(&own.folder, nights.all.clone(), nights.was_lost));
    }

    async fn add_stored(
        &mut self,
        environment: &Environment,
        chat: &Path,
        repository: &Path,
    ) -> Result<(), Unreadable> {
        let (stored, damage) = Stored::load(chat)?;
        let Nights { all: mut nights, claudes, was_lost } = Nights::load(chat)?;
        nights.retain(|night| night.repository == repository);
        let all = stored.ledger.turns().iter().chain(claudes.turns());
        let mut turns: Vec<_> = all.filter(|turn| is_in(turn, repository)).cloned().collect();
        let may_be_lost = (damage.is_file_lost || was_lost) && store::is_newer_than(RECENT, chat);
        if turns.is_empty() && nights.is_empty() && !may_be_lost {
            return Ok(());
        }
        for stretch in turns.iter_mut().filter(|turn| turn.is_claudes && turn.outcome == Outcome::Running) {
            let checkpoints = Checkpoints::new(&stretch.project, &stored::checkpoints(chat));
            let watched = Watched::new(environment, &stretch.project, &stored.deny_rules, stored.folders.clone());
            stretches::complete(stretch, &checkpoints, &watched).await;
        }
        if !in_use::is_marked(chat) {
            cut_off(chat, &mut turns, &mut nights);
        }
        self.add(chat, turns, damage);
        self.add_nights(chat, nights, was_lost);
        self.scopes.insert(name(chat), (stored.deny_rules, stored.folders));
        Ok(())
    }

    async fn compare_with_disk(&mut self, environment: &Environment, own: Option<&Record>) {
        let checkpoints = |turn: &Turn| match own {
            Some(own) => checkpoints_of(environment, own, turn),
            None => stored_checkpoints(environment, turn),
        };
        let recent: Vec<Turn> = self.report().turns().iter().copied().cloned().collect();
        for turn in recent.iter().filter(|turn| turn.has_edits() && turn.watch.after.is_some()) {
            let is_whole = checkpoints(turn).is_whole(span_of(turn)).await;
            if !is_whole.inspect_err(|error| tracing::info!(%error, "a checkpoint was not checked")).unwrap_or(true) {
                let work =
                    if turn.is_claudes { "Claude's work".into() } else { format!("“{}”", line(&turn.request, 44)) };
                self.missing.push(format!("The checkpoints of {work} are damaged, so not all of it can be undone."));
            }
        }
        let checked = self.turns.iter_mut().filter(|turn| turn.checks.check.is_some() && !turn.is_of_a_task());
        if let Some(turn) = checked.max_by_key(|turn| turn.end()) {
            let (rules, folders) = self.scopes.get(&turn.chat).cloned().unwrap_or_default();
            let watched = Watched::new(environment, &turn.project, &rules, folders);
            compare_check(&checkpoints(turn), turn, &watched).await;
        }
        for turn in &mut self.turns {
            turn.changes.set_aside.retain(|file| turn.project.join(&file.path).symlink_metadata().is_err());
        }
        for chat in self.scopes.keys().collect::<BTreeSet<_>>() {
            let damaged = checkpoint::set_aside(&stored::checkpoints(&environment.chats().join(chat)));
            for file in damaged.iter().filter(|file| store::is_newer_than(RECENT, file)) {
                self.missing.push(format!("Damaged checkpoints were set aside as {}", file.display()));
            }
        }
    }

    fn add_nights(&mut self, chat: &Path, nights: Vec<Night>, was_lost: bool) {
        self.nights.extend(nights);
        if was_lost {
            self.missing.push(format!("{} was damaged. Claude's part is missing.", nights::file(chat).display()));
        }
    }

    fn add(&mut self, chat: &Path, turns: Vec<Turn>, damage: Damage) {
        self.turns.extend(turns.into_iter().map(|turn| Turn { chat: name(chat), ..turn }));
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

/// Those of a turn in a report. `own` is the record of the chat that asks.
pub fn checkpoints_of(environment: &Environment, own: &Record, turn: &Turn) -> Checkpoints {
    if name(&own.folder) == turn.chat { own.checkpoints(&turn.project) } else { stored_checkpoints(environment, turn) }
}

fn stored_checkpoints(environment: &Environment, turn: &Turn) -> Checkpoints {
    Checkpoints::new(&turn.project, &stored::checkpoints(&environment.chats().join(&turn.chat)))
}

/// Ends what was under way when the chat was closed.
fn cut_off(chat: &Path, turns: &mut [Turn], nights: &mut [Night]) {
    let gone = reading::last_alive(chat).and_then(|alive| Timestamp::from_nanosecond(alive.into()).ok());
    for turn in turns.iter_mut().filter(|turn| turn.outcome == Outcome::Running) {
        turn.outcome = if turn.completion.is_some() { Outcome::Finished } else { Outcome::CutOff };
        turn.times.ended_at = gone.max(turn.times.started_at);
        if turn.outcome == Outcome::CutOff && turn.watch.before.is_some() {
            turn.changes.untracked.get_or_insert("the chat was closed in the middle of its work".into());
        }
    }
    for night in nights.iter_mut().filter(|night| night.is_open()) {
        if night.stage.is_under_way() {
            night.enter(Stage::Stopped(Stop::ChatClosed), gone.unwrap_or_default().max(night.stage_since));
        }
        if !night.has_begun() {
            night.closed_at = Some(night.opened_at);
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
    let top = config::repository_of(folder);
    let mut turns = Vec::new();
    for (chat, ledger) in stored_chats(chats) {
        let here = ledger.iter().flat_map(Ledger::turns).filter(|turn| is_in(turn, &top));
        turns.extend(here.map(|turn| Turn { chat: chat.clone(), ..turn.clone() }));
    }
    turns
}

fn is_in(turn: &Turn, repository: &Path) -> bool {
    turn.repository.as_deref() == Some(repository) || config::in_main_checkout(&turn.project).starts_with(repository)
}

fn name(chat: &Path) -> String {
    chat.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
