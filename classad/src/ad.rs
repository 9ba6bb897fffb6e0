//! Ads: sets of attributes.

use std::fmt;
use std::sync::Arc;

use crate::forms::{self, Form};
use crate::name::{Key, Special};
use crate::table::Table;
use crate::unparse::{Style, Writer};
use crate::{AsName, Attribute, Context, Expr, Name, SystemClock, Value};

/// A ClassAd: attributes, found by name without regard to case.
///
/// Clones share what they have in common, so cloning a large ad and changing a few attributes is cheap.
#[derive(Clone, Default)]
pub struct Ad {
    base: Arc<Table>,
    changes: Vec<Change>,
    /// Has a bit set for the hash of each name in `changes`, so that most look-ups can skip them.
    changed: u64,
    changed_special_name: bool,
}

#[derive(Clone)]
struct Change {
    hash: u32,
    attribute: Attribute,
    in_base: bool,
    removed: bool,
}

/// Beyond this many changes they are merged into a new base.
const MAX_CHANGES: usize = 64;
const USUAL_CHANGES: usize = 6;

fn bit(hash: u32) -> u64 {
    1 << (hash % 64)
}

impl Ad {
    /// An empty ad.
    pub fn new() -> Self {
        Self::default()
    }

    /// The attribute with this name.
    #[inline]
    pub fn get(&self, name: impl AsName) -> Option<&Attribute> {
        self.find(name.key())
    }

    /// Whether the ad has an attribute with this name.
    #[inline]
    pub fn contains(&self, name: impl AsName) -> bool {
        self.get(name).is_some()
    }

    fn find(&self, key: Key<'_>) -> Option<&Attribute> {
        match self.change(key) {
            Some(index) => self.changes[index].current(),
            None => self.base.get(key),
        }
    }

    #[inline(always)]
    fn change(&self, key: Key<'_>) -> Option<usize> {
        if self.changed & bit(key.hash) == 0 {
            return None;
        }
        self.changes.iter().position(|change| change.hash == key.hash && change.attribute.name().matches(key))
    }

    /// Adds an attribute, in place of any with its name.
    pub fn insert(&mut self, attribute: Attribute) {
        self.record(attribute, false);
    }

    /// Sets an attribute to a value or an expression. A string is taken as a string, never parsed.
    pub fn set(&mut self, name: impl Into<Name>, expr: impl Into<Expr>) {
        self.insert(Attribute::new(name, expr));
    }

    /// Takes an attribute out.
    pub fn remove(&mut self, name: impl AsName) -> Option<Attribute> {
        let attribute = self.get(name)?.clone();
        self.record(attribute.clone(), true);
        Some(attribute)
    }

    fn record(&mut self, attribute: Attribute, removed: bool) {
        let key = attribute.name().key();
        if let Some(index) = self.change(key) {
            self.changes[index].attribute = attribute;
            self.changes[index].removed = removed;
            return;
        }
        if self.changes.is_empty() {
            self.changes.reserve(USUAL_CHANGES);
        }
        self.changed |= bit(key.hash);
        self.changed_special_name |= attribute.name().special() != Special::No;
        self.changes.push(Change { hash: key.hash, in_base: self.base.get(key).is_some(), attribute, removed });
        if self.changes.len() > MAX_CHANGES {
            *self = self.iter().cloned().collect();
        }
    }

    /// The attributes, in the order in which their names were first added.
    pub fn iter(&self) -> impl Iterator<Item = &Attribute> + Clone {
        let kept = self.base.attributes().iter().filter_map(|attribute| {
            let change = if self.changes.is_empty() { None } else { self.change(attribute.name().key()) };
            change.map_or(Some(attribute), |index| self.changes[index].current())
        });
        kept.chain(self.changes.iter().filter(|change| !change.in_base).filter_map(Change::current))
    }

    /// The attributes that the ad was built with and still has. With [`Self::changed`] they make up the whole.
    ///
    /// The split is a matter of speed alone: an ad with many changes is built anew.
    pub fn unchanged(&self) -> impl Iterator<Item = &Attribute> {
        self.base.attributes().iter().filter(|attribute| self.change(attribute.name().key()).is_none())
    }

    /// The attributes that have been set since the ad was built.
    pub fn changed(&self) -> impl Iterator<Item = &Attribute> {
        self.changes.iter().filter_map(Change::current)
    }

