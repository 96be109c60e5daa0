//! The far end of a call's audio: WebRTC with Opus, on loopback, over a network as bad as a test asks for.

use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use opus_rs::{Application, OpusDecoder, OpusEncoder};
use parking_lot::Mutex;
use str0m::change::SdpOffer;
use str0m::format::Codec;
use str0m::media::{Frequency, MediaData, MediaTime, Mid};
use str0m::net::{Protocol, Receive};
use str0m::{Candidate, Event, Input, Output, Rtc, RtcError};

use crate::audio::{FRAME, RATE};
use crate::tape::{Tapes, duration};

/// What happens to media packets, in each direction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Network {
    /// The share that is lost, from 0 to 1.
    pub loss: f64,
    /// Each is delayed by a random time up to this.
    pub jitter: Duration,
}

/// It runs until it is stopped or its last clone is dropped.
#[derive(Clone)]
pub struct Peer(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    tapes: Tapes,
    packets: u64,
    is_connected: bool,
    is_stopped: bool,
}

impl Peer {
    #[track_caller]
    pub fn answer(offer: &str, network: Network) -> (Self, String) {
        let socket = UdpSocket::bind("127.0.0.1:0").expect("bind a loopback port");
        let address = socket.local_addr().expect("the socket's address");
        let (rtc, answer) = accept(offer, address).expect("a valid SDP offer");
        (Self::start(rtc, socket, network), answer)
    }

    pub(crate) fn start(rtc: Rtc, socket: UdpSocket, network: Network) -> Self {
        let peer = Self(Arc::default());
        let state = Arc::downgrade(&peer.0);
        // The codec's state is large, and an unoptimised build copies it about.
        let thread = std::thread::Builder::new().stack_size(16 << 20);
        thread.spawn(move || Call::new(rtc, socket, network).run(&state)).expect("start the peer");
        peer
    }

    /// Queues sound, which is sent in real time once connected. Silence is sent otherwise.
    pub fn say(&self, samples: &[i16]) {
        self.0.lock().tapes.queued.extend(samples);
    }

    pub fn is_speaking(&self) -> bool {
        !self.0.lock().tapes.queued.is_empty()
    }

    /// What arrived, in order, with silence for what did not.
    pub fn heard(&self) -> Vec<i16> {
        self.0.lock().tapes.received.samples.clone()
    }

    /// How many audio packets have arrived in all.
    pub fn packets(&self) -> u64 {
        self.0.lock().packets
    }

    /// When a sample was sent. `index` counts through all that was given to `say`.
    pub fn said_at(&self, index: usize) -> Option<Instant> {
        self.0.lock().tapes.sent.time_of(index)
    }

    /// When a sample of `heard` would sound, if its packet were played on arrival.
    pub fn heard_at(&self, index: usize) -> Option<Instant> {
        self.0.lock().tapes.received.time_of(index)
    }

    /// Drops what was said and heard so far. Indices start again at 0.
    pub fn forget(&self) {
        self.0.lock().tapes.forget();
    }

    pub fn is_connected(&self) -> bool {
        let state = self.0.lock();
        state.is_connected && !state.is_stopped
    }

    /// Goes silent without a goodbye, like a dropped network.
    pub fn stop(&self) {
        self.0.lock().is_stopped = true;
    }
}

/// ICE-lite, so that it sends only to an address that has written to it.
pub(crate) fn accept(offer: &str, address: SocketAddr) -> Result<(Rtc, String), Box<dyn std::error::Error>> {
    let mut rtc = Rtc::builder().set_ice_lite(true).set_reordering_size_audio(6).build(Instant::now());
    rtc.add_local_candidate(Candidate::host(address, "udp")?);
    let answer = rtc.sdp_api().accept_offer(SdpOffer::from_sdp_string(offer)?)?;
    Ok((rtc, answer.to_sdp_string()))
}

enum Way {
    In,
    Out,
}

struct Call {
    rtc: Rtc,
    socket: UdpSocket,
    network: Network,
    random: fastrand::Rng,
    /// Packets on the network, with the time at which each gets through and the caller's address.
    flying: Vec<(Instant, Way, SocketAddr, Vec<u8>)>,
    encoder: OpusEncoder,
    decoder: OpusDecoder,
    track: Option<Mid>,
    connected: Option<Instant>,
    /// RTP times, in samples.
    said_to: usize,
    heard_to: Option<u64>,
}

