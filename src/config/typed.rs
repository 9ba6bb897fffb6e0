//! Knobs read as numbers, booleans, lists and expressions.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::{Bound, RangeBounds};

use classad::Expr;
use jiff::{SignedDuration, Span, SpanRelativeTo};

use super::language::value;
use super::{Config, ConfigError};

const LONGEST_DAYS: i64 = 366;

/// Such as `90m` or `1d12h`, in seconds.
pub fn parse_duration(text: &str) -> Result<u32, String> {
    let span: Option<Span> = text.trim().to_ascii_lowercase().parse().ok();
    let duration: Option<SignedDuration> =
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    let seconds = duration.ok_or("expected a number and a unit, such as 45s, 90m, 12h or 7d")?.as_secs();
    let allowed = u32::try_from(seconds).ok().filter(|_| (1..=LONGEST_DAYS * 86_400).contains(&seconds));
    allowed.ok_or(format!("it must be from 1s to {LONGEST_DAYS}d"))
}

impl Config {
    /// A whole number, or an expression that gives one. It must lie in `range` and fit in 32 bits.
    ///
    /// For this and the other typed reads, an empty knob has its default.
    pub fn optional_integer(&self, knob: &str, range: impl RangeBounds<i64>) -> Result<Option<i64>, ConfigError> {
        let Some(text) = self.string_or_default(knob)? else { return Ok(None) };
        let number = value::integer(&text, self.release().elvis());
        let number = self.within(knob, number.ok_or_else(|| self.invalid(knob, "expected a whole number"))?, range)?;
        self.within(knob, number, i64::from(i32::MIN)..=i64::from(i32::MAX)).map(Some)
    }

    /// A finite number in `range`, or an expression that gives one.
    pub fn optional_real(&self, knob: &str, range: impl RangeBounds<f64>) -> Result<Option<f64>, ConfigError> {
        let Some(text) = self.string_or_default(knob)? else { return Ok(None) };
        let number = value::real(&text, self.release().elvis()).filter(|number| number.is_finite());
        self.within(knob, number.ok_or_else(|| self.invalid(knob, "expected a number"))?, range).map(Some)
    }

    /// `true`, `false`, or an expression that gives one of them or a number.
    pub fn optional_boolean(&self, knob: &str) -> Result<Option<bool>, ConfigError> {
        let Some(text) = self.string_or_default(knob)? else { return Ok(None) };
        let holds = value::boolean(&text, self.release().elvis());
        holds.ok_or_else(|| self.invalid(knob, "expected true or false")).map(Some)
    }

    /// As [`Self::optional_integer`], for a knob that has a default: the release's, or one in `knobs/defaults.rs`.
    pub fn integer(&self, knob: &str, range: impl RangeBounds<i64>) -> Result<i64, ConfigError> {
        self.needed(knob, self.optional_integer(knob, range)?)
    }

    /// As [`Self::optional_real`], for a knob that has a default.
    pub fn real(&self, knob: &str, range: impl RangeBounds<f64>) -> Result<f64, ConfigError> {
        self.needed(knob, self.optional_real(knob, range)?)
    }

    /// As [`Self::optional_boolean`], for a knob that has a default.
    pub fn boolean(&self, knob: &str) -> Result<bool, ConfigError> {
        self.needed(knob, self.optional_boolean(knob)?)
    }

    /// Text that cannot be switched off: an empty knob has its default.
    pub(super) fn text(&self, knob: &str) -> Result<String, ConfigError> {
        self.needed(knob, self.string_or_default(knob)?)
    }

    /// The items between commas and blanks.
    pub fn list(&self, knob: &str) -> Result<Vec<String>, ConfigError> {
        Ok(value::list(&self.string(knob)?.unwrap_or_default()).map(str::to_owned).collect())
    }

    /// A ClassAd expression, to be evaluated later.
    pub fn expression(&self, knob: &str) -> Result<Option<Expr>, ConfigError> {
        self.string(knob)?.map(|text| self.parse(knob, &text)).transpose()
    }

    /// An expression that cannot be switched off: an empty knob has its default.
    pub(super) fn needed_expression(&self, knob: &str) -> Result<Expr, ConfigError> {
        self.parse(knob, &self.text(knob)?)
    }

