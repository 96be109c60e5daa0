//! What holds for every command: its output may go nowhere, and a shell can complete it.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use testkit::{Expect, World, eventually, json};

const HELPER: &str = env!("CARGO_BIN_EXE_nightshift");

fn world() -> World {
    World::new(HELPER.as_ref())
}

/// Starts the helper with stdout and stderr on a pipe whose reader has gone.
fn unheard(world: &World, arguments: &str, input: &str) -> Child {
    let (_, pipe) = std::io::pipe().unwrap();
    let mut helper = world.command(HELPER);
    helper.args(arguments.split(' ')).stdin(Stdio::piped()).stdout(pipe.try_clone().unwrap()).stderr(pipe);
    let child = helper.spawn().unwrap();
    child.stdin.as_ref().unwrap().write_all(input.as_bytes()).unwrap();
    child
}

#[test]
fn a_closed_pipe_stops_no_work_and_changes_no_exit_code() {
    let world = world();
    world.write("../workspaces.json", "[]");
    let client =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let hello = format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client}));
    for (arguments, input, code) in [
        ("--help", "", 0),
        ("no-such-command", "", 2),
        ("completions bash", "", 0),
        ("doctor", "", 1),
        ("install --no-voice", "", 0),
        ("room join", "", 0),
        ("room create", "", 0),
        ("room inbox", "", 0),
        ("room leave", "", 0),
        ("talkto status", "", 1),
        ("talkto init", "", 0),
        ("talkto post --as Codex", "OTTER", 0),
        ("openclaw configure", "", 0),
        // These two exist only to print, so they fail.
        ("talkto watch --as Claude", "", 1),
        ("mcp ../workspaces.json", &hello, 1),
    ] {
        assert_eq!(unheard(&world, arguments, input).wait().unwrap().code(), Some(code), "{arguments}");
    }
    world.sh("claude plugin list --json").has("nightshift@nightshift");
    world.sh(&format!("{HELPER} talkto watch --as Claude --timeout 0")).has("OTTER");
}

#[test]
fn a_server_outlives_the_reader_of_its_output() {
    let world = world();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server = unheard(&world, &format!("room serve --listen {address}"), "");
    eventually("the server's port", 30, || TcpStream::connect(address).is_ok());
    // It prints before it answers anybody.
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
    stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: room\r\nConnection: close\r\n\r\n").unwrap();
    std::io::read_to_string(stream).unwrap().has("200 OK");
    server.kill().unwrap();
    server.wait().unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_a_full_disk_loses_is_an_error() {
    let printed = world().sh(&format!("{HELPER} room create 2>&1 >/dev/full; test $? = 1"));
    printed.has("its output was lost: No space left").lacks("panicked");
}

#[test]
#[ignore = "needs zsh"]
fn zsh_can_read_its_completions() {
    world().sh(&format!("{HELPER} completions zsh | zsh -n"));
}

#[test]
fn a_shell_completes_the_commands_that_help_lists() {
    let world = world();
    world.sh(&format!("{HELPER} completions bash > ../bash "));
    let offers = |words: &str| {
        world.sh(&format!(
            r#"bash -c '. ../bash; COMP_WORDS=(nightshift {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _nightshift nightshift "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"; echo "${{COMPREPLY[@]}}"'"#
        ))
    };
    offers("\"\"").has("doctor").has("completions").has("--version").lacks("supervise");
    offers("room \"\"").has("join").lacks("hook");
    assert_eq!(offers("talkto watch --ti"), "--timeout\n");
    world.sh(&format!("{HELPER} completions fish")).has("complete -c nightshift");
    world.sh(&format!("{HELPER} completions tcsh 2>&1; test $? = 2")).has("bash").has("zsh");
}
