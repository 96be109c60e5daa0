//! The few tools that Nightshift runs itself, where no host can: for a job, a review, and a task of `nightshift mcp`.
//!
//! They have the names of the host's tools, so a run does not know the difference.

mod commands;
mod files;

use anyhow::bail;
use handoff::results::ToolResult;
use jobs::ProjectCopy;
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::commands::Commands;
use self::files::Files;
use super::catalog::Catalog;
use crate::policy::permit;
use crate::request::Situation;

const READING: &[(&str, &str, &str)] = &[
    (
        "Bash",
        "command timeout?:number",
        "Runs a shell command in a sandbox. Each starts in the project's folder, and nothing of it goes on afterwards: \
         start a server and test it in one call. timeout is in milliseconds, and ten minutes unless you give one.",
    ),
    ("Grep", "pattern path?", "Searches the project's files for an extended regular expression."),
    (
        "Read",
        "file_path offset?:number limit?:number",
        "Reads a text file, or lists a folder. offset and limit are in lines.",
    ),
];
const WRITING: &[(&str, &str, &str)] = &[
    (
        "Edit",
        "file_path old_string new_string replace_all?:boolean",
        "Replaces old_string, which must be unique, in a file.",
    ),
    ("Write", "file_path content", "Writes a whole file."),
];

pub(crate) fn catalog(may_write: bool) -> Catalog {
    Catalog::of_toolbox(READING.iter().chain(WRITING.iter().filter(|_| may_write)))
}

pub(crate) struct Toolbox {
    commands: Commands,
    files: Files,
}

impl Toolbox {
    /// Without a `copy` of the project, it only reads.
    pub(crate) fn new(situation: &Situation, copy: Option<ProjectCopy>) -> anyhow::Result<Self> {
        let at_home = situation.in_copy(None);
        let files = Files {
            folder: sandbox::resolved(situation.folder()),
            rules: permit::watched(situation)?.rules,
            project: sandbox::resolved(at_home.folder()),
            project_rules: permit::watched(&at_home)?.rules,
            may_write: copy.is_some(),
        };
        Ok(Self { commands: Commands::new(situation.clone(), copy), files })
    }

    /// Nothing of the call is left running when this returns. So no command can move a link under a file's tool.
    pub(crate) async fn run(&mut self, tool: &str, input: &Value, stop: &CancellationToken) -> ToolResult {
        match self.try_to_run(tool, input, stop).await {
            Ok(text) => ToolResult { text, ..ToolResult::default() },
            Err(error) => ToolResult { text: format!("{error:#}"), failed: true, ..ToolResult::default() },
        }
    }

    async fn try_to_run(&mut self, tool: &str, input: &Value, stop: &CancellationToken) -> anyhow::Result<String> {
        match tool {
            "Bash" => self.commands.run(&Deserialize::deserialize(input)?, stop).await,
            "Grep" => self.files.grep(&Deserialize::deserialize(input)?).await,
            "Read" => self.files.read(&Deserialize::deserialize(input)?),
            "Edit" => self.files.edit(&Deserialize::deserialize(input)?),
            "Write" => self.files.write(&Deserialize::deserialize(input)?),
            _ => bail!("There is no tool {tool}."),
        }
    }
}
