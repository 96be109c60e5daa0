//! What a stand-in's model is told and shown.

use testkit::{Expect, OpenAi, Value, World, json};

use crate::{AUTO, ENGINES, OWN_TOOLS, call, engine, limited, oldest, results, task, world};

/// Words about what a thread on the host's tools does not have.
const FALSE_WITH_HOST_TOOLS: &[&str] = &[
    "sandbox_permissions",
    "sandbox_mode",
    "permission_profile",
    "exec_command",
    "ALL_TOOLS",
    "SKILL.md` source",
    "list_mcp_resources",
];
const NEVER_TRUE: &[&str] = &["_async", "DeferredToolPlaceholder"];

/// Nightshift's instructions in the last request to `server`, and the names of the tools.
fn our_part(world: &World, server: &OpenAi) -> String {
    let request = server.requests().pop().unwrap();
    let messages = request["input"].as_array().unwrap().iter().filter(|item| item["role"] == "developer");
    let mut texts =
        messages.filter_map(|item| item["content"].as_array()).flatten().filter_map(|part| part["text"].as_str());
    let ours = texts.find(|text| text.contains("MASKED_SECRET_")).unwrap();
    // What follows is quoted from the host, in its own words.
    let ours = ["Claude's system prompt held", "What Claude Code has told"]
        .iter()
        .fold(ours, |text, heading| text.split(heading).next().unwrap());
    let ours = ours.replace(&*world.project.to_string_lossy(), "PROJECT").replace(std::env::consts::OS, "SYSTEM");
    let ours = regex::Regex::new(r"\d{4}-\d\d-\d\d").unwrap().replace(ours.trim(), "DATE");
    format!("{ours}\n\nTools: {}\n", server.tools().join(" "))
}

#[track_caller]
fn expect_nothing_false(server: &OpenAi, has_own_tools: bool) {
    let request = server.requests().pop().unwrap();
    let read = json!([request["instructions"], request["tools"], request["input"]]).to_string();
    let read = read.replace("There is no exec_command", "");
    for word in NEVER_TRUE.iter().chain(FALSE_WITH_HOST_TOOLS.iter().filter(|_| !has_own_tools)) {
        let found = read
            .find(word)
            .map(|at| &read[read.floor_char_boundary(at.saturating_sub(200))..read.ceil_char_boundary(at + 200)]);
        assert_eq!(found, None, "{word}");
    }
}

#[test]
fn each_purpose_is_told_only_what_holds_for_it() {
    let mut world = limited("");
    world.env.insert("ENABLE_TOOL_SEARCH".into(), "true".into());
    let check = |name: &str, has_own_tools: bool| {
        expect_nothing_false(&world.codex, has_own_tools);
        insta::assert_snapshot!(name, our_part(&world, &world.codex));
    };
    world.chat_with(&["--permission-mode", "plan"]).say("Plan");
    expect_nothing_false(&world.codex, false);
    let mut chat = world.chat_with(AUTO);
    chat.say("Work");
    check("cover", false);
    chat.say("/compact");
    check("summary", false);

    world.settings(OWN_TOOLS);
    world.chat().say("Work");
    check("cover_with_own_tools", true);

    world.claude.restore();
    world.settings("");
    world.claude.script(json!([{"tool": ["mcp__nightshift__codex", {"brief": "Look"}]}]));
    world.chat_with(&["--allowedTools", "mcp__nightshift__codex"]).say("Ask Codex");
    check("brief", false);

    world.settings("mode = \"codex\"");
    world.codex.script(json!([call("Agent", task("Look around"))]));
    world.codex.script_for("Look around", json!([{"text": "Looked.", "wait": 2}]));
    world.codex.forget();
    let mut chat = world.chat();
    chat.send("Delegate");
    testkit::eventually("the subagent", 60, || world.codex.requests().len() == 2);
    check("subagent", false);
}

#[test]
fn the_oldest_codex_and_each_model_are_told_nothing_false_either() {
    for (world, models) in
        [(oldest(), &["default"][..]), (world(), &["gpt-6.2-sol", "gpt-6-sol", "gpt-5.6-sol", "gpt-5.5"])]
    {
        world.settings("mode = \"codex\"");
        let mut chat = world.chat();
        for model in models {
            chat.say(&format!("/nightshift model {model}"));
            chat.say("Work").has("Codex here.");
            expect_nothing_false(&world.codex, false);
            chat.say("/clear");
        }
    }
}

#[test]
fn instructions_outlast_codexs_own_compaction() {
    for settings in [String::new()].into_iter().chain(ENGINES.map(engine)) {
        let world = limited(&settings);
        world.configure_codex("model_auto_compact_token_limit = 50000\ndeveloper_instructions = \"Mind the IBIS.\"");
        world.write("CLAUDE.md", "Mind the PLOVER.\n");
        world.codex.script(json!([
            {"text": "FORGETTABLE", "shell": "true"},
            {"shell": "echo", "tokens": 90_000},
            {"item": {"type": "compaction", "encrypted_content": "made-up"}},
        ]));
        world.chat_with(&["--append-system-prompt", "Sign as HERON."]).say("Work").has("Codex here.");
        let saw = world.codex.saw();
        saw.has("made-up").lacks("FORGETTABLE").has("HERON").has("PLOVER").has("IBIS").has("do not work around it");
    }
}

