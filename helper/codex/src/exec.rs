//! The `exec` engine: one Codex process per turn. It gives whole messages, and cannot ask or be steered.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::process::ChildStdout;
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::event::{self, string};
use crate::process::Supervised;
use crate::turn::Engine;
use crate::{Action, Codex, Error, Event, Finished, Setup, Turn, TurnSpec, UserConfig, Version};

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
}

#[derive(Clone, Debug, Default)]
pub struct ExecOptions {
    /// Leaves out whatever the user has set up to run outside the sandbox. The model provider is kept.
    pub is_isolated: bool,
    /// A file with the JSON schema of the last message.
    pub schema: Option<PathBuf>,
}

impl Codex {
    pub async fn exec(&self, spec: &TurnSpec) -> Result<Turn, Error> {
        self.exec_with(spec, &ExecOptions::default()).await
    }

    pub async fn exec_with(&self, spec: &TurnSpec, options: &ExecOptions) -> Result<Turn, Error> {
        spec.check_size()?;
        let mut setup = Setup { asks: false, ..spec.setup.clone() };
        let mut prompt = spec.prompt.clone();
        setup.config.insert("features.unbounded_connection_retries".into(), false.into());
        let config = UserConfig::read(&self.search.codex_home)?;
        setup.config.extend(config.isolation().into_iter().filter(|_| options.is_isolated));
        if options.is_isolated || (self.version < LEAVES_TRUST_ALONE && !config.has_judged(&setup.project)) {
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
        args.extend(options.is_isolated.then(|| "--ignore-rules".to_owned()));
        args.extend(options.schema.iter().map(|schema| format!("--output-schema={}", schema.display())));
        args.extend(setup.ephemeral.then(|| "--ephemeral".to_owned()));
        args.extend(spec.thread.iter().flat_map(|thread| ["resume".to_owned(), thread.clone()]));
        args.extend(spec.images.iter().map(|image| format!("--image={}", image.display())));
        args.push("-".to_owned());

        let mut process = self.spawn(&args, &setup.project, &prompt, &[]).await?;
        let stdout = process.stdout.take().ok_or_else(|| self.cannot_start("it has no output"))?;
        let lines = FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_LINE));
        let mut turn =
            ExecTurn { process, lines, image_folder: PathBuf::new(), images: BTreeSet::new(), ready: VecDeque::new() };
        let thread = tokio::time::timeout(START_TIMEOUT, turn.thread()).await;
        let thread = thread.map_err(|_| self.cannot_start("it opened no thread in a minute"))??;
        // Given an id that is no UUID, Codex quietly starts an empty thread.
        if spec.thread.as_ref().is_some_and(|wanted| *wanted != thread) {
            turn.stop().await;
            return Err(Error::ThreadLost("it has no thread of that name".into()));
        }
        turn.image_folder = self.search.codex_home.join("generated_images").join(&thread);
        turn.images = turn.list_images();
        Ok(Turn { thread, engine: Engine::Exec(Box::new(turn)) })
    }
}

impl ExecTurn {
    pub async fn next(&mut self) -> Event {
        if self.ready.is_empty() {
            let event = match self.line().await {
                Some(line) => read(&line).unwrap_or(Event::Alive),
                None => Event::Done(Err(Error::Died(self.process.cause_of_death().await))),
            };
            let images = self.list_images();
            self.ready.extend(images.difference(&self.images).cloned().map(image_made).chain([event]));
            self.images = images;
        }
        self.ready.pop_front().unwrap_or(Event::Alive)
    }

    pub async fn stop(&mut self) {
        self.process.stop().await;
    }

    /// Gives Codex a moment to finish writing its thread.
    pub async fn close(mut self) {
        let _ = tokio::time::timeout(Duration::from_secs(5), async { while self.line().await.is_some() {} }).await;
        self.stop().await;
    }

    async fn thread(&mut self) -> Result<String, Error> {
        while let Some(line) = self.line().await {
            if line["type"] == "thread.started" {
                return Ok(string(&line["thread_id"]));
            }
        }
        Err(Error::from_message(&self.process.cause_of_death().await))
    }

    async fn line(&mut self) -> Option<Value> {
        Some(serde_json::from_str(&self.lines.next().await?.ok()?).unwrap_or_default())
    }

    fn list_images(&self) -> BTreeSet<PathBuf> {
        self.image_folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    }
}

fn image_made(path: PathBuf) -> Event {
    let (item, status) = (path.to_string_lossy().into_owned(), "completed".to_owned());
    Event::Finished(Finished {
        item,
        action: Action::Image,
        status,
        exit_code: None,
        output: String::new(),
        image: Some(path),
    })
}

fn read(line: &Value) -> Option<Event> {
    let item = &line["item"];
    match (line["type"].as_str()?, item["type"].as_str()) {
        ("item.completed", Some("agent_message")) => {
            Some(Event::Text { item: string(&item["id"]), text: string(&item["text"]) })
        }
        ("item.completed", Some("reasoning")) => Some(Event::Reasoning(string(&item["text"]) + "\n\n")),
        ("item.completed", _) => event::finished(item),
        ("item.started", _) => event::started(item),
        ("error", _) => line["message"]
            .as_str()
            .filter(|text| text.starts_with("Reconnecting"))
            .map(|text| Event::Retrying(text.into())),
        ("turn.completed", _) => Some(Event::Done(Ok(()))),
        ("turn.failed", _) => Some(Event::Done(Err(Error::from_message(line["error"]["message"].as_str()?)))),
        _ => None,
    }
}
