//! Random repositories, random changes by Codex and the user, and random failures.
//!
//! An undo restores every byte and mode or changes nothing, and a redo restores the rest. `SEED=n` repeats one case.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::{Checkpoints, Doubt, Plan, Scope, Span, git, now, recover};

const CASES: u64 = 80;
/// As `sh` takes them. The last is no UTF-8, which macOS refuses.
const NAMES: &[&str] = &[
    "a.txt",
    "b.nb",
    "c.rot",
    "crlf.txt",
    "d/e.txt",
    "d/f/g.txt",
    "web/app.js",
    "web/.env",
    "sub/s.txt",
    "build/o",
    "x.log",
    "link",
    "'é [1]*\"'",
    "./-rf",
    "\"$(printf 'new\\nline')\"",
    // APFS refuses a name that is not UTF-8.
    #[cfg(target_os = "linux")]
    "\"$(printf 'x\\377')\"",
];
const FOLDERS: &[&str] = &["d", "d/f", "web", "frontend", "sub", "build", "a.txt"];
const QUIRKS: &[&str] = &[
    "echo '* text=auto' >> .gitattributes",
    "git config core.autocrlf true",
    "echo '*.nb filter=strip' >> .gitattributes; git config filter.strip.clean 'sed /output/d'",
    "echo '*.rot filter=rot' >> .gitattributes; git config filter.rot.clean 'tr a-y b-z'; git config filter.rot.smudge false",
    "git config core.fileMode false",
    "printf 'web/.env\\nbuild/\\n*.log\\n' >> .gitignore",
    "git -C sub init -q; git -C sub add .; git -C sub commit -qm nested",
];
const LATER_QUIRKS: &[&str] = &[
    "git update-index --skip-worktree a.txt",
    "git update-index --assume-unchanged d/e.txt",
    "git checkout -qb other; git rm -qf web/app.js; git commit -qm gone; git checkout -q -; echo more >> web/app.js; git commit -qam more; git merge other",
    "chmod 600 a.txt b.nb; chmod 700 d",
    "echo staged >> a.txt; git add a.txt",
    "dd if=/dev/null of=big bs=1 seek=68000000",
    "sleep 0.02; git status",
];
const FORGET: &str = "git checkout -q --orphan fresh; git read-tree --empty; git for-each-ref --format='delete %(refname)' | git update-ref --stdin
    git reflog expire --expire=now --all; git gc -q --prune=now";

/// Each path with its mode and its bytes or target.
type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

struct Case {
    rng: Rng,
    root: tempfile::TempDir,
    project: PathBuf,
    script: String,
}

impl Case {
    fn sh(&mut self, script: &str) {
        self.script += &format!("{script}\n");
        let mut sh = std::process::Command::new("sh");
        sh.args(["-c", script])
            .current_dir(&self.project)
            .env("HOME", self.root.path())
            .env("GIT_CONFIG_NOSYSTEM", "1");
        sh.envs(
            ["AUTHOR", "COMMITTER"]
                .iter()
                .flat_map(|who| ["NAME", "EMAIL"].map(|what| (format!("GIT_{who}_{what}"), "t"))),
        );
        // A random command may well fail, and what it leaves is as good a state as any.
        sh.output().unwrap();
    }

