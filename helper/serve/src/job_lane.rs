//! A job's lane. It plays the host for the job's runs: it carries out their calls, and keeps their conversation.

use async_trait::async_trait;
use handoff::ledger::{Check, Checked};
use handoff::tools::{command_of, exit_code_in, path_of};
use handoff::transcript::{Entry, ToolCall};
use handoff::{Speaker, Transcript};
use jiff::Timestamp;
use jobs::{Cause, Desk, State, Worker};
use machines::chat::{Assignment, Move, NIGHTS_OPENING, Pick, Solo, StopReason};
use machines::night::MAX_TRIES;
use machines::{End, Restart};
use protocol::HostCall;
use tokio_util::sync::CancellationToken;

use crate::clock;
use crate::owner::policy_of;
use crate::request::Situation;
use crate::run::rows::Row;
use crate::run::{Asker, Output, Purpose, Returned, Run, Task};
use crate::tools::toolbox::Toolbox;
use crate::tools::translate::check_input;
use crate::wording::{mend_the_check, who};

/// In bytes: what is kept of a result, for telling a later run.
const OUTPUT_KEPT: usize = 30_000;

pub(crate) struct JobLane {
    pub situation: Situation,
    /// A job is given its copy of the project only as it starts.
    pub purpose: Purpose,
    pub pick: Pick,
    /// It ends with the task.
    pub transcript: Transcript,
}

#[async_trait]
impl Worker for JobLane {
    async fn work(mut self: Box<Self>, desk: Desk<'_>) -> State {
        if let Some(copy) = &desk.copy {
            self.situation = self.situation.in_copy(Some(&copy.folder));
            self.purpose = Purpose::Job(Some(copy.clone()));
        }
        if let Some(note) = desk.job.conflict_note() {
            self.transcript.push_prompt(&note);
        }
        let work = async {
            let toolbox = Toolbox::new(&self.situation, desk.copy.clone())?;
            Working { lane: *self, desk, toolbox, said: String::new(), rows: Vec::new() }.finish().await
        };
        work.await.unwrap_or_else(|error| match error.downcast::<jobs::Error>() {
            Ok(error) => error.into(),
            Err(error) => State::Failed { cause: Cause::CodexUnavailable, message: error.to_string() },
        })
    }
}

struct Working<'a> {
    lane: JobLane,
    desk: Desk<'a>,
    toolbox: Toolbox,
    /// What the stand-in has said since its last action.
    said: String,
    /// What this run has done with Codex's own tools.
    rows: Vec<Row>,
}

