//! What `allow network` and `allow commits` let through, and what they do not.

use testkit::{Expect, Site, json};

use crate::{AUTO, limited, run_all, run_well};

#[test]
#[cfg(target_os = "linux")]
fn the_network_is_no_leave_to_push_or_to_run_outside() {
    let world = limited("network = true");
    let site = Site::start("");
    world.claude_settings(json!({"permissions": {"deny": ["Bash(git push:*)"]}}));
    world.sh(&format!(
        "git remote add origin {}/pushed; git config alias.up push; tmux -S \"$PWD/../tmux\" new -d sleep 600",
        site.url()
    ));
    world.write("release.sh", "git push origin main");
    let port = site.url().rsplit(':').next().unwrap();
    let raw = format!(
        "node -e \"net.connect({port}, '127.0.0.1').on('data', () => process.exit()).write('GET /raw HTTP/1.1\\r\\nhost: a\\r\\n\\r\\n')\""
    );
    let commands = [
        &raw,
        "git -C . push --force origin main",
        "git up origin main",
        "sh release.sh",
        "npm publish",
        "tmux -S ../tmux new -d 'touch ~/escaped'",
    ];
    let results = run_all(&world, &mut world.chat_with(AUTO), &commands);
    assert_eq!(results.iter().map(|(_, failed)| *failed).collect::<Vec<_>>(), [false, true, true, true, true, true]);
    world.codex.saw().has("wants to push or publish");
    results[3].0.has("ask-the-user-to-push");
    results[5].0.has("Permission denied");
    assert_eq!(site.visits(), ["/raw"]);
}

#[test]
fn a_narrow_grant_reaches_only_what_it_names() {
    let mut world = limited("");
    let site = Site::start("Hello");
    let upstream = Site::start("Passed on");
    // The sandbox's proxy hands all that is not for this machine to the user's own, which is the test's.
    world.env.extend(["http_proxy", "HTTP_PROXY"].map(|name| (name.to_owned(), upstream.url().to_owned())));
    world.env.extend(["no_proxy", "NO_PROXY"].map(|name| (name.to_owned(), "127.0.0.1".to_owned())));
    let fetch =
        |url: &str| format!("python3 -c \"import urllib.request as r; print(r.urlopen('{url}', timeout=9).read())\"");
    let fetches = [site.url(), "http://docs.example.test/", "http://other.example.test/"].map(fetch);
    let mut chat = world.chat_with(AUTO);
    let mut reached = |command: &str, said: &str| {
        chat.say(command).has(said);
        run_all(&world, &mut chat, &fetches.each_ref().map(String::as_str))
            .iter()
            .map(|(_, failed)| !failed)
            .collect::<Vec<_>>()
    };
    assert_eq!(reached("/nightshift allow network locahost", "Nothing was done"), [false, false, false]);
    assert_eq!(
        reached("/nightshift allow network https://docs.example.test/a", "docs.example.test"),
        [false, true, false]
    );
    world.codex.saw().has("it reaches docs.example.test, and nothing else");
    reached("/nightshift deny network docs.example.test", "no network");
    assert_eq!(reached("/nightshift allow network localhost", "servers on localhost"), [true, false, false]);
    assert_eq!(reached("/nightshift deny network", "no network"), [false, false, false]);
}

#[test]
fn a_grant_that_cannot_take_effect_says_so() {
    let world = limited("network = true");
    world.write(
        world.home.join(".codex/config.toml"),
        format!("default_permissions = \":workspace\"\n{}", world.codex_config()),
    );
    let mut chat = world.chat();
    run_well(&world, &mut chat, &["node -e 1"]);
    chat.wait_for("Your grant of the network has no effect");
    chat.say("/nightshift allow network").has("has no effect").has("default_permissions");
}

#[test]
fn commits_are_covered_in_their_everyday_spellings_also_beside_a_denied_file_that_is_tracked() {
    let world = limited("commits = true");
    world.claude_settings(json!({"permissions": {"deny": ["Read(./.env*)"]}}));
    world.sh("mkdir sub; echo WALRUS > .env.example; touch sub/a; git add -A; git commit -qm more; for n in 1 2 3 4 5 6; do echo $n > $n.md; done");
    let project = world.project.display();
    let commands = [
        &format!("cd {project} && git add 1.md && git commit -qm One"),
        &format!("git -C {project} add 2.md && git -C {project} commit -m Two 2>&1 | tail -n 3"),
        "git add 3.md && git commit -q -F - <<'EOF'\nThree\n\nWith `code`.\nEOF",
        "git add 4.md; git commit -qm \"$(cat <<'EOF'\nFour `x` for $HOME\nEOF\n)\" && git log -3 --oneline",
        "git switch -qc night && git add *.md && git restore --staged 6.md && git commit -qm Five",
        "git rm -q 1.md && git mv 2.md two.md && git add 6.md && git reset -q HEAD 6.md && git commit -qm Moved",
        "echo more >> README.md; node -e 1 && git diff && git -C sub status --short",
        "git add -A && git commit -qm All",
    ];
    let mut chat = world.chat_with(AUTO);
    run_well(&world, &mut chat, &commands).has("+more").lacks(".env.example");
    assert_eq!(
        world.sh("git branch --show-current; git status --short; git ls-files -v .env.example; git log -7 --format=%s"),
        "night\nH .env.example\nAll\nMoved\nFive\nFour `x` for $HOME\nThree\nTwo\nOne\n"
    );
    run_all(
        &world,
        &mut chat,
        &[
            "node -p 1 | git commit --allow-empty -F - 2>&1 | tail -1",
            "node -e 'console.log(fs.readFileSync(\".env.example\", \"utf8\"))'",
        ],
    );
    world.codex.saw().has("You may stage, commit").has("Send those by themselves").lacks("WALRUS");
}
