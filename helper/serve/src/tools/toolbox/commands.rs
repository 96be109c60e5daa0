//! The toolbox's shell, in Codex's sandbox.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use codex::Codex;
use jobs::ProjectCopy;
use platform::process::Supervised;
use sandbox::{Permissions, Rules, SharedFolder};
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use crate::policy::confinement::{proxy_opening, shell_of};
use crate::policy::permit::Permit;
use crate::policy::{grants, shared_folders, shims};
use crate::request::Situation;

/// The command comes on stdin, so its length has no limit. The first byte of the output shows that the sandbox started.
const READ_COMMAND: &str = "__ns_command=$(cat); exec 2>&1 < /dev/null; printf .; ";
const RUN_COMMAND: &str = r#"eval "$__ns_command""#;
const TIMEOUT: Duration = Duration::from_secs(600);
/// The sandbox fails to start if a path that it is mounting vanishes, as other programs' sockets do all the time.
const MAX_STARTS: usize = 5;
/// In bytes: how much is kept of each end of a long output.
const KEPT: usize = 15_000;

#[derive(Deserialize)]
pub(super) struct Bash {
    command: String,
    /// In milliseconds.
    timeout: Option<u64>,
}

pub(super) struct Commands {
    situation: Situation,
    copy: Option<ProjectCopy>,
    /// Planned at the first command.
    sandbox: Option<(Codex, Permissions, Rules)>,
}

impl Commands {
    pub(super) fn new(situation: Situation, copy: Option<ProjectCopy>) -> Self {
        Self { situation, copy, sandbox: None }
    }

    pub(super) async fn run(&mut self, bash: &Bash, stop: &CancellationToken) -> anyhow::Result<String> {
        let timeout = bash.timeout.map_or(TIMEOUT, Duration::from_millis);
        let mut complaint = String::new();
        for _ in 0..MAX_STARTS {
            let (mut process, shared) =
                self.start(&bash.command).await.context("No command can run. The other tools work")?;
            let mut output = Output::default();
            let code = tokio::select! {
                code = output.take_all(&mut process) => code,
                () = tokio::time::sleep(timeout) => None,
                () = stop.cancelled() => None,
            };
            process.stop().await;
            self.situation.services.end_in_copy(self.situation.folder().to_owned(), &shared, &bash.command);
            let Some(code) = code else { bail!("The command was stopped before its end.\n{}", output.text()) };
            if output.has_started() {
                ensure!(code == 0, "Exit code {code}\n{}", output.text());
                return Ok(output.text());
            }
            complaint = process.complaints().await;
        }
        bail!("The command did not run, since its sandbox does not start: {}", complaint.trim())
    }

    async fn start(&mut self, command: &str) -> anyhow::Result<(Supervised, Vec<SharedFolder>)> {
        let (codex, permissions, rules) = match self.sandbox.take() {
            Some(sandbox) => self.sandbox.insert(sandbox),
            None => self.sandbox.insert(self.plan().await?),
        };
        let situation = &self.situation;
        let mut permissions = permissions.clone();
        let shims = shims::provide(&situation.record, situation.folder(), command, &mut permissions)?;
        let mut shared = Vec::new();
        if !situation.services.is_isolated {
            shared = shared_folders::open(situation, command, rules, &mut permissions);
        }
        permissions.forget_vanished();
        let script = [READ_COMMAND, &proxy_opening(&permissions), &shims, RUN_COMMAND].concat();
        let shell = shell_of(&situation.services.environment);
        let argv = [&*shell, "-c", &script];
        Ok((codex.clone().start_in_sandbox(situation.folder(), &permissions, &argv, command).await?, shared))
    }

    async fn plan(&self) -> anyhow::Result<(Codex, Permissions, Rules)> {
        let Situation { services, record, scene, .. } = &self.situation;
        let settings = self.situation.settings()?;
        let config = services.engines.codex_settings(&settings, &scene.project).await?;
        let permit =
            Permit::for_job(&self.situation, &settings, config.restraints(), self.copy.as_ref(), Vec::new()).await?;
        for notice in permit.notices {
            record.tell_once(notice);
        }
        let mut permissions = permit.permissions;
        if self.copy.is_some() && config.is_unmanaged {
            permissions.use_proxy(grants::of(record, &settings).hosts());
        }
        config.admit(&permissions)?;
        services.require_proof(&settings, &permissions).await?;
        Ok((services.engines.codex_for_commands(&settings).await?, permissions, permit.watched.rules))
    }
}

/// The two ends of what a command has printed.
#[derive(Default)]
struct Output {
    start: Vec<u8>,
    end: VecDeque<u8>,
    is_cut: bool,
}

impl Output {
    /// Returns the exit code.
    async fn take_all(&mut self, process: &mut Supervised) -> Option<i32> {
        let mut stdout = process.stdout.take()?;
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = stdout.read(&mut buffer).await {
            self.add(&buffer[..count]);
        }
        process.exit_code().await
    }

    fn add(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(KEPT - self.start.len()));
        self.start.extend(first);
        self.end.extend(rest);
        self.is_cut |= self.end.len() > KEPT;
        self.end.drain(..self.end.len().saturating_sub(KEPT));
    }

    fn has_started(&self) -> bool {
        !self.start.is_empty()
    }

    /// A line that is cut is left out, since half a secret would not be masked.
    fn text(&self) -> String {
        let start = self.start.get(1..).unwrap_or_default();
        let end = Vec::from(self.end.clone());
        if !self.is_cut {
            return String::from_utf8_lossy(&[start, &end].concat()).into_owned();
        }
        let start = String::from_utf8_lossy(start);
        let end = String::from_utf8_lossy(&end);
        let first_lines = start.rsplit_once('\n').unwrap_or_default().0;
        let last_lines = end.split_once('\n').unwrap_or_default().1;
        format!("{first_lines}\n[The middle is left out.]\n{last_lines}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_output_keeps_the_whole_lines_at_both_ends() {
        let mut output = Output::default();
        output.add(b".");
        for number in 0..100_000 {
            output.add(format!("<{number}>\n").as_bytes());
        }
        let text = output.text();
        assert!(text.starts_with("<0>\n") && text.ends_with("<99999>\n") && text.len() < 3 * KEPT);
        assert_eq!(text.lines().filter(|line| !line.starts_with('<') || !line.ends_with('>')).count(), 1);
    }
}
