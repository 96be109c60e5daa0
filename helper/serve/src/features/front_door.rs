//! `/nightshift` alone: who answers, what waits, and the one next thing to do.

use config::Settings;
use handoff::limit::Mode;
use handoff::night::{Stage, Stop};
use handoff::text::{count, list};
use jiff::Timestamp;
use machines::chat::Status;

use super::board;
use crate::housekeeping::is_list_cut_off;
use crate::night::NightWatch;
use crate::request::{Exchange, Situation};
use crate::services::Account;
use crate::strip::{self, length, percent_left, used_today};
use crate::wording::when;

/// What the next step depends on.
#[derive(Default)]
struct Standing {
    has_question: bool,
    has_proposal: bool,
    /// Why nobody could cover, and what cures that.
    obstacle: Option<String>,
    is_cut_off: bool,
    night: Option<Stage>,
    undecided: usize,
    tasks: usize,
}

pub(super) async fn show(exchange: &Exchange, status: &Status, night: &NightWatch) -> String {
    let settings = match exchange.settings() {
        Ok(settings) => settings,
        Err(error) => return format!("Claude answers. {error}"),
    };
    let account = exchange.services.account.fresh(&exchange.scene.project, &settings).await;
    let standing = Standing::of(&exchange.at_home(), night, &settings, &account).await;

    let answering = strip::strip(&exchange.services, status, &settings).status;
    let mut lines = vec![format!("Answering: {answering} (mode {})", settings.mode)];
    if let Some(limit) = status.limit.as_ref().or(status.newest_limit.as_ref()) {
        let until = limit.resets_at.map(|reset| format!(" until {}", when(reset))).unwrap_or_default();
        lines.push(format!("Claude: at its {}{until}", limit.name));
    }
    lines.extend(stand_ins(exchange, &settings, &account));
    let grants = crate::policy::grants::names(&exchange.record, &settings);
    lines.extend(list(grants).map(|names| format!("Allowed: {names}")));
    lines.extend(status.wake.map(|wake| format!("Unfinished work: {} takes it up at {}", wake.with, when(wake.reset))));
    lines.extend(exchange.record.open_night().map(|night| format!("Night: {}", night.headline(when))));
    let next = standing.next_step();
    lines.extend(account.problem.filter(|problem| *problem != next));
    lines.push(format!("Waiting: {}", standing.waiting()));
    lines.push(format!("Next: {next}"));
    lines.join("\n")
}

fn stand_ins(situation: &Situation, settings: &Settings, account: &Account) -> Vec<String> {
    let or_unknown = |name: Option<String>| name.unwrap_or("unknown".into());
    let (model, effort) = account.resolve(settings);
    let mut lines =
        vec![format!("Codex: model {}, effort {}, engine {}", or_unknown(model), or_unknown(effort), settings.engine)];
    let usage = account.usage.clone().unwrap_or_default();
    let windows = usage.current(Timestamp::now().as_second()).map(|window| {
        let reset = window.resets_at.and_then(|reset| Timestamp::from_second(reset).ok());
        let reset = reset.map(|reset| format!(" (resets {})", when(reset))).unwrap_or_default();
        format!("{} {}% left{reset}", length(window), percent_left(window))
    });
    lines.push(format!("Codex's limits: {}", or_unknown(windows.reduce(|a, b| format!("{a}, {b}")))));
    if let Some(reserve) = settings.reserve {
        lines.push(format!("Reserve: no takeover once {reserve}% of Codex's week is used"));
    }
    for fallback in &settings.fallbacks {
        let used = used_today(&situation.services, fallback).map(|used| format!(", today {used}"));
        let first = if fallback.is_first { " (before Codex)" } else { "" };
        lines.push(format!("Fallback: {fallback}{first}{}", used.unwrap_or_default()));
    }
    lines
}

impl Standing {
    async fn of(home: &Situation, watch: &NightWatch, settings: &Settings, account: &Account) -> Self {
        let services = &home.services;
        let night = home.record.open_night().map(|night| night.stage);
        let obstacle = if settings.mode == Mode::Claude {
            Some("Nobody covers in mode `claude`. /nightshift auto lets Codex cover.".to_owned())
        } else {
            account.problem.clone().filter(|_| !settings.has_own_server())
        };
        let (undecided, tasks) = board::undecided_and_waiting(home).await;
        Self {
            has_question: services.questions.current().is_some(),
            has_proposal: watch.view().is_some_and(|night| night.offer.is_some()),
            obstacle,
            is_cut_off: is_list_cut_off(services, &home.scene.project)
                || night == Some(Stage::Stopped(Stop::ChatClosed)),
            night,
            undecided,
            tasks,
        }
    }

    fn waiting(&self) -> String {
        let mut waiting = Vec::new();
        if self.has_question || self.has_proposal {
            waiting.push("a question to you".to_owned());
        }
        if self.is_cut_off {
            waiting.push("work that was cut off".to_owned());
        }
        if self.undecided > 0 {
            waiting.push(format!("{} to keep or drop", count(self.undecided, "result")));
        }
        if self.tasks > 0 {
            waiting.push(format!("{} on the list", count(self.tasks, "task")));
        }
        if waiting.is_empty() { "nothing".to_owned() } else { waiting.join(", ") }
    }

    fn next_step(&self) -> &str {
        if self.has_question {
            return "/nightshift allow or /nightshift deny answers the question.";
        }
        if self.has_proposal {
            return "/nightshift allow night accepts what bedtime has proposed.";
        }
        if let Some(obstacle) = &self.obstacle {
            return obstacle;
        }
        match self.night {
            _ if self.is_cut_off => "/nightshift resume now takes the work up.",
            Some(Stage::Open) if self.tasks == 0 => "Type the night's task, and leave this window open.",
            Some(Stage::Interrupted) => "Send a message to go on, or type /nightshift bedtime off.",
            Some(stage) if !stage.is_over() => "Leave this window open. /nightshift bedtime off ends the night.",
            _ if self.undecided > 0 => "/nightshift morning shows what was done, to keep or drop.",
            _ if self.tasks > 0 => "/nightshift bedtime starts the list.",
            _ => "/nightshift bedtime <task> before you leave, or /nightshift help.",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_step_is_the_most_pressing_one() {
        type Change = fn(&mut Standing);
        let steps: [(Change, &str); 8] = [
            (|_| {}, "bedtime <task>"),
            (|it| it.tasks = 2, "starts the list"),
            (|it| it.undecided = 1, "morning"),
            (|it| it.night = Some(Stage::Working), "Leave this window open"),
            (|it| it.is_cut_off = true, "resume now"),
            (|it| it.obstacle = Some("Run `codex login`.".into()), "codex login"),
            (|it| it.has_proposal = true, "allow night"),
            (|it| it.has_question = true, "deny"),
        ];
        let mut standing = Standing::default();
        for (change, expected) in steps {
            change(&mut standing);
            assert!(standing.next_step().contains(expected), "{}", standing.next_step());
        }
        assert_eq!(
            standing.waiting(),
            "a question to you, work that was cut off, 1 result to keep or drop, 2 tasks on the list"
        );
    }
}
