//! `cargo xtask real-servers`: the real local servers each cover a turn, with a small real model.
//!
//! The model is too weak to use a tool. So each server must itself show that the tools reached its prompt.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testkit::World;

use crate::shell::{self, command};
use crate::{conda, tools};

const LLAMA_CPP: &str = "llama.cpp=9222=cpu*";
const OLLAMA: &str = "ollama=0.24.0=cpu*";
const LITELLM: &str = "1.108.22";
/// LiteLLM does not start without a key. The other servers ignore it.
const MADE_UP_KEY: &str = "sk-made-up-for-a-server-on-loopback-0123456789";
const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const MODEL_FILES: &[&str] = &["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"];
/// The model's own templates leave tools out. These are for llama.cpp and for Ollama.
const JINJA_TEMPLATE: &str = "{% if tools %}TOOLS {{ tools | tojson }}\n{% endif %}\
    {% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}\
    <|im_start|>assistant\n";
const GO_TEMPLATE: &str = "{{ if .Tools }}TOOLS {{ range .Tools }}{{ . }}{{ end }}\n{{ end }}\
    {{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}{{ range .ToolCalls }}{{ .Function.Name }}{{ end }}<|im_end|>\n{{ end }}\
    <|im_start|>assistant\n";

pub fn run() -> Result<()> {
    tools::prepare_worlds()?;
    let (helper, weights) = (shell::build_helper()?, model_files()?);
    let [llama_cpp, ollama] =
        [conda::install(&[LLAMA_CPP])?.join("llama-server"), conda::install(&[OLLAMA])?.join("ollama")];
    // The servers get an emptied environment too, and end with this world.
    let mut machine = World::new(&helper);
    machine.refuse_outside_traffic();

    let port = free_port()?;
    machine.env.extend(
        [("OLLAMA_HOST", &*format!("127.0.0.1:{port}")), ("OLLAMA_DEBUG", "2")]
            .map(|(name, value)| (name.into(), value.into())),
    );
    let by_ollama = Server::start(&machine, machine.command(&ollama).arg("serve"), port, "/api/version")?;
    machine.write(
        "Modelfile",
        format!("FROM {}\nTEMPLATE \"\"\"{GO_TEMPLATE}\"\"\"\nPARAMETER num_predict 24\n", weights.display()),
    );
    shell::output(machine.command(&ollama).args(["create", "tiny"]).stderr(Stdio::null()))?;
    cover(&helper, "Ollama", Way::CodexOllama, &by_ollama, &by_ollama)?;
    cover(&helper, "Ollama", Way::Messages, &by_ollama, &by_ollama)?;

    // Ollama has converted the model to llama.cpp's format.
    let blobs = machine.home.join(".ollama/models/blobs").read_dir()?.flatten();
    let converted =
        blobs.max_by_key(|blob| blob.metadata().map_or(0, |file| file.len())).context("Ollama made no model")?;
    machine.write("template", JINJA_TEMPLATE);
    let start_llama_cpp = || {
        let (port, mut server) = (free_port()?, machine.command(&llama_cpp));
        server.env("LLAMA_SERVER_SLOTS_DEBUG", "1");
        server.args("--jinja --chat-template-file template --ctx-size 4096 --predict 24 --model".split(' '));
        Server::start(&machine, server.arg(converted.path()).args(["--port", &port.to_string()]), port, "/health")
    };
    // A server for each way, since a slot keeps its last prompt.
    for way in [Way::CodexProvider, Way::Messages] {
        let by_llama_cpp = start_llama_cpp()?;
        cover(&helper, "llama.cpp", way, &by_llama_cpp, &by_llama_cpp)?;
    }

    let (behind, port) = (start_llama_cpp()?, free_port()?);
    let params = format!(
        "{{model: hosted_vllm/tiny, api_base: 'http://127.0.0.1:{}/v1', use_chat_completions_api: true}}",
        behind.port
    );
    machine.write(
        "litellm.yaml",
        format!(
            "model_list: [{{model_name: tiny, litellm_params: {params}}}]\nlitellm_settings: {{drop_params: true}}\n"
        ),
    );
    let mut litellm = machine.command(litellm()?);
    litellm.args(["--config", "litellm.yaml", "--host", "127.0.0.1", "--port", &port.to_string()]);
    litellm.env("LITELLM_MASTER_KEY", MADE_UP_KEY).env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    let by_litellm = Server::start(&machine, &mut litellm, port, "/health/liveliness")?;
    cover(&helper, "LiteLLM", Way::CodexProvider, &by_litellm, &behind)
}

/// How a server is reached.
#[derive(Clone, Copy, Debug)]
enum Way {
    /// The manual's own example. Only the port differs.
    CodexOllama,
    CodexProvider,
    Messages,
}

