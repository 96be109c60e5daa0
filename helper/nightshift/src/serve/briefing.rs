//! Exactly what is sent to Codex for one run.

use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use codex::{Error, Message, Setup, TurnSpec};
use handoff::replay::{Context, Keepsakes, Replay};
use handoff::text::clip;
use handoff::transcript::{Entry, Image};
use handoff::{Transcript, mask};
use sha2::{Digest, Sha256};

use super::run::{Job, Purpose};

const COVER: &str = "You are Codex, standing in for Claude in the user's Claude Code chat. The chat so far follows. \
    Claude wrote the assistant's messages, and lines that start with [tool …] record its tool calls. Carry on as the \
    same assistant, with your own tools, and do not write such lines yourself. Claude will be told what you did. \
    Where something is marked as left out, the chat_history tool can search and read the whole chat.";
const BRIEF: &str = "You are Codex. Claude, working in the user's Claude Code chat, hands you the task below. \
    Your last message goes back to Claude.";
const SUMMARY: &str = "You are Codex. A chat between the user and a coding assistant follows. Use no tools.";

const MAX_MENTIONS: usize = 20;
/// In bytes. A larger file is left for Codex to read in parts.
const MAX_MENTIONED: u64 = 256 << 10;
const MENTION_KEPT: usize = 40_000;

pub struct Briefing {
    /// The thread that has been told everything earlier.
    pub thread: Option<String>,
    introduction: Option<&'static str>,
    replay: Replay,
    mentioned_images: Vec<PathBuf>,
}

impl Briefing {
    pub fn new(job: &Job, is_fresh: bool) -> Self {
        let options = job.settings.replay;
        let (thread, keepsakes) = job.chat.read(|stored| (stored.thread.clone(), stored.keepsakes.clone()));
        let thread = thread.filter(|thread| {
            job.purpose == Purpose::Cover && !is_fresh && (options.context == Context::Full || !thread.saw_tools)
        });
        let mut transcript = std::borrow::Cow::Borrowed(&*job.transcript);
        job.news.iter().for_each(|news| transcript.to_mut().entries.push(Entry::Host(news.clone())));
        let news = thread.and_then(|thread| Some((Replay::since(&transcript, &thread.seen, options)?, thread.id)));
        let (introduction, keepsakes) = match job.purpose {
            Purpose::Cover => (COVER, keepsakes),
            Purpose::Brief => (BRIEF, Keepsakes::default()),
            Purpose::Summary => (SUMMARY, keepsakes),
        };
        let (mut replay, thread) = match news {
            Some((replay, thread)) => (replay, Some(thread)),
            None => (Replay::full(&transcript, &keepsakes, options), None),
        };
        // The host expands mentions only in what is typed at its own prompt.
        let unexpanded = job.transcript.request().filter(|request| request.shown.is_empty());
        let mentioned = unexpanded.map(|request| attach(job, &request.text, &mut replay.prompt));
        let mentioned_images = mentioned.filter(|_| replay.images.is_empty()).unwrap_or_default();
        Self { introduction: thread.is_none().then_some(introduction), thread, replay, mentioned_images }
    }

    pub fn spec(&self, job: &Job, is_exec: bool) -> Result<TurnSpec, Error> {
        let (history, prompt) = self.messages(is_exec);
        let pasted = save_images(job, &self.replay.images);
        let pasted = pasted.map_err(|error| {
            Error::Failed(format!("a pasted image cannot be saved in {}: {error}", job.chat.scratch.display()))
        })?;
        let setup = Setup { ephemeral: job.purpose != Purpose::Cover, ..job.permit.setup.clone() };
        Ok(TurnSpec {
            thread: self.thread.clone(),
            setup,
            history,
            prompt,
            images: [pasted, job.pasted.clone(), self.mentioned_images.clone()].concat(),
        })
    }

