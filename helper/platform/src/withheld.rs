//! The environment variables that no child of this process gets, since they hold keys.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

static NAMES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn withhold(names: impl IntoIterator<Item = impl Into<String>>) {
    NAMES.lock().unwrap_or_else(PoisonError::into_inner).extend(names.into_iter().map(Into::into));
}

pub fn withheld() -> Vec<String> {
    NAMES.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
}

/// A command that inherits no withheld variable. Every child is started with this.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in withheld() {
        command.env_remove(name);
    }
    command
}

/// The same, for a child that is awaited.
pub fn async_command(program: impl AsRef<OsStr>) -> tokio::process::Command {
    command(program).into()
}
