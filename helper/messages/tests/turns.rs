//! Whole turns against a server that refuses what the real API refuses.

#![cfg(test)]

use messages::{Access, Client, Dialect, Manner, Model, Setup};
use standin::{Event, Failure, Flaw, Message, Session, Setback, StandIn, Task, Tokens, Tool};
use testkit::{Expect, MessagesServer, Value, json};

const KEY: &str = "made-up-key";
const PIXEL: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

fn client(server: &MessagesServer, dialect: Dialect, key: &str) -> Result<Client, Failure> {
    let base = &server.url().parse().unwrap();
    Client::new(&Access { base, dialect, key: Some(key), headers: &[], authorities: &[] })
}

fn model(server: &MessagesServer, dialect: Dialect) -> Model {
    let tool = Tool { name: "Bash".into(), description: "Runs.".into(), input_schema: json!({"type": "object"}) };
    let setup = Setup {
        instructions: "Help.".into(),
        tools: vec![tool],
        manner: Manner { model: "m".into(), max_tokens: 99, ..Manner::default() },
        ..Setup::default()
    };
    let client = client(server, dialect, KEY).unwrap();
    Model { client, setup, threads: Default::default() }
}

fn scripted(steps: Value) -> (MessagesServer, Model) {
    let server = MessagesServer::start(Some(KEY));
    server.script(steps);
    let model = model(&server, Dialect::Anthropic);
    (server, model)
}

fn task(prompt: &str) -> Task {
    Task { thread: None, history: Vec::new(), prompt: prompt.into(), images: Vec::new() }
}

#[derive(Default)]
struct Played {
    text: String,
    calls: usize,
    tokens: Tokens,
    failure: Option<Failure>,
}

/// Answers each call with no text, and with `attached`.
async fn finish(session: &mut dyn Session, attached: &[String]) -> Played {
    let mut played = Played::default();
    loop {
        match session.next().await {
            Event::Text { text, .. } => played.text += &text,
            Event::Used(tokens) => played.tokens += tokens,
            Event::ToolCall(call) => {
                played.calls += 1;
                assert_eq!(call.tool, "Bash");
                session.reply(&call, attached.is_empty(), "", attached).await;
            }
            Event::Done(outcome) => return Played { failure: outcome.err(), ..played },
            _ => {}
        }
    }
}

async fn play(model: &Model, attached: &[String]) -> Played {
    finish(&mut *model.start(task("Work")).await.unwrap(), attached).await
}

#[tokio::test]
async fn thinking_and_parallel_calls_go_back_in_a_history_that_only_grows() {
    let calls = json!([["Bash", {"command": "a"}], ["Bash", {"command": "b"}]]);
    let (server, model) = scripted(json!([
        {"thinking": "First this.", "tools": calls},
        {"thinking": "Then that.", "text": "", "shell": "c", "cached_tokens": 500},
        {"text": "Done."},
    ]));
    let history = [("assistant", "Earlier."), ("user", " "), ("user", "Hello")];
    let history = history.map(|(role, text)| Message { role: role.into(), text: text.into() }).into();
    let played = finish(&mut *model.start(Task { history, ..task("Work") }).await.unwrap(), &[]).await;
    assert_eq!((&*played.text, played.calls, played.failure), ("Done.", 3, None));
    assert_eq!(played.tokens, Tokens { input: 530, cached: 500, output: 9 });

    let unmarked =
        |request: &Value| request["messages"].to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
    for pair in server.requests().windows(2) {
        assert!(unmarked(&pair[1]).starts_with(unmarked(&pair[0]).trim_end_matches(']')));
        assert_eq!((&pair[0]["system"], &pair[0]["tools"]), (&pair[1]["system"], &pair[1]["tools"]));
        assert_eq!(pair[1]["messages"].to_string().matches("cache_control").count(), 2);
    }
}

#[tokio::test]
async fn an_answer_that_is_cut_off_goes_on_and_its_half_call_never_runs() {
    let (server, model) = scripted(json!([
        {"text": "One ", "stop": "max_tokens"},
        {"tool": ["Bash", "{\"command\": \"rm -rf /ho"], "stop": "max_tokens"},
        {"text": "two ", "stop": "pause_turn"},
        {"text": "three."},
    ]));
    let played = play(&model, &[]).await;
    assert_eq!((&*played.text, played.calls, played.failure), ("One two three.", 0, None));
    server.saw().has("Go on from where it stopped").has("This call did not run");
}

#[tokio::test]
async fn each_bad_end_says_what_helps() {
    for (step, expected) in [
        (json!({"text": "Half", "drop": true}), Setback::Passing),
        (json!({"text": "Half", "error": "overloaded_error"}), Setback::Passing),
        (json!({"text": "No", "stop": "refusal"}), Setback::Flawed(Flaw::Content)),
        (json!({"text": "Full", "stop": "model_context_window_exceeded"}), Setback::Full),
        (json!({"text": "Ever more", "stop": "max_tokens"}), Setback::Flawed(Flaw::Loop)),
    ] {
        let (server, model) = scripted(json!([]));
        server.answer_with(move |_| step.clone());
        let played = play(&model, &[]).await;
        assert_eq!(played.failure.unwrap().kind, expected);
        assert!(played.tokens.input >= 10, "a failed answer counts against the cap too");
    }
}

