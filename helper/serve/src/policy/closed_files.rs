//! Lets Git work beside a file that it tracks and that a deny rule closes, such as `.env.example`.
//!
//! Git gives up on a file that it cannot open. So in the sandbox, `git` is a script that reads a copy of the index in
//! which those files count as unchanged. The user's own index is not touched.

use std::path::{Path, PathBuf};

use anyhow::Context;
use checkpoint::Git;
use config::Environment;
use record::Record;
use sandbox::Rules;

/// It finds the repository as Git would, since the copy fits only this one, and only until its index changes.
const SHIM: &str = r#"
folder=. previous=
for word; do
    [ "$previous" = -C ] && case $word in /*) folder=$word ;; *) folder=$folder/$word ;; esac
    case $previous:$word in -C:* | -c:* | *:-*) previous=$word ;; *) break ;; esac
done
if [ -z "$GIT_INDEX_FILE" ] && ! [ "$git_folder/index" -nt "$index" ] && [ "$("$git" -C "$folder" rev-parse --absolute-git-dir 2>/dev/null)" = "$git_folder" ]; then
    export GIT_INDEX_FILE="$index"
fi
exec "$git" "$@"
"#;

/// Those files, from Git's folder.
pub(super) async fn tracked(git: &Git, rules: &Rules) -> Vec<String> {
    if !rules.closes_paths() {
        return Vec::new();
    }
    let listing = git.text(&["ls-files", "-z"]).await;
    let listing = listing.inspect_err(|error| tracing::debug!(%error, "no file is tracked here")).unwrap_or_default();
    let likely = rules.closed_paths();
    let top = sandbox::resolved(git.folder());
    let is_closed = |name: &&str| {
        let path = top.join(name);
        path.ancestors().take_while(|it| *it != top).any(|it| likely.is_match(it)) && !rules.may_read(&path)
    };
    listing.split_terminator('\0').filter(is_closed).map(str::to_owned).collect()
}

/// Writes the script and its index, and returns the folder that is to come first on `PATH`.
pub(super) async fn hide_from_git(
    environment: &Environment,
    record: &Record,
    project: &Path,
    files: &[String],
) -> anyhow::Result<PathBuf> {
    let folder = record.scratch.join("git").join(store::name(&project.to_string_lossy()));
    let git_folder = Git::new(project).text(&["rev-parse", "--absolute-git-dir"]).await?;
    let original = PathBuf::from(&git_folder).join("index");
    let index = folder.join("index");

    store::private_folder(&folder)?;
    let copy = tempfile::NamedTempFile::new_in(&folder)?.into_temp_path();
    std::fs::copy(&original, &copy)?;
    // Git trusts a file's date only if it is older than the index.
    std::fs::File::open(&copy)?.set_modified(original.metadata()?.modified()?)?;
    let git = Git::new(project).env("GIT_INDEX_FILE", &copy);
    git.run(&["update-index", "--assume-unchanged", "-z", "--stdin"], (files.join("\0") + "\0").as_bytes()).await?;
    copy.persist(&index)?;

    let program = which::which_in("git", Some(&environment.path), "/").context("Git is not on PATH")?;
    let quoted = |text: &str| shlex::try_quote(text).map(String::from);
    let program = quoted(&program.to_string_lossy())?;
    let index = quoted(&index.to_string_lossy())?;
    let script = format!("#!/bin/sh\ngit={program} git_folder={} index={index}{SHIM}", quoted(&git_folder)?);
    super::shims::write(&folder.join("git"), &script)?;
    Ok(folder)
}
