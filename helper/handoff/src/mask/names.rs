//! Secrets that are known by the name that they are given, in any format that pairs names with values.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::value::{self, JUDGED};
use super::view::View;
use super::{compile, contains, is_among, run};

/// Words that may end a name without changing what it names, as in `API_KEY_PROD`.
const SUFFIXES: &str = "prod production staging dev test live local old new value base b hex data plain raw";
const PASSWORDS: &str = "password passwd passphrase passcode secret apikey secretkey accesskey privatekey authtoken \
                         apitoken accesstoken storepass keypass requirepass masterauth dbpass dbpwd pgpass sshpass";
/// Words that make a key, a token or a pass a secret.
const PRIVATE: &str = "api access secret private signing encryption master license licence auth subscription shared \
                       deploy refresh bearer bot db database mysql pg postgres redis smtp mail admin root user ftp";
/// Words that make a key or a token no secret.
const PUBLIC: &str = "public pub publishable cache primary foreign sort partition idempotency object storage row host \
                      page next continuation cancellation sync gpg websocket eos bos pad unk";

/// How sure it is that a name is a secret's. The less sure, the more its value has to look like one.
#[derive(Clone, Copy, PartialEq)]
enum Sureness {
    /// `password`, `api_key`: any literal.
    Sure,
    /// `token`, `STRIPE_KEY`: a value with digits or signs.
    Likely,
    /// `key`, `session`: a generated value.
    Possible,
}

/// What joins a name to its value.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    /// `NAME=value`, `--name value`, `<name>value` or `;name=value`, where code is rare.
    Setting,
    /// `name = value` or `name: value`, which code has too.
    Assignment,
    /// `name value`, `name is value` or `"name", "value"`, which prose and lists have too.
    Loose,
}

static NAME: LazyLock<Regex> =
    LazyLock::new(|| compile(r"[\w.-]*(?i:pass|pw|psk|secret|token|key|auth|cred|salt|sig|sess|sid|_pat)[\w.-]*"));

