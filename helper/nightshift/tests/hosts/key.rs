//! Claude on a key is the same Claude, at whatever server Claude Code can talk to.

use testkit::{Expect, MessagesServer, Value, json};

use crate::servers::KEY;
use crate::{limited, task};

fn manner(request: &Value) -> Value {
    let cache = request["system"].as_array().unwrap().last().unwrap()["cache_control"].clone();
    json!([request["model"], request["max_tokens"], request["thinking"], request["output_config"], cache])
}

#[test]
fn the_chats_own_model_is_asked_as_the_host_would_ask_it_and_so_is_a_subagents() {
    let server = MessagesServer::start(Some(KEY));
    let mut world =
        limited(&format!("use_plan = false\n[[fallback]]\nurl = \"{}\"\nkey_env = \"NIGHT\"", server.url()));
    world.env.insert("NIGHT".into(), KEY.into());
    let mut part = task("Part");
    part["model"] = "haiku".into();
    server.script(json!([{"thinking": "Delegate.", "tool": ["Agent", part]}, {"text": "All done."}]));
    server.script_for("Part", json!([{"text": "The part is done."}]));
    let mut chat = world.chat_with(&["--permission-mode", "acceptEdits", "--effort", "max"]);
    chat.say("Work").has("All done.");
    let hosts = world.claude.requests();
    let ours = server.requests();
    assert_eq!([manner(&ours[0]), manner(&ours[1])], [manner(&hosts[0]), manner(&hosts[1])]);
    manner(&ours[0]).to_string().has("max").has("adaptive").has("1h");
    manner(&ours[1]).to_string().has("haiku");
    server.headers().has("extended-cache-ttl").lacks("oauth").lacks("claude-code");
    json!(ours).to_string().lacks("device_id");

    chat.say("/effort low");
    chat.say("More");
    assert_eq!(server.requests().pop().unwrap()["output_config"]["effort"], "low");
}

#[test]
fn a_gateway_has_its_own_authority_and_its_own_headers() {
    let server = MessagesServer::start(None);
    let (url, authority) = testkit::tls_proxy(server.url().trim_start_matches("http://").parse().unwrap());
    let headers = format!("headers = {{ X-Team = \"parsers\", x-gateway-key = \"{KEY}\" }}");
    let mut world = limited(&format!("use_plan = false\n[[fallback]]\nurl = \"{url}\"\nmodel = \"m\"\n{headers}"));
    world.write(world.home.join("authority.pem"), authority);
    world.env.insert("NODE_EXTRA_CA_CERTS".into(), world.home.join("authority.pem").to_str().unwrap().into());
    world.write("notes", format!("It is {KEY}."));
    server.script(json!([{"tool": ["bash", {"command": "cat notes"}]}]));
    world.chat().say("Work").has("m here.");
    server.headers().has("x-team: parsers").has(format!("x-gateway-key: {KEY}"));
    server.saw().has("It is MASKED_SECRET_").lacks(KEY);
}
