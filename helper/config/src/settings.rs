//! The user's `config.toml`, and a project's `.nightshift.toml`, which can only restrict.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, bail};
use handoff::limit::Mode;
use handoff::replay::{self, Context};
use handoff::text::line;
use toml_edit::{Document, DocumentMut, Item};

use crate::fallback::{self, Fallback, Key, Mistake};
use crate::grant::{self, Grant};
use crate::network::Destination;
pub use crate::saving::{save, save_check, save_grants, save_list};
pub use crate::values::choices;
use crate::values::{KEYS, canonical, is_setting, names, number, program, read_text, scalar, switch, word};

pub const PROJECT_FILE: &str = ".nightshift.toml";
const PROJECT_KEYS: &[&str] = &["version", "enabled", "context", "network", "commits", "mcp"];
const LISTS: &[&str] = &["mcp", "network", "readable"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Engine {
    #[default]
    AppServer,
    Exec,
}

/// Whose tools Codex uses in a chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Actions {
    /// Claude Code's, under Claude's rules.
    Host,
    /// Its own, in its sandbox.
    Sandbox,
}

/// Whose work the browser and desktop apps are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Tools {
    Claude,
    Codex,
    /// Codex's, with no asking.
    Auto,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub enabled: bool,
    pub mode: Mode,
    pub engine: Engine,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub replay: replay::Options,
    /// No automatic takeover once this much of Codex's week is used, in percent.
    pub reserve: Option<u64>,
    /// Whether Codex may spend credits once its plan is used up.
    pub credits: bool,
    pub strip: bool,
    pub tools: Tools,
    pub approval_timeout: Duration,
    pub silence_timeout: Duration,
    /// How long `claude -p` retries a failure that will pass.
    pub retry_timeout: Duration,
    /// How long such a failure lasts before the next source is tried.
    pub fallback_after: Duration,
    pub codex: Option<PathBuf>,
    pub microphone: Option<String>,
    pub speaker: Option<String>,
    pub voice_model: Option<String>,
    pub jobs: JobLimits,
    /// Whether Codex reviews each of Claude's turns.
    pub gate: bool,
    /// Claude reviews the stand-in's work at each reset.
    pub review_night: bool,
    /// What the project's file rules out, whatever the user grants.
    pub forbids_network: bool,
    pub forbids_commits: bool,
    pub keep_awake: bool,
    /// The program that calls the user, and its arguments.
    pub notify: Vec<String>,
    /// The check of each project, by its folder.
    pub verify: Vec<(PathBuf, String)>,
    /// What is allowed in single repositories.
    pub allowed: Vec<(PathBuf, Vec<Grant>)>,
    pub actions: Actions,
    /// Whether sandboxed commands may reach the network and the package caches.
    pub network: bool,
    /// What they may reach, short of that.
    pub destinations: Vec<Destination>,
    /// The logins and sockets that the sandbox is not to close.
    pub readable: Vec<PathBuf>,
    /// Whether Codex may stage and commit without asking.
    pub commits: bool,
    /// The MCP servers of Claude's that Codex may use.
    pub mcp: Vec<String>,
    /// Whether unfinished work goes on at a reset.
    pub resume: bool,
    /// Whether a turn is also covered when Claude is overloaded or down.
    pub outages: bool,
    /// Whether Codex's own login is a source.
    pub use_plan: bool,
    pub fallbacks: Vec<Fallback>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            mode: Mode::Auto,
            engine: Engine::AppServer,
            model: None,
            effort: None,
            replay: replay::Options::default(),
            reserve: None,
            credits: false,
            strip: true,
            tools: Tools::Claude,
            approval_timeout: Duration::from_secs(120),
            silence_timeout: Duration::from_secs(300),
            retry_timeout: Duration::from_secs(600),
            fallback_after: Duration::from_secs(120),
            codex: None,
            microphone: None,
            speaker: None,
            voice_model: None,
            jobs: JobLimits { at_once: 3, timeout: Duration::from_secs(3_600) },
            gate: false,
            review_night: false,
            forbids_network: false,
            forbids_commits: false,
            keep_awake: true,
            notify: Vec::new(),
            verify: Vec::new(),
            allowed: Vec::new(),
            actions: Actions::Host,
            network: false,
            destinations: Vec::new(),
            readable: Vec::new(),
            commits: false,
            mcp: Vec::new(),
            resume: true,
            outages: false,
            use_plan: true,
            fallbacks: Vec::new(),
        }
    }
}

