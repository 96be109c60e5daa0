//! The realtime backend against the real Codex, without the plugin.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use str0m::Rtc;
use str0m::media::{Direction, MediaKind};
use testkit::{Expect, Hosts, Login, Options, Value, World, eventually, json};

#[test]
fn codex_holds_a_call_with_each_login() {
    for login in [Login::ChatGpt, Login::ApiKey] {
        call(Hosts::pinned(), login);
    }
}

#[test]
#[ignore = "slow: runs under --full"]
fn the_oldest_codex_holds_a_call() {
    for login in [Login::ChatGpt, Login::ApiKey] {
        call(Hosts::oldest(), login);
    }
}

fn call(hosts: Hosts, login: Login) {
    let world = World::with(Path::new("no-helper"), Options { hosts, login, ..Options::default() });
    let voice = world.codex.voice();
    let log = world.root.join("log");
    let output = std::fs::File::create(&log).expect("create the log");
    let mut codex = world.command("codex");
    let mut codex = codex
        .arg("app-server")
        .stdin(Stdio::piped())
        .stdout(output)
        .stderr(Stdio::null())
        .spawn()
        .expect("start Codex");
    let mut input = codex.stdin.take().expect("a pipe");
    let mut ask = |method: &str, params: Value| {
        writeln!(input, "{}", json!({"id": method, "method": method, "params": params})).expect("write to Codex");
    };
    let line_with = |text: &str| {
        let mut found = None;
        eventually(text, 30, || {
            found = world.read(&log).lines().filter(|line| line.contains(text)).find_map(|line| line.parse().ok());
            found.is_some()
        });
        found.unwrap_or(Value::Null)
    };

    let client = json!({"name": "test", "version": "0"});
    ask("initialize", json!({"clientInfo": client, "capabilities": {"experimentalApi": true}}));
    line_with("userAgent");
    ask("thread/start", json!({"ephemeral": true}));
    let thread = line_with("\"thread/start\"")["result"]["thread"]["id"].take();
    let mut rtc = Rtc::new(Instant::now());
    let mut change = rtc.sdp_api();
    change.add_media(MediaKind::Audio, Direction::SendRecv, None, None, None);
    let offer = change.apply().expect("an offer").0.to_sdp_string();
    let start = json!({
        "threadId": thread, "outputModality": "audio", "version": "v3", "transport": {"type": "webrtc", "sdp": offer},
        "clientManagedHandoffs": true, "includeStartupContext": false, "prompt": "Be brief.",
        "initialItems": [{"role": "user", "text": "Earlier words"}],
    });

    voice.refuse(403, json!({"error": {"message": "No voice for you"}}));
    ask("thread/realtime/start", start.clone());
    line_with("No voice for you");
    ask("thread/realtime/start", start);
    line_with("realtime/sdp").to_string().has("a=ice-lite").has("127.0.0.1");
    voice.session().to_string().has("Be brief.").has("Earlier words");
    voice.user_says("Hello");
    voice.voice_says("On it");
    voice.delegate("List the files");
    line_with("transcript/done").to_string().has("Hello");
    line_with("handoff_request").to_string().has("On it").has("List the files");
    line_with("turn/completed");
    ask("thread/realtime/appendSpeech", json!({"threadId": thread, "text": "Say this"}));
    eventually("the speech", 30, || voice.told() == "Say this");
    voice.close();
    line_with("realtime/closed").to_string().has("transport_closed");
    drop(world);
    codex.wait().expect("Codex ends with its world");
}
