//! What a run's machine is told, and what it answers.

use alloc::collections::BTreeMap;

use handoff::ledger::Check;
use handoff::results::ToolResult;
use jiff::SignedDuration;
use protocol::{Advice, Decision, HostCall, Sign, TryInside, Verdict};
use standin::{Action, Approval, Event, Finished, Pulse, ToolCall};

use crate::end::{End, Restart};
use crate::prelude::*;

#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// The stand-in's name, and that of its provider.
    pub who: String,
    pub place: String,
    pub reads_documents: bool,
    /// The stand-in acts through the host's tools, and not with its own.
    pub through_host: bool,
    pub silence_timeout: SignedDuration,
    /// The run is the restart for a new thread, so yet another would cure nothing.
    pub is_in_new_thread: bool,
    /// The command that checks the project once the work is done.
    pub check: Option<String>,
    /// Only the last message is read, as by a script, so the answer must come again after the check.
    pub repeats_answer: bool,
    /// The stand-in has been told to say how the request stands, whenever it ends its turn.
    pub asks_status: bool,
}

/// What the host has made of one step's calls.
#[derive(Debug, Default)]
pub struct Results {
    pub by_id: BTreeMap<String, ToolResult>,
    pub verdicts: Vec<Verdict>,
    /// Someone else takes over for this reason, so they are only put on record.
    pub then: Option<Restart>,
}

impl Results {
    /// For `calls` that were not put to the host. `why` is for the stand-in, and `remedy` for the user.
    pub fn refusing(calls: &[HostCall], why: &str, remedy: &str) -> Self {
        let result = ToolResult { text: why.to_owned(), failed: true, ..ToolResult::default() };
        let advice = Advice { remedy: remedy.to_owned(), ..Advice::default() };
        let verdict = |call: &HostCall| Verdict {
            id: call.id.clone(),
            decision: Some(Decision::Deny),
            advice: Some(advice.clone()),
            ..Verdict::default()
        };
        let by_id = calls.iter().map(|call| (call.id.clone(), result.clone())).collect();
        Self { by_id, verdicts: calls.iter().map(verdict).collect(), ..Self::default() }
    }
}

#[derive(Debug)]
pub struct Settled {
    pub call: HostCall,
    pub result: ToolResult,
    pub verdict: Verdict,
}

impl Settled {
    pub fn was_declined(&self) -> bool {
        let is_refused = matches!(self.verdict.decision, Some(Decision::Ask | Decision::Deny));
        self.result.failed && (self.verdict.timed_out || is_refused)
    }

    /// Whether it has asked to leave the sandbox, and nobody has answered.
    pub(super) fn is_to_be_tried_inside(&self) -> bool {
        match self.verdict.advice.as_ref().map(|advice| advice.try_inside) {
            Some(TryInside::IfUnanswered) => self.verdict.timed_out,
            Some(TryInside::IfDeclined) => self.was_declined() && self.verdict.by.is_none(),
            Some(TryInside::Never) | None => false,
        }
    }

    /// What Nightshift has to say of it to the stand-in.
    pub(super) fn advice(&self) -> Vec<String> {
        let Self { result, verdict, .. } = self;
        let Some(advice) = &verdict.advice else { return Vec::new() };
        if verdict.decision != Some(Decision::Allow) {
            let is_news = |concern: &String| result.failed && !result.text.contains(concern);
            return Vec::from_iter(advice.concern.clone().filter(is_news));
        }
        let is_due = |sign: &Sign| match sign {
            Sign::Always => true,
            Sign::Failure => result.failed,
            Sign::Says(words) => words.iter().any(|it| result.text.contains(it)),
        };
        let mut texts: Vec<_> =
            advice.hints.iter().filter(|hint| is_due(&hint.sign)).map(|hint| hint.text.clone()).collect();
        texts.dedup();
        texts
    }

    /// Whether it is left running in the background.
    pub fn goes_on(&self) -> bool {
        self.call.name == "Monitor" || self.call.input["run_in_background"] == true || self.verdict.went_on
    }

    /// That of a command which has come to its end.
    pub fn exit_code(&self) -> Option<i64> {
        if self.result.failed {
            handoff::tools::exit_code_in(&self.result.text)
        } else {
            (!self.goes_on()).then_some(self.verdict.is_excused.into())
        }
    }
}

#[derive(Debug)]
pub enum Input {
    StandIn(Event),
    /// The host's calls that do what was asked, or why there can be none.
    Translated(ToolCall, Result<Vec<HostCall>, String>),
    Results(Results),
    /// The call that runs the check, or nothing if no file has changed.
    Check(Option<HostCall>),
    /// Whether the user has allowed it.
    Answer(Approval, bool),
    Pulse(Pulse),
    /// The deadline has come.
    Timeout,
    Stop(End),
}

impl Input {
    /// Whether the stand-in's next request to its model may follow this.
    pub fn may_lead_to_request(&self) -> bool {
        match self {
            // With no output, it is only the start of an answer.
            Self::StandIn(Event::Used(tokens)) => tokens.output > 0,
            Self::StandIn(Event::Finished(_)) | Self::Results(_) => true,
            _ => false,
        }
    }
}

#[derive(Debug)]
pub enum Effect {
    Say(String),
    /// What the stand-in is thinking, or waiting for.
    Show(Option<String>),
    Tell(String),
    TellOnce(String),
    /// Gets [`Input::Translated`].
    Translate(ToolCall),
    /// Gets [`Input::Results`]. Those that can write reach the host only behind a checkpoint.
    Calls(Vec<HostCall>),
    Reply {
        to: ToolCall,
        is_success: bool,
        text: String,
        image_urls: Vec<String>,
    },
    Record(Box<Settled>),
    /// The result of this call will never come.
    RecordUnsettled(HostCall),
    /// Gets [`Input::Answer`].
    Ask(Approval),
    Decide(Approval, bool),
    OpenRow {
        item: String,
        action: Action,
    },
    FinishRow(Finished),
    Steer(String),
    /// Starts another turn in the same thread.
    Prompt(String),
    /// Gets [`Input::Check`].
    PrepareCheck,
    RecordCheck(Check),
    /// Gets [`Input::Pulse`].
    FeelPulse,
    Interrupt,
    /// The last effect.
    End(End),
}
