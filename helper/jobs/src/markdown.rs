//! Reads a list of tasks as people write one.
//!
//! That is seldom valid Markdown: a box has no bullet, details are indented too little, or the whole list too much. So
//! this goes by lines and their indentation.

use std::sync::LazyLock;

use regex::Regex;

use crate::{Error, MAX_TASKS};

const BULLET: &str = r"(?:[-*+•◦▪‣●·–—]|\(?\d{1,3}[.)])";
const BOX: &str = r"(?:\[\s*(?<mark>[xX✓✔~-]?)\s*\]|(?<sign>[☐☑☒✅]))";
const TAB: usize = 4;

#[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
static ITEM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"^(?:{BULLET}?\s*{BOX}(?:\s+|$)|{BULLET}(?:\s+|$)|(?:[-•]|\d{{1,3}}[.)])(?<word>\p{{L}}))"))
        .unwrap()
});
#[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
static NO_TASK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\A---\n(?:\w[\w -]*:.*\n(?:[ \t]+.*\n)*)+---\n|(?ms:^[ \t]*<!--.*?-->)").unwrap());

#[derive(Debug, Default, PartialEq)]
pub struct List {
    pub tasks: Vec<String>,
    pub ticked: usize,
    /// The lines that are no heading, and belong to no item.
    pub stray: Vec<String>,
}

struct Item<'a> {
    text: &'a str,
    is_ticked: bool,
}

/// The item that is being read.
struct Open {
    indent: usize,
    lines: Vec<(usize, String)>,
    is_ticked: bool,
}

#[derive(Default)]
struct Reader {
    list: List,
    open: Option<Open>,
    /// The indentation of a detail that is ticked. What stands under it is left out too.
    ticked_detail: Option<usize>,
    is_in_fence: bool,
    is_after_gap: bool,
}

pub fn read(text: &str) -> Result<List, Error> {
    let refuse = |why: &str| Err(Error::Refused(why.to_owned()));
    if text.contains(['\u{fffd}', '\0']) {
        return refuse("it is not UTF-8 text. Save it as that");
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{200b}', '\u{feff}'], "");
    let mut reader = Reader::default();
    for line in NO_TASK.replace_all(&text, "").lines() {
        reader.add(line);
    }
    reader.close();
    let list = reader.list;
    if list.tasks.len() > MAX_TASKS {
        return refuse(&format!("it has {} tasks, and a list has at most {MAX_TASKS}. Split it", list.tasks.len()));
    }
    if list.tasks.is_empty() && list.ticked == 0 {
        return refuse("it holds no list. Start each task with a bullet, a number or a checkbox");
    }
    Ok(list)
}

impl Reader {
    fn add(&mut self, line: &str) {
        let text = line.trim();
        let indent = line.chars().take_while(|c| c.is_whitespace()).map(|c| if c == '\t' { TAB } else { 1 }).sum();
        let is_fence = text.starts_with("```") || text.starts_with("~~~");
        self.is_in_fence ^= is_fence;
        let is_code = is_fence || self.is_in_fence;
        let is_after_gap = std::mem::replace(&mut self.is_after_gap, text.is_empty());
        // One space more is a slip.
        let is_nested = self.open.as_ref().is_some_and(|open| indent > open.indent + 1);
        let item = item(text).filter(|_| !is_code && !is_rule(text));
        if !is_code && !is_nested && (is_heading(text) || is_rule(text)) {
            self.close();
        } else if let Some(item) = item.as_ref().filter(|_| !is_nested) {
            self.close();
            self.open = Some(Open { indent, lines: vec![(0, item.text.to_owned())], is_ticked: item.is_ticked });
        } else if self.open.is_some() && (is_code || is_nested || text.is_empty() || !is_after_gap) {
            self.add_detail(indent, text, item.is_some_and(|item| item.is_ticked));
        } else if !text.is_empty() {
            self.close();
            self.list.stray.push(text.to_owned());
        }
    }

    fn add_detail(&mut self, indent: usize, text: &str, is_ticked: bool) {
        self.ticked_detail = self.ticked_detail.filter(|ticked| indent > *ticked || text.is_empty());
        if is_ticked && self.ticked_detail.is_none() {
            self.ticked_detail = Some(indent);
        }
        if let Some(open) = self.open.as_mut().filter(|_| self.ticked_detail.is_none()) {
            open.lines.push((indent, text.to_owned()));
        }
    }

    fn close(&mut self) {
        self.ticked_detail = None;
        let Some(Open { lines, is_ticked, .. }) = self.open.take() else { return };
        let details = lines.iter().skip(1).filter(|(_, text)| !text.is_empty());
        let margin = details.map(|(indent, _)| *indent).min().unwrap_or(0);
        let shifted = |(indent, text): &(usize, String)| " ".repeat(indent.saturating_sub(margin)) + text;
        let lines: Vec<_> = lines.iter().map(shifted).collect();
        let task = lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n").trim().to_owned();
        if is_ticked {
            self.list.ticked += 1;
        } else if !task.is_empty() {
            self.list.tasks.push(task);
        }
    }
}

fn item(line: &str) -> Option<Item<'_>> {
    let marker = ITEM.captures(line)?;
    let text = &line[marker.name("word").map_or(marker.get(0)?.end(), |word| word.start())..];
    let has_tick = marker.name("mark").is_some_and(|mark| !mark.is_empty());
    let has_sign = marker.name("sign").is_some_and(|sign| sign.as_str() != "☐");
    let is_struck = text.starts_with("~~") && text.ends_with("~~");
    Some(Item { text, is_ticked: has_tick || has_sign || is_struck })
}

