//! Shows long work on standard error, if that is a terminal.

use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

/// What is on show, so that a warning can be printed above it.
static SHOWN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A line that is cleared when this is dropped. Drop it before printing results.
pub struct Progress(ProgressBar);

impl Progress {
    /// For work of unknown length.
    pub fn spinner(message: impl Into<String>) -> Self {
        Self::show(ProgressBar::new_spinner(), "{spinner} {msg} ({elapsed})", message.into())
    }

    /// For work of `total` steps.
    pub fn bar(message: impl Into<String>, total: u64) -> Self {
        Self::show(ProgressBar::new(total), "{msg} {wide_bar} {percent}% ({eta} left)", message.into())
    }

    fn show(bar: ProgressBar, template: &str, message: String) -> Self {
        let bar = SHOWN.add(bar);
        bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.set_message(message);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self(bar)
    }

    /// Says what is being done now.
    pub fn say(&self, message: impl Into<String>) {
        self.0.set_message(message.into());
    }

    /// Says how many steps are done.
    pub fn reach(&self, done: u64) {
        self.0.set_position(done);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        SHOWN.remove(&self.0);
    }
}

/// Takes any progress off the terminal while `print` runs.
pub fn suspended(print: impl FnOnce()) {
    SHOWN.suspend(print);
}
