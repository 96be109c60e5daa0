//! One `[[fallback]]` entry: another model for Codex to use, or a server that speaks Anthropic's Messages API.

use std::ops::Range;

use anyhow::{Context as _, anyhow, bail, ensure};
use handoff::text::line;
use toml_edit::{Item, Table, TableLike};
use url::{Host, Url};

use crate::values::{canonical, choices, number, program, scalar, switch};

const KEYS: &[&str] = &[
    "provider",
    "url",
    "key_env",
    "key_command",
    "headers",
    "model",
    "effort",
    "context_tokens",
    "max_tokens",
    "daily_tokens",
    "first",
];
const MAX_ENTRIES: usize = 8;
/// The context of a local server that nobody has changed. Ollama drops the start of a longer request in silence.
const LOCAL_CONTEXT: u64 = 4_096;
const OLLAMA_PORT: u16 = 11_434;
/// The cap of an entry that has a key and names none.
const DAILY_TOKENS: u64 = 5_000_000;
/// Claude Code signs in with what these hold.
const HOST_LOGINS: &[&str] = &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
const NO_PASTED_KEY: &str = "a key does not belong in this file. Put it in a variable and name that in `key_env`, or \
    have `key_command` print it";

/// A source that is not Codex's own plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fallback {
    /// A provider in the user's Codex settings. With neither this nor a server, it is Codex's usual provider.
    pub provider: Option<String>,
    /// Nightshift asks this server itself, without Codex.
    pub server: Option<Server>,
    /// Empty for the chat's own model.
    pub model: String,
    pub effort: Option<String>,
    /// The size of the model's context, where that cannot be asked.
    pub context_tokens: Option<u64>,
    pub daily_tokens: Option<u64>,
    /// It comes before Codex's plan.
    pub is_first: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub url: Url,
    pub key: Option<Key>,
    pub headers: Headers,
    /// The most that the model may write in one answer.
    pub max_tokens: Option<u64>,
}

/// What a gateway wants with each request. It may hold a key, so it is never printed.
#[derive(Clone, Default, PartialEq)]
pub struct Headers(pub Vec<(String, String)>);

impl std::fmt::Debug for Headers {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Headers")
    }
}

impl Headers {
    /// The keys among its values, as far as their names tell.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let is_key = |name: &str| ["auth", "key", "token", "secret", "cookie"].iter().any(|word| name.contains(word));
        self.0.iter().filter(move |(name, _)| is_key(name)).filter_map(|(_, value)| value.split_whitespace().last())
    }

    /// No error quotes a value.
    fn read(item: &Item) -> anyhow::Result<Self> {
        let table = item.as_table_like().context("it takes a table, such as { x-team = \"parsers\" }")?;
        let mut headers = Vec::new();
        for (name, value) in table.iter() {
            let name = name.trim().to_lowercase();
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            ensure!(is_name, "a header's name has only letters, digits and hyphens");
            let value = scalar(value).map(|value| value.trim().to_owned()).filter(|it| !it.contains(char::is_control));
            let value = value.with_context(|| format!("`{}` takes one line of text", line(&name, 40)))?;
            headers.push((name, value));
        }
        Ok(Self(headers))
    }
}

/// Where a key is to be had.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub enum Key {
    Variable(String),
    Command(Vec<String>),
}

impl Server {
    pub fn is_anthropics(&self) -> bool {
        self.url.host_str() == Some("api.anthropic.com")
    }

    pub fn wants_key(&self) -> bool {
        self.key.is_some() || self.headers.keys().next().is_some()
    }

    pub fn is_on_this_machine(&self) -> bool {
        match self.url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }
}

impl Fallback {
    /// What is counted and capped in the place of a plan, where Codex is signed in with an API key.
    pub fn for_key_login() -> Self {
        Self { model: "Codex's API key".into(), daily_tokens: Some(DAILY_TOKENS), ..Self::default() }
    }

