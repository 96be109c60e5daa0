//! Forgives the habits of Codex's models, where what they mean is plain.

use serde_json::{Map, Value};

/// Arguments of Codex's own shell tool that ask for nothing which the host's does not do anyway.
const IGNORED: &[&str] = &["yield_time_ms", "max_output_tokens", "prefix_rule", "login", "tty", "shell"];

/// Codex answers a call of a tool that it lacks by itself, so its models are told this beforehand.
pub(crate) const USUAL_TOOLS: &str = "There is no exec_command, shell or write_stdin: run commands with Bash. For a long \
    one set run_in_background, and Read the file that its result names. See an image with Read. There is no update_plan.";

/// The host's tool for one of Codex's usual ones, or else where to turn. Any other name is left as it is.
pub(super) fn meant_by(tool: &str) -> Result<&str, &'static str> {
    match tool.trim_start_matches("functions.") {
        "exec_command" | "shell" | "shell_command" | "local_shell" | "container.exec" | "bash" => Ok("Bash"),
        "view_image" | "read_file" => Ok("Read"),
        "write_stdin" | "update_plan" | "list_dir" | "grep_files" | "exec" => Err(USUAL_TOOLS),
        _ => Ok(tool),
    }
}

/// `arguments` as the tool with this `schema` takes them. A command's `workdir` is left in.
pub(super) fn forgiven(tool: &str, mut arguments: Map<String, Value>, schema: &Value) -> Map<String, Value> {
    let is_required = |name: &str| schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
    arguments.retain(|name, value| {
        let takes_null = schema["properties"][name].to_string().contains("\"null\"");
        // A tool of another maker's may give a meaning to an empty text, such as to clear a field.
        let is_blank = (value.is_null() && !takes_null) || (value == "" && !tool.contains("__"));
        is_required(name) || !is_blank
    });
    if is_required("file_path") {
        rename(&mut arguments, "path", "file_path");
    }
    if tool == "Bash" {
        for (own, hosts) in [("cmd", "command"), ("timeout_ms", "timeout"), ("justification", "description")] {
            rename(&mut arguments, own, hosts);
        }
        if arguments.shift_remove("sandbox_permissions").is_some_and(|wanted| wanted == "require_escalated") {
            arguments.insert("dangerouslyDisableSandbox".into(), true.into());
        }
        arguments.retain(|name, _| !IGNORED.contains(&name.as_str()));
        if let Some(command) = arguments.get_mut("command")
            && let Some(line) = as_line(command)
        {
            *command = line.into();
        }
    }
    arguments
}

fn rename(arguments: &mut Map<String, Value>, from: &str, to: &str) {
    if let Some(value) = arguments.shift_remove(from) {
        arguments.entry(to).or_insert(value);
    }
}

/// A command that was given as a list of words.
fn as_line(command: &Value) -> Option<String> {
    match command.as_array()?.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?[..] {
        ["bash" | "/bin/bash" | "sh" | "/bin/sh", "-c" | "-lc", script] => Some(script.to_owned()),
        ref words => shlex::try_join(words.iter().copied()).ok(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn what_is_plainly_meant_is_passed_on_and_nothing_else_changes() {
        let schema =
            json!({"required": ["file_path", "new_string"], "properties": {"owner": {"type": ["string", "null"]}}});
        for (tool, given, expected) in [
            (
                "Edit",
                json!({"path": "a", "new_string": "", "replace_all": null}),
                json!({"file_path": "a", "new_string": ""}),
            ),
            ("Read", json!({"file_path": "a", "pages": "", "offset": 0}), json!({"file_path": "a", "offset": 0})),
            ("notes__set", json!({"owner": null, "title": "", "due": null}), json!({"owner": null, "title": ""})),
            ("Bash", json!({"command": ["bash", "-lc", "a | b"], "tty": false}), json!({"command": "a | b"})),
            ("Bash", json!({"command": ["ls", "a b"], "timeout_ms": 5}), json!({"command": "ls 'a b'", "timeout": 5})),
            ("Bash", json!({"cmd": "a", "sandbox_permissions": "use_default"}), json!({"command": "a"})),
            (
                "Bash",
                json!({"cmd": "a", "sandbox_permissions": "require_escalated", "justification": "Why"}),
                json!({"command": "a", "dangerouslyDisableSandbox": true, "description": "Why"}),
            ),
        ] {
            assert_eq!(json!(super::forgiven(tool, given.as_object().unwrap().clone(), &schema)), expected);
        }
    }
}
