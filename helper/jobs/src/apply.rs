//! Applies a job's patch to the work tree, once. Nothing is staged or committed, and a refusal changes nothing.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use checkpoint::Git;

use crate::worktree::top_level;
use crate::{Error, Job, Jobs, Kind, State, patch};

/// Models miscount lines. With `--recount`, that cannot cut a hunk short unnoticed.
const APPLY: [&str; 4] = ["apply", "--whitespace=nowarn", "--no-ignore-whitespace", "--recount"];
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

macro_rules! refuse_unless {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(Error::Refused(format!($($message)*)));
        }
    };
}

/// The HEAD of `root`, which must be the top of a repository with no tracked changes.
pub async fn clean_head(root: &Path) -> Result<String, Error> {
    let git = top_level(root).await?;
    refuse_unless!(
        git.folder().canonicalize()? == root.canonicalize()?,
        "The workspace is not the top level of its Git repository. Register that instead."
    );
    let head = git.text(&["rev-parse", "--verify", "--quiet", "HEAD"]).await.unwrap_or_default();
    refuse_unless!(!head.is_empty(), "The workspace has no commit. Make one first.");
    let is_clean = git.text(&["status", "--porcelain", "--untracked-files=no"]).await?.is_empty();
    refuse_unless!(is_clean, "The workspace has uncommitted changes. Commit or stash them first.");
    Ok(head)
}

impl Jobs {
    /// Returns the paths that were changed, from the top of the repository.
    pub async fn apply(&self, owner: &str, id: &str) -> Result<Vec<String>, Error> {
        let names = ["apply".to_owned()];
        let lock = tokio::time::timeout(LOCK_TIMEOUT, self.lock_one(&names)).await;
        let _only_one = lock.map_err(|_| Error::Refused("Another patch is being applied. Try again.".into()))??;
        let mut job = self.get(owner, id).await?;
        refuse_unless!(!job.is_applied, "This patch has been applied already.");
        refuse_unless!(job.state.has_ended(), "The job is still {}. Wait for its end.", job.state.name());
        let git = top_level(&job.project).await?;
        let (patch, paths) = match &job.kind {
            Kind::Proposal { base_head, .. } => proposal(&git, &job, base_head).await?,
            _ => {
                refuse_unless!(!job.changed.is_empty(), "That job changed no files.");
                (std::fs::read(self.patch_file(id))?, job.changed.clone())
            }
        };
        // Recorded first: after a crash, a patch may be lost but is never applied twice.
        job.is_applied = true;
        self.save(&job)?;
        let flags = if job.kind == Kind::Task { &APPLY[..3] } else { &APPLY };
        if let Err(error) = git.run(flags, &patch).await {
            job.is_applied = false;
            self.save(&job)?;
            return Err(does_not_apply(error));
        }
        Ok(paths)
    }
}

/// The patch that Codex has proposed, and its paths, if it may be applied.
async fn proposal(git: &Git, job: &Job, base_head: &str) -> Result<(Vec<u8>, Vec<String>), Error> {
    refuse_unless!(job.state == State::Completed, "The task did not complete, so it has no patch.");
    refuse_unless!(
        clean_head(&job.project).await? == base_head,
        "HEAD has moved since the patch was proposed. Generate it again."
    );
    let proposed = patch::extract(&job.messages)
        .ok_or(Error::Refused("Codex's answer holds no patch. Generate it again.".into()))?;
    let mut patch = String::new();
    for section in patch::sections(&proposed) {
        let mut fitting = section.to_owned();
        for variant in [section.to_owned(), patch::with_ending(section, "\r\n"), patch::with_ending(section, "\n")] {
            if look(git, &variant, &["--check"]).await.is_ok() {
                fitting = variant;
                break;
            }
        }
        patch += &fitting;
    }

    // Git says what it would touch. Backwards it names the old paths, which a patch can quietly make other ones.
    let paths = touched(git, &patch, &["--numstat", "-z"]).await?;
    let only_edits = look(git, &patch, &["--summary"]).await?.is_empty()
        && touched(git, &patch, &["--numstat", "-z", "-R"]).await? == paths;
    refuse_unless!(
        only_edits,
        "The patch creates, deletes or renames a file, or changes its mode. Only edits are applied."
    );
    let top = git.folder().canonicalize()?;
    for path in &paths {
        let is_tracked = git
            .text(&["ls-tree", "-z", base_head, "--", path])
            .await
            .is_ok_and(|entry| entry.starts_with("100") && entry.ends_with(&format!("\t{path}\0")));
        let is_in_place =
            is_tracked && top.join(path).canonicalize().is_ok_and(|real| real == top.join(path) && real.is_file());
        let is_text = is_in_place && !patch.contains('\0') && !std::fs::read(top.join(path))?.contains(&0);
        refuse_unless!(is_text, "The patch touches {path:?}, which is not a tracked, regular text file.");
    }
    Ok((patch.into_bytes(), paths.into_iter().collect()))
}

async fn touched(git: &Git, patch: &str, flags: &[&str]) -> Result<BTreeSet<String>, Error> {
    let mut paths = BTreeSet::new();
    for line in look(git, patch, flags).await?.split_terminator('\0') {
        let path = line.splitn(3, '\t').nth(2).unwrap_or_default();
        refuse_unless!(!line.starts_with('-'), "The patch is binary. Only text is applied.");
        refuse_unless!(paths.insert(path.to_owned()), "The patch names {path:?} twice.");
    }
    Ok(paths)
}

/// Asks Git about `patch`, without applying it.
async fn look(git: &Git, patch: &str, flags: &[&str]) -> Result<String, Error> {
    let output = git.run(&[&APPLY, flags].concat(), patch.as_bytes()).await.map_err(does_not_apply)?;
    Ok(String::from_utf8_lossy(&output).into_owned())
}

fn does_not_apply(error: checkpoint::Error) -> Error {
    Error::Refused(format!(
        "The patch does not apply, and nothing was changed ({}).",
        error.to_string().replace('\n', "; ")
    ))
}
