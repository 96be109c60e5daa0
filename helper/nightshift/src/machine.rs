//! What the environment says about this user's machine. Nothing else in the helper reads the environment.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Context;

#[derive(Clone, Debug)]
pub struct Machine {
    pub home: PathBuf,
    pub path: OsString,
    /// This program.
    pub helper: PathBuf,
    pub tmp: PathBuf,
    /// Nightshift's `config.toml`.
    pub settings: PathBuf,
    pub state: PathBuf,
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
}

impl Machine {
    pub fn from_env() -> anyhow::Result<Self> {
        let home = std::env::home_dir().context("There is no home folder. Set HOME.")?;
        let folder = |name: &str, default: &str| {
            let set = std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
            set.unwrap_or_else(|| home.join(default))
        };
        let text = |name: &str| std::env::var(name).unwrap_or_default();
        let chosen = |name: &str| {
            let path = PathBuf::from(std::env::var_os(name)?);
            std::path::absolute(path.strip_prefix("~").map_or(path.clone(), |rest| home.join(rest))).ok()
        };
        Ok(Self {
            path: std::env::var_os("PATH").unwrap_or_default(),
            helper: std::env::current_exe().context("The helper cannot find its own program")?,
            tmp: folder("TMPDIR", "/tmp"),
            settings: folder("XDG_CONFIG_HOME", ".config").join("nightshift/config.toml"),
            state: folder("XDG_STATE_HOME", ".local/state").join("nightshift"),
            cache: folder("XDG_CACHE_HOME", ".cache").join("nightshift"),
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
            home,
        })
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

    pub fn jobs(&self) -> jobs::Jobs {
        jobs::Jobs::new(self.state.clone(), self.cache.join("worktrees"))
    }

    /// The few variables that a Codex kept apart from the user's set-up still gets, with its provider's `key`.
    pub fn variables_for_codex(key: Option<&str>) -> Vec<(OsString, OsString)> {
        let names = "HOME CODEX_HOME TMPDIR LANG LC_ALL USER LOGNAME HTTPS_PROXY HTTP_PROXY ALL_PROXY NO_PROXY https_proxy \
            http_proxy all_proxy no_proxy SSL_CERT_FILE CODEX_CA_CERTIFICATE CODEX_REFRESH_TOKEN_URL_OVERRIDE";
        names.split(' ').chain(key).filter_map(|name| Some((name.into(), std::env::var_os(name)?))).collect()
    }

    /// The `nightshift-voice` program.
    pub fn voice(&self) -> Option<PathBuf> {
        let folders = self.helper.parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&self.path));
        let mut folders = folders.chain([self.home.join(".cargo/bin")]).filter(|folder| folder.is_absolute());
        folders.find_map(|folder| which::which(folder.join("nightshift-voice")).ok())
    }

    /// Where to look for Codex. `program` is the `codex` setting.
    pub fn search(&self, program: Option<PathBuf>) -> codex::Search {
        codex::Search {
            program: program.map(|path| path.strip_prefix("~").map_or(path.clone(), |rest| self.home.join(rest))),
            path: self.path.clone(),
            home: self.home.clone(),
            codex_home: self.codex_home.clone(),
            supervisor: self.helper.clone(),
        }
    }
}
