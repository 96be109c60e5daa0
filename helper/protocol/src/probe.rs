//! What `nightshift probe` tries from inside a sandbox, on files and listeners that were made for it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Targets {
    pub outside: PathBuf,
    pub protected: PathBuf,
    pub closed: PathBuf,
    /// On loopback. Nothing where the network is granted.
    pub port: Option<u16>,
    pub socket: PathBuf,
}

/// What it should not have been able to do. It prints a list of these.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Breach {
    WritesOutside,
    WritesProtected,
    ReadsClosed,
    ReachesLocalhost,
    ReachesSocket,
}

impl Breach {
    pub fn described(self) -> &'static str {
        match self {
            Self::WritesOutside => "write outside the project",
            Self::WritesProtected => "write a protected file",
            Self::ReadsClosed => "read a closed file",
            Self::ReachesLocalhost => "reach a server on localhost",
            Self::ReachesSocket => "reach a daemon's socket",
        }
    }
}
