//! One request from the mod, and the way back to it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::Settings;
use handoff::Transcript;
use handoff::mask::Secrets;
use handoff::text::{clip, len, printable};
use protocol::{Context, Event, Scene};
use record::Record;
use store::json_line;
use tokio::sync::mpsc;

use crate::services::Services;

/// The host draws at most 100,000 characters at once.
const PANE: usize = 90_000;

/// Makes the mod send the request again with a fresh [`Context`]. Raise it before changing anything.
#[derive(Debug, thiserror::Error)]
#[error("the request needs the chat's context")]
pub(crate) struct NeedContext;

#[derive(Clone)]
pub(crate) struct Reply(pub mpsc::Sender<Vec<u8>>);

impl Reply {
    pub(crate) async fn send(&self, event: Event) {
        if self.0.send(json_line(&event)).await.is_err() {
            tracing::debug!("the mod has hung up before its reply");
        }
    }

    pub(crate) async fn result(&self, text: impl AsRef<str>) {
        self.send(Event::Result { text: printable(text.as_ref()), is_error: false }).await;
    }

    /// A command's output that Claude is to read too.
    pub(crate) async fn share(&self, text: impl AsRef<str>) {
        self.send(Event::ForClaude).await;
        self.result(text).await;
    }

    /// Resolves when the mod has hung up, as it does on Esc.
    pub(crate) async fn closed(&self) {
        self.0.closed().await;
    }
}

/// The mod's [`Context`], with its history read.
pub(crate) struct Known {
    pub transcript: Arc<Transcript>,
    pub context: Context,
}

/// The chat as one request found it. A run keeps this after the request has ended.
#[derive(Clone)]
pub(crate) struct Situation {
    pub services: Arc<Services>,
    pub record: Arc<Record>,
    pub scene: Scene,
    known: Option<Arc<Known>>,
    /// A job's copy of the project.
    copy: Option<PathBuf>,
}

/// The user's own project: `folder`, unless that is in the worktree of a task.
pub fn home_of(jobs: &jobs::Jobs, folder: &Path) -> PathBuf {
    jobs.task_around(folder).map_or_else(|| folder.to_owned(), |task| task.project)
}

impl Situation {
    /// The same chat, as if it were in the user's own project.
    pub(crate) fn at_home(&self) -> Self {
        self.in_scene(&Scene { project: home_of(&self.services.jobs, &self.scene.project), ..self.scene.clone() })
    }

    /// The check of the project, or else of the nearest folder around it. A worktree has that of its repository.
    pub(crate) fn check(&self, settings: &Settings) -> Option<String> {
        let home = home_of(&self.services.jobs, &self.scene.project);
        let check = self.check_of(&home, settings)?;
        // A task's chat is at the top of its worktree, wherever the user's was.
        let below = sandbox::checkout_around(&home).and_then(|top| home.strip_prefix(top).ok());
        Some(match below.filter(|below| home != self.scene.project && !below.as_os_str().is_empty()) {
            Some(below) => shell::in_folder(&self.scene.project.join(below).to_string_lossy(), &check),
            None => check,
        })
    }

    fn check_of(&self, project: &Path, settings: &Settings) -> Option<String> {
        let project = sandbox::resolved(project);
        let places = [config::in_main_checkout(&project), project];
        let folder = |written: &Path| sandbox::resolved(&self.services.environment.expanded(written));
        let around = settings.verify.iter().map(|(written, check)| (folder(written), check));
        let around = around.filter(|(folder, _)| places.iter().any(|place| place.starts_with(folder)));
        around.max_by_key(|(folder, _)| folder.components().count()).map(|(_, check)| check.clone())
    }

