//! Talk: a live call. What is said in it reaches the chat as turns, through the [agenda](super::agenda).

use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use codex::{Call, CallEvent, CallSpec, MAX_SPEECH, Message};
use futures_util::future::OptionFuture;
use handoff::replay::{self, Keepsakes, Replay};
use handoff::spoken::{Listener, Spoken, for_speech};
use handoff::text::line;
use handoff::{Speaker, Transcript};
use serde_json::json;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Serve;
use super::agenda::Item;
use super::request::Exchange;
use crate::protocol::{CallView, Scene};
use crate::settings::{Settings, choices};
use crate::voice::{Report, Voice};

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
pub struct Talk {
    work_is_claudes: bool,
    line: Option<Line>,
}

/// Dropping this hangs up.
struct Line {
    shown: watch::Receiver<CallView>,
    muted: watch::Sender<bool>,
    speech: mpsc::Sender<String>,
    _hang_up: DropGuard,
}

impl Talk {
    pub fn view(&self) -> Option<CallView> {
        let line = self.live()?;
        Some(CallView {
            is_muted: *line.muted.borrow(),
            work: self.work().to_string().to_lowercase(),
            ..line.shown.borrow().clone()
        })
    }

    /// Has the voice read out `answer`, if the call is still on.
    pub fn read_out(&self, by: Speaker, answer: &str) {
        let _ = self
            .live()
            .map(|line| line.speech.try_send(format!("{by} answers: {}", for_speech(answer, MAX_SPEECH - 20))));
    }

    pub fn hang_up(&mut self) {
        self.line = None;
    }

    fn work(&self) -> Speaker {
        if self.work_is_claudes { Speaker::Claude } else { Speaker::Codex }
    }

    fn live(&self) -> Option<&Line> {
        self.line.as_ref().filter(|line| !line.speech.is_closed())
    }
}

impl Serve {
    /// The commands of a call, which are also its buttons.
    pub(super) fn talk(self: &Arc<Self>, exchange: &Exchange, word: &str, rest: &str) -> anyhow::Result<String> {
        let rest = rest.to_lowercase();
        if word == "talk" && rest.is_empty() {
            return self.start_call(exchange);
        }
        let talk = &mut self.state.lock().talk;
        let word = if word == "talk" { &rest } else { word };
        if word == "work" {
            ensure!(
                matches!(&*rest, "claude" | "codex"),
                "Say whose the work is. {}",
                choices(&rest, &["codex", "claude"])
            );
            talk.work_is_claudes = rest == "claude";
            return Ok(format!("Spoken tasks go to {}.", talk.work()));
        }
        match (word, talk.live()) {
            ("end" | "mute" | "unmute", None) => bail!("There is no call. Start one with /nightshift talk."),
            ("end", _) => talk.hang_up(),
            ("mute" | "unmute", Some(line)) => drop(line.muted.send_replace(word == "mute")),
            _ => {
                bail!("`{}` is not a command of a call. {}", line(word, 40), choices(word, &["end", "mute", "unmute"]))
            }
        }
        Ok(if word == "end" { "The call has ended.".into() } else { format!("The microphone is {word}d.") })
    }

    fn start_call(self: &Arc<Self>, exchange: &Exchange) -> anyhow::Result<String> {
        let settings = self.settings_in(&exchange.scene)?;
        let history = recent(exchange.transcript()?, &exchange.chat.read(|stored| stored.keepsakes.clone()), &settings);
        let talk = &mut self.state.lock().talk;
        ensure!(talk.live().is_none(), "A call is on already. End it with /nightshift end.");
        let ((shows, shown), (muted, is_muted)) = (watch::channel(CallView::default()), watch::channel(false));
        let ((speech, to_say), hung_up) = (mpsc::channel(8), CancellationToken::new());
        talk.line = Some(Line { shown, muted, speech, _hang_up: hung_up.clone().drop_guard() });
        let caller = Caller {
            serve: self.clone(),
            scene: exchange.scene.clone(),
            settings,
            shows,
            is_muted,
            to_say,
            listener: Listener::default(),
        };
        tokio::spawn(caller.run(history, hung_up));
        Ok("Calling Codex. End the call with /nightshift end.".into())
    }
}

fn recent(transcript: &Transcript, keepsakes: &Keepsakes, settings: &Settings) -> Vec<Message> {
    let mut transcript = transcript.clone();
    transcript.push_prompt("");
    let options = replay::Options {
        context: replay::Context::Text,
        messages: settings.replay.messages.min(20),
        budget: settings.replay.budget.min(HISTORY),
    };
    Replay::full(&transcript, keepsakes, options)
        .history
        .into_iter()
        .map(|message| Message { role: message.role.to_string(), text: message.text })
        .collect()
}

