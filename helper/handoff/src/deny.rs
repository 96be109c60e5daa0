//! Turns Claude's deny rules into paths that are closed to Codex.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// One entry of `permissions.deny`, with the settings it came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    pub rule: String,
    /// "user", "project", "local", "flag" or "policy".
    pub source: String,
}

/// The folders that a rule's pattern can start from.
#[derive(Clone, Copy, Debug)]
pub struct Anchors<'a> {
    pub project: &'a Path,
    pub home: &'a Path,
    /// Where the user's own Claude settings are.
    pub claude_config: &'a Path,
}

/// `pattern` under `base`. A folder stands for all that is in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Closed {
    /// The rule as the user wrote it.
    pub rule: String,
    pub base: PathBuf,
    pub pattern: String,
    /// Whether Codex may still read it.
    pub readable: bool,
}

impl Closed {
    pub fn is_glob(&self) -> bool {
        self.pattern.contains(['*', '?', '['])
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Denials {
    pub closed: Vec<Closed>,
    /// Claude may edit nothing at all.
    pub no_edits: bool,
    /// Rules that no path can express.
    pub not_carried: Vec<String>,
}

impl Denials {
    pub fn read(rules: &[Rule], anchors: Anchors) -> Self {
        let mut denials = Self::default();
        for Rule { rule, source } in rules {
            let rule = rule.trim();
            let (tool, pattern) = rule.strip_suffix(')').and_then(|rule| rule.split_once('(')).unwrap_or((rule, ""));
            let readable = matches!(tool, "Edit" | "Write" | "MultiEdit");
            let (base, pattern) = anchor(pattern.trim(), source, anchors);
            let everything = matches!(pattern.as_str(), "" | "**" | "**/*" | "**/**");
            if readable && everything && anchors.project.starts_with(base) {
                denials.no_edits = true;
            } else if (readable || tool == "Read")
                && !(everything && anchors.project.starts_with(base))
                && !pattern.contains('!')
            {
                denials.closed.push(Closed { rule: rule.to_owned(), base: base.to_owned(), pattern, readable });
            } else if !tool.starts_with("mcp__") {
                // Codex has none of Claude's MCP tools, so a rule on one holds as it is.
                denials.not_carried.push(rule.to_owned());
            }
        }
        denials
    }
}

/// Follows Claude Code's reading: gitignore patterns, with `//` for the root and `/` for the settings' own folder.
fn anchor<'a>(pattern: &str, source: &str, anchors: Anchors<'a>) -> (&'a Path, String) {
    let settings = if source == "user" { anchors.claude_config } else { anchors.project };
    let starts = [("//", Path::new("/")), ("~/", anchors.home), ("./", anchors.project), ("/", settings)];
    let anchored = starts.into_iter().find_map(|(start, base)| Some((base, pattern.strip_prefix(start)?)));
    let (base, rest) = anchored.unwrap_or((anchors.project, pattern));
    let at_any_depth = anchored.is_none() && !rest.is_empty() && !rest.trim_end_matches('/').contains('/');
    let rest = rest.strip_suffix("/**").or_else(|| rest.strip_suffix("/*")).unwrap_or(rest).trim_end_matches('/');
    (base, if at_any_depth { format!("**/{rest}") } else { rest.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(rule: &str, source: &str) -> Denials {
        let anchors =
            Anchors { project: Path::new("/p"), home: Path::new("/h"), claude_config: Path::new("/h/.claude") };
        Denials::read(&[Rule { rule: rule.into(), source: source.into() }], anchors)
    }

    #[test]
    fn patterns_start_where_claude_code_starts_them() {
        for (rule, source, path, readable) in [
            ("Read(./secrets/**)", "project", "/p/secrets", false),
            ("Read(.env)", "user", "/p/**/.env", false),
            ("Read(~/.ssh/**)", "user", "/h/.ssh", false),
            ("Read(//etc/shadow)", "policy", "/etc/shadow", false),
            ("Edit(/docs/)", "project", "/p/docs", true),
            ("Edit(/docs/)", "user", "/h/.claude/docs", true),
        ] {
            let closed = &read(rule, source).closed[0];
            assert_eq!((closed.base.join(&closed.pattern), closed.readable), (path.into(), readable), "{rule}");
        }
    }

    #[test]
    fn denying_every_edit_makes_codex_read_only() {
        assert!(["Edit", "Edit(**)", "Write(./**)"].iter().all(|rule| read(rule, "project").no_edits));
    }

    #[test]
    fn a_rule_that_names_no_path_is_reported() {
        for rule in ["Bash(rm:*)", "Read", "WebFetch(domain:example.com)"] {
            assert_eq!(read(rule, "user").not_carried, [rule]);
        }
    }
}
