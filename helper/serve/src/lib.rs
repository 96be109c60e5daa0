//! `nightshift serve`: one for each Claude Code process. It decides who answers and what may run, and owns the runs.
//!
//! Each module uses only those that stand below it here:
//!
//! | Module | Holds |
//! | --- | --- |
//! | `serve`, `keeper`, `socket`, `routes` | The process, what it keeps in step, and the way in |
//! | `view`, `features`, `strip`, `steps` | What is drawn, the commands, and the answers to the host's steps |
//! | `workspace`, `job_lane` | The work that no host answers for |
//! | `night` | What carries out the night's machine |
//! | `owner`, `notices`, `night_review`, `probe`, `vigil` | The task that owns the chat's machine |
//! | `run`, `tools`, `policy` | One run, what it can call, and what it may do |
//! | `request`, `services` | One request, and what all requests share |
//! | `outbox`, `clock`, `wording`, `job_words` | The way out, deadlines, and words |

mod clock;
mod features;
mod housekeeping;
mod job_lane;
mod job_words;
mod keeper;
mod night;
mod night_review;
mod notices;
mod outbox;
mod owner;
mod policy;
mod probe;
mod request;
mod routes;
mod run;
mod serve;
mod services;
mod socket;
mod steps;
mod strip;
mod tools;
mod view;
mod vigil;
pub mod voice;
mod wording;
mod workspace;

pub use features::jobs::report_lines as job_report_lines;
pub use job_words::TaskReport;
pub use request::home_of;
pub use run::PurposeKind;
pub use serve::{pin_helper, serve};
pub use services::Servers;
pub use services::proof::{refuse_breaches, try_sandbox};
pub use workspace::work_in_workspace;
