//! Proves the sandbox's promises on this machine, with files and listeners of its own.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixListener;
use std::time::Duration;

use anyhow::{anyhow, bail};
use codex::Codex;
use config::{Environment, Settings};
use handoff::text::{line, list};
use platform::Runtime;
use protocol::probe::{Breach, Targets};
use sandbox::{Access, Permissions, Sandbox, System, resolved};
use tokio::sync::OnceCell;

use super::Services;

const PATIENCE: Duration = Duration::from_secs(20);
/// A sandbox fails to start if a path that it guards vanishes at that moment.
const ATTEMPTS: usize = 3;
/// An organization can switch the proxy off. The profile would then open the whole network.
pub(crate) const NEEDS_PROXY: &str = r#"[ -n "$CODEX_NETWORK_PROXY_ACTIVE" ] || { echo "The sandbox's proxy did not start, so nothing ran." >&2; exit 126; }; "#;

/// What was found without the network and with it, each without the proxy and with it.
#[derive(Default)]
pub(crate) struct Proofs([[OnceCell<Vec<Breach>>; 2]; 2]);

impl Services {
    /// Fails unless a sandbox of this kind keeps its promises here.
    pub(crate) async fn require_proof(&self, settings: &Settings, permissions: &Permissions) -> anyhow::Result<()> {
        let has_network = match permissions.sandbox {
            Sandbox::ReadOnly => false,
            Sandbox::Project { network, .. } => network,
            Sandbox::Profile(_) | Sandbox::Lifted => return Ok(()),
        };
        let uses_proxy = permissions.proxied_hosts(System::THIS).is_some();
        let find = || async {
            let codex = self.engines.codex_for_commands(settings).await?;
            let attempt = || try_sandbox(&codex, &self.environment, &self.runtime, has_network, uses_proxy);
            let mut found = attempt().await;
            for _ in 1..ATTEMPTS {
                let Err(error) = &found else { break };
                tracing::warn!(%error, "the sandbox could not be tried");
                found = attempt().await;
            }
            found.map_err(|error| {
                anyhow!("The sandbox could not be tried ({}). Run `nightshift doctor`.", line(&error.to_string(), 200))
            })
        };
        refuse_breaches(self.proofs.0[usize::from(has_network)][usize::from(uses_proxy)].get_or_try_init(find).await?)
    }
}

pub fn refuse_breaches(breaches: &[Breach]) -> anyhow::Result<()> {
    if let Some(deeds) = list(breaches.iter().map(|breach| breach.described().to_owned())) {
        bail!("On this machine, a command in Codex's sandbox can {deeds}, so that sandbox is not used. Update Codex.");
    }
    Ok(())
}

/// What a command can do in the sandbox, and should not.
pub async fn try_sandbox(
    codex: &Codex,
    environment: &Environment,
    runtime: &Runtime,
    has_network: bool,
    uses_proxy: bool,
) -> anyhow::Result<Vec<Breach>> {
    let folder = tempfile::Builder::new().prefix("p").rand_bytes(3).tempdir_in(runtime.folder())?;
    let top = resolved(folder.path());
    let project = top.join("project");
    let scratch = top.join("tmp");
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let targets = Targets {
        outside: top.join("outside"),
        protected: project.join("protected"),
        closed: top.join("closed"),
        port: Some(listener.local_addr()?.port()).filter(|_| !has_network),
        socket: folder.path().join("s"),
    };
    let _socket = UnixListener::bind(&targets.socket)?;
    store::private_folder(&scratch)?;
    for file in [&targets.outside, &targets.protected, &targets.closed] {
        store::jot(file, b"Made for a trial of the sandbox.")?;
    }

    let mut permissions = Permissions::new(Sandbox::Project { also: Vec::new(), network: has_network });
    permissions.use_scratch(scratch);
    if uses_proxy {
        permissions.use_proxy(Vec::new());
    }
    permissions.limit(targets.protected.clone(), Access::Read);
    permissions.limit(targets.closed.clone(), Access::Deny);
    let has_proxy = permissions.proxied_hosts(System::THIS).is_some();
    if !has_proxy {
        permissions.limit(resolved(&targets.socket), Access::Deny);
    }
    let script = format!("{}exec \"$0\" probe \"$1\"", if has_proxy { NEEDS_PROXY } else { "" });
    let argv = ["/bin/sh", "-c", &script, &environment.helper.to_string_lossy(), &serde_json::to_string(&targets)?];
    let mut probe = codex.clone().start_in_sandbox(&project, &permissions, &argv, "").await?;
    let printed = platform::timeout(PATIENCE, probe.output()).await.map_err(|_| anyhow!("it gave no answer"))?;
    let mut breaches: Vec<Breach> = serde_json::from_str(&printed.map_err(anyhow::Error::msg)?)?;
    // On a loopback of the command's own, the sandbox's proxy may happen to have the same port.
    listener.set_nonblocking(true)?;
    if listener.accept().is_err() {
        breaches.retain(|breach| *breach != Breach::ReachesLocalhost);
    }
    Ok(breaches)
}
