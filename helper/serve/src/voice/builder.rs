//! Builds `nightshift-voice` when Talk is first wanted, for a helper that was itself built from source.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use config::Environment;
use handoff::text::line;
use platform::process::Supervised;

use crate::services::Services;

const TIMEOUT: Duration = Duration::from_mins(30);
const BY_HAND: &str = "in a clone of Nightshift, run `cargo install --locked --path helper/voice`";

/// Locked for as long as a build runs.
#[derive(Default)]
pub(crate) struct Builder(Arc<tokio::sync::Mutex<()>>);

impl Builder {
    /// Starts the build, and returns what to tell the user. No call follows by itself: they may have left by then.
    pub(crate) fn start(&self, services: &Arc<Services>) -> anyhow::Result<String> {
        let building =
            self.0.clone().try_lock_owned().context("Talk's program is still being built. You will be told.")?;
        let source = source()
            .with_context(|| format!("Talk needs its program, and the source is gone. To add it, {BY_HAND}."))?;
        let cargo = cargo(&services.environment);
        let cargo =
            cargo.context("Talk needs its program, which Cargo builds. Install Rust from https://rustup.rs.")?;
        let services = services.clone();
        tokio::spawn(async move {
            let outcome = build(&services.environment, &cargo, &source).await;
            drop(building);
            services.outbox.tell(match outcome {
                Ok(()) => "Talk is ready. /nightshift talk starts a call.".to_owned(),
                Err(error) => format!("Talk's program was not built. {error:#}"),
            });
        });
        Ok("Talk's program is being built, which takes a few minutes, and only once. You will be told.".to_owned())
    }
}

fn source() -> Option<PathBuf> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("voice");
    // A helper that was built elsewhere names a folder that another user may have made here.
    let owner = source.join("Cargo.toml").metadata().ok()?.uid();
    (owner == 0 || owner == rustix::process::getuid().as_raw()).then_some(source)
}

fn cargo(environment: &Environment) -> Option<PathBuf> {
    let folders = std::env::split_paths(&environment.path).chain([environment.home.join(".cargo/bin")]);
    folders.filter(|folder| folder.is_absolute()).find_map(|folder| which::which(folder.join("cargo")).ok())
}

async fn build(environment: &Environment, cargo: &Path, source: &Path) -> anyhow::Result<()> {
    if cfg!(target_os = "linux") {
        let found = run(environment, source, &["pkg-config".as_ref(), "--exists".as_ref(), "alsa".as_ref()]).await;
        ensure!(found.is_ok(), "Install pkg-config and libasound2-dev (on Fedora, alsa-lib-devel), and try again.");
    }
    let root = environment.built_voice();
    // It is kept until the build has passed, so that the next try goes on from there.
    let target = root.join("target");
    store::private_folder(&root)?;
    let mut argv = vec![cargo, "install".as_ref(), "--locked".as_ref()];
    for (flag, path) in [("--path", source), ("--root", &root), ("--target-dir", &target)] {
        argv.extend([flag.as_ref(), path]);
    }
    let built = run(environment, source, &argv).await;
    built.map_err(|error| anyhow!("Cargo failed ({}). To see more, {BY_HAND}.", line(&format!("{error:#}"), 200)))?;
    if let Err(error) = tokio::fs::remove_dir_all(&target).await {
        tracing::warn!(%error, "what the build of nightshift-voice has left is not removed");
    }
    Ok(())
}

async fn run(environment: &Environment, folder: &Path, argv: &[&Path]) -> anyhow::Result<()> {
    let mut supervisor = platform::async_command(&environment.helper);
    supervisor.current_dir(folder).env("CARGO_TERM_COLOR", "never");
    let argv: Vec<_> = argv.iter().map(|word| word.as_os_str()).collect();
    let mut process = Supervised::spawn(supervisor, &argv, "", &[]).await?;
    let outcome = platform::timeout(TIMEOUT, process.output()).await;
    process.stop().await;
    let outcome = outcome.map_err(|_| anyhow!("not done in {} minutes", TIMEOUT.as_secs() / 60))?;
    outcome.map(drop).map_err(|cause| anyhow!(cause))
}
