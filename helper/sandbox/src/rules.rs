//! Which paths are closed to Codex, and which are protected.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet};
use handoff::deny::{Anchors, Closed, Denials, Rule};
use handoff::text::line;

use crate::Error;
use crate::paths::resolved;
use crate::permissions::Access;

/// A hook or server planted in one of these, in any folder of the project, would run outside any sandbox.
pub const HOST_FILES: &[&str] = &[".claude", ".mcp.json", ".nightshift.toml"];
/// Codex's own sandbox keeps these read-only, at the top of the project.
pub(crate) const CODEX_FOLDERS: &[&str] = &[".git", ".codex", ".agents"];

/// Claude's deny rules, as they hold in one project.
#[derive(Clone, Debug)]
pub struct Rules {
    /// With its links followed.
    pub(crate) project: PathBuf,
    pub(crate) patterns: Vec<Pattern>,
    /// Claude may edit nothing at all.
    pub no_edits: bool,
    /// Rules that are not about paths.
    pub(crate) not_carried: Vec<String>,
    malformed: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub closed: Closed,
    pub access: Access,
    /// These match absolute paths.
    globs: GlobSet,
    exceptions: GlobSet,
    /// The folders that the pattern names one by one, on the way to its matches.
    named_folders: GlobSet,
    /// The folders under a `**`.
    searched_folders: GlobSet,
}

impl Rules {
    pub fn new(rules: &[Rule], anchors: Anchors) -> Self {
        let Denials { closed, no_edits, not_carried, mut malformed } = Denials::read(rules, anchors);
        let project = resolved(anchors.project);
        let mut patterns = Vec::new();
        for closed in closed {
            let closed = Closed { base: resolved(&closed.base), ..closed };
            let twin = past_links(&closed).filter(|_| closed.base != project);
            match twin.into_iter().chain([closed.clone()]).map(Pattern::new).collect::<Result<Vec<_>, _>>() {
                Ok(both) => patterns.extend(both),
                Err(_) => malformed.push(closed.rule),
            }
        }
        Self { project, patterns, no_edits, not_carried, malformed }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.malformed.first().map_or(Ok(()), |rule| Err(Error::Malformed(format!("`{}`", line(rule, 200)))))
    }

    /// What the rules leave of `path`, under the name given and under its real one.
    pub fn access(&self, path: &Path) -> Access {
        let real = resolved(path);
        // The project may itself be reached through a link, which is no part of what the rules see.
        let top = path.ancestors().filter(|folder| folder.canonicalize().is_ok_and(|real| real == self.project)).last();
        let given = top.and_then(|top| path.strip_prefix(top).ok()).map_or(path.into(), |rest| self.project.join(rest));
        let names = || given.ancestors().chain(real.ancestors());
        let matching = self.patterns.iter().filter(|pattern| names().any(|name| pattern.matches(name)));
        matching.map(|pattern| pattern.access).max().unwrap_or(Access::Write)
    }

    /// Whether any rule is about paths, or cannot be read and so may be.
    pub fn closes_paths(&self) -> bool {
        !self.patterns.is_empty() || !self.malformed.is_empty()
    }

    pub fn may_read(&self, path: &Path) -> bool {
        self.access(path) != Access::Deny
    }

    /// Whether `path` is under one of the rules.
    pub fn is_denied(&self, path: &Path) -> bool {
        self.access(path) != Access::Write
    }

    /// Whether `path` configures one of the hosts, or Git.
    pub fn is_protected(&self, path: &Path) -> bool {
        let real = resolved(path);
        let is_named_so = real.strip_prefix(&self.project).unwrap_or(&real).components().any(|part| {
            // By way of capitals, since a disk that ignores case also takes `ſ` for `s`.
            let name = part.as_os_str().to_string_lossy().to_uppercase().to_lowercase();
            [HOST_FILES, CODEX_FOLDERS, &["..", ".claude.json"]].concat().contains(&&*name)
        });
        let mut targets = HOST_FILES.iter().chain(CODEX_FOLDERS).map(|name| resolved(&self.project.join(name)));
        is_named_so || targets.any(|target| real.starts_with(target))
    }

