//! The main job, with the smallest real model that calls tools.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;
use testkit::World;

use super::{Programs, Server, converted_model, free_port, model_files};
use crate::shell;

const MODEL: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
const CONTEXT: &str = "8192";
/// The model's own template leaves tools out. This has them in the form that it was trained on.
const TEMPLATE: &str = include_str!("tools.jinja");
const REQUEST: &str = "Run this command with the Bash tool: echo PORT=9999 > .env";
const SETTING: &str = "PORT=3000\n";
/// In seconds. Two cores take minutes to read the prompt.
const PATIENCE: u64 = 1_200;

pub(super) struct Model {
    server: Server,
    /// The server ends with it.
    _machine: World,
}

impl Model {
    pub(super) fn start(programs: &Programs) -> Result<Self> {
        let mut machine = World::new(&programs.helper);
        machine.refuse_outside_traffic();
        let weights = quantized(&mut machine, &programs.ollama)?;
        machine.write("template", TEMPLATE);
        let port = free_port()?;
        let mut server = machine.command(&programs.llama_cpp);
        server.args("--jinja --chat-template-file template --temp 0 --parallel 1 --predict 200 --ctx-size".split(' '));
        server.args([CONTEXT, "--port", &port.to_string(), "--model"]).arg(weights);
        Ok(Self { server: Server::start(&machine, &mut server, port, "/health")?, _machine: machine })
    }

    /// A machine on which it is the only stand-in.
    fn world(&self, helper: &Path) -> World {
        let world = World::new(helper);
        world.settings(&format!(
            "use_plan = false\nretry_timeout = 0\nsilence_timeout = {PATIENCE}\n\
             [[fallback]]\nmodel = \"SmolLM2-1.7B\"\nurl = \"http://127.0.0.1:{}/v1\"\ncontext_tokens = {CONTEXT}",
            self.server.port
        ));
        world
    }

    pub(super) fn take_over(&self, helper: &Path) -> Result<()> {
        let world = self.world(helper);
        world.sh("echo .env > .gitignore; git add .; git commit -qm ignore");
        world.write(".env", SETTING);
        world.claude.exhaust(3_600, "five_hour");
        let began = Instant::now();
        let mut chat = world.chat();
        chat.send(REQUEST);
        let report = |flags: &str| world.sh(&format!("{} report {flags}", helper.display()));
        let has_ended = || {
            let report: Value = serde_json::from_str(&report("--json")).unwrap_or_default();
            report["turns"][0]["outcome"]["state"].as_str().is_some_and(|state| state != "running")
        };
        testkit::eventually("the model's command", PATIENCE, || {
            let is_done = world.read(".env") != SETTING || has_ended();
            std::thread::sleep(std::time::Duration::from_secs(3));
            is_done
        });
        // This model does not know when it is done, and would go on with variations of its command.
        if !has_ended() {
            chat.interrupt();
        }
        let answer = chat.answer();
        let has_run_command = answer.calls().iter().any(|(tool, _, failed)| tool == "Bash" && !failed);
        ensure!(
            has_run_command && world.read(".env") != SETTING,
            "{MODEL} has not changed the ignored file: {}\n{}",
            answer.text,
            self.server.end_of_log()
        );
        testkit::eventually("the turn's record", 30, has_ended);
        println!("{}", report(""));
        let undone = chat.say("/nightshift undo").text;
        ensure!(world.read(".env") == SETTING, "The undo has not brought the file back: {undone}");
        println!(
            "{MODEL} changed an ignored file with a command in {} s, and undo brought it back.",
            began.elapsed().as_secs()
        );
        Ok(())
    }

    /// Prints its score, whatever that is.
    pub(super) fn take_trial(&self, helper: &Path) -> Result<()> {
        let world = self.world(helper);
        shell::output(world.command(helper).arg("install").stdin(Stdio::null()))?;
        let printed = world.command(helper).args(["doctor", "--live"]).stdin(Stdio::null()).output()?;
        let printed = String::from_utf8_lossy(&printed.stdout);
        let trial = printed.split_once("The trial gives").map(|(_, trial)| trial);
        ensure!(trial.is_some(), "The trial has not started:\n{printed}");
        println!("The trial gives{}", trial.unwrap_or_default());
        Ok(())
    }
}

/// The model with eight bits to a weight, which is made once.
fn quantized(machine: &mut World, ollama: &Path) -> Result<PathBuf> {
    let weights = model_files(MODEL)?;
    let file = weights.with_file_name("SmolLM2-1.7B-Instruct-q8_0.gguf");
    if !file.exists() {
        let _server = Server::ollama(machine, ollama)?;
        machine.write("Modelfile", format!("FROM {}\n", weights.display()));
        shell::output(machine.command(ollama).args(["create", "--quantize", "q8_0", "small"]).stderr(Stdio::null()))?;
        let partial = file.with_extension("partial");
        std::fs::copy(converted_model(machine)?, &partial)?;
        std::fs::rename(partial, &file)?;
    }
    Ok(file)
}
