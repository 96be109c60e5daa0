//! Which project files hold in a folder.

use std::path::{Path, PathBuf};

/// The folders whose `.nightshift.toml` binds `folder`: those around it, and those around its place in the main checkout.
/// A worktree lacks a file that is not committed.
pub(crate) fn binding_folders(folder: &Path) -> Vec<PathBuf> {
    let real = sandbox::resolved(folder);
    let in_main_checkout = crate::repository::claimed_place(&real);
    let places = [folder, &real].into_iter().chain(in_main_checkout.as_deref());
    let mut folders: Vec<_> = places.flat_map(Path::ancestors).map(Path::to_owned).collect();
    folders.sort();
    folders.dedup();
    folders
}
