//! What answers when Codex's plan is spent too.

use testkit::{Expect, json};

use crate::{HELPER, limited};

const LOCAL: &str = "[[fallback]]\nprovider = \"local\"\nmodel = \"tiny\"\n";

#[test]
fn the_fallbacks_take_the_turn_in_their_order_and_the_plan_is_used_again_at_its_reset() {
    let world = limited(&format!("[[fallback]]\nprovider = \"broken\"\nmodel = \"big\"\n{LOCAL}"));
    let broken = world.add_provider("broken");
    let local = world.add_provider("local");
    broken.script(json!([{"status": 400}]));
    world.codex.script(json!([{"shell": "echo $((6000 + 42))"}, {"limit": 20}]));
    local.script(json!([{"shell": "touch by-fallback"}, {"text": "Done locally."}]));
    let terminal = world.terminal(160, &[]);
    terminal.type_line("Work");
    terminal.wait_for("Done locally.");
    terminal.wait_for("Fallback tiny at local until");
    local.saw().has("Work").has("6042");
    assert_eq!((&broken.requests()[0]["model"], &local.requests()[0]["model"]), (&json!("big"), &json!("tiny")));

    terminal.wait_for("Codex until");
    terminal.type_line("More");
    terminal.wait_for("Codex here.");
    world.codex.saw().has("by-fallback");
    world.sh(&format!("{HELPER} report")).has("tiny at local");
}

#[test]
fn a_fallback_steps_in_for_the_reserve_but_not_for_a_codex_prompt() {
    let world = limited(&format!("reserve = 30\n{LOCAL}"));
    let local = world.add_provider("local");
    local.script(json!([{"text": "Done locally."}]));
    let mut chat = world.chat();
    chat.say("Work").has("Done locally.");
    assert!(world.codex.requests().is_empty());
    chat.ask_codex("Hello").has("Codex here.");
    assert_eq!(world.codex.requests().len(), 1);
}

#[test]
fn doctor_checks_each_fallback() {
    let entries = [r#"provider = "absent""#, r#"provider = "paid""#, ""]
        .map(|entry| format!("[[fallback]]\nmodel = \"x\"\n{entry}\n"));
    let world = limited(&format!("{LOCAL}{}", entries.concat()));
    let local = world.add_provider("local");
    world.configure_codex(&format!(
        r#"model_providers.paid = {{ name = "paid", base_url = "{}", env_key = "PAID_KEY" }}"#,
        local.url()
    ));
    let said = world.sh(&format!("{HELPER} doctor || true"));
    said.has("tiny at local can start")
        .has("Add [model_providers.absent]")
        .has("Set PAID_KEY")
        .has("x: Codex lists no such model");
    assert!(local.requests().is_empty());
}
