//! Reviews and background jobs in the chat, while Claude is at its limit.

use testkit::{Chat, Expect, Value, eventually, json};

use crate::{add, limited, running, world};

fn finding(problem: &str) -> Value {
    let findings = json!([{"file": "README.md", "line": 1, "severity": "high", "problem": problem}]);
    json!({"text": json!({"summary": "Not yet.", "findings": findings}).to_string()})
}

fn start(chat: &mut Chat, task: &str) -> String {
    let said = chat.say(&format!("/codex --background {task}")).has("has started").text.clone();
    said.split_once("Job ").unwrap().1[..8].to_owned()
}

#[test]
fn a_review_has_the_right_diff_and_claude_reads_its_findings() {
    let world = limited("");
    world.write(".claude/settings.json", json!({"permissions": {"deny": ["Read(./secret)"]}}).to_string());
    world.sh(
        "git add . && git commit -qm rules && git checkout -qb work && echo OTTER > a && git add a && git commit -qm a",
    );
    let mut chat = world.chat();
    chat.say("/nightshift review").has("nothing to review");
    world.sh("echo BADGER > README.md; echo STOAT > new; echo WALRUS > secret");
    let status = world.sh("git status --porcelain");

    world.codex.script(json!([{"shell": "touch made"}, finding("The badger is loose.")]));
    chat.say("/nightshift review mind the locks").has("README.md:1 (high) The badger is loose.");
    world
        .codex
        .saw()
        .has("+BADGER")
        .has("+STOAT")
        .has("mind the locks")
        .lacks("+OTTER")
        .lacks("WALRUS")
        .lacks("Challenge");
    assert_eq!(world.codex.requests()[0]["text"]["format"]["schema"]["required"], json!(["findings", "summary"]));
    chat.say("/nightshift review --base main --adversarial").has("Codex here.");
    world.codex.saw().has("+OTTER").has("+BADGER").has("Challenge the change");
    chat.say("/nightshift review --commit HEAD");
    world.codex.saw().has("+OTTER").lacks("+BADGER");
    chat.say("/nightshift review --base nowhere").has("no branch or commit \"nowhere\"");
    assert_eq!(world.sh("git status --porcelain"), status);
    assert!(world.claude.requests().is_empty());

    world.claude.restore();
    chat.say("Fix that");
    world.claude.saw().has("The badger is loose.");
}

#[test]
fn a_background_job_writes_in_a_worktree_and_comes_back_as_a_patch() {
    let world = limited("");
    world.write(".claude/settings.json", json!({"permissions": {"deny": ["Read(./secret)"]}}).to_string());
    world.sh("echo uncommitted >> README.md; echo WALRUS > secret");
    let terminal = world.terminal(120, &[]);
    terminal.type_line("About OTTER");
    terminal.wait_for("Codex here.");
    let project = world.project.display();
    let shell =
        format!("echo job >> README.md; printf '\\0\\1' > blob; touch {project}/beside; cat secret {project}/secret");
    world.codex.script(json!([{"shell": shell}, {"text": "The job is done."}]));
    terminal.type_line("/codex --background Extend the readme");
    let screen = terminal.wait_for(" has started");
    let id = screen.split_once(" has started").unwrap().0.rsplit(' ').next().unwrap();
    terminal.wait_for("completed: Extend the readme");
    world.codex.saw().has("OTTER").lacks("WALRUS");
    assert_eq!(
        world.sh("ls; git worktree list | wc -l | tr -d ' '; cat README.md"),
        "README.md\nsecret\n1\none\nuncommitted\n"
    );

    terminal.type_line(&format!("/nightshift result {id}"));
    terminal.wait_for_all(&["3 +job", "The job is done."]).lacks("+uncommitted");
    terminal.keys(&["Escape"]);
    terminal.type_line(&format!("/nightshift apply {id}"));
    terminal.wait_for("Applied job");
    assert_eq!((world.read("README.md"), world.read("blob")), ("one\nuncommitted\njob\n".into(), "\0\u{1}".into()));
    terminal.type_line("/nightshift jobs");
    terminal.wait_for("2 files applied");
}

#[test]
fn a_job_is_cancelled_from_any_chat_and_one_whose_chat_died_is_interrupted() {
    let world = limited("");
    let mut first = world.chat();
    let mut second = world.chat();
    let mut stuck = |task: &str| {
        world.codex.drop_script();
        world.codex.script(json!([add("half.txt", "x"), {"text": "Half done.", "shell": "sleep 987"}, {"wait": 600}]));
        let id = start(&mut first, task);
        eventually("the command", 30, || !running(&world, "sleep 987").is_empty());
        id
    };
    let id = stuck("One");
    second.say("/nightshift jobs").has(format!("{id}  running"));
    second.say(&format!("/nightshift cancel {id}")).has("cancelled");
    assert!(running(&world, "sleep 987").is_empty());

    let id = stuck("Two");
    first.wait_for("ui_toast");
    world.kill(first.pid());
    eventually("the command's end", 5, || running(&world, "sleep 987").is_empty());
    second.say("/nightshift jobs").has(format!("{id}  interrupted")).lacks("running");
    second.say(&format!("/nightshift result {id}")).has("Half done.").has("half.txt");
    second.say("/nightshift result nope").has("no job `nope`");
    assert_eq!(world.sh("git worktree list").lines().count(), 1);
}

