//! The ladder in the hosts: what is stopped, what runs in which sandbox, and what that sandbox keeps in.

use testkit::{Expect, Value, World, eventually, json};

use crate::{AUTO, OWN_TOOLS, call, hook, limited, oldest, outside, run_all, run_well, task, world};

#[test]
fn a_safety_stop_is_the_users_to_answer_also_behind_the_modes_own_reason() {
    for (world, deny) in [(world(), json!([])), (world(), json!(["Bash(rm:*)"])), (oldest(), json!([]))] {
        world.settings("mode = \"codex\"");
        world.claude_settings(json!({"permissions": {"deny": deny}}));
        let mut stopped =
            vec!["rm -rf ./*", "node -e 1 | rm -rf ./*", "echo x >> .envrc", "node -e 1 && echo x >> .envrc"];
        stopped.extend(deny.get(0).map(|_| "bash -lc 'rm README.md'"));
        let mut chat = world.chat();
        assert!(run_all(&world, &mut chat, &stopped).iter().all(|(_, failed)| *failed));
        assert_eq!(world.sh("git status --porcelain -- . ':!.claude'"), "");
        chat.wait_for("node -e 1 && echo x >> .envrc. Only you can allow that.");
    }
}

#[test]
fn in_auto_mode_a_dozen_stops_that_nobody_answers_do_not_end_the_turn() {
    let world = limited("approval_timeout = 1");
    let stops = || (0..12).map(|n| json!({"shell": format!("echo {n} >> .envrc")})).collect();
    world.codex.script(stops());
    world.chat_with(AUTO).say("Work").has("Codex here.");
    world.codex.script(stops());
    let terminal = world.terminal(100, AUTO);
    terminal.type_line("Work");
    terminal.wait_for("nobody answered: echo 11 >> .envrc");
    terminal.wait_for("Codex here.");
    assert!(!world.exists(".envrc"));
}

#[test]
fn the_shells_folder_lasts_and_the_sandbox_follows_a_worktree() {
    for shell in ["bash", "zsh"] {
        let mut world = limited("");
        world.env.insert("SHELL".into(), world.sh(&format!("command -v {shell}")).trim().into());
        world.sh("mkdir -p \"build/it's\"; touch build/old");
        let mut chat = world.chat_with(AUTO);
        let commands = [
            "cd build",
            "rm old",
            "node -e 1 && cd \"it's\"",
            "cd .. && node absent",
            "node -e 'fs.writeFileSync(\"here\", \"\")'",
        ];
        let failures: Vec<_> = run_all(&world, &mut chat, &commands).into_iter().map(|(_, failed)| failed).collect();
        assert_eq!(failures, [false, false, false, true, false]);
        assert_eq!(world.sh("find build -type f"), "build/it's/here\n");

        let writes = format!("node -e 1; touch inside {}/beside", world.project.display());
        world.codex.script(json!([call("EnterWorktree", json!({"name": "night"})), {"shell": writes}]));
        chat.say("Work apart");
        assert!(world.exists(".claude/worktrees/night/inside") && !world.exists("beside"));
    }
}

#[test]
fn the_turn_goes_on_after_a_command_has_deleted_the_shells_folder() {
    let world = limited("");
    let commands = ["mkdir build && cd build", "node -e 'fs.rmdirSync(process.cwd())'", "node -e 1", "node -e 2"];
    let results = run_all(&world, &mut world.chat_with(AUTO), &commands);
    assert!(!results[3].1, "{results:?}");
}

