//! The Unix sockets of local daemons. Through tmux's or Docker's, a command would run outside its sandbox.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// The kernel lists neither a socket that is mounted into a container, nor any on macOS.
const USUAL_PLACES: &[&str] = &["/var/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock"];
const USUAL_PLACES_AT_HOME: &[&str] = &[
    ".docker/run/docker.sock",
    ".docker/desktop/docker.sock",
    ".colima/default/docker.sock",
    ".orbstack/run/docker.sock",
];
/// These look up names and take log lines, and run nothing.
const HARMLESS: &[&str] = &[
    "/run/nscd",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/run/systemd/journal",
    "/run/avahi-daemon",
    "/var/lib/sss",
];

/// The real paths of the sockets that exist now. `named` are those that the user's variables name.
pub(crate) fn of_daemons(home: &Path, named: &[PathBuf]) -> BTreeSet<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let bound = table.lines().filter_map(|line| Some(PathBuf::from(&line[line.find(" /")? + 1..])));
    let usual = USUAL_PLACES.iter().chain(USUAL_PLACES_AT_HOME).map(|place| home.join(place));
    let tmux = Path::new("/tmp").join(format!("tmux-{}", rustix::process::getuid().as_raw()));
    let tmux = tmux.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let names: BTreeSet<_> = bound.chain(usual).chain(tmux).chain(named.iter().cloned()).collect();
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|file| file.file_type().is_socket());
    // The sandbox closes the folder of Codex's own sockets, and cannot mount anything in it.
    let codexs = format!("codex-daemon-{}", rustix::process::getuid().as_raw());
    let is_closed = |path: &PathBuf| path.parent().is_some_and(|folder| folder.ends_with(&codexs));
    let is_harmless = |path: &PathBuf| HARMLESS.iter().any(|folder| path.starts_with(folder));
    let real = names.into_iter().filter_map(|path| path.canonicalize().ok());
    real.filter(|path| is_socket(path) && !is_closed(path) && !is_harmless(path) && crate::survey::is_reachable(path))
        .collect()
}
