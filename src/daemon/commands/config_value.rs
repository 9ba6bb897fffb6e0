//! `condor_config_val -negotiator`.
//!
//! A question is only ever looked up as a name. It is never expanded, so it cannot reach the environment.

use pcre2::bytes::RegexBuilder;
use tokio::task::block_in_place;

use crate::config::{Config, Place};
use cedar::{self, Connection, Request};

/// What the tool asks for with `-summary`.
const SUMMARY: &str = ".*|.summary";

/// Back-tracking from each place in each name. Names are short, so an honest pattern needs far less.
const LIMIT: &str = "(*LIMIT_MATCH=5000)";

/// CONFIG_VAL: the value.
pub async fn plain(connection: &mut Connection, config: &Config) -> cedar::Result<()> {
    let knob = connection.receive().await?.string()?;
    let value = config.string(&knob).ok().flatten();
    connection.send(connection.message().string(value.as_deref().unwrap_or("Not defined"))).await
}

/// DC_CONFIG_VAL: the value and where it comes from, or a list of names.
pub async fn detailed(request: &mut Request, config: &Config) -> cedar::Result<()> {
    let question = request.connection.receive().await?.string()?;
    let turn = if question.starts_with('?') { request.slow_work_permit().await? } else { None };
    let connection = &mut request.connection;
    let mut message = connection.message();
    // A reader's pattern may be slow.
    for text in block_in_place(|| answer(&question, config)) {
        match text {
            Some(text) => message.string(text),
            None => message.null_string(),
        };
    }
    drop(turn);
    connection.send(&message).await
}

fn answer(question: &str, config: &Config) -> Vec<Option<String>> {
    match question.split_once(':').unwrap_or((question, "")) {
        ("?names", pattern) if pattern.starts_with(SUMMARY) => summary(config).into_iter().map(Some).collect(),
        ("?names", pattern) => names(pattern, config).into_iter().map(Some).collect(),
        _ if question.starts_with('?') => vec![Some(format!("!error:unsup:1: '{question}' is not supported"))],
        _ => details(question, config),
    }
}

fn details(knob: &str, config: &Config) -> Vec<Option<String>> {
    let Some(origin) = config.origin(knob) else { return vec![None] };
    let times_used = "0".to_owned();
    vec![
        Some(config.string(knob).ok().flatten().unwrap_or_default()),
        Some(format!("{} = {}", origin.name.to_uppercase(), origin.raw)),
        Some(origin.place.to_string()),
        config.raw_default(knob),
        Some(times_used),
    ]
}

/// Never empty, since an empty message cannot be sent.
fn names(pattern: &str, config: &Config) -> Vec<String> {
    let pattern = match RegexBuilder::new().caseless(true).build(&format!("{LIMIT}{pattern}")) {
        Ok(_) if pattern.contains("(*LIMIT_") => return vec!["!error:regex:0: a pattern may set no limits".into()],
        Ok(pattern) => pattern,
        Err(error) => {
            return vec![format!("!error:regex:{}: {error}", error.offset().unwrap_or(0).saturating_sub(LIMIT.len()))];
        }
    };
    let mut names = Vec::new();
    for name in config.names() {
        // A pattern that exhausts the matcher's limit would do so again for each of a thousand names.
        let Ok(matches) = pattern.is_match(name.as_bytes()) else {
            return vec!["!error:regex:0: the pattern back-tracks too much".into()];
        };
        names.extend(matches.then_some(name));
    }
    if names.is_empty() { vec![String::new()] } else { names }
}

/// The names that the site has set to something other than the default, each file's under a comment that names it.
fn summary(config: &Config) -> Vec<String> {
    let mut assignments = Vec::new();
    for origin in config.names().iter().filter_map(|name| config.origin(name)) {
        let (source, line) = match &origin.place {
            Place::Default | Place::Detected => continue,
            Place::Line { file, line } => (file.to_string(), *line),
            other => (other.to_string(), 0),
        };
        if config.raw_default(&origin.name).as_ref() != Some(&origin.raw) {
            let position = config.local_sources().iter().position(|local| *local == source);
            assignments.push((position, source, line, origin.name));
        }
    }
    assignments.sort();
    assignments.dedup();
    let mut lines = vec![format!("#{} {}", config.local_name().unwrap_or(crate::config::SUBSYSTEM), cedar::VERSION)];
    for file in assignments.chunk_by(|a, b| a.1 == b.1) {
        lines.extend(file.first().map(|(_, source, ..)| format!("#{source}")));
        lines.extend(file.iter().map(|(.., name)| name.clone()));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(question: &str) -> Vec<String> {
        let config = Config::from_text("Zed = 1\nNEGOTIATOR.Abc = $(Zed)\nNEGOTIATOR_INTERVAL = 60\n").unwrap();
        answer(question, &config).into_iter().map(|text| text.unwrap_or_else(|| "null".into())).collect()
    }

    #[test]
    fn a_question_is_never_expanded() {
        assert_eq!(ask("abc"), ["1", "NEGOTIATOR.ABC = $(Zed)", "<text>, line 2", "null", "0"]);
        assert_eq!(ask("$(Zed)"), ["null"]);
        assert_eq!(ask("$ENV(PATH)"), ["null"]);
    }

    #[test]
    fn every_question_has_an_answer() {
        assert_eq!(ask("?names:^zed$"), ["Zed"]);
        assert_eq!(ask("?names:^nothing$"), [""]);
        assert!(ask("?names:(")[0].starts_with("!error:regex:"));
        assert_eq!(ask("?what"), ["!error:unsup:1: '?what' is not supported"]);
    }

    #[test]
    fn a_search_that_back_tracks_too_much_is_refused_and_cannot_lift_the_limit() {
        let search = |letters: usize| format!("^(.|.){{{letters}}}!|^negotiator_interval$");
        assert_eq!(ask(&format!("?names:{}", search(4))), ["NEGOTIATOR_INTERVAL"]);
        assert_eq!(ask(&format!("?names:{}", search(13))), ["!error:regex:0: the pattern back-tracks too much"]);
        assert_eq!(
            ask(&format!("?names:(*LIMIT_MATCH=9999999){}", search(13))),
            ["!error:regex:0: a pattern may set no limits"]
        );
    }

    #[test]
    fn the_summary_lists_what_the_site_changed_in_its_order() {
        assert_eq!(ask("?names:.*|.summary")[1..], ["#<text>", "Zed", "NEGOTIATOR.Abc"]);
    }
}
