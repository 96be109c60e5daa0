//! The rules of one run.

use alloc::collections::BTreeSet;

use handoff::text::{clip, line};
use handoff::tools::may_write;
use jiff::Timestamp;
use standin::{Action, Event, Failure, Fault, Finished, Pulse, Setback, Tokens, ToolCall};

use super::calls::Series;
use super::check::{Checking, Next, Stage};
use super::messages::{Effect, Input, Results, Settled, Terms};
use super::repeats::{self, Repeat, Repeats};
use super::silence::{self, Finding, Silence};
use super::speech::Speech;
use crate::end::{End, LooseEnds, Restart};
use crate::prelude::*;

const REASONING_KEPT: usize = 4_000;
const MAX_SERIES: usize = 256;
const NUDGE: &str = "Claude Code itself, and not the user, says: your last reply was empty. If the work is not \
    finished, carry on with it. If it is, give your closing message.";

pub struct Machine {
    terms: Terms,
    tally: Tally,
    speech: Speech,
    reasoning: String,
    silence: Silence,
    repeats: Repeats,
    checking: Checking,
    /// What the stand-in has asked of the host.
    series: Vec<Series>,
    /// The items of the actions that it is doing with its own tools.
    actions: BTreeSet<String>,
    questions: usize,
    /// Whether the turn may end here: with words, or with an image.
    has_answered: bool,
    is_nudged: bool,
    /// Its source has reached a cap or a reserve.
    is_used_up: bool,
    /// The stand-in has stopped. The host goes on with its calls all the same, and what they change belongs to this run.
    ending: Option<End>,
    has_ended: bool,
    effects: Vec<Effect>,
}

/// What a run has come to.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub answer: String,
    pub has_output: bool,
    has_unanswered: bool,
    pub tried_image: bool,
    pub tokens: Tokens,
    /// The thread lacks something that was done, so a model that went on in it might do that again.
    pub is_thread_behind: bool,
}

impl Machine {
    pub fn new(terms: Terms, now: Timestamp) -> Self {
        Self {
            terms,
            tally: Tally::default(),
            speech: Speech::default(),
            reasoning: String::new(),
            silence: Silence::since(now),
            repeats: Repeats::default(),
            checking: Checking::default(),
            series: Vec::new(),
            actions: BTreeSet::new(),
            questions: 0,
            has_answered: false,
            is_nudged: false,
            is_used_up: false,
            ending: None,
            has_ended: false,
            effects: Vec::new(),
        }
    }

    pub fn handle(&mut self, input: Input, now: Timestamp) -> Vec<Effect> {
        match input {
            _ if self.has_ended => {}
            Input::Results(results) => {
                self.silence = Silence::since(now);
                self.settle(results);
            }
            Input::Stop(end) => {
                // A result that was due has then been kept from the stand-in.
                self.tally.is_thread_behind |= matches!(end, End::Failed(_));
                self.halt(end);
                self.end();
            }
            _ if !self.is_listening() => {}
            Input::StandIn(event) => self.hear(event, now),
            Input::Check(Some(call)) => {
                self.effects.push(Effect::Calls(vec![call.clone()]));
                self.checking.stage = Stage::Running(call);
            }
            Input::Check(None) => self.finish(),
            Input::Translated(request, Ok(calls)) => self.give_host(Series::new(request, calls)),
            Input::Translated(request, Err(why)) => self.refuse(request, why),
            Input::Answer(approval, allow) => {
                self.questions = self.questions.saturating_sub(1);
                self.silence = Silence::since(now);
                self.effects.push(Effect::Decide(approval, allow));
            }
            Input::Timeout if self.silence.has_slept(self.terms.silence_timeout, now) => {
                self.silence = Silence::since(now);
            }
            Input::Timeout => self.effects.push(Effect::FeelPulse),
            Input::Pulse(pulse) => self.look_into_silence(pulse, now),
        }
        if self.series.is_empty() {
            if self.is_used_up && self.is_listening() && self.actions.is_empty() && !self.has_answered {
                self.give_way();
            }
            self.end();
        }
        core::mem::take(&mut self.effects)
    }

