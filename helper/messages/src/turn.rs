//! The tool loop of one turn. It moves only while its next event is asked for, so no request is made behind its reader.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;

use async_trait::async_trait;
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use standin::{Approval, Event, Failure, Flaw, Pulse, Session, Setback, Tokens, ToolCall};

use crate::answer::{Answer, Finished};
use crate::client::Client;
use crate::media;
use crate::refusal::Refusal;
use crate::stream::Events;
use crate::thread::{SharedThread, estimate, is_thinking};
use crate::wire::StopReason;

/// After this many answers in a row that are cut off or broken, the model is given up.
const MAX_STUMBLES: usize = 4;
const CUT_OFF: &str = "Claude Code itself, and not the user, says: your answer was cut off at the most that you can \
    write at once. Go on from where it stopped, in smaller steps.";
const BROKEN_CALL: &str = "This call did not run, since its input was cut off or is not a JSON object. Send it again, \
    in smaller parts if it was long.";

pub(crate) struct Turn {
    client: Client,
    id: String,
    thread: SharedThread,
    /// The request under way. The lock only makes a turn shareable.
    stream: Mutex<Option<Events>>,
    answer: Answer,
    stumbles: usize,
    is_over: bool,
    events: VecDeque<Event>,
}

impl Turn {
    pub(crate) fn new(client: Client, id: String, thread: SharedThread) -> Self {
        Self {
            client,
            id,
            thread,
            stream: Default::default(),
            answer: Default::default(),
            stumbles: Default::default(),
            is_over: Default::default(),
            events: Default::default(),
        }
    }

    fn send(&mut self) {
        let request = self.thread.lock().request();
        match request {
            Ok(body) => *self.stream.get_mut() = Some(self.client.send(body, &self.thread.lock().setup.manner.betas)),
            Err(failure) => self.end(Err(failure)),
        }
        self.answer = Answer::new(uuid::Uuid::new_v4().to_string());
    }

    fn end(&mut self, outcome: Result<(), Failure>) {
        self.is_over = true;
        self.events.push_back(Event::Done(outcome));
    }

    /// What the answer has taken in all. Where the server does not say, a cap still needs a figure.
    fn total(&self, blocks: &[Value]) -> Tokens {
        let Tokens { input, cached, output } = self.answer.tokens();
        let input = if input > 0 { input } else { self.thread.lock().size() };
        Tokens { input, cached, output: if output > 0 { output } else { estimate(blocks).max(1) } }
    }

    fn fail(&mut self, refusal: &Refusal) {
        *self.stream.get_mut() = None;
        if self.answer.has_begun() {
            let blocks: Vec<_> = self.answer.take_blocks().into_iter().map(|it| it.block).collect();
            let total = self.total(&blocks);
            self.events.push_back(Event::Used(self.answer.report(total)));
        }
        let failure = self.client.failure(refusal);
        if failure.kind == Setback::Flawed(Flaw::Image) && self.thread.lock().drop_media() {
            let notice = "A fallback's server does not take an image or a PDF, so its model goes on without them.";
            self.events.push_back(Event::Notice(notice.into()));
        } else {
            self.end(Err(failure));
        }
    }

