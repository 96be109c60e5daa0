//! Opens the night, and says on one screen what it has and what it lacks.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use config::{Grant, Settings};
use handoff::limit::Mode;
use handoff::report::{paragraph, section};
use handoff::text::{line, list_up_to};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use jobs::Job;
use machines::night::Input;
use protocol::CheckedCall;

use super::arguments::Wish;
use super::obstacles::{self, SHOWN};
use super::outlook::Outlook;
use super::project::{self, FoundCheck};
use crate::features::queue::{self, TASK_WAITS};
use crate::night::{NightWatch, Offer, Wanted};
use crate::policy::grants;
use crate::policy::verdicts::Verdicts;
use crate::request::{Exchange, Situation};
use crate::services::Services;
use crate::wording::when;

const SUGGESTED: &str = "bedtime";
const SUGGESTED_FOR: Duration = Duration::from_secs(600);
/// How many tasks of the list are named.
const TASKS_SHOWN: usize = 4;

/// Has the strip suggest it, once in a chat.
pub(crate) fn suggest(situation: &Situation) {
    let is_first = situation.scene.attended && !situation.record.read(|stored| stored.told.contains(SUGGESTED));
    if is_first && situation.settings().is_ok_and(|settings| settings.mode == Mode::Auto) {
        situation.record.update(|stored| stored.told.insert(SUGGESTED.into()));
        *situation.services.suggests_bedtime.lock() = Some(Instant::now() + SUGGESTED_FOR);
    }
}

pub(crate) async fn bedtime(
    exchange: &Exchange,
    night: &NightWatch,
    typed: &str,
    checked: &[CheckedCall],
) -> anyhow::Result<()> {
    let Wish::Open { until, task, file } = Wish::read(typed, Timestamp::now(), &TimeZone::system())? else {
        ensure!(exchange.record.open_night().is_some(), "No night is open. /nightshift bedtime opens one.");
        let rest = if night.has_list() {
            "The list has stopped, and /nightshift resume now goes on with it."
        } else {
            "Whatever is running goes on, and Esc stops it."
        };
        night.send(Input::UserEnded);
        exchange.reply.result(format!("The night is over. {rest}")).await;
        return Ok(());
    };
    let services = &exchange.services;
    let home = exchange.at_home();
    ensure!(
        task.is_none() || home.scene.project == exchange.scene.project,
        "This chat is in a task of the list. To add another, type /nightshift queue <task>"
    );
    let list = file.map(|file| queue::read_file(&home, file)).transpose()?;
    let settings = exchange.settings_for_claude();
    let check = exchange.check(&settings);
    let found = project::check_of(exchange.folder()).filter(|_| check.is_none());
    let mut verdicts = Verdicts::new(checked);
    let likely_check = check.as_deref().or(found.as_ref().map(|found| &*found.command));
    let outlook = Outlook::of(exchange, likely_check, &mut verdicts).await?;
    if let Some(needed) = verdicts.still_needed() {
        exchange.reply.send(needed).await;
        return Ok(());
    }

    *services.suggests_bedtime.lock() = None;
    exchange.record.update(|stored| stored.told.insert(SUGGESTED.into()));
    queue::note_what_is_watched(exchange)?;
    let left_out = if let Some(list) = &list { queue::add_all(&home, list).await? } else { Vec::new() };
    let tasks = queue::waiting(&home).await;
    let notify = desktop_notifier(services).filter(|_| settings.notify.is_empty());
    let mut lines = Vec::from_iter(section("Task", Vec::from_iter(task.map(|task| line(task, 120)))));
    lines.extend(section("List", [list_lines(&tasks), left_out].concat()));
    lines.extend(section("Check", vec![check_line(check, found.as_ref())]));
    lines.extend(section("Allow", grant_lines(exchange, &settings, &outlook.grants())));
    lines.extend(section("Calls", vec![call_line(services, &settings, notify.is_some())]));
    for (name, items) in problems(exchange, &settings, &outlook).await {
        lines.extend(section(name, items));
    }

    let offer = Offer::new(found.map(|found| found.command), outlook.grants(), notify);
    let has_key = offer.is_some() && exchange.scene.attended;
    if has_key {
        lines.push("Press 1 to accept what is proposed, or type /nightshift allow night".into());
    } else if offer.is_some() {
        lines.push("To accept what is proposed:\n/nightshift allow night".into());
    }
    let delay = if has_key { TASK_WAITS } else { Duration::ZERO };
    night.open(&exchange.record, until, task, delay);
    night.make_offer(offer);
    let mut start = Start { has_task: task.is_some(), has_list: !tasks.is_empty(), has_key };
    if start.has_list
        && let Err(error) = night.take_list(&home, Wanted::AllTasks, delay).await
    {
        start.has_list = false;
        lines.splice(..0, section("Not begun", vec![error.to_string()]));
    }
    let until = exchange.record.open_night().and_then(|night| night.until);
    exchange.reply.result(format!("{}\n{}", paragraph(&start.describe(until)), lines.join("\n"))).await;
    Ok(())
}

/// What the night begins with.
struct Start {
    has_task: bool,
    has_list: bool,
    has_key: bool,
}

