//! `cargo xtask real-servers`: the real local servers each cover a turn, and a real model does the main job.
//!
//! The model of the first part is too weak to use a tool. So each server must itself show that the tools reached its prompt.

mod main_job;

use std::fs::File;
use std::io::Read;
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Part {
    /// Each server covers a turn
    Servers,
    /// A model that calls tools takes over, and its change is undone
    Takeover,
    /// The same model takes the trial of `doctor --live`
    Trial,
}

struct Programs {
    helper: PathBuf,
    llama_cpp: PathBuf,
    ollama: PathBuf,
}

/// With no `parts`, all are run.
pub(crate) fn run(parts: &[Part]) -> Result<()> {
    tools::prepare_worlds()?;
    let programs = Programs {
        helper: shell::build_helper()?,
        llama_cpp: conda::install(&[LLAMA_CPP])?.join("llama-server"),
        ollama: conda::install(&[OLLAMA])?.join("ollama"),
    };
    let is_wanted = |part| parts.is_empty() || parts.contains(&part);
    if is_wanted(Part::Servers) {
        each_server(&programs)?;
    }
    if !is_wanted(Part::Takeover) && !is_wanted(Part::Trial) {
        return Ok(());
    }
    let model = main_job::Model::start(&programs)?;
    if is_wanted(Part::Takeover) {
        model.take_over(&programs.helper)?;
    }
    if is_wanted(Part::Trial) {
        model.take_trial(&programs.helper)?;
    }
    Ok(())
}

fn each_server(Programs { helper, llama_cpp, ollama }: &Programs) -> Result<()> {
    let weights = model_files(MODEL)?;
    // The servers get an emptied environment too, and end with this world.
    let mut machine = World::new(helper);
    machine.refuse_outside_traffic();

    let by_ollama = Server::ollama(&mut machine, ollama)?;
    machine.write(
        "Modelfile",
        format!("FROM {}\nTEMPLATE \"\"\"{GO_TEMPLATE}\"\"\"\nPARAMETER num_predict 24\n", weights.display()),
    );
    shell::output(machine.command(ollama).args(["create", "tiny"]).stderr(Stdio::null()))?;
    cover(helper, "Ollama", Way::CodexOllama, &by_ollama, &by_ollama)?;
    cover(helper, "Ollama", Way::Messages, &by_ollama, &by_ollama)?;

    let converted = converted_model(&machine)?;
    machine.write("template", JINJA_TEMPLATE);
    let start_llama_cpp = || {
        let port = free_port()?;
        let mut server = machine.command(llama_cpp);
        server.env("LLAMA_SERVER_SLOTS_DEBUG", "1");
        server.args("--jinja --chat-template-file template --ctx-size 4096 --predict 24 --model".split(' '));
        Server::start(&machine, server.arg(&converted).args(["--port", &port.to_string()]), port, "/health")
    };
    // A server for each way, since a slot keeps its last prompt.
    for way in [Way::CodexProvider, Way::Messages] {
        let by_llama_cpp = start_llama_cpp()?;
        cover(helper, "llama.cpp", way, &by_llama_cpp, &by_llama_cpp)?;
    }

    let behind = start_llama_cpp()?;
    let port = free_port()?;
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
    cover(helper, "LiteLLM", Way::CodexProvider, &by_litellm, &behind)
}

/// Ollama converts a model to llama.cpp's format as it takes it in.
fn converted_model(machine: &World) -> Result<PathBuf> {
    let blobs = machine.home.join(".ollama/models/blobs").read_dir()?.flatten().map(|blob| blob.path());
    let is_converted = |blob: &PathBuf| {
        let mut start = [0; 4];
        File::open(blob).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"GGUF"
    };
    // The smaller of two is the quantized one.
    blobs
        .filter(is_converted)
        .min_by_key(|blob| blob.metadata().map_or(0, |file| file.len()))
        .context("Ollama made no model")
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
    let mut world = World::new(helper);
    let name = format!("{name} ({way:?})");
    let logged = runner.log().len();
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
    fn ollama(machine: &mut World, program: &Path) -> Result<Self> {
        let port = free_port()?;
        machine.env.insert("OLLAMA_HOST".into(), format!("127.0.0.1:{port}"));
        machine.env.insert("OLLAMA_DEBUG".into(), "2".into());
        Self::start(machine, machine.command(program).arg("serve"), port, "/api/version")
    }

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

fn model_files(model: &str) -> Result<PathBuf> {
    let folder = testkit::workspace().join("target/tools").join(model);
    for name in MODEL_FILES.iter().filter(|name| !folder.join(name).exists()) {
        let url = format!("https://huggingface.co/{model}/resolve/main/{name}");
        let partial = folder.join("partial");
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