    /// What `read` gives for a knob that stops nothing if it is broken. Such an assignment counts as none, with a warning.
    pub(super) fn unless_broken<T: Display>(
        &self,
        knob: &str,
        read: impl Fn(&Self, &str) -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        let mut config = Cow::Borrowed(self);
        let mut errors = Vec::new();
        let value = loop {
            match read(&config, knob) {
                Ok(value) => break value,
                Err(error) if config.to_mut().set_aside(&error).is_some() => errors.push(error),
                Err(error) => return Err(errors.into_iter().next().unwrap_or(error)),
            }
        };
        for error in &errors {
            self.tolerate(error, format_args!("using {value}"));
        }
        Ok(value)
    }

    fn parse(&self, knob: &str, text: &str) -> Result<Expr, ConfigError> {
        let parsed = Expr::parse_with(text, self.release().elvis());
        parsed.map_err(|error| self.invalid(knob, format!("not an expression: {error}")))
    }

    fn needed<T>(&self, knob: &str, value: Option<T>) -> Result<T, ConfigError> {
        value.ok_or_else(|| self.invalid(knob, "it has no default here, and must be set"))
    }

    fn within<T: PartialOrd + Display>(
        &self,
        knob: &str,
        number: T,
        range: impl RangeBounds<T>,
    ) -> Result<T, ConfigError> {
        let needed = match (range.start_bound(), range.end_bound()) {
            (Bound::Included(least), _) if number < *least => format!("at least {least}"),
            (Bound::Excluded(limit), _) if number <= *limit => format!("more than {limit}"),
            (_, Bound::Included(most)) if number > *most => format!("at most {most}"),
            (_, Bound::Excluded(limit)) if number >= *limit => format!("less than {limit}"),
            _ => return Ok(number),
        };
        Err(self.invalid(knob, format!("must be {needed}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: &str) -> Config {
        Config::from_text(text).unwrap()
    }

    #[test]
    fn numbers_may_be_expressions() {
        let config = config("A = 2*3.6\nB = 9 / 2\nC = true\nD = 1e10\nE = 010\n");
        assert_eq!(config.integer("A", ..), Ok(7));
        assert_eq!(config.real("B", ..), Ok(4.0));
        assert_eq!(config.integer("C", ..), Ok(1));
        assert_eq!(config.real("D", ..), Ok(1e10));
        assert_eq!(config.integer("E", ..), Ok(10));
    }

    #[test]
    fn an_empty_number_has_its_default() {
        let config = config("NEGOTIATOR_INTERVAL =\nNEGOTIATOR_CYCLE_DELAY = $(NONE)\nPREEMPTION_RANK =\n");
        assert_eq!(config.integer("NEGOTIATOR_INTERVAL", ..), Ok(60));
        assert_eq!(config.integer("NEGOTIATOR_CYCLE_DELAY", ..), Ok(20));
        assert!(config.expression("PREEMPTION_RANK").unwrap().is_none());
    }

    #[test]
    fn a_bad_value_is_reported_with_its_place() {
        let config = config("A = yes\nNEGOTIATOR.B = 0\nC = 3000000000\nD = 1 +\nE = nan\n");
        let errors = [
            (config.boolean("A").unwrap_err(), "<text>, line 1: A = yes: expected true or false"),
            (config.integer("B", 1..).unwrap_err(), "<text>, line 2: NEGOTIATOR.B = 0: must be at least 1"),
            (config.integer("C", ..).unwrap_err(), "<text>, line 3: C = 3000000000: must be at most 2147483647"),
            (config.expression("D").unwrap_err(), "<text>, line 4: D = 1 +: not an expression"),
            (config.real("E", ..).unwrap_err(), "<text>, line 5: E = nan: expected a number"),
        ];
        for (error, start) in errors {
            assert!(error.to_string().starts_with(start), "{error}");
        }
    }

    #[test]
    fn lists_split_at_commas_and_blanks() {
        assert_eq!(config("A = a, b\tc,,d\n").list("A").unwrap(), ["a", "b", "c", "d"]);
    }
}
