//! Keeps watch while a stand-in's commands run, for signs that a change is someone else's.
//!
//! No system tells an ordinary user who wrote a file. But Linux tells when the commands wrote nothing, and both systems
//! tell when a person was typing.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use checkpoint::Scope;
use handoff::claims::Lull;
use platform::{Activity, Host};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Action, Deed, Reach, Record};

const LOOK_EVERY: Duration = Duration::from_millis(50);
const LISTEN_EVERY: Duration = Duration::from_secs(2);
/// The least time between two checkpoints within a command. It grows with the command's age.
const CHECKPOINT_EVERY: Duration = Duration::from_millis(500);
/// How long a lull must go on after a change, to rule that out.
const LULL_CONFIRMED: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Lookout {
    pub record: Arc<Record>,
    pub host: Host,
    pub project: PathBuf,
    pub scope: Scope,
}

impl Lookout {
    /// It keeps watch until the guard is dropped.
    pub fn start(self) -> DropGuard {
        let stop = CancellationToken::new();
        let guard = stop.clone().drop_guard();
        tokio::spawn(async move {
            tokio::select! {
                () = stop.cancelled() => {}
                _ = async { tokio::join!(self.look(&stop), self.listen()) } => {}
            }
        });
        guard
    }

    /// Notes the lulls. In a long one it takes checkpoints, so that a file which both sides change has two changes.
    async fn look(&self, stop: &CancellationToken) {
        let began = Instant::now();
        let mut checkpoint_due = began + CHECKPOINT_EVERY;
        let mut checkpoint = None::<tokio::task::JoinHandle<()>>;
        let mut last = None::<Activity>;
        let mut still_since = 0;
        let mut unwritten_since = 0;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let before = checkpoint::now();
            let host = self.host.clone();
            let now = tokio::task::spawn_blocking(move || host.activity()).await.ok().flatten();
            let now = now.filter(|_| self.sees_all_actions());
            let both = last.zip(now);
            last = now;
            if both.is_some_and(|(last, now)| last.ran == now.ran) {
                self.record.lulls.note(Lull { time: still_since..before, is_still: true });
            } else {
                still_since = checkpoint::now();
            }
            if both.is_none_or(|(last, now)| last.wrote != now.wrote) {
                unwritten_since = checkpoint::now();
                continue;
            }
            self.record.lulls.note(Lull { time: unwritten_since..before, is_still: false });
            let is_long = Duration::from_nanos((before - unwritten_since).unsigned_abs()) >= LULL_CONFIRMED;
            if is_long && Instant::now() >= checkpoint_due && checkpoint.as_ref().is_none_or(|it| it.is_finished()) {
                checkpoint_due = Instant::now() + CHECKPOINT_EVERY + began.elapsed() / 10;
                checkpoint = Some(tokio::spawn(self.clone().take_checkpoint(stop.clone())));
            }
        }
    }

    async fn take_checkpoint(self, stop: CancellationToken) {
        let lulls = self.record.lulls.clone();
        let once_confirmed = move || {
            let until = Instant::now() + LULL_CONFIRMED;
            while Instant::now() < until && !stop.is_cancelled() {
                std::thread::sleep(LOOK_EVERY / 5);
            }
            lulls.all()
        };
        self.record.take_between(&self.project, &self.scope, Instant::now(), once_confirmed).await;
    }

    /// What a Codex with its own tools does is not among the host's children.
    fn sees_all_actions(&self) -> bool {
        self.open_actions().iter().all(|action| action.command.is_some() || action.reach != Reach::Anything)
    }

    /// Notes when a person is at work.
    async fn listen(&self) {
        let mut since = SystemTime::now() + LISTEN_EVERY / 2;
        loop {
            tokio::time::sleep(LISTEN_EVERY).await;
            let host = self.host.clone();
            let project = sandbox::resolved(&self.project);
            let Ok(Some(input)) = tokio::task::spawn_blocking(move || host.last_input(&project, since)).await else {
                continue;
            };
            since = input + LISTEN_EVERY / 2;
            let at = checkpoint::now() - i64::try_from(input.elapsed().unwrap_or_default().as_nanos()).unwrap_or(0);
            let is_news =
                |action: &Action| action.project == self.project && action.began < at && !action.was_attended();
            for Action { turn, call, .. } in self.open_actions().into_iter().filter(is_news) {
                self.record.note(turn, Deed::Attended { call, at });
            }
        }
    }

    fn open_actions(&self) -> Vec<Action> {
        self.record.read(|stored| stored.actions.iter().filter(|action| action.ended.is_none()).cloned().collect())
    }
}

impl Record {
    /// Notes that the stand-in behind `call`, which has its own tools, has used none during `time`.
    pub fn note_idle(&self, call: &str, time: std::ops::Range<i64>) {
        let overlaps = |action: &Action| action.goes_on || action.ended.is_none_or(|ended| ended > time.start);
        let is_other = |action: &&Action| action.call != call && action.reach != Reach::Delegated;
        if !time.is_empty() && !self.read(|stored| stored.actions.iter().filter(is_other).any(overlaps)) {
            self.lulls.note(Lull { time, is_still: true });
        }
    }
}
