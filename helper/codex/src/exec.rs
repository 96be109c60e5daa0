//! The `exec` engine: one Codex process per turn. It gives whole messages, and cannot ask or be steered.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use futures_util::StreamExt;
use platform::process::Supervised;
use sandbox::Permissions;
use serde_json::json;
use standin::{Action, Finished};
use tokio::process::ChildStdout;
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::profile::Profile;
use crate::wire::{ExecItem, ExecLine, TokenCount};
use crate::{Codex, Error, Event, Setup, TurnSpec, Version, event, rollout};

const MAX_LINE: usize = 64 << 20;
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// The oldest version known not to mark a project as trusted in the user's config.toml when `exec` may write to it.
const LEAVES_TRUST_ALONE: Version = Version(0, 177, 3);

#[derive(Debug)]
pub(crate) struct ExecTurn {
    process: Supervised,
    lines: FramedRead<ChildStdout, LinesCodec>,
    /// `exec` says nothing of the images it makes, so their folder is watched.
    image_folder: PathBuf,
    images: BTreeSet<PathBuf>,
    ready: VecDeque<Event>,
    permissions: Permissions,
    /// What the thread had taken before this turn.
    earlier_tokens: TokenCount,
}

impl Codex {
    /// Returns the turn with its thread.
    pub(crate) async fn start_exec(&self, spec: &TurnSpec) -> Result<(String, ExecTurn), Error> {
        spec.check_size()?;
        let mut setup = Setup { asks: false, ..spec.setup.clone() };
        let mut prompt = spec.prompt.clone();
        setup.config.insert("features.unbounded_connection_retries".into(), false.into());
        // An isolated run does not load the project's settings, and so must not name what only they define.
        let config = self.settings(if spec.setup.is_isolated { "/".as_ref() } else { &setup.project }).await?;
        // `exec` refuses a key that it does not know.
        setup.config = setup.supervised(|feature| config.sets_feature(feature));
        // `exec` does not report a pause.
        setup.config.insert("features.sleep_tool".into(), false.into());
        setup.permissions.check(self.version)?;
        config.admit(&setup.permissions)?;
        setup.config.extend(config.isolation().into_iter().filter(|_| spec.setup.is_isolated));
        if spec.setup.is_isolated || (self.version < LEAVES_TRUST_ALONE && !config.has_judged(&setup.project)) {
            // Any verdict keeps Codex from writing its own. This one hides the project's settings, and AGENTS.md too.
            let untrusted = json!({"trust_level": "untrusted"});
            let folders =
                setup.project.ancestors().map(|folder| (folder.to_string_lossy().into_owned(), untrusted.clone()));
            setup.config.insert("projects".into(), folders.collect());
            if spec.thread.is_none() && setup.project.join("AGENTS.md").exists() {
                prompt.insert_str(0, "Read AGENTS.md in the project folder first, and follow it.\n\n");
            }
        }

        let mut args = ["exec", "--json", "--skip-git-repo-check"].map(String::from).to_vec();
        args.extend(setup.flags());
        if spec.setup.is_isolated {
            args.push("--ignore-rules".to_owned());
        }
        // Codex has read this by the time that it has opened a thread.
        let schema =
            setup.output_schema.as_ref().map(schema_file).transpose().map_err(|error| self.cannot_start(error))?;
        args.extend(schema.iter().map(|file| format!("--output-schema={}", file.path().display())));
        if setup.ephemeral {
            args.push("--ephemeral".to_owned());
        }
        args.extend(spec.thread.iter().flat_map(|thread| ["resume".to_owned(), thread.clone()]));
        args.extend(spec.images.iter().map(|image| format!("--image={}", image.display())));
        args.push("-".to_owned());

        let earlier_tokens = match spec.thread.as_ref().and_then(|id| rollout::find(&self.search.codex_home, id)) {
            Some(file) => rollout::tokens(&file).await.unwrap_or_default(),
            None => TokenCount::default(),
        };
        let mut process = self.spawn(&args, &setup.project, &prompt, &[]).await?;
        let stdout = process.stdout.take().ok_or_else(|| self.cannot_start("it has no output"))?;
        let lines = FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_LINE));
        let mut turn = ExecTurn {
            process,
            lines,
            image_folder: Default::default(),
            images: Default::default(),
            ready: Default::default(),
            permissions: setup.permissions,
            earlier_tokens,
        };
        let thread = platform::timeout(START_TIMEOUT, turn.thread()).await;
        let thread = thread.map_err(|_| self.cannot_start("it opened no thread in a minute"))??;
        // Given an id that is no UUID, Codex quietly starts an empty thread.
        if spec.thread.as_ref().is_some_and(|wanted| *wanted != thread) {
            turn.stop().await;
            return Err(Error::ThreadLost("it has no thread of that name".into()));
        }
        turn.image_folder = self.search.codex_home.join("generated_images").join(&thread);
        turn.images = turn.list_images();
        Ok((thread, turn))
    }
}

