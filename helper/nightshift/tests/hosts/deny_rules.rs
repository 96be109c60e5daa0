//! Claude's deny rules in Codex's sandbox, with Claude Code itself as the judge of what they mean.

use testkit::{Expect, World, json};

use crate::{engine, limited, oldest, other_mod, world};

/// Each rule of the project's, with files on both sides of it. No rule matches another's files.
const TABLE: &[(&str, &[&str])] = &[
    ("Read(./.env)", &[".env", "pkg/.env", "up/.ENV", ".envy"]),
    ("Read(*.pem)", &["a.pem", "pkg/A.PEM", "a.pem.txt"]),
    ("Read(!public.pem)", &["public.pem", "pkg/public.pem"]),
    ("Read(/top.key)", &["top.key", "pkg/top.key"]),
    ("Read(./secrets/**)", &["secrets/k", "secrets/deep/k", "pkg/secrets/k", "up/Secrets/k"]),
    ("Read(/vault/**)", &["vault/k", "pkg/vault/k"]),
    ("Read(keys/)", &["keys/k", "pkg/keys/k"]),
    ("Read(./flat/*)", &["flat/k", "flat/deep/k", "pkg/flat/k"]),
    ("Read(src/*.ts)", &["src/a.ts", "src/deep/a.ts", "pkg/src/a.ts"]),
    ("Read(./lib/**/*.js)", &["lib/a.js", "lib/deep/a.js", "pkg/lib/a.js"]),
    ("Read(./config/k.json)", &["config/k.json", "pkg/config/k.json"]),
    ("Read(**/id_?sa)", &["id_rsa", "pkg/id_dsa", "id_rsa.pub"]),
    ("Read(n[12])", &["n1", "n3"]),
    (r"Read(b\[1\])", &["b[1]", "b1"]),
    (r"Read(p\(1\))", &["p(1)"]),
    ("Read({x,y})", &["{x,y}", "x"]),
    ("Read(#draft)", &["#draft"]),
    ("Read(my notes)", &["pkg/my notes"]),
    ("Read(~/.aws/**)", &["../home/.aws/credentials", "../home/other/.aws/credentials"]),
    ("Read(~/*.gpg)", &["../home/a.gpg", "../home/other/a.gpg"]),
    ("Read(//**/anywhere)", &["pkg/anywhere"]),
    ("Edit(./locked.txt)", &["locked.txt", "pkg/LOCKED.txt"]),
    ("Edit(*.lock)", &["a.lock", "pkg/b.lock"]),
    ("Edit(/gen/**)", &["gen/a", "pkg/gen/a"]),
];
/// The user's own rules, whose `/` is elsewhere, and which a project's exception does not reach.
const USERS: &[(&str, &[&str])] =
    &[("Read(/own.txt)", &["own.txt", "../home/.claude/own.txt"]), ("Read(*.crt)", &["open.crt"])];

const ASK: &str = "on('session.start', async ($, e, next) => { await $.command.register({name: 'ask', description: 'Asks'}); return next(e) })
    on('command.run', {command: 'ask'}, async ($, e) => {
      const verdicts = []
      for (const file_path of JSON.parse(await $.fs.read(e.args))) {
        const denies = async (tool, input) => (await $.tool.check({tool, input})).decision === 'deny'
        verdicts.push(await denies('Read', {file_path}) ? 'closed' : await denies('Write', {file_path, content: ''}) ? 'read-only' : 'open')
      }
      await $.fs.write(e.args, verdicts.join(' '))
      return {text: 'Asked.'}
    })";

#[test]
fn the_sandbox_closes_what_claude_code_closes() {
    for world in [world(), oldest()] {
        world.settings(&engine("app-server"));
        let rules = |table: &[(&'static str, _)]| table.iter().map(|(rule, _)| *rule).collect::<Vec<_>>();
        let ours = [rules(TABLE), vec!["Read(!open.crt)"]].concat();
        world.claude_settings(json!({"permissions": {"deny": ours}}));
        world.write("../home/.claude/settings.json", json!({"permissions": {"deny": rules(USERS)}}).to_string());
        let names: Vec<_> = TABLE.iter().chain(USERS).flat_map(|(_, names)| *names).collect();
        for name in &names {
            world.write(name, "text");
        }
        let paths: Vec<_> = names.iter().map(|name| world.project.join(name).canonicalize().unwrap()).collect();
        world.write("../paths", json!(paths).to_string());
        world.write("../list", names.iter().map(|name| format!("{name}\n")).collect::<String>());

        let mut chat = world.chat_with(&["--plugin-dir", &other_mod(&world, ASK)]);
        chat.say(&format!("/ask {}/paths", world.root.display()));
        // Outside the project nothing is writable, with or without a rule.
        let shell = r#"while read -r f; do
            if ! cat "$f" >/dev/null; then echo closed; elif [ "${f#../}" != "$f" ] || echo >> "$f"; then echo open; else echo read-only; fi
        done < ../list > verdicts"#;
        world.codex.script(json!([{"shell": shell}]));
        chat.ask_codex("Try").has("Codex here.");
        let table = |verdicts: String| -> Vec<_> {
            names.iter().zip(verdicts.split_whitespace()).map(|(name, verdict)| format!("{name} {verdict}")).collect()
        };
        let hosts = table(world.read("../paths"));
        assert_eq!(table(world.read("verdicts")), hosts);
        hosts.join("\n").has("pkg/.env closed").has("pkg/A.PEM closed").has(".envy open").has("a.lock read-only");
    }
}

#[test]
fn a_rule_that_cannot_be_enforced_holds_codex_back() {
    for (rule, cause) in [("Read(secrets/[a)", "is not clear"), ("Read(//**)", "closing all of")] {
        let world = limited(&engine("app-server"));
        world.claude_settings(json!({"permissions": {"deny": [rule]}}));
        let text = world.chat().say("Work").text;
        assert!(text.contains("held back") && text.contains(cause), "{rule}: {text}");
        assert!(world.codex.requests().is_empty());
    }
}

fn reads(world: &World, flags: &[&str]) -> String {
    world.write("pkg/.env", "WALRUS");
    world.codex.script(json!([{"shell": "cat pkg/.env; touch ../outside; echo ran-$((1))"}]));
    world.chat_with(flags).say("Work");
    world.codex.saw()
}

#[test]
fn a_rule_on_the_command_line_holds() {
    reads(&limited(&engine("app-server")), &["--disallowedTools", "Read(.env)"]).has("ran-1").lacks("WALRUS");
}

#[test]
fn a_rule_holds_where_codexs_settings_lift_the_sandbox() {
    let world = limited(&engine("app-server"));
    world.configure_codex("sandbox_mode = \"danger-full-access\"");
    world.claude_settings(json!({"permissions": {"deny": ["Read(.env)"]}}));
    reads(&world, &[]).has("ran-1").lacks("WALRUS");
    assert!(world.exists("../outside"));
}
