//! Timed reservations: too many seats, seats that anybody can take, and lines that do nothing.

use classad::{Ad, BinaryOp, Expr, Name, Node};

use crate::config::timed::{LIST, knob};
use crate::tools::check::Severity::{Note, Warning};
use crate::tools::check::words::{amount, some_of};
use crate::tools::check::{Finding, Site};
use engine::policies::{Overbooking, TimedReservation};
use engine::pool::passes;
use engine::words::{count, date};

/// What a schedd sets from the submitter's credentials, whatever the submit file says.
const FROM_CREDENTIALS: &str = "Owner User OsUser AuthTokenSubject AuthTokenIssuer AuthTokenGroups AuthTokenId \
    AuthTokenScopes x509UserProxySubject x509UserProxyEmail x509UserProxyVOName x509UserProxyFirstFQAN x509UserProxyFQAN";
/// The schedds' lists of further attributes that users cannot change.
const GUARDING_KNOBS: [&str; 3] = ["IMMUTABLE_JOB_ATTRS", "PROTECTED_JOB_ATTRS", "SECURE_JOB_ATTRS"];

pub fn findings(site: &Site) -> Vec<Finding> {
    let Some(timed) = &site.settings.cycle.policies.timed else { return Vec::new() };
    let overbookings = site.overbookings();
    let mut findings = Vec::new();
    for reservation in &timed.reservations {
        let overbooking = overbookings.iter().find(|each| each.reservation == reservation.name);
        findings.extend(overbooking.map(|overbooking| overbooked(site, reservation, overbooking)));
        findings.extend(over(site, reservation).or_else(|| open_to_all(site, reservation)));
    }
    findings
}

fn overbooked(site: &Site, reservation: &TimedReservation, overbooking: &Overbooking) -> Finding {
    let name = &reservation.name;
    let slots = knob(name, "SLOTS");
    let Some(seats) = &reservation.seats else {
        return Finding {
            severity: Warning,
            rule: "no-slot-passes",
            at: site.at(&slots),
            problem: format!("No slot satisfies {slots}."),
            consequence: "No machine is emptied.".into(),
            remedy: "Try the expression with `condor_status -constraint`.".into(),
        };
    };
    let each: Vec<String> = seats.each.iter().map(|each| format!("{} = {}", each.name, amount(each.amount))).collect();
    let wanted = format!("{} of [ {} ]", count(seats.count, "seat"), each.join("; "));
    let room = amount(overbooking.room);
    let (problem, remedy) = match some_of(&overbooking.rivals) {
        Some(rivals) => (
            format!("At {}, {rivals} leaves room for {room}.", date(overbooking.time)),
            "Ask for fewer seats, or move one of the reservations.".into(),
        ),
        None if reservation.slots.is_some() => (
            format!("The slots that satisfy {slots} have room for {room}."),
            format!("Ask for fewer or smaller seats, or widen {slots}."),
        ),
        None => (format!("The whole pool has room for {room}."), "Ask for fewer or smaller seats.".into()),
    };
    Finding {
        severity: Warning,
        rule: "overbooked",
        at: site.at(&knob(name, "SEATS")),
        problem: format!("The reservation {name} is overbooked: it asks for {wanted}. {problem}"),
        consequence: "Its jobs get only the seats that there is room for.".into(),
        remedy,
    }
}

fn over(site: &Site, reservation: &TimedReservation) -> Option<Finding> {
    let name = &reservation.name;
    reservation.schedule.period_at(site.image.time).is_none().then(|| Finding {
        severity: Note,
        rule: "reservation-over",
        at: site.at(&knob(name, "START")),
        problem: format!("The reservation {name} is over."),
        consequence: "It keeps nothing.".into(),
        remedy: format!("Correct its start, or remove it from {LIST}."),
    })
}

fn open_to_all(site: &Site, reservation: &TimedReservation) -> Option<Finding> {
    let jobs = &reservation.seats.as_ref()?.jobs;
    let mut guarded: Vec<Name> = FROM_CREDENTIALS.split_whitespace().map(Name::new).collect();
    guarded
        .extend(GUARDING_KNOBS.iter().flat_map(|knob| site.config.list(knob)).flatten().map(|name| Name::new(&name)));
    if keeps_strangers_out(site, jobs, &guarded) {
        return None;
    }
    let knob = knob(&reservation.name, "JOBS");
    let settable = jobs.references().into_iter().map(|reference| reference.name).filter(|name| !guarded.contains(name));
    let by_setting = some_of(settable).map_or_else(String::new, |names| format!(" by setting {names} in a job"));
    Some(Finding {
        severity: Warning,
        rule: "anyone-takes-seats",
        at: site.at(&knob),
        problem: format!("Any user can satisfy {knob}{by_setting}."),
        consequence: "Such a job takes a seat, whatever its owner's share or quota.".into(),
        remedy: "Also test Owner or User, or have the schedds set the attribute and list it in PROTECTED_JOB_ATTRS."
            .into(),
    })
}

/// Whether a user whom the expression does not name cannot make it true, by setting any but the `guarded` attributes.
fn keeps_strangers_out(site: &Site, expr: &Expr, guarded: &[Name]) -> bool {
    let holds = |part: &Expr| keeps_strangers_out(site, part, guarded);
    let of_choice = |condition, then, otherwise| (holds(condition) || holds(then)) && holds(otherwise);
    match expr.node() {
        Node::Parentheses(inner) => holds(inner),
        Node::Binary(BinaryOp::And, left, right) => holds(left) || holds(right),
        Node::Binary(BinaryOp::Or, left, right) => holds(left) && holds(right),
        Node::Conditional(condition, then, otherwise) => of_choice(condition, then, otherwise),
        Node::Call(function, [condition, then, otherwise]) if *function == Name::new("ifThenElse") => {
            of_choice(condition, then, otherwise)
        }
        _ => {
            let mut stranger = Ad::new();
            for name in ["Owner", "OsUser"] {
                stranger.set(name, "a-stranger");
            }
            let domain = site.config.string("UID_DOMAIN").ok().flatten().unwrap_or_default();
            stranger.set("User", format!("a-stranger@{domain}"));
            !expr.computes_names()
                && expr.references().iter().all(|reference| guarded.contains(&reference.name))
                && !passes(&stranger, Some(expr), &site.context())
        }
    }
}
