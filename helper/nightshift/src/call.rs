//! The client side of `serve`'s socket.

use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use platform::timeout;
use rustix::process::{Pid, Signal, kill_process};

/// `serve` sends something every second, however long the work takes.
const HUNG_AFTER: Duration = Duration::from_secs(8);

/// Posts `body`, and copies the reply to `output` as it comes. A hung `serve` is killed, so that the mod starts another.
pub(crate) async fn post(
    socket: &Path,
    route: &str,
    body: Vec<u8>,
    output: &mut (impl Write + Send),
) -> anyhow::Result<()> {
    let stream = tokio::net::UnixStream::connect(socket).await.context("the helper is not running")?;
    let serve = stream.peer_cred()?.pid().and_then(Pid::from_raw);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = hyper::Request::post(route).header("host", "nightshift").body(Full::new(Bytes::from(body)))?;
    if let Ok(response) = timeout(HUNG_AFTER, sender.send_request(request)).await {
        let mut response = response.context("the helper stopped")?;
        ensure!(response.status().is_success(), "the helper answered {}", response.status());
        while let Ok(frame) = timeout(HUNG_AFTER, response.frame()).await {
            let Some(frame) = frame else { return Ok(()) };
            output.write_all(&frame.context("the helper stopped")?.into_data().unwrap_or_default())?;
        }
    }
    if let Some(serve) = serve {
        kill_process(serve, Signal::KILL).context("the helper has hung, and cannot be ended")?;
    }
    bail!("the helper gave no answer in {} s", HUNG_AFTER.as_secs())
}

/// `nightshift call`: the mod's own HTTP can be refused by the host, but it may always start a program.
pub(crate) async fn relay(socket: &Path) -> anyhow::Result<()> {
    let mut request = Vec::new();
    std::io::stdin().read_to_end(&mut request)?;
    post(socket, "/call", request, &mut std::io::stdout()).await
}
