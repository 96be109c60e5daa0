//! `/nightshift review`, and the review gate.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use codex::Sandbox;
use handoff::mask;
use handoff::text::{count, line};
use jobs::review::{self, Review, Target};
use jobs::{Kind, State, Work};
use tokio::task::JoinHandle;

use super::agenda::Item;
use super::background::{owner, report, short};
use super::commands::first_word;
use super::request::Exchange;
use super::{Serve, run};
use crate::settings::choices;

const FLAGS: &[&str] = &["--base", "--commit", "--adversarial", "--background"];
const ROUNDS: u8 = 2;

/// The gate's hold on one of Claude's turns.
#[derive(Clone)]
pub struct Gate {
    /// The checkpoints from before the user's request, and from the last review.
    before: String,
    reviewed: String,
    rounds: u8,
}

#[derive(Debug, PartialEq)]
struct Asked<'a> {
    target: Target,
    is_adversarial: bool,
    is_background: bool,
    focus: &'a str,
}

impl Serve {
    pub(super) async fn review(self: &Arc<Self>, exchange: &Exchange, args: &str) -> anyhow::Result<()> {
        let Asked { target, is_adversarial, is_background, focus } = read(args)?;
        let run = self.reviewer(exchange).await?;
        let diff = target.diff(&run.scene.project, &run.permit.scope).await?;
        ensure!(
            !diff.is_empty(),
            "There is nothing to review in {target}. Use --base <branch> or --commit <sha> for committed work."
        );
        let (id, end) = self
            .start_review(&run, &target.to_string(), review::prompt(&mask::secrets(&diff), is_adversarial, focus))
            .await?;
        if is_background {
            self.announce_end(end);
            exchange.reply.result(format!("Job {} has started.", short(&id))).await;
            return Ok(());
        }
        self.show_activity(Some(format!(
            "Codex is reviewing {}. /nightshift cancel {} stops it.",
            line(&target.to_string(), 60),
            short(&id)
        )));
        let job = tokio::select! {
            job = end => job.map_err(anyhow::Error::from),
            () = exchange.reply.closed() => self.jobs.cancel(&owner(&run.scene), &id).await.map_err(anyhow::Error::from),
        };
        self.show_activity(None);
        exchange.reply.share(report(&job?)).await;
        Ok(())
    }

    async fn reviewer(&self, exchange: &Exchange) -> anyhow::Result<run::Job> {
        let mut run =
            run::Job::new(self, exchange, self.settings_in(&exchange.scene)?, exchange.transcript()?.clone()).await?;
        run.permit.setup.permissions.sandbox = Sandbox::ReadOnly;
        Ok(run)
    }

    async fn start_review(
        &self,
        run: &run::Job,
        of: &str,
        prompt: String,
    ) -> anyhow::Result<(String, JoinHandle<jobs::Job>)> {
        let work = Work { schema: Some(review::schema()), ..self.job_work(run, prompt).await? };
        self.start_job(run, Kind::Review, format!("review of {}", line(of, 60)), work)
    }

    /// Notes how the project stands before a turn of Claude's, if the gate is on.
    pub(super) async fn open_gate(&self, exchange: &Exchange) -> anyhow::Result<Option<Gate>> {
        if !self.settings().is_ok_and(|settings| settings.gate) || self.settings_in(&exchange.scene).is_err() {
            return Ok(None);
        }
        let scope = super::permit::scope(&self.machine, &exchange.scene.project, &exchange.known()?.deny_rules);
        let before = exchange.chat.checkpoints(&exchange.scene.project).await.take(&scope).await.ok();
        Ok(before.map(|before| Gate { reviewed: before.clone(), before, rounds: 0 }))
    }

    /// Has what Claude changed reviewed, and puts any findings before it.
    pub(super) async fn close_gate(self: &Arc<Self>, exchange: &Exchange, gate: Gate) -> anyhow::Result<()> {
        let run = self.reviewer(exchange).await?;
        let (diff, reviewed) = {
            let checkpoints = run.chat.checkpoints(&run.scene.project).await;
            let now = checkpoints.take(&run.permit.scope).await?;
            if gate.rounds >= ROUNDS || checkpoints.diff(&gate.reviewed, &now).await?.is_empty() {
                return Ok(());
            }
            (checkpoints.diff(&gate.before, &now).await?, now)
        };
        self.check_reserve(exchange, &run.settings).await?;
        self.check_data_rules(exchange, &run.settings).await?;
        let (_, end) =
            self.start_review(&run, "Claude's changes", review::prompt(&mask::secrets(&diff), false, "")).await?;
        let (serve, gate) = (self.clone(), Gate { reviewed, rounds: gate.rounds + 1, ..gate });
        tokio::spawn(async move {
            let Ok(job) = end.await else { return };
            match Review::read(&job.messages).filter(|_| job.state == State::Completed) {
                Some(review) if review.findings.is_empty() => {
                    serve.tell("Codex has reviewed Claude's changes, and found nothing.")
                }
                Some(_) => {
                    let prompt = format!(
                        "Review round {} of {ROUNDS}. Fix what is right in these findings, and say why not for the rest.\n{}",
                        gate.rounds,
                        report(&job)
                    );
                    serve.put_on_agenda(&run.scene.session, Item::Findings { prompt, gate });
                }
                None => serve.tell(report(&job)),
            }
        });
        Ok(())
    }
}

pub fn findings(review: &Review) -> String {
    let rows = review.findings.iter().map(|found| {
        format!(
            "\n- {}:{} ({}) {}",
            line(&found.file, 200),
            found.line,
            line(&found.severity, 10),
            line(&found.problem, 1_500)
        )
    });
    format!("{}. {}{}", count(review.findings.len(), "finding"), line(&review.summary, 1_000), rows.collect::<String>())
}

fn read(mut args: &str) -> anyhow::Result<Asked<'_>> {
    let mut asked = Asked { target: Target::Uncommitted, is_adversarial: false, is_background: false, focus: "" };
    // Phones and chat programs turn two hyphens into a dash.
    while let Some(rest) = args.strip_prefix("--").or(args.strip_prefix('—')) {
        let (flag, rest) = rest.split_once(|c: char| c == '=' || c.is_whitespace()).unwrap_or((rest, ""));
        args = rest.trim_start();
        let mut value = || {
            let value = args
                .split_whitespace()
                .next()
                .filter(|value| !value.starts_with("--"))
                .with_context(|| format!("--{flag} needs a value."))?;
            args = first_word(args).1;
            anyhow::Ok(value.trim_matches(['"', '\'']).to_owned())
        };
        match flag.to_lowercase().as_str() {
            "base" | "commit" if asked.target != Target::Uncommitted => bail!("Give --base or --commit, once."),
            "base" => asked.target = Target::Base(value()?),
            "commit" => asked.target = Target::Commit(value()?),
            "adversarial" => asked.is_adversarial = true,
            "background" => asked.is_background = true,
            _ => bail!("`--{}` is not an option. {}", line(flag, 40), choices(&format!("--{flag}"), FLAGS)),
        }
    }
    ensure!(!args.split_whitespace().any(|word| FLAGS.contains(&word)), "Put the options before the focus text.");
    Ok(Asked { focus: args, ..asked })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_come_first_and_the_rest_is_the_focus() {
        let asked = read("--base=Main —adversarial the user's --verbose flag").unwrap();
        assert_eq!(
            (asked.target, asked.is_adversarial, asked.focus),
            (Target::Base("Main".into()), true, "the user's --verbose flag")
        );
        for wrong in ["--base", "--base --adversarial", "--bsae main", "--base a --commit b", "locks --base main"] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }
}
