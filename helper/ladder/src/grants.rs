//! What the user has allowed in advance.

use config::network::{self, Destination};

use crate::prelude::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grants {
    /// All of it.
    pub network: bool,
    /// What the proxy leads to, short of that.
    pub destinations: Vec<Destination>,
    pub commits: bool,
}

impl Grants {
    /// Each as it is typed after `/nightshift allow`.
    pub fn names(&self) -> Vec<String> {
        let narrow = self.destinations.iter().filter(|_| !self.network).map(|it| format!("network {it}"));
        let network = self.network.then(|| "network".to_owned()).into_iter().chain(narrow);
        network.chain(self.commits.then(|| "commits".to_owned())).collect()
    }

    /// For the strip, such as "+network +commits".
    pub fn label(&self) -> String {
        let network = match self.destinations.as_slice() {
            _ if self.network => Some("+network".to_owned()),
            [] => None,
            [only] => Some(format!("+{}", handoff::text::line(&only.to_string(), 16))),
            several => Some(format!("+{} hosts", several.len())),
        };
        network.into_iter().chain(self.commits.then(|| "+commits".to_owned())).collect::<Vec<_>>().join(" ")
    }

    pub fn hosts(&self) -> Vec<String> {
        network::hosts(&self.destinations)
    }

    /// Whether packages can be fetched, so that their caches and the registries' logins are needed.
    pub fn reaches_out(&self) -> bool {
        self.network || !self.destinations.is_empty()
    }

    /// What the model is told of them.
    pub fn for_model(&self) -> String {
        let commits = if self.commits {
            "You may stage, commit, branch, merge, stash and pop, and amend or take back your own unpushed work."
        } else {
            "It cannot write in .git."
        };
        format!(
            "A sandboxed command writes in the chat's folders and $TMPDIR, and cannot read the user's logins. {} {commits}",
            self.of_network()
        )
    }

    /// On macOS a command has no loopback of its own, and so gets the machine's only with a grant.
    pub(crate) fn has_loopback(&self) -> bool {
        cfg!(target_os = "linux") || self.network || self.destinations.contains(&Destination::Localhost)
    }

    pub(crate) fn of_network(&self) -> String {
        match handoff::text::list(self.destinations.iter().map(Destination::described)) {
            _ if self.network => "It has the network, but may not push or publish.".to_owned(),
            Some(places) => format!("Through its HTTP proxy it reaches {places}, and nothing else."),
            None if self.has_loopback() => {
                "It has no network, only a loopback that ends with it: start a server and test it in one call."
                    .to_owned()
            }
            None => "It has no network, and cannot listen on a port.".to_owned(),
        }
    }
}