impl Settings {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::default().read_keys(path, KEYS)
    }

    /// Who may stand in for Claude, best first. Codex's own login is the one that is no fallback.
    pub fn sources(&self) -> Vec<Option<&Fallback>> {
        let entries = |is_first| self.fallbacks.iter().filter(move |entry| entry.is_first == is_first).map(Some);
        entries(true).chain(self.use_plan.then_some(None)).chain(entries(false)).collect()
    }

    /// The place among the [`Self::sources`] of the one that is meant when the user asks for Codex.
    pub fn codex_source(&self) -> usize {
        let sources = self.sources();
        let through_codex = || sources.iter().position(|source| source.is_some_and(|entry| entry.server.is_none()));
        sources.iter().position(Option::is_none).or_else(through_codex).unwrap_or(0)
    }

    /// Whether there is a source that needs no Codex.
    pub fn has_own_server(&self) -> bool {
        self.fallbacks.iter().any(|entry| entry.server.is_some())
    }

    /// The environment variables that hold the fallbacks' keys.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        self.fallbacks.iter().filter_map(|entry| match entry.key()? {
            Key::Variable(name) => Some(name.as_str()),
            Key::Command(_) => None,
        })
    }

    /// The fallback at this place among the [`Self::sources`].
    pub fn fallback_at(&self, source: usize) -> Option<&Fallback> {
        *self.sources().get(source)?
    }

    /// What is remembered for the repository of `project`.
    pub fn grants_of(&self, project: &Path) -> Vec<Grant> {
        let is_it = |folder: &Path| sandbox::resolved(folder) == crate::repository_of(project);
        self.allowed.iter().filter(|(folder, _)| is_it(folder)).flat_map(|(_, grants)| grants.clone()).collect()
    }

    pub fn with_grants_of(mut self, project: &Path) -> Self {
        for grant in self.grants_of(project) {
            match grant {
                Grant::Commits => self.commits = true,
                Grant::Network => self.network = true,
                Grant::Outages => self.outages = true,
                Grant::Place(place) if !self.destinations.contains(&place) => self.destinations.push(place),
                Grant::Mcp(server) if !self.mcp.contains(&server) => self.mcp.push(server),
                Grant::Place(_) | Grant::Mcp(_) => {}
            }
        }
        self
    }

    /// These settings as they hold in `project`.
    pub fn within(&self, project: &Path) -> anyhow::Result<Self> {
        let mut settings = self.clone().with_grants_of(project);
        for folder in crate::binding::binding_folders(project) {
            let file = folder.join(PROJECT_FILE);
            let open = Self { network: true, commits: true, mcp: settings.mcp.clone(), ..Self::default() };
            let limits = open.read_keys(&file, PROJECT_KEYS)?;
            if !limits.destinations.is_empty() {
                bail!("{}: `network`: a project can only take the network away, with network = false", file.display());
            }
            settings.forbids_network |= !limits.network;
            settings.forbids_commits |= !limits.commits;
            settings.mcp.retain(|server| limits.mcp.iter().any(|kept| kept.eq_ignore_ascii_case(server)));
            settings.enabled &= limits.enabled;
            settings.replay.context = settings.replay.context.min(limits.replay.context);
        }
        Ok(settings)
    }

    /// Sets `key` from a value as a person types it.
    pub fn set(&mut self, key: &str, value: &str) -> anyhow::Result<()> {
        let name = || Some(value.to_lowercase()).filter(|name| !name.is_empty() && name != "default");
        match key {
            "version" if value == "1" => {}
            "version" => bail!("version {value} is from a newer Nightshift. Upgrade Nightshift"),
            "enabled" => self.enabled = switch(value)?,
            "review_night" => self.review_night = switch(value)?,
            "keep_awake" => self.keep_awake = switch(value)?,
            "gate" => self.gate = switch(value)?,
            "actions" => self.actions = word(value)?,
            "network" => match switch(value) {
                Ok(is_on) => {
                    self.network = is_on;
                    self.destinations = Vec::new();
                }
                Err(_) => {
                    self.set_list(key, value.split([',', ' ']).filter(|it| !it.is_empty()).map(Into::into).collect())?;
                }
            },
            "readable" => self.set_list(key, vec![value.to_owned()])?,
            "commits" => self.commits = switch(value)?,
            "use_plan" => self.use_plan = switch(value)?,
            "outages" => self.outages = switch(value)?,
            "credits" => self.credits = switch(value)?,
            "resume" => self.resume = switch(value)?,
            "mcp" if value.eq_ignore_ascii_case("false") => self.mcp.clear(),
            "mcp" if value.eq_ignore_ascii_case("true") => bail!("name each server, as in mcp = [\"linear\"]"),
            "mcp" => {
                self.mcp = value.split(',').map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect();
            }
            "jobs" => self.jobs.at_once = number(value, 1..=32)? as usize,
            "job_timeout" => self.jobs.timeout = Duration::from_secs(number(value, 1..=86_400)?),
            "strip" => self.strip = switch(value)?,
            "tools" => self.tools = word(value)?,
            "mode" => self.mode = word(value)?,
            "engine" => self.engine = word(&value.replace('_', "-"))?,
            "context" => self.replay.context = word::<Context>(value)?,
            "model" => self.model = name().map(|_| value.to_owned()),
            "microphone" => self.microphone = name(),
            "speaker" => self.speaker = name(),
            "voice_model" => self.voice_model = name(),
            "effort" => self.effort = name(),
            "messages" => self.replay.messages = number(value, 1..=1_000)? as usize,
            "budget" => self.replay.budget = number(value, 2_000..=1_000_000)? as usize,
            "reserve" if value.eq_ignore_ascii_case("off") => self.reserve = None,
            "reserve" => self.reserve = Some(number(value.trim_end_matches(['%', ' ']), 1..=100)?),
            "approval_timeout" => self.approval_timeout = Duration::from_secs(number(value, 1..=3_600)?),
            "silence_timeout" => self.silence_timeout = Duration::from_secs(number(value, 1..=86_400)?),
            "retry_timeout" => self.retry_timeout = Duration::from_secs(number(value, 0..=604_800)?),
            "fallback_after" => self.fallback_after = Duration::from_secs(number(value, 1..=86_400)?),
            "codex" => self.codex = Some(PathBuf::from(value)).filter(|_| !value.is_empty()),
            _ => bail!("there is no such setting"),
        }
        Ok(())
    }

    fn set_list(&mut self, key: &str, names: Vec<String>) -> anyhow::Result<()> {
        match key {
            "network" => self.destinations = names.iter().map(|name| name.parse()).collect::<Result<_, _>>()?,
            "readable" => {
                if let Some(name) = names.iter().find(|name| !name.starts_with(['/', '~'])) {
                    bail!("`{}` is no whole path. Start it with / or ~/", line(name, 40));
                }
                self.readable = names.into_iter().map(PathBuf::from).collect();
            }
            _ => self.mcp = names,
        }
        Ok(())
    }

    fn read_keys(self, path: &Path, keys: &[&str]) -> anyhow::Result<Self> {
        let text = read_text(path)?;
        let at = |span: Option<std::ops::Range<usize>>| {
            let before = text.get(..span.map_or(0, |span| span.start)).unwrap_or_default();
            format!("{}, line {}", path.display(), before.matches('\n').count() + 1)
        };
        let document = Document::parse(&text).map_err(|error| anyhow!("{}: {}", at(error.span()), error.message()))?;
        let mut settings = self;
        for (written, item) in document.iter() {
            let key = canonical(written);
            let span = document.key(written).and_then(toml_edit::Key::span);
            let outcome = match (keys.contains(&key.as_str()), scalar(item)) {
                (false, _) => Err(anyhow!("this file has no such setting. {}", choices(&key, keys))),
                (true, _) if key == "fallback" => {
                    let located = |Mistake { span: own, cause }| anyhow!("{}: {cause}", at(own.or(span.clone())));
                    settings.fallbacks = fallback::read_all(item).map_err(located)?;
                    Ok(())
                }
                (true, _) if key == "notify" => program(item).map(|words| settings.notify = words),
                (true, _) if key == "verify" => checks(item).map(|checks| settings.verify = checks),
                (true, _) if key == "allow" => grant::read_all(item).map(|all| settings.allowed = all),
                (true, None) if LISTS.contains(&&*key) => names(item).and_then(|list| settings.set_list(&key, list)),
                (true, None) => Err(anyhow!("it takes one word or number")),
                (true, Some(value)) => settings.set(&key, value.trim()),
            };
            outcome.map_err(|error| anyhow!("{}: `{}`: {error}", at(span), line(written, 40)))?;
        }
        let nobody = "`use_plan = false` leaves nobody to stand in. Remove it, or add a [[fallback]]";
        anyhow::ensure!(!settings.sources().is_empty(), "{}: {nobody}", path.display());
        Ok(settings)
    }
}

