//! `/nightshift undo` and `redo`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use checkpoint::{Doubt, Error, Extent, Kind, Plan};
use handoff::ledger::{Ledger, Turn};

use super::commits;
use super::selection::{Selection, is_tracked, requests, subject};
use crate::machine::Input;
use crate::owner::Owner;
use crate::record::Undo;
use crate::request::{Exchange, Situation};
use crate::wording::{list, list_up_to, relative};

const UNDOS_KEPT: usize = 50;
const LOST_SHOWN: usize = 2_000;

/// One plan for each project.
struct Plans(Vec<(PathBuf, Plan)>);

pub async fn undo(exchange: &Exchange, owner: &Owner, typed: &str) -> anyhow::Result<()> {
    let selection = Selection::parse(typed, &["--dry-run", "confirm"])?;
    let _idle = exchange.record.idle().await?;
    let (turns, left_out) = selection.turns(exchange)?;
    let plans = Plans::to_undo(exchange, &turns, &selection).await?;
    plans.check_overlaps(exchange).map_err(|error| {
        anyhow!("Nothing was undone, because {error}. See /nightshift diff, and revert those by hand. /nightshift undo <path>… takes back the others.")
    })?;

    let left = plans.0.iter().flat_map(|(_, plan)| &plan.left).map(|path| name(exchange, path));
    let left = list(left)
        .map(|names| format!("\nLeft as they are, being ignored by Git or closed by a rule: {names}."))
        .unwrap_or_default();
    let doubts = plans.doubts(exchange) + &left_out.unwrap_or_default();
    let is_held = !doubts.is_empty() && !selection.has("confirm");
    if selection.has("--dry-run") || is_held {
        let words = ["undo"]
            .into_iter()
            .chain(selection.is_all.then_some("all"))
            .chain(selection.paths.iter().map(String::as_str));
        let confirm = is_held.then(|| {
            format!("\nTo go ahead all the same: /nightshift {} confirm", shlex::try_join(words).unwrap_or_default())
        });
        let confirm = confirm.unwrap_or_default();
        let text = format!(
            "Nothing was undone. For {}, an undo would {}.{left}{doubts}{confirm}",
            subject(&turns),
            plans.describe(exchange)
        );
        exchange.reply.result(text).await;
        return Ok(());
    }
    let names = list(plans.files().map(|(path, _)| name(exchange, path))).unwrap_or("none were left".into());
    let files: Vec<_> = plans.files().map(|(path, _)| path.to_owned()).collect();
    let saved = plans.carry_out(exchange).await.map_err(|error| failure("undone", error))?;
    let paths: Vec<_> = turns.iter().map(|turn| selection.paths_in(exchange, turn)).collect();
    let undo = Undo { turns: turns.iter().map(|turn| turn.id).collect(), paths, saved };
    exchange.record.update(|stored| {
        mark(&mut stored.ledger, &undo, true);
        stored.undos.drain(..stored.undos.len().saturating_sub(UNDOS_KEPT));
        stored.undos.push(undo);
    });
    let commits = commits::that_stay(exchange, &turns, &files, selection.paths.is_empty()).await;
    // Work that the user has taken back must not be taken up again at a reset.
    owner.send(Input::Prompted { mid_turn: false, takes_over: true }).await;
    let text = format!(
        "Undid Codex's changes for {}: {names}.{left}{doubts}{commits}\n/nightshift redo takes this back.",
        subject(&turns)
    );
    exchange.reply.share(text).await;
    Ok(())
}

pub async fn redo(exchange: &Exchange) -> anyhow::Result<()> {
    let _idle = exchange.record.idle().await?;
    let undo = exchange
        .record
        .read(|stored| stored.undos.last().cloned())
        .context("There is no undo to take back in this chat.")?;
    let mut plans = Plans(Vec::new());
    for (project, saved) in undo.saved.clone() {
        let plan =
            exchange.record.checkpoints(&project).plan_redo(&saved).await.map_err(|error| failure("redone", error))?;
        plans.0.push((project, plan));
    }
    plans.check_overlaps(exchange).map_err(|error| anyhow!("Nothing was redone, because {error}."))?;
    let names = list(plans.files().map(|(path, _)| name(exchange, path))).unwrap_or("none were missing".into());
    plans.carry_out(exchange).await.map_err(|error| failure("redone", error))?;
    exchange.record.update(|stored| {
        mark(&mut stored.ledger, &undo, false);
        stored.undos.pop();
    });
    exchange.reply.share(format!("Put Codex's changes back: {names}.")).await;
    Ok(())
}

/// Offers the undo, if a rewind has taken Codex's turns out of the chat and left their changes in the files.
pub async fn offer_after_rewind(exchange: &Exchange) -> anyhow::Result<()> {
    let transcript = exchange.transcript()?;
    let is_gone = |turn: &Turn| turn.position.as_ref().is_some_and(|position| transcript.since(position).is_none());
    let requests = exchange.record.read(|stored| requests(&stored.ledger));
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
    let plans = Plans::to_undo(exchange, &turns, &Selection::default()).await?;
    if let Some(names) = list(plans.files().map(|(path, _)| name(exchange, path))) {
        let how =
            if gone.len() > 1 { format!(", once for each of the {} requests", gone.len()) } else { String::new() };
        exchange.services.outbox.tell(format!("The chat was rewound, but Codex's changes are still in the files: {names}. /nightshift undo takes them back{how}."));
    }
    Ok(())
}

