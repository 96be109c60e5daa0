//! `nightshift mcp`: Codex tasks and controlled patches for any MCP client, in registered workspaces.
//!
//! The tools, their results and their error codes are those of Engineering Bridge 0.2.

mod failure;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use codex::UserConfig;
use config::Environment;
use handoff::text::len;
use jobs::{Cause, Job, Jobs, Kind, State, StoredJobs};
use rmcp::model::{CallToolResult, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::mcp::{self, Call};

const UNKNOWN_WORKSPACE: &str = "The requested workspace is not registered.";
const NO_FOLDER: &str = "The workspace's folder does not exist. Correct the workspaces file.";
const PROPOSE: &str = "You cannot write. Answer with one patch in the format of `git diff` that makes the change below. \
    Start each file with its `diff --git a/PATH b/PATH` line, and give three lines of context. Edit only text files that \
    Git tracks: create, delete and rename nothing, and change no mode.";
/// Leaves room for our own words in Codex's prompt.
const MAX_INSTRUCTION: usize = 1_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Workspace {
    id: String,
    root: PathBuf,
    #[serde(default)]
    allow_write: bool,
}

#[derive(Deserialize, JsonSchema)]
struct RunTask {
    /// An id from list_workspaces.
    #[schemars(length(min = 1))]
    workspace_id: String,
    #[schemars(length(min = 1, max = MAX_INSTRUCTION))]
    instruction: String,
}

#[derive(Deserialize, JsonSchema)]
struct Task {
    #[schemars(length(min = 1), extend("format" = "uuid"))]
    task_id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Generate {
    /// An id from list_workspaces, with allow_write.
    #[schemars(length(min = 1))]
    workspace_id: String,
    #[schemars(length(min = 1, max = MAX_INSTRUCTION))]
    change_request: String,
}

#[derive(Deserialize, JsonSchema)]
struct Apply {
    /// The task_id from generate_controlled_patch.
    #[schemars(length(min = 1), extend("format" = "uuid"))]
    patch_task_id: String,
    #[schemars(extend("const" = "APPLY"))]
    confirmation: String,
}

pub(crate) struct Workspaces {
    environment: Environment,
    registered: Vec<Workspace>,
    jobs: Jobs,
    /// The tasks of one workspaces file are not seen through another.
    owner: String,
}

impl Workspaces {
    pub(crate) fn open(environment: Environment, file: &Path) -> anyhow::Result<Self> {
        let registered =
            read(file).with_context(|| format!("{} is not a list of {{id, root, allow_write}}", file.display()))?;
        let jobs = environment.jobs();
        jobs.prune();
        Ok(Self { owner: format!("mcp:{}", file.canonicalize()?.display()), environment, registered, jobs })
    }

    fn workspace(&self, id: &str) -> Option<&Workspace> {
        self.registered.iter().find(|workspace| workspace.id == id)
    }

    fn writable(&self, id: &str) -> anyhow::Result<&Workspace> {
        let workspace = self.workspace(id).context(UNKNOWN_WORKSPACE)?;
        ensure!(workspace.allow_write, "The workspace does not allow writing. Set allow_write in the workspaces file.");
        Ok(workspace)
    }

    /// A task that cannot start is still a task, which has failed.
    fn start(&self, workspace: &str, kind: Kind, prompt: String) -> anyhow::Result<String> {
        let root = self.workspace(workspace).map(|workspace| workspace.root.as_path());
        let mut job = Job::new(&self.owner, kind, workspace.to_owned(), root.unwrap_or(Path::new("")));
        let id = job.id.clone();
        let failed = |cause, message: String| State::Failed { cause, message };
        let work = || {
            let root = root.ok_or(failed(Cause::UnknownWorkspace, UNKNOWN_WORKSPACE.into()))?;
            if !root.is_dir() {
                return Err(failed(Cause::CodexUnavailable, NO_FOLDER.into()));
            }
            let work = serve::work_in_workspace(&self.environment, root, &prompt);
            work.map_err(|error| failed(Cause::CodexUnavailable, error.to_string()))
        };
        match work() {
            Ok((work, limits)) => drop(self.jobs.start(job, work, limits)?),
            Err(state) => {
                job.state = state;
                self.jobs.save(&job)?;
            }
        }
        Ok(id)
    }

    /// The variables that hold the model provider's key and headers.
    fn provider_variables(&self) -> Result<BTreeMap<OsString, OsString>, codex::Error> {
        let config = UserConfig::read(&self.environment.codex_home)?;
        let set = |name: &str| Some((name.into(), self.environment.variables.get(name)?));
        Ok(config.provider_variables().into_iter().filter_map(set).collect())
    }

    fn result(&self, job: &Job) -> Value {
        let mut result = status(job);
        let said = job.messages.join("\n");
        if job.state == State::Completed {
            // What the caller reads is what would be applied.
            let patch = (job.kind != Kind::Task).then(|| jobs::patch::extract(&job.messages)).flatten();
            result["output"] = patch.unwrap_or(said).into();
        } else if let Some(error) = failure::for_caller(&job.state) {
            self.log_cause(job);
            result["error"] = error;
            if !said.is_empty() {
                result["partial_output"] = said.into();
            }
        } else {
            result["ready"] = false.into();
        }
        result
    }

    fn log_cause(&self, job: &Job) {
        let State::Failed { message, .. } = &job.state else { return };
        let variables = self.provider_variables().unwrap_or_else(|error| {
            tracing::warn!(%error, "the provider's variables are not known, so only their shapes are masked");
            BTreeMap::new()
        });
        let cause = failure::for_log(message, variables.values().filter_map(|value| value.to_str()));
        tracing::warn!(task = job.id, cause, "an MCP task failed");
    }

    async fn apply(&self, Apply { patch_task_id, confirmation }: Apply) -> anyhow::Result<Value> {
        ensure!(confirmation == "APPLY", "The confirmation must be exactly APPLY.");
        let job = match self.jobs.get(&self.owner, &patch_task_id).await {
            Err(jobs::Error::Unknown) => anyhow::bail!("There is no such patch task."),
            job => job?,
        };
        let Kind::Proposal { workspace, .. } = &job.kind else {
            anyhow::bail!("That task proposes no patch. Use generate_controlled_patch.")
        };
        ensure!(
            self.writable(workspace)?.root == job.project,
            "The workspace has moved since the patch was proposed. Generate it again."
        );
        let changed = self.jobs.apply(&self.owner, &job.id).await?;
        Ok(json!({"patch_task_id": job.id, "applied": true, "changed_paths": changed}))
    }
}

impl mcp::Server for Workspaces {
    const NAME: &str = "nightshift";

    fn tools(&self) -> Vec<Tool> {
        vec![
            mcp::reading(mcp::tool::<mcp::Nothing>("list_workspaces", "Lists the registered workspaces.")),
            mcp::tool::<RunTask>(
                "run_task",
                "Starts a read-only Codex task in a registered workspace, and returns its task_id.",
            ),
            mcp::reading(mcp::tool::<Task>(
                "task_status",
                "Says whether a task is queued, running, completed or failed.",
            )),
            mcp::reading(mcp::tool::<Task>("task_result", "Returns a task's output or error, or ready: false.")),
            mcp::tool::<Task>("cancel_task", "Stops a queued or running task."),
            mcp::tool::<Generate>(
                "generate_controlled_patch",
                "Has Codex propose a patch, and changes nothing. Read it with task_result.",
            ),
            mcp::tool::<Apply>(
                "apply_controlled_patch",
                "Applies a proposed patch to the work tree, once. Nothing is staged or committed.",
            ),
        ]
    }

    async fn call(&self, call: Call) -> anyhow::Result<CallToolResult> {
        let answer = match call.tool.as_str() {
            "list_workspaces" => {
                let listed = self
                    .registered
                    .iter()
                    .map(|workspace| json!({"workspace_id": workspace.id, "allow_write": workspace.allow_write}));
                json!({"workspaces": listed.collect::<Vec<_>>()})
            }
            "run_task" => {
                let RunTask { workspace_id, instruction } = call.read()?;
                json!({"task_id": self.start(named(&workspace_id)?, Kind::Task, checked(instruction)?)?})
            }
            "generate_controlled_patch" => {
                let Generate { workspace_id, change_request } = call.read()?;
                let prompt = format!("{PROPOSE}\n\n{}", checked(change_request)?);
                let base_head = jobs::clean_head(&self.writable(named(&workspace_id)?)?.root).await?;
                let kind = Kind::Proposal { workspace: workspace_id.clone(), base_head: base_head.clone() };
                json!({"task_id": self.start(&workspace_id, kind, prompt)?, "base_head": base_head})
            }
            "apply_controlled_patch" => self.apply(call.read()?).await?,
            tool => {
                let Task { task_id } = call.read()?;
                let job = if tool == "cancel_task" {
                    self.jobs.cancel(&self.owner, &task_id).await
                } else {
                    self.jobs.get(&self.owner, &task_id).await
                };
                match job {
                    Err(jobs::Error::Unknown) => return Ok(mcp::failure(json!({"error": "UNKNOWN_TASK"}))),
                    job if tool == "task_result" => self.result(&job?),
                    job => status(&job?),
                }
            }
        };
        Ok(mcp::success(answer))
    }
}

fn read(file: &Path) -> anyhow::Result<Vec<Workspace>> {
    let workspaces: Vec<Workspace> = serde_json::from_str(&store::read_text(file)?)?;
    for (at, Workspace { id, root, .. }) in workspaces.iter().enumerate() {
        ensure!(
            !id.is_empty() && workspaces[..at].iter().all(|other| other.id != *id),
            "the id {id:?} is empty or used twice"
        );
        let text = root.to_string_lossy();
        let is_plain = !text.contains("//") && !text.split('/').any(|part| part == "." || part == "..");
        ensure!(
            root.is_absolute() && is_plain,
            "the root of {id:?} must be an absolute path with no `.`, `..` or `//`"
        );
    }
    Ok(workspaces)
}

fn named(workspace: &str) -> anyhow::Result<&str> {
    ensure!(!workspace.is_empty(), "The workspace_id is empty. Give one from list_workspaces.");
    Ok(workspace)
}

fn checked(instruction: String) -> anyhow::Result<String> {
    ensure!(!instruction.trim().is_empty(), "The instruction is empty. Say what Codex is to do.");
    ensure!(
        len(&instruction) <= MAX_INSTRUCTION,
        "The instruction is longer than {MAX_INSTRUCTION} characters. Shorten it."
    );
    Ok(instruction)
}

/// Existing clients wait for `completed` or `failed`. So every other end is `failed`, with its reason beside that.
fn status(job: &Job) -> Value {
    match job.state {
        State::Cancelled | State::TimedOut | State::Interrupted => {
            json!({"task_id": job.id, "state": "failed", "reason": job.state.name().replace(' ', "_")})
        }
        _ => json!({"task_id": job.id, "state": job.state.name()}),
    }
}
