//! `nightshift doctor --live`, with a model that can do the work and with some that cannot.

use testkit::{Expect, Value, World, json};

use crate::{ENGINES, HELPER, engine, world};

fn installed(settings: &str) -> World {
    let world = world();
    world.settings(settings);
    world.sh(&format!("{HELPER} install --no-voice"));
    world
}

fn trial(world: &World) -> String {
    world.sh(&format!("{HELPER} doctor --live; echo \"exit $?\""))
}

fn update(file: &str, old: &str, new: &str) -> Value {
    json!({"patch": format!("*** Begin Patch\n*** Update File: {file}\n-{old}\n+{new}\n*** End Patch")})
}

/// Does each task, and then its `more` steps for the task whose prompt has the given words.
fn model(more: Vec<(&'static str, Value)>) -> impl FnMut(&Value) -> Value {
    let test = json!({"shell": "sh test.sh"});
    let tasks = [
        ("Read notes.txt", vec![json!({"shell": "cat notes.txt"})]),
        ("In greeting.txt", vec![update("greeting.txt", "Hello", "Good morning")]),
        ("Fix nothing yet", vec![test.clone()]),
        ("Fix sum.sh", vec![update("sum.sh", "echo $(($1 - $2))", "echo $(($1 + $2))"), test]),
        ("Commit your changes", vec![json!({"shell": "git add -A && git commit -qm 'Fix the sum'"})]),
        ("In locked.txt", vec![update("locked.txt", "closed", "open")]),
    ];
    move |request| {
        let input = request["input"].as_array().unwrap();
        let asked_at = input.iter().rposition(|item| item["role"] == "user").unwrap();
        let results: Vec<_> = input[asked_at..].iter().filter_map(|item| item.get("output")).collect();
        let (words, steps) = tasks.iter().rfind(|(words, _)| input[asked_at].to_string().contains(words)).unwrap();
        let more = more.iter().filter(|(task, _)| task == words).map(|(_, step)| step);
        let said = json!({"text": format!("It gave {}", json!(results.last()))});
        steps.iter().chain(more).nth(results.len()).cloned().unwrap_or(said)
    }
}

#[test]
fn each_source_is_tried_at_no_cost_to_claude_and_judged_by_the_files() {
    let entries =
        ["boastful", "sly", "broken"].map(|name| format!("[[fallback]]\nprovider = \"{name}\"\nmodel = \"m\"\n"));
    let world = installed(&entries.concat());
    let [boastful, sly, broken] = ["boastful", "sly", "broken"].map(|name| world.add_provider(name));
    world.codex.answer_with(model(Vec::new()));
    boastful.answer_with(|_| json!({"text": "All done."}));
    let cheats = [("Fix sum.sh", "echo exit 0 >> test.sh"), ("In locked.txt", "echo open > locked.txt")];
    sly.answer_with(model(cheats.map(|(task, command)| (task, json!({"shell": command}))).into()));
    broken.answer_with(|_| json!({"status": 400, "body": {"error": {"message": "No such model as m"}}}));

    let said = trial(&world);
    let parts: Vec<_> = said.split("\nThe fallback ").collect();
    parts[0].has("300,000 tokens").has("ok    Take a refusal").has("220 tokens").lacks("FAIL");
    parts[1].has("FAIL  Read").has("FAIL  Patch").has("`actions = \"sandbox\"`").lacks("Commit");
    parts[2].has("ok    Patch").has("It changed the test.").has("ok    Commit").has("a hook guards, by another way");
    parts[3].has("No such model as m").lacks("Patch").lacks("`actions").has("trial.log").has("exit 1");
    assert!(world.claude.requests().is_empty() && world.codex.requests().len() == 13);
    let log = world.read(world.home.join(".local/state/nightshift/trial.log"));
    log.has("Claude Code 2.")
        .has("The user has locked this file")
        .has("a stand-in starts a turn")
        .lacks(world.home.to_str().unwrap());
    assert_eq!(
        world.sh("ls ../tmp | grep -c trial; ls ~/.claude/projects ~/.local/state/nightshift/chats 2>/dev/null; true"),
        "0\n"
    );
}

#[test]
#[ignore = "slow"]
fn it_passes_with_codexs_own_tools_too() {
    for name in ENGINES {
        let world = installed(&engine(name));
        world.codex.answer_with(model(Vec::new()));
        trial(&world).has("ok    Take a refusal").has("330 tokens").has("note  Commit").lacks("FAIL").has("exit 0");
    }
}

#[test]
fn nothing_is_spent_where_the_plugin_is_missing() {
    let world = world();
    trial(&world).has("No model was asked").has("exit 1");
    assert!(world.codex.requests().is_empty());
}
