//! Moves the pinned hosts to their newest versions on npm.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::shell::{command, output};

const PINS: &str = "helper/testkit/src/hosts.rs";

pub(crate) fn pin() -> Result<()> {
    let claude = newest("@anthropic-ai/claude-code")?;
    let codex = newest("@openai/codex")?;
    let path = testkit::workspace().join(PINS);
    let source = repinned(&fs::read_to_string(&path)?, &claude, &codex)
        .with_context(|| format!("`Hosts::pinned` in {PINS} no longer calls `Self::versions`. Correct newest.rs."))?;
    fs::write(path, source)?;
    println!("{PINS} now pins Claude Code {claude} and Codex {codex}. Run `cargo xtask test --full`.");
    Ok(())
}

fn newest(package: &str) -> Result<String> {
    let version = output(command("npm").args(["view", package, "version"]))?.trim().to_owned();
    let is_version = !version.is_empty() && version.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    ensure!(is_version, "npm gives {version:?} as the version of {package}. Pin one by hand in {PINS}.");
    Ok(version)
}

fn repinned(source: &str, claude: &str, codex: &str) -> Option<String> {
    let function = source.find("fn pinned()")?;
    let start = function + source[function..].split('}').next()?.find("Self::versions(")?;
    let end = start + source[start..].find(')')?;
    Some(format!("{}Self::versions({claude:?}, {codex:?}{}", &source[..start], &source[end..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pinned_versions_change() {
        let before = fs::read_to_string(testkit::workspace().join(PINS)).unwrap();
        let after = repinned(&before, "9.0.0", "8.0.0").unwrap();
        let changed = before.lines().zip(after.lines()).filter(|(old, new)| old != new);
        assert_eq!(Vec::from_iter(changed.map(|(_, new)| new.trim())), [r#"Self::versions("9.0.0", "8.0.0")"#]);
    }
}
