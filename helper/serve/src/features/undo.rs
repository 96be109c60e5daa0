//! `/nightshift undo` and `redo`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use checkpoint::{Doubt, Error, Extent, Git, Kind, Left, Plan};
use config::Environment;
use handoff::ledger::{Ledger, MAX_FILES, Turn, TurnId, who_answered};
use handoff::night::Stage;
use handoff::text::list;
use jobs::Jobs;
use machines::chat::Input;
use record::{Record, Undo};
use sandbox::relative;

use super::selection::{Selection, is_tracked, meets, requests};
use super::{commits, undo_words};
use crate::owner::Owner;
use crate::request::{Exchange, Situation};

const UNDOS_KEPT: usize = 50;

/// One plan for each project.
struct Plans(Vec<(PathBuf, Plan)>);

pub(super) enum Undone {
    /// Nothing has been changed. With `needs_confirming`, only the user's word is missing.
    No {
        text: String,
        needs_confirming: bool,
    },
    Yes {
        text: String,
        turns: Vec<TurnId>,
    },
}

pub(crate) async fn undo(exchange: &Exchange, owner: &Owner, typed: &str) -> anyhow::Result<()> {
    let selection = Selection::parse(typed, &["--dry-run", "confirm"])?;
    match take_back(exchange, &selection).await? {
        Undone::No { text, needs_confirming } => {
            let confirm = if needs_confirming { how_to_confirm(&selection) } else { String::new() };
            exchange.reply.result(text + &confirm).await;
        }
        Undone::Yes { text, .. } => {
            // Work that the user has taken back must not be taken up again at a reset.
            owner.send(Input::Prompted { mid_turn: false, takes_over: true }).await;
            exchange.reply.share(format!("{text}\n/nightshift redo takes this back.")).await;
        }
    }
    Ok(())
}

pub(super) async fn take_back(situation: &Situation, selection: &Selection) -> anyhow::Result<Undone> {
    let Situation { services, record, scene, .. } = situation;
    let environment = &services.environment;
    let project = &scene.project;
    let _idle = record.idle().await?;
    if selection.is_night {
        let is_working = record.open_night().is_some_and(|night| night.stage == Stage::Working);
        ensure!(!is_working, "The night's work is going on. Press Esc, or type /nightshift bedtime off first.");
        record.close_stretches(environment).await;
    }
    let (turns, left_out) = selection.turns(record, environment, project).await?;
    let subject = selection.subject(&turns);
    let plans = Plans::to_undo(record, environment, project, &turns, selection).await?;
    let whereabouts = whereabouts(&turns).await;
    plans.check_overlaps(project).map_err(|error| anyhow!(undo_words::overlap(&error, &whereabouts)))?;

    let uncopied = turns.iter().flat_map(|turn| {
        let paths = selection.paths_in(environment, project, turn);
        turn.changes
            .rebuildable_edits
            .iter()
            .filter(move |file| paths.is_empty() || paths.iter().any(|path| meets(file, path)))
    });
    let left = undo_words::left(plans.all(), uncopied.cloned().collect(), project, selection.scope());
    let mut doubts = undo_words::doubts(plans.all(), project) + &left_out.unwrap_or_default();
    // One file that is as it was has been taken back by hand. If the others stand, that needs no question.
    if plans.files().next().is_none() || !whereabouts.is_empty() {
        doubts += &undo_words::absent(plans.all(), &whereabouts, project);
    }
    let is_held = !doubts.is_empty() && !selection.has("confirm");
    if selection.has("--dry-run") || is_held {
        let text =
            format!("Nothing was undone. For {subject}, an undo would {}.{left}{doubts}", plans.describe(project));
        return Ok(Undone::No { text, needs_confirming: is_held });
    }
    let spared: Vec<_> = turns.iter().map(|turn| plans.spared_of(turn)).collect();
    let names = list(plans.names(project, None));
    let files: Vec<_> = plans.files().map(|(path, _)| path.to_owned()).collect();
    let saved = plans.carry_out(record, &services.jobs).await.map_err(|error| failure("undone", error))?;
    let paths: Vec<_> = turns.iter().map(|turn| selection.paths_in(environment, project, turn)).collect();
    let spared_before = turns.iter().map(|turn| turn.undo.spared.clone()).collect();
    let undo = Undo { turns: turns.iter().map(|turn| turn.id).collect(), paths, spared_before, saved };
    if selection.is_night {
        record.update_nights(|nights| mark(&mut nights.claudes, &undo, spared.clone()));
    }
    record.update(|stored| {
        mark(&mut stored.ledger, &undo, spared);
        stored.undos.drain(..stored.undos.len().saturating_sub(UNDOS_KEPT));
        stored.undos.push(undo);
    });
    let commits = commits::that_stay(record, project, &turns, &files, selection.paths.is_empty()).await;
    let outcome = match names {
        Some(names) => format!("Undid {}'s changes for {subject}: {names}.", who_answered(&turns)),
        None => format!("No file was changed. The next undo passes over {subject}."),
    };
    let turns: Vec<_> = turns.iter().map(|turn| turn.id).collect();
    tell_jobs(situation, &turns).await;
    Ok(Undone::Yes { text: format!("{outcome}{left}{doubts}{commits}"), turns })
}

