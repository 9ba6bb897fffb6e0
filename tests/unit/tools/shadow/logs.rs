use super::*;

const STARTED: &str = "12/25/26 16:31:12 ---------- Started Negotiation Cycle ----------";
const FINISHED: &str = "1798216272 (pid:7) ---------- Finished Negotiation Cycle ----------";

fn matched(job: &str, victim: &str, slot: &str) -> String {
    format!("12/25/26 16:31:12       Matched {job} ann@pool <192.0.2.1:1?a&b> preempting {victim} <192.0.2.2:1> {slot}")
}

fn success(slot: &str) -> String {
    format!("12/25/26 16:31:12       Successfully matched with {slot}")
}

fn feed(cycles: &mut Cycles, main: &[&str], matches: &[&str]) {
    let lines = main.iter().filter_map(|line| Line::parse(line)).collect();
    cycles.take(lines, matches.iter().filter_map(|line| parse_match(line)).collect());
}

#[test]
fn matches_go_to_their_own_cycle_whatever_else_is_in_the_match_log() {
    let mut cycles = Cycles::default();
    feed(&mut cycles, &[], &[&matched("9.0", "none", "s1")]);
    feed(&mut cycles, &[], &[]);
    let main = [STARTED, "T Public ads include 2 submitter, 7 startd", &success("s1"), FINISHED, STARTED];
    let victim = "bob@pool (AccountingGroup=a.bob@pool)";
    let matches =
        [matched("8.0", "none", "foreign"), matched("1.0", "none", "s1"), matched("2.5", victim, "s 2 (offline)")];
    feed(&mut cycles, &main, &matches.each_ref().map(String::as_str));
    feed(&mut cycles, &[&success("s 2 (offline)"), "T   Error: Ignoring submitter for this cycle", FINISHED], &[]);
    let made = |job, preempts, slot: &str| {
        let submitter = "ann@pool".into();
        let schedd_address = "<192.0.2.1:1?a&b>".into();
        vec![StockMatch { job, submitter, schedd_address, preempts, slot: slot.into() }]
    };
    let first = StockCycle {
        matches: made(JobId { cluster: 1, proc: 0 }, false, "s1"),
        slots: Some(7),
        ..StockCycle::default()
    };
    let second = StockCycle {
        matches: made(JobId { cluster: 2, proc: 5 }, true, "s 2"),
        was_cut_short: true,
        ..StockCycle::default()
    };
    assert_eq!(cycles.finished, [first, second]);
}

#[test]
fn missing_lines_are_noticed_and_an_aborted_cycle_is_none() {
    let mut cycles = Cycles::default();
    feed(&mut cycles, &[FINISHED, STARTED, &success("s1"), FINISHED, STARTED, "T Aborting negotiation cycle"], &[]);
    assert_eq!(cycles.finished.iter().map(|cycle| cycle.has_gaps).collect::<Vec<_>>(), [true, true]);
    assert_eq!(cycles.current, None);
}
