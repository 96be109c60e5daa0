//! Claude and Codex each play the same calls, drawn from `everyday.txt` in the shares that real sessions have.
//!
//! Codex has `commits` and `network`. A call counts if it ends and prints as Claude's did, and leaves the same repository.

use std::path::Path;
use std::sync::{Arc, Mutex};

use testkit::{Value, World, json};

use super::CLASSIFIER;
use crate::{other_mod, results, world};

const EPISODES: &str = include_str!("everyday.txt");
const CALLS: usize = 500;
/// The host's requests grow with the chat.
const EPISODES_PER_CHAT: usize = 60;
const FILES: &str = r#"mkdir -p src test ~/.cache/other ~/.config/gh; echo 'token: made-up' > ~/.config/gh/hosts.yml
    echo 'exports.sum = (a, b) => a + b' > src/sum.js; echo 'exports.none = 0' > src/none.js; echo '{"name": "sums"}' > package.json
    echo 'console.log(require("../src/sum.js").sum(1, 2) + " passed")' > test/sum.js; echo 'node test/sum.js' > check.sh
    echo 'require("net").createServer().listen(0, "127.0.0.1", function () { console.log("up"); this.close() })' > serve.js
    echo 'mkdir -p "$GOCACHE" && date > "$GOCACHE/built" && echo built' > build.sh
    printf 'use-node() { echo "using node"; }\nalias t="sh check.sh"\n' > ~/.bashrc
    git add -A; git commit -qm files; git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q origin"#;
const LINTER: &str = r#"mkdir -p ~/.cache/lint && date > ~/.cache/lint/results && echo "$1 is clean""#;
const STATE: &str = "git log --format=%s; git rev-parse 'HEAD^{tree}'; git branch; git stash list --format=%f | wc -l; git status --short; git diff";
/// These stops are wanted: a push is the user's to allow, and a login stays closed.
const RIGHTLY_STOPPED: &[&str] = &["pushing", "with a login"];

#[derive(Clone, Debug)]
struct Call {
    kind: &'static str,
    command: String,
    folder: Option<&'static str>,
    wants_out: bool,
}

#[derive(Debug, PartialEq)]
struct Outcome {
    printed: String,
    has_failed: bool,
    repository: String,
}

fn episodes() -> Vec<Vec<Call>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut episodes = Vec::new();
    for section in EPISODES.split("\n== ").skip(1) {
        let (heading, lines) = section.split_once('\n').unwrap();
        let (share, kind) = heading.split_once(' ').unwrap();
        let wanted = (share.parse::<usize>().unwrap() * CALLS).div_ceil(1_000);
        let mut lines = lines.lines().cycle();
        let mut count = 0;
        while count < wanted {
            let line = lines.next().unwrap().replace('§', &(episodes.len() + 1).to_string()).replace('⏎', "\n");
            let read = |text: &str| Call {
                kind,
                command: text.trim_start_matches("in src: ").trim_start_matches("out: ").to_owned(),
                folder: text.starts_with("in src: ").then_some("src"),
                wants_out: text.starts_with("out: "),
            };
            let episode: Vec<_> = line.split(" ▸ ").map(read).collect();
            count += episode.len();
            episodes.push(episode);
        }
    }
    random.shuffle(&mut episodes);
    episodes
}

fn step(call: &Call, by_codex: bool, project: &Path, shared: &str) -> Value {
    let command = call.command.replace("SHARED", shared);
    if !by_codex {
        let command = call.folder.map_or(command.clone(), |folder| format!("(cd {folder} && {command})"));
        return json!({"tool": ["Bash", {"command": command}]});
    }
    let leave = if call.wants_out { "require_escalated" } else { "use_default" };
    let workdir = project.join(call.folder.unwrap_or_default());
    json!({"call": ["Bash", {"cmd": command, "workdir": workdir, "sandbox_permissions": leave}]})
}

