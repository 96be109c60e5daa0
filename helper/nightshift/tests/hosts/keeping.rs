//! What cannot be put back cannot be destroyed.

use testkit::{Expect, Options, World, json};

use crate::{AUTO, OWN_TOOLS, add, call, limited, note, results, run_all, run_well, world_with};

/// It takes no room, and is past the budget.
const HUGE: &str = "mkdir -p data; echo head > data/dump; dd if=/dev/null of=data/dump bs=1 seek=3000000000 2>&1";

fn fingerprint(world: &World) -> String {
    world.sh("find . ../more -type f ! -path './.git/*' ! -path '*/node_modules/*' -exec cksum {} + | sort")
}

#[test]
fn whatever_git_does_not_have_comes_back_however_it_was_written() {
    let world = limited("");
    world.sh(r#"printf '.env*\ndata\ndev.db\nnode_modules\nbig\n' > .gitignore; git add .; git commit -qm ignore
        mkdir -p data ../more node_modules/lib; echo a > data/a.csv; echo b > ../more/b; echo x > node_modules/lib/index.js
        echo PORT=1 | tee .env .env.local .env.test; head -c 70000000 /dev/zero > big
        git init -q nested; git -C nested -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m only-here
        python3 -c "import sqlite3; sqlite3.connect('dev.db').execute('create table users (name)')""#);
    let start = fingerprint(&world);
    let local = world.project.join(".env.local");
    world.codex.script(json!([
        {"shell": "rm .env.test ../more/b"},
        call("Read", json!({"file_path": local})),
        call("Write", json!({"file_path": local, "content": "PORT=2\n"})),
        {"shell": "python3 -c \"import sqlite3; sqlite3.connect('dev.db').execute('drop table users')\""},
        {"shell": "rm -r nested"},
        {"shell": "git clean -fdxq -e node_modules .env data big; touch node_modules/lib/built.js && node -e 1"},
        {"shell": "sed -i.old s/x/y/ node_modules/lib/index.js"},
    ]));
    let mut chat = world.chat_with(&["--add-dir", "../more"]);
    let calls = chat.say("Tidy up").calls();
    assert!(calls.iter().all(|(_, _, failed)| !failed), "{calls:?}");
    assert_eq!(world.sh("ls"), "README.md\ndev.db\nnode_modules\n");
    chat.say("/nightshift report").has("changed 8 files").has("node_modules/lib/index.js (edited until");
    chat.say("/nightshift undo")
        .has("Undid")
        .has("nested/.git")
        .has("These edits stay")
        .has("node_modules/lib/index.js");
    assert_eq!(fingerprint(&world), start);
    world.sh("git -C nested log").has("only-here");
}

#[test]
fn a_denied_file_comes_back_too_and_is_shown_to_nobody() {
    let world = limited("");
    world.claude_settings(json!({"permissions": {"deny": ["Read(*.pem)"], "allow": ["Bash(sh tidy.sh)"]}}));
    world.write("keys/a.pem", "NARWHAL");
    world.write("tidy.sh", "rm -r keys");
    world.codex.script(json!([{"shell": "sh tidy.sh"}]));
    let mut chat = world.chat();
    chat.say("Tidy up");
    chat.say("/nightshift diff").has("under a deny rule or a repository's own: keys/a.pem");
    chat.say("/nightshift undo").has("Undid");
    assert_eq!(world.read("keys/a.pem"), "NARWHAL");
    world.sh("cat ~/.local/state/nightshift/chats/*/changes.diff").lacks("NARWHAL");
}

#[test]
fn past_the_budget_a_file_is_read_only_or_asked_about_and_the_model_reads_why() {
    let bypass = &["--permission-mode", "bypassPermissions"][..];
    for flags in [&[][..], AUTO, bypass] {
        let mut world = limited("");
        world.env.insert("IS_SANDBOX".into(), "1".into());
        world.sh(HUGE);
        world.claude_settings(json!({"permissions": {"allow": ["Bash(sh ./allowed.sh)"]}}));
        world.write("allowed.sh", "echo ran > ~/outside; git commit -qm free --allow-empty; rm data/dump");
        world.codex.script(json!([
            {"shell": "node -e 'fs.writeFileSync(\"data/dump\", \"\")'"},
            {"shell": "sh ./allowed.sh"},
            {"shell": "rm -r data"},
            call("Write", json!({"file_path": world.project.join("data/dump"), "content": ""})),
            {"shell": "echo fine > data/new"},
        ]));
        let mut chat = world.chat_with(flags);
        chat.say("Work").has("Codex here.");
        let said = results(&world.codex);
        for result in &said[..3] {
            result.has("No copy is kept of data/dump");
        }
        assert_eq!(world.sh("head -c 5 data/dump; cat data/new ~/outside"), "head\nfine\nran\n", "{flags:?} {said:?}");
        world.sh("git log --oneline").has("free");
    }
}

#[test]
fn with_its_own_tools_too() {
    let world = limited(OWN_TOOLS);
    world.sh(&format!("{HUGE}; echo .env > .gitignore; echo PORT=1 > .env"));
    world.codex.script(json!([{"shell": "rm .env data/dump"}]));
    let mut chat = world.chat();
    chat.say("Work");
    world.codex.saw().has("No copy is kept of data/dump");
    chat.say("/nightshift undo").has("Undid").has(".env");
    assert_eq!(world.sh("cat .env; head -c 5 data/dump"), "PORT=1\nhead\n");
}

#[test]
fn in_the_home_folder_nothing_is_written_unasked() {
    for flags in [&[][..], AUTO] {
        let world = world_with(Options { project: "home".into(), git: false, ..Options::default() });
        world.claude.exhaust(3_600, "five_hour");
        world.codex.script(json!([
            {"shell": "node -p 'fs.readFileSync(\"README.md\") + \"read\"'"},
            {"shell": "rm README.md"},
            {"shell": "node -e 'fs.rmSync(\"README.md\")'"},
            add("new.txt", "x"),
        ]));
        world.chat_with(flags).say("Work").has("Codex here.");
        let said = results(&world.codex);
        said[0].has("one\nread");
        for result in &said[1..] {
            result.has("too wide to keep");
        }
        assert!(world.exists("README.md") && !world.exists("new.txt"));
    }
}

#[test]
fn a_project_with_no_git_gets_diff_undo_and_a_report() {
    let world = world_with(Options { git: false, ..Options::default() });
    world.codex.script(json!([add("a.txt", "a"), {"shell": "node -e 'fs.rmSync(\"README.md\")'"}]));
    let mut chat = world.chat();
    chat.ask_codex("Work");
    chat.say("/nightshift report").has("changed 2 files").has("README.md (deleted");
    let shown = chat.say("/nightshift diff").text;
    world.read(shown.rsplit_once("is in ").unwrap().1.trim()).has("-one").has("+a");
    chat.say("Back");
    note(&world).has("\"README.md\" (deleted)");
    chat.say("/nightshift undo").has("Undid");
    assert_eq!(world.sh("ls; cat README.md"), "README.md\none\n");
}

#[test]
#[ignore = "slow"]
fn jjs_everyday_commands_work_and_its_history_comes_back() {
    for (is_colocated, start) in [(true, "jj git init --colocate"), (false, "jj git init --no-colocate")] {
        let mut world = world_with(Options { git: is_colocated, ..Options::default() });
        world.claude.exhaust(3_600, "five_hour");
        world.settings("commits = true");
        let path = format!("{}:{}", testkit::hosts::conda("jujutsu=0.40.0").display(), world.env["PATH"]);
        world.env.extend(
            [("PATH", &*path), ("JJ_USER", "T"), ("JJ_EMAIL", "t@example.com")].map(|(a, b)| (a.into(), b.into())),
        );
        world.sh(&format!("{start}; echo mine > mine; jj commit -m 'Only in jj'; jj config set --repo ui.color never"));
        let mut chat = world.chat_with(AUTO);
        let commands = ["echo new > new", "jj st", "jj diff --git | head", "jj describe -m Night && jj new", "jj log"];
        run_well(&world, &mut chat, &commands).has("A new").has("+new").has("Night").has("Only in jj");

        run_all(&world, &mut chat, &["node -e 'child_process.spawnSync(`rm`, [`-rf`, `.jj`])'"]);
        world.sh("! test -e .jj/working_copy");
        chat.say("/nightshift undo").has("Undid").has(".jj");
        world.sh("jj log").has("Night").has("Only in jj");
        chat.say("/nightshift undo").has("Undid").has("new");
        world.sh("jj st; jj log").has("Only in jj");
        assert!(!world.exists("new") && world.exists("mine"));
    }
}

#[test]
#[ignore = "slow"]
fn a_jobs_python_imports_the_jobs_source_under_either_kind_of_editable_install() {
    let world = limited("");
    world.sh("mkdir -p src/plain flat; echo 'N = 1' | tee src/plain/__init__.py flat/__init__.py
        printf '.venv\n__pycache__\n' > .gitignore; git add .; git commit -qm code; python3 -m venv --without-pip .venv");
    let packages = world.sh("echo .venv/lib/*/site-packages").trim().to_owned();
    let project = world.project.display();
    world.write(format!("{packages}/__editable__.plain-1.pth"), format!("{project}/src\n"));
    world.write(format!("{packages}/__editable__.named-1.pth"), "import __editable___named_1_finder\n");
    world.write(
        format!("{packages}/__editable___named_1_finder.py"),
        format!(
            "import sys, importlib.util as u
MAPPING: dict[str, str] = {{'named': '{project}/flat'}}
class Finder:
    def find_spec(name, path=None, target=None):
        return name in MAPPING and u.spec_from_file_location(name, MAPPING[name] + '/__init__.py') or None
sys.meta_path.append(Finder)
"
        ),
    );
    let test = ".venv/bin/python -c 'import plain, named; print(plain.N, named.N)'";
    assert_eq!(world.sh(test), "1 1\n");
    let work = format!("echo 'N = 22' | tee src/plain/__init__.py flat/__init__.py; {test} > result");
    world.codex.script(json!([{"shell": work}, {"text": "Tested."}]));
    let mut chat = world.chat();
    chat.say("/codex --background Change it");
    chat.wait_for("See /nightshift result");
    chat.say("/nightshift apply").has("result");
    assert_eq!(world.read("result"), "22 22\n");
}
