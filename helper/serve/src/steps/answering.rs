//! One step on its way to an answer: it is put to the machine, and each order is carried out.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use handoff::limit::Refusal;
use handoff::results::{self, ToolResult};
use handoff::text::{as_markdown, printable};
use handoff::{Row, VOICE_MARK};
use jiff::Timestamp;
use machines::chat::{Input, Order, Origin, Private, Relayed, RunId, Status, Step};
use machines::run::Results;
use machines::{End, Restart};
use protocol::{Event, StepId, Verdict};
use standin::Setback;

use super::answer::Answer;
use super::pause::Pause;
use super::relay::relay;
use super::route::{StepRequest, Steps, describe};
use crate::request::{Exchange, NeedContext};
use crate::run::{Purpose, Returned, Run, Task};
use crate::tools::catalog::Catalog;
use crate::wording::when;

pub(super) struct Answering<'a> {
    steps: &'a Steps,
    exchange: &'a Exchange,
    id: StepId,
    /// What a run would do, if the step has come with its context.
    task: Option<Task>,
    /// Until the machine has acted on it.
    refusal: Option<Refusal>,
    /// Until a run has been given them.
    results: Option<Returned>,
    answer: Answer<'a>,
    pause: Pause<'a>,
}

/// What follows an order.
enum Next {
    AskMachine,
    /// With the turn's origin, if Claude begins one in the main lane.
    Answered(Option<Origin>),
    /// The mod must send the step again, with its context.
    AskMod,
}

impl<'a> Answering<'a> {
    pub(super) fn new(steps: &'a Steps, exchange: &'a Exchange, request: StepRequest) -> anyhow::Result<Self> {
        let StepRequest { id, refusal, latest, verdicts, shell_folder } = request;
        let results = Some(read_results(exchange, &latest, verdicts, shell_folder)?);
        let mut answer = Answer::new(exchange, &steps.rows, id.agent.is_none().then_some(&steps.byline));
        let purpose = match id.agent.clone() {
            Some(agent) if id.is_brief => {
                answer.brief = Some(steps.briefs.of(&agent));
                Purpose::Brief(agent)
            }
            Some(agent) => Purpose::Subagent(agent),
            None => Purpose::Cover,
        };
        let task = exchange.transcript().ok().map(|transcript| Task::new(exchange, purpose, transcript.clone()));
        let mut pause = Pause::new(exchange, &steps.owner);
        pause.cause = steps.causes.lock().remove(&id.agent);
        Ok(Self { steps, exchange, id, task, refusal, results, answer, pause })
    }

    pub(super) async fn finish(mut self) -> Result<Option<Origin>, NeedContext> {
        loop {
            match self.ask_machine().await? {
                Next::AskMachine => {}
                Next::Answered(origin) => return Ok(origin),
                Next::AskMod => break,
            }
        }
        if let Some(cause) = self.pause.cause.take() {
            self.steps.causes.lock().insert(self.id.agent.clone(), cause);
        }
        if let Some(byline) = self.answer.byline {
            byline.keep();
        }
        Err(NeedContext)
    }

    async fn ask_machine(&mut self) -> Result<Next, NeedContext> {
        let before = self.steps.owner.status();
        let step = Step { refusal: self.refusal.clone(), ..describe(self.exchange, &self.id) };
        match self.steps.owner.send_from(self.task.clone(), Input::Step(step)).await {
            (Order::NeedContext, _) => return Ok(Next::AskMod),
            (Order::Again, _) => return Ok(Next::AskMachine),
            (Order::Wait, _) => return Ok(self.wait(&before).await),
            (Order::Pause(until), _) => return Ok(self.wait_for_retry(until, &before).await),
            (Order::Relay { run: id, has_news, needs_mark, gives_way }, Some(run)) => {
                self.take_up(&run, needs_mark);
                let relayed = self.relay(&run, has_news, gives_way).await?;
                return Ok(self.report(id, &run, relayed).await);
            }
            (Order::ClaudeBegins { origin, hands_back }, _) => {
                if hands_back {
                    // The prompt was queued, or sent while Codex had the chat. Now only a row can carry the note.
                    self.answer.hand_back().await;
                }
                return Ok(Next::Answered(Some(origin)));
            }
            (Order::GiveUp { asks_claude }, _) => self.give_up(asks_claude).await,
            (Order::HandBack, _) => self.answer.hand_back().await,
            (Order::Say(Private(reply)), _) => self.say_for_voice(&reply).await,
            _ => {}
        }
        Ok(Next::Answered(None))
    }

    async fn wait(&self, before: &Status) -> Next {
        tokio::select! {
            () = self.pause.briefly(before) => Next::AskMachine,
            () = self.exchange.reply.closed() => Next::Answered(None),
        }
    }

