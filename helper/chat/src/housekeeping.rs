//! What is done once, as the helper starts.

use config::Settings;
use config::settings::Actions;
use protocol::Scene;

use crate::services::Services;

const HOST_TOOLS: &str = "Nightshift has changed: Codex now works with Claude's own tools, under Claude's rules and \
    hooks. What your rules allow Claude runs outside Codex's sandbox, and Codex is told your skills, your memory and \
    what your hooks add. It gets an MCP server only if you allow it. For the old way: /nightshift actions sandbox";

/// Removes old state, and takes back any undo or apply that was killed halfway. It blocks.
pub fn tidy(services: &Services) {
    checkpoint::recover(&services.jobs.saved()).into_iter().for_each(|notice| services.outbox.tell(notice));
    let (state, cache) = (&services.environment.state, &services.environment.cache);
    // Codex may write there, so a link is not followed.
    let projects = cache.join("tmp").read_dir().into_iter().flatten().flatten().map(|project| project.path());
    let own = [services.environment.chats(), state.join("hosts"), cache.join("scratch"), cache.join("tmp")];
    projects.filter(|project| !project.is_symlink()).chain(own).for_each(|folder| store::prune(&folder));
    services.jobs.prune();
}

/// Tells a user whose chats were stored before Codex had the host's tools what it can now reach.
pub fn tell_upgraders(services: &Services, settings: &Settings, scene: &Scene) {
    let marker = services.environment.state.join("told-of-host-tools");
    if !scene.attended || settings.actions != Actions::Host || marker.exists() {
        return;
    }
    let mut chats = services.environment.chats().read_dir().into_iter().flatten().flatten();
    if chats.any(|chat| crate::record::is_first_version(&chat.path())) {
        services.outbox.tell(HOST_TOOLS);
    }
    if let Err(error) = store::write(&marker, &[]) {
        tracing::warn!(%error, "the notice of what has changed may be shown again");
    }
}
