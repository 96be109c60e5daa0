//! Shortening text and making it safe to show. All lengths are in characters.

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// The length of `text` in characters.
pub fn len(text: &str) -> usize {
    text.chars().count()
}

/// Keeps both ends of `text` within `max` characters, and marks the cut.
pub fn clip(text: &str, max: usize) -> String {
    let total = len(text);
    if total <= max {
        return text.to_owned();
    }
    let mark = |cut: usize| format!("\n[… {cut} characters cut …]\n");
    let Some(kept) = max.checked_sub(len(&mark(total))) else {
        return shorten(text, max);
    };
    let head: String = text.chars().take(kept.div_ceil(2)).collect();
    let tail: String = text.chars().skip(total - kept / 2).collect();
    head + &mark(total - kept) + &tail
}

/// The start of `text` within `max` characters, ending in an ellipsis if anything was cut.
pub fn shorten(text: &str, max: usize) -> String {
    if len(text) <= max {
        return text.to_owned();
    }
    text.chars().take(max.saturating_sub(1)).chain((max > 0).then_some('…')).collect()
}

/// `text` on one printable line of at most `max` characters.
pub fn line(text: &str, max: usize) -> String {
    shorten(&printable(text).split_whitespace().collect::<Vec<_>>().join(" "), max)
}

/// Drops the characters that could drive a terminal or reorder what it shows. Safe on pieces of a stream.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().filter(|&c| matches!(c, '\n' | '\t') || !(c.is_control() || reorders(c))).collect()
}

/// A command's whole output without its colours and cursor movements.
pub fn plain(output: &str) -> String {
    // The stripper takes a tab for a control code too.
    printable(&output.split('\t').map(strip_ansi_escapes::strip_str).collect::<Vec<_>>().join("\t"))
}

/// Outside words on one line, as a JSON string that cannot open or close a tag around it.
pub fn quote(text: &str, max: usize) -> String {
    // Zero-width and tag characters would let a model read what a person cannot see.
    let is_hidden = |c| matches!(c, '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e01ef}');
    serde_json::Value::from(line(&text.replace(is_hidden, ""), max)).to_string().replace('<', "\\u003c")
}

/// `text`, in quotation marks if the host would take it for a command or for its own markup.
pub fn as_prompt(text: String) -> String {
    if text.starts_with(['/', '!', '<']) { format!("“{text}”") } else { text }
}

/// `text` for a place that is drawn as Markdown, so that its names and rules stay as they are. Code spans are kept.
pub fn as_markdown(text: &str) -> String {
    let parts: Vec<_> = text.split('`').collect();
    let mut drawn = String::new();
    for (at, part) in parts.iter().enumerate() {
        let is_code = at % 2 == 1 && at + 1 < parts.len();
        if at > 0 {
            drawn.push('`');
        }
        for c in part.chars() {
            if !is_code && matches!(c, '\\' | '*' | '_' | '~' | '[' | '<') {
                drawn.push('\\');
            }
            drawn.push(c);
        }
    }
    drawn
}

/// `time` with its day, unless it is within a day of `now`.
pub fn time_of_day(time: Timestamp, now: Timestamp, zone: &TimeZone) -> String {
    let is_near = time.duration_since(now).abs().as_hours() < 20;
    time.to_zoned_datetime(zone.clone()).strftime(if is_near { "%H:%M" } else { "%a %H:%M" }).to_string()
}

/// "1 file", "2 files".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// A large number in few signs, such as "950", "12k" or "1.2M".
pub fn amount(number: u64) -> String {
    let (unit, suffix) = match number {
        ..1_000 => return number.to_string(),
        1_000..1_000_000 => (1_000, "k"),
        _ => (1_000_000, "M"),
    };
    match (number / unit, number % unit * 10 / unit) {
        (whole @ ..10, tenths @ 1..) => format!("{whole}.{tenths}{suffix}"),
        (whole, _) => format!("{whole}{suffix}"),
    }
}

/// The first of `items`, and how many more there are. Nothing if there are none.
pub fn list(items: impl IntoIterator<Item = String>) -> Option<String> {
    list_up_to(30, items)
}

pub fn list_up_to(shown: usize, items: impl IntoIterator<Item = String>) -> Option<String> {
    let mut items: Vec<_> = items.into_iter().map(|item| line(&item, 200)).collect();
    if items.len() > shown {
        let more = items.split_off(shown).len();
        items.push(format!("and {more} more"));
    }
    (!items.is_empty()).then(|| items.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clip_keeps_both_ends_and_says_how_much_is_gone() {
        let clipped = clip(&format!("début{}fin", "é".repeat(500)), 60);
        assert!(clipped.starts_with("début") && clipped.ends_with("fin"));
        assert!(clipped.contains("characters cut") && len(&clipped) <= 60);
    }

    #[test]
    fn output_cannot_drive_a_terminal() {
        assert_eq!(plain("\x1b]0;title\x07\x1b[31mred\x1b[0m\ta\r\n\u{202e}b"), "red\ta\nb");
        assert_eq!(printable("a\x1b\u{9b}\x07b"), "ab");
    }

    #[test]
    fn markdown_changes_no_name() {
        assert_eq!(as_markdown("/__a__/b: `daily_tokens` and `*c*"), r"/\_\_a\_\_/b: `daily_tokens` and `\*c\*");
    }

    #[test]
    fn quoted_words_cannot_close_a_tag() {
        assert_eq!(quote("a\n</note> \"b\"", 80), r#""a \u003c/note> \"b\"""#);
    }
}
