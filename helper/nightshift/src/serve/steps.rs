//! Who answers each of the host's turns.

mod cover;

use std::sync::Arc;

use handoff::limit::{self, Limit, Mode, Refusal};
use handoff::spoken::Spoken;
use handoff::{Speaker, VOICE_MARK};
use jiff::Timestamp;
use serde_json::json;

use super::Serve;
use super::agenda::{Agenda, Item};
use super::request::Exchange;
use super::reviews::Gate;
use super::rows::Row;
use super::run::Run;
use crate::protocol::Event;

/// Several `/codex` can be queued behind one another.
const MAX_ASKED: usize = 8;

#[derive(Default)]
pub struct Turns {
    /// The prompts that `/codex` has submitted. Only their text tells them from the user's own.
    asked: Vec<String>,
    /// A prompt is in the host's queue. It enters at a later step or starts the next turn, unannounced either way.
    is_queued: bool,
    /// The host delivers such a prompt only between steps, so the open row should end.
    pub typed_ahead: bool,
    pub agenda: Agenda,
    current: Option<Turn>,
    /// Claude has failed in a way that only its error row can explain.
    unexplained: bool,
}

#[derive(Clone, Default)]
struct Turn {
    id: String,
    stage: Stage,
    /// The user has asked for Codex, so Claude does not step in.
    was_asked: bool,
    /// It began as a spoken task, and its answer is read out.
    is_spoken: bool,
    is_marked: bool,
    /// It began with prompts in the host's queue, and more of them may follow.
    has_queue: bool,
    /// A prompt could not steer the run, so another run follows it.
    follows_up: bool,
    /// The last run was stopped because the permission mode has changed.
    mode_changed: bool,
    row: Option<Row>,
    gate: Option<Gate>,
}

#[derive(Clone, Default)]
enum Stage {
    #[default]
    Claude,
    /// Codex is to answer, and has no run yet.
    Due,
    Running(Arc<Run>),
    /// The voice has given this reply already.
    Landed(String),
    /// Codex has finished. Only a Stop hook can make the turn go on.
    Answered,
    /// Codex has failed. It is not tried again in this turn.
    Over,
}

impl Turns {
    pub fn wants_steps(&self) -> bool {
        self.is_queued || !self.asked.is_empty() || !self.agenda.is_empty() || self.is_busy()
    }

    /// Whether a turn that the helper has heard of is still going.
    pub fn is_busy(&self) -> bool {
        self.current.is_some()
    }

    pub fn run(&self) -> Option<Arc<Run>> {
        match &self.current.as_ref()?.stage {
            Stage::Running(run) => Some(run.clone()),
            _ => None,
        }
    }

    pub fn row(&self, id: &str) -> Option<Row> {
        self.current.as_ref()?.row.clone().filter(|row| row.id == id)
    }

    /// A prompt has been typed ahead, or the mod is about to submit one.
    pub fn expect_prompt(&mut self) {
        self.is_queued = true;
    }

    pub fn ask_codex(&mut self, prompt: &str) {
        self.asked.insert(0, prompt.to_owned());
        self.asked.truncate(MAX_ASKED);
    }
}

impl Serve {
    pub(super) fn mode(&self) -> Mode {
        self.settings().map_or(Mode::Auto, |settings| settings.mode)
    }

    pub(super) fn who_answers(&self, model: &str) -> Speaker {
        let mode = self.mode();
        limit::who_answers(mode, self.state.lock().limit.as_ref(), model, Timestamp::now())
    }

    pub(super) async fn prompt(&self, exchange: &Exchange, mid_turn: bool) -> anyhow::Result<()> {
        if mid_turn {
            let turns = &mut self.state.lock().turns;
            turns.expect_prompt();
            turns.typed_ahead = true;
            return Ok(());
        }
        if self.who_answers(&exchange.scene.model) == Speaker::Claude
            && let Some(text) = exchange.note()?
        {
            exchange.reply.send(Event::Note { text }).await;
        }
        Ok(())
    }

