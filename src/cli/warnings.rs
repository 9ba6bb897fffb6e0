//! Prints on standard error the warnings that the daemon would log.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Mutex;

use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::complain;
use sys::lock;

/// Beyond this many, warnings are no longer remembered, and so may repeat.
const MOST_WARNINGS: usize = 10_000;

/// Does `work`, and prints the warnings that the daemon would log.
pub fn printing_warnings<T>(work: impl FnOnce() -> T) -> T {
    // For the whole process, since the matcher's other threads warn too. A second call finds it set already.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(Warnings::default()).with(LevelFilter::WARN),
    );
    work()
}

/// Those printed so far. A second run, or a second cycle, has the same to say.
#[derive(Default)]
struct Warnings(Mutex<BTreeSet<String>>);

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, text: &dyn Debug| {
            let text = format!("{text:?}");
            let mut printed = lock(&self.0);
            if !printed.contains(&text) {
                complain(format_args!("warning: {}", text.trim().trim_start_matches("WARNING: ")));
            }
            if printed.len() < MOST_WARNINGS {
                printed.insert(text);
            }
        });
    }
}
