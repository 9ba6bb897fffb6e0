//! The settings of the logs.

use std::time::Duration;

use super::{Config, ConfigError};
use crate::daemon::log::{Category, Destination, Fields, Limit, Output, Selection, Settings};

/// Reads the main log, the logs of single categories, and the headers of their lines.
pub fn read(config: &Config) -> Result<Settings, ConfigError> {
    let mut selection = Selection::BASIC;
    let mut fields = Fields::default();
    let own_words = config.string("NEGOTIATOR_DEBUG")?.or(config.string("DEFAULT_DEBUG")?);
    for words in [config.string("ALL_DEBUG")?, own_words].into_iter().flatten() {
        selection.apply(&words, &mut fields);
    }
    fields.unix_time |= config.boolean("LOGS_USE_TIMESTAMP")?;
    let mut settings = Settings {
        main: output(config, "NEGOTIATOR_LOG", main_name(config)?, selection)?,
        others: Vec::new(),
        fields,
        time_format: config.text("DEBUG_TIME_FORMAT")?.trim_matches('"').to_owned(),
        touch_interval: Duration::from_secs(config.integer("TOUCH_LOG_INTERVAL", ..)?.max(1).unsigned_abs()),
    };
    for category in Category::all().filter(|category| *category != Category::ALWAYS) {
        let knob = format!("{}_LOG", category.name().replacen("D_", "NEGOTIATOR_", 1));
        if let Some(name) = config.string(&knob)? {
            add(&mut settings, output(config, &knob, name, category.lines())?);
        }
    }
    Ok(settings)
}

/// Categories that name the same file share it.
fn add(settings: &mut Settings, output: Output) {
    let mut known = std::iter::once(&mut settings.main).chain(&mut settings.others);
    match known.find(|known| known.destination == output.destination) {
        Some(known) => known.selection = known.selection.with(output.selection),
        None => settings.others.push(output),
    }
}

/// A daemon with a local name never takes the plain knob, which names the first negotiator's log.
fn main_name(config: &Config) -> Result<String, ConfigError> {
    let prefix = config.local_name().map(|name| format!("{name}.")).unwrap_or_default();
    if let Some(name) = config.string(&format!("{prefix}NEGOTIATOR_LOG"))? {
        return Ok(name);
    }
    let capitalised = |word: &str| {
        let mut letters = word.chars().map(|letter| letter.to_ascii_lowercase());
        letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect::<String>()
    };
    let name: String = config.local_name().unwrap_or("Negotiator").split(['_', ' ']).map(capitalised).collect();
    Ok(format!("{}/{name}Log", config.string("LOG")?.ok_or_else(|| config.invalid("LOG", "must name a folder"))?))
}

fn output(config: &Config, knob: &str, name: String, selection: Selection) -> Result<Output, ConfigError> {
    let to_syslog = config.boolean("LOG_TO_SYSLOG")?;
    let destination = match if to_syslog { "SYSLOG" } else { name.as_str() } {
        "SYSLOG" => Destination::Syslog("/dev/log".into()),
        "1>" => Destination::Stdout,
        "2>" => Destination::Stderr,
        path => Destination::File(path.into()),
    };
    Ok(Output {
        destination,
        selection,
        limit: limit(config, &format!("MAX_{knob}"))?,
        old_files: usize::try_from(config.integer(&format!("MAX_NUM_{knob}"), 0..)?).unwrap_or(1),
        truncate: config.boolean(&format!("TRUNC_{knob}_ON_OPEN"))?,
    })
}

fn limit(config: &Config, knob: &str) -> Result<Limit, ConfigError> {
    let expected = || config.invalid(knob, "expected a whole number and perhaps a unit, such as `10 Mb` or `1 day`");
    parse_limit(&config.text(knob)?).ok_or_else(expected)
}

