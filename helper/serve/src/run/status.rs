//! What a command's exit status is known to mean.

use handoff::ledger::Exit;
use shell::Ending;

/// With the status 1, these report a finding and no failure.
const SEARCHES: &[&str] = &["grep", "egrep", "fgrep", "rg", "ag", "git grep", "pgrep", "which", "type"];
const COMPARISONS: &[&str] = &["diff", "cmp", "git diff", "test", "["];

pub(crate) fn exit_of(command: &str, code: i64) -> Exit {
    let ending = Ending::of(command);
    let is_among = |names: &[&str]| !ending.may_be_earlier && names.contains(&&*ending.program);
    match code {
        0 if ending.hides_failures => Exit::LastPartPassed,
        1 if is_among(SEARCHES) => Exit::NothingFound,
        1 if is_among(COMPARISONS) => Exit::NoMatch,
        code => Exit::Code(code),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_is_known_is_said() {
        for (command, code, expected) in [
            ("cd x && pytest", 0, "exit 0"),
            ("pytest 2>&1 | tail -5", 0, "exit 0, of its last part only"),
            ("bash -lc 'pytest || true'", 0, "exit 0, of its last part only"),
            ("pytest; echo done", 0, "exit 0, of its last part only"),
            ("set -o pipefail; pytest | tail", 0, "exit 0"),
            ("cd src && grep -q x $(ls) > /dev/null", 1, "exit 1, nothing found"),
            ("cat a | git -C x grep y", 1, "exit 1, nothing found"),
            ("pytest && grep x y", 1, "exit 1"),
            ("grep x missing", 2, "exit 2"),
            ("diff a b", 1, "exit 1, no match"),
        ] {
            assert_eq!(super::exit_of(command, code).to_string(), expected, "{command}");
        }
    }
}
