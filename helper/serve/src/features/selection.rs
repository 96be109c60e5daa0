//! Which changes a `diff` or an `undo` means: whose requests, and which paths.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use checkpoint::Extent;
use config::Environment;
use config::settings::choices;
use handoff::ledger::{FileChange, Ledger, Turn, TurnId};
use handoff::text::{count, line, list, quote};
use record::{Record, project_turns, span_of};
use sandbox::relative;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Selection {
    /// All since Claude last had the chat.
    pub is_all: bool,
    /// All of the last night, whoever made them.
    pub is_night: bool,
    /// Just these turns.
    turns: Option<Vec<TurnId>>,
    /// The place of the request that is meant, from the last.
    number: Option<usize>,
    /// As they were typed.
    pub paths: Vec<String>,
    switches: Vec<&'static str>,
}

impl Selection {
    /// `switches` are the command's own words, and `N` if it takes a number. Any other word is a path.
    pub(super) fn parse(typed: &str, switches: &[&'static str]) -> anyhow::Result<Self> {
        let words = shlex::split(typed).unwrap_or_else(|| typed.split_whitespace().map(Into::into).collect());
        let mut selection = Self::default();
        for word in words {
            // Phones and chat programs turn two hyphens into a dash.
            let plain = word.to_lowercase().replace('—', "--");
            match (switches.iter().find(|switch| **switch == plain), word.parse::<usize>()) {
                (Some(switch), _) => selection.switches.push(switch),
                (_, Ok(0)) => bail!("`0` is not valid. The last request is 1."),
                (_, Ok(back)) if switches.contains(&"N") => selection.number = Some(back),
                _ if plain == "all" => selection.is_all = true,
                _ if plain == "night" => selection.is_night = true,
                _ if plain.starts_with('-') => {
                    bail!("Nothing was done, since there is no `{}`. {}", line(&word, 40), choices(&plain, switches))
                }
                // The message box completes a path after an @.
                _ => selection.paths.push(word.strip_prefix('@').unwrap_or(&word).to_owned()),
            }
        }
        Ok(selection)
    }

    /// `turns`, or with none the night. Of their files, all or only `paths`.
    pub(super) fn of(turns: Option<Vec<TurnId>>, paths: Vec<String>, is_confirmed: bool) -> Self {
        let switches = if is_confirmed { vec!["confirm"] } else { Vec::new() };
        Self { is_night: turns.is_none(), turns, paths, switches, ..Self::default() }
    }

    /// Makes it mean the night, if no request is named and no stand-in has worked since.
    pub(super) fn prefer_night(&mut self, record: &Record) {
        let Some(night) = record.read_nights(|nights| nights.last_worked().cloned()) else { return };
        let is_later = |turn: &Turn| night.closed_at.is_some_and(|closed| turn.start() > closed);
        self.is_night |= self.number.is_none() && !record.read(|stored| stored.ledger.turns().iter().any(is_later));
    }

    /// The word that makes it wider than one request, if it is.
    pub(super) fn scope(&self) -> Option<&'static str> {
        if self.is_night { Some("night") } else { self.is_all.then_some("all") }
    }

    /// What `turns` are, in a sentence.
    pub(super) fn subject(&self, turns: &[Turn]) -> String {
        if self.is_night { "the night".to_owned() } else { subject(turns) }
    }

    pub(super) fn has(&self, switch: &str) -> bool {
        self.switches.contains(&switch)
    }

    /// The paths as the record of `turn` names its files.
    pub(super) fn paths_in(&self, environment: &Environment, project: &Path, turn: &Turn) -> Vec<String> {
        let named = |typed: &String| {
            let typed = environment.expanded(typed.as_ref());
            let path = project.join(&typed);
            // A link is meant itself, and not its target.
            let real = path.parent().zip(path.file_name()).map(|(folder, name)| sandbox::resolved(folder).join(name));
            let real = real.unwrap_or_else(|| sandbox::resolved(&path));
            // A worktree lies inside the project that it was made from, and is no part of it.
            let inside = real.strip_prefix(sandbox::resolved(&turn.project));
            let is_in_turn =
                inside.is_ok_and(|inside| !inside.starts_with(checkpoint::WORKTREES)) || typed.is_absolute();
            let is_worktree = turn.project != project && !is_in_turn;
            if is_worktree { relative(&real, project) } else { relative(&real, &turn.project) }
        };
        self.paths.iter().map(named).collect()
    }

