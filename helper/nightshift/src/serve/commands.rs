//! `/nightshift` and `/codex`. None of them needs Claude.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use codex::UserConfig;
use handoff::Transcript;
use handoff::limit::Mode;
use handoff::text::{clip, count, len, line, printable};
use jiff::Timestamp;

use super::Serve;
use super::briefing::Briefing;
use super::request::Exchange;
use super::run::Job;
use super::view::{length, percent_left, when};
use crate::protocol::{Choice, Event};
use crate::settings::{self, Engine, Tools, choices};

const WORDS: &[&str] = &[
    "status", "auto", "codex", "claude", "model", "effort", "engine", "context", "reserve", "strip", "tools",
    "preview", "notes", "diff", "undo", "open", "allow", "deny", "talk", "mute", "unmute", "end", "work", "review",
    "gate", "jobs", "result", "apply", "cancel",
];
/// The host draws at most 100,000 characters at once.
const PANE: usize = 90_000;

impl Serve {
    pub(super) async fn command(self: &Arc<Self>, exchange: &Exchange, name: &str, args: &str) -> anyhow::Result<()> {
        if name == "codex" {
            return self.ask_codex(exchange, args).await;
        }
        let (word, rest) = first_word(args);
        let output = match word.as_str() {
            "" | "status" => self.status(exchange).await,
            "auto" | "codex" | "claude" => self.choose(exchange, "mode", &word).await?,
            "mode" | "model" | "effort" | "engine" | "context" | "reserve" | "strip" | "tools" | "gate" => {
                self.choose(exchange, &word, rest).await?
            }
            "preview" => self.preview(exchange, rest).await?,
            "talk" | "mute" | "unmute" | "end" | "work" => self.talk(exchange, &word, rest)?,
            "review" => return self.review(exchange, rest).await,
            "jobs" | "result" | "apply" | "cancel" => return self.job_command(exchange, &word, rest).await,
            "notes" => notes(exchange)?,
            "diff" => self.diff(exchange, rest).await?,
            "undo" => return self.undo(exchange).await,
            "open" => self.open(exchange).await?,
            "allow" => self.allow(exchange, &rest.to_lowercase())?,
            "deny" => self.answer(Choice::Deny)?,
            "help" => format!("/nightshift takes: {}. /codex <prompt> has Codex answer one message.", WORDS.join(", ")),
            _ => bail!("`{}` is not a command. {}", line(&word, 40), choices(&word, WORDS)),
        };
        exchange.reply.result(output).await;
        Ok(())
    }

    async fn ask_codex(self: &Arc<Self>, exchange: &Exchange, prompt: &str) -> anyhow::Result<()> {
        ensure!(!prompt.is_empty(), "Say what Codex is to answer: /codex <prompt>");
        ensure!(len(prompt) <= codex::MAX_PROMPT, codex::Error::TooLarge(len(prompt)));
        if let ("--background" | "—background", task) = (&*first_word(prompt).0, first_word(prompt).1) {
            exchange.reply.result(self.start_in_background(exchange, task).await?).await;
            return Ok(());
        }
        let text = handoff::text::as_prompt(prompt.to_owned());
        self.state.lock().turns.ask_codex(&text);
        exchange.reply.send(Event::Submit { text, as_user: true }).await;
        Ok(())
    }

    /// Changes a setting for this chat and for new ones.
    pub(super) async fn choose(&self, exchange: &Exchange, key: &str, value: &str) -> anyhow::Result<String> {
        let mut settings = self.settings().map_err(|error| anyhow!("{error}. Correct that first."))?;
        let value = match key {
            "model" | "effort" if !value.eq_ignore_ascii_case("default") => self.offered(exchange, key, value).await?,
            _ => value.to_lowercase(),
        };
        settings.set(key, &value)?;
        self.state.lock().settings = Some(settings.clone());
        let outcome = match (key, settings.mode) {
            ("mode", Mode::Auto) => "Claude answers, and Codex covers at its limit.".to_owned(),
            ("mode", Mode::Codex) => "Codex answers from now on.".to_owned(),
            ("mode", Mode::Claude) => "Claude answers from now on, and Codex does not cover.".to_owned(),
            ("tools", _) => self.tools_moved(settings.tools),
            _ => format!("The {key} is now {value}."),
        };
        Ok(match settings::save(&self.machine.settings, key, &value) {
            Ok(()) => outcome,
            Err(error) => format!(
                "{outcome} This holds for this chat only, since {} cannot be saved: {error}",
                self.machine.settings.display()
            ),
        })
    }

