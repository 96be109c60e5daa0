//! What the environment says about this user's machine. The binary reads the variables, and hands them in.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use handoff::deny::{Anchors, Rule};
use platform::Runtime;

/// Given to a Codex that answers in Claude's chat. It names a file with that chat's id.
pub const CHAT_VARIABLE: &str = "NIGHTSHIFT_CHAT_FILE";

/// Set by `doctor --live`. It names a folder with settings and state that are apart from the user's.
pub const TRIAL_VARIABLE: &str = "NIGHTSHIFT_TRIAL";

/// The process's environment variables. They may hold keys, so they are never printed.
#[derive(Clone, Default)]
pub struct Variables(pub HashMap<OsString, OsString>);

impl std::fmt::Debug for Variables {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Variables")
    }
}

impl Variables {
    pub fn get(&self, name: &str) -> Option<OsString> {
        self.0.get(OsStr::new(name)).cloned()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name)?.into_string().ok()
    }
}

#[derive(Clone, Debug)]
pub struct Environment {
    pub variables: Variables,
    pub home: PathBuf,
    pub path: OsString,
    /// This program, at the place to start it from.
    pub helper: PathBuf,
    /// Where it was installed. An upgrade replaces or removes that.
    pub installed: PathBuf,
    pub tmp: PathBuf,
    /// Nightshift's `config.toml`.
    pub settings: PathBuf,
    pub state: PathBuf,
    /// What each fallback has used. A trial counts there too.
    pub spending: PathBuf,
    pub cache: PathBuf,
    /// Where `nightshift install` puts the plugin.
    pub data: PathBuf,
    pub codex_home: PathBuf,
    pub claude_config: PathBuf,
    /// Both are where codex-openclaw has them.
    pub openclaw_config: PathBuf,
    pub openclaw_state: PathBuf,
    claude_tmp: PathBuf,
    /// Whether Claude Code can draw real pixels in this terminal.
    pub has_graphics: bool,
    pub room: RoomOverrides,
}

/// From `NIGHTSHIFT_ROOM_*`, or else from agentmash's variables.
#[derive(Clone, Debug)]
pub struct RoomOverrides {
    pub developer: Option<String>,
    pub strict: Option<bool>,
    pub hints: Option<bool>,
    pub is_disabled: bool,
    /// These two are read only by `join`.
    pub url: Option<String>,
    pub token: Option<String>,
}

impl RoomOverrides {
    fn new(variables: &Variables) -> Self {
        let set = |name: String| variables.text(&name).filter(|value| !value.trim().is_empty());
        let either =
            |ours, theirs| set(format!("NIGHTSHIFT_ROOM_{ours}")).or_else(|| set(format!("AGENTMASH_{theirs}")));
        let is_off = |value: String| matches!(&*value.trim().to_lowercase(), "0" | "off" | "false" | "no");
        let switch = |name| either(name, name).map(|value| !is_off(value));
        Self {
            developer: either("DEV", "DEV"),
            strict: switch("STRICT"),
            hints: switch("HINTS"),
            is_disabled: switch("DISABLE") == Some(true),
            url: either("URL", "URL"),
            token: either("TOKEN", "ROOM"),
        }
    }
}

impl Environment {
    pub fn new(variables: Variables, home: PathBuf, helper: PathBuf) -> Self {
        let folder = |name: &str, default: &str| {
            let set = variables.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
            set.unwrap_or_else(|| home.join(default))
        };
        let text = |name: &str| variables.text(name).unwrap_or_default();
        let chosen = |name: &str| {
            let path = PathBuf::from(variables.get(name)?);
            std::path::absolute(path.strip_prefix("~").map_or(path.clone(), |rest| home.join(rest))).ok()
        };
        let own =
            |name: &str, default: &str| chosen(TRIAL_VARIABLE).map_or(folder(name, default), |it| it.join(default));
        Self {
            path: variables.get("PATH").unwrap_or_default(),
            installed: helper.clone(),
            helper,
            tmp: folder("TMPDIR", "/tmp"),
            settings: own("XDG_CONFIG_HOME", ".config").join("nightshift/config.toml"),
            state: own("XDG_STATE_HOME", ".local/state").join("nightshift"),
            spending: folder("XDG_STATE_HOME", ".local/state").join("nightshift/spending"),
            cache: own("XDG_CACHE_HOME", ".cache").join("nightshift"),
            data: folder("XDG_DATA_HOME", ".local/share").join("nightshift"),
            codex_home: folder("CODEX_HOME", ".codex"),
            claude_config: folder("CLAUDE_CONFIG_DIR", ".claude"),
            openclaw_config: chosen("OPENCLAW_BRIDGE_CONFIG")
                .unwrap_or_else(|| folder("XDG_CONFIG_HOME", ".config").join("codex-openclaw/config.json")),
            openclaw_state: chosen("OPENCLAW_BRIDGE_DATA")
                .unwrap_or_else(|| folder("XDG_STATE_HOME", ".local/state").join("codex-openclaw")),
            claude_tmp: folder("CLAUDE_CODE_TMPDIR", &folder("TMPDIR", "/tmp").to_string_lossy()),
            has_graphics: matches!(text("TERM").as_str(), "xterm-kitty" | "xterm-ghostty")
                || matches!(text("TERM_PROGRAM").as_str(), "ghostty" | "iTerm.app"),
            room: RoomOverrides::new(&variables),
            home,
            variables,
        }
    }