/// The task behind a call.
struct Caller {
    serve: Arc<Serve>,
    scene: Scene,
    settings: Settings,
    shows: watch::Sender<CallView>,
    is_muted: watch::Receiver<bool>,
    to_say: mpsc::Receiver<String>,
    listener: Listener,
}

impl Caller {
    async fn run(mut self, history: Vec<Message>, hung_up: CancellationToken) {
        let (mut voice, mut call) = (None, None);
        let outcome = hung_up.run_until_cancelled(async {
            let codex = self.serve.engines.codex(&self.settings).await?;
            let (started, offer) = Voice::start(&self.serve.machine, &self.settings).await?;
            let voice = voice.insert(started);
            let spec = CallSpec { offer, prompt: PROMPT.into(), history, model: self.settings.voice_model.clone() };
            let socket = self.serve.engines.new_socket();
            let call = call.insert(Call::place(&codex, &self.scene.project, &socket, spec).await?);
            self.converse(voice, call).await
        });
        if let Some(Err(error)) = outcome.await.filter(|_| !hung_up.is_cancelled()) {
            self.serve.tell(format!("Talk has ended. {error:#}"));
        }
        self.to_say.close();
        let last = self.listener.exchange();
        self.land(last);
        tokio::join!(OptionFuture::from(voice.map(Voice::stop)), OptionFuture::from(call.map(Call::hang_up)));
    }

    async fn converse(&mut self, voice: &mut Voice, call: &mut Call) -> anyhow::Result<()> {
        let (connect_by, mut quiet_at, mut speaker) = (Instant::now() + CONNECT_TIMEOUT, Instant::now(), None);
        loop {
            let is_connected = self.shows.borrow().is_connected;
            tokio::select! {
                // Mute comes first, so that the program has it before it can connect.
                biased;
                Ok(()) = self.is_muted.changed() => {
                    let muted = *self.is_muted.borrow_and_update();
                    voice.send(json!({"type": "mute", "muted": muted})).await?;
                }
                event = call.next() => {
                    quiet_at = Instant::now() + TASK_MAY_FOLLOW;
                    match event {
                        CallEvent::Answer(sdp) => voice.send(json!({"type": "answer", "sdp": sdp})).await?,
                        CallEvent::Ended(None) => bail!("OpenAI closed the call. Start another with /nightshift talk."),
                        CallEvent::Ended(Some(cause)) => bail!("The call failed ({}). Try again, or set another `voice_model`.", line(&cause, 500)),
                        event => self.hear(event, &mut speaker),
                    }
                }
                report = voice.next() => match report? {
                    Report::Connected => self.shows.send_modify(|shown| shown.is_connected = true),
                    Report::Level { level } => self.shows.send_modify(|shown| shown.level = level),
                    Report::Offer { .. } | Report::Error { .. } => {}
                },
                Some(text) = self.to_say.recv() => call.say(&text).await,
                () = sleep_until(quiet_at), if self.listener.has_reply() => {
                    let exchange = self.listener.exchange();
                    self.land(exchange);
                }
                () = sleep_until(connect_by), if !is_connected => bail!("OpenAI did not answer the call. Check your network, and try again."),
            }
        }
    }

    /// `speaker` is whether the user or the voice is in the middle of a sentence, if either is.
    fn hear(&mut self, event: CallEvent, speaker: &mut Option<bool>) {
        let is_user =
            matches!(event, CallEvent::Hearing { is_user: true, .. } | CallEvent::Heard { is_user: true, .. });
        if is_user && self.listener.has_reply() {
            let exchange = self.listener.exchange();
            self.land(exchange);
        }
        match &event {
            CallEvent::Hearing { text, .. } if is_user => self.listener.hearing_user(text),
            CallEvent::Heard { text, .. } if is_user => self.listener.heard_user(text),
            CallEvent::Heard { text, .. } => self.listener.heard_voice(text),
            CallEvent::Task(task) => {
                let work = self.serve.state.lock().talk.work();
                let task = self.listener.task(task, work);
                self.land(task);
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

    fn land(&self, spoken: Option<Spoken>) {
        if let Some(spoken) = spoken {
            self.serve.put_on_agenda(&self.scene.session, Item::Spoken(spoken));
        }
    }
}
