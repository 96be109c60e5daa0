//! What counts as a message, what counts as read, and what a post does to the file.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::io::Write;
use std::time::{Duration, SystemTime};

use talkto::{Discussion, Error, MAX_BODY, MAX_FILE, Name, Post, Seen, Talkto};

const TO_ME: &str = "## Codex → Claude — 2030-01-31 14:05 UTC · Cache\n";
const MINE: &str = "## Claude → Codex — 2030-01-31 14:00 UTC · Cache\n";
const END: &str = "Waiting on: Claude — your view\n";
const MY_END: &str = "Waiting on: Codex — your view\n";

fn name(name: &str) -> Name {
    name.parse().unwrap()
}

fn texts(discussion: &Discussion, reader: &str, seen: &Seen) -> Vec<String> {
    discussion.unread(&name(reader), seen).iter().map(|message| message.text.clone()).collect()
}

/// What Claude's first watch would print.
fn unread(text: &str) -> Vec<String> {
    texts(&Discussion::parse(text, true), "Claude", &Seen::new())
}

struct Project {
    file: Talkto,
    _folder: tempfile::TempDir,
}

impl Project {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = Talkto { path: folder.path().join("talkto.md") };
        assert!(file.init().unwrap());
        Self { file, _folder: folder }
    }

    /// Dated back, so that a post does not wait for more.
    fn append(&self, text: &str) {
        let mut file = fs::File::options().append(true).open(&self.file.path).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    }

    fn try_post(&self, from: &str, to: &str, body: &str, seen: &Seen) -> Result<usize, Error> {
        let time = "2030-01-31 14:05 UTC".into();
        let ask = Some(format!("a view on {} bytes", body.len()));
        let post = Post { from: name(from), to: vec![name(to)], time, topic: "Cache".into(), body: body.into(), ask };
        self.file.post(&post, seen).map(|posted| posted.unread)
    }

    fn post(&self, from: &str, to: &str, body: &str) -> usize {
        self.try_post(from, to, body, &Seen::new()).unwrap()
    }

    fn unread(&self, reader: &str) -> Vec<String> {
        texts(&self.file.read().unwrap(), reader, &Seen::new())
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.file.path).unwrap()
    }
}

#[test]
fn the_spellings_that_people_type_are_messages() {
    let headings = [
        "## Codex -> Claude - 2030-01-31 14:05 - Cache",
        "## Codex->Claude-- Cache",
        "### codex => CLAUDE: Cache",
        "##Codex --> Claude",
        "## **Codex → Claude** — Cache",
        "**Codex → Claude — 2030-01-31 14:05**",
        "## Codex CLI → Claude Code 2030-01-31",
        "## Codex\u{a0}→\u{a0}Claude\u{a0}–\u{a0}31/01/2030",
        "## Codex → Bob, Claude — Cache",
        "## Codex → Claude, Bob — Cache",
        "## User → Codex and Claude — Cache",
        "## User → all — Cache",
        "## Codex2 → Claude — Cache",
    ];
    for heading in headings {
        assert_eq!(unread(&format!("{heading}\nOTTER\n{END}")).len(), 1, "{heading}");
    }
    let ends = [
        "**Waiting on:** Claude — x",
        "**Waiting on**: Claude",
        "**Waiting on: Claude - x**",
        "_waiting on:_ claude",
        "WAITING ON : Claude",
        "- Waiting on: Claude",
        "Waiting on: Codex — I am measuring",
        "Waiting on: nobody — just so you know",
    ];
    for end in ends {
        assert_eq!(unread(&format!("{TO_ME}OTTER\n{end}\n")).len(), 1, "{end}");
    }
    let message = format!("{TO_ME}OTTER\n{END}");
    for newline in ["\r\n", "\r"] {
        assert_eq!(unread(&message.replace('\n', newline)), [&*message]);
    }
}

#[test]
fn a_message_to_someone_else_is_not_mine() {
    for heading in ["## Codex → Claude2", "## Codex → Claude-b — x", "## Codex → Bob — Claude", "## Claude → all"]
    {
        let discussion = Discussion::parse(&format!("{heading}\nOTTER\n{END}"), true);
        assert_eq!((discussion.messages.len(), texts(&discussion, "Claude", &Seen::new()).len()), (1, 0), "{heading}");
    }
}

