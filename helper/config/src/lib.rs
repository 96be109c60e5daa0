//! The user's settings, and the places and variables of their machine.

mod binding;
mod confidential;
mod environment;
pub mod fallback;
mod neighbours;
pub mod network;
pub mod settings;
mod values;

pub use confidential::{Confidential, switched_off_around};
pub use environment::{CHAT_VARIABLE, Environment, RoomOverrides, Search, TRIAL_VARIABLE, Variables};
pub use settings::Settings;

/// The top of the repository around `folder`, or else that folder. A worktree inside a repository belongs to that.
pub fn top_of(folder: &std::path::Path) -> std::path::PathBuf {
    let find = |is_top: fn(&std::path::Path) -> bool| folder.ancestors().find(|it| is_top(&it.join(".git")));
    find(std::path::Path::is_dir).or(find(std::path::Path::exists)).unwrap_or(folder).to_owned()
}
