//! The strip above the message box, in the real terminal.

use testkit::{Expect, Login, Options, eventually, json};

use crate::{limited, oldest, other_mod, running, world, world_with};

fn strip(screen: &str) -> &str {
    screen.lines().find(|line| line.contains("7d ")).unwrap()
}

#[test]
fn it_is_one_line_at_80_and_160_columns_and_follows_the_limits() {
    for world in [world(), oldest()] {
        let terminal = world.terminal(80, &[]);
        strip(&terminal.wait_for("7d ■■■■│■□□")).has("Codex standby").has("astra ▾").has("5h 88%");

        world.claude.exhaust(3_600, "five_hour");
        let now = jiff::Timestamp::now().as_second();
        // The week comes in the first slot here.
        world.codex.set_windows(&[(85, 10_080, now + 2 * 86_400), (50, 180, now + 600)]);
        terminal.type_line("Hello");
        strip(&terminal.wait_for("7d ■□│□□□□□")).has("Codex→").has("3h 50%");
        terminal.resize(160);
        strip(&terminal.wait_for("15% left until")).has("Codex until").has("gpt-6");

        terminal.type_line("/nightshift strip off");
        terminal.wait_until_gone("7d ");
    }
}

#[test]
fn the_pickers_work_by_keyboard_and_other_mods_keep_their_place() {
    let world = limited("");
    let draw = "on('ui.render', {component: 'AbovePrompt'}, async ($, e, next) => {
        const {Box, Text} = $.ui.resolve(e)
        return Box({flexDirection: 'column', children: [await next(e), Text({children: 'another mod'})]})
    })";
    let terminal = world.terminal(80, &["--plugin-dir", &other_mod(&world, draw)]);
    terminal.wait_for_all(&["low ▾", "another mod"]);
    terminal.keys(&["C-x", "Tab"]);
    terminal.wait_for("▴");
    terminal.keys(&["Tab"]);
    terminal.wait_for("xhigh");
    terminal.keys(&["Down", "Enter"]);
    terminal.wait_for("medium ▾");
    terminal.keys(&["Escape"]);
    terminal.type_line("Hello");
    terminal.wait_for("Codex here.");
    assert_eq!(world.codex.requests()[0]["reasoning"]["effort"], json!("medium"));
}

#[test]
fn what_is_unknown_shows_as_unknown() {
    let world = world_with(Options { login: Login::ApiKey, ..Options::default() });
    world.terminal(80, &[]).wait_for_all(&["astra ▾", "7d unknown"]);
}

#[test]
fn chats_share_one_reading_and_no_codex_stays_behind() {
    let world = world();
    let mut chats: Vec<_> = (0..4).map(|_| world.chat()).collect();
    for chat in &mut chats {
        chat.send("/nightshift");
    }
    for chat in &mut chats {
        drop(chat.answer().has("7d 66% left").clone());
    }
    assert_eq!(world.codex.hits("/usage"), 1);
    eventually("the app-server to stop", 5, || running(&world, "codex-1").is_empty());
}
