//! Stock's figures against ours, from log lines as stock writes them.

use super::*;
use crate::tools::shadow::FigureClass::{self, Unverified, Verified};
use crate::tools::shadow::FigureKind::{self, *};
use crate::tools::shadow::figures::{Doubts, StockAccounts};
use crate::tools::shadow::logged_shares::SharesLine;
use crate::tools::shadow::{Figure, Report, Summary};

const DIFFERS: FigureClass = FigureClass::Disagreement;
const GROUPS: &str = "GROUP_NAMES = a b\nGROUP_QUOTA_DYNAMIC_a = 0.5\nGROUP_QUOTA_DYNAMIC_b = 0.25";
const NESTED: &str = "GROUP_NAMES = a a.x a.y\nGROUP_QUOTA_a = 3\nGROUP_QUOTA_a.x = 3\nGROUP_QUOTA_a.y = 3";

/// Of four slots, `a` holds none and wants 9, and `b` holds 1 and wants 9.
const TWO_GROUPS: &str = "group quotas: assigning group quotas from 4 available weighted slots
<none>                      1        0        N        Y        N        0        0        0       0
a                           2      0.5        N        N        N        0        9        1       0
b                           1     0.25        N        N        N        1        9        1       0
group quotas: allocation round 1
group quotas: entering RR iteration n= 2
Group a - BEGIN NEGOTIATION with a quota limit of 2
match a.ann
Group b - BEGIN NEGOTIATION with a quota limit of 1
Group <none> - skipping, zero slots allocated
Round 1 totals: allocated= 3  usage= 3";

/// Two subgroups whose quotas are each all of their parent's.
const SIBLINGS: &str = "group quotas: assigning group quotas from 4 available weighted slots
<none>                      1        0        N        Y        N        0        0        0       0
a                           3        3        Y        N        N        0        0        0       0
a.x                         3        3        Y        N        N        0        2        1       0
a.y                         3        3        Y        N        N        0        1        1       0
group quotas: allocation round 1
group quotas: entering RR iteration n= 3
Group a.x - BEGIN NEGOTIATION with a quota limit of 3
match a.x.ann
Group a.y - BEGIN NEGOTIATION with a quota limit of 1
match a.y.bob
Round 1 totals: allocated= 3  usage= 3";

const TWO_USERS: &str = "Phase 4.1:  Negotiating with schedds ...
  Negotiating with ann@pool at <192.0.2.1:9618>
  Negotiating with bob@pool at <192.0.2.1:9618>";

struct Case {
    config: String,
    log: String,
    looks: [PoolImage; 2],
    accounts: Option<StockAccounts>,
    earlier: Option<StockAccounts>,
}

impl Case {
    fn new(config: &str, log: &str, ads: &[&str]) -> Self {
        let pool = look(&[""; 4], &[]);
        Self {
            config: config.into(),
            log: log.into(),
            looks: [pool.clone(), pool],
            accounts: accounts(ads),
            earlier: None,
        }
    }

    fn figures(&self) -> Vec<Figure> {
        let mut cycle = StockCycle::default();
        for line in self.log.lines() {
            match line.strip_prefix("match ") {
                Some(user) => cycle.matches.extend(stock(&[&format!("{user} 1 a")]).matches),
                None => {
                    let line = SharesLine::parse(&format!("12/25/26 16:31:12 (pid:7) {line}")).unwrap();
                    cycle.shares.take(line, cycle.matches.len());
                }
            }
        }
        let config = Config::from_text(&format!("{}\n", self.config)).unwrap();
        let evidence = Evidence {
            before: &self.looks[0],
            after: &self.looks[1],
            stock: &cycle,
            accounts: &accounts::load(Ok(Vec::new()), &config, NOW).unwrap(),
            has_later_priorities: false,
            stock_accounts: self.accounts.as_ref(),
            earlier_accounts: self.earlier.as_ref(),
        };
        compare(&config, &evidence).unwrap().figures
    }

