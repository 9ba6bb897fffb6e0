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
            Some(path) => (file_knob, sys::as_root(|| std::fs::read(path))),
            None => (data_knob.clone(), Ok(config.string(&data_knob)?.unwrap_or_default().into_bytes())),
        };
        let Ok(text) = text.inspect_err(|error| config.warn(&knob, format!("{error}; the map is empty"))) else {
            continue;
        };
        let by_prefix = config.boolean(&format!("CLASSAD_USER_MAP_PREFIX_{name}"))?;
        let map = if by_prefix { UserMap::parse_prefixes(text) } else { UserMap::parse(text) };
        for problem in map.problems() {
            config.warn(&knob, format!("{problem}; that line is skipped"));
        }
        maps.insert(name.to_ascii_lowercase(), map);
    }
    Ok(maps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_comes_from_its_file_before_its_knob_and_a_missing_one_costs_only_itself() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "* ann filed\r\n").unwrap();
        let text = format!(
            "NEGOTIATOR_CLASSAD_USER_MAP_NAMES = Both, Inline, Lost\nCLASSAD_USER_MAPFILE_Lost = {0}.none\n\
             CLASSAD_USER_MAPFILE_both = {0}\nCLASSAD_USER_MAPDATA_both = * ann inline\n\
             CLASSAD_USER_MAPDATA_Inline @=end\n* bob other\n* ann inline\n@end\n",
            file.path().display()
        );
        let maps = read(&Config::from_text(&text).unwrap()).unwrap();
        let found = ["both", "inline", "lost"].map(|name| maps.get(name).and_then(|map| map.lookup("ann")));
        assert_eq!(found, [Some("filed".into()), Some("inline".into()), None]);
    }
}
