//! Exactly what is sent to Codex for one run.

use std::path::PathBuf;

use codex::{Error, Message, TurnSpec};
use handoff::Transcript;
use handoff::replay::{Keepsakes, Replay};
use handoff::transcript::{Entry, Position};

use super::attachments::{attach, save_images};
use super::instructions;
use super::task::{Prepared, Purpose};

pub struct Briefing {
    /// The thread that has been told everything earlier.
    pub thread: Option<String>,
    introduction: Option<String>,
    replay: Replay,
    mentioned_images: Vec<PathBuf>,
}

impl Briefing {
    pub fn new(run: &Prepared, is_fresh: bool) -> Self {
        let (options, transcript, news) = (run.settings.replay, &*run.transcript, instructions::news(run));
        let hide = &|text: &str| run.situation.hide(text);
        let continued = run.thread().filter(|_| !is_fresh).and_then(|thread| {
            let knows_all = || (!news.is_empty() && transcript.since(&thread.seen).is_some()).then(Replay::nothing_new);
            Some((Replay::since_hiding(transcript, &thread.seen, options, hide).or_else(knows_all)?, Some(thread.id)))
        });
        let (mut replay, thread) = continued.unwrap_or_else(|| {
            let is_main_chat =
                run.purpose != Purpose::Brief && run.situation.known().is_ok_and(|known| known.context.agent.is_none());
            let keepsakes = if is_main_chat {
                run.situation.record.read(|stored| stored.keepsakes.clone())
            } else {
                Keepsakes::default()
            };
            (Replay::full_hiding(transcript, &keepsakes, options, hide), None)
        });
        news.iter().for_each(|news| replay.add_news(news));
        // The host expands mentions only in what is typed at its own prompt.
        let may_mention = !matches!(run.purpose, Purpose::Subagent(_) | Purpose::Text(_));
        let unexpanded = transcript.request().filter(|request| may_mention && request.shown.is_empty());
        let mentioned = unexpanded.map(|request| attach(run, &request.text, &mut replay.prompt));
        let mentioned_images = mentioned.filter(|_| replay.images.is_empty()).unwrap_or_default();
        let grants = instructions::grants(run);
        let has_heard =
            |grants: &String| thread.is_none() || run.thread().is_some_and(|it| it.grants.as_ref() == Some(grants));
        grants.iter().filter(|grants| !has_heard(grants)).for_each(|grants| replay.add_news(grants));
        let introduction = || [Some(instructions::introduction(run)), grants].into_iter().flatten();
        Self {
            introduction: thread.is_none().then(|| introduction().collect::<Vec<_>>().join("\n\n")),
            thread,
            replay,
            mentioned_images,
        }
    }

    pub fn spec(&self, run: &Prepared, is_exec: bool) -> Result<TurnSpec, Error> {
        let (history, prompt) = self.messages(is_exec);
        let pasted = save_images(run, &self.replay.images).map_err(|error| {
            Error::Failed(format!(
                "a pasted image cannot be saved in {}: {error}",
                run.situation.record.scratch.display()
            ))
        })?;
        let images = [pasted, run.pasted.clone(), self.mentioned_images.clone()].concat();
        Ok(TurnSpec { thread: self.thread.clone(), setup: run.permit.setup.clone(), history, prompt, images })
    }

    /// The earlier messages, and the prompt. `exec` takes only a prompt.
    pub fn messages(&self, is_exec: bool) -> (Vec<Message>, String) {
        if is_exec {
            let introduction = self.introduction.as_ref().map(|text| format!("{text}\n\n")).unwrap_or_default();
            return (Vec::new(), introduction + &self.replay.as_one_prompt());
        }
        let introduction = self.introduction.clone().map(|text| Message { role: "developer".into(), text });
        let history = self
            .replay
            .history
            .iter()
            .map(|message| Message { role: message.role.to_string(), text: message.text.clone() });
        (introduction.into_iter().chain(history).collect(), self.replay.prompt.clone())
    }
}

/// What the user has typed since `seen`, as one message with its images.
pub fn typed_ahead(run: &Prepared, transcript: &Transcript, seen: &Position) -> Option<(String, Vec<PathBuf>)> {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for prompt in transcript.since(seen)?.iter().filter_map(Entry::prompt) {
        let mut text = prompt
            .shown
            .iter()
            .fold(prompt.text.clone(), |text, shown| format!("{text}\n\n{}", run.situation.hide(shown)));
        if prompt.shown.is_empty() {
            images.extend(attach(run, &prompt.text, &mut text));
        }
        let saved = save_images(run, &prompt.images)
            .inspect_err(|error| tracing::warn!(%error, "a pasted image cannot be saved"));
        images.extend(saved.ok()?);
        texts.push(text);
    }
    Some((texts.join("\n\n"), images))
}
