use classad::{At, Attribute};

use super::changes::{Refusal, manage, may_set_factor};
use super::*;
use crate::test_accounts::{NOW, account_for, claimed, group, with_groups};
use engine::fairshare::Quota;

fn ad(lines: &[&str]) -> Ad {
    lines.iter().map(|line| Attribute::parse(line.as_bytes()).unwrap()).collect()
}

fn accountant() -> Accountant {
    let mut accountant = Accountant::new(with_groups(["p", "p.x", "q"].map(|name| group(name, Quota::Static(5.0)))));
    let slots: Vec<_> = claimed(2, "p.x.a@d").into_iter().chain(claimed(1, "p.b@d")).collect();
    account_for(&mut accountant, NOW, &slots);
    accountant
}

#[test]
fn the_collector_gets_known_submitters_once_and_then_groups_depth_first() {
    let ads = accounting_ads(&accountant(), "cm", ["p.x.a@d", "unknown@d", "p.x.a@d"]);
    let names: Vec<_> = ads.iter().map(|ad| ["Name", "AccountingGroup"].map(|name| ad.string(name).unwrap())).collect();
    assert_eq!(names, [["p.x.a@d", "p.x"], ["<none>", "<none>"], ["p", "<none>"], ["p.x", "p"], ["q", "<none>"]]);
    assert_eq!((ads[0].number("Priority"), ads[0].integer("Ceiling")), (Some(500.0), Some(-1)));
}

#[test]
fn rolling_up_adds_usage_up_the_tree() {
    for (roll_up, expected) in [(false, [0, 1, 0, 2, 1, 2]), (true, [3, 3, 0, 2, 1, 2])] {
        let table = ads::priority_table(&accountant(), roll_up);
        assert_eq!([1, 2, 3, 4, 5, 6].map(|n| table.integer(format!("ResourcesUsed{n}").as_str()).unwrap()), expected);
        assert_eq!(table.integer("NumSubmittors"), Some(6));
    }
}

#[test]
fn a_query_is_filtered_limited_and_projected() {
    let query = ad(&["Requirements = ResourcesUsed == 2", "LimitResults = 1", "Projection = \"name, Missing\""]);
    let found = ads::select(ads::of_all_records(&accountant()), &query, &At(NOW));
    assert_eq!(found.iter().map(|ad| (ad.len(), ad.string("Name"))).collect::<Vec<_>>(), [(1, Some("p.x".to_owned()))]);
}

#[test]
fn a_bad_lease_request_says_what_is_wrong_and_changes_nothing() {
    let mut accountant = accountant();
    let (who, set) = ("Submitter = \"new@d\"", "Action = \"SET\"");
    for (lines, expected) in [
        (&[set][..], "request is missing Submitter"),
        (&[who, "Action = \"extend\""], "unknown Action 'extend'"),
        (&[who, set, "Duration = 5"], "set action requires Floor"),
        (&[who, set, "Floor = real(\"NaN\")", "Duration = 5"], "floor must be non-negative"),
        (
            &["Submitter = \"a b\"", set, "Floor = 1", "Duration = 5"],
            "a submitter's name cannot be empty or hold white space",
        ),
    ] {
        assert_eq!(manage(&mut accountant, Lease::Floor, &ad(lines), NOW), Err(expected.to_owned()));
    }
    assert_eq!(accountant.records().count(), 6);
}

#[test]
fn a_map_delegates_factors_by_prefix() {
    struct Maps;
    impl Context for Maps {
        fn now(&self) -> i64 {
            NOW
        }

        fn user_map(&self, _: &str, input: &str) -> Option<String> {
            (input == "boss@d").then(|| "p.x., ,q.".to_owned())
        }
    }
    let verdict = |identity, name, maps: &[&str]| {
        let maps: Vec<String> = maps.iter().map(|&map| map.to_owned()).collect();
        may_set_factor(identity, name, &maps, &Maps).as_ref().map_or_else(Refusal::code, |()| 0)
    };
    let maps = ["OTHER", "PRIORITY_FACTOR_AUTHORIZATION"];
    assert_eq!(verdict(Some("boss@d"), "q.a@d", &maps), 0);
    assert_eq!(verdict(Some("boss@d"), "q.a@d", &[]), 1);
    assert_eq!(verdict(Some("boss@d"), "q.a@d", &maps[..1]), 2);
    assert_eq!(verdict(None, "q.a@d", &maps), 3);
    assert_eq!(verdict(Some("boss@d"), "p.a@d", &maps), 4);
    assert_eq!(verdict(Some("other@d"), "q.a@d", &maps), 4);
}