    pub(super) fn span(&self, environment: &Environment, project: &Path, turn: &Turn) -> Extent {
        let mut extent = span_of(turn);
        let paths = self.paths_in(environment, project, turn);
        let spared = spared_among(turn, &paths);
        extent.except.retain(|undone| !spared.iter().any(|file| Path::new(file).starts_with(undone)));
        extent.only = if turn.undo.undone { spared } else { paths }.into_iter().map(PathBuf::from).collect();
        extent
    }

    /// The turns that are meant, oldest first, and a line about those that had to be left out.
    pub(super) async fn turns(
        &self,
        record: &Record,
        environment: &Environment,
        project: &Path,
    ) -> anyhow::Result<(Vec<Turn>, Option<String>)> {
        let touches = |turn: &Turn, path: &str| {
            let stands = |change: &&FileChange| !turn.undo.undone && !turn.is_undone(change);
            let changed =
                turn.changes.files.iter().chain(&turn.changes.doubted).filter(stands).map(|change| &change.path);
            changed.chain(&turn.changes.rebuildable_edits).any(|file| meets(file, path))
                || !spared_among(turn, &[path.into()]).is_empty()
        };
        let is_open = |turn: &Turn| {
            turn.has_edits() || !spared_among(turn, &self.paths_in(environment, project, turn)).is_empty()
        };
        let is_meant = |turn: &Turn| {
            self.paths.is_empty() || self.paths_in(environment, project, turn).iter().any(|path| touches(turn, path))
        };
        let mut candidates: Vec<Vec<Turn>> = if let Some(ids) = &self.turns {
            vec![ids.iter().filter_map(|id| record.turn(*id)).filter(is_open).collect()]
        } else if self.is_night {
            vec![nights_turns(record, environment).await?.into_iter().filter(is_open).collect()]
        } else if self.is_all {
            let shift = |ledger: &Ledger| Vec::from_iter(ledger.last_shift_with(is_open).into_iter().cloned());
            vec![record.read(|stored| shift(&stored.ledger)).into_iter().filter(is_open).collect()]
        } else {
            record.read(|stored| requests(&stored.ledger, is_open))
        };
        candidates.retain(|turns| !turns.is_empty());
        ensure!(!candidates.is_empty() || !self.is_night, "Nothing that was changed in the night is on record.");
        ensure!(!candidates.is_empty(), nothing_here(record, environment, project));
        for turns in &mut candidates {
            turns.retain(is_meant);
        }
        let mut candidates =
            candidates.into_iter().filter(|turns| !turns.is_empty()).skip(self.number.map_or(0, |number| number - 1));

        let mut turns = Vec::new();
        let mut untracked = Vec::new();
        while let Some(request) = turns.is_empty().then(|| candidates.next()).flatten() {
            let lost: Vec<_>;
            (turns, lost) = request.into_iter().partition(is_tracked);
            if let Some(waiting) = lost.iter().find(|turn| turn.watch.awaits_checkpoint) {
                bail!(why_untracked(waiting));
            }
            untracked.extend(lost);
        }
        let is_missing =
            |at: &usize| !turns.iter().any(|turn| touches(turn, &self.paths_in(environment, project, turn)[*at]));
        let missing = list((0..self.paths.len()).filter(is_missing).map(|at| format!("`{}`", self.paths[at])));
        match (untracked.first().map(why_untracked), missing) {
            (Some(why), _) if turns.is_empty() => Err(anyhow!(why)),
            (_, Some(missing)) => Err(anyhow!(
                "Nothing was done, since no change of {missing} is among those meant. Give `all` for every request. \
                 /nightshift diff all --stat lists the files."
            )),
            _ if turns.is_empty() => {
                Err(anyhow!("There are fewer requests with changes than that. /nightshift diff all shows them all."))
            }
            (why, None) => Ok((turns, why.map(|why| format!("\nLeft out is {}. {why}", subject(&untracked))))),
        }
    }
}

