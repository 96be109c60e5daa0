//! One chat's or job's checkpoints of one project, and all that can be done with them.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use handoff::claims::Lull;
use parking_lot::Mutex;

use crate::apply::{Apply, Target};
use crate::between::{differing, id_of, moment_of};
use crate::changes::{Author, Comparison, Deltas, Extent, Span};
use crate::entry::{Entry, SECOND, Shape, Standing, are_equal, birth};
use crate::git::blocking;
use crate::session::Memory;
use crate::snapshot::{Snapshot, Step, path_of};
use crate::take::{Reading, take};
use crate::undo::Undo;
use crate::vault::Vault;
use crate::{Audience, Error, Kept, Plan, Scope, diff, released, repository, rewrite, stamps};

/// Past this many bytes beyond the copies of today's files, old snapshots are dropped.
const MAX_HISTORY: u64 = 96 << 20;

#[derive(Clone, Debug)]
pub struct Checkpoints {
    project: PathBuf,
    store: PathBuf,
    memory: Arc<Mutex<Memory>>,
}

impl Checkpoints {
    /// Keeps the checkpoints of `project` under `store`.
    pub fn new(project: &Path, store: &Path) -> Self {
        let store = store.join(stamps::name(repository::bytes(project)));
        Self { project: project.to_owned(), store, memory: Arc::default() }
    }

    pub fn project(&self) -> &Path {
        &self.project
    }

    #[cfg(test)]
    pub(crate) fn store(&self) -> &Path {
        &self.store
    }

    /// Whether the next checkpoint will be quick.
    pub fn is_warm(&self) -> bool {
        self.memory.try_lock().is_none_or(|memory| memory.latest.is_some())
    }

    /// Frees the memory that makes the next checkpoint quick.
    pub fn rest(&self) {
        if let Some(mut memory) = self.memory.try_lock() {
            memory.latest = None;
        }
    }

    pub async fn take(&self, scope: &Scope) -> Result<Kept, Error> {
        self.take_amid(scope, Vec::new).await
    }

    /// `lulls` gives the times in which the stand-in's commands were seen to rest. It is called once the files have
    /// been looked at, if any has changed, and may block.
    pub async fn take_amid(
        &self,
        scope: &Scope,
        lulls: impl Fn() -> Vec<Lull> + Send + 'static,
    ) -> Result<Kept, Error> {
        let scope = scope.clone();
        self.with_vault(move |this, memory, vault| {
            let latest = memory.take_latest(vault)?;
            let is_first = latest.is_none();
            let (previous, lacking) = latest.unwrap_or_default();
            let reading = Reading::Keep { vault, store: &this.store, lacking: &lacking };
            let snapshot = take(&this.project, &scope, &previous, &mut memory.repositories, reading)?;
            let step =
                if is_first { Step::first(snapshot.head.clone()) } else { this.step(&previous, &snapshot, &lulls) };
            vault.add(&step, &snapshot)?;
            let kept = Kept::of(&snapshot, id_of(snapshot.head.taken_at), &this.project, &scope);
            let still_lacking = if snapshot.head.untracked.is_some() { lacking } else { HashSet::new() };
            memory.latest = Some((snapshot, still_lacking));
            // Freeing its many names need not hold the action up.
            rayon::spawn(move || drop(previous));
            Ok(kept)
        })
        .await
    }

    fn step(&self, previous: &Snapshot, snapshot: &Snapshot, lulls: impl Fn() -> Vec<Lull>) -> Step {
        let mut step = Step::between(previous, snapshot, |key| birth(&path_of(key, &self.project)));
        let since = previous.head.taken_at;
        let mut lulls = if step.differences.is_empty() { Vec::new() } else { lulls() };
        lulls.retain(|lull| lull.time.end > since);
        // A file keeps its date when its folder is moved.
        for difference in step.differences.iter_mut().filter(|it| it.changed + SECOND / 50 >= since) {
            let is_written =
                |new: Entry| new.shape == Shape::File && new.stamp.size > 0 && new.stamp.modified == new.stamp.changed;
            let is_written = difference.new.is_some_and(is_written);
            difference.is_unexplained = lulls.iter().any(|lull| lull.rules_out(difference.changed, is_written));
        }
        step
    }