    /// What the stand-in has begun is finished, and then the run gives way to another source.
    pub fn forbid_requests(&mut self) {
        self.is_used_up = true;
    }

    /// When [`Input::Timeout`] is due. The host and the user have limits of their own.
    pub fn deadline(&self) -> Option<Timestamp> {
        let waits_for_stand_in = self.awaits_events() && self.series.is_empty() && self.questions == 0;
        waits_for_stand_in.then(|| self.silence.deadline(self.terms.silence_timeout))
    }

    /// Whether the stand-in may have more to say.
    pub fn is_listening(&self) -> bool {
        self.ending.is_none() && !self.has_ended
    }

    /// Whether the stand-in's turn is under way. It is not during the check.
    pub fn awaits_events(&self) -> bool {
        self.is_listening() && !self.checking.is_under_way()
    }

    pub fn tally(&self) -> Tally {
        let answer = if self.has_answered { self.speech.last_message() } else { "" };
        Tally { answer: answer.to_owned(), ..self.tally.clone() }
    }

    fn hear(&mut self, event: Event, now: Timestamp) {
        match &event {
            // A retry is no sign of life from the backend, and neither is the chatter that goes with it.
            Event::Retrying(_) => {}
            Event::Alive if self.silence.trouble.is_some() => {}
            _ => self.silence = Silence::since(now),
        }
        match event {
            Event::Text { item, text } => {
                self.stop_thinking();
                let text = self.speech.hear(&item, &text);
                self.has_answered |= !self.speech.last_message().trim().is_empty();
                self.tally.has_output = true;
                self.effects.push(Effect::Say(text));
            }
            Event::Reasoning(text) => {
                self.reasoning = clip(&(core::mem::take(&mut self.reasoning) + &text), REASONING_KEPT);
                let thought = self.reasoning.trim_end().rsplit("\n\n").next().unwrap_or_default().replace("**", "");
                self.effects.push(Effect::Show(Some(format!(
                    "{} is thinking: {}",
                    self.terms.who,
                    line(&thought, 300)
                ))));
            }
            Event::Retrying(why) => {
                self.speech.retrying();
                self.effects.push(Effect::Show(Some(format!(
                    "{} is reconnecting: {}",
                    self.terms.who,
                    line(&why, 200)
                ))));
                self.silence.trouble = Some(line(&why, 200));
            }
            Event::ToolCall(call) => self.ask_host(call),
            // Nothing is done behind the host's back.
            Event::Approval(approval) if self.terms.through_host => self.effects.push(Effect::Decide(approval, false)),
            Event::Approval(approval) => {
                self.questions += 1;
                self.effects.push(Effect::Ask(approval));
            }
            Event::Started { item, action } => self.open_row(item, action),
            Event::Finished(finished) => self.finish_row(finished),
            Event::Notice(text) => self.effects.push(Effect::TellOnce(text)),
            Event::Used(tokens) => self.tally.tokens += tokens,
            Event::GoingOn => self.has_answered = false,
            Event::Alive => {}
            Event::Done(Ok(())) if self.has_answered && self.terms.check.is_some() && !self.checking.is_current => {
                self.checking.stage = Stage::Preparing;
                self.effects.push(Effect::PrepareCheck);
            }
            Event::Done(Ok(())) if self.has_answered => self.finish(),
            Event::Done(Ok(())) if self.is_nudged => {
                let message =
                    format!("{} has ended twice with an empty reply, so its work may be unfinished.", self.terms.who);
                self.ending = Some(End::Failed(Setback::Unusable.because(message).of(Fault::Silence)));
            }
            Event::Done(Ok(())) => {
                self.is_nudged = true;
                self.effects.push(Effect::Prompt(NUDGE.into()));
            }
            Event::Done(Err(failure)) => self.fail(failure),
        }
    }

    fn finish(&mut self) {
        let loose_ends = LooseEnds { has_unanswered: self.tally.has_unanswered, ..LooseEnds::default() };
        self.ending = Some(End::Finished(loose_ends));
    }

