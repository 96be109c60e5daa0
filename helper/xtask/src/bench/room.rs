//! What the room costs an edit, and what one server can carry.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use room::api::{Activity, Check, Event, Stake, Viewer};
use room::{Client, Marks, Team};
use serde_json::{Value, json};
use testkit::World;
use tokio::runtime::Runtime;

use super::{medians, report};

const STORED: u64 = 100_000;
const FILES: u64 = 2_000;
const AGENTS: u64 = 200;
/// Each agent checks and reports an edit about once a second.
const EDITS_EACH: u64 = 30;
const TARGET_MS: f64 = 50.0;

trait WaitFor {
    fn wait_for<C: room::api::Call>(&self, call: C) -> Result<C::Reply>;
}

impl WaitFor for Client {
    fn wait_for<C: room::api::Call>(&self, call: C) -> Result<C::Reply> {
        static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);
        Ok(RUNTIME.as_ref()?.block_on(self.call(call))?)
    }
}

pub(super) fn run(helper: &Path) -> Result<()> {
    local(helper)?;
    served(helper)
}

fn edit(agent: u64, file: u64) -> Event {
    Event {
        developer: format!("developer{agent}"),
        session_id: format!("chat{agent}"),
        event_type: "edit".into(),
        file_path: Some(format!("src/file{file}.ts")),
        checkout_id: Some(format!("checkout{agent}")),
        task_hint: Some("Carry on with the parser. ".repeat(8)),
        change_summary: Some("changed, +3/-1 lines".into()),
        symbols: Some(vec![format!("name{file}").into()]),
        git_branch: Some("main".into()),
        marks: Some(Marks { present: vec![1, 2, 3, 4], absent: vec![5, 6] }),
        ..Event::default()
    }
}

/// The command in Claude Code's settings, through `sh`, for a 600-line file that others have edited.
fn local(helper: &Path) -> Result<()> {
    let world = World::new(helper);
    ensure!(world.command(helper).args(["room", "join"]).output()?.status.success(), "joining failed");
    let file = world.sh("ls ~/.local/state/nightshift/rooms/*/room.sqlite3");
    let room = Client::local(file.trim().into(), String::new());
    let now = std::time::UNIX_EPOCH.elapsed()?.as_secs();
    for n in 0..STORED {
        // Spread over a day, the newest in the file that is checked.
        let timestamp = ((now - n * 86_400 / STORED) * 1_000).into();
        room.wait_for(Event { timestamp, ..edit(n % 7, n % FILES) })?;
    }
    drop(room);

    let functions: String = (0..200).map(|n| format!("export function name{n}() {{\n  return {n};\n}}\n")).collect();
    world.write("src/file0.ts", format!("import {{ name1 }} from './file1'\n{functions}"));
    let settings: Value = serde_json::from_str(&world.read(world.home.join(".claude/settings.json")))?;
    let command = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().context("no hook")?;
    let mut chat = 0;
    let [check, node] = medians(101, || {
        chat += 1;
        let input = json!({"file_path": "src/file0.ts", "old_string": "return 0;", "new_string": "return -1;"});
        let payload = json!({"hook_event_name": "PreToolUse", "session_id": chat.to_string(), "cwd": world.project,
            "tool_name": "Edit", "tool_input": input, "tool_use_id": "call"});
        world.write("../payload", payload.to_string());
        let start = Instant::now();
        let said = world
            .command("/bin/sh")
            .args(["-c", command])
            .stdin(std::fs::File::open(world.root.join("payload"))?)
            .output()?;
        let check = start.elapsed();
        ensure!(String::from_utf8_lossy(&said.stdout).contains("PARALLEL EDIT"), "the check gave no advisory");
        let start = Instant::now();
        world.command("node").args(["-e", "0"]).output()?;
        Ok([check, start.elapsed()])
    })?;
    report("A local check with 100,000 events stored, against `node -e 0`", "ms", check, node, Some(0.25));
    Ok(())
}

fn served(helper: &Path) -> Result<()> {
    let world = World::new(helper);
    let token = String::from_utf8(world.command(helper).args(["room", "create"]).output()?.stdout)?;
    let mut server =
        world.command(helper).args(["room", "serve", "--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn()?;
    let greeting =
        BufReader::new(server.stdout.as_mut().context("no output")?).lines().next().context("no server")??;
    let team = Team::new(greeting.rsplit(' ').next().unwrap_or_default(), &token)?;

    let agents: Vec<_> = (0..AGENTS)
        .map(|number| (number, team.clone()))
        .map(|(number, team)| std::thread::spawn(move || agent(number, &team)))
        .collect();
    let times =
        agents.into_iter().map(|agent| agent.join().ok().context("an agent panicked")?).collect::<Result<Vec<_>>>()?;
    let mut times = times.concat();
    times.sort();

    let client = Client::remote(team, String::new());
    let held = |file| {
        client
            .wait_for(Check { file_path: format!("src/file{file}.ts"), ..Check::default() })
            .map(|seen| seen.holders.len())
    };
    let kept = (0..FILES).map(held).sum::<Result<usize, _>>()?;
    let sent = (AGENTS * EDITS_EACH) as f64;
    let p99 = times[times.len() * 99 / 100].as_secs_f64() * 1e3;
    report("200 agents on one server: p99 of a request, against 50 ms", "ms", p99, TARGET_MS, Some(1.0));
    report("Their events lost, against those sent", "events", sent - kept as f64, sent, Some(0.0));
    server.kill()?;
    Ok(server.wait().map(drop)?)
}

/// Holds a claim, gets one heads-up, and times each request. A hook is a new process, so each has a new connection.
fn agent(number: u64, team: &Team) -> Result<Vec<Duration>> {
    let client = || Client::remote(team.clone(), String::new());
    let viewer = Viewer::chat(&format!("developer{number}"), &format!("chat{number}"));
    std::thread::sleep(Duration::from_millis(number * 5));
    let paths = vec![format!("src/file{number}.ts")];
    client().wait_for(Stake { task: "Carry on".into(), paths, viewer: viewer.clone(), ..Stake::default() })?;
    let mut times = Vec::new();
    let mut dice = fastrand::Rng::with_seed(number);
    for round in 0..EDITS_EACH {
        std::thread::sleep(Duration::from_millis(dice.u64(500..1_500)));
        if round == number % EDITS_EACH {
            let start = Instant::now();
            client().wait_for(Activity::glance(viewer.clone()))?;
            times.push(start.elapsed());
        }
        let file = (number * EDITS_EACH + round) % FILES;
        let file_path = format!("src/file{file}.ts");
        let imports = format!("name{},name{}", file + 1, file + 2);
        let scope = "file".to_owned();
        let memory = "1".to_owned();
        let start = Instant::now();
        client().wait_for(Check { file_path, imports, scope, memory, viewer: viewer.clone(), ..Check::default() })?;
        let checked = start.elapsed();
        client().wait_for(edit(number, file))?;
        times.extend([checked, start.elapsed() - checked]);
    }
    Ok(times)
}
