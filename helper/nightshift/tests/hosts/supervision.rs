//! Codex does nothing that is not shown, and is not given up on while it works.

use testkit::{Expect, Value, World, json};

use crate::{ENGINES, engine, limited, oldest, world};

/// Each of these shows as a row or as text, or only reads.
const SUPERVISED: &str = "exec wait sleep chat_history apply_patch \
    exec_command write_stdin view_image web__run image_gen__imagegen clock__curr_time list_mcp_resources \
    list_mcp_resource_templates read_mcp_resource";

fn script_tools(world: &World) -> Vec<String> {
    let saw = world.codex.saw();
    saw.rsplit_once("TOOLS:").unwrap().1.split_once(":END").unwrap().0.split(' ').map(str::to_owned).collect()
}

#[test]
fn codex_is_offered_no_tool_that_goes_unseen_whatever_its_settings_switch_on() {
    for (world, engine_name) in [(world(), "app-server"), (world(), "exec"), (oldest(), "app-server")] {
        world.settings(&format!("mode = \"codex\"\n{}", engine(engine_name)));
        let wanted = ["goals", "multi_agent_v2", "request_permissions_tool", "memories", "agent_message_board"];
        world.configure_codex(&wanted.map(|feature| format!("features.{feature} = true\n")).concat());
        world
            .codex
            .script(json!([{"js": "text('TOOLS' + ':' + ALL_TOOLS.map(tool => tool.name).join(' ') + ':END')"}]));
        world.chat().say("Work");
        for tool in [world.codex.tools(), script_tools(&world)].concat() {
            assert!(SUPERVISED.split(' ').any(|known| known == tool), "{tool} is offered");
        }
    }
}

#[test]
fn a_pause_a_waiting_script_and_a_compaction_are_not_silence() {
    let world = limited(&format!("silence_timeout = 3\n{}", engine("app-server")));
    world.configure_codex("model_auto_compact_token_limit = 50000");
    let full = json!({"type": "response.completed", "response": {"id": "full", "usage": {"input_tokens": 90_000, "output_tokens": 1, "total_tokens": 90_001}}});
    world.codex.script(json!([
        {"call": ["sleep", {"duration_ms": 4_500}]},
        {"js": "await new Promise(done => setTimeout(done, 4500))"},
        {"text": "Rested."},
        {"events": [full], "drop": true},
        {"wait": 4.5, "item": {"type": "compaction", "encrypted_content": "made-up"}},
        {"text": "Compacted."},
    ]));
    let mut chat = world.chat();
    Value::from(chat.say("Work").has("Rested.").events.clone()).to_string().has("a pause of 5 s");
    Value::from(chat.say("Fill the thread").has("Compacted.").events.clone())
        .to_string()
        .has("compaction of its thread");
}

#[test]
fn what_codex_types_into_a_running_shell_is_shown() {
    let world = limited(&engine("app-server"));
    let js = "const shell = await tools.exec_command({cmd: 'sh', tty: true, yield_time_ms: 300});
        await tools.write_stdin({session_id: shell.session_id, chars: 'touch typed; exit\\n'})";
    world.codex.script(json!([{"js": js}]));
    Value::from(world.chat().say("Work").events).to_string().has("(as input) touch typed");
}

#[test]
fn a_workspace_that_is_out_of_credits_has_the_reset_of_its_plan() {
    for engine_name in ENGINES {
        let world = limited(&format!("credits = true\n{}", engine(engine_name)));
        world.codex.set_windows(&[(100, 300, jiff::Timestamp::now().as_second() + 7_200)]);
        let headers = json!({"x-codex-rate-limit-reached-type": "workspace_owner_credits_depleted"});
        world.codex.script(json!([{"limit": true, "headers": headers}]));
        world.chat().say("Work").has("out of credits").has("It resets at");
    }
}

#[test]
fn an_image_that_codex_could_not_save_is_saved() {
    let world = limited("");
    world.write(world.home.join(".codex/generated_images"), "");
    world.codex.script(json!([{"image": "a cat"}]));
    let events = Value::from(world.chat().say("Draw").events).to_string();
    let path = events.split_once("saved to ").unwrap().1.split('"').next().unwrap();
    assert!(std::fs::read(path).unwrap().starts_with(b"\x89PNG"));
}
