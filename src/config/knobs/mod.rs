//! Which knobs are honoured, and the warnings about those that are not.

pub(super) mod defaults;
mod own;
mod table;
#[cfg(test)]
#[path = "../../../tests/unit/config/knobs/tests.rs"]
pub(super) mod tests;

use super::language::value;
use super::{Config, ConfigError};

/// What becomes of a knob.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    /// It does what it does in stock, or what the manual says.
    Honoured,
    /// There is nothing here for it to steer, for the given reason. No warning is due.
    WithoutEffect(&'static str),
    /// It would change what stock does.
    Unsupported {
        /// The value that asks for nothing.
        harmless: &'static str,
        /// What happens whatever its value.
        instead: &'static str,
    },
}

/// Logs what loading had to say, and a warning for each knob that the site sets and that only stock would obey.
pub fn warn_about_unsupported(config: &Config) {
    for warning in config.warnings().iter().chain(&unsupported(config)) {
        tracing::warn!("WARNING: {warning}");
    }
}

/// The knobs that the site sets and that only stock would obey.
pub fn unsupported(config: &Config) -> Vec<ConfigError> {
    let warning = |knob: &String| {
        let (harmless, instead) = knobs().find_map(|(pattern, support)| match support {
            Support::Unsupported { harmless, instead } if matches(pattern, knob) => Some((harmless, instead)),
            _ => None,
        })?;
        let boolean = |text: &str| value::boolean(text, config.release().elvis());
        let is_harmless = |text: String| boolean(harmless).is_some_and(|usual| boolean(&text) == Some(usual));
        let is_asked_for = !config.string(knob).is_ok_and(|text| text.is_none_or(is_harmless));
        is_asked_for.then(|| config.invalid(knob, format!("not supported; {instead}")))
    };
    config.names().iter().filter(|knob| config.is_set(knob)).filter_map(warning).collect()
}

/// Every knob that concerns a negotiator. In a name, `<...>` stands for any text.
pub fn knobs() -> impl Iterator<Item = (&'static str, Support)> {
    let stocks = table::KNOBS.iter().flat_map(|(names, support)| names.split_whitespace().map(|name| (name, *support)));
    stocks.chain(own::OWN_KNOBS.iter().map(|(name, _)| (*name, Support::Honoured)))
}

/// Whether `knob` has the text of `pattern` before its first `<` and after its last `>`, and something between.
pub fn matches(pattern: &str, knob: &str) -> bool {
    let pattern = pattern.to_ascii_uppercase();
    let knob = knob.to_ascii_uppercase();
    match (pattern.split_once('<'), pattern.rsplit_once('>')) {
        (Some((start, _)), Some((_, end))) => {
            knob.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)).is_some_and(|middle| !middle.is_empty())
        }
        _ => pattern == knob,
    }
}
