//! Our end of the WebRTC connection: one Opus track in both directions.

use std::fmt::Display;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail};
use str0m::change::{SdpAnswer, SdpPendingOffer};
use str0m::media::{Direction, MediaKind, Mid, Pt};
use str0m::net::{Protocol, Receive};
use str0m::rtp::RtpWrite;
use str0m::{Candidate, Event, Input, Output, Rtc};

use crate::FRAME;
use crate::jitter::Packet;
use crate::sockets::Sockets;

const ANSWER_WITHIN: Duration = Duration::from_secs(60);
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// Even a silent peer answers ICE's checks, which go out at least every 3 s.
const SILENT_FOR: Duration = Duration::from_secs(10);

enum State {
    Offered(SdpPendingOffer),
    Connecting(Pt),
    Connected(Pt),
    Closed,
}

pub(crate) struct Peer {
    rtc: Rtc,
    sockets: Sockets,
    track: Mid,
    speaker: SyncSender<Packet>,
    state: State,
    /// When to give up in this state.
    deadline: Instant,
    sent: u64,
}

impl Peer {
    /// Returns the peer and its SDP offer. Audio that arrives goes to `speaker`.
    pub(crate) fn offer(speaker: SyncSender<Packet>) -> Result<(Self, String)> {
        let sockets = Sockets::bind()?;
        let now = Instant::now();
        // RTP mode hands packets over as they come, and leaves the waiting to our jitter buffer.
        let mut rtc = Rtc::builder().clear_codecs().enable_opus(true, false).set_rtp_mode(true).build(now);
        for candidate in sockets.addresses().filter_map(|address| Candidate::host(address, "udp").ok()) {
            rtc.add_local_candidate(candidate);
        }
        let mut changes = rtc.sdp_api();
        let track = changes.add_media(MediaKind::Audio, Direction::SendRecv, None, None, None);
        changes.add_channel("oai-events".into());
        let (offer, pending) = changes.apply().context("The call's offer could not be made. Call again.")?;
        let state = State::Offered(pending);
        let deadline = now + ANSWER_WITHIN;
        Ok((Self { rtc, sockets, track, speaker, state, deadline, sent: 0 }, offer.to_sdp_string()))
    }

    pub(crate) fn accept(&mut self, sdp: &str) -> Result<()> {
        let State::Offered(pending) = std::mem::replace(&mut self.state, State::Closed) else {
            return Err(unusable("it came twice"));
        };
        let answer = SdpAnswer::from_sdp_string(sdp).map_err(|_| unusable("it is not valid SDP"))?;
        self.rtc.sdp_api().accept_answer(pending, answer).map_err(unusable)?;
        let track = self.rtc.media(self.track).filter(|track| track.direction() == Direction::SendRecv);
        let opus = track.and_then(|track| track.remote_pts().first().copied());
        self.state = State::Connecting(opus.ok_or_else(|| unusable("it has no two-way Opus audio"))?);
        self.deadline = Instant::now() + CONNECT_WITHIN;
        Ok(())
    }

    pub(crate) fn connected(&self) -> bool {
        matches!(self.state, State::Connected(_))
    }

    /// Sends the next 20 ms, or discards them if there is no connection yet.
    pub(crate) fn send(&mut self, payload: Vec<u8>) -> Result<()> {
        let State::Connected(opus) = self.state else { return Ok(()) };
        if let Some(stream) = self.rtc.direct_api().stream_tx_by_mid(self.track, None) {
            let time = (self.sent * FRAME as u64) as u32;
            let packet = RtpWrite::new(opus, self.sent.into(), time, Instant::now(), payload);
            stream.write_rtp(packet.marker(self.sent == 0));
            self.sent += 1;
        }
        self.advance()
    }

    /// Handles the network, waiting at most `patience` for it.
    pub(crate) fn turn(&mut self, patience: Duration) -> Result<()> {
        if matches!(self.state, State::Offered(_)) {
            // Early checks wait in the sockets until the answer says who may send them.
            std::thread::sleep(patience);
        } else {
            for (from, to, datagram) in self.sockets.receive(patience) {
                let Ok(datagram) = Receive::new(Protocol::Udp, from, to, &datagram) else { continue };
                let input = Input::Receive(Instant::now(), datagram);
                if self.rtc.accepts(&input) {
                    if self.connected() {
                        self.deadline = Instant::now() + SILENT_FOR;
                    }
                    self.rtc.handle_input(input).map_err(dropped)?;
                    self.flush()?;
                }
            }
            self.advance()?;
        }
        match self.state {
            _ if Instant::now() < self.deadline => Ok(()),
            State::Offered(_) => bail!("The call was not answered within 60 s. Check your network, and call again."),
            State::Connecting(_) => bail!(
                "The call did not connect within 10 s. UDP may be blocked: check your firewall or VPN, or try \
                 another network."
            ),
            _ => Err(dropped("nothing came from the other side for 10 s")),
        }
    }

    fn advance(&mut self) -> Result<()> {
        self.rtc.handle_input(Input::Timeout(Instant::now())).map_err(dropped)?;
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        loop {
            match (self.rtc.poll_output().map_err(dropped)?, &self.state) {
                (Output::Timeout(_), _) => return Ok(()),
                (Output::Transmit(out), _) => self.sockets.send(out.source, out.destination, &out.contents),
                (Output::Event(Event::Connected), &State::Connecting(opus)) => {
                    self.state = State::Connected(opus);
                    self.deadline = Instant::now() + SILENT_FOR;
                }
                (Output::Event(Event::RtpPacket(rtp)), _) => {
                    let packet = Packet { source: *rtp.header.ssrc, number: *rtp.seq_no, payload: rtp.payload };
                    let _ = self.speaker.try_send(packet);
                }
                (Output::Event(Event::Closed), State::Connecting(_) | State::Connected(_)) => {
                    return Err(dropped("the other side hung up"));
                }
                (Output::Event(_), _) => {}
            }
        }
    }
}

impl Drop for Peer {
    /// Says goodbye, so that the other side need not wait for a timeout.
    fn drop(&mut self) {
        self.state = State::Closed;
        if self.rtc.is_connected() && self.rtc.close().is_ok() {
            let _ = self.flush().and_then(|()| self.advance());
        }
    }
}

fn unusable(cause: impl Display) -> Error {
    anyhow!("The answer to the call cannot be used ({cause}). Call again, and update Nightshift if this repeats.")
}

fn dropped(cause: impl Display) -> Error {
    anyhow!("The call was dropped ({cause}). Check your network, and call again.")
}