    /// Whether [`Self::unchanged`] is known to be the same for both, without looking at those attributes.
    pub fn has_same_unchanged(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.base, &other.base) && self.replaced().eq(other.replaced())
    }

    fn replaced(&self) -> impl Iterator<Item = &Name> {
        self.changes.iter().filter(|change| change.in_base).map(|change| change.attribute.name())
    }

    /// The number of attributes.
    pub fn len(&self) -> usize {
        let added = self.changes.iter().filter(|change| !change.in_base && !change.removed).count();
        let removed = self.changes.iter().filter(|change| change.in_base && change.removed).count();
        self.base.attributes().len() + added - removed
    }

    /// Whether the ad has no attributes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Evaluates an attribute of this ad, in a match with `target` if there is one. Undefined if this ad lacks it.
    pub fn evaluate(&self, name: impl AsName, target: Option<&Ad>, context: &dyn Context) -> Value {
        self.get(name).map_or(Value::Undefined, |attribute| crate::evaluate(attribute.expr(), self, target, context))
    }

    /// An attribute that evaluates to a string, on this ad alone and by the system's clock.
    pub fn string(&self, name: impl AsName) -> Option<String> {
        match self.evaluate(name, None, &SystemClock) {
            Value::String(text) => Some(text.to_string_lossy().into_owned()),
            _ => None,
        }
    }

    /// As [`string`](Self::string), for what [`Value::as_integer`] accepts.
    pub fn integer(&self, name: impl AsName) -> Option<i64> {
        self.evaluate(name, None, &SystemClock).as_integer()
    }

    /// As [`string`](Self::string), for what [`Value::as_number`] accepts.
    pub fn number(&self, name: impl AsName) -> Option<f64> {
        self.evaluate(name, None, &SystemClock).as_number()
    }

    /// As [`string`](Self::string), for what [`Value::as_bool`] accepts.
    pub fn boolean(&self, name: impl AsName) -> Option<bool> {
        self.evaluate(name, None, &SystemClock).as_bool()
    }

    /// Those that may be written out.
    pub(crate) fn public_attributes(&self) -> Vec<&Attribute> {
        self.iter().filter(|attribute| !attribute.is_private()).collect()
    }

    /// Whether the ad may have an attribute that hides a name such as `TARGET`.
    #[inline]
    pub(crate) fn may_hide_special_name(&self) -> bool {
        self.changed_special_name || self.base.has_special_name
    }
}

impl Change {
    fn current(&self) -> Option<&Attribute> {
        (!self.removed).then_some(&self.attribute)
    }
}

impl FromIterator<Attribute> for Ad {
    /// Of several attributes with one name, the last wins.
    fn from_iter<I: IntoIterator<Item = Attribute>>(attributes: I) -> Self {
        let base = Arc::new(Table::new(attributes.into_iter().collect()));
        Self { base, changes: Vec::new(), changed: 0, changed_special_name: false }
    }
}

impl<'a> IntoIterator for &'a Ad {
    type Item = &'a Attribute;
    type IntoIter = Box<dyn Iterator<Item = &'a Attribute> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}

impl Extend<Attribute> for Ad {
    fn extend<I: IntoIterator<Item = Attribute>>(&mut self, attributes: I) {
        for attribute in attributes {
            self.insert(attribute);
        }
    }
}

/// Ads are equal if they have equal attributes, in whatever order.
impl PartialEq for Ad {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().all(|attribute| other.get(attribute.name()) == Some(attribute))
    }
}

impl Eq for Ad {}

/// One line in new syntax, which `FromStr` reads back as the same ad. With `{:#}` it is a line for each attribute, as
/// `condor_status -long` writes it. [Private](Attribute::is_private) attributes are left out.
///
/// ```
/// let ad: classad::Ad = "Name = \"slot1\"\nCpus = 4\nClaimId = \"secret\"".parse()?;
/// assert_eq!(ad.to_string(), r#"[ Name = "slot1"; Cpus = 4 ]"#);
/// assert_eq!(format!("{ad:#}"), "Cpus = 4\nName = \"slot1\"\n");
/// # Ok::<(), classad::forms::FormError>(())
/// ```
impl fmt::Display for Ad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            let file = forms::write(Form::Long, [self]);
            return f.write_str(&String::from_utf8_lossy(file.strip_suffix(b"\n").unwrap_or(&file)));
        }
        let text = Writer::write(Style::Exact, |writer| writer.attributes(&self.public_attributes()));
        f.pad(&String::from_utf8_lossy(&text))
    }
}

/// Private values are left out.
impl fmt::Debug for Ad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
