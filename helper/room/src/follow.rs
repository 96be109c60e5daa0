//! Follows reported edits through Git, with no hook of Git's.
//!
//! The editor's machine tells the room what has become of an edit. Since that happens only when one of its hooks runs,
//! a reader also looks for the edit in its own files.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::{Holder, KEPT_FOR, Progress, commit_of};
use crate::commands::{Stamp, stamp};
use crate::edit::on_disk;
use crate::memory::Memory;
use crate::{Checkout, Error, Member, digest};

/// What one hook gives to this. Whatever is left over, the next one takes up.
const PATIENCE: Duration = Duration::from_millis(700);

/// The edits of one file, on one branch of one checkout, that are not merged yet.
#[derive(Clone, Deserialize, Serialize)]
struct Work {
    root: PathBuf,
    checkout_id: String,
    path: String,
    branch: Option<String>,
    first_event: i64,
    /// The commit that they started from.
    start: Option<String>,
    edited_at: Timestamp,
    is_uncommitted: bool,
    commit: Option<String>,
    /// The file and the branches, as they were when the room was last brought up to date.
    stamp: Stamp,
    branches: String,
}

impl Work {
    fn key(&self) -> [&str; 3] {
        [&self.checkout_id, &self.path, self.branch.as_deref().unwrap_or_default()]
    }

    fn is_rewritten(&self) -> bool {
        self.is_uncommitted && self.stamp != stamp(&self.root.join(&self.path))
    }

    /// A digest of those of `refs` that bear on it.
    fn watched(&self, refs: &str) -> String {
        let ends = [self.key()[2], "/main", "/master", "/HEAD"];
        let bears = |line: &&str| self.is_uncommitted || ends.iter().any(|end| line.ends_with(end));
        digest(&Vec::from_iter(refs.lines().filter(bears)))
    }

    /// The newest commit of the file on the way to `tip`. An error if there is no such tip.
    async fn last_commit(&self, git: &Checkout, tip: &str, flag: &str) -> Result<Option<String>, ()> {
        let range = self.start.as_ref().map_or(tip.to_owned(), |start| format!("{start}..{tip}"));
        let found = git.git(&["rev-list", "-1", flag, "--end-of-options", &range, "--", &self.path]).await.ok_or(())?;
        Ok(found.get(..12).map(str::to_owned))
    }

    /// How it stands now. `other` is a checkout that is known to be there.
    async fn progress(&self, other: &Checkout) -> Option<Progress> {
        let own = Checkout { root: self.root.clone(), repository: other.repository.clone() };
        let is_there = self.root.join(".git").exists();
        let git = if is_there { &own } else { other };
        let on_branch = self.last_commit(git, &format!("refs/heads/{}", self.key()[2]), "--no-merges").await;
        let mut now = Progress {
            checkout_id: self.checkout_id.clone(),
            file_path: self.path.clone(),
            git_branch: self.branch.clone(),
            first_event: self.first_event,
            branch: self.branch.clone(),
            uncommitted: false,
            // A branch that is gone was merged or given up.
            merged: on_branch.is_err(),
            commit: on_branch.unwrap_or(self.commit.clone()),
        };
        let current = if self.is_uncommitted && is_there { Some(own.branch().await) } else { None };
        // Unless they were committed first, edits come along when the branch is switched.
        if let Some(current) = current.filter(|current| *current == self.branch || now.commit == self.commit) {
            let status = own.git(&["status", "--porcelain", "--untracked-files=all", "--", &self.path]).await?;
            let since = format!("--max-age={}", self.edited_at.as_second() - 1);
            if !status.is_empty() {
                now.branch = current;
                now.uncommitted = true;
                now.merged = false;
                now.commit = self.commit.clone();
            } else if current != self.branch
                && let Ok(Some(commit)) = self.last_commit(&own, "HEAD", &since).await
            {
                now.branch = current;
                now.merged = false;
                now.commit = Some(commit);
            }
        }
        if let Some(commit) = now.commit.as_ref().filter(|_| !now.uncommitted) {
            for trunk in git.trunks().await {
                now.merged = now.merged || git.contains(&trunk, commit).await;
            }
        }
        Some(now)
    }
}

impl Member {
    pub(crate) fn works(&self) -> Memory {
        Memory(self.memory.0.with_file_name("unmerged"))
    }

    /// Notes that event `id` has reported an edit of `path`, which `start` does not have.
    pub(crate) fn track(&self, checkout: &Checkout, path: &str, branch: Option<&str>, start: Option<&str>, id: i64) {
        let new = Work {
            root: checkout.root.clone(),
            checkout_id: checkout.id(),
            path: path.to_owned(),
            branch: branch.map(str::to_owned),
            first_event: id,
            start: start.map(str::to_owned),
            edited_at: Timestamp::now(),
            is_uncommitted: true,
            commit: None,
            stamp: stamp(&checkout.root.join(path)),
            branches: String::new(),
        };
        let work = match self.works().recall::<Work>(&new.key()) {
            Some(Work { first_event, start, commit, .. }) => {
                Work { first_event: first_event.min(id), start, commit, ..new }
            }
            None => new,
        };
        self.works().keep(&work.key(), &work);
    }

