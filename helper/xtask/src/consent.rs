//! Asks the developer before a task uses `sudo` or installs anything outside the checkout.

use std::io::{self, BufRead, IsTerminal};

/// Whether the task may do `what`. CI and root are not asked. With no terminal to ask on, the answer is no.
pub(crate) fn allows(what: &str) -> io::Result<bool> {
    if is_ci(std::env::var("CI").unwrap_or_default().as_str()) || rustix::process::geteuid().is_root() {
        return Ok(true);
    }
    ask(what, io::stdin().is_terminal().then(|| io::stdin().lock()))
}

fn is_ci(value: &str) -> bool {
    !matches!(&*value.to_lowercase(), "" | "0" | "false")
}

fn ask(what: &str, terminal: Option<impl BufRead>) -> io::Result<bool> {
    let Some(mut terminal) = terminal else { return Ok(false) };
    eprint!("May xtask {what}? [y/N] ");
    let mut answer = String::new();
    terminal.read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_typed_yes_or_ci_allows() {
        let answers = [Some("y\n"), Some("Yes\r\n"), Some("\n"), Some("no\n"), Some(""), None];
        let allowed = answers.map(|answer| ask("run sudo", answer.map(str::as_bytes)).unwrap());
        assert_eq!(allowed, [true, true, false, false, false, false]);
        assert_eq!(["true", "1", "", "0", "False"].map(is_ci), [true, true, false, false, false]);
    }
}
