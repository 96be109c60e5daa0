//! What `nightshift confine` asks of `serve`, around one sandboxed command.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub const ROUTE: &str = "/confine";

/// Each names the call that the command belongs to.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// It is answered with a [`Launch`], or with null if the call is not known.
    Start { id: String },
    /// The sandbox has not started. It is answered with [`Launch::arguments`] that fit the disk as it is now, or with null.
    Retry { id: String },
    /// It is answered with a warning to print, or with null.
    End { id: String, shell_folder: Option<PathBuf> },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub program: PathBuf,
    /// Three more follow these: the folder to start in, `folder_from_command`, and `command`.
    pub arguments: Vec<String>,
    pub command: String,
    pub variables: BTreeMap<String, String>,
    pub first_on_path: Option<PathBuf>,
    pub removed_variables: Vec<String>,
    /// The file that the sandboxed shell empties before the command, and in which it leaves its last folder.
    pub folder_from_command: PathBuf,
    /// The file from which the host's shell takes it.
    pub folder_for_host: PathBuf,
}
