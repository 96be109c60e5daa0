//! The machine's notices, in words.

use handoff::Speaker;
use handoff::limit::Mode;
use handoff::report::Report;
use machines::chat::Notice;
use protocol::Event;

use crate::services::Services;
use crate::wording::when;

pub(crate) fn tell(services: &Services, notice: Notice) {
    let settings = services.settings.known().unwrap_or_default();
    let summary = |since_claude: bool| {
        services.record()?.read(|stored| {
            if since_claude {
                Report::new(stored.ledger.since_claude(), &[]).summary()
            } else {
                Report::new(stored.ledger.ended(), &[]).summary()
            }
        })
    };
    let text = match notice {
        Notice::ClaudeIsBack { takes_over: true } if settings.mode == Mode::Auto => {
            "Claude is back. It takes over after the stand-in's next action.".to_owned()
        }
        Notice::ClaudeIsBack { .. } if settings.mode == Mode::Codex => {
            "Claude is back. Run /nightshift auto to hand it the chat.".to_owned()
        }
        Notice::ClaudeIsBack { .. } => {
            format!(
                "Claude is back.{}",
                summary(true).map(|summary| format!(" {summary} See /nightshift report.")).unwrap_or_default()
            )
        }
        Notice::SourceChanged(source) => match settings.fallback_at(source) {
            Some(fallback) if fallback.is_first || !settings.use_plan => format!("Your fallback {fallback} answers."),
            Some(fallback) => format!("Your fallback {fallback} answers, until your Codex plan can again."),
            None => "Your Codex plan is tried again, in place of the fallback.".to_owned(),
        },
        Notice::WillResume { at, with } => {
            let when = if at > jiff::Timestamp::now() {
                format!("when its limit resets, at {}", when(at))
            } else {
                "now".into()
            };
            let who = match with {
                Speaker::Claude => "Claude",
                Speaker::Codex if settings.fallbacks.is_empty() => "Codex",
                Speaker::Codex => "a stand-in",
            };
            format!(
                "Work is unfinished, so {who} takes it up {when}. To prevent that, send any message, or run /nightshift resume off."
            )
        }
        Notice::AwaitsSource => "Nightshift keeps trying, and takes the work up as soon as a stand-in answers. To \
            prevent that, send any message."
            .to_owned(),
        Notice::NightOver if services.open_night().is_some() => return,
        Notice::NightOver => {
            let text = format!("Work has stopped. {}", summary(false).unwrap_or_default());
            services.outbox.push(Event::Notify { text });
            return;
        }
        Notice::LeftOut(prompt) => format!("Too much is waiting for the chat, so this was left out: {}", prompt.0),
    };
    services.outbox.tell(text);
}
