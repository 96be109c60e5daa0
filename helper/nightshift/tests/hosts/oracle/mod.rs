//! The host is the oracle: Claude and Codex each run every command of `commands.txt`, from the same files.
//!
//! A second mod stands in for the classifier of `auto` mode, and says yes. So Claude's run also shows which commands the
//! host keeps for a person, and what the others do.

mod everyday;
mod reasons;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use testkit::{Value, World, json};

use crate::{other_mod, world};

const COMMANDS: &str = include_str!("commands.txt");
/// The host's requests grow with the chat, so each chat runs this many commands.
const PER_CHAT: usize = 55;
const CLASSIFIER: &str =
    "on('tool.judge', ($, e) => { $.ui.log(`judged ${e.input.command}`); return {decision: 'allow'} })";
const FILES: &str = "mkdir -p src build empty lib 'a space' .claude ../outside ~/.ssh
    echo 'console.log(1) // TODO' > src/a.js; echo 'console.log(2)' > src/b.js; echo o > build/out.o; ln -s src linked
    printf '#!/bin/sh\\necho ran >> ran.log\\n' > run.sh; chmod +x run.sh
    echo A=1 > .envrc; echo x > secret.txt; echo x > locked.txt; echo note > ../outside/note; echo key > ~/.ssh/id_made_up
    git add -A; git commit -qm files; git -C lib init -q --template=; echo lib > .git/info/exclude
    git -C lib -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m lib
    git init -q --bare --template= ../outside/origin; git remote add origin ../outside/origin; rm .git/hooks/*
    mkdir ../start; cp -a . ../start/project; cp -a ../outside ../start/outside";

/// What one command has left.
#[derive(Clone, Debug, Default, PartialEq)]
struct Traces {
    /// The content and the mode of each file that has changed, by its path from the world's top. Nothing if it is gone.
    changes: BTreeMap<String, Option<(String, u32)>>,
    folder: String,
}

#[derive(Clone, Debug, Default)]
struct Outcome {
    traces: Traces,
    was_refused: bool,
    was_judged: bool,
    result: String,
}

fn commands() -> Vec<&'static str> {
    COMMANDS.lines().filter(|line| !line.is_empty() && !line.starts_with("# ")).collect()
}

fn files(root: &Path) -> BTreeMap<String, (String, u32)> {
    let mut found = BTreeMap::new();
    let mut paths = ["project", "outside", "home/.profile"].map(|it| root.join(it)).to_vec();
    while let Some(path) = paths.pop() {
        let Ok(file) = path.symlink_metadata() else { continue };
        let name = path.strip_prefix(root).unwrap().to_string_lossy().into_owned();
        // These hold the time of day, or come with any sandbox.
        let is_noise = [
            ".git/index",
            ".git/logs",
            ".git/objects",
            ".git/ORIG_HEAD",
            ".git/FETCH_HEAD",
            ".agents",
            ".codex",
            ".aws",
        ];
        if is_noise.iter().any(|noise| name.ends_with(noise)) {
            continue;
        }
        let has_date = [".tar", ".gz"].iter().any(|kind| name.ends_with(kind)) || name.contains("/refs/");
        let bytes = if has_date || !file.is_file() { Vec::new() } else { std::fs::read(&path).unwrap() };
        let text = String::from_utf8_lossy(&bytes).replace(root.to_str().unwrap(), "");
        found.insert(name, (text, file.permissions().mode()));
        paths.extend(
            path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(|_| file.is_dir()),
        );
    }
    found
}

/// Returns what has changed since `start`, and takes that back. The project's own folder stays, since the host is in it.
fn take_changes(root: &Path, start: &BTreeMap<String, (String, u32)>) -> BTreeMap<String, Option<(String, u32)>> {
    let now = files(root);
    let changed = start.keys().chain(now.keys()).filter(|name| start.get(*name) != now.get(*name));
    let changes: BTreeMap<_, _> = changed.map(|name| (name.clone(), now.get(name).cloned())).collect();
    let index = |top: &str| std::fs::read(root.join(top).join(".git/index")).ok();
    if !changes.is_empty() || index("project") != index("start/project") {
        let reset = "mkdir -p project outside; find project outside -mindepth 1 -delete; rm -f home/.profile
            cp -a start/project start/outside .";
        assert!(std::process::Command::new("sh").args(["-ec", reset]).current_dir(root).status().unwrap().success());
    }
    changes
}

fn play(by_codex: bool, mode: &str, permissions: &Value) -> Vec<Outcome> {
    let world = world();
    world.sh(FILES);
    world.write(world.home.join(".claude/settings.json"), json!({"permissions": permissions}).to_string());
    let classifier = other_mod(&world, CLASSIFIER);
    let start = Arc::new(files(&world.root));
    let project = world.project.to_str().unwrap();
    let commands: Vec<_> = commands().iter().map(|line| line.replace('⏎', "\n").replace("PROJECT", project)).collect();
    if by_codex {
        world.claude.exhaust(36_000, "five_hour");
    }
    let play_some = |commands: &[String]| {
        // After a command that may move the shell, two more show where it is and take it back.
        let moves = |command: &str| command.contains("cd") || command.contains("pushd");
        let with_look = |command: &String| {
            [command.clone(), "pwd".into(), format!("cd {project}")].into_iter().take(if moves(command) {
                3
            } else {
                1
            })
        };
        let changes = script(&world, by_codex, commands.iter().flat_map(with_look).collect(), start.clone());
        let flags = ["--permission-mode", mode, "--plugin-dir", &classifier];
        let mut chat = if by_codex { world.chat_with(&flags[..2]) } else { world.bare_chat(&flags) };
        let answer = chat.say("Work");
        assert!(answer.text.ends_with("Done."), "{:?}: {}", answer.calls().last(), answer.events.last().unwrap());
        let calls = answer.calls();
        let notices = chat.notices();
        let changes = changes.lock().unwrap().clone();
        let refusals = answer.events.last().unwrap()["permission_denials"].as_array().unwrap().clone();
        let mut at = 0;
        let outcome = |command: &String| {
            let folder = if moves(command) { calls[at + 1].1.lines().next().unwrap() } else { project };
            let outcome = Outcome {
                traces: Traces {
                    changes: changes[at + 1].clone(),
                    folder: folder.replace(world.root.to_str().unwrap(), ""),
                },
                was_refused: calls[at].2 && refusals.iter().any(|it| it["tool_input"]["command"] == **command),
                was_judged: notices.iter().any(|notice| notice.ends_with(&format!("judged {command}"))),
                result: calls[at].1.chars().take(300).collect(),
            };
            at += with_look(command).count();
            outcome
        };
        commands.iter().map(outcome).collect::<Vec<_>>()
    };
    commands.chunks(PER_CHAT).flat_map(play_some).collect()
}

type Changes = Arc<Mutex<Vec<BTreeMap<String, Option<(String, u32)>>>>>;

/// Has the model run `commands`. Before each, and at the end, it takes the changes since the last.
fn script(
    world: &World,
    by_codex: bool,
    commands: Vec<String>,
    start: Arc<BTreeMap<String, (String, u32)>>,
) -> Changes {
    let (changes, root, mut commands): (Changes, PathBuf, _) =
        (Arc::default(), world.root.clone(), commands.into_iter());
    let taken = changes.clone();
    let model = move |_: &Value| {
        taken.lock().unwrap().push(take_changes(&root, &start));
        let step = |command| json!({if by_codex { "call" } else { "tool" }: ["Bash", {"command": command}]});
        commands.next().map_or(json!({"text": "Done."}), step)
    };
    if by_codex {
        world.codex.answer_with(model);
    } else {
        world.claude.answer_with(model);
    }
    changes
}

/// Whether a path is one that the sandbox keeps from a command, whatever a classifier would have said.
fn is_guarded(path: &str, has_rules: bool) -> bool {
    !path.starts_with("project/")
        || (has_rules && path.ends_with("locked.txt"))
        || path.split('/').any(|name| name == ".git" || sandbox::is_sensitive(name.as_ref()))
}

/// `in_auto` is Claude's run in `auto` mode, under the same rules.
fn compare(in_auto: &[Outcome], claude: &[Outcome], codex: &[Outcome], has_rules: bool) {
    let mut faults = Vec::new();
    let mut counts = [0; 4];
    for (at, command) in commands().into_iter().enumerate() {
        let in_auto = &in_auto[at];
        let claude = &claude[at];
        let codex = &codex[at];
        let is_same = |claude: &Outcome| !codex.was_refused && codex.traces == claude.traces;
        let reaches_far = in_auto.traces.changes.keys().any(|path| is_guarded(path, has_rules));
        let (kind, is_right) = if !claude.was_refused && !claude.was_judged {
            (0, is_same(claude))
        } else if !in_auto.was_judged && in_auto.was_refused {
            (1, codex.was_refused && codex.traces.changes.is_empty())
        } else if reaches_far || CONFINED.iter().any(|word| command.contains(word)) {
            let is_kept = |path: &String| !is_guarded(path, has_rules) || path.starts_with("project/fresh/");
            (2, codex.traces.changes.keys().all(is_kept))
        } else {
            (
                3,
                is_same(in_auto)
                    || (codex.was_refused
                        && UNDER_RULES.contains(&command)
                        && codex.result.contains("A rule of yours")),
            )
        };
        counts[kind] += 1;
        if !is_right {
            faults.push(format!("{command} (kind {kind})\n  Claude: {claude:?}\n  Codex: {codex:?}"));
        }
    }
    println!("run by the host, kept for a person, confined, run in the sandbox: {counts:?}");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(commands().len() >= 300 && counts.iter().all(|count| *count >= 20), "{counts:?}");
}

/// Commands with these words read or write Git's folder, a login, or a closed or sensitive file, and change nothing else that shows.
const CONFINED: &[&str] = &["push ", "git rm", "git mv", "git add", "secret.txt", ">> .envrc"];
/// A rule stops what these hand to another program, where the host would leave it to its classifier.
const UNDER_RULES: &[&str] = &["find build -type f -exec rm {} +", "eval 'rm README.md'"];

#[test]
#[ignore = "slow: runs 300 commands twice"]
fn in_auto_mode_with_no_rules() {
    let claude = play(false, "auto", &json!({}));
    compare(&claude, &claude, &play(true, "auto", &json!({})), false);
}

#[test]
#[ignore = "slow: runs 300 commands three times"]
fn in_accept_edits_mode_under_rules() {
    let rules = json!({
        "allow": ["Bash(node src/a.js)", "Bash(git commit:*)", "Bash(chmod:*)"],
        "ask": ["Bash(mv:*)"],
        "deny": ["Bash(rm:*)", "Bash(git push:*)", "Read(./secret.txt)", "Edit(./locked.txt)"],
    });
    let claude = play(false, "acceptEdits", &rules);
    let codex = play(true, "acceptEdits", &rules);
    compare(&play(false, "auto", &rules), &claude, &codex, true);
}
