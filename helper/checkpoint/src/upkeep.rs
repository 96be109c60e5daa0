//! Looks after the checkpoints of a whole chat, whatever projects they are of. `store` is the folder of them all.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::vault::{self, Vault};

/// The damaged vaults that have been set aside.
pub fn set_aside(store: &Path) -> Vec<PathBuf> {
    projects(store).map(|folder| vault::damaged_file(&folder)).filter(|file| file.exists()).collect()
}

/// Drops the copies of the files that never changed, for a chat that rests. Its next checkpoint makes them again.
/// It blocks.
pub fn thin_out(store: &Path) -> Result<(), Error> {
    let date = |file: &Path| file.metadata().and_then(|found| found.modified()).ok();
    for folder in projects(store) {
        let mark = folder.join("thinned");
        if date(&mark) >= date(&vault::file(&folder)) {
            continue;
        }
        let vault = Vault::open(&folder)?;
        vault.sweep(vault.ids_in_steps()?)?;
        vault.commit()?;
        store::write(&mark, &[])?;
    }
    Ok(())
}

fn projects(store: &Path) -> impl Iterator<Item = PathBuf> {
    store.read_dir().into_iter().flatten().flatten().map(|project| project.path())
}
