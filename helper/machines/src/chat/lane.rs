//! Where one lane's turn stands.

use alloc::collections::BTreeSet;

use handoff::Speaker;
use jiff::Timestamp;

use super::flaws::Flaws;
use super::messages::{Order, Origin, RunId, Source};
use crate::end::Restart;
use crate::prelude::*;

/// A lane with a turn under way. An idle lane has no entry.
#[derive(Clone, Debug)]
pub(super) struct Lane {
    pub turn: String,
    pub origin: Origin,
    pub began: Timestamp,
    pub stage: Stage,
    /// Whether Codex's mark stands before its words.
    pub is_marked: bool,
    /// When the first of the failures that it has had in a row came.
    pub failing_since: Option<Timestamp>,
    /// When it next tries a source, if it is waiting for that.
    pub paused_until: Option<Timestamp>,
    pub flaws: Flaws,
    /// The sources that cannot do this turn's request.
    pub unfit: BTreeSet<Source>,
    /// When Claude was last given the turn in the middle.
    pub handed_back_at: Option<Timestamp>,
    /// A reset of Claude's that has passed while Codex had the turn.
    pub missed_reset: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Claude,
    /// Codex is to answer, and has no run yet.
    Admitting(Cause),
    /// A step is passing on the run's output.
    Covering(Running),
    /// The host is calling a tool for the run.
    AwaitingTool {
        running: Running,
        awaits_agents: bool,
    },
    /// Codex has finished. Only a Stop hook can make the turn go on.
    Answered,
    /// Codex has failed, and Claude is asked. Codex is not tried again, so that Claude's own error can show.
    HandingBack,
    /// Codex has failed or the voice has answered, and the turn is about to end.
    Over,
}

/// Why a run is due.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    Limit,
    WrapUp,
    Restart(Restart),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Running {
    pub run: RunId,
    pub source: Source,
}

impl Lane {
    pub(super) fn new(turn: &str, origin: Origin, speaker: Speaker, now: Timestamp) -> Self {
        let stage = if speaker == Speaker::Codex { Stage::Admitting(Cause::Limit) } else { Stage::Claude };
        Self {
            turn: turn.to_owned(),
            origin,
            began: now,
            stage,
            is_marked: false,
            failing_since: None,
            paused_until: None,
            flaws: Flaws::default(),
            unfit: BTreeSet::new(),
            handed_back_at: None,
            missed_reset: None,
        }
    }

    pub(super) fn running(&self) -> Option<Running> {
        match self.stage {
            Stage::Covering(running) | Stage::AwaitingTool { running, .. } => Some(running),
            _ => None,
        }
    }

    /// Whether a stand-in is at work on it, or is about to be.
    pub(super) fn is_in_hand(&self) -> bool {
        matches!(self.stage, Stage::Admitting(_) | Stage::Covering(_) | Stage::AwaitingTool { .. })
    }

    pub(super) fn hand_back(&mut self, now: Timestamp) {
        self.stage = Stage::Claude;
        self.is_marked = false;
        self.failing_since = None;
        self.handed_back_at = Some(now);
    }

    /// Has another run follow, in the same step.
    pub(super) fn restart(&mut self, why: Restart) -> Order {
        self.stage = Stage::Admitting(Cause::Restart(why));
        self.flaws.run_ended();
        Order::Again
    }

    pub(super) fn holds_slot(&self) -> bool {
        matches!(self.stage, Stage::Covering(_) | Stage::AwaitingTool { awaits_agents: false, .. })
    }

    pub(super) fn speaker(&self) -> Speaker {
        if matches!(self.stage, Stage::Claude | Stage::HandingBack) { Speaker::Claude } else { Speaker::Codex }
    }
}