impl Plans {
    async fn to_undo(situation: &Situation, turns: &[Turn], selection: &Selection) -> anyhow::Result<Self> {
        let mut spans = BTreeMap::<&Path, Vec<Extent>>::new();
        // A worktree may have been removed since.
        for turn in turns.iter().filter(|turn| is_tracked(turn) && (turn.project.exists() || !is_worktree(turn))) {
            spans.entry(&turn.project).or_default().push(selection.span(situation, turn));
        }
        let mut plans = Vec::new();
        for (project, spans) in spans {
            let plan = situation
                .record
                .checkpoints(project)
                .plan_undo(spans)
                .await
                .map_err(|error| failure("undone", error))?;
            plans.push((project.to_owned(), plan));
        }
        Ok(Self(plans))
    }

    fn files(&self) -> impl Iterator<Item = (&Path, Kind)> {
        self.0.iter().flat_map(|(_, plan)| plan.files())
    }

    fn check_overlaps(&self, situation: &Situation) -> Result<(), Error> {
        let overlaps = self.0.iter().flat_map(|(_, plan)| &plan.overlaps).map(|path| name(situation, path));
        list(overlaps).map_or(Ok(()), |names| Err(Error::Overlap(vec![names])))
    }

    fn describe(&self, situation: &Situation) -> String {
        let parts = [(Kind::Modified, "restore"), (Kind::Added, "bring back"), (Kind::Deleted, "remove")].map(
            |(kind, verb)| {
                let names = self.files().filter(|(_, it)| *it == kind).map(|(path, _)| name(situation, path));
                list(names).map(|names| format!("{verb} {names}"))
            },
        );
        parts.into_iter().flatten().reduce(|a, b| format!("{a}; {b}")).unwrap_or("change no file".into())
    }

    /// A line for each kind of doubt.
    fn doubts(&self, situation: &Situation) -> String {
        let [mut lost, mut survivors, mut strays, mut others, mut named] = <[BTreeSet<String>; 5]>::default();
        for doubt in self.0.iter().flat_map(|(_, plan)| &plan.doubts) {
            let names = match doubt {
                Doubt::Lost { survivors: likely, .. } => {
                    survivors.extend(likely.iter().map(|path| name(situation, path)));
                    &mut lost
                }
                Doubt::Stray { .. } => &mut strays,
                Doubt::Author { .. } => &mut others,
                Doubt::Named { .. } => &mut named,
            };
            names.insert(name(situation, doubt.path()));
        }
        let lines = [
            list_up_to(LOST_SHOWN, lost).map(|names| format!("\nNo copy was kept of these, so they cannot be restored: {names}.")),
            list(survivors).map(|names| format!("\nThese may be all that is left of them: {names}.")),
            list(strays).map(|names| format!("\nThese seem to have been moved here, and may have no other copy: {names}.")),
            list(others).map(|names| {
                format!("\nSomeone else may have changed these, so an undo leaves them as they are unless you name them: {names}.")
            }),
            list(named).map(|names| format!("\nSomeone else may have changed these, and the undo takes that back too: {names}.")),
        ];
        lines.into_iter().flatten().collect()
    }

    /// Carries out all the plans or none. Returns each project, and where its files were saved.
    async fn carry_out(self, situation: &Situation) -> Result<Vec<(PathBuf, PathBuf)>, Error> {
        let folder = || situation.services.jobs.saved().join(format!("undo-{:x}", checkpoint::now()));
        let mut done: Vec<(PathBuf, PathBuf)> = Vec::new();
        for (project, plan) in self.0 {
            let saved = folder();
            if let Err(error) = plan.carry_out(&saved).await {
                for (project, saved) in done.iter().rev() {
                    let back = async {
                        situation.record.checkpoints(project).plan_redo(saved).await?.carry_out(&folder()).await
                    };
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
    turn.agent.is_some() || turn.project.parent().is_some_and(|folder| folder.ends_with(".claude/worktrees"))
}

fn mark(ledger: &mut Ledger, undo: &Undo, is_undone: bool) {
    for (at, id) in undo.turns.iter().enumerate() {
        match (ledger.turn(*id), undo.paths.get(at).filter(|paths| !paths.is_empty())) {
            (Some(turn), None) => turn.undone = is_undone,
            (Some(turn), Some(paths)) if is_undone => turn.undone_paths.extend_from_slice(paths),
            (Some(turn), Some(paths)) => {
                turn.undone_paths.truncate(turn.undone_paths.len().saturating_sub(paths.len()))
            }
            (None, _) => {}
        }
    }
}

fn name(situation: &Situation, path: &Path) -> String {
    relative(path, &situation.scene.project)
}

fn failure(verb: &str, error: Error) -> anyhow::Error {
    tracing::warn!(%error, "files could not be {verb}");
    match error {
        Error::HalfDone { .. } => error.into(),
        error => anyhow!("Nothing was {verb}, because {error}."),
    }
}
