//! The clocks that a cycle reads, and its waits for peers. A test can put simulated time in their place.

#[cfg(feature = "simulated-time")]
#[path = "../../tests/support/simulated_time.rs"]
pub mod simulated;

use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

/// The clock that never steps.
pub fn now() -> Instant {
    #[cfg(feature = "simulated-time")]
    if simulated::is_running() {
        return simulated::now();
    }
    Instant::now()
}

/// The time that has passed since `earlier`.
pub fn since(earlier: Instant) -> Duration {
    now().saturating_duration_since(earlier)
}

/// The time in Unix seconds.
pub fn unix_time() -> i64 {
    #[cfg(feature = "simulated-time")]
    if simulated::is_running() {
        return simulated::unix_time();
    }
    jiff::Timestamp::now().as_second()
}

/// `None` unless `work` ends within `limit`.
pub fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
    // An `async fn` would hold `work` twice, and nested time-outs would double that until the stack overflows.
    let work = Box::pin(work);
    async move {
        #[cfg(feature = "simulated-time")]
        if simulated::is_running() {
            return simulated::timeout(limit, work).await;
        }
        tokio::time::timeout(limit, work).await.ok()
    }
}

/// Does `work` on a thread that is not one of `runtime`'s.
pub fn block_on<T>(runtime: &Handle, work: impl Future<Output = T>) -> T {
    #[cfg(feature = "simulated-time")]
    if simulated::is_running() {
        return simulated::block_on(work);
    }
    runtime.block_on(work)
}

/// Blocks until a task has room for `order`. `None` if the task has ended.
pub fn send<T>(task: &mpsc::Sender<T>, order: T) -> Option<()> {
    #[cfg(feature = "simulated-time")]
    if simulated::is_running() {
        return simulated::block_on(task.send(order)).ok();
    }
    task.blocking_send(order).ok()
}

/// Blocks until a task replies. `None` if it never will.
pub fn receive<T>(reply: oneshot::Receiver<T>) -> Option<T> {
    #[cfg(feature = "simulated-time")]
    if simulated::is_running() {
        return simulated::block_on(reply).ok();
    }
    reply.blocking_recv().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_out_does_not_multiply_the_size_of_its_work() {
        assert!(size_of_val(&timeout(Duration::ZERO, std::future::ready([0u8; 10_000]))) < 15_000);
    }
}
