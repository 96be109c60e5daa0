//! A task's branch. It shows the task in Git; what is merged comes from the task's checkpoints.
//!
//! A task can rewrite the scripts of the repository's filters, so those run only in the user's own checkout.

use std::collections::HashSet;
use std::path::Path;

use checkpoint::{Git, Scope};

use crate::Error;
use crate::job::Listed;

const START: &str = "Start a task from the uncommitted work and the tasks before it";
const SLUG_WORDS: usize = 5;

/// Such as `nightshift-t3-add-tests-for-the-parser-1a2b`.
pub(crate) fn name(number: u32, title: &str, id: &str) -> String {
    let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| (1..20).contains(&word.len()));
    let slug: String = words.take(SLUG_WORDS).map(|word| format!("{}-", word.to_lowercase())).collect();
    format!("nightshift-t{number}-{slug}{id:.4}")
}

/// Commits all that `worktree` starts with, so that its `git diff` shows the task alone. `users` is their checkout.
pub(crate) async fn begin(
    users: &Git,
    worktree: &Path,
    branch: &str,
    scope: &Scope,
    mut files: Vec<String>,
) -> Result<String, Error> {
    let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all"];
    let status = users.text(&status).await?;
    let is_open = |name: &&str| !users.folder().join(name).ancestors().any(|path| scope.closed.is_match(path));
    let uncommitted = status.split_terminator('\0').filter_map(|line| line.get(3..));
    files.extend(uncommitted.filter(|name| !name.ends_with('/')).filter(is_open).map(str::to_owned));
    let tip = commit(users, worktree, branch, &files, START).await?;

    let own = Git::new(worktree);
    own.run(&["read-tree", "HEAD"], &[]).await?;
    // What is closed has not been copied, and must not look deleted.
    let missing = own.run(&["ls-files", "-z", "--deleted"], &[]).await?;
    if !missing.is_empty() {
        own.run(&["update-index", "--skip-worktree", "-z", "--stdin"], &missing).await?;
    }
    Ok(tip)
}

/// Puts `files` on `branch` as they are in `worktree`, and returns its last commit.
pub(crate) async fn commit(
    users: &Git,
    worktree: &Path,
    branch: &str,
    files: &[String],
    message: &str,
) -> Result<String, Error> {
    let reference = format!("refs/heads/{branch}");
    let parent = users.text(&["rev-parse", "--verify", &reference]).await?;
    if files.is_empty() {
        return Ok(parent);
    }
    let scratch = tempfile::tempdir()?;
    let git = Git::new(worktree)
        .env("GIT_DIR", users.text(&["rev-parse", "--absolute-git-dir"]).await?)
        .env("GIT_WORK_TREE", worktree)
        .env("GIT_INDEX_FILE", scratch.path().join("index"));
    git.run(&["read-tree", &parent], &[]).await?;
    add(users, &git, files).await?;
    let tree = git.text(&["write-tree"]).await?;
    if tree == git.text(&["rev-parse", &format!("{parent}^{{tree}}")]).await? {
        return Ok(parent);
    }
    let git = git.env("GIT_AUTHOR_NAME", "Nightshift").env("GIT_AUTHOR_EMAIL", "nightshift@localhost");
    let git = git.env("GIT_COMMITTER_NAME", "Nightshift").env("GIT_COMMITTER_EMAIL", "nightshift@localhost");
    let tip = git.text(&["commit-tree", "--no-gpg-sign", "-p", &parent, "-m", message, &tree]).await?;
    git.run(&["update-ref", &reference, &tip, &parent], &[]).await?;
    Ok(tip)
}

async fn add(users: &Git, git: &Git, files: &[String]) -> Result<(), Error> {
    let mut filtered = with_filter(git, files).await?;
    filtered.extend(with_filter(users, files).await?);
    let is_plain_file = |name: &str| git.folder().join(name).symlink_metadata().is_ok_and(|found| found.is_file());
    let (filtered, plain): (Vec<_>, Vec<_>) =
        files.iter().cloned().partition(|name| filtered.contains(name) && is_plain_file(name));
    git.run(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &separated(&plain)).await?;
    for name in filtered {
        let file = git.folder().join(&name);
        let blob = users.text(&["hash-object", "-w", "--path", &name, "--", &file.to_string_lossy()]).await?;
        let can_run = std::os::unix::fs::MetadataExt::mode(&file.metadata()?) & 0o100 != 0;
        let mode = if can_run { "100755" } else { "100644" };
        git.run(&["update-index", "--add", "--replace", "--cacheinfo", mode, &blob, &name], &[]).await?;
    }
    Ok(())
}

async fn with_filter(git: &Git, files: &[String]) -> Result<HashSet<String>, Error> {
    let listed = git.run(&["check-attr", "-z", "--stdin", "filter"], &separated(files)).await?;
    let listed = String::from_utf8_lossy(&listed);
    let fields: Vec<_> = listed.split_terminator('\0').collect();
    Ok(fields.chunks_exact(3).filter(|line| line[2] != "unspecified").map(|line| line[0].to_owned()).collect())
}

fn separated(files: &[String]) -> Vec<u8> {
    files.iter().flat_map(|name| name.bytes().chain([0])).collect()
}

/// Whether the branch has been moved by someone else, since the task has ended.
async fn has_moved(users: &Git, listed: &Listed) -> bool {
    let found = users.text(&["rev-parse", "--verify", "--quiet", &format!("refs/heads/{}", listed.branch)]).await;
    found.is_ok_and(|found| listed.tip.as_ref().is_some_and(|tip| *tip != found))
}

pub(crate) async fn refuse_users_commits(users: &Git, listed: &Listed) -> Result<(), Error> {
    if has_moved(users, listed).await {
        let branch = &listed.branch;
        return Err(Error::Refused(format!("{branch} has commits that are not the task's. Rename that branch first.")));
    }
    Ok(())
}

/// One that the user has checked out, or has committed to, is theirs and stays.
pub(crate) async fn delete(users: &Git, listed: &Listed) {
    if has_moved(users, listed).await {
        return;
    }
    if let Err(error) = users.run(&["branch", "--quiet", "-D", &listed.branch], &[]).await {
        tracing::debug!(%error, "a task's branch was not deleted");
    }
}

pub(crate) async fn restore(users: &Git, listed: &Listed) {
    let Some(tip) = &listed.tip else { return };
    if let Err(error) = users.run(&["branch", "--quiet", &listed.branch, tip], &[]).await {
        tracing::info!(%error, "a task's branch was not brought back");
    }
}
