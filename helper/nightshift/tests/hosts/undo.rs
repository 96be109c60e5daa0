//! `/nightshift diff` and `/nightshift undo`.

use testkit::{Expect, eventually, json};

use crate::{OWN_TOOLS, add, limited, note, running};

#[test]
fn undo_goes_turn_by_turn_and_keeps_what_is_the_users() {
    let world = limited("");
    world.sh(
        "seq 20 > list; echo build > .gitignore; git add .; git commit -qm list; echo s >> README.md; git stash -q",
    );
    world.sh("echo staged > staged; git add staged; sed -i.old 's/^1$/before/' list; rm list.old");
    let git = || world.sh("git ls-files -s; git stash list; git for-each-ref; git count-objects");
    let before = git();
    let mut chat = world.chat();
    chat.say("/nightshift undo").has("No stand-in has changes");
    world.codex.script(json!([
        {"shell": "sed -i.old 's/^10$/codex/' list; rm list.old README.md; echo x > build"}, {"text": "One."},
        add("second.txt", "2"), {"text": "Two."},
    ]));
    chat.say("First");
    chat.say("Second");
    world.sh("echo since >> list");

    let shown = chat.say("/nightshift diff 2").has("3 files").lacks("+codex").text.clone();
    world
        .read(shown.rsplit_once("is in ").unwrap().1.lines().next().unwrap())
        .has("+codex")
        .has("-one")
        .lacks("+before")
        .lacks("+since");
    chat.say("/nightshift undo").has("second.txt");
    assert!(!world.exists("second.txt"));
    chat.say("/nightshift undo").has("README.md, build, list");
    world.read("list").has("before").has("\n10\n").has("since");
    assert!(!world.exists("build") && world.exists("README.md"));
    assert_eq!(git(), before);

    chat.say("Go on");
    world.codex.saw().has("Undid Codex's changes");
}

#[test]
fn an_overlap_is_refused_by_name_and_the_diff_shows_in_a_pane() {
    let world = limited("");
    world.codex.script(json!([{"shell": "echo codex > README.md; touch other"}]));
    let terminal = world.terminal(80, &[]);
    terminal.type_line("Work");
    terminal.wait_for("Codex here.");
    world.write("README.md", "mine\n");
    terminal.type_line("/nightshift undo");
    terminal.wait_for("Nothing was undone");
    assert!(world.exists("other") && world.read("README.md") == "mine\n");
    terminal.type_line("/nightshift diff");
    terminal.wait_for_all(&["1 +codex", "1 -one"]);
}

#[test]
fn a_dry_run_changes_nothing_undo_all_covers_the_shift_and_redo_takes_it_back() {
    let world = limited("");
    world.sh("printf 'a\\r\\n' > crlf; chmod 600 crlf; echo '* text=auto' > .gitattributes; git add . 2>&-; git commit -qm crlf");
    world.codex.script(json!([{"shell": "rm crlf"}, {"text": "One."}, {"shell": "echo new > new"}, {"text": "Two."}]));
    let mut chat = world.chat();
    chat.say("First");
    chat.say("Second");
    chat.say("/nightshift undo all --dry-run").has("Nothing was undone").has("bring back crlf; remove new");
    chat.say("/nightshift undo --dryrun").has("Did you mean `--dry-run`?");
    chat.say("/nightshift diff all").has("2 requests").has("2 files");
    assert!(world.exists("new"));

    chat.say("/nightshift undo all").has("crlf, new");
    assert_eq!((world.read("crlf"), world.exists("new")), ("a\r\n".into(), false));
    world.sh("ls -l crlf").has("-rw-------");
    chat.say("/nightshift redo").has("crlf, new");
    assert_eq!((world.exists("crlf"), world.read("new")), (false, "new\n".into()));
    chat.say("/nightshift redo").has("no undo");
}

