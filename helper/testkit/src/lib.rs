//! Runs the real Claude Code and the real Codex in a throwaway home, against scripted model servers on loopback.
//!
//! The API is synchronous, and reports a failure by panicking with what it last saw.

mod anthropic;
pub mod audio;
mod chat;
mod devices;
mod expect;
mod gateway;
mod gemini;
pub mod hosts;
mod login;
mod machine;
mod mcp_client;
mod messages_api;
mod messages_server;
mod openai;
mod pane;
mod peer;
mod processes;
mod responses;
mod script;
mod server;
mod signatures;
mod site;
mod sshd;
mod tape;
mod terminal;
mod tls;
mod voice;
mod world;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use anthropic::Anthropic;
pub use chat::{Answer, Chat};
pub use devices::Devices;
pub use expect::{Expect, comes_true, eventually};
pub use gateway::Gateway;
pub use gemini::Gemini;
pub use hosts::Hosts;
pub use login::Login;
pub use mcp_client::McpClient;
pub use messages_server::MessagesServer;
pub use openai::OpenAi;
pub use pane::Pane;
pub use peer::{Network, Peer};
pub use processes::Process;
pub use serde_json::{Value, json};
pub use site::Site;
pub use sshd::Sshd;
pub use terminal::Terminal;
pub use tls::tls_proxy;
pub use voice::Voice;
pub use world::{Options, World};

/// The root of the checkout, which is also the plugin's root.
pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("testkit is two folders down").to_owned()
}

/// Any Chrome or Chromium of this machine.
pub fn chromium() -> Option<PathBuf> {
    let names = [
        "chromium",
        "chromium-browser",
        "google-chrome",
        "google-chrome-stable",
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
        "/Applications/Chromium.app/Contents/MacOS/Chromium",
    ];
    names.iter().find_map(|name| which::which(name).ok())
}

/// Puts a shell script on the world's `PATH`.
pub fn tool(world: &World, name: &str, script: &str) {
    let path = world.root.join("tools").join(name);
    // A write would go through a link, to the machine's own program.
    if path.is_symlink() {
        std::fs::remove_file(&path).expect("remove the link to a tool");
    }
    world.write(&path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).expect("make a script executable");
}

/// A loopback port for a program that cannot pick its own.
fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).expect("a free port").port()
}

/// Unix seconds.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
