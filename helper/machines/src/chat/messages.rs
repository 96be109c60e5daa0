//! What the machine is told, and what it answers.

use handoff::Speaker;
use handoff::limit::{Limit, Mode, Refusal};
use jiff::{SignedDuration, Timestamp};
use protocol::Ending;
use serde::{Deserialize, Serialize};
use standin::Flaw;

use crate::end::{End, Restart};
use crate::prelude::*;

/// Words of the chat. They are never printed, so that inputs and effects can go to the log.
#[derive(Clone, Default, PartialEq)]
pub struct Private(pub String);

impl core::fmt::Debug for Private {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.write_str("…")
    }
}

/// One conversation in the chat.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LaneId {
    Main,
    Subagent(String),
    /// Work that is no conversation of the host's: a summary, a judgement or a job.
    Aside(u64),
}

impl LaneId {
    /// Whether it is one of the host's conversations.
    pub fn has_steps(&self) -> bool {
        matches!(self, Self::Main | Self::Subagent(_))
    }
}

impl From<Option<String>> for LaneId {
    fn from(agent: Option<String>) -> Self {
        agent.map_or(Self::Main, Self::Subagent)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(pub u64);

/// Who stands in for Claude: a place among the sources in the user's settings. As a rule 0 is their Codex plan.
pub type Source = usize;

/// Who is asked a few words, to see whether its limit still holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Probed {
    /// With the main lane's model.
    Claude,
    Source(Source),
}

/// The settings and circumstances that bear on the machine's decisions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub session: String,
    /// Claude's model in the main lane.
    pub model: String,
    pub mode: Mode,
    /// What is left of Claude's window is kept for the user, so `Mode::Auto` asks only stand-ins.
    pub spares_claude: bool,
    pub fallbacks: usize,
    /// The source that is meant when the user asks for Codex.
    pub codex_source: Source,
    /// Whether a turn is also covered when Claude is overloaded or down.
    pub covers_outages: bool,
    /// How long a source's outage lasts before the next is tried.
    pub fallback_after: SignedDuration,
    /// How long failures are retried where a script, a job or Claude is waiting. A chat's are retried to the end.
    pub retry_timeout: SignedDuration,
    pub is_script: bool,
    /// How many subagents Codex runs at once.
    pub slots: usize,
    pub resumes: bool,
    /// Whether the host continues by itself after it has shown a limit.
    pub host_continues: bool,
    /// Whether the review gate is on.
    pub is_gated: bool,
}

/// A model and an effort for one message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pick {
    pub model: Option<String>,
    pub effort: Option<String>,
}

/// How a turn came about.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Origin {
    /// The user's prompt, or the host's own.
    #[default]
    Chat,
    /// `/codex`.
    Asked(Pick),
    /// A task that Claude has handed to Codex. It runs as a subagent.
    Brief,
    /// A task from a call. Its answer is read out.
    Spoken(Speaker),
    /// An exchange from a call, with the reply that the voice has given already.
    Heard(Private),
    /// The review gate's findings.
    Findings,
    /// Unfinished work, taken up at a reset.
    Resumed,
    /// Claude's review of the night.
    Review,
}

impl Origin {
    /// Whether Codex has been asked for, so that Claude does not step in.
    pub fn is_for_codex(&self) -> bool {
        matches!(self, Self::Asked(_) | Self::Brief | Self::Spoken(Speaker::Codex))
    }

    /// Whether its turn leaves unfinished work as it is, and any plan to take that up.
    pub(super) fn is_beside_the_work(&self) -> bool {
        matches!(self, Self::Review | Self::Heard(_))
    }
}

/// The host is about to ask its model, or has just been refused.
#[derive(Clone, Debug)]
pub struct Step {
    pub number: u32,
    pub lane: LaneId,
    pub turn: String,
    pub index: u32,
    pub model: String,
    /// How a lane other than the main one came about.
    pub origin: Origin,
    pub refusal: Option<Refusal>,
    /// Whether Claude has still to hear of Codex's work. Unknown without the transcript, if there is such work.
    pub note_is_due: Option<bool>,
    /// What the transcript shows, if it came with the step.
    pub seen: Option<Seen>,
}

#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// The user's newest prompt.
    pub request: Private,
    /// The newest text that was not the assistant's.
    pub cue: Private,
    pub last_speaker: Option<Speaker>,
}

/// What a run has contributed to the end of a step.
#[derive(Clone, Debug, PartialEq)]
pub enum Relayed {
    /// The host has a tool to call. A run that waits for subagents gives up its slot to them.
    Calls {
        awaits_agents: bool,
    },
    Ended(End),
    /// The host has stopped listening, as it does on Esc. If it was only the connection, it asks again.
    HungUp,
}