    /// Drops old snapshots if they take too much room, but none from `needed` on.
    pub async fn trim(&self, needed: &str) -> Result<(), Error> {
        let Ok(needed) = moment_of(needed) else { return Ok(()) };
        self.with_vault(move |_, memory, vault| {
            let Some((latest, _)) = &memory.latest else { return Ok(()) };
            if vault.size()? <= MAX_HISTORY || !vault.has_steps_before(needed)? {
                return Ok(());
            }
            let copies = latest.entries.values().filter(|entry| entry.content.copy().is_some());
            if vault.size()? > MAX_HISTORY + copies.map(|entry| entry.stamp.size).sum::<u64>() {
                tracing::info!("the oldest checkpoints make room");
                vault.drop_before(needed, latest)?;
            }
            Ok(())
        })
        .await
    }

    /// Call this soon after the second snapshot: until then, some old contents are only in Git.
    pub async fn changes(&self, extent: impl Into<Extent>) -> Result<Comparison, Error> {
        let extent = extent.into();
        self.with_vault(move |this, _, vault| Ok(this.deltas(&extent, vault)?.comparison(vault))).await
    }

    /// Whether all of `extent` can still be undone.
    pub async fn is_whole(&self, extent: Extent) -> Result<bool, Error> {
        self.with_vault(move |this, _, vault| match this.deltas(&extent, vault) {
            Err(Error::Gone) => Ok(false),
            deltas => Ok(!deltas?.is_incomplete),
        })
        .await
    }

    /// Each of `paths` that the stand-in has changed, with its text before and after. A missing side is empty.
    pub async fn texts(
        &self,
        extent: Extent,
        paths: HashSet<PathBuf>,
    ) -> Result<Vec<(PathBuf, String, String)>, Error> {
        self.with_vault(move |this, _, vault| {
            let deltas = this.deltas(&extent, vault)?.deltas;
            let meant = deltas.iter().filter(|delta| delta.author == Author::Codex && paths.contains(&delta.path));
            let readable = meant.filter(|delta| delta.standing() <= Standing::Ignored);
            Ok(readable.filter_map(|it| it.texts(vault).map(|(old, new)| (it.path.clone(), old, new))).collect())
        })
        .await
    }

    /// The files that are not now as the checkpoint `id` has found them, whoever changed them. Nothing is stored.
    pub async fn changed_since(&self, id: &str, scope: &Scope) -> Result<Vec<PathBuf>, Error> {
        let moment = moment_of(id)?;
        let scope = scope.clone();
        self.with_vault(move |this, memory, vault| {
            let loaded = if memory.latest.is_none() { vault.latest()? } else { None };
            let latest = loaded.as_ref().or(memory.latest.as_ref().map(|(latest, _)| latest)).ok_or(Error::Gone)?;
            let now = take(&this.project, &scope, latest, &mut memory.repositories, Reading::Compare)?;
            let mut sides = BTreeMap::new();
            let mut reached = Some(moment);
            let mut add = |step: Step| {
                reached = reached.filter(|moment| step.since == Some(*moment)).map(|_| step.head.taken_at);
                let of_files = differing(&this.project, &step).into_iter().map(|(_, delta)| delta);
                for delta in of_files.filter(|it| it.history.is_none() && !it.is_of_a_folder() && !it.is_rebuildable())
                {
                    sides.entry(delta.path).or_insert((delta.old, None)).1 = delta.new;
                }
            };
            vault.steps(moment, i64::MAX, &mut add)?;
            add(Step::between(latest, &now, |_| None));
            reached.ok_or(Error::Gone)?;
            now.head.untracked.map_or(Ok(()), |why| Err(Error::Untracked(why)))?;
            let changed = sides.into_iter().filter(|(_, (then, now))| !are_equal(then.as_ref(), now.as_ref()));
            Ok(changed.map(|(path, _)| path).collect())
        })
        .await
    }

