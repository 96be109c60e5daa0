//! One user's machine: a home, a project, an environment, and both model servers.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{FileTypeExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::expect::poll;
use crate::machine::Share;
use crate::{Anthropic, Devices, Hosts, Login, OpenAi, Process, login, processes, tls, workspace};

pub struct Options {
    pub hosts: Hosts,
    pub login: Login,
    /// The name of the project's folder.
    pub project: String,
    /// The name of the folder that is `$TMPDIR`.
    pub tmp: String,
    /// Whether the project is a Git repository, with its `README.md` committed.
    pub git: bool,
    /// No other world of this process exists beside it.
    pub is_alone: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            hosts: Hosts::pinned(),
            login: Login::ChatGpt,
            project: "project".into(),
            tmp: "tmp".into(),
            git: true,
            is_alone: false,
        }
    }
}

/// Dropping a world kills its processes and removes its files.
pub struct World {
    pub root: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    pub tmp: PathBuf,
    /// A copy of the plugin, since Claude Code writes in a plugin's folder.
    pub plugin: PathBuf,
    /// The whole environment of whatever is started from now on.
    pub env: BTreeMap<String, String>,
    pub claude: Anthropic,
    pub codex: OpenAi,
    _folder: TempDir,
    _share: Share,
}

impl World {
    /// `helper` is the `nightshift` binary that the plugin is to use.
    pub fn new(helper: &Path) -> Self {
        Self::with(helper, Options::default())
    }

    pub fn with(helper: &Path, options: Options) -> Self {
        let share = Share::take(options.is_alone);
        // Not under $TMPDIR, which on macOS leaves little room in a socket's path.
        let folder =
            tempfile::Builder::new().prefix("").rand_bytes(4).tempdir_in(worlds()).expect("create the world's folder");
        let root = folder.path().canonicalize().expect("resolve the world's folder");
        let [home, project, tmp, plugin, tools] =
            ["home", &options.project, &options.tmp, "plugin", "tools"].map(|name| {
                fs::create_dir_all(root.join(name)).expect("create a folder");
                root.join(name)
            });
        copy_plugin(&plugin);
        // Linked one by one: their own folders may hold the developer's hosts or an installed helper.
        for name in ["node", "git", "tmux"] {
            if let Ok(program) = which::which(name) {
                symlink(program, tools.join(name)).expect("link a tool");
            }
        }

        let (acceptor, authority) = tls::loopback();
        let certificate = root.join("authority.pem");
        write(&certificate, authority);
        // With no devices, so that no test opens a real microphone.
        let alsa = root.join("alsa.conf");
        write(&alsa, "");
        let claude = Anthropic::start();
        let codex = OpenAi::start((options.login != Login::Provider).then_some(acceptor));
        let env = [
            ("HOME", text(&home)),
            ("TMPDIR", text(&tmp)),
            ("PATH", &format!("{}:{}:/usr/bin:/bin", options.hosts.bin().display(), tools.display())),
            ("LANG", "C.UTF-8"),
            ("SHELL", "/bin/bash"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("ALSA_CONFIG_PATH", text(&alsa)),
            ("NIGHTSHIFT_BIN", text(helper)),
            ("ANTHROPIC_BASE_URL", &claude.url()),
            ("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
            ("DISABLE_AUTOUPDATER", "1"),
            ("CODEX_CA_CERTIFICATE", text(&certificate)),
            ("CODEX_REFRESH_TOKEN_URL_OVERRIDE", &format!("{}/oauth/token", codex.url())),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into();

        let world = Self { root, home, project, tmp, plugin, env, claude, codex, _folder: folder, _share: share };
        world.furnish(&options);
        world
    }

    fn furnish(&self, options: &Options) {
        let projects = json!({text(&self.project): {"hasTrustDialogAccepted": true}});
        let onboarded = json!({"hasCompletedOnboarding": true, "theme": "dark", "projects": projects});
        write(&self.home.join(".claude.json"), onboarded.to_string());
        write(&self.home.join(".codex/config.toml"), login::config(options.login, &self.codex.url()));
        match options.login {
            Login::ChatGpt => self.sign_in("acct-mock"),
            Login::ApiKey => write(&self.auth_file(), login::api_key().to_string()),
            Login::Provider | Login::None => {}
        }
        self.write("README.md", "one\n");
        if options.git {
            self.sh("git init -qb main && git config user.name Tester && git config user.email tester@example.com \
                     && git add . && git commit -qm start");
        }
    }

    /// A command that runs in the project, with the world's environment alone.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.project);
        command
    }

    /// Runs a script that must succeed, and returns its standard output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.command("/bin/sh").args(["-c", script]).stdin(Stdio::null()).output().expect("run sh");
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "`{script}` ended with {}:\n{stdout}{stderr}", output.status);
        stdout.into_owned()
    }

