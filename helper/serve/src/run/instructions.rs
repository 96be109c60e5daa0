//! What Codex is told of its part, and what Claude's system prompt held beyond Claude Code's own words.

use handoff::ledger::{Outcome, Turn, TurnId};
use handoff::replay;
use handoff::text::clip;
use machines::Restart;
use machines::run::STATUS_ORDERS;
use standin::Flaw;

use super::purpose::Purpose;
use super::task::Prepared;

const COVER: &str = "standing in for Claude in the user's Claude Code chat. The chat so far follows. \
    Claude wrote the assistant's messages, and lines that start with [tool …] record its tool calls. Carry on as the \
    same assistant, and do not write such lines yourself. Claude will be told what you did. \
    Where something is marked as left out, the chat_history tool can search and read the whole chat.";
const SUBAGENT: &str = "standing in for a subagent of Claude Code's. Its task and its work so far follow; \
    lines that start with [tool …] record its tool calls. Do not write such lines yourself. Finish the task. Unless you \
    are told to report in another way, your last message is your report to the agent that started you.";
const BRIEF: &str = "doing a task that Claude, in the user's Claude Code chat, has handed to you. Lines that start \
    with [tool …] record your tool calls so far. Do not write such lines yourself. Your last message goes back to Claude.";
const JOB: &str = "You have a task to do in the background, with nobody to ask. The user's chat with Claude may come \
    first, as context. Lines that start with [tool …] record tool calls. Do not write such lines yourself.";
const IN_A_COPY: &str = "That is a copy of the project, which lacks the files that Git ignores. Use paths in the copy. \
    Your changes come back as a patch. End with a short report.";
const TEXT: &str = "A chat between the user and a coding assistant follows. Use no tools.";
const HOST_TOOLS: &str = "You act through Claude Code's tools, under the user's own rules. What their descriptions say of \
    Claude holds for you. Give them whole paths. A command that no rule allows may run in a sandbox. Keep the to-do \
    list true, if there is one.";
const DECLINED: &str = "The user may be asleep: if something is declined, do not work around it. Do what else can be \
    done, and say what was left.";
const PLACEHOLDERS: &str = "A word that starts with MASKED_SECRET_ stands for a real key, token or password, which is \
    there in full and is only hidden from you.";
const RESTORED: &str = "Copy it whole into a file that has that secret, or that Git ignores: the real one is put back. \
    Anywhere else, and in a command, name its variable instead.";
const NOT_RESTORED: &str = "Never write or run it. Where you need the secret, take it from its source.";
const RETRIED: &str =
    "Your last request did not get through. Carry on from where you were, and repeat nothing that is done.";
const PLAN_MODE: &str = "The chat is in plan mode. Change nothing. Work out a plan, and present it with ExitPlanMode. \
    Once the user has approved it, carry it out.";
/// What every request's system prompt opens with.
const PREAMBLES: &[&str] = &["x-anthropic-billing-header", "You are Claude Code", "You are a Claude agent"];
const MAX_QUOTED: usize = 60_000;

/// What holds for the whole of a thread, however often that is compacted.
pub(super) fn standing(run: &Prepared) -> String {
    let part = part_of(run);
    if run.asks_status() { format!("{part}\n\n{STATUS_ORDERS}") } else { part }
}

fn part_of(run: &Prepared) -> String {
    let (you_are, name) =
        if run.abilities.has_own_tools { ("You are Codex,", "You are Codex. ") } else { ("You are", "") };
    let placeholders = if run.catalog.is_some() { RESTORED } else { NOT_RESTORED };
    let part = match run.purpose {
        Purpose::Cover | Purpose::Terminal => COVER,
        Purpose::Subagent(_) => SUBAGENT,
        Purpose::Brief(_) => BRIEF,
        Purpose::Job(_) | Purpose::Review(_) | Purpose::Workspace => {
            let place = if run.purpose.copy().is_some() { IN_A_COPY } else { "You can only read." };
            let folder = run.situation.folder().display();
            return format!("{name}{JOB} You work in {folder}. {place}\n\n{PLACEHOLDERS} {placeholders}");
        }
        Purpose::Text(_) => return format!("{name}{TEXT} {PLACEHOLDERS}"),
    };
    let mut parts = vec![format!("{you_are} {part}")];
    if run.catalog.is_some() {
        let folder = run.situation.folder().display();
        let system = std::env::consts::OS;
        parts.push(format!(
            "{HOST_TOOLS} The chat's folder is {folder}, on {system}. Today is {}.",
            jiff::ZonedDateTime::now().date()
        ));
    }
    if run.catalog.is_some() && run.abilities.has_own_tools && !run.has_small_context() {
        parts.push(crate::tools::habits::USUAL_TOOLS.to_owned());
    }
    parts.extend([DECLINED.to_owned(), format!("{PLACEHOLDERS} {placeholders}")]);
    parts.extend(run.grants());
    let has_room = run.settings.replay.context == replay::Context::Full && !run.has_small_context();
    let quoted = [
        ("Claude's system prompt held this. It holds for you", system_prompt(run, has_room)),
        (replay::INSTRUCTIONS_HEADING, run.transcript.instructions.join("\n\n")),
        (replay::BACKGROUND_HEADING, if has_room { run.transcript.background.join("\n\n") } else { String::new() }),
    ];
    for (heading, text) in quoted.iter().filter(|(_, text)| !text.is_empty()) {
        parts.push(format!("{heading}:\n{}", clip(&run.situation.hide(text), MAX_QUOTED)));
    }
    parts.join("\n\n")
}

