//! The helper's life: it starts with Claude Code, and ends with it.

use std::sync::Arc;
use std::time::Duration;

use config::Environment;
use machines::chat::Input;
use platform::Pinned;
use protocol::Event;
use store::json_line;
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};

use crate::outbox::Outbox;
use crate::routes::Routes;
use crate::services::Services;
use crate::{housekeeping, keeper, owner, socket};

/// Has `environment` start the helper from a place that no upgrade touches, for as long as the result is held.
pub fn pin_helper(environment: &mut Environment) -> Option<Pinned> {
    let pinned = Pinned::new(&environment.helper, &environment.state.join("programs"));
    let pinned = pinned.inspect_err(|error| tracing::warn!(%error, "an upgrade would stop this helper's work")).ok()?;
    environment.helper.clone_from(&pinned.path);
    Some(pinned)
}

pub async fn serve(mut environment: Environment) -> anyhow::Result<()> {
    let _pinned = pin_helper(&mut environment);
    let program = environment.helper.clone();
    let services = Arc::new(Services::new(environment, false)?);
    let routes = Arc::new(Routes::new(services.clone()));
    socket::listen(routes.clone())?;
    let version = env!("CARGO_PKG_VERSION").to_owned();
    tracing::info!(version, host = services.host.identity, "the helper has started");
    services.outbox.push(Event::Hello {
        protocol: protocol::VERSION,
        version,
        program,
        socket: services.runtime.socket(),
    });
    let tidied = services.clone();
    tokio::task::spawn_blocking(move || housekeeping::tidy(&tidied));

    let upkeep = async { tokio::join!(keeper::keep(&routes), keeper::keep_account_fresh(&services)) };
    let mut terminate = signal(SignalKind::terminate())?;
    let why = tokio::select! {
        _ = print(&services.outbox) => "its output is closed",
        () = services.host.gone() => "Claude Code has gone",
        _ = upkeep => "its upkeep has ended",
        _ = terminate.recv() => "it was told to end",
    };
    tracing::info!("the helper ends, since {why}");
    // If there is no time for this, the next start of the chat finds the turn unfinished and completes its record.
    routes.owner.send(Input::Shutdown).await;
    routes.owner.wait_until(Duration::from_secs(1), |status| status.open_runs == 0).await;

    let memory = owner::memory_file(&services);
    if !services.host.is_alive() && memory.exists() {
        std::fs::remove_file(memory)?;
    }
    Ok(())
}

async fn print(outbox: &Outbox) -> std::io::Result<()> {
    let mut stdout = tokio::io::stdout();
    loop {
        stdout.write_all(&json_line(&outbox.next().await)).await?;
        stdout.flush().await?;
    }
}
