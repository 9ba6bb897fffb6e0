//! The table of the commands that a server takes.

use std::collections::BTreeMap;

use crate::Level;

/// The commands that do nothing, which `condor_ping` asks about.
const NOPS: [(i32, &str, &[Level]); 11] = [
    (60011, "DC_NOP", &[Level::Allow]),
    (60020, "DC_NOP_READ", &[Level::Read]),
    (60021, "DC_NOP_WRITE", &[Level::Write]),
    (60022, "DC_NOP_NEGOTIATOR", &[Level::Negotiator]),
    (60023, "DC_NOP_ADMINISTRATOR", &[Level::Administrator]),
    (60024, "DC_NOP_OWNER", &[Level::Administrator]),
    (60025, "DC_NOP_CONFIG", &[Level::Config]),
    (60026, "DC_NOP_DAEMON", &[Level::Daemon]),
    (60027, "DC_NOP_ADVERTISE_STARTD", &[Level::AdvertiseStartd]),
    (60028, "DC_NOP_ADVERTISE_SCHEDD", &[Level::AdvertiseSchedd]),
    (60029, "DC_NOP_ADVERTISE_MASTER", &[Level::AdvertiseMaster]),
];

#[derive(Clone)]
pub struct Command {
    pub number: i32,
    pub name: &'static str,
    /// The level whose security policy applies.
    pub level: Level,
    /// Other levels that will do.
    pub alternatives: Vec<Level>,
    pub forces_authentication: bool,
}

impl Command {
    pub fn is_nop(&self) -> bool {
        NOPS.iter().any(|(number, ..)| *number == self.number)
    }
}

/// The commands that a server takes, and the level that each demands.
#[derive(Clone)]
pub struct Commands(BTreeMap<i32, Command>);

impl Default for Commands {
    fn default() -> Self {
        Self::new()
    }
}

impl Commands {
    /// Only the `DC_NOP` commands, which the server answers by itself.
    pub fn new() -> Self {
        NOPS.iter().fold(Self(BTreeMap::new()), |commands, (number, name, levels)| commands.add(*number, name, levels))
    }

    /// Adds a command for callers who hold any of `levels`. The first one's security policy applies.
    pub fn add(self, number: i32, name: &'static str, levels: &[Level]) -> Self {
        self.insert(number, name, levels, false)
    }

    /// Adds a command whose caller must also have proved a name.
    pub fn add_authenticated(self, number: i32, name: &'static str, levels: &[Level]) -> Self {
        self.insert(number, name, levels, true)
    }

    fn insert(mut self, number: i32, name: &'static str, levels: &[Level], forces_authentication: bool) -> Self {
        if let Some((&level, others)) = levels.split_first() {
            self.0.insert(number, Command { number, name, level, alternatives: others.into(), forces_authentication });
        }
        self
    }

    pub(super) fn get(&self, number: i32) -> Option<&Command> {
        self.0.get(&number)
    }

    /// The commands for which a client should use a session made at `level`, as `ValidCommands` lists them.
    pub(super) fn valid_at(&self, level: Level, is_mapped: bool) -> String {
        let is_valid =
            |command: &&Command| level.implies(command.level) && (is_mapped || !command.forces_authentication);
        self.0.values().filter(is_valid).map(|command| command.number.to_string()).collect::<Vec<_>>().join(",")
    }
}
