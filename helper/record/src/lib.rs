//! What is kept of one chat, across restarts and `--resume`.

mod actions;
mod claude_chats;
mod file;
mod findings;
mod goals;
mod in_use;
#[cfg(test)]
mod interleavings;
mod journal;
pub mod lookout;
mod lulls;
mod morning;
mod nights;
mod other_chats;
mod own_work;
mod reading;
mod stored;
mod stretches;
mod turns;
mod unfinished;
mod watch;

pub use actions::{Action, Reach};
pub use file::{Record, Teller};
pub use findings::span_of;
pub use goals::{GoalStatus, last_goal_status};
pub use morning::{Morning, checkpoints_of, project_turns, stored_chats};
pub use nights::Nights;
pub use own_work::OwnEdits;
pub use reading::{is_first_version, is_from_before_placeholders, thin_out};
pub use stored::{Deed, Stored, Thread, Undo};
pub use stretches::ClaudesCalls;
pub use watch::Watched;
