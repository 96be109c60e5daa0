//! A login that changes while Codex runs.

use testkit::{Expect, eventually, json};

use crate::{limited, running, threads};

#[test]
fn a_renewed_token_does_not_end_the_turn() {
    let world = limited("");
    world.codex.script(json!([{"status": 401}, {"status": 401}, {"text": "Renewed, and still here.", "delay": 1.5}]));
    let terminal = world.terminal(100, &[]);
    terminal.type_line("Work");
    terminal.wait_for("still here.").lacks("stopped");
    assert_eq!(world.codex.hits("/oauth/token"), 1);

    terminal.type_line("More");
    terminal.wait_for("Codex here.");
    assert_eq!(threads(&world).first(), threads(&world).last());
    eventually("the old server to end", 10, || running(&world, "codex-1").is_empty());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow: needs a keychain of its own"]
fn a_login_in_the_keychain_is_noticed() {
    let mut world =
        crate::world_with(testkit::Options { login: testkit::Login::ApiKey, ..testkit::Options::default() });
    world.sign_out();
    world.write(world.home.join(".codex/config.toml"), world.codex_config().replace("\"file\"", "\"keyring\""));
    let bus = format!("unix:path={}/bus", world.root.display());
    world.env.insert("DBUS_SESSION_BUS_ADDRESS".into(), bus.clone());
    world.sh(&format!("dbus-daemon --session --fork --address={bus} >/dev/null 2>&1"));
    world.sh("printf made-up | gnome-keyring-daemon --unlock --components=secrets >/dev/null 2>&1");
    world.settings("mode = \"codex\"");

    let mut chat = world.chat();
    chat.say("One").has("signed out");
    world.sh("echo sk-made-up | codex login --with-api-key");
    assert!(!world.exists(world.home.join(".codex/auth.json")));
    chat.say("Two").has("Codex here.");
    world.sh("codex logout");
    chat.say("Three").has("signed out");
    assert_eq!(world.codex.requests().len(), 1);
}