/// The stand-ins' turns and Claude's stretches in the chat's last night, in the order of their ends.
async fn nights_turns(record: &Record, environment: &Environment) -> anyhow::Result<Vec<Turn>> {
    let night = record.read_nights(|nights| nights.last_worked().cloned());
    let night = night.context("This chat has had no night. If another has, pick it under /resume first.")?;
    let mut turns: Vec<_> = record.read(|stored| stored.ledger.ended().cloned().collect());
    turns.extend(record.stretches(environment).await);
    // What the user has kept in the morning is their own decision, and no part of the night.
    turns.retain(|turn| night.has(turn) && turn.job.is_none());
    turns.sort_by_key(|turn| (turn.times.ended_at.is_none(), turn.end()));
    Ok(turns)
}

/// Whether one path is in the other. A large change is on record only by its folders.
pub(super) fn meets(one: &str, other: &str) -> bool {
    Path::new(one).starts_with(other) || Path::new(other).starts_with(one)
}

/// What an earlier undo of `turn` has left, in or at `paths`.
fn spared_among(turn: &Turn, paths: &[String]) -> Vec<String> {
    turn.undo.spared.iter().filter(|file| paths.iter().any(|path| Path::new(file).starts_with(path))).cloned().collect()
}

pub(super) fn is_tracked(turn: &Turn) -> bool {
    turn.watch.before.is_some() && turn.watch.after.is_some() && turn.changes.untracked.is_none()
}

fn why_untracked(turn: &Turn) -> String {
    let who = turn.who();
    let patched = list(turn.changes.files.iter().map(|change| change.path.clone()))
        .map(|it| format!(" Its patches changed {it}."));
    if turn.watch.awaits_checkpoint {
        let why = turn.changes.untracked.as_deref().unwrap_or_default();
        return format!(
            "{who}'s changes cannot be shown or undone yet, since {why}. Make room on the disk, and try again."
        );
    }
    format!(
        "{who}'s changes cannot be shown or undone, and its shell writes cannot be tracked: {}.{}",
        turn.changes.untracked.as_deref().unwrap_or("it has no checkpoint"),
        patched.unwrap_or_default()
    )
}

fn nothing_here(record: &Record, environment: &Environment, project: &Path) -> String {
    if record.is_recording() {
        return "A stand-in is still working. Wait for it, or press Esc.".into();
    }
    let turns = project_turns(&environment.chats(), project);
    let elsewhere = turns.iter().filter(|turn| turn.has_edits()).max_by_key(|turn| turn.times.ended_at);
    let hint = if record.read_nights(|nights| nights.claudes.turns().iter().any(Turn::has_edits)) {
        " With the word `night`, Claude's are meant too.".to_owned()
    } else if let Some(turn) = elsewhere {
        format!(" For those of {}, pick that chat under /resume first.", quote(&turn.request, 60))
    } else {
        String::new()
    };
    format!("No stand-in has changes in this chat.{hint}")
}

/// The turns that are wanted, by request. The newest request comes first, and its turns oldest first.
pub(super) fn requests(ledger: &Ledger, is_wanted: impl Fn(&Turn) -> bool) -> Vec<Vec<Turn>> {
    let turns: Vec<_> = ledger.ended().filter(|turn| is_wanted(turn)).cloned().collect();
    turns.chunk_by(|a, b| a.group.is_some() && a.group == b.group).rev().map(<[Turn]>::to_vec).collect()
}

fn subject(turns: &[Turn]) -> String {
    let requests = turns.chunk_by(|a, b| a.group.is_some() && a.group == b.group).count();
    match turns.iter().find(|turn| turn.agent.is_none()).or(turns.first()) {
        Some(turn) if requests == 1 => quote(&turn.request, 60),
        _ => count(requests, "request"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_may_stand_anywhere_and_other_words_are_paths() {
        let parse = |typed| Selection::parse(typed, &["--dry-run", "confirm"]);
        let selection = parse("@src/a.rs ALL 'my notes.md' ./all 2 —dry-run").unwrap();
        assert!(selection.is_all && selection.has("--dry-run") && !selection.has("confirm"));
        assert_eq!(selection.paths, ["src/a.rs", "my notes.md", "./all", "2"]);
        assert_eq!(parse("bob's.md").unwrap().paths, ["bob's.md"]);
        assert!(parse("a --dryrun").unwrap_err().to_string().contains("Did you mean `--dry-run`?"));
    }
}
