//! Regular expressions: PCRE2, on bytes, within bounds on time and memory.

mod outline;
mod search;

use std::cell::{OnceCell, RefCell};
use std::fmt::Write;
use std::rc::Rc;

use foldhash::HashMap;
use pcre2::bytes::{Regex, RegexBuilder};

use outline::Outline;
pub(crate) use search::{Search, SearchSteps};

const MOST_HEAP_KIB: usize = 65_536;
/// The steps from one starting place that a pattern of a user map may take.
const MATCH_LIMIT_OF_MAPS: usize = 1 << 20;

/// The compiled patterns that a thread keeps. When there are more it starts again.
const MOST_CACHED: usize = 512;
const MOST_CACHED_BYTES: usize = 2 << 20;

/// A limit on PCRE2's steps from one starting place. Each tier allows four times those of the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tier(usize);

impl Tier {
    /// The last one is above PCRE2's own limit of ten million, which HTCondor runs with.
    const COUNT: usize = 12;

    fn allowing(steps: usize) -> Self {
        (0..Self::COUNT).map(Self).find(|tier| tier.match_limit() >= steps).unwrap_or(Self(Self::COUNT - 1))
    }

    fn match_limit(self) -> usize {
        4 << (2 * self.0)
    }

    fn next(self) -> Option<Self> {
        (self.0 + 1 < Self::COUNT).then_some(Self(self.0 + 1))
    }
}

/// Where a match of no length counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum EmptyMatch {
    Anywhere,
    NotAtStart,
    Nowhere,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Options {
    caseless: bool,
    multi_line: bool,
    dotall: bool,
    extended: bool,
    empty_match: EmptyMatch,
}

impl Options {
    fn new(letters: &[u8], empty_match: EmptyMatch) -> Self {
        Self {
            caseless: letters.contains(&b'i'),
            multi_line: letters.contains(&b'm'),
            dotall: letters.contains(&b's'),
            extended: letters.contains(&b'x'),
            empty_match,
        }
    }

    fn compile(self, match_limit: usize, text: &str) -> Result<Regex, pcre2::Error> {
        let empty_match = match self.empty_match {
            EmptyMatch::Anywhere => "",
            EmptyMatch::NotAtStart => "(*NOTEMPTY_ATSTART)",
            EmptyMatch::Nowhere => "(*NOTEMPTY)",
        };
        let mut builder = RegexBuilder::new();
        builder.caseless(self.caseless).multi_line(self.multi_line).dotall(self.dotall).extended(self.extended);
        builder.build(&format!("(*LIMIT_MATCH={match_limit})(*LIMIT_HEAP={MOST_HEAP_KIB}){empty_match}{text}"))
    }
}

/// Compiles a user map's pattern with the options `i`, `m`, `s` and `x`, as far as `letters` has them.
pub(crate) fn compile(text: &[u8], letters: &[u8]) -> Result<Regex, pcre2::Error> {
    Options::new(letters, EmptyMatch::Anywhere).compile(MATCH_LIMIT_OF_MAPS, &as_utf8(text))
}

/// The library takes a pattern as UTF-8, so other bytes go as escapes.
fn as_utf8(pattern: &[u8]) -> String {
    let mut text = String::with_capacity(pattern.len());
    for chunk in pattern.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// A valid pattern.
struct Pattern {
    text: String,
    options: Options,
    outline: Outline,
    /// Compiled with each limit that has been needed.
    tiers: [OnceCell<Option<Box<Regex>>>; Tier::COUNT],
}

/// `None` for one that is not valid.
type PatternsByText = HashMap<Box<[u8]>, Option<Rc<Pattern>>>;

#[derive(Default)]
struct Cache {
    patterns: HashMap<Options, PatternsByText>,
    count: usize,
    bytes: usize,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

impl Pattern {
    /// The compiled pattern, or `None` if it is not valid.
    fn cached(text: &[u8], options: Options) -> Option<Rc<Self>> {
        CACHE.with_borrow_mut(|cache| {
            if let Some(pattern) = cache.patterns.get(&options).and_then(|patterns| patterns.get(text)) {
                return pattern.clone();
            }
            if cache.count >= MOST_CACHED || cache.bytes > MOST_CACHED_BYTES {
                *cache = Cache::default();
            }
            let pattern = Self::new(text, options);
            cache.patterns.entry(options).or_default().insert(text.into(), pattern.clone());
            cache.count += 1;
            cache.bytes += text.len();
            pattern
        })
    }

    fn new(text: &[u8], options: Options) -> Option<Rc<Self>> {
        let text = as_utf8(text);
        // A pattern's own limits would replace ours.
        if text.contains("(*LIMIT_") {
            return None;
        }
        let outline = Outline::of(&text);
        // PCRE2 would count a repeat that it has made possessive as one step, however far it reads.
        let text = format!("(*NO_AUTO_POSSESS){text}");
        let pattern = Self { text, options, outline, tiers: Default::default() };
        pattern.compiled(search::first_tier(&pattern.outline, 1))?;
        Some(Rc::new(pattern))
    }

    fn compiled(&self, tier: Tier) -> Option<&Regex> {
        let compile = || self.options.compile(tier.match_limit(), &self.text).ok().map(Box::new);
        self.tiers[tier.0].get_or_init(compile).as_deref()
    }
}
