//! All that the mod draws, and what it need not ask the helper about.

use config::settings::Tools;
use handoff::ledger::Turn;
use machines::chat::Status;
use parking_lot::Mutex;
use protocol::{CallView, Event, Handover, NightView, View};

use crate::services::Services;
use crate::strip::strip;

/// The view that the mod has, and its revision.
#[derive(Default)]
pub(crate) struct Shown(Mutex<(u32, View)>);

impl Shown {
    /// Pushes the view if it has changed, and returns it.
    pub(crate) fn publish(
        &self,
        services: &Services,
        status: &Status,
        call: Option<CallView>,
        night: Option<NightView>,
        is_near_limit: bool,
    ) -> Event {
        let settings = services.settings_here();
        let record = services.record();
        let (may_owe_note, awaits_claude, has_edits) = record.as_ref().map_or((false, false, false), |record| {
            let is_open = record.is_recording();
            let can_be_rewound = |turn: &Turn| turn.has_edits() && turn.position.is_some();
            record.read(|it| {
                (
                    it.ledger.is_open() || is_open,
                    it.ledger.awaits_claude() || is_open,
                    it.ledger.turns().iter().any(can_be_rewound),
                )
            })
        });
        let view = View {
            session: record.map(|record| record.session.clone()).unwrap_or_default(),
            wants_prompts: status.wants_prompts || night.is_some() || (may_owe_note && !status.is_covering),
            wants_steps: status.wants_steps || awaits_claude,
            is_covering: status.is_covering,
            is_near_limit,
            has_edits,
            strip: settings
                .as_ref()
                .filter(|settings| settings.strip)
                .map(|settings| strip(services, status, settings)),
            activity: services
                .activity
                .lock()
                .clone()
                .or_else(|| services.job_progress.lock().values().cloned().reduce(|a, b| format!("{a} · {b}"))),
            question: services.questions.current(),
            handover: settings
                .filter(|settings| settings.tools != Tools::Claude && !services.settings.is_off())
                .map(|_| handover()),
            call,
            night,
            wake_up: crate::vigil::wake_up(services, status),
        };
        let (revision, shown) = &mut *self.0.lock();
        if view != *shown {
            *revision = revision.wrapping_add(1);
            *shown = view.clone();
            services.outbox.push(Event::View { revision: *revision, view: Box::new(view.clone()) });
        }
        Event::View { revision: *revision, view: Box::new(view) }
    }
}

fn handover() -> Handover {
    Handover {
        refusal: "Off: the user has given browser and desktop work to Codex. Use the mcp__nightshift__codex tool.".into(),
        offer: " Codex also takes all browser work, desktop apps, images and documents. Code, files and the shell stay yours.".into(),
    }
}