    fn complete(&mut self) {
        *self.stream.get_mut() = None;
        let reason = *self.answer.stop_reason.get_or_insert(StopReason::Complete);
        let mut finished = self.answer.take_blocks();
        self.name_calls(&mut finished);
        let blocks: Vec<_> = finished.iter().map(|it| it.block.clone()).collect();
        let total = self.total(&blocks);
        let used = Event::Used(self.answer.report(total));
        let has_stumbled = reason != StopReason::Complete || finished.iter().any(|it| it.is_broken);
        self.stumbles = if has_stumbled { self.stumbles + 1 } else { 0 };
        let failure = match reason {
            StopReason::Refusal => Some(Setback::Flawed(Flaw::Content).because("Its model has declined to answer.")),
            StopReason::ModelContextWindowExceeded => Some(Setback::Full.because("Its context is full.")),
            _ if self.stumbles >= MAX_STUMBLES => Some(Setback::Flawed(Flaw::Loop).because(format!(
                "{MAX_STUMBLES} of its answers in a row were cut off or broken. Raise its `max_tokens`, or choose another model."
            ))),
            _ => None,
        };
        if let Some(failure) = failure {
            self.events.push_back(used);
            self.end(Err(failure));
            return;
        }

        let mut thread = self.thread.lock();
        // Thinking alone is no message that the API takes back.
        if !blocks.iter().all(is_thinking) {
            thread.add_answer(blocks, total.input.saturating_add(total.output));
        }
        for Finished { mut block, is_broken } in finished.into_iter().filter(|it| it.block["type"] == "tool_use") {
            if is_broken {
                thread.add_result(block["id"].as_str().unwrap_or_default(), false, BROKEN_CALL, Vec::new());
            } else {
                let tool = thread.tool_named(block["name"].as_str().unwrap_or_default());
                let call = ToolCall { request: block["id"].take(), tool, arguments: block["input"].take() };
                self.events.push_back(Event::ToolCall(call));
            }
        }
        if reason == StopReason::MaxTokens && !thread.has_news() {
            thread.tell(vec![media::text(CUT_OFF)]);
        }
        // A paused answer goes on if the server is sent the thread as it is.
        let goes_on = reason == StopReason::PauseTurn || thread.has_news();
        drop(thread);
        self.events.extend(goes_on.then_some(Event::GoingOn).into_iter().chain([used]));
        if !goes_on {
            self.end(Ok(()));
        }
    }

    /// Some servers give a call no id, or the same one twice.
    fn name_calls(&self, blocks: &mut [Finished]) {
        let mut seen = HashSet::new();
        for Finished { block, .. } in blocks.iter_mut().filter(|it| it.block["type"] == "tool_use") {
            let id = block["id"].as_str().unwrap_or_default().to_owned();
            if id.is_empty() || self.thread.lock().has_call(&id) || !seen.insert(id) {
                block["id"] = format!("toolu_{}", uuid::Uuid::new_v4().simple()).into();
            }
        }
    }
}

#[async_trait]
impl Session for Turn {
    fn thread(&self) -> &str {
        &self.id
    }

    async fn next(&mut self) -> Event {
        loop {
            if let Some(event) = self.events.pop_front() {
                return event;
            }
            let Some(stream) = self.stream.get_mut() else {
                // A result can come only once this call has been given up, since it holds the turn.
                if self.is_over || self.thread.lock().awaits_results() {
                    std::future::pending::<()>().await;
                }
                self.send();
                continue;
            };
            match stream.next().await {
                Some(Ok(event)) => {
                    self.events.extend(self.answer.hear(event));
                    if self.answer.has_ended {
                        self.complete();
                    }
                }
                Some(Err(refusal)) => self.fail(&refusal),
                None if self.answer.stop_reason.is_some() => self.complete(),
                None => self.fail(&Refusal::Unreachable("its answer broke off".into())),
            }
        }
    }

    async fn steer(&self, text: &str, images: &[PathBuf]) -> bool {
        if !self.is_over {
            let blocks = media::prompt(text.to_owned(), images.to_vec()).await;
            self.thread.lock().tell(blocks);
        }
        !self.is_over
    }

    /// It asks for nothing, since it has no tools of its own.
    async fn answer(&self, _: &Approval, _: bool) {}

    async fn reply(&self, call: &ToolCall, success: bool, text: &str, image_urls: &[String]) {
        let mut attached = Vec::new();
        for url in image_urls {
            attached.push(media::from_data_url(url).await);
        }
        self.thread.lock().add_result(call.request.as_str().unwrap_or_default(), success, text, attached);
    }

    async fn pulse(&mut self) -> Pulse {
        Pulse::AwaitsModel
    }

    async fn interrupt(&mut self) {
        *self.stream.get_mut() = None;
        self.is_over = true;
    }

    async fn end_commands(&mut self) {}

    async fn close(&mut self) {
        self.interrupt().await;
    }
}
