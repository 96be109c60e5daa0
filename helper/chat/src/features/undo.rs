//! `/nightshift diff`, `undo` and `redo`: Codex's changes, request by request.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use checkpoint::{Doubt, Error, Kind, Plan, Span};
use handoff::ledger::{Ledger, Turn};
use handoff::text::{count, line, quote};

use super::grammar::UndoWord;
use crate::machine::Input;
use crate::owner::Owner;
use crate::record::Undo;
use crate::request::{Exchange, Situation};
use crate::wording::{list, relative};

const UNDOS_KEPT: usize = 50;

/// Which of Codex's changes are meant.
#[derive(Clone, Copy)]
enum Which {
    /// Those for the request that lies this many requests with changes back. The last is 1.
    Back(usize),
    /// All since Claude last had the chat.
    All,
}

/// One plan for each project.
struct Plans(Vec<(PathBuf, Plan)>);

pub async fn diff(exchange: &Exchange, which: Option<&str>) -> anyhow::Result<String> {
    let which = match which.map(str::to_lowercase).as_deref() {
        None => Which::Back(1),
        Some("all") => Which::All,
        Some(back) => Which::Back(back.parse().ok().filter(|back| *back > 0).with_context(|| {
            format!(
                "`{}` is not valid. /nightshift diff takes `all`, or how many requests to go back, such as 2.",
                line(back, 40)
            )
        })?),
    };
    let turns = choose(exchange, which)?;
    let (mut diff, mut files, mut unkept) = (String::new(), std::collections::BTreeSet::new(), Vec::new());
    for turn in &turns {
        let checkpoints = exchange.record.checkpoints(&turn.project);
        diff += &checkpoints.diff_of(span(turn)?).await?;
        let changes = checkpoints.changes(span(turn)?).await?.changes;
        unkept.extend(changes.iter().filter(|change| !change.kept).map(|change| name(exchange, &change.path)));
        files.extend(changes.into_iter().map(|change| change.path));
    }
    let place = exchange.show("Codex's changes", "changes.diff", &diff).await;
    let unkept = list(unkept)
        .map(|names| format!("\nNot shown, being ignored by Git or too large: {names}"))
        .unwrap_or_default();
    Ok(format!("For {}, Codex changed {}. {place}{unkept}", subject(&turns), count(files.len(), "file")))
}

