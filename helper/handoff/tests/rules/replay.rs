use handoff::replay::{Context, Keepsakes, Options, Replay, Role};
use handoff::text::len;
use handoff::transcript::summary_message;
use proptest::prelude::*;
use serde_json::json;

use crate::{Chat, seeded};

fn full(chat: &Chat, options: Options) -> Replay {
    Replay::full(&chat.read(), &Keepsakes::default(), options, &handoff::mask::secrets)
}

fn sent(chat: &Chat) -> String {
    full(chat, Options::default()).as_one_prompt()
}

#[test]
fn a_turn_of_many_rows_is_one_message() {
    let mut chat = Chat::default();
    chat.user("first");
    for n in 0..15 {
        chat.claude("looking").tool("Bash", json!({"command": "ls"}), "a.txt").claude("done").user(&format!("q{n}."));
    }
    let replay = full(&chat, Options::default());
    let texts: Vec<_> = replay.history.iter().map(|message| message.text.as_str()).collect();
    assert_eq!(texts[..3], ["The chat's first request:\nfirst", "[10 earlier messages left out]", "q4."]);
    assert_eq!(texts[3], "looking\n[tool Bash] {\"command\":\"ls\"}\na.txt\ndone");
    assert_eq!((texts.len(), replay.history[3].role, replay.prompt.as_str()), (22, Role::Assistant, "q14."));
}

#[test]
fn host_markup_is_dropped_and_instructions_are_kept() {
    let mut chat = Chat::default();
    chat.reminder("Today's date is 2026-01-01.")
        .reminder("Codebase and user instructions are shown below.\n\nContents of CLAUDE.md:\n\nUse tabs.")
        .user("<command-name>/model</command-name>\n<command-args></command-args>")
        .user("<local-command-stdout>Set model</local-command-stdout>")
        .user("What does <system-reminder>x</system-reminder>");
    let replay = full(&chat, Options::default());
    assert_eq!(replay.history.len(), 1);
    assert!(replay.history[0].text.ends_with("Contents of CLAUDE.md:\n\nUse tabs."));
    assert_eq!(replay.prompt, "What does <system-reminder>x</system-reminder>");
}

#[test]
fn the_first_request_and_open_todos_outlive_a_compaction() {
    let mut before = Chat::default();
    before.user("Build the parser").tool("TaskCreate", json!({"subject": "lexer"}), "Task #1 created").tool(
        "TaskCreate",
        json!({"subject": "grammar"}),
        "Task #2 created",
    );
    let kept = Keepsakes::default().with(&before.read());

    let mut after = Chat::default();
    after.user(&summary_message("Half done.")).tool("TaskUpdate", json!({"taskId": "1", "status": "completed"}), "ok");
    let text =
        Replay::full(&after.user("go on").read(), &kept, Options::default(), &handoff::mask::secrets).as_one_prompt();
    assert!(["Build the parser", "Half done.", "- [pending] grammar"].iter().all(|fact| text.contains(fact)), "{text}");
    assert!(!text.contains("lexer"));
}

#[test]
fn history_is_masked_and_the_request_is_not() {
    let key = "sk-madeupmadeupmadeup";
    let text =
        sent(Chat::default().user(key).tool("Bash", json!({"command": key}), key).user(&format!("rotate {key}")));
    assert_eq!(text.matches(key).count(), 1);
    assert!(text.ends_with(&format!("rotate {key}")));
}

#[test]
fn text_context_names_tools_and_nothing_more() {
    let mut chat = Chat::default();
    chat.user("a").tool("Read", json!({"file_path": "plans.md"}), "the plans").user("b");
    let text = full(&chat, Options { context: Context::Text, ..Options::default() }).as_one_prompt();
    assert!(text.contains("[tool Read]") && !text.contains("plans"), "{text}");
}

