//! What policies and pending matches remember, under keys of the accountant's file that stock ignores.

use std::collections::BTreeMap;

use classad::{Ad, Attribute, Value};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::{Accountant, InFile};
use crate::fairshare::journal::Writer;

/// What would end a key or a line, or read differently in stock's old and new string syntax.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'\\').add(b'%');

/// Ads of numbers and strings, by name.
pub type Notes = BTreeMap<String, Ad>;

impl Accountant {
    /// The notes of one kind. Its keys in the file are `<kind>.<name>`.
    pub fn notes(&self, kind: &str) -> Notes {
        self.stored_notes(kind).map(|(name, ad)| (decode(name), with_strings(ad, decode))).collect()
    }

    /// Replaces the notes of one kind. Only those that differ are written.
    pub(crate) fn replace_notes(&mut self, kind: &str, notes: Notes) {
        let names = self.stored_notes(kind).map(|(name, _)| decode(name));
        let outdated: Vec<String> = names.filter(|name| !notes.contains_key(name)).collect();
        for name in outdated {
            self.remove_note(kind, &name);
        }
        for (name, note) in &notes {
            self.set_note(kind, name, note);
        }
    }

    /// Adds or replaces a note. It is written only if it differs.
    pub(crate) fn set_note(&mut self, kind: &str, name: &str, note: &Ad) {
        let key = key(kind, name);
        let note = with_strings(note, encode);
        let in_file = match self.foreign.get(&key) {
            Some(old) if are_equal(old, &note) => return,
            Some(_) => InFile::Outdated,
            None => InFile::Absent,
        };
        self.unsaved_notes.entry(key.clone()).or_insert(in_file);
        self.foreign.insert(key, note);
    }

    pub(crate) fn remove_note(&mut self, kind: &str, name: &str) {
        let key = key(kind, name);
        if self.foreign.remove(&key).is_some() {
            self.unsaved_notes.entry(key).or_insert(InFile::Outdated);
        }
    }

    /// One transaction of the notes that have changed since the last save, if any has.
    pub fn take_changed_notes(&mut self) -> Option<String> {
        if self.unsaved_notes.is_empty() {
            return None;
        }
        let mut writer = Writer::transaction();
        self.write_changed_notes(&mut writer);
        Some(writer.commit())
    }

    fn stored_notes(&self, kind: &str) -> impl Iterator<Item = (&str, &Ad)> {
        let prefix = format!("{kind}.");
        self.foreign.range(prefix.clone()..).map_while(move |(key, ad)| Some((key.strip_prefix(&prefix)?, ad)))
    }

    pub(super) fn write_changed_notes(&mut self, writer: &mut Writer) {
        for (key, in_file) in std::mem::take(&mut self.unsaved_notes) {
            if in_file == InFile::Outdated {
                writer.destroy(&key);
            }
            if let Some(ad) = self.foreign.get(&key) {
                writer.create(&key);
                for attribute in ad.iter() {
                    writer.copy(&key, attribute);
                }
            }
        }
    }
}

fn key(kind: &str, name: &str) -> String {
    format!("{kind}.{}", encode(name))
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, UNSAFE).to_string()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

fn with_strings(ad: &Ad, change: fn(&str) -> String) -> Ad {
    let changed = |attribute: &Attribute| match attribute.expr().as_literal().and_then(Value::as_str) {
        Some(text) => Attribute::new(attribute.name(), change(text)),
        None => attribute.clone(),
    };
    ad.iter().map(changed).collect()
}

fn are_equal(a: &Ad, b: &Ad) -> bool {
    a.len() == b.len() && a.iter().all(|each| b.get(each.name()).is_some_and(|other| other.text() == each.text()))
}
