//! Recognises the commands that `/nightshift allow commits` covers: they stage, commit or start a branch, and do no more.

use shell::{Command, Kind, Script, Word};

use crate::prelude::*;

/// What a script is to that grant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Commits {
    Covered,
    /// Its Git commands would be covered, if they were spelled plainly and stood alone.
    Respell,
    /// It has no such command, or one that rewrites history, passes over a hook or discards work.
    No,
}

/// What the model is told about [`Commits::Respell`].
pub const HOW_TO_RESPELL: &str = "Git's folder can be written only by a call that has nothing but Git or jj commands in it. Send \
    those by themselves, with no variable, no `$(…)` and no redirection to a file. Put `--` before paths, and give a long \
    message as `git commit -F - <<'EOF'`.";

/// A verb's options: the letters and the names that take no value, then those that take one.
struct Options(&'static str, &'static str, &'static str, &'static str);

const ADD: Options = Options("AuvN", "all update verbose intent-to-add renormalize no-ignore-removal", "", "chmod");
const COMMIT: Options = Options(
    "aqsvio",
    "all allow-empty quiet signoff verbose include only no-edit no-status",
    "mF",
    "message file author date trailer cleanup fixup",
);
const REMOVE: Options = Options("rqf", "cached quiet force ignore-unmatch", "", "");
const MOVE: Options = Options("vk", "verbose", "", "");
const UNSTAGE: Options = Options("Sq", "staged quiet", "", "");
const QUIET: Options = Options("q", "quiet", "", "");
/// These change nothing, and models like to chain them to a commit.
const LOOKS: &[&str] = &["status", "log", "diff", "show", "rev-parse", "ls-files", "describe", "shortlog"];
/// The options of a look that write a file or run a program. Git takes any start of an option's name.
const LOOKS_MAY_NOT: &[&str] = &["--ou", "--ext", "--no-index"];
/// jj stores the working copy in Git's folder before it answers, so even these write there.
const JJ_LOOKS: &str = "status,st,log,diff,show,evolog,interdiff,root,file list,file show,file annotate,op log,op show,\
    operation log,bookmark list";
/// `jj undo` takes each of these back.
const JJ_WRITES: &str =
    "describe,desc,new,commit,ci,squash,edit,next,prev,restore,bookmark create,file track,file untrack";
/// These options of jj's name a program or another repository, or let it rewrite what has been pushed.
const JJ_MAY_NOT: &[&str] =
    &["--config", "--tool", "--editor", "--interactive", "-i", "--repository", "-R", "--ignore-immutable"];
const IDENTITY: &[&str] = &["user.name=", "user.email="];

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Writes,
    /// It would be [`Part::Writes`], but for a word that is not literal or not clear.
    Unclear,
    Harmless,
    JjLook,
    /// Another program, or a Git command that cannot be read.
    Foreign,
    Refused,
}

pub fn classify(script: &Script) -> Commits {
    classify_by(script, &[Part::Writes, Part::Unclear])
}

/// The same for a script that only looks at a jj repository, which needs no grant.
pub fn classify_jj_look(script: &Script) -> Commits {
    if classify(script) == Commits::No { classify_by(script, &[Part::JjLook]) } else { Commits::No }
}

/// `needing` are the parts for which Git's folder must be writable.
fn classify_by(script: &Script, needing: &[Part]) -> Commits {
    let parts: Vec<_> = script.commands.iter().map(part).collect();
    let has = |wanted: Part| parts.contains(&wanted);
    if has(Part::Refused) || !needing.iter().any(|part| has(*part)) {
        Commits::No
    } else if has(Part::Unclear) || has(Part::Foreign) || !script.is_plain {
        Commits::Respell
    } else {
        Commits::Covered
    }
}

fn part(command: &Command) -> Part {
    let Some((program, rest)) = command.words.split_first() else { return Part::Foreign };
    let is_literal = command.words.iter().all(|word| word.kind != Kind::Computed);
    let operands = rest.iter().filter(|word| !word.text.starts_with('-') && word.text.parse::<u32>().is_err()).count();
    let part = match &*program.text {
        "git" => git(rest),
        "jj" => jj(rest),
        "cd" | "echo" | "pwd" | "true" | "ls" => Part::Harmless,
        // With a file to read they could show one that is open only for Git's sake.
        "head" | "tail" | "cat" | "wc" if operands == 0 => Part::Harmless,
        _ => Part::Foreign,
    };
    match part {
        Part::Writes if !is_literal => Part::Unclear,
        Part::Harmless | Part::JjLook if !is_literal => Part::Foreign,
        part => part,
    }
}

