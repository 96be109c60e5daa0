//! Checks each link from Claude Code to Codex, one line each, and names the fix. Only `live` asks a model.

mod claude_settings;
mod fallbacks;
mod finding;
mod live;
mod takeover;

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, anyhow, bail, ensure};
use codex::{AppServer, Codex, Error, UserConfig, Version, Window};
use config::Environment;
use config::settings::{Engine, PROJECT_FILE, Settings};
use handoff::limit::Mode;
use handoff::text::{count, line};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use platform::Runtime;
use tokio::time::timeout;

use self::finding::{Finding, PATIENCE, cause, found};
use crate::hosts::claude::Claude;
use crate::hosts::plugin::{HELPER, PLUGIN, VERSION, plugin_folder};

const NO_SANDBOX: &str = "It is part of Codex. Without it, you are asked about each command that no rule allows.";

/// Whether anyone can cover. A check is left out when one that it rests on has failed.
pub(crate) async fn run(environment: &Environment, is_live: bool) -> bool {
    let project = std::env::current_dir().unwrap_or_else(|_| environment.home.clone());
    let mut report = Report::default();

    let mut host = None;
    if let Some(claude) = report.need("Claude Code", claude(environment, &project).await) {
        host = report.need("Plugin", plugin(environment, &claude).await).map(|plugin| (claude, plugin));
    }
    let claude_settings = claude_settings::ClaudeSettings::read(environment, &project);
    report.need("Hooks", claude_settings.allow_hooks());
    let settings = report.need("Settings", settings(environment));
    if let (Some(settings), Some(())) = (&settings, report.need("Project", project_file(&project))) {
        report.want("Takeover", switched_on(environment, settings, &project));
    }
    report.need("State", state(environment));
    let runtime = report.need("Sockets", sockets(environment));
    report.want("Git", git(environment).await);
    let host = host.filter(|_| settings.is_some());
    let settings = settings.unwrap_or_default();
    report.want("Audio", audio(environment, &settings).await);
    if environment.openclaw_config.exists() {
        report.want("OpenClaw", crate::openclaw::check(environment).await.and_then(|text| found((), text)));
    }

    let servers = serve::Servers::new(environment.clone());
    for (fallback, server) in settings.fallbacks.iter().filter_map(|it| Some((it, it.server.as_ref()?))) {
        let finding = fallbacks::check_server(&servers, fallback, server).await;
        report.has_server |= report.want("Fallback", finding).is_some();
    }
    let codex = report.need_for_codex("Codex", codex(environment, &settings).await);
    if codex.is_none() && report.has_server {
        println!("{:<5} {:<15} {NO_SANDBOX}", "note", "Sandbox");
    } else if codex.is_none() {
        let files = UserConfig::from_files(&environment.codex_home, &project).map_err(Into::into);
        report.need("Codex settings", files.and_then(|_| found((), "its files are valid")));
    }
    if let (Some(codex), Some(runtime)) = (codex, runtime) {
        let codex =
            environment.codex_tmp(&project).into_iter().fold(codex, |codex, tmp| codex.with_variable("TMPDIR", tmp));
        if let Some(config) = report.need("Codex settings", codex_config(environment, &codex, &project).await) {
            let trial =
                takeover::Trial { environment, project: &project, runtime: &runtime, codex: &codex, config: &config };
            try_codex(&mut report, &trial, &settings, &claude_settings).await;
        }
    }
    if is_live {
        let trial = match &host {
            Some((claude, plugin)) => live::run(environment, &settings, claude, plugin, !report.lacks_codex).await,
            None => Err(anyhow!("It needs Claude Code, the plugin and valid settings. No model was asked.")),
        };
        println!();
        report.need("Trial", trial);
    }
    report.finish()
}