    async fn wait_for_retry(&mut self, until: Timestamp, before: &Status) -> Next {
        self.refusal = None;
        tokio::select! {
            () = self.pause.until(until, before) => self.try_again(),
            () = self.exchange.reply.closed() => Next::Answered(None),
        }
    }

    fn try_again(&self) -> Next {
        if self.exchange.has_mode_changed() { Next::AskMod } else { Next::AskMachine }
    }

    /// Makes `run` the one that answers in this lane.
    fn take_up(&mut self, run: &Arc<Run>, needs_mark: bool) {
        self.refusal = None;
        self.pause.end();
        let mut relayed = self.steps.relayed.lock();
        relayed.retain(|_, run| run.strong_count() > 0);
        relayed.insert(self.id.agent.clone(), Arc::downgrade(run));
        if let Some(brief) = &self.answer.brief {
            brief.add_run(run);
        }
        if let Some(byline) = self.answer.byline {
            // Only at this reply's first relay is it certain that an earlier reply has ended.
            if self.results.is_some() {
                byline.begin(self.id.number);
            }
            byline.expect(run.fallback.as_ref(), needs_mark);
        }
    }

    async fn relay(
        &mut self,
        run: &Arc<Run>,
        has_news: bool,
        gives_way: Option<Restart>,
    ) -> Result<Relayed, NeedContext> {
        let mut returned = self.results.take();
        if let Some(Returned { results, .. }) = &mut returned {
            results.then = gives_way;
            if gives_way != Some(Restart::Claude) && run.has_lost_host(&self.exchange.scene) {
                results.then = Some(Restart::Folder);
            }
        }
        let (relayed, cause) = cover(&mut self.answer, run, returned, has_news, self.id.agent.is_none()).await?;
        self.pause.cause = cause;
        Ok(relayed)
    }

    /// Tells the machine what has come of the run.
    async fn report(&mut self, id: RunId, run: &Run, relayed: Relayed) -> Next {
        let has_others = self.exchange.services.settings.known().is_some_and(|settings| settings.sources().len() > 1);
        let is_news = is_news(&relayed, run, has_others);
        let order = self.steps.owner.send(Input::Relayed(id, relayed)).await;
        if matches!(order, Order::Again | Order::GiveUp { .. }) && self.answer.has_text {
            self.answer.say("\n\n").await;
        }
        if let Order::GiveUp { asks_claude } = order {
            self.give_up(asks_claude).await;
        }
        if order != Order::Again {
            return Next::Answered(None);
        }
        if is_news && let Some(cause) = &self.pause.cause {
            self.exchange.services.outbox.tell_once(printable(cause));
        }
        self.try_again()
    }

    async fn say_for_voice(&mut self, reply: &str) {
        let reply = if reply.is_empty() { "(no reply)" } else { reply };
        self.steps.byline.expect(None, true);
        self.answer.say(&format!("{VOICE_MARK} {reply}")).await;
    }

    /// Says why Codex cannot go on. In `auto` Claude is asked next, so that its own error arms auto-continue.
    async fn give_up(&mut self, asks_claude: bool) {
        let cause = printable(
            self.pause.cause.as_deref().unwrap_or("No stand-in can answer just now. /nightshift shows their limits."),
        );
        let answer = &mut self.answer;
        if let Some(brief) = &answer.brief {
            *brief.failure.lock() = Some(cause.clone());
            answer.say(&cause).await;
        } else if self.id.agent.is_some() {
            answer.exchange.services.outbox.tell(format!("A subagent cannot be covered. {cause}"));
            // With nothing said, Claude is asked, and the host reports the subagent as failed.
            if answer.has_text || !asks_claude {
                answer.say(&format!("This subagent failed, and its task is not finished. {cause}")).await;
            }
        } else {
            let limit = self.steps.owner.status().limit;
            let reset =
                limit.and_then(|limit| Some(format!(" Claude's {} resets at {}.", limit.name, when(limit.resets_at?))));
            let cause = if self.exchange.scene.attended { as_markdown(&cause) } else { cause };
            answer.say(&format!("{cause}{}", reset.unwrap_or_default())).await;
            if asks_claude {
                answer.ask_claude().await;
            }
        }
    }
}

/// The notice of the next source says that a plan is spent. Any other cause for passing a source over is news.
fn is_news(relayed: &Relayed, run: &Run, has_other_sources: bool) -> bool {
    let Relayed::Ended(End::Failed(failure)) = relayed else { return false };
    match failure.kind {
        Setback::Spent { until } => until.is_none() || run.fallback.is_some(),
        Setback::Unusable | Setback::Unfit | Setback::Flawed(_) => true,
        // With no other source, the pause that follows says so.
        Setback::Denied | Setback::Refused => has_other_sources,
        _ => false,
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
    let then = results.as_ref().and_then(|returned| returned.results.then);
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
    Ok(relay(answer, run, is_main, then).await)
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
