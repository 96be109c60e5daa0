//! The requests that belong to a step, and what must last from one step to the next.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Weak;

use handoff::Row;
use handoff::limit::{Limit, Refusal, Window};
use jiff::Timestamp;
use machines::chat::{Input, Order, Origin, Private, Seen, Step};
use parking_lot::Mutex;
use protocol::{Appeal, StepId, Verdict};

use super::answer::Answer;
use super::answering::Answering;
use super::briefs::Briefs;
use super::byline::Byline;
use super::open_rows::OpenRows;
use crate::owner::Owner;
use crate::request::Exchange;
use crate::run::Run;

pub(crate) struct StepRequest {
    pub id: StepId,
    pub refusal: Option<Refusal>,
    pub latest: Vec<Row>,
    pub verdicts: Vec<Verdict>,
    pub shell_folder: Option<PathBuf>,
}

pub(crate) struct Steps {
    pub owner: Owner,
    pub rows: OpenRows,
    pub briefs: Briefs,
    pub(super) byline: Byline,
    /// The run that each lane has relayed last, by its subagent's id.
    pub(super) relayed: Mutex<HashMap<Option<String>, Weak<Run>>>,
    /// Why a lane's last run has failed, while its step is being sent again.
    pub(super) causes: Mutex<HashMap<Option<String>, String>>,
}

impl Steps {
    pub(crate) fn new(owner: Owner) -> Self {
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
    pub(crate) async fn appeal(&self, exchange: &Exchange, appeal: &Appeal) -> anyhow::Result<()> {
        let run = self.relayed.lock().get(&appeal.agent).and_then(Weak::upgrade);
        if let Some(run) = run {
            let ruling = run.referee.rule(&exchange.scene, appeal, self.owner.status().newest_limit.is_some()).await;
            exchange.reply.send(ruling.inspect_err(|error| tracing::warn!(%error, "a call has no ruling"))?).await;
        }
        Ok(())
    }

    /// Replies with Codex's part of this step, or with nothing if it is Claude's.
    /// Returns the turn's origin if Claude begins one in the main lane.
    pub(crate) async fn step(&self, exchange: &Exchange, request: StepRequest) -> anyhow::Result<Option<Origin>> {
        Ok(Answering::new(self, exchange, request)?.finish().await?)
    }

    /// Has the turn go on, if Claude is ending it only because it was told to wrap up.
    pub(crate) async fn closing(&self, exchange: &Exchange, id: &StepId, windows: &[Window]) -> anyhow::Result<()> {
        if exchange.transcript()?.is_wrapping_up && exchange.settings().is_ok() {
            let step = describe(exchange, id);
            let limit = Limit::from_wrap_up(windows, &step.model, Timestamp::now());
            if self.owner.send(Input::WrappedUp(step, limit)).await == Order::TakeOver {
                Answer::new(exchange, &self.rows, None).take_over().await;
            }
        }
        Ok(())
    }
}

pub(super) fn describe(exchange: &Exchange, id: &StepId) -> Step {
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
