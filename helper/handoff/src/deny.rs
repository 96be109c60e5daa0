//! Reads Claude's deny rules as Claude Code does. The host test `deny_rules` holds this reading against the host's.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// One entry of `permissions.deny`, with the settings it came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub rule: String,
    /// "user", "project", "local", "flag", "policy", "cli" or "session".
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

/// `pattern` under `base`, in any letter case. A folder stands for all that is in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Closed {
    /// The rule as the user wrote it.
    pub rule: String,
    pub base: PathBuf,
    /// A glob in which braces are ordinary characters, as in `.gitignore`.
    pub pattern: String,
    /// Whether Codex may still read it.
    pub readable: bool,
    /// The patterns of later `!` rules, which take paths out of this one.
    pub exceptions: Vec<String>,
}

impl Closed {
    pub fn is_glob(&self) -> bool {
        self.pattern.contains(['*', '?', '[', '\\'])
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Denials {
    pub closed: Vec<Closed>,
    /// Claude may edit nothing at all.
    pub no_edits: bool,
    /// Rules that no path can express.
    pub not_carried: Vec<String>,
    /// Rules about files whose meaning is not known.
    pub malformed: Vec<String>,
}

impl Denials {
    pub fn read(rules: &[Rule], anchors: Anchors) -> Self {
        let mut denials = Self::default();
        // The source of each closed path. An exception reaches only the rules of its own source.
        let mut sources = Vec::new();
        for Rule { rule, source } in rules {
            let rule = rule.trim();
            let (tool, rest) = rule.split_once('(').map_or((rule, None), |(tool, rest)| (tool, Some(rest)));
            let readable = matches!(tool, "Edit" | "Write" | "MultiEdit");
            let written = rest.map(|rest| rest.strip_suffix(')').map(str::trim).filter(|pattern| !pattern.is_empty()));
            match written {
                // Codex's sandbox has none of Claude's MCP tools, so a rule on one holds as it is.
                _ if tool.starts_with("mcp__") => {}
                None | Some(Some("*")) if readable => denials.no_edits = true,
                Some(None) if readable || tool == "Read" => denials.malformed.push(rule.to_owned()),
                Some(Some(written)) if readable || tool == "Read" => match written.strip_prefix('!') {
                    Some(exception) => {
                        let (base, pattern) = anchor(exception, source, anchors);
                        let earlier = denials.closed.iter_mut().zip(&sources).filter(|(_, from)| **from == source);
                        for (closed, _) in earlier.filter(|(closed, _)| closed.readable == readable) {
                            if closed.base == base && !is_rooted(exception) {
                                closed.exceptions.push(pattern.clone());
                            }
                        }
                    }
                    None => {
                        let (base, pattern) = anchor(written, source, anchors);
                        let is_everything = pattern.split('/').all(|part| matches!(part, "" | "*" | "**"));
                        if readable && is_everything && anchors.project.starts_with(base) {
                            denials.no_edits = true;
                            continue;
                        }
                        let rule = rule.to_owned();
                        let base = base.to_owned();
                        denials.closed.push(Closed { rule, base, pattern, readable, exceptions: Vec::new() });
                        sources.push(source);
                    }
                },
                _ => denials.not_carried.push(rule.to_owned()),
            }
        }
        denials
    }
}

fn is_rooted(pattern: &str) -> bool {
    pattern.starts_with('/') || pattern.starts_with("~/")
}

/// `//` is the root, `/` the settings' own folder, and `./` nothing: `./.env` matches at any depth, as `.env` does.
fn anchor<'a>(pattern: &str, source: &str, anchors: Anchors<'a>) -> (&'a Path, String) {
    let settings = if source == "user" { anchors.claude_config } else { anchors.project };
    let starts = [("//", Path::new("/")), ("~/", anchors.home), ("/", settings)];
    let anchored = starts.into_iter().find_map(|(start, base)| Some((base, pattern.strip_prefix(start)?)));
    let (base, rest) = anchored.unwrap_or((anchors.project, pattern.strip_prefix("./").unwrap_or(pattern)));
    let rest = rest.strip_suffix("/**").unwrap_or(rest).trim_end_matches('/');
    let at_any_depth = anchored.is_none() && !rest.is_empty() && !rest.contains('/');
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
            ("Read(./secrets/**)", "project", "/p/**/secrets", false),
            ("Read(./config/key)", "project", "/p/config/key", false),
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
        assert!(["Edit", "Edit(*)", "Edit(**)", "Write(./**)"].iter().all(|rule| read(rule, "project").no_edits));
    }

    #[test]
    fn a_rule_that_names_no_path_is_reported() {
        for rule in ["Bash(rm:*)", "Read", "WebFetch(domain:example.com)"] {
            assert_eq!(read(rule, "user").not_carried, [rule]);
        }
    }

    #[test]
    fn a_rule_about_files_that_cannot_be_read_is_not_passed_over() {
        for rule in ["Read(.env", "Edit()"] {
            assert_eq!(read(rule, "user").malformed, [rule]);
        }
    }
}
