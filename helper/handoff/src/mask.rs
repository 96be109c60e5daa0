//! Hides keys and tokens in history before it leaves for Codex.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const MASK: &str = "[masked]";

/// Secrets that are known by their own shape.
const SHAPES: &[&str] = &[
    r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----|\z)",
    r"sk-[A-Za-z0-9_-]{16,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{12,}",
    r"(?:gh[pousr]|github_pat|npm|hf|whsec)_[A-Za-z0-9_]{20,}",
    r"(?:glpat|pypi|xox[abeprs]|xapp)-[A-Za-z0-9_-]{16,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"AIza[A-Za-z0-9_-]{30,}",
    r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
];

/// Secrets that are known by what stands before them. The second group is the secret.
const LABELLED: &[&str] = &[
    r"(?i)(authorization\W{1,6}(?:basic|token) |bearer )([A-Za-z0-9._~+/=-]{12,})",
    r"(://[^\s/:@]*:)([^\s/@]+)@",
    r#"(?i)((?:secret|token|passw(?:or)?d|(?:api|access|private|secret)[_-]?key)\\?["']?[ \t]*[:=][ \t]*\\?["'])([^"'\\\n]{6,})"#,
    r#"((?:SECRET|TOKEN|PASSW(?:OR)?D|_PASS|_KEY|APIKEY)=|--(?:password|token|api-key)[= ])([^\s"'\\$]{6,})"#,
    // Unquoted, a value needs a digit: `token = next_token` is code, not a secret.
    r"(?i)((?:secret|token|passw(?:or)?d|(?:api|access|private|secret)[_-]?key)[ \t]*[:=][ \t]*)([A-Za-z0-9+/_!@#-]{5,}[0-9][A-Za-z0-9+/_!@#=-]*|[A-Za-z0-9+/_!@#-]*[0-9][A-Za-z0-9+/_!@#=-]{7,})",
];

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are constants")
}

static BY_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    // A secret inside a tool's JSON input may follow an escaped newline, which is no word boundary.
    compile(&format!(r"(^|\\[nt]|[^A-Za-z0-9])({})", SHAPES.join("|")))
});
static BY_LABEL: LazyLock<Vec<Regex>> = LazyLock::new(|| LABELLED.iter().copied().map(compile).collect());

/// `text` with every recognised secret replaced by `[masked]`.
pub fn secrets(text: &str) -> String {
    std::iter::once(&*BY_SHAPE).chain(BY_LABEL.iter()).fold(text.to_owned(), |text, pattern| {
        let hide = |found: &Captures| format!("{}{MASK}{}", &found[1], &found[0][found[1].len() + found[2].len()..]);
        pattern.replace_all(&text, hide).into_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_wherever_they_stand() {
        for (text, expected) in [
            ("key sk-ant-api03-madeupmadeupmadeup.", "key [masked]."),
            (r#"{"content":"a\nghp_madeupmadeupmadeupmadeup"}"#, r#"{"content":"a\n[masked]"}"#),
            ("DB_PASSWORD=correcthorse\nPORT=80", "DB_PASSWORD=[masked]\nPORT=80"),
            (r#"{"api_key": "made up"}"#, r#"{"api_key": "[masked]"}"#),
            ("password: hunter2", "password: [masked]"),
            ("postgres://app:s3cret@db/x", "postgres://app:[masked]@db/x"),
            ("Authorization: Bearer abcdefghijklmnop", "Authorization: Bearer [masked]"),
            ("-----BEGIN RSA PRIVATE KEY-----\nAAAA\n-----END RSA PRIVATE KEY-----\nok", "[masked]\nok"),
            ("-----BEGIN PRIVATE KEY-----\ncut short", "[masked]"),
        ] {
            assert_eq!(secrets(text), expected);
        }
    }

    #[test]
    fn code_and_prose_are_left_alone() {
        for text in ["let token = next_token();", "a task-runner-for-the-nightly-build", "http://localhost:8080/a@b"] {
            assert_eq!(secrets(text), text);
        }
    }
}
