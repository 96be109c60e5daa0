//! What Claude itself has done in the same project, in other chats and as a subagent. Only its transcripts say.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use handoff::claims::{Claim, Claimant};
use jiff::Timestamp;
use serde_json::Value;

/// In bytes: how much of a transcript's end is read.
const TAIL: u64 = 16 << 20;
/// In nanoseconds: the longest that the host lets a command run.
const LONGEST_CALL: i64 = 600_000_000_000;
/// In nanoseconds. A transcript's times are cut to milliseconds, and a call may start while its line is still streamed.
const EARLY: i64 = 50_000_000;

/// The claims of Claude's calls in `project` from `since` on, apart from those in the main lane of `own_session`.
pub(crate) fn claims(transcripts: &Path, own_session: &str, project: &Path, since: i64) -> Vec<Claim> {
    let own = format!("{own_session}.jsonl");
    gather(transcripts, project, since, |file| !file.ends_with(&own))
}

/// The same, without the subagents of `own_session`.
pub(crate) fn of_other_chats(transcripts: &Path, own_session: &str, project: &Path, since: i64) -> Vec<Claim> {
    gather(transcripts, project, since, |file| {
        !file.ancestors().any(|part| part.file_stem().is_some_and(|stem| stem == own_session))
    })
}

fn gather(transcripts: &Path, project: &Path, since: i64, is_meant: impl Fn(&Path) -> bool) -> Vec<Claim> {
    let project = sandbox::resolved(project);
    let age = Duration::from_nanos((checkpoint::now() - since + LONGEST_CALL).unsigned_abs());
    // The host names a chat's folder after its project.
    let name: String =
        project.to_string_lossy().chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    let is_near = |folder: &PathBuf| {
        let other = folder.file_name().unwrap_or_default().to_string_lossy();
        other.starts_with(&name) || name.starts_with(&*other)
    };
    let mut claims = Vec::new();
    for chat in store::children(transcripts).filter(is_near).flat_map(|folder| store::children(&folder)) {
        if chat.extension().is_none_or(|kind| kind != "jsonl") {
            continue;
        }
        let subagents = store::children(&chat.with_extension("").join("subagents"));
        for file in subagents.chain([chat]).filter(|file| is_meant(file) && store::is_newer_than(age, file)) {
            match tail(&file) {
                Ok(text) => claims.extend(read(&text, &project)),
                Err(error) => tracing::debug!(%error, "a transcript cannot be read"),
            }
        }
    }
    claims.retain(|claim| claim.time.end >= since);
    claims
}

pub(crate) fn tail(file: &Path) -> io::Result<String> {
    let mut file = File::open(file)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
    let mut bytes = Vec::new();
    file.take(TAIL).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn read(transcript: &str, project: &Path) -> Vec<Claim> {
    let mut claims = HashMap::new();
    let lines = transcript.lines().filter(|line| line.contains("\"tool_use"));
    for row in lines.filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let time = row["timestamp"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
        let Some(time) = time.and_then(|time| i64::try_from(time.as_nanosecond()).ok()) else { continue };
        let folder = Path::new(row["cwd"].as_str().unwrap_or_default());
        for block in row["message"]["content"].as_array().into_iter().flatten() {
            // A stand-in's calls are on its own chat's record.
            if let Some(id) = block["id"].as_str().filter(|id| !id.starts_with(handoff::ROW_PREFIX)) {
                claims.extend(claim(block, time, folder, project).map(|claim| (id.to_owned(), claim)));
            } else if let Some((id, mut claim)) = block["tool_use_id"].as_str().and_then(|id| claims.remove_entry(id)) {
                claim.time.end = time.saturating_add(EARLY);
                if claim.file.is_none() || block["is_error"] != true {
                    claims.insert(id, claim);
                }
            }
        }
    }
    claims.into_values().collect()
}

fn claim(call: &Value, time: i64, folder: &Path, project: &Path) -> Option<Claim> {
    let claim = Claim::new(Claimant::OtherChat, time.saturating_sub(EARLY)..time.saturating_add(LONGEST_CALL));
    match call["name"].as_str()? {
        "Edit" | "Write" | "NotebookEdit" => {
            let file = call["input"]["file_path"].as_str().or(call["input"]["notebook_path"].as_str())?;
            Some(Claim { file: Some(sandbox::resolved(&folder.join(file))), ..claim })
        }
        "Bash" => Some(claim).filter(|_| super::other_chats::shares_files(folder, project)),
        _ => None,
    }
}
