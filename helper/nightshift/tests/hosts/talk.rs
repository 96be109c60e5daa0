//! Talk, with the real voice program on ALSA file devices and a WebRTC peer in OpenAI's place.

use testkit::audio::{best_match, peak, speech};
use testkit::{Chat, Devices, Expect, World, eventually, json};

use crate::{add, note, oldest, running, world};

fn pause(seconds: f64) {
    std::thread::sleep(std::time::Duration::from_secs_f64(seconds));
}

fn in_a_call(mut world: World) -> (World, Devices, Chat) {
    let devices = world.audio();
    let mut chat = world.chat();
    chat.say("/nightshift talk").has("Calling");
    eventually("the call", 30, || world.codex.voice().peer().is_connected());
    (world, devices, chat)
}

#[test]
fn a_call_carries_audio_both_ways_lands_in_the_chat_and_passes_a_task_to_claude() {
    let mut world = world();
    let devices = world.audio();
    let voice = world.codex.voice();
    let terminal = world.terminal(80, &[]);
    terminal.type_line("The release is called HERON-7.");
    terminal.wait_for("Claude here.");
    terminal.wait_for_all(&["5h 88% left", "standby", "[ Talk ]"]);
    assert!(!devices.is_microphone_open());
    terminal.keys(&["C-x", "Tab", "Tab", "Tab", "Enter"]);
    terminal.wait_for_all(&["Live", "Mute", "End", "Work: codex"]);
    terminal.keys(&["Escape"]);
    voice.session().to_string().has("HERON-7");

    let peer = voice.peer();
    let up = speech(1, 2.0);
    let down = speech(2, 2.0);
    devices.speak(&up);
    terminal.wait_for("▮");
    eventually("the microphone's sound", 15, || best_match(&up, &peer.heard()).0 > 0.6);
    peer.say(&down);
    eventually("the voice's sound", 15, || best_match(&down, &devices.played()).0 > 0.6);

    terminal.type_line("/nightshift mute");
    terminal.wait_for("Muted");
    pause(0.5);
    peer.forget();
    devices.speak(&speech(3, 1.0));
    pause(2.0);
    assert!(peak(&peer.heard()) < 50, "{}", peak(&peer.heard()));
    terminal.type_line("/nightshift unmute");

    voice.user_says("What is the release called?");
    terminal.wait_for("You: What is the release called?");
    voice.voice_says("Heron seven.");
    terminal.wait_for_all(&["By voice: Heron seven.", "❯ What is the release called?"]);
    assert_eq!(world.claude.requests().len(), 1);

    world.claude.script(json!([{"text": format!("The parser is sound. {}", "It is long. ".repeat(600))}]));
    voice.user_says("Pass this to Claude.");
    voice.delegate("Review the parser");
    eventually("the reading", 30, || voice.told().contains("The rest is in the chat."));
    assert!(voice.told().has("Claude answers: The parser is sound.").len() < 4_000);
    world.claude.saw().has("Review the parser").has("Heron seven.");
    assert!(world.codex.requests().is_empty());

    terminal.type_line("/nightshift end");
    eventually("the microphone's release", 2, || !devices.is_microphone_open());
    eventually("the end of the call", 5, || !voice.is_open());
}

#[test]
fn codex_does_spoken_work_and_a_task_for_claude_waits_while_it_is_busy() {
    for world in [world(), oldest()] {
        // A headless host takes a command only between steps, and only a row of ours ends early for that.
        world.settings(crate::OWN_TOOLS);
        let (world, _devices, mut chat) = in_a_call(world);
        let voice = world.codex.voice();
        voice.user_says("Call it OTTER.");
        voice.voice_says("Agreed on OTTER.");
        let wait = json!({"shell": "touch begun; until [ -e go ]; do sleep 0.1; done"});
        world.codex.script(json!([wait, add("made.txt", "x"), {"text": "The file is made."}]));
        voice.user_says("Make the file.");
        voice.voice_says("On it.");
        voice.delegate("Create made.txt");
        eventually("Codex's work", 30, || world.exists("begun"));
        world.codex.saw().has("Create made.txt").has("Agreed on OTTER.").has("chat_history");

        chat.send("/nightshift work claude");
        chat.wait_for("go to Claude");
        voice.delegate("Explain the BADGER module");
        pause(1.0);
        world.write("go", "");
        eventually("both readings", 30, || voice.told().contains("Claude answers: Claude here."));
        voice.told().has("Codex answers: The file is made.");
        world.claude.saw().has("BADGER").lacks("On it.");
        note(&world).has("made.txt");
        assert_eq!((world.claude.requests().len(), world.codex.requests().len()), (1, 3));
        world.codex.saw().lacks("BADGER");
    }
}

