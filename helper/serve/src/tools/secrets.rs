//! Puts the real secrets back into what the model writes, but only where they were or where Git will not take them.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use handoff::mask::stores::Store;
use handoff::mask::{MASK, Secrets, placeholders};
use handoff::tools::{command_of, edited_file};
use handoff::transcript::Entry;
use serde_json::Value;

use crate::policy::writes::Writes;
use crate::request::Situation;

/// A value made of these means the same wherever it stands in a command.
const INERT: &str = "_+/=.,:@%-";

pub(crate) struct Unmasker<'a> {
    situation: &'a Situation,
    secrets: &'a Secrets,
}

impl<'a> Unmasker<'a> {
    pub(crate) fn new(situation: &'a Situation) -> Self {
        Self { situation, secrets: situation.secrets() }
    }

    /// The input of a call of one of the host's tools.
    pub(crate) fn input(&self, tool: &str, input: &Value, shell_folder: &Path) -> anyhow::Result<Value> {
        if let Some(file) = edited_file(tool, input) {
            return self.strings(input, &[self.situation.folder().join(file)]);
        }
        let mut unmasked = input.clone();
        if let Some(command) = command_of(tool, input) {
            let writes = Writes::of(tool, input, shell_folder);
            unmasked["command"] = self.command(command, if writes.is_all { &writes.named } else { &[] })?.into();
        } else if let Some(pattern) = input["pattern"].as_str().filter(|_| tool == "Grep") {
            unmasked["pattern"] = self.secrets.reveal(pattern).into();
        } else if tool.starts_with("mcp__") || tool.starts_with("Web") {
            self.strings(input, &[])?;
        }
        Ok(unmasked)
    }

    /// A text that is meant for `files`, which may hold the secrets that it names.
    pub(crate) fn text(&self, text: &str, files: &[PathBuf]) -> anyhow::Result<String> {
        if placeholders(text).next().is_none() && !text.contains(MASK) {
            return Ok(text.to_owned());
        }
        let contents: Vec<_> = files.iter().filter_map(|file| store::read_text(file).ok()).collect();
        let stands_there = |word: &str| contents.iter().any(|content| content.contains(word));
        // Hiding a file's secrets also makes them known.
        let has_secret = contents.iter().filter(|content| self.secrets.hide(content) != **content).count() > 0;
        ensure!(
            !text.contains(MASK) || stands_there(MASK) || !has_secret,
            "Nothing was done: {MASK} hides a secret, and would be written in its place. Read the file again, and use what that shows."
        );
        let unknown = || {
            let mut names = placeholders(text).map(|range| &text[range]);
            names.find(|name| self.secrets.secret(name).is_none() && !stands_there(name))
        };
        if unknown().is_some() {
            self.reread_chat();
        }
        if let Some(name) = unknown() {
            bail!(
                "Nothing was done, since {name} stands for no secret that is known. Read its source again, and copy the placeholder whole."
            );
        }
        for name in placeholders(text).map(|range| &text[range]) {
            let Some(secret) = self.secrets.secret(name) else { continue };
            let has_it = |file: &PathBuf| store::read_text(file).is_ok_and(|content| content.contains(&secret));
            ensure!(
                !files.is_empty() && files.iter().all(|file| has_it(file) || is_kept_from_git(file)),
                "Nothing was done, since {name} stands for a real secret. That goes only into a file that has it already, or \
                 that Git ignores. Name its variable instead, as in \"$API_KEY\" or process.env.API_KEY."
            );
        }
        Ok(self.secrets.reveal(text))
    }