impl Start {
    fn describe(&self, until: Option<Timestamp>) -> String {
        let time =
            if self.has_key { format!("at your key, or in {} seconds", TASK_WAITS.as_secs()) } else { "now".into() };
        let start = match (self.has_task, self.has_list) {
            (true, true) => format!("The task starts {time}, and the list after it."),
            (true, false) => format!("The task starts {time}."),
            (false, true) => format!("The list starts {time}, if this chat has no work of its own."),
            (false, false) => "It looks after whatever runs in this chat.".to_owned(),
        };
        let end = until.map(|until| format!(" Nothing new starts after {}.", when(until))).unwrap_or_default();
        format!("The night is open. {start}{end}")
    }
}

fn list_lines(tasks: &[Job]) -> Vec<String> {
    let named = tasks.iter().take(TASKS_SHOWN).map(|task| format!("{} {}", task.name(), line(&task.title, 58)));
    let mut lines: Vec<_> = named.collect();
    if tasks.len() > TASKS_SHOWN {
        lines.push(format!("and {} more, in /nightshift queue", tasks.len() - TASKS_SHOWN));
    }
    if !tasks.is_empty() {
        lines.push("Each gets a chat and a worktree. This chat comes back after them.".to_owned());
    }
    lines
}

fn check_line(check: Option<String>, found: Option<&FoundCheck>) -> String {
    match (check, found) {
        (Some(check), _) => check,
        (None, Some(FoundCheck { command, file })) => format!("Proposed: {command}, going by {file}"),
        (None, None) => "None was found. Name it: /nightshift verify <command>".to_owned(),
    }
}

fn grant_lines(situation: &Situation, settings: &Settings, proposed: &[Grant]) -> Vec<String> {
    let granted = list_up_to(usize::MAX, grants::names(&situation.record, settings));
    let mut lines = Vec::from_iter(granted);
    for grant in proposed {
        let what = match grant {
            Grant::Commits => "commit".to_owned(),
            Grant::Network => "reach the whole network".to_owned(),
            Grant::Place(place) => format!("reach {}", place.described()),
            Grant::Mcp(server) => format!("use {server}, and read what it returns"),
            Grant::Outages => "cover when Claude is down".to_owned(),
        };
        lines.push(format!("Proposed: a stand-in may {what}"));
    }
    lines
}

fn call_line(services: &Services, settings: &Settings, is_proposed: bool) -> String {
    let file = &services.environment.settings;
    let file = file.strip_prefix(&services.environment.home).map_or(file.clone(), |rest| Path::new("~").join(rest));
    let phone = format!("For your phone, add notify = [\"program\"] to {}", file.display());
    match settings.notify.first() {
        Some(program) => format!("Through {program}. /nightshift notify test tries it."),
        None if is_proposed => format!("Proposed: a notification on this desktop. {phone}"),
        None => format!("Only by Claude Code's own notification. {phone}"),
    }
}

/// The line reaches each of these as a variable, so that it stays text.
fn desktop_notifier(services: &Services) -> Option<Vec<String>> {
    let environment = &services.environment;
    let has = |program: &str| which::which_in(program, Some(&environment.path), "/").is_ok();
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| environment.variables.get(name).is_some());
    let words = if has("osascript") {
        ["osascript", "-e", r#"display notification (system attribute "NIGHTSHIFT_LINE") with title "Nightshift""#]
    } else if has("notify-send") && has_desktop {
        ["sh", "-c", r#"notify-send -- Nightshift "$NIGHTSHIFT_LINE""#]
    } else {
        return None;
    };
    Some(words.map(String::from).into())
}

async fn problems(situation: &Situation, settings: &Settings, outlook: &Outlook) -> Vec<(&'static str, Vec<String>)> {
    let services = &situation.services;
    let stand_ins = async {
        match situation.settings() {
            Ok(settings) => obstacles::sources(services, &situation.scene.project, &settings).await,
            Err(error) => vec![format!("None. {error}")],
        }
    };
    let (stand_ins, undo, sleep) =
        tokio::join!(stand_ins, obstacles::of_undo(situation), obstacles::of_machine(services, settings));
    let named = |names: Vec<String>, text: &str| list_up_to(SHOWN, names).map(|names| text.replace("{}", &names));
    let ask_rules = situation.known().map(|known| known.context.settings.ask_rules()).unwrap_or_default();
    let ask_rules = named(ask_rules.into_iter().map(|it| it.rule).collect(), "These always ask: {}. See /permissions.");
    let of_claude = named(
        outlook.asked_of_claude.clone(),
        "Claude would be asked about, and so declined: {}. Allow rules in /permissions or auto mode prevent that.",
    );
    let withheld = named(outlook.withheld.iter().cloned().collect(), "{}, until /nightshift allow mcp <server>");
    let mut asked = outlook.asked.clone();
    if asked.len() > SHOWN {
        let more = asked.split_off(SHOWN).len();
        asked.push(format!("and {more} more"));
    }
    vec![
        ("Stand-in", stand_ins),
        ("Mode", obstacles::of_mode(situation).into_iter().chain(of_claude).collect()),
        ("Asked", asked),
        ("Rules", Vec::from_iter(ask_rules)),
        ("Network", Vec::from_iter(outlook.no_network.clone())),
        ("Withheld", Vec::from_iter(withheld)),
        ("Undo", undo),
        ("Sleep", Vec::from_iter(sleep)),
    ]
}
