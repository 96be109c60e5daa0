//! Secrets that are known by their place in an address, a header, a command or a file format.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::bytes::Regex;

use super::{compile, contains, run, value};

/// Where a secret stands, as the first group that matches, and what it has to look like.
type Place = (&'static str, fn(&[u8]) -> bool);

const PLACES: &[Place] = &[
    // Addresses
    (r#"://[^\s/:@"]*:([^\s/"]+)@"#, is_no_port),
    (r"://([\w-]{20,})(?::|:x-oauth-basic)?@", value::is_generated),
    (r#"\w:([^\s/:"']+)@(?:tcp|unix)\("#, any),
    (r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,})", any),
    (r"(?:discord(?:app)?\.com/api/webhooks/\d+|/IncomingWebhook)/([\w/-]{20,})", any),
    // Headers
    (r"(?i:authorization\W{1,6}(?:basic|token|bot|api-?key|key|negotiate|ntlm|ssws)) +([\w.~+/=:-]{8,})", is_no_word),
    (r"(?i:bearer) +([\w.~+/=|%-]{12,})", is_no_word),
    (r#"(?:\bauth ?= ?|BasicAuth)\(["'][^"'\n]*["'], ?["']([^"'\n]+)["']\)"#, any),
    // Files: .netrc, .pgpass and SQL
    (r"\b(?:machine\s+\S+\.\S+|(?:machine\s+\S+|default)\s+login\s+\S+)\s+password\s+([^\s\x22]+)", any),
    (
        concat!(
            r#"(?m)(?:^|[\t "']|→)[+-]?(?:[a-z][\w.-]*|[\d.]{7,}|\*):(?:[56]\d{3}|\d?543\d|\*):"#,
            r#"(?:[A-Za-z_][\w-]*|\*):(?:[A-Za-z_][\w.@-]*|\*):([^\s"']+)"#
        ),
        any,
    ),
    (r"(?i:identified (?:with \w+ )?by|(?:with|encrypted|login) password(?: ?=)?) '([^'\n]+)'", any),
];

/// Programs, and the options after which they take a password. For most programs `-p` and `-u` mean something else.
const OPTIONS: &[(&str, &str)] = &[
    ("curl", r#"(?:-[a-zA-Z]*u ?|-U ?|--(?:proxy-)?user[ =])["']?[^\s:"']*:"#),
    ("mysql(?:dump|admin)?|mariadb(?:-dump)?|7z", "-p"),
    ("(?:docker|podman|registry|az|oc) login|mongo(?:sh|dump|restore)?", "-p +"),
    ("redis-cli", "-a +"),
    ("sqlcmd|mosquitto_[ps]ub", "-P +"),
    ("ldap(?:search|add|modify)", "-w +"),
    ("openssl", "-pass(?:in|out|word)? +pass:"),
    ("(?:gh|fly) secrets? set", "(?:-b|--body) +"),
];

/// An option's value, with or without quotes.
const ARGUMENT: &str = r#"(?:"([^"\s,}][^"\n]*)"|'([^'\n]+)'|([^\s"'`-][^\s"'`]*))"#;

static BY_PLACE: LazyLock<Vec<Regex>> = LazyLock::new(|| PLACES.iter().map(|(place, _)| compile(place)).collect());
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let programs: Vec<_> = OPTIONS.iter().map(|(programs, _)| format!("({programs})")).collect();
    compile(&format!(r"\b(?:{}) (?:\\\r?\n|[^\n|&;])*", programs.join("|")))
});
static BY_OPTION: [OnceLock<Regex>; OPTIONS.len()] = [const { OnceLock::new() }; OPTIONS.len()];
static SSHPASS: LazyLock<Regex> = LazyLock::new(|| compile(&format!("sshpass -p *{ARGUMENT}")));
static COOKIES: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"(?:(?i:cookie)["']?: *|--cookie +| -b +)["']?[\w.-]+=(?:="|"; |[^\n"'])*"#));
static COOKIE: LazyLock<Regex> = LazyLock::new(|| compile(r#"="?([^\s;"]{8,})"#));

pub(super) fn find(text: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut search = |pattern: &Regex, within: Range<usize>, test: fn(&[u8]) -> bool| {
        let start = within.start;
        let values = pattern.captures_iter(&text[within]).filter_map(|all| all.iter().skip(1).flatten().next());
        let values = values.filter(|found| test(found.as_bytes()) && !value::is_stand_in(found.as_bytes()));
        found.extend(values.map(|found| start + found.start()..start + found.end()));
    };
    for (pattern, (_, test)) in BY_PLACE.iter().zip(PLACES) {
        search(pattern, 0..text.len(), *test);
    }
    search(&SSHPASS, 0..text.len(), any);
    for command in COMMAND.captures_iter(text) {
        for (index, (_, option)) in OPTIONS.iter().enumerate().filter(|(index, _)| command.get(index + 1).is_some()) {
            let option = BY_OPTION[index].get_or_init(|| compile(&format!(r"\s{option}{ARGUMENT}")));
            search(option, command.get_match().range(), any);
        }
    }
    for header in COOKIES.find_iter(text) {
        search(&COOKIE, header.range(), |cookie| value::is_mixed(cookie) || value::is_generated(cookie));
    }
    found
}

fn any(_: &[u8]) -> bool {
    true
}

/// Whether `password` is more than a port and a query, as in `host:3000?to=ana@example.com`.
fn is_no_port(password: &[u8]) -> bool {
    let digits = run(password, |byte| byte.is_ascii_digit());
    digits == 0 || password.get(digits) != Some(&b'?') || !password.contains(&b'=')
}

/// Whether `token` is more than prose about tokens, as in "bearer authentication".
fn is_no_word(token: &[u8]) -> bool {
    let is_prose = ["token", "auth", "credential", "metadata"].iter().any(|word| contains(token, word.as_bytes()));
    !is_prose || token.iter().any(u8::is_ascii_digit)
}
