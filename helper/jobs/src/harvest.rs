//! Turns what a job has written in its worktree into its change.

use std::path::{Path, PathBuf};

use checkpoint::{Audience, CONFLICT_MARKER, Change, Extent, Scope, Span, Standing};

use crate::job::{Harvest, Worktree};
use crate::worktree::{names_in, top_level};
use crate::{Cause, Error, Job, Jobs, State, branch};

impl Job {
    /// Its change, without the files that the user has left out.
    pub(crate) fn extent(&self) -> Option<(&Path, Extent)> {
        let Harvest { folder, before, after, .. } = self.harvest.as_ref()?;
        let except = self.left_out.iter().map(PathBuf::from).collect();
        Some((folder, Extent { except, ..Span::new(before, after).into() }))
    }
}

impl Jobs {
    pub(crate) async fn harvest(&self, job: &mut Job) -> Result<(), Error> {
        let Some(Worktree { folder, before: Some(before), head }) = job.worktree.clone() else { return Ok(()) };
        // If this fails, the worktree stays on record, and so is not removed.
        self.make_patch(job, &folder, before, head).await.map_err(|why| {
            Error::Refused(format!("No patch could be made: {why}. The work is in {}.", folder.display()))
        })?;
        job.worktree = None;
        let is_marked = |name: &String| store::read_text_up_to(u64::MAX, &folder.join(name)).is_ok_and(has_marker);
        job.conflicts.retain(is_marked);
        if job.state == State::Completed && !job.conflicts.is_empty() {
            let message = format!("A conflict is still marked in {}.", job.conflicts.join(", "));
            job.state = State::Failed { cause: Cause::Unfinished, message };
        }
        job.conflicts.clear();
        if let Some(listed) = &mut job.listed {
            let git = top_level(&job.project).await?;
            match branch::commit(&git, &folder, &listed.branch, &job.changed, &job.title).await {
                Ok(tip) => listed.tip = Some(tip),
                Err(error) => job.findings.warnings.push(format!("Its change is not on its branch, since {error}.")),
            }
        }
        Ok(())
    }

    async fn make_patch(
        &self,
        job: &mut Job,
        folder: &Path,
        before: String,
        head: Option<String>,
    ) -> Result<(), Error> {
        let checkpoints = self.checkpoints(job, folder);
        let top = folder.canonicalize()?;
        // Codex's sandbox leaves these behind, empty.
        for placeholder in [".agents", ".aws", ".codex", ".claude"].map(|name| folder.join(name)) {
            if placeholder.read_dir().is_ok_and(|mut inside| inside.next().is_none()) {
                std::fs::remove_dir(placeholder)?;
            }
        }
        let after = checkpoints.take(&Scope::default()).await?.id().to_owned();
        let comparison = checkpoints.changes(Span::new(&before, &after)).await?;
        comparison.untracked.map_or(Ok(()), |why| Err(Error::Refused(why)))?;
        let fits_patch = |change: &&Change| change.can_be_shown && change.standing == Standing::Ordinary;
        let (in_patch, others): (Vec<_>, Vec<_>) = comparison.changes.iter().partition(fits_patch);
        store::write(&self.patch_file(&job.id), &checkpoints.patch(Span::new(&before, &after)).await?)?;

        let lines = in_patch.iter().filter_map(|change| change.lines);
        job.findings.lines = lines.fold((0, 0), |sum, lines| (sum.0 + lines.0, sum.1 + lines.1));
        job.changed = names_in(&top, in_patch.iter().map(|change| change.path.as_path()));
        let others = others.iter().map(|change| change.path.as_path()).filter(|path| path.symlink_metadata().is_ok());
        let left_behind = names_in(&top, others);
        job.harvest = Some(Harvest { folder: folder.to_owned(), before, after, left_behind, head });
        Ok(())
    }

    /// The diff of one of the files that `job` has changed.
    pub async fn diff_of(&self, job: &Job, file: &str) -> Result<String, Error> {
        let Some((folder, extent)) = job.extent() else {
            return Ok(String::from_utf8_lossy(&std::fs::read(self.patch_file(&job.id))?).into_owned());
        };
        let extent = Extent { only: vec![file.into()], ..extent.span.into() };
        Ok(self.checkpoints(job, folder).diff(extent, Audience::User).await?)
    }
}

fn has_marker(text: String) -> bool {
    text.lines().any(|line| line.trim_end() == CONFLICT_MARKER)
}
