//! Calls the user, through the program in their `notify` setting.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::time::{Duration, Instant};

use handoff::text::line;
use parking_lot::Mutex;
use platform::process::Supervised;
use serde_json::json;

use super::Services;

const TIMEOUT: Duration = Duration::from_secs(20);
/// The least time between two calls about one kind of event.
const PAUSE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3_600);
const MAX_AN_HOUR: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Occasion {
    Takeover,
    Question,
    Stall,
    Cap,
    Done,
    Test,
}

#[derive(Default)]
pub(crate) struct Notifier {
    /// The calls of the last hour, oldest first.
    recent: Mutex<VecDeque<(Instant, Occasion)>>,
    /// Shared by the calls that are under way.
    under_way: std::sync::Arc<tokio::sync::RwLock<()>>,
}

impl Notifier {
    /// Waits for the calls under way. `claude -p` ends every process as its work ends, and so the call about that too.
    pub(crate) async fn finish(&self) {
        drop(self.under_way.write().await);
    }

    pub(crate) fn is_calling(&self) -> bool {
        self.under_way.try_write().is_err()
    }

    /// How a night stands is told however soon after the last call, and has as many calls again to itself.
    fn admits_verdict(&self, occasion: Occasion, now: Instant) -> bool {
        let mut recent = self.recent.lock();
        recent.retain(|(at, _)| now - *at < HOUR);
        let is_admitted = recent.len() < 2 * MAX_AN_HOUR;
        if is_admitted {
            recent.push_back((now, occasion));
        }
        is_admitted
    }

    fn admits(&self, occasion: Occasion, now: Instant) -> bool {
        let mut recent = self.recent.lock();
        recent.retain(|(at, _)| now - *at < HOUR);
        let is_repeat = recent.iter().any(|(at, earlier)| *earlier == occasion && now - *at < PAUSE);
        let is_admitted = !is_repeat && recent.len() < MAX_AN_HOUR;
        if is_admitted {
            recent.push_back((now, occasion));
        }
        is_admitted
    }
}

impl Services {
    /// `text` must quote no command, file or model.
    pub(crate) fn notify(&self, occasion: Occasion, text: &str) {
        self.notify_if(self.notifier.admits(occasion, Instant::now()), occasion, text);
    }

    /// The same, for how a night stands.
    pub(crate) fn notify_of_night(&self, occasion: Occasion, text: &str) {
        self.notify_if(self.notifier.admits_verdict(occasion, Instant::now()), occasion, text);
    }

    fn notify_if(&self, is_admitted: bool, occasion: Occasion, text: &str) {
        let Some(call) = self.call_user(occasion, text) else { return };
        if !is_admitted {
            tracing::info!(?occasion, "the user is not called again so soon");
            return;
        }
        let outbox = self.outbox.clone();
        let changed = self.changed.clone();
        let under_way = self.notifier.under_way.clone().try_read_owned();
        tokio::spawn(async move {
            if let Err(complaint) = call.await {
                tracing::warn!(?occasion, "`notify` has failed");
                outbox.tell_once(complaint);
            }
            drop(under_way);
            changed.notify_one();
        });
    }

    /// Nothing without the setting.
    pub(crate) fn call_user(
        &self,
        occasion: Occasion,
        text: &str,
    ) -> Option<impl Future<Output = Result<(), String>> + use<>> {
        let words = Some(self.settings.known()?.notify).filter(|words| !words.is_empty())?;
        let words: Vec<OsString> = words.iter().map(|word| self.environment.expanded(word.as_ref()).into()).collect();
        let project = self.scene()?.project;
        let text = line(&format!("{}: {text}", project.file_name().unwrap_or_default().display()), 240);
        let input = json!({"version": 1, "event": occasion, "project": project.to_string_lossy(), "line": text});
        let mut supervisor = platform::async_command(&self.environment.helper);
        // In the project, a relative name could run one of its files.
        supervisor.current_dir(&self.environment.home);
        supervisor.env("NIGHTSHIFT_LINE", &text);
        Some(async move {
            let (argv, input): (Vec<&OsStr>, _) = (words.iter().map(AsRef::as_ref).collect(), format!("{input}\n"));
            let run = async {
                let child = Supervised::spawn(supervisor, &argv, &input, &[]).await;
                child.map_err(|error| error.to_string())?.output().await
            };
            let late = |_| Err(format!("no end in {} s", TIMEOUT.as_secs()));
            platform::timeout(TIMEOUT, run).await.unwrap_or_else(late).map(drop).map_err(|cause| {
                let cause = line(&handoff::mask::secrets(&cause), 200);
                format!("Your `notify` program has failed ({cause}). Correct it, then try /nightshift notify test.")
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_bounded_by_kind_and_by_the_hour() {
        let notifier = Notifier::default();
        let start = Instant::now();
        let admits = |occasion, second| notifier.admits(occasion, start + Duration::from_secs(second));
        assert!(admits(Occasion::Stall, 0) && !admits(Occasion::Stall, 59) && admits(Occasion::Done, 59));
        assert_eq!((1..60).filter(|minute| admits(Occasion::Stall, minute * 60)).count(), MAX_AN_HOUR - 2);
        assert!(admits(Occasion::Done, 3_600));
    }
}
