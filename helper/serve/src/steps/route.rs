//! Puts one step to the machine, and does as it orders until the step is answered.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use handoff::Row;
use handoff::VOICE_MARK;
use handoff::limit::{Limit, Refusal, Window};
use handoff::results::{self, ToolResult};
use handoff::text::printable;
use jiff::Timestamp;
use parking_lot::Mutex;
use protocol::{Appeal, Event, StepId, Verdict};
use standin::Setback;

use super::answer::Answer;
use super::briefs::Briefs;
use super::byline::Byline;
use super::open_rows::OpenRows;
use super::pause::Pause;
use super::relay::relay;
use crate::owner::Owner;
use crate::request::{Exchange, NeedContext};
use crate::run::{Purpose, Returned, Run, Task};
use crate::tools::catalog::Catalog;
use crate::wording::when;
use machines::chat::{Input, Order, Origin, Private, Relayed, Seen, Step};
use machines::run::Results;
use machines::{End, Restart};

pub struct StepRequest {
    pub id: StepId,
    pub refusal: Option<Refusal>,
    pub latest: Vec<Row>,
    pub verdicts: Vec<Verdict>,
    pub shell_folder: Option<PathBuf>,
}

pub struct Steps {
    pub owner: Owner,
    pub rows: OpenRows,
    pub briefs: Briefs,
    byline: Byline,
    /// The run that each lane has relayed last, by its subagent's id.
    relayed: Mutex<HashMap<Option<String>, Weak<Run>>>,
    /// Why a lane's last run has failed, while its step is being sent again.
    causes: Mutex<HashMap<Option<String>, String>>,
}

impl Steps {
    pub fn new(owner: Owner) -> Self {
        Self {
            owner,
            rows: OpenRows::default(),
            briefs: Briefs::default(),
            byline: Byline::default(),
            relayed: Mutex::default(),
            causes: Mutex::default(),
        }
    }

    /// Replies with the ruling on a call. With none, the host decides.
    pub async fn appeal(&self, exchange: &Exchange, appeal: &Appeal) -> anyhow::Result<()> {
        let run = self.relayed.lock().get(&appeal.agent).and_then(Weak::upgrade);
        if let Some(run) = run {
            let ruling = run.referee.rule(&exchange.scene, appeal, self.owner.status().newest_limit.is_some()).await;
            exchange.reply.send(ruling.inspect_err(|error| tracing::warn!(%error, "a call has no ruling"))?).await;
        }
        Ok(())
    }

