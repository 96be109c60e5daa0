//! `nightshift mcp`, driven by the official MCP SDK against real Codex.

use testkit::{Expect, Login, McpClient, Options, Value, World, eventually, json};

use crate::{HELPER, oldest, running, world, world_with};

pub(crate) fn serve(world: &World) -> McpClient {
    world.sh("mkdir -p ../plain");
    let workspaces = json!([
        {"id": "app", "root": world.project, "allow_write": true},
        {"id": "locked", "root": world.project},
        {"id": "plain", "root": world.root.join("plain"), "allow_write": true},
        {"id": "inner", "root": world.project.join("sub"), "allow_write": true},
    ]);
    world.write("../workspaces.json", format!("\u{feff}{workspaces:#}").replace('\n', "\r\n"));
    McpClient::start(world, &[HELPER, "mcp", world.root.join("workspaces.json").to_str().unwrap()])
}

pub(crate) fn run(client: &mut McpClient, workspace: &str) -> Value {
    client.json("run_task", json!({"workspace_id": workspace, "instruction": "About $(OTTER)"}))
}

pub(crate) fn result(client: &mut McpClient, task: &Value) -> Value {
    let task = json!({"task_id": task["task_id"]});
    eventually("the task's end", 60, || client.json("task_result", task.clone())["ready"] != false);
    client.json("task_result", task)
}

/// Has Codex answer a change request with `answer`, and returns the arguments that would apply it.
fn propose(world: &World, client: &mut McpClient, answer: &str) -> Value {
    world.codex.script(json!([{"text": "Let me look.", "shell": "true"}, {"text": answer}]));
    let task = client.json("generate_controlled_patch", json!({"workspace_id": "app", "change_request": "Change it"}));
    assert_eq!(task["base_head"], world.sh("git rev-parse HEAD").trim());
    assert_eq!(result(client, &task)["state"], "completed");
    json!({"patch_task_id": task["task_id"], "confirmation": "APPLY"})
}

fn edit(path: &str, hunk: &str) -> String {
    format!("diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n{hunk}\n")
}

#[test]
fn a_task_runs_read_only_and_apart_from_the_users_set_up_and_its_result_survives_a_restart() {
    for mut world in [world(), oldest()] {
        world.env.insert("DEPLOY_PHRASE".into(), "WALRUS".into());
        let server = |name: &str| {
            format!("[mcp_servers.{name}]\ncommand = \"touch\"\nargs = [{:?}]\n", world.root.join("started"))
        };
        let trust = format!("[projects.{:?}]\ntrust_level = \"trusted\"\n", world.project);
        let config =
            format!("{}sandbox_mode = \"danger-full-access\"\n{}{trust}", world.codex_config(), server("mine"));
        world.write(world.home.join(".codex/config.toml"), &config);
        world.write(".codex/config.toml", server("theirs"));
        let site = testkit::Site::start("");
        let mut client = serve(&world);
        assert_eq!(client.tools().len(), 7);
        assert_eq!(
            client.json("list_workspaces", json!({}))["workspaces"][1],
            json!({"workspace_id": "locked", "allow_write": false})
        );

        let shell = format!(
            "touch made; env; node -e 'fetch(\"{}\").catch(() => console.log(\"no\", \"network\"))'",
            site.url()
        );
        world.codex.script(json!([{"text": "One.", "shell": shell}, {"text": "Two."}]));
        let task = run(&mut client, "app");
        let done = json!({"task_id": task["task_id"], "state": "completed", "output": "One.\nTwo."});
        assert_eq!(result(&mut client, &task), done);
        world.codex.saw().has("About $(OTTER)").has("no network").lacks("WALRUS");
        assert!(!world.exists("made") && !world.exists("../started") && !world.home.join(".codex/sessions").exists());
        assert_eq!(world.codex_config(), config);

        let outside_git = run(&mut client, "plain");
        assert_eq!(result(&mut client, &outside_git)["output"], "Codex here.");
        drop(client);
        assert_eq!(result(&mut serve(&world), &task), done);
    }
}

