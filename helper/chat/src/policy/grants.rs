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
                // That mode sets an allow rule for this tool aside.
                ("Agent", _) => "Outside `auto` mode, as in `acceptEdits`, a subagent starts with no question.".into(),
                ("Read", Some(path)) => format!("The allow rule Read(/{}) would let it through.", line(path, 100)),
                (_, Some(path)) => format!("The allow rule Edit(/{}) would let it through.", line(path, 100)),
                _ => format!("The allow rule {} would let it through.", line(tool, 100)),
            };
        };
        let rules = rules_for(command);
        let rule = format!("allow {} {}", if rules.len() > 1 { "rules" } else { "rule" }, line(&rules.join(", "), 100));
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

/// A rule for each command of a chain, since the host wants each allowed.
fn rules_for(chain: &str) -> Vec<String> {
    let words = shlex::split(&chain.replace(['\n', ';'], " ; "))
        .unwrap_or_else(|| chain.split_whitespace().map(str::to_owned).collect());
    let is_verb = |word: &&String| word.chars().all(|c| c.is_alphabetic() || c == '-') && !word.starts_with('-');
    let rule = |command: &[String]| {
        let verb = command.get(1).filter(is_verb).map(|verb| format!(" {verb}")).unwrap_or_default();
        Some(format!("Bash({}{verb}:*)", command.first()?))
    };
    let mut rules: Vec<_> = words.split(|word| ["&&", "||", "|", ";"].contains(&&**word)).filter_map(rule).collect();
    rules.dedup();
    rules
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_chain_needs_a_rule_for_each_of_its_commands() {
        assert_eq!(
            super::rules_for("npm install x && sleep 6; node -e 'a; b | c'"),
            ["Bash(npm install:*)", "Bash(sleep:*)", "Bash(node:*)"]
        );
    }
}
