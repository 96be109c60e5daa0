//! Holds the wire types against the schema that each supported Codex prints.
//!
//! Samples are made from the schema: one with only the required fields, and one with all, for each alternative. The
//! first must be readable. The second must leave none of our fields empty, or we have misnamed one.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::path::Path;

use codex::wire::{self, Item, Notification, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use testkit::{Hosts, Options, World};

/// Requests that `Rpc::refuse` turns down. What would send them is switched off, or is not of this protocol version.
const REFUSED: &str = "item/tool/requestUserInput item/permissions/requestApproval \
    account/chatgptAuthTokens/refresh attestation/generate applyPatchApproval execCommandApproval currentTime/read";
/// Items in which Codex does nothing to the world. A dynamic tool is run by its client.
const INERT_ITEMS: &str = "userMessage hookPrompt functionCallOutput plan reasoning enteredReviewMode exitedReviewMode \
    dynamicToolCall";
/// The notifications about a turn's work that are passed over. Each repeats what an item says, or is about a feature
/// that is switched off. Those about threads, accounts and apps are no work of Codex's.
const IGNORED: &str = "turn/diff/updated turn/plan/updated turn/moderationMetadata item/plan/delta \
    item/autoApprovalReview/started item/autoApprovalReview/completed item/commandExecution/outputDelta \
    item/fileChange/outputDelta item/fileChange/patchUpdated item/mcpToolCall/progress item/reasoning/textDelta";
/// The schema leaves this out. A host test of the caps shows that it is sent.
const UNLISTED: &str = "rawResponse/completed";

struct Schema(Value);

impl Schema {
    fn of(hosts: Hosts) -> Self {
        let world = World::with(Path::new("no-helper"), Options { hosts, ..Options::default() });
        world.sh("codex app-server generate-json-schema --experimental --out ../schema");
        Self(serde_json::from_str(&world.read("../schema/codex_app_server_protocol.schemas.json")).unwrap())
    }

    fn named(&self, name: &str) -> &Value {
        self.0["definitions"]["v2"].get(name).or(self.0["definitions"].get(name)).unwrap()
    }

    /// Each alternative of the union `name`, with its tag.
    fn alternatives(&self, name: &str, tag: &str) -> Vec<(String, &Value)> {
        let tagged = |one: &'_ Value| one["properties"][tag]["enum"][0].as_str().unwrap().to_owned();
        self.named(name)["oneOf"].as_array().unwrap().iter().map(|one| (tagged(one), one)).collect()
    }

    /// Takes alternative number `pick` wherever there is a choice.
    fn sample(&self, schema: &Value, is_full: bool, pick: usize, depth: usize) -> Value {
        let inner = |schema| self.sample(schema, is_full && depth < 8, pick, depth + 1);
        if let Some(target) = schema["$ref"].as_str() {
            return self.sample(self.0.pointer(&target[1..]).unwrap(), is_full, pick, depth);
        }
        let choices = ["oneOf", "anyOf", "allOf"].iter().find_map(|key| schema[key].as_array());
        let choices: Vec<_> = choices.into_iter().flatten().filter(|one| one["type"] != "null").collect();
        let chosen = (!choices.is_empty()).then(|| self.sample(choices[pick % choices.len()], is_full, pick, depth));
        if let Some(properties) = schema["properties"].as_object() {
            let is_required = |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
            let fields = properties.iter().filter(|(name, _)| is_full || is_required(name));
            let others = chosen.and_then(|chosen| chosen.as_object().cloned()).unwrap_or_default();
            return fields.map(|(name, field)| (name.clone(), inner(field))).chain(others).collect();
        }
        let words = schema["enum"].as_array().map(|words| words[pick % words.len()].clone());
        chosen.or(words).unwrap_or_else(|| match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("integer" | "number") => json!(1),
            Some("boolean") => json!(true),
            Some("array") if is_full => json!([inner(&schema["items"])]),
            Some("array") => json!([]),
            Some("object") => json!({}),
            _ => json!("text"),
        })
    }

    fn check<T: DeserializeOwned + Serialize>(&self, name: &str, schema: &Value) {
        for (pick, is_full) in (0..24).flat_map(|pick| [(pick, false), (pick, true)]) {
            let sample = self.sample(schema, is_full, pick, 0);
            let read = T::deserialize(&sample).unwrap_or_else(|error| panic!("{name}: {error}, in {sample}"));
            let written = serde_json::to_string(&read).unwrap();
            assert!(!is_full || !written.contains(":null"), "{name} has a field that Codex does not send: {written}");
        }
    }
}

fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

#[test]
fn all_that_codex_can_send_is_read_or_knowingly_passed_over() {
    for schema in [Hosts::pinned(), Hosts::oldest()].map(Schema::of) {
        let notifications = schema.alternatives("ServerNotification", "method");
        let requests = schema.alternatives("ServerRequest", "method");
        for (ours, theirs) in [(Notification::METHODS, &notifications), (Request::METHODS, &requests)] {
            for method in ours.iter().filter(|method| **method != UNLISTED) {
                assert!(theirs.iter().any(|(known, _)| known == method), "{method} is gone");
            }
        }
        for (method, shape) in notifications {
            match Notification::METHODS.contains(&&*method) {
                true => schema.check::<Notification>(&method, shape),
                false if method.starts_with("item/") || method.starts_with("turn/") => {
                    assert!(listed(IGNORED, &method), "{method} is new");
                }
                false => {}
            }
        }
        for (method, shape) in requests {
            if Request::METHODS.contains(&&*method) {
                schema.check::<Request>(&method, shape);
            } else {
                assert!(listed(REFUSED, &method), "{method} is new");
            }
        }
        for (kind, shape) in schema.alternatives("ThreadItem", "type") {
            schema.check::<Item>(&kind, shape);
            let is_read = serde_json::from_value::<Item>(schema.sample(shape, false, 0, 0)).unwrap() != Item::Other;
            assert!(is_read || listed(INERT_ITEMS, &kind), "{kind} is new");
        }

        macro_rules! responses {
            ($($name:ident),*) => {$(schema.check::<wire::$name>(stringify!($name), schema.named(stringify!($name)));)*};
        }
        responses!(GetAccountRateLimitsResponse, GetAccountResponse, ModelListResponse, HooksListResponse);
        responses!(ThreadStartResponse, TurnStartResponse, ConfigRequirementsReadResponse);
        schema.check::<wire::ThreadStartResponse>("thread/resume", schema.named("ThreadResumeResponse"));
    }
}

#[test]
fn a_missing_status_is_not_read_as_completed() {
    let item = json!({"type": "commandExecution", "id": "1", "command": "ls"});
    assert!(serde_json::from_value::<Item>(item).is_err());
    assert!(serde_json::from_value::<wire::EndedTurn>(json!({"id": "1"})).is_err());
}
