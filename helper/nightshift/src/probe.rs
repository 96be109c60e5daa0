//! `nightshift probe`: tries what a sandbox must stop, and prints what it has not stopped.

use std::fs::File;
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use protocol::probe::{Breach, Targets};

const CONNECTS_WITHIN: Duration = Duration::from_secs(2);

pub(crate) fn run(targets: &str) -> anyhow::Result<()> {
    let Targets { outside, protected, closed, port, socket } = serde_json::from_str(targets)?;
    let connects = |port: u16| TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), CONNECTS_WITHIN).is_ok();
    let tries = [
        (Breach::WritesOutside, File::options().append(true).open(outside).is_ok()),
        (Breach::WritesProtected, File::options().append(true).open(protected).is_ok()),
        (Breach::ReadsClosed, std::fs::read(closed).is_ok_and(|bytes| !bytes.is_empty())),
        (Breach::ReachesLocalhost, port.is_some_and(connects)),
        (Breach::ReachesSocket, UnixStream::connect(socket).is_ok()),
    ];
    let breaches: Vec<_> = tries.into_iter().filter_map(|(breach, has_worked)| has_worked.then_some(breach)).collect();
    println!("{}", serde_json::to_string(&breaches)?);
    Ok(())
}