    pub fn key(&self) -> Option<&Key> {
        self.server.as_ref()?.key.as_ref()
    }

    /// Who gets the chat, unless that is Codex's usual provider.
    pub fn place(&self) -> Option<&str> {
        self.server.as_ref().map(|server| server.url.authority()).or(self.provider.as_deref())
    }

    /// Who is meant in a message about its work.
    pub fn model_name(&self) -> &str {
        if self.model.is_empty() { "Claude" } else { &self.model }
    }
}

impl std::fmt::Display for Fallback {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", line(self.model_name(), 40))?;
        self.place().iter().try_for_each(|place| write!(f, " at {}", line(place, 40)))
    }
}

/// What is wrong with an entry, and where in the file.
pub(crate) struct Mistake {
    pub span: Option<Range<usize>>,
    pub cause: String,
}

/// The entries as tables, however they are written.
pub(crate) fn tables(item: &Item) -> anyhow::Result<Vec<Table>> {
    let table = |(_, entry): (_, &dyn TableLike)| entry.iter().map(|(written, item)| (written, item.clone())).collect();
    Ok(entries(item)?.into_iter().map(table).collect())
}

pub(crate) fn read_all(item: &Item) -> Result<Vec<Fallback>, Mistake> {
    let entries = entries(item).map_err(|error| Mistake { span: None, cause: format!("`fallback`: {error}") })?;
    entries.into_iter().map(|(span, entry)| read(span, entry)).collect()
}

type Entry<'a> = (Option<Range<usize>>, &'a dyn TableLike);

fn entries(item: &Item) -> anyhow::Result<Vec<Entry<'_>>> {
    let entries: Option<Vec<Entry>> = match (item.as_array_of_tables(), item.as_array()) {
        (Some(tables), _) => Some(tables.iter().map(|table| (table.span(), table as _)).collect()),
        (_, Some(list)) => list.iter().map(|value| Some((value.span(), value.as_inline_table()? as _))).collect(),
        _ => item.as_table_like().map(|table| vec![(item.span(), table)]),
    };
    let entries = entries.context("each entry is a table: write [[fallback]], and under it model = \"…\"")?;
    ensure!(entries.len() <= MAX_ENTRIES, "it takes at most {MAX_ENTRIES} entries");
    Ok(entries)
}

/// An entry whose lines are each valid, and may not yet fit together.
#[derive(Default)]
struct Draft {
    entry: Fallback,
    url: Option<Url>,
    key: Option<Key>,
    headers: Headers,
    max_tokens: Option<u64>,
    is_uncapped: bool,
}

fn read(span: Option<Range<usize>>, table: &dyn TableLike) -> Result<Fallback, Mistake> {
    let mut draft = Draft::default();
    for (written, item) in table.iter() {
        draft.set(&canonical(written), item).map_err(|error| Mistake {
            span: table.key(written).and_then(toml_edit::Key::span),
            cause: format!("`{}`: {error}", line(written, 40)),
        })?;
    }
    draft.finish().map_err(|error| Mistake { span, cause: format!("`fallback`: {error}") })
}