    fn fail(&mut self, failure: Failure) {
        self.tally.is_thread_behind |= matches!(failure.kind, Setback::Died | Setback::Forgot | Setback::Full);
        match failure.kind {
            Setback::Forgot if !self.terms.is_in_new_thread => {
                let notice = format!(
                    "{}'s thread could not be continued, so it has a new one and was told the chat again.",
                    self.terms.who
                );
                if !self.is_nudged {
                    self.effects.push(Effect::Tell(notice));
                }
                self.ending = Some(End::Outdated(Restart::Thread));
            }
            Setback::Forgot => self.ending = Some(End::Failed(Failure { kind: Setback::Unusable, ..failure })),
            // Such a failure may be Nightshift's own finding, of a turn that is still going.
            Setback::Fatal => self.halt(End::Failed(failure)),
            _ => self.ending = Some(End::Failed(failure)),
        }
    }

    /// Stops the stand-in, unless it has stopped by itself.
    fn halt(&mut self, end: End) {
        if self.ending.is_none() {
            self.effects.push(Effect::Interrupt);
            self.ending = Some(end);
        }
    }

    fn give_way(&mut self) {
        self.tally.is_thread_behind = true;
        self.halt(End::Outdated(Restart::Source));
    }

    fn end(&mut self) {
        let Some(ending) = self.ending.take() else { return };
        let has_failed = matches!(ending, End::Failed(_));
        self.tally.is_thread_behind |= !self.series.is_empty() || (has_failed && !self.actions.is_empty());
        self.effects.extend(self.series.drain(..).flat_map(|series| series.stage).map(Effect::RecordUnsettled));
        if let Stage::Running(call) = core::mem::take(&mut self.checking.stage) {
            self.effects.push(Effect::RecordUnsettled(call));
        }
        self.effects.push(Effect::End(ending));
        self.has_ended = true;
    }

    fn look_into_silence(&mut self, pulse: Pulse, now: Timestamp) {
        let Terms { who, place, silence_timeout: timeout, .. } = self.terms.clone();
        let is_busy = !self.actions.is_empty() || (pulse == Pulse::InTool && self.silence.trouble.is_none());
        let failure = match self.silence.look(is_busy, timeout, now) {
            _ if pulse == Pulse::Frozen => {
                Setback::Died.because(format!("{who} stopped unexpectedly (it had frozen)."))
            }
            Finding::Bearable => return,
            Finding::WorthAWarning => {
                let waited = silence::WARN_AFTER.as_secs();
                let patience = timeout.as_secs();
                let warning = format!(
                    "{who} has been silent for {waited} s. Nightshift starts it again after {patience} s; Esc stops it now."
                );
                self.effects.push(Effect::Tell(warning));
                return;
            }
            Finding::TooLong => {
                let cause = format!("no answer in {} s, the `silence_timeout` setting", timeout.as_secs());
                let cause = self.silence.trouble.take().unwrap_or(cause);
                Setback::Passing.because(format!("{who} cannot reach {place} ({cause}). Check your network."))
            }
        };
        self.tally.is_thread_behind |= failure.kind == Setback::Died;
        self.halt(End::Failed(failure));
    }

    fn ask_host(&mut self, request: ToolCall) {
        self.act();
        if !self.terms.through_host {
            self.refuse(request, "That tool is gone. Use your own.".into());
        } else if self.series.len() >= MAX_SERIES {
            self.refuse(request, "Too many calls are under way. Wait for their results.".into());
        } else {
            self.effects.push(Effect::Translate(request));
        }
    }

    fn give_host(&mut self, series: Series) {
        if series.stage.is_empty() {
            self.reply(series);
            return;
        }
        self.tally.has_output = true;
        self.effects.push(Effect::Calls(series.stage.clone()));
        self.series.push(series);
    }

    fn refuse(&mut self, request: ToolCall, why: String) {
        let mut series = Series::new(request, Vec::new());
        series.texts = vec![why];
        series.is_success = false;
        self.reply(series);
    }

