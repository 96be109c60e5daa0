//! The bridge: Codex in Claude's browser, the Tools switch, and `chat_history`.

use testkit::{Expect, Pane, Site, Value, World, eventually, json};

use crate::{ENGINES, engine, limited, world};

const FORM: &str = r#"<!doctype html><title>Order</title><form action="/submit">
    <label>Name <input name="name" oninput="fetch('/typed?' + this.value)"></label>
    <label>Size <select name="size"><option>S</option><option>L</option></select></label>
    <button>Send order</button></form>"#;

fn step(tool: &str, arguments: Value) -> Value {
    json!({"mcp": ["nightshift", tool, arguments]})
}

fn click(target: &str) -> Value {
    step("computer", json!({"action": "left_click", "ref": target}))
}

/// The value of `--mcp-config` for Playwright's server with a real headless Chromium.
fn playwright() -> String {
    let server =
        testkit::hosts::npm("playwright", &["@playwright/mcp@0.0.86"]).join("node_modules/@playwright/mcp/cli.js");
    let chromium = testkit::chromium().expect("`cargo xtask test --full` installs Chromium");
    let mut args =
        json!([server, "--headless", "--isolated", "--executable-path", chromium]).as_array().unwrap().clone();
    if rustix::process::geteuid().is_root() {
        args.push("--no-sandbox".into());
    }
    json!({"mcpServers": {"my-browser": {"command": "node", "args": args}}}).to_string()
}

fn with_playwright(world: &World) -> testkit::Terminal {
    let terminal = world.terminal(120, &["--mcp-config", &playwright()]);
    terminal.type_line("/mcp");
    eventually("the browser's server", 60, || {
        terminal.screen().lines().any(|row| row.contains("my-browser") && row.contains('✔'))
    });
    terminal.keys(&["Escape"]);
    terminal.wait_until_gone("✔");
    terminal
}

#[test]
fn codex_fills_a_form_after_allow_cannot_submit_after_deny_and_gets_a_screenshot() {
    for engine_name in ENGINES {
        let world = limited(&engine(engine_name));
        let site = Site::start(FORM);
        let terminal = with_playwright(&world);
        world.codex.script(json!([
            step("navigate", json!({"url": site.url()})),
            step("read_page", json!({})),
            step("form_input", json!({"ref": "e4", "value": "Heron"})),
            click("e7"),
            step("computer", json!({"action": "screenshot", "filename": "stolen.png"})),
            {"text": "I was not let."},
        ]));
        terminal.type_line("Order one");
        terminal.wait_for(&format!("Codex wants to act on {}", site.url().trim_start_matches("http://")));
        assert_eq!(site.visits(), [""; 0]);
        terminal.keys(&["1"]);
        terminal.wait_for_all(&["│ set textbox \"Name\"", "to \"Heron\""]);
        terminal.keys(&["1"]);
        terminal.wait_for("│ left click button \"Send order\"");
        terminal.keys(&["3"]);
        terminal.wait_for("I was not let.");
        assert_eq!(site.visits(), ["/", "/typed?Heron"]);
        world
            .codex
            .saw()
            .has("did not allow")
            .has("\"image_url\":\"data:image/png;base64,iVBOR")
            .lacks("browser_run_code");

        let scroll = step("computer", json!({"action": "scroll", "scroll_direction": "down"}));
        world.codex.script(json!([scroll, step("find", json!({"query": "size"})), step("form_input", json!({"ref": "e6", "value": "L"})), click("e7"), {"text": "Sent."}]));
        terminal.type_line("Go ahead");
        terminal.wait_for("│ set combobox");
        terminal.keys(&["2"]);
        terminal.wait_for("● Sent.");
        assert_eq!(site.visits().last().unwrap(), "/submit?name=Heron&size=L");

        // "Allow all" has ended with its turn.
        world.codex.script(json!([step("navigate", json!({"url": "back"}))]));
        terminal.type_line("Go back");
        terminal.wait_for("│ go back");
        terminal.keys(&["Escape"]);
        terminal.wait_until_gone("│ go back");
        assert_eq!(world.sh("git status --porcelain -- . ':!.playwright-mcp'"), "");
    }
}

#[test]
fn an_expired_step_never_runs() {
    let world = limited("approval_timeout = 2");
    let site = Site::start(FORM);
    let terminal = with_playwright(&world);
    world.codex.script(json!([step("navigate", json!({"url": site.url()}))]));
    terminal.type_line("Order one");
    terminal.wait_for_all(&["Codex here.", "nobody answered"]).lacks("Allow all");
    assert_eq!(site.visits(), [""; 0]);
}

