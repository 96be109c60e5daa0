//! The test command, with the quickest checks first.

use anyhow::Result;

use crate::shell::{cargo, run};
use crate::{conda, consent, plugin, soak, tools};

/// It reaches OpenClaw as another user would, through `sudo`.
const TEST_WITH_SUDO: &str = "a_real_gateway_is_consulted";
/// In faults.
const SHORT_SOAK: usize = 30;

pub fn test(full: bool) -> Result<()> {
    tools::prepare_worlds()?;
    if full { lint() } else { lint_code() }?;
    plugin::check()?;
    // This builds nightshift-voice too, before any test runs, because its package has integration tests.
    let mut tests = cargo(&["test", "--workspace", "--no-fail-fast"]);
    if full {
        tools::prepare_slow_tests()?;
        tests.args(["--", "--include-ignored"]);
        if !consent::allows("let a test run `sudo -n` to your own account")? {
            eprintln!("warning: {TEST_WITH_SUDO} is left out, since it uses sudo. Allow that in a terminal to run it.");
            tests.args(["--skip", TEST_WITH_SUDO]);
        }
    }
    run(&mut tests)?;
    if full { soak::run(1, SHORT_SOAK) } else { Ok(()) }
}

pub fn lint() -> Result<()> {
    // Not the advisories, whose database would have to be fetched.
    run(conda::program("cargo-deny=0.19.0")?.args(["--workspace", "--locked", "check", "licenses", "sources"]))?;
    run(&mut conda::program("actionlint=1.7.12")?)?;
    lint_code()
}

/// The lints that need only Rust and Node.
fn lint_code() -> Result<()> {
    tools::prepare_build()?;
    run(&mut cargo(&["fmt", "--all", "--check"]))?;
    run(&mut cargo(&["clippy", "--workspace", "--all-targets", "--", "-D", "warnings"]))?;
    run(tools::biome()?.args(["check", "--error-on-warnings", "hooks", "helper"]))
}
