//! What is done once, as the helper starts or a chat opens.

use std::path::Path;

use config::Settings;
use config::settings::Actions;
use handoff::ledger::Outcome;
use handoff::night::{Stage, Stop};
use handoff::text::line;
use protocol::Scene;
use record::Record;

use crate::job_words::owner_in;
use crate::services::Services;

const HOST_TOOLS: &str = "Nightshift has changed: Codex now works with Claude's own tools, under Claude's rules and \
    hooks. What your rules allow Claude runs outside Codex's sandbox, and Codex is told your skills, your memory and \
    what your hooks add. It gets an MCP server only if you allow it. For the old way: /nightshift actions sandbox";

const LADDER: &str = "Nightshift has changed: Codex is now stopped by Claude Code's safety checks, cannot read your \
    logins, and must ask before a push. In auto mode it may start subagents and wake-ups, as in acceptEdits. Secrets in \
    tool results are masked. Its web search needs the allow rule WebSearch. New grants: /nightshift allow network \
    localhost, registries, or a domain.";

/// Removes old state, and takes back any undo or apply that was killed halfway. It blocks.
pub(crate) fn tidy(services: &Services) {
    for notice in checkpoint::recover(&services.jobs.saved()) {
        services.outbox.tell(notice);
    }
    let state = &services.environment.state;
    let cache = &services.environment.cache;
    // Codex may write there, so a link is not followed.
    let projects = cache.join("tmp").read_dir().into_iter().flatten().flatten().map(|project| project.path());
    let own = [
        services.environment.chats(),
        state.join("hosts"),
        cache.join("scratch"),
        cache.join("tmp"),
        services.environment.spending.clone(),
    ];
    for folder in projects.filter(|project| !project.is_symlink()).chain(own) {
        store::prune(&folder);
    }
    services.jobs.prune();
    for chat in services.environment.chats().read_dir().into_iter().flatten().flatten() {
        if let Err(error) = record::thin_out(&chat.path()) {
            tracing::info!(%error, "an old chat keeps all its copies");
        }
    }
}

/// Tells a user whose chats were stored by an earlier release what has changed since, once.
pub(crate) fn tell_upgraders(services: &Services, settings: &Settings, scene: &Scene) {
    let chats = || services.environment.chats().read_dir().into_iter().flatten().flatten().map(|chat| chat.path());
    let news = [
        (
            "told-of-host-tools",
            HOST_TOOLS,
            settings.actions == Actions::Host,
            record::is_first_version as fn(&Path) -> bool,
        ),
        ("told-of-ladder", LADDER, true, record::is_from_before_placeholders),
    ];
    for (marker, text, applies, is_older) in news {
        let marker = services.environment.state.join(marker);
        if !scene.attended || !applies || marker.exists() {
            continue;
        }
        if chats().any(|chat| is_older(&chat)) {
            services.outbox.tell(text);
        }
        if let Err(error) = store::write(&marker, &[]) {
            tracing::warn!(%error, "the notice of what has changed may be shown again");
        }
    }
}

pub(crate) fn is_list_cut_off(services: &Services, project: &Path) -> bool {
    let owner = owner_in(project);
    let shift = services.jobs.notebook(&owner).ok().and_then(|notebook| notebook.shift);
    shift.is_some_and(|shift| shift.has_begun && !shift.is_over) && !services.jobs.is_list_running(&owner)
}

/// Says so if the chat was closed with work in hand.
pub(crate) fn tell_of_cut_off_work(services: &Services, record: &Record, project: &Path) {
    if is_list_cut_off(services, project) {
        services
            .outbox
            .tell_once("This project's list of tasks was cut off. /nightshift resume now goes on with it.".into());
        return;
    }
    let was_night_cut_off = record.open_night().is_some_and(|night| night.stage == Stage::Stopped(Stop::ChatClosed));
    if !record.unfinished.take_from_other(&services.host.identity) && !was_night_cut_off {
        return;
    }
    let last = record.read(|stored| stored.ledger.turns().iter().rfind(|turn| turn.agent.is_none()).cloned());
    let last =
        last.filter(|turn| turn.outcome != Outcome::Finished || turn.doubt().is_some() || !turn.todos.is_empty());
    let request = last.map(|turn| format!(": “{}”", line(&turn.request, 100))).unwrap_or_default();
    services.outbox.tell(format!(
        "Work was cut off when this chat was closed{request}. /nightshift resume now takes it up, and /nightshift report shows what was done."
    ));
}
