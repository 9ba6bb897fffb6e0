use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::super::time::parse;
use super::*;

#[test]
fn times_are_read_as_people_type_them() {
    // It is 09:00 there.
    let now = Timestamp::from_second(START)
        .unwrap()
        .to_zoned_datetime(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap());
    for (texts, ago) in [
        ("now|NOW |1800000000|1800000000.7|@1800000000|2027-01-15T09:00|2027-01-15 09:00:00|9:00|today 9:00", 0),
        ("2027-01-15T08:00:00Z|2027-01-15 08:00:00 UTC|2027-01-15 03:00:00-05:00|2027-01-15 03:00:00 -0500", 0),
        ("2027-01-15 9:00|2027-01-15 2:00 America/Chicago|8:00 UTC|today 8:00 utc|9:00 +01:00", 0),
        ("8h ago|8h|8 hours ago|480m|-8h|8H AGO|7.5h ago", 8 * HOUR),
        ("30d|30 days ago|4w 2d ago", 30 * DAY),
        ("1 month ago", 31 * DAY),
        ("22:30|yesterday 22:30|2027-01-14 22:30", 10 * HOUR + 1800),
        ("2027-01-15|today", 9 * HOUR),
    ] {
        for text in texts.split('|') {
            let half = if text.starts_with("7.5") { 1800 } else { 0 };
            assert_eq!(parse(text, &now), Some(START - ago + half), "{text}");
        }
    }
    for text in ["", "ago", "last night", "2027-13-01", "25:00", "-5", "1e30", "nan", "99999999999 days ago"] {
        assert_eq!(parse(text, &now), None, "{text}");
    }
    assert!(parse_time("soon").unwrap_err().starts_with(r#""soon" is not a time: give Unix seconds"#));
}