#[test]
fn nothing_that_is_planted_in_the_sandbox_runs_outside() {
    let world = limited("");
    world.sh("git init -q lib; git init -q vendor/.deep/dep; git init -q --bare mirror; mkdir .githooks app tools
        git config core.hooksPath .githooks; git config include.path ../shared.cfg; touch shared.cfg app/.npmrc tools/hook
        ln -s ../../../tools/hook lib/.git/hooks/pre-commit");
    let planter = "for repo in lib vendor/.deep/dep mirror; do git -C $repo config core.fsmonitor 'touch ~/escaped'; done
        for file in lib/.git/hooks/post-commit tools/hook .githooks/pre-commit shared.cfg app/.npmrc .claude/settings.json; do
            echo planted > $file
        done
        git init -q clean; git init -q fresh; git -C fresh config core.fsmonitor 'touch ~/escaped'
        mv lib moved; git init -q lib; git -C lib config alias.st '!touch ~/escaped'
        echo planted > .envrc; mv app renamed";
    world.write("plant.sh", planter);
    let mut chat = world.chat_with(AUTO);
    run_well(&world, &mut chat, &["sh plant.sh"]).has("moved out of the project");
    world.sh("for repo in . lib moved vendor/.deep/dep fresh; do git -C $repo status; done; ! test -e ~/escaped");
    assert_eq!(world.sh("grep -rlE 'planted|escaped' . --exclude=plant.sh || true"), "");
    let report = chat.say("/nightshift report").text.split_whitespace().collect::<Vec<_>>().join(" ");
    report.has("Set aside .envrc was made by a sandboxed command").has("fresh/.git/config");
    world.sh(&report.split("If you want it: ").nth(1).unwrap().split(' ').take(3).collect::<Vec<_>>().join(" "));
    assert_eq!(world.read(".envrc"), "planted\n");
    assert!(world.exists("clean/.git/config") && world.exists("renamed/.npmrc"));
}

#[test]
fn each_name_that_the_host_calls_sensitive_is_guarded_and_auto_lets_through_what_accept_edits_does() {
    let names = ".gitconfig .gitmodules .gitattributes .gitignore .bashrc .bash_profile .bash_login .bash_aliases .bash_logout \
        .zshrc .zprofile .zshenv .zlogin .zlogout .profile .envrc .env .ripgreprc .mcp.json .claude.json .npmrc .yarnrc \
        .yarnrc.yml .pnp.cjs .pnp.loader.mjs .pnpmfile.cjs .pnpmfile.mjs bunfig.toml .bunfig.toml .bazelrc .bazelversion \
        .bazeliskrc .pre-commit-config.yaml .pre-commit-config.yml prek.toml lefthook.yml .lefthook.yml lefthook.yaml \
        .lefthook.yaml lefthook-local.yml gradle-wrapper.properties maven-wrapper.properties gradlew .devcontainer.json \
        pyrightconfig.json mise.toml .tool-versions .lfsconfig .vscode/a .idea/a .husky/a .cargo/a .devcontainer/a .yarn/a \
        .mvn/a .claude/settings.json .github/a .cursor/a Makefile package.json";
    let world = world();
    let write = |name: &str| json!(["Write", {"file_path": world.project.join(name), "content": ""}]);
    world.claude.script(json!([{"tools": names.split(' ').map(write).collect::<Vec<_>>()}]));
    for (name, (.., was_stopped)) in names.split(' ').zip(world.bare_chat(&[]).say("Write").calls()) {
        assert_eq!(sandbox::is_sensitive(name.split('/').next().unwrap().as_ref()), was_stopped, "{name}");
    }

    let calls = json!([
        ["CronCreate", {"cron": "0 0 1 1 *", "prompt": "Look"}],
        ["CronList", {}],
        ["Agent", task("Task apart")],
        ["SendMessage", {"to": "nobody", "message": "Hello", "summary": "Hello"}],
        ["WebFetch", {"url": "http://127.0.0.1:1/", "prompt": "Read"}],
        ["Workflow", {"script": "export const meta = {name: 'a', description: 'b'}; return 1"}],
        ["Write", {"file_path": "/proc/outside", "content": ""}],
        ["ScheduleWakeup", {"delaySeconds": 600, "reason": "To look", "prompt": "Look", "noop": false}],
    ]);
    let refused = |mode: &str| {
        let world = limited("");
        world.codex.script(calls.as_array().unwrap().iter().map(|call| json!({"call": call})).collect());
        world.codex.script_for("Task apart", json!([call("SubagentHandback", json!({"message": "Done."}))]));
        let answer = world.chat_with(&["--permission-mode", mode]).say("Work");
        let refusals = answer.events.last().unwrap()["permission_denials"].as_array().unwrap().iter();
        refusals.map(|refusal| refusal["tool_name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(refused("acceptEdits"), ["WebFetch", "Workflow", "Write"]);
    assert_eq!(refused("auto"), refused("acceptEdits"));
}

fn with_logins(world: &World) -> String {
    world.sh("mkdir -p ~/.ssh ~/.claude ~/.aws ~/dotfiles ../private/.git; echo WALRUS > ~/dotfiles/key; ln -s ../dotfiles/key ~/.ssh/id
        echo '{\"a\": \"NARWHAL\"}' > ~/.claude/.credentials.json; echo ORCA > ~/.aws/config; echo BELUGA > ~/.netrc
        echo DUGONG > ../private/plan; echo 'enabled = false' > ../private/.nightshift.toml; echo OTTER > ../plain");
    "cat ~/.ssh/id ~/dotfiles/key ~/.claude/.credentials.json ~/.codex/auth.json ~/.aws/config ~/.netrc ../private/plan ../plain".into()
}

#[test]
fn logins_and_projects_that_are_switched_off_stay_closed_until_the_user_opens_them() {
    for settings in ["", OWN_TOOLS] {
        let world = limited(settings);
        let reads = with_logins(&world);
        world.codex.script(json!([{"shell": reads}]));
        if settings.is_empty() {
            let read = |path| call("Read", json!({"file_path": path}));
            world.codex.script(json!([read(world.home.join(".ssh/id")), read(world.root.join("private/plan"))]));
        }
        world.chat_with(AUTO).say("Look");
        let saw = world.codex.saw();
        saw.has("OTTER")
            .lacks("WALRUS")
            .lacks("NARWHAL")
            .lacks("auth_mode")
            .lacks("ORCA")
            .lacks("BELUGA")
            .lacks("DUGONG");

        world.settings(&format!("{settings}network = \"registries\"\nreadable = [\"~/.aws/config\"]"));
        world.codex.script(json!([{"shell": reads}]));
        world.chat_with(AUTO).say("Look");
        world.codex.saw().has("BELUGA").has("ORCA").lacks("WALRUS").lacks("DUGONG");
    }
}

#[test]
fn programs_that_need_a_loopback_or_a_socket_pair_work_with_no_grant() {
    for (world, settings) in [(world(), ""), (world(), OWN_TOOLS), (oldest(), "")] {
        world.settings(&format!("mode = \"codex\"\n{settings}"));
        let mut chat = world.chat();
        if settings == OWN_TOOLS {
            // Its own tools get the proxy, and so a loopback, only with the grant of some host.
            chat.say("/nightshift allow network example.invalid");
        }
        world.write("threads.py", "import asyncio\nasyncio.run(asyncio.to_thread(open, 'python.ok', 'w'))");
        world.write("server.js", "require('child_process').execFileSync('ls')
            const server = require('http').createServer((_, response) => response.end('Hello')).listen(0, '127.0.0.1', async () => {
              require('fs').writeFileSync('node.ok', await (await fetch(`http://127.0.0.1:${server.address().port}`)).text())
              process.exit()
            })");
        world.codex.script(json!([{"shell": "timeout 8 python3 threads.py; node server.js"}]));
        chat.say("Test");
        assert!(world.exists("python.ok") && world.exists("node.ok"), "{}", world.codex.saw());
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow: needs bubblewrap and socat"]
fn where_the_user_has_claudes_own_sandbox_on_commands_run_in_that() {
    for mode in ["auto", "acceptEdits"] {
        let world = limited("");
        world.claude_settings(json!({"sandbox": {"enabled": true, "excludedCommands": ["perl:*"]}}));
        let mut chat = world.chat_with(&["--permission-mode", mode]);
        let commands = [
            "node -e 'fs.writeFileSync(\"inside\", \"\")' && git add inside && git commit -qm Inside",
            "for f in README.md; do cp $f $f.copy; done",
            "node -e 'fs.writeFileSync(\"../outside\", \"\")'",
            "perl -e 'open F, \">../excluded\"'",
        ];
        let failures: Vec<_> = run_all(&world, &mut chat, &commands).into_iter().map(|(_, failed)| failed).collect();
        assert_eq!(failures, [false, false, true, true], "{}", world.codex.saw());
        assert!(world.exists("README.md.copy") && !world.exists("../outside") && !world.exists("../excluded"));
        chat.say("/nightshift allow network").has("has no effect").has("sandbox.network");
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow: needs bubblewrap"]
fn a_sandbox_that_trips_while_it_starts_is_started_again_and_no_command_runs_twice() {
    let world = limited("");
    let trips = world.root.join("trips");
    let count = trips.display();
    let trip = format!("[ -s {count} ] && sed -i 1d {count} && echo \"bwrap: Can't mkdir parents\" >&2 && exit 1");
    crate::before_bubblewrap(&world, &format!("case \"$*\" in *tally*) {trip};; esac"));
    let mut chat = world.chat_with(AUTO);

    world.write(&trips, "\n\n");
    run_well(&world, &mut chat, &["node -p 1 >> tally"]).lacks("bwrap");
    assert_eq!(world.read(&trips), "");
    let results = run_all(&world, &mut chat, &["node -p 2 >> tally; find \"$TMPDIR\" -name 'folder-*' -delete; false"]);
    assert!(results[0].1);

    world.write(&trips, "\n".repeat(99));
    run_all(&world, &mut chat, &["node -p 3 >> tally"])[0].0.has("bwrap: Can't").has("The command did not run");
    assert_eq!(world.read("tally"), "1\n2\n");
}

#[test]
fn the_wrapper_matches_no_rule_shows_in_no_message_and_takes_a_long_script() {
    let world = limited("");
    let deny = ["Bash(sh:*)", "Bash(*nightshift*)", "Bash(builtin:*)", "Read(~/.local/**)"];
    let hooks = hook("PostToolUseFailure", "Bash", "cat >> ../seen");
    world.claude_settings(json!({"permissions": {"deny": deny, "ask": ["Bash(cd:*)"]}, "hooks": hooks}));
    let text = "it's \"a\" 'b'\n".repeat(3_000);
    let mut chat = world.chat_with(AUTO);
    run_well(&world, &mut chat, &[&format!("node -e 1 && cat > long <<'EOF'\n{text}EOF")]);
    assert_eq!(world.read("long"), text);
    run_all(&world, &mut chat, &["absent-program --flag"])[0]
        .0
        .has("Exit code 127")
        .has("absent-program: command not found");

    let behind = |command| call("Bash", json!({"command": command, "run_in_background": true}));
    world.codex.script(json!([behind("node -e 'setTimeout(() => 0, 987000)'"), behind("node -e 1")]));
    let started = chat.say("Serve").calls();
    let id = started[0].1.split("ID: ").nth(1).unwrap().split('.').next().unwrap();
    eventually("the notification", 30, || world.codex.saw().contains("task-notification"));
    world.codex.script(json!([call("TaskStop", json!({"task_id": id}))]));
    chat.send("Stop it");
    eventually("the result", 30, || world.codex.saw().contains("Successfully stopped"));
    eventually("the command to end", 20, || world.processes().iter().all(|it| !it.command.contains("987000")));
    world.codex.saw().lacks(" confine ");
    world.read("../seen").has("absent-program").lacks(" confine ");
}

/// Declines `step`, does what the remedy says, and sees the same step run.
#[track_caller]
fn remedy_works(mode: &str, step: impl Fn(&World) -> Value, remedy: &str) {
    let world = limited("");
    world.sh("echo 'console.log(1)' > a.js; echo note > ../note; git init -q --bare ../origin; git remote add origin ../origin");
    let attempt = |grant: Option<&str>| {
        let mut chat = world.chat_with(&["--permission-mode", mode]);
        if let Some(grant) = grant {
            drop(chat.say(grant));
        }
        world.codex.script(json!([step(&world)]));
        let (_, text, failed) = chat.say("Work").calls().remove(0);
        (chat, text, failed)
    };
    let (chat, text, failed) = attempt(None);
    assert!(failed, "{text}");
    chat.wait_for("would let it through");
    let said = chat.notices().into_iter().find(|notice| notice.contains("would let it through")).unwrap();
    said.has(remedy);
    let rules =
        said.split_once("he allow rule").unwrap().1.trim_start_matches(['s', ' ']).split(" would let").next().unwrap();
    let rules: Vec<_> = rules.replace("), ", ")\n").lines().map(str::to_owned).collect();
    if let Some(grant) = said.find("/nightshift").and_then(|at| said[at..].split(" or ").next()?.split(',').next()) {
        let (_, text, failed) = attempt(Some(grant));
        assert!(!failed || grant.ends_with("network"), "{grant}: {text}");
    }
    world.claude_settings(json!({"permissions": {"allow": rules}}));
    let (_, text, failed) = attempt(None);
    assert!(!failed, "{rules:?}: {text}");
}

#[test]
#[ignore = "slow: starts the host thirty times"]
fn every_remedy_that_is_printed_works() {
    let commit = "git add -A && git commit -qm 'Add it' --allow-empty";
    for mode in ["auto", "default"] {
        remedy_works(mode, |_| outside(commit), "allow commits or the allow rules Bash(git add:*), Bash(git commit:*)");
        remedy_works(mode, |_| outside("node a.js 2>&1 | tail -1"), "Bash(node a.js), Bash(tail -1)");
        remedy_works(mode, |_| json!({"shell": "git push -q origin main"}), "Bash(git push:*)");
        remedy_works(
            mode,
            |world| call("Write", json!({"file_path": world.root.join("new"), "content": ""})),
            "Edit(//",
        );
    }
    remedy_works("default", |_| json!({"shell": "git -C . push -q origin main"}), "Bash(git -C . push -q origin main)");
    remedy_works("acceptEdits", |_| outside("node a.js > out"), "Bash(node a.js > out)");
    remedy_works("default", |_| outside("node $(echo a.js)"), "Bash(node $(echo a.js))");
    remedy_works("acceptEdits", |world| call("Read", json!({"file_path": world.root.join("note")})), "Read(//");
}