    fn settle(&mut self, mut results: Results) {
        if let Some(restart) = results.then {
            self.halt(End::Outdated(restart));
        }
        let answered: Vec<_> = self.series.extract_if(.., |series| series.is_answered_by(&results)).collect();
        for mut series in answered {
            for settled in series.settle(&mut results, self.terms.reads_documents) {
                self.tally.has_unanswered |= settled.verdict.timed_out;
                if !settled.result.failed && may_write(&settled.call.name) {
                    self.repeats.forget();
                }
                self.effects.push(Effect::Record(settled.into()));
            }
            if !self.is_listening() {
                self.tally.is_thread_behind = true;
            } else if series.advance() {
                self.give_host(series);
            } else {
                self.reply(series);
            }
        }
        if let Stage::Running(call) = &self.checking.stage
            && let Some(result) = results.by_id.remove(&call.id)
        {
            let verdict = results.verdicts.iter().find(|verdict| verdict.id == call.id).cloned().unwrap_or_default();
            self.conclude_check(Settled { call: call.clone(), result, verdict });
        }
        if results.then.is_some() {
            self.end();
        }
    }

    fn conclude_check(&mut self, settled: Settled) {
        self.checking.stage = Stage::Idle;
        let (check, next) = self.checking.conclude(self.terms.check.as_deref().unwrap_or_default(), &settled);
        self.effects.extend([Effect::Record(settled.into()), Effect::RecordCheck(check)]);
        match next {
            _ if !self.is_listening() => {}
            Next::Mend(_) if self.is_used_up => self.give_way(),
            Next::Mend(prompt) => {
                self.act();
                self.checking.is_current = true;
                self.effects.push(Effect::Prompt(prompt));
            }
            Next::End(words) => {
                let answer = if self.terms.repeats_answer { self.speech.last_message() } else { "" };
                self.effects.push(Effect::Say(format!("{answer}\n\n{words}").trim_start().to_owned()));
                self.finish();
            }
        }
    }

    fn reply(&mut self, series: Series) {
        let mut text = series.reply();
        let Series { request, output, image_urls, is_success, .. } = series;
        match if is_success { Repeat::Harmless } else { self.count_failure(&repeats::gist(&request), &output) } {
            Repeat::Harmless => {}
            Repeat::Suspect => text = format!("{text}\n\n{}", repeats::WARNING),
            Repeat::Loop => return self.tally.is_thread_behind = true,
        }
        if self.is_used_up {
            self.give_way();
            return;
        }
        self.effects.push(Effect::Reply { to: request, is_success, text, image_urls });
    }

    fn count_failure(&mut self, call: &str, output: &str) -> Repeat {
        let repeat = self.repeats.failed(call, output);
        if repeat == Repeat::Loop {
            let who = &self.terms.who;
            let call = line(call, 200);
            let times = repeats::STOP_AT;
            let message = format!("{who} was stopped in a loop: this failed {times} times in the same way: {call}");
            self.halt(End::Failed(Setback::Fatal.because(message)));
        }
        repeat
    }

    fn open_row(&mut self, item: String, action: Action) {
        self.act();
        self.tally.has_output = true;
        self.tally.tried_image |= action == Action::Image;
        self.actions.insert(item.clone());
        self.effects.push(Effect::OpenRow { item, action });
    }

    fn finish_row(&mut self, finished: Finished) {
        if !self.actions.contains(&finished.item) {
            self.open_row(finished.item.clone(), finished.action.clone());
        }
        self.actions.remove(&finished.item);
        self.has_answered |= finished.action == Action::Image;
        let has_failed = finished.status != "completed" || finished.exit_code.is_some_and(|code| code != 0);
        let call = match &finished.action {
            Action::Command(command) => command.clone(),
            action => format!("{action:?}"),
        };
        let output = finished.output.clone();
        self.effects.push(Effect::FinishRow(finished));
        if !has_failed {
            self.repeats.forget();
        } else if self.count_failure(&call, &output) == Repeat::Suspect {
            self.effects.push(Effect::Steer(repeats::WARNING.into()));
        }
    }

    fn act(&mut self) {
        self.stop_thinking();
        self.speech.acted();
        // A model that has gone on working since it was prompted may be prompted again.
        self.has_answered = false;
        self.is_nudged = false;
        self.checking.is_current = false;
    }

    fn stop_thinking(&mut self) {
        self.reasoning.clear();
        self.effects.push(Effect::Show(None));
    }
}