    /// Replies with Codex's part of this step, or with nothing if it is Claude's.
    /// Returns the turn's origin if Claude begins one in the main lane.
    pub async fn step(&self, exchange: &Exchange, request: StepRequest) -> anyhow::Result<Option<Origin>> {
        let StepRequest { id, mut refusal, latest, verdicts, shell_folder } = request;
        let mut results = Some(read_results(exchange, &latest, verdicts, shell_folder)?);
        let is_main = id.agent.is_none();
        let mut answer = Answer::new(exchange, &self.rows, is_main.then_some(&self.byline));
        let purpose = match id.agent.clone() {
            Some(agent) if id.is_brief => {
                answer.brief = Some(self.briefs.of(&agent));
                Purpose::Brief(agent)
            }
            Some(agent) => Purpose::Subagent(agent),
            None => Purpose::Cover,
        };
        let task = exchange.transcript().ok().map(|transcript| Task::new(exchange, purpose, transcript.clone()));
        let mut pause = Pause::new(exchange, &self.owner);
        pause.cause = self.causes.lock().remove(&id.agent);
        loop {
            let (before, step) = (self.owner.status(), Step { refusal: refusal.clone(), ..describe(exchange, &id) });
            match self.owner.send_from(task.clone(), Input::Step(step)).await {
                (Order::NeedContext, _) => return Err(self.ask_again(&id, &pause)),
                (Order::Again, _) => {}
                (Order::Wait, _) => tokio::select! {
                    () = pause.briefly(&before) => {}
                    () = exchange.reply.closed() => return Ok(None),
                },
                (Order::Pause(until), _) => {
                    refusal = None;
                    tokio::select! {
                        () = pause.until(until, &before) => {}
                        () = exchange.reply.closed() => return Ok(None),
                    }
                    if exchange.has_mode_changed() {
                        return Err(self.ask_again(&id, &pause));
                    }
                }
                (Order::GiveUp { asks_claude }, _) => {
                    let cause = pause.cause.as_deref().unwrap_or("No stand-in can answer just now.");
                    break self.give_up(&mut answer, cause, asks_claude, is_main).await;
                }
                (Order::Relay { run: run_id, has_news, needs_mark, gives_way }, Some(run)) => {
                    refusal = None;
                    self.relayed.lock().retain(|_, run| run.strong_count() > 0);
                    self.relayed.lock().insert(id.agent.clone(), Arc::downgrade(&run));
                    if let Some(brief) = &answer.brief {
                        brief.add_run(&run);
                    }
                    if let Some(byline) = answer.byline {
                        // Only at this reply's first relay is it certain that an earlier reply has ended.
                        if results.is_some() {
                            byline.begin(id.number);
                        }
                        byline.expect(run.fallback.as_ref(), needs_mark);
                    }
                    pause.end();
                    let then = match run.has_lost_host(&exchange.scene) {
                        true => Some(Restart::Folder),
                        false => gives_way.then_some(Restart::Source),
                    };
                    let results = results.take().map(|it| Returned { results: Results { then, ..it.results }, ..it });
                    let relayed;
                    (relayed, pause.cause) = cover(&mut answer, &run, results, has_news, is_main).await?;
                    // The notice of the next source says that a plan is spent. Any other cause is news.
                    let is_news = match &relayed {
                        Relayed::Ended(End::Failed(failure)) => match failure.kind {
                            Setback::Spent { until } => until.is_none() || run.fallback.is_some(),
                            kind => kind == Setback::Unusable,
                        },
                        _ => false,
                    };
                    let order = self.owner.send(Input::Relayed(run_id, relayed)).await;
                    if let Some(cause) = pause.cause.as_ref().filter(|_| is_news && order == Order::Again) {
                        exchange.services.outbox.tell_once(printable(cause));
                    }
                    if matches!(order, Order::Again | Order::GiveUp { .. }) && answer.has_text {
                        answer.say("\n\n").await;
                    }
                    match order {
                        Order::Again if exchange.has_mode_changed() => return Err(self.ask_again(&id, &pause)),
                        Order::Again => {}
                        Order::GiveUp { asks_claude } => {
                            let cause = pause.cause.as_deref().unwrap_or_default();
                            break self.give_up(&mut answer, cause, asks_claude, is_main).await;
                        }
                        _ => break,
                    }
                }
                (Order::ClaudeBegins { origin, hands_back }, _) => {
                    if hands_back {
                        // The prompt was queued, or sent while Codex had the chat. Now only a row can carry the note.
                        answer.hand_back().await;
                    }
                    return Ok(Some(origin));
                }
                (Order::HandBack, _) => break answer.hand_back().await,
                (Order::Say(Private(reply)), _) => {
                    let reply = if reply.is_empty() { "(no reply)" } else { &reply };
                    self.byline.expect(None, true);
                    break answer.say(&format!("{VOICE_MARK} {reply}")).await;
                }
                _ => break,
            }
        }
        Ok(None)
    }

    /// Has the mod send the step again, with its context.
    fn ask_again(&self, id: &StepId, pause: &Pause) -> anyhow::Error {
        self.causes.lock().extend(pause.cause.clone().map(|cause| (id.agent.clone(), cause)));
        if id.agent.is_none() {
            self.byline.keep();
        }
        NeedContext.into()
    }

    /// Has the turn go on, if Claude is ending it only because it was told to wrap up.
    pub async fn closing(&self, exchange: &Exchange, id: &StepId, windows: &[Window]) -> anyhow::Result<()> {
        if exchange.transcript()?.is_wrapping_up && exchange.settings().is_ok() {
            let step = describe(exchange, id);
            let limit = Limit::from_wrap_up(windows, &step.model, Timestamp::now());
            if self.owner.send(Input::WrappedUp(step, limit)).await == Order::TakeOver {
                Answer::new(exchange, &self.rows, None).take_over().await;
            }
        }
        Ok(())
    }

