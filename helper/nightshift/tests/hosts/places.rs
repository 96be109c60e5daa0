//! Awkward folders, and many chats in one.

use testkit::{Expect, Options, World, eventually, json};

use crate::{ENGINES, add, engine, limited, note, world, world_with};

fn covers_and_undoes(world: &World, engine_name: &str) {
    world.settings(&engine(engine_name));
    let config = world.codex_config();
    let mut chat = world.chat();
    world.codex.script(json!([{"shell": "echo x > 'né w.txt'"}]));
    chat.ask_codex("Work").has("Codex here.");
    assert!(chat.notices().is_empty(), "{:?}", chat.notices());
    chat.say("Back");
    note(world).has("\"né w.txt\" (added)");
    chat.say("/nightshift undo");
    assert!(!world.exists("né w.txt"));
    assert_eq!(world.codex_config(), config);
}

#[test]
fn a_long_tmpdir_and_a_path_with_spaces_quotes_and_accents() {
    for engine_name in ENGINES {
        let options = Options { tmp: "t".repeat(150), project: "l'été \"2\" $x [a].b".into(), ..Options::default() };
        let world = world_with(options);
        world.write(".mcp.json", "{}");
        covers_and_undoes(&world, engine_name);
    }
}

#[test]
fn a_linked_worktree() {
    let mut world = world();
    world.sh("git worktree add -q ../linked");
    world.project = world.root.join("linked");
    covers_and_undoes(&world, "app-server");
}

#[test]
fn a_subfolder_of_a_repository_with_no_commit() {
    let mut world = world_with(Options { git: false, ..Options::default() });
    world.sh("git init -q && mkdir sub");
    world.project = world.project.join("sub");
    covers_and_undoes(&world, "app-server");
}

#[test]
fn no_git_at_all() {
    let mut world = world_with(Options { git: false, ..Options::default() });
    world.sh("mkdir ../few; for p in claude codex sh bash env; do ln -s $(command -v $p) ../few; done");
    world.env.insert("PATH".into(), world.root.join("few").display().to_string());
    let mut chat = world.chat();
    world.codex.script(json!([add("a.txt", "a")]));
    chat.ask_codex("Work").has("Codex here.");
    chat.say("Back");
    note(&world).has("\"a.txt\" (added)");
    chat.say("/nightshift undo").has("Undid");
    assert!(!world.exists("a.txt"));
}

#[test]
fn clearing_or_quitting_one_chat_leaves_the_other_working() {
    let world = limited("");
    let mut working = world.chat();
    let mut other = world.chat();
    other.say("About OTTER");
    world.codex.script(json!([{"shell": "touch made.txt; until [ -e go ]; do sleep 0.1; done"}]));
    working.send("About BADGER");
    eventually("the command", 30, || world.exists("made.txt"));
    other.say("/clear");
    other.say("About STOAT").has("Codex here.");
    world.codex.saw().lacks("OTTER").lacks("BADGER");
    other.close();

    world.write("go", "");
    working.answer().has("Codex here.");
    working.say("/nightshift notes").has("made.txt").has("exit 0");
}

#[test]
fn chats_in_one_folder_share_a_sandboxs_tmpdir_and_quit_cleanly() {
    for name in ENGINES {
        let world = limited(&engine(name));
        let mut chats: Vec<_> = (0..3).map(|_| world.chat()).collect();
        for (n, chat) in chats.iter_mut().enumerate() {
            let work = |step| [json!({"shell": format!("mktemp >> {n}.txt")}), crate::add(&format!("{n}-{step}"), "x")];
            chat.send(&format!("MOCK:{}", json!((0..4).flat_map(work).collect::<Vec<_>>())));
        }
        for chat in &mut chats {
            drop(chat.answer());
        }
        assert_eq!(
            world.sh("cat ?.txt | grep -c /tmp.; ls ?-? | wc -l").split_whitespace().collect::<Vec<_>>(),
            ["12", "12"]
        );
        assert_eq!(world.sh("cat ?.txt | xargs -n1 dirname | uniq").lines().count(), 1);
        chats.iter_mut().for_each(testkit::Chat::close);
        eventually("every process and socket to go", 15, || world.processes().is_empty() && world.sockets().is_empty());
    }
}

#[test]
#[ignore = "slow: twenty Claude Codes and twenty Codexes"]
fn twenty_chats_at_once() {
    let world = crate::alone();
    world.claude.exhaust(3_600, "five_hour");
    let mut chats: Vec<_> = (0..20).map(|_| world.chat()).collect();
    for (n, chat) in chats.iter_mut().enumerate() {
        chat.send(&format!(r#"MOCK:[{{"shell": "touch {n}.txt"}}, {{"text": "Done <{n}>"}}]"#));
    }
    for (n, chat) in chats.iter_mut().enumerate() {
        chat.answer().has(format!("Done <{n}>"));
        chat.say("/nightshift notes").has(format!("\"{n}.txt\""));
        assert!(chat.notices().iter().all(|it| it.ends_with("takes over.")), "{:?}", chat.notices());
    }
    chats.iter_mut().for_each(testkit::Chat::close);
    eventually("every process and socket to go", 15, || world.processes().is_empty() && world.sockets().is_empty());
}
