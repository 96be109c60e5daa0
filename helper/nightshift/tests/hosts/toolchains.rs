//! Real toolchains build, test and commit in the sandbox, with the grants that the manual names for them.

use std::path::{Path, PathBuf};

use testkit::{Expect, World, eventually};

use crate::{AUTO, limited, run_all, run_well};

/// Serves `../served`. Under `/private` it wants the password that the user's logins hold.
const SERVER: &str = "
    const server = require('http').createServer((request, response) => {
      const path = decodeURIComponent(request.url).replace(/\\/$/, '/index.html')
      if (path.startsWith('/private') && !request.headers.authorization?.includes('made-up-1')) response.statusCode = 401
      else if (!require('fs').existsSync(`../served${path}`)) response.statusCode = 404
      if (path.endsWith('.html')) response.setHeader('content-type', 'text/html')
      response.end(response.statusCode === 200 ? require('fs').readFileSync(`../served${path}`) : '')
    }).listen(0, '127.0.0.1', () => require('fs').writeFileSync('../url', `http://127.0.0.1:${server.address().port}`))";

/// A world with `folders` on its `PATH`, and a registry of its own at the address that is returned.
fn workshop(settings: &str, folders: &[PathBuf]) -> (World, String) {
    let mut world = limited(settings);
    let path = folders.iter().fold(world.env["PATH"].clone(), |path, folder| format!("{path}:{}", folder.display()));
    world.env.insert("PATH".into(), path);
    world.write("../server.js", SERVER);
    world.sh("node ../server.js > /dev/null 2>&1 &");
    eventually("the registry", 30, || world.exists("../url") && !world.read("../url").is_empty());
    let url = world.read("../url");
    (world, url)
}

fn folder_of(program: &str) -> PathBuf {
    which::which(program).unwrap().parent().unwrap().to_owned()
}

#[track_caller]
fn builds_and_commits(world: &World, commands: &[&str]) -> String {
    let mut chat = world.chat_with(AUTO);
    chat.say("/nightshift allow commits");
    let output = run_well(world, &mut chat, &[commands, &["git add -A && git commit -qm Built"]].concat());
    assert_eq!(world.sh("git status --porcelain; git log -1 --format=%s"), "Built\n");
    output.lacks("moved out of the project");
    output
}

