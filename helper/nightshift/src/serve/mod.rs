//! `nightshift serve`: one per Claude Code process. It makes every decision for the mod and owns Codex's turns.

mod account;
mod agenda;
mod approvals;
mod background;
mod briefing;
mod chat;
mod commands;
mod compact;
mod delegate;
mod desk;
mod edits;
mod engines;
mod errands;
mod follow;
mod gates;
mod http;
mod images;
mod permit;
mod questions;
mod request;
mod reviews;
mod rows;
mod run;
mod runner;
mod speech;
mod steps;
mod talk;
mod view;
mod warmth;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::bail;
use handoff::limit::Limit;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use self::chat::Chat;
use self::request::Exchange;
use crate::machine::Machine;
use crate::protocol::{self, Event, Request, Scene, View};
use crate::runtime::Runtime;
use crate::settings::Settings;

const TICK: Duration = Duration::from_millis(250);
const OUTBOX: usize = 256;

pub struct Serve {
    machine: Machine,
    runtime: Runtime,
    engines: engines::Engines,
    jobs: jobs::Jobs,
    questions: questions::Questions,
    outbox: mpsc::Sender<Event>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Read once, so that a change in another chat does not reach this one. None while the file is faulty.
    settings: Option<Settings>,
    /// Why Codex is off in this project, as of the last look.
    off: Option<String>,
    scene: Option<Scene>,
    chat: Option<Arc<Chat>>,
    limit: Option<Limit>,
    /// Whether one of Claude's windows is nearly full.
    near_limit: bool,
    turns: steps::Turns,
    talk: talk::Talk,
    account: account::Account,
    desks: HashMap<&'static str, Weak<desk::Desk>>,
    errands: errands::Errands,
    activity: Option<String>,
    told: HashSet<String>,
    shown: (u32, View),
}

pub async fn run(machine: Machine) -> anyhow::Result<()> {
    let host = rustix::process::getppid();
    let runtime = Runtime::create(&machine)?;
    let socket = runtime.socket();
    let listener = tokio::net::UnixListener::bind(&socket)?;
    let (outbox, events) = mpsc::channel(OUTBOX);
    let engines = engines::Engines::new(machine.clone(), runtime.folder().to_owned());
    let serve = Arc::new(Serve {
        jobs: machine.jobs(),
        machine,
        runtime,
        engines,
        questions: Default::default(),
        outbox,
        state: Mutex::default(),
    });
    serve.push(Event::Hello { protocol: protocol::VERSION, socket });
    tokio::spawn(serve.clone().keep_account_fresh());
    let old_chats = [serve.machine.state.join("chats"), serve.machine.cache.join("scratch")];
    let (tmp, jobs) = (serve.machine.cache.join("tmp"), serve.jobs.clone());
    tokio::task::spawn_blocking(move || {
        // Codex may write there, so a link is not followed.
        let projects = tmp.read_dir().into_iter().flatten().flatten().map(|project| project.path());
        projects
            .filter(|project| !project.is_symlink())
            .chain(old_chats)
            .chain([tmp])
            .for_each(|folder| store::prune(&folder));
        jobs.prune();
    });

    let keep_time = async {
        // Our stdin is closed from the start, so a new parent is the only sign that Claude Code was killed.
        while rustix::process::getppid() == host {
            serve.tick();
            tokio::time::sleep(TICK).await;
        }
    };
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        () = http::accept(listener, serve.clone()) => {}
        _ = print(events) => {}
        () = keep_time => {}
        _ = terminate.recv() => {}
    }
    // If there is no time for this, the next start of the chat finds the turn unfinished and completes its record.
    let _ = tokio::time::timeout(Duration::from_secs(1), serve.end_turn()).await;
    Ok(())
}

async fn print(mut events: mpsc::Receiver<Event>) -> std::io::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(event) = events.recv().await {
        stdout.write_all(&http::line(&event)).await?;
        stdout.flush().await?;
    }
    Ok(())
}