    fn tools_moved(&self, tools: Tools) -> String {
        let asking = match tools {
            Tools::Claude => return "Claude has its own browser and desktop tools.".into(),
            Tools::Codex => "You are asked before a step changes anything.",
            Tools::Auto => "You are not asked before its steps.",
        };
        let has_desktop = UserConfig::read(&self.machine.codex_home).is_ok_and(|config| config.has_desktop_tool());
        let desktop = if has_desktop {
            ""
        } else {
            " This Codex has no tool for desktop apps, so neither agent can use them now."
        };
        format!("Codex takes browser work, desktop apps, images and documents. {asking}{desktop}")
    }

    /// The model or effort that `typed` names, as Codex spells it.
    async fn offered(&self, exchange: &Exchange, key: &str, typed: &str) -> anyhow::Result<String> {
        let settings = self.settings_in(&exchange.scene)?;
        let account = self.account(&exchange.scene).await;
        if key == "model" && account.has_custom_provider && !typed.is_empty() {
            return Ok(typed.to_owned());
        }
        ensure!(
            !account.models.is_empty(),
            account.problem.unwrap_or("Codex lists no models. Run `nightshift doctor`.".into())
        );
        let mut valid: Vec<&str> = match (key, account.model(account.resolve(&settings).0.as_deref())) {
            ("model", _) => account
                .models
                .iter()
                .filter(|model| !model.hidden || model.id.eq_ignore_ascii_case(typed))
                .map(|model| &*model.id)
                .collect(),
            (_, model) => {
                model.or(account.models.first()).iter().flat_map(|model| &model.efforts).map(String::as_str).collect()
            }
        };
        valid.push("default");
        ensure!(!typed.is_empty(), "Name the {key}. {}", choices("", &valid));
        let found = valid.iter().find(|word| word.eq_ignore_ascii_case(typed)).map(|word| word.to_string());
        found.with_context(|| format!("Codex has no {key} `{}`. {}", line(typed, 40), choices(typed, &valid)))
    }

    async fn status(&self, exchange: &Exchange) -> String {
        let account = self.account(&exchange.scene).await;
        let settings = match self.settings_in(&exchange.scene) {
            Ok(settings) => settings,
            Err(error) => return format!("Claude answers. {error}"),
        };
        let state = self.state.lock();
        let mut lines = vec![format!("Answering: {} (mode {})", state.strip(&settings).status, settings.mode)];
        lines.extend(state.limit.as_ref().map(|limit| {
            format!(
                "Claude: at its {}{}",
                limit.name,
                limit.resets_at.map(|reset| format!(" until {}", when(reset))).unwrap_or_default()
            )
        }));
        let (model, effort) = account.resolve(&settings);
        let or_unknown = |name: Option<String>| name.unwrap_or("unknown".into());
        lines.push(format!(
            "Codex: model {}, effort {}, engine {}",
            or_unknown(model),
            or_unknown(effort),
            settings.engine
        ));
        let usage = account.usage.unwrap_or_default();
        let windows = usage.current(Timestamp::now().as_second()).map(|window| {
            let reset = window.resets_at.and_then(|reset| Timestamp::from_second(reset).ok());
            format!(
                "{} {}% left{}",
                length(window),
                percent_left(window),
                reset.map(|reset| format!(" (resets {})", when(reset))).unwrap_or_default()
            )
        });
        lines.push(format!("Codex's limits: {}", or_unknown(windows.reduce(|a, b| format!("{a}, {b}")))));
        lines.extend(
            settings.reserve.map(|reserve| format!("Reserve: no takeover once {reserve}% of Codex's week is used")),
        );
        lines.extend(account.problem);
        lines.join("\n")
    }

