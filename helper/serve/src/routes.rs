//! Takes each request of the mod's to the part that answers it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use handoff::ledger::Turn;
use handoff::limit::{self, Limit, Mode};
use handoff::text::{as_prompt, printable};
use handoff::{ROW_PREFIX, Speaker};
use jiff::Timestamp;
use machines::chat::{Input, Order, Origin, Probed};
use machines::night::Input as NightInput;
use protocol::{Activity, Call, CheckedCall, Ending, Event, Request, Scene, bridge, confine};
use record::Record;
use serde_json::Value;

use crate::features::board::{Controls, Screen};
use crate::features::review_gate::ReviewGate;
use crate::features::talk::Talk;
use crate::features::{bedtime, brief, commands, compaction, judge, settings, side_question, undo, warm_up};
use crate::night::{self, NightWatch};
use crate::owner::Owner;
use crate::policy::grants;
use crate::request::{Exchange, NeedContext, Reply, Situation};
use crate::run::rows;
use crate::services::{Occasion, Services};
use crate::steps::{StepRequest, Steps};
use crate::view::Shown;

/// The host's words for the prompts that come from the user.
const USERS: &[&str] = &["composer", "bridge", "sdk"];
/// How long a prompt or a turn's end waits for a stopped run to be on record. A later step waits for the rest.
const CLOSING: Duration = Duration::from_secs(5);

pub(crate) struct Routes {
    pub services: Arc<Services>,
    pub owner: Owner,
    pub night: NightWatch,
    steps: Steps,
    talk: Talk,
    gate: ReviewGate,
    board: Screen,
    shown: Shown,
    /// Whether one of Claude's windows is nearly full.
    is_near_limit: AtomicBool,
    /// Held while another chat takes the place of the last.
    entering: tokio::sync::Mutex<()>,
}

impl Routes {
    pub(crate) fn new(services: Arc<Services>) -> Self {
        let owner = Owner::start(services.clone());
        let steps = Steps::new(owner.clone());
        Self {
            night: NightWatch::new(services.clone(), owner.clone()),
            services,
            owner,
            steps,
            talk: Default::default(),
            gate: Default::default(),
            board: Default::default(),
            shown: Default::default(),
            is_near_limit: Default::default(),
            entering: Default::default(),
        }
    }

    pub(crate) async fn call(&self, body: &[u8], reply: Reply) {
        let outcome = async {
            let Call { scene, context, request } = serde_json::from_slice(body).inspect_err(|error| {
                tracing::error!(kind = ?error.classify(), column = error.column(), "a request of the mod's is not understood");
                // A host that is quitting cuts its last request short.
                if !error.is_eof() {
                    self.services.outbox.tell_once("Nightshift does not understand this Claude Code, so Codex may not cover. Upgrade Nightshift.".into());
                }
            })?;
            let situation = Situation::new(self.services.clone(), self.enter(&scene).await, scene, context);
            self.route(request, &Exchange { situation, reply: reply.clone() }).await
        };
        match outcome.await {
            Ok(()) => {}
            Err(error) if error.is::<NeedContext>() => reply.send(Event::NeedContext).await,
            Err(error) => reply.send(Event::Result { text: printable(&format!("{error:#}")), is_error: true }).await,
        }
        self.owner.configure(&self.services).await;
        self.services.note_work_in_hand(&self.owner.status());
        self.services.changed.notify_one();
        // The mod acts on the view as soon as this reply ends, so it cannot wait for the pushed copy.
        reply.send(self.publish()).await;
    }

    /// The MCP result of a call that Codex has made through `nightshift bridge`.
    pub(crate) async fn bridge(&self, body: &[u8]) -> anyhow::Result<Value> {
        let bridge::Request { run, tool, arguments } = serde_json::from_slice(body)?;
        let handler = self.services.bridges.lock().get(&run).and_then(std::sync::Weak::upgrade);
        handler.context("The turn has ended.")?(tool, arguments).await
    }

    /// The answer to `nightshift confine`.
    pub(crate) async fn confine(&self, body: &[u8]) -> anyhow::Result<Value> {
        let services = &self.services;
        Ok(match serde_json::from_slice(body)? {
            confine::Request::Start { id } => serde_json::to_value(services.confined.start(&id))?,
            confine::Request::Retry { id } => services.confined.retry(&id).into(),
            confine::Request::End { id, shell_folder } => services.end_confined(&id, shell_folder).await.into(),
        })
    }

