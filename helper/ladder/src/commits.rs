//! Recognises the commands that `/nightshift allow commits` covers, and what each of them would destroy.

use shell::{Bearing, Command, Joint, Kind, Link, Script, Word};

pub use crate::git_verbs::Stake;
use crate::git_verbs::{self, Aftermath, Part, Write};
use crate::prelude::*;

/// What a script is to that grant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Commits {
    /// Provided that none of its [`stakes`] is the user's.
    Covered,
    /// Its Git commands would be covered, if they were spelled plainly and stood alone.
    Respell,
    /// It has one that passes over a hook, or that destroys what cannot be told from the user's.
    Refused,
    /// It has none that writes in Git's folder, as far as can be seen.
    No,
}

/// A part of a script that gets a sandbox of its own, since no other program may write in Git's folder.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    pub link: Link,
    pub opens_git: bool,
}

/// Each segment starts a sandbox.
const MAX_SEGMENTS: usize = 16;
/// jj stores the working copy in Git's folder before it answers, so even these write there.
const JJ_LOOKS: &str = "status,st,log,diff,show,evolog,interdiff,root,file list,file show,file annotate,op log,op show,\
    operation log,bookmark list";
/// `jj undo` takes each of these back.
const JJ_WRITES: &str =
    "describe,desc,new,commit,ci,squash,edit,next,prev,restore,bookmark create,file track,file untrack";
/// These options of jj's name a program or another repository, or let it rewrite what has been pushed.
const JJ_MAY_NOT: &[&str] =
    &["--config", "--tool", "--editor", "--interactive", "-i", "--repository", "-R", "--ignore-immutable"];

pub fn classify(script: &Script) -> Commits {
    classify_by(script, |part| matches!(part, Part::Writes(_) | Part::Unclear))
}

/// The same for a script that only looks at a jj repository, which needs no grant.
pub fn classify_jj_look(script: &Script) -> Commits {
    if classify(script) == Commits::No { classify_by(script, |part| *part == Part::JjLook) } else { Commits::No }
}

fn classify_by(script: &Script, needs_git: fn(&Part) -> bool) -> Commits {
    let parts: Vec<_> = script.commands.iter().map(part).collect();
    let has = |wanted: Part| parts.contains(&wanted);
    if has(Part::Refused) {
        Commits::Refused
    } else if !parts.iter().any(needs_git) {
        Commits::No
    } else if has(Part::Unclear) || has(Part::Foreign) || !script.is_plain || stakes(script).is_none() {
        Commits::Respell
    } else {
        Commits::Covered
    }
}

/// What the script's commands would destroy, each with the folders that lead to its repository. Nothing if that
/// depends on how an earlier command of the script turns out.
pub fn stakes(script: &Script) -> Option<Vec<(Vec<String>, Stake)>> {
    let mut all = Vec::new();
    let mut folders = Vec::new();
    let mut is_folder_known = true;
    let mut earlier = Vec::new();
    for command in &script.commands {
        match &command.words[..] {
            [program, folder] if program.text == "cd" && folder.kind == Kind::Literal && folder.text != "-" => {
                folders.push(folder.text.clone());
            }
            [program, ..] if matches!(&*program.text, "cd" | "pushd" | "popd") => is_folder_known = false,
            _ => {}
        }
        let Part::Writes(write) = part(command) else { continue };
        for mut stake in write.stakes {
            let is_known = match &mut stake {
                Stake::Stash { is_after_push } => {
                    let pushes = earlier.iter().filter(|it| **it == Aftermath::Stashed).count();
                    let pops = all.iter().filter(|(_, stake)| matches!(stake, Stake::Stash { .. })).count();
                    *is_after_push = pushes > pops;
                    pushes > pops || pops == 0
                }
                _ => !earlier.contains(&Aftermath::Shifted),
            };
            if !is_known || !is_folder_known {
                return None;
            }
            all.push(([&folders[..], &write.folders].concat(), stake));
        }
        earlier.push(write.aftermath);
    }
    Some(all)
}

/// `command` in parts of which each is either covered or has no Git command that writes. Nothing if the parts would not
/// do what the whole does.
pub fn segments(command: &str) -> Option<Vec<Segment>> {
    stakes(&Script::read(command))?;
    let mut segments: Vec<Segment> = Vec::new();
    for link in shell::links(command)? {
        let opens_git = match classify(&Script::read(&link.text)) {
            Commits::Covered => true,
            Commits::No => false,
            Commits::Respell | Commits::Refused => return None,
        };
        let next = Segment { link, opens_git };
        match segments.last_mut().and_then(|last| Some((joined(last, &next)?, last))) {
            Some((text, last)) => last.link.text = text,
            None => segments.push(next),
        }
    }
    let is_cut_off = |at: usize| {
        let later = &segments[at + 1..];
        let reads_status = later.first().is_some_and(|next| next.link.text.lines().take(1).any(|it| it.contains("$?")));
        match segments[at].link.bearing() {
            _ if reads_status => true,
            Bearing::None => false,
            Bearing::SetsUp => later.iter().any(|it| !it.opens_git),
            Bearing::Steers => !later.is_empty(),
        }
    };
    (segments.len() <= MAX_SEGMENTS && !(0..segments.len()).any(is_cut_off)).then_some(segments)
}

