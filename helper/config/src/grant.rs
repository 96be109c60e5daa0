//! What the user has allowed for one repository, as it stands under `[allow]` in their settings.

use std::path::PathBuf;

use anyhow::{Context, bail};
use handoff::text::line;
use toml_edit::Item;

use crate::network::Destination;
use crate::values::{canonical, is_setting, names};

/// Each is written as it is typed after `/nightshift allow`.
#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    Commits,
    /// All of it.
    Network,
    Place(Destination),
    Mcp(String),
    Outages,
}

impl std::fmt::Display for Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Commits => f.write_str("commits"),
            Self::Network => f.write_str("network"),
            Self::Place(place) => write!(f, "network {place}"),
            Self::Mcp(server) => write!(f, "mcp {server}"),
            Self::Outages => f.write_str("outages"),
        }
    }
}

impl std::str::FromStr for Grant {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (kind, name) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
        Ok(match (&*kind.to_lowercase(), name.trim()) {
            ("commits", "") => Self::Commits,
            ("outages", "") => Self::Outages,
            ("network", "") => Self::Network,
            ("network", place) => Self::Place(place.parse()?),
            ("mcp", server) if !server.is_empty() => Self::Mcp(server.to_owned()),
            _ => bail!(
                "`{}` is no grant. Choose from: commits, outages, network, network <place>, mcp <server>",
                line(text, 40)
            ),
        })
    }
}

pub(crate) fn read_all(item: &Item) -> anyhow::Result<Vec<(PathBuf, Vec<Grant>)>> {
    const FORM: &str = "it is a table of repositories and their grants, such as \"/code/parser\" = [\"commits\"]";
    let mut all = Vec::new();
    for (folder, grants) in item.as_table_like().context(FORM)?.iter() {
        if is_setting(&canonical(folder)) {
            bail!("`{folder}` stands under [allow]. Move its line above that");
        }
        if !folder.starts_with('/') {
            bail!("`{}` is no whole path. Start it with /", line(folder, 40));
        }
        let grants = names(grants).ok().context(FORM)?;
        all.push((folder.into(), grants.iter().map(|grant| grant.parse()).collect::<anyhow::Result<_>>()?));
    }
    Ok(all)
}
