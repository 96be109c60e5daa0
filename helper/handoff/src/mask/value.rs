//! Tells a secret's value from the code, paths and placeholders that stand in the same places.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::compile;

/// How much of a value is judged. The limit keeps the time linear where values overlap.
pub(super) const JUDGED: usize = 128;

const STAND_INS: &[&str] = &[
    // Variables and templates
    r"\$[{(].*|\$(?:env:)?(?:[A-Z_][A-Z0-9_]*|[a-z_][A-Za-z_]*|\d)(?:[/:.\[-].*)?",
    r"[#%]?\{[{%].*|#?\{[\w.:?()\[\] -]*\}?|%\w+%|(?:%(?:\(\w+\))?[sdv]:?)+|<.*>\W*|<[A-Za-z_ -]*|\[[A-Za-z_ ]*\]?",
    // An environment variable's name, an option, a path and an address
    r"[A-Z]+(?:_[A-Z]+)+|--[a-z-]+|[^$]*\$\{.*",
    r"(?:~|\.\.?)/.*|/[a-z]{2,}(?:/[\w.@-]+)*/?|/Users/.*|[A-Z]:[\\/].*|[a-z+]+://.*",
    r"[\w./-]+\.(?:pem|key|crt|der|json|txt|ya?ml|toml|env|p12|rs|js|ts|py|html|md)",
    // Versions, blanks and plain words
    r"[\^~<>=v]*\d+\.\d+(?:\.[\dx*]+(?:-[\w.]+)?)?|[\^~]\d+",
    r"[*xX.#_ -]*|.*\.\.\.|(?i:your[ _-][a-z _-]+)",
    r"(?i:true|false|yes|no|on|off|null|none|nil|undefined|required|optional|redacted|hidden|include|omit|same-origin)",
    r"(?i:string|str|bytes|text|number|boolean|object|unknown|any|bearer|basic)",
];

static STAND_IN: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^(?:{})$", STAND_INS.join("|"))));

/// Whether `value` only stands for a secret, or says where one is kept.
pub(super) fn is_stand_in(value: &[u8]) -> bool {
    STAND_IN.is_match(&value[..value.len().min(JUDGED)])
}

static CODE: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[A-Za-z_$#][A-Za-z_]*(?:\d{1,5}[A-Za-z]*)?(?:_\w*)?";
    let path = format!(r"{name}(?:(?:[?!]?\.|::|->)(?:{name}|\d))+[?!]?");
    let call = r"[A-Za-z_$][\w.:#]*!?[(\[<{].*";
    let number = r"[uif](?:8|16|32|64|128)|0x[[:xdigit:]_]{1,16}[uUL]*";
    compile(&format!(
        r"^(?:(?:[(\[{{|]|/\^|<[A-Z]|\d\*).*|[&*!@:.+-]*(?:{path}|{call})|[&*]{name}|[!@:.+-]+[A-Za-z_]+|{number})$"
    ))
});

/// Whether `value`, which has no quotes, reads as an expression.
pub(super) fn is_code(value: &[u8]) -> bool {
    CODE.is_match(value) && !value.split(|&byte| byte == b'.').any(is_random)
}

/// Whether `value` fetches a secret from elsewhere. Settings hold no other code, so their signs are a password's.
pub(super) fn is_lookup(value: &[u8]) -> bool {
    static LOOKUP: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r"^(?:[A-Za-z_.]{3,}[(\[][\w.]*|",
            r"(?:process|import|os|env|self|this|settings|config|args)\.[\w.]+|\w,.*=.*)$"
        ))
    });
    LOOKUP.is_match(value)
}

/// Whether `value` mixes letters with digits or signs, as words and names do not.
pub(super) fn is_mixed(value: &[u8]) -> bool {
    let has_signs = value.iter().any(|byte| byte.is_ascii_digit() || b"!@#$%^*+".contains(byte));
    has_signs && value.iter().any(u8::is_ascii_alphabetic) && !value.contains(&b' ')
}

/// Whether `value` looks generated: long, and changing often between letters and digits or between letter cases.
pub(super) fn is_generated(value: &[u8]) -> bool {
    let is_hex = value.iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b'-');
    value.len() >= 16 && !value.contains(&b' ') && (changes(value) * 5 >= value.len() || is_hex && is_mixed(value))
}

/// Whether `value` looks drawn at random from both letter cases and the digits.
pub(super) fn is_random(value: &[u8]) -> bool {
    let count = |test: fn(&u8) -> bool| value.iter().filter(|byte| test(byte)).count();
    value.len() >= 16
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(byte))
        && count(u8::is_ascii_digit) > 0
        && count(u8::is_ascii_uppercase).min(count(u8::is_ascii_lowercase)) * 5 >= value.len()
        && changes(value) * 10 >= value.len() * 3
}

/// How often the kind of character changes. A capital that starts a word is no change.
fn changes(value: &[u8]) -> usize {
    let is_change = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && (pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    value.windows(2).filter(is_change).count()
}
