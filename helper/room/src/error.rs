use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The room's own answer. `status` and `code` are the protocol's.
    #[error("{message}")]
    Refused { status: u16, code: String, message: String },
    #[error("The room cannot be reached ({0}), so what others are doing is unknown. Run `nightshift room status`.")]
    Unreachable(String),
    #[error(
        "The room's database cannot be used ({0}), so what others are doing is unknown. Try again; if it is damaged, leave and join again."
    )]
    Database(#[from] rusqlite::Error),
    #[error("{} is from a newer Nightshift. Upgrade this one.", .0.display())]
    Newer(PathBuf),
    #[error("{} is damaged. Run `nightshift room leave`, then join again.", .0.display())]
    Damaged(PathBuf),
    #[error("{} cannot be written ({}). Correct its permissions, or make room.", .0.display(), .1)]
    Storage(PathBuf, std::io::Error),
    #[error("A room belongs to a Git repository, and this folder is not in one. Run this in a checkout.")]
    NoRepository,
    #[error("This repository has joined no room. Run `nightshift room join`.")]
    NotJoined,
}

impl Error {
    pub(crate) fn refused(status: u16, code: &str, message: impl ToString) -> Self {
        Self::Refused { status, code: code.to_owned(), message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::refused(400, "invalid", message)
    }
}