    /// The file in which Claude Code keeps the image that a chat's prompts call `[Image #number]`.
    pub fn pasted_image(&self, session: &str, number: u32) -> Option<PathBuf> {
        let own = format!("claude-{}", rustix::process::getuid().as_raw());
        let projects = [&self.claude_tmp, Path::new("/tmp")].map(|tmp| tmp.join(&own).read_dir());
        let folders = projects
            .into_iter()
            .flatten()
            .flatten()
            .flatten()
            .map(|project| project.path().join(session).join("images"));
        let folders = folders.chain([self.claude_config.join("image-cache").join(session)]);
        let mut files = folders.filter_map(|folder| folder.read_dir().ok()).flatten().flatten().map(|file| file.path());
        files.find(|file| file.file_stem().is_some_and(|stem| *stem == *number.to_string()))
    }

    /// The `TMPDIR` of every stand-in that works in the repository of `project`. On Linux, Codex's sandbox puts
    /// placeholders in the project, and counts their users in `TMPDIR`. With one for each chat, a chat would pull them
    /// from under another's command.
    pub fn codex_tmp(&self, project: &Path) -> Option<PathBuf> {
        let folder = self.cache.join("tmp").join(store::name(&crate::repository_of(project).to_string_lossy()));
        (store::private_folder(&folder).is_ok() && !folder.is_symlink()).then_some(folder)
    }

    /// Claude's deny rules, as they hold in `project`.
    pub fn rules(&self, project: &Path, rules: &[Rule]) -> sandbox::Rules {
        sandbox::Rules::new(rules, Anchors { project, home: &self.home, claude_config: &self.claude_config })
    }

    pub fn own_places(&self, project: &Path, runtime: &Runtime) -> sandbox::OwnPlaces {
        if let Err(error) = store::private_folder(&self.state) {
            tracing::warn!(%error, "the state folder cannot be created");
        }
        let others = [self.claude_config.clone(), self.home.join(".claude.json"), self.codex_home.join("config.toml")];
        sandbox::OwnPlaces {
            scratch: self.codex_tmp(project),
            home: self.home.clone(),
            closed: self.logins().chain(sandbox::registry_logins(&self.home)).collect(),
            sockets: self.named_sockets(),
            private: [&*self.state].into_iter().chain(runtime.folder().parent()).map(Path::to_owned).collect(),
            settings: self.settings.parent().map(Path::to_owned).into_iter().chain(others).collect(),
            ..Default::default()
        }
    }

    /// The logins that stay closed under every grant: the usual ones, and those of the hosts and OpenClaw.
    pub fn logins(&self) -> impl Iterator<Item = PathBuf> {
        let claude =
            [".credentials.json", ".claude.json", "backups", "history.jsonl"].map(|name| self.claude_config.join(name));
        let others = [self.home.join(".claude.json"), self.codex_home.join("auth.json"), self.home.join(".openclaw")];
        let moved =
            ["GNUPGHOME", "KUBECONFIG", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "XAUTHORITY"];
        let moved = moved.into_iter().filter_map(|name| self.variables.get(name)).map(PathBuf::from);
        sandbox::key_stores(&self.home).chain(claude).chain(others).chain(moved.filter(|path| path.is_absolute()))
    }

    fn named_sockets(&self) -> Vec<PathBuf> {
        let values =
            ["TMUX", "SSH_AUTH_SOCK", "DOCKER_HOST", "DBUS_SESSION_BUS_ADDRESS"].map(|name| self.variables.text(name));
        let path = |value: String| Some(PathBuf::from(value.get(value.find('/')?..)?.split(',').next()?));
        values.into_iter().flatten().filter_map(path).collect()
    }

