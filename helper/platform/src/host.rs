//! The Claude Code process that started this one.

use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, getppid};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::{Activity, activity, presence, strays};

const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
pub struct Host {
    pid: Option<Pid>,
    /// Its process id and start time, which together name it across restarts of the helper.
    pub identity: String,
    /// Its command line.
    pub arguments: Vec<String>,
}

impl Host {
    pub fn find() -> Self {
        let pid = getppid();
        let id = sysinfo::Pid::from_u32(Pid::as_raw(pid).unsigned_abs());
        let mut system = System::new();
        let wanted = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted.without_tasks());
        let process = system.process(id);
        let words = process.into_iter().flat_map(|process| process.cmd());
        Self {
            pid,
            identity: format!("{id}-{}", process.map_or(0, sysinfo::Process::start_time)),
            arguments: words.map(|word| word.to_string_lossy().into_owned()).collect(),
        }
    }

    /// Our stdin is closed from the start, so a new parent is the only sign that Claude Code was killed.
    pub fn is_alive(&self) -> bool {
        getppid() == self.pid
    }

    /// Resolves once it is no longer alive. Nothing announces a new parent, so this looks.
    pub async fn gone(&self) {
        while self.is_alive() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// What its commands have done so far, where the system tells. It blocks.
    pub fn activity(&self) -> Option<Activity> {
        activity::of_children(Pid::as_raw(self.pid))
    }

    /// When someone last used the keyboard in a way that could change `project`, if that was after `since`. It blocks.
    pub fn last_input(&self, project: &Path, since: SystemTime) -> Option<SystemTime> {
        presence::last_input(Pid::as_raw(self.pid), project, since)
    }

    /// Ends what its commands have cut loose while it gave them `mark`, an entry of the environment. It blocks.
    pub fn end_strays(&self, mark: &str) {
        strays::end(Pid::as_raw(self.pid), mark);
    }

    /// Whether it was started with `flag`.
    pub fn has(&self, flag: &str) -> bool {
        self.arguments.iter().any(|word| word.split('=').next() == Some(flag))
    }

    /// What follows `flag` on its command line.
    pub fn value_of(&self, flag: &str) -> Option<&str> {
        self.values_of(flag).next()
    }

    /// The same, for a flag that can be given several times.
    pub fn values_of(&self, flag: &str) -> impl Iterator<Item = &str> {
        let uses = self.arguments.iter().enumerate().filter(move |(_, word)| word.split('=').next() == Some(flag));
        uses.filter_map(|(at, word)| {
            word.split_once('=').map(|(_, value)| value).or_else(|| self.arguments.get(at + 1).map(String::as_str))
        })
    }
}