    async fn preview(&self, exchange: &Exchange, prompt: &str) -> anyhow::Result<String> {
        let mut transcript = Transcript::clone(exchange.transcript()?);
        transcript.push_prompt(if prompt.is_empty() { "(your next message)" } else { prompt });
        let job = Job::new(self, exchange, self.settings_in(&exchange.scene)?, transcript.into()).await?;
        let briefing = Briefing::new(&job, false);
        let (history, prompt) = briefing.messages(job.settings.engine == Engine::Exec);
        let size = len(&prompt) + history.iter().map(|message| len(&message.text)).sum::<usize>();
        let text: String =
            history.iter().map(|message| format!("── {} ──\n{}\n\n", message.role, message.text)).collect();
        let place = self
            .show(exchange, "What Codex would be sent", "preview.txt", &format!("{text}── user ──\n{prompt}\n"))
            .await;
        let thread = if briefing.thread.is_some() { "its thread, which has the rest already" } else { "a new thread" };
        Ok(format!("Codex would get {} ({size} characters) on {thread}. {place}", count(history.len() + 1, "message")))
    }

    /// Puts a long text in a pane and a file, away from Claude's context. Returns where it is.
    pub(super) async fn show(&self, exchange: &Exchange, title: &str, name: &str, text: &str) -> String {
        let is_diff = name.ends_with(".diff") && len(text) <= PANE;
        exchange.reply.send(Event::Pane { title: title.into(), text: printable(&clip(text, PANE)), is_diff }).await;
        let file = exchange.chat.folder.join(name);
        match store::write(&file, text.as_bytes()) {
            Ok(()) => format!("The whole text is in {}", file.display()),
            Err(error) => format!("It cannot be saved to {}: {error}", file.display()),
        }
    }

    /// The command has the whole permission profile in it, which is too long to copy from a screen.
    async fn open(&self, exchange: &Exchange) -> anyhow::Result<String> {
        let settings = self.settings_in(&exchange.scene)?;
        let permit = self.permit(exchange, &settings).await?;
        let thread = exchange.chat.read(|stored| stored.thread.clone());
        let thread =
            thread.context("Codex has no thread for this chat yet. Send it a message first, with /codex <prompt>.")?.id;
        let _idle = exchange.chat.idle().await?;
        let program = self.engines.codex(&settings).await?.program;
        self.engines.release(&thread).await;

        let home = format!("CODEX_HOME={}", self.machine.codex_home.display());
        let words =
            ["exec".into(), "env".into(), home, program.to_string_lossy().into(), "resume".into(), thread.clone()];
        let words: Vec<String> = words.into_iter().chain(permit.setup.flags()).collect();
        let script = exchange.chat.folder.join("open.sh");
        store::write(&script, format!("{}\n", shlex::try_join(words.iter().map(String::as_str))?).as_bytes())?;
        let script = script.to_string_lossy();
        Ok(format!(
            "Run this in another terminal. It starts `codex resume {thread}` with this chat's permissions.\n\nsh {}",
            shlex::try_quote(&script)?
        ))
    }

    fn allow(&self, exchange: &Exchange, what: &str) -> anyhow::Result<String> {
        match what {
            "" => self.answer(Choice::Allow),
            "all" => self.answer(Choice::AllowAll),
            "edits" => {
                exchange.chat.update(|stored| stored.edits_allowed = true);
                Ok("Codex may edit the project's files in this chat, except in plan mode.".into())
            }
            "takeover" => {
                exchange.chat.update(|stored| stored.takeover_allowed = true);
                Ok("Codex may take over this chat.".into())
            }
            _ => bail!("`{}` cannot be allowed. {}", line(what, 40), choices(what, &["all", "edits", "takeover"])),
        }
    }

    fn answer(&self, choice: Choice) -> anyhow::Result<String> {
        ensure!(self.questions.answer(None, choice), "No question is waiting.");
        Ok(if choice == Choice::Deny { "Denied." } else { "Allowed." }.into())
    }
}

fn notes(exchange: &Exchange) -> anyhow::Result<String> {
    let transcript = exchange.transcript()?;
    let (heading, note) = match (exchange.note()?, exchange.chat.read(|stored| stored.ledger.last_note(transcript))) {
        (Some(note), _) => ("Claude gets this with its next prompt:", note),
        (None, Some(note)) => ("Claude has been told:", note),
        (None, None) => return Ok("There is no note: Codex has done nothing here that Claude has not heard of.".into()),
    };
    let body = note.lines().filter(|line| !line.starts_with('<'));
    Ok(std::iter::once(heading).chain(body).collect::<Vec<_>>().join("\n"))
}

/// The first word in lower case, and the rest.
pub fn first_word(text: &str) -> (String, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word.to_lowercase(), rest.trim())
}