    pub(crate) fn publish(&self) -> Event {
        self.shown.publish(
            &self.services,
            &self.owner.status(),
            self.talk.view(),
            self.night.view(),
            self.is_near_limit.load(Ordering::Relaxed),
        )
    }

    pub(crate) fn is_in_call(&self) -> bool {
        self.talk.view().is_some()
    }

    pub(crate) fn wants_codex_warm(&self) -> bool {
        match self.services.settings.known().map(|settings| settings.mode) {
            Some(Mode::Codex) => true,
            Some(Mode::Auto) => {
                self.is_near_limit.load(Ordering::Relaxed) || self.owner.status().newest_limit.is_some()
            }
            Some(Mode::Claude) | None => false,
        }
    }

    async fn route(&self, request: Request, exchange: &Exchange) -> anyhow::Result<()> {
        let services = &self.services;
        let owner = &self.owner;
        if waits_for_recovery(&request) {
            exchange.record.recover(&services.environment).await;
        }
        match request {
            Request::Open => greet(exchange),
            // Entering has told the runs.
            Request::ModeChanged => {}
            Request::Prompt { mid_turn, origin } => self.prompt(exchange, mid_turn, &origin).await?,
            Request::Step { step, refusal, latest, verdicts, shell_folder } => {
                let turn = step.turn.clone();
                if let Some(origin) =
                    self.steps.step(exchange, StepRequest { id: step, refusal, latest, verdicts, shell_folder }).await?
                {
                    self.gate.open(exchange, &turn, &origin).await;
                }
            }
            Request::Closing { step, windows } => self.steps.closing(exchange, &step, &windows).await?,
            Request::SideRequest { body, response } => judge::judge(exchange, owner, &body, response).await?,
            Request::SideQuestion { body, response } => side_question::answer(exchange, owner, &body, response).await?,
            Request::Appeal { appeal } => self.steps.appeal(exchange, &appeal).await?,
            Request::StillAsked { id, at } => still_asked(exchange, &id, at),
            Request::Activity { activity } => self.activity(exchange, activity).await,
            Request::ClaudesCalls { calls, next } => night::note_calls(exchange, &calls, next.as_ref()).await,
            Request::Dialog { tool } => night::answer_dialog(exchange, &tool).await,
            Request::Check { checked } => self.night.checker().rule(exchange, &checked).await?,
            Request::CheckRan { round, result } => self.night.checker().finish(round, Ok(result)),
            Request::MayCall { tool, input, place } => self.night.admit_call(&tool, &input, &place).await?,
            Request::Moved { id, outcome } => self.night.arrived(&id, outcome),
            Request::BoardKey { key, text, columns, rows } => {
                let size = (columns as usize, rows as usize);
                self.board.press(&self.controls(), &exchange.at_home(), key.as_deref(), &text, size).await?;
            }
            Request::Rewound => undo::offer_after_rewind(exchange).await?,
            Request::Tool { id, .. } if id.starts_with(ROW_PREFIX) => self.steps.rows.answer(exchange, &id).await?,
            Request::Tool { brief, is_review, .. } => {
                brief::delegate(exchange, &brief.unwrap_or_default(), is_review).await?;
            }
            Request::Spawned { id, agent } => brief::await_end(exchange, &self.steps.briefs, &id, &agent).await?,
            Request::Detail { id } => {
                exchange.reply.send(rows::detail(&exchange.services, &exchange.record, id).await).await;
            }
            Request::TurnEnded { turn, agent, is_brief, ending, answer } => {
                let brief = agent.as_deref().filter(|_| is_brief).map(|agent| self.steps.briefs.of(agent));
                self.turn_ended(exchange, turn, agent, ending, &answer).await?;
                if let Some(brief) = brief {
                    brief.ended.cancel();
                }
                if !exchange.scene.attended {
                    services.notifier.finish().await;
                }
            }
            Request::ErrorShown { text } => self.error_shown(exchange, &text).await?,
            Request::ProbePassed => drop(owner.send(Input::ProbePassed(Probed::Claude)).await),
            Request::Usage { windows } => self.usage(exchange, windows)?,
            Request::Command { name, args, checked } => self.command(exchange, &name, &args, &checked).await?,
            Request::Compact { agent, instructions, refusal } => {
                compaction::compact(exchange, owner, agent, &instructions.unwrap_or_default(), refusal).await?;
            }
            Request::Compacted => exchange.record.compacted(Speaker::Claude),
            Request::Answer { id, choice } => drop(services.questions.answer(Some(id), choice)),
            Request::ErrandDone { id, result, error } => services.browser_calls.done(id, error.map_or(Ok(result), Err)),
            Request::Pick { key, value } => self.pick(exchange, &key, &value).await?,
        }
        Ok(())
    }

