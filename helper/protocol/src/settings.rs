//! What Claude Code's settings come to. They are the user's to write, so any part may have another shape.

use std::path::PathBuf;

use handoff::deny::Rule;
use serde_json::Value;

use crate::HostSettings;

/// The rules from these are in no file.
const UNFILED: &[&str] = &["cli", "command", "session"];

impl HostSettings {
    pub fn deny_rules(&self) -> Vec<Rule> {
        self.rules("deny")
    }

    pub fn ask_rules(&self) -> Vec<Rule> {
        self.rules("ask")
    }

    /// The folders that were added to the chat.
    pub fn directories(&self) -> impl Iterator<Item = PathBuf> {
        items(&self.in_force["directories"]).filter_map(|folder| folder["path"].as_str()).map(PathBuf::from)
    }

    /// The installed plugins that are switched on.
    pub fn plugins(&self) -> impl Iterator<Item = &str> {
        let plugins = self.enabled_plugins.as_object().into_iter().flatten();
        plugins.filter(|(_, is_on)| !matches!(is_on, Value::Bool(false) | Value::Null)).map(|(name, _)| name.as_str())
    }

    fn rules(&self, behavior: &str) -> Vec<Rule> {
        let mut rules = Vec::new();
        for file in &self.files {
            for rule in items(&file.permissions[behavior]) {
                rules.push(Rule { rule: text(rule), source: file.source.clone() });
            }
        }
        for entry in items(&self.in_force["rules"]).filter(|entry| entry["behavior"] == behavior) {
            let source = text(&entry["source"]);
            if UNFILED.contains(&source.as_str()) {
                rules.push(Rule { rule: text(&entry["rule"]), source });
            }
        }
        rules
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_counts_once_wherever_it_is_from() {
        let rule =
            |rule: &str, behavior: &str, source: &str| json!({"rule": rule, "behavior": behavior, "source": source});
        let settings: HostSettings = serde_json::from_value(json!({
            "files": [
                {"source": "user", "permissions": {"deny": ["Read(a)"], "ask": "no list"}, "hooks": null},
                {"source": "project", "permissions": null, "hooks": null},
            ],
            "enabledPlugins": null,
            "sandbox": null,
            "inForce": {"rules": [rule("Read(a)", "deny", "user"), rule("Read(b)", "deny", "cli"), rule("Bash", "ask", "session")]},
        }))
        .unwrap();
        let names = |rules: Vec<Rule>| rules.into_iter().map(|rule| rule.rule).collect::<Vec<_>>();
        assert_eq!(names(settings.deny_rules()), ["Read(a)", "Read(b)"]);
        assert_eq!(names(settings.ask_rules()), ["Bash"]);
    }
}
