//! What the user has allowed in advance, and what they could allow to let a declined action through.

use config::Settings;
use handoff::text::line;
use serde_json::Value;

use super::commits;
use crate::record::Record;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Grants {
    pub network: bool,
    pub commits: bool,
}

impl Grants {
    pub fn of(record: &Record, settings: &Settings) -> Self {
        record.read(|stored| Self {
            network: stored.network_allowed.unwrap_or(settings.network),
            commits: stored.commits_allowed.unwrap_or(settings.commits),
        })
    }

    /// Such as "+network +commits".
    pub fn label(self) -> String {
        let names = [(self.network, "+network"), (self.commits, "+commits")];
        names.iter().filter(|(is_granted, _)| *is_granted).map(|(_, name)| *name).collect::<Vec<_>>().join(" ")
    }

    /// What would let a call of `tool` through without a question.
    pub fn remedy(self, tool: &str, input: &Value) -> String {
        let Some(command) = input["command"].as_str().filter(|_| tool == "Bash") else {
            return match (tool, input["file_path"].as_str()) {
                ("AskUserQuestion" | "ExitPlanMode", _) => "Only you can answer that.".into(),
                ("Read", Some(path)) => format!("The allow rule Read(/{}) would let it through.", line(path, 100)),
                (_, Some(path)) => format!("The allow rule Edit(/{}) would let it through.", line(path, 100)),
                _ => format!("The allow rule {} would let it through.", line(tool, 100)),
            };
        };
        let is_word =
            |word: &&str| word.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) && !word.starts_with('-');
        let mut words = command.split_whitespace();
        let start: Vec<_> = words.next().into_iter().chain(words.next().filter(is_word)).collect();
        let rule = format!("allow rule Bash({}:*)", line(&start.join(" "), 60));
        match self {
            Self { commits: false, .. } if commits::only_commits(command) => {
                format!("/nightshift allow commits or the {rule} would let it through.")
            }
            Self { network: false, .. } if input["dangerouslyDisableSandbox"] == true => {
                format!("The {rule} would let it through, or /nightshift allow network if it needs only the network.")
            }
            _ => format!("The {rule} would let it through."),
        }
    }
}
