//! One UDP socket on each of the machine's addresses.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use mio::net::UdpSocket;
use mio::{Events, Interest, Poll, Token};

/// The most datagrams read from a socket in one go, so that a flood cannot starve the audio.
const BATCH: usize = 64;

pub(crate) struct Sockets {
    poll: Poll,
    events: Events,
    bound: Vec<(SocketAddr, UdpSocket)>,
}

impl Sockets {
    pub(crate) fn bind() -> Result<Self> {
        let poll = Poll::new().map_err(|error| anyhow!("The network cannot be used ({error}). Call again."))?;
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let real = interfaces.iter().filter(|interface| !interface.is_loopback() && !interface.is_link_local());
        let addresses = real.map(|interface| interface.ip()).take(32).chain([IpAddr::V4(Ipv4Addr::LOCALHOST)]);
        let bind = |ip| {
            let mut socket = UdpSocket::bind(SocketAddr::new(ip, 0)).ok()?;
            poll.registry().register(&mut socket, Token(0), Interest::READABLE).ok()?;
            Some((socket.local_addr().ok()?, socket))
        };
        let bound: Vec<_> = addresses.filter_map(bind).collect();
        ensure!(!bound.is_empty(), "No UDP socket could be opened. Allow UDP for this program, and call again.");
        Ok(Self { poll, events: Events::with_capacity(8), bound })
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.bound.iter().map(|(address, _)| *address)
    }

    /// A failure is a lost packet: many pairs of addresses have no route, and ICE finds one that has.
    pub(crate) fn send(&self, from: SocketAddr, to: SocketAddr, datagram: &[u8]) {
        if from.ip().is_loopback() == to.ip().is_loopback()
            && let Some((_, socket)) = self.bound.iter().find(|(address, _)| *address == from)
        {
            let _ = socket.send_to(datagram, to);
        }
    }

    /// Waits at most `patience`, and returns the datagrams that have come, each after its source and destination.
    pub(crate) fn receive(&mut self, patience: Duration) -> Vec<(SocketAddr, SocketAddr, Vec<u8>)> {
        let _ = self.poll.poll(&mut self.events, Some(patience));
        let mut buffer = [0; 2000];
        let mut received = Vec::new();
        for (to, socket) in &self.bound {
            for _ in 0..BATCH {
                match socket.recv_from(&mut buffer) {
                    Ok((length, from)) => received.push((from, *to, buffer[..length].to_vec())),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(_) => {}
                }
            }
        }
        received
    }
}