/// The text of one segment that does what the two do, if there is one.
fn joined(first: &Segment, second: &Segment) -> Option<String> {
    let joint = second.link.joint;
    let keeps_meaning =
        first.link.joint == Joint::Then || (first.link.joint, joint) == (Joint::IfPassed, Joint::IfPassed);
    // The shell keeps a new folder only after a command that has succeeded.
    let has_cd = [first, second].iter().any(|it| it.link.text.starts_with("cd "));
    let text = [&first.link.text, joint.written(), &second.link.text].concat();
    let script = Script::read(&text);
    let is_alike = if first.opens_git { classify(&script) == Commits::Covered } else { !second.opens_git };
    (keeps_meaning && !has_cd && is_alike && script.is_whole).then_some(text)
}

fn part(command: &Command) -> Part {
    let Some((program, rest)) = command.words.split_first() else { return Part::Foreign };
    let is_literal = command.words.iter().all(|word| word.kind != Kind::Computed);
    let operands = rest.iter().filter(|word| !word.text.starts_with('-') && word.text.parse::<u32>().is_err()).count();
    let part = match &*program.text {
        "git" => git_verbs::read(rest),
        "jj" => jj(rest),
        "cd" | "echo" | "pwd" | "true" | "ls" => Part::Harmless,
        // With a file to read they could show one that is open only for Git's sake.
        "head" | "tail" | "cat" | "wc" if operands == 0 => Part::Harmless,
        _ => Part::Foreign,
    };
    match part {
        Part::Writes(_) if !is_literal => Part::Unclear,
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
        Part::Writes(Write::default())
    } else {
        Part::Foreign
    }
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
                "git add -A && git commit --amend --no-edit",
                "git stash -u && git stash list && git stash pop",
                "git fetch --prune origin && git merge --ff-only origin/main",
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
                "git commit -m x && git commit --amend -m y",
                "git stash pop && git checkout -- a",
                "git stash; git stash pop; git stash pop",
                "cd \"$HOME\" && git commit --amend",
                "git add . && cat .env.example",
                "git add . && git diff --output=.git/HEAD",
                "for f in a; do git add a; done",
                "git commit -m \"$(cat <<'EOF'\nx\nEOF\nrm -r .git\nEOF\n)\"",
                "git commit -m \"$(cat <<'EOF'\nEOF\nrm -r .git\nEOF\n)\"",
            ],
        );
    }

    #[test]
    fn nothing_that_passes_over_a_hook_or_destroys_unseen_is_covered() {
        all_are(Commits::No, &["", "git status", "git push", "git stash list", "git gc", "git tag", "git apply a"]);
        all_are(
            Commits::Refused,
            &[
                "git commit --amen",
                "git commit -nm x",
                "git commit --no-verify -m x",
                "git -c core.hooksPath=x commit -m x",
                "git add -f .env",
                "git checkout -B main",
                "git switch --discard-changes main",
                "git branch -D main",
                "git stash drop",
                "git stash --all",
                "git fetch origin +main:main",
                "git fetch --upload-pack=./x",
                "git rebase -x ./x main",
                "git merge -s x main",
                "git rebase main other",
            ],
        );
    }

    #[test]
    fn what_a_command_would_destroy_is_named_in_any_spelling() {
        let edits = |path: &str| Stake::Edits(vec![path.into()]);
        let after = |revision: &str| Stake::CommitsAfter(revision.into());
        for (command, expected) in [
            ("git commit -m --amend; git restore -S a; git reset -q HEAD a; git switch b; git pull --ff-only", vec![]),
            ("git commit -qa --amend", vec![Stake::LastCommit]),
            ("git reset --soft HEAD~2", vec![after("HEAD~2")]),
            ("git reset --hard main", vec![after("main"), edits(":/")]),
            ("git rebase main", vec![after("main")]),
            ("git pull origin main", vec![after("origin/main")]),
            ("git checkout HEAD -- a; git restore -SW b; git checkout c", vec![edits("a"), edits("b"), edits("c")]),
            ("git checkout -qf main", vec![edits(":/")]),
            ("git merge --abort", vec![edits(":/")]),
            ("git stash pop", vec![Stake::Stash { is_after_push: false }]),
            ("git stash; make; git stash pop", vec![Stake::Stash { is_after_push: true }]),
        ] {
            let found: Vec<_> = stakes(&Script::read(command)).unwrap().into_iter().map(|(_, stake)| stake).collect();
            assert_eq!(found, expected, "{command}");
        }
        assert_eq!(stakes(&Script::read("cd a && git -C b restore c")).unwrap()[0].0, ["a", "b"]);
    }

    #[test]
    fn a_script_is_taken_apart_only_where_that_changes_nothing() {
        let shown = |command: &str| {
            let show = |it: Segment| format!("{}{}", if it.opens_git { "+" } else { "-" }, it.link.text);
            segments(command).map(|all| all.into_iter().map(show).collect::<Vec<_>>())
        };
        assert_eq!(
            shown("git stash; make; echo $?; git stash pop").unwrap(),
            ["+git stash", "-make\necho $?", "+git stash pop"]
        );
        assert_eq!(
            shown(". env && make && git add . && git log").unwrap(),
            ["-. env && make", "+git add . && git log"]
        );
        assert_eq!(shown("git add . && a; b").unwrap(), ["+git add .", "-a", "-b"]);
        for command in [
            "set -e; make; git commit -m x",
            "make || exit 1; git commit -m x",
            "export A=1; git stash; make",
            "make && git add . && make; echo $?",
            "make | git commit -F -",
            "make && git commit -n",
            "git commit -m x; make; git commit --amend",
        ] {
            assert_eq!(shown(command), None, "{command}");
        }
    }
}