    /// Brings the room up to date with every checkout of this machine. A failure costs only that.
    pub(crate) async fn follow_git(&self, within: Duration) {
        let follow = async {
            let works = self.works().all::<Work>();
            if works.is_empty() {
                return Ok(());
            }
            let refs =
                "for-each-ref refs/heads refs/remotes/origin/HEAD refs/remotes/origin/main refs/remotes/origin/master";
            let refs = self.checkout.git(&Vec::from_iter(refs.split(' '))).await.unwrap_or_default();
            for work in works.into_iter().filter(|work| work.is_rewritten() || work.branches != work.watched(&refs)) {
                self.follow(work, &refs).await?;
            }
            Ok::<_, Error>(())
        };
        match tokio::time::timeout(within.min(PATIENCE), follow).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(%error, "the room was not told what Git has done"),
            Err(_) => tracing::debug!("the next hook goes on following Git"),
        }
    }

    /// The same for those of `holders` whose file has been written since, on this machine. Returns whether any was.
    pub(crate) async fn follow_rewritten(&self, holders: &[&Holder]) -> Result<bool, Error> {
        let mut was_any = false;
        for Holder { checkout_id, file_path, branch, .. } in holders {
            let [checkout, branch] = [checkout_id, branch].map(|part| part.as_deref().unwrap_or_default());
            if let Some(work) = self.works().recall(&[checkout, file_path, branch]).filter(Work::is_rewritten) {
                self.follow(work, "").await?;
                was_any = true;
            }
        }
        Ok(was_any)
    }

    async fn follow(&self, old: Work, refs: &str) -> Result<(), Error> {
        let works = self.works();
        let stamp = stamp(&old.root.join(&old.path));
        let Some(now) = old.progress(&self.checkout).await else {
            tracing::debug!(path = old.path, "Git cannot say how the file stands");
            return Ok(());
        };
        // An edit that was reported meanwhile is not among what Git was asked about.
        if works.recall::<Work>(&old.key()).is_none_or(|latest| latest.edited_at != old.edited_at) {
            return Ok(());
        }
        let branch = now.branch.clone();
        let commit = now.commit.clone();
        let mut work = Work { branch, commit, is_uncommitted: now.uncommitted, stamp, ..old.clone() };
        let is_over = now.merged || (!now.uncommitted && now.commit.is_none());
        if is_over
            || (work.is_uncommitted, &work.commit, &work.branch) != (old.is_uncommitted, &old.commit, &old.branch)
        {
            match self.client.call(now).await {
                // An older server does not follow Git.
                Ok(_) | Err(Error::Refused { status: 404, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        if is_over || work.branch != old.branch {
            works.take::<Work>(&old.key());
        }
        if !is_over && old.edited_at + KEPT_FOR > Timestamp::now() {
            work.branches = work.watched(refs);
            works.keep(&work.key(), &work);
        }
        Ok(())
    }

    /// Those of `holders` whose edits did not reach `checkout` through Git.
    pub(crate) async fn not_arrived(&self, checkout: &Checkout, holders: Vec<Holder>) -> Vec<Holder> {
        let mut left = Vec::new();
        let here = Some(checkout.id());
        for holder in holders {
            let was_made_here = holder.checkout_id == here && commit_of(&holder.session_id).is_none();
            if was_made_here || !self.has_arrived(checkout, &holder).await {
                left.push(holder);
            }
        }
        left
    }

    async fn has_arrived(&self, checkout: &Checkout, holder: &Holder) -> bool {
        let mut commits = Vec::from_iter(holder.commit.clone());
        if let (Some(marks), Ok(path)) = (&holder.marks, crate::api::relative(&holder.file_path)) {
            // A commit that was seen to have the change still proves it when those lines have been edited again.
            let key = ["arrived", &checkout.id(), &path, &crate::api::body(marks)];
            let seen_in = self.memory.recall::<String>(&key);
            if marks.is_empty() || marks.are_in(on_disk(&checkout.root.join(&path)).as_deref()) {
                if seen_in.is_none() && marks.are_in(checkout.text_at("HEAD", &path).await.as_deref()) {
                    self.memory.keep(&key, &checkout.git(&["rev-parse", "HEAD"]).await);
                }
                return true;
            }
            commits.extend(seen_in);
        }
        for commit in commits {
            if checkout.contains("HEAD", &commit).await {
                return true;
            }
        }
        false
    }
}
