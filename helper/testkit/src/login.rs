//! Made-up Codex logins, and the settings that keep Codex on the scripted server.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

/// How Codex is signed in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Login {
    #[default]
    ChatGpt,
    ApiKey,
    /// A model provider of the user's own, over plain HTTP, which needs no login.
    Provider,
    None,
}

/// Codex's `config.toml`. Its keys are dotted, so that a test can append both top-level keys and tables.
pub(crate) fn config(login: Login, url: &str) -> String {
    let models = match login {
        Login::ChatGpt | Login::None => format!("openai_base_url = \"{url}/backend-api/codex\""),
        Login::ApiKey => format!("openai_base_url = \"{url}/v1\""),
        Login::Provider => {
            format!("model_provider = \"mock\"\nmodel_providers.mock = {{ name = \"mock\", base_url = \"{url}/v1\" }}")
        }
    };
    format!(
        r#"{models}
chatgpt_base_url = "{url}/backend-api"
experimental_realtime_ws_base_url = "{url}/v1"
cli_auth_credentials_store = "file"
check_for_update_on_startup = false
analytics.enabled = false
features.apps = false
features.plugins = false
features.enable_request_compression = false
"#
    )
}

pub(crate) fn api_key() -> Value {
    json!({"auth_mode": "apikey", "OPENAI_API_KEY": "sk-made-up"})
}

pub(crate) fn chatgpt(account: &str, plan: &str) -> Value {
    let claims = json!({
        "email": "user@example.com",
        "exp": crate::now() + 30 * 86_400,
        "https://api.openai.com/auth": {
            "chatgpt_account_id": account, "chatgpt_user_id": format!("user-{account}"), "chatgpt_plan_type": plan,
        },
    });
    let token = [r#"{"alg":"none"}"#, &claims.to_string(), "unsigned"].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
    let token = token.join(".");
    json!({
        "auth_mode": "chatgpt",
        "last_refresh": jiff::Timestamp::now().to_string(),
        "tokens": {"id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": account},
    })
}