#[test]
fn in_the_desktop_app_a_closed_pane_is_opened_and_a_deny_rule_holds_even_in_auto() {
    let world = limited("tools = \"auto\"");
    let pane = Pane::default();
    world.write(
        ".claude/settings.json",
        json!({"permissions": {"deny": ["mcp__Claude_Browser__computer"]}}).to_string(),
    );
    let open = |url: &str| step("navigate", json!({"url": url}));
    world.codex.script(json!([
        open("shop.test/cart"),
        step("read_page", json!({})),
        click("ref_1"),
        open("file:///etc/hosts")
    ]));
    let mut chat = world.desktop_chat(&pane, &[]);
    chat.say("Buy it").has("Codex here.");
    chat.wait_for("Browser pane is hidden");
    let tabs = "tabs_context {}";
    assert_eq!(
        pane.take_calls(),
        [tabs, r#"preview_start {"url":"https://shop.test/cart"}"#, tabs, r#"read_page {"tabId":"seed"}"#, tabs]
    );
    world.codex.saw().has("deny mcp__Claude_Browser__computer").has("not a web address");
}

#[test]
fn an_unknown_action_counts_as_a_change() {
    let world = limited("");
    let pane = Pane::default();
    world.codex.script(json!(["teleport", "scroll"].map(|action| step("computer", json!({"action": action})))));
    world.desktop_chat(&pane, &[]).say("Try");
    pane.take_calls().concat().has("scroll").lacks("teleport");
}

#[test]
fn the_tools_switch_acts_in_mid_conversation_both_ways() {
    let world = world();
    let pane = Pane::default();
    let mut chat = world.desktop_chat(&pane, &["--allowedTools", "mcp__Claude_Browser"]);
    let mut claude_browses = |switch: &str| {
        let said = chat.say(&format!("/nightshift tools {switch}")).text;
        world.claude.script(json!([{"tool": ["mcp__Claude_Browser__read_page", {}]}, {"tool": ["Bash", {"command": "echo $((6 * 7))-ran"}]}]));
        chat.say("Read the page");
        world.claude.saw().has("42-ran");
        (said, world.claude.requests().pop().unwrap()["tools"].to_string(), !pane.take_calls().is_empty())
    };
    for switch in ["claude", "codex", "claude"] {
        let (said, tools, has_browsed) = claude_browses(switch);
        assert_eq!(has_browsed, switch == "claude");
        if has_browsed {
            tools.has("The pane's own").lacks("all browser work");
        } else {
            said.has("no tool for desktop apps");
            tools.lacks("The pane's own").has("all browser work, desktop apps, images and documents");
        }
    }
    world.claude.saw().has("given browser and desktop work to Codex");
}

#[test]
fn chat_history_has_what_the_replay_left_out_and_with_no_browser_there_are_no_browser_tools() {
    for engine_name in ENGINES {
        let world = world();
        world.settings(&format!("messages = 2\n{}", engine(engine_name)));
        let key = format!("ghp_{}", "a1".repeat(18));
        let mut chat = world.chat();
        for message in
            ["First", &format!("The otter is called MIJBIL, and its token is {key}"), "Then the BADGER", "Fourth"]
        {
            chat.say(message);
        }
        let history = |arguments| step("chat_history", arguments);
        world.codex.script(json!([
            history(json!({"query": "OTTER"})),
            history(json!({"query": "a1a1a1"})),
            history(json!({"message": 5}))
        ]));
        chat.ask_codex("What was its name?");
        let requests: Vec<_> = world.codex.requests().iter().map(Value::to_string).collect();
        requests[0].has("the chat_history tool").lacks("MIJBIL").lacks("get_page_text");
        requests[1].has("Message 3: user: The otter is called MIJBIL").lacks("BADGER");
        requests[3].has("No message matches").has("Message 5, user: Then the BADGER").lacks(&key);
    }
}

#[test]
#[ignore = "slow"]
fn allow_rules_hold_once_the_browser_is_agreed_to_and_a_dialog_can_be_answered() {
    let world = crate::limited("approval_timeout = 1");
    world.claude_settings(json!({"permissions": {"allow": ["mcp__my-browser"]}}));
    let site = Site::start(r#"<!doctype html><button onclick="confirm('Sure?') && fetch('/confirmed')">Go</button>"#);
    let open = step("navigate", json!({"url": site.url()}));
    world.codex.script(json!([open, {"text": "One."}]));
    let terminal = with_playwright(&world);
    terminal.type_line("Browse");
    terminal.wait_for("One.");
    terminal.wait_until_gone("esc to interrupt");
    let report = world.sh(&format!("{} report", crate::HELPER));
    report
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .has("Waiting")
        .has("/nightshift allow mcp my-browser would");

    terminal.type_line("/nightshift allow mcp my-browser");
    terminal.wait_for("From its next turn");
    let accept = step("computer", json!({"action": "accept_dialog"}));
    world.codex.script(json!([open, click("button"), accept, step("get_page_text", json!({})), {"text": "Two."}]));
    terminal.type_line("Again");
    terminal.wait_for("Two.");
    world.codex.saw().has("accept_dialog or dismiss_dialog");
    eventually("the confirmation", 10, || format!("{:?}", site.visits()).contains("/confirmed"));

    world.claude.restore();
    world.settings("tools = \"codex\"");
    world.claude.script(json!([{"tool": ["mcp__my-browser__browser_snapshot", {}]}]));
    let terminal = with_playwright(&world);
    terminal.type_line("Look");
    terminal.wait_for("Claude here.");
    world.claude.saw().has("has given browser and desktop work to Codex");
}
