//! Runs one command of a host's.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use config::Environment;
use platform::process::Supervised;

const HOST_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) async fn run_host(
    environment: &Environment,
    program: &Path,
    cwd: &Path,
    args: &[impl AsRef<OsStr>],
) -> anyhow::Result<String> {
    // A launcher script needs the Node that stands beside it.
    let folders = std::env::split_paths(&environment.path).chain(program.parent().map(Path::to_owned));
    let path = std::env::join_paths(folders).unwrap_or_else(|_| environment.path.clone());
    let mut supervisor = platform::async_command(&environment.helper);
    supervisor.current_dir(cwd).env("PATH", path).env("NO_COLOR", "1");
    let argv: Vec<_> = std::iter::once(program.as_os_str()).chain(args.iter().map(AsRef::as_ref)).collect();
    let work = async {
        Supervised::spawn(supervisor, &argv, "", &[]).await.map_err(|error| error.to_string())?.output().await
    };
    let late = |_| Err(format!("no answer in {} s", HOST_TIMEOUT.as_secs()));
    tokio::time::timeout(HOST_TIMEOUT, work).await.unwrap_or_else(late).map_err(|cause| {
        let command = argv.join(" ".as_ref());
        anyhow!("`{}` failed ({cause}). Run it yourself to see more, then try again.", command.display())
    })
}
