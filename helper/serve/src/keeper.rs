//! Keeps in step with the chat all that follows from it: the night, the view, Codex's processes, and the hold on sleep.

use std::time::Duration;

use jiff::Timestamp;
use machines::night::Input;

use crate::clock;
use crate::routes::Routes;
use crate::services::Services;
use crate::vigil::Vigil;

/// Changes that come within this time are drawn together, and after the answer that they belong to has gone out.
const GATHER_FOR: Duration = Duration::from_millis(100);
/// How soon a reading of Codex's limits by another chat shows in this one.
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub(crate) async fn keep(routes: &Routes) {
    let services = &routes.services;
    let mut vigil = Vigil::default();
    loop {
        let status = routes.owner.status();
        let now = Timestamp::now();
        services.note_work_in_hand(&status);
        routes.night.send(Input::Timeout);
        let vigil_due = vigil.watch(services, &status, routes.night.needs_machine_awake(), now);
        let engines_due =
            services.engines.stop_if_idle(routes.wants_codex_warm()).and_then(|wait| now.checked_add(wait).ok());
        routes.publish();
        // A call's level meter moves all the time.
        if !routes.is_in_call() {
            tokio::select! {
                () = services.changed.notified() => {}
                () = clock::until(vigil_due) => {}
                () = clock::until(engines_due) => {}
                () = clock::until(routes.night.deadline()) => {}
            }
        }
        tokio::time::sleep(GATHER_FOR).await;
    }
}

/// With no strip to draw, Codex's limits are read only when something asks for them.
pub(crate) async fn keep_account_fresh(services: &Services) {
    let mut screen = services.on_screen.subscribe();
    loop {
        let scene = services.scene().filter(|scene| scene.attended);
        let settings = scene.as_ref().and_then(|scene| services.settings.for_run(&scene.project).ok());
        if let Some((scene, settings)) = scene.as_ref().zip(settings.filter(|settings| settings.strip)) {
            services.account.fresh(&scene.project, &settings).await;
        }
        if scene.is_some() {
            services.changed.notify_one();
            tokio::time::sleep(LOOK_EVERY).await;
        } else if screen.changed().await.is_err() {
            return;
        }
    }
}
