//! `/nightshift diff`: the stand-in's changes.

use std::collections::BTreeMap;

use checkpoint::{Audience, Author, Standing};
use handoff::text::{count, list};
use sandbox::relative;

use super::selection::{Selection, subject};
use crate::request::Exchange;

/// A longer `--stat` is shown as a diff is.
const STAT_LINES: usize = 40;

pub(super) async fn show(exchange: &Exchange, typed: &str) -> anyhow::Result<String> {
    let selection = Selection::parse(typed, &["--stat", "N"])?;
    let (turns, left_out) =
        selection.turns(&exchange.record, &exchange.services.environment, &exchange.scene.project)?;
    let mut diff = String::new();
    let mut lines = BTreeMap::new();
    let mut hidden = Vec::new();
    let mut doubted = Vec::new();
    for turn in &turns {
        let checkpoints = exchange.record.checkpoints(&turn.project);
        let span = selection.span(&exchange.services.environment, &exchange.scene.project, turn);
        if !selection.has("--stat") {
            diff += &checkpoints.diff(span.clone(), Audience::User).await?;
        }
        for change in checkpoints.changes(span).await?.changes {
            let name = relative(&change.path, &exchange.scene.project);
            if change.author == Author::Unknown {
                doubted.push(name);
                continue;
            }
            if !change.can_be_shown || change.standing > Standing::Ignored {
                hidden.push(name.clone());
            }
            let (added, removed) = change.lines.unwrap_or_default();
            let sum = lines.entry(name).or_insert((0, 0));
            *sum = (sum.0 + added, sum.1 + removed);
        }
    }
    let row = |(name, (added, removed))| format!("\n{:>7} {:>7}  {name}", format!("+{added}"), format!("-{removed}"));
    let files = lines.len();
    let stat = lines.into_iter().map(row).collect::<String>();
    let shown = match selection.has("--stat") {
        true if files <= STAT_LINES => stat,
        true => format!(" {}", exchange.show("Codex's changes", "changes.txt", &stat).await),
        false => format!(" {}", exchange.show("Codex's changes", "changes.diff", &diff).await),
    };
    let remarks = [
        list(hidden)
            .map(|names| format!("\nNot shown, being too large, under a deny rule or a repository's own: {names}")),
        list(turns.iter().flat_map(|turn| turn.changes.rebuildable_edits.clone()))
            .map(|names| format!("\nNot shown, being what a build or an installer makes: {names}")),
        list(doubted).map(|names| format!("\nNot shown, since someone else may have changed them: {names}")),
        left_out,
    ];
    let remarks: String = remarks.into_iter().flatten().collect();
    Ok(format!("For {}, Codex changed {}.{shown}{remarks}", subject(&turns), count(files, "file")))
}