async fn try_codex(
    report: &mut Report,
    trial: &takeover::Trial<'_>,
    settings: &Settings,
    claude_settings: &claude_settings::ClaudeSettings,
) {
    let takeover::Trial { environment, project, runtime, codex, config } = *trial;
    let started = app_server(codex, project, runtime).await;
    let server = match settings.engine {
        Engine::AppServer => report.need_for_codex("App-server", started),
        Engine::Exec => report.want("App-server", started),
    };
    let has_plan = report.need_for_codex("Login", login(codex, config, server.as_ref()).await);
    let setup = report.need("Sandbox", trial.run_command(claude_settings).await);
    if setup.is_some() {
        report.need("Its promises", trial.prove_promises().await);
    }
    if let Some(server) = server {
        if let (Some(setup), Some(_)) = (setup, has_plan) {
            report.need("Thread", takeover::start_thread(&server, &setup).await);
            for fallback in settings.fallbacks.iter().filter(|it| it.server.is_none()) {
                report.want("Fallback", fallbacks::check(environment, fallback, config, &server, &setup).await);
            }
        }
        if has_plan == Some(true) {
            report.want("Limits", limits(&server).await);
        }
        server.stop().await;
    }
}

#[derive(Default)]
struct Report {
    failures: usize,
    warnings: usize,
    /// A fallback can cover without Codex.
    has_server: bool,
    lacks_codex: bool,
}

impl Report {
    /// A check without which nobody can cover.
    fn need<T>(&mut self, name: &str, finding: Finding<T>) -> Option<T> {
        self.failures += usize::from(finding.is_err());
        show("FAIL", name, finding)
    }

    /// A check without which Codex cannot cover. With a server of the user's own, that is no fault.
    fn need_for_codex<T>(&mut self, name: &str, finding: Finding<T>) -> Option<T> {
        if !self.has_server {
            return self.need(name, finding);
        }
        self.lacks_codex |= finding.is_err();
        show("note", name, finding.context("Your fallbacks cover without it"))
    }

    /// A check without which Nightshift works less well.
    fn want<T>(&mut self, name: &str, finding: Finding<T>) -> Option<T> {
        self.warnings += usize::from(finding.is_err());
        show("warn", name, finding)
    }

    fn finish(self) -> bool {
        match (self.failures, self.warnings) {
            (0, 0) if self.lacks_codex => println!("\nYour fallbacks are ready to cover for Claude."),
            (0, 0) => println!("\nCodex is ready to cover for Claude."),
            (0, warnings) => println!("\nThe set-up works, with {}.", count(warnings, "warning")),
            (failures, _) => println!("\nFix {} above, then run this again.", count(failures, "failure")),
        }
        self.failures == 0
    }
}

fn show<T>(verdict: &str, name: &str, finding: Finding<T>) -> Option<T> {
    let (verdict, value, text) = match finding {
        Ok((value, text)) => ("ok", Some(value), text),
        Err(error) => (verdict, None, format!("{error:#}")),
    };
    println!("{verdict:<5} {name:<15} {}", line(&text, 1_000));
    value
}

async fn claude<'a>(environment: &'a Environment, project: &'a Path) -> Finding<Claude<'a>> {
    let claude = Claude::locate(environment, project).await?;
    let text = format!("{} at {}", claude.version, claude.program.display());
    found(claude, text)
}

async fn plugin(environment: &Environment, claude: &Claude<'_>) -> Finding<PathBuf> {
    let plugin = claude.plugin().await?.context("It is not installed in Claude Code. Run `nightshift install`.")?;
    let version = &plugin.version;
    let folder = plugin.folder();
    ensure!(plugin.enabled, "It is disabled. Run `claude plugin enable {PLUGIN}`.");
    if let Some(error) = plugin.errors.first() {
        bail!("Claude Code cannot load it ({error}). Run `nightshift install`.");
    }
    ensure!(folder.join("hooks").is_dir(), "Its files in {} are gone. Run `nightshift install`.", folder.display());
    ensure!(version == VERSION, "It is version {version}, and this helper is {VERSION}. Run `nightshift install`.");
    // Builds from Git share a version number. A plugin with no helper of its own uses this one.
    let is_stale = std::fs::read(folder.join(HELPER))
        .is_ok_and(|theirs| std::fs::read(&environment.helper).is_ok_and(|ours| ours != theirs));
    ensure!(!is_stale, "It holds another build of {VERSION} than this helper. Run `nightshift install`.");
    started_helper(environment, folder).await?;
    found(folder.to_owned(), format!("{version}, enabled, in {}", folder.display()))
}

