//! The format of `Accountantnew.log`: one record a line, replayed from the top.

mod read;
#[cfg(test)]
#[path = "../../../../tests/unit/engine/fairshare/journal/tests.rs"]
mod tests;

use std::fmt::{Display, Write};

use classad::Attribute;
pub use read::{Damage, Journal, Loss};

const CREATE: &str = "101";
const DESTROY: &str = "102";
const SET: &str = "103";
const UNSET: &str = "104";
const BEGIN: &str = "105";
const COMMIT: &str = "106";
const HEADER: &str = "107";

/// A file's first line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    /// Rises at each compaction.
    pub sequence: u64,
    /// When the first version of the file was made.
    pub created_at: i64,
}

/// Builds journal text. Keys must hold no white space, and values no line break.
pub(super) struct Writer(String);

impl Writer {
    pub fn file(header: Header) -> Self {
        Self(format!("{HEADER} {} CreationTimestamp {}\n", header.sequence, header.created_at))
    }

    /// Stock needs the blank after the number, here and in [`Self::commit`].
    pub fn transaction() -> Self {
        Self(format!("{BEGIN} \n"))
    }

    pub fn create(&mut self, key: &str) {
        self.0.extend([CREATE, " ", key, " * *\n"]);
    }

    pub fn destroy(&mut self, key: &str) {
        self.0.extend([DESTROY, " ", key, "\n"]);
    }

    pub fn set(&mut self, key: &str, name: &str, value: impl Display) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.0, "{SET} {key} {name} {value}");
    }

    /// Writes an attribute back as it was read.
    pub fn copy(&mut self, key: &str, attribute: &Attribute) {
        self.set(key, attribute.name().as_str(), String::from_utf8_lossy(attribute.text()));
    }

    pub fn commit(self) -> String {
        self.0 + COMMIT + " \n"
    }

    pub fn into_text(self) -> String {
        self.0
    }
}
