//! The room's entries in the hosts' settings files. Everything else there is kept, with its layout.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use config::Environment;
use jsonc_parser::cst::{CstInputValue, CstNode, CstRootNode};
use jsonc_parser::json;
use room::hook::SERVER;
use toml_edit::DocumentMut;

/// Each event with its matcher.
pub(super) type Events = &'static [(&'static str, &'static str)];
/// For each file, the keys that joining had to make. Leaving removes those, and no empty one of the user's.
pub(super) type Made = BTreeMap<PathBuf, BTreeSet<String>>;

/// The key that stands for the file itself.
const FILE: &str = "";
const SERVERS: &str = "mcpServers";
const BOM: &str = "\u{feff}";

/// How a host lists an event's hooks.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// In groups that share a matcher. The timeout is in the host's own unit.
    Grouped { timeout: u32 },
    /// One by one, in a file with a `version`. `timeout` is the key for the seconds.
    Flat { timeout: &'static str },
}

/// A file that is edited and not yet saved.
pub(super) struct Settings {
    path: PathBuf,
    old: String,
    new: String,
    is_ours: bool,
}

impl Settings {
    pub(super) fn edit(
        path: PathBuf,
        made: &mut Made,
        change: impl FnOnce(&str, &mut BTreeSet<String>) -> anyhow::Result<String>,
    ) -> anyhow::Result<Self> {
        let made = made.entry(path.clone()).or_default();
        let edit = || {
            let old = match std::fs::read_to_string(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    made.insert(FILE.to_owned());
                    String::new()
                }
                old => old?,
            };
            let (bom, text) = old.strip_prefix(BOM).map_or(("", &*old), |text| (BOM, text));
            let new = change(&text.replace("\r\n", "\n"), made)?;
            let new = format!("{bom}{}", if text.contains("\r\n") { new.replace('\n', "\r\n") } else { new });
            anyhow::Ok((old, new))
        };
        let (old, new) =
            edit().with_context(|| format!("Nothing was changed. Correct {}, then try again", path.display()))?;
        Ok(Self { path, old, new, is_ours: made.contains(FILE) })
    }

    /// A file that is ours alone. With no text, it is removed.
    pub(super) fn whole(path: PathBuf, made: &mut Made, text: String) -> anyhow::Result<Self> {
        made.entry(path.clone()).or_default().insert(FILE.to_owned());
        Self::edit(path, made, |_, _| Ok(text))
    }

    pub(super) fn save(&self) -> anyhow::Result<()> {
        // The file may be a link into a dotfiles repository.
        let path = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let save = || match (self.new == self.old, self.is_ours && matches!(self.new.trim(), "" | "{}")) {
            (true, _) => Ok(()),
            (_, true) => std::fs::remove_file(&path),
            _ => {
                let mode = path.metadata().map(|file| file.permissions());
                store::write(&path, self.new.as_bytes())?;
                mode.map_or(Ok(()), |mode| std::fs::set_permissions(&path, mode))
            }
        };
        save().with_context(|| format!("{} cannot be written. Correct its permissions, then try again", path.display()))
    }
}

/// The handlers of a group of hooks that run `command`. In a flat list, a group is its own handler.
fn handlers(group: &CstNode, command: &str) -> Vec<CstNode> {
    let all = group.as_object().and_then(|group| group.array_value("hooks")).map(|all| all.elements());
    let runs = |handler: &CstNode| handler.to_serde_value().is_some_and(|handler| handler["command"] == command);
    all.unwrap_or_else(|| vec![group.clone()]).into_iter().filter(runs).collect()
}

