//! Why the host would ask about a call. It says so only in a sentence, so this is the one place that reads those.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reason {
    /// Nothing speaks against the call, and nothing allows it.
    NotGranted,
    /// No rule allows the command, or one in its chain.
    NoRule,
    /// It names a path beyond the chat's folders.
    Outside,
    /// It writes in the project, or has a form that the host's checker does not follow.
    Unchecked,
    /// One of the host's safety checks.
    Safety,
    /// It counts as a safety check.
    Unknown,
}

/// A reason can quote the command, so these are looked for first, and anywhere in it.
const SAFETY: &[&str] = &[
    "Dangerous ",
    "sensitive file",
    "A permission rule denies",
    "runs rm",
    "explicit approval and cannot be",
    "may expose secrets",
];
const NO_RULE: &[&str] = &["This command requires approval", "This Bash command contains multiple operations."];
const OUTSIDE: &[&str] =
    &["was blocked. For security, Claude Code may only", "The path is outside the working directories"];
const UNCHECKED_OPENINGS: &[&str] = &[
    "A here-document with an unquoted end marker",
    "A line starting with # ",
    "A value that isn't known yet",
    "A wildcard outside quotes",
    "Arithmetic expansion ",
    "Brace expansion",
    "Command appears to be an incomplete",
    "Commands that change directories and ",
    "Contains ",
    "Glob patterns are not allowed in write operations",
    "Heredoc with unquoted delimiter",
    "Input redirection from ",
    "Multiple directory changes",
    "Newline followed by # inside a quoted argument",
    "Parse error",
    "Parser aborted",
    "Parser did not consume trailing input",
    "Parser skipped input",
    "Path contains '..' traversal",
    "Redirect target contains",
    "Text after the heredoc start",
    "The parts of this pipe can't be checked",
    "The program this command starts",
    "This command changes directory before running a version-control command",
    "This command changes folder more than once",
    "This command couldn't be checked automatically",
    "This command has an unusual or invisible space",
    "This command uses `&`",
    "This command uses shell operators",
    "awk program contains ",
    "declare operand ",
    "empty backtick substitution",
    "find with '-",
    "sed command requires approval",
    "unset operand ",
];
const UNCHECKED: &[&str] = &[
    "The path is inside the working directories",
    "can't be checked before",
    "cannot be statically verified",
    "cannot model statically",
    "cannot statically know",
    "count as wildcards",
    "evaluates arguments as shell code",
    "group directly follows a statement",
    "is not a plain NAME",
    "runtime-determined",
    "the parser did not read this as a declaration",
    "unanalyzable gap or substitution",
    "with flags requires manual approval to ensure path safety",
];

/// Whether a command that the host would ask about for this `reason` is put to the user.
pub fn is_safety_check(reason: &str) -> bool {
    !Reason::read(reason).is_the_modes()
}

impl Reason {
    pub(crate) fn read(text: &str) -> Self {
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let opens_with = |openings: &[&str]| openings.iter().any(|opening| text.starts_with(opening));
        if opens_with(NO_RULE) {
            Self::NoRule
        } else if has(SAFETY)
            || (opens_with(&["Claude requested permissions to write to"]) && text.contains("/.claude/"))
        {
            Self::Safety
        } else if opens_with(&["Claude requested permissions to use "]) {
            Self::NotGranted
        } else if has(OUTSIDE) {
            Self::Outside
        } else if has(UNCHECKED) || opens_with(UNCHECKED_OPENINGS) {
            Self::Unchecked
        } else {
            Self::Unknown
        }
    }

    /// Whether only the permission mode asks.
    pub(crate) fn is_the_modes(self) -> bool {
        !matches!(self, Self::Safety | Self::Unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_that_is_new_or_only_quotes_the_modes_is_not_the_modes() {
        for text in [
            "",
            "A check that this version has added",
            "Dangerous rm operation detected: '/p/The path is inside the working directories'",
            "Claude requested permissions to edit /p/can't be checked before/.envrc which is a sensitive file.",
        ] {
            assert!(!Reason::read(text).is_the_modes(), "{text}");
        }
    }
}