/// A job whose apply has been undone can be applied again.
async fn tell_jobs(situation: &Situation, turns: &[TurnId]) {
    for turn in turns.iter().filter_map(|id| situation.record.turn(*id)) {
        let Some(job) = &turn.job else { continue };
        if let Err(error) = situation.services.jobs.note_applied(job, !turn.undo.undone).await {
            tracing::warn!(%error, "a job does not know what has become of its change");
        }
    }
}

fn how_to_confirm(selection: &Selection) -> String {
    let words = ["undo"].into_iter().chain(selection.scope()).chain(selection.paths.iter().map(String::as_str));
    format!("\nTo go ahead all the same: /nightshift {} confirm", shlex::try_join(words).unwrap_or_default())
}

pub(crate) async fn redo(situation: &Situation) -> anyhow::Result<String> {
    let _idle = situation.record.idle().await?;
    let undo = situation
        .record
        .read(|stored| stored.undos.last().cloned())
        .context("There is no undo to take back in this chat.")?;
    let mut plans = Plans(Vec::new());
    for (project, saved) in undo.saved.clone() {
        let plan =
            situation.record.checkpoints(&project).plan_redo(&saved).await.map_err(|error| failure("redone", error))?;
        plans.0.push((project, plan));
    }
    plans.check_overlaps(&situation.scene.project).map_err(|error| anyhow!("Nothing was redone, because {error}."))?;
    let names = list(plans.names(&situation.scene.project, None)).unwrap_or("none were missing".into());
    plans.carry_out(&situation.record, &situation.services.jobs).await.map_err(|error| failure("redone", error))?;
    if situation.record.read_nights(|nights| !nights.all.is_empty()) {
        situation.record.update_nights(|nights| unmark(&mut nights.claudes, &undo));
    }
    situation.record.update(|stored| {
        unmark(&mut stored.ledger, &undo);
        stored.undos.pop();
    });
    tell_jobs(situation, &undo.turns).await;
    Ok(format!("Put the changes back: {names}."))
}

/// Offers the undo, if a rewind has taken Codex's turns out of the chat and left their changes in the files.
pub(crate) async fn offer_after_rewind(exchange: &Exchange) -> anyhow::Result<()> {
    let transcript = exchange.transcript()?;
    let is_gone = |turn: &Turn| turn.position.as_ref().is_some_and(|position| transcript.since(position).is_none());
    let requests = exchange.record.read(|stored| requests(&stored.ledger, Turn::has_edits));
    let gone: Vec<_> = requests.into_iter().take_while(|turns| turns.iter().any(is_gone)).collect();
    if gone.is_empty() {
        return Ok(());
    }
    let turns: Vec<_> = gone.iter().rev().flatten().cloned().collect();
    exchange.record.update(|stored| {
        for gone in &turns {
            if let Some(turn) = stored.ledger.turn(gone.id) {
                turn.position = None;
            }
        }
    });
    let plans = Plans::to_undo(
        &exchange.record,
        &exchange.services.environment,
        &exchange.scene.project,
        &turns,
        &Selection::default(),
    )
    .await?;
    if let Some(names) = list(plans.names(&exchange.scene.project, None)) {
        let how =
            if gone.len() > 1 { format!(", once for each of the {} requests", gone.len()) } else { String::new() };
        exchange.services.outbox.tell(format!("The chat was rewound, but {}'s changes are still in the files: {names}. /nightshift undo takes them back{how}.", who_answered(&turns)));
    }
    Ok(())
}

impl Plans {
    async fn to_undo(
        record: &Record,
        environment: &Environment,
        project: &Path,
        turns: &[Turn],
        selection: &Selection,
    ) -> anyhow::Result<Self> {
        let mut spans = BTreeMap::<&Path, Vec<Extent>>::new();
        // A worktree may have been removed since.
        for turn in turns.iter().filter(|turn| is_tracked(turn) && (turn.project.exists() || !is_worktree(turn))) {
            spans.entry(&turn.project).or_default().push(selection.span(environment, project, turn));
        }
        let mut plans = Vec::new();
        for (project, spans) in spans {
            let plan = record.checkpoints(project).plan_undo(spans).await.map_err(|error| failure("undone", error))?;
            plans.push((project.to_owned(), plan));
        }
        Ok(Self(plans))
    }

    fn all(&self) -> impl Iterator<Item = &Plan> {
        self.0.iter().map(|(_, plan)| plan)
    }

    fn files(&self) -> impl Iterator<Item = (&Path, Kind)> {
        self.all().flat_map(Plan::files)
    }

    /// The files that change, or those that do so in one way.
    fn names(&self, project: &Path, kind: Option<Kind>) -> Vec<String> {
        let files = self.files().filter(|(_, it)| kind.is_none_or(|kind| kind == *it));
        let mut names: Vec<_> = files.map(|(path, _)| name(project, path)).collect();
        names.dedup();
        names
    }