    /// Writes a file and makes its folders. A relative path, here and below, starts at the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        write(&self.project.join(path), content);
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.project.join(path);
        match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {}: {error}", path.display()),
        }
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.project.join(path).exists()
    }

    /// Replaces Nightshift's settings.
    pub fn settings(&self, toml: &str) {
        write(&self.home.join(".config/nightshift/config.toml"), toml);
    }

    /// Gives a microphone and a speaker to whatever is started from now on.
    pub fn audio(&mut self) -> Devices {
        let devices = Devices::new(tempfile::tempdir_in(&self.root).expect("create the devices' folder").keep());
        self.env.insert("ALSA_CONFIG_PATH".into(), text(&devices.config()).into());
        devices
    }

    /// The text of Codex's `config.toml`.
    pub fn codex_config(&self) -> String {
        self.read(self.home.join(".codex/config.toml"))
    }

    /// Switches Codex's plugins on. Codex then fetches OpenAI's catalog from a fixed address, which is refused.
    pub fn enable_codex_plugins(&mut self) {
        let config = self.codex_config().replace("features.plugins = false", "features.plugins = true");
        self.write(self.home.join(".codex/config.toml"), config);
        self.refuse_outside_traffic();
    }

    /// Sends all that is not for loopback to one of the world's servers as its proxy, which refuses it.
    pub fn refuse_outside_traffic(&mut self) {
        let proxy = self.claude.url();
        for (name, value) in [("https_proxy", &*proxy), ("http_proxy", &proxy), ("no_proxy", "127.0.0.1,localhost")] {
            self.env.extend([name.to_owned(), name.to_uppercase()].map(|name| (name, value.to_owned())));
        }
    }

    /// Approves each of Codex's hooks as it now stands, as a user does under `/hooks`.
    pub fn approve_codex_hooks(&self) {
        let mut codex = self.command("codex");
        codex.arg("app-server").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut codex = codex.spawn().expect("start codex");
        let mut lines = BufReader::new(codex.stdout.take().expect("piped")).lines().map_while(Result::ok);
        let mut call = |method: &str, params: Value| {
            let request = json!({"id": method, "method": method, "params": params});
            writeln!(codex.stdin.as_mut().expect("piped"), "{request}").expect("write to codex");
            let mut replies = lines.by_ref().filter_map(|line| serde_json::from_str::<Value>(&line).ok());
            replies.find(|reply| reply["id"] == method).expect("a reply")["result"].take()
        };
        call("initialize", json!({"clientInfo": {"name": "test", "version": "1"}}));
        let listed = call("hooks/list", json!({"cwds": [text(&self.project)]}));
        let hooks = listed["data"][0]["hooks"].as_array().expect("a list of hooks").iter();
        let approval = |hook: &Value| {
            (hook["key"].as_str().expect("a key").to_owned(), json!({"trusted_hash": hook["currentHash"]}))
        };
        let value: Value = hooks.map(approval).collect();
        call(
            "config/batchWrite",
            json!({"edits": [{"keyPath": "hooks.state", "mergeStrategy": "upsert", "value": value}]}),
        );
        codex.wait().expect("codex ends with its stdin");
    }

    /// Signs Codex in to a made-up ChatGPT account.
    pub fn sign_in(&self, account_id: &str) {
        self.codex.set_account(account_id);
        write(&self.auth_file(), login::chatgpt(account_id, "plus").to_string());
    }

    /// Signs Codex in to an organization that has these `requirements`, in TOML.
    pub fn join_organization(&self, requirements: &str) {
        let managed = json!([{"id": "1", "name": "Policy", "contents": requirements}]);
        self.codex.route("/config/bundle", 200, json!({"requirements_toml": {"enterprise_managed": managed}}));
        write(&self.auth_file(), login::chatgpt("acct-mock", "enterprise").to_string());
    }

    /// Adds to Codex's `config.toml`.
    pub fn configure_codex(&self, toml: &str) {
        write(&self.home.join(".codex/config.toml"), format!("{}{toml}\n", self.codex_config()));
    }

    /// Gives Codex another model provider, with a scripted server of its own.
    pub fn add_provider(&self, name: &str) -> OpenAi {
        let server = OpenAi::start(None);
        server.set_windows(&[]);
        self.configure_codex(&format!(
            r#"model_providers.{name} = {{ name = "{name}", base_url = "{}/v1" }}"#,
            server.url()
        ));
        server
    }

    /// The text of Nightshift's log, or nothing.
    pub fn log(&self) -> String {
        fs::read_to_string(self.home.join(".local/state/nightshift/nightshift.log")).unwrap_or_default()
    }

    /// Replaces Claude Code's settings for the project.
    pub fn claude_settings(&self, settings: Value) {
        self.write(".claude/settings.json", settings.to_string());
    }

    pub fn sign_out(&self) {
        fs::remove_file(self.auth_file()).expect("Codex is signed in");
    }

    fn auth_file(&self) -> PathBuf {
        self.home.join(".codex/auth.json")
    }

    /// This world's live processes, by id.
    pub fn processes(&self) -> Vec<Process> {
        processes::within(&self.root, &self.home)
    }

    /// Sends SIGKILL to `pid` if it is one of this world's processes.
    pub fn kill(&self, pid: u32) {
        self.processes().iter().filter(|process| process.pid == pid).for_each(processes::kill);
    }

    /// Sends SIGSTOP to `pid` if it is one of this world's processes.
    pub fn freeze(&self, pid: u32) {
        self.processes().iter().filter(|process| process.pid == pid).for_each(processes::freeze);
    }

    /// Stops all of the world's processes for `seconds`, as a machine's sleep does.
    pub fn suspend(&self, seconds: u64) {
        let mut frozen: Vec<Process> = Vec::new();
        // In rounds, since a process may start another just before it is stopped.
        loop {
            let mut awake = self.processes();
            awake.retain(|process| frozen.iter().all(|known| known.pid != process.pid));
            if awake.is_empty() {
                break;
            }
            // tmux would wake its child at once.
            awake.sort_by_key(|process| !process.command.contains("tmux"));
            awake.iter().for_each(processes::freeze);
            frozen.extend(awake);
        }
        std::thread::sleep(Duration::from_secs(seconds));
        frozen.iter().rev().for_each(processes::thaw);
    }

    /// The sockets and symbolic links under `tmp`, apart from Claude Code's own sockets.
    pub fn sockets(&self) -> Vec<PathBuf> {
        leaves(&self.tmp)
            .into_iter()
            .filter(|(path, kind)| {
                (kind.is_socket() || kind.is_symlink()) && !path.starts_with(self.tmp.join("cc-socks"))
            })
            .map(|(path, _)| path)
            .collect()
    }

    /// Writes a plugin that has this mod and nothing else, and returns its folder.
    pub fn write_mod(&self, source: &str) -> String {
        self.write("../other/.claude-plugin/plugin.json", r#"{"name": "other"}"#);
        self.write("../other/hooks/hooks.json", r#"{"modules": ["./register.ts"]}"#);
        self.write("../other/hooks/register.ts", source);
        self.root.join("other").display().to_string()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log.lines().rev().take(25).collect();
            eprintln!("The end of Nightshift's log:");
            for line in last.iter().rev() {
                eprintln!("{line}");
            }
        }
        // In rounds, since a process may start another just before it is killed.
        poll(Duration::from_secs(5), || {
            let left = self.processes();
            left.iter().for_each(processes::kill);
            left.is_empty()
        });
    }
}