fn is_heading(line: &str) -> bool {
    line.starts_with('#') && !line.trim_start_matches('#').starts_with(|c: char| c.is_ascii_digit())
}

fn is_rule(line: &str) -> bool {
    line.len() >= 3 && line.chars().all(|c| matches!(c, '-' | '*' | '_' | '=' | ' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_a_list_gives_the_same_tasks() {
        for text in [
            "- Port it\n  Keep the API\n- Test it\n",
            "# Tonight\r\n\r\n1. Port it\r\n   Keep the API\r\n\r\n2) Test it",
            "Tonight\n=======\n* [ ] Port it  \n\tKeep the API\n* [x] Old\n  with details\n* [] Test it\n\n---\n",
            "---\ntags:\n  - night\n---\n[ ] Port it\nKeep the API\n[X] Old\n-[ ] Test it\n<!--\n- Later\n-->\n",
            "\u{feff}    •\u{a0}Port it\r        Keep the API\r    •Test it\r    • ~~Old~~\r    •\r",
            "## A\n☐ Port it\n  Keep the API\n  - [x] Old\n    more\n## B\n☑ Old\n -Test it\n",
        ] {
            assert_eq!(read(text).unwrap().tasks, ["Port it\nKeep the API", "Test it"], "{text:?}");
        }
    }

    #[test]
    fn details_stay_with_their_task_and_other_text_is_named() {
        let text = "Be brief.\n\n1. Fix\n  - this\n    - [ ] and that\n```\n- no task\n# no title\n```\n2. [x](link) -5\n\n**Bye**";
        let list = read(text).unwrap();
        assert_eq!(list.tasks, ["Fix\n  - this\n    - [ ] and that\n```\n- no task\n# no title\n```", "[x](link) -5"]);
        assert_eq!(list.stray, ["Be brief.", "**Bye**"]);
    }

    #[test]
    fn what_is_no_list_is_refused_with_its_cause() {
        for (text, cause) in [("Port it\n", "holds no list"), ("- caf\u{fffd}", "UTF-8"), (&"- a\n".repeat(101), "101")]
        {
            assert!(read(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