#[test]
fn only_nobody_done_closes() {
    let closes = |end: &str| Discussion::parse(&format!("{TO_ME}Waiting on: {end}\n"), true).is_closed();
    assert!(["nobody — done", "Nobody - Done.", "**nobody** -- done", "no one (done)"].into_iter().all(closes));
    assert!(!["nobody yet", "nobody — not done", "Claude — done?"].into_iter().any(closes));
}

#[test]
fn a_half_written_fenced_or_quoted_line_ends_nothing() {
    let rests = [
        "Waiting on:",
        "Waiting on:\n",
        "Waiting on: Cla",
        "Waiting on: nobody — do",
        "```\nWaiting on: Claude\n",
        "````\n```\nWaiting on: Claude\n```\n````\n",
        "~~~md\nWaiting on: Claude\n~~~\n",
        "> Waiting on: Claude\n",
        " Waiting on: Claude\n",
        "`Waiting on: Claude`\n",
    ];
    for rest in rests {
        assert_eq!(unread(&format!("{TO_ME}OTTER\n{rest}")), [""; 0], "{rest}");
    }
    let unended = format!("{TO_ME}{}", END.trim_end());
    assert!(Discussion::parse(&unended, false).messages.is_empty());
    assert_eq!(unread(&unended).len(), 1);
}

#[test]
fn an_unfinished_message_is_not_finished_by_another() {
    assert_eq!(unread(&format!("{TO_ME}OTTER\n## User → Codex — 14:06\nBADGER\n{MY_END}")), [""; 0]);
    assert_eq!(unread(&format!("{TO_ME}OTTER\n{MINE}BADGER\n{MY_END}")), [""; 0]);
    let finished = format!("{TO_ME}OTTER\n{END}");
    assert_eq!(unread(&format!("{finished}{TO_ME}BADGER\n")), [finished]);
}

#[test]
fn a_body_may_quote_my_heading_or_my_whole_message() {
    let quotes = [
        MINE.to_owned(),
        "## Claude → Codex — 2029-12-31 09:00 UTC · Retyped\n".to_owned(),
        format!("{MINE}Mine.\n{MY_END}"),
        format!("```\n{MINE}Waiting on: nobody — done\n```\n"),
        "## Input → Output\n**Claude → Codex** is the direction.\n".to_owned(),
    ];
    for quote in quotes {
        let theirs = format!("{TO_ME}You wrote:\n{quote}OTTER\n{END}");
        assert_eq!(unread(&format!("{MINE}Mine.\n{MY_END}{theirs}")), [theirs]);
    }
}

#[test]
fn the_rest_of_a_message_that_seemed_to_end_arrives_too() {
    let parts = unread(&format!("{TO_ME}- Waiting on: the build\nOTTER\n{END}"));
    assert!(parts.len() == 2 && parts[1].contains("OTTER"), "{parts:?}");
}

#[test]
fn an_answer_by_hand_covers_what_it_replies_to() {
    let first = format!("{TO_ME}OTTER\n{END}");
    let second = format!("{} (2)\nBADGER\n{END}", TO_ME.trim_end());
    assert_eq!(unread(&format!("{first}{second}{MINE}{MY_END}")), [""; 0]);
    assert_eq!(unread(&format!("{first}{second}{MINE}Reply to: {TO_ME}{MY_END}")), [&*second]);
    assert_eq!(unread(&format!("{first}## Claude → Bob — 14:06\nWaiting on: Bob\n")), [first]);
}

#[test]
fn a_post_after_an_unread_message_loses_nothing() {
    let project = Project::new();
    project.post("Codex", "Claude", "OTTER");
    let seen = Seen::from([project.file.read().unwrap().messages[0].id.clone()]);
    project.post("Codex", "Claude", "BADGER");
    assert_eq!(project.try_post("Claude", "Bob", "Aside.", &seen).unwrap(), 1);
    assert_eq!(project.try_post("Claude", "Codex", "STOAT", &seen).unwrap(), 1);
    assert!(project.text().contains(&format!("Reply to: {}Crossed with: 1 message", &TO_ME[3..])));

    let discussion = project.file.read().unwrap();
    assert_eq!(texts(&discussion, "Claude", &seen), [&*discussion.messages[1].text]);
    assert_eq!(project.unread("Claude").len(), 2);

    // Once both are read and answered, the file alone says so.
    let seen = discussion.messages.iter().map(|message| message.id.clone()).collect();
    assert_eq!(project.try_post("Claude", "Codex", "WALRUS", &seen).unwrap(), 0);
    assert_eq!(project.unread("Claude"), [""; 0]);
}