#[test]
#[ignore = "slow: installs pnpm"]
fn npm_and_pnpm_install_from_a_private_registry() {
    let pnpm = testkit::hosts::npm("pnpm", &["pnpm@10.18.0"]).join("node_modules/.bin");
    let (world, url) = workshop("network = \"localhost\"", &[folder_of("npm"), pnpm]);
    world.write("../pkg/package/package.json", r#"{"name": "greeting", "version": "1.0.0"}"#);
    world.write("../pkg/package/index.js", "module.exports = 'Good morning'");
    let version =
        format!(r#"{{"name": "greeting", "version": "1.0.0", "dist": {{"tarball": "{url}/private/greeting.tgz"}}}}"#);
    world.write(
        "../served/private/greeting",
        format!(r#"{{"name": "greeting", "dist-tags": {{"latest": "1.0.0"}}, "versions": {{"1.0.0": {version}}}}}"#),
    );
    let login = format!("{}/private/:_authToken=made-up-1", url.trim_start_matches("http:"));
    world.write(
        world.home.join(".npmrc"),
        format!("registry={url}/private/\n{login}\nupdate-notifier=false\naudit=false\n"),
    );
    for folder in ["a", "b"] {
        world.write(format!("{folder}/package.json"), r#"{"scripts": {"test": "node --test"}}"#);
        world.write(format!("{folder}/a.test.js"), "console.log(require('greeting'))");
    }
    world.sh("tar -C ../pkg -czf ../served/private/greeting.tgz package; printf 'node_modules\\n.pnpm-store\\n' > .gitignore");
    let commands = ["cd a && npm install greeting && npm test", "cd ../b && pnpm add greeting && pnpm test && cd .."];
    assert_eq!(builds_and_commits(&world, &commands).matches("Good morning").count(), 2);
    // With the grant gone, the login is closed again.
    let mut chat = world.chat_with(AUTO);
    chat.say("/nightshift deny network");
    run_well(&world, &mut chat, &["npm test --prefix a && pnpm -C b test && ! cat ~/.npmrc"]);
}

#[test]
#[ignore = "slow: fetches pytest and uv"]
fn pip_and_uv_install_pytest_and_run_it() {
    let wheels = testkit::hosts::wheels("pytest==8.4.2");
    let uv = testkit::hosts::conda("uv=0.12.21");
    let (world, url) = workshop("network = \"localhost\"", &[uv]);
    world.sh(&format!(
        "mkdir ../served; cp {}/*.whl ../served; cd ../served; for w in *.whl; do echo \"<a href=\\\"$w\\\">$w</a>\"; done > index.html",
        wheels.display()
    ));
    world.write(".gitignore", ".venv\nvenv\n__pycache__\n.pytest_cache\n");
    world.write("test_a.py", "import asyncio, socket\ndef test_a(tmp_path):\n    asyncio.run(asyncio.to_thread(socket.create_server, ('127.0.0.1', 0)))\n");
    let commands = [
        format!(
            "python3 -m venv venv && venv/bin/pip install -q --no-index --find-links {url}/ pytest && venv/bin/pytest -q"
        ),
        format!(
            "uv venv -q && uv pip install -q --no-index --find-links {url}/ pytest && uv run --no-project pytest -q"
        ),
    ];
    assert_eq!(builds_and_commits(&world, &commands.each_ref().map(String::as_str)).matches("1 passed").count(), 2);
}

#[test]
#[ignore = "slow: compiles Rust and Go"]
fn cargo_fetches_a_crate_and_go_tests_a_server() {
    let (world, url) =
        workshop("network = \"localhost\"", &[Path::new(env!("CARGO")).parent().unwrap().to_owned(), folder_of("go")]);
    world
        .write("../crate/dep-1.0.0/Cargo.toml", "[package]\nname = \"dep\"\nversion = \"1.0.0\"\nedition = \"2021\"\n");
    world.write("../crate/dep-1.0.0/src/lib.rs", "");
    world.write("../served/config.json", format!(r#"{{"dl": "{url}/{{crate}}.crate"}}"#));
    let sum = world.sh("tar -C ../crate -czf ../served/dep.crate dep-1.0.0; sha256sum < ../served/dep.crate");
    world.write(
        "../served/3/d/dep",
        format!(r#"{{"name": "dep", "vers": "1.0.0", "deps": [], "features": {{}}, "cksum": "{}"}}"#, &sum[..64]),
    );
    world.write(world.home.join(".cargo/config.toml"), format!("[registries.own]\nindex = \"sparse+{url}/\"\n"));
    world.write(".gitignore", "target\n");
    world.write("go/go.mod", "module a\ngo 1.19\n");
    world.write("go/a_test.go", "package a\nimport (\"net/http\"; \"net/http/httptest\"; \"testing\")
        func TestA(t *testing.T) { if _, err := http.Get(httptest.NewServer(http.NotFoundHandler()).URL); err != nil { t.Fatal(err) } }\n");
    let commands = [
        "cargo new -q rs && cd rs && cargo add -q --registry own dep && cargo test -q",
        "cd ../go && go vet && go test && cd ..",
    ];
    builds_and_commits(&world, &commands).has("test result: ok").has("PASS");
    let mut chat = world.chat_with(AUTO);
    chat.say("/nightshift deny network");
    run_well(&world, &mut chat, &["cd rs && cargo clean -q && cargo test -q"]);
}

#[test]
#[ignore = "slow: installs Gradle and Java"]
fn gradle_builds_with_no_grant_of_the_network() {
    let tools = testkit::hosts::conda("gradle=9.3.1");
    let (mut world, _) = workshop("", std::slice::from_ref(&tools));
    world.env.insert("JAVA_HOME".into(), tools.with_file_name("lib/jvm").display().to_string());
    world.write(world.home.join(".gradle/gradle.properties"), "greeting=Good morning\n");
    world.write(".gitignore", "build\n.gradle\n");
    world.write("settings.gradle", "");
    world.write(
        "build.gradle",
        "plugins { id 'application' }\napplication { mainClass = 'A' }\nrun { args greeting }\n",
    );
    world.write(
        "src/main/java/A.java",
        "class A { public static void main(String[] words) throws Exception { java.io.File.createTempFile(\"abc\", null); System.out.println(words[0]); } }",
    );
    builds_and_commits(&world, &["gradle -q build run"]).has("Good morning");
}

#[test]
#[ignore = "slow: installs pre-commit and Git LFS"]
fn commits_go_through_the_common_hooks_and_filters() {
    let tools = ["pre-commit=4.7.0", "git-lfs=3.7.1"].map(testkit::hosts::conda);
    let (world, _) = workshop("", &tools);
    let hooks = "repos:\n- repo: local\n  hooks:\n  - {id: a, name: Checked, entry: sh check.sh, language: system}\n";
    world.write(".pre-commit-config.yaml", hooks);
    world.write("check.sh", "! grep -l 'FORBID''DEN' \"$@\"");
    world.sh("git lfs install --local; git lfs track '*.bin'; git config filter.upper.clean 'tr a-z A-Z'
        echo '*.up filter=upper' >> .gitattributes; git add -A; git commit -qm set-up; pre-commit install");
    let mut chat = world.chat_with(AUTO);
    chat.say("/nightshift allow commits");
    // With a change that is not staged, pre-commit puts that aside in its own folder.
    let commands = ["echo FORBIDDEN > a.txt; echo more >> README.md", "git add a.txt && git commit -m Bad"];
    run_all(&world, &mut chat, &commands)[1].0.has("Checked").has("Failed");
    builds_and_commits(
        &world,
        &["echo fine > a.txt; echo data > a.bin; echo low > a.up", "pre-commit run --files a.txt"],
    );
    world.sh("git show HEAD:a.bin HEAD:a.up HEAD:README.md").has("oid sha256").has("LOW").has("more");
    let looks = run_all(&world, &mut chat, &["echo DATA > a.bin; node -e 1; git status --short && git diff --stat"]);
    assert!(!looks[0].1 && looks[0].0.contains(" M a.bin"), "{looks:?}");
}

#[test]
#[ignore = "slow: starts the host five times"]
fn commits_work_in_each_layout_and_a_signed_one_names_its_remedy() {
    let husky = "mkdir .husky; printf '#!/bin/sh\\nnode -e 1\\n' > .husky/pre-commit; chmod +x .husky/*; git config core.hooksPath .husky";
    let module = "git init -q ../dep; git -C ../dep commit -q --allow-empty -m dep; git -c protocol.file.allow=always submodule -q add ../dep sub";
    for (layout, folder, target) in [
        ("git worktree add -q ../linked", "linked", "."),
        (&format!("{husky}; mkdir app; touch app/a"), "project/app", "."),
        (module, "project", "sub"),
    ] {
        let mut world = limited("commits = true");
        world.sh(&format!("git config --global user.name T; git config --global user.email t@example.com; {layout}"));
        world.project = world.root.join(folder);
        let commit = format!("git -C {target} add new && git -C {target} commit -qm Night");
        run_well(&world, &mut world.chat_with(AUTO), &[&format!("touch {target}/new"), &commit]);
        assert_eq!(world.sh(&format!("git -C {target} log -1 --format=%s")), "Night\n");
    }

    let world = limited("commits = true");
    world.sh("mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id
        git config gpg.format ssh; git config user.signingkey ~/.ssh/id; git config commit.gpgsign true");
    let commit = ["git add -A && git commit -q --allow-empty -m Signed"];
    let mut chat = world.chat_with(AUTO);
    assert!(run_all(&world, &mut chat, &commit)[0].1);
    chat.wait_for("The allow rules Bash(git add:*), Bash(git commit:*) would let them run");
    run_well(
        &world,
        &mut world.chat_with(&[AUTO, &["--allowedTools", "Bash(git add:*),Bash(git commit:*)"]].concat()),
        &commit,
    );
    world.settings("commits = true\nreadable = [\"~/.ssh/id\"]");
    run_well(&world, &mut world.chat_with(AUTO), &commit);
    world.sh("git cat-file -p HEAD").has("SSH SIGNATURE");
}
