//! Codex's model catalog, cut to fit a chat that is not Codex's own.
//!
//! The catalog gives each model its built-in tools and its base instructions. No setting takes those away.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Codex, Error};

/// A line of the base instructions with one of these is about a question tool. The chat has no place for its answers.
const QUESTION_TOOLS: &[&str] = &["user_input_async", "user_async", "message_async"];
/// These chapters of the base instructions are about what only Codex's own tools can reach.
const OWN_CHAPTERS: &[&str] = &["# Using skills", "# Plugins", "# Apps"];

/// Whose tools a thread acts with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Toolset {
    Own,
    /// The client's, or none at all.
    Client,
}

/// A catalog for each [`Toolset`], on disk.
#[derive(Clone, Debug)]
pub struct Catalogs {
    folder: PathBuf,
    models: Vec<String>,
}

impl Catalogs {
    pub fn file(&self, toolset: Toolset) -> PathBuf {
        self.folder.join(match toolset {
            Toolset::Own => "models-own.json",
            Toolset::Client => "models-client.json",
        })
    }

    /// Whether Codex has instructions for `model`. It also takes a longer name for it, or one behind a `vendor/`.
    pub fn knows(&self, model: &str) -> bool {
        let name = model.rsplit('/').next().unwrap_or(model);
        self.models.iter().any(|known| name.starts_with(known))
    }
}

impl Codex {
    /// Writes the catalogs into `folder`.
    pub async fn tailor_catalogs(&self, folder: &Path) -> Result<Catalogs, Error> {
        let catalog = serde_json::from_str::<Value>(&self.ask(&["debug", "models"]).await?).ok();
        let models = catalog.and_then(|mut catalog| serde_json::from_value(catalog.get_mut("models")?.take()).ok());
        let mut models: Vec<serde_json::Map<_, _>> = models.ok_or(Error::NotUnderstood("debug models".into()))?;
        let names = models.iter().filter_map(|model| Some(model.get("slug")?.as_str()?.to_owned())).collect();
        let catalogs = Catalogs { folder: folder.to_owned(), models: names };
        // In this order, since the second cut goes on from the first.
        for toolset in [Toolset::Own, Toolset::Client] {
            for model in &mut models {
                tailor(model, toolset);
            }
            let written = serde_json::to_string(&models).map_err(std::io::Error::from);
            let written = written
                .and_then(|list| store::jot(&catalogs.file(toolset), format!("{{\"models\":{list}}}").as_bytes()));
            written.map_err(|error| self.cannot_start(format!("its list of models cannot be saved: {error}")))?;
        }
        Ok(catalogs)
    }
}

fn tailor(model: &mut serde_json::Map<String, Value>, toolset: Toolset) {
    if let Some(tools) = model.get_mut("experimental_supported_tools").and_then(Value::as_array_mut) {
        tools.retain(|tool| toolset == Toolset::Own && tool == "clock");
    }
    if toolset == Toolset::Client {
        // A script could reach none of the client's tools, and its patch tool would write behind the client's back.
        model.insert("tool_mode".into(), "direct".into());
        model.insert("apply_patch_tool_type".into(), Value::Null);
        model.insert("supports_search_tool".into(), false.into());
    }
    for (key, value) in model {
        let text = match key.as_str() {
            "base_instructions" => Some(value),
            "model_messages" => value.get_mut("instructions_template"),
            _ => None,
        };
        if let Some(Value::String(text)) = text {
            *text = instructions_for(text, toolset);
        }
    }
}

fn instructions_for(text: &str, toolset: Toolset) -> String {
    let mut kept = String::new();
    let mut chapter = "";
    for line in text.split_inclusive('\n') {
        if line.starts_with("# ") {
            chapter = line;
        }
        let needs_own = OWN_CHAPTERS.iter().any(|own| chapter.starts_with(own)) || line.contains("functions.exec");
        if !QUESTION_TOOLS.iter().any(|tool| line.contains(tool)) && (toolset == Toolset::Own || !needs_own) {
            kept += line;
        }
    }
    match toolset {
        Toolset::Own => kept,
        Toolset::Client => kept.replace("exec_command", "Bash").replace("`cmd` argument", "`command` argument"),
    }
}
