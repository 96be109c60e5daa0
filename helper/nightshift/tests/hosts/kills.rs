//! Each process killed outright, while idle, streaming and running a command.

use std::time::{Duration, Instant};

use testkit::{Chat, World, eventually, json};

use crate::{ENGINES, add, engine, limited, note, running};

#[derive(Clone, Copy, PartialEq)]
enum While {
    Idle,
    Streaming,
    Running,
}

const STATES: [While; 3] = [While::Idle, While::Streaming, While::Running];

/// A chat in which Codex has changed `made.txt`, said "Kept", and is now in `state`.
fn busy(engine_name: &str, state: While) -> (World, Chat) {
    let world = limited(&engine(engine_name));
    let mut first = add("made.txt", "x");
    first["text"] = "Kept.".into();
    world.codex.script(match state {
        While::Idle => json!([first]),
        While::Streaming => json!([first, {"text": "Slowly and endlessly", "delay": 100}]),
        While::Running => json!([first, {"shell": "perl -MPOSIX -e 'setsid; exec qw(sleep 986)' & sleep 987"}]),
    });
    let mut chat = world.chat();
    chat.send("Work");
    match state {
        While::Idle => drop(chat.answer()),
        While::Streaming if engine_name == "app-server" => chat.wait_for("Slowly"),
        While::Streaming => eventually("the second request", 30, || world.codex.requests().len() == 2),
        While::Running => eventually("the command", 30, || !running(&world, "sleep 987").is_empty()),
    }
    chat.wait_for("Kept.");
    (world, chat)
}

fn codexes(world: &World) -> Vec<u32> {
    let is_codex = |command: &str| {
        command.split(' ').next().unwrap().ends_with("bin/codex")
            && (command.contains(" exec ") || command.contains(" app-server "))
    };
    world.processes().iter().filter(|process| is_codex(&process.command)).map(|process| process.pid).collect()
}

/// Kills `pid`, and expects the doomed processes and the sockets named `socket` to follow within 5 s.
#[track_caller]
fn kill(world: &World, pid: u32, is_doomed: impl Fn(&str) -> bool, socket: &str) {
    let doomed: Vec<_> = world
        .processes()
        .into_iter()
        .filter(|process| is_doomed(&process.command))
        .map(|process| process.pid)
        .collect();
    let links = world.sockets().into_iter().filter(|path| path.to_string_lossy().contains(socket));
    let sockets: Vec<_> = links.flat_map(|link| [link.canonicalize().unwrap(), link]).collect();
    world.kill(pid);
    let left = || {
        let processes = world.processes().into_iter().filter(|process| doomed.contains(&process.pid));
        let sockets = sockets.iter().filter(|path| path.symlink_metadata().is_ok());
        processes
            .map(|process| process.command)
            .chain(sockets.map(|path| path.display().to_string()))
            .collect::<Vec<_>>()
    };
    let deadline = Instant::now() + Duration::from_secs(5);
    eventually("the deadline", 10, || left().is_empty() || Instant::now() > deadline);
    assert_eq!(left(), [""; 0]);
}

fn next_turn_works_and_claude_hears_of_the_file(world: &World, chat: &mut Chat) {
    chat.say("Next").has("Codex here.");
    world.claude.restore();
    chat.say("/nightshift claude");
    chat.say("Back").has("Claude here.");
    let saw = world.claude.saw();
    assert_eq!(saw.matches("made.txt\\\" (added)").count(), 1, "{}", note(world));
}

fn claude_code(engine_name: &str) {
    for state in STATES {
        let (world, chat) = busy(engine_name, state);
        let session = chat.session();
        eventually("the chat to be saved", 10, || !world.sh("grep -rl Kept. ~/.claude/projects || true").is_empty());
        kill(&world, chat.pid(), |_| true, "");
        next_turn_works_and_claude_hears_of_the_file(&world, &mut world.chat_with(&["--resume", &session]));
    }
}

fn serve(engine_name: &str) {
    for state in STATES {
        let (world, mut chat) = busy(engine_name, state);
        kill(&world, running(&world, "nightshift serve")[0].pid, |command| !command.starts_with("claude"), "");
        chat.wait_for("helper stopped");
        if state != While::Idle {
            chat.answer().has("Kept.");
        }
        next_turn_works_and_claude_hears_of_the_file(&world, &mut chat);
    }
}

fn codex(engine_name: &str) {
    for state in STATES.into_iter().filter(|state| engine_name != "exec" || *state != While::Idle) {
        let (world, mut chat) = busy(engine_name, state);
        // Beside `exec`, an app-server reads the limits for a moment.
        eventually("one Codex alone", 30, || codexes(&world).len() == 1);
        kill(&world, codexes(&world)[0], |command| command.contains("codex") || command.contains("sleep 98"), "codex-");
        if state != While::Idle {
            chat.answer().has("Kept.").has("Codex here.");
            chat.wait_for("Codex stopped unexpectedly (killed by signal 9)");
        }
        next_turn_works_and_claude_hears_of_the_file(&world, &mut chat);
    }
}

#[test]
fn claude_code_is_killed() {
    ENGINES.into_iter().for_each(claude_code);
}

#[test]
fn serve_is_killed() {
    ENGINES.into_iter().for_each(serve);
}

#[test]
fn codex_is_killed() {
    ENGINES.into_iter().for_each(codex);
}

#[test]
fn a_hung_helper_is_replaced_and_claude_works_meanwhile() {
    let world = crate::world();
    let mut chat = world.chat();
    chat.ask_codex("Hello");
    world.sh(&format!("kill -STOP {}", running(&world, "nightshift serve")[0].pid));
    chat.say("Still there?").has("Claude here.");
    chat.wait_for("was restarted");
    chat.ask_codex("Again").has("Codex here.");
}
