//! Whether what a Git command would destroy is the user's. What cannot be found out counts as theirs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use checkpoint::Git;
use handoff::text::{line, list_up_to};
use ladder::commits::{self, Stake};
use record::{OwnEdits, Record};
use sandbox::{checkout_around, relative, resolved};
use shell::Script;

const STATUS: &[&str] = &["status", "--porcelain", "--untracked-files=no", "--ignore-submodules"];
const SHOWN: usize = 5;
/// Each takes up to two runs of Git.
const MAX_FILES: usize = 200;

pub(super) struct Appraiser<'a> {
    pub record: &'a Record,
    pub project: &'a Path,
}

impl Appraiser<'_> {
    /// Names the first thing of the user's that `script` would destroy, if it is run in `folder`.
    pub(super) async fn users_stake(&self, script: &Script, folder: &Path) -> Option<String> {
        for (folders, stake) in commits::stakes(script)? {
            let Some(git) = self.git_in(&folders.iter().fold(folder.to_owned(), |so_far, next| so_far.join(next)))
            else {
                return Some("work in another repository than the project's".to_owned());
            };
            let found = match stake {
                Stake::LastCommit => self.among_commits(&git, &["--max-count=1", "HEAD"]).await,
                Stake::CommitsAfter(revision) => self.after(&git, &revision).await,
                Stake::Edits(paths) => self.among_edits(&git, &paths).await,
                Stake::Stash { is_after_push } => self.in_stash(&git, is_after_push).await,
            };
            match found {
                Ok(None) => {}
                Ok(Some(what)) => return Some(what),
                Err(error) => {
                    return Some(format!("work whose owner is not known ({})", line(&error.to_string(), 200)));
                }
            }
        }
        None
    }

    /// Only the project's own repository has settings that no command can have written, and Git obeys those here.
    fn git_in(&self, folder: &Path) -> Option<Git> {
        let top_of = |folder: &Path| checkout_around(&resolved(folder)).map(Path::to_owned);
        let top = top_of(folder).filter(|top| top_of(self.project).as_ref() == Some(top))?;
        let git = Git::new(folder).env("GIT_DIR", top.join(".git")).env("GIT_WORK_TREE", &top);
        Some(git.env("GIT_LITERAL_PATHSPECS", "0").env("GIT_OPTIONAL_LOCKS", "0"))
    }

    async fn after(&self, git: &Git, revision: &str) -> anyhow::Result<Option<String>> {
        let names_file = git.folder().join(revision).symlink_metadata().is_ok();
        if names_file
            && git.text(&["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")]).await.is_err()
        {
            return Ok(None);
        }
        self.among_commits(git, &["HEAD", &format!("^{revision}")]).await
    }

    async fn among_commits(&self, git: &Git, range: &[&str]) -> anyhow::Result<Option<String>> {
        let commits = git.text(&[&["rev-list"], range, &["--"]].concat()).await?;
        let unpushed = git.text(&[&["rev-list"], range, &["--not", "--remotes", "--"]].concat()).await?;
        let own = self.record.own_commits().await;
        let is_own = |commit: &&str| unpushed.contains(commit) && own.iter().any(|start| commit.starts_with(start));
        let others = commits.lines().find(|commit| !is_own(commit));
        Ok(others.map(|commit| format!("the commit {commit:.7}, which is not yours or has been pushed")))
    }

    async fn among_edits(&self, git: &Git, paths: &[String]) -> anyhow::Result<Option<String>> {
        let mut arguments = [STATUS, &["-z", "--no-renames", "--"]].concat();
        arguments.extend(paths.iter().map(String::as_str));
        let listing = String::from_utf8(git.run(&arguments, b"").await?)?;
        let names: Vec<_> = listing.split_terminator('\0').filter_map(|entry| entry.get("XY ".len()..)).collect();
        if names.is_empty() {
            return Ok(None);
        }
        anyhow::ensure!(names.len() <= MAX_FILES, "more than {MAX_FILES} files have edits");
        let top = Git::new(&PathBuf::from(git.text(&["rev-parse", "--show-toplevel"]).await?));
        let own =
            self.record.own_edits(self.project, names.iter().map(|name| top.folder().join(name)).collect()).await?;
        let mut others = Vec::new();
        for name in names {
            if !is_all_own(&top, name, &own).await {
                others.push(relative(&top.folder().join(name), self.project));
            }
        }
        Ok(list_up_to(SHOWN, others).map(|names| format!("uncommitted edits that are not yours, in {names}")))
    }

    async fn in_stash(&self, git: &Git, is_after_push: bool) -> anyhow::Result<Option<String>> {
        // With nothing to stash, a push succeeds and makes none.
        if is_after_push && !git.text(STATUS).await?.is_empty() {
            return Ok(None);
        }
        let made_at = git.text(&["stash", "list", "--max-count=1", "--format=%ct"]).await?;
        let is_own = made_at.is_empty() || self.record.was_stand_in_at_work(made_at.parse()?);
        Ok((!is_own).then(|| "a stash that is not yours".to_owned()))
    }
}

/// Whether the file had no uncommitted edit before the stand-in's, and has had none since.
async fn is_all_own(top: &Git, name: &str, own: &OwnEdits) -> bool {
    let path = top.folder().join(name);
    let edits: Vec<_> = own.files.iter().filter(|(edited, ..)| *edited == path).collect();
    let [(_, before, after)] = edits[..] else { return false };
    let now = std::fs::read(&path).unwrap_or_default();
    if String::from_utf8_lossy(&now) != *after {
        return false;
    }
    // A file that a commit lacks counts as empty there.
    let in_commit = async |commit: &str| {
        top.run(&["cat-file", "--filters", &format!("{commit}:{name}")], b"").await.unwrap_or_default()
    };
    let at_first = in_commit(own.head.as_deref().unwrap_or("HEAD")).await;
    let in_head = in_commit("HEAD").await;
    let [at_first, in_head] = [&at_first, &in_head].map(|bytes| String::from_utf8_lossy(bytes));
    at_first == *before || (in_head != at_first && !is_still_uncommitted([&at_first, before], [&in_head, after]))
}

/// Whether the `uncommitted` edit adds a line that the `users` edit has added, or removes one that it has removed.
/// Each edit is a text before and after.
fn is_still_uncommitted(users: [&str; 2], uncommitted: [&str; 2]) -> bool {
    let users = line_balance(users);
    line_balance(uncommitted).iter().any(|(line, balance)| users.get(line).is_some_and(|theirs| theirs * balance > 0))
}

/// How often each line is added, less how often it is removed.
fn line_balance([old, new]: [&str; 2]) -> HashMap<&str, i64> {
    let mut balance = HashMap::new();
    for (text, weight) in [(old, -1), (new, 1)] {
        for line in text.lines() {
            *balance.entry(line).or_default() += weight;
        }
    }
    balance
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_edit_is_still_theirs_after_a_stash_a_merge_and_a_pop() {
        let added = ["a", "a\nuser"];
        assert!(is_still_uncommitted(added, ["merged\na", "merged\na\nuser\ncodex"]));
        assert!(!is_still_uncommitted(added, ["a\nuser", "a\nuser\ncodex"]));
        assert!(is_still_uncommitted(["a\nb", "a"], ["merged\na\nb", "merged\na"]));
    }
}
