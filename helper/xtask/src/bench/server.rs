//! What it costs to have a Messages server stand in.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use testkit::{Chat, MessagesServer, World};

use super::memory::megabytes;
use super::turns::{claude_turn, covering};
use super::{medians, report, settled};

const ROUNDS: usize = 31;

pub(super) fn run(helper: &Path) -> Result<()> {
    let free = World::new(helper);
    let limited = covering(helper);
    let server = MessagesServer::start(None);
    limited.settings(&format!("use_plan = false\n{}", server.entry("Server")));
    // With this flag the mark takes no step of its own, as in a terminal.
    let mut without = free.bare_chat(&[]);
    let mut covered = limited.chat_with(&["--max-turns", "100"]);
    let mut idle = free.chat();
    let [claude, first_text, bare, _] = medians(ROUNDS, || {
        Ok([claude_turn(&mut without), first_text(&mut covered)?, bare_request(&server)?, claude_turn(&mut idle)])
    })?;
    report("First text, against a Claude turn and a bare request", "ms", first_text, claude + bare, Some(1.4));

    let serve = |world: &World| {
        let serve = world.processes().into_iter().find(|process| process.command.ends_with("nightshift serve"));
        megabytes(world, &serve.context("the helper is not running")?)
    };
    report(
        "What `serve` holds more while it stands in, against 10 MB",
        "MB",
        serve(&limited)? - serve(&free)?,
        10.0,
        Some(1.0),
    );
    Ok(())
}

fn first_text(chat: &mut Chat) -> Result<Duration> {
    let answer = chat.say("Hello");
    let first = answer.deltas.iter().find(|(_, text)| text.contains("Server here."));
    settled(first.map(|(at, _)| *at).context("no text was streamed"))
}

/// The time to the first text, for the request that the server has last been sent.
fn bare_request(server: &MessagesServer) -> Result<Duration> {
    let body = server.requests().last().context("the server has had no request")?.to_string();
    let head = "POST /v1/messages HTTP/1.1\r\nhost: local\r\nanthropic-version: 2023-06-01";
    let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let began = Instant::now();
    let mut stream = TcpStream::connect(server.url().trim_start_matches("http://"))?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    stream.write_all(request.as_bytes())?;
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.find(|line| line.contains("text_delta")).context("the server has sent no text")?;
    Ok(settled(began.elapsed()))
}
