//! What Codex did in a chat, turn by turn, and which of it Claude has still to hear.
//!
//! Delivery is not recorded here. A note names the turns it covers, and a turn counts as told while such a note
//! stands in the transcript. So a crash, an interrupt or a rewind can neither lose a note nor repeat one.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::claims::Claim;
use crate::text::{amount, clip, line};
use crate::transcript::Position;
use crate::weakening::Weakening;
use crate::{Speaker, Transcript, mask};

/// Past this many turns, the oldest are merged, apart from those that `undo all` needs.
const MAX_TURNS: usize = 1_000;
/// Of a turn's commands, this many that succeeded are kept. Those that failed have room of their own.
const MAX_COMMANDS: usize = 40;
const MAX_FAILED: usize = 200;
const MAX_DECLINED: usize = 50;
pub const MAX_FILES: usize = 200;
/// In characters. The answers of the last [`WHOLE_ANSWERS`] turns are kept up to the first size, and older ones up to the second.
const MAX_ANSWER: usize = 40_000;
const MAX_OLD_ANSWER: usize = 600;
const WHOLE_ANSWERS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Outcome {
    /// Still going, or cut off by a crash that has not been looked into yet.
    #[default]
    Running,
    Finished,
    Interrupted,
    /// Another turn took it over: the mode or the folder changed, a failure was retried, or a fallback stepped in.
    Continued,
    Failed {
        cause: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ran {
    pub command: String,
    /// Such as "exit 0" or "declined". A status that is no failure has a remark: "exit 1, nothing found".
    pub result: String,
    /// It failed, and the same command has succeeded since.
    #[serde(default)]
    pub passed_later: bool,
}

impl Ran {
    pub const STILL_RUNNING: &str = "still running";
    pub const CUT_OFF: &str = "under way at a crash, so its result is unknown";

    pub fn has_failed(&self) -> bool {
        self.result == "failed"
            || self.result.strip_prefix("exit ").is_some_and(|code| code != "0" && !code.contains(','))
    }

    /// Whether Claude and the user must hear of it, however many commands follow.
    pub fn matters(&self) -> bool {
        self.has_failed() || [Self::STILL_RUNNING, Self::CUT_OFF].contains(&&*self.result)
    }
}

/// One run of the project's check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub result: Checked,
    /// The last line of its output, or why it did not run.
    pub detail: String,
    /// The checkpoint of the files that it ran on.
    #[serde(default)]
    pub checkpoint: Option<String>,
    /// The files that were no longer so when its turn ended, or in a report, that are no longer so now.
    #[serde(default)]
    pub changed_since: Vec<String>,
    /// `changed_since` has just been worked out from the files.
    #[serde(skip)]
    pub is_compared: bool,
}

impl Check {
    pub fn new(command: &str, result: Checked, detail: String) -> Self {
        Self {
            command: command.to_owned(),
            result,
            detail,
            checkpoint: None,
            changed_since: Vec::new(),
            is_compared: false,
        }
    }
}

/// A file that could run a program outside the sandbox, and was therefore moved out of the project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetAside {
    pub path: String,
    /// The shell command that puts it back.
    pub way_back: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Checked {
    #[strum(to_string = "passed")]
    Passed,
    #[strum(to_string = "FAILED")]
    Failed,
    #[strum(to_string = "did not finish")]
    Unfinished,
}

/// The last verdict on the chat's goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub is_met: bool,
    pub reason: String,
}

/// Something that Codex was refused, with what would have let it through.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declined {
    pub what: String,
    pub remedy: String,
    /// Nobody answered the question, so it still waits for the user.
    pub is_unanswered: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    /// "added", "modified" or "deleted", or a folder's sum, such as "3000 files".
    pub kind: String,
}

/// What a model has read and written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    /// With those that were `cached`.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Tokens {
    /// What counts toward a cap. As they are billed, a cached token counts as a tenth, and one of output as five.
    pub fn counted(&self) -> u64 {
        let fresh = self.input.saturating_sub(self.cached);
        fresh.saturating_add(self.cached / 10).saturating_add(self.output.saturating_mul(5))
    }

    fn uncached(&self) -> u64 {
        self.input.saturating_sub(self.cached).saturating_add(self.output)
    }
}

impl std::fmt::Display for Tokens {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} tokens + {} cached", amount(self.uncached()), amount(self.cached))
    }
}

impl std::ops::AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.cached = self.cached.saturating_add(more.cached);
        self.output = self.output.saturating_add(more.output);
    }
}

