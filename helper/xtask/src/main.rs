//! The project's development commands: `cargo xtask <command>`.

mod bench;
mod checks;
#[cfg(test)]
mod circles;
mod conda;
mod consent;
mod cross;
mod demo;
mod dist;
mod newest;
mod nights;
mod notices;
mod picture;
mod plugin;
mod real_servers;
mod shell;
mod soak;
mod tools;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Install what the checks need, then run all of them
    Test {
        /// Also run the ignored, slower tests, and the checks that need micromamba
        #[arg(long)]
        full: bool,
    },
    /// Check the Rust, the TypeScript, the dependencies' licences and sources, and the workflows
    Lint,
    /// Type-check both programs and their tests for macOS
    Cross,
    /// Pin the newest Claude Code and Codex for the tests
    NewestHosts,
    /// Type-check, validate and test the mod in hooks/
    Mod,
    /// Show a whole night, with real hosts and scripted models
    Demo {
        /// Type the prompts yourself, in Claude Code
        #[arg(long)]
        interactive: bool,
    },
    /// Measure speed and memory, each against its baseline
    Bench {
        /// The groups to run, or else all
        names: Vec<String>,
        /// `dist` is the archives' build, and `release` that of `cargo install`
        #[arg(long, default_value = "dist", value_parser = ["dist", "release"])]
        profile: String,
    },
    /// Play generated nights and lists of tasks, and judge what they leave and say
    Nights {
        #[arg(default_value_t = 1)]
        seed: u64,
        #[arg(default_value_t = 20)]
        count: u64,
        #[arg(long)]
        only: Option<nights::Kind>,
    },
    /// Drive the real hosts through random turns while their processes are killed and frozen
    Soak {
        #[arg(default_value_t = 1)]
        seed: u64,
        /// How many faults to bring about
        #[arg(default_value_t = 100)]
        faults: usize,
    },
    /// Have the real llama.cpp, Ollama and LiteLLM each cover a turn, and a real model do the main job. Downloads about 6 GB
    RealServers {
        /// The parts to run, or else all
        parts: Vec<real_servers::Part>,
    },
    /// Take the README's picture of the terminal again
    Picture,
    /// Pack the plugin with this platform's helper
    Dist,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Test { full } => checks::test(full),
        Task::Lint => checks::lint(),
        Task::Cross => cross::check(),
        Task::NewestHosts => newest::pin(),
        Task::Mod => plugin::check(),
        Task::Demo { interactive } => demo::run(interactive),
        Task::Bench { names, profile } => bench::run(&names, &profile),
        Task::Soak { seed, faults } => soak::run(seed, faults),
        Task::Nights { seed, count, only } => nights::run(seed, count, only),
        Task::RealServers { parts } => real_servers::run(&parts),
        Task::Picture => picture::run(),
        Task::Dist => dist::run(),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