#[tokio::test]
async fn a_thread_goes_on_after_a_call_that_was_never_answered() {
    let (server, model) = scripted(json!([{"shell": "sleep 9"}]));
    let mut first = model.start(task("Work")).await.unwrap();
    while !matches!(first.next().await, Event::ToolCall(_)) {}
    first.interrupt().await;
    let mut second = model.start(Task { thread: Some(first.thread().into()), ..task("More") }).await.unwrap();
    assert_eq!(finish(&mut *second, &[]).await.text, "m here.");
    server.saw().has("its result is unknown").has("More");
}

#[tokio::test]
async fn images_and_documents_are_sent_until_a_server_refuses_them() {
    let attached = [PIXEL.into(), "data:application/pdf;base64,JVBERi0xLjQK".into()];
    let (server, model) =
        scripted(json!([{"shell": "look"}, {"status": 400, "message": "image input is not supported"}]));
    assert_eq!(play(&model, &attached).await.failure, None);
    server.requests()[1].to_string().has("image/png").has("application/pdf");
    server.saw().has("is left out here").lacks("image/png");
}

#[tokio::test]
async fn the_key_goes_as_each_server_wants_it_and_nowhere_else() {
    let elsewhere = MessagesServer::start(None);
    let location = format!("{}/v1/messages", elsewhere.url());
    let (server, anthropic) = scripted(json!([{"status": 307, "headers": {"location": location}}]));
    play(&anthropic, &[]).await.failure.unwrap().message.has("redirects");
    assert!(elsewhere.requests().is_empty());
    server.headers().has("x-api-key: made-up-key").lacks("authorization");

    let gateway = model(&server, Dialect::Local);
    server.set_key("another");
    play(&gateway, &[]).await.failure.unwrap().message.has("refuses the key").lacks(KEY);
    server.headers().has("authorization: Bearer made-up-key");
    assert!(gateway.client.is_key_refused());
    assert!(client(&server, Dialect::Local, "sk-ant-oat01-made-up").is_err());
}

#[tokio::test]
async fn an_image_that_a_signature_covers_is_not_taken_out() {
    let refusal = json!({"status": 400, "message": "Could not process image"});
    let (server, model) =
        scripted(json!([{"shell": "look"}, {"thinking": "Seen.", "shell": "look"}, refusal, refusal]));
    assert_eq!(play(&model, &[PIXEL.into()]).await.failure.unwrap().kind, Setback::Flawed(Flaw::Image));
    assert_eq!(server.saw().matches("image/png").count(), 1);
}

#[tokio::test]
async fn what_was_said_meanwhile_is_not_added_to_a_signed_answer() {
    let (server, model) = scripted(json!([{"thinking": "Hm.", "text": "One."}]));
    let mut first = model.start(task("Work")).await.unwrap();
    finish(&mut *first, &[]).await;
    let history = vec![Message { role: "assistant".into(), text: "Claude's words.".into() }];
    let more = Task { thread: Some(first.thread().into()), history, ..task("More") };
    assert_eq!(finish(&mut *model.start(more).await.unwrap(), &[]).await.failure, None);
    server.requests()[1]["messages"][1].to_string().has("One.").lacks("Claude's words.");
}

#[tokio::test]
async fn pings_are_no_sign_of_life() {
    let (_server, model) = scripted(json!([{"pings": 5}]));
    let first = model.start(task("Work")).await.unwrap().next().await;
    assert!(matches!(first, Event::Used(_)), "{first:?}");
}

#[tokio::test]
async fn a_gateways_own_forms_give_the_same_answer() {
    let events = [
        ": keep-alive",
        "event: ping\ndata: pong",
        "event: ping\ndata: {}",
        "data:",
        r#"data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}"#,
        "event: content_block_delta\ndata: {\"index\":0,\"delta\":{\"type\":\"text_delta\",\"text\":\"Hi \\ud83d\\ude00\\ud83d\"}}",
        r#"data: {"type":"message_delta","delta":{"stop_reason":"end_turn"}}"#,
        "data: [DONE]\n\n",
    ];
    let whole = json!({"content": [{"type": "text", "text": "Hi 😀"}], "stop_reason": "end_turn"});
    for step in [
        json!({"raw": events.join("\n\n")}),
        json!({"raw": events.join("\n\n"), "headers": {"content-type": "text/plain"}}),
        json!({"raw": whole.to_string(), "headers": {"content-type": "application/json"}}),
    ] {
        let (_server, model) = scripted(json!([{"tool": ["bash", {"command": "ls"}]}, step]));
        let played = play(&model, &[]).await;
        assert_eq!((&*played.text, played.calls, played.failure), ("Hi 😀", 1, None));
    }
}

#[tokio::test]
async fn a_budget_for_thinking_stays_below_max_tokens() {
    for (max_tokens, expected) in [(8_000, json!(7_999)), (1_000, Value::Null)] {
        let (server, mut model) = scripted(json!([]));
        model.setup.manner.max_tokens = max_tokens;
        model.setup.manner.thinking = Some(json!({"type": "enabled", "budget_tokens": 31_999}));
        assert_eq!(play(&model, &[]).await.failure, None);
        assert_eq!(server.requests()[0]["thinking"]["budget_tokens"], expected);
    }
}
