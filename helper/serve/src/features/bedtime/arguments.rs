//! What follows `/nightshift bedtime`.

use anyhow::{Context, anyhow, ensure};
use handoff::text::{len, line};
use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;

/// The host's limit for a goal.
const MAX_TASK: usize = 4_000;
const OPTION: &str = "--until";

#[derive(Debug, PartialEq)]
pub(super) enum Wish<'a> {
    Open { until: Option<Timestamp>, task: Option<&'a str>, file: Option<&'a str> },
    End,
}

impl<'a> Wish<'a> {
    /// `--until` may stand before the task or after it.
    pub(super) fn read(typed: &'a str, now: Timestamp, zone: &TimeZone) -> anyhow::Result<Self> {
        let mut task = typed.trim();
        if task.eq_ignore_ascii_case("off") {
            return Ok(Self::End);
        }
        let mut until = None;
        let mut file = None;
        loop {
            if let Some(rest) = after_option("until", task) {
                let (time, rest) = split_time(rest);
                until = Some(next_time(time, now, zone)?);
                task = rest;
            } else if let Some(rest) = after_option("tasks", task) {
                let (name, rest) = split_file(rest);
                ensure!(!name.is_empty(), "Nothing was done. Name the file with the list: --tasks TODO.md");
                file = Some(name);
                task = rest;
            } else {
                break;
            }
        }
        if let Some((before, time)) = option_at_end(task).filter(|_| until.is_none()) {
            until = Some(next_time(time, now, zone)?);
            task = before;
        }
        let first = task.split_whitespace().next().unwrap_or_default();
        ensure!(
            !first.starts_with("--") && !first.starts_with('—'),
            "Nothing was done, since `bedtime` does not take `{}`. Its options are {OPTION} 07:00 and --tasks FILE.",
            line(first, 40)
        );
        ensure!(len(task) <= MAX_TASK, "A task has at most {MAX_TASK} characters. Put it in a file, and name that.");
        Ok(Self::Open { until, task: Some(task).filter(|task| !task.is_empty()), file })
    }
}

/// Phones and chat programs turn two hyphens into a dash.
fn after_option<'a>(option: &str, text: &'a str) -> Option<&'a str> {
    let name = text.strip_prefix("--").or(text.strip_prefix('—'))?;
    let (word, rest) = name.split_at_checked(option.len())?;
    let is_whole = rest.is_empty() || rest.starts_with([' ', '=']);
    (word.eq_ignore_ascii_case(option) && is_whole).then(|| rest.trim_start_matches([' ', '=']))
}

fn option_at_end(text: &str) -> Option<(&str, &str)> {
    let (at, _) = text.rmatch_indices(' ').take(3).find(|(at, _)| after_option("until", &text[at + 1..]).is_some())?;
    let (time, rest) = split_time(after_option("until", &text[at + 1..])?);
    (rest.is_empty() && time.starts_with(|c: char| c.is_ascii_digit())).then(|| (text[..at].trim_end(), time))
}

/// The name at the start of `text`, which may be in quotation marks, and what follows it.
fn split_file(text: &str) -> (&str, &str) {
    let text = text.strip_prefix('@').unwrap_or(text);
    let quoted = text.strip_prefix(['"', '\'', '“']).and_then(|inside| inside.split_once(['"', '\'', '”']));
    let (name, rest) = quoted.or_else(|| text.split_once(char::is_whitespace)).unwrap_or((text, ""));
    (name, rest.trim_start())
}

/// The time at the start of `text`, which may be two words as in "7 am", and what follows it.
fn split_time(text: &str) -> (&str, &str) {
    let end_of_word = |from: usize| text[from..].find(char::is_whitespace).map_or(text.len(), |at| from + at);
    let mut end = end_of_word(0);
    let next = text.len() - text[end..].trim_start().len();
    if ["am", "pm"].iter().any(|half| text[next..end_of_word(next)].eq_ignore_ascii_case(half)) {
        end = end_of_word(next);
    }
    (&text[..end], text[end..].trim_start())
}

fn next_time(typed: &str, now: Timestamp, zone: &TimeZone) -> anyhow::Result<Timestamp> {
    let plain = typed.to_lowercase().replace(' ', "").replace('.', ":");
    let forms = ["%H:%M", "%H:%M:%S", "%H", "%I:%M%p", "%I%p"];
    let time = forms.iter().find_map(|form| Time::strptime(form, &plain).ok());
    let time = time.with_context(|| {
        format!("Nothing was done, since `{}` is no time of day. Give one such as {OPTION} 07:00.", line(typed, 40))
    })?;
    let today = now.to_zoned_datetime(zone.clone()).date();
    for day in [today, today.tomorrow()?] {
        let then = zone.to_timestamp(day.to_datetime(time))?;
        if then > now {
            return Ok(then);
        }
    }
    Err(anyhow!("Nothing was done, since that time does not come within a day."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(typed: &str) -> anyhow::Result<Wish<'_>> {
        Wish::read(typed, Timestamp::from_second(22 * 3_600).unwrap(), &TimeZone::UTC)
    }

    #[test]
    fn the_time_is_read_as_people_type_it_and_the_task_stays_as_it_is() {
        let task = Some("Fix  git log\n--until in 7 am cases");
        for (typed, hour, task) in [
            ("--until 07:00", Some(31), None),
            ("—Until=7am Fix  git log\n--until in 7 am cases", Some(31), task),
            ("Fix  git log\n--until in 7 am cases --until 11 PM", Some(23), task),
            ("--until 7.00 Port it", Some(31), Some("Port it")),
            ("--until 22 Port it", Some(46), Some("Port it")),
            ("Document git log --until", None, Some("Document git log --until")),
            ("", None, None),
        ] {
            let until = hour.map(|hour| Timestamp::from_second(hour * 3_600).unwrap());
            assert_eq!(read(typed).unwrap(), Wish::Open { until, task, file: None }, "{typed}");
        }
        let until = Timestamp::from_second(31 * 3_600).ok();
        for typed in ["--tasks 'my list.md' --until 7", "--until 7am —tasks=@\"my list.md\""] {
            assert_eq!(read(typed).unwrap(), Wish::Open { until, task: None, file: Some("my list.md") }, "{typed}");
        }
        assert_eq!(read(" OFF ").unwrap(), Wish::End);
    }

    #[test]
    fn a_mistake_is_named() {
        for (typed, expected) in [
            ("--until", "no time of day"),
            ("--until 25:00 Port it", "`25:00` is no time"),
            ("--untill 7", "does not take `--untill`"),
            (&"x".repeat(MAX_TASK + 1), "at most 4000"),
        ] {
            assert!(read(typed).unwrap_err().to_string().contains(expected), "{typed}");
        }
    }
}
