//! Lets a test read what was logged.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use tracing::field::Field;
use tracing::{Dispatch, Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

struct Recorder(Arc<Mutex<Vec<String>>>);

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if *event.metadata().level() == Level::WARN {
            event.record(&mut |_: &Field, text: &dyn Debug| self.0.lock().unwrap().push(format!("{text:?}")));
        }
    }
}

/// The warnings that `act` logs on this thread.
pub fn warnings(act: impl FnOnce()) -> Vec<String> {
    // While there is just one subscriber, a test on another thread can switch a log line off for all of them.
    let _second = Dispatch::new(tracing_subscriber::registry());
    let said = Arc::new(Mutex::new(Vec::new()));
    tracing::subscriber::with_default(tracing_subscriber::registry().with(Recorder(said.clone())), act);
    said.lock().unwrap().clone()
}
