//! Codex's models and usage limits.

use serde::{Deserialize, Serialize};

use crate::wire::{ListedModel, RateLimits, RateWindow};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub id: String,
    pub is_default: bool,
    pub hidden: bool,
    pub default_effort: String,
    pub efforts: Vec<String>,
}

impl From<ListedModel> for Model {
    fn from(listed: ListedModel) -> Self {
        let ListedModel { id, is_default, hidden, default_reasoning_effort, supported_reasoning_efforts } = listed;
        let efforts = supported_reasoning_efforts.into_iter().map(|option| option.reasoning_effort).collect();
        Self { id, is_default, hidden, default_effort: default_reasoning_effort, efforts }
    }
}

/// What `codex debug models` prints.
#[derive(Deserialize)]
pub(crate) struct Catalog {
    models: Vec<CatalogModel>,
}

#[derive(Deserialize)]
struct CatalogModel {
    slug: String,
    visibility: String,
    default_reasoning_level: Option<String>,
    supported_reasoning_levels: Vec<CatalogEffort>,
}

#[derive(Deserialize)]
struct CatalogEffort {
    effort: String,
}

impl Catalog {
    pub(crate) fn models(self) -> Vec<Model> {
        let model = |model: CatalogModel| Model {
            id: model.slug,
            is_default: false,
            hidden: model.visibility != "list",
            default_effort: model.default_reasoning_level.unwrap_or_default(),
            efforts: model.supported_reasoning_levels.into_iter().map(|level| level.effort).collect(),
        };
        self.models.into_iter().map(model).collect()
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

    /// Other families of limits than Codex's own are passed over.
    pub(crate) fn read(limits: &RateLimits) -> Option<Self> {
        let window = |&RateWindow { used_percent, window_duration_mins, resets_at }| {
            Some(Window { used_percent, minutes: window_duration_mins.filter(|minutes| *minutes > 0)?, resets_at })
        };
        let windows: Vec<_> = limits.primary.iter().chain(&limits.secondary).filter_map(window).collect();
        (limits.limit_id.as_deref().is_none_or(|id| id == "codex") && !windows.is_empty()).then_some(Self { windows })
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
        let limits =
            json!({"limitId": "codex", "primary": {"usedPercent": 100, "windowDurationMins": 10080, "resetsAt": 9}});
        let mut limits = RateLimits::deserialize(limits).unwrap();
        let usage = Usage::read(&limits).unwrap();
        assert_eq!((usage.week(0).is_some(), usage.short(0), usage.spent_until(0)), (true, None, Some(9)));
        assert_eq!(usage.week(9), None);

        limits.limit_id = Some("codex_other".into());
        assert_eq!(Usage::read(&limits), None);
    }
}