    fn controls(&self) -> Controls<'_> {
        Controls { owner: &self.owner, night: &self.night }
    }

    async fn command(
        &self,
        exchange: &Exchange,
        name: &str,
        args: &str,
        checked: &[CheckedCall],
    ) -> anyhow::Result<()> {
        if name == "codex" {
            self.user_prompted();
            commands::codex(exchange, &self.owner, args).await?;
        } else {
            commands::nightshift(exchange, &self.controls(), &self.talk, &self.board, args, checked).await?;
        }
        if !self.services.stays_open(&exchange.scene) {
            exchange.reply.send(Event::HoldExit).await;
        }
        Ok(())
    }

    fn usage(&self, situation: &Situation, windows: Vec<limit::Window>) -> anyhow::Result<()> {
        let is_near = limit::is_near(&windows);
        self.night.note_usage(&situation.record, windows);
        self.is_near_limit.store(is_near, Ordering::Relaxed);
        if is_near && situation.record.open_night().is_none() {
            bedtime::suggest(situation);
        }
        if is_near && self.owner.status().newest_limit.is_none() && self.services.settings.get()?.mode == Mode::Auto {
            warm_up::warm_up(situation)?;
        }
        Ok(())
    }

    async fn pick(&self, situation: &Situation, key: &str, value: &str) -> anyhow::Result<()> {
        let said = match key {
            "talk" => self.talk.control(situation, &self.owner, value)?,
            "night" if value == "accept" => bedtime::accept(situation, &self.night)?,
            "night" => bedtime::decline(&self.night)?,
            "work" => self.talk.give_work_to(value)?,
            _ => settings::change(situation, key, value).await?,
        };
        // The others speak for themselves on the strip.
        if matches!(key, "tools" | "night") {
            self.services.outbox.tell(said);
        }
        Ok(())
    }

    /// The record of the chat that `scene` names. `/clear` and `/resume` put another in the place of the last.
    async fn enter(&self, scene: &Scene) -> Arc<Record> {
        let services = &self.services;
        let _alone = self.entering.lock().await;
        let is_new = services.record().is_none_or(|record| record.session != scene.session);
        let (record, previous) = match services.record() {
            Some(record) if record.session == scene.session => (record, None),
            previous => {
                tracing::info!(session = scene.session, "a chat is opened");
                let record = Arc::new(Record::open(&services.environment, &scene.session, services.outbox.clone()));
                (record, previous)
            }
        };
        services.on_screen.send_replace(Some((scene.clone(), record.clone())));
        let is_lists_doing = is_new && self.night.follow(previous.as_ref(), &record).await;
        self.owner.configure(services).await;
        if let Some(previous) = previous {
            self.talk.hang_up();
            let settings = services.settings_here().unwrap_or_default();
            let had = grants::of(&previous, &settings).names();
            let has = grants::of(&record, &settings).names();
            let dropped = handoff::text::list(had.into_iter().filter(|grant| !has.contains(grant)));
            if let Some(dropped) = dropped.filter(|_| !is_lists_doing) {
                services.outbox.tell(format!(
                    "What you allowed in the last chat does not hold in this one: {dropped}. To allow it here too: /nightshift allow {dropped}"
                ));
            }
            self.owner.wait_until(CLOSING, |status| status.open_runs == 0).await;
            if let Some(thread) = previous.read(|stored| stored.thread.clone()) {
                services.engines.release(&thread.id).await;
            }
        }
        record
    }

    async fn prompt(&self, exchange: &Exchange, mid_turn: bool, origin: &str) -> anyhow::Result<()> {
        // A task's notification comes with the next result, and needs no run to be steered.
        let is_typed_ahead = mid_turn && origin != "task-notification";
        let takes_over = USERS.contains(&origin) || origin == "auto-continuation";
        self.owner.send(Input::Prompted { mid_turn: is_typed_ahead, takes_over }).await;
        if USERS.contains(&origin) {
            self.user_prompted();
        }
        if is_typed_ahead {
            self.steps.rows.hurry();
        }
        if !mid_turn && !self.owner.status().is_covering {
            self.stopped_runs_closed().await;
            if let Some(text) = exchange.note()? {
                exchange.reply.send(Event::Note { text }).await;
            }
        }
        Ok(())
    }

    async fn activity(&self, situation: &Situation, activity: Activity) {
        self.night.report_activity(&situation.record, activity);
        if !self.services.stays_open(&situation.scene) {
            self.night.concluded().await;
        }
    }

    fn user_prompted(&self) {
        let was_open = self.night.view().is_some();
        self.night.send(NightInput::UserPrompted);
        if was_open && self.night.view().is_none() {
            self.services.outbox.tell("You are back, so the night is over. /nightshift report says what was done.");
        }
    }

    async fn turn_ended(
        &self,
        exchange: &Exchange,
        turn: String,
        agent: Option<String>,
        ending: Ending,
        answer: &str,
    ) -> anyhow::Result<()> {
        let is_main = agent.is_none();
        let may_settle = is_main
            && !self.owner.status().is_covering
            && exchange.record.read(|stored| stored.ledger.since_claude().any(Turn::has_loose_ends));
        if may_settle || self.gate.is_watching(&turn) {
            exchange.known()?;
        }
        let order = self.owner.send(Input::TurnEnded { lane: agent.into(), turn: turn.clone(), ending }).await;
        let Order::Ended { by, origin, began } = order else { return Ok(()) };
        if matches!(origin, Origin::Spoken(_)) {
            self.talk.read_out(
                by,
                if ending == Ending::Answered { answer } else { "(Nothing. Its turn failed, or was interrupted.)" },
            );
        }
        if is_main && by == Speaker::Codex && ending == Ending::Answered && exchange.scene.attended {
            exchange.reply.send(compaction::KEEP_IN_WINDOW).await;
        }
        if is_main
            && by == Speaker::Claude
            && ending == Ending::Answered
            && exchange.record.read(|stored| stored.ledger.since_claude().next().is_some())
        {
            exchange.record.claude_answered(began, exchange.transcript().ok().map(AsRef::as_ref));
        }
        self.stopped_runs_closed().await;
        if is_main && ending == Ending::Answered {
            self.gate.close(exchange, &self.owner, &turn).await;
        }
        Ok(())
    }

    async fn stopped_runs_closed(&self) {
        self.owner
            .wait_until(CLOSING, |status| status.open_runs <= status.subagents + usize::from(status.is_working))
            .await;
    }

    async fn error_shown(&self, exchange: &Exchange, text: &str) -> anyhow::Result<()> {
        let Some(limit) = Limit::from_error_text(text, &exchange.scene.model, Timestamp::now()) else { return Ok(()) };
        let request = exchange.transcript()?.request().map(|request| as_prompt(request.text.clone()));
        if let (Order::Resubmit, Some(text)) = (self.owner.send(Input::LimitShown(limit)).await, request) {
            exchange.reply.send(Event::Submit { text, as_user: true }).await;
        }
        Ok(())
    }
}