impl Working<'_> {
    /// A failing check is sent back, for as long as the stand-in does something about it.
    async fn finish(mut self) -> anyhow::Result<State> {
        let mut state = self.answer().await?;
        for number in 1.. {
            if state != State::Completed || self.desk.actions() == 0 {
                break;
            }
            let Some(output) = self.check().await?.filter(|_| number <= MAX_TRIES) else { break };
            let actions = self.desk.actions();
            self.lane.transcript.push_prompt(&format!("{NIGHTS_OPENING} {}", mend_the_check(number, &output)));
            state = self.answer().await?;
            if self.desk.actions() == actions {
                break;
            }
        }
        Ok(state)
    }

    /// Runs the project's check in the job's copy. Returns its output if it has failed.
    async fn check(&mut self) -> anyhow::Result<Option<String>> {
        let situation = &self.lane.situation;
        let Some(command) = situation.check(&situation.settings()?).filter(|_| self.desk.copy.is_some()) else {
            return Ok(None);
        };
        self.desk.begin_action(&command)?;
        let input = check_input(&command, situation.folder(), situation.folder());
        let result = self.toolbox.run("Bash", &input, &self.desk.stop).await;
        let output = situation.record.mask(&result.text);
        let exit_code = if result.failed { exit_code_in(&output) } else { Some(0) };
        let check = Check::from_output(&situation.record.mask(&command), exit_code, false, &output);
        let failure = (check.result == Checked::Failed).then(|| format!("$ {}\n{output}", check.command));
        self.desk.job.findings.check = Some(check);
        Ok(failure)
    }

    async fn answer(&mut self) -> anyhow::Result<State> {
        let mut sources = Solo::new(policy_of(&self.lane.situation.settings()?), self.lane.pick.clone());
        let mut end = End::Stopped;
        while !self.desk.stop.is_cancelled() {
            match sources.next(Timestamp::now()) {
                Move::Start(run, assignment) => {
                    end = self.run(assignment).await?;
                    if !sources.goes_on_after(run, end.clone(), Timestamp::now()) {
                        break;
                    }
                }
                Move::PauseUntil(time) => {
                    self.desk.note_wait()?;
                    self.desk.stop.run_until_cancelled(clock::until(Some(time))).await;
                }
                Move::Over => break,
            }
        }
        Ok(match end {
            End::Finished(_) => State::Completed,
            End::Failed(failure) => failure.into(),
            End::Outdated(_) | End::Stopped => State::Interrupted,
        })
    }

    /// More instructions from the user end the run, and the next has them.
    async fn run(&mut self, assignment: Assignment) -> anyhow::Result<End> {
        let JobLane { situation, purpose, transcript, .. } = &self.lane;
        let assignment = Assignment { is_automatic: *purpose == Purpose::Review(Asker::ReviewGate), ..assignment };
        self.desk.job.findings.who = Some(who(situation.settings()?.fallback_at(assignment.source)));
        let run = Run::start(Task { assignment, ..Task::new(situation, purpose.clone(), transcript.clone().into()) });
        let jobs = self.desk.jobs;
        let id = self.desk.job.id.clone();
        let stop = self.desk.stop.child_token();
        let mut instructions = None;
        let listen = async {
            instructions = stop.run_until_cancelled(jobs.next_steer(&id)).await;
            stop.cancel();
        };
        let follow = async {
            let end = self.follow(&run, &stop).await;
            stop.cancel();
            end
        };
        let (end, ()) = tokio::join!(follow, listen);
        run.stop(StopReason::Continued);
        run.closed().cancelled().await;
        self.keep_rows();
        self.keep_words(run.answer())?;
        let Some(text) = instructions else { return end };
        self.desk.job.add_to_task(&text);
        self.lane.transcript.push_prompt(&text);
        end.map(|_| End::Outdated(Restart::Prompt))
    }

    async fn follow(&mut self, run: &Run, stop: &CancellationToken) -> anyhow::Result<End> {
        while let Some(output) = stop.run_until_cancelled(run.next()).await {
            match output {
                Output::Text(text) => self.said += &text,
                Output::Row(row) => {
                    self.keep_words("")?;
                    self.desk.begin_action(&row.title())?;
                    self.rows.push(row);
                }
                Output::Calls(calls) => self.carry_out(run, &calls, stop).await?,
                Output::Answered => {}
                Output::Ended(end) => return Ok(end),
            }
        }
        Ok(End::Stopped)
    }

    async fn carry_out(&mut self, run: &Run, calls: &[HostCall], stop: &CancellationToken) -> anyhow::Result<()> {
        self.keep_words("")?;
        run.await_results(calls);
        let mut returned = Returned::default();
        for HostCall { id, name, input, .. } in calls {
            let of_file = || format!("{name} {}", path_of(input).unwrap_or_default());
            self.desk.begin_action(&command_of(name, input).map_or_else(of_file, str::to_owned))?;
            let result = self.toolbox.run(name, input, stop).await;
            self.keep_call(name, input.clone(), &result.text, result.failed);
            returned.results.by_id.insert(id.clone(), result);
            if stop.is_cancelled() {
                return Ok(());
            }
        }
        run.deliver(returned).await;
        Ok(())
    }

    /// Ends the stand-in's messages so far. Its `answer` is one by itself, since a review is read from that.
    fn keep_words(&mut self, answer: &str) -> Result<(), jobs::Error> {
        let said = std::mem::take(&mut self.said);
        let messages = said.strip_suffix(answer).map_or([&*said, ""], |earlier| [earlier, answer]);
        for text in messages.map(str::trim).into_iter().filter(|text| !text.is_empty()) {
            self.lane.transcript.entries.push(Entry::Said { by: Speaker::Codex, text: text.to_owned() });
            self.desk.add_message(text)?;
        }
        Ok(())
    }

    fn keep_rows(&mut self) {
        for row in std::mem::take(&mut self.rows) {
            let outcome = row.outcome().map(|outcome| outcome.text).unwrap_or_default();
            self.keep_call("Codex", row.input, &outcome, false);
        }
    }

    fn keep_call(&mut self, name: &str, input: serde_json::Value, output: &str, failed: bool) {
        // Half a secret would not be masked, so no line is cut.
        let start = &output[..output.floor_char_boundary(OUTPUT_KEPT)];
        let output = if start == output { output } else { start.rsplit_once('\n').unwrap_or_default().0 };
        let call = ToolCall { by: Speaker::Codex, name: name.to_owned(), input, output: output.to_owned(), failed };
        self.lane.transcript.entries.push(Entry::Tool(call));
    }
}
