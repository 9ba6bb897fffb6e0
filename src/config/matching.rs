//! The knobs that decide between slots.

use super::{Config, ConfigError};
use engine::matching::{LimitMaxima, Settings};

/// Reads the ranks, the preemption policy and the concurrency limits.
pub fn read(config: &Config) -> Result<Settings, ConfigError> {
    Ok(Settings {
        pre_job_rank: config.expression("NEGOTIATOR_PRE_JOB_RANK")?,
        post_job_rank: config.expression("NEGOTIATOR_POST_JOB_RANK")?,
        ignore_job_ranks: config.boolean("NEGOTIATOR_IGNORE_JOB_RANKS")?,
        consider_preemption: config.boolean("NEGOTIATOR_CONSIDER_PREEMPTION")?,
        preemption_requirements: config.expression("PREEMPTION_REQUIREMENTS")?,
        preemption_rank: config.expression("PREEMPTION_RANK")?,
        pslot_preemption: config.boolean("ALLOW_PSLOT_PREEMPTION")?,
        use_slot_weights: config.boolean("NEGOTIATOR_USE_SLOT_WEIGHTS")?,
        limit_maxima: limit_maxima(config)?,
    })
}

/// Jobs name their limits, so every knob that could be one is read now.
fn limit_maxima(config: &Config) -> Result<LimitMaxima, ConfigError> {
    let default = config.unless_broken("CONCURRENCY_LIMIT_DEFAULT", |config, knob| config.real(knob, ..))?;
    let mut maxima = LimitMaxima { default, ..LimitMaxima::default() };
    for knob in config.names() {
        let lower = knob.to_ascii_lowercase();
        let (table, name) = match (lower.strip_prefix("concurrency_limit_default_"), lower.strip_suffix("_limit")) {
            (Some(set), _) => (&mut maxima.of_set, set),
            (None, Some(name)) => (&mut maxima.named, name),
            (None, None) => continue,
        };
        match config.optional_real(&knob, ..) {
            Ok(Some(maximum)) => _ = table.insert(name.to_owned(), maximum),
            // Other daemons' knobs end in _LIMIT too, and need not be numbers; those have built-in defaults.
            Err(error) if config.raw_default(&knob).is_none() => {
                config.tolerate(&error, format_args!("as a concurrency limit, {name} has the default maximum"));
            }
            _ => {}
        }
    }
    Ok(maxima)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_found_in_any_case_and_a_broken_one_has_the_default() {
        let text = "Matlab_Limit = 2 * 2\nNEGOTIATOR.net.a_LIMIT = 1.5\nCONCURRENCY_LIMIT_DEFAULT_NET = 7\n\
                    CONCURRENCY_LIMIT_DEFAULT = 9\nBROKEN_LIMIT = many\n";
        let maxima = read(&Config::from_text(text).unwrap()).unwrap().limit_maxima;
        assert_eq!(["matlab", "net.a", "net.b", "broken"].map(|name| maxima.of(name)), [4.0, 1.5, 7.0, 9.0]);
    }
}
