//! One request of the stand-in's on its way through the host. A patch is several calls, in stages.

use std::collections::VecDeque;

use handoff::results::ToolResult;
use protocol::{Decision, HostCall, Verdict};

use super::messages::{Results, Settled};
use crate::tools::translate::Asker;

/// Git says one of these where it cannot write. A pipe may hide that it has failed.
const REFUSED_WRITE: &[&str] = &["Read-only file system", "Operation not permitted"];

pub struct Series {
    pub asker: Asker,
    /// The calls that the host has been given.
    pub stage: Vec<HostCall>,
    later: VecDeque<Vec<HostCall>>,
    is_patch: bool,
    pub texts: Vec<String>,
    /// What its calls have said themselves, without what the host has added.
    pub output: String,
    pub image_urls: Vec<String>,
    pub is_success: bool,
}

impl Series {
    /// A file is removed by a command, which must not run unless what replaces the file has been written.
    pub fn new(asker: Asker, calls: Vec<HostCall>) -> Self {
        let stages = calls.chunk_by(|a, b| (a.name == "Bash") == (b.name == "Bash"));
        let mut later: VecDeque<_> = stages.map(<[HostCall]>::to_vec).collect();
        let (stage, is_patch) = (later.pop_front().unwrap_or_default(), calls.len() > 1);
        Self {
            asker,
            stage,
            later,
            is_patch,
            texts: Vec::new(),
            output: String::new(),
            image_urls: Vec::new(),
            is_success: true,
        }
    }

    pub fn is_answered_by(&self, results: &Results) -> bool {
        self.stage.iter().all(|call| results.by_id.contains_key(&call.id))
    }

    /// Takes the results of its stage.
    pub fn settle(&mut self, results: &mut Results) -> Vec<Settled> {
        let settle = |call: HostCall| {
            let verdict = results.verdicts.iter().find(|verdict| verdict.id == call.id).cloned().unwrap_or_default();
            Some(Settled { result: results.by_id.remove(&call.id)?, verdict, call })
        };
        let settled: Vec<_> = std::mem::take(&mut self.stage).into_iter().filter_map(settle).collect();
        settled.iter().for_each(|it| self.take_in(&it.call, &it.result, &it.verdict));
        settled
    }

    /// Moves on to its next stage, if it has one and all has gone well.
    pub fn advance(&mut self) -> bool {
        if !self.is_success && !self.later.is_empty() {
            self.later.clear();
            self.texts.push("The rest of the patch was not applied.".into());
        }
        self.stage = self.later.pop_front().unwrap_or_default();
        !self.stage.is_empty()
    }

    fn take_in(&mut self, call: &HostCall, result: &ToolResult, verdict: &Verdict) {
        let is_preparation = self.is_patch && call.name == "Read" && !result.failed;
        self.texts.extend((!is_preparation).then(|| result.text.clone()));
        self.output += &result.text;
        let has_failed = result.failed || REFUSED_WRITE.iter().any(|words| result.text.contains(words));
        let has_run = verdict.decision == Some(Decision::Allow);
        let advice = verdict.advice.clone().and_then(|advice| if has_run { advice.hint } else { advice.concern });
        self.texts.extend(advice.filter(|advice| has_failed && !result.text.contains(advice)));
        self.texts.extend(result.remarks.iter().map(|remark| format!("Claude Code adds: {remark}")));
        let urls = result.images.iter().map(|image| format!("data:{};base64,{}", image.media_type, image.data));
        self.image_urls.extend(urls);
        self.is_success &= !result.failed;
    }
}
