//! Which agent to ask, and how to reach it. The file is codex-openclaw's.

use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::Error;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub transport: String,
    pub agent_id: String,
    pub display_name: String,
    pub openclaw_bin: String,
    pub ssh_host: String,
    pub run_as_user: String,
    /// Never run, since the far side needs only `sh`. It still counts as part of the target.
    pub remote_python: String,
    pub turn_timeout_seconds: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            transport: "local".into(),
            agent_id: "main".into(),
            display_name: "OpenClaw".into(),
            openclaw_bin: "openclaw".into(),
            ssh_host: String::new(),
            run_as_user: String::new(),
            remote_python: "python3".into(),
            turn_timeout_seconds: 180,
        }
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let unusable = |cause: String| Error::Config(path.to_owned(), cause);
        let text = store::read_text(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::NotConfigured,
            _ => unusable(error.to_string()),
        })?;
        let config: Self = serde_json::from_str(&text).map_err(|error| unusable(error.to_string()))?;
        config.broken_rule().map_or(Ok(config), |rule| Err(unusable(rule.into())))
    }

    /// Writes a private file. One that exists is left alone, and is an error unless it says the same.
    pub fn create(&self, path: &Path) -> Result<(), Error> {
        if let Some(rule) = self.broken_rule() {
            return Err(Error::Invalid(rule));
        }
        let write = || {
            let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
            store::private_folder(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
            file.persist_noclobber(path).map(drop).map_err(|error| error.error)
        };
        match write() {
            Ok(()) => Ok(()),
            Err(_) if Self::read(path).is_ok_and(|existing| existing == *self) => Ok(()),
            Err(_) if path.exists() => Err(Error::AlreadyConfigured(path.to_owned())),
            Err(error) => Err(Error::Config(path.to_owned(), error.to_string())),
        }
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.transport == "ssh"
    }

    /// A hash of where questions go. The text is spelled as Python prints it, so that codex-openclaw's records match.
    pub(crate) fn target(&self) -> String {
        let fields = [
            ("agent_id", &self.agent_id),
            ("openclaw_bin", &self.openclaw_bin),
            ("remote_python", &self.remote_python),
            ("run_as_user", &self.run_as_user),
            ("ssh_host", &self.ssh_host),
            ("transport", &self.transport),
        ]
        .map(|(key, value)| format!("\"{key}\": {}", escaped(&value.as_str().into(), |c| c > '~')));
        hash(&format!("{{{}}}", fields.join(", ")))
    }

    fn broken_rule(&self) -> Option<&'static str> {
        let is_word = |text: &str, max: usize, signs: &str| {
            text.len() <= max && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
        };
        let is_program = |text: &str| !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_control);
        let host = &self.ssh_host;
        let user = &self.run_as_user;
        let rules = [
            (self.is_remote() || self.transport == "local", "transport must be local or ssh"),
            (
                !self.agent_id.is_empty() && is_word(&self.agent_id, 64, "_-"),
                "agent_id must be 1 to 64 letters, digits, `_` or `-`",
            ),
            ((1..=80).contains(&self.display_name.trim().chars().count()), "display_name must be 1 to 80 characters"),
            (is_program(&self.openclaw_bin), "openclaw_bin must be a program's name or path"),
            (is_program(&self.remote_python), "remote_python must be a program's name or path"),
            (self.is_remote() != host.is_empty(), "ssh_host must be set for the ssh transport, and only for it"),
            (!host.starts_with('-') && is_word(host, 255, "_.@:[]-"), "ssh_host must be an alias, a host or user@host"),
            (self.is_remote() || user.is_empty(), "run_as_user needs the ssh transport"),
            (!user.starts_with('-') && is_word(user, 64, "_-"), "run_as_user must be an account's name"),
            ((10..=1800).contains(&self.turn_timeout_seconds), "turn_timeout_seconds must be from 10 to 1800"),
        ];
        rules.into_iter().find_map(|(holds, rule)| (!holds).then_some(rule))
    }
}

/// `value` as JSON on one line, in which the `unwanted` characters of its strings are `\u` escapes.
pub fn escaped(value: &Value, unwanted: impl Fn(char) -> bool) -> String {
    let escape = |c: char| {
        if unwanted(c) {
            c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        } else {
            c.to_string()
        }
    };
    value.to_string().chars().map(escape).collect()
}

pub(crate) fn hash(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}