#[test]
fn an_unanswered_approval_is_declined_and_the_call_goes_on() {
    let mut world = world();
    world.settings(&format!("{}approval_timeout = 2", crate::OWN_TOOLS));
    let _devices = world.audio();
    let voice = world.codex.voice();
    let terminal = world.terminal(160, &[]);
    terminal.type_line("/nightshift talk");
    terminal.wait_for("Live");
    world.codex.script(json!([crate::escalate("touch ../outside"), {"text": "I was not let."}]));
    voice.delegate("Touch it");
    terminal.wait_for_all(&["│ touch ../outside", "Live"]);
    eventually("the reading", 30, || voice.told().contains("I was not let."));
    assert!(!world.exists("../outside"));
}

#[test]
fn clearing_quitting_and_a_crash_release_the_microphone() {
    type Ending = fn(&World, &mut Chat);
    let endings: [Ending; 4] = [
        |_, chat| drop(chat.say("/clear")),
        |_, chat| chat.close(),
        |world, chat| world.kill(chat.pid()),
        |world, _| world.kill(running(world, "nightshift serve")[0].pid),
    ];
    for end in endings {
        let (world, devices, mut chat) = in_a_call(world());
        assert!(devices.is_microphone_open());
        end(&world, &mut chat);
        eventually("the microphone's release", 2, || !devices.is_microphone_open());
        eventually("Codex's end", 5, || {
            world.processes().iter().all(|process| !process.command.contains("app-server"))
        });
    }
}

#[track_caller]
fn ends_with(world: &World, chat: &mut Chat, message: &str) {
    eventually(message, 30, || chat.notices().iter().any(|notice| notice.contains("Talk has ended")));
    chat.notices().concat().has(message);
    eventually("the voice program's end", 2, || running(world, "nightshift-voice call").is_empty());
    chat.say("/nightshift mute").has("no call");
    chat.say("Hello").has("Claude here.");
}

#[test]
fn what_is_read_out_is_masked_and_nothing_is_once_the_project_is_switched_off() {
    let world = world();
    world.write(".env", "PARTNER=heron-in-the-reeds");
    let (world, _devices, mut chat) = in_a_call(world);
    let voice = world.codex.voice();
    chat.say("/nightshift work claude");
    world.claude.script(json!([{"text": "It is heron-in-the-reeds"}, {"text": "The plan is ORCA."}]));
    voice.delegate("Look the partner up");
    eventually("the reading", 30, || voice.told().contains("Claude answers: It is"));
    chat.answer();

    world.write(".nightshift.toml", "enabled = false");
    voice.delegate("Tell the plan");
    eventually("the end of the call", 30, || !voice.is_open());
    voice.told().lacks("reeds").lacks("ORCA");
}

#[track_caller]
fn does_not_start(world: &World, message: &str) {
    let mut chat = world.chat();
    chat.say("/nightshift talk");
    ends_with(world, &mut chat, message);
}

#[test]
fn a_missing_microphone_program_or_library_is_named() {
    let mut world = world();
    does_not_start(&world, "microphone");
    assert_eq!(world.codex.hits(""), 0);

    std::fs::copy(crate::HELPER, world.root.join("nightshift")).unwrap();
    world.env.insert("NIGHTSHIFT_BIN".into(), world.root.join("nightshift").display().to_string());
    testkit::tool(&world, "cargo", "false");
    world.chat().say("/nightshift talk").has("is being built").lacks("Calling");

    // The real program, asking the loader for a library that no machine has.
    let mut program = std::fs::read(std::path::Path::new(crate::HELPER).with_file_name("nightshift-voice")).unwrap();
    let name = b"libasound.so.2";
    let at = program.windows(name.len()).position(|bytes| bytes == name).unwrap();
    program[at + name.len() - 1] = b'9';
    world.write("../nightshift-voice", program);
    world.sh("chmod +x ../nightshift-voice");
    does_not_start(&world, "Install libasound2");
}

#[test]
fn a_refused_call_and_blocked_udp_are_named() {
    let mut world = world();
    let _devices = world.audio();
    let voice = world.codex.voice();
    world.settings("voice_model = \"gpt-live-test\"");
    voice.refuse(403, json!({"detail": "Voice session access denied"}));
    does_not_start(&world, "Voice session access denied");
    voice.block_udp();
    does_not_start(&world, "UDP");
    assert_eq!(voice.session()["model"], "gpt-live-test");
}

#[test]
fn an_unplugged_device_and_a_dropped_call_are_named() {
    let (world, devices, mut chat) = in_a_call(world());
    devices.unplug();
    ends_with(&world, &mut chat, "unplugged");

    let (world, _devices, mut chat) = in_a_call(crate::world());
    world.codex.voice().send(json!({"type": "error", "error": {"message": "boom"}}));
    ends_with(&world, &mut chat, "The call failed (boom)");
}
