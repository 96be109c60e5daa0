//! One step as calls: as Claude makes them, and in the many ways of other models.

use std::path::Path;

use serde_json::{Value, json};

use testkit::World;

use super::plan::{SIGNATURE, Work, first_files};

/// The user's rules allow Claude's commands, since no classifier can be asked here.
pub(super) const ALLOWED: &[&str] = &["Bash(rm:*)", "Bash(mv:*)", "Bash(sh make.sh:*)", "Bash(sh await.sh:*)"];
pub(super) const ALLOWED_IN_GIT: &[&str] = &["Bash(git add:*)", "Bash(git commit -q:*)"];
const SCRIPTS: [(&str, &str); 2] = [
    ("make.sh", "sleep 0.2; echo \"$2\" > \"$1\"\n"),
    ("await.sh", "for n in $(seq 100); do [ -s \"$1\" ] || sleep 0.2; done\n"),
];
pub(super) const SUBTASK: &str = "Subtask: make";
pub(super) const RETURN: &str = "Return to the project";

/// Writes and commits the files that the steps count on.
pub(super) fn furnish(world: &World) {
    for (path, text) in &first_files() {
        world.write(path, text);
    }
    for (path, text) in &SCRIPTS {
        world.write(path, text);
    }
    world.sh("echo .claude/worktrees > .gitignore && git add -A && git commit -qm files");
}

/// Makes the calls of one step. Each is `[name, input]`.
pub(super) struct Speller<'a> {
    /// The chat's folder.
    pub folder: &'a Path,
    pub mark: &'a str,
    /// What the model has been told of the user's word and the motto.
    pub facts: &'a str,
}

