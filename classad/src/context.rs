//! What an evaluation may ask of the world outside its ads.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::eval::MAX_STEPS;
use crate::{Ad, Name, Value};

/// The steps that an evaluation takes without asking [`Context::allows`]. An ordinary one takes a few hundred.
pub const FREE_STEPS: usize = 10_000;

/// The clock, user maps and extra functions of the program that evaluates.
pub trait Context: Sync {
    /// Seconds since the epoch, for `time()` and `CurrentTime`.
    fn now(&self) -> i64;

    /// A number from 0 up to, but not including, 1, for `random`.
    fn random(&self) -> f64 {
        fastrand::f64()
    }

    /// What the named map makes of `input`, for `userMap`. See [`UserMap`](crate::UserMap).
    ///
    /// Names of maps ignore case, and `name.method` asks for the lines of `name` that start with `method`.
    fn user_map(&self, _map: &str, _input: &str) -> Option<String> {
        None
    }

    /// A user's home directory, for `userHome`. By default it comes from the password database.
    fn user_home(&self, user: &str) -> Option<String> {
        let entry = nix::unistd::User::from_name(user).ok()??;
        Some(entry.dir.to_string_lossy().into_owned())
    }

    /// Calls a function that is not built in. `None` means that there is no such function; for wrong arguments
    /// give `Some(Value::Error)`.
    fn call(&self, _function: &Name, _args: &[Value]) -> Option<Value> {
        None
    }

    /// Whether [`call`](Self::call) knows a function. Flattening turns a call to any other into `error`.
    fn provides(&self, function: &Name) -> bool {
        self.call(function, &[]).is_some()
    }

    /// Lets a program bound the work of many evaluations together. An evaluation asks with 0 as it starts, and with
    /// the steps that it has taken each time they pass [`FREE_STEPS`]. If it is refused, its result is `error`.
    fn allows(&self, _steps: usize) -> bool {
        true
    }

    /// The most steps that one evaluation may take. The default is HTCondor's ten million, and more has no effect.
    ///
    /// An evaluation asks with 0 as it starts. If it uses those steps up it asks once more, with the length in bytes of
    /// its two ads and of its own constants. So the limit can grow with the lists that were written out.
    fn max_steps(&self, _text_bytes: usize) -> usize {
        MAX_STEPS
    }

    /// Whether operators count towards the 400 levels that an evaluation may go down, as they do from HTCondor 25.13
    /// on. Before that only references did, so a chain such as `a != "x" && a != "y" && …` could have any length.
    fn counts_operators_as_depth(&self) -> bool {
        true
    }

    /// Hears that an evaluation is `error` for want of steps, most of which were taken in the expressions of `ad`.
    fn note_out_of_steps(&self, _ad: &Ad) {}
}

/// A context whose clock stands at the given second since the epoch.
#[derive(Clone, Copy, Debug)]
pub struct At(pub i64);

impl Context for At {
    fn now(&self) -> i64 {
        self.0
    }
}

/// A context that reads the system's clock.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock;

impl Context for SystemClock {
    fn now(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs() as i64)
    }
}
