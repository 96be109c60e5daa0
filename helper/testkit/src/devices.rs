//! A microphone and a speaker: ALSA's file devices on FIFOs, which we fill and drain in real time.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};

use crate::audio::{FRAME, RATE};
use crate::tape::{Tapes, duration};

const TICK: Duration = Duration::from_millis(4);
/// How far a program may fall behind the speaker and still catch up.
const LAG: Duration = Duration::from_millis(200);

/// ALSA's `default` device, also listed as `headset`. The microphone delivers 20 ms at a time, and ALSA pads a short
/// read, so a capture period must divide 20 ms.
#[derive(Clone)]
pub struct Devices {
    folder: PathBuf,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    tapes: Tapes,
    is_unplugged: bool,
}

impl Devices {
    pub fn new(folder: impl AsRef<Path>) -> Self {
        let devices = Self { folder: folder.as_ref().to_owned(), state: Arc::default() };
        let microphone = devices.microphone();
        let speaker = devices.folder.join("speaker");
        fs::create_dir_all(&devices.folder).expect("create the devices' folder");
        assert!(Command::new("mkfifo").args([&microphone, &speaker]).status().expect("run mkfifo").success());
        let device = |files: String| {
            let file = format!("type file slave.pcm {{ type null }} format raw {files}");
            format!("{{ type plug slave {{ format S16_LE rate {RATE} channels 1 pcm {{ {file} }} }} }}")
        };
        let capture = device(format!("file \"/dev/null\" infile \"{}\"", microphone.display()));
        let playback = device(format!("file \"{}\"", speaker.display()));
        let both = format!("type asym\n  capture.pcm {capture}\n  playback.pcm {playback}");
        let config = format!("pcm.!default {{ {both} }}\npcm.headset {{ {both}\n  hint.description \"Headset\" }}\n");
        fs::write(devices.config(), config).expect("write ALSA's settings");

        // A program keeps this pipe full, so its size is delay. One page is the least.
        let speaker = open(&speaker, OFlags::RDONLY, Some(4096)).expect("open the speaker");
        let state = Arc::downgrade(&devices.state);
        std::thread::spawn(move || pace(&state, &microphone, speaker));
        devices
    }

    /// The value for `ALSA_CONFIG_PATH`.
    pub fn config(&self) -> PathBuf {
        self.folder.join("alsa.conf")
    }

    /// Queues sound for the microphone. As in a room, it passes whether or not anyone listens.
    pub fn speak(&self, samples: &[i16]) {
        self.state.lock().tapes.queued.extend(samples);
    }

    pub fn is_speaking(&self) -> bool {
        !self.state.lock().tapes.queued.is_empty()
    }

    pub fn played(&self) -> Vec<i16> {
        self.state.lock().tapes.received.samples.clone()
    }

    /// When a sample reached the microphone. `index` counts through all that was given to `speak`.
    pub fn spoken_at(&self, index: usize) -> Option<Instant> {
        self.state.lock().tapes.sent.time_of(index)
    }

    /// When a sample of `played` left the speaker.
    pub fn played_at(&self, index: usize) -> Option<Instant> {
        self.state.lock().tapes.received.time_of(index)
    }

    /// Drops what was spoken and played so far. Indices start again at 0.
    pub fn forget(&self) {
        self.state.lock().tapes.forget();
    }

    pub fn is_microphone_open(&self) -> bool {
        open(&self.microphone(), OFlags::WRONLY, None).is_some()
    }

    /// Writes to the open speaker fail, the open microphone is at its end, and neither opens again.
    pub fn unplug(&self) {
        fs::write(self.config(), "").expect("empty ALSA's settings");
        self.state.lock().is_unplugged = true;
    }

    fn microphone(&self) -> PathBuf {
        self.folder.join("microphone")
    }
}

/// Never blocks. Opening to write fails unless somebody reads.
fn open(fifo: &Path, access: OFlags, _size: Option<usize>) -> Option<File> {
    let file = File::from(rustix::fs::open(fifo, access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok()?);
    #[cfg(target_os = "linux")]
    if let Some(size) = _size {
        let _ = rustix::pipe::fcntl_setpipe_size(&file, size);
    }
    Some(file)
}

fn pace(state: &Weak<Mutex<State>>, fifo: &Path, mut speaker: File) {
    let mut microphone: Option<File> = None;
    let mut captured_to = Instant::now();
    let mut played_to = None;
    while let Some(shared) = state.upgrade() {
        let mut state = shared.lock();
        let now = Instant::now();
        if state.is_unplugged {
            return;
        }
        while captured_to + duration(FRAME) <= now {
            let bytes: Vec<_> = state.tapes.next_frame(captured_to).into_iter().flat_map(i16::to_le_bytes).collect();
            // A full pipe is an overrun, which loses the frame.
            microphone.take_if(|pipe| pipe.write(&bytes).is_err_and(|error| error.kind() == ErrorKind::BrokenPipe));
            captured_to += duration(FRAME);
        }
        // A reader drains this pipe at once, so room for a few frames adds no delay.
        microphone = microphone.or_else(|| open(fifo, OFlags::WRONLY, Some(16_384)));

        played_to = played_to.filter(|time| now < *time + LAG);
        while played_to.is_none_or(|time| time <= now) {
            let mut bytes = [0; FRAME / 2];
            let Ok(count @ 1..) = speaker.read(&mut bytes) else { break };
            let start = played_to.unwrap_or(now);
            let samples = bytes[..count].chunks_exact(2).map(|pair| i16::from_le_bytes([pair[0], pair[1]]));
            state.tapes.received.record(samples, now);
            played_to = Some(start + duration(count / 2));
        }
        drop(state);
        std::thread::sleep(TICK);
    }
}
