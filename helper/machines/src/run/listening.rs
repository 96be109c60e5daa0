//! What follows from a stand-in's words, from the end of its turn, and from its silence.

use handoff::ledger::Completion;
use handoff::text::{clip, line};
use jiff::Timestamp;
use standin::{Event, Failure, Fault, Flaw, Pulse, Setback};

use super::check::Stage;
use super::closing::{GO_ON, Status};
use super::messages::{Effect, Terms};
use super::silence::{self, Finding, Silence};
use super::state::Machine;
use crate::end::{End, LooseEnds, Restart};
use crate::prelude::*;

const REASONING_KEPT: usize = 4_000;
const WAS_EMPTY: &str = "Claude Code itself, and not the user, says: your last reply was empty. If the work is not \
    finished, carry on with it. If it is, give your closing message.";

impl Machine {
    pub(super) fn hear(&mut self, event: Event, now: Timestamp) {
        match &event {
            // A retry is no sign of life from the backend, and neither is the chatter that goes with it.
            Event::Retrying(_) => {}
            Event::Alive if self.silence.trouble.is_some() => {}
            _ => self.silence = Silence::since(now),
        }
        match event {
            Event::Text { item, text } => self.hear_text(&item, &text),
            Event::Reasoning(text) => self.hear_thought(&text),
            Event::Retrying(why) => {
                let why = line(&why, 200);
                self.closing.end_message();
                self.speech.retrying();
                self.effects.push(Effect::Show(Some(format!("{} is reconnecting: {why}", self.terms.who))));
                self.silence.trouble = Some(why);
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
            Event::Done(Ok(())) => {
                self.end_message();
                if self.has_answered && !self.closing.awaits_reply {
                    self.weigh_answer();
                } else {
                    self.prompt_after_nothing();
                }
            }
            Event::Done(Err(failure)) => self.fail(failure),
        }
    }

    fn hear_text(&mut self, item: &str, text: &str) {
        self.stop_thinking();
        if self.is_stuck_on(text) {
            return;
        }
        if !self.terms.asks_status {
            self.say(item, text);
            return;
        }
        if !self.closing.is_in(item) {
            self.end_message();
        }
        let certain = self.closing.hear(item, text);
        self.say(item, &certain);
    }

    /// Shows what was held back of the last message, since that has turned out to be no tag.
    pub(super) fn end_message(&mut self) {
        let (item, rest) = self.closing.end_message();
        self.say(&item, &rest);
    }

    fn say(&mut self, item: &str, text: &str) {
        if text.is_empty() {
            return;
        }
        let text = self.speech.hear(item, text);
        self.has_answered |= !self.speech.last_message().trim().is_empty();
        self.tally.has_output = true;
        self.effects.push(Effect::Say(text));
    }

    fn hear_thought(&mut self, text: &str) {
        if self.is_stuck_on(text) {
            return;
        }
        self.reasoning = clip(&(core::mem::take(&mut self.reasoning) + text), REASONING_KEPT);
        let thought = self.reasoning.trim_end().rsplit("\n\n").next().unwrap_or_default().replace("**", "");
        self.effects.push(Effect::Show(Some(format!("{} is thinking: {}", self.terms.who, line(&thought, 300)))));
    }

    fn is_stuck_on(&mut self, text: &str) -> bool {
        let Some(sentence) = self.repeats.said(text) else { return false };
        self.stop_loop("it said this again and again", &sentence);
        true
    }

    fn prompt_after_nothing(&mut self) {
        if self.leaving.is_some() {
            self.give_way();
        } else if core::mem::replace(&mut self.is_prompted, true) {
            let message =
                format!("{} has ended twice with an empty reply, so its work may be unfinished.", self.terms.who);
            self.ending = Some(End::Failed(Setback::Refused.because(message).of(Fault::Silence)));
        } else {
            self.effects.push(Effect::Prompt(WAS_EMPTY.into()));
        }
    }

    /// An answer is the end only if it says so.
    fn weigh_answer(&mut self) {
        if self.completion() != Completion::Unknown {
            self.check_and_finish();
        } else if self.leaving.is_some() {
            self.give_way();
        } else if self.closing.may_nudge() {
            self.speech.nudged();
            self.effects.push(Effect::Prompt(GO_ON.into()));
        } else if self.closing.status == Some(Status::Unfinished) {
            let message =
                format!("{} says that the request is unfinished, and does not go on with it.", self.terms.who);
            self.fail(Setback::Flawed(Flaw::Loop).because(message));
        } else {
            self.check_and_finish();
        }
    }

    fn completion(&self) -> Completion {
        let is_image_alone = self.tally.tried_image && self.speech.last_message().is_empty();
        match self.closing.status {
            _ if !self.terms.asks_status || is_image_alone => Completion::Done,
            Some(Status::Done) => Completion::Done,
            Some(Status::Waiting) => Completion::Waiting,
            Some(Status::Unfinished) | None => Completion::Unknown,
        }
    }

    fn check_and_finish(&mut self) {
        if self.terms.check.is_some() && !self.checking.is_current {
            self.checking.stage = Stage::Preparing;
            self.effects.push(Effect::PrepareCheck);
        } else {
            self.finish();
        }
    }

    pub(super) fn finish(&mut self) {
        let ends =
            LooseEnds { completion: self.completion(), has_unanswered: self.tally.has_unanswered, has_todos: false };
        self.ending = Some(End::Finished(ends));
    }

    fn fail(&mut self, failure: Failure) {
        self.tally.is_thread_behind |=
            matches!(failure.kind, Setback::Died | Setback::Forgot | Setback::Full | Setback::Flawed(_));
        match failure.kind {
            // In a new thread it would answer again, and be asked again.
            Setback::Forgot if self.closing.is_nudged() => self.finish(),
            Setback::Forgot if !self.terms.is_in_new_thread => {
                let notice = format!(
                    "{}'s thread could not be continued, so it has a new one and was told the chat again.",
                    self.terms.who
                );
                if !self.is_prompted {
                    self.effects.push(Effect::Tell(notice));
                }
                self.ending = Some(End::Outdated(Restart::Thread));
            }
            Setback::Forgot => self.ending = Some(End::Failed(Failure { kind: Setback::Refused, ..failure })),
            // Such a failure may be Nightshift's own finding, of a turn that is still going.
            Setback::Fatal | Setback::Unfit => self.halt(End::Failed(failure)),
            _ => self.ending = Some(End::Failed(failure)),
        }
    }

    pub(super) fn look_into_silence(&mut self, pulse: Pulse, now: Timestamp) {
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
}
