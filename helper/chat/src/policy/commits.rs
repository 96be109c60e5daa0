//! Recognises the commands that `/nightshift allow commits` covers: they stage and commit, and do nothing else.

/// The options of `git add` and `git commit` that take no value, and neither rewrite history nor pass over a hook.
const SWITCHES: &[&str] = &[
    "--",
    "--all",
    "--allow-empty",
    "--intent-to-add",
    "--quiet",
    "--signoff",
    "--update",
    "--verbose",
    "--include",
    "--only",
];
const SHORT_SWITCHES: &str = "aAuqsvNio";
/// These change nothing, and models like to chain them to a commit.
const LOOKS: &[&str] = &["status", "log", "diff", "show", "rev-parse"];
const LOOK_OPTIONS: &[&str] =
    &["--short", "-s", "-sb", "--oneline", "--stat", "--cached", "--staged", "--porcelain", "-1", "-n", "--check"];

pub fn only_commits(command: &str) -> bool {
    let Some(commands) = split(&without_heredoc(command)) else { return false };
    let is_covered = |words: &Vec<String>| match words.as_slice() {
        [git, verb, rest @ ..] if git == "git" && ["add", "commit"].contains(&&**verb) => has_plain_options(rest),
        [git, verb, rest @ ..] if git == "git" && LOOKS.contains(&&**verb) => {
            rest.iter().all(|word| !word.starts_with('-') || LOOK_OPTIONS.contains(&&**word))
        }
        _ => false,
    };
    commands.iter().all(is_covered) && commands.iter().any(|words| !LOOKS.contains(&&*words[1]))
}

fn has_plain_options(words: &[String]) -> bool {
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let short = word.strip_prefix('-').map(|letters| letters.trim_start_matches(|c| SHORT_SWITCHES.contains(c)));
        match short {
            _ if SWITCHES.contains(&&**word) || word.starts_with("--message=") => {}
            Some("m" | "-message") => drop(words.next()),
            Some(rest) if !rest.is_empty() && !rest.starts_with('m') => return false,
            _ => {}
        }
    }
    true
}

/// Replaces a message in the form `"$(cat <<'EOF' … EOF)"`, in which nothing is expanded, by a plain word.
fn without_heredoc(command: &str) -> String {
    let replaced = || {
        let (before, rest) = command.split_once(" \"$(cat <<'EOF'\n")?;
        let (message, rest) = rest.split_once("\nEOF\n")?;
        // Old shells end the substitution at a stray bracket or quote, even inside the document.
        let is_inert =
            !message.starts_with("EOF\n") && message != "EOF" && !message.contains(['`', '$']) && is_balanced(message);
        let after = rest.trim_start().strip_prefix(")\"").filter(|_| is_inert && split(before).is_some())?;
        Some(format!("{before} message{after}"))
    };
    replaced().unwrap_or_else(|| command.to_owned())
}

fn is_balanced(text: &str) -> bool {
    let depth = text.chars().try_fold(0_usize, |depth, c| match c {
        '(' => Some(depth + 1),
        ')' => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth == Some(0)
}

/// The words of each command in a chain. Nothing if the shell would do more with it than remove its quotes.
fn split(chain: &str) -> Option<Vec<Vec<String>>> {
    let (mut quote, mut starts, mut commands) = (None, 0, Vec::new());
    let mut characters = chain.char_indices().peekable();
    while let Some((at, c)) = characters.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('"'), '$' | '`' | '\\') => return None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '&' | ';' | '\n') => {
                commands.push(shlex::split(&chain[starts..at])?);
                starts = if c == '&' { characters.next_if(|(_, c)| *c == '&')?.0 } else { at } + 1;
            }
            // A glob could expand to a file whose name is an option.
            (None, _) if c.is_alphanumeric() || " \t-_./=:,@+".contains(c) => {}
            (None, _) => return None,
        }
    }
    commands.push(shlex::split(&chain[starts..])?);
    commands.retain(|words| !words.is_empty());
    Some(commands)
}

#[cfg(test)]
mod tests {
    use super::only_commits;

    #[test]
    fn staging_and_committing_are_covered_as_models_write_them() {
        for command in [
            "git add -A && git commit -m 'Fix it; now & then $HOME'",
            "git commit -qam \"Fix (again)\"",
            "git add src/a.rs 'my file'; git commit --message=done\ngit log --oneline -1",
            "git add . && git commit -m \"$(cat <<'EOF'\nFix it (twice)\n\nMore.\nEOF\n)\"",
            "git commit -m --amend",
        ] {
            assert!(only_commits(command), "{command}");
        }
    }

    #[test]
    fn nothing_else_is() {
        for command in [
            "",
            "git status",
            "git push",
            "git commit --amend -m x",
            "git commit --amen",
            "git commit -nm x",
            "git commit --no-verify -m x",
            "git -c core.hooksPath=x commit -m x",
            "GIT_DIR=x git commit -m x",
            "git add -f .env",
            "git add *",
            "git commit -m x && git reset --hard",
            "git commit -m x & rm -r .git",
            "git commit -m x > .git/HEAD",
            "git commit -m \"$(rm -r .git)\"",
            "git commit -m `rm x`",
            "git add . && git diff --output=.git/HEAD",
            "git commit -m \"$(cat <<'EOF'\nx\nEOF\nrm -r .git\nEOF\n)\"",
            "git commit -m \"$(cat <<'EOF'\nEOF\nrm -r .git\nEOF\n)\"",
        ] {
            assert!(!only_commits(command), "{command}");
        }
    }
}