/// Runs the helper that the mod would start, which looks in these places in this order.
async fn started_helper(environment: &Environment, plugin: &Path) -> anyhow::Result<()> {
    let find = |name: &Path| which::which_in(name, Some(&environment.path), std::env::current_dir().ok()?).ok();
    let named = environment.variables.text("NIGHTSHIFT_BIN").map(PathBuf::from).map(|name| find(&name).unwrap_or(name));
    let others =
        [Some(plugin.join(HELPER)), find("nightshift".as_ref()), Some(environment.home.join(".cargo/bin/nightshift"))];
    let helper = named.into_iter().chain(others.into_iter().flatten()).find(|helper| helper.exists());
    let helper = helper.context("Claude Code would find no helper. Run `nightshift install`.")?;
    let mut command = platform::async_command(&helper);
    let output = timeout(PATIENCE, command.arg("--version").stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let problem = match output {
        Ok(Ok(output)) if String::from_utf8_lossy(&output.stdout).contains(VERSION) => return Ok(()),
        Ok(Ok(_)) => format!("is not Nightshift {VERSION}"),
        Ok(Err(error)) => format!("cannot be run ({error})"),
        Err(_) => "does not answer".into(),
    };
    bail!("Its helper, {}, {problem}. Run `nightshift install`.", helper.display())
}

fn settings(environment: &Environment) -> Finding<Settings> {
    let settings = Settings::read(&environment.settings).map_err(correct_it)?;
    let path = environment.settings.display();
    found(settings, if environment.settings.exists() { path.to_string() } else { format!("the defaults (no {path})") })
}

fn project_file(project: &Path) -> Finding {
    Settings::default().within(project).map_err(correct_it)?;
    found((), project.display())
}

fn correct_it(error: anyhow::Error) -> anyhow::Error {
    anyhow!("{}. Correct that file.", format!("{error:#}").trim_end_matches(['.', '\n']))
}

/// Switching Codex off is a choice and not a fault, but it is why no takeover comes.
fn switched_on(environment: &Environment, settings: &Settings, project: &Path) -> Finding {
    ensure!(settings.enabled, "Switched off. Remove `enabled = false` from {}.", environment.settings.display());
    let is_enabled = settings.within(project)?.enabled;
    ensure!(is_enabled, "Switched off in this project. Remove `enabled = false` from its {PROJECT_FILE}.");
    ensure!(settings.mode != Mode::Claude, "The mode is `claude`, so Codex never takes over. Type `/nightshift auto`.");
    found((), format!("on, in mode {}", settings.mode))
}

fn state(environment: &Environment) -> Finding {
    let folder = environment.state.display();
    store::private_folder(&environment.state).and_then(|()| tempfile::tempfile_in(&environment.state)).map_err(
        |error| anyhow!("{folder} cannot be written ({error}). Correct its permissions, or set XDG_STATE_HOME."),
    )?;
    found((), folder)
}

fn sockets(environment: &Environment) -> Finding<Runtime> {
    let runtime = Runtime::create(&environment.tmp)?;
    let folder = runtime.folder().parent().unwrap_or(runtime.folder()).display().to_string();
    std::os::unix::net::UnixListener::bind(runtime.socket())
        .map_err(|error| anyhow!("No socket can be opened in {folder} ({error}). Set TMPDIR to a local folder."))?;
    found(runtime, folder)
}

async fn git(environment: &Environment) -> Finding {
    let mut git = platform::async_command("git");
    git.arg("--version").env("PATH", &environment.path).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
    let output = timeout(PATIENCE, git.output()).await.ok().and_then(Result::ok);
    let version = output.and_then(|output| Version::find(&String::from_utf8_lossy(&output.stdout)));
    found((), version.context("Git does not run, so Codex's changes cannot be shown or merged. Install Git.")?)
}

/// As the plugin's helper sees it, since a voice program from an archive is only there.
async fn audio(environment: &Environment, settings: &Settings) -> Finding {
    let installed = plugin_folder(environment).join(HELPER);
    let mut environment = environment.clone();
    if installed.exists() {
        environment.installed = installed;
    }
    if environment.voice().is_none() {
        return found((), crate::install::voice::NOT_BUILT);
    }
    found((), serve::voice::check(&environment, settings).await?)
}

async fn codex(environment: &Environment, settings: &Settings) -> Finding<Codex> {
    let codex = Codex::locate(&environment.search(settings.codex.clone())).await.map_err(|error| match error {
        Error::CannotStart { program, cause } => {
            let fix = match settings.codex {
                Some(_) => format!("Correct `codex` in {}", environment.settings.display()),
                None => "Install it again with `npm install -g @openai/codex`".to_owned(),
            };
            anyhow!("{} does not start ({cause}). {fix}.", program.display())
        }
        Error::Misplaced(program) => {
            let settings = environment.settings.display();
            anyhow!("{} does not start (there is no such file). Correct `codex` in {settings}.", program.display())
        }
        other => other.into(),
    })?;
    let text = format!("{} at {}", codex.version, codex.program.display());
    found(codex, text)
}

async fn codex_config(environment: &Environment, codex: &Codex, project: &Path) -> Finding<UserConfig> {
    let path = environment.codex_home.join("config.toml");
    let text = if path.exists() { path.display().to_string() } else { format!("the defaults (no {})", path.display()) };
    found(codex.settings(project).await?, text)
}

async fn app_server(codex: &Codex, project: &Path, runtime: &Runtime) -> Finding<AppServer> {
    let server = AppServer::start(codex, project, &runtime.folder().join("codex")).await.map_err(|error| {
        anyhow!(
            "It does not start ({}), so Codex cannot answer. Run `codex app-server` to see why. \
             `engine = \"exec\"` does without it, and without your hooks.",
            cause(error)
        )
    })?;
    found(server, "starts")
}

/// Finds out whether the login has a plan, and so limits.
async fn login(codex: &Codex, config: &UserConfig, server: Option<&AppServer>) -> Finding<bool> {
    let kind = match server {
        Some(server) => server.login().await,
        None if config.model_provider.is_some() => Ok("provider".to_owned()),
        None => codex.has_login().await.then(String::new).ok_or(Error::SignedOut),
    };
    match kind.as_deref() {
        Ok("chatgpt") => found(true, "signed in with ChatGPT"),
        Ok("apiKey") => found(false, "signed in with an API key, billed by use"),
        Ok("provider") => found(false, "left to the model provider in Codex's settings"),
        Ok(_) => found(false, "signed in"),
        Err(Error::SignedOut) => bail!("Codex is signed out. Run `codex login`."),
        Err(error) => bail!("Codex cannot read its login ({}). Run `codex login`.", cause(error.clone())),
    }
}

async fn limits(server: &AppServer) -> Finding {
    let usage = timeout(PATIENCE, server.read_usage()).await.ok().flatten();
    let usage = usage.context("OpenAI did not report Codex's limits. Check your network, or run `codex login`.")?;
    let now = Timestamp::now().as_second();
    if let Some(reset) = usage.spent_until(now).and_then(|reset| Timestamp::from_second(reset).ok()) {
        let reset = reset.to_zoned_datetime(TimeZone::system()).strftime("%a %H:%M");
        bail!("Codex is at its own usage limit. Wait until {reset}, or add credits to your ChatGPT plan.");
    }
    let window = |Window { used_percent, minutes, .. }: &Window| match ((100.0 - used_percent).max(0.0), minutes / 60) {
        (left, 0) => format!("{left:.0}% of {minutes} min left"),
        (left, hours @ ..48) => format!("{left:.0}% of {hours} h left"),
        (left, hours) => format!("{left:.0}% of {} days left", hours / 24),
    };
    found((), usage.windows.iter().map(window).collect::<Vec<_>>().join(", "))
}