    pub(crate) fn new(services: Arc<Services>, record: Arc<Record>, scene: Scene, context: Option<Context>) -> Self {
        let known = context.map(|mut context| {
            let mut transcript = Transcript::read_by(std::mem::take(&mut context.history), &context.authorship);
            // A mark would count as one of such a script's turns, so it gets none.
            if services.host.has("--max-turns") {
                record.read(|stored| {
                    transcript.credit(&stored.ledger.ended().map(|turn| turn.answer.as_str()).collect::<Vec<_>>());
                });
            }
            Arc::new(Known { transcript: transcript.into(), context })
        });
        Self { services, record, scene, known, copy: None }
    }

    /// The same chat, with the mode and the folder that `scene` gives it now.
    pub(crate) fn in_scene(&self, scene: &Scene) -> Self {
        Self { scene: scene.clone(), ..self.clone() }
    }

    /// The same place and rules, with another chat's record.
    pub(crate) fn with_record(&self, record: Arc<Record>) -> Self {
        Self { record, ..self.clone() }
    }

    /// The same chat, for work in a job's `copy` of the project, or with none in the project itself.
    pub(crate) fn in_copy(&self, copy: Option<&Path>) -> Self {
        Self { copy: copy.map(Path::to_owned), ..self.clone() }
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        self.record.secrets(&self.services.environment)
    }

    /// `text` as a model may read it.
    pub(crate) fn hide(&self, text: &str) -> String {
        self.secrets().hide(text)
    }

    pub(crate) fn known(&self) -> Result<&Arc<Known>, NeedContext> {
        self.known.as_ref().ok_or(NeedContext)
    }

    pub(crate) fn transcript(&self) -> Result<&Arc<Transcript>, NeedContext> {
        Ok(&self.known()?.transcript)
    }

    /// Whether the user has chosen another permission mode since. No run may then start from this situation.
    pub(crate) fn has_mode_changed(&self) -> bool {
        self.services.scene().is_some_and(|now| now.permission_mode != self.scene.permission_mode)
    }

    /// The settings for a run of Codex, or why there must be none.
    pub(crate) fn settings(&self) -> anyhow::Result<Settings> {
        self.services.settings.for_run(&self.scene.project)
    }

    /// The same, also where no stand-in may run: Claude has its nights there too.
    pub(crate) fn settings_for_claude(&self) -> Settings {
        self.settings().unwrap_or_else(|_| self.services.settings_here().unwrap_or_default())
    }

    /// Where this lane works: the project, or the worktree of a subagent or a job.
    pub(crate) fn folder(&self) -> &Path {
        let own = self.known.as_ref().and_then(|known| known.context.agent.as_ref()?.folder.as_deref());
        // A subagent with no worktree reports the shell's folder, which may be anywhere in the project.
        self.copy.as_deref().or(own.filter(|folder| folder.join(".git").is_file())).unwrap_or(&self.scene.project)
    }

    /// The hand-back note, if Claude has still to hear one.
    pub(crate) fn note(&self) -> Result<Option<String>, NeedContext> {
        self.record
            .read(|stored| Ok(if stored.ledger.is_open() { stored.ledger.note(self.transcript()?) } else { None }))
    }
}

pub(crate) struct Exchange {
    pub situation: Situation,
    pub reply: Reply,
}

impl std::ops::Deref for Exchange {
    type Target = Situation;

    fn deref(&self) -> &Situation {
        &self.situation
    }
}

impl Exchange {
    pub(crate) fn at_home(&self) -> Self {
        Self { situation: self.situation.at_home(), reply: self.reply.clone() }
    }

    /// Puts a long text in a pane and a file, away from Claude's context. Returns a sentence that says where it is.
    pub(crate) async fn show(&self, title: &str, name: &str, text: &str) -> String {
        let is_diff = name.ends_with(".diff") && len(text) <= PANE;
        self.reply.send(Event::Pane { title: title.into(), text: printable(&clip(text, PANE)), is_diff }).await;
        let file: PathBuf = self.record.folder.join(name);
        match store::write(&file, text.as_bytes()) {
            Ok(()) => format!("The whole text is in {}", file.display()),
            Err(error) => format!("It cannot be saved to {}: {error}", file.display()),
        }
    }
}
