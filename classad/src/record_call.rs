//! What `countMatches` and `evalInEachContext` can read of the two ads.
//!
//! Every machine has its own names and ids for its GPUs, but a job asks about few of their properties, and in those
//! most machines are alike.

use crate::expr::Kind;
use crate::functions::{Callee, SpecialForm};
use crate::name::Special;
use crate::references::scope_named_by;
use crate::{Ad, Attribute, Expr, Name, Scope};

/// A call that reads more is not analysed.
const MOST_NAMES: usize = 64;

/// A call of `countMatches` or `evalInEachContext` on a list of records in the other ad, as far as it reads that ad.
///
/// ```
/// use classad::{Ad, Expr, RecordCall};
///
/// let job: Ad = "RequireGPUs = Capability >= 8".parse()?;
/// let call = RecordCall::of(&Expr::parse("countMatches(MY.RequireGPUs, TARGET.GPUList)")?, &job).unwrap();
///
/// let one: Ad = "GPUList = { A }\nA = [ Id = 1; Capability = 8.6 ]".parse()?;
/// let other: Ad = "GPUList = { B }\nB = [ Id = 2; Capability = 8.6 ]".parse()?;
/// assert_eq!(call.read(&one).unwrap().fingerprint, call.read(&other).unwrap().fingerprint);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RecordCall {
    list: Name,
    names: Vec<Name>,
}

/// What a [`RecordCall`] can read of one other ad.
#[derive(Debug, Default)]
pub struct RecordsRead {
    /// The call gives the same against two ads with equal fingerprints, unless its own ad has one of their `elements`.
    pub fingerprint: Vec<u8>,
    /// The names by which the list refers to its records. They are sought in the call's own ad first.
    pub elements: Vec<Name>,
}

impl RecordCall {
    /// `None` if `call`, which is written in `my`, is no such call, or if what it reads cannot be told from its text.
    pub fn of(call: &Expr, my: &Ad) -> Option<Self> {
        let Kind::Call(call) = call.kind() else { return None };
        let (Callee::SpecialForm(SpecialForm::CountMatches | SpecialForm::EvalInEachContext), [each, list]) =
            (call.callee, &call.arguments[..])
        else {
            return None;
        };
        let list = match list.kind() {
            Kind::Reference(name) if !my.contains(name) => name,
            Kind::Target(Some(name)) => name,
            Kind::Select(base, name) if is_prefix(base) && scope_named_by(base) == Some(Scope::Target) => name,
            _ => return None,
        };
        if my.may_hide_special_name() || list.special() != Special::No {
            return None;
        }
        Some(Self { list: list.clone(), names: names_reached(each, my)? })
    }

    /// The names that it may look up, in a record or in either ad. It reads no other attribute of its own ad.
    pub fn names(&self) -> &[Name] {
        &self.names
    }

    /// `None` if the call may read something there that is not a constant.
    pub fn read(&self, other: &Ad) -> Option<RecordsRead> {
        let mut read = RecordsRead::default();
        self.read_names(other, &mut read)?;
        let list = other.get(&self.list);
        let Some(Kind::List(elements)) = list.map(|list| list.expr().kind()) else {
            return read.add_constant(list).map(|()| read);
        };
        for element in elements {
            let record = match element.kind() {
                Kind::Reference(name) if name.special() == Special::No => {
                    read.elements.push(name.clone());
                    read.fingerprint.push(b'&');
                    other.get(name)?.expr()
                }
                _ => element,
            };
            let Kind::Record(record) = record.kind() else { return None };
            read.fingerprint.push(b'[');
            self.read_names(record, &mut read)?;
        }
        Some(read)
    }

    fn read_names(&self, ad: &Ad, read: &mut RecordsRead) -> Option<()> {
        if ad.may_hide_special_name() {
            return None;
        }
        self.names.iter().try_for_each(|name| read.add_constant(ad.get(name)))
    }
}

impl RecordsRead {
    fn add_constant(&mut self, attribute: Option<&Attribute>) -> Option<()> {
        let text = match attribute {
            Some(attribute) => attribute.is_constant().then(|| attribute.text())?,
            None => &[],
        };
        self.fingerprint.push(b'=');
        self.fingerprint.extend(text.len().to_le_bytes());
        self.fingerprint.extend(text);
        Some(())
    }
}

/// Whether `base` is `MY` or `TARGET`.
fn is_prefix(base: &Expr) -> bool {
    matches!(base.kind(), Kind::Reference(name) if matches!(name.special(), Special::My | Special::Target))
}

/// The names in `expr` and in the attributes of `my` that those name. `None` if it may read anything else.
fn names_reached(expr: &Expr, my: &Ad) -> Option<Vec<Name>> {
    let mut names: Vec<Name> = Vec::new();
    let mut pending = vec![expr];
    while let Some(part) = pending.pop() {
        let name = match part.kind() {
            Kind::Reference(name) | Kind::Target(Some(name)) => name,
            Kind::Select(base, name) if is_prefix(base) => name,
            Kind::Select(..) | Kind::Absolute(_) | Kind::Target(None) | Kind::Record(_) => return None,
            Kind::Call(call)
                if !matches!(call.callee, Callee::Pure(_) | Callee::SpecialForm(SpecialForm::IfThenElse)) =>
            {
                return None;
            }
            kind => {
                kind.for_each_child(|child| pending.push(child));
                continue;
            }
        };
        if !matches!(name.special(), Special::No | Special::CurrentTime) || names.len() == MOST_NAMES {
            return None;
        }
        if !names.contains(name) {
            names.push(name.clone());
            pending.extend(my.get(name).map(Attribute::expr));
        }
    }
    Some(names)
}
