//! The reset that Codex names in words. A Business plan's limit has no window, so this is all that is known of it.

use jiff::civil::{DateTime, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

/// Codex gives a local time, with its date unless that is today's.
pub(crate) fn named_in(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let (_, written) = message.rsplit_once("ry again at ")?;
    let written =
        ["st,", "nd,", "rd,", "th,"].iter().fold(written.to_owned(), |text, ending| text.replace(ending, ","));
    let written = written.trim().trim_end_matches('.');
    let today = Time::strptime("%I:%M %p", written).map(|time| now.date().to_datetime(time));
    let local = today.or_else(|_| DateTime::strptime("%b %d, %Y %I:%M %p", written)).ok()?;
    // The seconds are left out.
    now.time_zone().to_timestamp(local).ok()?.checked_add(SignedDuration::from_mins(1)).ok()
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;

    #[test]
    fn a_time_is_read_in_the_users_zone() {
        let now: Timestamp = "2026-12-31T10:00:00Z".parse().unwrap();
        let now = now.to_zoned_datetime(TimeZone::fixed(offset(2)));
        for (ending, expected) in [
            ("ask your admin or try again at 1:08 PM.", Some("2026-12-31T11:09:00Z")),
            ("Try again at Jan 2nd, 2027 12:54 AM.", Some("2027-01-01T22:55:00Z")),
            ("Try again later.", None),
            ("Try again at dawn.", None),
        ] {
            assert_eq!(named_in(ending, &now).map(|reset| reset.to_string()).as_deref(), expected);
        }
    }
}
