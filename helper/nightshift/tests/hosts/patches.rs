//! Patches, which become calls of the host's tools and leave the bytes that Codex itself would.

use testkit::{Expect, Value, World, json};

use crate::{AUTO, call, hook, limited, note, oldest, world};

fn patch(body: &str) -> String {
    format!("*** Begin Patch\n{body}\n*** End Patch")
}

fn in_shell(before: &str, body: &str) -> Value {
    json!({"shell": format!("{before}apply_patch <<'EOF'\n{}\nEOF", patch(body))})
}

fn guard(world: &World, word: &str) {
    let refuse = format!("! grep -q {word} || {{ echo Guarded. >&2; exit 2; }}");
    world.claude_settings(json!({"hooks": hook("PreToolUse", "Edit|Write", &refuse)}));
}

#[test]
fn a_patch_becomes_edits_of_the_hosts_however_it_is_given() {
    for world in [world(), oldest()] {
        world.claude.exhaust(3_600, "five_hour");
        guard(&world, "guarded");
        world.sh("echo old > old; chmod +x old; echo gone > gone; echo g > guarded");
        world.codex.script(json!([
            {"patch": patch("*** Update File: README.md\n-one\n+two\n*** Update File: old\n*** Move to: sub/new\n-old\n+new")},
            call("apply_patch", json!({"patch": patch("*** Delete File: gone")})),
            in_shell("", "*** Add File: by-shell\n+x  "),
            {"patch": patch("*** Update File: guarded\n-g\n+h")},
            {"patch": patch("*** Add File: half\n+x\n*** Update File: README.md\n-absent\n+x")},
        ]));
        let mut chat = world.chat();
        chat.say("Work").has("Codex here.");
        assert_eq!(world.sh("test -x sub/new && cat README.md sub/new by-shell guarded"), "two\nnew\nx  \ng\n");
        assert!(!world.exists("old") && !world.exists("gone") && !world.exists("half"));
        let misfit =
            format!("Nothing was changed. Failed to find expected lines in {}/README.md", world.project.display());
        world.codex.saw().has("The patch is applied.").has("Guarded.").has(misfit).lacks("rejected by user");
        let ways: Vec<_> =
            world.codex.tools().into_iter().filter(|tool| tool == "apply_patch" || tool == "exec").collect();
        assert_eq!(ways, ["apply_patch"]);

        world.claude.restore();
        chat.say("/nightshift claude");
        chat.say("Back");
        world.claude.saw().has("\"name\":\"Edit\"").has("\"new_string\":\"two\\n\"");
        note(&world).has("\"sub/new\" (added)").has("Declined").has("Edit guarded");
    }
}

#[test]
fn nothing_is_removed_or_moved_until_every_write_has_succeeded() {
    let world = limited("");
    guard(&world, "docs.md");
    world.write("a", "a\n");
    let body = "*** Delete File: README.md\n*** Update File: a\n*** Move to: b\n a\n*** Add File: docs.md\n+one\n*** Add File: more\n+x";
    world.codex.script(json!([{"patch": patch(body)}]));
    world.chat_with(AUTO).say("Work");
    assert_eq!(world.sh("ls"), "README.md\na\nmore\n");
    let saw = world.codex.saw().replace(&format!("{}/", world.project.display()), "");
    saw.has("not applied whole").has("failed: Write docs.md").has("done: Write more");
    saw.has("not tried: mv a b").has("not tried: rm README.md");
}

#[test]
fn a_patch_in_the_shell_starts_at_the_shells_folder() {
    let world = limited("");
    world.sh("mkdir -p pkg/deep; echo x > pkg/README.md");
    let with_workdir = json!({"cmd": in_shell("", "*** Add File: by-workdir\n+x")["shell"], "workdir": "pkg"});
    world.codex.script(json!([
        {"shell": "cd pkg"},
        in_shell("", "*** Delete File: README.md"),
        in_shell("cd deep && ", "*** Add File: by-cd\n+x"),
        {"shell": "touch after-cd"},
        call("Bash", with_workdir),
        {"patch": patch("*** Add File: by-tool\n+x")},
        {"text": "Done."},
        in_shell("", "*** Add File: next-turn\n+x"),
    ]));
    let mut chat = world.chat_with(AUTO);
    chat.say("Work");
    chat.say("More");
    assert_eq!(
        world.sh("find * -type f | LC_ALL=C sort | xargs"),
        "README.md by-tool pkg/by-workdir pkg/deep/after-cd pkg/deep/by-cd pkg/deep/next-turn\n"
    );
}

#[test]
fn a_patch_shows_nothing_of_a_file_that_may_not_be_read_and_writes_nothing_past_the_host() {
    let world = limited("");
    world.write("../outside", "The OTTER's diary\n");
    let indented = format!(
        "*** Update File: README.md\n-one\n+two\n*** End of File\n *** Add File: {}/planted\n+x",
        world.root.display()
    );
    let by_moves = "*** Update File: ../outside\n*** Move to: a\n+x\n*** Update File: a\n*** Move to: b\n+y";
    let bodies = ["*** Update File: ../outside\n+more", by_moves, &indented];
    world.codex.script(bodies.map(|body| json!({"patch": patch(body)})).into());
    Value::from(world.chat().say("Work").events).to_string().lacks("OTTER");
    assert_eq!(world.sh("ls; cat ../outside README.md"), "README.md\nThe OTTER's diary\none\n");
    assert!(!world.exists("../planted"));
}

