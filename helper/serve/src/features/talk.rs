//! Talk: a live call. What is said in it reaches the chat as turns that Nightshift submits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use codex::{Call, CallEvent, CallSpec, MAX_SPEECH};
use config::Settings;
use config::settings::choices;
use futures_util::future::OptionFuture;
use handoff::mask::Hide;
use handoff::replay::{self, Keepsakes, Replay};
use handoff::spoken::{Listener, Spoken, for_speech};
use handoff::text::line;
use handoff::{Speaker, Transcript};
use machines::chat::{Input, Origin, Private};
use parking_lot::Mutex;
use protocol::voice::{Report, Request};
use protocol::{CallView, Scene};
use standin::Message;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::owner::Owner;
use crate::policy::gate::Gate;
use crate::policy::permit;
use crate::request::Situation;
use crate::services::Services;
use crate::voice::{Builder, Voice};

const PROMPT: &str = "You are the voice of Codex, in a call with a programmer who is working in Claude Code. The \
    recent chat is given to you. Speak briefly, and answer by yourself what needs no work. Delegate anything that needs \
    the project's files, a command, a browser or an image, as a task that can be understood on its own. If the user \
    wants something passed to Claude, delegate it too, beginning with \"Pass this to Claude:\". Results come to you \
    later as text to say. Never make one up.";
