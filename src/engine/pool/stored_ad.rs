//! Reading the ads that the negotiator stores for itself in the accountant's file.

use classad::Ad;

use super::attributes::{TIMELESS, text_of};

/// An ad that holds only constants, so that reading it needs no context.
pub(crate) trait StoredAd {
    fn stored_string(&self, name: &str) -> Option<String>;
    fn stored_integer(&self, name: &str) -> Option<i64>;
    fn stored_number(&self, name: &str) -> Option<f64>;
}

impl StoredAd for Ad {
    fn stored_string(&self, name: &str) -> Option<String> {
        text_of(&self.evaluate(name, None, &TIMELESS))
    }

    fn stored_integer(&self, name: &str) -> Option<i64> {
        self.evaluate(name, None, &TIMELESS).as_integer()
    }

    fn stored_number(&self, name: &str) -> Option<f64> {
        self.evaluate(name, None, &TIMELESS).as_number()
    }
}
