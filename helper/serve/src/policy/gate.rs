//! The gate: whether anything of this chat may be sent to a stand-in just now, and what must be hidden in it.
//!
//! Where a project that is switched off is within reach, nothing is sent at all. Its text could be anywhere: in Git's
//! history, in a script's output, or in Claude's own words.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use config::{Confidential, Environment};
use handoff::mask::Hide;
use handoff::tools::{command_of, path_of};
use handoff::transcript::Entry;
use handoff::{Speaker, Transcript};
use parking_lot::Mutex;
use record::{Record, Watched};

use crate::request::Situation;

/// How many of the places that Claude has looked at outside the project are looked into, the latest first.
const MAX_PLACES: usize = 2_000;

/// Only [`Gate::open`] makes one.
#[derive(Clone)]
pub(crate) struct Gate {
    situation: Situation,
    watched: Watched,
    /// The files that held secrets when it was opened.
    pub secret_files: Vec<PathBuf>,
    /// The time that its passes have taken, for the log.
    spent: Arc<Mutex<Duration>>,
}

/// What the gate has let through. A stand-in is given nothing else.
pub(crate) struct Passed<T>(T);

impl<T> Passed<T> {
    pub(crate) fn into_inner(self) -> T {
        self.0
    }
}

impl Passed<String> {
    /// `cut` must add nothing of the project's.
    pub(crate) fn shortened(self, cut: impl FnOnce(&str) -> String) -> Self {
        Self(cut(&self.0))
    }
}

impl Gate {
    /// For the start of a run, a job or a call. It fails with the reason if nothing may be sent.
    pub(crate) fn open(situation: &Situation, watched: &Watched) -> anyhow::Result<Self> {
        let mut gate = Self {
            situation: situation.clone(),
            watched: watched.clone(),
            secret_files: Vec::new(),
            spent: Arc::default(),
        };
        gate.secret_files = gate.look(true)?.files();

        note_what_claude_has_read(
            &situation.services.environment,
            &situation.record,
            situation.folder(),
            situation.transcript()?,
        );
        let environment = &situation.services.environment;
        let opened: Vec<_> =
            situation.settings()?.readable.iter().map(|path| sandbox::resolved(&environment.expanded(path))).collect();
        let is_closed = |folder: &&PathBuf| {
            !opened.iter().any(|open| folder.starts_with(open)) && config::switched_off_around(folder).is_some()
        };
        if let Some(folder) = situation.record.read(|stored| stored.switched_off_read.clone()).iter().find(is_closed) {
            bail!(
                "Nothing was sent, since Claude has read in {}, which is switched off by `enabled = false`. \
                 Start a new chat with /clear, or name that folder in the setting `readable`.",
                folder.display()
            );
        }
        Ok(gate)
    }

    /// Fails if nothing more may be sent. Secrets that are new since the last look are known afterwards.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        self.look(false).map(drop)
    }

    /// `text` as the stand-in may be sent it now.
    pub(crate) fn pass(&self, text: &str) -> anyhow::Result<Passed<String>> {
        let began = Instant::now();
        self.check()?;
        let text = self.situation.hide(text);
        *self.spent.lock() += began.elapsed();
        Ok(Passed(text))
    }

    /// For a text that is cut to a budget as it is put together. Each part must be hidden before it is cut.
    pub(crate) fn pass_in_parts<T>(&self, put_together: impl FnOnce(Hide) -> T) -> anyhow::Result<Passed<T>> {
        self.check()?;
        Ok(Passed(put_together(&|text| self.situation.hide(text))))
    }

    pub(crate) fn time_spent(&self) -> Duration {
        *self.spent.lock()
    }

    fn look(&self, is_first: bool) -> anyhow::Result<Arc<Confidential>> {
        let Self { situation, watched, .. } = self;
        let settings = situation.settings()?;
        let project = sandbox::resolved(situation.folder());
        let further =
            watched.scope.folders.iter().filter(|it| !it.starts_with(&project) && !watched.scope.caches.contains(it));
        let mut roots: Vec<_> = [project.clone()].into_iter().chain(further.cloned()).collect();
        // From a worktree, the project's ignored files can still be read.
        let original = sandbox::resolved(&situation.scene.project);
        if !roots.contains(&original) {
            roots.push(original);
        }
        let home = sandbox::resolved(&situation.services.environment.home);
        let found = situation.services.surveys.of(roots, &watched.rules, &home, is_first);
        if let Some(folder) = found.switched_off.first() {
            bail!(
                "Nothing was sent, since this chat reaches into {}, which is switched off by its .nightshift.toml. \
                 Start the chat in a folder that does not hold it, and do not add it with --add-dir.",
                folder.display()
            );
        }
        for value in found.values() {
            situation.secrets().learn(value);
        }
        let servers = settings.fallbacks.iter().flat_map(|fallback| &fallback.server);
        for key in servers.flat_map(|server| server.headers.keys()) {
            situation.secrets().learn(key);
        }
        Ok(found)
    }
}

/// Puts on record the projects that are switched off and that Claude has read in, since a summary would not show that.
pub(crate) fn note_what_claude_has_read(
    environment: &Environment,
    record: &Record,
    folder: &Path,
    transcript: &Transcript,
) {
    let project = sandbox::resolved(folder);
    let mut places = BTreeSet::new();
    for word in transcript.entries.iter().rev().flat_map(words_that_may_be_paths) {
        let leads_out = word.contains("..") || (word.starts_with(['/', '~']) && !Path::new(word).starts_with(&project));
        if leads_out && places.len() < MAX_PLACES {
            places.insert(project.join(environment.expanded(word.as_ref())));
        }
    }
    let real: BTreeSet<_> = places.iter().filter_map(|place| place.canonicalize().ok()).collect();
    let read: BTreeSet<_> = real.iter().filter_map(|place| config::switched_off_around(place)).collect();
    if !record.read(|stored| read.is_subset(&stored.switched_off_read)) {
        record.update(|stored| stored.switched_off_read.extend(read));
    }
}

fn words_that_may_be_paths(entry: &Entry) -> Vec<&str> {
    match entry {
        Entry::Tool(call) if call.by == Speaker::Claude => {
            let named = path_of(&call.input).filter(|_| !call.failed);
            let command = command_of(&call.name, &call.input).unwrap_or_default();
            // A search prints each file's path before what it has found there.
            let is_search = call.name == "Grep" || command.contains("grep") || command.contains("rg ");
            let hits = call.output.lines().filter(|_| is_search).filter_map(|line| Some(line.split_once(':')?.0));
            let quoted = command.split(['"', '\'']).skip(1).step_by(2);
            named.into_iter().chain(words(command)).chain(quoted).chain(hits).collect()
        }
        Entry::Prompt(prompt) if !prompt.shown.is_empty() => {
            words(&prompt.text).filter_map(|word| word.strip_prefix('@')).collect()
        }
        _ => Vec::new(),
    }
}

pub(crate) fn words(command: &str) -> impl Iterator<Item = &str> {
    command.split(|c: char| c.is_whitespace() || "\"'`;&|()<>=,*".contains(c)).filter(|word| !word.is_empty())
}
