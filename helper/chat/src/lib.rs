//! `nightshift serve`: one for each Claude Code process. It decides who answers and what may run, and owns the runs.
//!
//! Each module uses only those that stand below it here:
//!
//! | Module | Holds |
//! | --- | --- |
//! | `serve`, `socket`, `routes` | The process, and the way in |
//! | `view`, `features`, `strip`, `steps` | What is drawn, the commands, and the answers to the host's steps |
//! | `owner`, `notices`, `night_review`, `vigil` | The task that owns the machine |
//! | `run`, `tools`, `policy` | One run with its pure machine, what it can call, and what it may do |
//! | `request`, `services`, `record` | One request, what all requests share, and what is stored |
//! | `machine`, `outbox`, `wording` | The chat's pure rules, the way out, and words |
//!
//! `simulation` tests the two machines together.

mod features;
mod housekeeping;
mod machine;
mod night_review;
mod notices;
mod outbox;
mod owner;
mod policy;
mod record;
mod request;
mod routes;
mod run;
mod serve;
mod services;
#[cfg(test)]
mod simulation;
mod socket;
mod steps;
mod strip;
mod tools;
mod view;
mod vigil;
pub mod voice;
mod wording;

pub use features::jobs::report_lines as job_report_lines;
pub use record::{Night, stored_chats};
pub use serve::serve;
pub use services::Servers;