    fn pick(&mut self, from: &[&'static str]) -> &'static str {
        from[self.rng.usize(..from.len())]
    }

    fn write(&mut self, name: &str) -> String {
        let ending = if name == "crlf.txt" || self.rng.u8(..5) == 0 { "\\r\\n" } else { "\\n" };
        let text = format!("one{ending}output {}{ending}three\\n", self.rng.u16(..));
        format!("mkdir -p \"$(dirname {name})\"; printf '{text}' > {name}")
    }

    fn change(&mut self) -> String {
        let (name, other, folder, target) =
            (self.pick(NAMES), self.pick(NAMES), self.pick(FOLDERS), self.pick(FOLDERS));
        match self.rng.u8(..13) {
            0..=2 => self.write(name),
            3 => format!("echo {} >> {name}", self.rng.u16(..)),
            4 => format!("rm -f {name}"),
            5 => format!("mv {name} {other}"),
            6 => format!("mv {folder} {target}"),
            7 => format!("chmod {} {name} {folder}", self.pick(&["700", "755", "750"])),
            8 => format!("rm -rf {name}; ln -s {other} {name}"),
            9 => format!("rm -rf {folder}; echo flat > {folder}"),
            10 => format!("rm -f {name}; mkdir -p {name}/empty; echo deep > {name}/in"),
            11 => "git add -A; git commit -qm work".into(),
            _ => self.pick(&["echo >> big", "mv big bigger", "echo > .gitignore", "echo d >> .gitignore"]).into(),
        }
    }

    fn tree(&self) -> Tree {
        let all = walkdir::WalkDir::new(&self.project).into_iter().filter_entry(|entry| entry.file_name() != ".git");
        let read = |entry: walkdir::DirEntry| {
            let content = match entry.file_type() {
                kind if kind.is_symlink() => entry.path().read_link().unwrap().into_os_string().into_encoded_bytes(),
                kind if kind.is_file() && entry.metadata().unwrap().len() > 1_000 => {
                    entry.metadata().unwrap().len().to_string().into_bytes()
                }
                kind if kind.is_file() => std::fs::read(entry.path()).unwrap(),
                _ => Vec::new(),
            };

            (entry.path().to_owned(), (entry.metadata().unwrap().mode(), content))
        };
        all.map(Result::unwrap).map(read).collect()
    }

    /// Carries `plan` out, after attempts that fail or die at a random step. Each of those must leave no trace.
    fn carry_out(&mut self, plan: impl Fn() -> Plan) -> PathBuf {
        let (before, saved) = (self.tree(), self.root.path().join("saved"));
        for attempt in 0.. {
            let (mut steps_left, dies) = (if attempt < 3 { self.rng.i32(0..14) } else { i32::MAX }, self.rng.bool());
            let mut hazard = || {
                steps_left -= 1;
                match steps_left {
                    -1 if dies => resume_unwind(Box::new("killed")),
                    -1 => Err(io::ErrorKind::StorageFull.into()),
                    _ => Ok(()),
                }
            };
            let (plan, folder) = (plan(), saved.join(now().to_string()));
            let outcome = catch_unwind(AssertUnwindSafe(|| plan.carry_out_amid(&folder, &mut hazard)));
            if !matches!(outcome, Ok(Err(_))) {
                recover(&saved);
            }
            if folder.join("done").exists() {
                return folder;
            }
            assert!(attempt < 3, "{outcome:?}");
            assert_same(&self.tree(), &before, "after a failure");
        }
        unreachable!()
    }

    /// Returns whether the undo was carried out, and left nothing.
    fn play(&mut self) -> bool {
        self.sh("git init -qb main");
        let files: Vec<_> = NAMES.iter().map(|name| self.write(name)).collect();
        self.sh(&files.join("\n"));
        let mut some =
            |quirks: &[&str]| quirks.iter().filter(|_| self.rng.u8(..3) == 0).copied().collect::<Vec<_>>().join("\n");
        let (quirks, later) = (some(QUIRKS), some(LATER_QUIRKS));
        self.sh(&format!("{quirks}\nsleep 0.02; git add -A; git commit -qm start\n{later}"));
        let users = self.change();
        self.sh(&users);

        let checkpoints = Checkpoints::new(&self.project, &self.root.path().join("store"));
        let (start, mut spans) = (self.tree(), Vec::new());
        for _ in 0..self.rng.u8(1..3) {
            let before = git::wait(checkpoints.take(&Scope::default())).unwrap();
            let turn: Vec<_> = (0..self.rng.u8(1..5)).map(|_| self.change()).collect();
            self.sh(&format!("# Codex\n{}", turn.join("\n")));
            spans.push(Span::new(&before, &git::wait(checkpoints.take(&Scope::default())).unwrap()));
            git::wait(checkpoints.changes(spans.last().unwrap().clone())).unwrap();
        }
        let codexs = self.tree();
        let users = [self.change(), FORGET.into(), "echo mine > mine.txt".into()];
        let users: Vec<_> = users.into_iter().filter(|_| self.rng.bool()).collect();
        self.sh(&format!("# The user\n{}", users.join("\n")));
        let latest = self.tree();

        let plan = || git::wait(checkpoints.plan_undo(spans.clone())).unwrap();
        let Plan { overlaps, doubts, left, .. } = plan();
        assert_same(&self.tree(), &latest, "after planning");
        if !overlaps.is_empty() {
            assert!(plan().carry_out_amid(&self.root.path().join("refused"), &mut || Ok(())).is_err());
            assert!(
                codexs != latest || !left.is_empty() || !doubts.is_empty(),
                "nothing is in the way of {overlaps:?}"
            );
            assert_same(&self.tree(), &latest, "after a refusal");
            return false;
        }
        let saved = self.carry_out(plan);

        // What was named, or was never watched, is exempt, and so are the folders that hold it.
        let unwatched = spans.iter().flat_map(|span| git::wait(checkpoints.changes(span.clone())).unwrap().unwatched);
        let named: Vec<_> =
            left.into_iter().chain(doubts.iter().map(Doubt::path).map(Path::to_owned)).chain(unwatched).collect();
        let by_user: Vec<_> =
            codexs.keys().chain(latest.keys()).filter(|path| codexs.get(*path) != latest.get(*path)).collect();
        let undone = self.tree();
        for path in start.keys().chain(undone.keys()).chain(latest.keys()) {
            let is_near = |other: &PathBuf| path.starts_with(other) || other.starts_with(path);
            if by_user.contains(&path) && start.get(path) == codexs.get(path) && spans.len() == 1 && !path.is_dir() {
                assert_eq!(undone.get(path), latest.get(path), "the user's {path:?}");
            } else if !named.iter().chain(by_user.iter().copied()).any(|other| is_near(other) && *path != self.project)
            {
                assert_eq!(undone.get(path), start.get(path), "{path:?} after the undo");
            }
        }
        self.carry_out(|| git::wait(checkpoints.plan_redo(&saved)).unwrap());
        assert_same(&self.tree(), &latest, "after the redo");
        named.is_empty()
    }
}

#[track_caller]
fn assert_same(actual: &Tree, expected: &Tree, when: &str) {
    for path in actual.keys().chain(expected.keys()) {
        assert_eq!(actual.get(path), expected.get(path), "{path:?} {when}");
    }
}

#[test]
fn undo_restores_every_byte_or_changes_nothing_and_redo_restores_the_rest() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _inside = runtime.enter();
    let number = |name| std::env::var(name).ok().map(|value| value.parse().unwrap());
    let seeds = number("SEED").map_or(0..number("CASES").unwrap_or(CASES), |seed| seed..seed + 1);
    let mut whole = 0;
    for seed in seeds.clone() {
        let root = tempfile::tempdir().unwrap();
        let project = root.path().canonicalize().unwrap().join("project");
        std::fs::create_dir(&project).unwrap();
        let mut case = Case { rng: Rng::with_seed(seed), root, project, script: String::new() };
        let outcome = catch_unwind(AssertUnwindSafe(|| case.play()));
        whole += u64::from(outcome.unwrap_or_else(|_| panic!("SEED={seed}\n{}", case.script)));
    }
    assert!(whole >= (seeds.end - seeds.start) / 3, "only {whole} cases were undone whole");
}