pub(super) fn parse_limit(text: &str) -> Option<Limit> {
    let (unit, number) = nom::character::complete::u64::<_, ()>(text.trim().trim_start_matches('+')).ok()?;
    let unit = unit.trim_start();
    let bytes: fn(u64) -> Limit = Limit::Bytes;
    let seconds: fn(u64) -> Limit = Limit::Seconds;
    let (kind, factor) = match unit.to_ascii_lowercase().as_bytes() {
        letters if !letters.iter().all(u8::is_ascii_alphabetic) => return None,
        [b'm'] if unit == "m" => (seconds, 60),
        [b'm'] | [b'm', b'b', ..] | [b'm', b'i', b'b', ..] => (bytes, 1 << 20),
        [b'm', b'i', ..] => (seconds, 60),
        [b'm', ..] => return None,
        [b'k', ..] => (bytes, 1 << 10),
        [b'g', ..] => (bytes, 1 << 30),
        [b't', ..] => (bytes, 1 << 40),
        [b's', ..] => (seconds, 1),
        [b'h', ..] => (seconds, 3600),
        [b'd', ..] => (seconds, 86_400),
        [b'w', ..] => (seconds, 7 * 86_400),
        _ => (bytes, 1),
    };
    Some(if number == 0 { Limit::None } else { kind(number.checked_mul(factor)?) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::LoadOptions;

    fn settings(text: &str) -> Settings {
        read(&Config::from_text(text).unwrap()).unwrap()
    }

    #[test]
    fn limits_have_units_of_size_or_time() {
        let valid = [
            ("0", Limit::None),
            ("500", Limit::Bytes(500)),
            ("10 Mb", Limit::Bytes(10 << 20)),
            ("2M", Limit::Bytes(2 << 20)),
            ("2 MiB", Limit::Bytes(2 << 20)),
            ("1gb", Limit::Bytes(1 << 30)),
            ("2m", Limit::Seconds(120)),
            ("2 Min", Limit::Seconds(120)),
            ("1 Week", Limit::Seconds(604_800)),
        ];
        for (text, limit) in valid {
            assert_eq!(parse_limit(text), Some(limit), "{text}");
        }
        for text in ["-1", "big", "1.5 Gb", "10 * 1024", "1 month", "99999999999 Tb"] {
            assert_eq!(parse_limit(text), None, "{text}");
        }
    }

    #[test]
    fn debug_words_add_up() {
        let words = |text| settings(text).main.selection.to_string().replace("D_ALWAYS D_ERROR D_STATUS", "..");
        assert_eq!(words(""), ".. D_MATCH");
        assert_eq!(words("NEGOTIATOR_DEBUG = D_ALWAYS:2, nonsense"), "D_ALWAYS:2 D_ERROR D_STATUS");
        assert_eq!(words("ALL_DEBUG = D_FULLDEBUG D_JOB:2\nNEGOTIATOR_DEBUG = -D_FULLDEBUG D_JOB:0"), ".. D_JOB");
        assert_eq!(words("NEGOTIATOR_DEBUG =\nDEFAULT_DEBUG = D_COMMAND:2"), ".. D_COMMAND:2");
        assert!(words("NEGOTIATOR_DEBUG = D_ANY").starts_with(".. D_ZKM D_JOB D_MACHINE"));
    }

    #[test]
    fn categories_that_name_one_file_share_it() {
        for text in ["NEGOTIATOR_MATCH_LOG = $(NEGOTIATOR_LOG)", "LOG_TO_SYSLOG = true"] {
            let settings = settings(&format!("{text}\nNEGOTIATOR_DEBUG = D_PID"));
            assert!(settings.others.is_empty());
            assert!(settings.categories_line().ends_with("D_MATCH"));
        }
    }

    #[test]
    fn a_local_name_gives_a_log_of_its_own() {
        let path = |knob: &str| {
            let overrides = vec![("LOG".into(), "/log".into()), (knob.into(), "/chosen".into())];
            let options = LoadOptions {
                root: Some("ONLY_ENV".into()),
                local_name: Some("GPU_NEG2".into()),
                environment: [("_CONDOR_NO_DNS".into(), "true".into())].into(),
                overrides,
                ..LoadOptions::default()
            };
            read(&Config::load(&options).unwrap()).unwrap().main_path().unwrap().display().to_string()
        };
        assert_eq!(path("NEGOTIATOR_LOG"), "/log/GpuNeg2Log");
        assert_eq!(path("GPU_NEG2.NEGOTIATOR_LOG"), "/chosen");
    }
}