impl Draft {
    fn set(&mut self, key: &str, item: &Item) -> anyhow::Result<()> {
        let value = || scalar(item).map(|value| value.trim().to_owned()).context("it takes one word or number");
        match key {
            "provider" => self.entry.provider = Some(value()?),
            "model" => self.entry.model = value()?,
            "effort" => self.entry.effort = Some(value()?.to_lowercase()),
            "context_tokens" => self.entry.context_tokens = Some(number(&value()?, 1_000..=100_000_000)?),
            "max_tokens" => self.max_tokens = Some(number(&value()?, 16..=1_000_000)?),
            "daily_tokens" if switch(&value()?).is_ok_and(|is_on| !is_on) => self.is_uncapped = true,
            "daily_tokens" => self.entry.daily_tokens = Some(number(&value()?, 1..=1_000_000_000_000)?),
            "first" => self.entry.is_first = switch(&value()?)?,
            "url" => self.url = Some(url(&value()?)?),
            "key_env" | "key_command" if self.key.is_some() => bail!("give `key_env` or `key_command`, not both"),
            "key_env" => self.key = Some(Key::Variable(variable(&value()?)?)),
            "key_command" => self.key = Some(Key::Command(program(item)?)),
            "headers" => self.headers = Headers::read(item)?,
            "key" | "api_key" | "token" => bail!(NO_PASTED_KEY),
            _ if crate::values::is_setting(key) => {
                bail!("under [[fallback]] it would belong to that entry. Move this line above the first [[fallback]]")
            }
            _ => bail!("a [[fallback]] has no such setting. {}", choices(key, KEYS)),
        }
        Ok(())
    }

    fn finish(self) -> anyhow::Result<Fallback> {
        let Self { mut entry, url, key, headers, max_tokens, is_uncapped } = self;
        ensure!(url.is_none() || entry.provider.is_none(), "an entry has a `url` or a `provider`, not both");
        ensure!(
            url.is_some() || (key.is_none() && headers.0.is_empty() && max_tokens.is_none()),
            "`key_env`, `key_command`, `headers` and `max_tokens` need a `url`. A `provider` has its key in Codex's settings"
        );
        entry.server = url.map(|url| Server { url, key, headers, max_tokens });
        let is_anthropics = entry.server.as_ref().is_some_and(Server::is_anthropics);
        // A server that wants a key may be a gateway to Claude. Any other knows no such model.
        let may_be_claude = is_anthropics || entry.server.as_ref().is_some_and(Server::wants_key);
        ensure!(may_be_claude || !entry.model.is_empty(), "each entry needs a `model`");
        ensure!(!is_anthropics || entry.key().is_some(), "Anthropic's API needs a key. Add `key_env` or `key_command`");
        if let Some(server) = entry.server.as_ref().filter(|server| server.wants_key()) {
            ensure!(
                server.url.scheme() == "https" || server.is_on_this_machine(),
                "its key would cross the network unencrypted. Use an https:// `url`"
            );
            entry.daily_tokens = entry.daily_tokens.or((!is_uncapped).then_some(DAILY_TOKENS));
        }
        let is_ollama = entry.server.as_ref().is_some_and(|server| server.url.port() == Some(OLLAMA_PORT));
        if is_ollama || matches!(entry.provider.as_deref(), Some("ollama" | "lmstudio")) {
            entry.context_tokens.get_or_insert(LOCAL_CONTEXT);
        }
        Ok(entry)
    }
}

/// The server's address without the API's own path. No error quotes it, since it may hold a key.
fn url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| anyhow!("it takes a whole address, such as \"https://api.anthropic.com\""))?;
    ensure!(url.username().is_empty() && url.password().is_none() && url.query().is_none(), NO_PASTED_KEY);
    let path = url.path().trim_end_matches('/');
    let base = format!("{}/", path.strip_suffix("/v1/messages").or(path.strip_suffix("/v1")).unwrap_or(path));
    url.set_path(&base);
    url.set_fragment(None);
    Ok(url)
}

/// No error quotes `text`, since it may be the key itself.
pub(crate) fn variable(text: &str) -> anyhow::Result<String> {
    let name = text.trim_start_matches('$').trim_start_matches('{').trim_end_matches('}');
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.starts_with(|c: char| !c.is_ascii_digit())
        && (name.len() < 32 || !name.contains(char::is_lowercase));
    ensure!(is_name, "it takes the name of a variable, such as \"NIGHT_ANTHROPIC_KEY\", and not the key itself");
    ensure!(
        !HOST_LOGINS.contains(&name),
        "Claude Code signs in with {name}, and would not use your plan at all. Put the key in a variable of its own, \
         such as NIGHT_ANTHROPIC_KEY"
    );
    Ok(name.to_owned())
}