/// What Claude Code has to say now, and does not stand in the chat.
pub(super) fn news(run: &Prepared, id: TurnId) -> Vec<String> {
    let mode = &run.situation.scene.permission_mode;
    let wrap_up = "Claude stopped early because of its own usage limit, which does not apply to you. Carry on with the \
        user's request, beginning with what Claude's last message lists as left to do.";
    let news = [
        (
            run.assignment.restart == Some(Restart::Mode),
            format!("The user has changed the permission mode to `{mode}`."),
        ),
        (run.assignment.restart == Some(Restart::Retry), RETRIED.to_owned()),
        (
            run.assignment.restart == Some(Restart::Folder),
            format!("The chat now works in {}. Use paths in that folder.", run.situation.folder().display()),
        ),
        (run.assignment.after_wrap_up, wrap_up.to_owned()),
        (
            mode == "plan" && run.catalog.as_ref().is_some_and(|catalog| catalog.has("ExitPlanMode")),
            PLAN_MODE.to_owned(),
        ),
    ];
    let news = news.into_iter().filter_map(|(holds, text)| holds.then_some(text));
    let advice = run.assignment.flaws.iter().map(|flaw| advice_after(*flaw).to_owned());
    news.chain(advice).chain(run.permit.limits.clone()).chain(unseen_work(run, id)).collect()
}

fn advice_after(flaw: Flaw) -> &'static str {
    match flaw {
        Flaw::Image => "Your provider has refused an image or a PDF. Do not open that one again, and go on without it.",
        Flaw::Content => {
            "Your provider has stopped your last request for its content, so the tools' results are left out. Do not \
             fetch or write what caused that again. Do what else can be done, and say what was left."
        }
        Flaw::Loop => {
            "You were stopped, since you were repeating yourself and getting no further. Take another way, in small \
             steps. If there is none, say what is in the way."
        }
    }
}

/// What earlier runs for this request did with Codex's own tools, for a new thread. A subagent's conversation has no
/// rows to show that, and a crash can lose the main chat's last.
fn unseen_work(run: &Prepared, id: TurnId) -> Option<String> {
    if !run.has_own_tools() || !run.purpose.is_in_host() || run.thread().is_some() {
        return None;
    }
    let done: Vec<_> = run.situation.record.read(|stored| {
        let of = |turn: &Turn| {
            let commands = turn.commands.iter().map(|ran| format!("- ran `{}` ({})", ran.command, ran.result));
            let files = turn.changes.files.iter().map(|file| format!("- {} {}", file.kind, file.path));
            let doubted = turn.changes.doubted.iter().map(|file| format!("- perhaps {} {}", file.kind, file.path));
            commands.chain(files).chain(doubted).collect::<Vec<_>>()
        };
        stored
            .ledger
            .before(id)
            .filter(|turn| turn.outcome != Outcome::Finished && !turn.undo.undone)
            .flat_map(of)
            .collect()
    });
    (!done.is_empty()).then(|| format!("You were cut off, and had done this. Do not repeat it:\n{}", done.join("\n")))
}

/// A subagent's own instructions; or for the main chat its memory, and whatever the user has added.
fn system_prompt(run: &Prepared, with_memory: bool) -> String {
    let (Ok(known), host) = (run.situation.known(), &run.situation.services.host) else { return String::new() };
    let is_kept = |id: &str| id == "output_style" || (id == "memory" && with_memory);
    let sections = &known.context.prompt_sections;
    let Some(request) = &known.context.model_request else {
        let file = |flag| store::read_text(host.value_of(flag)?.as_ref()).ok();
        let given = ["--system-prompt", "--append-system-prompt"].map(|flag| host.value_of(flag).map(str::to_owned));
        let given =
            given.into_iter().chain(["--system-prompt-file", "--append-system-prompt-file"].map(file)).flatten();
        let kept = sections.iter().filter(|section| is_kept(&section.id)).map(|section| section.text.clone());
        return kept.chain(given).filter(|_| run.purpose == Purpose::Cover).collect::<Vec<_>>().join("\n\n");
    };
    let is_preamble = |block: &&String| block.len() < 300 && PREAMBLES.iter().any(|opening| block.starts_with(opening));
    let whole = request.system.iter().filter(|block| !is_preamble(block)).cloned().collect::<Vec<_>>().join("\n\n");
    let hosts_own = sections.iter().filter(|section| !is_kept(&section.id) && !section.text.trim().is_empty());
    let rest = hosts_own.fold(whole, |rest, section| rest.replacen(section.text.trim(), "", 1));
    rest.split("\n\n")
        .map(|paragraph| paragraph.trim_matches('\n'))
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
}
