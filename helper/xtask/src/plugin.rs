//! Checks the mod against the pinned Claude Code.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use testkit::{World, eventually, workspace};

use crate::shell::{output, run};
use crate::tools;

const TYPES: &str = ".claude-plugin/types";
const TYPE_FILES: [&str; 4] =
    ["tsconfig.json", "claude-code/index.d.ts", "claude-code-mcp/index.d.ts", "claude-code-tools/index.d.ts"];

pub(crate) fn check() -> Result<()> {
    tools::prepare_worlds()?;
    fetch_types()?;
    run(tools::tsc()?.args(["--project", "tsconfig.json"]))?;

    let world = world();
    let claude = |arguments: &[&str]| {
        let mut claude = world.command("claude");
        claude.current_dir(&world.plugin).stdin(Stdio::null()).arg("plugin").args(arguments);
        claude
    };
    run(&mut claude(&["test", "."]))?;
    // What is validated is what is shipped, and that has no tests.
    for file in walkdir::WalkDir::new(&world.plugin) {
        let file = file?;
        if file.file_name().to_string_lossy().contains(".test.") {
            fs::remove_file(file.path())?;
        }
    }
    let report = output(&mut claude(&["validate", "--strict", "."]))?;
    // The warnings for the plugin directory do not change the exit code.
    ensure!(!report.contains('⚠'), "`claude plugin validate` has warnings:\n{report}");
    Ok(())
}

/// No check here starts the helper.
fn world() -> World {
    World::new(Path::new("no-helper"))
}

/// The API's types are Anthropic's, so they are not in the repository. Claude Code writes them beside any mod that
/// it loads interactively.
fn fetch_types() -> Result<()> {
    let world = world();
    // An empty mod, so that a broken one still gets its type errors.
    world.write(world.plugin.join("hooks/register.ts"), "export function register() {}\n");
    world.terminal(100, &[]);
    let written = world.plugin.join(TYPES);
    eventually("Claude Code to write its types", 60, || {
        TYPE_FILES.iter().all(|file| fs::metadata(written.join(file)).is_ok_and(|file| file.len() > 0))
    });
    for file in TYPE_FILES {
        let copy = workspace().join(TYPES).join(file);
        copy.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::copy(written.join(file), &copy).with_context(|| format!("cannot write {}", copy.display()))?;
    }
    Ok(())
}
