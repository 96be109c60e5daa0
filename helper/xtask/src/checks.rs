//! The test command, with the quickest checks first.

use std::process::Stdio;

use anyhow::{Result, ensure};

use crate::shell::{can_build_voice, cargo, on_workspace, run};
use crate::{conda, consent, nights, plugin, soak, tools};

/// It reaches OpenClaw as another user would, through `sudo`.
const TEST_WITH_SUDO: &str = "a_real_gateway_is_consulted";
/// The starts of the names of the host tests that run without `--full`: one for each main feature.
const QUICK: &[&str] = &[
    "takeover::the_app_server_covers",
    "patches::a_patch_becomes_edits",
    "host_tools::a_night_in_auto",
    "parity::in_auto_mode",
    "subagents::a_subagent_whose_model",
    "unattended::codex_judges",
    "unattended::the_wrap_up",
    "fallbacks::a_fallback_steps_in",
    "outages::a_fallback_answers_during",
    "servers::a_key_covers",
    "ladder::a_safety_stop",
    "undo::a_dry_run",
    "keeping::whatever_git",
    "evening::bedtime_names",
    "whole_night::claudes_work_is_checked",
    "list::tasks_build_on",
    "released::its_turns",
    "permissions::codex_writes_in_the_project",
    "commands::commands_work_during_a_limit",
    "jobs::a_review_has",
    "log::the_log_is_private",
    "screens::the_strip",
];
/// In faults.
const SHORT_SOAK: usize = 30;
const FEW_NIGHTS: u64 = 4;

pub(crate) fn test(full: bool) -> Result<()> {
    tools::prepare_terminals()?;
    if full { lint() } else { lint_code() }?;
    plugin::check()?;
    // This builds nightshift-voice too, before any test runs, because its package has integration tests.
    let mut tests = on_workspace("test");
    tests.args(["--no-fail-fast", "--"]);
    if !full {
        if !can_build_voice() {
            eprintln!(
                "warning: the voice program is left out, since ALSA's headers are missing. `--full` installs them."
            );
        }
        run(tests.args(host_tests()?.iter().flat_map(|name| ["--skip", name])))?;
        return run(on_workspace("test").args(["--test", "hosts", "--"]).args(QUICK));
    }
    tools::prepare_slow_tests()?;
    tests.arg("--include-ignored");
    if !consent::allows("let a test run `sudo -n` to your own account")? {
        eprintln!("warning: {TEST_WITH_SUDO} is left out, since it uses sudo. Allow that in a terminal to run it.");
        tests.args(["--skip", TEST_WITH_SUDO]);
    }
    run(&mut tests)?;
    nights::run(1, FEW_NIGHTS, None)?;
    soak::run(1, SHORT_SOAK)
}

/// The full name of each test that runs the real hosts.
fn host_tests() -> Result<Vec<String>> {
    let listed =
        on_workspace("test").args(["--quiet", "--test", "hosts", "--", "--list"]).stderr(Stdio::inherit()).output()?;
    ensure!(listed.status.success(), "The tests do not compile.");
    Ok(String::from_utf8_lossy(&listed.stdout)
        .lines()
        .filter_map(|line| Some(line.strip_suffix(": test")?.to_owned()))
        .collect())
}

pub(crate) fn lint() -> Result<()> {
    tools::prepare_build()?;
    // Not the advisories, whose database would have to be fetched.
    run(conda::program("cargo-deny=0.19.0")?.args(["--workspace", "--locked", "check", "licenses", "sources"]))?;
    run(&mut conda::program("actionlint=1.7.12")?)?;
    lint_code()
}

/// The lints that need only Rust and Node.
fn lint_code() -> Result<()> {
    run(&mut cargo(&["fmt", "--all", "--check"]))?;
    run(on_workspace("clippy").args(["--all-targets", "--", "-D", "warnings"]))?;
    run(tools::biome()?.args(["check", "--error-on-warnings", "hooks", "helper"]))
}
