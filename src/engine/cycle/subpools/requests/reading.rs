//! Having the schedds fill the lists, and working out where each request may fit.

use std::time::Duration;

use classad::{Attribute, Name};

use super::list::RequestList;
use super::preferences::Preferences;
use crate::cycle::state::CycleState;
use crate::cycle::{Clock, Queue, Schedds, inject};
use crate::matching::{Environment, Prospects, UNKNOWABLE};

/// How often a schedd is asked for other autoclusters than those that it has offered.
const MOST_FURTHER_QUESTIONS: usize = 2;

/// Replaces the requests in these lists.
///
/// A schedd may offer only a submitter's first jobs. If those are all for the CPUs, the jobs for the GPUs would wait
/// behind them while GPUs are free, so it is then asked for other jobs too.
pub(super) fn read<'a>(
    mut lists: Vec<&mut RequestList<'a>>,
    state: &mut CycleState<'_>,
    schedds: &mut dyn Schedds,
    clock: &dyn Clock,
) {
    let limits = state.settings.time_limits;
    let new_deadline = || {
        let deadline: Duration = limits.cycle.min(clock.elapsed() + limits.turn);
        move || clock.elapsed() < deadline
    };
    schedds.prefetch(&lists.iter().map(|list| list.queue.clone()).collect::<Vec<_>>());
    for list in &mut lists {
        list.read(schedds, &new_deadline());
    }
    find_prospects(&mut lists, state, schedds);

    lists.retain(|list| list.may_have_more);
    for _ in 0..MOST_FURTHER_QUESTIONS {
        if !lists.is_empty() {
            let with_free_slots = state.matcher.subpools_with_free_slots();
            lists.retain(|list| list.may_hide_jobs_for(&with_free_slots));
        }
        if lists.is_empty() {
            return;
        }
        let rests: Vec<Queue<'a>> = lists.iter().map(|list| list.rest_of_queue()).collect();
        schedds.prefetch(&rests);
        let mut rests = rests.iter();
        lists.retain_mut(|list| rests.next().is_some_and(|rest| list.read_more(rest, schedds, &new_deadline())));
        find_prospects(&mut lists, state, schedds);
    }
}

fn find_prospects(lists: &mut [&mut RequestList<'_>], state: &mut CycleState<'_>, schedds: &mut dyn Schedds) {
    for held in lists.iter().flat_map(|list| &list.requests) {
        state.widening.note_request(&held.request);
    }
    if state.widening.is_due() {
        state.widening.widen(&mut state.matcher, schedds, state.pool, state.settings);
    }
    state.apply_policy_actions();
    let unknown: Vec<Attribute> =
        inject::FOR_REQUESTS.iter().map(|name| Attribute::new(*name, UNKNOWABLE.clone())).collect();
    for list in lists {
        for held in &list.requests {
            list.autoclusters[held.autocluster].preferences.get_or_insert_with(|| {
                let cx = &Environment::new(state.now, &state.settings.expressions, None).for_attempt();
                let mut ad = held.request.ad.clone();
                let is_unknown = |name: &Name| unknown.iter().any(|each| each.name() == name);
                let reads_unknown = ad.iter().flat_map(Attribute::references).any(|each| is_unknown(&each.name));
                ad.extend(unknown.iter().cloned());
                let requester = list.queue.submitter.into();
                // Folding would take what is unknown for an error. But without it, `error || true` is not true.
                let mut prepared = match reads_unknown {
                    true => state.matcher.prepare_unfolded(requester, ad, cx),
                    false => state.matcher.prepare(requester, ad, cx),
                };
                prepared.unfold_random();
                let mut prospects = state.matcher.prospects(&prepared, cx);
                // Evaluations that were cut off prove nothing, so such a request is tried everywhere.
                if cx.is_out_of_steps() {
                    prospects = Prospects::default();
                }
                if cx.is_out_of_steps() || reads_unknown || state.settings.policies.need_every_attempt() {
                    prospects.add_others(state.pool.subpools.len());
                }
                Preferences::new(prospects)
            });
        }
    }
}
