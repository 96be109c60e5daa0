//! Moves out of the project the files that a sandboxed command has made, and that could run a program outside it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use config::settings::PROJECT_FILE;
use handoff::claims::Lull;
use handoff::ledger::SetAside;
use handoff::text::list;
use sandbox::relative;

pub(super) struct Sweep {
    pub project: PathBuf,
    /// Where undo saves files too.
    pub saved: PathBuf,
    /// Nobody was seen at work beside the command.
    pub was_alone: bool,
    pub lulls: Vec<Lull>,
}

#[derive(Default)]
pub(super) struct Swept {
    pub moved: Vec<SetAside>,
    /// Those that may be the user's own, or could not be moved.
    left: Vec<String>,
}

impl Sweep {
    /// It blocks.
    pub(super) fn run(&self, planted: &[PathBuf]) -> Swept {
        let folder = self.saved.join(format!("set-aside-{:x}", checkpoint::now()));
        let mut swept = Swept::default();
        // That file can only restrict, and the user may just have switched the project off with it.
        for path in planted.iter().filter(|path| !path.ends_with(PROJECT_FILE)) {
            let name = relative(path, &self.project);
            if !self.was_alone || self.is_someone_elses(path) {
                swept.left.push(name);
                continue;
            }
            match move_away(path, &folder.join(name.trim_start_matches('/'))) {
                Ok(way_back) => swept.moved.push(SetAside { path: name, way_back }),
                Err(error) => swept.left.push(format!("{name} ({error})")),
            }
        }
        swept
    }

    /// Only a time in which the command did not run at all counts, since it could put a file in place with no write.
    fn is_someone_elses(&self, path: &Path) -> bool {
        let changed = path.symlink_metadata().map(|file| file.ctime() * 1_000_000_000 + file.ctime_nsec());
        changed.is_ok_and(|changed| self.lulls.iter().any(|lull| lull.rules_out(changed, false)))
    }
}

/// Returns the command that moves it back.
fn move_away(path: &Path, place: &Path) -> anyhow::Result<String> {
    place.parent().map_or(Ok(()), store::private_folder)?;
    // Unlike a rename, `mv` reaches another disk.
    let moved = platform::command("mv").arg("--").args([path, place]).output()?;
    ensure!(moved.status.success(), "{}", String::from_utf8_lossy(&moved.stderr).trim());
    Ok(shlex::try_join(["mv", &place.to_string_lossy(), &path.to_string_lossy()])?)
}

impl Swept {
    pub(super) fn for_model(&self) -> Option<String> {
        self.say("Only the user may put them back. Do not make them again.")
    }

    pub(super) fn for_user(&self) -> Option<String> {
        self.say("/nightshift report says how to put them back.")
    }

    fn say(&self, next_step: &str) -> Option<String> {
        let moved = list(self.moved.iter().map(|file| file.path.clone())).map(|names| {
            format!("A sandboxed command made files that can run programs outside any sandbox, so they were moved out of the project: {names}. {next_step}")
        });
        let left = list(self.left.clone()).map(|names| {
            format!("Warning: protected files appeared while a sandboxed command ran: {names}. Such files can run commands outside any sandbox, so review them.")
        });
        moved.into_iter().chain(left).reduce(|a, b| format!("{a}\n{b}"))
    }
}
