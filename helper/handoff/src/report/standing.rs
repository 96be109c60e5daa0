//! How the project's check stands after some turns.

use super::layout::foremost;
use crate::ledger::{Check, Checked, Turn};
use crate::weakening::Weakening;

pub struct Standing<'a> {
    checked: &'a Turn,
    last: &'a Check,
    before: Option<Checked>,
    /// Files have changed since it ran, or changes were undone.
    is_stale: bool,
    weakened: Vec<&'a Weakening>,
    weakener: &'static str,
}

impl<'a> Standing<'a> {
    /// `earlier` is the last result that is on record from before `turns`.
    pub fn of(turns: &[&'a Turn], earlier: Option<Checked>) -> Option<Self> {
        let checks = turns.iter().filter_map(|turn| Some((*turn, turn.checks.check.as_ref()?)));
        let (checked, last) = checks.max_by_key(|(turn, _)| turn.end())?;
        let is_undone = |turn: &&Turn| turn.undo.undone || !turn.undo.undone_paths.is_empty();
        let may_be_stale = turns.iter().any(|turn| is_undone(turn) || (turn.end() > checked.end() && turn.has_edits()));
        let is_stale = !last.changed_since.is_empty() || (may_be_stale && !last.is_compared);
        let mut weakened = Vec::new();
        let mut weakener = "the stand-in";
        for turn in turns.iter().filter(|turn| !turn.undo.undone) {
            for weakening in &turn.changes.weakened {
                if turn.is_claudes {
                    weakener = "the night's work";
                }
                if !weakened.contains(&weakening) {
                    weakened.push(weakening);
                }
            }
        }
        let before = turns.iter().find_map(|turn| turn.checks.check_before).or(earlier);
        Some(Self { checked, last, before, is_stale, weakened, weakener })
    }

    /// `quote` sets off the text that comes from outside.
    pub fn describe(&self, quote: impl Fn(&str) -> String) -> String {
        let Check { command, result, detail, changed_since, .. } = self.last;
        let command = quote(command);
        let opening = if !changed_since.is_empty() {
            let names = foremost(changed_since.iter().map(|name| quote(name)).collect()).join(", ");
            format!(
                "The check {command} is out of date. Files have changed since it last ran: {names}. Then it {result}."
            )
        } else if self.is_stale {
            format!("The check {command} is out of date. Files have changed since it last ran. Then it {result}.")
        } else if detail.is_empty() {
            format!("The check {command} {result}.")
        } else {
            format!("The check {command} {result}: {}.", quote(detail))
        };
        let mut sentences = vec![opening];
        if !self.weakened.is_empty() {
            let deeds = self.weakened.iter().map(|weakening| weakening.describe(&quote));
            sentences.push(format!("But {} {}.", self.weakener, foremost(deeds.collect()).join("; ")));
        }
        if let Some(before) = self.before {
            sentences.push(format!("Before the night it {}.", before.to_string().to_lowercase()));
        }
        sentences.join(" ")
    }

    /// With no name of a file or a command.
    pub(super) fn in_short(&self) -> String {
        if self.is_stale {
            "The check is out of date, since files have changed.".to_owned()
        } else if self.weakened.is_empty() {
            format!("The check {}.", self.last.result)
        } else {
            format!("The check {}, but {} changed what it tests.", self.last.result, self.weakener)
        }
    }

    /// Whether it has passed on the files as they are, at the end of `turn` or later.
    pub(super) fn has_passed_after(&self, turn: &Turn) -> bool {
        self.last.result == Checked::Passed && !self.is_stale && self.checked.end() >= turn.end()
    }
}