#[derive(Clone, Debug)]
pub enum Input {
    Configure(Policy),
    Step(Step),
    Relayed(RunId, Relayed),
    /// The run has stopped, and is on record.
    Closed(RunId),
    /// Claude is ending its turn because it was told to wrap up.
    WrappedUp(Step, Limit),
    TurnEnded {
        lane: LaneId,
        turn: String,
        ending: Ending,
    },
    /// A prompt has been submitted. `takes_over` if it is the user's, or the host's own auto-continue.
    Prompted {
        mid_turn: bool,
        takes_over: bool,
    },
    /// `/codex` is about to submit this prompt.
    Asked(Private, Pick),
    /// Nightshift has a turn of its own to start in the chat `session`.
    Enqueue {
        session: String,
        prompt: Private,
        origin: Origin,
    },
    /// A request that was no step has met a limit.
    Limited(Limit),
    /// The host's error row names a limit.
    LimitShown(Limit),
    /// The user wants unfinished work taken up at once.
    ResumeNow,
    /// An [`Effect::Probe`] has been answered.
    ProbePassed(Probed),
    /// The deadline has come.
    Timeout,
    /// The helper is ending. Whatever was planned stays planned, for the one that follows it.
    Shutdown,
}

/// What the sender of an input is to do next.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// Nothing. For a step, that leaves it to Claude or ends it with what it has.
    Nothing,
    /// Claude begins a turn in the main lane. With `hands_back`, a row must first bring it the note.
    ClaudeBegins { origin: Origin, hands_back: bool },
    /// End the step with a row that brings Claude the note.
    HandBack,
    /// End the step with a row, so that the turn goes on and Codex can take it.
    TakeOver,
    /// Send the step again, with the transcript.
    NeedContext,
    /// Send the step again, once something has changed.
    Wait,
    /// The same, but by this time at the latest, when a source that has failed is tried again.
    Pause(Timestamp),
    /// Send the step again now.
    Again,
    /// Pass the run's output on. With `has_news`, it must first hear any new prompts.
    /// With `gives_way`, Claude or a better source is ready, and the run is to end once its action is on record.
    Relay { run: RunId, has_news: bool, needs_mark: bool, gives_way: Option<Restart> },
    /// Answer with what the voice has said.
    Say(Private),
    /// Say why Codex cannot go on. With `asks_claude`, Claude is asked next.
    GiveUp { asks_claude: bool },
    /// The turn that has just ended.
    Ended { by: Speaker, origin: Origin, began: Timestamp },
    /// Submit the user's last prompt again.
    Resubmit,
}

/// What a run is to do, beyond what the chat says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assignment {
    pub source: Source,
    /// The user did not ask for Codex, so the reserve and the data rules apply.
    pub is_automatic: bool,
    /// It only finds out whether its source answers, and the user hears nothing of it.
    pub is_probe: bool,
    pub restart: Option<Restart>,
    /// How often the replay's budget is halved, since it has not fitted.
    pub halvings: u32,
    /// Its source keeps refusing, so it gets no image and no option that it might not know.
    pub is_plain: bool,
    /// What the last threads have failed of.
    pub flaws: Vec<Flaw>,
    /// Claude's model in this lane.
    pub claudes_model: String,
    pub after_wrap_up: bool,
    pub pick: Pick,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    ClaudeIsBack {
        /// A stand-in has the turn, and is about to hand it back.
        takes_over: bool,
    },
    SourceChanged(Source),
    WillResume {
        at: Timestamp,
        with: Speaker,
    },
    /// Unfinished work waits for a source that has named no reset.
    AwaitsSource,
    /// Work that was left alone has come to an end.
    NightOver,
    /// Too many turns are waiting, so this one is left out.
    LeftOut(Private),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopReason {
    Interrupted,
    /// Claude Code or the helper is ending.
    CutOff,
    /// Another run takes its place.
    Continued,
    /// It has finished, or the host has ended the turn on its last call, as it does for a structured answer or a wake-up.
    Finished,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// For the sender of the input. There is at most one.
    Order(Order),
    Start {
        run: RunId,
        lane: LaneId,
        assignment: Assignment,
    },
    /// Let go of a run, and stop it if it is still going. Each run gets one.
    Stop {
        run: RunId,
        why: StopReason,
    },
    Submit {
        prompt: Private,
        as_user: bool,
    },
    Tell(Notice),
    /// Gets [`Input::ProbePassed`], or nothing.
    Probe(Probed),
}
