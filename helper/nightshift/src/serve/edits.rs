//! `/nightshift diff` and `/nightshift undo`: Codex's edits, turn by turn.

use anyhow::{Context, bail};
use checkpoint::Error;
use handoff::ledger::Turn;
use handoff::text::{count, line, quote};

use super::chat::relative;
use super::request::Exchange;
use super::{Serve, permit};

impl Serve {
    pub(super) async fn diff(&self, exchange: &Exchange, back: &str) -> anyhow::Result<String> {
        let back = if back.is_empty() { Some(1) } else { back.parse().ok().filter(|back| *back > 0) };
        let back = back.context("/nightshift diff takes how many of Codex's editing turns to go back, such as 2.")?;
        let (turn, before, after) = editing_turn(exchange, back)?;
        let checkpoints = exchange.chat.checkpoints(&turn.project).await;
        let diff = checkpoints.diff(&before, &after).await?;
        let kept = checkpoints.compare(&before, &after).await?.changes.into_iter().filter(|change| change.kept);
        let unkept = others(&turn, &kept.map(|change| relative(&change.path, &turn.project)).collect::<Vec<_>>());
        let place = self.show(exchange, "Codex's changes", "changes.diff", &diff).await;
        let unkept =
            unkept.map(|names| format!("\nNot shown, being ignored by Git or too large: {names}")).unwrap_or_default();
        Ok(format!(
            "For {}, Codex changed {}. {place}{unkept}",
            quote(&turn.request, 60),
            count(turn.files.len(), "file")
        ))
    }

    pub(super) async fn undo(&self, exchange: &Exchange) -> anyhow::Result<()> {
        let scope = permit::scope(&self.machine, &exchange.scene.project, &exchange.known()?.deny_rules);
        let _idle = exchange.chat.idle().await?;
        let (turn, before, after) = editing_turn(exchange, 1)?;
        let undone = match exchange.chat.checkpoints(&turn.project).await.undo(&before, &after, &scope).await {
            Err(error @ Error::Overlap(_)) => {
                bail!("Nothing was undone, because {error}. See /nightshift diff, and revert those by hand.")
            }
            undone => undone?,
        };
        exchange.chat.update_turn(turn.id, |turn| turn.undone = true);
        let undone: Vec<_> = undone.iter().map(|path| relative(path, &turn.project)).collect();
        let mut text = format!(
            "Undid Codex's changes for {}: {}.",
            quote(&turn.request, 60),
            names(&undone).unwrap_or("none were left".into())
        );
        text.extend(
            others(&turn, &undone)
                .map(|names| format!(" Left as they are (ignored by Git, too large, or reverted already): {names}.")),
        );
        exchange.reply.share(text).await;
        Ok(())
    }
}

/// The turn that changed files `back` such turns ago, not counting undone ones, with its two checkpoints.
fn editing_turn(exchange: &Exchange, back: usize) -> anyhow::Result<(Turn, String, String)> {
    let has_edits = |turn: &&Turn| !turn.undone && (!turn.files.is_empty() || turn.untracked.is_some());
    let turn = exchange.chat.read(|stored| stored.ledger.turns().iter().rev().filter(has_edits).nth(back - 1).cloned());
    let turn = turn.context(if back == 1 {
        "Codex has no changes in this chat."
    } else {
        "Codex has fewer turns with changes than that."
    })?;
    match (turn.before.clone(), turn.after.clone(), &turn.untracked) {
        (Some(before), Some(after), None) => Ok((turn, before, after)),
        (_, _, None) => bail!("Codex is still working. Wait for it, or press Esc."),
        (_, _, Some(why)) => {
            let patched = others(&turn, &[]).map(|names| format!(" Its patches changed {names}.")).unwrap_or_default();
            bail!("Codex's changes cannot be shown or undone, and its shell writes cannot be tracked: {why}.{patched}")
        }
    }
}

/// The files of `turn` that are not among `known`.
fn others(turn: &Turn, known: &[String]) -> Option<String> {
    names(&turn.files.iter().map(|change| change.path.clone()).filter(|path| !known.contains(path)).collect::<Vec<_>>())
}

fn names(paths: &[String]) -> Option<String> {
    (!paths.is_empty()).then(|| line(&paths.join(", "), 1_000))
}
