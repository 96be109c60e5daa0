//! Checkpoints of real repositories.

use checkpoint::{Checkpoints, Error, Scope};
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
    let turn = project.turn("echo other > a.pem && head -c 17000000 /dev/zero > huge").await?;
    assert_eq!(project.changes(&turn).await?, ["added huge"]);
    assert_eq!(
        project.sh("find ../store -path '*/objects/??/*' ! -path '*/4b/*'"),
        "",
        "only the empty tree is stored"
    );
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