/// One turn of Codex's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// A time in Unix milliseconds, made unique within the chat. Turns that have ended are in the order of their ends.
    pub id: u64,
    /// Earlier turns that were merged into this one.
    pub merged: usize,
    pub request: String,
    pub answer: String,
    pub commands: Vec<Ran>,
    pub commands_left_out: usize,
    pub files: Vec<FileChange>,
    pub outcome: Outcome,
    /// The folder that Codex worked in.
    pub project: std::path::PathBuf,
    /// Checkpoint ids.
    pub before: Option<String>,
    pub after: Option<String>,
    /// Why `files` may be incomplete.
    pub untracked: Option<String>,
    pub undone: bool,
    /// The files and folders that have been undone by themselves, named as in `files`.
    pub undone_paths: Vec<String>,
    /// What an undo has left as it was. It can still be undone by name.
    pub spared: Vec<String>,
    /// The checkpoint after it could not be taken yet.
    pub awaits_checkpoint: bool,
    /// What it edited on purpose in folders that builds and installers make. There is no copy of those.
    pub rebuildable_edits: Vec<String>,
    pub set_aside: Vec<SetAside>,
    /// What it did that could make a check pass with less.
    pub weakened: Vec<Weakening>,
    /// Claude knows of this turn for good: it asked for it, or read its note before a compaction.
    pub settled: bool,
    /// It failed before Codex had said or done anything.
    pub is_idle: bool,
    /// In Unix milliseconds, as are the other times. The first format has neither.
    pub started_at: Option<i64>,
    pub ended_at: Option<i64>,
    /// When Claude next answered, if no other turn of Codex's came first.
    pub handed_back_at: Option<i64>,
    /// The subagent that Codex stood in for.
    pub agent: Option<String>,
    /// It is no answer, but the applying of the job that `request` names.
    pub is_apply: bool,
    /// The fallback that answered in place of the user's plan.
    pub fallback: Option<String>,
    /// Shared by the turns that served one request, and so are undone together.
    pub group: Option<String>,
    /// How far the chat went when the turn began. A rewind takes that away.
    pub position: Option<Position>,
    /// When Codex cannot have been the one to change a file, in Unix nanoseconds.
    pub absences: Vec<std::ops::Range<i64>>,
    /// The actions that could have changed a file. An earlier release has recorded only `absences`.
    pub claims: Option<Vec<Claim>>,
    /// The files that Codex may have changed, or someone else.
    pub doubted: Vec<FileChange>,
    /// The places whose changes `files` cannot show.
    pub unwatched: Vec<String>,
    /// How many files changed, where `files` sums some up by folder.
    pub file_count: usize,
    /// The lines added to and removed from each file.
    pub lines: BTreeMap<String, (usize, usize)>,
    /// The commit that was checked out at its first checkpoint.
    pub head: Option<String>,
    pub commits: Vec<String>,
    pub branch: Option<String>,
    /// The project's check as it began, whether or not it came to be run.
    pub check_command: Option<String>,
    pub check: Option<Check>,
    /// How the check went when Claude last ran it.
    pub check_before: Option<Checked>,
    pub goal: Option<Goal>,
    /// The chat that it is of, in a report of several.
    #[serde(skip)]
    pub chat: String,
    pub declined: Vec<Declined>,
    /// The to-dos that were open at its end.
    pub todos: Vec<String>,
    /// The percentage of Codex's week that was used at its start and at its end.
    pub week_used: (Option<f64>, Option<f64>),
    pub tokens: Tokens,
    /// Codex has answered past the limits of its plan, and so for credits.
    pub spent_credits: bool,
}

/// Those who answered in `turns`, in order. Such as "Codex and qwen3 at localhost:11434".
pub fn who_answered<'a>(turns: impl IntoIterator<Item = &'a Turn>) -> String {
    let mut names = Vec::new();
    for name in turns.into_iter().filter(|turn| !turn.is_idle).map(Turn::who) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    match names.split_last() {
        Some((last, earlier @ [_, ..])) => format!("{} and {last}", earlier.join(", ")),
        Some((only, [])) => (*only).to_owned(),
        None => "Codex".to_owned(),
    }
}

impl Turn {
    pub fn who(&self) -> &str {
        self.fallback.as_deref().unwrap_or("Codex")
    }

    pub fn ran(&mut self, command: &str, result: &str) {
        let ran = Ran { command: shown_command(command), result: line(result, 200), passed_later: false };
        // A command that fails again and again is one failure.
        let repeated = self
            .commands
            .iter()
            .position(|earlier| ran.matters() && earlier.matters() && earlier.command == ran.command);
        let (matters, max) = (ran.matters(), if ran.matters() { MAX_FAILED } else { MAX_COMMANDS });
        self.passed(&ran);
        self.commands.push(ran);
        let alike = || (0..self.commands.len()).filter(|at| self.commands[*at].matters() == matters);
        if let Some(at) = repeated.or_else(|| alike().next().filter(|_| alike().count() > max)) {
            self.commands.remove(at);
            self.commands_left_out += 1;
        }
    }

