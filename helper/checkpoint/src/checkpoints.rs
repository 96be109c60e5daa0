//! One chat's or job's checkpoints of one project, and all that can be done with them.

use std::path::{Path, PathBuf};

use crate::Scope;
use crate::changes::{Comparison, Deltas, Extent, Span};
use crate::entry::{Content, Entry, Shape, now};
use crate::git::blocking;
use crate::snapshot::Snapshot;
use crate::vault::Vault;
use crate::{Error, Plan, diff, git, released, repository, rewrite, stamps};

#[derive(Clone, Debug)]
pub struct Checkpoints {
    project: PathBuf,
    store: PathBuf,
}

impl Checkpoints {
    /// Keeps the checkpoints of `project` under `store`.
    pub fn new(project: &Path, store: &Path) -> Self {
        Self { project: project.to_owned(), store: store.join(stamps::name(repository::bytes(project))) }
    }

    pub fn project(&self) -> &Path {
        &self.project
    }

    /// Takes a snapshot and returns its id. Outside Git it covers only the guarded paths.
    pub async fn take(&self, scope: &Scope) -> Result<String, Error> {
        let scope = scope.clone();
        self.with_vault(move |this, vault| {
            let previous = vault.latest()?;
            vault.add(&Snapshot::take(&this.project, &scope, &previous, vault)?, &previous)
        })
        .await
    }

    /// Drops old snapshots if they take too much room, but none from `needed` on.
    pub async fn trim(&self, needed: &str) -> Result<(), Error> {
        let needed = needed.to_owned();
        self.with_vault(move |_, vault| vault.trim(&needed)).await
    }

    pub async fn compare(&self, before: &str, after: &str) -> Result<Comparison, Error> {
        self.changes(Span::new(before, after)).await
    }

    /// Call this soon after the second snapshot: until then, some old contents are only in Git.
    pub async fn changes(&self, span: impl Into<Extent>) -> Result<Comparison, Error> {
        let span = span.into();
        self.with_vault(move |this, vault| Ok(this.deltas(&span, vault)?.comparison(vault))).await
    }

    /// The changes as a unified diff, with paths from the repository's top level.
    pub async fn diff(&self, before: &str, after: &str) -> Result<String, Error> {
        self.diff_of(Span::new(before, after)).await
    }

