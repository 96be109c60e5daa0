//! What a command will need of the network, as far as its words show.

use config::network::Destination;
use shell::Script;

use crate::prelude::*;

const FETCHERS: &[&str] = &["curl", "wget", "http", "https", "xh"];
/// These do not go through a proxy.
const DIRECT: &[&str] =
    &["ssh", "scp", "rsync", "psql", "pg_isready", "mysql", "redis-cli", "mongosh", "nc", "gh", "kubectl", "aws"];
const GIT_VERBS: &[&str] = &["fetch", "pull", "clone", "ls-remote"];
const PACKAGE_MANAGERS: &[&str] =
    &["npm", "pnpm", "yarn", "bun", "pip", "pip3", "uv", "poetry", "cargo", "go", "bundle", "gem"];
const FETCHING_VERBS: &[&str] =
    &["install", "i", "ci", "add", "update", "upgrade", "fetch", "sync", "get", "download", "tidy", "lock"];

#[derive(Debug, PartialEq)]
pub enum Need {
    Place(Destination),
    WholeNetwork,
}

pub fn of(script: &Script) -> Vec<Need> {
    let mut needs = Vec::new();
    for command in &script.commands {
        let words: Vec<_> = command.bare().into_iter().map(|word| word.text).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        match words.strip_prefix(&["python", "-m"]).or(words.strip_prefix(&["python3", "-m"])).unwrap_or(&words) {
            [program, rest @ ..] if FETCHERS.contains(program) => {
                let places: Vec<_> = rest.iter().filter_map(|word| place_in(word)).map(Need::Place).collect();
                needs.extend(if places.is_empty() { vec![Need::WholeNetwork] } else { places });
            }
            ["git", verb, ..] if GIT_VERBS.contains(verb) => needs.push(Need::WholeNetwork),
            [program, ..] if DIRECT.contains(program) => needs.push(Need::WholeNetwork),
            [program, rest @ ..] if PACKAGE_MANAGERS.contains(program) => {
                let fetches = rest.iter().take(2).any(|verb| FETCHING_VERBS.contains(verb));
                if fetches {
                    needs.push(Need::Place(Destination::Registries));
                }
            }
            _ => {}
        }
    }
    needs
}

fn place_in(word: &str) -> Option<Destination> {
    let address = word.strip_prefix("https://").or(word.strip_prefix("http://"));
    match address.unwrap_or(word).split(['/', ':', '?']).next()? {
        "localhost" | "127.0.0.1" | "0.0.0.0" => Some(Destination::Localhost),
        host => address.and(host.parse().ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_narrowest_grant_is_found() {
        let domain = || Need::Place(Destination::Domain("example.com".into()));
        for (command, expected) in [
            ("cargo test && git log", vec![]),
            ("curl -s -o out.json localhost:3000/api | jq .", vec![Need::Place(Destination::Localhost)]),
            (
                "python3 -m pip install x; wget https://example.com/a",
                vec![Need::Place(Destination::Registries), domain()],
            ),
            ("curl \"$URL\"", vec![Need::WholeNetwork]),
            ("git -C lib fetch", vec![Need::WholeNetwork]),
        ] {
            assert_eq!(of(&Script::read(command)), expected, "{command}");
        }
    }
}