#[test]
fn old_tool_output_goes_before_any_message() {
    let mut chat = Chat::default();
    chat.user("a").tool("Bash", json!({}), &"old ".repeat(450)).user("b").tool("Bash", json!({}), &"new ".repeat(450));
    let text = full(chat.user("c"), Options { budget: 3_500, ..Options::default() }).as_one_prompt();
    assert!(
        text.contains("[output cut]")
            && text.contains("new new")
            && !text.contains("old")
            && !text.contains("left out")
    );
}

#[test]
fn a_thread_hears_only_what_is_new_until_the_chat_is_rewound() {
    let mut chat = Chat::default();
    let seen = chat.user("one").claude("half").read().end();
    chat.codex("other half").user("two").claude("Claude's answer").user("three");
    let news =
        Replay::since(&chat.read(), &seen, Options::default(), &handoff::mask::secrets).expect("the thread fits");
    assert_eq!(
        news.as_one_prompt(),
        "<earlier_chat>\n<user>\ntwo\n</user>\n<assistant>\nClaude's answer\n</assistant>\n</earlier_chat>\n\nthree"
    );

    for rewound in [Chat::default().user("one").read(), Chat::default().user("1").claude("half").user("2").read()] {
        assert_eq!(Replay::since(&rewound, &seen, Options::default(), &handoff::mask::secrets), None);
    }
}

#[test]
fn a_prompt_typed_during_a_tool_call_is_the_users() {
    let typed = "ok\n\n<system-reminder>\nThe user sent a new message while you were working:\nalso\n\nthis\n\nAdvice.\n</system-reminder>";
    assert_eq!(
        full(Chat::default().user("a").tool("Bash", json!({}), typed), Options::default()).prompt,
        "also\n\nthis"
    );
}

#[test]
fn a_skill_named_in_history_is_not_loaded_again() {
    assert_eq!(sent(Chat::default().user("$imagegen a cat").claude("done").user("thanks")).matches('$').count(), 0);
}

fn text() -> impl Strategy<Value = String> {
    ("[a-zé🌙中 \n<>$]{1,12}", prop_oneof![1..20usize, 1..900usize])
        .prop_map(|(unit, times)| format!("x{}x", unit.repeat(times)))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

    #[test]
    fn any_chat_replays_within_the_budget_with_the_request_whole(
        earlier in prop::collection::vec((0..5u8, text()), 0..40),
        request in text(),
        progress in prop::collection::vec(text(), 0..4),
        budget in 0..30_000usize,
    ) {
        let mut chat = Chat::default();
        for (kind, text) in &earlier {
            match kind {
                0 => chat.user(text),
                1 => chat.claude(text),
                2 => chat.tool("Bash", json!({"command": text}), text),
                3 => chat.user(&summary_message(text)),
                _ => chat.reminder(&format!("Contents of CLAUDE.md: {text}")),
            };
        }
        chat.user(&request);
        for text in &progress {
            chat.tool("Read", json!({}), text);
        }
        let replay = full(&chat, Options { budget, ..Options::default() });
        prop_assert!(replay.prompt.starts_with(&request));
        prop_assert!(len(&replay.as_one_prompt()) <= budget.max(len(&request)));
    }
}

#[test]
fn paging_gives_a_long_message_whole_and_keeps_to_the_context_setting() {
    let mut chat = Chat::default();
    chat.user(&"é".repeat(4_500)).tool("Bash", json!({"command": "ls"}), "WALRUS");
    let options = Options { budget: 2_000, context: Context::Text, ..Options::default() };
    let pages = [0, 2_000, 4_000]
        .map(|offset| handoff::history::page(&chat.read(), options, 1, offset, &handoff::mask::secrets));
    assert!(pages[0].ends_with("message = 1, offset = 2000]") && pages[2].ends_with("[tool Bash]"));
    assert_eq!(pages.concat().matches('é').count(), 4_500);
    assert_eq!(
        handoff::history::search(&chat.read(), options, "walrus", 1, &handoff::mask::secrets),
        "No message matches."
    );
}
