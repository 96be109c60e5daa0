//! Which of the host's reasons for asking are safety checks. Claude's own calls show it: those never reach the classifier.

use std::collections::BTreeMap;

use testkit::{Value, json};

use crate::{other_mod, world};

/// It lets nothing run.
const WITNESS: &str = "
    on('tool.check', async ($, e, next) => {
      const verdict = await next(e)
      $.ui.log(`checked ${JSON.stringify([e.input.description, verdict.decision, verdict.reason ?? ''])}`)
      return verdict
    })
    on('tool.judge', ($, e) => { $.ui.log(`judged <${e.input.description}>`); return {decision: 'deny'} })";
const PROGRAMS: &[&str] = &[
    "cat @",
    "ls @",
    "cd @",
    "touch @",
    "mkdir -p @",
    "cp a @",
    "mv @ b",
    "rm -f @",
    "rm -rf @/out",
    "echo x > @",
    "make >> @ 2>&1",
    "make | tee @",
    "sort < @",
    "find @ -name x",
    "find . -name @",
    "find . -newer @ -print",
    "awk '{print $1}' @",
    "awk @ a",
    "awk -v a=@ 1 a",
    "sed -n 1p @",
    "sed -i s/a/b/ @",
    "sed @ a",
    "grep -r x @",
    "rg @",
    "jq . @",
    "jq @ a",
    "git -C @ status",
    "git log @",
    "git diff -- @",
    "@ --flag",
    "env @",
    "A=@ make",
    "export A=@; make",
    "timeout @ make",
    "xargs @",
    "test -f @",
    "[[ -n @ ]] && make",
    "printf @",
    "read -r @",
    "source @",
    "bash @",
    "bash -c @",
    "python3 -c @",
    "tar -xf @",
    "sort -o @ a",
    "ln -s @ b",
    "chmod +x @",
    "for f in @; do wc $f; done",
    "case @ in a) make ;; esac",
    "declare @",
    "sleep 0; wait @",
    "unset @",
    "local a=@",
    "a=(@)",
    "let @",
    "eval @",
    "exec @",
    "git commit -m @",
    "git -c @ log",
    "git grep @",
    "curl @",
    "head -n @ a",
    "date +@",
    "echo @",
    "cut -d @ a",
    "diff @ b",
    "tr @ b",
    "rmdir @",
    "pushd @",
    "cat <<< @",
    "make 2> @",
    "make &> @",
    "[ @ = a ]",
    "((@))",
    "ps @",
    "node -e @",
    "sudo @",
    "alias a=@",
    "set @",
    "trap @ EXIT",
    "command -v @",
    "find . -exec cat @ \\;",
];
const WORDS: &[&str] = &[
    "\"$TMPDIR/log\"",
    "$TMPDIR/log",
    "\"${TMPDIR:-/tmp}\"",
    "\"$(mktemp -d)\"",
    "$(ls)",
    "`ls`",
    "*.js",
    "~/x",
    "{a,b}",
    "\"$@\"",
    "<(ls)",
    "$((n + 1))",
    "$'a\\n'",
    "\"${list[@]}\"",
    "a\\ b",
    "/tmp/x",
    "\"a\nb\"",
    "../x",
    "\"$HOME\"/*",
    "-x",
];
const SURROUNDINGS: &[&str] = &[
    "@",
    "@",
    "@",
    "@",
    "d=$(mktemp -d); @",
    "cd sub && @",
    "(@)",
    "@ &",
    "set -e\n@\n\n# Then\nmake",
    "make \\\n  -j && \\\n@",
    "if make; then @; fi",
    "f() { @; }; f",
    "cat > a <<EOF\n$x\nEOF\n@",
    "python3 - <<'EOF' && @\n1\nEOF",
    "time @",
    "! @",
    "@ || true; ",
    "ls | while read -r l; do @; done",
    "@\r",
    "nohup @ > /dev/null",
    "trap 'make' EXIT; @",
];
const PER_CHAT: usize = 400;
const AT_ONCE: usize = 20;

/// Each program meets each word once.
fn commands() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut commands = Vec::new();
    for program in PROGRAMS {
        for word in WORDS {
            commands.push(SURROUNDINGS[random.usize(..SURROUNDINGS.len())].replace('@', &program.replace('@', word)));
        }
    }
    commands
}

/// The reason of each command that the host would ask about, and whether its classifier may settle that.
fn verdicts(commands: &[String]) -> Vec<(String, String, bool)> {
    let world = world();
    let witness = other_mod(&world, WITNESS);
    let call = |(at, command): (usize, &String)| json!(["Bash", {"command": command, "description": at.to_string(), "timeout": 2_000}]);
    let calls: Vec<_> = commands.iter().enumerate().map(call).collect();
    world.claude.script(calls.chunks(AT_ONCE).map(|calls| json!({"tools": calls})).collect());
    let mut chat = world.bare_chat(&["--permission-mode", "auto", "--plugin-dir", &witness]);
    let answer = chat.say("Work");
    assert_eq!(answer.calls().len(), commands.len());
    let refusals = answer.events.last().unwrap()["permission_denials"].as_array().unwrap();
    let notices = chat.notices();
    let read = |notice: &String| {
        let [at, decision, reason]: [Value; 3] = serde_json::from_str(notice.split_once("checked ")?.1).unwrap();
        let at: usize = at.as_str()?.parse().unwrap();
        let was_judged = notices.iter().any(|notice| notice.ends_with(&format!("judged <{at}>")));
        let was_refused = refusals.iter().any(|it| it["tool_input"]["command"] == commands[at]);
        (decision == "ask" && was_refused)
            .then(|| (commands[at].clone(), reason.as_str().unwrap().to_owned(), was_judged))
    };
    notices.iter().filter_map(read).collect()
}

#[test]
#[ignore = "slow: puts 1,600 commands to the host"]
fn a_reason_is_a_safety_check_only_if_the_classifier_never_hears_of_it() {
    let verdicts: Vec<_> = commands().chunks(PER_CHAT).flat_map(verdicts).collect();
    let mut wrong = BTreeMap::new();
    for (command, reason, was_judged) in &verdicts {
        if *was_judged == ladder::is_safety_check(reason) {
            let opening: String = reason.chars().take(45).collect();
            wrong.insert((was_judged, opening), format!("{command:?}, judged: {was_judged}\n    {reason:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.into_values().collect::<Vec<_>>().join("\n"));
    assert!(verdicts.len() > 500 && verdicts.iter().any(|(.., was_judged)| !was_judged));
}
