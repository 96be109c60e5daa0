//! One request of the stand-in's on its way through the host. A patch is several calls, in stages.

use alloc::collections::VecDeque;

use handoff::text::line;
use handoff::transcript::Image;
use protocol::HostCall;
use standin::ToolCall;

use super::messages::{Results, Settled};
use crate::prelude::*;

const TRIED_INSIDE: &str =
    "Nobody answered the request to leave the sandbox, so this was run inside it. Do not ask again.";
/// The most lines that the host's Read gives unless it is told otherwise.
const READ_LINES: u64 = 2_000;
const PDF_MISSING: &str = "The PDF itself cannot be passed on to you. To see its pages as images, call Read with \
    `pages`, such as \"1-5\". For its text, run `pdftotext FILE -`.";

pub(super) struct Series {
    pub request: ToolCall,
    /// The calls that the host has been given.
    pub stage: Vec<HostCall>,
    later: VecDeque<Vec<HostCall>>,
    /// For a patch: what has become of each of its changes.
    changes: Option<Vec<String>>,
    has_read_again: bool,
    /// It runs in the sandbox, since nobody has answered its request to leave that.
    pub is_second_try: bool,
    pub texts: Vec<String>,
    /// What its calls have said themselves, without what the host has added.
    pub output: String,
    pub image_urls: Vec<String>,
    pub is_success: bool,
}

impl Series {
    pub(super) fn new(request: ToolCall, calls: Vec<HostCall>) -> Self {
        // A command removes or moves a file, so it waits until all before it is written. An edit quotes its file in the
        // chat, so it waits for a Read that may be refused.
        let is_barrier = |call: &HostCall| call.name == "Bash" || (call.name == "Read" && call.needs_ruling);
        let mut later: VecDeque<_> = calls.chunk_by(|a, b| !is_barrier(a) && !is_barrier(b)).map(Vec::from).collect();
        Self {
            request,
            stage: later.pop_front().unwrap_or_default(),
            later,
            changes: calls.iter().any(|call| call.is_of_patch).then(Vec::new),
            has_read_again: false,
            is_second_try: false,
            texts: Vec::new(),
            output: String::new(),
            image_urls: Vec::new(),
            is_success: true,
        }
    }

    pub(super) fn is_answered_by(&self, results: &Results) -> bool {
        self.stage.iter().all(|call| results.by_id.contains_key(&call.id))
    }

    /// Takes the results of its stage.
    pub(super) fn settle(&mut self, results: &mut Results, reads_documents: bool) -> Vec<Settled> {
        let settle = |call: HostCall| {
            let verdict = results.verdicts.iter().find(|verdict| verdict.id == call.id).cloned().unwrap_or_default();
            Some(Settled { result: results.by_id.remove(&call.id)?, verdict, call })
        };
        let settled: Vec<_> = core::mem::take(&mut self.stage).into_iter().filter_map(settle).collect();
        for one @ Settled { result, .. } in &settled {
            if one.is_to_be_tried_inside() && !self.is_second_try {
                self.try_inside(&one.call);
                continue;
            }
            self.take_in(one);
            if reads_documents {
                self.image_urls.extend(result.documents.iter().map(data_url));
            } else {
                self.texts.extend(result.documents.first().map(|_| PDF_MISSING.to_owned()));
            }
        }
        settled
    }

    /// Moves on to its next stage, if it has one and all has gone well.
    pub(super) fn advance(&mut self) -> bool {
        self.stage = if self.is_success { self.later.pop_front().unwrap_or_default() } else { Vec::new() };
        !self.stage.is_empty()
    }

    /// What the stand-in reads.
    pub(super) fn reply(&self) -> String {
        let standing = self.changes.as_ref().map(|changes| {
            let untried = self.later.iter().flatten().filter(|call| call.name != "Read");
            let lines = changes.iter().cloned().chain(untried.map(|call| format!("- not tried: {}", label(call))));
            let opening = if self.is_success { "The patch is applied." } else { "The patch is not applied whole." };
            core::iter::once(opening.to_owned()).chain(lines).collect::<Vec<_>>().join("\n")
        });
        standing.into_iter().chain(self.texts.clone()).collect::<Vec<_>>().join("\n\n").trim().to_owned()
    }

    fn try_inside(&mut self, call: &HostCall) {
        let mut again = HostCall { id: format!("{}i", call.id), ..call.clone() };
        again.input["dangerouslyDisableSandbox"] = false.into();
        self.later.push_front(vec![again]);
        self.is_second_try = true;
        self.texts.push(TRIED_INSIDE.to_owned());
    }

    fn take_in(&mut self, settled @ Settled { call, result, .. }: &Settled) {
        match &mut self.changes {
            Some(changes) if result.failed => changes.push(format!("- failed: {}\n  {}", label(call), result.text)),
            Some(changes) => {
                if call.name != "Read" {
                    changes.push(format!("- done: {}", label(call)));
                }
            }
            None if call.name == "Read" && result.points_to_earlier_read() && !self.has_read_again => {
                // That Read may have been Claude's, of which the stand-in has seen little. Another range is read anew.
                let mut again = HostCall { id: format!("{}r", call.id), ..call.clone() };
                again.input["limit"] =
                    call.input["limit"].as_u64().map_or(READ_LINES, |it| it.saturating_add(1)).into();
                self.later.push_back(vec![again]);
                self.has_read_again = true;
            }
            None => self.texts.push(result.text.clone()),
        }
        self.output += &result.text;
        self.texts.extend(settled.advice());
        self.texts.extend(result.remarks.iter().map(|remark| format!("Claude Code adds: {remark}")));
        self.image_urls.extend(result.images.iter().map(data_url));
        self.is_success &= !result.failed;
    }
}

fn data_url(Image { media_type, data }: &Image) -> String {
    format!("data:{media_type};base64,{data}")
}

/// One of a patch's calls, in a few words.
fn label(HostCall { name, input, .. }: &HostCall) -> String {
    let file = input["file_path"].as_str().unwrap_or_default();
    match (input["command"].as_str(), input["old_string"].as_str()) {
        (Some(command), _) => command.to_owned(),
        (None, Some(old)) => format!("{name} {file}, at `{}`", line(old.trim().lines().next().unwrap_or_default(), 60)),
        (None, None) => format!("{name} {file}"),
    }
}
