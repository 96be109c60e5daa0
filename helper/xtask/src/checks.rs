//! The test command, with the quickest checks first.

use anyhow::Result;

use crate::shell::{cargo, run};
use crate::{plugin, tools};

pub fn test(full: bool) -> Result<()> {
    tools::prepare_worlds()?;
    lint()?;
    plugin::check()?;
    // This builds nightshift-voice too, before any test runs, because its package has integration tests.
    let mut tests = cargo(&["test", "--workspace", "--no-fail-fast"]);
    if full {
        tools::prepare_slow_tests()?;
        tests.args(["--", "--include-ignored"]);
    }
    run(&mut tests)
}

pub fn lint() -> Result<()> {
    tools::prepare_build()?;
    run(&mut cargo(&["fmt", "--all", "--check"]))?;
    run(&mut cargo(&["clippy", "--workspace", "--all-targets", "--", "-D", "warnings"]))?;
    run(tools::biome()?.args(["check", "--error-on-warnings", "hooks", "helper"]))
}
