//! Claude's own calls while a night is open: their record, and their dialogs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use handoff::ledger::{Declined, Exit};
use handoff::text::clip;
use handoff::tools::{command_of, delegates, edited_file, exit_code_in, may_write, path_of, question_of};
use protocol::{ClaudesCall, Event, Place};
use record::{Action, ClaudesCalls, Reach};
use sandbox::relative;

use crate::policy::writes::Writes;
use crate::request::{Exchange, Situation};
use crate::run::status::exit_of;
use crate::services::Occasion;
use crate::wording::{dialog_byline, request_for, unanswered};

/// In milliseconds. While a longer command runs, a person may change files too.
const SHORT_COMMAND: f64 = 2_000.0;
/// In nanoseconds: the mod's clock is cut to milliseconds.
const ROUNDING: i64 = 1_000_000;

/// Calls the user, and replies with how long the dialog may wait. With nobody to ask, the host declines by itself.
pub(crate) async fn answer_dialog(exchange: &Exchange, tool: &str) {
    let services = &exchange.services;
    let can_be_answered = exchange.scene.attended || services.host.has("--permission-prompt-tool");
    if exchange.record.open_night().is_none() || !can_be_answered {
        return;
    }
    let timeout = exchange.settings_for_claude().approval_timeout;
    let request = request_for(tool);
    services.notify(Occasion::Question, &format!("Claude asks {request}, and waits {} s for you.", timeout.as_secs()));
    let timeout_ms = timeout.as_millis().try_into().unwrap_or(u32::MAX);
    let refusal = format!("{} The user is away, and this is not their answer.", unanswered(timeout));
    exchange.reply.send(Event::Patience { timeout_ms, refusal, byline: dialog_byline("Claude", &request) }).await;
}

/// Puts `calls` on record, and takes a checkpoint for them and for the call that comes `next`.
pub(crate) async fn note_calls(situation: &Situation, calls: &[ClaudesCall], next: Option<&Place>) {
    let Situation { services, record, .. } = situation;
    if record.open_night().is_none() {
        return;
    }
    let mut by_folder = BTreeMap::<PathBuf, ClaudesCalls>::new();
    for call in calls {
        let folder = folder_of(&call.place);
        add(situation, call, folder, by_folder.entry(folder.to_owned()).or_default()).await;
    }
    if let Some(next) = next {
        by_folder.entry(folder_of(next).to_owned()).or_default();
    }
    let check = situation.check(&situation.settings_for_claude()).map(|check| record.mask(&check));
    for (folder, calls) in by_folder {
        let scope = record.last_watched(&services.environment, &folder).scope;
        record.note_claudes_calls(&folder, &scope, check.clone(), calls).await;
    }
}

/// A subagent may have a worktree of its own.
fn folder_of(place: &Place) -> &Path {
    let is_worktree = place.is_subagents && place.shell_folder.join(".git").is_file();
    if is_worktree { &place.shell_folder } else { &place.project }
}

async fn add(situation: &Situation, call: &ClaudesCall, folder: &Path, calls: &mut ClaudesCalls) {
    let masked = |text: &str| situation.record.mask(&clip(text, 4_000));
    let command = command_of(&call.tool, &call.input);
    let exit_code = call.result.as_ref().filter(|result| result.failed).and_then(|result| exit_code_in(&result.text));
    let has_failed = call.result.as_ref().is_some_and(|result| result.failed);
    let had_nobody_to_ask = call.was_asked && !situation.scene.attended && has_failed && exit_code.is_none();
    if call.was_unanswered || had_nobody_to_ask {
        let (what, remedy) = unanswered_words(call, folder);
        calls.declined.push(Declined { what: masked(&what), remedy: remedy.to_owned(), is_unanswered: true });
        return;
    }
    if let Some((command, result)) = command.zip(call.result.as_ref()).filter(|(_, result)| !result.goes_on) {
        let code = if result.failed { exit_code } else { Some(result.is_excused.into()) };
        let exit: Option<Exit> = code.map(|code| exit_of(command, code));
        calls.commands.extend(exit.map(|exit| (masked(command), exit)));
    }
    if may_write(&call.tool) && !delegates(&call.tool) {
        calls.claims.extend(action(situation, call, folder).await.claims());
    }
}

fn unanswered_words(call: &ClaudesCall, folder: &Path) -> (String, &'static str) {
    const ASKED: &str = "Claude asked, and nobody answered.";
    if let Some(question) = question_of(&call.input) {
        return (question, ASKED);
    }
    let what = match (command_of(&call.tool, &call.input), path_of(&call.input)) {
        (Some(command), _) => command.to_owned(),
        (None, Some(path)) => format!("{} {}", call.tool, relative(Path::new(path), folder)),
        (None, None) if call.tool == "ExitPlanMode" => return ("Its plan".to_owned(), ASKED),
        (None, None) => call.tool.clone(),
    };
    (what, "Claude asked, and nobody answered. An allow rule in /permissions may let it through.")
}

async fn action(situation: &Situation, call: &ClaudesCall, folder: &Path) -> Action {
    let nanoseconds = |milliseconds: f64| (milliseconds as i64).saturating_mul(ROUNDING);
    let command = command_of(&call.tool, &call.input);
    let writes = Writes::of(&call.tool, &call.input, &call.place.shell_folder);
    let reach = match edited_file(&call.tool, &call.input) {
        Some(file) => Reach::File(sandbox::resolved(&folder.join(file))),
        None if writes.is_all => Reach::Named,
        None => Reach::Anything,
    };
    let mut action = Action::new("", Default::default(), folder, reach);
    action.began = nanoseconds(call.began);
    action.ended = Some(nanoseconds(call.ended).saturating_add(ROUNDING));
    action.goes_on = call.result.as_ref().is_some_and(|result| result.goes_on)
        || command.is_some_and(|command| shell::Script::read(command).has_background);
    if command.is_some() {
        action.named = writes.named;
    }
    if call.was_asked || was_someone_typing(situation, call, folder).await {
        action.attended_at = action.ended;
    }
    action
}

async fn was_someone_typing(situation: &Situation, call: &ClaudesCall, folder: &Path) -> bool {
    if call.ended - call.began < SHORT_COMMAND {
        return false;
    }
    let host = situation.services.host.clone();
    let project = sandbox::resolved(folder);
    let since = UNIX_EPOCH + Duration::from_millis((call.began + SHORT_COMMAND / 2.0) as u64);
    tokio::task::spawn_blocking(move || host.last_input(&project, since)).await.is_ok_and(|input| input.is_some())
}
