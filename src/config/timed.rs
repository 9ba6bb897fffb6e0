//! `NEGOTIATOR_RESERVATIONS`, and the `RESERVATION_<name>_...` knobs of each.

use classad::{Ad, At, Attribute, Expr, Name, Scope, Value};
use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::{Config, ConfigError, parse_duration, times};
use engine::policies::{Schedule, Seats, Start, TimedReservation, TimedSettings};
use engine::pool::{Resource, Resources};

/// The knob that lists the reservations' names.
pub const LIST: &str = "NEGOTIATOR_RESERVATIONS";

const DAY: i64 = 86_400;
const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const EXPECTED_START: &str = "expected a time such as 2027-01-15T12:00:00Z or 2027-01-15 13:00 Europe/Berlin, or days \
    of the week such as Mon,Wed 13:00 Europe/Berlin";
const NEEDS_ZONE: &str = "the time needs a zone after it, such as UTC or Europe/Berlin";

/// The name of one of a reservation's knobs.
pub fn knob(reservation: &str, ending: &str) -> String {
    format!("RESERVATION_{reservation}_{ending}")
}

/// `None` if no reservation is listed.
pub fn read(config: &Config) -> Result<Option<TimedSettings>, ConfigError> {
    let mut reservations: Vec<TimedReservation> = Vec::new();
    for name in config.list(LIST)? {
        if !name.chars().all(|each| each.is_ascii_alphanumeric() || each == '_') {
            return Err(config.invalid(LIST, format!("{name:?} is not a name of letters, digits and underscores")));
        }
        if !reservations.iter().any(|earlier| earlier.name.eq_ignore_ascii_case(&name)) {
            reservations.push(Knobs { config, name: &name }.reservation()?);
        }
    }
    if reservations.is_empty() {
        return Ok(None);
    }
    let worklife = config.integer("CLAIM_WORKLIFE", ..)?;
    Ok(Some(TimedSettings { reservations, claim_worklife: (worklife >= 0).then_some(worklife) }))
}

/// The knobs of one reservation.
struct Knobs<'a> {
    config: &'a Config,
    name: &'a str,
}

impl Knobs<'_> {
    fn reservation(&self) -> Result<TimedReservation, ConfigError> {
        let slots = self.condition("SLOTS", "slot")?;
        let seats = self.condition("JOBS", "job")?.map(|jobs| self.seats(jobs)).transpose()?;
        if seats.is_none() {
            if slots.is_none() {
                let either =
                    format!("{} must be set, or for a maintenance window {}", self.knob("JOBS"), self.knob("SLOTS"));
                return Err(self.config.invalid(LIST, either));
            }
            for knob in ["SEATS", "SEAT", "RELEASE_AFTER"].map(|ending| self.knob(ending)) {
                if self.config.string(&knob)?.is_some() {
                    let jobs = self.knob("JOBS");
                    self.config
                        .warn(&knob, format!("it has no effect: without {jobs}, all of the slots are kept empty"));
                }
            }
        }
        Ok(TimedReservation { name: self.name.to_owned(), schedule: self.schedule()?, slots, seats })
    }

    fn schedule(&self) -> Result<Schedule, ConfigError> {
        let start = self.parsed("START", parse_start)?.ok_or_else(|| self.lacks("START"))?;
        let duration = self.parsed("DURATION", parse_seconds)?.ok_or_else(|| self.lacks("DURATION"))?;
        if let Start::Weekly { days, .. } = &start {
            let apart = |day: &Weekday| (1..=7).find(|later| days.contains(&day.wrapping_add(*later))).unwrap_or(7);
            if days.iter().any(|day| duration > apart(day) * DAY) {
                return Err(self.config.invalid(&self.knob("DURATION"), "it would last beyond its next start"));
            }
        }
        Ok(Schedule { start, duration })
    }

    fn seats(&self, jobs: Expr) -> Result<Seats, ConfigError> {
        let count = self.config.optional_integer(&self.knob("SEATS"), 1..)?.ok_or_else(|| self.lacks("SEATS"))?;
        let mut each = self.parsed("SEAT", parse_seat)?.unwrap_or_default();
        let cores = Name::new("Cpus");
        if each.iter().all(|resource| resource.name != cores) {
            each.insert(0, Resource::new(cores, 1.0));
        }
        let release_after = self.parsed("RELEASE_AFTER", parse_seconds)?;
        Ok(Seats { jobs, count: count as u32, each: Resources::from_iter(each), release_after })
    }

    /// An expression that is evaluated in one `kind` of ad, with no other.
    fn condition(&self, ending: &str, kind: &str) -> Result<Option<Expr>, ConfigError> {
        let knob = self.knob(ending);
        let Some(expr) = self.config.expression(&knob)? else { return Ok(None) };
        if let Some(foreign) = expr.references().iter().find(|reference| reference.scope == Scope::Target) {
            let cause = format!("it is evaluated in the {kind} alone, so write {} without TARGET", foreign.name);
            return Err(self.config.invalid(&knob, cause));
        }
        if expr.as_literal().is_some_and(|value| value.as_bool().is_none()) {
            return Err(self
                .config
                .invalid(&knob, format!("expected a condition on the {kind}, without quotes around it")));
        }
        Ok(Some(expr))
    }

    fn parsed<T>(&self, ending: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, ConfigError> {
        let knob = self.knob(ending);
        let text = self.config.string(&knob)?;
        text.map(|text| parse(text.trim()).map_err(|cause| self.config.invalid(&knob, cause))).transpose()
    }

    fn knob(&self, ending: &str) -> String {
        knob(self.name, ending)
    }

    /// The line that lists the reservation is to blame.
    fn lacks(&self, ending: &str) -> ConfigError {
        self.config.invalid(LIST, format!("{} must be set", self.knob(ending)))
    }
}