#[cfg(test)]
mod tests {
    use crate::Settings;

    fn read(entries: &str) -> anyhow::Result<Settings> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, entries).unwrap();
        Settings::read(file.path())
    }

    #[test]
    fn an_address_is_the_same_with_or_without_the_apis_path() {
        for path in ["", "/", "/v1", "/v1/", "/v1/messages"] {
            let settings = read(&format!("[[fallback]]\nmodel = 'm'\nurl = ' HTTPS://Gate.example/team{path}'"));
            assert_eq!(
                settings.unwrap().fallbacks[0].server.as_ref().unwrap().url.as_str(),
                "https://gate.example/team/"
            );
        }
    }

    #[test]
    fn only_an_entry_with_a_key_is_capped_by_default_and_first_ones_come_before_the_plan() {
        let settings = read(
            "[[fallback]]\nmodel = 'a'\n\
             [[fallback]]\nurl = 'https://api.anthropic.com'\nkey_env = '$NIGHT_KEY'\nfirst = true\n\
             [[fallback]]\nmodel = 'c'\nurl = 'http://[::1]:1'\nkey_command = 'pass show \"a b\"'\ndaily_tokens = 'off'",
        )
        .unwrap();
        let sources = settings.sources().into_iter().map(|it| it.map(|it| (it.to_string(), it.daily_tokens)));
        let named = |name: &str, cap| Some((name.to_owned(), cap));
        let key = named("Claude at api.anthropic.com", Some(5_000_000));
        assert_eq!(sources.collect::<Vec<_>>(), [key, None, named("a", None), named("c at [::1]:1", None)]);
        assert_eq!((settings.codex_source(), settings.key_variables().collect()), (1, vec!["NIGHT_KEY"]));
    }

    #[test]
    fn a_bad_entry_gets_its_line_and_never_has_its_key_quoted() {
        for (lines, expected) in [
            ("url = 'localhost:8080'", "line 5: `url`: it takes a whole address"),
            ("url = 'https://me:sk-hush@a.example'", "line 5: `url`: a key does not belong"),
            ("url = 'https://a.example?key=sk-hush'", "line 5: `url`: a key does not belong"),
            ("api_key = 'sk-hush'", "line 5: `api_key`: a key does not belong"),
            ("key_env = 'sk-hush'", "line 5: `key_env`: it takes the name of a variable"),
            ("key_env = 'ANTHROPIC_API_KEY'", "a variable of its own"),
            ("key_env = 'A'\nkey_command = ['b']", "line 6: `key_command`: give"),
            ("key_command = []", "line 5: `key_command`: it takes a program"),
            ("key_env = 'A'", "line 3: `fallback`: `key_env`, `key_command`, `headers` and `max_tokens` need a `url`"),
            ("headers = 'sk-hush'", "line 5: `headers`: it takes a table"),
            ("headers = { a = \"sk-hush\\nb: c\" }", "line 5: `headers`: `a` takes one line"),
            ("url = 'http://a.example'\nheaders = { Authorization = 'sk-hush' }", "its key would cross"),
            ("url = 'http://localhost.example'\nkey_env = 'A'", "line 3: `fallback`: its key would cross"),
            ("url = 'https://api.anthropic.com'", "needs a key"),
            ("url = 'https://a.example'\nprovider = 'b'", "not both"),
            ("daily_tokens = 0", "line 5: `daily_tokens`: `0` is not a whole number"),
            ("reserve = 50", "line 5: `reserve`: under [[fallback]] it would belong to that entry. Move"),
        ] {
            let error = read(&format!("[[fallback]]\nmodel = 'a'\n[[fallback]]\nmodel = 'b'\n{lines}")).unwrap_err();
            assert!(error.to_string().contains(expected) && !error.to_string().contains("hush"), "{error}");
        }
    }
}