/// What may follow a name, up to its value. The first pattern that matches counts.
const LINKS: &[(&str, Link)] = &[
    // `<add key="name" value="…">`, and `name:` with `value:` as Kubernetes has them
    (r#"["']?,?\s+[+-]?\s*["']?(?i:value)["']? ?[=:] ?"#, Link::Assignment),
    // A declaration with a type
    (r": ?&?(?:'static )?(?i:str|string|secretstr) ?= ?| string = |\[\] = ", Link::Assignment),
    // A YAML block, and a shell variable's default
    (r": [|>][+-]?\r?\n[+-]? +", Link::Assignment),
    (r":-", Link::Setting),
    (r#"["'`]?\]?\*{0,2}[ \t]*(?:=>|[:?]=|={1,3}|:\*\* |:)[ \t]*"#, Link::Assignment),
    (r#"(?: [\w:]+="[^"<>]*")*>(?:<!\[CDATA\[)?"#, Link::Setting),
    (r#"["'`]? (?:is|was|to):? |["'], ?|\(|[ \t]+"#, Link::Loose),
];

static LINK: LazyLock<Vec<Regex>> =
    LazyLock::new(|| LINKS.iter().map(|(link, _)| compile(&format!("^(?:{link})"))).collect());

pub(super) fn find(view: &View) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for name in NAME.find_iter(&view.bytes) {
        if found.last().is_none_or(|secret| secret.end <= name.start()) {
            found.extend(secret_after(view, name.range()));
        }
    }
    found
}

fn secret_after(view: &View, name: Range<usize>) -> Option<Range<usize>> {
    let text = view.bytes.as_slice();
    let near = |at: usize| &text[at..text.len().min(at + JUDGED)];
    let before = &text[name.start.saturating_sub(JUDGED)..name.start];
    let after = near(name.end);
    let name_end = name.end;
    let name = &text[name];
    let (joint, link) =
        LINK.iter().zip(LINKS).find_map(|(pattern, (_, link))| Some((pattern.find(after)?.as_bytes(), *link)))?;
    // Prose parts the words of a name with a space, as in "API key".
    let is_api = before.last_chunk::<4>().is_some_and(|word| word.eq_ignore_ascii_case(b"api "));
    let sureness = if is_api && is_among(name, "key token") { Sureness::Likely } else { sureness(name)? };
    let start = name_end + joint.len();
    let is_tag = joint.ends_with(b">") && !joint.ends_with(b"=>") || joint.ends_with(b"[");
    let is_upper = !name.iter().any(u8::is_ascii_lowercase);
    let link = match joint {
        _ if is_tag && !before.ends_with(b"<") && !joint.contains(&b'"') => return None,
        b":" if near(start).starts_with(b":") || before.ends_with(b"/") && !name.contains(&b'_') => return None,
        b"=" if is_upper || name.starts_with(b"-") || follows_setting(before) => Link::Setting,
        b" " if name.starts_with(b"--") || before.ends_with(b"ENV ") => Link::Setting,
        _ => link,
    };

    // A string may have a prefix, as in `b"…"`.
    let open = start + run(near(start), |byte| b"bru@".contains(&byte)).min(1);
    if text.get(open).is_some_and(|byte| b"\"'`".contains(byte)) {
        let open = if near(open).starts_with(b"\"\"\"") { open + 2 } else { open };
        // A quote may also close a string that the name is in, as in `"token=" + token`.
        let is_inside = before.rsplit(|&byte| byte == b'\n').next()?.iter().filter(|&&byte| byte == text[open]).count();
        let is_closing = (is_inside + usize::from(joint.contains(&text[open]))) % 2 == 1;
        let next = *text.get(open + 1)?;
        if b" ),;".contains(&next) || is_closing && b"+.]}".contains(&next) {
            return None;
        }
        let range = view.quoted(open);
        let value = &text[range.start..range.end.min(range.start + JUDGED)];
        return (!value::is_stand_in(value) && !is_label(value, name) && is_secret_literal(value, sureness, link))
            .then_some(range);
    }

    let is_query = matches!(before.last(), Some(b'?' | b'&')) || before.ends_with(b"&amp;");
    let is_listed = before.trim_ascii_end().ends_with(b";");
    let is_part = |byte: u8| match byte {
        b'"' | b'\'' | b'`' => false,
        b'<' => !is_tag,
        b'&' => !is_query,
        b';' => !is_listed,
        b']' => !joint.ends_with(b"["),
        b'}' => joint != b":-",
        _ => byte.is_ascii_graphic() || !byte.is_ascii(),
    };
    let whole = &near(start)[..run(near(start), is_part)];
    let value = without_punctuation(whole);
    let rest = &near(start)[whole.len()..];
    // A search puts the file's name and the line's number before the line.
    let margin = before.rsplit(|byte| b"\n:".contains(byte)).next()?;
    let is_alone = value.len() == whole.len()
        && (matches!(rest, [] | [b'\n' | b'\r', ..]) || rest.starts_with(b" #"))
        && !margin.iter().any(u8::is_ascii_alphabetic);
    // An upper-case name alone on its line is an environment variable, as in a Compose file.
    let link = if is_alone && is_upper && joint == b": " && name.contains(&b'_') { Link::Setting } else { link };
    let needs_quotes = joint == b"(" || link == Link::Loose && joint.contains(&b',');
    let is_secret = !(needs_quotes || value::is_stand_in(value) || is_label(value, name))
        && (!is_tag || rest.starts_with(b"</") || rest.starts_with(b"]]"))
        && is_secret_word(value, sureness, link, is_alone);
    is_secret.then(|| start..start + without_punctuation(&text[start..start + run(&text[start..], is_part)]).len())
}

/// Whether `before` ends within a query, a connection string or an .npmrc line.
fn follows_setting(before: &[u8]) -> bool {
    let previous = before.rsplit(|&byte| byte == b' ').nth(1).unwrap_or_default();
    let is_pair =
        before.ends_with(b" ") && previous.contains(&b'=') && previous.last().is_some_and(u8::is_ascii_alphanumeric);
    is_pair || matches!(before.last(), Some(b';' | b'?' | b'&' | b':'))
}

/// Whether `value` only describes the secret called `name`, or repeats the name.
fn is_label(value: &[u8], name: &[u8]) -> bool {
    let letters = |text: &[u8]| words(text).concat().to_ascii_lowercase();
    !value::is_mixed(value) && (value.contains(&b' ') && is_about_secrets(value) || letters(value) == letters(name))
}

/// `word` without the signs of the sentence or the statement that it ends.
fn without_punctuation(word: &[u8]) -> &[u8] {
    if word.ends_with(super::MASK.as_bytes()) {
        return word;
    }
    &word[..word.iter().rposition(|byte| !b".,;:)]}\\".contains(byte)).map_or(0, |last| last + 1)]
}

/// Whether `value`, which stands in quotes, is a secret.
fn is_secret_literal(value: &[u8], sureness: Sureness, link: Link) -> bool {
    match (sureness, link) {
        (Sureness::Possible, _) => value::is_random(value),
        (Sureness::Likely, Link::Loose) => value::is_generated(value),
        (Sureness::Sure, Link::Loose) => value.len() >= 6 && value::is_mixed(value) && !is_name(value),
        (Sureness::Likely, Link::Assignment) => is_token(value),
        (Sureness::Likely, Link::Setting) => value.len() >= 6,
        (Sureness::Sure, _) => value.len() >= 4,
    }
}

/// Whether `value`, which has no quotes, is a secret. `is_alone` says that its line holds only the name and the value.
fn is_secret_word(value: &[u8], sureness: Sureness, link: Link, is_alone: bool) -> bool {
    let is_secret = match (sureness, link) {
        (Sureness::Possible, Link::Loose) => false,
        (Sureness::Possible, Link::Setting) => value::is_generated(value),
        (Sureness::Possible, Link::Assignment) => value::is_random(value),
        (Sureness::Likely, Link::Loose) => value::is_generated(value) && !is_name(value),
        (Sureness::Likely, Link::Assignment) => is_token(value),
        (Sureness::Likely, Link::Setting) => value.len() >= 6,
        (Sureness::Sure, Link::Loose) => value.len() >= 7 && is_token(value) && value.iter().any(u8::is_ascii_digit),
        (Sureness::Sure, Link::Setting) => value.len() >= 4,
        (Sureness::Sure, Link::Assignment) => {
            // A lone word is a password in YAML or INI. Types and variables have capitals or underscores.
            let is_plain = value.iter().all(|&byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
            let is_literal = value::is_mixed(value) && !is_name(value) || value::is_generated(value);
            value.len() >= 6 && (is_literal || is_alone && is_plain && !is_about_secrets(value))
        }
    };
    is_secret && !if link == Link::Setting { value::is_lookup(value) } else { value::is_code(value) }
}

fn is_token(value: &[u8]) -> bool {
    value.len() >= 6 && value::is_mixed(value) && !is_name(value) || value::is_generated(value)
}

/// Whether `value` is several words, as `next_token2`, `x-amz-sha256` and `Ed25519PrivateKey` are.
fn is_name(value: &[u8]) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let parted = r"_*[A-Za-z]+\d{0,5}(?:[_.:/ ]+(?:[A-Za-z]+\d{0,3}|\d{1,3}))+";
        let dashed = r"[a-z]+(?:-[a-z]+)+\d{0,3}|[A-Z]+-\d+";
        compile(&format!(r"^(?:{parted}|{dashed}|[A-Za-z][a-z]*\d*(?:[A-Z][a-z]+\d{{0,3}})*[A-Z][a-z]{{2,}})$"))
    });
    WORDS.is_match(value) && !value::is_random(value)
}

/// Whether `value` speaks of a secret, as a label or a field's name does.
fn is_about_secrets(value: &[u8]) -> bool {
    ["passw", "passphrase", "token", "key", "credential"].iter().any(|word| contains(value, word.as_bytes()))
        && !value::is_generated(value)
}

fn sureness(name: &[u8]) -> Option<Sureness> {
    let mut words = words(&name[name.len().saturating_sub(JUDGED)..]);
    while words.pop_if(|word| is_among(word, SUFFIXES)).is_some() {}
    let last = words.pop()?.to_ascii_lowercase();
    let previous = words.pop();
    let follows = |list| previous.is_some_and(|word| is_among(word, list));
    let ends_with = |list: &str| list.split_ascii_whitespace().any(|end| last.ends_with(end.as_bytes()));
    let is_upper = !name.iter().any(u8::is_ascii_lowercase);
    Some(match last.as_slice() {
        _ if follows("no has is use show require allow") => return None,
        _ if ends_with(PASSWORDS) => Sureness::Sure,
        b"key" | b"token" if follows(PUBLIC) => return None,
        b"key" | b"token" | b"pass" if follows(PRIVATE) => Sureness::Sure,
        b"pass" if is_upper && previous.is_some() => Sureness::Sure,
        b"pwd" | b"pw" | b"psk" => Sureness::Sure,
        b"key" if previous.is_some() => Sureness::Likely,
        b"pass" | b"auth" | b"authorization" | b"credential" | b"credentials" | b"creds" => Sureness::Likely,
        b"pat" if is_upper && follows("github gh gitlab azure devops") => Sureness::Likely,
        b"keys" | b"tokens" | b"secrets" => Sureness::Possible,
        _ if ends_with("token") => Sureness::Likely,
        _ if ends_with("key salt sig signature session sessionid sessid sid") => Sureness::Possible,
        _ => return None,
    })
}

/// The words of `name`, in any naming style. Digits part words too.
fn words(name: &[u8]) -> Vec<&[u8]> {
    name.split(|byte| !byte.is_ascii_alphabetic())
        .flat_map(|part| part.chunk_by(|left, right| !(left.is_ascii_lowercase() && right.is_ascii_uppercase())))
        .collect()
}