    /// The earlier messages, and the prompt. `exec` takes only a prompt.
    pub fn messages(&self, is_exec: bool) -> (Vec<Message>, String) {
        if is_exec {
            let introduction = self.introduction.map(|text| format!("{text}\n\n")).unwrap_or_default();
            return (Vec::new(), introduction + &self.replay.as_one_prompt());
        }
        let introduction = self.introduction.map(|text| Message { role: "developer".into(), text: text.into() });
        let history = self
            .replay
            .history
            .iter()
            .map(|message| Message { role: message.role.to_string(), text: message.text.clone() });
        (introduction.into_iter().chain(history).collect(), self.replay.prompt.clone())
    }
}

/// What the user has typed since the thread was last told, as one message with its images.
pub fn typed_ahead(job: &Job, transcript: &Transcript) -> Option<(String, Vec<PathBuf>)> {
    let seen = job.chat.read(|stored| stored.thread.clone())?.seen;
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for prompt in transcript.since(&seen)?.iter().filter_map(Entry::prompt) {
        let mut text =
            prompt.shown.iter().fold(prompt.text.clone(), |text, shown| format!("{text}\n\n{}", mask::secrets(shown)));
        if prompt.shown.is_empty() {
            images.extend(attach(job, &prompt.text, &mut text));
        }
        images.extend(save_images(job, &prompt.images).ok()?);
        texts.push(text);
    }
    Some((texts.join("\n\n"), images))
}

/// Adds the text files that `request` mentions to `prompt`, and returns the images that it mentions.
pub fn attach(job: &Job, request: &str, prompt: &mut String) -> Vec<PathBuf> {
    let mut images = Vec::new();
    for name in mentions(request).take(MAX_MENTIONS) {
        let path = job.scene.project.join(name);
        let Some(file) = path.metadata().ok().filter(|file| file.is_file() && job.permit.rules.may_read(&path)) else {
            continue;
        };
        if image::ImageFormat::from_path(&path).is_ok() {
            images.push(path);
        } else if file.len() <= MAX_MENTIONED
            && let Ok(bytes) = std::fs::read(&path)
        {
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            if !text.contains('\0') {
                *prompt += &format!(
                    "\n\nMentioned file {name}:\n{}",
                    handoff::replay::inert(&clip(&mask::secrets(&text), MENTION_KEPT))
                );
            }
        }
    }
    images
}

/// The paths in `@path`, `@path#L1-5` and `@"a path"`.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let starts_word =
        |at: usize| text[..at].chars().next_back().is_none_or(|before| before.is_whitespace() || before == '(');
    text.match_indices('@').filter(move |(at, _)| starts_word(*at)).filter_map(|(at, _)| {
        let rest = &text[at + 1..];
        match rest.strip_prefix('"') {
            Some(quoted) => Some(quoted.split_once('"')?.0),
            None => Some(
                rest.split(|c: char| c.is_whitespace() || c == '#')
                    .next()?
                    .trim_end_matches(['.', ',', ';', ':', '!', '?', ')']),
            ),
        }
    })
}

/// Codex takes images only as files.
pub fn save_images(job: &Job, images: &[Image]) -> std::io::Result<Vec<PathBuf>> {
    let save = |image: &Image| {
        let extension =
            image::ImageFormat::from_mime_type(&image.media_type).and_then(|format| format.extensions_str().first());
        let name = Path::new(&format!("pasted-{:.16x}", Sha256::digest(&image.data)))
            .with_extension(extension.unwrap_or(&"png"));
        let path = job.chat.scratch.join(name);
        store::write(&path, &BASE64_STANDARD.decode(&image.data).map_err(std::io::Error::other)?).map(|()| path)
    };
    images.iter().map(save).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn mentions_are_found_as_people_type_them() {
        let text = "@a.rs, then (@src/b.rs#L3-9) and @\"my notes.md\". Mail me@example.com about @é.txt?";
        assert_eq!(super::mentions(text).collect::<Vec<_>>(), ["a.rs", "src/b.rs", "my notes.md", "é.txt"]);
    }
}