#[test]
fn a_file_that_was_moved_in_from_elsewhere_is_removed_only_on_the_users_word_and_even_then_saved() {
    let world = limited("");
    world.sh("mkdir node_modules; echo only > node_modules/notes; sleep 0.1");
    world.codex.script(json!([{"shell": "mv node_modules/notes notes"}]));
    let mut chat = world.chat();
    chat.say("Move it");
    chat.say("/nightshift undo").has("Nothing was undone").has("no other copy: notes").has("undo confirm");
    chat.say("/nightshift undo confirm").has("Undid");
    chat.say("/nightshift redo");
    assert_eq!(world.read("notes"), "only\n");
}

#[test]
fn after_a_crash_the_users_later_work_is_not_undone_and_the_note_outlasts_a_compaction() {
    for settings in ["", OWN_TOOLS] {
        let world = limited(settings);
        world.codex.script(json!([{"text": "Starting.", "shell": "echo x > by-codex"}, {"shell": "sleep 987"}]));
        let mut chat = world.chat();
        chat.send("Work");
        eventually("the command", 60, || !running(&world, "sleep 987").is_empty());
        eventually("the chat to be saved", 10, || {
            !world.sh("grep -rl Starting. ~/.claude/projects || true").is_empty()
        });
        let session = chat.session();
        let all = world.processes();
        for process in &all {
            world.freeze(process.pid);
        }
        for process in &all {
            world.kill(process.pid);
        }
        world.sh("sleep 3; echo mine > later; echo more >> README.md");

        let mut chat = world.chat_with(&["--resume", &session]);
        chat.say("/nightshift undo").has("Nothing was undone").has("remove by-codex").has("README.md, later");
        chat.say("/compact");
        world.claude.restore();
        chat.say("/nightshift claude");
        chat.say("Back");
        note(&world).has("\"by-codex\" (added)").has("or by someone else:\n- \"README.md\"");
        chat.say("/nightshift undo confirm").has("Undid");
        assert_eq!(world.sh("git status --porcelain"), " M README.md\n?? later\n");
    }
}

#[test]
fn what_the_user_edits_while_codex_thinks_is_left_alone() {
    let world = limited("");
    world.codex.script(json!([{"shell": "touch by-codex"}, {"text": "Thinking it over", "delay": 1.5}]));
    let mut chat = world.chat();
    chat.send("Work");
    chat.wait_for("\"it \"");
    world.write("mine", "x");
    chat.answer();
    chat.say("/nightshift undo").has("Undid").lacks("mine");
    assert_eq!(world.sh("git status --porcelain"), "?? mine\n");
}

#[test]
fn the_note_sums_up_a_crowded_folder_keeps_a_failure_and_names_a_command_that_was_left_running() {
    let world = limited(OWN_TOOLS);
    let js = "await tools.exec_command({cmd: 'exit 3'}); for (let n = 0; n < 45; n++) await tools.exec_command({cmd: `: ${n}`, login: false})";
    world.codex.script(json!([
        {"shell": "mkdir pages; cd pages; seq 3000 | xargs touch; touch ../app.js"},
        {"js": js},
        {"js": "await tools.exec_command({cmd: 'sleep 987', yield_time_ms: 300})"},
    ]));
    let mut chat = world.chat();
    chat.say("Work");
    eventually("the command to end", 10, || running(&world, "sleep 987").is_empty());
    chat.say("/nightshift notes")
        .has("\"app.js\" (added)")
        .has("(3000 files)")
        .has("exit 3")
        .has("stopped at the end of the turn");
}

#[test]
fn a_rewind_over_codexs_changes_offers_the_undo() {
    let world = limited("");
    world.codex.script(json!([{"text": "First."}, {"shell": "touch by-codex"}, {"text": "Second."}]));
    let terminal = world.terminal(120, &[]);
    for (prompt, answer) in [("One", "First."), ("Two", "Second.")] {
        terminal.type_line(prompt);
        terminal.wait_for(answer);
        terminal.wait_until_gone("esc to interrupt");
    }
    std::thread::sleep(std::time::Duration::from_secs(1));
    crate::rewind(&terminal, "Restore conversation");
    terminal.wait_for("changes are still in the files: by-codex");
}