    /// The changes as a unified diff, with paths from the repository's top level.
    pub async fn diff(&self, extent: impl Into<Extent>, audience: Audience) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.diff_as("--patch", extent.into(), audience).await?).into_owned())
    }

    /// The changes for `git apply`, binary files too.
    pub async fn patch(&self, span: Span) -> Result<Vec<u8>, Error> {
        self.diff_as("--binary", span.into(), Audience::Outsider).await
    }

    /// Plans to take back `extents`, which are given oldest first.
    pub async fn plan_undo(&self, extents: Vec<Extent>) -> Result<Plan, Error> {
        self.plan(move |this, plan, vault| {
            let named = extents.iter().flat_map(|extent| &extent.only).map(|path| this.project.join(path));
            let mut undo = Undo::new(plan, named.collect(), vault);
            let mut lost = 0;
            for extent in extents.iter().rev() {
                match this.tracked(extent, vault) {
                    Err(Error::Gone) if lost + 1 < extents.len() => {
                        lost += 1;
                        undo.add(&Deltas { is_incomplete: true, top: this.project.clone(), ..Deltas::default() })?;
                    }
                    deltas => undo.add(&deltas?)?,
                }
            }
            undo.finish()?;
            // Damage is better found now than after the user has been told what will happen.
            let mut wanted =
                plan.slots.values().filter(|slot| slot.source.is_none()).filter_map(|slot| slot.wanted?.id());
            wanted.try_for_each(|id| vault.copy_out(id, &mut std::io::sink()))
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

    /// Plans to make the changes of `extent` in `target`, of which this project was a copy. They are those of its patch.
    pub async fn plan_apply(&self, extent: impl Into<Extent>, mut target: Target) -> Result<Plan, Error> {
        target.folder = target.folder.canonicalize()?;
        let extent = extent.into();
        self.plan(move |this, plan, vault| {
            let deltas = this.tracked(&extent, vault)?;
            if deltas.is_incomplete {
                return Err(Error::Gone);
            }
            Apply { plan, vault, copy: &this.project, target: &target }.add(&deltas)
        })
        .await
    }

    /// Plans to make each of `names` in the project what it is in the folder `edited`: a file, a link or nothing.
    pub async fn plan_copy(&self, edited: &Path, names: Vec<PathBuf>) -> Result<Plan, Error> {
        let edited = edited.to_owned();
        self.plan(move |this, plan, vault| {
            names.iter().try_for_each(|name| {
                let path = this.project.join(name);
                let source = edited.join(name);
                let current = Entry::at(&path)?;
                let mut wanted = Entry::at(&source)?;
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

    async fn diff_as(&self, form: &'static str, extent: Extent, audience: Audience) -> Result<Vec<u8>, Error> {
        self.with_vault(move |this, _, vault| {
            diff::unified(&this.tracked(&extent, vault)?, audience, form, vault, &this.store)
        })
        .await
    }

    fn deltas(&self, extent: &Extent, vault: &Vault) -> Result<Deltas, Error> {
        let mut found = if released::is_id(&extent.span.before) {
            released::deltas(&self.project, &self.store, &extent.span, vault)?
        } else {
            Deltas::between(&self.project, &self.store, extent, vault)?
        };
        found.guarded.retain(|change| extent.covers(&self.project, &change.path, false));
        found.cleared.retain(|folder| extent.covers(&self.project, folder, false));
        let is_meant = |delta: &crate::changes::Delta| match &delta.history {
            Some(folder) => extent.covers(&self.project, folder, false),
            None => extent.covers(&self.project, &delta.path, delta.is_of_a_folder()),
        };
        let (chosen, others) = found.deltas.into_iter().partition(is_meant);
        Ok(Deltas { deltas: chosen, others, ..found })
    }

    fn tracked(&self, extent: &Extent, vault: &Vault) -> Result<Deltas, Error> {
        let deltas = self.deltas(extent, vault)?;
        deltas.untracked.clone().map_or(Ok(deltas), |why| Err(Error::Untracked(why)))
    }

    async fn plan(
        &self,
        fill: impl Fn(&Self, &mut Plan, &Vault) -> Result<(), Error> + Send + 'static,
    ) -> Result<Plan, Error> {
        self.with_vault(move |this, _, vault| {
            let mut plan = Plan::new(&this.store);
            fill(this, &mut plan, vault)?;
            plan.finish()
        })
        .await
    }

    /// Runs `work` as one transaction, with the project's links followed.
    async fn with_vault<T: Send + 'static>(
        &self,
        work: impl Fn(&Self, &mut Memory, &Vault) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let mut this = self.clone();
        blocking(move || {
            this.project = real(&this.project);
            this.memory.lock().transact(&this.store, |memory, vault| work(&this, memory, vault))
        })
        .await
    }
}

/// A job's copy is gone by the time it is applied, so only its parent's links can be followed.
fn real(project: &Path) -> PathBuf {
    let beside = || Some(project.parent()?.canonicalize().ok()?.join(project.file_name()?));
    project.canonicalize().ok().or_else(beside).unwrap_or_else(|| project.to_owned())
}
