//! HTCondor's categories of log lines, and the debug words that choose among them.

use std::fmt;

/// In HTCondor's order, which is the order of the start-up line that lists them.
const NAMES: [&str; 29] = [
    "D_ALWAYS",
    "D_ERROR",
    "D_STATUS",
    "D_ZKM",
    "D_JOB",
    "D_MACHINE",
    "D_CONFIG",
    "D_PROTOCOL",
    "D_PRIV",
    "D_DAEMONCORE",
    "D_FULLDEBUG",
    "D_SECURITY",
    "D_COMMAND",
    "D_MATCH",
    "D_NETWORK",
    "D_KEYBOARD",
    "D_PROCFAMILY",
    "D_IDLE",
    "D_THREADS",
    "D_ACCOUNTANT",
    "D_SYSCALLS",
    "D_CRON",
    "D_HOSTNAME",
    "D_PERF_TRACE",
    "D_LOAD",
    "D_AUDIT",
    "D_TEST",
    "D_STATS",
    "D_MATERIALIZE",
];

/// One category, such as `D_MATCH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Category(u8);

impl Category {
    /// What every main log has.
    pub const ALWAYS: Self = Self(0);
    pub(super) const ERROR: Self = Self(1);
    const STATUS: Self = Self(2);
    /// Another name for the verbose lines of `D_ALWAYS`.
    const FULL_DEBUG: Self = Self(10);

    /// Every category.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..NAMES.len() as u8).map(Self)
    }

    /// The category of a `tracing` target. A module's path is `D_ALWAYS`.
    pub(super) fn of_target(target: &str) -> Self {
        let named = target.starts_with("D_").then(|| Self::all().find(|category| category.name() == target));
        named.flatten().unwrap_or(Self::ALWAYS)
    }

    /// `D_MATCH` and so on.
    pub fn name(self) -> &'static str {
        NAMES[usize::from(self.0)]
    }

    /// Its ordinary lines.
    pub const fn lines(self) -> Selection {
        if self.0 == Self::FULL_DEBUG.0 { Self::ALWAYS.verbose_lines() } else { Selection(1 << self.0) }
    }

    /// The lines that `:2` adds.
    pub(super) const fn verbose_lines(self) -> Selection {
        Selection(1 << (32 + if self.0 == Self::FULL_DEBUG.0 { 0 } else { self.0 }))
    }
}

/// A set of kinds of line: for each category, its ordinary and its verbose ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Selection(pub(super) u64);

impl Selection {
    /// What the main log has whatever the debug words say.
    pub const BASIC: Self = Category::ALWAYS.lines().with(Category::ERROR.lines()).with(Category::STATUS.lines());

    /// The union.
    #[must_use]
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Applies the words of `NEGOTIATOR_DEBUG` or `ALL_DEBUG`. Unknown words mean nothing, as in HTCondor.
    pub fn apply(&mut self, words: &str, fields: &mut Fields) {
        for word in words.to_ascii_uppercase().split(|c: char| c == ',' || c == '|' || c.is_ascii_whitespace()) {
            let (name, level) = word.split_once(':').unwrap_or((word, ""));
            let level =
                level.chars().next().and_then(|digit| digit.to_digit(10)).unwrap_or(u32::from(!name.starts_with('-')));
            let name = name.trim_start_matches(['-', '+']);
            fields.apply(name, level > 0);
            let is_wildcard = matches!(name, "D_ALL" | "D_ANY");
            let is_named =
                |category: &Category| category.name() == name || (is_wildcard && *category != Category::FULL_DEBUG);
            for category in Category::all().filter(is_named) {
                self.0 = match level {
                    // Only the verbose lines go: a category that has been turned on stays on.
                    0 => self.0 & !category.verbose_lines().0,
                    1 => self.with(category.lines()).0,
                    _ => self.with(category.lines()).with(category.verbose_lines()).0,
                };
            }
        }
    }
}

/// As debug words.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |category: Category| {
            format!("{}{}", category.name(), if self.overlaps(category.verbose_lines()) { ":2" } else { "" })
        };
        let is_listed = |category: &Category| *category != Category::FULL_DEBUG && self.overlaps(category.lines());
        let words: Vec<String> = Category::all().filter(is_listed).map(word).collect();
        f.write_str(&words.join(" "))
    }
}

/// The optional parts of a line's header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields {
    /// `D_TIMESTAMP`: seconds since 1970, in place of the date.
    pub unix_time: bool,
    /// `D_SUB_SECOND`.
    pub milliseconds: bool,
    /// `D_FDS`.
    pub descriptor: bool,
    /// `D_PID`.
    pub pid: bool,
    /// `D_CAT`.
    pub category: bool,
}

impl Fields {
    fn apply(&mut self, word: &str, on: bool) {
        match word {
            "D_TIMESTAMP" => self.unix_time = on,
            "D_SUB_SECOND" => self.milliseconds = on,
            "D_FDS" => self.descriptor = on,
            "D_PID" => self.pid = on,
            "D_CAT" | "D_CATEGORY" | "D_LEVEL" => self.category = on,
            "D_ALL" => (self.descriptor, self.pid, self.category) = (on, on, on),
            _ => {}
        }
    }
}