    fn passed(&mut self, later: &Ran) {
        let same = self.commands.iter_mut().filter(|ran| ran.has_failed() && ran.command == later.command);
        same.filter(|_| later.result == "exit 0").for_each(|ran| ran.passed_later = true);
    }

    pub fn decline(&mut self, declined: Declined) {
        let declined =
            Declined { what: shown_command(&declined.what), remedy: shown_command(&declined.remedy), ..declined };
        if self.declined.len() < MAX_DECLINED && !self.declined.contains(&declined) {
            self.declined.push(declined);
        }
    }

    pub fn changed_files(&self) -> usize {
        self.file_count.max(self.files.len())
    }

    /// Whether an undo has anything of this turn to look at.
    pub fn has_edits(&self) -> bool {
        let stands = |change: &FileChange| !self.was_meant_by_undo(&change.path);
        let has_unknown = self.untracked.is_some() || !self.rebuildable_edits.is_empty();
        !self.undone && (self.files.iter().chain(&self.doubted).any(stands) || has_unknown)
    }

    pub fn is_undone(&self, change: &FileChange) -> bool {
        self.was_meant_by_undo(&change.path) && !self.spared.contains(&change.path)
    }

    fn was_meant_by_undo(&self, file: &str) -> bool {
        self.undone || self.undone_paths.iter().any(|path| Path::new(file).starts_with(path))
    }

    pub fn answered(&mut self, text: &str) {
        self.answer = clip(&mask::secrets(text), MAX_ANSWER);
    }

    /// Adds a change, unless that file is listed already.
    pub fn changed(&mut self, change: FileChange) {
        if !self.files.iter().any(|known| known.path == change.path) {
            self.files.push(change);
        }
    }
}

