//! The times that ads give the model, such as `QDate` and `SimulatedRunTime`.

use std::sync::Mutex;

use classad::{Ad, Context};
use sys::lock;

/// Times from ads are held within this, so that sums of them cannot overflow.
const LONGEST: f64 = 1e12;

/// An attribute that is a time or a number of seconds.
pub fn seconds(ad: &Ad, name: &str, target: Option<&Ad>, context: &dyn Context) -> Option<i64> {
    let number = ad.evaluate(name, target, context).as_number().filter(|number| !number.is_nan())?;
    Some(number.clamp(-LONGEST, LONGEST) as i64)
}

/// Whose time is drawn. A position is that of an ad among those of its kind.
pub enum Seed {
    /// One of the jobs that an ad stands for.
    Job { position: usize, index: i64 },
    /// All the jobs that an ad stands for.
    Batch { position: usize },
    /// The machine of a slot.
    Machine { position: usize },
}

/// A context whose `random()` depends on a seed alone, so that a job runs equally long whatever is set.
pub struct Seeded {
    now: i64,
    random: Mutex<fastrand::Rng>,
}

impl Seeded {
    pub fn new(now: i64, seed: Seed) -> Self {
        let first_draw = |position: usize| fastrand::Rng::with_seed(position as u64).u64(..);
        let seed = match seed {
            Seed::Job { position, index } => first_draw(position) ^ index as u64,
            Seed::Batch { position } => first_draw(position) ^ u64::MAX,
            Seed::Machine { position } => first_draw(position) ^ (u64::MAX - 1),
        };
        Self { now, random: Mutex::new(fastrand::Rng::with_seed(seed).fork()) }
    }
}

impl Context for Seeded {
    fn now(&self) -> i64 {
        self.now
    }

    fn random(&self) -> f64 {
        lock(&self.random).f64()
    }
}
