//! What in a repository could make Git run a program: its settings and its hooks.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// In a Git folder, what names a program, or leads Git to other settings.
pub(crate) const SETTINGS: &[&str] = &["config", "config.worktree", "commondir", "hooks"];

/// What `git init` and `git clone` write, and other keys that name no program. A `*` is a remote's or a branch's name.
const HARMLESS_KEYS: &str = "core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase \
    core.precomposeunicode core.symlinks core.autocrlf core.worktree core.sparsecheckout core.sparsecheckoutcone \
    extensions.objectformat extensions.refstorage extensions.worktreeconfig user.name user.email init.defaultbranch \
    commit.gpgsign advice.detachedhead gc.auto lfs.repositoryformatversion submodule.active submodule.*.url \
    submodule.*.active remote.*.url remote.*.fetch remote.*.promisor remote.*.partialclonefilter remote.*.tagopt \
    remote.*.mirror branch.*.remote branch.*.merge branch.*.rebase";

/// Whether Git would take `folder` for a Git folder, whatever its name.
pub(crate) fn is_git_folder(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && (folder.join("refs").is_dir() || folder.join("commondir").is_file())
}

/// The Git folders behind `entry`, which is one, or is a `.git` file that names one. A worktree has two.
pub fn git_folders(entry: &Path) -> Vec<PathBuf> {
    let named_in = |file: &Path| {
        let text = store::read_text(file).ok()?;
        file.parent()?.join(text.trim().trim_start_matches("gitdir:").trim()).canonicalize().ok()
    };
    let own = if entry.is_dir() { entry.canonicalize().ok() } else { named_in(entry) };
    let common = own.as_ref().and_then(|own| named_in(&own.join("commondir")));
    own.into_iter().chain(common).collect()
}

/// Whether one of the [`SETTINGS`] that a command has made could run nothing.
pub(crate) fn is_harmless(setting: &Path) -> bool {
    if setting.ends_with("hooks") {
        let mut hooks = setting.read_dir().into_iter().flatten().flatten();
        return !setting.is_symlink() && hooks.all(|hook| hook.path().extension().is_some_and(|kind| kind == "sample"));
    }
    // The folder that a `commondir` names is looked at by itself.
    if setting.ends_with("commondir") {
        return true;
    }
    let mut git = platform::command("git");
    git.current_dir("/").args(["config", "--null", "--name-only", "--list", "--file"]).arg(setting);
    let is_known = |key: &str| {
        let parts = key.split_once('.').and_then(|(section, rest)| Some((section, rest.rsplit_once('.')?.1)));
        let general = parts.map_or(key.to_owned(), |(section, name)| format!("{section}.*.{name}"));
        HARMLESS_KEYS.split(' ').any(|known| known == general)
    };
    setting.is_file()
        && !setting.is_symlink()
        && output(git).is_some_and(|keys| keys.split_terminator('\0').all(is_known))
}

/// Whether the settings in `git_folder` may name files elsewhere. It spares most repositories a run of Git.
pub(crate) fn may_name_files(git_folder: &Path) -> bool {
    let text = store::read_text(&git_folder.join("config")).unwrap_or_default().to_lowercase();
    ["hookspath", "fsmonitor", "include", "worktreeconfig"].iter().any(|word| text.contains(word))
}

/// The files of settings that hold in `work_tree`, and the hooks that they name.
pub(crate) fn named_files(work_tree: &Path, home: &Path) -> Vec<PathBuf> {
    let mut git = platform::command("git");
    git.current_dir(work_tree).args(["config", "--null", "--show-origin", "--list"]);
    let listing = output(git).unwrap_or_default();
    let fields: Vec<_> = listing.split_terminator('\0').collect();
    let mut files = Vec::new();
    for entry in fields.chunks_exact(2) {
        let origin = entry[0].strip_prefix("file:").map(|file| work_tree.join(file));
        let (key, value) = entry[1].split_once('\n').unwrap_or_default();
        let named = value.strip_prefix("~/").map_or(PathBuf::from(value), |rest| home.join(rest));
        if matches!(key, "core.hookspath" | "core.fsmonitor") && !value.is_empty() {
            files.push(work_tree.join(named));
        } else if key.starts_with("include") && key.ends_with(".path") {
            files.extend(origin.as_deref().and_then(Path::parent).map(|folder| folder.join(named)));
        }
        files.extend(origin);
    }
    files.sort();
    files.dedup();
    files
}

fn output(mut git: Command) -> Option<String> {
    let output = git.env_remove("GIT_DIR").stdin(Stdio::null()).output();
    let output = output.inspect_err(|error| tracing::info!(%error, "Git's settings cannot be listed")).ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
