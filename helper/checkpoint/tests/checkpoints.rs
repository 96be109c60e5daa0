//! Checkpoints of real repositories.

use checkpoint::{Checkpoints, Doubt, Error, Scope, Span};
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
    async fn turn(&mut self, script: &str) -> Result<(String, String), Error> {
        let before = self.checkpoints.take(&self.scope).await?;
        self.sh(script);
        Ok((before, self.checkpoints.take(&self.scope).await?))
    }

    async fn changes(&mut self, (before, after): &(String, String)) -> Result<Vec<String>, Error> {
        let changes = self.checkpoints.compare(before, after).await?.changes;
        let name = |path: &std::path::Path| {
            path.strip_prefix(self.checkpoints.project()).unwrap_or(path).display().to_string()
        };
        Ok(changes.iter().map(|change| format!("{} {}", change.kind.name(), name(&change.path))).collect())
    }

    async fn undo(&mut self, (before, after): &(String, String)) -> Result<usize, Error> {
        Ok(self.checkpoints.undo(before, after, &self.scope).await?.len())
    }
}

#[tokio::test]
async fn only_what_changed_in_between_counts_and_the_repository_is_not_written() -> Result<(), Error> {
    let mut project = Project::committed("echo a > a && echo b > b && echo c > c");
    project.sh("echo mine > a && echo staged > s && git add s");
    let repository = "find .git -type f | sort | xargs cksum";
    let untouched = project.sh(repository);
    let turn = project.turn("echo B > b && rm c && mkdir d && echo new > 'd/é x' && chmod +x s").await?;
    assert_eq!(project.changes(&turn).await?, ["modified b", "deleted c", "added d/é x", "modified s"]);
    assert!(project.checkpoints.diff(&turn.0, &turn.1).await?.contains("-b\n+B\n"));

    assert_eq!(project.undo(&turn).await?, 4);
    assert_eq!(project.sh("cat a b c && ls && test ! -x s"), "mine\nb\nc\na\nb\nc\ns\n");
    assert_eq!(project.sh(repository), untouched);
    Ok(())
}

#[tokio::test]
async fn undo_keeps_later_edits_and_refuses_whole_where_they_overlap() -> Result<(), Error> {
    let mut project = Project::committed("printf '1\\r\\n2\\r\\n3\\r\\n4\\r\\n5\\r\\n' > list");
    let turn = project.turn("sed s/1/one/ list > new && cp new list").await?;
    project.sh("sed s/one/uno/ new > list");
    assert!(matches!(project.undo(&turn).await, Err(Error::Overlap(names)) if names == ["list"]));
    assert_eq!(project.sh("ls"), "list\nnew\n");

    project.sh("sed s/5/five/ new > list");
    project.undo(&turn).await?;
    assert_eq!(project.sh("ls && cat list"), "list\n1\r\n2\r\n3\r\n4\r\nfive\r\n");
    Ok(())
}

#[tokio::test]
async fn a_file_that_was_ignored_is_never_undone() -> Result<(), Error> {
    let mut project = Project::committed(
        "printf '.env\\nbuild/\\n' > .gitignore && echo key > .env && mkdir build && echo o > build/o",
    );
    let turn = project.turn("echo > .gitignore").await?;
    assert_eq!(project.changes(&turn).await?, ["modified .gitignore"]);
    project.undo(&turn).await?;
    assert_eq!(project.sh("cat .env build/o"), "key\no\n");
    Ok(())
}

#[tokio::test]
async fn excluded_and_huge_files_are_not_copied() -> Result<(), Error> {
    let mut project = Project::new("git init -q && echo secret > a.pem");
    let pem = globset::Glob::new("**/*.pem").expect("a glob");
    project.scope.excluded = globset::GlobSet::builder().add(pem).build().expect("a glob");
    let turn = project.turn("echo other > a.pem && head -c 68000000 /dev/zero > huge").await?;
    assert_eq!(project.changes(&turn).await?, ["modified a.pem", "added huge"]);
    let vault = rusqlite::Connection::open(project.sh("ls \"$PWD\"/../store/*/*.sqlite").trim())?;
    assert_eq!(vault.query_row("SELECT count(*) FROM copies", [], |row| row.get::<_, i64>(0))?, 0);
    Ok(())
}

