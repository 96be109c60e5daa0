//! What the night's machine is told, and what it answers.

use handoff::ledger::Checked;
use handoff::night::{Stage, Stop, Wait};
use jiff::{SignedDuration, Timestamp};

/// How often a failing check is sent back.
pub const MAX_TRIES: u32 = 3;

/// What the chat's own machine has in hand.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Chat {
    /// A stand-in or a job is at work, or a turn of Nightshift's is about to start.
    pub is_busy: bool,
    /// What unfinished work waits for, if it is to be taken up again.
    pub resume: Option<Wait>,
    /// Nobody can answer, so the work stands still.
    pub lacks_source: bool,
}

/// How the main lane's turn has left the chat.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rest {
    pub failure: Option<Stop>,
    pub has_commands: bool,
    /// Subagents and workflows in the background.
    pub has_agents: bool,
    pub has_wake_ups: bool,
}

/// How the work stands once the chat is idle.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Judgement {
    /// What the goal or the stand-in has left undone.
    pub stop: Option<Stop>,
    pub check: Option<Checked>,
    /// The check had not run on these files before.
    pub is_check_new: bool,
    pub has_changes: bool,
}

/// How a task of the list has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TaskEnd {
    Done,
    Failed(Stop),
    /// It is not at fault, and waits again. The list stops.
    PutOff(Stop),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    /// Opens a night, or changes the one that is open. A task starts at `task_at`.
    Bedtime {
        until: Option<Timestamp>,
        task_at: Option<Timestamp>,
    },
    /// Takes up a night that an earlier helper has opened.
    Restore {
        until: Option<Timestamp>,
        has_task: bool,
        stage: Stage,
    },
    /// The user has answered what `bedtime` proposes, so its task need wait no longer.
    Decided,
    /// The list is to be taken from this time on, once the chat's own work has ended.
    ListDue(Timestamp),
    /// A task's goal is being set. It may take this long.
    TaskBegan(SignedDuration),
    /// An earlier helper has given the chat a task. It may take this much longer.
    TaskRestored(SignedDuration),
    /// An earlier helper has ended between two tasks, or while it was ending one in this way.
    ListRestored(Option<TaskEnd>),
    /// The task in hand is to end now.
    TaskStopped(Stop),
    /// The user's chat is at work again, so the first task must wait.
    ListPutOff,
    ListEnded(Option<Stop>),
    Chat(Chat),
    TurnBegan,
    TurnEnded(Rest),
    TurnInterrupted,
    Judged {
        round: u32,
        judgement: Judgement,
    },
    UserPrompted,
    /// They have asked for the report, the diff or an undo.
    UserLooked,
    /// They want the same night to go on.
    UserResumed,
    UserEnded,
    Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Record(Stage),
    /// Tell the user how the night stands.
    Call(Stage),
    StartTask,
    /// Gets [`Input::Judged`]. `has_task` if the check is due even with no change.
    Judge {
        round: u32,
        has_task: bool,
    },
    /// Put the task that has ended on record, and go on. Gets [`Input::TaskBegan`], or one of the list's two.
    NextTask(Option<TaskEnd>),
    /// Let go of the list. The task in hand waits again.
    LeaveList,
    /// Send the failing check back, for the try with this number.
    Mend(u32),
    /// Have Claude try again after an outage.
    Retry,
    /// Ask whoever is thinking to finish, and drop all that is scheduled.
    WindUp,
    /// Stop the turn, the goal and the night's tasks.
    Halt,
    /// The user has gone on past the time that they set.
    ForgetUntil,
    Close,
}