    /// Says why Codex cannot go on. In `auto` Claude is asked next, so that its own error arms auto-continue.
    async fn give_up(&self, answer: &mut Answer<'_>, cause: &str, asks_claude: bool, is_main: bool) {
        let cause = printable(cause);
        if let Some(brief) = &answer.brief {
            *brief.failure.lock() = Some(cause.clone());
            answer.say(&cause).await;
        } else if !is_main {
            answer.exchange.services.outbox.tell(format!("A subagent cannot be covered. {cause}"));
            // With nothing said, Claude is asked, and the host reports the subagent as failed.
            if answer.has_text || !asks_claude {
                answer.say(&format!("This subagent failed, and its task is not finished. {cause}")).await;
            }
        } else {
            let limit = self.owner.status().limit;
            let reset =
                limit.and_then(|limit| Some(format!(" Claude's {} resets at {}.", limit.name, when(limit.resets_at?))));
            answer.say(&format!("{cause}{}", reset.unwrap_or_default())).await;
            if asks_claude {
                answer.ask_claude().await;
            }
        }
    }
}

/// Brings the run up to date, and relays it.
async fn cover(
    answer: &mut Answer<'_>,
    run: &Arc<Run>,
    results: Option<Returned>,
    has_news: bool,
    is_main: bool,
) -> Result<(Relayed, Option<String>), NeedContext> {
    let exchange = answer.exchange;
    let plainly = |relayed| Ok((relayed, None));
    if !run.fits_mode(&exchange.scene.permission_mode) {
        return plainly(Relayed::Ended(End::Outdated(Restart::Mode)));
    }
    // A prompt goes in before the results, so that Codex reads both at once.
    if has_news {
        run.steer(exchange.transcript()?.clone()).await;
    }
    let is_ending = results.as_ref().is_some_and(|returned| returned.results.then.is_some());
    if let Some(returned) = results
        && !run.deliver(returned).await
    {
        return plainly(Relayed::Ended(End::Outdated(Restart::Thread)));
    }
    if let Some(byline) = answer.byline.filter(|byline| byline.is_due() && !exchange.scene.attended) {
        // The mark names a source, so where another could follow it waits until this one answers.
        let has_others = exchange.services.settings.known().is_some_and(|settings| settings.sources().len() > 1);
        let is_silent = has_others
            && tokio::select! {
                has_failed = run.fails_at_once() => has_failed,
                () = exchange.reply.closed() => return plainly(Relayed::HungUp),
            };
        // A script takes the last step's text for the answer, so the mark gets a step of its own.
        if !is_silent
            && let Some(mark) = byline.take()
            && !exchange.services.host.has("--max-turns")
        {
            exchange.reply.send(Event::Text { text: format!("{mark}\n") }).await;
            answer.take_over().await;
            return plainly(Relayed::Calls { awaits_agents: false });
        }
    }
    Ok(relay(answer, run, is_main, is_ending).await)
}

fn read_results(
    exchange: &Exchange,
    latest: &[Row],
    verdicts: Vec<Verdict>,
    shell_folder: Option<PathBuf>,
) -> anyhow::Result<Returned> {
    let by_id: BTreeMap<String, ToolResult> = latest.iter().flat_map(results::read).collect();
    let has_loaded_tools = by_id.values().any(|result| !result.loaded_tools.is_empty());
    let catalog = match has_loaded_tools.then(|| exchange.settings().ok()).flatten() {
        Some(settings) => Some(Catalog::new(exchange.known()?, &settings)),
        None => None,
    };
    Ok(Returned { results: Results { by_id, verdicts, then: None }, shell_folder, catalog })
}

fn describe(exchange: &Exchange, id: &StepId) -> Step {
    let seen = exchange.transcript().ok().map(|transcript| Seen {
        request: Private(transcript.request().map(|request| request.text.clone()).unwrap_or_default()),
        cue: Private(transcript.cue().unwrap_or_default().to_owned()),
        last_speaker: transcript.entries.iter().rev().find_map(|entry| entry.speaker()),
    });
    let is_main = id.agent.is_none();
    Step {
        number: id.number,
        lane: id.agent.clone().into(),
        turn: id.turn.clone(),
        index: id.index,
        model: if is_main { exchange.scene.model.clone() } else { id.model.clone() },
        origin: if id.is_brief { Origin::Brief } else { Origin::Chat },
        refusal: None,
        note_is_due: if is_main { exchange.note().ok().map(|note| note.is_some()) } else { Some(false) },
        seen,
    }
}
