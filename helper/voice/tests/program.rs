//! The real program, on ALSA's file devices, against a peer on loopback.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use testkit::audio::{RATE, best_match, peak, speech};
use testkit::{Devices, Expect, Network, Peer, Value, eventually, json};

fn program(config: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nightshift-voice"));
    command.args(arguments).env_clear().env("ALSA_CONFIG_PATH", config);
    command
}

fn devices() -> (TempDir, Devices) {
    let folder = TempDir::new().expect("a folder");
    let devices = Devices::new(folder.path());
    (folder, devices)
}

/// Replaces a part of ALSA's settings.
fn rewire(devices: &Devices, from: &str, to: &str) {
    let config = std::fs::read_to_string(devices.config()).expect("read ALSA's settings");
    std::fs::write(devices.config(), config.has(from).replace(from, to)).expect("write ALSA's settings");
}

struct Call {
    child: Child,
    lines: Receiver<Value>,
}

impl Call {
    fn start(devices: &Devices) -> Self {
        Self::start_with(devices, &["call"])
    }

    fn start_with(devices: &Devices, arguments: &[&str]) -> Self {
        let mut command = program(&devices.config(), arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("start the program");
        let output = BufReader::new(child.stdout.take().expect("a pipe"));
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line.parse().expect("JSON")))
        });
        Self { child, lines }
    }

    fn send(&mut self, request: Value) {
        writeln!(self.child.stdin.as_ref().expect("a pipe"), "{request}").expect("write a request");
    }

    #[track_caller]
    fn next(&self, kind: &str) -> Value {
        loop {
            let line = self.lines.recv_timeout(Duration::from_secs(20)).expect(kind);
            if line["type"] == kind {
                return line;
            }
            assert_eq!(line["type"], "level", "{line}");
        }
    }

    fn peer(&self) -> (Peer, String) {
        let offer = self.next("offer");
        assert_eq!(offer["protocol"], 1);
        Peer::answer(offer["sdp"].as_str().expect("SDP"), Network::default())
    }

    fn connect(&mut self) -> Peer {
        let (peer, sdp) = self.peer();
        self.send(json!({"type": "answer", "sdp": sdp}));
        self.next("connected");
        peer
    }

    fn levels(&self) -> Vec<u64> {
        self.lines.try_iter().map(|line| line["level"].as_u64().expect("a level")).collect()
    }

    #[track_caller]
    fn fails(mut self, cause: &str) {
        self.next("error")["message"].to_string().has(cause);
        eventually("the exit", 2, || matches!(self.child.try_wait(), Ok(Some(status)) if status.code() == Some(1)));
    }

    #[track_caller]
    fn hang_up(mut self) {
        let start = Instant::now();
        self.child.stdin = None;
        eventually("the exit", 2, || matches!(self.child.try_wait(), Ok(Some(status)) if status.success()));
        assert!(start.elapsed() < Duration::from_millis(500), "{:?}", start.elapsed());
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
fn arrives(sound: &[i16], recording: impl Fn() -> Vec<i16>) {
    sleep(Duration::from_secs_f64(sound.len() as f64 / RATE as f64 + 0.6));
    let (score, _) = best_match(sound, &recording());
    println!("correlation {score:.2}");
    assert!(score > 0.6, "correlation {score:.2}");
}

#[test]
fn sound_goes_both_ways_until_stdin_ends() {
    let (_folder, devices) = devices();
    let mut call = Call::start(&devices);
    let peer = call.connect();
    let question = speech(1, 2.0);
    let answer = speech(2, 2.0);
    devices.speak(&question);
    arrives(&question, || peer.heard());
    let levels = call.levels();
    assert!(levels.iter().any(|level| (4..=8).contains(level)), "{levels:?}");
    assert!(levels.windows(2).all(|pair| pair[0] != pair[1]), "{levels:?}");
    peer.say(&answer);
    arrives(&answer, || devices.played());
    call.hang_up();
    assert!(!devices.is_microphone_open());
    eventually("the goodbye", 2, || !peer.is_connected());
}

/// ALSA's `multi` fixes the channel count, but garbles playback to a file. Only hardware fixes the rate.
#[test]
fn a_stereo_microphone_works() {
    let (_folder, devices) = devices();
    let stereo = "type multi bindings [ { slave a channel 0 } { slave a channel 1 } ] slaves.a.channels 2";
    rewire(&devices, "type plug slave {", &format!("{stereo} slaves.a.pcm.type plug slaves.a.pcm.slave {{"));
    let mut call = Call::start(&devices);
    let peer = call.connect();
    let question = speech(1, 1.5);
    devices.speak(&question);
    arrives(&question, || peer.heard());
}

#[test]
fn nothing_is_sent_from_before_the_connection_or_while_muted() {
    let (_folder, devices) = devices();
    let mut call = Call::start(&devices);
    let (peer, sdp) = call.peer();
    let speak = || {
        devices.speak(&speech(1, 1.0));
        eventually("the end of the speech", 5, || !devices.is_speaking());
    };
    speak();
    call.send(json!({"type": "answer", "sdp": sdp}));
    call.next("connected");
    sleep(Duration::from_millis(400));
    call.send(json!({"type": "mute", "muted": true}));
    speak();
    call.send(json!({"type": "mute", "muted": false}));
    sleep(Duration::from_millis(400));
    let heard = peer.heard();
    assert!(heard.len() > RATE && peak(&heard) < 50, "{} samples, peak {}", heard.len(), peak(&heard));
    assert_eq!(call.levels(), [0]);

    let sound = speech(2, 1.0);
    devices.speak(&sound);
    arrives(&sound, || peer.heard());
    devices.speak(&speech(3, 5.0));
    sleep(Duration::from_millis(500));
    call.send(json!({"type": "mute", "muted": true}));
    sleep(Duration::from_millis(300));
    peer.forget();
    sleep(Duration::from_millis(500));
    assert!(peak(&peer.heard()) < 50);
    assert_eq!(call.levels().last(), Some(&0));
}

#[test]
fn the_end_of_stdin_ends_every_state() {
    let (folder, devices) = devices();
    let call = Call::start(&devices);
    call.next("offer");
    call.hang_up();

    let mut call = Call::start(&devices);
    let (peer, sdp) = call.peer();
    peer.stop();
    call.send(json!({"type": "answer", "sdp": sdp}));
    call.hang_up();

    stick(&devices, folder.path());
    let call = Call::start(&devices);
    sleep(Duration::from_millis(500));
    call.hang_up();
}

/// Makes opening the microphone block: it is a FIFO that nobody writes to.
fn stick(devices: &Devices, folder: &Path) {
    assert!(Command::new("mkfifo").arg(folder.join("stuck")).status().expect("run mkfifo").success());
    rewire(devices, "/microphone\"", "/stuck\"");
}

#[test]
fn a_device_that_never_opens_is_reported() {
    let (folder, devices) = devices();
    stick(&devices, folder.path());
    Call::start(&devices).fails("did not open within 10 s");
}

#[test]
fn a_missing_device_fails_before_the_offer() {
    for (direction, cause) in [("capture.pcm", "No microphone can be used"), ("playback.pcm", "No speaker can be used")]
    {
        let (_folder, devices) = devices();
        rewire(&devices, direction, "comment");
        Call::start(&devices).fails(cause);
    }
}

#[test]
fn an_unplugged_device_ends_the_call() {
    let (_folder, devices) = devices();
    let mut call = Call::start(&devices);
    let _peer = call.connect();
    devices.unplug();
    call.fails("unplugged");
}

#[test]
fn a_microphone_that_gives_only_zeros_is_reported_and_a_quiet_one_is_not() {
    let (_folder, devices) = devices();
    let mut call = Call::start_with(&devices, &["call", "--silence-limit", "2"]);
    let _peer = call.connect();
    call.fails("Privacy & Security > Microphone");

    let mut call = Call::start_with(&devices, &["call", "--silence-limit", "2"]);
    call.send(json!({"type": "mute", "muted": true}));
    let _peer = call.connect();
    // The faintest noise that there is, and then zeros, as from a noise gate.
    devices.speak(&[1; RATE / 2]);
    sleep(Duration::from_secs(4));
    assert_eq!(call.levels(), [0]);
    call.hang_up();
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let (_folder, devices) = devices();
    for (arguments, code) in [(&["check"][..], 0), (&["check", "--speaker", "piano"], 1)] {
        let (_, pipe) = std::io::pipe().unwrap();
        let status = program(&devices.config(), arguments).stdout(pipe.try_clone().unwrap()).stderr(pipe).status();
        assert_eq!(status.unwrap().code(), Some(code));
    }
}

#[test]
fn a_stalled_speaker_ends_the_call() {
    let (folder, devices) = devices();
    let fifo = folder.path().join("unread");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let _reader = std::fs::File::options().read(true).write(true).open(fifo).unwrap();
    rewire(&devices, "/speaker\"", "/unread\"");
    let mut call = Call::start(&devices);
    let _peer = call.connect();
    call.fails("The speaker stopped responding");
}

#[test]
fn unusable_answers_and_requests_are_reported() {
    let (_folder, devices) = devices();
    for (from, to, cause) in [
        ("v=0", "nonsense", "not valid SDP"),
        ("a=fingerprint", "a=other", "answer to the call cannot be used"),
        ("a=sendrecv", "a=inactive", "no two-way Opus audio"),
        ("opus/48000/2", "PCMU/8000", "answer to the call cannot be used"),
    ] {
        let mut call = Call::start(&devices);
        let (_peer, sdp) = call.peer();
        call.send(json!({"type": "answer", "sdp": sdp.replace(from, to)}));
        call.fails(cause);
    }
    let mut call = Call::start(&devices);
    call.next("offer");
    call.send(json!({"type": "mute"}));
    call.fails("could not read a request");
}

#[test]
fn blocked_udp_is_reported() {
    let (_folder, devices) = devices();
    let mut call = Call::start(&devices);
    let (peer, sdp) = call.peer();
    peer.stop();
    call.send(json!({"type": "answer", "sdp": sdp}));
    call.fails("UDP may be blocked");
}

#[test]
fn a_dropped_call_is_reported() {
    let (_folder, devices) = devices();
    let mut call = Call::start(&devices);
    let peer = call.connect();
    peer.stop();
    call.fails("The call was dropped");
}

#[test]
fn check_names_the_devices_or_the_way_out() {
    let (_folder, devices) = devices();
    let run = |arguments: &[&str], code| {
        let output = program(&devices.config(), arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        let text = String::from_utf8(if code == 0 { output.stdout } else { output.stderr }).unwrap();
        text.lines().last().unwrap().to_owned()
    };
    assert_eq!(run(&["--version"], 0), concat!("nightshift-voice ", env!("CARGO_PKG_VERSION")));
    assert_eq!(run(&["check", "--microphone", "EADs"], 0), "microphone Headset, speaker Default Audio Device");
    run(&["check", "--speaker", "piano"], 1).has("No speaker matches \"piano\". Set `speaker`").has("\"Headset\"");
    devices.unplug();
    run(&["check"], 1).has("No microphone can be used").has("`microphone` setting");
}