    fn classes(&self, kind: FigureKind) -> Vec<FigureClass> {
        self.figures().iter().filter(|figure| figure.kind == kind).map(|figure| figure.class).collect()
    }

    fn disagreements(&self) -> Vec<String> {
        let found = self.figures().into_iter().filter(|figure| figure.class == DIFFERS);
        found.map(|figure| format!("{:?} {}: {}", figure.kind, figure.name, figure.reason)).collect()
    }

    /// The class of the one figure of this kind, in three such cycles.
    fn in_a_row(&self, kind: FigureKind) -> [FigureClass; 3] {
        let mut doubts = Doubts::default();
        [(); 3].map(|()| {
            let mut figures = self.figures();
            doubts.settle(&mut figures);
            figures.iter().find(|figure| figure.kind == kind).unwrap().class
        })
    }
}

fn accounts(ads: &[&str]) -> Option<StockAccounts> {
    (!ads.is_empty()).then(|| StockAccounts::new(&ads.iter().map(|lines| ad(lines)).collect::<Vec<_>>()))
}

fn two_groups(more: &str) -> Case {
    Case::new(&format!("{GROUPS}\n{more}"), TWO_GROUPS, &[r#"Name = "a"; WeightedResourcesUsed = 2"#])
}

#[test]
fn quotas_and_limits_are_verified_on_stocks_inputs_whatever_our_looks_show() {
    let case = Case { looks: [look(&[""], &[ANN]), look(&["", ""], &[])], ..two_groups("") };
    assert_eq!([case.classes(GroupQuota), case.classes(GroupLimit)], [[Verified; 3]; 2]);
    assert_eq!(case.classes(GroupOrder), [Verified]);
}

#[test]
fn each_knob_of_the_groups_that_differs_is_a_disagreement() {
    for (knob, first) in [
        ("GROUP_QUOTA_DYNAMIC_a = 0.05", "GroupQuota <none>: of a pool of weight 4"),
        ("GROUP_ACCEPT_SURPLUS_b = true", "GroupQuota b: GROUP_ACCEPT_SURPLUS is false for stock and true for us"),
        ("GROUP_AUTOREGROUP_a = true", "GroupQuota a: GROUP_AUTOREGROUP is false for stock and true for us"),
        ("GROUP_NAMES = a", "GroupQuota b: we have no such group"),
        ("GROUP_NAMES =", "GroupQuota a: we have no such group"),
        ("GROUP_NAMES = a b c\nGROUP_QUOTA_c = 1", "GroupQuota c: stock has no such group"),
        ("GROUP_SORT_EXPR = GroupQuota", "GroupOrder : our GROUP_SORT_EXPR puts b before a"),
        ("GROUP_QUOTA_ROUND_ROBIN_RATE = 1", "GroupLimit a: in allocation round 1"),
        ("NEGOTIATOR_CONSIDER_PREEMPTION = false", "GroupLimit b: in round 1 it negotiates for stock, and is skipped"),
    ] {
        let found = two_groups(knob).disagreements();
        assert!(found.first().is_some_and(|found| found.starts_with(first)), "{knob}: {found:?}");
    }
    assert_eq!(Case::new(GROUPS, "", &[]).classes(GroupQuota), [DIFFERS; 2]);
}

#[test]
fn a_round_that_only_we_would_begin_is_a_disagreement() {
    let short =
        |config: &str| Case { accounts: accounts(&[r#"Name = "a"; WeightedResourcesUsed = 1"#]), ..two_groups(config) };
    assert_eq!(short("").disagreements(), ["GroupLimit : only we would begin allocation round 2"]);
    assert_eq!(short("GROUP_QUOTA_MAX_ALLOCATION_ROUNDS = 1").disagreements(), [""; 0]);
}

#[test]
fn a_limit_that_depends_on_a_siblings_matches_is_verified_only_if_their_cost_is_known() {
    let ads = [r#"Name = "a.x"; WeightedResourcesUsed = 2"#, r#"Name = "a.y"; WeightedResourcesUsed = 1"#];
    assert_eq!(Case::new(NESTED, SIBLINGS, &ads).classes(GroupLimit), [Verified; 2]);
    assert_eq!(Case::new(NESTED, SIBLINGS, &[]).classes(GroupLimit), [Verified, Unverified]);
    let lax = format!("{NESTED}\nNEGOTIATOR_STRICT_ENFORCE_QUOTA = false");
    assert_eq!(Case::new(&lax, SIBLINGS, &ads).classes(GroupLimit), [Verified, DIFFERS]);
}

#[test]
fn what_cannot_be_followed_is_not_verified() {
    assert_eq!(two_groups("NEGOTIATOR_EXACT_SHARES = true").classes(GroupLimit), [Unverified; 3]);
    let without_table = Case { log: TWO_GROUPS.lines().next().unwrap().into(), ..two_groups("") };
    assert_eq!(without_table.classes(GroupQuota), [Unverified]);
    assert_eq!(Case::new("", TWO_USERS, &[]).classes(UserShare), [Unverified; 2]);
    assert_eq!(Case::new("", TWO_USERS, &[]).classes(PoolWeight), [Unverified]);
}

#[test]
fn another_pool_weight_is_a_disagreement_if_it_lasts_and_no_slots_explain_it() {
    assert_eq!(two_groups("").in_a_row(PoolWeight), [Verified; 3]);
    let fewer = two_groups(r#"NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT = Name != "a""#);
    assert_eq!(fewer.in_a_row(PoolWeight), [Unverified, Unverified, DIFFERS]);
    let growing = Case { looks: [look(&[""; 3], &[]), look(&[""; 5], &[])], ..two_groups("") };
    assert_eq!(growing.in_a_row(PoolWeight), [Unverified; 3]);
}

#[test]
fn shares_are_verified_among_all_who_had_one() {
    let ad = |name: &str, priority: i32, share: f64| {
        format!(
            r#"Name = "{name}@pool"; Priority = {priority}; SubmitterShare = {share}; SubmitterLimit = 4 * {share}"#
        )
    };
    let case =
        |ann: f64| Case::new("", TWO_USERS, &[&ad("ann", 500, ann), &ad("bob", 1000, 0.25), &ad("cy", 1000, 0.25)]);
    assert_eq!((case(0.5).classes(UserShare), case(0.5).classes(PoolWeight)), (vec![Verified; 2], vec![Verified]));
    assert_eq!(case(0.4).classes(UserShare), [Unverified, Verified]);
    assert_eq!(case(0.9).in_a_row(UserShare), [Unverified, Unverified, DIFFERS]);
}

#[test]
fn a_priority_is_aged_from_the_cycle_before_with_or_without_last_update() {
    for time in ["LastUpdate", "LastUsageTime"] {
        let ad = |at: i64, priority: i32, used: i32| {
            let figures = format!("{time} = {at}; Priority = {priority}; WeightedAccumulatedUsage = {used}");
            format!(r#"Name = "ann@pool"; PriorityFactor = 10; {figures}"#)
        };
        let case = |config: &str| Case {
            earlier: accounts(&[&ad(NOW - 60, 20, 0)]),
            ..Case::new(config, "", &[&ad(NOW, 50, 8 * 60)])
        };
        assert_eq!(case("PRIORITY_HALFLIFE = 60").in_a_row(UserPriority), [Verified; 3]);
        assert_eq!(case("").in_a_row(UserPriority), [Unverified, Unverified, DIFFERS]);
        assert_eq!(Case { earlier: None, ..case("") }.in_a_row(UserPriority), [Unverified; 3]);
    }
}

#[test]
fn a_run_that_verified_nothing_says_so() {
    let after = |report: Report| {
        let mut summary = Summary::default();
        summary.add(&report);
        summary.has_verified_nothing()
    };
    let cycle = |case: Case| Report::Cycle(Comparison { figures: case.figures(), ..Comparison::default() });
    assert!(after(Report::Skipped { reason: String::new() }) && after(cycle(Case::new("", TWO_USERS, &[]))));
    assert!(!after(cycle(two_groups(""))));
}
