//! Nothing is spent past a fallback's cap, or past the reserve of Codex's plan.

use testkit::{Expect, MessagesServer, json, now};

use crate::servers::KEY;
use crate::{HELPER, limited, note, running, world};

#[test]
#[ignore = "slow"]
fn a_night_passes_from_claude_to_codex_to_a_key_to_a_local_server_and_back() {
    let paid = MessagesServer::start(Some(KEY));
    let local = MessagesServer::start(None);
    let mut world = world();
    world.env.insert("NIGHT".into(), KEY.into());
    world.settings(&format!(
        "{}key_env = \"NIGHT\"\ndaily_tokens = 10_000\n{}",
        paid.entry("sonnet"),
        local.entry("qwen")
    ));
    world.claude.script(json!([{"text": "I begin.", "tool": ["Bash", {"command": "ls"}]}, {"limit": 45}]));
    world.codex.script(json!([{"text": "I go on.", "shell": "sh -c 'echo 1 >> by-codex'"}, {"limit": 9_000}]));
    paid.script(json!([
        {"text": "I am paid for.", "shell": "sh -c 'echo 1 >> by-key'", "input_tokens": 4_000, "cached_tokens": 20_000},
        {"shell": "sh -c 'echo 2 >> by-key'", "input_tokens": 4_000},
    ]));
    local.script(json!([{"shell": "sh -c 'echo 1 >> by-local'"}, {"text": "Done locally."}]));
    let terminal = world.terminal(120, crate::AUTO);
    terminal.type_line("Work");
    terminal.wait_for("Done locally.");
    let screen = terminal.wait_for("Fallback qwen");
    screen.has("reached its cap of 10k tokens").has("26 tokens").lacks("7d");
    assert_eq!((paid.requests().len(), &*world.sh("cat by-codex by-key by-local")), (2, "1\n1\n2\n1\n"));
    local.saw().has("I begin.").has("by-codex").has("echo 2 >> by-key");
    local.headers().lacks(KEY);

    world.claude.wait_for_reset();
    terminal.type_line("Back");
    terminal.wait_for("Claude here.");
    let report = world.sh(&format!("{HELPER} report"));

    report.has("20k cached");
    for told in [report, note(&world)] {
        told.has("Codex").has("sonnet at").has("qwen at").has("by-codex").has("by-key").has("by-local");
    }
}

#[test]
#[ignore = "slow"]
fn a_cap_is_shared_by_all_chats_and_survives_a_crash() {
    let server = MessagesServer::start(None);
    let provider = "[[fallback]]\nprovider = \"paid\"\nmodel = \"big\"\ndaily_tokens = 1_000\n";
    let world = limited(&format!("use_plan = false\n{}daily_tokens = 1_000\n{provider}", server.entry("sonnet")));
    let paid = world.add_provider("paid");
    server.answer_with(|_| json!({"shell": "sleep 60", "input_tokens": 1_500}));
    paid.answer_with(|request| json!({"shell": format!("echo {}", request.to_string().len()), "tokens": 600}));
    let mut first = world.chat();
    first.send("Work");
    testkit::eventually("the command", 30, || !running(&world, "sleep 60").is_empty());
    world.kill(first.pid());
    for helper in &running(&world, " serve") {
        world.kill(helper.pid);
    }

    world.chat().say("Work").has("reached its cap");
    assert_eq!((server.requests().len(), paid.requests().len()), (1, 2));
}

#[test]
fn a_request_is_counted_before_the_next_is_sent() {
    for world in [world(), crate::oldest()] {
        world.settings("use_plan = false\n[[fallback]]\nprovider = \"paid\"\nmodel = \"big\"\ndaily_tokens = 1_000");
        world.claude.exhaust(3_600, "five_hour");
        let paid = world.add_provider("paid");
        paid.script(json!([{"shell": "sleep 1", "tokens": 1_500}]));
        world.chat().say("Work").has("reached its cap");
        assert_eq!(paid.requests().len(), 1);
    }
}

#[test]
#[ignore = "slow"]
fn a_review_counts_against_the_cap() {
    let world = limited("use_plan = false\n[[fallback]]\nprovider = \"paid\"\nmodel = \"big\"\ndaily_tokens = 1_000");
    let paid = world.add_provider("paid");
    paid.script(json!([{"tokens": 1_500}]));
    world.write("README.md", "changed");
    let mut chat = world.chat();
    chat.say("/nightshift review --wait");
    chat.say("Work").has("reached its cap");
    assert_eq!(paid.requests().len(), 1);
}

#[test]
#[ignore = "slow"]
fn the_reserve_holds_inside_a_turn() {
    for settings in ["", crate::OWN_TOOLS] {
        let world = limited(&format!("{settings}reserve = 50"));
        let step = |used: u32| {
            let headers = json!({"x-codex-secondary-used-percent": used.to_string()});
            json!({"shell": format!("sleep 0.5; touch at-{used}"), "headers": headers})
        };
        world.codex.script(json!([45, 55, 75, 97, 98, 99].map(step)));
        world.chat().say("Work").has("your reserve stops takeovers at 50%");
        // Codex tells of the 55% only as it sends the next request.
        assert!(world.exists("at-55") && !world.exists("at-97"));
        assert!(world.codex.requests().len() <= 4);
    }
}

#[test]
#[ignore = "slow"]
fn credits_need_the_users_word_are_named_and_a_full_reserve_forbids_them() {
    let world = limited("");
    world.codex.set_windows(&[(100, 300, now() + 9_000), (60, 10_080, now() + 90_000)]);
    let terminal = world.terminal(120, &[]);
    terminal.wait_for("5h 0%");
    terminal.type_line("Try");
    terminal.wait_for("If you have credits");
    assert!(world.codex.requests().is_empty());
    terminal.type_line("/nightshift allow credits");
    terminal.wait_for("may spend your credits");
    terminal.type_line("Work");
    terminal.wait_for("Codex here.");
    terminal.wait_for("on credits");
    world.sh(&format!("{HELPER} report")).has("credits").lacks("took 0%");
    terminal.type_line("/nightshift reserve 100");
    terminal.wait_for("The reserve is now");
    terminal.type_line("More");
    terminal.wait_for("forbids it to spend credits");
    assert_eq!(world.codex.requests().len(), 1);
}

#[test]
fn a_codex_that_is_signed_in_with_a_key_has_a_daily_cap() {
    let world = crate::world_with(testkit::Options { login: testkit::Login::ApiKey, ..Default::default() });
    let mut chat = world.chat();
    chat.ask_codex("One").has("Codex here.");
    // Another chat has used a million tokens of output, which weigh five times as much.
    world.sh(r#"cd ~/.local/state/nightshift/spending/*/*; echo '{"version":1,"data":{"input":0,"cached":0,"output":1000000}}' > other.json"#);
    chat.ask_codex("Two").has("signed in with an API key");
    assert_eq!(world.codex.requests().len(), 1);
}
