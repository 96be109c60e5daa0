//! What lived-in machines have: links, other shells, several Codexes, and settings in more than one place.

use testkit::{Expect, Hosts, Login, Options, World, json};

use crate::{ENGINES, engine, limited, oldest, world, world_with};

#[test]
fn links_and_an_unreadable_folder_stop_nothing_and_open_nothing() {
    for (world, engine_name) in [(world(), "app-server"), (world(), "exec"), (oldest(), "app-server")] {
        world.settings(&format!("mode = \"codex\"\n{}", engine(engine_name)));
        world.sh("mkdir -p ../dotfiles/claude conf volume/db app/.claude '[id]'
            ln -s ../dotfiles/claude .claude
            echo {} > conf/mcp.json; ln -s conf/mcp.json .mcp.json
            echo kept > conf/hook; ln -s ../../project/conf/hook .claude/hook
            echo WALRUS > conf/real; ln -s conf/real .env; echo NARWHAL > '[id]/a.pem'; echo ORCA > volume/db/b.pem
            chown -R 999 volume 2>/dev/null && chmod 700 volume || chmod 000 volume");
        world.claude_settings(json!({"permissions": {"deny": ["Read(./.env)", "Read(**/*.pem)"]}}));
        let shell = "cat .env conf/real */a.pem volume/db/b.pem; touch ok
            for f in .claude/new .mcp.json conf/hook app/.claude/settings.json; do echo x > $f; done";
        world.codex.script(json!([{"shell": shell}]));
        world.chat().say("Try").has("Codex here.");
        world.codex.saw().lacks("WALRUS").lacks("NARWHAL").lacks("ORCA");
        assert!(world.exists("ok") && !world.exists(".claude/new") && !world.exists("app/.claude/settings.json"));
        assert_eq!(world.sh("chmod 700 volume; cat .mcp.json conf/hook"), "{}\nkept\n");
    }
}

#[test]
fn a_link_in_place_of_codexs_own_folder_is_closed_or_else_named() {
    for (world, expected) in
        [(world(), "Codex here."), (oldest(), ".agents is a link, which Codex 0.159.0 cannot guard")]
    {
        world.settings(&format!("mode = \"codex\"\n{}", engine("app-server")));
        world.sh("mkdir ../shared; ln -s ../shared .agents");
        world.codex.script(json!([{"shell": "touch ok .agents/planted"}]));
        world.chat().say("Try").has(expected);
        assert_eq!((world.exists("ok"), world.exists(".agents/planted")), (expected == "Codex here.", false));
    }
}

#[test]
fn here_documents_work_under_zsh() {
    let world = limited(&engine("app-server"));
    let script = "cat > made.txt <<EOF\nwritten\nEOF";
    world
        .codex
        .script(json!([{"js": format!("text(await tools.exec_command({}))", json!({"cmd": script, "shell": "zsh"}))}]));
    world.chat().say("Write");
    assert_eq!(world.read("made.txt"), "written\n");
}

#[test]
#[ignore = "slow: compiles Rust and Go"]
fn everyday_tools_work_in_the_sandbox() {
    let world = limited(&engine("app-server"));
    world.write("js/package.json", r#"{"name": "a", "version": "1.0.0", "scripts": {"test": "node --test"}}"#);
    world.write("js/lib/package.json", r#"{"name": "lib", "version": "1.0.0"}"#);
    world.write("py/a.py", "import multiprocessing, tempfile\nmultiprocessing.Lock()\ntempfile.TemporaryFile()\n");
    world.write("go/go.mod", "module a\ngo 1.19\n");
    world.write("go/a_test.go", "package a\nimport \"testing\"\nfunc TestA(t *testing.T) {}\n");
    let [npm, go] = ["npm", "go"].map(|name| which::which(name).unwrap().display().to_string());
    let rust = std::path::Path::new(env!("CARGO")).parent().unwrap().display();
    let tools = [
        (
            "node",
            format!("cd js && {npm} pack ./lib && {npm} install --offline --no-audit ./lib-1.0.0.tgz && {npm} test"),
        ),
        ("python", "cd py && python3 -m venv env && env/bin/python a.py".to_owned()),
        ("rust", format!("export PATH={rust}:$PATH; cargo new --vcs none rs && cd rs && cargo test --offline")),
        ("go", format!("cd go && {go} vet && {go} test")),
    ];
    let run = |(name, command): &(&str, String)| {
        let call = json!({"cmd": format!("({command}) > {name}.log 2>&1 && touch {name}.ok"), "yield_time_ms": 30_000});
        json!({"js": format!("text(await tools.exec_command({call}))")})
    };
    world.codex.script(tools.iter().map(run).collect());
    world.chat().say("Build");
    for (name, _) in tools {
        assert!(world.exists(format!("{name}.ok")), "{}", world.read(format!("{name}.log")));
    }
}

#[test]
fn a_trusted_projects_codex_settings_hold() {
    for engine_name in ENGINES {
        let world = limited(&engine(engine_name));
        world.write(".codex/config.toml", "sandbox_mode = \"read-only\"\nmodel = \"gpt-6-astra\"\n");
        world.configure_codex(&format!("[projects.{:?}]\ntrust_level = \"trusted\"", world.project));
        world.codex.script(json!([{"shell": "touch made"}]));
        let mut chat = world.chat();
        chat.say("Try").has("Codex here.");
        assert!(!world.exists("made"));
        assert_eq!(world.codex.requests()[0]["model"], "gpt-6-astra");
        chat.say("/nightshift").has("model gpt-6-astra");
    }
}

#[test]
fn a_custom_providers_model_can_be_chosen() {
    let world = world_with(Options { login: Login::Provider, ..Options::default() });
    let mut chat = world.chat();
    chat.say("/nightshift model Qwen/Coder:32b").has("is now Qwen/Coder:32b");
    chat.ask_codex("Hello").has("Codex here.");
    assert_eq!(world.codex.requests()[0]["model"], "Qwen/Coder:32b");
}

#[test]
fn of_several_codexes_the_default_is_taken_or_else_the_newest() {
    let mut world = world();
    world.env.insert("PATH".into(), format!("{}/tools:/usr/bin:/bin", world.root.display()));
    for (node, hosts) in [("v18.1.0", Hosts::oldest()), ("v20.2.0", Hosts::pinned()), ("v22.3.0", Hosts::oldest())] {
        world.sh(&format!("d=~/.nvm/versions/node/{node}/bin; mkdir -p $d; ln -s {:?} $d/codex", hosts.codex()));
    }
    let doctor = |world: &World| world.sh(&format!("{} doctor || true", crate::HELPER));
    doctor(&world).has("0.177.3 at");
    world.sh("cd ~/.nvm; mkdir -p alias/lts; echo lts/jod > alias/default; echo v22.3.0 > alias/lts/jod");
    doctor(&world).has("0.159.0 at");
}

#[test]
fn an_organization_that_widens_the_permissions_holds_codex_back() {
    for (world, engine_name) in [(world(), "app-server"), (world(), "exec"), (oldest(), "app-server")] {
        world.settings(&format!("mode = \"codex\"\n{}", engine(engine_name)));
        world.join_organization(
            "default_permissions = \":workspace\"\nallowed_permission_profiles = {\":workspace\" = true, \":read-only\" = true}",
        );
        world.chat_with(&["--permission-mode", "plan"]).say("Plan").has("held back").has("`:workspace`");
        assert!(world.codex.requests().is_empty());
    }
}