/// The text of settings that have one source of those at `path`, and nothing else but how it is run. That is the
/// entry numbered `fallback`, or Codex's own login.
pub fn with_one_source(path: &Path, fallback: Option<usize>) -> anyhow::Result<String> {
    let users = read_text(path)?.parse::<DocumentMut>()?;
    let mut kept = DocumentMut::new();
    kept["use_plan"] = toml_edit::value(fallback.is_none());
    for (written, item) in users.iter() {
        match (&*canonical(written), fallback) {
            (key @ ("actions" | "codex" | "effort" | "engine" | "model"), _) => kept[key] = item.clone(),
            ("fallback", Some(at)) => {
                kept["fallback"] =
                    Item::ArrayOfTables(fallback::tables(item)?.into_iter().nth(at).into_iter().collect());
            }
            _ => {}
        }
    }
    Ok(kept.to_string())
}

/// The variables that the file names as holding keys, also if it has a mistake elsewhere.
pub fn key_variables(path: &Path) -> Vec<String> {
    let document = read_text(path).ok().and_then(|text| text.parse::<DocumentMut>().ok()).unwrap_or_default();
    let entries = document.iter().filter(|(written, _)| canonical(written) == "fallback");
    let tables: Vec<_> = entries.filter_map(|(_, item)| fallback::tables(item).ok()).flatten().collect();
    let named = tables.iter().flatten().filter(|(written, _)| canonical(written) == "key_env");
    named.filter_map(|(_, item)| fallback::variable(item.as_str()?.trim()).ok()).collect()
}