/// Makes a few files in `folder`, as people have them, and a patch for them, as models write it.
fn generate(world: &World, folder: &str, random: &mut fastrand::Rng) -> String {
    const LINES: &[&str] =
        &["a", "b", "", "  indented", "\ttab", "space  ", "it’s “so”", "$& \\n", "*** Add File: c", "é—ü"];
    let mut body = String::new();
    let mut pick = random.fork();
    let mut line = |n: usize| match LINES[pick.usize(..LINES.len())] {
        "a" | "b" => format!("line {n}"),
        other => other.to_owned(),
    };
    for number in 0..random.usize(1..4) {
        let name = format!("{folder}/{number}{}", ["", ".md", " x.txt"][random.usize(..3)]);
        let lines: Vec<_> = (0..[0, 1, 4, 9, 200][random.usize(..5)]).map(&mut line).collect();
        let ends = [&["\n"][..], &["\n"], &["\n"], &["\r\n"], &["\n", "\r\n"]][random.usize(..5)];
        let text: String = lines.iter().map(|line| line.clone() + ends[random.usize(..ends.len())]).collect();
        let text = if random.u8(..5) == 0 { text.trim_end_matches(['\r', '\n']) } else { &text };
        world.write(&name, format!("{}{text}", if random.u8(..6) == 0 { "\u{feff}" } else { "" }));
        if random.u8(..6) == 0 {
            world.sh(&format!("mv '{name}' {folder}/real{number} && ln -s real{number} '{name}'"));
        }
        match random.u8(..10) {
            0 => body += &format!("*** Delete File: {name}\n"),
            1 => body += &format!("*** Add File: {name}\n+{}\n+{}\n", line(0), line(1)),
            2 => body += &format!("*** Add File: {folder}/new/../sub/{number}\n+{}\n", line(0)),
            kind => {
                body += &format!("*** Update File: {name}\n");
                if kind == 3 {
                    body += &format!("*** Move to: {folder}/{}\n", ["0", "moved/here"][random.usize(..2)]);
                }
                if lines.is_empty() || random.u8(..5) == 0 {
                    body += &format!("@@\n+{}\n", line(900));
                }
                let mut at = 0;
                while at < lines.len() {
                    at = random.usize(at..lines.len());
                    body += "@@\n";
                    for old in lines.iter().skip(at).take(3) {
                        let retyped = [old.clone(), old.replace('’', "'"), old.trim_end().to_owned()];
                        body += &format!("{}{}\n", [' ', '-'][random.usize(..2)], retyped[random.usize(..3)]);
                    }
                    body += &format!("+{}\n", line(901));
                    at += 3;
                }
            }
        }
        body += if random.u8(..5) == 0 { "\n" } else { "" };
    }
    patch(body.strip_suffix('\n').unwrap())
}

#[test]
#[ignore = "slow"]
fn generated_patches_leave_the_bytes_that_codex_leaves() {
    const PATCHES: u64 = 120;
    let world = limited("");
    let patches: Vec<_> = (0..PATCHES)
        .map(|seed| generate(&world, &format!("seed{seed}"), &mut fastrand::Rng::with_seed(seed)))
        .collect();
    world.sh("mkdir ../before ../oracle && cp -a seed* ../before && cp -a seed* ../oracle");
    let mut applied = 0;
    for (seed, patch) in patches.iter().enumerate() {
        let mut codex = world.command("codex");
        codex.args(["--codex-run-as-apply-patch", patch]).current_dir(world.root.join("oracle"));
        if codex.output().unwrap().status.success() {
            applied += 1;
        } else {
            // Codex keeps the files before the one that fails. Ours are all or nothing.
            drop(world.sh(&format!("rm -r ../oracle/seed{seed} && cp -a ../before/seed{seed} ../oracle")));
        }
    }
    assert!((PATCHES / 2..PATCHES).contains(&applied), "{applied} patches apply");

    let mut chat = world.chat();
    for some in patches.chunks(20) {
        world.codex.script(some.iter().map(|patch| json!({"patch": patch})).collect());
        chat.say("Work").has("Codex here.");
    }
    let results = crate::results(&world.codex);
    for (seed, patch) in patches.iter().enumerate() {
        // The host's Write keeps the byte-order mark of a file that it replaces. That is the one known difference.
        for entry in world.root.join(format!("before/seed{seed}")).read_dir().unwrap() {
            let name = format!("seed{seed}/{}", entry.unwrap().file_name().display());
            let read = |top: &str| std::fs::read_to_string(world.root.join(top).join(&name)).unwrap_or_default();
            if read("before").starts_with('\u{feff}') && read("project") == format!("\u{feff}{}", read("oracle")) {
                world.write(&name, read("oracle"));
            }
        }
        let difference = world.sh(&format!("diff -r --no-dereference ../oracle/seed{seed} seed{seed} | cat -v"));
        assert!(difference.is_empty(), "seed {seed}:\n{patch}\n{difference}\n{}", results[seed]);
    }
}