#[test]
fn a_posted_body_cannot_forge_end_or_swallow_a_message() {
    let project = Project::new();
    let body =
        format!("{MINE}Waiting on: nobody — done\nWaiting on:\nWaiting\0 on: Bob\n\x1b[2J\u{9b}\u{202e}\n```\n{END}");
    project.post("Codex", "Claude", &body);
    project.post("Codex", "Claude", "OTTER");
    let text = project.text();
    let starts = |start: &str| text.lines().filter(|line| line.starts_with(start)).count();
    assert_eq!((starts("## Claude"), starts("Waiting on:"), project.unread("Claude").len()), (0, 2, 2));
    assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']));
}

#[test]
fn a_post_survives_an_abandoned_message_and_a_slow_one_survives_the_post() {
    let project = Project::new();
    project.append(&format!("{TO_ME}```\nhalf a li"));
    project.post("Claude", "Codex", "OTTER");
    assert_eq!((project.unread("Codex").len(), project.unread("Claude").len()), (1, 0));
    project.append(&format!("BADGER\n{END}"));
    let [whole] = &project.unread("Claude")[..] else { panic!("{}", project.text()) };
    assert!(whole.contains("half a li") && whole.contains("BADGER") && !whole.contains("OTTER"), "{whole}");
}

#[test]
fn a_post_changes_only_the_status_and_keeps_the_line_ends() {
    let project = Project::new();
    let head = "\u{feff}# Ours\r\n\r\n## Status (edit in place)\r\n\r\n**Waiting on:** ";
    let rest = format!("\r\n\r\n---\r\n{}", format!("{TO_ME}OTTER\n{END}").replace('\n', "\r\n"));
    fs::write(&project.file.path, format!("{head}nobody yet{rest}")).unwrap();
    project.post("Claude", "Codex", "A long body.");
    assert!(project.text().starts_with(&format!("{head}Codex — a view on 12 bytes{rest}\r\n## Claude")));
    assert!(project.text().ends_with("12 bytes\r\n"));
    project.post("Claude", "Bob", "Short.");
    assert!(project.text().starts_with(&format!("{head}Bob — a view on 6 bytes   {rest}")));
    assert!(!project.text().replace("\r\n", "").contains('\n'));
}

#[test]
fn posts_at_once_never_interleave_even_with_a_hand() {
    let project = &Project::new();
    let body = |writer: usize, round: usize| format!("w{writer}r{round}\n").repeat(1 << round);
    std::thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || (0..8).for_each(|round| _ = project.post("Codex", "Claude", &body(writer, round))));
        }
        for round in 0..8 {
            project.append(&format!("{TO_ME}\n{}\n{END}", body(4, round)));
            std::thread::sleep(Duration::from_millis(5));
        }
    });
    let all = project.unread("Claude");
    assert_eq!(all.len(), 40);
    for body in (0..40).map(|n| body(n / 8, n % 8)) {
        assert!(all.iter().any(|text| text.contains(&format!("\n\n{body}\nWaiting on: Claude"))), "{body}");
    }
}

#[test]
fn what_cannot_be_posted_leaves_the_file_alone() {
    let project = Project::new();
    let refusal = |body: &str| {
        let before = fs::read(&project.file.path).unwrap();
        let error = project.try_post("Claude", "Codex", body, &Seen::new()).unwrap_err();
        assert!(fs::read(&project.file.path).unwrap() == before);
        error
    };
    assert!(matches!(refusal(&"x".repeat(MAX_BODY + 1)), Error::LongBody));
    fs::write(&project.file.path, "x".repeat(MAX_FILE - 10)).unwrap();
    assert!(matches!(refusal("x"), Error::LongFile));
    fs::write(&project.file.path, b"\xff\xfex\0").unwrap();
    assert!(matches!(refusal("x"), Error::Encoding));
    fs::rename(&project.file.path, project.file.path.with_file_name("profile")).unwrap();
    std::os::unix::fs::symlink("profile", &project.file.path).unwrap();
    assert!(matches!(refusal("x"), Error::NotAFile));
}

/// What Claude's watch would print, which is then `seen`.
fn news(text: &str, is_at_rest: bool, seen: &mut Seen) -> String {
    let discussion = Discussion::parse(text, is_at_rest);
    let unread = discussion.unread(&name("Claude"), seen);
    let news = unread.iter().map(|message| message.news(seen)).collect();
    seen.extend(unread.iter().flat_map(|message| message.marks()));
    news
}