    pub async fn diff_of(&self, span: impl Into<Extent>) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.diff_as("--patch", span.into()).await?).into_owned())
    }

    /// The changes for `git apply`, binary files too.
    pub async fn patch(&self, before: &str, after: &str) -> Result<Vec<u8>, Error> {
        self.diff_as("--binary", Span::new(before, after).into()).await
    }

    /// Reverts what changed from `before` to `after`, and returns the absolute paths it wrote or removed.
    /// If a later edit overlaps any of it, or anything is in doubt, nothing is touched.
    pub async fn undo(&self, before: &str, after: &str, _scope: &Scope) -> Result<Vec<PathBuf>, Error> {
        let (plan, project) = (self.plan_undo(vec![Span::new(before, after)]).await?, self.project.canonicalize()?);
        let name = |path: &Path| path.strip_prefix(&project).unwrap_or(path).display().to_string();
        if !plan.overlaps.is_empty() {
            return Err(Error::Overlap(plan.overlaps.iter().map(|path| name(path)).collect()));
        } else if !plan.doubts.is_empty() {
            return Err(Error::InDoubt(plan.doubts.iter().map(|doubt| name(doubt.path())).collect()));
        }
        let paths = plan.files().map(|(path, _)| path.to_owned()).collect();
        plan.carry_out(&self.store.join(format!("saved-{:x}", now()))).await.map(|()| paths)
    }

    /// Plans to take back `spans`, which are given oldest first.
    pub async fn plan_undo(&self, spans: Vec<impl Into<Extent>>) -> Result<Plan, Error> {
        let spans: Vec<Extent> = spans.into_iter().map(Into::into).collect();
        self.plan(move |this, plan, vault| {
            spans
                .iter()
                .rev()
                .try_for_each(|span| plan.take_back(&this.tracked(span, vault)?, !span.only.is_empty(), vault))
        })
        .await
    }

    /// Plans to take back the plan that was carried out with the folder `saved`.
    pub async fn plan_redo(&self, saved: &Path) -> Result<Plan, Error> {
        let saved = saved.to_owned();
        self.plan(move |_, plan, vault| {
            let back = |step: &rewrite::Step| {
                plan.change(step.path(), step.wanted, step.found, Some(step.copy_in(&saved)), vault)
            };
            rewrite::finished(&saved)?.iter().try_for_each(back)
        })
        .await
    }

    /// Plans to make the changes of `span` in `target`, of which this project was a copy.
    pub async fn plan_apply(&self, span: Span, target: &Path) -> Result<Plan, Error> {
        let target = target.canonicalize()?;
        self.plan(move |this, plan, vault| {
            for delta in this.tracked(&span.into(), vault)?.deltas.iter().filter(|delta| delta.is_kept()) {
                if let Ok(name) = delta.path.strip_prefix(&this.project) {
                    plan.change(&target.join(name), delta.old, delta.new, None, vault)?;
                }
            }
            Ok(())
        })
        .await
    }

    /// Plans to make each of `names` in the project what it is in the folder `edited`: a file, a link or nothing.
    pub async fn plan_copy(&self, edited: &Path, names: Vec<PathBuf>) -> Result<Plan, Error> {
        let edited = edited.to_owned();
        self.plan(move |this, plan, vault| {
            names.iter().try_for_each(|name| {
                let (path, source) = (this.project.join(name), edited.join(name));
                let (current, mut wanted) = (Entry::at(&path)?, Entry::at(&source)?);
                if let Some((current, wanted)) = current.zip(wanted.as_mut()).filter(|(a, b)| a.shape == b.shape) {
                    // Git keeps only the right to run a file.
                    let can_run = wanted.mode & 0o100 != 0;
                    let changed =
                        if can_run { current.mode | (current.mode & 0o444) >> 2 } else { current.mode & !0o111 };
                    wanted.mode = if can_run == (current.mode & 0o100 != 0) { current.mode } else { changed };
                }
                plan.change(&path, current, wanted, Some(source), vault)
            })
        })
        .await
    }

    /// Copies the watched files into the folder `copy`, byte for byte. Large untracked files are left out.
    pub async fn copy_to(&self, scope: &Scope, copy: &Path) -> Result<(), Error> {
        let (scope, copy) = (Scope { folders: Vec::new(), ..scope.clone() }, copy.to_owned());
        self.with_vault(move |this, vault| {
            let snapshot = Snapshot::take(&this.project, &scope, &Snapshot::default(), vault)?;
            snapshot.head.untracked.map_or(Ok(()), |why| Err(Error::Untracked(why)))?;
            for (key, entry) in &snapshot.entries {
                let (from, to) = (this.project.join(git::path(key)), copy.join(git::path(key)));
                let is_small = entry.content == Content::Unknown && entry.stamp.size <= crate::MAX_FILE;
                let copied = match entry.shape {
                    Shape::Folder => std::fs::create_dir_all(to),
                    _ if from.ends_with(".git") || !(entry.id().is_some() || is_small) => Ok(()),
                    Shape::Link => from.read_link().and_then(|target| std::os::unix::fs::symlink(target, to)),
                    Shape::File => std::fs::copy(&from, to).map(drop),
                    _ => Ok(()),
                };
                match copied {
                    Err(error) if std::fs::File::open(&from).is_err() => {
                        tracing::info!(%error, "a file is left out of a copy")
                    }
                    copied => copied?,
                }
            }
            Ok(())
        })
        .await
    }

    async fn diff_as(&self, form: &'static str, span: Extent) -> Result<Vec<u8>, Error> {
        self.with_vault(move |this, vault| diff::unified(&this.tracked(&span, vault)?, form, vault, &this.store)).await
    }

    fn deltas(&self, extent: &Extent, vault: &Vault) -> Result<Deltas, Error> {
        let mut found = match released::is_id(&extent.span.before) {
            true => released::deltas(&self.project, &self.store, &extent.span, vault),
            false => Deltas::between(&self.project, extent, vault),
        }?;
        found.guarded.retain(|change| extent.covers(&self.project, &change.path, false));
        let (chosen, others) =
            found.deltas.into_iter().partition(|it| extent.covers(&self.project, &it.path, it.is_of_a_folder()));
        Ok(Deltas { deltas: chosen, others, ..found })
    }

    fn tracked(&self, extent: &Extent, vault: &Vault) -> Result<Deltas, Error> {
        let deltas = self.deltas(extent, vault)?;
        deltas.untracked.clone().map_or(Ok(deltas), |why| Err(Error::Untracked(why)))
    }

    async fn plan(
        &self,
        fill: impl FnOnce(&Self, &mut Plan, &Vault) -> Result<(), Error> + Send + 'static,
    ) -> Result<Plan, Error> {
        self.with_vault(|this, vault| {
            let mut plan = Plan::new(&this.store);
            fill(this, &mut plan, vault)?;
            plan.finish()
        })
        .await
    }

    /// Runs `work` as one transaction, with the project's links followed.
    async fn with_vault<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, &Vault) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let Self { project, store } = self.clone();
        blocking(move || {
            let (this, vault) = (Self { project: real(&project), store: store.clone() }, Vault::open(&store)?);
            let outcome = work(&this, &vault)?;
            vault.commit().map(|()| outcome)
        })
        .await
    }
}

/// A job's copy is gone by the time it is applied, so only its parent's links can be followed.
fn real(project: &Path) -> PathBuf {
    let beside = || Some(project.parent()?.canonicalize().ok()?.join(project.file_name()?));
    project.canonicalize().ok().or_else(beside).unwrap_or_else(|| project.to_owned())
}