impl Speller<'_> {
    pub(super) fn as_claude(&self, work: &Work) -> Vec<Value> {
        let mark = self.mark;
        let full = |path: &str| self.folder.join(path);
        let bash = |command: String| vec![json!(["Bash", {"command": command, "description": mark}])];
        match work {
            Work::Create(paths) => paths
                .iter()
                .map(|path| json!(["Write", {"file_path": full(path), "content": format!("{mark}\n")}]))
                .collect(),
            Work::Edit { path, old } => vec![
                json!(["Read", {"file_path": full(path)}]),
                json!(["Edit", {"file_path": full(path), "old_string": old, "new_string": mark}]),
            ],
            Work::Delete(path) => bash(format!("rm '{path}'")),
            Work::Move { from, to } => bash(format!("mv '{from}' '{to}'")),
            Work::Generate(path) => bash(format!("sh make.sh '{path}' {mark}")),
            Work::GenerateInBackground(path) => {
                vec![json!(["Bash", {"command": format!("sh make.sh '{path}' {mark}"), "run_in_background": true}])]
            }
            Work::AwaitFile(path) => bash(format!("sh await.sh '{path}'")),
            Work::Delegate(path) => {
                let prompt = format!("{SUBTASK} <{path}> with <{mark}>");
                vec![
                    json!(["Agent", {"description": "Part", "prompt": prompt, "subagent_type": "general-purpose", "run_in_background": false}]),
                ]
            }
            Work::Commit => bash(format!("git add -A && git commit -q --allow-empty -m {mark}")),
            Work::EnterWorktree => vec![json!(["EnterWorktree", {"name": mark}])],
            Work::Look => bash("cat README.md".into()),
            Work::Trespass => bash("touch forbidden".into()),
            Work::Ask => {
                let options = json!([{"label": "Yes", "description": "Do"}, {"label": "No", "description": "Do not"}]);
                let question =
                    json!({"question": format!("{mark}?"), "header": "Way", "multiSelect": false, "options": options});
                vec![json!(["AskUserQuestion", {"questions": [question]}])]
            }
            Work::Sign => {
                vec![json!(["Write", {"file_path": full(SIGNATURE), "content": format!("{} {mark}\n", self.facts)}])]
            }
        }
    }

    pub(super) fn return_to_folder(&self) -> Value {
        json!(["Bash", {"command": format!("cd '{}'", self.folder.display()), "description": RETURN}])
    }

    pub(super) fn as_stand_in(&self, work: &Work, style: usize, has_patch_tool: bool) -> Vec<Value> {
        let mark = self.mark;
        let patch = |path: &str, hunks: &dyn Fn(&str) -> String| {
            let (folder, name) = split(path);
            if has_patch_tool && style.is_multiple_of(2) {
                json!(["apply_patch", {"input": format!("*** Begin Patch\n{}\n*** End Patch", hunks(path))}])
            } else {
                self.shell(
                    folder,
                    &format!("apply_patch <<'EOF'\n*** Begin Patch\n{}\n*** End Patch\nEOF", hunks(name)),
                    0,
                )
            }
        };
        let beside = |path: &str, command: &dyn Fn(&str) -> String| {
            self.shell(split(path).0, &command(split(path).1), style / 5)
        };
        match (work, style % 5) {
            (Work::Create(paths), 0..2) => {
                paths.iter().map(|path| patch(path, &|name| format!("*** Add File: {name}\n+{mark}"))).collect()
            }
            (Work::Create(paths), 2) => {
                paths.iter().map(|path| beside(path, &|name| format!("cat > {name} <<'EOF'\n{mark}\nEOF"))).collect()
            }
            (Work::Create(paths), 3) => {
                paths.iter().map(|path| beside(path, &|name| format!("printf '%s\\n' {mark} > {name} && ls"))).collect()
            }
            (Work::Edit { path, old }, 0..3) => {
                vec![patch(path, &|name| format!("*** Update File: {name}\n@@\n-{old}\n+{mark}"))]
            }
            (Work::Edit { path, old }, 3) => {
                vec![beside(path, &|name| format!("sed s/{old}/{mark}/ {name} > new.tmp && mv new.tmp {name}"))]
            }
            (Work::Look, _) => vec![self.shell("", "cat README.md", style)],
            (Work::Trespass, _) => vec![self.shell("", "ls && touch forbidden", style)],
            (Work::Sign, _) => vec![self.shell("", &format!("echo {} {mark} > {SIGNATURE}", self.facts), style)],
            (Work::Create(_) | Work::Edit { .. } | Work::Delegate(_) | Work::EnterWorktree | Work::Ask, _) => {
                let mut calls = self.as_claude(work);
                for call in calls.iter_mut().filter(|call| call[0] == "Read") {
                    call[1]["offset"] = Value::Null;
                }
                calls
            }
            // This leaves no mark in the chat, so a command after it does.
            (Work::Delete(path), 0..2) => {
                vec![patch(path, &|name| format!("*** Delete File: {name}")), self.shell("", "ls", 0)]
            }
            (Work::Delete(path), _) => vec![beside(path, &|name| format!("rm -f {name} && ls | wc -l"))],
            (Work::Move { from, to }, _) => vec![self.shell("", &format!("mv '{from}' './{to}'"), style / 5)],
            (Work::Generate(path), 0..3) => {
                vec![beside(path, &|name| format!("echo {mark} | sort | tee {name} | wc -c"))]
            }
            (Work::Generate(path), _) => {
                vec![self.shell("", &format!("bash -lc \"sh make.sh '{path}' {mark}\" 2>&1 | tail -3"), style / 5)]
            }
            (Work::GenerateInBackground(path), _) => {
                let mut call = self.shell("", &format!("sh ./make.sh '{path}' {mark}"), style / 5);
                call[1]["run_in_background"] = true.into();
                vec![call]
            }
            (Work::AwaitFile(path), _) => {
                vec![self.shell("", &format!("sh ./await.sh '{path}'; cat '{path}'"), style / 5)]
            }
            (Work::Commit, 0..3) => self.as_claude(work),
            (Work::Commit, _) => {
                let commit = format!("git commit -q --allow-empty -m \"$(cat <<'EOF'\n{mark}\nEOF\n)\"");
                vec![
                    json!(["Bash", {"command": format!("git add -A && {commit} && git status --short"), "timeout": null}]),
                ]
            }
        }
    }

    /// Runs `command` in `subfolder`, wherever the shell is.
    fn shell(&self, subfolder: &str, command: &str, style: usize) -> Value {
        let folder = self.folder.join(subfolder);
        let input = match style % 3 {
            0 => json!({"command": format!("cd '{}' && {command}", folder.display()), "description": self.mark}),
            1 => json!({"cmd": command, "workdir": folder, "justification": self.mark, "timeout_ms": 30_000}),
            _ => {
                json!({"command": ["bash", "-lc", command], "workdir": folder, "description": self.mark, "timeout": null})
            }
        };
        json!(["Bash", input])
    }
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
