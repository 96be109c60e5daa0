//! Takes a decision of the user's back.

use anyhow::{Context, bail, ensure};
use handoff::ledger::TurnId;
use jobs::{Job, State, Step};

use super::decide::Decider;
use super::items::in_chat;
use crate::features::selection::Selection;
use crate::features::undo::{self, Undone};

impl Decider<'_> {
    /// The last one, or the last about `name`.
    pub(super) async fn take_back(&self, name: Option<&str>, is_confirmed: bool) -> anyhow::Result<String> {
        let owner = self.owner();
        let is_meant =
            |known: &String| name.is_none_or(|name| known.eq_ignore_ascii_case(name) || *known == format!("t{name}"));
        let mut decisions = self.jobs().notebook(&owner)?.decisions;
        let at = decisions.iter().rposition(|decision| decision.names.iter().any(is_meant));
        let at =
            at.context("There is no such decision to take back. /nightshift undo takes a stand-in's changes back.")?;
        let decision = decisions.remove(at);
        // `keep all` has a step for each name, and one of them can be taken back alone.
        let has_one_each = decision.names.len() == decision.steps.len();
        let mut lines = Vec::new();
        for (place, step) in decision.steps.iter().enumerate().rev() {
            if has_one_each && !is_meant(&decision.names[place]) {
                continue;
            }
            lines.push(self.reverse(step, &decision.names[place], is_confirmed).await?);
            let forget = |notebook: &mut jobs::Notebook| {
                if let Some(decision) = notebook.decisions.get_mut(at).filter(|it| place < it.steps.len()) {
                    decision.steps.remove(place);
                    decision.names.remove(place);
                }
                notebook.decisions.retain(|decision| !decision.steps.is_empty());
            };
            self.jobs().update_notebook(&owner, forget).await?;
        }
        Ok(lines.join("\n"))
    }

    async fn reverse(&self, step: &Step, name: &str, is_confirmed: bool) -> anyhow::Result<String> {
        match step {
            Step::Applied { chat, turn } => self.unapply(chat, *turn, name, is_confirmed).await,
            Step::Changed { job } => self.restore(job).await.map(|()| format!("{name} is as it was before.")),
            Step::Moved { id, from } => match self.jobs().move_task(&self.owner(), id, *from).await {
                Ok(_) => Ok(format!("{name} has its old place again.")),
                Err(jobs::Error::Refused(_)) => {
                    Ok(format!("{name} no longer waits, so it has no place to go back to."))
                }
                Err(error) => Err(error.into()),
            },
            Step::Accepted { name } => {
                self.jobs()
                    .update_notebook(&self.owner(), |notebook| notebook.accepted.retain(|it| it != name))
                    .await?;
                Ok(format!("{name} is undecided again."))
            }
            Step::Undid { chat, turns } => {
                let situation = in_chat(self.situation, chat).await?;
                let undos = situation.record.read(|stored| stored.undos.clone());
                let Some(place) = undos.iter().rposition(|undo| undo.turns == *turns) else {
                    return Ok(format!("The changes of {name} had been put back already."));
                };
                ensure!(
                    place + 1 == undos.len(),
                    "A later undo comes first. Take that back with /nightshift back, or redo."
                );
                undo::redo(&situation).await
            }
        }
    }

    async fn unapply(&self, chat: &str, id: TurnId, name: &str, is_confirmed: bool) -> anyhow::Result<String> {
        let situation = in_chat(self.situation, chat).await?;
        let turn = situation.record.turn(id).with_context(|| format!("The keep of {name} is no longer on record."))?;
        if turn.has_edits() {
            let selection = Selection::of(Some(vec![id]), Vec::new(), is_confirmed);
            if let Undone::No { text, .. } = undo::take_back(&situation, &selection).await? {
                bail!("{text}\nTo go ahead all the same: /nightshift back {name} confirm");
            }
        } else if let Some(job) = &turn.job {
            self.jobs().note_applied(job, false).await?;
        }
        Ok(format!("{name} is out of your files again."))
    }

    async fn restore(&self, earlier: &Job) -> anyhow::Result<()> {
        let mut now = self.jobs().get(&earlier.owner, &earlier.id).await?;
        if !now.state.has_ended() && !now.is_waiting() && !now.is_dropped {
            now = self.jobs().cancel(&now.owner, &now.id).await?;
        }
        ensure!(now.state != State::Running, "{} is still stopping. Try again in a moment.", now.subject());
        ensure!(!now.is_applied || earlier.is_applied, "{} is in your files. Undo that first.", now.subject());
        self.controls.night.settled().await;
        Ok(self.jobs().restore(earlier).await?)
    }
}
