//! `/nightshift diff`: the changes of a night, or of a stand-in.

use std::collections::{BTreeMap, BTreeSet};

use checkpoint::{Audience, Author, Standing};
use handoff::ledger::{Turn, who_answered};
use handoff::text::{count, list};
use sandbox::relative;

use super::selection::Selection;
use crate::request::Exchange;
use crate::wording::when;

/// A longer `--stat` is shown as a diff is.
const STAT_LINES: usize = 40;

/// All that was done to one file.
#[derive(Default)]
struct Sum<'a> {
    added: usize,
    removed: usize,
    turns: Vec<&'a Turn>,
}

pub(super) async fn show(exchange: &Exchange, typed: &str) -> anyhow::Result<String> {
    let environment = &exchange.services.environment;
    let project = &exchange.scene.project;
    let mut selection = Selection::parse(typed, &["--stat", "N"])?;
    selection.prefer_night(&exchange.record);
    let (turns, left_out) = selection.turns(&exchange.record, environment, project).await?;
    let names_authors = turns.iter().map(Turn::who).collect::<BTreeSet<_>>().len() > 1;
    let mut diff = String::new();
    let mut files = BTreeMap::<String, Sum>::new();
    let mut hidden = Vec::new();
    let mut doubted = Vec::new();
    for turn in &turns {
        let checkpoints = exchange.record.checkpoints(&turn.project);
        let span = selection.span(environment, project, turn);
        if !selection.has("--stat") {
            if names_authors {
                diff += &format!("# By {}, from {}\n", turn.who(), when(turn.start()));
            }
            diff += &checkpoints.diff(span.clone(), Audience::User).await?;
        }
        for change in checkpoints.changes(span).await?.changes {
            let name = relative(&change.path, project);
            if change.author == Author::Unknown {
                doubted.push(name);
                continue;
            }
            if !change.can_be_shown || change.standing > Standing::Ignored {
                hidden.push(name.clone());
            }
            let (added, removed) = change.lines.unwrap_or_default();
            let sum = files.entry(name).or_default();
            sum.added += added;
            sum.removed += removed;
            sum.turns.push(turn);
        }
    }
    let who = who_answered(&turns);
    let title = format!("Changes by {who}");
    let stat: String = files.iter().map(|(name, sum)| sum.row(name, names_authors)).collect();
    let shown = if !selection.has("--stat") {
        format!(" {}", exchange.show(&title, "changes.diff", &diff).await)
    } else if files.len() > STAT_LINES {
        format!(" {}", exchange.show(&title, "changes.txt", &stat).await)
    } else {
        stat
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
    Ok(format!("For {}, {who} changed {}.{shown}{remarks}", selection.subject(&turns), count(files.len(), "file")))
}

impl Sum<'_> {
    fn row(&self, name: &str, names_authors: bool) -> String {
        let row = format!("\n{:>7} {:>7}  {name}", format!("+{}", self.added), format!("-{}", self.removed));
        if names_authors { format!("{row} (by {})", who_answered(self.turns.iter().copied())) } else { row }
    }
}
