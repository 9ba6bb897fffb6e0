//! A configuration file, the expansion of each knob that it names, and the readers of settings.
#![no_main]

use negotiator::config::{self, Config};

libfuzzer_sys::fuzz_target!(init: negotiator_fuzz::confine(), |input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let Ok(config) = Config::from_text(&text) else { return };
    for knob in text.lines().filter_map(|line| line.split([' ', '=']).next()).take(20) {
        let _ = (config.string(knob), config.origin(knob));
    }
    let _ = (config::cycle::read(&config), config::fairshare::read(&config), config::log::read(&config));
    let _ = (config::peers::read_collector(&config), config::peers::read_schedd(&config, "name"));
    let _ = (config::user_maps::read(&config), config::security::read(&config));
});
