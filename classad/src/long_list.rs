//! What is worked out once about a long list that is read again and again, such as the hosts that a job avoids.
//!
//! This only saves time. Results and the steps that they count for are the same whatever is remembered.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;

use crate::Value;

/// Shorter lists are read through each time.
const FEWEST_BYTES: usize = 1024;
const FEWEST_ELEMENTS: usize = 256;

/// What one thread remembers.
const MOST_LISTS: usize = 32;
const MOST_WEIGHT: usize = 1 << 20;

/// Making a set takes about as long as reading the list this many times.
const READS_BEFORE_SET: usize = 4;

thread_local! {
    /// The most recently used comes first.
    static RECENT: RefCell<VecDeque<Rc<LongList>>> = RefCell::default();
}

/// How a set holds the items of a list.
#[derive(Clone, Copy)]
pub(crate) enum Spelling {
    Exact,
    LowerCase,
    /// With the white space around them.
    Untrimmed,
}

impl Spelling {
    pub fn of(self, item: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::LowerCase => item.to_ascii_lowercase().into(),
            Self::Exact | Self::Untrimmed => item.into(),
        }
    }
}

/// The items of a list, to be looked up.
pub(crate) struct ItemSet {
    spelling: Spelling,
    items: HashSet<Box<[u8]>>,
}

/// A list, or a string with the separators that make it one.
pub(crate) struct LongList {
    /// Holding it keeps its address from being used again.
    source: Value,
    separators: Box<[u8]>,
    weight: usize,
    reads: Cell<usize>,
    /// One for each [`Spelling`].
    sets: [OnceCell<ItemSet>; 3],
    split: OnceCell<Value>,
}

impl LongList {
    /// `None` if `source` is not long.
    #[inline]
    pub fn of(source: &Value, separators: &[u8]) -> Option<Rc<Self>> {
        let is_long = match source {
            Value::String(text) => text.as_bytes().len() >= FEWEST_BYTES,
            Value::List(elements) => elements.len() >= FEWEST_ELEMENTS,
            _ => false,
        };
        is_long.then(|| Self::recent(source, separators).unwrap_or_else(|| Self::remember(source, separators)))
    }

    fn recent(source: &Value, separators: &[u8]) -> Option<Rc<Self>> {
        RECENT.with_borrow_mut(|recent| {
            let position = recent.iter().position(|list| list.is(source) && *list.separators == *separators)?;
            let list = recent.remove(position)?;
            recent.push_front(Rc::clone(&list));
            Some(list)
        })
    }

    fn remember(source: &Value, separators: &[u8]) -> Rc<Self> {
        let list = Rc::new(Self {
            source: source.clone(),
            separators: separators.into(),
            weight: source.as_list().map_or_else(|| source.weight(), weight_of_elements),
            reads: Cell::new(0),
            sets: Default::default(),
            split: OnceCell::new(),
        });
        RECENT.with_borrow_mut(|recent| {
            recent.truncate(MOST_LISTS - 1);
            recent.push_front(Rc::clone(&list));
            while recent.iter().map(|list| list.weight + list.separators.len()).sum::<usize>() > MOST_WEIGHT {
                recent.pop_back();
            }
        });
        list
    }

    fn is(&self, source: &Value) -> bool {
        match (&self.source, source) {
            (Value::String(a), Value::String(b)) => std::ptr::eq(a.as_bytes(), b.as_bytes()),
            (Value::List(a), Value::List(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    /// The set of the list's `items`, once the list has been read often enough for that to pay.
    pub fn set<'a>(&self, spelling: Spelling, items: impl Iterator<Item = &'a [u8]>) -> Option<&ItemSet> {
        self.reads.update(|reads| reads + 1);
        let is_worth_it = self.reads.get() > READS_BEFORE_SET;
        is_worth_it.then(|| self.sets[spelling as usize].get_or_init(|| ItemSet::new(spelling, items)))
    }

    /// What `split` makes of the string.
    pub fn split(&self, split: impl FnOnce() -> Value) -> Value {
        self.split.get_or_init(split).clone()
    }
}

impl ItemSet {
    fn new<'a>(spelling: Spelling, items: impl Iterator<Item = &'a [u8]>) -> Self {
        Self { spelling, items: items.map(|item| spelling.of(item).into()).collect() }
    }

    pub fn contains(&self, item: &[u8]) -> bool {
        self.items.contains(&*self.spelling.of(item))
    }
}

pub(crate) fn weight_of_elements(elements: &[Value]) -> usize {
    elements.iter().map(|element| 1 + element.weight()).sum()
}