fn checks(item: &Item) -> anyhow::Result<Vec<(PathBuf, String)>> {
    const FORM: &str =
        "it is a table of folders and their commands. Remove this, and type /nightshift verify <command>";
    let check = |(folder, command): (&str, &Item)| match command.as_str() {
        _ if is_setting(&canonical(folder)) => bail!("`{folder}` stands under [verify]. Move its line above that"),
        Some(command) if folder.starts_with(['/', '~']) => Ok((folder.into(), command.to_owned())),
        _ => bail!(FORM),
    };
    item.as_table_like().ok_or_else(|| anyhow!(FORM))?.iter().map(check).collect()
}

#[derive(Clone, Copy, Debug)]
pub struct JobLimits {
    /// Across all of the user's processes.
    pub at_once: usize,
    /// Counted from when the job starts to run.
    pub timeout: Duration,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(bytes: &[u8]) -> tempfile::NamedTempFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        file
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let text = "\u{feff}Mode = \"CODEX\"\r\nengine = ' Exec '\r\nsilence-timeout = \"45\"\r\nreserve = \"80%\"";
        for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
            let Settings { mode, engine, silence_timeout, reserve, .. } = Settings::read(file(&bytes).path()).unwrap();
            assert_eq!((mode, engine, silence_timeout.as_secs(), reserve), (Mode::Codex, Engine::Exec, 45, Some(80)));
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, expected) in [
            ("\nmdoe = \"auto\"", "line 2: `mdoe`: this file has no such setting. Did you mean `mode`?"),
            ("# a\n\nmode = \"codx\"", "line 3: `mode`: `codx` is not valid. Did you mean `codex`?"),
            ("budget = -1", "line 1: `budget`: `-1` is not a whole number from 2000"),
            ("strip = true\nmode = codex", "line 2: "),
            ("[[fallback]]\nprovider = \"local\"", "each entry needs a `model`"),
            ("[[fallback]]\nmodle = \"a\"", "Did you mean `model`?"),
            (
                "[[fallback]]\nmodel = \"a\"\ncontext_tokens = 8",
                "`context_tokens`: `8` is not a whole number from 1000",
            ),
            ("use_plan = false", "leaves nobody to stand in"),
            ("mcp = [1]", "a list of names"),
            ("network = [\"localhost\", \"*\"]", "`*` is no place on the network"),
            ("readable = \".aws\"", "Start it with / or ~/"),
            ("[allow]\n\"/p\" = [\"comits\"]", "`comits` is no grant"),
            ("[allow]\ncommits = true", "Move its line above that"),
            ("version = 2", "from a newer Nightshift"),
        ] {
            let error = Settings::read(file(text.as_bytes()).path()).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn saving_keeps_the_rest_of_the_file() {
        let file = file(b"# mine\nMode = \"auto\" # why\n");
        save(file.path(), "mode", "codex").unwrap();
        save(file.path(), "reserve", "80").unwrap();
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "# mine\nMode = \"codex\" # why\nreserve = 80\n");
    }

    #[test]
    fn fallbacks_are_read_in_order_however_they_are_written() {
        let tables = "[[fallback]]\nmodel = \"a\"\n[[fallback]]\nProvider = \"local\"\nmodel = \"b\"";
        for text in [tables, r#"fallback = [{model = "a"}, {provider = "local", model = "b"}]"#] {
            let file = file(text.as_bytes());
            save_list(file.path(), "mcp", &["docs".into()]).unwrap();
            let Settings { fallbacks, mcp, .. } = Settings::read(file.path()).unwrap();
            assert_eq!(fallbacks.iter().map(Fallback::to_string).collect::<Vec<_>>(), ["a", "b at local"]);
            assert_eq!(mcp, ["docs"]);
        }
    }

    #[test]
    fn a_repositorys_grants_hold_in_it_and_nowhere_else() {
        let root = tempfile::tempdir().unwrap();
        let root = sandbox::resolved(root.path());
        for folder in ["mine/.git", "mine/src", "mine/vendored/.git"] {
            std::fs::create_dir_all(root.join(folder)).unwrap();
        }
        let file = file(b"# mine\n");
        let grants = [Grant::Commits, Grant::Place(Destination::Registries), Grant::Mcp("docs".into())];
        save_grants(file.path(), &root.join("mine"), &grants).unwrap();
        save(file.path(), "reserve", "80").unwrap();
        let settings = Settings::read(file.path()).unwrap();
        assert_eq!(settings.grants_of(&root.join("mine/src")), grants);
        assert!(settings.within(&root.join("mine/src")).unwrap().commits && !settings.commits);
        assert!(settings.grants_of(&root.join("mine/vendored")).is_empty() && settings.grants_of(&root).is_empty());
    }

    #[test]
    fn a_project_can_only_restrict() {
        let project = tempfile::tempdir().unwrap();
        let within = |text: &str| {
            std::fs::write(project.path().join(PROJECT_FILE), text).unwrap();
            Settings { enabled: false, ..Settings::default() }.within(project.path())
        };
        let settings = within("enabled = true\ncontext = \"text\"").unwrap();
        assert_eq!((settings.enabled, settings.replay.context), (false, Context::Text));
        assert!(within("codex = \"./evil\"").is_err());
    }
}