/// In characters. However many bytes they take, they fit the 8,192 tokens that a call can start with.
const HISTORY: usize = 7_500;
/// The voice may say "On it" just before it hands a task over.
const TASK_MAY_FOLLOW: Duration = Duration::from_millis(1_500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(45);
const TRANSCRIPT_SHOWN: usize = 400;

#[derive(Default)]
pub(crate) struct Talk {
    work_is_claudes: Arc<AtomicBool>,
    line: Mutex<Option<Line>>,
    builder: Builder,
}

/// Dropping this hangs up.
struct Line {
    shown: watch::Receiver<CallView>,
    muted: watch::Sender<bool>,
    speech: mpsc::Sender<String>,
    _hang_up: DropGuard,
}

impl Talk {
    pub(crate) fn view(&self) -> Option<CallView> {
        let work = worker(&self.work_is_claudes).to_string().to_lowercase();
        self.with_live(|line| CallView { is_muted: *line.muted.borrow(), work, ..line.shown.borrow().clone() })
    }

    /// Has the voice read out `answer`, if the call is still on.
    pub(crate) fn read_out(&self, by: Speaker, answer: &str) {
        let text = format!("{by} answers: {}", for_speech(answer, MAX_SPEECH - 20));
        if self.with_live(|line| line.speech.try_send(text).is_err()) == Some(true) {
            tracing::warn!("too many answers wait to be read out, so this one stands only in the chat");
        }
    }

    pub(crate) fn hang_up(&self) {
        *self.line.lock() = None;
    }

    pub(crate) fn give_work_to(&self, who: &str) -> anyhow::Result<String> {
        let who = who.to_lowercase();
        ensure!(matches!(&*who, "claude" | "codex"), "Say whose the work is. {}", choices(&who, &["codex", "claude"]));
        self.work_is_claudes.store(who == "claude", Ordering::Relaxed);
        Ok(format!("Spoken tasks go to {}.", worker(&self.work_is_claudes)))
    }

    /// The commands of a call, which are also its buttons. With no word, a call is started.
    pub(crate) fn control(&self, situation: &Situation, owner: &Owner, word: &str) -> anyhow::Result<String> {
        let word = word.to_lowercase();
        let no_call = "There is no call. Start one with /nightshift talk.";
        match &*word {
            "" => self.start_call(situation, owner),
            "end" => {
                self.with_live(|_| ()).context(no_call)?;
                self.hang_up();
                Ok("The call has ended.".into())
            }
            "mute" | "unmute" => {
                self.with_live(|line| line.muted.send_replace(word == "mute")).context(no_call)?;
                Ok(format!("The microphone is {word}d."))
            }
            _ => bail!(
                "`{}` is not a command of a call. {}",
                line(&word, 40),
                choices(&word, &["end", "mute", "unmute"])
            ),
        }
    }

    fn with_live<T>(&self, act: impl FnOnce(&Line) -> T) -> Option<T> {
        self.line.lock().as_ref().filter(|line| !line.speech.is_closed()).map(act)
    }

    fn start_call(&self, situation: &Situation, owner: &Owner) -> anyhow::Result<String> {
        let settings = situation.settings()?;
        if situation.services.environment.voice().is_none() {
            return self.builder.start(&situation.services);
        }
        let gate = Gate::open(situation, &permit::watched(situation)?)?;
        let history = recent(
            situation.transcript()?,
            &situation.record.read(|stored| stored.keepsakes.clone()),
            &settings,
            &|text| situation.record.mask(text),
        );
        ensure!(self.with_live(|_| ()).is_none(), "A call is on already. End it with /nightshift end.");
        let (shows, shown) = watch::channel(CallView::default());
        let (muted, is_muted) = watch::channel(false);
        let (speech, to_say) = mpsc::channel(8);
        let hung_up = CancellationToken::new();
        *self.line.lock() = Some(Line { shown, muted, speech, _hang_up: hung_up.clone().drop_guard() });
        let caller = Caller {
            services: situation.services.clone(),
            owner: owner.clone(),
            work_is_claudes: self.work_is_claudes.clone(),
            scene: situation.scene.clone(),
            settings,
            gate,
            shows,
            is_muted,
            to_say,
            listener: Listener::default(),
        };
        tokio::spawn(caller.run(history, hung_up));
        Ok("Calling Codex. End the call with /nightshift end.".into())
    }
}

fn worker(work_is_claudes: &AtomicBool) -> Speaker {
    if work_is_claudes.load(Ordering::Relaxed) { Speaker::Claude } else { Speaker::Codex }
}

fn recent(transcript: &Transcript, keepsakes: &Keepsakes, settings: &Settings, hide: Hide) -> Vec<Message> {
    let mut transcript = transcript.clone();
    transcript.push_prompt("");
    let options = replay::Options {
        context: replay::Context::Text,
        messages: settings.replay.messages.min(20),
        budget: settings.replay.budget.min(HISTORY),
    };
    Replay::full(&transcript, keepsakes, options, hide)
        .history
        .into_iter()
        .map(|message| Message { role: message.role.to_string(), text: message.text })
        .collect()
}

/// The task behind a call.
struct Caller {
    services: Arc<Services>,
    owner: Owner,
    work_is_claudes: Arc<AtomicBool>,
    scene: Scene,
    settings: Settings,
    gate: Gate,
    shows: watch::Sender<CallView>,
    is_muted: watch::Receiver<bool>,
    to_say: mpsc::Receiver<String>,
    listener: Listener,
}

impl Caller {
    async fn run(mut self, history: Vec<Message>, hung_up: CancellationToken) {
        let mut voice = None;
        let mut call = None;
        let outcome = hung_up.run_until_cancelled(async {
            let codex = self.services.engines.codex(&self.settings).await?;
            let (started, offer) = Voice::start(&self.services.environment, &self.settings).await?;
            let voice = voice.insert(started);
            let spec = CallSpec { offer, prompt: PROMPT.into(), history, model: self.settings.voice_model.clone() };
            let socket = self.services.engines.new_socket();
            let call = call.insert(Call::place(&codex, &self.scene.project, &socket, spec).await?);
            self.converse(voice, call).await
        });
        if let Some(Err(error)) = outcome.await.filter(|_| !hung_up.is_cancelled()) {
            self.services.outbox.tell(format!("Talk has ended. {error:#}"));
        }
        self.to_say.close();
        let last = self.listener.exchange();
        self.land(last).await;
        tokio::join!(OptionFuture::from(voice.map(Voice::stop)), OptionFuture::from(call.map(Call::hang_up)));
    }

    async fn converse(&mut self, voice: &mut Voice, call: &mut Call) -> anyhow::Result<()> {
        let connect_by = Instant::now() + CONNECT_TIMEOUT;
        let mut quiet_at = Instant::now();
        let mut speaker = None;
        loop {
            let is_connected = self.shows.borrow().is_connected;
            tokio::select! {
                // Mute comes first, so that the program has it before it can connect.
                biased;
                Ok(()) = self.is_muted.changed() => {
                    let muted = *self.is_muted.borrow_and_update();
                    voice.send(Request::Mute { muted }).await?;
                }
                event = call.next() => {
                    quiet_at = Instant::now() + TASK_MAY_FOLLOW;
                    match event {
                        CallEvent::Answer(sdp) => voice.send(Request::Answer { sdp }).await?,
                        CallEvent::Ended(None) => bail!("OpenAI closed the call. Start another with /nightshift talk."),
                        CallEvent::Ended(Some(cause)) => bail!("The call failed ({}). Try again, or name another `voice_model` in {}.", line(&cause, 500), self.services.environment.settings.display()),
                        event => self.hear(event, &mut speaker).await,
                    }
                }
                report = voice.next() => match report? {
                    Report::Connected => self.shows.send_modify(|shown| shown.is_connected = true),
                    Report::Level { level } => self.shows.send_modify(|shown| shown.level = level),
                    Report::Offer { .. } | Report::Error { .. } => {}
                },
                Some(text) = self.to_say.recv() => call.say(&self.gate.pass(&text).map(crate::policy::gate::Passed::into_inner)?).await,
                () = sleep_until(quiet_at), if self.listener.has_reply() => {
                    let exchange = self.listener.exchange();
                    self.land(exchange).await;
                }
                () = sleep_until(connect_by), if !is_connected => bail!("OpenAI did not answer the call. Check your network, and try again."),
            }
        }
    }

    /// `speaker` is whether the user or the voice is in the middle of a sentence, if either is.
    async fn hear(&mut self, event: CallEvent, speaker: &mut Option<bool>) {
        let is_user =
            matches!(event, CallEvent::Hearing { is_user: true, .. } | CallEvent::Heard { is_user: true, .. });
        if is_user && self.listener.has_reply() {
            let exchange = self.listener.exchange();
            self.land(exchange).await;
        }
        match &event {
            CallEvent::Hearing { text, .. } if is_user => self.listener.hearing_user(text),
            CallEvent::Heard { text, .. } if is_user => self.listener.heard_user(text),
            CallEvent::Heard { text, .. } => self.listener.heard_voice(text),
            CallEvent::Task(task) => {
                let work = worker(&self.work_is_claudes);
                let task = self.listener.task(task, work);
                self.land(task).await;
            }
            _ => {}
        }
        let (CallEvent::Hearing { text, .. } | CallEvent::Heard { text, .. }) = &event else { return };
        let now = matches!(event, CallEvent::Hearing { .. }).then_some(is_user);
        let goes_on = now.is_some() && std::mem::replace(speaker, now) == now;
        *speaker = now;
        self.shows.send_modify(|shown| {
            let said = if goes_on { &shown.transcript } else { "" }.to_owned()
                + &handoff::text::printable(text).replace('\n', " ");
            shown.transcript = said[said.ceil_char_boundary(said.len().saturating_sub(TRANSCRIPT_SHOWN))..].to_owned();
            shown.is_user_speaking = is_user;
        });
    }

    async fn land(&self, spoken: Option<Spoken>) {
        let (prompt, origin) = match spoken {
            Some(Spoken::Exchange { words, reply }) => (words, Origin::Heard(Private(reply))),
            Some(Spoken::Task { prompt, by }) => (prompt, Origin::Spoken(by)),
            None => return,
        };
        self.owner.send(Input::Enqueue { session: self.scene.session.clone(), prompt: Private(prompt), origin }).await;
    }
}
