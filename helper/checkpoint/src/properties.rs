//! Random trees, random harm by a stand-in and the user, full disks, cut files and crashes.
//!
//! Every file that is not rebuildable is untouched or comes back by undo, and a redo restores the rest. `SEED=n` repeats
//! one case, and `CASES=n` plays more.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::access::{self, Unlocked};
use crate::entry::Id;
use crate::{Checkpoints, Doubt, Error, Extent, Kept, Left, Plan, Scope, Span, git, now, recover, vault};

const CASES: u64 = 80;
/// The id of `nobody`.
const NOT_ROOT: u32 = 65_534;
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
    "data/dev.db",
    "../more/m.txt",
    "node_modules/p/index.js",
    "'é [1]*\"'",
    "./-rf",
    "\"$(printf 'new\\nline')\"",
    // APFS refuses a name that is not UTF-8.
    #[cfg(target_os = "linux")]
    "\"$(printf 'x\\377')\"",
];
const FOLDERS: &[&str] = &["d", "d/f", "web", "frontend", "sub", "build", "a.txt", "data"];
const QUIRKS: &[&str] = &[
    "echo '* text=auto' >> .gitattributes",
    "git config core.autocrlf true",
    "echo '*.nb filter=strip' >> .gitattributes; git config filter.strip.clean 'sed /output/d'",
    "echo '*.rot filter=rot' >> .gitattributes; git config filter.rot.clean 'tr a-y b-z'; git config filter.rot.smudge false",
    "git config core.fileMode false",
    "printf 'web/.env\\nbuild/\\ndata\\n*.log\\n' >> .gitignore",
    "git -C sub init -q; git -C sub add .; git -C sub commit -qm nested",
];
const LATER_QUIRKS: &[&str] = &[
    "git update-index --skip-worktree a.txt",
    "git update-index --assume-unchanged d/e.txt",
    "git checkout -qb other; git rm -qf web/app.js; git commit -qm gone; git checkout -q -; echo more >> web/app.js; git commit -qam more; git merge other",
    "chmod 600 a.txt b.nb; chmod 700 d",
    "echo staged >> a.txt; git add a.txt",
    "seq 150000 > big",
    // It is past the budget.
    "dd if=/dev/null of=d/huge bs=1 seek=9000000",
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
    scope: Scope,
    checkpoints: Checkpoints,
    is_damaged: bool,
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
        let name = self.pick(NAMES);
        let other = self.pick(NAMES);
        let folder = self.pick(FOLDERS);
        let target = self.pick(FOLDERS);
        match self.rng.u8(..17) {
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
            12 => format!("chmod {} {}", self.pick(&["000", "500", "-R a-w"]), self.pick(&[name, folder])),
            13 => self
                .pick(&["git clean -ffdxq", "git reset -q --hard", "git stash -q --all", "rm -rf ./* ../more/*"])
                .into(),
            14 => {
                self.pick(&["rm -rf sub", "rm -rf sub/.git", "rm -rf sub/.git/objects; echo x > sub/.git/HEAD"]).into()
            }
            15 => format!(": > {name}; touch {folder}/CACHEDIR.TAG"),
            _ => self.pick(&["echo >> big", "mv big bigger", "echo > .gitignore", "echo d >> .gitignore"]).into(),
        }
    }

    /// Leaves out what is rebuildable, and the project's own repository.
    fn tree(&self) -> Tree {
        let mut tree = Tree::new();
        let mut unlocked = Unlocked::default();
        let mut paths = vec![self.project.clone(), self.project.with_file_name("more")];
        while let Some(path) = paths.pop() {
            let found = path.symlink_metadata().unwrap();
            let mut content = Vec::new();
            if found.is_dir() {
                unlocked.list(&path);
                let inside = path.read_dir().unwrap().map(|entry| entry.unwrap().path());
                paths.extend(
                    inside.filter(|path| *path != self.project.join(".git") && !path.ends_with("node_modules")),
                );
            } else if found.is_symlink() {
                content = path.read_link().unwrap().into_os_string().into_encoded_bytes();
            } else if found.len() > crate::BUDGET {
                content = found.ino().to_string().into_bytes();
            } else if found.len() > 1_000 {
                content = Id::of_file(&path).unwrap().unwrap().hex().into_bytes();
            } else {
                io::Read::read_to_end(&mut access::open(&path).unwrap(), &mut content).unwrap();
            }
            tree.insert(path, (found.mode(), content));
        }
        tree
    }

    /// Takes a checkpoint, at times after one that has met a full disk. That one must have failed or be whole.
    fn take(&mut self) -> Kept {
        if self.rng.u8(..4) == 0 {
            self.script += "# The disk is full\n";
            vault::fill_disk(self.checkpoints.store(), true);
            let taken = git::wait(self.checkpoints.take(&self.scope));
            vault::fill_disk(self.checkpoints.store(), false);
            if let Ok(kept) = taken {
                return kept;
            }
        }
        git::wait(self.checkpoints.take(&self.scope)).unwrap()
    }

    /// Leaves the vault as a power cut or a failing disk might.
    fn damage(&mut self) {
        let file = vault::file(self.checkpoints.store());
        let mut bytes = std::fs::read(&file).unwrap();
        let at = self.rng.usize(..bytes.len());
        let is_cut = self.rng.bool();
        if is_cut {
            bytes.truncate(at);
        } else {
            for byte in bytes[at..].iter_mut().take(2_000) {
                *byte = 0;
            }
        }
        std::fs::write(file, bytes).unwrap();
        self.script += &format!("# The vault is damaged at byte {at}. Cut: {is_cut}\n");
    }

    /// One action of the stand-in's. As in the sandbox, it cannot write what has no copy.
    fn act(&mut self, kept: &Kept) {
        let action = self.change();
        let is_harmless = ["mv ", "echo ", "mkdir ", "git add"].iter().any(|start| action.starts_with(start));
        if kept.unkept().is_empty() || (is_harmless && !action.contains("a.txt")) {
            self.sh(&format!("# Codex\n{action}"));
        }
    }

    /// Carries `plan` out, after attempts that fail or die at a random step. Each of those must leave no trace.
    fn carry_out(&mut self, plan: impl Fn() -> Plan) -> PathBuf {
        let before = self.tree();
        let saved = self.root.path().join("saved");
        for attempt in 0.. {
            let mut steps_left = if attempt < 3 { self.rng.i32(0..14) } else { i32::MAX };
            let dies = self.rng.bool();
            let mut hazard = || {
                steps_left -= 1;
                match steps_left {
                    -1 if dies => resume_unwind(Box::new("killed")),
                    -1 => Err(io::ErrorKind::StorageFull.into()),
                    _ => Ok(()),
                }
            };
            let plan = plan();
            let folder = saved.join(now().to_string());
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
    #[expect(clippy::too_many_lines, reason = "one arm for each kind of event")]
    fn play(&mut self) -> bool {
        let has_git = self.rng.u8(..4) > 0;
        self.sh(if has_git { "git init -qb main" } else { "" });
        let files: Vec<_> = NAMES.iter().map(|name| self.write(name)).collect();
        self.sh(&files.join("\n"));
        let mut some =
            |quirks: &[&str]| quirks.iter().filter(|_| self.rng.u8(..3) == 0).copied().collect::<Vec<_>>().join("\n");
        let quirks = some(QUIRKS);
        let later = some(LATER_QUIRKS);
        self.sh(&format!("{quirks}\nsleep 0.02; git add -A; git commit -qm start\n{later}"));
        let users = self.change();
        self.sh(&users);

        let checkpoints = self.checkpoints.clone();
        // Whatever has happened to the checkpoints before, later work has its undo.
        if self.rng.u8(..4) == 0 {
            self.take();
            self.damage();
        }
        let start = self.tree();
        let mut spans = Vec::<Extent>::new();
        for _ in 0..self.rng.u8(1..3) {
            let before = self.take();
            let mut kept = before.clone();
            for _ in 0..self.rng.u8(1..5) {
                self.act(&kept);
                kept = self.take();
            }
            spans.push(Span::new(before.id(), kept.id()).into());
            git::wait(checkpoints.changes(spans.last().unwrap().clone())).unwrap();
        }
        if self.rng.u8(..6) == 0 {
            self.damage();
            self.is_damaged = true;
        }
        let codexs = self.tree();
        let users = [self.change(), FORGET.into(), "echo mine > mine.txt".into()];
        let users: Vec<_> = users.into_iter().filter(|_| self.rng.bool()).collect();
        self.sh(&format!("# The user\n{}", users.join("\n")));
        let latest = self.tree();

        let planned = git::wait(checkpoints.plan_undo(spans.clone()));
        assert_same(&self.tree(), &latest, "after planning");
        let Plan { overlaps, doubts, mut left, .. } = match planned {
            Err(Error::Gone) if self.is_damaged => return false,
            planned => planned.unwrap(),
        };
        left.retain(|_, why| *why != Left::Cleared);
        let is_incomplete = doubts.iter().any(|doubt| matches!(doubt, Doubt::Incomplete { .. }));
        // Undisturbed work is taken back with no question, and nothing of it is left.
        if codexs == latest && !is_incomplete {
            let is_stray = |doubt: &Doubt| {
                matches!(doubt, Doubt::Stray { .. }) && self.script.contains("node_modules/p/index.js ")
            };
            assert!(doubts.iter().all(is_stray) && left.is_empty(), "{doubts:?} {left:?}");
        }
        assert!(self.is_damaged || !is_incomplete);
        let plan = || git::wait(checkpoints.plan_undo(spans.clone())).unwrap();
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

        // What the user was told of is exempt, and so are the folders that hold it.
        let named: Vec<_> = left.into_keys().chain(doubts.iter().map(Doubt::path).map(Path::to_owned)).collect();
        let by_user: Vec<_> =
            codexs.keys().chain(latest.keys()).filter(|path| codexs.get(*path) != latest.get(*path)).collect();
        let undone = self.tree();
        for path in start.keys().chain(undone.keys()).chain(latest.keys()).filter(|_| !is_incomplete) {
            if !start.contains_key(path) && is_harmless_extra(path, &start) {
                continue;
            }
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

/// New objects stay in a repository that was there before, and a new folder stays around what is rebuildable.
fn is_harmless_extra(path: &Path, start: &Tree) -> bool {
    let is_old_store = |folder: &Path| folder.ends_with(".git/objects") && start.contains_key(folder);
    path.ancestors().any(is_old_store)
        || path.ancestors().any(|folder| !start.contains_key(folder) && folder.join("CACHEDIR.TAG").exists())
}

#[track_caller]
fn assert_same(actual: &Tree, expected: &Tree, when: &str) {
    for path in actual.keys().chain(expected.keys()) {
        assert_eq!(actual.get(path), expected.get(path), "{path:?} {when}");
    }
}

#[test]
fn every_file_is_untouched_or_comes_back_and_redo_restores_the_rest() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _inside = runtime.enter();
    let number = |name| std::env::var(name).ok().map(|value| value.parse().unwrap());
    let seeds = number("SEED").map_or(0..number("CASES").unwrap_or(CASES), |seed| seed..seed + 1);
    let mut whole = 0;
    for seed in seeds.clone() {
        let root = tempfile::tempdir().unwrap();
        let project = root.path().canonicalize().unwrap().join("project");
        std::fs::create_dir(&project).unwrap();
        std::fs::create_dir(project.with_file_name("more")).unwrap();
        let scope = Scope { folders: vec![project.with_file_name("more")], ..Scope::default() };
        let checkpoints = Checkpoints::new(&project, &root.path().join("store"));
        let rng = Rng::with_seed(seed);
        let mut case = Case { rng, root, project, script: String::new(), scope, checkpoints, is_damaged: false };
        let outcome = catch_unwind(AssertUnwindSafe(|| case.play()));
        case.sh("chmod -R u+rwX ..");
        whole += u64::from(outcome.unwrap_or_else(|_| panic!("SEED={seed}\n{}", case.script)));
    }
    assert!(whole >= (seeds.end - seeds.start) / 3, "only {whole} cases were undone whole");
}

/// Modes do not bind root. So where the tests run as root, the one above is run again as `nobody`.
#[test]
fn the_same_holds_for_a_user_who_is_not_root() {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let program = folder.path().join("tests");
    // A file that this process had open for writing could not be run while another test starts a child.
    assert!(
        std::process::Command::new("cp")
            .arg(std::env::current_exe().unwrap())
            .arg(&program)
            .status()
            .unwrap()
            .success()
    );
    let mut tests = std::process::Command::new(&program);
    tests
        .arg("every_file_is_untouched")
        .current_dir(folder.path())
        .env("HOME", folder.path())
        .env("TMPDIR", folder.path());
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(folder.path(), Some(NOT_ROOT), Some(NOT_ROOT)).unwrap();
        tests.uid(NOT_ROOT).gid(NOT_ROOT);
    }
    let output = tests.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
}