#[test]
fn failures_have_the_bridges_codes() {
    let world = world();
    let mut client = serve(&world);
    let mut error = |workspace: &str| {
        let task = run(&mut client, workspace);
        result(&mut client, &task)["error"].take()
    };
    let unknown = json!({"code": "UNKNOWN_WORKSPACE", "message": "The requested workspace is not registered.", "retryable": false});
    assert_eq!(error(world.project.to_str().unwrap()), unknown);
    world.settings("retry_timeout = 0");
    world.codex.script(json!([{"status": 400}, {}, {}]));
    assert_eq!(error("app")["code"], "CODEX_EXECUTION_FAILED");
    assert_eq!(error("app")["code"], "CODEX_PROTOCOL_ERROR");
    world.sign_out();
    error("app").to_string().has("CODEX_EXECUTION_FAILED").has("codex login");
    world.settings("codex = \"/nowhere\"");
    assert_eq!(error("app")["code"], "CODEX_UNAVAILABLE");
    for id in ["00000000-0000-4000-8000-000000000000", "../../x"] {
        assert_eq!(client.call("task_status", json!({"task_id": id})), Err(r#"{"error":"UNKNOWN_TASK"}"#.into()));
    }

    for bad in [
        r#"[{"id": "a", "root": "here"}]"#,
        r#"[{"id": "a", "root": "/a/../b"}]"#,
        r#"[{"id": "a", "root": "/a", "write": true}]"#,
        "{",
    ] {
        world.write("../bad.json", bad);
        world.sh(&format!("{HELPER} mcp ../bad.json 2>&1; test $? = 1")).has("bad.json");
    }
}

#[test]
fn a_provider_gets_its_headers_and_the_caller_none_of_its_error() {
    let mut world = world_with(Options { login: Login::Provider, ..Options::default() });
    // The scripted server records this header.
    let secrets = r#"name = "mock", env_key = "PASS", env_http_headers = { chatgpt-account-id = "TEAM" }"#;
    world.write(world.home.join(".codex/config.toml"), world.codex_config().replace(r#"name = "mock""#, secrets));
    world.env.extend([("PASS".into(), "walrus".into()), ("TEAM".into(), "badger".into())]);
    let mut client = serve(&world);
    world.codex.script(json!([{"shell": "env"}, {"text": "Done."}]));
    let task = run(&mut client, "app");
    assert_eq!(result(&mut client, &task)["output"], "Done.");
    assert_eq!(world.codex.last_account(), "badger");
    world.codex.saw().has("HOME=").lacks("walrus").lacks("badger");

    world.settings("retry_timeout = 0");
    for words in ["Bad key", "Quota exceeded for", "Connection failed for"] {
        world.codex.script(json!([{"status": 400, "body": {"error": {"message": format!("{words} walrus")}}}]));
        let task = run(&mut client, "app");
        let failed = result(&mut client, &task).to_string();
        failed.has("CODEX_EXECUTION_FAILED").has("Nightshift's log").lacks("walrus").lacks(words);
    }
}

#[test]
fn the_schemas_state_the_limits_that_are_enforced() {
    let world = world();
    let mut client = serve(&world);
    let tools = client.tools();
    let schema = |tool: &str, argument: &str| {
        tools.iter().find(|known| known["name"] == tool).unwrap()["inputSchema"]["properties"][argument].clone()
    };
    assert_eq!(schema("apply_controlled_patch", "confirmation")["const"], "APPLY");
    assert_eq!(schema("task_result", "task_id")["format"], "uuid");
    for (tool, text) in [("run_task", "instruction"), ("generate_controlled_patch", "change_request")] {
        assert_eq!([&schema(tool, "workspace_id")["minLength"], &schema(tool, text)["minLength"]], [1, 1]);
        let too_long = "x".repeat(usize::try_from(schema(tool, text)["maxLength"].as_u64().unwrap()).unwrap() + 1);
        for (workspace, words, refusal) in
            [("", "x", "workspace_id is empty"), ("app", "", "is empty"), ("app", &too_long, "Shorten it")]
        {
            client.call(tool, json!({"workspace_id": workspace, text: words})).unwrap_err().has(refusal);
        }
    }
    assert!(world.codex.requests().is_empty());
}

#[test]
fn tasks_queue_are_cancelled_time_out_and_are_interrupted_with_their_server() {
    let world = world();
    world.settings("jobs = 1");
    let mut client = serve(&world);
    let stuck = || {
        world.codex.script(json!([{"text": "So far.", "shell": "sleep 987"}, {"wait": 600}]));
    };
    let is_sleeping = || !running(&world, "sleep 987").is_empty();
    stuck();
    let first = run(&mut client, "app");
    eventually("the command", 30, is_sleeping);
    assert!(world.processes().iter().all(|process| !process.command.contains("OTTER")));
    let second = run(&mut client, "app");
    assert_eq!(
        [&first, &second].map(|task| client.json("task_status", task.clone())["state"].take()),
        ["running", "queued"]
    );
    for task in [second, first] {
        assert_eq!(client.json("cancel_task", task)["reason"], "cancelled");
    }
    assert!(!is_sleeping());

    world.codex.drop_script();
    stuck();
    let third = run(&mut client, "app");
    eventually("the command", 30, is_sleeping);
    world.kill(
        running(&world, "workspaces.json").iter().find(|process| process.command.starts_with(HELPER)).unwrap().pid,
    );
    eventually("the command's end", 5, || !is_sleeping());
    world.settings("job_timeout = 2");
    let mut client = serve(&world);
    let orphan = result(&mut client, &third);
    assert_eq!((&orphan["reason"], &orphan["partial_output"]), (&json!("interrupted"), &json!("So far.")));

    let fourth = run(&mut client, "app");
    assert_eq!(result(&mut client, &fourth)["reason"], "timed_out");
}

#[test]
fn a_patch_applies_once_to_awkward_files_and_stages_nothing() {
    let world = world();
    let files = [("my notes.txt", "a\n"), ("été.txt", "a\n"), ("dos.txt", "x\r\na\r\n"), ("doc.md", "```\na\n```\n")];
    for (path, text) in &files {
        world.write(path, text);
    }
    world.sh("git add . && git commit -qm more && touch untracked");
    let mut client = serve(&world);
    let patch = [
        edit("my notes.txt", "-a\n+b"),
        edit("été.txt", "-a\n+b"),
        edit("dos.txt", " x\n-a\n+b"),
        edit("doc.md", " ```\n-a\n+b\n ```"),
    ]
    .concat();
    let apply = propose(&world, &mut client, &format!("Here it is:\n\n```diff\n{patch}```\n\n- all four change"));
    for word in ["apply", "APPLY ", ""] {
        client
            .call("apply_controlled_patch", json!({"patch_task_id": apply["patch_task_id"], "confirmation": word}))
            .unwrap_err()
            .has("exactly APPLY");
    }

    let mut other = serve(&world);
    let calls = vec![("apply_controlled_patch", apply.clone()); 2];
    let outcomes = std::thread::scope(|scope| {
        [scope.spawn(|| other.race(&calls)), scope.spawn(|| client.race(&calls))].map(|race| race.join().unwrap())
    });
    let applied: Vec<Value> =
        outcomes.concat().iter().flatten().map(|text| serde_json::from_str(text).unwrap()).collect();
    let paths = ["doc.md", "dos.txt", "my notes.txt", "été.txt"];
    assert_eq!(applied, [json!({"patch_task_id": apply["patch_task_id"], "applied": true, "changed_paths": paths})]);
    for (path, text) in &files {
        assert_eq!(world.read(path), text.replace('a', "b"));
    }
    assert_eq!(world.sh("git diff --cached; git rev-list --count HEAD"), "2\n");

    world.sh("git checkout -q .");
    client.call("apply_controlled_patch", apply).unwrap_err().has("already");
}

#[test]
fn a_patch_needs_write_access_the_top_level_a_clean_tree_and_the_same_head() {
    let world = world();
    world.write("sub/a", "");
    let mut client = serve(&world);
    for (workspace, refusal) in
        [("locked", "allow_write"), ("plain", "not in a Git"), ("inner", "top level"), ("none", "not registered")]
    {
        client
            .call("generate_controlled_patch", json!({"workspace_id": workspace, "change_request": "x"}))
            .unwrap_err()
            .has(refusal);
    }
    let apply = propose(&world, &mut client, edit("README.md", "-one\n+two").trim_end());
    for (change, refusal) in [("git add sub", "uncommitted changes"), ("git commit -qm sub", "HEAD has moved")] {
        world.sh(change);
        client.call("apply_controlled_patch", apply.clone()).unwrap_err().has(refusal);
    }
    world.sh("git reset -q HEAD^");
    client.json("apply_controlled_patch", apply);
    assert_eq!(world.read("README.md"), "two\n");
}

#[test]
fn only_existing_tracked_regular_text_files_are_patched() {
    let world = world();
    world.write("../outside/a", "one\n");
    world.sh(r"mkdir dir; echo one | tee other dir/a untracked; ln -s README.md link; printf 'one\n\0' > binary");
    world.sh("git add other dir link binary && git commit -qm more");
    // Git has been told not to look at a folder that is now a link out of the tree.
    world.sh("git update-index --assume-unchanged dir/a && rm -r dir && ln -s ../outside dir");
    let mut client = serve(&world);
    let good = edit("README.md", "-one\n+two");
    let change = "-one\n+two";
    let tree = || world.sh("git status --porcelain; cat README.md other untracked ../outside/a");
    let before = tree();
    for bad in [
        "--- /dev/null\n+++ b/extra.txt\n@@ -0,0 +1 @@\n+x\n".to_owned(),
        "diff --git a/new b/new\nnew file mode 100644\n--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x\n".into(),
        "diff --git a/other b/other\ndeleted file mode 100644\n--- a/other\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n"
            .into(),
        "diff --git a/other b/other\nold mode 100644\nnew mode 100755\n".into(),
        edit("other", change).replace("a/other", "a/untracked"),
        edit("untracked", change),
        edit("link", "-README.md\n\\ No newline at end of file\n+other\n\\ No newline at end of file"),
        edit("binary", change),
        edit("dir/a", change),
        edit("../outside/a", change),
        edit("other", "-not there\n+two"),
        edit("README.md", "-two\n+three"),
    ] {
        let apply = propose(&world, &mut client, &format!("{good}{bad}"));
        assert!(client.call("apply_controlled_patch", apply).is_err(), "{bad}");
        assert_eq!(tree(), before, "{bad}");
    }
}
