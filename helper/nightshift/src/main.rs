//! The `nightshift` command: the plugin's helper, and what installs and checks it.

// The print macros come first, since they hold only in the modules that follow.
#[macro_use]
mod output;

mod bridge;
mod call;
mod completions;
mod confine;
mod doctor;
mod environment;
mod executor;
mod hosts;
mod install;
mod log;
mod mcp;
mod openclaw;
mod probe;
mod report;
mod room;
mod talkto;
mod workspaces;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::executor::block_on;

/// Lets Codex cover for Claude Code while Claude is at its usage limit.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Add the plugin to Claude Code, or upgrade it
    Install {
        /// Do not build the voice program for Talk now. That is the default
        #[arg(long = "no-voice")]
        _no_voice: bool,
        /// Add it to Codex too, for the OpenClaw tools and the talkto.md skill
        #[arg(long)]
        codex: bool,
    },
    /// Remove the plugin from Claude Code and Codex
    Uninstall,
    /// Check each link from Claude Code to Codex, and name the fix
    Doctor {
        /// Then have each model that could stand in do a small task. This spends some of its allowance
        #[arg(long)]
        live: bool,
    },
    /// Show what Codex did in this project's chats, on one screen
    Report {
        /// Print each turn as JSON, for a script
        #[arg(long)]
        json: bool,
    },
    /// Print the log, which holds no chat text and no key
    Logs,
    /// Serve Codex tasks and controlled patches to an MCP client, on stdio
    Mcp {
        /// A JSON list of {id, root, allow_write}
        workspaces: PathBuf,
    },
    /// Warn agents of each other's edits
    Room {
        #[command(subcommand)]
        command: room::Command,
    },
    /// Discuss with another agent through the project's talkto.md
    Talkto {
        #[command(subcommand)]
        command: talkto::Command,
    },
    /// Consult your OpenClaw agent
    Openclaw {
        #[command(subcommand)]
        command: Option<openclaw::Command>,
    },
    /// Print a script that completes these commands in your shell
    Completions { shell: clap_complete::Shell },
    /// Serve one Claude Code process (started by the plugin)
    #[command(hide = true)]
    Serve,
    /// Send the request on stdin to `serve`, and print its events (run by the plugin)
    #[command(hide = true)]
    Call { socket: PathBuf },
    /// Run one of Codex's commands in its sandbox (run by Claude Code's Bash tool)
    #[command(hide = true)]
    Confine { socket: PathBuf, id: String },
    /// Try what a sandbox must stop (started in one, on files and listeners of Nightshift's own)
    #[command(hide = true)]
    Probe { targets: String },
    /// Give Codex the chat's history and Claude's browser, over MCP (started by Codex)
    #[command(hide = true)]
    Bridge(bridge::Bridge),
    /// Run a program, and end it with all its children when stdin closes
    #[command(hide = true)]
    Supervise {
        #[arg(long)]
        remove: Vec<PathBuf>,
        /// Become the program, and end with the supervisor
        #[arg(long)]
        tied: bool,
        #[arg(last = true)]
        argv: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    output::finish(run(Command::parse()))
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let environment = || environment::read().inspect(log::start);
    match command {
        Command::Install { codex, .. } => install::install(&environment()?, codex)?,
        Command::Uninstall => install::uninstall(&environment()?)?,
        Command::Doctor { live } => {
            return block_on(async { Ok(ExitCode::from(u8::from(!doctor::run(&environment()?, live).await))) });
        }
        Command::Report { json } => report::print(&environment()?, json)?,
        Command::Logs => log::print(&environment()?)?,
        Command::Serve => block_on(serve::serve(environment()?))?,
        Command::Call { socket } => block_on(call::relay(&socket))?,
        Command::Confine { socket, id } => return confine::run(&environment::read()?, &socket, &id),
        Command::Probe { targets } => probe::run(&targets)?,
        Command::Mcp { workspaces } => {
            let mut environment = environment()?;
            let _pinned = serve::pin_helper(&mut environment);
            block_on(mcp::serve(workspaces::Workspaces::open(environment, &workspaces)?))?;
        }
        Command::Openclaw { command } => return openclaw::run(environment()?, command),
        Command::Talkto { command } => return talkto::run(&environment()?, command),
        Command::Room { command } => return room::run(environment()?, command),
        Command::Completions { shell } => print!("{}", completions::script::<Command>(shell)),
        Command::Bridge(bridge) => block_on(mcp::serve(bridge))?,
        Command::Supervise { tied: true, argv, .. } => return Err(platform::process::exec_tied(&argv).into()),
        Command::Supervise { remove, argv, .. } => {
            let code = platform::process::supervise(std::io::BufReader::new(std::io::stdin()), &argv, &remove)?;
            return Ok(ExitCode::from(u8::try_from(code).unwrap_or(1)));
        }
    }
    Ok(ExitCode::SUCCESS)
}