    fn strings(&self, input: &Value, files: &[PathBuf]) -> anyhow::Result<Value> {
        match input {
            Value::String(text) => Ok(self.text(text, files)?.into()),
            Value::Array(items) => items.iter().map(|item| self.strings(item, files)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(name, field)| Ok((name, self.strings(field, files)?))).collect()
            }
            other => Ok(other.clone()),
        }
    }

    /// The model has quoted for a placeholder, and not for the signs that its secret may have.
    fn command(&self, command: &str, written: &[PathBuf]) -> anyhow::Result<String> {
        let unmasked = self.text(command, written)?;
        for range in placeholders(command) {
            let name = &command[range.clone()];
            let secret = self.secrets.secret(name).unwrap_or_default();
            let is_inert = secret.chars().all(|c| c.is_ascii_alphanumeric() || INERT.contains(c));
            ensure!(
                is_inert || (!secret.contains('\'') && shell::is_verbatim(command, range)),
                "Nothing was done, since the secret behind {name} has signs that the shell would act on. Put it in single quotes, or use Write or Edit."
            );
        }
        Ok(unmasked)
    }

    /// A helper that has restarted knows no secret until it has met it again.
    fn reread_chat(&self) {
        for entry in self.situation.transcript().iter().flat_map(|transcript| &transcript.entries) {
            let texts = match entry {
                Entry::Prompt(prompt) => {
                    prompt.shown.iter().chain(&prompt.context).chain([&prompt.text]).map(String::as_str).collect()
                }
                Entry::Said { text, .. } | Entry::Host(text) => vec![text.as_str()],
                Entry::Tool(call) => {
                    let fields = call.input.as_object().into_iter().flatten();
                    fields.filter_map(|(_, field)| field.as_str()).chain([call.output.as_str()]).collect()
                }
            };
            for text in texts {
                drop(self.secrets.hide(text));
            }
        }
    }

    /// Whether a call in the chat names `file` and shows `secret`.
    fn was_seen_in(&self, file: &Path, secret: &str) -> bool {
        let name = sandbox::relative(file, self.situation.folder());
        let mut entries = self.situation.transcript().into_iter().flat_map(|transcript| &transcript.entries);
        entries.any(|entry| {
            let Entry::Tool(call) = entry else { return false };
            let texts = || call.input.as_object().into_iter().flatten().filter_map(|(_, field)| field.as_str());
            let names_it = |text: &str| crate::policy::gate::words(text).any(|word| Path::new(word).ends_with(&name));
            texts().any(names_it) && texts().chain([&*call.output]).any(|text| text.contains(secret))
        })
    }

    /// For a file that Codex's own tools have written, which Nightshift could not come before.
    pub(crate) fn repair(&self, file: &Path) {
        let Ok(text) = std::fs::read_to_string(file) else { return };
        if placeholders(&text).next().is_none() {
            return;
        }
        let outbox = &self.situation.services.outbox;
        let name = sandbox::relative(file, self.situation.folder());
        self.reread_chat();
        let is_ignored = is_kept_from_git(file);
        let mut revealed = text.clone();
        for name in placeholders(&text).map(|range| &text[range]) {
            if let Some(secret) =
                self.secrets.secret(name).filter(|secret| is_ignored || self.was_seen_in(file, secret))
            {
                revealed = revealed.replace(name, &secret);
            }
        }
        if let Some(Err(error)) = (revealed != text).then(|| std::fs::write(file, revealed)) {
            outbox.tell(format!(
                "Warning: {name} has a placeholder in the place of a secret, and cannot be mended: {error}"
            ));
        }
    }
}

/// Whether Git ignores `file`. Where there is no repository, it must be one of the usual stores of secrets.
fn is_kept_from_git(file: &Path) -> bool {
    let file = sandbox::resolved(file);
    let Some(folder) = file.ancestors().skip(1).find(|folder| folder.is_dir()) else { return false };
    let mut git = platform::command("git");
    git.current_dir(folder).args(["-c", "core.fsmonitor=false", "check-ignore", "--quiet", "--"]).arg(&file);
    match git.output().ok().and_then(|output| output.status.code()) {
        Some(0) => true,
        Some(1) => false,
        _ => Store::of(&file).is_some(),
    }
}
