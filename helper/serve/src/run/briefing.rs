//! Exactly what is sent to Codex for one run.

use std::path::PathBuf;

use handoff::Transcript;
use handoff::ledger::TurnId;
use handoff::mask::Hide;
use handoff::replay::{Replay, inert};
use handoff::transcript::Entry;
use standin::{Flaw, Message};

use super::attachments::{attach, save_images};
use super::instructions;
use super::purpose::Purpose;
use super::task::Prepared;

const IMAGE_LEFT_OUT: &str = "\n\n[The user's images are left out. Say so, if you need them.]";

pub(crate) struct Briefing {
    /// The thread that has been told everything earlier.
    pub thread: Option<String>,
    replay: Replay,
    mentioned_images: Vec<PathBuf>,
}

impl Briefing {
    /// `id` is that of the run's turn on record.
    pub(crate) fn new(run: &Prepared, id: TurnId, hide: Hide) -> Self {
        let options = run.settings.replay;
        let is_flagged = |_: &_| run.assignment.flaws.contains(&Flaw::Content);
        let without_cause =
            run.transcript.without_results(is_flagged, "your provider has refused one of these results");
        let transcript = without_cause.as_ref().unwrap_or(&run.transcript);
        let news = instructions::news(run, id);
        let continued = run.thread().and_then(|thread| {
            let knows_all = || (!news.is_empty() && transcript.since(&thread.seen).is_some()).then(Replay::nothing_new);
            Some((Replay::since(transcript, &thread.seen, options, hide).or_else(knows_all)?, Some(thread.id)))
        });
        // What holds for the whole chat is among the standing instructions, if the run's purpose has room for it there.
        let whole = if run.purpose.is_in_host() { Replay::of_chat } else { Replay::full };
        let (mut replay, thread) = continued.unwrap_or_else(|| (whole(transcript, &run.kept, options, hide), None));
        for news in &news {
            replay.add_news(news);
        }
        // The host expands mentions only in what is typed at its own prompt.
        let may_mention = matches!(run.purpose, Purpose::Cover | Purpose::Brief(_) | Purpose::Job(_));
        let unexpanded = transcript.request().filter(|request| may_mention && request.shown.is_empty());
        let mentioned = unexpanded.map(|request| attach(run, &request.text, &mut replay.prompt, hide));
        let mentioned_images = mentioned.filter(|_| replay.images.is_empty()).unwrap_or_default();
        let grants = run.grants();
        let has_heard =
            |grants: &String| thread.is_none() || run.thread().is_some_and(|it| it.grants.as_ref() == Some(grants));
        for grants in grants.iter().filter(|grants| !has_heard(grants)) {
            replay.add_news(grants);
        }
        Self { thread, replay, mentioned_images }
    }

    pub(crate) fn task(&self, run: &Prepared, takes_history: bool) -> standin::Task {
        let (history, mut prompt) = self.messages(run, takes_history);
        let mut images = [run.pasted.clone(), self.mentioned_images.clone()].concat();
        match save_images(run, &self.replay.images) {
            Ok(pasted) => drop(images.splice(..0, pasted)),
            Err(error) => {
                tracing::warn!(%error, "a pasted image cannot be saved");
                run.situation
                    .record
                    .tell_once(format!("A pasted image cannot be passed on ({error}), and is left out."));
                prompt += IMAGE_LEFT_OUT;
            }
        }
        let may_be_cause = run.assignment.is_plain || run.assignment.flaws.iter().any(|flaw| *flaw != Flaw::Loop);
        if may_be_cause && !images.is_empty() {
            images.clear();
            prompt += IMAGE_LEFT_OUT;
        }
        standin::Task { thread: self.thread.clone(), history, prompt, images }
    }

    /// The earlier messages, and the prompt. A stand-in that takes none has its instructions in its first prompt.
    pub(crate) fn messages(&self, run: &Prepared, takes_history: bool) -> (Vec<Message>, String) {
        if !takes_history {
            let opening = self.thread.is_none().then(|| format!("{}\n\n", inert(&instructions::standing(run))));
            return (Vec::new(), opening.unwrap_or_default() + &self.replay.as_one_prompt());
        }
        let history = self
            .replay
            .history
            .iter()
            .map(|message| Message { role: message.role.to_string(), text: message.text.clone() });
        (history.collect(), self.replay.prompt.clone())
    }
}

/// The last `count` prompts of `transcript`, as one message with its images.
pub(crate) fn typed_ahead(
    run: &Prepared,
    transcript: &Transcript,
    count: usize,
    hide: Hide,
) -> Option<(String, Vec<PathBuf>)> {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    let prompts: Vec<_> = transcript.entries.iter().filter_map(Entry::prompt).collect();
    for prompt in &prompts[prompts.len().checked_sub(count)?..] {
        let mut text =
            prompt.shown.iter().fold(prompt.text.clone(), |text, shown| format!("{text}\n\n{}", hide(shown)));
        if prompt.shown.is_empty() {
            images.extend(attach(run, &prompt.text, &mut text, hide));
        }
        let saved = save_images(run, &prompt.images)
            .inspect_err(|error| tracing::warn!(%error, "a pasted image cannot be saved"));
        images.extend(saved.ok()?);
        texts.push(text);
    }
    Some((texts.join("\n\n"), images))
}