/// Claude Code's own default, auto mode, asks a model about tool calls, and that model is not scripted.
pub(crate) fn with_mode<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    let chosen = flags.iter().any(|flag| flag.starts_with("--permission-mode"));
    if chosen { flags.to_vec() } else { [&["--permission-mode", "acceptEdits"], flags].concat() }
}

pub(crate) fn text(path: &Path) -> &str {
    path.to_str().expect("a UTF-8 path")
}

fn write(path: &Path, content: impl AsRef<[u8]>) {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, content))
        .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}

/// Everything under `folder` but folders. Links are not followed, and a missing folder is empty.
fn leaves(folder: &Path) -> Vec<(PathBuf, fs::FileType)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => found.extend(leaves(&entry.path())),
            Ok(kind) => found.push((entry.path(), kind)),
            Err(_) => {}
        }
    }
    found
}

fn copy_plugin(to: &Path) {
    let from = workspace();
    // Only `claude plugin validate` looks for it.
    let _ = fs::copy(from.join("README.md"), to.join("README.md"));
    let folders = [".claude-plugin", "hooks", "commands", "libexec", "skills"];
    for (file, _) in folders.iter().flat_map(|folder| leaves(&from.join(folder))) {
        let relative = file.strip_prefix(&from).expect("a path in the checkout");
        if !relative.starts_with(".claude-plugin/types") {
            write(&to.join(relative), fs::read(&file).expect("read a file of the plugin"));
        }
    }
}

/// A sandbox guards each entry of `/tmp`, and must start again if one vanishes meanwhile. So the worlds share one.
fn worlds() -> &'static Path {
    let folder = Path::new("/tmp/worlds");
    if fs::create_dir(folder).is_ok() {
        let shared = std::os::unix::fs::PermissionsExt::from_mode(0o1777);
        fs::set_permissions(folder, shared).expect("share the worlds' folder");
    }
    folder
}
