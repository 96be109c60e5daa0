//! The review gate: Codex reviews what each of Claude's turns has changed, and Claude gets the findings.

use std::sync::Arc;

use checkpoint::{Audience, Git, Span};
use handoff::ledger::Turn;
use jiff::Timestamp;
use jobs::State;
use jobs::review::Review;
use machines::chat::{Input, Origin, Pick, Private};
use parking_lot::Mutex;
use record::Watched;

use super::jobs::report;
use super::reviews::Reviewer;
use crate::outbox::Outbox;
use crate::owner::Owner;
use crate::request::Situation;
use crate::run::Asker;

const ROUNDS: u8 = 2;

#[derive(Default)]
pub(crate) struct ReviewGate {
    /// The turn of Claude's that is under way.
    watching: Mutex<Option<(String, Round)>>,
    /// The round that goes on when Claude gets its findings.
    found: Arc<Mutex<Option<Round>>>,
}

#[derive(Clone)]
pub(crate) struct Round {
    /// The checkpoints from before the user's request, and from the last review.
    before: String,
    reviewed: String,
    count: u8,
    began: Timestamp,
}

impl ReviewGate {
    /// Notes how the project stands before a turn of Claude's, if the gate is on.
    pub(crate) async fn open(&self, situation: &Situation, turn: &str, origin: &Origin) {
        let (Ok(known), true) = (situation.known(), situation.services.settings.known().is_some_and(|it| it.gate))
        else {
            return;
        };
        let mut round = self.found.lock().take_if(|_| *origin == Origin::Findings);
        if round.is_none() && situation.settings().is_ok() {
            let project = &situation.scene.project;
            if Git::new(project).text(&["rev-parse", "--show-toplevel"]).await.is_err() {
                skipped(&situation.services.outbox, &anyhow::anyhow!("this folder is not in a Git repository"));
                return;
            }
            let watched = Watched::new(
                &situation.services.environment,
                project,
                &known.context.settings.deny_rules(),
                Vec::new(),
            );
            match situation.record.checkpoints(project).take(&watched.scope).await {
                Ok(kept) => {
                    round = Some(Round {
                        reviewed: kept.id().into(),
                        before: kept.id().into(),
                        count: 0,
                        began: Timestamp::MIN,
                    });
                }
                Err(error) => skipped(&situation.services.outbox, &error.into()),
            }
        }
        let began = Timestamp::now();
        *self.watching.lock() = round.map(|round| (turn.to_owned(), Round { began, ..round }));
    }

    pub(crate) fn is_watching(&self, turn: &str) -> bool {
        self.watching.lock().as_ref().is_some_and(|(watched, _)| watched == turn)
    }

    /// Has what Claude changed in `turn` reviewed, and puts any findings before it.
    pub(crate) async fn close(&self, situation: &Situation, owner: &Owner, turn: &str) {
        let round = self.watching.lock().take_if(|(watched, _)| watched == turn);
        if let Some((_, round)) = round
            && let Err(error) = self.review(situation, owner.clone(), round).await
        {
            skipped(&situation.services.outbox, &error);
        }
    }

    async fn review(&self, situation: &Situation, owner: Owner, round: Round) -> anyhow::Result<()> {
        let project = &situation.scene.project;
        let rules = &situation.known()?.context.settings.deny_rules();
        let checkpoints = situation.record.checkpoints(project);
        // Where a limit has split the turn, Claude's part ends at the stand-in's first checkpoint.
        let is_of_turn = |turn: &&Turn| {
            turn.times.started_at >= Some(round.began) && turn.project == *project && turn.agent.is_none()
        };
        let takeover = situation
            .record
            .read(|it| it.ledger.turns().iter().filter(is_of_turn).find_map(|turn| turn.watch.before.clone()));
        let now = match takeover {
            Some(checkpoint) => checkpoint,
            None => {
                let watched = Watched::new(&situation.services.environment, project, rules, Vec::new());
                checkpoints.take(&watched.scope).await?.id().to_owned()
            }
        };
        let diff_since = async |before| checkpoints.diff(Span::new(before, &now), Audience::Outsider).await;
        if round.count >= ROUNDS || diff_since(&round.reviewed).await?.is_empty() {
            return Ok(());
        }
        let diff = diff_since(&round.before).await?;
        let (_, end) = Reviewer::new(situation, Asker::ReviewGate, Pick::default())?.start(
            "Claude's changes",
            &diff,
            false,
            "",
        )?;
        let situation = situation.clone();
        let found = self.found.clone();
        let round = Round { reviewed: now, count: round.count + 1, ..round };
        tokio::spawn(async move {
            let Situation { services, scene, .. } = &situation;
            let job = match end.await {
                Ok(job) => job,
                Err(error) => return skipped(&situation.services.outbox, &error.into()),
            };
            match Review::read(&job.messages).filter(|_| job.state == State::Completed) {
                Some(review) if review.findings.is_empty() => {
                    services.outbox.tell("The review of Claude's changes has found nothing.");
                }
                Some(_) => {
                    let prompt = format!(
                        "Review round {} of {ROUNDS}. Fix what is right in these findings, and say why not for the rest.\n{}",
                        round.count,
                        report(&job)
                    );
                    *found.lock() = Some(round);
                    owner
                        .send(Input::Enqueue {
                            session: scene.session.clone(),
                            prompt: Private(prompt),
                            origin: Origin::Findings,
                        })
                        .await;
                }
                None => services.outbox.tell(report(&job)),
            }
        });
        Ok(())
    }
}

fn skipped(outbox: &Outbox, error: &anyhow::Error) {
    tracing::warn!(%error, "the review gate has skipped a turn");
    outbox.tell_once(format!("The review gate could not review this turn: {error}"));
}