    /// The changes of `turn` that stay for now, and can be undone by name later.
    fn spared_of(&self, turn: &Turn) -> Vec<String> {
        let mut spared = Vec::new();
        for plan in self.all() {
            let shared = plan.left.iter().filter(|(_, why)| **why == Left::Shared).map(|(path, _)| path.as_path());
            let doubted = plan.doubts.iter().filter(|doubt| matches!(doubt, Doubt::Author { .. })).map(Doubt::path);
            let paths = shared.chain(doubted).chain(plan.absent.iter().map(PathBuf::as_path));
            spared.extend(paths.map(|path| relative(path, &turn.project)));
        }
        spared.retain(|file| {
            turn.changes.files.iter().chain(&turn.changes.doubted).any(|change| meets(&change.path, file))
        });
        spared.truncate(MAX_FILES);
        spared
    }

    fn check_overlaps(&self, project: &Path) -> Result<(), Error> {
        let overlaps = self.0.iter().flat_map(|(_, plan)| &plan.overlaps).map(|path| name(project, path));
        list(overlaps).map_or(Ok(()), |names| Err(Error::Overlap(vec![names])))
    }

    fn describe(&self, project: &Path) -> String {
        let parts = [(Kind::Modified, "restore"), (Kind::Added, "bring back"), (Kind::Deleted, "remove")]
            .map(|(kind, verb)| list(self.names(project, Some(kind))).map(|names| format!("{verb} {names}")));
        parts.into_iter().flatten().reduce(|a, b| format!("{a}; {b}")).unwrap_or("change no file".into())
    }

    /// Carries out all the plans or none. Returns each project, and where its files were saved.
    async fn carry_out(self, record: &Record, jobs: &Jobs) -> Result<Vec<(PathBuf, PathBuf)>, Error> {
        let folder = || jobs.saved().join(format!("undo-{:x}", checkpoint::now()));
        let mut done: Vec<(PathBuf, PathBuf)> = Vec::new();
        for (project, plan) in self.0 {
            let saved = folder();
            if let Err(error) = plan.carry_out(&saved).await {
                for (project, saved) in done.iter().rev() {
                    let back = async { record.checkpoints(project).plan_redo(saved).await?.carry_out(&folder()).await };
                    back.await.map_err(|_| Error::HalfDone { cause: error.to_string(), saved: saved.clone() })?;
                }
                return Err(error);
            }
            done.push((project, saved));
        }
        Ok(done)
    }
}

fn is_worktree(turn: &Turn) -> bool {
    turn.agent.is_some() || turn.project.parent().is_some_and(|folder| folder.ends_with(checkpoint::WORKTREES))
}

/// Where the changes of `turns` may be, if they are not in the files: a sentence for a branch, and one for a stash.
async fn whereabouts(turns: &[Turn]) -> Vec<String> {
    let (Some(first), Some(last)) = (turns.first(), turns.last()) else { return Vec::new() };
    let git = Git::new(&last.project);
    let mut places = Vec::new();
    let branch = git.text(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await.ok();
    if let Some(then) = last.git.branch.as_ref().filter(|then| Some(*then) != branch.as_ref()) {
        places.push(format!("The work was done on the branch {then}. Switch to it first."));
    }
    let stashed_at =
        git.text(&["log", "--no-show-signature", "--max-count=1", "--format=%ct", "refs/stash", "--"]).await;
    let stashed_at = stashed_at.ok().and_then(|seconds| seconds.parse::<i64>().ok());
    if stashed_at.is_some_and(|seconds| seconds >= first.times.started_at.unwrap_or_default().as_second()) {
        places.push("A stash has been made since. If it holds the work, run `git stash pop` first.".into());
    }
    places
}

/// `spared` is what the undo leaves of each of its turns.
fn mark(ledger: &mut Ledger, undo: &Undo, spared: Vec<Vec<String>>) {
    for ((id, paths), spared) in undo.turns.iter().zip(&undo.paths).zip(spared) {
        let Some(turn) = ledger.turn(*id) else { continue };
        turn.undo.undone |= paths.is_empty();
        turn.undo.undone_paths.extend_from_slice(paths);
        turn.undo.spared.retain(|file| !paths.iter().any(|path| Path::new(file).starts_with(path)));
        turn.undo.spared.extend(spared);
    }
}

fn unmark(ledger: &mut Ledger, undo: &Undo) {
    for (at, id) in undo.turns.iter().enumerate() {
        let Some(turn) = ledger.turn(*id) else { continue };
        match undo.paths.get(at).filter(|paths| !paths.is_empty()) {
            Some(paths) => turn.undo.undone_paths.truncate(turn.undo.undone_paths.len().saturating_sub(paths.len())),
            None => turn.undo.undone = false,
        }
        turn.undo.spared = undo.spared_before.get(at).cloned().unwrap_or_default();
    }
}

fn name(project: &Path, path: &Path) -> String {
    undo_words::name(path, project)
}

fn failure(verb: &str, error: Error) -> anyhow::Error {
    tracing::warn!(%error, "files could not be {verb}");
    match error {
        Error::HalfDone { .. } => error.into(),
        error => anyhow!("Nothing was {verb}, because {error}."),
    }
}