#[test]
fn later_requests_only_append() {
    let world = limited("");
    let mut chat = world.chat_with(AUTO);
    for prompt in ["Work", "/nightshift allow commits", "More", "Yet more"] {
        world.codex.script(json!([{"shell": "ls"}, {"text": "Listed."}]));
        chat.say(prompt);
        world.codex.drop_script();
    }
    let inputs: Vec<_> =
        world.codex.requests().iter().map(|request| request["input"].as_array().unwrap().clone()).collect();
    assert!(inputs.len() == 6 && inputs.windows(2).all(|pair| pair[1].starts_with(&pair[0])));
}

#[test]
fn a_result_arrives_whole_or_says_what_is_missing() {
    let world = world();
    let long: String =
        (1..=1_000).map(|n| format!("This is the line with the number {n}, and it has some length.\n")).collect();
    world.write("long.txt", &long);
    world.write("short.pdf", "%PDF-1.1\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n");
    let read = |name: &str| json!(["Read", {"file_path": world.project.join(name)}]);
    // Claude has read it, so the host would only point to that result, of which the replay has little.
    world.claude.script(json!([{"tool": read("long.txt")}]));
    let mut chat = world.chat();
    chat.say("Read it");
    world.claude.exhaust(3_600, "five_hour");
    world.codex.script(json!([{"call": read("long.txt")}, {"call": read("short.pdf")}]));
    chat.say("Read it again");
    let results = results(&world.codex);
    assert!(long.lines().all(|line| results[0].contains(line)), "{}", results[0]);
    results[1].has("cannot be passed on").has("`pages`");
}

#[test]
fn habits_are_forgiven_and_a_call_that_never_ran_is_no_failed_command() {
    let world = limited("");
    world.sh("mkdir 'a b'");
    world.codex.script(json!([
        call("Read", json!({"file_path": world.project.join("README.md"), "pages": "", "limit": null})),
        call("Bash", json!({"cmd": "echo x > inside; ls # a comment", "workdir": "a b", "yield_time_ms": 1_000, "timeout": null})),
        call("Bash", json!({"command": ["bash", "-lc", "touch beside"], "workdir": world.project, "sandbox_permissions": "use_default"})),
        call("Bash", json!({"command": "make unheard", "colour": "red"})),
    ]));
    let mut chat = world.chat_with(AUTO);
    let calls = chat.say("Work").calls();
    assert!(calls.iter().map(|(.., failed)| *failed).eq([false, false, false, true]), "{calls:?}");
    assert!(world.exists("a b/inside") && world.exists("beside"));
    world.sh(&format!("{} report --json", crate::HELPER)).has("touch beside").lacks("unheard");
}

fn local(context: &str) -> (World, OpenAi) {
    let world = limited(&format!("use_plan = false\n[[fallback]]\nprovider = \"local\"\nmodel = \"tiny\"\n{context}"));
    let server = world.add_provider("local");
    (world, server)
}

#[test]
fn another_provider_gets_plain_functions() {
    let (world, server) = local("");
    server.script(json!([{"patch": "*** Begin Patch\n*** Add File: a\n+x\n*** End Patch"}, call("chat_history", json!({"query": "OTTER"}))]));
    world.chat().say("Find the OTTER").has("Codex here.");
    assert!(server.requests()[0]["tools"].as_array().unwrap().iter().all(|tool| tool["type"] == "function"));
    assert!(world.exists("a") && world.codex.requests().is_empty());
    results(&server)[1].has("Find the OTTER");
    expect_nothing_false(&server, false);
}

#[test]
fn a_request_is_fitted_to_a_small_context() {
    let (world, server) = local("context_tokens = 4096");
    world.claude.restore();
    let mut chat = world.chat();
    for n in 0..10 {
        drop(chat.say(&format!("Message {n}. {}", "Some words. ".repeat(200))));
    }
    world.claude.exhaust(3_600, "five_hour");
    world.write("long.txt", "A line.\n".repeat(1_000));
    server.script(json!([call("Read", json!({"file_path": world.project.join("long.txt")}))]));
    chat.say("Read it").has("Codex here.");
    let first = &server.requests()[0];
    let read = Value::from([&first["instructions"], &first["tools"], &first["input"]].map(Value::clone)).to_string();
    assert!(read.len() < 4_096 * 3, "{}", read.len());
    read.has("Message 9").has("Read it").lacks("dangerouslyDisableSandbox");
    results(&server)[0].has("of 1001 lines fit your context");
    insta::assert_snapshot!("small_context", our_part(&world, &server));
}

#[test]
fn instructions_that_do_not_fit_are_refused_with_the_remedy() {
    let (world, server) = local("context_tokens = 4096");
    world.write("CLAUDE.md", "A rule.\n".repeat(2_000));
    world.chat().say("Work").has("the instructions and tools alone need").has("`context_tokens`");
    assert!(server.requests().is_empty());
}