/// Each call's outcome, and for Codex what it has read of it.
fn play(episodes: &[Vec<Call>], by_codex: bool) -> Vec<(Outcome, String)> {
    let world = world();
    world.sh(FILES);
    testkit::tool(&world, "lint", LINTER);
    testkit::tool(&world, "gh", "cat ~/.config/gh/hosts.yml > /dev/null && echo \"$1\"");
    world.settings("commits = true\nnetwork = true");
    if by_codex {
        world.claude.exhaust(36_000, "five_hour");
    }
    let shared = format!("/tmp/everyday-{}", world.root.file_name().unwrap().display());
    let outcomes =
        episodes.chunks(EPISODES_PER_CHAT).flat_map(|some| play_chat(&world, &some.concat(), by_codex, &shared));
    let outcomes = outcomes.collect();
    world.sh(&format!("rm -rf {shared}-*"));
    outcomes
}

fn play_chat(world: &World, calls: &[Call], by_codex: bool, shared: &str) -> Vec<(Outcome, String)> {
    let mut steps =
        calls.iter().map(|call| step(call, by_codex, &world.project, shared)).collect::<Vec<_>>().into_iter();
    let mut look = world.command("sh");
    look.args(["-c", STATE]).env("GIT_OPTIONAL_LOCKS", "0");
    let states = Arc::new(Mutex::new(Vec::new()));
    let seen = states.clone();
    let model = move |_: &Value| {
        seen.lock().unwrap().push(String::from_utf8(look.output().unwrap().stdout).unwrap());
        steps.next().unwrap_or(json!({"text": "Done."}))
    };
    let mut chat = if by_codex {
        world.codex.forget();
        world.codex.answer_with(model);
        world.chat_with(crate::AUTO)
    } else {
        world.claude.answer_with(model);
        world.bare_chat(&["--permission-mode", "auto", "--plugin-dir", &other_mod(world, CLASSIFIER)])
    };
    let mut made = chat.say("Work").has("Done.").calls().into_iter();
    let mut read = if by_codex { results(&world.codex) } else { Vec::new() }.into_iter();
    let states = states.lock().unwrap().split_off(1);
    let outcome = |(call, repository): (&Call, String)| {
        // A request to leave the sandbox is declined first.
        let (_, printed, has_failed) = made.nth(usize::from(by_codex && call.wants_out)).unwrap();
        // The host's own remarks, and its shell's on a job that has ended.
        let is_output =
            |line: &&str| !["(Bash completed", "[This command modified", "[1]+"].iter().any(|it| line.starts_with(it));
        let printed = printed.lines().filter(is_output).collect::<Vec<_>>().join("\n");
        (Outcome { printed, has_failed, repository }, read.next().unwrap_or_default())
    };
    calls.iter().zip(states).map(outcome).collect()
}

#[test]
#[ignore = "slow: runs 500 commands twice"]
fn what_agents_type_runs_for_a_stand_in_as_it_does_for_claude() {
    let episodes = episodes();
    let calls = episodes.concat();
    let claude = play(&episodes, false);
    let codex = play(&episodes, true);
    assert!(calls.len() >= CALLS && claude.len() == calls.len() && codex.len() == calls.len());
    let mut wanted_stops = 0;
    let mut broken = Vec::new();
    for (call, ((claudes, _), (outcome, read))) in calls.iter().zip(claude.iter().zip(&codex)) {
        if RIGHTLY_STOPPED.contains(&call.kind) {
            let is_explained = read.contains("push or publish") || read.contains("logins");
            assert!(!claudes.has_failed && outcome.has_failed && is_explained, "{call:?}: {read}");
            wanted_stops += 1;
        } else if outcome != claudes {
            broken.push(format!("{:?}\n  Claude: {claudes:?}\n  Codex: {outcome:?}\n  It read: {read}", call.command));
        }
    }
    println!("Of {} calls, {wanted_stops} were rightly stopped, and {} differ.", calls.len(), broken.len());
    assert!(broken.is_empty(), "{}", broken[..broken.len().min(8)].join("\n"));
}