    pub fn toolchains(&self) -> sandbox::Toolchains {
        let folder =
            |name: &str, default: &str| self.variables.get(name).map_or(self.home.join(default), PathBuf::from);
        sandbox::Toolchains {
            gradle_home: folder("GRADLE_USER_HOME", ".gradle"),
            pre_commit_home: folder("PRE_COMMIT_HOME", ".cache/pre-commit"),
            has_pnpm: which::which_in("pnpm", Some(&self.path), "/").is_ok(),
            java_options: self.variables.text("JAVA_TOOL_OPTIONS").unwrap_or_default(),
            git_settings: self
                .variables
                .text("GIT_CONFIG_COUNT")
                .and_then(|count| count.parse::<u16>().ok())
                .map_or(0, usize::from),
        }
    }

    /// The real paths of the temporary folders, of the tools' caches, and of Nightshift's own folders.
    pub fn caches(&self) -> Vec<PathBuf> {
        let shared = [Path::new("/tmp"), Path::new("/var/tmp"), &self.tmp, &self.state, &self.cache];
        let all = shared.into_iter().map(Path::to_owned).chain(sandbox::caches_in(&self.home));
        all.filter_map(|folder| folder.canonicalize().ok()).collect()
    }

    /// `path` with the home folder in the place of a leading `~`.
    pub fn expanded(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~").map_or(path.to_owned(), |rest| self.home.join(rest))
    }

    pub fn chats(&self) -> PathBuf {
        self.state.join("chats")
    }

    pub fn log(&self) -> PathBuf {
        self.state.join("nightshift.log")
    }

    /// The Claude chat in which the Codex that started this process is answering.
    pub fn covered_chat(&self) -> Option<String> {
        store::read_text(self.variables.get(CHAT_VARIABLE)?.as_ref()).ok()
    }

    /// What Codex must pass to the room's MCP server, which otherwise gets almost no environment.
    pub fn variables_for_room() -> impl Iterator<Item = &'static str> {
        let names = "XDG_STATE_HOME NIGHTSHIFT_ROOM_DEV NIGHTSHIFT_ROOM_DISABLE AGENTMASH_DEV AGENTMASH_DISABLE \
            SSL_CERT_FILE HTTPS_PROXY NO_PROXY https_proxy no_proxy";
        names.split(' ').chain([CHAT_VARIABLE])
    }

    /// The few variables that a Codex kept apart from the user's set-up still gets.
    pub fn variables_for_codex(&self) -> Vec<(OsString, OsString)> {
        let names = "HOME CODEX_HOME TMPDIR LANG LC_ALL USER LOGNAME HTTPS_PROXY HTTP_PROXY ALL_PROXY NO_PROXY https_proxy \
            http_proxy all_proxy no_proxy SSL_CERT_FILE CODEX_CA_CERTIFICATE CODEX_REFRESH_TOKEN_URL_OVERRIDE";
        names.split(' ').filter_map(|name| Some((name.into(), self.variables.get(name)?))).collect()
    }

    /// Where `nightshift-voice` is built when Talk is first wanted.
    pub fn built_voice(&self) -> PathBuf {
        self.built_voices().join(env!("CARGO_PKG_VERSION"))
    }

    /// Holds that folder of each version.
    pub fn built_voices(&self) -> PathBuf {
        self.data.join("voice")
    }

    /// The `nightshift-voice` program.
    pub fn voice(&self) -> Option<PathBuf> {
        let ours = self.installed.parent().map(Path::to_owned).into_iter().chain([self.built_voice().join("bin")]);
        let users = std::env::split_paths(&self.path).chain([self.home.join(".cargo/bin")]);
        let mut folders = ours.chain(users).filter(|folder| folder.is_absolute());
        folders.find_map(|folder| which::which(folder.join("nightshift-voice")).ok())
    }

    /// Where to look for Codex, by the user's settings. A mistake in those is for `doctor` to report.
    pub fn codex_search(&self) -> Search {
        self.search(crate::settings::Settings::read(&self.settings).ok().and_then(|settings| settings.codex))
    }

    /// Where to look for Codex. `program` is the `codex` setting.
    pub fn search(&self, program: Option<PathBuf>) -> Search {
        Search {
            program: program.map(|path| self.expanded(&path)),
            path: self.path.clone(),
            home: self.home.clone(),
            codex_home: self.codex_home.clone(),
            supervisor: self.helper.clone(),
        }
    }
}

/// Where to look for Codex.
#[derive(Clone, Debug)]
pub struct Search {
    /// A program that the user named. Nothing else is tried then.
    pub program: Option<PathBuf>,
    pub path: OsString,
    pub home: PathBuf,
    pub codex_home: PathBuf,
    /// A program whose `supervise` command calls [`platform::process::supervise`].
    pub supervisor: PathBuf,
}

impl Search {
    /// Changes when the user signs in or out. Only the file's date is looked at.
    pub fn login_stamp(&self) -> Option<std::time::SystemTime> {
        self.codex_home.join("auth.json").metadata().and_then(|file| file.modified()).ok()
    }
}