fn jj(words: &[Word]) -> Part {
    let is_unsafe =
        |word: &Word| word.kind == Kind::Glob || JJ_MAY_NOT.iter().any(|option| word.text.starts_with(option));
    if words.iter().any(is_unsafe) {
        return Part::Foreign;
    }
    let texts: Vec<_> =
        words.iter().map(|word| &*word.text).filter(|text| !matches!(*text, "--no-pager" | "--quiet")).collect();
    let is_among = |verbs: &str| verbs.split(',').any(|verb| texts.starts_with(&verb.split(' ').collect::<Vec<_>>()));
    if is_among(JJ_LOOKS) {
        Part::JjLook
    } else if is_among(JJ_WRITES) {
        Part::Writes
    } else {
        Part::Foreign
    }
}

fn git(mut words: &[Word]) -> Part {
    loop {
        words = match words {
            [option, _, rest @ ..] if option.text == "-C" => rest,
            [option, pair, rest @ ..]
                if option.text == "-c" && IDENTITY.iter().any(|key| pair.text.starts_with(key)) =>
            {
                rest
            }
            [option, rest @ ..] if matches!(&*option.text, "--no-pager" | "-P") => rest,
            _ => break,
        };
    }
    let Some((verb, rest)) = words.split_first() else { return Part::Foreign };
    let has = |texts: &[&str]| rest.iter().any(|word| texts.contains(&&*word.text));
    let writes_if = |holds: bool| if holds { Part::Writes } else { Part::Refused };
    let before_paths = |options| operands(rest, options);
    match &*verb.text {
        "add" => writes_if(before_paths(&ADD).is_some()),
        "commit" => without_leading_wildcard(before_paths(&COMMIT)),
        "rm" => writes_if(before_paths(&REMOVE).is_some()),
        "mv" => writes_if(before_paths(&MOVE).is_some()),
        "restore" => without_leading_wildcard(before_paths(&UNSTAGE).filter(|_| has(&["--staged", "-S"]))),
        "reset" => match before_paths(&QUIET).as_deref() {
            None => Part::Refused,
            Some([first, ..]) if first.text.contains(['~', '^', '@']) => Part::Refused,
            // One word could name a commit, and then the branch would move.
            Some([first, ..]) if !matches!(&*first.text, "HEAD" | ".") => Part::Unclear,
            Some(paths) => without_leading_wildcard(Some(paths.to_vec())),
        },
        "switch" | "checkout" => {
            let options: &[_] = if verb.text == "switch" { &["-c", "-qc", "--create"] } else { &["-b", "-qb"] };
            let words = rest.iter().map(|word| &*word.text).filter(|text| !matches!(*text, "-q" | "--quiet"));
            writes_if(
                matches!(words.collect::<Vec<_>>()[..], [given, _] | [given, _, "HEAD"] if options.contains(&given)),
            )
        }
        "branch"
            if rest.iter().all(|word| matches!(&*word.text, "--show-current" | "--list" | "-a" | "-v" | "-vv")) =>
        {
            Part::Harmless
        }
        "branch" => writes_if(matches!(rest, [name] if name.kind == Kind::Literal && !name.text.starts_with('-'))),
        verb if LOOKS.contains(&verb) => {
            let is_unsafe = |word: &Word| LOOKS_MAY_NOT.iter().any(|option| word.text.starts_with(option));
            if rest.iter().any(is_unsafe) { Part::Foreign } else { Part::Harmless }
        }
        verb if verb.starts_with('-') => Part::Refused,
        _ => Part::Foreign,
    }
}

/// A wildcard could expand to a file whose name is an option.
fn without_leading_wildcard(operands: Option<Vec<&Word>>) -> Part {
    match operands {
        None => Part::Refused,
        Some(words) if words.iter().any(|it| it.kind == Kind::Glob && it.text.starts_with(['*', '?', '['])) => {
            Part::Unclear
        }
        Some(_) => Part::Writes,
    }
}

