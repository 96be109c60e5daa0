//! What the night has taken of each plan.

use std::collections::BTreeMap;

use super::Report;
use crate::ledger::Tokens;
use crate::limit::FIVE_HOURS;

impl Report<'_> {
    pub(super) fn claudes_plan(&self) -> Option<String> {
        let plan = &self.night()?.plan;
        let share = |kind: &str, name: &str| {
            let share = plan.get(kind)?;
            Some(format!("{:.0}% of {name} ({:.0}% was left)", share.taken, (100.0 - share.used).max(0.0)))
        };
        let shares = [share(FIVE_HOURS, "a five-hour window"), share("seven_day", "its week")];
        let shares = shares.into_iter().flatten().reduce(|first, second| format!("{first} and {second}"))?;
        Some(format!("Claude took {shares}"))
    }

    /// What each fallback has used, and whether Codex has spent credits.
    pub(super) fn used(&self) -> Vec<String> {
        let turns = self.all_stand_ins();
        let mut sums = BTreeMap::<&str, Tokens>::new();
        for turn in turns.iter().filter(|turn| turn.fallback.is_some() && turn.usage.tokens != Tokens::default()) {
            *sums.entry(turn.who()).or_default() += turn.usage.tokens;
        }
        let credits = turns.iter().any(|turn| turn.usage.spent_credits);
        let credits =
            credits.then(|| "Codex spent credits, past its plan. /nightshift deny credits stops that".to_owned());
        credits.into_iter().chain(sums.iter().map(|(who, tokens)| format!("{who}: {tokens}"))).collect()
    }

    pub(super) fn week(&self) -> Option<String> {
        let turns = self.all_stand_ins();
        let readings = turns
            .iter()
            .flat_map(|turn| [(turn.start(), turn.usage.week_used.0), (turn.end(), turn.usage.week_used.1)]);
        let mut readings: Vec<_> = readings.filter_map(|(at, used)| Some((at, used?))).collect();
        readings.sort_by_key(|(at, _)| *at);
        // A fall is the week's reset.
        let taken: f64 =
            readings.windows(2).map(|pair| if pair[1].1 < pair[0].1 { pair[1].1 } else { pair[1].1 - pair[0].1 }).sum();
        let left = (100.0 - readings.last()?.1).max(0.0);
        // Credits do not show in the week's figure.
        Some(if turns.iter().any(|turn| turn.usage.spent_credits) {
            format!("{left:.0}% of Codex's week is left")
        } else {
            format!("It took {:.0}% of Codex's week, and {left:.0}% is left", taken.abs())
        })
    }
}
