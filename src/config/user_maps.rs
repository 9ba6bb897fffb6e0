//! The maps that `userMap()` reads.

use std::collections::HashMap;

use classad::UserMap;

use super::{Config, ConfigError};

/// Each map of `NEGOTIATOR_CLASSAD_USER_MAP_NAMES`, by its name in lower case. One that cannot be read is left out.
pub fn read(config: &Config) -> Result<HashMap<String, UserMap>, ConfigError> {
    let mut maps = HashMap::new();
    for name in config.list("NEGOTIATOR_CLASSAD_USER_MAP_NAMES")? {
        let [file_knob, data_knob] = ["FILE", "DATA"].map(|source| format!("CLASSAD_USER_MAP{source}_{name}"));
        let (knob, text) = match config.string(&file_knob)? {
            Some(path) => (file_knob, crate::sys::as_root(|| std::fs::read(path))),
            None => (data_knob.clone(), Ok(config.string(&data_knob)?.unwrap_or_default().into_bytes())),
        };
        let Ok(text) = text.inspect_err(|error| config.warn(&knob, format!("{error}; the map is empty"))) else {
            continue;
        };
        let by_prefix = config.boolean(&format!("CLASSAD_USER_MAP_PREFIX_{name}"), false)?;
        let map = if by_prefix { UserMap::parse_prefixes(text) } else { UserMap::parse(text) };
        map.problems().iter().for_each(|problem| config.warn(&knob, format!("{problem}; that line is skipped")));
        maps.insert(name.to_ascii_lowercase(), map);
    }
    Ok(maps)
}
