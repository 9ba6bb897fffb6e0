//! Keeps callers, however many and however eager, from taking the cycle's cores.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep};

/// How many pieces of work may run or wait.
const PLACES: usize = 8;
/// The rest after a piece of work is this many times as long as the work.
const REST: u32 = 3;
/// Work that took longer has mostly waited, for a schedd say.
const LONGEST_REST: Duration = Duration::from_secs(10);

/// Runs one piece of work at a time, and rests after each.
pub struct Pace {
    places: Semaphore,
    turn: Arc<Mutex<()>>,
}

/// Why work has no result.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undone {
    /// All places are taken.
    #[error("the negotiator is busy with other requests")]
    Busy,
    /// It panicked, which has been logged.
    #[error("the work failed; the negotiator's log says why")]
    Failed,
}

impl Default for Pace {
    fn default() -> Self {
        Self { places: Semaphore::new(PLACES), turn: Arc::default() }
    }
}

impl Pace {
    /// Work that has begun is finished and followed by its rest, even if the caller leaves.
    pub async fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T, Undone> {
        let _place = self.places.try_acquire().map_err(|_| Undone::Busy)?;
        let turn = Arc::clone(&self.turn).lock_owned().await;
        let (done, result) = tokio::sync::oneshot::channel();
        tokio::spawn(async move {
            let start = Instant::now();
            let _ = done.send(work.await);
            sleep(LONGEST_REST.min(start.elapsed() * REST)).await;
            drop(turn);
        });
        result.await.map_err(|_| Undone::Failed)
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;
    use tokio::task::{JoinSet, yield_now};

    use super::*;

    #[tokio::test]
    async fn the_ninth_caller_is_turned_away_and_the_others_are_served() {
        let pace = Arc::new(Pace::default());
        let gate = Arc::new(Semaphore::new(0));
        let mut callers = JoinSet::new();
        for _ in 0..=PLACES {
            let pace = pace.clone();
            let gate = gate.clone();
            callers.spawn(async move { pace.run(async move { gate.acquire().await.is_ok() }).await });
        }
        assert_eq!(callers.join_next().await.unwrap().unwrap(), Err(Undone::Busy));
        gate.add_permits(1);
        assert_eq!(callers.join_all().await, [const { Ok(true) }; PLACES]);
    }

    #[tokio::test]
    async fn a_caller_that_leaves_shortens_neither_the_work_nor_the_rest() {
        let pace = Arc::new(Pace::default());
        let work = Duration::from_millis(20);
        let (began, has_begun) = oneshot::channel();
        let start = Instant::now();
        let first = pace.clone();
        let caller = tokio::spawn(async move {
            let slow = async move {
                began.send(()).unwrap();
                sleep(work).await;
            };
            first.run(slow).await
        });
        has_begun.await.unwrap();
        caller.abort();
        yield_now().await;
        assert!(pace.run(async move { start.elapsed() }).await.unwrap() >= work * (1 + REST));
    }
}
