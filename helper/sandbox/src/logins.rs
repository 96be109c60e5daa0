//! The usual stores of keys and logins in a home folder.

use std::path::{Path, PathBuf};

use crate::paths::resolved;
use crate::survey::with_link_targets;

/// How many places are looked at, so that links that lead in a circle end.
const MAX_PLACES: usize = 2_000;

const STORES: &[&str] = &[
    // Keys and passwords
    ".ssh",
    ".gnupg",
    ".password-store",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    "Library/Keychains",
    ".config/op",
    ".config/sops",
    ".vault-token",
    ".Xauthority",
    // Clouds and databases
    ".aws",
    ".azure",
    ".config/gcloud",
    ".config/doctl",
    ".config/rclone",
    ".oci",
    ".kube",
    ".docker/config.json",
    ".fly/config.yml",
    ".s3cfg",
    ".terraform.d/credentials.tfrc.json",
    ".pgpass",
    ".my.cnf",
    // Pushing and publishing
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh/hosts.yml",
    ".config/glab-cli",
    ".config/hub",
    ".pypirc",
    ".gem/credentials",
    ".cache/huggingface/token",
    // Other agents
    ".gemini/oauth_creds.json",
    ".config/github-copilot",
    ".local/share/opencode/auth.json",
    // Browsers
    ".mozilla",
    ".config/google-chrome",
    ".config/chromium",
    ".config/BraveSoftware",
    "Library/Cookies",
    "Library/Application Support/Google/Chrome",
    "Library/Application Support/Firefox",
    // What was typed at a prompt
    ".bash_history",
    ".zsh_history",
    ".local/share/fish/fish_history",
];

/// What a package manager reads to sign in to a private registry.
const REGISTRY_LOGINS: &[&str] = &[
    ".netrc",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".config/pypoetry/auth.toml",
    ".config/composer/auth.json",
    ".composer/auth.json",
];

/// Those that stay closed under every grant.
pub fn key_stores(home: &Path) -> impl Iterator<Item = PathBuf> {
    STORES.iter().map(|store| home.join(store))
}

/// Those that open with a grant of the network, since installing packages needs them.
pub fn registry_logins(home: &Path) -> impl Iterator<Item = PathBuf> {
    // This file also holds plain settings, and Yarn does not start without it.
    let npmrc = home.join(".npmrc");
    let has_login = store::read_text(&npmrc).is_ok_and(|text| text.contains("_auth") || text.contains("_password"));
    REGISTRY_LOGINS.iter().map(|store| home.join(store)).chain(has_login.then_some(npmrc))
}

/// The real paths that close those of `places` that exist, apart from what the user has `opened`.
pub fn real_places(mut places: Vec<PathBuf>, opened: &[PathBuf]) -> Vec<PathBuf> {
    let opened: Vec<_> = opened.iter().map(|path| resolved(path)).collect();
    let mut closed = Vec::new();
    for _ in 0..MAX_PLACES {
        let Some(place) = places.pop() else { break };
        let real = resolved(&place);
        if opened.iter().any(|open| real.starts_with(open)) {
            continue;
        }
        let paths = if place.ends_with(".ssh") {
            with_link_targets(&place)
        } else {
            real.exists().then(|| real.clone()).into_iter().collect()
        };
        if paths.iter().any(|path| opened.iter().any(|open| open.starts_with(path))) {
            // Nothing can be opened inside a closed folder, so its other entries are closed one by one.
            places.extend(real.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        } else {
            closed.extend(paths);
        }
    }
    closed.extend(places.iter().filter_map(|place| place.canonicalize().ok()));
    closed
}