#[test]
fn a_jobs_patch_cannot_plant_host_files_or_overwrite_newer_edits() {
    let world = limited("");
    let mut chat = world.chat();
    for (shell, refusal) in [
        ("echo {} > .mcp.json; touch other", "protected"),
        ("echo job > README.md; touch other", "conflicts with your files"),
    ] {
        world.codex.script(json!([{"shell": shell}]));
        let id = start(&mut chat, "Work");
        chat.wait_for(&format!("Job {id} completed"));
        world.write("README.md", refusal);
        chat.say(&format!("/nightshift apply {id}")).has(refusal);
        assert_eq!(world.sh("git status --porcelain"), " M README.md\n");
    }
}

#[test]
fn the_gate_is_off_by_default_and_sends_findings_back_twice_at_most() {
    let world = world();
    let writes = |word: &str| json!([{"tool": ["Write", {"file_path": world.project.join(word), "content": word}]}, {"text": format!("Wrote {word}.")}]);
    let mut chat = world.chat();
    world.claude.script(writes("ungated"));
    chat.say("Write");
    chat.say("/nightshift gate on");
    chat.say("Change nothing");
    for word in &["first", "second", "third"] {
        world.claude.script(writes(word));
    }
    world.codex.script(json!([finding("Problem one."), finding("Problem two."), finding("Problem three.")]));
    chat.say("Write");
    chat.wait_for("Wrote third.");
    std::thread::sleep(std::time::Duration::from_secs(3));
    world.claude.saw().has("README.md:1 (high) Problem one.").has("Problem two.");
    assert_eq!(world.codex.requests().len(), 2);
    world.codex.saw().has("+first").has("+second").lacks("ungated");
}

#[test]
fn a_job_shows_its_progress_is_steered_and_is_continued_after_a_limit_and_after_its_end() {
    let world = limited("");
    let mut chat = world.chat();
    world.codex.script(
        json!([{"text": "Begun.", "shell": "echo 1 > one; sleep 987"}, {"shell": "cat one > two"}, {"limit": 2}]),
    );
    let id = start(&mut chat, "Count the OTTERS");
    eventually("the command", 60, || !running(&world, "sleep 987").is_empty());
    eventually("the progress", 20, || {
        chat.say("/nightshift jobs").text.contains("(action 1: echo 1 > one; sleep 987)")
    });
    chat.say(&format!("/nightshift continue {id} Mind the BADGER")).has("has been told");
    chat.wait_for(&format!("Job {id} failed"));
    world.codex.saw().has("OTTERS").has("Begun.").has("BADGER");
    assert!(running(&world, "sleep 987").is_empty());

    // The limit resets.
    std::thread::sleep(std::time::Duration::from_secs(3));
    world.codex.script(json!([{"shell": "cat one two > three"}, {"text": "Counted."}]));
    chat.say(&format!("/nightshift continue {id}")).has("goes on");
    chat.wait_for(&format!("Job {id} completed"));
    world.codex.saw().has("OTTERS").has("BADGER");
    chat.say(&format!("/nightshift apply {id}")).has("one, three, two");
    assert_eq!(world.read("three"), "1\n1\n");

    world.codex.script(json!([{"shell": "mv three four; git init -q nested"}]));
    chat.say(&format!("/nightshift continue {id} Rename it"));
    eventually("the end", 60, || chat.say("/nightshift jobs").text.contains("completed"));
    chat.say(&format!("/nightshift apply {id}")).has("four, three").has("nested/.git. See ").has("leftovers");
}

#[test]
fn a_model_and_an_effort_hold_for_one_call_and_a_review_has_the_review_model() {
    let world = world();
    world.configure_codex("review_model = \"gpt-5.5\"");
    world.write("README.md", "BADGER\n");
    let mut chat = world.chat();
    let asked = || {
        world.codex.requests().pop().map(|body| (body["model"].clone(), body["reasoning"]["effort"].clone())).unwrap()
    };
    chat.ask_codex("Hello");
    let usual = asked();
    chat.ask_codex("--model GPT-5.5 --effort high Hello again");
    assert_eq!((asked(), &*crate::prompt(&world)), ((json!("gpt-5.5"), json!("high")), "Hello again"));
    chat.ask_codex("Once more");
    assert_eq!(asked(), usual);
    chat.say("/codex --model gpt-9 Hello").has("no model `gpt-9`");

    chat.say(&format!("/nightshift review --model {} --effort high", usual.0.as_str().unwrap()));
    assert_eq!(asked(), (usual.0, json!("high")));
    world.claude.script(json!([{"tool": ["mcp__nightshift__codex", {"review": true, "brief": "Mind the locks"}]}]));
    world.codex.script(json!([{"shell": "touch made"}, finding("The badger is loose.")]));
    chat.say("Get a review");
    world.claude.saw().has("The badger is loose.");
    world.codex.saw().has("+BADGER").has("Mind the locks");
    assert!(asked().0 == "gpt-5.5" && !world.exists("made"));
}