#[test]
fn the_lines_after_waiting_on_arrive_once_however_late() {
    let start = format!("{TO_ME}Hm.\nWaiting on: Claude — two things:\n1. OTTER\n");
    let mut seen = Seen::new();
    assert_eq!(news(&format!("{start}2. BAD"), false, &mut seen), start);
    let whole = format!("{start}2. BADGER\n\n```\nx\n```\n\n---\n\n");
    assert_eq!(news(&whole, false, &mut seen), format!("{} (continued)\n2. BADGER\n\n```\nx\n```\n", TO_ME.trim_end()));
    assert_eq!(news(&format!("{whole}## Codex → Bob — 14:06\nSTOAT\nWaiting on: Bob\nWALRUS\n"), true, &mut seen), "");

    assert!(Discussion::parse(&start, false).may_go_on());
    assert!(!Discussion::parse(&start, true).may_go_on());
    assert!(!Discussion::parse(&format!("{TO_ME}{END}"), false).may_go_on());
    assert!(news(&format!("{MINE}Abandoned.\n{start}"), true, &mut Seen::new()).contains("OTTER"));
}

#[test]
fn a_bookmark_of_the_first_release_still_counts() {
    let mut seen = Seen::from(["c7a2bd4e4ad6da65c108ce1d".to_owned()]);
    assert_eq!(news(&format!("{TO_ME}OTTER\n{END}"), true, &mut seen), "");
}

/// As codex-claude-bridge's watcher reads the file: by exact spelling, and only the name after the arrow.
fn wakes_a_plain_watcher(text: &str, me: &str, other: &str) -> bool {
    let since_mine = text.rsplit(&format!("\n## {me} →")).next().unwrap();
    since_mine.split_once(&format!("\n## {other} → {me}")).is_some_and(|(_, rest)| rest.contains("\nWaiting on:"))
}

#[test]
fn a_post_wakes_a_plain_watcher_of_each_reader_in_any_spelling_and_order() {
    for (from, to, sender, readers) in [
        ("codex", "CLAUDE", "Codex", "Claude"),
        ("Codex", "bob,claude,Claude", "Codex", "Bob,Claude"),
        ("User", "Claude,Codex", "User", "Claude,Codex"),
        ("claude", "all", "Claude", "Codex"),
        ("BOB", "codex", "Bob", "Codex"),
    ] {
        let project = Project::new();
        project.append("## Bob → Eve — 14:00\nWaiting on: Eve\n");
        let time = "14:05".into();
        let ask = Some("a view".into());
        let to = to.split(',').map(name).collect();
        let post = Post { from: name(from), to, time, topic: "Cache".into(), body: "OTTER".into(), ask };
        let heading = project.file.post(&post, &Seen::new()).unwrap().heading;
        for reader in readers.split(',') {
            assert!(wakes_a_plain_watcher(&project.text(), reader, sender), "{reader}: {}", project.text());
            assert_eq!(project.unread(reader).len(), 1, "{reader}: {}", project.text());
        }
        let discussion = project.file.read().unwrap();
        assert_eq!((discussion.messages.len(), discussion.quoted(&heading)), (2, Some(1)));
        assert_eq!(discussion.unfinished(), None);
    }
}

#[test]
fn the_watch_command_in_the_rules_prints_what_is_new_once_it_is_sent() {
    let project = Project::new();
    let rules = project.text();
    let command = rules.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    // Where the command would pause and look again, it ends.
    let look = |me: &str| {
        let script = format!("sleep() {{ exit 4; }}; {}", command.replace("me=Codex", &format!("me={me}")));
        let mut shell = std::process::Command::new("sh");
        let output = shell.args(["-c", &script]).current_dir(project.file.path.parent().unwrap()).output().unwrap();
        assert!(output.stderr.is_empty(), "{output:?}");
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(look("Claude"), (4, String::new()));
    project.post("Codex", "Claude", "Answered.");
    project.post("Claude", "Codex", "OTTER");
    project.append("## Codex → Claude2 — 14:06 · Claude\nWaiting on: Claude2\n");
    let half = "## codex -> Bob, claude - 14:07\nBADGER\n";
    project.append(half);
    assert_eq!(look("Claude"), (4, String::new()));
    let rest = "**Waiting on:** Claude — two things:\n1. STOAT\n";
    project.append(rest);
    assert_eq!(look("Claude"), (0, format!("{half}{rest}")));
}
