use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("OpenClaw is not configured. Run `nightshift openclaw configure`.")]
    NotConfigured,
    #[error("{} cannot be used ({}). Correct that file or its folder.", .0.display(), .1)]
    Config(PathBuf, String),
    #[error(
        "{} holds other settings, and is never overwritten. Edit it, or configure with no flags to use it as it is.",
        .0.display()
    )]
    AlreadyConfigured(PathBuf),
    /// A rule that an argument breaks.
    #[error("{0}. Correct it and try again.")]
    Invalid(&'static str),
    #[error("The record of requests cannot be used ({0}). Repair it, and send no open question again.")]
    Record(#[from] rusqlite::Error),
    #[error("{} cannot be written ({}). Correct its permissions, or set OPENCLAW_BRIDGE_DATA.", .0.display(), .1)]
    Storage(PathBuf, std::io::Error),
    #[error("{} is from a newer Nightshift. Upgrade this one.", .0.display())]
    Newer(PathBuf),
    #[error("No question was asked with that request_id. Check it against the receipt.")]
    NoSuchRequest,
    #[error("That request_id belongs to another question. Use a new UUID.")]
    IdTaken,
    #[error("This conversation has an open question. Collect it first: {0}")]
    StillOpen(String),
    #[error("That question went to another target. Restore the configuration that it was asked with to collect it.")]
    TargetChanged,
    #[error("OpenClaw cannot be reached ({0}). Check the configuration, and that its Gateway runs.")]
    Unreachable(String),
}