    /// Whether `path` is a file of the project's that nothing restricts.
    pub fn is_ordinary(&self, path: &Path) -> bool {
        resolved(path).starts_with(&self.project) && !self.is_protected(path) && !self.is_denied(path)
    }

    /// Matches the absolute paths that any rule closes, with no regard to exceptions.
    pub fn closed_paths(&self) -> GlobSet {
        let globs = self.patterns.iter().filter_map(|Pattern { closed, .. }| glob(&closed.base, &closed.pattern).ok());
        GlobSet::new(globs).unwrap_or_else(|error| {
            tracing::warn!(%error, "the deny rules are too many to match at once, so every path counts as closed");
            GlobSet::new(Glob::new("**")).unwrap_or_default()
        })
    }

    /// The paths in the project that the sandbox cannot guard for as long as they do not exist.
    pub fn watched_paths(&self) -> Vec<PathBuf> {
        let in_project =
            self.patterns.iter().map(|pattern| &pattern.closed).filter(|closed| closed.base == self.project);
        let names = in_project.map(|closed| closed.pattern.trim_start_matches("**/"));
        let absent = names.filter(|name| !name.contains(['*', '?', '[', '\\']) && !self.project.join(name).exists());
        HOST_FILES.iter().copied().chain(absent).map(|name| self.project.join(name)).collect()
    }
}

impl Pattern {
    fn new(closed: Closed) -> Result<Self, globset::Error> {
        let set = |patterns: &[String]| {
            GlobSet::new(patterns.iter().map(|pattern| glob(&closed.base, pattern)).collect::<Result<Vec<_>, _>>()?)
        };
        let parts: Vec<_> = closed.pattern.split('/').collect();
        let named = parts.iter().position(|part| *part == "**").unwrap_or(parts.len() - 1);
        let way: Vec<_> = (0..=named).map(|count| parts[..count].join("/")).collect();
        let searched = parts.contains(&"**").then(|| parts[..=named].join("/"));
        Ok(Self {
            access: if closed.readable { Access::Read } else { Access::Deny },
            globs: set(std::slice::from_ref(&closed.pattern))?,
            exceptions: set(&closed.exceptions)?,
            named_folders: set(&way)?,
            searched_folders: set(searched.as_slice())?,
            closed,
        })
    }

    pub(crate) fn matches(&self, path: &Path) -> bool {
        self.globs.is_match(path) && !self.exceptions.is_match(path)
    }

    pub(crate) fn names(&self, folder: &Path) -> bool {
        self.named_folders.is_match(folder)
    }

    /// Whether a match could lie somewhere in `folder`.
    pub(crate) fn reaches_into(&self, folder: &Path) -> bool {
        self.searched_folders.is_match(folder) || self.names(folder)
    }
}

/// The same rule from the real place of the folders that it names, if a link is among them. On macOS, `/tmp`, `/var`
/// and `/etc` are links, and Codex names the files in them by their real paths.
fn past_links(closed: &Closed) -> Option<Closed> {
    let plain = closed.pattern.split(['*', '?', '[', '\\']).next()?;
    let (folders, _) = plain.rsplit_once('/')?;
    let named = closed.base.join(folders);
    let base = resolved(&named);
    let pattern = closed.pattern[folders.len() + 1..].to_owned();
    (base != named).then(|| Closed { base, pattern, ..closed.clone() })
}

fn glob(base: &Path, pattern: &str) -> Result<Glob, globset::Error> {
    let base = globset::escape(&base.to_string_lossy()).replace('\\', r"\\");
    let pattern = pattern.replace(r"\{", "{").replace(r"\}", "}").replace('{', "[{]").replace('}', "[}]");
    let whole = if pattern.is_empty() { base } else { format!("{}/{pattern}", base.trim_end_matches('/')) };
    GlobBuilder::new(&whole).literal_separator(true).case_insensitive(true).backslash_escape(true).build()
}
