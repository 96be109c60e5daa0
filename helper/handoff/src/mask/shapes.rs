//! Secrets that are known by their own shape.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{compile, contains, value};

/// Vendors' prefixes. An open-ended run may only end a pattern: one that could still fail would be read again for
/// each later match, in quadratic time.
const PREFIXED: &[&str] = &[
    // Models
    r"sk-[\w-]{16,}",
    r"(?:hf_|nf[pcou]_|gsk_|r8_|xai-|pplx-|csk-)[[:alnum:]]{20,}",
    r"(?:nvapi-|tvly-|pcsk_|lsv2_(?:pt|sk)_)[\w-]{24,}",
    // Code hosts and registries
    r"(?:gh[pousr]|github_pat)_\w{20,}",
    r"gl(?:pat|dt|rt|ptt|cbt|ft|oas|soat|agent)-[\w-]{16,}(?:\.[\w-]+)*",
    r"(?:npm|rubygems|bkua|sgp|CCIPAT)_[[:alnum:]]{20,}\w*",
    r"(?:pypi-Ag|dckr_[op]at_|AKCp|cmVmdGtuOj|ATBB|AT[AC]TT3)[\w=-]{20,}",
    // Clouds
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16,}",
    r"(?:IQoJb3JpZ2lu|FwoGZXIvYXdz|ABSKQmVk)[\w+/=]{40,}",
    r"(?:AIza|1//0)[\w-]{30,}",
    r"(?:ya29\.|GOCSPX-)[\w.-]{15,}[\w-]",
    r"[\w.~-]{3}\dQ~[\w.~-]{30,}[\w~-]",
    r"LTAI[[:alnum:]]{12,}",
    r"(?:do[opr]_v1_|dapi|sbp_|shp(?:at|ca|pa|ss)_|pul-|key-)[0-9a-f]{32,}",
    r"(?:hv[sbr]\.|dp\.(?:st|pt|ct|sa)\.)[\w-]{3}[\w.-]{20,}[\w-]",
    r"(?:tskey-|AVNS_|sb_secret_|pscale_(?:pw|tkn|oauth)_|HRKU-)[\w-]{19,}",
    r"(?:fm[12]_|ops_eyJ|sntry[su]_|glsa_|glc_)[\w+/=-]{30,}",
    r"[[:alnum:]]{14}\.atlasv1\.[\w=-]{30,}",
    // Payments
    r"[sr]k_(?:live|test)_[[:alnum:]]{12,}",
    r"whsec_[\w+/=]{20,}",
    r"sq0(?:atp|csp)-[\w-]{20,}",
    // Messages and workplaces
    r"(?:xox[abcdeprs]|xapp|x(?:key|smtp)sib)-[\w%-]{16,}",
    r"SG\.[\w-]{22}\.[\w-]{20,}",
    r"SK[0-9a-f]{32,}",
    r"(?:bot)?\d{8,10}:AA[\w-]{30,}",
    r"[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}",
    r"[0-9a-f]{32}-us\d+",
    r"(?:lin_api_|figd_|PMAK-|NRAK-|pat-(?:na|eu)1-)[\w-]{24,}",
    // Key files: age's, and a PEM private key that was encoded once more
    r"AGE-SECRET-KEY-1[A-Z0-9]{20,}",
    r"LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJ|FQyBQUklW|PUEVOU1NI)[\w+/=]*",
];

/// Shapes with an open-ended middle. Each is searched for alone, for the reason above.
const LONG: &[&str] = &[
    // The end of a private key whose start was cut off
    r"((?:[[:alnum:]+/]{60,}\r?\n)+(?:[[:alnum:]+/=]+\r?\n)?-----END [A-Z0-9 ]*PRIVATE KEY-----)",
    r"Private-Lines: \d+\r?\n((?:[[:alnum:]+/=]+\r?\n)*[[:alnum:]+/=]{16,})",
    r"(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
];

static BY_SHAPE: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let prefixed = format!("(?:^|[^[:alnum:]]|%[[:xdigit:]]{{2}})({})", PREFIXED.join("|"));
    LONG.iter().copied().chain([prefixed.as_str()]).map(compile).collect()
});
static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| compile(r"[\w+/-]{32,}=*"));

pub(super) fn find(text: &[u8]) -> Vec<Range<usize>> {
    let known = BY_SHAPE.iter().flat_map(|shape| shape.captures_iter(text)).filter_map(|found| found.get(1));
    let unknown = LONG_WORD.find_iter(text).filter(|word| is_key(&text[..word.start()], word.as_bytes()));
    known.chain(unknown).map(|found| found.range()).collect()
}

/// Whether `word` is the key of a vendor that has no pattern here: a prefix or none, then random letters and digits.
/// Hex has one letter case, and Base64 data is longer or has other signs, so both stay.
fn is_key(before: &[u8], word: &[u8]) -> bool {
    let start = word.iter().rposition(|byte| b"_-".contains(byte)).map_or(0, |at| at + 1);
    let (prefix, tail) = word.split_at(start);
    let is_shaped = (32..=56).contains(&tail.len())
        && tail.iter().all(u8::is_ascii_alphanumeric)
        && prefix.len() <= 16
        && prefix.iter().all(|byte| byte.is_ascii_lowercase() || b"_-".contains(byte));
    let label = &before[before.len().saturating_sub(20)..];
    let is_public = ["sha", "hash", "digest", "sum", "integrity", "pub", "id\"", "id=", "id:", "base64", "nonce"]
        .iter()
        .any(|mark| contains(label, mark.as_bytes()));
    // The last line of wrapped Base64 can be of any length.
    let is_wrapped = label.trim_ascii_end().len() >= 12
        && label.contains(&b'\n')
        && label.trim_ascii_end().iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte));
    is_shaped && !is_public && !is_wrapped && value::is_random(tail)
}
