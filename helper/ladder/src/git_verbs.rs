//! What one Git command can do to a repository, going by its verb and its options.

use shell::{Kind, Word};

use crate::prelude::*;

/// A verb's options: the letters and the names that take no value, then those that take one.
struct Options(&'static str, &'static str, &'static str, &'static str);

const ADD: Options = Options("AuvN", "all update verbose intent-to-add renormalize no-ignore-removal", "", "chmod");
const COMMIT: Options = Options(
    "aqsvio",
    "all allow-empty quiet signoff verbose include only no-edit no-status amend reset-author",
    "mFC",
    "message file author date trailer cleanup fixup",
);
const REMOVE: Options = Options("rqf", "cached quiet force ignore-unmatch", "", "");
const MOVE: Options = Options("vk", "verbose", "", "");
const RESTORE: Options = Options("SWq", "staged worktree quiet ours theirs", "s", "source");
const RESET: Options = Options("q", "quiet soft mixed hard keep merge", "", "");
const CHECKOUT: Options = Options("qf", "quiet force ours theirs detach", "b", "");
const SWITCH: Options = Options("qd", "quiet detach", "c", "create");
const STASH: Options = Options("quk", "quiet include-untracked keep-index no-keep-index staged index", "m", "message");
const FETCH: Options = Options("qvpt", "quiet verbose all prune tags no-tags", "", "");
const JOIN: Options = Options(
    "qnx",
    "quiet ff ff-only no-ff no-edit no-commit no-rebase rebase squash autostash continue abort skip",
    "m",
    "message",
);
const REBASE: Options = Options("q", "quiet autosquash autostash continue abort skip", "", "");
const TAG: Options = Options("a", "annotate", "m", "message");
const APPLY: Options = Options("3Rv", "cached index 3way reverse verbose", "p", "whitespace");
/// These change nothing, and models like to chain them to a commit.
const LOOKS: &[&str] = &["status", "log", "diff", "show", "rev-parse", "ls-files", "describe", "shortlog"];
/// The options of a look that write a file or run a program. Git takes any start of an option's name.
const LOOKS_MAY_NOT: &[&str] = &["--ou", "--ext", "--no-index"];
const IDENTITY: &[&str] = &["user.name=", "user.email="];
/// The pathspec for all of a repository.
const EVERYTHING: &str = ":/";

/// What a command would destroy. It may run only if none of that is the user's.
#[derive(Clone, Debug, PartialEq)]
pub enum Stake {
    LastCommit,
    /// The commits that are checked out, and that this revision does not have.
    CommitsAfter(String),
    /// The uncommitted edits under these pathspecs.
    Edits(Vec<String>),
    /// The newest stash. With `is_after_push`, the same script has tried to make one.
    Stash {
        is_after_push: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    Writes(Write),
    /// It would be [`Part::Writes`], but for a word that is not literal or not clear.
    Unclear,
    Harmless,
    JjLook,
    /// Another program, or a Git command that cannot be read.
    Foreign,
    Refused,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Write {
    pub stakes: Vec<Stake>,
    pub aftermath: Aftermath,
    /// Those of its `-C` options.
    pub folders: Vec<String>,
}

/// What a later command of the same script cannot count on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Aftermath {
    #[default]
    None,
    /// Another commit is checked out, or other edits are in the files.
    Shifted,
    Stashed,
}

/// A command's words, told apart.
#[derive(Default)]
struct Arguments<'a> {
    /// Each by itself, such as `-a` and `--message`.
    options: Vec<String>,
    /// The words before `--` that are no option and no option's value.
    operands: Vec<&'a Word>,
    after_dashes: Option<&'a [Word]>,
}

