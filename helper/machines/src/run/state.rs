//! One run, and the rules for its actions. `listening` has those for the stand-in's words and silences.

use alloc::collections::BTreeSet;

use handoff::text::line;
use jiff::Timestamp;
use standin::{Action, Finished, Flaw, Setback, Tokens, ToolCall};

use super::calls::Series;
use super::check::{Checking, Next, Stage};
use super::closing::Closing;
use super::messages::{Effect, Input, Results, Settled, Terms};
use super::repeats::{self, Deed, Repeat, Repeats};
use super::silence::Silence;
use super::speech::Speech;
use crate::end::{End, Restart};
use crate::prelude::*;

const MAX_SERIES: usize = 256;

pub struct Machine {
    pub(super) terms: Terms,
    pub(super) tally: Tally,
    pub(super) speech: Speech,
    pub(super) closing: Closing,
    pub(super) reasoning: String,
    pub(super) silence: Silence,
    pub(super) repeats: Repeats,
    pub(super) checking: Checking,
    /// What the stand-in has asked of the host.
    series: Vec<Series>,
    /// The items of the actions that it is doing with its own tools.
    pub(super) actions: BTreeSet<String>,
    pub(super) questions: usize,
    /// Whether the turn may end here: with words, or with an image.
    pub(super) has_answered: bool,
    /// It has been told that its reply was empty.
    pub(super) is_prompted: bool,
    /// It has left a command or a subagent running.
    has_background: bool,
    /// Why it is to make no further request. What it has begun is finished first.
    pub(super) leaving: Option<Restart>,
    /// The stand-in has stopped. The host goes on with its calls all the same, and what they change belongs to this run.
    pub(super) ending: Option<End>,
    has_ended: bool,
    pub(super) effects: Vec<Effect>,
}

/// What a run has come to.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub answer: String,
    pub has_output: bool,
    pub(super) has_unanswered: bool,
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
            closing: Closing::default(),
            reasoning: String::new(),
            silence: Silence::since(now),
            repeats: Repeats::default(),
            checking: Checking::default(),
            series: Vec::new(),
            actions: BTreeSet::new(),
            questions: 0,
            has_answered: false,
            is_prompted: false,
            has_background: false,
            leaving: None,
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
            if self.is_listening() && self.actions.is_empty() && !self.has_answered {
                self.give_way();
            }
            self.end();
        }
        core::mem::take(&mut self.effects)
    }

    /// What the stand-in has begun is finished, and then the run gives way to another source.
    pub fn forbid_requests(&mut self) {
        self.leaving.get_or_insert(Restart::Source);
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

    /// Stops the stand-in, unless it has stopped by itself.
    pub(super) fn halt(&mut self, end: End) {
        if self.ending.is_none() {
            self.effects.push(Effect::Interrupt);
            self.ending = Some(end);
        }
    }

    /// Ends the run, if it is leaving.
    pub(super) fn give_way(&mut self) {
        if let Some(restart) = self.leaving {
            self.tally.is_thread_behind = true;
            self.halt(End::Outdated(restart));
        }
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

    pub(super) fn ask_host(&mut self, request: ToolCall) {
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
        // In a folder that the host has left, nothing more may be done.
        let ends_at_once = results.then == Some(Restart::Folder);
        if ends_at_once {
            self.halt(End::Outdated(Restart::Folder));
        }
        self.leaving = results.then.or(self.leaving);
        let answered: Vec<_> = self.series.extract_if(.., |series| series.is_answered_by(&results)).collect();
        for mut series in answered {
            for settled in series.settle(&mut results, self.terms.reads_documents) {
                let has_failed_inside = series.is_second_try && settled.result.failed && !settled.advice().is_empty();
                if !settled.is_to_be_tried_inside() {
                    self.tally.has_unanswered |= settled.verdict.timed_out || has_failed_inside;
                }
                self.has_background |= settled.goes_on() || settled.call.name == "Agent";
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
        if ends_at_once {
            self.end();
        }
    }

    fn conclude_check(&mut self, settled: Settled) {
        self.checking.stage = Stage::Idle;
        let (check, next) = self.checking.conclude(self.terms.check.as_deref().unwrap_or_default(), &settled);
        self.effects.extend([Effect::Record(settled.into()), Effect::RecordCheck(check)]);
        match next {
            _ if !self.is_listening() => {}
            Next::Mend(_) if self.leaving.is_some() => self.give_way(),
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
        let outcome = output + &image_urls.concat();
        match self.judge(&Deed::of_call(&request, &outcome, !is_success, self.has_background)) {
            Repeat::Harmless => {}
            Repeat::Suspect => text = format!("{text}\n\n{}", repeats::WARNING),
            Repeat::Loop => return,
        }
        if self.leaving.is_some() {
            self.has_answered = false;
            return;
        }
        self.effects.push(Effect::Reply { to: request, is_success, text, image_urls });
    }

    fn judge(&mut self, deed: &Deed) -> Repeat {
        let repeat = self.repeats.did(deed);
        if repeat == Repeat::Loop {
            self.stop_loop("it did this again and again, with the same result", &deed.gist);
        }
        repeat
    }

    pub(super) fn stop_loop(&mut self, how: &str, what: &str) {
        let message = format!("{} was stopped in a loop: {how}: {}", self.terms.who, line(what, 200));
        self.tally.is_thread_behind = true;
        self.halt(End::Failed(Setback::Flawed(Flaw::Loop).because(message)));
    }

    pub(super) fn open_row(&mut self, item: String, action: Action) {
        self.act();
        self.tally.has_output = true;
        self.tally.tried_image |= action == Action::Image;
        self.actions.insert(item.clone());
        self.effects.push(Effect::OpenRow { item, action });
    }

    pub(super) fn finish_row(&mut self, finished: Finished) {
        if !self.actions.contains(&finished.item) {
            self.open_row(finished.item.clone(), finished.action.clone());
        }
        self.actions.remove(&finished.item);
        self.has_answered |= finished.action == Action::Image;
        let deed = Deed::of_row(&finished);
        self.effects.push(Effect::FinishRow(finished));
        if self.judge(&deed) == Repeat::Suspect {
            self.effects.push(Effect::Steer(repeats::WARNING.into()));
        }
    }

    fn act(&mut self) {
        self.end_message();
        self.stop_thinking();
        self.speech.acted();
        self.closing.acted();
        self.repeats.acted();
        // A model that has gone on working since it was prompted may be prompted again.
        self.has_answered = false;
        self.is_prompted = false;
        self.checking.is_current = false;
    }

    pub(super) fn stop_thinking(&mut self) {
        self.reasoning.clear();
        self.effects.push(Effect::Show(None));
    }
}
