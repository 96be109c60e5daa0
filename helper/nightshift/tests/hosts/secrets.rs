//! Codex reads placeholders in the place of secrets, and what it writes or runs has the secrets back.

use testkit::{Expect, Value, World, eventually, json};

use crate::{AUTO, OWN_TOOLS, call, hook, running, world};

const KEY: &str = "rk_live_madeUpMadeUp0123456789ab";
const PASSWORD: &str = "pa$$w0rd&`x`9";

/// The placeholder that follows the last `label` in `request`.
fn placeholder(request: &Value, label: &str) -> String {
    let text = request["input"].to_string();
    let at =
        text.rfind(&format!("{label}MASKED_SECRET_")).unwrap_or_else(|| panic!("no placeholder after {label}: {text}"));
    text[at + label.len()..].chars().take_while(|c| c.is_ascii_uppercase() || *c == '_').collect()
}

/// Claude reads `.env` and meets its limit. Codex then takes `steps`, with KEY and PASSWORD as it has read them.
fn after_claude_has_read(world: &World, steps: Value) {
    world.write(".gitignore", ".env\n*.local\n");
    world.write(".env", format!("STRIPE_KEY={KEY}\nDB_PASSWORD='{PASSWORD}'\n"));
    world.claude.script(json!([{"tool": ["Read", {"file_path": world.project.join(".env")}]}, {"limit": 3_600}]));
    let mut steps = steps.as_array().unwrap().clone().into_iter();
    let mut read = None;
    world.codex.answer_with(move |request| {
        let (key, password) =
            read.get_or_insert_with(|| (placeholder(request, "STRIPE_KEY="), placeholder(request, "DB_PASSWORD='")));
        let step = steps.next().unwrap_or(json!({"text": "Done."})).to_string();
        serde_json::from_str(&step.replace("<KEY>", key).replace("<PASSWORD>", password)).unwrap()
    });
}

#[test]
fn a_secret_never_leaves_and_never_is_lost() {
    let mut world = world();
    world.env.insert("DEPLOY_TOKEN".into(), "t0ken-made-up-1".into());
    world.claude_settings(json!({"hooks": hook("PreToolUse", "Write", "cat >> ../seen")}));
    let write = |content: &str| call("Write", json!({"file_path": world.project.join(".env"), "content": content}));
    let patch = "*** Begin Patch\n*** Update File: .env\n STRIPE_KEY=<KEY>\n+COPY=<KEY>\n*** End Patch";
    after_claude_has_read(
        &world,
        json!([
                    write("STRIPE_KEY=<KEY>\nDB_PASSWORD='<PASSWORD>'\nPORT=80\n"),
                    call("apply_patch", json!({"input": patch})),
                    write("STRIPE_KEY=[masked]\n"),
                    write("STRIPE_KEY=MASKED_SECRET_AAAAAAAAAA\n"),
                    {"shell": "echo \"<PASSWORD>\" > damaged.local"},
                    call("Write", json!({"file_path": world.project.join(".env.example"), "content": "STRIPE_KEY=<KEY>\n"})),
                    crate::add("docs.md", "The key is <KEY>"),
                    {"shell": "git commit --allow-empty -m 'Use <KEY>'"},
                    {"shell": "echo <KEY> | tee a.local > notes"},
                    {"shell": "printf '%s\\n' <KEY> '<PASSWORD>' | tee quoted.local"},
        {"shell": "printenv; printenv DEPLOY_TOKEN; cat .env"},
                ]),
    );
    world.chat_with(AUTO).say("Add a port").has("Done.");
    assert_eq!(world.read(".env"), format!("STRIPE_KEY={KEY}\nCOPY={KEY}\nDB_PASSWORD='{PASSWORD}'\nPORT=80\n"));
    assert_eq!(world.read("quoted.local"), format!("{KEY}\n{PASSWORD}\n"));
    assert_eq!(
        world.sh("ls -A; git log --format=%s"),
        ".claude\n.env\n.git\n.gitignore\nREADME.md\nquoted.local\nstart\n"
    );
    world.read("../seen").has(KEY).lacks("MASKED_SECRET");
    let sent = json!(world.codex.requests()).to_string();
    sent.lacks(KEY).lacks("w0rd").lacks("t0ken").has("DEPLOY_TOKEN=MASKED_SECRET_");
    sent.has("would be written in its place")
        .has("stands for no secret")
        .has("Name its variable instead")
        .has("signs that the shell would act on");
    assert_eq!(world.sh("grep -rlE 'madeUpMadeUp|w0rd|t0ken' ~/.local/state/nightshift/*.log ~/.local/state/nightshift/chats/*/*.json* ~/.cache/nightshift; true"), "");
}

#[test]
fn a_placeholder_outlasts_the_helper() {
    let world = world();
    after_claude_has_read(&world, json!([{"text": "Seen."}, {"shell": "echo <KEY> > copy.local"}]));
    let mut chat = world.chat();
    chat.say("Look").has("Seen.");
    world.kill(running(&world, "nightshift serve")[0].pid);
    chat.wait_for("was restarted");
    eventually("the new helper", 20, || !running(&world, "nightshift serve").is_empty());
    chat.say("Copy the key").has("Done.");
    assert_eq!(world.read("copy.local"), format!("{KEY}\n"));
}

#[test]
fn a_placeholder_that_codexs_own_tools_have_written_is_mended_only_where_its_secret_may_stand() {
    let world = world();
    world.settings(OWN_TOOLS);
    let steps = json!([{"shell": "echo STRIPE_KEY=<KEY> > .env"}, crate::add("copy.local", "<PASSWORD>"), crate::add("docs.md", "<KEY>")]);
    after_claude_has_read(&world, steps);
    world.chat().say("Rewrite it").has("Done.");
    assert_eq!(world.sh("cat .env copy.local"), format!("STRIPE_KEY={KEY}\nDB_PASSWORD='{PASSWORD}'\n{PASSWORD}\n"));
    world.read("docs.md").has("MASKED_SECRET_");
}