impl ExecTurn {
    pub(crate) async fn next(&mut self) -> Event {
        if self.ready.is_empty() {
            let event = match self.line().await {
                Some(line) => self.read(line).unwrap_or(Event::Alive),
                None => Event::Done(Err(Error::Died(self.process.cause_of_death().await))),
            };
            let images = self.list_images();
            self.ready.extend(images.difference(&self.images).cloned().map(image_made).chain([event]));
            self.images = images;
        }
        self.ready.pop_front().unwrap_or(Event::Alive)
    }

    pub(crate) async fn stop(&mut self) {
        self.process.stop().await;
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.process.is_frozen("codex")
    }

    /// Gives Codex a moment to finish writing its thread.
    pub(crate) async fn close(&mut self) {
        let drain = async { while self.line().await.is_some() {} };
        if platform::timeout(Duration::from_secs(5), drain).await.is_err() {
            tracing::info!("codex exec did not exit after its turn");
        }
        self.stop().await;
    }

    async fn thread(&mut self) -> Result<String, Error> {
        while let Some(line) = self.line().await {
            if let ExecLine::ThreadStarted { thread_id } = line {
                return Ok(thread_id);
            }
        }
        Err(Error::from_message(&self.process.cause_of_death().await))
    }

    async fn line(&mut self) -> Option<ExecLine> {
        let line = self.lines.next().await?.inspect_err(|error| tracing::warn!(%error, "codex exec cannot be read"));
        Some(serde_json::from_str(&line.ok()?).unwrap_or_else(|_| {
            tracing::warn!("a line of codex exec has an unknown shape");
            ExecLine::Other
        }))
    }

    fn read(&mut self, line: ExecLine) -> Option<Event> {
        match line {
            ExecLine::ItemStarted { item } => event::started(item),
            ExecLine::ItemCompleted { item: ExecItem::Shared(item) } => event::completed(item),
            ExecLine::ItemCompleted { item: ExecItem::Reasoning { text } } => Some(Event::Reasoning(text + "\n\n")),
            // This comes before the first request to the model. It is all there is to go by without an app-server.
            ExecLine::ItemCompleted { item: ExecItem::Error { message } } => {
                tracing::warn!("Codex warns: {message}");
                let (_, required) = message.split_once("`permission_profile` is disallowed by requirements")?;
                let in_force = required.rsplit('`').nth(1).unwrap_or("another profile");
                self.permissions.accept(in_force, in_force == ":read-only").err().map(|error| Event::Done(Err(error)))
            }
            ExecLine::Error { message } => message.starts_with("Reconnecting").then_some(Event::Retrying(message)),
            ExecLine::TurnCompleted { usage } => {
                self.ready.push_back(Event::Used(usage.since(self.earlier_tokens)));
                Some(Event::Done(Ok(())))
            }
            ExecLine::TurnFailed { error } => Some(Event::Done(Err(Error::from_message(&error.message)))),
            ExecLine::ThreadStarted { .. } | ExecLine::Other => None,
        }
    }

    fn list_images(&self) -> BTreeSet<PathBuf> {
        self.image_folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    }
}

fn schema_file(schema: &serde_json::Value) -> std::io::Result<tempfile::NamedTempFile> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, schema.to_string())?;
    Ok(file)
}

fn image_made(path: PathBuf) -> Event {
    let item = path.to_string_lossy().into_owned();
    Event::Finished(Finished { image: Some(path), ..Finished::plain(item, Action::Image) })
}
