//! The room's MCP server. Its tools and their arguments are agentmash's.

use std::path::PathBuf;

use config::Environment;
use rmcp::model::{CallToolResult, Tool};
use room::api::{Resolution, Stake};
use room::hook::{Agent, Chat, SERVER, call_key};
use schemars::JsonSchema;
use serde::Deserialize;

use super::member;
use crate::mcp::{self, Call, reading, tool};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Who {
    /// How far to look back. Default 60.
    minutes: Option<u32>,
    #[serde(default)]
    include_self: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Touched {
    /// From the top of the repository.
    path: String,
    /// How far to look back. Default 480.
    minutes: Option<u32>,
    #[serde(default)]
    include_self: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Window {
    /// How far to look back. Default 60.
    minutes: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Claim {
    /// One sentence.
    #[schemars(length(min = 3, max = 300))]
    task: String,
    /// Files or folders, from the top of the repository.
    #[schemars(length(min = 1, max = 50))]
    paths: Vec<String>,
    #[schemars(length(max = 100))]
    symbols: Option<Vec<String>>,
    /// Default 120.
    #[schemars(range(min = 5, max = 480))]
    ttl_minutes: Option<i64>,
    /// On a side branch, keep the claim until that is merged, for at most 7 days. Default true.
    until_merged: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Release {
    claim_id: Option<String>,
    paths: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Claims {
    #[serde(default)]
    include_self: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resolved {
    file_path: String,
    #[schemars(extend("enum" = ["pr", "merged", "no_conflict", "dismissed"]))]
    outcome: String,
    url: Option<String>,
    note: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reply {
    message_id: String,
    #[schemars(length(min = 1, max = 4000))]
    text: String,
}

pub(super) struct Tools {
    environment: Environment,
    folder: PathBuf,
    /// Every project of the user starts this server. Where there is no room, it costs no tokens.
    is_offered: bool,
    /// The chat of a client that names none.
    own_chat: String,
}

impl Tools {
    pub(super) async fn new(environment: Environment, folder: PathBuf) -> Self {
        let is_offered = !environment.room.is_disabled && member(&environment, &folder).await.is_ok();
        Self {
            environment,
            folder,
            is_offered,
            own_chat: format!("mcp-{}-{}", std::process::id(), jiff::Timestamp::now().as_second()),
        }
    }

    /// Codex names its thread in each call. Of the others' calls the room's hook has seen the id, or the arguments.
    async fn chat(&self, call: &Call) -> anyhow::Result<Chat> {
        let mut member = member(&self.environment, &self.folder).await?;
        let key = call.meta["claudecode/toolUseId"]
            .as_str()
            .map_or_else(|| call_key(&call.tool, &call.arguments), Into::into);
        let (id, agent) = match (call.meta["threadId"].as_str(), member.caller(&key)) {
            (Some(thread), _) => (self.environment.covered_chat().unwrap_or_else(|| thread.to_owned()), Agent::Codex),
            (None, Some((chat, folder))) => {
                // Claude may have moved to a worktree since it started this server.
                member = super::member(&self.environment, &folder).await?;
                (chat, Agent::Claude)
            }
            (None, None) => (self.own_chat.clone(), Agent::Claude),
        };
        Ok(Chat { member, id, agent, is_covering: false, subagent: String::new() })
    }
}

impl mcp::Server for Tools {
    const NAME: &str = SERVER;

    fn tools(&self) -> Vec<Tool> {
        let tools = [
            reading(tool::<Who>(
                "who_is_working_on_what",
                "Lists the other agents in this repository, with their tasks and files.",
            )),
            reading(tool::<Touched>("has_anyone_touched", "Says who else has edited or claimed a file or a folder.")),
            reading(tool::<Window>("list_contested_files", "Lists the files that several agents have edited.")),
            reading(tool::<Window>(
                "get_collisions",
                "Lists this chat's edits that overlap another's and are not settled.",
            )),
            tool::<Claim>(
                "claim_work",
                "Tells other agents what you are about to change. It locks nothing, and it expires.",
            ),
            tool::<Release>(
                "release_claim",
                "Ends a claim by its id or its paths. With neither, ends all of this chat's.",
            ),
            reading(tool::<Claims>("list_claims", "Lists what other agents have claimed.")),
            tool::<Resolved>("mark_resolved", "Records how a collision on a file was settled."),
            reading(tool::<mcp::Nothing>(
                "check_inbox",
                "Says whether teammates' requests wait for the user. It never shows their text.",
            )),
            tool::<Reply>("reply_to_teammate", "Answers a request that the user has accepted. Send no file contents."),
        ];
        tools.into_iter().filter(|_| self.is_offered).collect()
    }

    async fn call(&self, call: Call) -> anyhow::Result<CallToolResult> {
        let chat = self.chat(&call).await?;
        let text = match &*call.tool {
            "who_is_working_on_what" => {
                let Who { minutes, include_self } = call.read()?;
                chat.who_is_working(minutes.unwrap_or(60), include_self).await
            }
            "has_anyone_touched" => {
                let Touched { path, minutes, include_self } = call.read()?;
                chat.who_touched(&path, minutes.unwrap_or(480), include_self).await
            }
            "list_contested_files" => chat.contested_files(call.read::<Window>()?.minutes.unwrap_or(60)).await,
            "get_collisions" => chat.collisions(call.read::<Window>()?.minutes.unwrap_or(60)).await,
            "claim_work" => {
                let Claim { task, paths, symbols, ttl_minutes, until_merged } = call.read()?;
                chat.claim(
                    Stake { task, paths, symbols, ttl_minutes, ..Stake::default() },
                    until_merged.unwrap_or(true),
                )
                .await
            }
            "release_claim" => {
                let Release { claim_id, paths } = call.read()?;
                chat.release(claim_id, &paths.unwrap_or_default()).await
            }
            "list_claims" => chat.claims(call.read::<Claims>()?.include_self).await,
            "mark_resolved" => {
                let Resolved { file_path, outcome, url, note } = call.read()?;
                chat.resolve(Resolution { file_path, outcome, url, note, ..Resolution::default() }).await
            }
            "reply_to_teammate" => {
                let Reply { message_id, text } = call.read()?;
                chat.reply(message_id, &text).await
            }
            _ => chat.waiting().await,
        };
        Ok(mcp::success(text?))
    }
}