/// After a helper's crash the host may still be running Codex's command. Some requests do not wait for its end.
fn waits_for_recovery(request: &Request) -> bool {
    !matches!(
        request,
        Request::Open
            | Request::ModeChanged
            | Request::Usage { .. }
            | Request::Detail { .. }
            | Request::Dialog { .. }
            | Request::MayCall { .. }
            | Request::Moved { .. }
            | Request::Prompt { mid_turn: true, .. }
    )
}

/// `at` is in Unix milliseconds.
fn still_asked(situation: &Situation, call: &str, at: f64) {
    if situation.record.still_asked(&situation.services.environment, call, (at * 1e6) as i64) {
        situation.services.notify(Occasion::Question, "A stand-in asks for your permission.");
    }
}

fn greet(situation: &Situation) {
    let Situation { services, scene, .. } = situation;
    services.environment.note_project(&scene.project);
    if let Err(error) = services.settings.get().and_then(|settings| settings.within(&scene.project)) {
        services.outbox.tell_once(format!("{error}. Codex will not cover until this is corrected."));
    }
    crate::housekeeping::tell_of_cut_off_work(services, &situation.record, &situation.at_home().scene.project);
    if let Ok(settings) = situation.settings() {
        crate::housekeeping::tell_upgraders(services, &settings, scene);
    }
}
