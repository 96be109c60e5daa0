//! Asks Claude or a source for a word, to see whether it can answer again. Nothing of the chat is sent.

use std::sync::Arc;
use std::time::Duration;

use handoff::Transcript;
use machines::End;
use machines::chat::{Assignment, Source};
use protocol::{Context, Event};

use crate::request::Situation;
use crate::run::{Purpose, Run, Task};
use crate::services::Services;

const PROMPT: &str = "Reply with the word OK.";
const PATIENCE: Duration = Duration::from_secs(120);

/// Only the host can reach Claude. The mod says so if that has answered.
pub(crate) fn ask_claude(services: &Services) {
    if let Some(scene) = services.scene() {
        services.outbox.push(Event::Probe { model: scene.model, prompt: PROMPT.into() });
    }
}

/// It is a run like any other, so a cap, a reserve or a plan that is known to be spent ends it before any request.
pub(crate) async fn can_answer(services: Arc<Services>, source: Source) -> bool {
    let Some((scene, record)) = services.scene().zip(services.record()) else { return false };
    let situation = Situation::new(services.clone(), record, scene, Some(Context::default()));
    if let Ok(settings) = situation.settings()
        && settings.fallback_at(source).is_none()
    {
        services.account.reread(&situation.scene.project, &settings).await;
    }
    let mut transcript = Transcript::default();
    transcript.push_prompt(PROMPT);
    let assignment = Assignment { source, is_automatic: true, is_probe: true, ..Assignment::default() };
    let run = Run::start(Task { assignment, ..Task::new(&situation, Purpose::Text(None), transcript.into()) });
    matches!(tokio::time::timeout(PATIENCE, run.end()).await, Ok(End::Finished(_)))
}
