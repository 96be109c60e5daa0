//! Applies a job's patch to the work tree, once. Nothing is staged or committed, and a refusal changes nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use checkpoint::{Checkpoints, Git, Plan, Target};

use crate::worktree::{names_in, top_level};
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
        refuse_unless!(job.state.has_ended(), "{} is still {}. Wait for its end.", job.subject(), job.state.name());
        let git = top_level(&job.project).await?;
        let scratch = tempfile::tempdir_in(self.file(id, ""))?;
        let plan = match &job.kind {
            Kind::Proposal { base_head, .. } => {
                let (patch, paths) = proposal(&git, &job, base_head, scratch.path()).await?;
                self.plan_patch(&job, &git, scratch.path(), &APPLY, &patch, &paths).await?
            }
            _ if job.changed.is_empty() => return Err(Error::Refused(format!("{} changed no files.", job.subject()))),
            _ => self.plan_harvest(&job, &git, scratch.path()).await?,
        };
        let top = git.folder().canonicalize()?;
        job.conflicts = names_in(&top, plan.overlaps.iter().map(PathBuf::as_path));
        if !job.conflicts.is_empty() {
            self.save(&job)?;
            return Err(Error::Conflict(job.conflicts));
        }
        let paths = names_in(&top, plan.files().map(|(path, _)| path));
        match plan.carry_out(&self.saved().join(format!("{:x}", checkpoint::now()))).await {
            Err(error @ checkpoint::Error::Unchanged { .. }) => return Err(does_not_apply(error)),
            outcome => outcome?,
        }
        job.is_applied = true;
        job.is_dropped = false;
        self.settle(&job).await?;
        Ok(paths)
    }

    /// A job's checkpoints let its changes be merged. Where they are missing or damaged, its patch must do.
    async fn plan_harvest(&self, job: &Job, git: &Git, scratch: &Path) -> Result<Plan, Error> {
        let moves = self.moves_since(job, git).await;
        match self.plan_change(job, Target { folder: git.folder().to_owned(), moves, marks_conflicts: false }).await {
            Err(checkpoint::Error::Gone) => tracing::warn!("a job has no checkpoints"),
            plan => return Ok(plan?),
        }
        let patch = std::fs::read(self.patch_file(&job.id))?;
        copy_files(git.folder(), scratch, &job.changed)?;
        let wanted: Vec<_> = job.changed.iter().filter(|name| !job.left_out.contains(name)).cloned().collect();
        self.plan_patch(job, git, scratch, &APPLY[..3], &patch, &wanted).await
    }

    /// The one merge: for the user's checkout, and for the worktree of whatever builds on `job`.
    pub(crate) async fn plan_change(&self, job: &Job, target: Target) -> Result<Plan, checkpoint::Error> {
        let (folder, extent) = job.extent().ok_or(checkpoint::Error::Gone)?;
        self.checkpoints(job, folder).plan_apply(extent, target).await
    }

    /// The files that the user has moved in Git since `job` began.
    pub(crate) async fn moves_since(&self, job: &Job, git: &Git) -> Vec<(PathBuf, PathBuf)> {
        let Some(head) = job.harvest.as_ref().and_then(|harvest| harvest.head.as_ref()) else { return Vec::new() };
        // Unlike `git diff`, this never writes the user's index.
        let diff = ["diff-index", "--find-renames", "--diff-filter=R", "--name-status", "-z", head, "--"];
        let listed = git.text(&diff).await.inspect_err(|error| tracing::info!(%error, "no move is followed"));
        let listed = listed.unwrap_or_default();
        let fields: Vec<_> = listed.split_terminator('\0').collect();
        let is_gone = |line: &&[&str]| git.folder().join(line[1]).symlink_metadata().is_err();
        fields.chunks_exact(3).filter(is_gone).map(|line| (line[1].into(), line[2].into())).collect()
    }

    /// Applies `patch` to the copies of `paths` in `scratch`, where no filter of the repository's reaches them.
    async fn plan_patch(
        &self,
        job: &Job,
        git: &Git,
        scratch: &Path,
        apply: &[&str],
        patch: &[u8],
        paths: &[String],
    ) -> Result<Plan, Error> {
        Git::bare(scratch).run(apply, patch).await.map_err(does_not_apply)?;
        let checkpoints = Checkpoints::new(git.folder(), &self.file(&job.id, "checkpoints"));
        Ok(checkpoints.plan_copy(scratch, paths.iter().map(PathBuf::from).collect()).await?)
    }
}

/// Copies those of `names` that are files or links from `top` to `scratch`.
fn copy_files(top: &Path, scratch: &Path, names: &[String]) -> std::io::Result<()> {
    for (from, to) in names.iter().map(|name| (top.join(name), scratch.join(name))) {
        let Some(found) = from.symlink_metadata().ok().filter(|found| !found.is_dir()) else { continue };
        to.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        if found.is_symlink() {
            std::os::unix::fs::symlink(from.read_link()?, to)?;
        } else {
            std::fs::copy(from, to).map(drop)?;
        }
    }
    Ok(())
}

/// The patch that Codex has proposed, and its paths, if it may be applied. Those files are copied to `scratch`.
async fn proposal(git: &Git, job: &Job, base_head: &str, scratch: &Path) -> Result<(Vec<u8>, Vec<String>), Error> {
    refuse_unless!(job.state == State::Completed, "The task did not complete, so it has no patch.");
    refuse_unless!(
        clean_head(&job.project).await? == base_head,
        "HEAD has moved since the patch was proposed. Generate it again."
    );
    let proposed = patch::extract(&job.messages)
        .ok_or(Error::Refused("Codex's answer holds no patch. Generate it again.".into()))?;
    // Git says what it would touch. Backwards it names the old paths, which a patch can quietly make other ones.
    let paths = touched(git, &proposed, &["--numstat", "-z"]).await?;
    let only_edits = look(git, &proposed, &["--summary"]).await?.is_empty()
        && touched(git, &proposed, &["--numstat", "-z", "-R"]).await? == paths;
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
        let is_text = is_in_place && !proposed.contains('\0') && !std::fs::read(top.join(path))?.contains(&0);
        refuse_unless!(is_text, "The patch touches {path:?}, which is not a tracked, regular text file.");
    }

    let paths = Vec::from_iter(paths);
    let copy = &Git::bare(scratch);
    copy_files(&top, scratch, &paths)?;
    let mut patch = String::new();
    for section in patch::sections(&proposed) {
        let mut fitting = section.to_owned();
        for variant in [section.to_owned(), patch::with_ending(section, "\r\n"), patch::with_ending(section, "\n")] {
            if look(copy, &variant, &["--check"]).await.is_ok() {
                fitting = variant;
                break;
            }
        }
        patch += &fitting;
    }
    Ok((patch.into_bytes(), paths))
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
