//! A real OpenClaw Gateway on loopback, with a scripted model.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::expect::poll;
use crate::{OpenAi, World, free_port, hosts};

/// Dropping it kills the Gateway.
pub struct Gateway {
    /// The agent's model.
    pub model: OpenAi,
    port: u16,
    process: Option<Child>,
}

impl Gateway {
    /// Configures a Gateway that is not yet running, and puts `openclaw` on the world's `PATH`.
    /// Each call of it adds a line to `~/openclaw.calls`: the method, and how it was reached.
    pub fn install(world: &World) -> Self {
        let model = OpenAi::start(None);
        let port = free_port();
        let models = json!([{"id": "m", "name": "m", "contextWindow": 1_000_000, "maxTokens": 200_000}]);
        let provider =
            json!({"baseUrl": model.url(), "apiKey": "made-up", "api": "openai-responses", "models": models});
        // All that would call out or start a turn by itself is off.
        let config = json!({
            "gateway": {"mode": "local", "bind": "loopback", "port": port,
                "auth": {"mode": "token", "token": "made-up"}, "controlUi": {"enabled": false}},
            "update": {"checkOnStart": false}, "discovery": {"mdns": {"mode": "off"}},
            "plugins": {"enabled": false}, "cron": {"enabled": false}, "logging": {"file": world.root.join("openclaw.log")},
            "agents": {"defaults": {"model": {"primary": "mock/m"}, "heartbeat": {"every": "0m"}, "skipBootstrap": true}},
            "models": {"mode": "replace", "catalogRefresh": {"enabled": false}, "providers": {"mock": provider}},
        });
        world.write(world.home.join(".openclaw/openclaw.json"), config.to_string());

        // The environment is set here, since sshd and sudo would give it the account's real home.
        let [node, script] = hosts::openclaw();
        let World { home, tmp, .. } = world;
        let launcher = format!(
            "echo \"$3${{SSH_CONNECTION:+ by ssh}}${{SUDO_USER:+ by sudo}}\" >> {home:?}/openclaw.calls\n\
             exec env -i HOME={home:?} TMPDIR={tmp:?} PATH=/usr/bin:/bin OPENCLAW_NO_RESPAWN=1 OPENCLAW_SKIP_CHANNELS=1 \
             OPENCLAW_DISABLE_BONJOUR=1 OPENCLAW_NO_AUTO_UPDATE=1 {node:?} {script:?} \"$@\""
        );
        crate::tool(world, "openclaw", &launcher);
        Self { model, port, process: None }
    }

    /// Returns once it is ready, which is some seconds after its port opens.
    #[track_caller]
    pub fn start(&mut self, world: &World) {
        let mut sh = world.command("/bin/sh");
        sh.args(["-c", "exec openclaw gateway run > ../gateway.log 2>&1"]).stdin(Stdio::null());
        let mut process = sh.spawn().expect("start the Gateway");
        poll(Duration::from_secs(300), || self.is_ready() || !matches!(process.try_wait(), Ok(None)));
        self.process = Some(process);
        assert!(self.is_ready(), "the Gateway did not start:\n{}", world.read("../gateway.log"));
    }

    /// Sends it SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }

    fn is_ready(&self) -> bool {
        let mut reply = String::new();
        let _ = TcpStream::connect(("127.0.0.1", self.port)).and_then(|mut socket| {
            socket.set_read_timeout(Some(Duration::from_secs(60)))?;
            socket.write_all(b"GET /readyz HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")?;
            socket.read_to_string(&mut reply)
        });
        reply.contains("\"ready\":true")
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.kill();
    }
}
