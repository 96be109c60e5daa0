//! What would spoil the night, apart from single calls.

use std::path::Path;
use std::time::Duration;

use config::Settings;
use handoff::limit::Mode;
use handoff::text::list_up_to;
use platform::inhibit::Awake;
use protocol::PermissionMode;

use crate::policy::{allowance, exposure};
use crate::request::Situation;
use crate::services::Services;
use crate::strip::{length, percent_left, used_today};

/// Of each kind of problem.
pub(super) const SHOWN: usize = 4;
/// A large project's first checkpoint goes on after this.
const CHECKPOINT_WAIT: Duration = Duration::from_secs(5);
/// In bytes. With less room, a night's checkpoints may fill the disk.
const LITTLE_ROOM: u64 = 200 << 20;

/// Takes the night's first checkpoint, and says what stands in the way of undo.
pub(super) async fn of_undo(situation: &Situation) -> Vec<String> {
    let Situation { services, record, scene, .. } = situation.clone();
    let state = &services.environment.state;
    let mut found = Vec::new();
    let room = store::private_folder(&record.folder).and_then(|()| checkpoint::free_space(&record.folder));
    match room.and_then(|room| store::jot(&record.folder.join("writable"), b"yes").map(|()| room)) {
        Ok(room) if room >= LITTLE_ROOM => {}
        Ok(room) => found.push(format!(
            "Only {} MB are free for {}. When that is full, a stand-in writes nothing. Make room there.",
            room >> 20,
            state.display()
        )),
        Err(error) => {
            return vec![format!(
                "Nothing can be saved in {} ({}), so there may be no undo, and a stand-in may write nothing. Make room \
                 there, or make it writable.",
                state.display(),
                error.kind()
            )];
        }
    }
    let scope = record.last_watched(&services.environment, &scene.project).scope;
    let project = sandbox::resolved(&scene.project);
    let taking = tokio::spawn(async move { record.checkpoint(&scene.project, &scope).await });
    match tokio::time::timeout(CHECKPOINT_WAIT, taking).await {
        Ok(Ok(Ok(kept))) => found.extend(exposure::explain(&kept, &project)),
        Ok(Ok(Err(error))) => found.push(exposure::no_checkpoint(&error, state)),
        Ok(Err(_)) | Err(_) => tracing::info!("the night's first checkpoint is not waited for"),
    }
    found
}

pub(super) fn of_mode(situation: &Situation) -> Option<String> {
    let edits_freely = situation.known().is_ok_and(|known| known.context.edits_freely);
    let problem = match situation.scene.mode() {
        PermissionMode::Plan => "In plan mode nothing is changed until you approve a plan.",
        PermissionMode::Default | PermissionMode::Other if !edits_freely => "In this mode each edit would be declined.",
        _ => return None,
    };
    Some(format!("{problem} Press shift+tab for auto mode, or to accept edits."))
}

pub(super) async fn of_machine(services: &Services, settings: &Settings) -> Option<String> {
    let why = if settings.keep_awake {
        Awake::obstacle(&services.environment.path).await?
    } else {
        "`keep_awake` is false".to_owned()
    };
    Some(format!("The machine may sleep: {why}. Switch its sleep off."))
}

/// Each source in its order, with what it has left.
pub(super) async fn sources(services: &Services, project: &Path, settings: &Settings) -> Vec<String> {
    let mut lines = Vec::new();
    for (at, source) in settings.sources().into_iter().enumerate() {
        let state = match source {
            Some(fallback) => {
                let key = futures_util::future::OptionFuture::from(
                    fallback.server.as_ref().map(|it| services.servers.prepare(it)),
                );
                let problem = key.await.and_then(Result::err).or(allowance::check_cap(services, fallback).err());
                let used = used_today(services, fallback).map(|used| format!("today {used}"));
                format!("{fallback}: {}", problem.map(|it| it.message).or(used).unwrap_or_default())
            }
            None => {
                let account = services.account.fresh(project, settings).await;
                let usage = account.usage.unwrap_or_default();
                let left = usage
                    .current(jiff::Timestamp::now().as_second())
                    .map(|it| format!("{} {}% left", length(it), percent_left(it)));
                let held = settings.reserve.and_then(|reserve| allowance::check_reserve(services, reserve).err());
                let state = account.problem.or(held.map(|it| it.message)).or(list_up_to(SHOWN, left));
                format!("Codex: {}", state.unwrap_or("its limits are unknown".into()))
            }
        };
        lines.push(format!("{}. {state}", at + 1));
    }
    if settings.mode == Mode::Claude {
        lines.push("Nobody covers in mode `claude`. Type /nightshift auto.".into());
    }
    if !settings.resume {
        lines.push("Unfinished work is not taken up at a reset. Type /nightshift resume on.".into());
    }
    lines
}
