//! Reading the ads that the negotiator stores for itself in the accountant's file.

use classad::{Ad, Attribute};
use serde::Serialize;
use serde::de::DeserializeOwned;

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

/// The one attribute of a note that holds a whole value, as JSON.
const JSON: &str = "Json";

/// A note for the accountant's file that holds `value`.
pub(crate) fn to_note(value: &impl Serialize) -> Ad {
    Ad::from_iter(serde_json::to_string(value).map(|json| Attribute::new(JSON, json)))
}

/// `None` if the note holds something else.
pub(crate) fn from_note<T: DeserializeOwned>(note: &Ad) -> Option<T> {
    serde_json::from_str(&note.stored_string(JSON)?).ok()
}