pub(crate) fn read(mut words: &[Word]) -> Part {
    let mut folders = Vec::new();
    loop {
        words = match words {
            [option, folder, rest @ ..] if option.text == "-C" => {
                folders.push(folder.text.clone());
                rest
            }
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
    match by_verb(&verb.text, rest) {
        Part::Writes(write) => Part::Writes(Write { folders, ..write }),
        part => part,
    }
}

fn by_verb(verb: &str, rest: &[Word]) -> Part {
    let with = |options: &Options, judge: fn(&Arguments) -> Part| match Arguments::read(rest, options) {
        None => Part::Refused,
        // A wildcard could expand to a file whose name is an option.
        Some(arguments) if arguments.operands.iter().any(|word| has_leading_wildcard(word)) => Part::Unclear,
        Some(arguments) => judge(&arguments),
    };
    let of_paths = |options: &Options| Arguments::read(rest, options).map_or(Part::Refused, |_| adds());
    let has_only = |texts: &[&str]| rest.iter().all(|word| texts.contains(&&*word.text));
    match verb {
        "add" => of_paths(&ADD),
        "rm" => of_paths(&REMOVE),
        "mv" => of_paths(&MOVE),
        "commit" => with(&COMMIT, |it| shifts(it.has("--amend").then_some(Stake::LastCommit))),
        "restore" => with(&RESTORE, restore),
        "reset" => with(&RESET, reset),
        "checkout" => with(&CHECKOUT, checkout),
        "switch" => with(&SWITCH, |_| shifts(None)),
        "stash" if rest.first().is_some_and(|word| matches!(&*word.text, "list" | "show")) => look(rest),
        "stash" => with(&STASH, stash),
        "fetch" => with(&FETCH, |it| if it.has_refspec() { Part::Refused } else { shifts(None) }),
        "pull" => with(&JOIN, pull),
        "merge" | "cherry-pick" | "revert" => with(&JOIN, |it| shifts(it.gives_up().then(all_edits))),
        "rebase" => with(&REBASE, rebase),
        "apply" if rest.iter().any(|word| matches!(&*word.text, "--cached" | "--index" | "--3way" | "-3")) => {
            with(&APPLY, |_| adds())
        }
        "branch" if has_only(&["--show-current", "--list", "-a", "-r", "-v", "-vv"]) => Part::Harmless,
        "branch" if rest.iter().all(|word| word.kind == Kind::Literal && !word.text.starts_with('-')) => adds(),
        "tag" if Arguments::read(rest, &TAG).is_some_and(|it| !it.operands.is_empty()) => with(&TAG, |_| adds()),
        "branch" if rest.iter().any(|word| matches!(&*word.text, "-d" | "-D" | "-f" | "-m" | "-M")) => Part::Refused,
        verb if LOOKS.contains(&verb) => look(rest),
        verb if verb.starts_with('-') => Part::Refused,
        _ => Part::Foreign,
    }
}

fn look(words: &[Word]) -> Part {
    let is_unsafe = |word: &Word| LOOKS_MAY_NOT.iter().any(|option| word.text.starts_with(option));
    if words.iter().any(is_unsafe) { Part::Foreign } else { Part::Harmless }
}

fn restore(arguments: &Arguments) -> Part {
    let is_staged = arguments.has("--staged") || arguments.has("-S");
    if is_staged && !arguments.has("--worktree") && !arguments.has("-W") {
        return adds();
    }
    discards(arguments.paths())
}

fn reset(arguments: &Arguments) -> Part {
    let has_mode = arguments.options.iter().any(|option| !matches!(&**option, "-q" | "--quiet"));
    let has_paths = arguments.operands.len() > 1 || arguments.after_dashes.is_some_and(|paths| !paths.is_empty());
    if has_paths && !has_mode {
        return adds();
    }
    // One word could name a file too. Then no commit comes after it.
    let target = arguments.operands.first().filter(|word| word.text != "HEAD");
    let commits = target.map(|word| Stake::CommitsAfter(word.text.clone()));
    let edits = (arguments.has("--hard") || arguments.has("--merge")).then(all_edits);
    let aftermath = if commits.is_some() { Aftermath::Shifted } else { Aftermath::None };
    Part::Writes(Write { stakes: commits.into_iter().chain(edits).collect(), aftermath, ..Write::default() })
}

fn checkout(arguments: &Arguments) -> Part {
    let is_forced = arguments.has("-f") || arguments.has("--force");
    match arguments.after_dashes.filter(|paths| !paths.is_empty()) {
        Some(paths) => discards(paths.iter().map(|word| word.text.clone()).collect()),
        None if is_forced => shifts(Some(all_edits())),
        None if arguments.has("-b") || arguments.operands.is_empty() => shifts(None),
        // Each word is a branch or a path.
        None => shifts(Some(Stake::Edits(arguments.paths()))),
    }
}

fn stash(arguments: &Arguments) -> Part {
    let words: Vec<_> = arguments.operands.iter().map(|word| word.text.as_str()).collect();
    match words[..] {
        [] | ["push" | "save", ..] => Part::Writes(Write { aftermath: Aftermath::Stashed, ..Write::default() }),
        ["apply", ..] => shifts(None),
        ["pop"] | ["pop", "stash@{0}"] => shifts(Some(Stake::Stash { is_after_push: false })),
        _ => Part::Refused,
    }
}

/// The user's settings may make any pull a rebase.
fn pull(arguments: &Arguments) -> Part {
    if arguments.has_refspec() {
        return Part::Refused;
    }
    let keeps_commits = !arguments.has("--rebase") && (arguments.has("--ff-only") || arguments.has("--no-rebase"));
    let upstream = match arguments.operands[..] {
        [remote, branch] => format!("{}/{}", remote.text, branch.text),
        _ => "@{upstream}".to_owned(),
    };
    shifts((!keeps_commits).then_some(Stake::CommitsAfter(upstream)))
}

fn rebase(arguments: &Arguments) -> Part {
    match arguments.operands[..] {
        [] if arguments.has("--continue") => shifts(None),
        [] if arguments.gives_up() => shifts(Some(all_edits())),
        [] => shifts(Some(Stake::CommitsAfter("@{upstream}".into()))),
        [onto] => shifts(Some(Stake::CommitsAfter(onto.text.clone()))),
        _ => Part::Refused,
    }
}

fn adds() -> Part {
    Part::Writes(Write::default())
}

fn discards(paths: Vec<String>) -> Part {
    Part::Writes(Write { stakes: vec![Stake::Edits(paths)], ..Write::default() })
}

fn shifts(stake: Option<Stake>) -> Part {
    Part::Writes(Write { stakes: Vec::from_iter(stake), aftermath: Aftermath::Shifted, ..Write::default() })
}

fn all_edits() -> Stake {
    Stake::Edits(vec![EVERYTHING.to_owned()])
}

fn has_leading_wildcard(word: &Word) -> bool {
    word.kind == Kind::Glob && word.text.starts_with(['*', '?', '['])
}

impl<'a> Arguments<'a> {
    /// Nothing if an option is not among `options`.
    fn read(words: &'a [Word], options: &Options) -> Option<Self> {
        let Options(letters, names, letters_with_value, names_with_value) = options;
        let is_among = |name: &str, list: &str| list.split_whitespace().any(|known| known == name);
        let mut arguments = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let mut takes_next = false;
            if word.text == "--" {
                arguments.after_dashes = Some(words.as_slice());
                break;
            } else if let Some(option) = word.text.strip_prefix("--") {
                let name = option.split('=').next().unwrap_or_default();
                if !is_among(option, names) && !is_among(name, names_with_value) {
                    return None;
                }
                arguments.options.push(format!("--{name}"));
                takes_next = is_among(option, names_with_value);
            } else if let Some(group) = word.text.strip_prefix('-') {
                let rest = group.trim_start_matches(|letter| letters.contains(letter));
                if rest.starts_with(|letter| !letters_with_value.contains(letter)) {
                    return None;
                }
                let given = group[..group.len() - rest.len()].chars().chain(rest.chars().next());
                arguments.options.extend(given.map(|letter| format!("-{letter}")));
                takes_next = rest.len() == 1;
            } else {
                arguments.operands.push(word);
            }
            if takes_next {
                words.next();
            }
        }
        Some(arguments)
    }

    fn has(&self, option: &str) -> bool {
        self.options.iter().any(|given| given == option)
    }

    fn paths(&self) -> Vec<String> {
        let words = self.operands.iter().copied().chain(self.after_dashes.unwrap_or_default());
        words.map(|word| word.text.clone()).collect()
    }

    fn gives_up(&self) -> bool {
        self.has("--abort") || self.has("--skip")
    }

    /// With one, a fetch can overwrite a branch. An address that names a program has a colon too.
    fn has_refspec(&self) -> bool {
        self.paths().iter().any(|word| word.contains(':'))
    }
}
