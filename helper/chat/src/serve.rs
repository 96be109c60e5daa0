//! The helper's life: it starts with Claude Code, keeps time, and ends with it.

use std::sync::Arc;
use std::time::Duration;

use config::Environment;
use protocol::Event;
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::machine::Input;
use crate::outbox::{Outbox, json_line};
use crate::routes::Routes;
use crate::services::Services;
use crate::{housekeeping, owner, socket};

const TICK: Duration = Duration::from_millis(250);
/// How soon a reading of Codex's limits by another chat shows in this one.
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub async fn serve(environment: Environment) -> anyhow::Result<()> {
    let services = Arc::new(Services::new(environment)?);
    let (routes, (tick, ticked)) = (Arc::new(Routes::new(services.clone())), watch::channel(Instant::now()));
    socket::listen(routes.clone(), ticked)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), host = services.host.identity, "the helper has started");
    services.outbox.push(Event::Hello { protocol: protocol::VERSION, socket: services.runtime.socket() });
    tokio::spawn(keep_account_fresh(services.clone()));
    let tidied = services.clone();
    tokio::task::spawn_blocking(move || housekeeping::tidy(&tidied));

    let keep_time = async {
        while services.host.is_alive() {
            tick.send_replace(Instant::now());
            routes.owner.send(Input::Tick).await;
            if let Some(record) = services.record() {
                record.mark_alive();
            }
            services.engines.stop_if_idle(routes.wants_codex_warm());
            routes.publish();
            sleep(TICK).await;
        }
    };
    let mut terminate = signal(SignalKind::terminate())?;
    let why = tokio::select! {
        _ = print(&services.outbox) => "its output is closed",
        () = keep_time => "Claude Code has gone",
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

async fn keep_account_fresh(services: Arc<Services>) {
    loop {
        // With no strip to draw, the limits are read only when something asks for them.
        let scene = services.scene().filter(|scene| scene.attended);
        match scene
            .and_then(|scene| Some((services.settings.for_run(&scene.project).ok().filter(|it| it.strip)?, scene)))
        {
            Some((settings, scene)) => {
                services.account.fresh(&scene.project, &settings).await;
                sleep(LOOK_EVERY).await;
            }
            None => sleep(LOOK_EVERY / 4).await,
        }
    }
}