fn shown_command(command: &str) -> String {
    line(&mask::secrets(&clip(command, 4_000)), 200)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ledger {
    turns: Vec<Turn>,
}

impl Ledger {
    /// Records the start of a turn and returns its id.
    pub fn begin(&mut self, mut turn: Turn) -> u64 {
        turn.id = turn.id.max(self.turns.last().map_or(0, |last| last.id.saturating_add(1)));
        turn.request = line(&mask::secrets(&turn.request), 200);
        let id = turn.id;
        self.turns.push(turn);
        if let Some(old) = self.turns.iter_mut().nth_back(WHOLE_ANSWERS) {
            old.answer = clip(&old.answer, MAX_OLD_ANSWER);
        }
        if self.turns.len() > MAX_TURNS {
            self.merge_oldest();
        }
        id
    }

    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    /// The turns that are still going.
    pub fn running(&mut self) -> impl Iterator<Item = &mut Turn> {
        self.turns.iter_mut().filter(|turn| turn.outcome == Outcome::Running)
    }

    pub fn turn(&mut self, id: u64) -> Option<&mut Turn> {
        self.turns.iter_mut().rfind(|turn| turn.id == id)
    }

    /// As [`Turn::ran`], and a success also clears the failures of earlier turns.
    pub fn ran(&mut self, id: u64, command: &str, result: &str) {
        let Some(turn) = self.turn(id) else { return };
        turn.ran(command, result);
        if let Some(ran) = turn.commands.last().cloned() {
            self.turns.iter_mut().for_each(|turn| turn.passed(&ran));
        }
    }

    /// Moves turn `id` behind all others as it ends, and returns its new id. A note covers a range of ids, and must
    /// not cover a subagent's turn that was still running when it was written.
    pub fn move_to_end(&mut self, id: u64) -> u64 {
        match self.turns.iter().rposition(|turn| turn.id == id) {
            Some(at) if at + 1 < self.turns.len() => {
                let turn = self.turns.remove(at);
                self.begin(turn)
            }
            _ => id,
        }
    }

    /// Whether Claude has yet to answer after Codex's last turn.
    pub fn awaits_claude(&self) -> bool {
        self.since_claude().any(|turn| !turn.settled)
    }

    /// The turns since Claude last answered, newest first.
    pub fn since_claude(&self) -> impl Iterator<Item = &Turn> {
        self.ended().rev().take_while(|turn| turn.handed_back_at.is_none() && turn.ended_at.is_some())
    }

    pub fn claude_answered(&mut self, at: i64) {
        if let Some(turn) = self.turns.iter_mut().rfind(|turn| turn.outcome != Outcome::Running) {
            turn.handed_back_at.get_or_insert(at.max(turn.ended_at.unwrap_or(at)));
        }
    }

    /// Notes a verdict on the goal, with the turn that it is about.
    pub fn judged(&mut self, goal: Goal) {
        if let Some(turn) = self.turns.iter_mut().rfind(|turn| turn.agent.is_none()) {
            turn.goal = Some(goal);
        }
    }

    /// Codex's last stretch of turns, with no answer of Claude's between them.
    pub fn last_shift(&self) -> Vec<&Turn> {
        self.last_shift_with(Turn::has_edits)
    }

    /// The last such stretch that has a turn which `is_wanted`.
    pub fn last_shift_with(&self, is_wanted: impl Fn(&Turn) -> bool) -> Vec<&Turn> {
        let ended: Vec<_> = self.ended().collect();
        // The first format does not say when Claude answered, so each of its turns stands alone.
        let shifts = ended.chunk_by(|turn, _| turn.handed_back_at.is_none() && turn.ended_at.is_some());
        shifts.rev().find(|shift| shift.iter().any(|turn| is_wanted(turn))).unwrap_or_default().to_vec()
    }

    pub fn ended(&self) -> impl DoubleEndedIterator<Item = &Turn> {
        self.turns.iter().filter(|turn| turn.outcome != Outcome::Running)
    }

    /// Puts `turn` in the place of the one with its id, or else where its id belongs.
    pub fn put(&mut self, turn: Turn) {
        match self.turns.binary_search_by_key(&turn.id, |known| known.id) {
            Ok(at) => self.turns[at] = turn,
            Err(at) => self.turns.insert(at, turn),
        }
    }

    /// Forgets a turn in which Codex never got to work.
    pub fn forget(&mut self, id: u64) {
        self.turns.retain(|turn| turn.id != id);
    }

    /// Notes that turn `id` takes over from the last one of its agent, whose failure therefore ended nothing.
    pub fn carry_on(&mut self, id: u64) {
        let Some(earlier) = self.before(id).last().map(|turn| turn.id) else { return };
        match self.turn(earlier).filter(|turn| matches!(turn.outcome, Outcome::Failed { .. })) {
            Some(turn) if turn.is_idle => self.forget(earlier),
            Some(turn) => turn.outcome = Outcome::Continued,
            None => {}
        }
    }

    /// The ended turns that had the request and the agent of turn `id`, oldest first.
    pub fn before(&self, id: u64) -> impl Iterator<Item = &Turn> {
        let own = self.turns.iter().rfind(|turn| turn.id == id);
        self.ended().filter(move |turn| {
            own.is_some_and(|own| (&own.group, &own.agent, &own.request) == (&turn.group, &turn.agent, &turn.request))
        })
    }

    /// Whether a note could be due. Only the transcript can tell for certain.
    pub fn is_open(&self) -> bool {
        self.unsettled().next().is_some()
    }

    /// Settles the turns whose notes Claude had read in `transcript`, which `by` has just replaced with a summary.
    /// Any other note went unread, and is due again.
    pub fn compacted(&mut self, transcript: &Transcript, by: Speaker) {
        self.turns.iter_mut().for_each(|turn| turn.position = None);
        let answered =
            |at: usize| transcript.entries[at..].iter().any(|entry| entry.speaker() == Some(Speaker::Claude));
        for note in transcript.notes.iter().filter(|note| by == Speaker::Claude || answered(note.at)) {
            let covered =
                self.turns.iter_mut().filter(|turn| note.turns.contains(&turn.id) && turn.outcome != Outcome::Running);
            covered.for_each(|turn| turn.settled = true);
        }
    }

    pub(crate) fn unsettled(&self) -> impl Iterator<Item = &Turn> {
        self.ended().filter(|turn| !turn.settled)
    }

    fn merge_oldest(&mut self) {
        let shift_began = self.last_shift().first().map_or(u64::MAX, |turn| turn.id);
        let can_go = |turn: &Turn| {
            let is_needed = turn.id >= shift_began && (turn.has_edits() || turn.handed_back_at.is_some());
            turn.outcome != Outcome::Running && !is_needed
        };
        let Some(at) = self.turns.iter().take(self.turns.len() - WHOLE_ANSWERS).position(can_go) else { return };
        let oldest = self.turns.remove(at);
        if let Some(next) =
            self.turns.iter_mut().find(|turn| !oldest.settled && !turn.settled && turn.outcome != Outcome::Running)
        {
            next.merged += oldest.merged + 1;
            next.commands_left_out += oldest.commands_left_out + oldest.commands.len();
            oldest.files.into_iter().for_each(|change| next.changed(change));
        }
    }
}
