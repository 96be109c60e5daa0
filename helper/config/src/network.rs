//! The places that sandboxed commands may be allowed to reach, short of the whole network.

use anyhow::ensure;
use handoff::text::line;
use serde::{Deserialize, Serialize};

/// The domains under which the public package registries serve their indexes and their files.
const REGISTRY_DOMAINS: &[&str] = &[
    "npmjs.org",
    "yarnpkg.com",
    "jsr.io",
    "pypi.org",
    "pythonhosted.org",
    "crates.io",
    "golang.org",
    "maven.org",
    "maven.apache.org",
    "gradle.org",
    "rubygems.org",
    "nuget.org",
    "packagist.org",
    "hex.pm",
    "pub.dev",
];
const LOOPBACK: &[&str] = &["localhost", "127.0.0.1", "::1"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// The servers on this machine.
    Localhost,
    Registries,
    /// One host, or with `*.` before it all under a domain.
    Domain(String),
}

impl std::str::FromStr for Destination {
    type Err = anyhow::Error;

    /// An address may be pasted whole. Its port and its path do not count.
    fn from_str(typed: &str) -> anyhow::Result<Self> {
        let lower = typed.trim().trim_matches([',', '"', '\'']).to_lowercase();
        let address = lower.split_once("://").map_or(lower.as_str(), |(_, rest)| rest);
        let host = address.split('/').next().unwrap_or_default().rsplit('@').next().unwrap_or_default();
        let host = host.split(':').next().unwrap_or_default().trim_end_matches('.');
        if LOOPBACK.contains(&host) || lower == "::1" {
            return Ok(Self::Localhost);
        }
        if matches!(host, "registries" | "registry") {
            return Ok(Self::Registries);
        }
        let labels: Vec<_> = host.strip_prefix("*.").unwrap_or(host).split('.').collect();
        let is_label = |label: &&str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        ensure!(
            labels.len() > 1 && labels.iter().all(is_label) && host.len() <= 253,
            "`{}` is no place on the network. Give localhost, registries, or a domain such as example.com or *.example.com",
            line(typed, 40)
        );
        Ok(Self::Domain(host.to_owned()))
    }
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Localhost => "localhost",
            Self::Registries => "registries",
            Self::Domain(domain) => domain,
        })
    }
}

impl Destination {
    /// For a sentence.
    pub fn described(&self) -> String {
        match self {
            Self::Localhost => "the servers on localhost".into(),
            Self::Registries => "the public package registries".into(),
            Self::Domain(domain) => domain.clone(),
        }
    }
}

/// The patterns for the sandbox's proxy. There, `**.` stands for a domain and all that is under it.
pub fn hosts(destinations: &[Destination]) -> Vec<String> {
    let patterns = |destination: &Destination| match destination {
        Destination::Localhost => LOOPBACK.iter().map(|host| (*host).to_owned()).collect(),
        Destination::Registries => REGISTRY_DOMAINS.iter().map(|domain| format!("**.{domain}")).collect(),
        Destination::Domain(domain) => vec![domain.clone()],
    };
    destinations.iter().flat_map(patterns).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_read_as_people_type_it_and_nothing_stands_for_the_whole_network() {
        for (typed, expected) in [
            ("LocalHost:3000", "localhost"),
            ("http://127.0.0.1:8080/a", "localhost"),
            ("Registries,", "registries"),
            ("https://me:pw@Docs.Example.com/a?b", "docs.example.com"),
            ("*.example.com", "*.example.com"),
        ] {
            assert_eq!(typed.parse::<Destination>().unwrap().to_string(), expected);
        }
        for typed in ["", "*", "*.com", "**.example.com", "locahost", "a b.com", "a\".com"] {
            assert!(typed.parse::<Destination>().is_err(), "{typed}");
        }
    }
}