impl Call {
    fn new(rtc: Rtc, socket: UdpSocket, network: Network) -> Self {
        socket.set_nonblocking(true).expect("make the socket non-blocking");
        let mut encoder = OpusEncoder::new(RATE as i32, 1, Application::Audio).expect("an Opus encoder");
        encoder.bitrate_bps = 64_000;
        Self {
            rtc,
            socket,
            network,
            random: fastrand::Rng::with_seed(1),
            flying: Vec::new(),
            encoder,
            decoder: OpusDecoder::new(RATE as i32, 1).expect("an Opus decoder"),
            track: None,
            connected: None,
            said_to: 0,
            heard_to: None,
        }
    }

    fn run(mut self, state: &Weak<Mutex<State>>) {
        while let Some(state) = state.upgrade() {
            // The socket stays bound, since a closed port would answer with an error.
            if state.lock().is_stopped {
                std::thread::sleep(Duration::from_millis(50));
                continue;
            }
            if self.step(&state).is_err() || !self.rtc.is_alive() {
                state.lock().is_stopped = true;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn step(&mut self, state: &Mutex<State>) -> Result<(), RtcError> {
        let mut buffer = [0; 2_000];
        while let Ok((count, from)) = self.socket.recv_from(&mut buffer) {
            self.launch(Way::In, from, &buffer[..count]);
        }
        let now = Instant::now();
        self.rtc.handle_input(Input::Timeout(now))?;
        self.drain(state)?;
        while let Some(due) = self.connected.map(|start| start + duration(self.said_to)).filter(|due| *due <= now) {
            let frame = state.lock().tapes.next_frame(now);
            self.send(&frame, due)?;
            self.rtc.handle_input(Input::Timeout(now))?;
            self.drain(state)?;
        }
        let now = Instant::now();
        for (_, way, caller, bytes) in self.flying.extract_if(.., |packet| packet.0 <= now).collect::<Vec<_>>() {
            if let Way::Out = way {
                let _ = self.socket.send_to(&bytes, caller);
            } else if let Ok(packet) = Receive::new(Protocol::Udp, caller, self.socket.local_addr()?, &bytes) {
                self.rtc.handle_input(Input::Receive(now, packet))?;
                self.drain(state)?;
            }
        }
        Ok(())
    }

    fn launch(&mut self, way: Way, caller: SocketAddr, bytes: &[u8]) {
        let network = if matches!(bytes, [128..192, ..]) { self.network } else { Network::default() };
        if self.random.f64() >= network.loss {
            self.flying.push((Instant::now() + network.jitter.mul_f64(self.random.f64()), way, caller, bytes.into()));
        }
    }

    fn drain(&mut self, state: &Mutex<State>) -> Result<(), RtcError> {
        loop {
            match self.rtc.poll_output()? {
                Output::Timeout(_) => return Ok(()),
                Output::Transmit(packet) => self.launch(Way::Out, packet.destination, &packet.contents),
                Output::Event(Event::MediaAdded(media)) => self.track = Some(media.mid),
                Output::Event(Event::MediaData(media)) => self.hear(&media, state),
                Output::Event(Event::Connected) => {
                    self.connected = Some(Instant::now());
                    state.lock().is_connected = true;
                }
                Output::Event(_) => {}
            }
        }
    }

    fn send(&mut self, frame: &[i16], due: Instant) -> Result<(), RtcError> {
        let mut packet = [0; 1_275];
        let size = self.encoder.encode_i16(frame, FRAME, &mut packet).expect("encode a frame");
        let time = MediaTime::new(self.said_to as u64, Frequency::FORTY_EIGHT_KHZ);
        self.said_to += FRAME;
        let Some(writer) = self.track.and_then(|track| self.rtc.writer(track)) else { return Ok(()) };
        let opus = writer.payload_params().find(|params| params.spec().codec == Codec::Opus).map(|params| params.pt());
        opus.map_or(Ok(()), |opus| writer.write(opus, due, time, &packet[..size]))
    }

    fn hear(&mut self, media: &MediaData, state: &Mutex<State>) {
        let start = media.time.numer();
        let Some(gap) = start.checked_sub(self.heard_to.unwrap_or(start)) else { return };
        let mut sound = [0.0; 6 * FRAME];
        let Ok(count) = self.decoder.decode(&media.data, sound.len(), &mut sound) else { return };
        self.heard_to = Some(start + count as u64);
        // Capped, so that a wild timestamp cannot fill the memory.
        let gap = (gap as usize).min(60 * RATE);
        let mut state = state.lock();
        state.packets += 1;
        let tape = &mut state.tapes.received;
        tape.record(std::iter::repeat_n(0, gap), media.network_time - duration(gap));
        tape.record(sound[..count].iter().map(|sample| (sample * 32_768.0) as i16), media.network_time);
    }
}
