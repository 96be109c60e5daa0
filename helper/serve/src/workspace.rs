//! A task of `nightshift mcp`. It has no chat, and runs in a job's lane like any other.

use std::path::Path;
use std::sync::Arc;

use config::Environment;
use config::settings::JobLimits;
use handoff::Transcript;
use jobs::Work;
use machines::chat::Pick;
use protocol::{Context, Scene};
use record::Record;

use crate::job_lane::JobLane;
use crate::request::Situation;
use crate::run::Purpose;
use crate::services::Services;

/// The read-only work that answers `prompt` in the folder `root`, or why there must be none.
pub fn work_in_workspace(environment: &Environment, root: &Path, prompt: &str) -> anyhow::Result<(Work, JobLimits)> {
    let services = Arc::new(Services::new(environment.clone(), true)?);
    let limits = services.settings.for_run(root)?.jobs;
    let session = uuid::Uuid::new_v4().to_string();
    let record = Record::in_memory(environment, &session, services.outbox.clone());
    let scene = Scene {
        session,
        project: root.to_owned(),
        model: String::new(),
        permission_mode: String::new(),
        attended: false,
    };
    let situation = Situation::new(services, record.into(), scene, Some(Context::default()));
    let mut transcript = Transcript::default();
    transcript.push_prompt(prompt);
    let lane = JobLane { situation, purpose: Purpose::Workspace, pick: Pick::default(), transcript };
    Ok((Work { worker: Box::new(lane), worktree: None }, limits))
}
