//! Reading timed reservations, and when they are in force.

use super::*;

const CLASS: &str = "NEGOTIATOR_RESERVATIONS = class\nRESERVATION_class_JOBS = Owner == \"teacher\"\n\
    RESERVATION_class_SEATS = 4\nRESERVATION_class_START = 2027-01-15T12:00:00Z\nRESERVATION_class_DURATION = 2h\n";

fn class_with(lines: &str) -> Result<TimedReservation, String> {
    let settings =
        read(&Config::from_text(&format!("{CLASS}{lines}\n")).unwrap()).map_err(|error| error.to_string())?;
    Ok(settings.unwrap().reservations.remove(0))
}

/// The first periods from a time on, in UTC.
fn periods(start: &str, duration: &str, from: &str, how_many: usize) -> Vec<String> {
    let lines = format!("RESERVATION_class_START = {start}\nRESERVATION_class_DURATION = {duration}");
    let schedule = class_with(&lines).unwrap().schedule;
    let first = schedule.period_at(from.parse::<Timestamp>().unwrap().as_second());
    let shown = |time, form| Timestamp::from_second(time).unwrap().strftime(form).to_string();
    let all = std::iter::successors(first, |period| schedule.period_at(period.end)).take(how_many);
    all.map(|period| format!("{}-{}", shown(period.start, "%m-%d %H:%M"), shown(period.end, "%H:%M"))).collect()
}

#[test]
fn one_time_may_be_written_in_several_ways() {
    let ways = [
        "2027-01-15T12:00:00Z",
        "2027-01-15 13:00+01:00",
        "2027-01-15 13:00 Europe/Berlin",
        "2027-01-15T06:00[America/Chicago]",
        "2027-01-15 12:00:00 utc",
        "2027-01-15 6:00 America/Chicago",
        "2027-01-15 13:00 +0100",
        "1800014400",
    ];
    for start in ways {
        assert_eq!(periods(start, "5400", "2027-01-01T00:00Z", 2), ["01-15 12:00-13:30"], "{start}");
    }
}

#[test]
fn a_weekly_time_follows_the_clocks_of_its_zone() {
    let spring = periods("Tue 14:00 Europe/Berlin", "2h", "2027-03-23T14:59Z", 2);
    assert_eq!(spring, ["03-23 13:00-15:00", "03-30 12:00-14:00"]);
    let autumn = periods("every Friday, Mon 9:00 America/Chicago", "1h", "2027-11-02T00:00Z", 2);
    assert_eq!(autumn, ["11-05 14:00-15:00", "11-08 15:00-16:00"]);
    let over_the_weekend = periods("sat-mon 23:30 UTC", "1h", "2027-01-13T00:00Z", 4);
    assert_eq!(over_the_weekend, ["01-16 23:30-00:30", "01-17 23:30-00:30", "01-18 23:30-00:30", "01-23 23:30-00:30"]);
}

#[test]
fn a_time_that_the_clocks_skip_or_repeat_counts_once() {
    let skipped = periods("Sun 02:30 Europe/Berlin", "10m", "2027-03-27T00:00Z", 2);
    assert_eq!(skipped, ["03-28 01:30-01:40", "04-04 00:30-00:40"]);
    let repeated = periods("Sun 02:30 Europe/Berlin", "10m", "2027-10-30T00:00Z", 2);
    assert_eq!(repeated, ["10-31 00:30-00:40", "11-07 01:30-01:40"]);
    let short_day = periods("Mon-Sun 12:00 Europe/Berlin", "1d", "2027-03-27T12:00Z", 2);
    assert_eq!(short_day, ["03-27 11:00-10:00", "03-28 10:00-10:00"]);
}

#[test]
fn a_seat_always_has_a_core() {
    let amounts = |lines: &str| {
        let seats = class_with(lines).unwrap().seats.unwrap();
        seats.each.iter().map(|each| format!("{}={}", each.name, each.amount)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(amounts(""), "Cpus=1");
    assert_eq!(amounts("RESERVATION_class_SEAT = [ GPUs = 2 ]"), "Cpus=1 GPUs=2");
    assert_eq!(amounts("RESERVATION_CLASS_SEAT = [ Cpus = 2 * 2; GPUs = 0 ]"), "Cpus=4");
}

#[test]
fn a_bad_reservation_is_an_error_with_its_line() {
    let cases = [
        ("START = 2027-01-15 12:00", "line 6: RESERVATION_class_START = 2027-01-15 12:00: the time needs a zone"),
        ("START = Tue 14:00", "the time needs a zone"),
        ("START = Tue 14:00 Mars/Olympus", "knows no time zone Mars/Olympus"),
        ("START = Tue 25:00 UTC", "25:00 is not a time of day"),
        ("START = Tu 14:00 UTC", "\"Tu\" is no day of the week"),
        ("START = 2027-02-30T12:00:00Z", "expected a time such as"),
        ("START = tomorrow", "expected a time such as"),
        ("START =", "line 1: NEGOTIATOR_RESERVATIONS = class: RESERVATION_class_START must be set"),
        ("DURATION = -2h", "line 6: RESERVATION_class_DURATION = -2h: it must be from 1s"),
        ("DURATION = long", "expected a number and a unit"),
        ("DURATION = 25h\nRESERVATION_class_START = Sun,Mon 9:00 UTC", "it would last beyond its next start"),
        ("SEATS = 0", "must be at least 1"),
        ("SEATS =", "RESERVATION_class_SEATS must be set"),
        ("SEAT = 4", "expected amounts in brackets"),
        ("SEAT = [ Cpus = -1 ]", "Cpus must be a number"),
        ("SEAT = [ Memory = \"8G\" ]", "Memory must be a number"),
        ("SEAT = [ RequestCpus = 4 ]", "write cpus for RequestCpus"),
        ("SEAT = []", "a seat must hold something"),
        ("JOBS = Owner ==", "not an expression"),
        ("JOBS = TARGET.Owner == \"teacher\"", "write Owner without TARGET"),
        ("JOBS = \"teacher\"", "without quotes"),
        ("JOBS =", "RESERVATION_class_JOBS must be set, or for a maintenance window RESERVATION_class_SLOTS"),
    ];
    for (line, words) in cases {
        let error = class_with(&format!("RESERVATION_class_{line}")).unwrap_err();
        assert!(error.starts_with("<text>, line ") && error.contains(words), "{error}");
    }
    assert!(class_with("NEGOTIATOR_RESERVATIONS = a/b").unwrap_err().contains("not a name"));
}