impl Serve {
    async fn handle(self: &Arc<Self>, request: Request, exchange: &Exchange) -> anyhow::Result<()> {
        match request {
            Request::Open => self.greet(exchange),
            Request::ModeChanged => self.follow_mode(exchange).await,
            Request::Prompt { mid_turn } => self.prompt(exchange, mid_turn).await?,
            Request::Step { turn, index, refusal } => self.step(exchange, turn, index, refusal).await?,
            Request::Tool { id, .. } if id.starts_with(handoff::ROW_PREFIX) => self.row(exchange, &id).await?,
            Request::Tool { id, brief } => self.delegate(exchange, &id, brief.unwrap_or_default()).await?,
            Request::Detail { id } => exchange.reply.send(rows::detail(&self.machine, &exchange.chat, id).await).await,
            Request::TurnEnded { turn, answer } => self.turn_ended(exchange, &turn, answer).await?,
            Request::ErrorShown { text } => self.error_shown(exchange, &text).await?,
            Request::Usage { windows } => self.watch_windows(exchange, &windows).await?,
            Request::Command { name, args } => self.command(exchange, &name, args.trim()).await?,
            Request::Compact { instructions, refusal } => self.compact(exchange, instructions, refusal).await?,
            Request::Compacted => exchange.chat.compacted(handoff::Speaker::Claude),
            Request::Answer { id, choice } => drop(self.questions.answer(Some(id), choice)),
            Request::ErrandDone { id, result, error } => {
                self.state.lock().errands.done(id, error.map_or(Ok(result), Err))
            }
            Request::Pick { key, value } if key == "talk" || key == "work" => {
                self.talk(exchange, &key, &value)?;
            }
            Request::Pick { key, value } => {
                let said = self.choose(exchange, &key, &value).await?;
                // A model or an effort speaks for itself on the strip.
                if key == "tools" {
                    self.tell(said);
                }
            }
        }
        Ok(())
    }

    /// The chat that `scene` names. `/clear` and `/resume` put another in the place of the last.
    async fn enter(self: &Arc<Self>, scene: &Scene) -> Arc<Chat> {
        let current = {
            let mut state = self.state.lock();
            state.scene = Some(scene.clone());
            state.chat.clone()
        };
        let chat = match current {
            Some(chat) if chat.session == scene.session => chat,
            previous => {
                let chat = Arc::new(Chat::open(&self.machine, &scene.session, self.outbox.clone()));
                self.state.lock().chat = Some(chat.clone());
                self.state.lock().talk.hang_up();
                self.end_turn().await;
                self.state.lock().turns = Default::default();
                if let Some(thread) = previous.and_then(|chat| chat.read(|stored| stored.thread.clone())) {
                    self.engines.release(&thread.id).await;
                }
                chat
            }
        };
        chat.recover(&self.machine).await;
        chat
    }

    fn greet(&self, exchange: &Exchange) {
        if let Err(error) = self.settings().and_then(|settings| settings.within(&exchange.scene.project)) {
            self.tell_once(format!("{error}. Codex will not cover until this is corrected."));
        }
        let _ = self.settings_in(&exchange.scene);
    }

    fn settings(&self) -> anyhow::Result<Settings> {
        let mut state = self.state.lock();
        let settings = state.settings.take().map_or_else(|| Settings::read(&self.machine.settings), Ok)?;
        Ok(state.settings.insert(settings).clone())
    }

    /// The settings for a run of Codex, or why there must be none. A faulty file may have been meant to restrict.
    fn settings_in(&self, scene: &Scene) -> anyhow::Result<Settings> {
        let settings = || {
            let settings = match self.settings().and_then(|settings| settings.within(&scene.project)) {
                Ok(settings) => settings,
                Err(error) => {
                    bail!("Codex is held back by a mistake in {error}. Correct it, then send your message again.")
                }
            };
            if !settings.enabled {
                bail!(
                    "Codex is switched off here by `enabled = false`, in .nightshift.toml or your settings. Remove that line to use it."
                );
            }
            Ok(settings)
        };
        let settings = settings();
        self.state.lock().off = settings.as_ref().err().map(ToString::to_string);
        settings
    }

    fn tick(self: &Arc<Self>) {
        let reset = self.state.lock().limit.take_if(|limit| limit.has_reset(Timestamp::now()));
        if reset.is_some() {
            self.announce_claude();
        }
        self.submit_next();
        self.engines.stop_if_idle(self.wants_codex_warm());
        self.publish();
    }

    /// A mod that has stopped reading must not stall a turn, so what does not fit the queue is dropped.
    fn push(&self, event: Event) {
        let _ = self.outbox.try_send(event);
    }

    fn tell(&self, text: impl Into<String>) {
        self.push(Event::Notice { text: handoff::text::printable(&text.into()) });
    }

    fn tell_once(&self, text: String) {
        if self.state.lock().told.insert(text.clone()) {
            self.tell(text);
        }
    }
}
