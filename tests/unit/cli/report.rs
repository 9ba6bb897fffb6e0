use super::*;
use crate::daemon::history::Gap;
use crate::daemon::history::report::{AccountReport, Seconds, SubpoolUsage, Usage, Waiting};

fn hours(hours: u64) -> Seconds {
    Seconds { core_seconds: hours * 3600, gpu_seconds: 0, weight_seconds: hours * 3600 }
}

fn printed(report: &Report) -> String {
    let mut out = Vec::new();
    text::print(report, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn column(report: &Report, heading: &str) -> Vec<String> {
    let table = csv::table(report).unwrap();
    let mut reader = ::csv::Reader::from_reader(&table[..]);
    let column = reader.headers().unwrap().iter().position(|each| each == heading).unwrap();
    reader.records().map(|row| row.unwrap()[column].to_owned()).collect()
}

#[test]
fn names_stay_text_in_a_spreadsheet_and_a_terminal() {
    let names = ["=1+1@x", "+a", "-a", "@a", "\t=a", " =a", "007", "a;=b", "a,\"b\"@x", "007@x", "<none>", "é\x1b[2J"];
    let users = names.map(|name| AccountReport { name: name.into(), ..AccountReport::default() }).into();
    let report = Report { pool: Usage { users, ..Usage::default() }, ..Report::default() };
    let changed = ["'=1+1@x", "'+a", "'-a", "'@a", "'\u{fffd}=a", "' =a", "'007", "a;'=b"];
    assert_eq!(column(&report, "name")[2..10], changed);
    assert_eq!(column(&report, "name")[10..13], names[8..11]);
    assert!(!printed(&report).contains(['\x1b', '\t']));
}

#[test]
fn a_group_under_its_quota_is_told_why() {
    let waited = |cause: &str, job_seconds| Waiting { cause: cause.into(), words: format!("<{cause}>"), job_seconds };
    let sentence = |used, short| {
        let group = AccountReport {
            name: "art".into(),
            usage: hours(used),
            entitlement: hours(100),
            demand: hours(used + short),
            shortfall: hours(short),
            waiting: vec![waited("group_quota", 9), waited("busy", 5)],
            ..AccountReport::default()
        };
        let report = Report { pool: Usage { groups: vec![group], ..Usage::default() }, ..Report::default() };
        printed(&report)
            .lines()
            .find_map(|line| Some(line.split_once("of its quota of 100 weight-hours. ")?.1.to_owned()))
    };
    assert_eq!([sentence(99, 1), sentence(0, 0)], [None, None]);
    assert_eq!(sentence(40, 0).unwrap(), "It had no jobs for the rest.");
    assert_eq!(sentence(40, 60).unwrap(), "It had jobs for 60 more, which waited mostly because <busy>.");
    assert!(sentence(40, 10).unwrap().ends_with("because <busy>. It had none for the rest."));
}

#[test]
fn gaps_and_subpools_have_their_own_rows() {
    let usage = Usage { capacity: hours(8), used: hours(2), ..Usage::default() };
    let subpools = ["cpu", "gpu"].map(|name| SubpoolUsage { name: name.into(), usage: usage.clone() }).into();
    let gaps = vec![Gap { start: 600, end: 1200 }];
    let report = Report { until: 3600, recorded_seconds: 3000, gaps, subpools, ..Report::default() };
    assert_eq!(column(&report, "subpool"), ["", "", "cpu", "cpu", "gpu", "gpu", ""]);
    assert_eq!([&column(&report, "kind")[6], &column(&report, "until")[6]], ["gap", "1200"]);
    let text = printed(&report);
    assert!(
        text.contains("1 gap of 10 minutes in all") && text.contains("00:10:00 UTC to 1970-01-01 00:20:00"),
        "{text}"
    );
    assert!(text.contains("Subpool gpu ran jobs for 2 of 8 core-hours (25%)."), "{text}");
}