/// A number without a unit is seconds, as in HTCondor's own knobs.
fn parse_seconds(text: &str) -> Result<i64, String> {
    let is_number = text.parse::<i64>().is_ok();
    parse_duration(&if is_number { format!("{text}s") } else { text.to_owned() }).map(i64::from)
}

fn parse_seat(text: &str) -> Result<Vec<Resource>, String> {
    let record = Expr::parse(text).map(|expr| classad::evaluate(&expr, &Ad::new(), None, &At(0)));
    let Ok(Value::Record(record)) = record else {
        return Err("expected amounts in brackets, such as [ Cpus = 4; Memory = 8192; GPUs = 1 ]".into());
    };
    let resource = |attribute: &Attribute| {
        let name = attribute.name();
        if let Some(plain) = name.as_str().to_ascii_lowercase().strip_prefix("request") {
            return Err(format!("write {} for {name}, as a slot does", plain.trim_start_matches('_')));
        }
        match record.evaluate(name, None, &At(0)) {
            Value::Integer(amount @ 0..) => Ok(Resource::new(name.clone(), amount as f64)),
            Value::Real(amount) if amount >= 0.0 && amount.is_finite() => Ok(Resource::new(name.clone(), amount)),
            _ => Err(format!("{name} must be a number, and not negative")),
        }
    };
    let mut resources = record.iter().map(resource).collect::<Result<Vec<_>, _>>()?;
    resources.retain(|resource| resource.amount > 0.0);
    if resources.is_empty() { Err("a seat must hold something, such as Cpus = 1".into()) } else { Ok(resources) }
}

/// A zone is always asked for, so that a second central manager and a snapshot read the same time.
fn parse_start(text: &str) -> Result<Start, String> {
    if text.starts_with(|first: char| first.is_ascii_alphabetic()) {
        return parse_weekly(text);
    }
    let exact = match text.parse::<i64>() {
        // A smaller number is more likely a date without its dashes.
        Ok(seconds) => Timestamp::from_second(seconds).ok().filter(|_| seconds >= 1_000_000_000),
        Err(_) => text.parse::<ZonedDateTime>().map(|zoned| zoned.timestamp()).or_else(|_| text.parse()).ok(),
    };
    if let Some(time) = exact {
        return Ok(Start::Once(time.as_second()));
    }
    if times::date_and_time(text).is_some() {
        return Err(NEEDS_ZONE.into());
    }
    let (local, zone) = text.rsplit_once(char::is_whitespace).ok_or(EXPECTED_START)?;
    let local = times::date_and_time(local).ok_or(EXPECTED_START)?;
    let time = parse_zone(zone)?.to_timestamp(local).map_err(|error| error.to_string())?;
    Ok(Start::Once(time.as_second()))
}

/// Such as `Tue 14:00 Europe/Berlin`, `Mon-Fri 9:00 UTC` or `every Tuesday, Thursday 14:00 America/Chicago`.
fn parse_weekly(text: &str) -> Result<Start, String> {
    let is_filler = |word: &str| ["", "every", "weekly", "at"].iter().any(|filler| filler.eq_ignore_ascii_case(word));
    let words: Vec<&str> = text.split([' ', '\t', ',']).filter(|word| !is_filler(word)).collect();
    let clock = words.iter().position(|word| word.contains(':')).filter(|at| *at > 0).ok_or(EXPECTED_START)?;
    let time = words[clock];
    let time = times::time_of_day(time).ok_or_else(|| format!("{time} is not a time of day from 00:00 to 23:59"))?;
    let zone = match words[clock + 1..] {
        [] => return Err(NEEDS_ZONE.into()),
        [zone] => parse_zone(zone)?,
        _ => return Err(EXPECTED_START.into()),
    };
    let mut days = Vec::new();
    for word in &words[..clock] {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let first = parse_day(first)?;
        days.extend(first.cycle_forward().take(parse_day(last)?.since(first) as usize + 1));
    }
    Ok(Start::Weekly { days, time, zone })
}

fn parse_day(word: &str) -> Result<Weekday, String> {
    let start = word.to_ascii_lowercase();
    let mut days = DAYS.iter().zip(Weekday::Monday.cycle_forward());
    let found = days.find(|(name, _)| start.len() >= 3 && name.starts_with(&start));
    found.map(|(_, day)| day).ok_or_else(|| format!("{word:?} is no day of the week; {EXPECTED_START}"))
}

fn parse_zone(name: &str) -> Result<TimeZone, String> {
    times::zone(name).ok_or_else(|| format!("this host knows no time zone {name}; expected one such as Europe/Berlin"))
}

#[cfg(test)]
#[path = "../../tests/unit/config/timed.rs"]
mod tests;
