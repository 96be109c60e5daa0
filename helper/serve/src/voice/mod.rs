//! Runs `nightshift-voice`, which has the microphone and the speaker. It is apart so that a missing ALSA costs only Talk.

mod builder;

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use config::{Environment, Settings};
use futures_util::StreamExt;
use protocol::voice::{self as wire, Report, Request};
use store::json_line;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};

pub(crate) use self::builder::Builder;

const PATIENCE: Duration = Duration::from_secs(10);

/// The program ends, and frees the microphone, when its stdin closes. So it also ends when we are killed.
pub struct Voice {
    child: Child,
    stdin: Option<ChildStdin>,
    reports: FramedRead<ChildStdout, LinesCodec>,
    stderr: JoinHandle<Vec<u8>>,
}

impl Voice {
    /// Opens the devices, and returns the SDP offer too.
    pub async fn start(environment: &Environment, settings: &Settings) -> anyhow::Result<(Self, String)> {
        let mut child = command(environment, settings, "call")?
            .stdin(Stdio::piped())
            .spawn()
            .context("nightshift-voice cannot be started")?;
        let (stdout, stderr) =
            child.stdout.take().zip(child.stderr.take()).context("nightshift-voice has no output")?;
        let reports = FramedRead::new(stdout, LinesCodec::new_with_max_length(wire::MAX_LINE));
        let mut voice =
            Self { stdin: child.stdin.take(), child, reports, stderr: tokio::spawn(platform::process::tail(stderr)) };
        match timeout(PATIENCE, voice.next())
            .await
            .context("The audio devices did not open. Run `nightshift doctor`.")??
        {
            Report::Offer { protocol: wire::VERSION, sdp } => Ok((voice, sdp)),
            _ => bail!("nightshift-voice is of another version than the helper. Run `nightshift install`."),
        }
    }

    /// The next report, or why the audio has ended. No report is lost if this is cancelled.
    pub async fn next(&mut self) -> anyhow::Result<Report> {
        while let Some(Ok(line)) = self.reports.next().await {
            match serde_json::from_str(&line) {
                Ok(Report::Error { message }) => bail!(message),
                Ok(report) => return Ok(report),
                Err(_) => tracing::warn!("nightshift-voice has sent a line that is not understood"),
            }
        }
        let stderr = if self.stderr.is_finished() {
            (&mut self.stderr).await.ok()
        } else {
            timeout(PATIENCE, &mut self.stderr).await.ok().and_then(Result::ok)
        };
        Err(explain(&stderr.unwrap_or_default()))
    }

    pub async fn send(&mut self, request: Request) -> anyhow::Result<()> {
        let stdin = self.stdin.as_mut().context("The call has ended.")?;
        // A program that has ended says why in its last report.
        timeout(PATIENCE, stdin.write_all(&json_line(&request))).await.map(drop).context("nightshift-voice has hung.")
    }

    /// Gives the program a second to say goodbye to its peer.
    pub async fn stop(mut self) {
        self.stdin = None;
        if timeout(Duration::from_secs(1), self.child.wait()).await.is_err() {
            tracing::info!("nightshift-voice is slow to end, and is killed");
        }
    }
}

/// Names the devices that a call would use.
pub async fn check(environment: &Environment, settings: &Settings) -> anyhow::Result<String> {
    let output = timeout(PATIENCE, command(environment, settings, "check")?.stdin(Stdio::null()).output()).await;
    let output = output.context("The audio devices do not answer.")?.context("nightshift-voice cannot be started")?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    } else {
        Err(explain(&output.stderr))
    }
}

fn command(environment: &Environment, settings: &Settings, verb: &str) -> anyhow::Result<Command> {
    let program = environment.voice().context("Talk's program is gone. /nightshift talk builds it.")?;
    let mut command = platform::async_command(program);
    let devices = [("microphone", &settings.microphone), ("speaker", &settings.speaker)];
    command.arg(verb).args(devices.into_iter().filter_map(|(flag, name)| Some(format!("--{flag}={}", name.as_ref()?))));
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    Ok(command)
}

fn explain(stderr: &[u8]) -> anyhow::Error {
    match String::from_utf8_lossy(stderr).lines().rfind(|line| !line.trim().is_empty() && !line.starts_with("ALSA lib"))
    {
        Some(line) if line.contains("libasound") => {
            anyhow!("Talk needs the ALSA library. Install libasound2 (on Fedora, alsa-lib).")
        }
        Some(line) => anyhow!("{}", line.trim_start_matches("error: ")),
        None => anyhow!("nightshift-voice stopped unexpectedly. Start the call again."),
    }
}
