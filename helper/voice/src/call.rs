//! One call, from opening the devices to hanging up.

use std::time::{Duration, Instant};

use anyhow::Result;
use protocol::voice::{Report, VERSION};

use crate::capture::Capture;
use crate::devices::{self, Names, Side};
use crate::owner::{Owner, report};
use crate::peer::Peer;
use crate::playback;
use crate::silence::Silence;

/// The longest that recorded sound, a request or one of WebRTC's timers waits to be noticed.
const TICK: Duration = Duration::from_millis(5);
/// A longer turn means that the whole process was held up, which is no fault of a device.
const LONGEST_TURN: Duration = Duration::from_millis(250);
const LEVEL_EVERY: Duration = Duration::from_millis(200);

pub(crate) fn run(names: Names, mut silence: Silence, owner: &Owner) -> Result<()> {
    let (mut capture, mut speaker, packets) = devices::promptly(move || {
        let microphone = names.find(Side::Microphone)?;
        let speaker = names.find(Side::Speaker)?;
        let (speaker, packets, played) = playback::start(&speaker)?;
        Ok((Box::new(Capture::start(&microphone, played)?), speaker, packets))
    })?;
    let (mut peer, sdp) = Peer::offer(packets)?;
    report(&Report::Offer { protocol: VERSION, sdp });

    let mut last_turn = Instant::now();
    let mut last_reading = Instant::now();
    let mut connected = false;
    let mut shown = None;
    while !owner.gone() {
        if let Some(sdp) = owner.answer()? {
            peer.accept(&sdp)?;
        }
        peer.turn(TICK)?;
        let now = Instant::now();
        let elapsed = (now - std::mem::replace(&mut last_turn, now)).min(LONGEST_TURN);
        capture.stream.watch(elapsed)?;
        speaker.watch(elapsed)?;
        capture.collect(elapsed);
        silence.watch(capture.has_heard, if connected { elapsed } else { Duration::ZERO })?;
        loop {
            if owner.muted() || !connected {
                capture.withhold()?;
            }
            let Some(packet) = capture.packet()? else { break };
            peer.send(packet)?;
        }
        if !connected && peer.connected() {
            connected = true;
            last_reading = now;
            report(&Report::Connected);
        }
        if connected && now - last_reading >= LEVEL_EVERY {
            last_reading = now;
            let level = capture.level();
            if shown.replace(level) != Some(level) {
                report(&Report::Level { level });
            }
        }
    }
    Ok(())
}