/// A hook that is there already stays where it is, and new ones go last: Codex approves each by its place.
pub(super) fn add_hooks(
    text: &str,
    events: Events,
    layout: Layout,
    command: &str,
    made: &mut BTreeSet<String>,
) -> anyhow::Result<String> {
    let root = CstRootNode::parse(text, &Default::default())?;
    let settings = root.object_value_or_create().context("it does not hold an object")?;
    if matches!(layout, Layout::Flat { .. }) && settings.get("version").is_none() {
        made.insert("version".to_owned());
        settings.append("version", json!(1));
    }
    if settings.get("hooks").is_none() {
        made.insert("hooks".to_owned());
    }
    let hooks = settings.object_value_or_create("hooks").context("its `hooks` is not an object")?;
    for &(event, matcher) in events {
        if hooks.get(event).is_none() {
            made.insert(event.to_owned());
        }
        let groups = hooks.array_value_or_create(event).with_context(|| format!("its `{event}` is not a list"))?;
        if groups.elements().iter().all(|group| handlers(group, command).is_empty()) {
            let run = [("type", json!("command")), ("command", json!(command))];
            let object = |fields: Vec<(&str, _)>| {
                CstInputValue::Object(fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
            };
            let mut entry = Vec::from_iter((!matcher.is_empty()).then(|| ("matcher", json!(matcher))));
            match layout {
                Layout::Grouped { timeout } => {
                    let handler = object(run.into_iter().chain([("timeout", timeout.into())]).collect());
                    entry.push(("hooks", CstInputValue::Array(vec![handler])));
                }
                Layout::Flat { timeout } => entry.extend(run.into_iter().chain([(timeout, json!(5))])),
            }
            groups.append(object(entry));
        }
    }
    Ok(root.to_string())
}

/// `places` gets the event and the index of each group that is removed.
pub(super) fn remove_hooks(
    text: &str,
    command: &str,
    made: &BTreeSet<String>,
    places: &mut Vec<(String, usize)>,
) -> anyhow::Result<String> {
    let root = CstRootNode::parse(text, &Default::default())?;
    let Some(entry) = root.object_value().and_then(|settings| settings.get("hooks")) else {
        return Ok(text.to_owned());
    };
    let events = || entry.object_value().map(|hooks| hooks.properties()).unwrap_or_default();
    for event in events() {
        let name = event.name().and_then(|name| name.decoded_value().ok()).unwrap_or_default();
        let groups = || event.array_value().map(|groups| groups.elements()).unwrap_or_default();
        for (index, group) in groups().into_iter().enumerate().rev() {
            let ours = handlers(&group, command);
            let size = group.to_serde_value().and_then(|group| group["hooks"].as_array().map(Vec::len));
            if !ours.is_empty() && size == Some(ours.len()) {
                places.push((name.clone(), index));
                group.remove();
            } else {
                ours.into_iter().for_each(CstNode::remove);
            }
        }
        if groups().is_empty() && made.contains(&name) {
            event.remove();
        }
    }
    if events().is_empty() && made.contains("hooks") {
        entry.remove();
        let version = root.object_value().and_then(|settings| settings.get("version"));
        if let Some(version) = version.filter(|_| made.contains("version")) {
            version.remove();
        }
    }
    Ok(root.to_string())
}

/// A server of that name which is there already is left as it is.
pub(super) fn add_json_server(
    text: &str,
    server: CstInputValue,
    made: &mut BTreeSet<String>,
) -> anyhow::Result<String> {
    let root = CstRootNode::parse(text, &Default::default())?;
    let settings = root.object_value_or_create().context("it does not hold an object")?;
    if settings.get(SERVERS).is_none() {
        made.insert(SERVERS.to_owned());
    }
    let servers = settings.object_value_or_create(SERVERS).context("its `mcpServers` is not an object")?;
    if servers.get(SERVER).is_none() {
        made.insert(SERVER.to_owned());
        servers.append(SERVER, server);
    }
    Ok(root.to_string())
}

pub(super) fn remove_json_server(text: &str, made: &BTreeSet<String>) -> anyhow::Result<String> {
    let root = CstRootNode::parse(text, &Default::default())?;
    let entry = root.object_value().and_then(|settings| settings.get(SERVERS));
    if let Some((servers, entry)) = entry.and_then(|entry| Some((entry.object_value()?, entry))) {
        if let Some(ours) = servers.get(SERVER).filter(|_| made.contains(SERVER)) {
            ours.remove();
        }
        if servers.properties().is_empty() && made.contains(SERVERS) {
            entry.remove();
        }
    }
    Ok(root.to_string())
}

pub(super) fn add_server(text: &str, program: &Path) -> anyhow::Result<String> {
    let mut config: DocumentMut = text.parse()?;
    let servers = config.entry("mcp_servers").or_insert_with(implicit_table).as_table_like_mut();
    let servers = servers.context("its `mcp_servers` is not a table")?;
    if servers.contains_key(SERVER) {
        return Ok(text.to_owned());
    }
    let mut server = toml_edit::Table::new();
    server["command"] = toml_edit::value(&*program.to_string_lossy());
    server["args"] = toml_edit::value(toml_edit::Array::from_iter(["room", "mcp"]));
    server["env_vars"] = toml_edit::value(toml_edit::Array::from_iter(Environment::variables_for_room()));
    server["default_tools_approval_mode"] = "approve".into();
    // A reply carries whatever the model writes to another person, so the user is still asked for that.
    server["tools"]["reply_to_teammate"]["approval_mode"] = "prompt".into();
    servers.insert(SERVER, server.into());
    Ok(config.to_string())
}

/// Also moves the approvals of the user's hooks along with those hooks, which now stand one place earlier.
pub(super) fn remove_server(text: &str, hooks: &Path, places: &[(String, usize)]) -> anyhow::Result<String> {
    let mut config: DocumentMut = text.parse()?;
    if let Some(servers) = config.get_mut("mcp_servers").and_then(|servers| servers.as_table_like_mut()) {
        servers.remove(SERVER);
    }
    let approvals =
        config.get_mut("hooks").and_then(|hooks| hooks.as_table_like_mut()?.get_mut("state")?.as_table_like_mut());
    if let Some(approvals) = approvals {
        for (event, removed) in places {
            let snake: String =
                event.chars().map(|c| if c.is_uppercase() { format!("_{c}") } else { c.into() }).collect();
            let prefix = format!("{}:{}:", hooks.display(), snake.to_lowercase().trim_start_matches('_'));
            let place = |key: &str| {
                let (group, handler) = key.strip_prefix(&prefix)?.split_once(':')?;
                Some((group.parse::<usize>().ok().filter(|group| group >= removed)?, handler.to_owned()))
            };
            let later: BTreeSet<_> = approvals.iter().filter_map(|(key, _)| place(key)).collect();
            for (group, handler) in later {
                if let Some(approval) =
                    approvals.remove(&format!("{prefix}{group}:{handler}")).filter(|_| group > *removed)
                {
                    approvals.insert(&format!("{prefix}{}:{handler}", group - 1), approval);
                }
            }
        }
    }
    Ok(config.to_string())
}

fn implicit_table() -> toml_edit::Item {
    let mut table = toml_edit::Table::new();
    table.set_implicit(true);
    table.into()
}
