//! The room: first with the real hosts, then its hooks, tools and server on their own.

mod agents;
mod corpus;
mod git;
mod hooks;
mod joining;
mod others;
mod server;
mod tools;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use testkit::{Value, World, json};

use crate::HELPER;

const USER: &str = "export function load() {\n  return 1\n}\n\nexport function save() {\n  return 2\n}\n";

/// A world with `user.ts` committed, and `nightshift` on its PATH.
fn project() -> World {
    furnished(crate::world())
}

fn furnished(world: World) -> World {
    std::os::unix::fs::symlink(HELPER, world.root.join("tools/nightshift")).unwrap();
    world.write("src/user.ts", USER);
    world.sh("git add . && git commit -qm user");
    world
}

/// The same with neither host, which makes joining quick.
fn hostless() -> World {
    let mut world = project();
    world.settings("codex = \"/nonexistent\"");
    testkit::tool(&world, "claude", "exit 1");
    world.env.insert("PATH".into(), format!("{}/tools:/usr/bin:/bin", world.root.display()));
    world
}

fn become_developer(world: &mut World, name: &str) {
    world.env.insert("NIGHTSHIFT_ROOM_DEV".into(), name.into());
}

/// What a command that must fail has printed.
#[track_caller]
fn refused(world: &World, command: &str) -> String {
    world.sh(&format!("! {command} 2>&1"))
}

/// A team's server in the world, which ends with it.
struct Server {
    url: String,
    token: String,
    process: Child,
}

impl Server {
    fn start(world: &World, flags: &[&str]) -> Self {
        let mut serve = world.command(HELPER);
        serve.args(["room", "serve", "--listen", "127.0.0.1:0"]).args(flags).stdout(Stdio::piped());
        let mut process = serve.spawn().unwrap();
        let lines: Vec<_> =
            BufReader::new(process.stdout.as_mut().unwrap()).lines().take(3).map(Result::unwrap).collect();
        let words: Vec<_> = lines[1].split_whitespace().collect();
        Self { url: words[4].to_owned(), token: words[6].to_owned(), process }
    }

    fn join(&self) -> String {
        format!("nightshift room join --url {} --token {}", self.url, self.token)
    }
}

/// Stands where a host would, and runs the hooks of one chat.
struct Caller<'a> {
    world: &'a World,
    developer: &'a str,
    chat: &'a str,
    folder: &'a str,
}

impl<'a> Caller<'a> {
    fn new(world: &'a World, developer: &'a str) -> Self {
        Self { world, developer, chat: developer, folder: "." }
    }

    /// What the hook says to the model.
    #[track_caller]
    fn hook(&self, event: &str, mut payload: Value) -> String {
        payload["hook_event_name"] = event.into();
        payload["session_id"] = self.chat.into();
        payload["cwd"] = json!(self.world.project.join(self.folder));
        payload["tool_use_id"] = "call".into();
        let output = self.raw(payload.to_string().as_bytes());
        let said = &serde_json::from_str::<Value>(&output).unwrap_or_default()["hookSpecificOutput"];
        said["additionalContext"].as_str().or(said["permissionDecisionReason"].as_str()).unwrap_or(&output).to_owned()
    }

    #[track_caller]
    fn raw(&self, input: &[u8]) -> String {
        let mut hook = self.world.command(HELPER);
        hook.args(["room", "hook", "claude"]).env("NIGHTSHIFT_ROOM_DEV", self.developer);
        let mut hook = hook.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _ = hook.stdin.take().unwrap().write_all(input);
        let output = hook.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn prompt(&self, text: &str) -> String {
        self.hook("UserPromptSubmit", json!({"prompt": text}))
    }

    /// The advice for an edit that is not made.
    fn check(&self, path: &str, old: &str) -> String {
        let input = json!({"file_path": path, "old_string": old, "new_string": "changed"});
        self.hook("PreToolUse", json!({"tool_name": "Edit", "tool_input": input}))
    }

    fn edit(&self, path: &str, old: &str, new: &str) -> String {
        let call =
            json!({"tool_name": "Edit", "tool_input": {"file_path": path, "old_string": old, "new_string": new}});
        let advice = self.hook("PreToolUse", call.clone());
        let file = format!("{}/{path}", self.folder);
        self.world.write(&file, self.world.read(&file).replacen(old, new, 1));
        advice + &self.hook("PostToolUse", call)
    }

    fn run(&self, command: &str) -> String {
        let call = json!({"tool_name": "Bash", "tool_input": {"command": command}});
        let advice = self.hook("PreToolUse", call.clone());
        self.world.sh(command);
        advice + &self.hook("PostToolUse", call)
    }
}
