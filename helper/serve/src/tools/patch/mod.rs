//! Turns a patch into calls of the host's tools. Codex works out the result, on a private copy of the files, so it has
//! the bytes that Codex itself would write. A patch that does not fit gives no call at all.

mod copy;
mod edits;
mod shell;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use sandbox::Rules;
use serde_json::{Value, json};
pub(super) use shell::{ShellPatch, in_command};

use self::copy::{PrivateCopy, State};
use super::secrets::Unmasker;
use crate::request::Situation;

const UPDATE: &str = "*** Update File:";
const MOVE: &str = "*** Move to:";
const HEADERS: &[&str] = &["*** Add File:", "*** Delete File:", UPDATE, MOVE];

/// The name of one of the host's tools, and its input.
pub(super) type Call = (&'static str, Value);

pub(super) struct Patcher<'a> {
    pub situation: &'a Situation,
    pub settings: &'a config::Settings,
    pub rules: &'a Rules,
}

impl Patcher<'_> {
    /// The calls that apply `patch`, whose paths start at `folder`. Those that remove or move a file come last.
    pub(super) async fn calls(&self, patch: &str, folder: &Path) -> anyhow::Result<Vec<Call>> {
        let services = &self.situation.services;
        let mut copy = PrivateCopy::new(&services.runtime.files(), self.rules)?;
        let (private_patch, moves) = self.for_copy(patch, folder, &mut copy)?;
        let codex = services.engines.codex(self.settings).await?;
        let applied = codex.apply_patch(copy.folder(), &private_patch).await;
        applied.map_err(|why| anyhow!("Nothing was changed. {}", copy.with_real_names(why.trim())))?;
        let calls = self.changes(&copy, &moves)?;
        ensure!(!calls.is_empty(), "The patch changes nothing.");
        Ok(calls)
    }

    /// `patch` with the names of `copy` and with its real secrets; and the source and the target of each move.
    fn for_copy(
        &self,
        patch: &str,
        folder: &Path,
        copy: &mut PrivateCopy,
    ) -> anyhow::Result<(String, Vec<(PathBuf, PathBuf)>)> {
        let mut text = String::new();
        let mut moves = Vec::new();
        let unmasker = Unmasker::new(self.situation);
        let mut file = Vec::new();
        let mut is_in_update = false;
        for line in patch.split_inclusive('\n') {
            match HEADERS.iter().find_map(|header| Some((*header, line.trim().strip_prefix(header)?.trim()))) {
                // Among an update's lines, Codex takes this for context. If it did not, it must not leave the copy.
                Some((_, name)) if is_in_update && !line.starts_with('*') => {
                    ensure!(
                        !name.starts_with('/') && !name.contains(".."),
                        "Nothing was changed. Use Edit for lines that look like a patch's own."
                    );
                    text += line;
                }
                Some((header, name)) => {
                    let (path, private_name) = copy.add(&folder.join(name))?;
                    text += &format!("{header} {private_name}\n");
                    match file.first().filter(|_| header == MOVE) {
                        Some(source) => moves.push((PathBuf::clone(source), path)),
                        None => {
                            file = vec![path];
                            is_in_update = header == UPDATE;
                        }
                    }
                }
                None => {
                    // A secret may have several lines, and each needs the mark of the line that it stood in.
                    let body = line.trim_end_matches('\n');
                    let mark = line.get(..1).unwrap_or_default();
                    text += &unmasker.text(body, &file)?.replace('\n', &format!("\n{mark}"));
                    text += &line[body.len()..];
                }
            }
        }
        Ok((text, moves))
    }

    fn changes(&self, copy: &PrivateCopy, moves: &[(PathBuf, PathBuf)]) -> anyhow::Result<Vec<Call>> {
        let mut files = copy.outcome()?;
        let mut commands = Vec::new();
        for (source, target) in moves.iter().filter(|(source, target)| source != target) {
            let is_only_move = |path| moves.iter().filter(|(from, to)| from == path || to == path).count() == 1;
            let is_plain = matches!(files.get(source), Some((State::File(_), State::Absent)))
                && matches!(files.get(target), Some((State::Absent | State::File(_), State::File(_))));
            let from = name(source)?;
            let to = name(target)?;
            ensure!(
                !self.rules.is_denied(source) && !self.rules.is_denied(target),
                "The user's rules deny moving {from}."
            );
            if !(is_plain && is_only_move(source) && is_only_move(target)) {
                // Its text is then written to the target, with no Read of the source that the host could refuse.
                ensure!(
                    self.rules.is_ordinary(source),
                    "Nothing was changed. Give the move of {from} a patch of its own, or use `mv`."
                );
                continue;
            }
            // The file is edited where it is and then moved, so that it keeps its mode.
            if let (Some((_, moved)), Some((_, after))) = (files.remove(target), files.get_mut(source)) {
                *after = moved;
            }
            if let Some(folder) = target.parent().filter(|folder| !folder.exists()) {
                commands.push(command(&["mkdir", "-p", name(folder)?])?);
            }
            commands.push(command(&["mv", from, to])?);
        }
        let mut writes = Vec::new();
        for (path, change) in &files {
            let name = name(path)?;
            match change {
                (before, after) if before == after => {}
                (_, State::Absent) => {
                    ensure!(!self.rules.is_denied(path), "The user's rules deny changes to {name}.");
                    commands.push(command(&["rm", name])?);
                }
                (State::Absent, State::File(after)) => writes.extend(edits::calls(name, None, after)?),
                (State::File(before), State::File(after)) => writes.extend(edits::calls(name, Some(before), after)?),
                _ => anyhow::bail!(
                    "Nothing was changed. {name} is a link: delete it in one patch, and add it in another."
                ),
            }
        }
        Ok(writes.into_iter().chain(commands).collect())
    }
}

pub(super) fn command(words: &[&str]) -> anyhow::Result<Call> {
    Ok(("Bash", json!({"command": shlex::try_join(words.iter().copied())?})))
}

fn name(path: &Path) -> anyhow::Result<&str> {
    path.to_str().context("A file's name is not text.")
}
