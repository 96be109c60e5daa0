//! Recognises the commands that send work to others. No grant of the network covers them.

use shell::Word;

use crate::prelude::*;

/// Programs, and the words that make each of them publish.
const VERBS: &[(&str, &str)] = &[
    ("npm pnpm yarn bun deno jsr lerna changeset", "publish unpublish deprecate"),
    ("cargo poetry uv flit hatch pdm maturin mix", "publish yank hex.publish"),
    ("twine", "upload"),
    ("gem docker podman helm hg jj dotnet nuget", "push --push yank"),
    ("mvn mvnw", "deploy release:perform"),
    ("gradle gradlew", "publish publishPlugins"),
    ("gh glab", "create merge upload delete edit close comment sync"),
];
const GIT_VERBS: &[&str] = &["push", "send-pack", "http-push", "send-email"];
/// Git commands with verbs of their own.
const GIT_GROUPS: &[&str] = &["subtree", "lfs", "svn", "submodule"];

/// `command` is a bare one. `push_aliases` are the user's other names for a push.
pub fn publishes(command: &[Word], push_aliases: &[String]) -> bool {
    let texts: Vec<_> = command.iter().map(|word| word.text.as_str()).collect();
    let is_among = |word: &str, list: &str| list.split(' ').any(|known| known == word);
    match texts.as_slice() {
        ["git", group, rest @ ..] if GIT_GROUPS.contains(group) => {
            rest.iter().flat_map(|text| text.split(' ')).any(|word| matches!(word, "push" | "dcommit"))
        }
        ["git", verb, ..] => GIT_VERBS.contains(verb) || push_aliases.iter().any(|alias| alias == verb),
        ["git-push" | "git-send-pack", ..] => true,
        [python, "-m", "twine", "upload", ..] => python.starts_with("python"),
        [program, rest @ ..] => {
            let verbs = VERBS.iter().find(|(programs, _)| is_among(program, programs));
            verbs.is_some_and(|(_, verbs)| rest.iter().any(|word| is_among(word, verbs)))
        }
        [] => false,
    }
}

/// The names among Git's aliases that lead to a push. `listing` has `alias.<name> <value>` on each line.
pub fn push_aliases(listing: &str) -> Vec<String> {
    let aliases = listing.lines().filter_map(|line| line.strip_prefix("alias.")?.split_once(' '));
    let pushes = |value: &str| !value.contains("stash") && value.split([' ', '!', ';']).any(|word| word == "push");
    aliases.filter(|(_, value)| pushes(value)).map(|(name, _)| name.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use shell::Script;

    use super::*;

    fn script_publishes(text: &str) -> bool {
        let aliases = push_aliases("alias.up !git push origin\nalias.save stash push\nalias.st status");
        Script::read(text).commands.iter().any(|command| publishes(&command.bare(), &aliases))
    }

    #[test]
    fn a_push_is_found_in_any_spelling_and_the_word_alone_is_none() {
        for text in [
            "git -C . push --force",
            "cd a && /usr/bin/git -c x=y 'push'",
            "bash -lc 'make; env A=1 git push'",
            "git up",
            "git submodule foreach 'git push'",
            "npx pnpm -r publish",
            "./gradlew build publish",
        ] {
            assert!(script_publishes(text), "{text}");
        }
        for text in ["git commit -m push", "git stash push", "git save", "echo git push", "npm run build"] {
            assert!(!script_publishes(text), "{text}");
        }
    }
}
