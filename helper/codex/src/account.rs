//! Codex's models and usage limits.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::string;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub id: String,
    pub is_default: bool,
    pub hidden: bool,
    pub default_effort: String,
    pub efforts: Vec<String>,
}

impl Model {
    /// Reads the app-server's `model/list`, or the catalog that `codex debug models` prints.
    pub(crate) fn list(answer: &Value) -> Vec<Self> {
        let either = |value: &Value, a: &str, b: &str| value.get(a).or(value.get(b)).cloned().unwrap_or_default();
        let model = |model: &Value| Self {
            id: string(&either(model, "slug", "id")),
            is_default: model["isDefault"] == true,
            hidden: model["hidden"] == true || model["visibility"].as_str().is_some_and(|shown| shown != "list"),
            default_effort: string(&either(model, "defaultReasoningEffort", "default_reasoning_level")),
            efforts: (either(model, "supportedReasoningEfforts", "supported_reasoning_levels")
                .as_array()
                .into_iter()
                .flatten())
            .map(|effort| string(&either(effort, "reasoningEffort", "effort")))
            .collect(),
        };
        either(answer, "data", "models").as_array().into_iter().flatten().map(model).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub used_percent: f64,
    pub minutes: i64,
    /// Unix seconds.
    pub resets_at: Option<i64>,
}

/// The plan's windows. They are known by their length: plans differ in which slot holds which.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub windows: Vec<Window>,
}

impl Usage {
    const WEEK: i64 = 7 * 24 * 60;

    /// Reads a `rateLimits` object. Other families of limits than Codex's own are passed over.
    pub(crate) fn read(limits: &Value) -> Option<Self> {
        let window = |slot: &Value| {
            Some(Window {
                used_percent: slot["usedPercent"].as_f64()?,
                minutes: slot["windowDurationMins"].as_i64().filter(|minutes| *minutes > 0)?,
                resets_at: slot["resetsAt"].as_i64(),
            })
        };
        let windows: Vec<_> = [&limits["primary"], &limits["secondary"]].into_iter().filter_map(window).collect();
        (limits["limitId"].as_str().is_none_or(|id| id == "codex") && !windows.is_empty()).then_some(Self { windows })
    }

    /// The windows that have not reset since they were read.
    pub fn current(&self, now: i64) -> impl Iterator<Item = &Window> {
        self.windows.iter().filter(move |window| window.resets_at.is_none_or(|reset| reset > now))
    }

    pub fn week(&self, now: i64) -> Option<&Window> {
        self.current(now).find(|window| window.minutes == Self::WEEK)
    }

    pub fn short(&self, now: i64) -> Option<&Window> {
        self.current(now).filter(|window| window.minutes < Self::WEEK).min_by_key(|window| window.minutes)
    }

    /// When the last of the full windows resets.
    pub fn spent_until(&self, now: i64) -> Option<i64> {
        self.current(now).filter(|window| window.used_percent >= 100.0).filter_map(|window| window.resets_at).max()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn windows_are_known_by_length_and_other_families_are_passed_over() {
        let mut limits =
            json!({"limitId": "codex", "primary": {"usedPercent": 100, "windowDurationMins": 10080, "resetsAt": 9}});
        let usage = Usage::read(&limits).unwrap();
        assert_eq!((usage.week(0).is_some(), usage.short(0), usage.spent_until(0)), (true, None, Some(9)));
        assert_eq!(usage.week(9), None);

        limits["limitId"] = "codex_other".into();
        assert_eq!(Usage::read(&limits), None);
    }
}
