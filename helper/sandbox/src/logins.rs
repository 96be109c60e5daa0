//! The usual stores of keys and logins in a home folder.

use std::path::{Path, PathBuf};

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
