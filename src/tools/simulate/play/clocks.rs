//! Whether the time can decide if a job and a slot match.

use std::collections::BTreeSet;

use classad::{Ad, Attribute, Name, Node};

use crate::tools::model::schedd::Schedds;
use crate::tools::model::schedd::autocluster::project;
use crate::tools::model::startd::Startds;

/// Whether the `Requirements` of a slot or a job read the clock, in their own ad or through the other one.
pub(super) fn requirements_read_clock(startds: &Startds, schedds: &Schedds) -> bool {
    let slots = startds.slots().iter().map(|slot| slot.ad());
    let jobs = schedds.batches().iter().filter(|batch| !batch.job.is_running).map(|batch| &batch.job.ad);
    let ads: Vec<&Ad> = slots.chain(jobs).collect();
    let mut names = BTreeSet::from([Name::new("Requirements")]);
    loop {
        let known: Vec<Name> = names.iter().cloned().collect();
        for ad in &ads {
            for attribute in project(ad, &known).iter() {
                if reads_clock(attribute) {
                    return true;
                }
                names.extend(attribute.references().iter().map(|reference| reference.name.clone()));
            }
        }
        if names.len() == known.len() {
            return names.contains(&Name::new("CurrentTime"));
        }
    }
}

/// `eval` may hide a call of the others.
fn reads_clock(attribute: &Attribute) -> bool {
    let is_timely = |function: &Name| {
        ["time", "formatTime", "splitTime", "absTime", "eval"]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(function.as_str()))
    };
    !attribute.is_constant()
        && attribute.expr().walk().any(|part| matches!(part.node(), Node::Call(function, _) if is_timely(function)))
}
