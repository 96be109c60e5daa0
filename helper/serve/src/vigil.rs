//! Keeps the machine awake and the chat alive. With no night open, it also calls the user when a stand-in's work ends.

use handoff::ledger::Outcome;
use handoff::report::Report;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use machines::chat::{RESUME_PROMPT, Status};
use platform::inhibit::Awake;
use protocol::WakeUp;

use crate::services::{Occasion, Services};
use crate::wording::when;

/// The machine may sleep if nothing is due sooner than this.
const WORTH_WAKING: SignedDuration = SignedDuration::from_hours(12);
const WAKE_UP_LAG: SignedDuration = SignedDuration::from_mins(30);

#[derive(Default)]
pub(crate) struct Vigil {
    /// Nothing inside if the hold has failed. It is not tried again until it is next needed.
    awake: Option<Option<Awake>>,
    /// Since when failures have been retried without any work in between, and how much had been done by then.
    stalled: Option<(Timestamp, usize)>,
    has_called: bool,
}

impl Vigil {
    /// Returns when it must look again, should nothing change until then.
    pub(crate) fn watch(
        &mut self,
        services: &Services,
        status: &Status,
        is_night: bool,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let settings = services.settings.known().unwrap_or_default();
        let has_work = is_night || is_needed(status, now) || !services.job_progress.lock().is_empty();
        // The last call must get out before the machine sleeps.
        if settings.keep_awake && (has_work || (self.awake.is_some() && services.notifier.is_calling())) {
            let hold = || {
                Awake::hold(&services.environment.path)
                    .inspect_err(|error| tracing::info!(%error, "the machine may sleep"))
            };
            self.awake.get_or_insert_with(|| hold().ok());
        } else {
            self.awake = None;
        }

        let count = |record: std::sync::Arc<record::Record>| {
            record.read(|it| it.ledger.ended().filter(|turn| !turn.is_idle).count())
        };
        let done = services.record().filter(|_| status.open_runs > 0 || status.retry_at.is_some()).map(count);
        self.stalled = self.stalled.filter(|(_, earlier)| done == Some(*earlier));
        self.has_called &= self.stalled.is_some();
        if let Some(done) = done.filter(|_| status.retry_at.is_some() && !self.has_called) {
            let (since, _) = *self.stalled.get_or_insert((now, done));
            let call_at = since.checked_add(settings.fallback_after).ok()?;
            if now < call_at {
                return Some(call_at);
            }
            self.has_called = true;
            services.notify(Occasion::Stall, "No stand-in answers. Nightshift keeps trying.");
        }
        status.wake?.reset.checked_sub(WORTH_WAKING).ok().filter(|time| *time > now)
    }
}

fn is_needed(status: &Status, now: Timestamp) -> bool {
    let mut due = status.retry_at.into_iter().chain(status.wake.map(|wake| wake.reset));
    status.open_runs > 0 || due.any(|at| now.duration_until(at) <= WORTH_WAKING)
}

/// For a chat of `claude --bg` whose work is to be taken up again. It fires only if the helper has gone by then.
pub(crate) fn wake_up(services: &Services, status: &Status) -> Option<WakeUp> {
    let is_in_background = services.environment.variables.get("CLAUDE_JOB_DIR").is_some();
    if !is_in_background || !status.is_resume_planned {
        return None;
    }
    let zone = TimeZone::system();
    let cron = match status.wake {
        Some(wake) => {
            wake.reset.checked_add(WAKE_UP_LAG).ok()?.to_zoned_datetime(zone).strftime("%-M %-H %-d %-m *").to_string()
        }
        None => Timestamp::now().to_zoned_datetime(zone).tomorrow().ok()?.strftime("0 12 %-d %-m *").to_string(),
    };
    Some(WakeUp { cron, prompt: RESUME_PROMPT.to_owned() })
}

/// Call this when a stand-in's turn has ended, or one that Claude took up at its reset.
pub(crate) fn turn_ended(services: &Services, status: &Status, has_failed: bool) {
    let Some(record) = services.record() else { return };
    let (summary, is_interrupted) = record.read(|stored| {
        let last = stored.ledger.since_claude().next();
        (
            Report::new(stored.ledger.ended(), &[]).summary(),
            last.is_some_and(|turn| turn.outcome == Outcome::Interrupted),
        )
    });
    let summary = summary.unwrap_or_default();
    match status.wake {
        _ if is_interrupted => {}
        Some(wake) => services.notify(Occasion::Stall, &format!("Work waits until {}. {summary}", when(wake.reset))),
        None if has_failed => services.notify(Occasion::Stall, &format!("Work has stopped unfinished. {summary}")),
        None => services.notify(Occasion::Done, &format!("Work has ended. {summary}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_machine_stays_awake_for_work_and_for_what_is_due_soon() {
        let hour = |hour: i64| Timestamp::from_second(hour * 3_600).unwrap();
        let wake =
            |at| Some(machines::chat::Wake { reset: hour(at), with: handoff::Speaker::Claude, yields_to_host: false });
        let needs = |status| is_needed(&status, hour(0));
        assert!(needs(Status { open_runs: 1, ..Status::default() }) && !needs(Status::default()));
        assert!(
            needs(Status { wake: wake(12), ..Status::default() })
                && !needs(Status { wake: wake(13), ..Status::default() })
        );
        assert!(needs(Status { retry_at: Some(hour(1)), ..Status::default() }));
    }
}
