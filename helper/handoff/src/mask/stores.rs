//! The files in which projects keep secrets, and the values in them that are to be hidden wherever they show.

use std::path::Path;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::bytes::Regex;
use serde_json::Value;

use super::{compile, find, is_among, value};

/// A shorter value would turn up in ordinary text.
const MIN_LENGTH: usize = 8;
/// A value of letters alone is taken from this length on.
const MIN_WORDY: usize = 12;
/// Passwords that are also the names of things.
const EVERYDAY: &str = "postgres password changeme localhost rabbitmq keycloak minioadmin development production";
/// A file with one of these in its name is meant to be shared.
const SAMPLES: &str = "example sample template dist tpl defaults schema";
const CREDENTIAL_FILES: &str = ".npmrc .yarnrc.yml .netrc .pgpass .pypirc .htpasswd .git-credentials .dockercfg .my.cnf \
    kubeconfig credentials id_rsa id_ed25519 id_ecdsa id_dsa wp-config.php local.settings.json";
const SETTINGS_KINDS: &str = "json yaml yml toml ini cfg conf txt xml properties";
const MANIFEST_FOLDERS: &str = "k8s kubernetes kube manifests helm deploy kustomize overlays";
/// The last word of a setting that says where or how, and is no secret.
const PLAIN_NAMES: &str = "host hostname port url uri origin origins endpoint dir path file env environment mode level region \
    zone model name user username version image domain locale lang tz timezone email from bucket driver connection title \
    format type engine provider branch database db schema module options opts timeout";

static PAIR: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"^\s*(?:#\s*|-\s+)?(?:export\s+)?["']?([\w.-]+)["']?\s*[=:]\s*(.*?)[\s,]*$"#));
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?i)pass(?:word|wd|phrase)?$|pwd$|secret(?:_?string|_?key|_?base)?$|token$|salt$|(?:api|access|private|secret|master)[_-]?key$|key-data$",
    )
});
static PUBLIC_NAME: LazyLock<Regex> = LazyLock::new(|| compile(r"(?i)public|publishable|^vite_|^react_app_"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    /// Any value in it may be a secret, as in `.env`.
    Variables,
    /// It holds a key and nothing else, or a deny rule covers it.
    Private,
    /// Only a value's name or shape makes it one.
    Settings,
    /// It counts only if it is a Kubernetes `Secret`.
    Manifest,
    TerraformState,
}

impl Store {
    /// By the file's name alone.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let kind = name.rsplit('.').next().unwrap_or_default();
        let folders = || path.iter().rev().skip(1).take(3).map(|folder| folder.as_encoded_bytes());
        let is_yaml = matches!(kind, "yaml" | "yml");
        let says_so =
            ["secret", "credential", "service-account", "service_account"].iter().any(|word| name.contains(word));
        let is_known =
            is_among(name.as_bytes(), CREDENTIAL_FILES) || name.ends_with(".tfvars.json") || kind == "kubeconfig";
        let store = if name.starts_with(".env.") || matches!(kind, "env" | "envrc" | "tfvars") || name == ".dev.vars" {
            Self::Variables
        } else if name.contains(".tfstate") {
            Self::TerraformState
        } else if matches!(kind, "pem" | "key" | "p8" | "ppk") {
            Self::Private
        } else if is_known || (says_so && is_among(kind.as_bytes(), SETTINGS_KINDS)) {
            Self::Settings
        } else if is_yaml && folders().any(|folder| is_among(folder, MANIFEST_FOLDERS)) {
            Self::Manifest
        } else {
            return None;
        };
        let is_sample = name.split(['.', '-', '_']).any(|word| is_among(word.as_bytes(), SAMPLES));
        Some(store).filter(|_| !is_sample)
    }

    /// The secrets in `text`, line by line.
    pub fn values(self, text: &str) -> Vec<String> {
        let is_secret_manifest = text.lines().any(|line| line.trim_end() == "kind: Secret");
        if self == Self::Manifest && !is_secret_manifest {
            return Vec::new();
        }
        let found = find(text).into_iter().filter_map(|range| text.get(range));
        let mut values: Vec<String> =
            found.flat_map(lines).filter(|line| !line.starts_with("-----")).map(Into::into).collect();
        let is_armoured = self == Self::Private && text.contains("-----BEGIN ");
        if !is_armoured {
            values.extend(text.lines().filter_map(|line| self.value_in(line)));
        }
        if is_secret_manifest {
            values.extend(manifest_values(text));
        }
        if self == Self::TerraformState {
            values.extend(sensitive_outputs(text));
        }
        if self == Self::Private && !is_armoured {
            let is_one_word = text.split_whitespace().count() == 1;
            let words = text.split(|c: char| c.is_whitespace() || "\"',;=".contains(c));
            values.extend(words.filter(|word| is_one_word || value::is_generated(word.as_bytes())).map(Into::into));
        }
        values.retain(|value| {
            value.len() >= MIN_LENGTH && !is_among(value.as_bytes(), EVERYDAY) && !value::is_stand_in(value.as_bytes())
        });
        values.sort();
        values.dedup();
        values
    }

    fn value_in(self, line: &str) -> Option<String> {
        let (name, value) = pair(line)?;
        if SECRET_NAME.is_match(name.as_bytes()) {
            return Some(value.to_owned()).filter(|value| !value.starts_with(['{', '[']));
        }
        let last_word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
        let is_plain = is_among(last_word.as_bytes(), PLAIN_NAMES) || PUBLIC_NAME.is_match(name.as_bytes());
        let is_place = value.contains("://") || value.starts_with(['/', '.', '~']) || value.contains([' ', '(']);
        let is_unusual = value.len() >= MIN_WORDY || value::is_mixed(value.as_bytes());
        let takes_any = matches!(self, Self::Variables | Self::Private);
        Some(value.to_owned()).filter(|_| takes_any && !is_plain && !is_place && is_unusual)
    }
}

