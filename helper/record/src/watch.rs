//! The checkpoints around a turn's actions. No action that can write begins without one.
//!
//! Turns that overlap in one project share their first checkpoint. There is also one on each side of an action, so that
//! what others change between two actions stays theirs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use checkpoint::{Error, Kept, Scope};
use config::Environment;
use handoff::claims::Lull;
use handoff::deny::Rule;
use handoff::ledger::{Outcome, Turn, TurnId};
use sandbox::Rules;

use crate::actions::Action;
use crate::file::{Record, Taken};
use crate::findings::head;
use crate::stored::Deed;

/// The checkpoint after an action serves the next action too, if that begins as soon as this.
const FRESH: Duration = Duration::from_millis(100);
/// For how many folders it is remembered what has been kept.
const MAX_FOLDERS: usize = 64;

/// What the checkpoints of one project cover.
#[derive(Clone)]
pub struct Watched {
    pub rules: Rules,
    pub scope: Scope,
}

impl Watched {
    pub fn new(environment: &Environment, project: &Path, deny_rules: &[Rule], folders: Vec<PathBuf>) -> Self {
        let rules = environment.rules(project, deny_rules);
        let scope = Scope {
            guarded: rules.watched_paths(),
            closed: rules.closed_paths(),
            folders,
            home: Some(sandbox::resolved(&environment.home)),
            caches: environment.caches(),
        };
        Self { rules, scope }
    }
}

impl Record {
    /// Takes a chat's first checkpoint of `project`, which is the slow one, while the model thinks.
    pub fn warm_up(&self, project: &Path, scope: &Scope) {
        let checkpoints = self.checkpoints(project);
        let scope = scope.clone();
        if !checkpoints.is_warm() {
            tokio::spawn(async move {
                checkpoints.take(&scope).await.inspect_err(|error| tracing::info!(%error, "no early checkpoint"))
            });
        }
    }

    /// Takes the checkpoint before an action of turn `id`. If this fails, nothing may be written.
    pub async fn watch(&self, id: TurnId, watched: &Watched) -> Result<Arc<Kept>, Error> {
        let mut last = self.checkpointing.lock().await;
        let project = self.turn(id).ok_or(Error::Gone)?.project;
        let is_fresh = last.as_ref().is_some_and(|last| last.project == project && last.ended.elapsed() < FRESH);
        let caught_up = self.catch_up(&project, watched).await;
        let has_begun = self.turn(id).is_some_and(|turn| turn.watch.before.is_some());
        if let Some(kept) = self.kept(&project).filter(|_| is_fresh && has_begun && caught_up.is_ok()) {
            return Ok(kept);
        }
        caught_up?;
        let taking = self.take(&mut last, &project, &watched.scope, self.lulls.reader());
        if has_begun {
            return taking.await;
        }
        let (kept, head) = tokio::join!(taking, head(&project));
        let kept = kept?;
        self.update(|stored| {
            let beside = stored.ledger.turns().iter().find(|turn| is_watched(turn, &project));
            let (before, head) =
                beside.map_or((Some(kept.id().to_owned()), head), |it| (it.watch.before.clone(), it.git.head.clone()));
            if let Some(turn) = stored.ledger.turn(id) {
                turn.watch.before = before;
                turn.git.head = head;
            }
        });
        Ok(kept)
    }

    /// What the last checkpoint of `project` has kept. Nothing if there is none, or the last try has failed.
    pub fn kept(&self, project: &Path) -> Option<Arc<Kept>> {
        self.kept.lock().iter().find(|(folder, _)| folder == project).map(|(_, kept)| kept.clone())
    }

    /// Takes a checkpoint now, whether or not a turn is open.
    pub async fn checkpoint(&self, project: &Path, scope: &Scope) -> Result<Arc<Kept>, Error> {
        self.take(&mut *self.checkpointing.lock().await, project, scope, self.lulls.reader()).await
    }

    /// Takes a checkpoint soon, while the model thinks or the user is asked.
    pub fn watch_soon(self: &Arc<Self>, project: &Path, scope: &Scope) {
        let record = self.clone();
        let project = project.to_owned();
        let scope = scope.clone();
        let asked = Instant::now();
        tokio::spawn(async move { record.take_between(&project, &scope, asked, record.lulls.reader()).await });
    }

    /// Takes a checkpoint, unless one has been begun since `asked`. Without it, more changes are in doubt.
    pub(crate) async fn take_between(
        &self,
        project: &Path,
        scope: &Scope,
        asked: Instant,
        lulls: impl Fn() -> Vec<Lull> + Send + 'static,
    ) {
        let mut last = self.checkpointing.lock().await;
        let is_due = !last.as_ref().is_some_and(|last| last.project == project && last.began >= asked);
        if is_due && self.read(|stored| stored.ledger.turns().iter().any(|turn| is_watched(turn, project))) {
            // A failure is in the log, and the next action tries again.
            drop(self.take(&mut last, project, scope, lulls).await);
        }
    }

    /// Notes that the user was still being asked about `call` at the time `at`. True the first time.
    pub fn still_asked(self: &Arc<Self>, environment: &Environment, call: &str, at: i64) -> bool {
        let Some(Action { call, turn, project, asked_until, .. }) = self.action(call) else { return true };
        self.note(turn, Deed::StillAsked { call, at });
        self.watch_soon(&project, &self.last_watched(environment, &project).scope);
        asked_until.is_none()
    }

    /// As the chat's last run had it.
    pub fn last_watched(&self, environment: &Environment, project: &Path) -> Watched {
        let (rules, folders) = self.read(|stored| (stored.deny_rules.clone(), stored.folders.clone()));
        Watched::new(environment, project, &rules, folders)
    }

    pub(crate) async fn take(
        &self,
        last: &mut Option<Taken>,
        project: &Path,
        scope: &Scope,
        lulls: impl Fn() -> Vec<Lull> + Send + 'static,
    ) -> Result<Arc<Kept>, Error> {
        let began = Instant::now();
        let taken = self.checkpoints(project).take_amid(scope, lulls).await.map(Arc::new);
        let mut known = self.kept.lock();
        known.retain(|(folder, _)| folder != project);
        known.truncate(MAX_FOLDERS);
        match &taken {
            Ok(kept) => {
                known.insert(0, (project.to_owned(), kept.clone()));
                *last = Some(Taken { project: project.to_owned(), began, ended: Instant::now() });
            }
            Err(error) => tracing::warn!(%error, "a checkpoint has failed"),
        }
        taken
    }
}

fn is_watched(turn: &Turn, project: &Path) -> bool {
    turn.outcome == Outcome::Running && turn.project == project && turn.watch.before.is_some()
}