/// The words before `--` that are no option and no option's value. Nothing if an option is not among `options`.
fn operands<'a>(words: &'a [Word], options: &Options) -> Option<Vec<&'a Word>> {
    let Options(letters, names, letters_with_value, names_with_value) = options;
    let is_among = |name: &str, list: &str| list.split_whitespace().any(|known| known == name);
    let mut words = words.iter();
    let mut operands = Vec::new();
    while let Some(word) = words.next().filter(|word| word.text != "--") {
        let takes_next = if let Some(option) = word.text.strip_prefix("--") {
            let name = option.split('=').next().unwrap_or_default();
            (is_among(option, names) || is_among(name, names_with_value)).then(|| is_among(option, names_with_value))?
        } else if let Some(group) = word.text.strip_prefix('-') {
            let rest = group.trim_start_matches(|letter| letters.contains(letter));
            (rest.is_empty() || rest.starts_with(|letter| letters_with_value.contains(letter)))
                .then_some(rest.len() == 1)?
        } else {
            operands.push(word);
            false
        };
        if takes_next {
            words.next();
        }
    }
    Some(operands)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn all_are(expected: Commits, commands: &[&str]) {
        for command in commands {
            assert_eq!(classify(&Script::read(command)), expected, "{command}");
        }
    }

    #[test]
    fn staging_and_committing_are_covered_as_models_write_them() {
        all_are(
            Commits::Covered,
            &[
                "git add -A && git commit -m 'Fix it; now & then $HOME'",
                "git commit -qam \"Fix (again)\"",
                "git add src/a.rs 'my file'; git commit --message=done\ngit log --oneline -1",
                "git add . && git commit -m \"$(cat <<'EOF'\nFix `it` for $USER :)\n\nIt's more.\nEOF\n)\"",
                "git commit -m --amend",
                "git commit -m \"Say \\\"so\\\", for \\$5\" -m 'And more'",
                "cd /a/project && git add *.md && git commit -m x 2>&1 | tail -n 5",
                "git -C /a/project commit -m x && git --no-pager log -3 --format='%h %s'",
                "git commit -F - <<'EOF'\nUse `x`\nEOF",
                "git add -A && git commit -F - <<EOF && git status --short\nPlain\nEOF",
                "echo Fix | git commit -F - > /dev/null",
                "git -c user.name=A -c user.email=a@example.com commit -m x || true",
                "git rm -r --cached build && git mv a b",
                "git restore --staged a src/*.md",
                "git reset; git reset -q HEAD a; git reset -- a",
                "git switch -c night; git checkout -q -b other; git branch third # to be safe",
            ],
        );
    }

    #[test]
    fn jj_commits_under_the_grant_and_looks_without_it() {
        all_are(Commits::Covered, &["jj describe -m Fix && jj new", "jj --no-pager commit -m x; jj log"]);
        all_are(Commits::No, &["jj st", "jj git push", "jj util exec rm", "jj op abandon ..@-", "jj new --config a=b"]);
        for (command, expected) in [
            ("jj st && jj diff --git | head -50", Commits::Covered),
            ("make; jj st", Commits::Respell),
            ("jj st; jj new", Commits::No),
            ("jj diff --tool ./x", Commits::No),
        ] {
            assert_eq!(classify_jj_look(&Script::read(command)), expected, "{command}");
        }
    }

    #[test]
    fn a_spelling_that_is_the_only_obstacle_is_told_apart() {
        all_are(
            Commits::Respell,
            &[
                "npm test && git commit -m x",
                "bash -lc 'git commit -m x'",
                "GIT_DIR=x git commit -m x",
                "git commit -m \"Built on $(date)\"",
                "git commit -m `rm x`",
                "git commit -m \"$MESSAGE\"",
                "git commit -F - <<EOF\n$(rm -r .git)\nEOF",
                "git commit -m x & rm -r .git",
                "git commit -m x > .git/HEAD",
                "git commit -m x > /dev/null --amend",
                "git commit -m x *",
                "git add {a,-f}",
                "git reset a.txt",
                "git add . && cat .env.example",
                "git add . && git diff --output=.git/HEAD",
                "for f in a; do git add a; done",
                "git commit -m \"$(cat <<'EOF'\nx\nEOF\nrm -r .git\nEOF\n)\"",
                "git commit -m \"$(cat <<'EOF'\nEOF\nrm -r .git\nEOF\n)\"",
            ],
        );
    }

    #[test]
    fn nothing_that_rewrites_discards_or_passes_over_a_hook_is_covered() {
        all_are(
            Commits::No,
            &[
                "",
                "git status",
                "git push",
                "git commit --amend -m x",
                "git commit --amen",
                "git commit -nm x",
                "git commit --no-verify -m x",
                "git -c core.hooksPath=x commit -m x",
                "git add -f .env",
                "git commit -m x && git reset --hard",
                "git reset HEAD~1",
                "git restore a",
                "git restore --staged --worktree a",
                "git checkout main",
                "git checkout -B main",
                "git switch -c old HEAD~3",
                "git branch -D main",
            ],
        );
    }
}
