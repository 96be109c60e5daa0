//! `nightshift room`: warnings about colliding edits.

mod entries;
mod hooks;
mod hosts;
mod inbox;
mod join;
mod others;
mod program;
mod rooms;
mod serve;
mod status;
mod tools;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use config::Environment;
use room::hook::Agent;
use room::{Checkout, Member};

pub(crate) use self::hosts::update;
pub(crate) use self::join::leave_all;
use self::rooms::stored_rooms;
use crate::executor::block_on;
use crate::mcp;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Put this repository in a room, or change how it takes part
    Join(join::Options),
    /// Take this repository out. With the last one, the hooks and tools go too
    Leave {
        /// Take out every repository
        #[arg(long)]
        all: bool,
    },
    /// Say who is here, and whether the hooks can run
    Status,
    /// Leave a request in a teammate's inbox
    Ask {
        /// Such as @ana
        name: String,
        #[arg(required = true, allow_hyphen_values = true)]
        text: Vec<String>,
    },
    /// Read the requests that wait for you
    Inbox {
        #[command(subcommand)]
        decision: Option<inbox::Decision>,
    },
    #[command(flatten)]
    Server(serve::Command),
    /// Answer the hook on stdin (run by the hosts and by Git)
    #[command(hide = true)]
    Hook { caller: Caller },
    /// Serve the room's tools over MCP, on stdio (started by the hosts)
    #[command(hide = true)]
    Mcp {
        /// The project, for a host that starts its servers elsewhere
        folder: Option<PathBuf>,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Caller {
    Claude,
    Codex,
    Gemini,
    Opencode,
    Copilot,
    Cursor,
    Git,
}

pub(crate) fn run(environment: Environment, command: Command) -> anyhow::Result<ExitCode> {
    let here = Path::new(".");
    block_on(async {
        match command {
            Command::Join(options) => join::join(&environment, options).await?,
            Command::Leave { all: true } => join::report_leaving(leave_all(&environment).await?),
            Command::Leave { all: false } => join::leave(&environment).await?,
            Command::Status => return status::run(&environment).await,
            Command::Ask { name, text } => inbox::ask(&member(&environment, here).await?, name, text.join(" ")).await?,
            Command::Inbox { decision } => inbox::run(&member(&environment, here).await?, decision).await?,
            Command::Server(command) => serve::run(&environment, command).await?,
            Command::Hook { caller: Caller::Claude } => hooks::agent(&environment, Agent::Claude).await,
            Command::Hook { caller: Caller::Codex } => hooks::agent(&environment, Agent::Codex).await,
            Command::Hook { caller: Caller::Gemini } => hooks::agent(&environment, Agent::Gemini).await,
            Command::Hook { caller: Caller::Opencode } => hooks::agent(&environment, Agent::OpenCode).await,
            Command::Hook { caller: Caller::Copilot } => hooks::agent(&environment, Agent::Copilot).await,
            Command::Hook { caller: Caller::Cursor } => hooks::agent(&environment, Agent::Cursor).await,
            Command::Hook { caller: Caller::Git } => hooks::git(&environment).await,
            Command::Mcp { folder } => {
                let folder = folder.filter(|folder| folder.is_dir()).unwrap_or(here.to_owned());
                mcp::serve(tools::Tools::new(environment, folder).await).await?;
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// The user in the checkout around `folder`, with what the environment overrides.
async fn member(environment: &Environment, folder: &Path) -> Result<Member, room::Error> {
    let rooms = stored_rooms(environment);
    let checkout = Checkout::around(folder).await?;
    let mut membership = rooms.membership(&checkout)?;
    let overrides = &environment.room;
    membership.developer = overrides.developer.clone().unwrap_or(membership.developer);
    membership.strict = overrides.strict.unwrap_or(membership.strict);
    membership.withholds_hints = overrides.hints.map_or(membership.withholds_hints, |hints| !hints);
    rooms.member(checkout, membership)
}