#[tokio::test]
async fn guarded_paths_are_watched_outside_git() -> Result<(), Error> {
    let mut project = Project::new("true");
    let turn = project.turn("mkdir .claude && echo {} > .claude/settings.json && echo x > other").await?;
    assert_eq!(project.changes(&turn).await?, ["added .claude/settings.json"]);
    assert!(matches!(project.undo(&turn).await, Err(Error::Untracked(_))));
    Ok(())
}

#[tokio::test]
async fn a_moved_ignored_file_stops_the_undo_and_is_named() -> Result<(), Error> {
    let mut project =
        Project::committed("mkdir web && echo app > web/app.js && echo key > web/.env && echo web/.env > .gitignore");
    let (before, after) = project.turn("mv web frontend").await?;
    let plan = project.checkpoints.plan_undo(vec![Span::new(&before, &after)]).await?;
    let [path, survivor] = ["web/.env", "frontend/.env"].map(|name| project.checkpoints.project().join(name));
    assert_eq!(plan.doubts, [Doubt::Lost { path, survivors: vec![survivor] }]);
    assert!(matches!(project.undo(&(before, after)).await, Err(Error::InDoubt(_))));
    assert_eq!(project.sh("cat frontend/.env"), "key\n");
    Ok(())
}

#[tokio::test]
async fn what_changed_while_codex_was_absent_is_not_its_own() -> Result<(), Error> {
    let project = Project::committed("echo a > a && mkdir d && echo b > d/b");
    let before = project.checkpoints.take(&project.scope).await?;
    project.sh("echo codex > a; sleep 0.05");
    let absence = checkpoint::now()..i64::MAX;
    project.sh("sleep 0.05; echo mine > later; rm d/b");
    let span = Span { before, after: project.checkpoints.take(&project.scope).await?, absences: vec![absence] };
    let plan = project.checkpoints.plan_undo(vec![span]).await?;
    assert_eq!(plan.doubts.len(), 2);
    plan.carry_out(&project.root.path().join("saved")).await?;
    assert_eq!(project.sh("cat a later; ls d"), "a\nmine\n");
    Ok(())
}

#[tokio::test]
async fn a_submodule_and_a_skipped_file_are_watched_and_a_sibling_folder_is_not() -> Result<(), Error> {
    let commit = "git add . && git -c user.name=t -c user.email=t@example.com commit -qm start";
    let whole = Project::committed(&format!(
        "mkdir -p app/sub other && echo a > app/skipped && echo o > other/o && (cd app/sub && git init -q && echo s > s && {commit})"
    ));
    whole.sh("git update-index --skip-worktree app/skipped");
    let checkpoints = Checkpoints::new(&whole.checkpoints.project().join("app"), &whole.root.path().join("store"));
    let mut project = Project { checkpoints, ..whole };
    let turn = project.turn("echo 1 > skipped; echo 2 > sub/s; echo mine > ../other/o").await?;
    assert_eq!(project.changes(&turn).await?, ["modified skipped", "modified sub/s"]);
    assert!(project.checkpoints.diff(&turn.0, &turn.1).await?.contains("+++ b/app/sub/s"));
    project.undo(&turn).await?;
    assert_eq!(project.sh("cat skipped sub/s ../other/o"), "a\ns\nmine\n");
    Ok(())
}

#[tokio::test]
async fn the_store_stays_bounded_and_the_newest_turn_can_be_undone() -> Result<(), Error> {
    let mut project = Project::committed("echo a > a");
    let mut turns = Vec::new();
    for _ in 0..5 {
        turns.push(project.turn("head -c 15000000 /dev/urandom > x; head -c 15000000 /dev/urandom > y").await?);
        project.checkpoints.trim(&turns[turns.len() - 1].0).await?;
    }
    let megabytes: u64 = project.sh("du -sm ../store | cut -f1").trim().parse().expect("a number");
    assert!(megabytes <= 100, "{megabytes} MB");
    assert_eq!(project.undo(&turns[4]).await?, 2);
    assert!(matches!(project.undo(&turns[0]).await, Err(Error::Gone)));
    Ok(())
}
