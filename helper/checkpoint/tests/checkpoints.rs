//! Checkpoints of real repositories.

use checkpoint::{Audience, Checkpoints, Doubt, Error, Left, Plan, Scope, Span};
use tempfile::TempDir;

struct Project {
    root: TempDir,
    checkpoints: Checkpoints,
    scope: Scope,
}

impl Project {
    fn new(setup: &str) -> Self {
        let root = tempfile::tempdir().expect("a temporary folder");
        let folder = root.path().canonicalize().expect("it exists").join("it's a café");
        std::fs::create_dir(&folder).expect("a new folder");
        let scope = Scope { guarded: vec![folder.join(".claude")], ..Scope::default() };
        let project = Self { checkpoints: Checkpoints::new(&folder, &root.path().join("store")), root, scope };
        project.sh(setup);
        project
    }

    fn committed(files: &str) -> Self {
        Self::new(&format!(
            "git init -q && {files} && git add . && git -c user.name=t -c user.email=t@example.com commit -qm start"
        ))
    }

    fn sh(&self, script: &str) -> String {
        let mut sh = std::process::Command::new("sh");
        let output =
            sh.args(["-ec", script]).current_dir(self.checkpoints.project()).env("HOME", self.root.path()).output();
        let output = output.expect("sh runs");
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Runs `script` between two checkpoints.
    async fn turn(&self, script: &str) -> Result<Span, Error> {
        let before = self.checkpoints.take(&self.scope).await?;
        self.sh(script);
        Ok(Span::new(before.id(), self.checkpoints.take(&self.scope).await?.id()))
    }

    async fn changes(&self, turn: &Span) -> Result<Vec<String>, Error> {
        let changes = self.checkpoints.changes(turn.clone()).await?.changes;
        let name = |path: &std::path::Path| {
            path.strip_prefix(self.checkpoints.project()).unwrap_or(path).display().to_string()
        };
        Ok(changes.iter().map(|change| format!("{} {}", change.kind.name(), name(&change.path))).collect())
    }

    async fn diff(&self, turn: &Span, audience: Audience) -> Result<String, Error> {
        self.checkpoints.diff(turn.clone(), audience).await
    }

    async fn plan(&self, turn: &Span) -> Result<Plan, Error> {
        self.checkpoints.plan_undo(vec![turn.clone().into()]).await
    }

    /// Undoes `turn`, which must need no question. Returns how many files that has changed.
    async fn undo(&self, turn: &Span) -> Result<usize, Error> {
        let plan = self.plan(turn).await?;
        assert_eq!(plan.doubts, []);
        let files = plan.files().count();
        plan.carry_out(&self.root.path().join(format!("saved-{}", checkpoint::now()))).await.map(|()| files)
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.checkpoints.project().join(name)
    }

    fn megabytes_stored(&self) -> u64 {
        self.sh("du -sm ../store | cut -f1").trim().parse().expect("a number")
    }
}

const COMMIT: &str = "git add . && git -c user.name=t -c user.email=t@example.com commit -qm work";

#[tokio::test]
async fn only_what_changed_in_between_counts_and_the_repository_is_not_written() -> Result<(), Error> {
    let project = Project::committed("echo a > a && echo b > b && echo c > c");
    project.sh("echo mine > a && echo staged > s && git add s");
    let repository = "find .git -type f | sort | xargs cksum";
    let untouched = project.sh(repository);
    let turn = project.turn("echo B > b && rm c && mkdir d && echo new > 'd/é x' && chmod +x s").await?;
    assert_eq!(project.changes(&turn).await?, ["modified b", "deleted c", "added d/é x", "modified s"]);
    assert!(project.diff(&turn, Audience::User).await?.contains("-b\n+B\n"));

    assert_eq!(project.undo(&turn).await?, 4);
    assert_eq!(project.sh("cat a b c && ls && test ! -x s"), "mine\nb\nc\na\nb\nc\ns\n");
    assert_eq!(project.sh(repository), untouched);
    Ok(())
}

#[tokio::test]
async fn undo_keeps_later_edits_and_refuses_whole_where_they_overlap() -> Result<(), Error> {
    let project = Project::committed("printf '1\\r\\n2\\r\\n3\\r\\n4\\r\\n5\\r\\n' > list");
    let turn = project.turn("sed s/1/one/ list > new && cp new list").await?;
    project.sh("sed s/one/uno/ new > list");
    assert!(matches!(project.undo(&turn).await, Err(Error::Overlap(names)) if names[0].ends_with("/list")));
    assert_eq!(project.sh("ls"), "list\nnew\n");

    project.sh("sed s/5/five/ new > list");
    project.undo(&turn).await?;
    assert_eq!(project.sh("ls && cat list"), "list\n1\r\n2\r\n3\r\n4\r\nfive\r\n");
    Ok(())
}

#[tokio::test]
async fn a_file_that_is_merely_no_longer_ignored_has_not_changed() -> Result<(), Error> {
    let project = Project::committed(
        "printf '.env\\nbuild/\\n' > .gitignore && echo key > .env && mkdir build && echo o > build/o",
    );
    let turn = project.turn("echo > .gitignore").await?;
    assert_eq!(project.changes(&turn).await?, ["modified .gitignore"]);
    project.undo(&turn).await?;
    assert_eq!(project.sh("cat .env build/o"), "key\no\n");
    Ok(())
}

#[tokio::test]
async fn closed_ignored_and_huge_files_come_back_and_are_shown_only_to_those_who_may_see_them() -> Result<(), Error> {
    let mut project = Project::committed("echo .env > .gitignore && echo plain > a");
    project.sh("echo closed > a.pem && echo ignored > .env && head -c 68000000 /dev/zero > huge");
    let pem = globset::Glob::new("**/*.pem").expect("a glob");
    project.scope.closed = globset::GlobSet::builder().add(pem).build().expect("a glob");
    let turn = project.turn("rm .gitignore; for file in a a.pem .env huge; do echo new > $file; done").await?;
    for (audience, shown) in
        [(Audience::User, "-ignored -plain"), (Audience::Claude, "-plain"), (Audience::Outsider, "-plain")]
    {
        let diff = project.diff(&turn, audience).await?;
        let seen: Vec<_> =
            ["-closed", "-ignored", "-plain", "huge"].into_iter().filter(|it| diff.contains(it)).collect();
        assert_eq!(seen.join(" "), shown, "{audience:?}");
    }
    project.undo(&turn).await?;
    assert_eq!(project.sh("cat a.pem .env; wc -c < huge | tr -d ' '"), "closed\nignored\n68000000\n");
    Ok(())
}

#[tokio::test]
async fn a_folder_with_no_git_is_kept_like_any_other_and_shown_to_no_outsider() -> Result<(), Error> {
    let project = Project::new("echo key > .env");
    let turn = project.turn("mkdir .claude && echo {} > .claude/settings.json && rm .env").await?;
    assert_eq!(project.changes(&turn).await?, ["added .claude/settings.json", "deleted .env"]);
    assert!(project.diff(&turn, Audience::User).await?.contains("--- a/.env"));
    assert_eq!(project.diff(&turn, Audience::Outsider).await?, "");
    project.undo(&turn).await?;
    assert_eq!(project.sh("ls -A; cat .env"), ".env\nkey\n");
    Ok(())
}

#[tokio::test]
async fn what_tools_make_gets_no_copy_and_is_no_work_but_a_name_alone_is_not_enough() -> Result<(), Error> {
    let project = Project::committed(
        "touch Cargo.toml package.json; printf 'dist\\nbuild\\n*.pyc\\n' > .gitignore
        mkdir -p old/node_modules; echo vendored > old/node_modules/a",
    );
    let made = "node_modules target dist .venv/lib cache";
    let users = "docs/build photos/target old/node_modules";
    project.sh(&format!(
        "for folder in {made} {users}; do mkdir -p $folder; echo 1 > $folder/b; done; touch .venv/pyvenv.cfg cache/CACHEDIR.TAG"
    ));
    let turn = project
        .turn(&format!("for folder in {made} {users}; do echo 2 > $folder/b; done; touch a.pyc; rm -r target"))
        .await?;
    assert_eq!(
        project.changes(&turn).await?,
        ["modified docs/build/b", "modified old/node_modules/b", "modified photos/target/b"]
    );
    assert_eq!(project.plan(&turn).await?.left, [(project.path("target"), Left::Cleared)].into());

    project.turn("touch docs/CACHEDIR.TAG").await?;
    project.undo(&project.turn("rm -r docs").await?).await?;
    assert_eq!(project.sh("cat docs/build/b"), "2\n");
    Ok(())
}

#[tokio::test]
async fn past_the_budget_the_heaviest_file_is_named_and_a_move_of_it_is_still_undone() -> Result<(), Error> {
    let project =
        Project::new("mkdir data; echo small > data/notes; dd if=/dev/null of=data/dump bs=1 seek=3000000000 2>&1");
    let kept = project.checkpoints.take(&project.scope).await?;
    assert_eq!(kept.unkept(), [project.path("data/dump")]);
    assert!(
        kept.at_risk_from(&project.path("data")).is_some() && kept.at_risk_from(&project.path("data/notes")).is_none()
    );
    let inode = project.sh("ls -i data/dump");
    project.undo(&project.turn("mv data moved").await?).await?;
    assert_eq!(project.sh("ls; ls -i data/dump"), format!("data\n{inode}"));

    let lost = Doubt::Lost { path: project.path("data/dump"), survivors: Vec::new() };
    assert_eq!(project.plan(&project.turn("rm data/dump").await?).await?.doubts, [lost]);
    Ok(())
}

#[tokio::test]
async fn the_home_folder_is_too_wide_and_only_its_guarded_files_are_watched() -> Result<(), Error> {
    let mut project = Project::new("echo mine > notes");
    project.scope.home = Some(project.checkpoints.project().to_owned());
    assert!(project.checkpoints.take(&project.scope).await?.is_too_wide());
    let turn = project.turn("mkdir .claude && echo {} > .claude/settings.json && echo x > other").await?;
    assert_eq!(project.changes(&turn).await?, ["added .claude/settings.json"]);
    assert!(matches!(project.plan(&turn).await, Err(Error::Untracked(_))));
    Ok(())
}

#[tokio::test]
async fn another_agents_checkout_is_at_risk_only_from_a_path_that_names_it() -> Result<(), Error> {
    let project = Project::new("mkdir -p .claude/worktrees/other");
    let kept = project.checkpoints.take(&project.scope).await?;
    for (path, is_at_risk) in
        [("", false), ("src", false), (".claude/worktrees", true), (".claude/worktrees/other/a", true)]
    {
        assert_eq!(kept.at_risk_from(&project.path(path)).is_some(), is_at_risk, "{path}");
    }
    assert!(kept.unkept().is_empty());
    Ok(())
}

#[tokio::test]
async fn files_that_come_and_go_during_a_checkpoint_are_not_taken_for_unkept() -> Result<(), Error> {
    let project = Project::new("true");
    let churn = "for n in $(seq 150); do mkdir d; for m in $(seq 20); do echo $n > d/$n-$m; done; rm -r d; done";
    let mut churning = std::process::Command::new("sh").args(["-c", churn]).current_dir(project.path("")).spawn()?;
    let mut unkept = Vec::new();
    while churning.try_wait()?.is_none() {
        unkept.extend_from_slice(project.checkpoints.take(&project.scope).await?.unkept());
    }
    assert!(unkept.is_empty(), "{unkept:?}");
    Ok(())
}

#[tokio::test]
async fn a_folder_that_joins_the_chat_is_no_change() -> Result<(), Error> {
    let mut project = Project::new("mkdir ../more; echo mine > ../more/a");
    let before = project.checkpoints.take(&project.scope).await?;
    project.scope.folders.push(project.path("../more").canonicalize()?);
    let turn = Span::new(before.id(), &project.turn("echo new > ../more/a").await?.after);
    project.undo(&turn).await?;
    assert_eq!(project.sh("cat ../more/a"), "mine\n");
    Ok(())
}

#[tokio::test]
async fn a_nested_repository_is_taken_back_whole_unless_it_has_been_used_since() -> Result<(), Error> {
    let project = Project::new(&format!("git init -q lib; cd lib; echo 1 > a; {COMMIT}; git branch side"));
    let state = "cd lib; git fsck --no-dangling 2>&1; git for-each-ref; git status --short";
    let start = project.sh(state);
    assert_eq!(project.changes(&project.turn("touch lib/a; git -C lib status").await?).await?, [""; 0]);
    for harm in
        ["rm -rf lib", "cd lib; git branch -qD side; echo 2 > a; git add a; git gc -q --prune=now; echo x > .git/HEAD"]
    {
        project.undo(&project.turn(harm).await?).await?;
        assert_eq!(project.sh(state), start, "{harm}");
    }

    let turn = project.turn(&format!("cd lib; git branch -qD side; echo 2 > b; {COMMIT}")).await?;
    assert_eq!(project.changes(&turn).await?, ["modified lib/.git", "added lib/b"]);
    project.sh(&format!("cd lib; echo mine > c; {COMMIT}"));
    project.undo(&turn).await?;
    assert_eq!(project.sh("cd lib; git fsck 2>&1; git rev-list --count HEAD; git rev-list --count side"), "3\n1\n");
    Ok(())
}

#[tokio::test]
async fn the_projects_own_repository_comes_back_with_what_only_it_held() -> Result<(), Error> {
    let project = Project::committed("echo a > a; sleep 0.02");
    let turn = project.turn(&format!("echo b > b; {COMMIT}")).await?;
    assert_eq!(project.changes(&turn).await?, ["added b"]);
    let with_two_names = || project.sh("find .git -type f -links +1 ! -path '.git/objects/??/*'");
    assert_eq!(with_two_names(), "");
    project.turn("sleep 0.05; echo '# Written in place' >> .git/info/exclude").await?;
    let log = project.sh("git log; git reflog; cat .git/info/exclude");
    project.undo(&project.turn("rm -rf .git a").await?).await?;
    let state = project.sh("git fsck 2>&1; git status --short; git log; git reflog; cat .git/info/exclude a");
    assert_eq!(state, log + "a\n");
    assert_eq!(with_two_names(), "");
    Ok(())
}

#[tokio::test]
async fn an_ignored_file_that_something_else_writes_too_is_left_until_it_is_named() -> Result<(), Error> {
    let project = Project::committed("echo 'dev.db*' > .gitignore; printf 'old\\0' > dev.db");
    let turn = project.turn("printf 'new\\0' > dev.db; touch b").await?;
    project.sh("sleep 0.05; echo later > dev.db-wal");
    assert_eq!(project.undo(&turn).await?, 1);
    assert_eq!(project.sh("cat dev.db"), "new\0");

    let plan =
        project.checkpoints.plan_undo(vec![checkpoint::Extent { only: vec!["dev.db".into()], ..turn.into() }]).await?;
    assert_eq!(plan.doubts, [Doubt::Overwrites { path: project.path("dev.db") }]);
    plan.carry_out(&project.root.path().join("saved")).await?;
    assert_eq!(project.sh("cat dev.db*"), "old\0");
    Ok(())
}

#[tokio::test]
async fn a_checkpoint_says_which_files_are_no_longer_as_it_found_them() -> Result<(), Error> {
    let project = Project::committed("echo .env > .gitignore; echo a > a; echo 1 > .env");
    let checked = project.turn("echo b > a").await?.after;
    project.turn("echo c > a; mkdir node_modules").await?;
    project.sh("echo b > a; echo 2 > .env");
    assert_eq!(project.checkpoints.changed_since(&checked, &project.scope).await?, [project.path(".env")]);
    Ok(())
}

#[tokio::test]
async fn the_store_grows_with_what_changed_and_a_resting_chat_keeps_only_what_undo_needs() -> Result<(), Error> {
    let project = Project::new("head -c 8000000 /dev/urandom > log; head -c 20000000 /dev/urandom > data");
    let start = project.sh("cksum log data");
    let mut turns = Vec::new();
    for _ in 0..20 {
        turns.push(project.turn("echo line >> log").await?);
    }
    assert!(project.megabytes_stored() <= 33, "{} MB", project.megabytes_stored());
    checkpoint::thin_out(&project.root.path().join("store"))?;
    assert!(project.megabytes_stored() <= 13, "{} MB", project.megabytes_stored());
    project.undo(&Span::new(&turns[0].before, &project.turn("rm data").await?.after)).await?;
    assert_eq!(project.sh("cksum log data"), start);
    Ok(())
}

#[tokio::test]
async fn what_changed_while_codex_was_absent_is_not_its_own() -> Result<(), Error> {
    let project = Project::committed("echo a > a && mkdir d && echo b > d/b");
    let before = project.checkpoints.take(&project.scope).await?;
    project.sh("echo codex > a; sleep 0.05");
    let absence = checkpoint::now()..i64::MAX;
    project.sh("sleep 0.05; echo mine > later; rm d/b");
    let span = Span {
        absences: vec![absence],
        ..Span::new(before.id(), project.checkpoints.take(&project.scope).await?.id())
    };
    let plan = project.plan(&span).await?;
    assert_eq!(plan.doubts.len(), 2);
    plan.carry_out(&project.root.path().join("saved")).await?;
    assert_eq!(project.sh("cat a later; ls d"), "a\nmine\n");
    Ok(())
}

#[tokio::test]
async fn a_submodule_and_a_skipped_file_are_watched_and_a_sibling_folder_is_not() -> Result<(), Error> {
    let whole = Project::committed(&format!(
        "mkdir -p app/sub other && echo a > app/skipped && echo o > other/o && (cd app/sub && git init -q && echo s > s && {COMMIT})"
    ));
    whole.sh("git update-index --skip-worktree app/skipped");
    let checkpoints = Checkpoints::new(&whole.checkpoints.project().join("app"), &whole.root.path().join("store"));
    let project = Project { checkpoints, ..whole };
    let turn = project.turn("echo 1 > skipped; echo 2 > sub/s; echo mine > ../other/o").await?;
    assert_eq!(project.changes(&turn).await?, ["modified skipped", "modified sub/s"]);
    assert!(project.diff(&turn, Audience::User).await?.contains("+++ b/app/sub/s"));
    project.undo(&turn).await?;
    assert_eq!(project.sh("cat skipped sub/s ../other/o"), "a\ns\nmine\n");
    Ok(())
}

#[tokio::test]
async fn the_store_stays_bounded_and_the_newest_turn_can_be_undone() -> Result<(), Error> {
    let project = Project::committed("echo a > a");
    let mut turns = Vec::new();
    for _ in 0..5 {
        turns.push(project.turn("head -c 15000000 /dev/urandom > x; head -c 15000000 /dev/urandom > y").await?);
        project.checkpoints.trim(&turns[turns.len() - 1].before).await?;
    }
    assert!(project.megabytes_stored() <= 130, "{} MB", project.megabytes_stored());
    assert_eq!(project.undo(&turns[4]).await?, 2);
    assert!(matches!(project.undo(&turns[0]).await, Err(Error::Gone)));
    Ok(())
}
