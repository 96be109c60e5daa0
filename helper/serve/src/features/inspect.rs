//! The commands that only look: `notes`, `preview` and `open`.

use anyhow::Context;
use handoff::Transcript;
use handoff::replay::Replay;
use handoff::text::{count, len};

use crate::request::Exchange;
use crate::run::briefing::Briefing;
use crate::run::wiring::{self, Wired};
use crate::run::{Prepared, Purpose, Task};
use crate::wording::who;

pub(super) async fn preview(exchange: &Exchange, prompt: &str) -> anyhow::Result<String> {
    let mut transcript = Transcript::clone(exchange.transcript()?);
    transcript.push_prompt(if prompt.is_empty() { "(your next message)" } else { prompt });
    let task = Task::new(exchange, Purpose::Cover, transcript.into());
    let (run, instructions) = wiring::preview(task, exchange.settings()?).await?;
    let briefing = Briefing::new(&run, handoff::ledger::TurnId::default(), &|text| exchange.hide(text));
    let who = who(run.fallback.as_ref());
    let (mut history, prompt) = briefing.messages(&run, run.abilities.takes_history);
    if run.abilities.takes_history && briefing.thread.is_none() {
        history.insert(0, standin::Message { role: "developer".into(), text: instructions });
    }
    let size = len(&prompt) + history.iter().map(|message| len(&message.text)).sum::<usize>();
    let text: String = history.iter().map(|message| format!("── {} ──\n{}\n\n", message.role, message.text)).collect();
    let tools: String =
        run.tools().iter().map(|tool| format!("\n── tool {} ──\n{}\n", tool.name, tool.description)).collect();
    let place = exchange
        .show(&format!("What {who} would be sent"), "preview.txt", &format!("{text}── user ──\n{prompt}\n{tools}"))
        .await;
    let thread = if briefing.thread.is_some() { "its thread, which has the rest already" } else { "a new thread" };
    Ok(format!("{who} would get {} ({size} characters) on {thread}. {place}", count(history.len() + 1, "message")))
}

/// The command has the whole permission profile in it, which is too long to copy from a screen.
pub(super) async fn open(exchange: &Exchange) -> anyhow::Result<String> {
    let services = &exchange.services;
    let task = Task::new(exchange, Purpose::Terminal, exchange.transcript()?.clone());
    let wired = Wired::new(task, exchange.settings()?, false).await?;
    let run = &wired.run;
    let mut setup = codex::Setup { instructions: None, ..wired.setup()? };
    // The user is at Codex's own terminal, where all of its tools work.
    setup.config.shift_remove("model_catalog_json");
    let thread = exchange.record.read(|stored| stored.thread.clone());
    let thread =
        thread.context("Codex has no thread for this chat yet. Send it a message first, with /codex <prompt>.")?;
    let _idle = (exchange.record.idle().await?, exchange.record.thread_lock.lock().await);
    let thread = if thread.make.is_empty() { thread.id } else { copy_of_chat(run, &setup).await? };
    let program = services.engines.codex(&run.settings).await?.program;
    services.engines.release(&thread).await;

    let home = format!("CODEX_HOME={}", services.environment.codex_home.display());
    let words = ["exec".into(), "env".into(), home, program.to_string_lossy().into(), "resume".into(), thread.clone()];
    let words: Vec<String> = words.into_iter().chain(setup.flags()).collect();
    let script = exchange.record.folder.join("open.sh");
    store::write(&script, format!("{}\n", shlex::try_join(words.iter().map(String::as_str))?).as_bytes())?;
    let script = script.to_string_lossy();
    Ok(format!(
        "Run this in another terminal. It starts `codex resume {thread}` with this chat's permissions.\n\nsh {}",
        shlex::try_quote(&script)?
    ))
}

/// A new thread that has been told the chat. The chat's own has tools, or a provider, that Codex's terminal would lack.
async fn copy_of_chat(run: &Prepared, setup: &codex::Setup) -> anyhow::Result<String> {
    let situation = &run.situation;
    let mut transcript = Transcript::clone(&run.transcript);
    transcript.push_prompt("");
    let replay = Replay::full(
        &transcript,
        &situation.record.read(|stored| stored.keepsakes.clone()),
        run.settings.replay,
        &|text| situation.hide(text),
    );
    let history: Vec<_> =
        replay.history.into_iter().map(|it| standin::Message { role: it.role.to_string(), text: it.text }).collect();
    let server = situation.services.engines.server(&run.settings, &situation.scene.project).await?;
    Ok(server.store_thread(&codex::Setup { ephemeral: false, ..setup.clone() }, &history).await?)
}

pub(super) fn notes(exchange: &Exchange) -> anyhow::Result<String> {
    let transcript = exchange.transcript()?;
    let (heading, note) = match (exchange.note()?, exchange.record.read(|stored| stored.ledger.last_note(transcript))) {
        (Some(note), _) => ("Claude gets this with its next prompt:", note),
        (None, Some(note)) => ("Claude has been told:", note),
        (None, None) => return Ok("There is no note: Claude has heard of all that was done in its place.".into()),
    };
    let body = note.lines().filter(|line| !line.starts_with('<'));
    Ok(std::iter::once(heading).chain(body).collect::<Vec<_>>().join("\n"))
}
