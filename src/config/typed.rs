//! Knobs read as numbers, booleans, lists and expressions.

use std::fmt::Display;
use std::ops::{Bound, RangeBounds};

use classad::Expr;

use super::language::{self, value};
use super::{Config, ConfigError};

impl Config {
    /// A whole number, or an expression that gives one. It must lie in `range` and fit in 32 bits.
    ///
    /// For this and the other typed reads, an empty knob has its built-in default, and `fallback` if there is none.
    pub fn integer(&self, knob: &str, fallback: i64, range: impl RangeBounds<i64>) -> Result<i64, ConfigError> {
        let Some(text) = self.string_or_default(knob)? else { return Ok(fallback) };
        let number = value::integer(&text).ok_or_else(|| self.invalid(knob, "expected a whole number"))?;
        self.within(knob, number, range)?;
        self.within(knob, number, i64::from(i32::MIN)..=i64::from(i32::MAX))
    }

    /// A finite number in `range`, or an expression that gives one.
    pub fn real(&self, knob: &str, fallback: f64, range: impl RangeBounds<f64>) -> Result<f64, ConfigError> {
        let Some(text) = self.string_or_default(knob)? else { return Ok(fallback) };
        let number = value::real(&text).filter(|number| number.is_finite());
        self.within(knob, number.ok_or_else(|| self.invalid(knob, "expected a number"))?, range)
    }

    /// `true`, `false`, or an expression that gives one of them or a number.
    pub fn boolean(&self, knob: &str, fallback: bool) -> Result<bool, ConfigError> {
        let Some(text) = self.string_or_default(knob)? else { return Ok(fallback) };
        value::boolean(&text).ok_or_else(|| self.invalid(knob, "expected true or false"))
    }

    /// The items between commas and blanks.
    pub fn list(&self, knob: &str) -> Result<Vec<String>, ConfigError> {
        Ok(value::list(&self.string(knob)?.unwrap_or_default()).map(str::to_owned).collect())
    }

    /// A ClassAd expression, to be evaluated later.
    pub fn expression(&self, knob: &str) -> Result<Option<Expr>, ConfigError> {
        let parse = |text| Expr::parse(text).map_err(|error| self.invalid(knob, format!("not an expression: {error}")));
        self.string(knob)?.map(parse).transpose()
    }

    fn string_or_default(&self, knob: &str) -> Result<Option<String>, ConfigError> {
        match (self.string(knob)?, language::default(knob)) {
            (None, Some(default)) => Ok(Some(self.expand(&default.raw)?).filter(|text| !text.is_empty())),
            (text, _) => Ok(text),
        }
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
        assert_eq!(config.integer("A", 0, ..), Ok(7));
        assert_eq!(config.real("B", 0.0, ..), Ok(4.0));
        assert_eq!(config.integer("C", 0, ..), Ok(1));
        assert_eq!(config.real("D", 0.0, ..), Ok(1e10));
        assert_eq!(config.integer("E", 0, ..), Ok(10));
    }

    #[test]
    fn an_empty_knob_has_its_built_in_default_before_the_fallback() {
        let config = config("NEGOTIATOR_INTERVAL =\nNEGOTIATOR_CYCLE_DELAY = $(NONE)\nPREEMPTION_RANK =\n");
        assert_eq!(config.integer("NEGOTIATOR_INTERVAL", 1, ..), Ok(60));
        assert_eq!(config.integer("NEGOTIATOR_CYCLE_DELAY", 20, ..), Ok(20));
        assert!(config.expression("PREEMPTION_RANK").unwrap().is_none());
    }

    #[test]
    fn a_bad_value_is_reported_with_its_place() {
        let config = config("A = yes\nNEGOTIATOR.B = 0\nC = 3000000000\nD = 1 +\nE = nan\n");
        let errors = [
            (config.boolean("A", true).unwrap_err(), "<text>, line 1: A = yes: expected true or false"),
            (config.integer("B", 1, 1..).unwrap_err(), "<text>, line 2: NEGOTIATOR.B = 0: must be at least 1"),
            (config.integer("C", 1, ..).unwrap_err(), "<text>, line 3: C = 3000000000: must be at most 2147483647"),
            (config.expression("D").unwrap_err(), "<text>, line 4: D = 1 +: not an expression"),
            (config.real("E", 1.0, ..).unwrap_err(), "<text>, line 5: E = nan: expected a number"),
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