/// Has `server` cover a turn. `runner` is the one that runs the model.
fn cover(helper: &Path, name: &str, way: Way, server: &Server, runner: &Server) -> Result<()> {
    let (mut world, name, logged) = (World::new(helper), format!("{name} ({way:?})"), runner.log().len());
    let url = format!("http://127.0.0.1:{}/v1", server.port);
    let entry = match way {
        Way::CodexOllama => {
            world.env.insert("CODEX_OSS_BASE_URL".into(), url);
            "provider = \"ollama\""
        }
        Way::CodexProvider => {
            world.env.insert("LOCAL_KEY".into(), MADE_UP_KEY.into());
            world.configure_codex(&format!(
                r#"model_providers.local = {{ name = "local", base_url = "{url}", env_key = "LOCAL_KEY" }}"#
            ));
            "provider = \"local\"\ncontext_tokens = 4096"
        }
        Way::Messages => &format!("url = \"{url}\"\ncontext_tokens = 4096"),
    };
    world.settings(&format!("retry_timeout = 0\n[[fallback]]\nmodel = \"tiny\"\n{entry}"));
    world.claude.exhaust(3_600, "five_hour");
    world.codex.script(serde_json::json!([{"limit": true}]));
    let answer = world.chat().say("Say hello to the heron.");
    let report: Value = serde_json::from_str(&world.sh(&format!("{} report --json", helper.display())))?;
    let turn = report["turns"].as_array().and_then(|turns| turns.last()).cloned().unwrap_or_default();
    let has_answered = turn["outcome"]["state"] == "finished" && turn["fallback"].is_string();
    ensure!(has_answered, "{name} has not covered the turn: {}\n{}", answer.text, server.end_of_log());
    let is_whole_prompt = |line: &str| {
        ["TOOLS", "old_string", "standing in for Claude", "the heron", "<|im_start|>"]
            .iter()
            .all(|part| line.contains(part))
    };
    // Ollama logs each prompt, and llama.cpp shows it on a page.
    let slots = world.sh(&format!("curl --silent http://127.0.0.1:{}/slots", runner.port));
    ensure!(
        runner.log().get(logged..).unwrap_or_default().lines().chain([&*slots]).any(is_whole_prompt),
        "{name} has not put the tools, the instructions and the request in one prompt.\n{}",
        runner.end_of_log()
    );
    println!(
        "{name}: covered the turn in {:.0} s, with the tools in a prompt of {} tokens.",
        answer.took.as_secs_f64(),
        turn["tokens"]["input"]
    );
    Ok(())
}

struct Server {
    process: Child,
    port: u16,
    log: PathBuf,
}

impl Server {
    /// Returns once `health` is a page of it.
    fn start(machine: &World, program: &mut Command, port: u16, health: &str) -> Result<Self> {
        let log = machine.root.join(format!("{port}.log"));
        let file = File::create(&log)?;
        let server =
            Self { process: program.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()?, port, log };
        let mut curl = machine.command("curl");
        curl.args("--silent --fail --retry 120 --retry-delay 1 --retry-all-errors".split(' '));
        let is_up = curl.arg(format!("http://127.0.0.1:{port}{health}")).output()?.status.success();
        ensure!(is_up, "{program:?} has not started.\n{}", server.end_of_log());
        Ok(server)
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    fn end_of_log(&self) -> String {
        let log = self.log();
        log[log.floor_char_boundary(log.len().saturating_sub(3_000))..].to_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("warning: a server cannot be ended: {error}");
        }
    }
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn model_files() -> Result<PathBuf> {
    let folder = testkit::workspace().join("target/tools").join(MODEL);
    for name in MODEL_FILES.iter().filter(|name| !folder.join(name).exists()) {
        let (url, partial) = (format!("https://huggingface.co/{MODEL}/resolve/main/{name}"), folder.join("partial"));
        shell::run(
            command("curl")
                .args(["--fail", "--silent", "--show-error", "--location", "--create-dirs", &url, "--output"])
                .arg(&partial),
        )?;
        std::fs::rename(partial, folder.join(name))?;
    }
    Ok(folder)
}

fn litellm() -> Result<PathBuf> {
    let folder = testkit::workspace().join(format!("target/tools/litellm-{LITELLM}"));
    if !folder.join("bin/litellm").exists() {
        shell::run(command("python3").args(["-m", "venv"]).arg(&folder))?;
        shell::run(command(folder.join("bin/pip")).args([
            "install",
            "--quiet",
            &format!("litellm[proxy]=={LITELLM}"),
        ]))?;
    }
    Ok(folder.join("bin/litellm"))
}
