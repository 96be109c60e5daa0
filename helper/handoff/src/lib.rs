//! The rules of a hand-off: who answers, what Codex is told, and what Claude is told afterwards.
//!
//! Everything here is pure. Callers pass in the transcript and the time.

pub mod claims;
pub mod deny;
pub mod folders;
pub mod history;
pub mod ledger;
pub mod limit;
pub mod mark;
mod markup;
pub mod mask;
pub mod night;
mod note;
mod reader;
pub mod replay;
pub mod report;
pub mod results;
pub mod spoken;
pub mod text;
mod todo;
pub mod tools;
pub mod transcript;
mod turn_id;
pub mod weakening;
mod worktrees;

pub use mark::CODEX_MARK;
pub use reader::{Authorship, Row};
pub use transcript::{Speaker, Transcript};

/// Follows the mark where the reply was spoken in a call. No thread has heard such a reply.
pub const VOICE_MARK: &str = "*By voice:*";

/// The plugin's one tool, as Claude Code names it. It takes Claude's briefs and carries Codex's rows.
pub const CODEX_TOOL: &str = "mcp__nightshift__codex";

/// Starts the id of each tool call that Codex makes, or that shows something it did.
pub const ROW_PREFIX: &str = "toolu_codex_";
