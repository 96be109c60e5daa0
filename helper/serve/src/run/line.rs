//! The only way to a stand-in. It takes nothing that has not passed the gate.

use std::path::PathBuf;

use standin::{Approval, Event, Failure, Pulse, Session, StandIn, ToolCall};

use crate::policy::gate::Passed;

/// A stand-in that is ready for a turn.
pub(crate) struct Outlet(Box<dyn StandIn>);

impl Outlet {
    pub(crate) fn new(stand_in: impl StandIn + 'static) -> Self {
        Self(Box::new(stand_in))
    }

    pub(crate) async fn start(&self, task: Passed<standin::Task>) -> Result<Line, Failure> {
        Ok(Line(self.0.start(task.into_inner()).await?))
    }

    /// Starts another turn in the thread of `line`, in the place of its last.
    pub(crate) async fn prompt(&self, line: &mut Line, prompt: Passed<String>) -> Result<(), Failure> {
        line.close().await;
        let thread = Some(line.thread().to_owned());
        line.0 = self.0.start(standin::Task { thread, prompt: prompt.into_inner(), ..Default::default() }).await?;
        Ok(())
    }
}

/// A turn under way. See [`Session`] for what each call does.
pub(crate) struct Line(Box<dyn Session>);

impl Line {
    pub(crate) async fn reply(&self, call: &ToolCall, is_success: bool, text: Passed<String>, image_urls: &[String]) {
        self.0.reply(call, is_success, &text.into_inner(), image_urls).await;
    }

    pub(crate) async fn steer(&self, message: Passed<Option<(String, Vec<PathBuf>)>>) -> bool {
        let Some((text, images)) = message.into_inner() else { return false };
        self.0.steer(&text, &images).await
    }

    pub(crate) fn thread(&self) -> &str {
        self.0.thread()
    }

    pub(crate) async fn next(&mut self) -> Event {
        self.0.next().await
    }

    pub(crate) async fn answer(&self, approval: &Approval, allow: bool) {
        self.0.answer(approval, allow).await;
    }

    pub(crate) async fn pulse(&mut self) -> Pulse {
        self.0.pulse().await
    }

    pub(crate) async fn interrupt(&mut self) {
        self.0.interrupt().await;
    }

    pub(crate) async fn end_commands(&mut self) {
        self.0.end_commands().await;
    }

    pub(crate) async fn close(&mut self) {
        self.0.close().await;
    }
}
