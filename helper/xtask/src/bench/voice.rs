//! The voice program's delay, CPU time and memory, on paced file devices against a peer on loopback.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sysinfo::{Pid, ProcessesToUpdate, System};
use testkit::audio::{best_match, speech};
use testkit::{Devices, Network, Peer, Value, json};

use super::report;
use crate::shell;

/// Sets the length of the call on a bad network.
const SECONDS: &str = "NIGHTSHIFT_BENCH_CALL_SECONDS";
/// The exchanges behind each delay.
const ROUNDS: usize = 9;

pub(super) fn run(helper: &Path) -> Result<()> {
    if !cfg!(target_os = "linux") {
        eprintln!("The voice benchmark needs ALSA's file devices. Run it on Linux.");
        return Ok(());
    }
    let seconds = std::env::var(SECONDS).map_or(Ok(600), |seconds| seconds.parse());
    let seconds: u64 = seconds.with_context(|| format!("Set {SECONDS} to a whole number"))?;
    // Quietly, since the table has begun.
    let profile =
        helper.parent().and_then(|folder| folder.file_name()?.to_str()).context("The helper has no folder")?;
    let built = shell::cargo(&["build", "--quiet", "--profile", profile, "--package", "nightshift-voice"]).status()?;
    ensure!(built.success(), "nightshift-voice did not build. It needs pkg-config and ALSA's headers.");
    let program = helper.with_file_name("nightshift-voice");

    let mut call = Call::start(&program, Network::default())?;
    let [up, down] = call.delays()?;
    report("Talk: from the microphone to the network, against 150 ms", "ms", up, 150.0, Some(1.0));
    report("From the network to the speaker, against 150 ms", "ms", down, 150.0, Some(1.0));
    drop(call);

    let mut call = Call::start(&program, Network { loss: 0.05, jitter: Duration::from_millis(30) })?;
    let start = Instant::now();
    let cpu_before = call.usage()?.0;
    let early = call.delays()?;
    let early_memory = call.usage()?.1;
    let last_rounds = start.elapsed();
    while start.elapsed() + last_rounds < Duration::from_secs(seconds) {
        call.exchange();
    }
    let late = call.delays()?;
    let (cpu, late_memory) = call.usage()?;
    let length = start.elapsed().as_secs_f64();
    let what = format!("CPU in a call of {length:.0} s with 5% loss and 30 ms of jitter, against 15% of a core");
    report(&what, "%", (cpu - cpu_before) / length * 100.0, 15.0, Some(1.0));
    report("Its memory at the end, against the start", "MB", late_memory, early_memory, Some(1.1));
    report("Its delay from the microphone at the end, against the start", "ms", late[0], early[0], Some(1.25));
    report("Its delay to the speaker at the end, against the start", "ms", late[1], early[1], Some(1.25));
    Ok(())
}

struct Call {
    child: Child,
    devices: Devices,
    peer: Peer,
    exchanges: u64,
    _folder: tempfile::TempDir,
}

impl Call {
    fn start(program: &Path, network: Network) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let devices = Devices::new(folder.path());
        let mut command = Command::new(program);
        command.arg("call").env_clear().env("ALSA_CONFIG_PATH", devices.config());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no stdout")?).lines();
        let mut next = |kind: &str| {
            let line: Value = lines.next().context("the voice program ended")??.parse()?;
            ensure!(line["type"] == kind, "the voice program said {line}");
            Ok(line)
        };
        let (peer, sdp) = Peer::answer(next("offer")?["sdp"].as_str().unwrap_or_default(), network);
        writeln!(child.stdin.as_ref().context("no stdin")?, "{}", json!({"type": "answer", "sdp": sdp}))?;
        next("connected")?;
        std::thread::spawn(move || lines.map_while(Result::ok).count());
        Ok(Self { child, devices, peer, exchanges: 0, _folder: folder })
    }

    /// Each side speaks in turn. Returns how long each sound took to arrive, if it could be found.
    fn exchange(&mut self) -> [Option<Duration>; 2] {
        let Self { devices, peer, exchanges, .. } = self;
        *exchanges += 1;
        let question = speech(2 * *exchanges, 0.6);
        let answer = speech(2 * *exchanges + 1, 0.6);
        devices.forget();
        peer.forget();
        devices.speak(&question);
        std::thread::sleep(Duration::from_millis(700));
        peer.say(&answer);
        std::thread::sleep(Duration::from_millis(1000));
        let find = |sound, recording: Vec<i16>| Some(best_match(sound, &recording)).filter(|found| found.0 > 0.5);
        let up = find(&question, peer.heard()).and_then(|(_, at)| peer.heard_at(at)).zip(devices.spoken_at(0));
        let down = find(&answer, devices.played()).and_then(|(_, at)| devices.played_at(at)).zip(peer.said_at(0));
        [up, down].map(|times| times.map(|(arrived, left)| arrived - left))
    }

    /// The median delay in milliseconds, from the microphone and to the speaker.
    fn delays(&mut self) -> Result<[f64; 2]> {
        let rounds: Vec<_> = (0..ROUNDS).map(|_| self.exchange()).collect();
        let median = |way: usize| {
            let mut times: Vec<_> = rounds.iter().filter_map(|round| round[way]).collect();
            ensure!(times.len() > ROUNDS / 2, "most of the sounds did not arrive: {rounds:?}");
            times.sort();
            Ok(times[times.len() / 2].as_secs_f64() * 1e3)
        };
        Ok([median(0)?, median(1)?])
    }

    /// CPU seconds so far, and resident megabytes.
    fn usage(&self) -> Result<(f64, f64)> {
        let mut system = System::new();
        let pid = Pid::from_u32(self.child.id());
        system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true);
        let process = system.process(pid).context("the voice program ended")?;
        Ok((process.accumulated_cpu_time() as f64 / 1e3, process.memory() as f64 / 1e6))
    }
}

impl Drop for Call {
    /// Waiting closes stdin, which ends the program.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