/// In JSON a key's lines are parted by an escape.
fn lines(secret: &str) -> impl Iterator<Item = &str> {
    secret.lines().flat_map(|line| line.split("\\n")).map(str::trim)
}

/// A setting's name, and its value without quotes or a comment.
fn pair(line: &str) -> Option<(&str, &str)> {
    let groups = PAIR.captures(line.as_bytes())?;
    let name = line.get(groups.get(1)?.range())?;
    let value = line.get(groups.get(2)?.range())?;
    let value = match value.chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => value[1..].split(quote).next()?,
        _ => value.split(" #").next()?.trim_end(),
    };
    Some((name, value))
}

/// Each value under `data` or `stringData`, both as it stands and decoded.
fn manifest_values(text: &str) -> Vec<String> {
    let mut values = Vec::new();
    let mut is_in_data = false;
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if !line.starts_with(' ') {
            is_in_data = matches!(line.trim_end(), "data:" | "stringData:");
        } else if let Some((_, value)) = pair(line).filter(|_| is_in_data) {
            let decoded = BASE64_STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            values.extend(decoded.iter().flat_map(|decoded| lines(decoded)).chain([value]).map(Into::into));
        }
    }
    values
}

/// The outputs and the attributes that Terraform itself marks.
fn sensitive_outputs(state: &str) -> Vec<String> {
    let state: Value = serde_json::from_str(state).unwrap_or_default();
    let outputs = state["outputs"].as_object().into_iter().flat_map(|outputs| outputs.values());
    let mut marked: Vec<_> =
        outputs.filter(|output| output["sensitive"] == true).map(|output| &output["value"]).collect();
    let resources = state["resources"].as_array().into_iter().flatten();
    for instance in resources.filter_map(|resource| resource["instances"].as_array()).flatten() {
        let paths = instance["sensitive_attributes"].as_array().into_iter().flatten();
        marked.extend(paths.filter_map(|path| path[0]["value"].as_str()).map(|name| &instance["attributes"][name]));
    }
    marked.into_iter().filter_map(Value::as_str).flat_map(lines).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(name: &str, text: &str) -> String {
        Store::of(name.as_ref()).map(|store| store.values(text).join(" ")).unwrap_or_default()
    }

    #[test]
    fn each_store_gives_its_secrets_and_none_of_its_plain_settings() {
        let env = "export DB_PASSWORD=\"correct horse\" # mine\r\nNODE_ENV=development\nPORT=3000\nMODEL=claude-sonnet-4-5\n\
            PARTNER=heron-in-the-reeds\nAPP_URL=http://localhost:3000\nPOSTGRES_PASSWORD=postgres\n\
            DATABASE_URL=postgres://app:otter4ever@db/app\nNEXT_PUBLIC_ID=abcdefgh1234\n";
        let manifest = "kind: Secret\nmetadata:\n  name: the-database-login\ndata:\n  login: d2FscnVzLXR1c2s=\n";
        let state = r#"{"outputs": {"a": {"value": "narwhal-horn", "sensitive": true}, "b": {"value": "i-0abc123def456"}},
            "resources": [{"instances": [{"attributes": {"result": "orca-fin-x"}, "sensitive_attributes": [[{"value": "result"}]]}]}]}"#;
        for (name, text, expected) in [
            (".env.local", env, "correct horse heron-in-the-reeds otter4ever"),
            (".env.example", env, ""),
            ("src/environment.ts", env, ""),
            ("k8s/db.yaml", manifest, "d2FscnVzLXR1c2s= walrus-tusk"),
            ("k8s/app.yaml", "kind: Deployment\nspec:\n  token: serviceaccount\n", ""),
            ("terraform.tfstate", state, "narwhal-horn orca-fin-x"),
            ("config/master.key", "puffinsandpenguins\n", "puffinsandpenguins"),
            (
                "certs/site.pem",
                "-----BEGIN CERTIFICATE-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n",
                "",
            ),
        ] {
            assert_eq!(values(name, text), expected, "{name}");
        }
    }
}