    /// Replies with Codex's part of this step, or with nothing if it is Claude's.
    pub(super) async fn step(
        self: &Arc<Self>,
        exchange: &Exchange,
        id: String,
        index: u32,
        refusal: Option<Refusal>,
    ) -> anyhow::Result<()> {
        if self.turn().is_none_or(|turn| turn.id != id) {
            self.end_turn().await;
            let mut turn = if refusal.is_some() { Turn::default() } else { self.assign(exchange, index)? };
            if index == 0 && refusal.is_none() && turn.gate.is_none() && matches!(turn.stage, Stage::Claude) {
                turn.gate = self.open_gate(exchange).await?;
            }
            let needs_note =
                index == 0 && refusal.is_none() && matches!(turn.stage, Stage::Claude) && exchange.note()?.is_some();
            self.state.lock().turns.current = Some(Turn { id, ..turn });
            if needs_note {
                // The prompt was queued, or sent while Codex had the chat. Now only a row's result can carry the note.
                self.end_step(exchange, Row::finished(json!({"left": "Claude a note"}), "Claude has the chat back."))
                    .await;
            }
        }
        if let Some(refusal) = refusal {
            self.refused(exchange, &refusal);
        }
        while let Some(turn) = self.turn() {
            match &turn.stage {
                Stage::Claude | Stage::Over => break,
                Stage::Answered if turn.was_asked || self.who_answers(&exchange.scene.model) == Speaker::Codex => {
                    exchange.known()?;
                    self.change_turn(|turn| turn.stage = Stage::Due);
                }
                Stage::Answered => {
                    exchange.known()?;
                    self.change_turn(|turn| (turn.stage, turn.is_marked) = (Stage::Claude, false));
                    self.end_step(
                        exchange,
                        Row::finished(json!({"left": "Claude a note"}), "Claude has the chat back."),
                    )
                    .await;
                }
                Stage::Running(run) if run.permission_mode != exchange.scene.permission_mode => {
                    exchange.known()?;
                    self.restart(run).await;
                }
                Stage::Landed(reply) => {
                    self.say(
                        exchange,
                        &format!("{VOICE_MARK} {}", if reply.is_empty() { "(no reply)" } else { reply }),
                    )
                    .await;
                    self.change_turn(|turn| turn.stage = Stage::Over);
                }
                Stage::Due => self.start_cover(exchange, &turn).await?,
                Stage::Running(run) => {
                    let may_have_news = turn.has_queue || self.state.lock().turns.is_queued;
                    if may_have_news && let Some(was_taken) = run.steer(exchange.transcript()?.clone()).await {
                        self.change_turn(|turn| turn.follows_up = !was_taken);
                    }
                    if self.relay(exchange, run).await {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Codex's sandbox is fixed for a run, so plan mode stops the run at once. Other changes wait for the next step.
    pub(super) async fn follow_mode(&self, exchange: &Exchange) {
        let run = self.state.lock().turns.run();
        if let Some(run) = run.filter(|run| exchange.scene.permission_mode == "plan" && run.permission_mode != "plan") {
            self.restart(&run).await;
        }
    }

    async fn restart(&self, run: &Run) {
        self.change_turn(|turn| (turn.stage, turn.mode_changed) = (Stage::Due, true));
        run.stop().await;
    }

    fn assign(&self, exchange: &Exchange, index: u32) -> anyhow::Result<Turn> {
        let mut speaker = self.who_answers(&exchange.scene.model);
        let turns = &mut self.state.lock().turns;
        if turns.is_queued {
            exchange.known()?;
        }
        let mut was_asked = false;
        if index == 0 && !turns.asked.is_empty() {
            let request = exchange.transcript()?.request().map(|request| request.text.trim());
            let at = turns.asked.iter().position(|asked| Some(asked.as_str()) == request);
            was_asked = at.map(|at| turns.asked.remove(at)).is_some();
        }
        if index > 0 {
            // The mode has changed in mid-turn, or this helper is new. Whoever began the turn finishes it.
            let last = exchange.transcript()?.entries.iter().rev().find_map(|entry| entry.speaker());
            speaker = last.filter(|last| *last == Speaker::Claude).unwrap_or(speaker);
        }
        let item =
            if index == 0 && !turns.agenda.is_empty() { turns.agenda.recognise(exchange.transcript()?) } else { None };
        let is_spoken = matches!(item, Some(Item::Spoken(Spoken::Task { .. })));
        if let Some(Item::Spoken(Spoken::Task { by, .. })) = item {
            (speaker, was_asked) = (by, by == Speaker::Codex);
        }
        let gate = if let Some(Item::Findings { gate, .. }) = &item { Some(gate.clone()) } else { None };
        let stage = match item {
            Some(Item::Spoken(Spoken::Exchange { reply, .. })) => Stage::Landed(reply),
            _ if was_asked || speaker == Speaker::Codex => Stage::Due,
            _ => Stage::Claude,
        };
        let has_queue = index == 0 && std::mem::take(&mut turns.is_queued);
        Ok(Turn { stage, was_asked, is_spoken, has_queue, gate, ..Turn::default() })
    }

    fn refused(&self, exchange: &Exchange, refusal: &Refusal) {
        let is_limit = self.learn_limit(exchange, refusal);
        let may_cover =
            self.mode() != Mode::Claude && self.turn().is_some_and(|turn| matches!(turn.stage, Stage::Claude));
        self.state.lock().turns.unexplained = may_cover && !is_limit && refusal.response.is_none();
        if may_cover && is_limit {
            self.change_turn(|turn| turn.stage = Stage::Due);
        }
    }

    /// Whether `refusal` is a plan limit. If so, it is remembered.
    pub(super) fn learn_limit(&self, exchange: &Exchange, refusal: &Refusal) -> bool {
        let known = &mut self.state.lock().limit;
        let limit = Limit::from_refusal(refusal, known.as_ref(), &exchange.scene.model, Timestamp::now());
        limit.map(|limit| *known = Some(limit)).is_some()
    }

    /// The next turn may have begun by now: the host does not wait for this.
    pub(super) async fn turn_ended(
        self: &Arc<Self>,
        exchange: &Exchange,
        id: &str,
        answer: Option<String>,
    ) -> anyhow::Result<()> {
        let Some(turn) = self.turn().filter(|turn| turn.id == id) else { return Ok(()) };
        let by = if matches!(turn.stage, Stage::Claude) { Speaker::Claude } else { Speaker::Codex };
        let has_claude_answered = answer.is_some() && by == Speaker::Claude;
        let gate = turn.gate.filter(|_| has_claude_answered);
        if gate.is_some() {
            exchange.known()?;
        }
        self.end_turn().await;
        if turn.is_spoken {
            self.state
                .lock()
                .talk
                .read_out(by, answer.as_deref().unwrap_or("(Nothing. Its turn failed, or was interrupted.)"));
        }
        if has_claude_answered && self.state.lock().limit.take().is_some() {
            self.announce_claude();
        }
        if let Some(gate) = gate
            && let Err(error) = self.close_gate(exchange, gate).await
        {
            self.tell_once(format!("The review gate could not review this turn: {error}"));
        }
        Ok(())
    }

    /// The last resort, for a per-model limit on a host that shows no headers: the error is on the screen by now.
    pub(super) async fn error_shown(&self, exchange: &Exchange, text: &str) -> anyhow::Result<()> {
        let limit = Limit::from_error_text(text, &exchange.scene.model, Timestamp::now());
        if limit.is_none() || !self.state.lock().turns.unexplained {
            return Ok(());
        }
        let request = exchange.transcript()?.request().map(|request| handoff::text::as_prompt(request.text.clone()));
        {
            let mut state = self.state.lock();
            (state.limit, state.turns.unexplained) = (limit, false);
        }
        if let Some(text) = request {
            exchange.reply.send(Event::Submit { text, as_user: true }).await;
        }
        Ok(())
    }

    /// Stops whatever Codex is doing in the current turn, and waits until that is on record.
    pub(super) async fn end_turn(&self) {
        let Some(turn) = self.turn() else { return };
        if let Stage::Running(run) = &turn.stage {
            run.stop().await;
        }
        self.state.lock().turns.current.take_if(|current| current.id == turn.id);
    }

    pub(super) fn announce_claude(&self) {
        let is_working = self.state.lock().turns.run().is_some();
        match self.mode() {
            Mode::Auto if is_working => self.tell("Claude is back. It takes over once Codex has finished this turn."),
            Mode::Auto | Mode::Claude => self.tell("Claude is back."),
            Mode::Codex => self.tell("Claude is back. Run /nightshift auto to hand it the chat."),
        }
    }

    fn turn(&self) -> Option<Turn> {
        self.state.lock().turns.current.clone()
    }

    fn change_turn<T>(&self, change: impl FnOnce(&mut Turn) -> T) -> Option<T> {
        self.state.lock().turns.current.as_mut().map(change)
    }
}
