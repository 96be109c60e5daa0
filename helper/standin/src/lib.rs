//! What Nightshift needs of a model that stands in for Claude. A run knows its stand-in only by these types.

mod event;
mod failure;
mod session;

pub use event::{Action, Approval, Event, FileEdit, Finished, Tool, ToolCall};
pub use failure::{Failure, Fault, Flaw, Setback};
pub use handoff::ledger::Tokens;
pub use session::{Abilities, Message, Pulse, Restraints, Session, StandIn, Task};
