//! What Codex did in a chat, turn by turn, and which of it Claude has still to hear.
//!
//! Delivery is not recorded here. A note names the turns it covers, and a turn counts as told while such a note
//! stands in the transcript. So a crash, an interrupt or a rewind can neither lose a note nor repeat one.

mod deeds;
mod outcome;
mod tokens;
mod turn;

pub use deeds::{Check, Checked, Declined, FileChange, Goal, Ran, SetAside};
use jiff::Timestamp;
pub use outcome::{Completion, Exit, Outcome};
use serde::{Deserialize, Serialize};
pub use tokens::Tokens;
pub use turn::{Changes, Checks, InGit, Times, Turn, Undoing, Usage, Watch, who_answered};

use crate::text::{clip, line};
use crate::tools::command_of;
use crate::transcript::Entry;
pub use crate::turn_id::TurnId;
use crate::{Speaker, Transcript, mask};

/// Past this many turns, the oldest are merged, apart from those that `undo all` needs.
const MAX_TURNS: usize = 1_000;
pub const MAX_FILES: usize = 200;
/// In characters: how much is kept of the answers before the last [`WHOLE_ANSWERS`].
const MAX_OLD_ANSWER: usize = 600;
const WHOLE_ANSWERS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ledger {
    turns: Vec<Turn>,
}

impl Ledger {
    /// Records the start of a turn and returns its id.
    pub fn begin(&mut self, mut turn: Turn) -> TurnId {
        turn.id = turn.id.max(self.turns.last().map_or(turn.id, |last| last.id.next()));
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

    pub fn turn(&mut self, id: TurnId) -> Option<&mut Turn> {
        self.turns.iter_mut().rfind(|turn| turn.id == id)
    }

    /// As [`Turn::ran`], and a success also clears the failures of earlier turns.
    pub fn ran(&mut self, id: TurnId, command: &str, result: Exit) {
        let Some(turn) = self.turn(id) else { return };
        turn.ran(command, result);
        if let Some(ran) = turn.commands.last().cloned() {
            for turn in &mut self.turns {
                turn.passed(&ran);
            }
        }
    }

    /// Moves turn `id` behind all others as it ends, and returns its new id. A note covers a range of ids, and must
    /// not cover a subagent's turn that was still running when it was written.
    pub fn move_to_end(&mut self, id: TurnId) -> TurnId {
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
        self.ended().rev().take_while(|turn| turn.times.handed_back_at.is_none() && turn.times.ended_at.is_some())
    }

    pub fn claude_answered(&mut self, at: Timestamp) {
        if let Some(turn) = self.turns.iter_mut().rfind(|turn| turn.outcome != Outcome::Running) {
            turn.times.handed_back_at.get_or_insert(at.max(turn.times.ended_at.unwrap_or(at)));
        }
    }

    /// Takes off the last stand-in's turns what Claude has done since. `todos` are those that are open now.
    pub fn settle_by_claude(&mut self, transcript: &Transcript, todos: &[String]) {
        let since = transcript.entries.iter().rev().take_while(|entry| entry.speaker() != Some(Speaker::Codex));
        let passed = since.filter_map(|entry| match entry {
            Entry::Tool(call) if !call.failed => command_of(&call.name, &call.input),
            _ => None,
        });
        for command in passed {
            let ran = Ran { command: turn::shown_command(command), result: Exit::Code(0), passed_later: false };
            for turn in &mut self.turns {
                turn.passed(&ran);
            }
        }
        for turn in &mut self.turns {
            turn.todos.retain(|todo| todos.contains(todo));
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
        let shifts = ended.chunk_by(|turn, _| turn.times.handed_back_at.is_none() && turn.times.ended_at.is_some());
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
    pub fn forget(&mut self, id: TurnId) {
        self.turns.retain(|turn| turn.id != id);
    }

    /// Notes that turn `id` takes over from the last one of its agent, whose failure therefore ended nothing.
    pub fn carry_on(&mut self, id: TurnId) {
        let Some(earlier) = self.before(id).last().map(|turn| turn.id) else { return };
        match self.turn(earlier).filter(|turn| turn.outcome.cause().is_some()) {
            Some(turn) if turn.is_idle => self.forget(earlier),
            Some(turn) => turn.outcome = Outcome::Continued,
            None => {}
        }
    }

    /// The ended turns that had the request and the agent of turn `id`, oldest first.
    pub fn before(&self, id: TurnId) -> impl Iterator<Item = &Turn> {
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
        for turn in &mut self.turns {
            turn.position = None;
        }
        let answered =
            |at: usize| transcript.entries[at..].iter().any(|entry| entry.speaker() == Some(Speaker::Claude));
        for note in transcript.notes.iter().filter(|note| by == Speaker::Claude || answered(note.at)) {
            let covered =
                self.turns.iter_mut().filter(|turn| note.turns.contains(&turn.id) && turn.outcome != Outcome::Running);
            for turn in covered {
                turn.settled = true;
            }
        }
    }

    pub(crate) fn unsettled(&self) -> impl Iterator<Item = &Turn> {
        self.ended().filter(|turn| !turn.settled)
    }

    fn merge_oldest(&mut self) {
        let shift_began = self.last_shift().first().map_or(TurnId::MAX, |turn| turn.id);
        let can_go = |turn: &Turn| {
            let is_needed = turn.id >= shift_began && (turn.has_edits() || turn.times.handed_back_at.is_some());
            turn.outcome != Outcome::Running && !is_needed
        };
        let Some(at) = self.turns.iter().take(self.turns.len() - WHOLE_ANSWERS).position(can_go) else { return };
        let oldest = self.turns.remove(at);
        if let Some(next) =
            self.turns.iter_mut().find(|turn| !oldest.settled && !turn.settled && turn.outcome != Outcome::Running)
        {
            next.merged += oldest.merged + 1;
            next.commands_left_out += oldest.commands_left_out + oldest.commands.len();
            for change in oldest.changes.files {
                next.changed(change);
            }
        }
    }
}
