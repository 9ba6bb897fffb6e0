//! Leaving a schedd that has stalled out of the cycles, while its link waits for it to answer again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::{mpsc, watch};

use super::channel::Subject;
use super::link::{CycleEnd, Order};
use sys::time;

/// A schedd that no cycle has asked for during this time has left the pool.
const LONGEST_UNWANTED: Duration = Duration::from_mins(10);

/// Fails each order at once, until the link is given up.
///
/// `to_ask` starts as the subject on which the schedd stalled. It becomes one of another submitter if there is any,
/// since the trouble may lie in that one's jobs.
pub(super) async fn refuse_orders(orders: &mut mpsc::Receiver<Order>, to_ask: &watch::Sender<Arc<Subject>>) {
    let stalled_on = to_ask.borrow().submitter.clone();
    let mut last_wanted = time::now();
    while let Some(order) = orders.recv().await {
        let subjects = match &order {
            Order::Prefetch(calls, _) => calls.iter().map(|call| &call.subject).collect(),
            Order::Fetch(subject, _) | Order::Answer(subject, _) | Order::EndTurn(subject) => vec![subject],
            Order::EndCycle(_) => Vec::new(),
        };
        for subject in subjects {
            subject.failed.store(true, Ordering::Relaxed);
            last_wanted = time::now();
            if subject.submitter != stalled_on {
                to_ask.send_replace(subject.clone());
            }
        }
        if let Order::EndCycle(reply) = order {
            let is_worth_keeping = time::since(last_wanted) < LONGEST_UNWANTED;
            let _ = reply.send(CycleEnd { is_worth_keeping, schedd_time: Duration::ZERO });
        }
    }
}