pub async fn undo(exchange: &Exchange, owner: &Owner, words: &[UndoWord], is_dry_run: bool) -> anyhow::Result<()> {
    let _idle = exchange.record.idle().await?;
    let is_all = words.contains(&UndoWord::All);
    let turns = choose(exchange, if is_all { Which::All } else { Which::Back(1) })?;
    let plans = Plans::to_undo(exchange, &turns).await?;
    plans.check_overlaps(exchange).map_err(|error| {
        anyhow!("Nothing was undone, because {error}. See /nightshift diff, and revert those by hand.")
    })?;

    let left = plans.0.iter().flat_map(|(_, plan)| &plan.left).map(|path| name(exchange, path));
    let left = list(left)
        .map(|names| format!("\nLeft as they are, being ignored by Git or closed by a rule: {names}."))
        .unwrap_or_default();
    let doubts = plans.doubts(exchange);
    let is_held = !doubts.is_empty() && !words.contains(&UndoWord::Confirm);
    if is_dry_run || is_held {
        let all = if is_all { " all" } else { "" };
        let confirm =
            if is_held { format!("\nTo go ahead all the same: /nightshift undo{all} confirm") } else { String::new() };
        let text = format!(
            "Nothing was undone. For {}, an undo would {}.{left}{doubts}{confirm}",
            subject(&turns),
            plans.describe(exchange)
        );
        exchange.reply.result(text).await;
        return Ok(());
    }
    let names = list(plans.files().map(|(path, _)| name(exchange, path))).unwrap_or("none were left".into());
    let saved = plans.carry_out(exchange).await.map_err(|error| failure("undone", error))?;
    exchange.record.update(|stored| {
        mark(&mut stored.ledger, &turns.iter().map(|turn| turn.id).collect::<Vec<_>>(), true);
        stored.undos.drain(..stored.undos.len().saturating_sub(UNDOS_KEPT));
        stored.undos.push(Undo { turns: turns.iter().map(|turn| turn.id).collect(), saved });
    });
    // Work that the user has taken back must not be taken up again at a reset.
    owner.send(Input::Prompted { mid_turn: false, takes_over: true }).await;
    let text = format!(
        "Undid Codex's changes for {}: {names}.{left}{doubts}\n/nightshift redo takes this back.",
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
    for (project, saved) in undo.saved {
        let plan =
            exchange.record.checkpoints(&project).plan_redo(&saved).await.map_err(|error| failure("redone", error))?;
        plans.0.push((project, plan));
    }
    plans.check_overlaps(exchange).map_err(|error| anyhow!("Nothing was redone, because {error}."))?;
    let names = list(plans.files().map(|(path, _)| name(exchange, path))).unwrap_or("none were missing".into());
    plans.carry_out(exchange).await.map_err(|error| failure("redone", error))?;
    exchange.record.update(|stored| {
        mark(&mut stored.ledger, &undo.turns, false);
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
        turns.iter().for_each(|turn| stored.ledger.turn(turn.id).into_iter().for_each(|turn| turn.position = None))
    });
    let plans = Plans::to_undo(exchange, &turns).await?;
    if let Some(names) = list(plans.files().map(|(path, _)| name(exchange, path))) {
        let how =
            if gone.len() > 1 { format!(", once for each of the {} requests", gone.len()) } else { String::new() };
        exchange.services.outbox.tell(format!("The chat was rewound, but Codex's changes are still in the files: {names}. /nightshift undo takes them back{how}."));
    }
    Ok(())
}

impl Plans {
    async fn to_undo(situation: &Situation, turns: &[Turn]) -> anyhow::Result<Self> {
        let mut spans = BTreeMap::<&Path, Vec<Span>>::new();
        // A worktree may have been removed since.
        for turn in turns.iter().filter(|turn| turn.project.exists() || !is_worktree(turn)) {
            spans.entry(&turn.project).or_default().push(span(turn)?);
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
        let (mut lost, mut survivors, mut others) = (Vec::new(), std::collections::BTreeSet::new(), Vec::new());
        for doubt in self.0.iter().flat_map(|(_, plan)| &plan.doubts) {
            match doubt {
                Doubt::Lost { path, survivors: likely } => {
                    lost.push(name(situation, path));
                    survivors.extend(likely.iter().map(|path| name(situation, path)));
                }
                Doubt::Author { path } => others.push(name(situation, path)),
            }
        }
        let lines = [
            list(lost).map(|names| format!("\nNo copy was kept of these, so they cannot be restored: {names}.")),
            list(survivors).map(|names| format!("\nThese may be all that is left of them: {names}.")),
            list(others).map(|names| {
                format!("\nThese changed while Codex was not at work, so an undo leaves them as they are: {names}.")
            }),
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

/// The turns with changes, by request. The newest request comes first, and its turns oldest first.
fn requests(ledger: &Ledger) -> Vec<Vec<Turn>> {
    let turns: Vec<_> = ledger.ended().filter(|turn| turn.has_edits()).cloned().collect();
    turns.chunk_by(|a, b| a.group.is_some() && a.group == b.group).rev().map(<[Turn]>::to_vec).collect()
}

fn choose(situation: &Situation, which: Which) -> anyhow::Result<Vec<Turn>> {
    let turns = situation.record.read(|stored| match which {
        Which::Back(back) => requests(&stored.ledger).into_iter().nth(back - 1).unwrap_or_default(),
        Which::All => stored.ledger.last_shift().into_iter().filter(|turn| turn.has_edits()).cloned().collect(),
    });
    ensure!(
        !turns.is_empty(),
        match which {
            Which::Back(2..) => "Codex has fewer turns with changes than that.",
            _ if situation.record.is_recording() => "Codex is still working. Wait for it, or press Esc.",
            _ => "Codex has no changes in this chat.",
        }
    );
    Ok(turns)
}

fn span(turn: &Turn) -> anyhow::Result<Span> {
    match (turn.before.clone(), turn.after.clone(), &turn.untracked) {
        (Some(before), Some(after), None) => Ok(Span { before, after, absences: turn.absences.clone() }),
        (.., why) => {
            let patched = list(turn.files.iter().map(|change| change.path.clone()))
                .map(|names| format!(" Its patches changed {names}."));
            let why = why.as_deref().unwrap_or("it has no checkpoint");
            bail!(
                "Codex's changes cannot be shown or undone, and its shell writes cannot be tracked: {why}.{}",
                patched.unwrap_or_default()
            )
        }
    }
}

fn mark(ledger: &mut Ledger, ids: &[u64], is_undone: bool) {
    ids.iter().for_each(|id| ledger.turn(*id).into_iter().for_each(|turn| turn.undone = is_undone));
}

fn subject(turns: &[Turn]) -> String {
    let requests = turns.chunk_by(|a, b| a.group.is_some() && a.group == b.group).count();
    match turns.iter().find(|turn| turn.agent.is_none()).or(turns.first()) {
        Some(turn) if requests == 1 => quote(&turn.request, 60),
        _ => count(requests, "request"),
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
