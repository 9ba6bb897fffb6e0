//! A job's `countMatches` and `evalInEachContext` over the slots' devices, such as `AvailableGPUs`.
//!
//! Slots that are alike in all that such a call can read form a *kind*. The plain evaluator makes the call once for
//! each kind, and a formula then looks each row's result up by its kind.

use classad::{Ad, BinaryOp, Context, Expr, Function, Name, RecordCall, Residual, Value};
use foldhash::{HashMap, HashSet};

use super::column::Column;
use super::memo::{Memo, MemoKey};
use super::rows::Table;
use super::stand_ins;
use crate::matching::folded::digest_of;

/// A job that tells more kinds apart, as by the devices' ids, is left to the judge.
const MOST_KINDS: usize = 512;
const REMEMBERED_RESULTS: usize = 256;

/// The kinds of slot that calls with one [`RecordCall`] tell apart.
#[derive(Debug)]
pub(super) struct Kinds {
    /// The made-up attribute that has each row's kind.
    pub column: Name,
    by_fingerprint: HashMap<Vec<u8>, usize>,
    /// One slot of each kind.
    examples: Vec<Ad>,
    /// The names by which the slots' lists refer to their devices.
    elements: HashSet<Name>,
    has_too_many: bool,
    results: Memo<CallText, Vec<Value>>,
}

/// A call and the job's attributes that it can read.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct CallText(Vec<u8>);

impl MemoKey for CallText {
    fn bytes(&self) -> usize {
        self.0.len()
    }
}

impl Kinds {
    pub fn new(number: usize) -> Self {
        Self {
            column: stand_ins::made_up("kind", number),
            by_fingerprint: HashMap::default(),
            examples: Vec::new(),
            elements: HashSet::default(),
            has_too_many: false,
            results: Memo::keeping(REMEMBERED_RESULTS),
        }
    }

    /// Adds the kinds of new rows to `column`.
    pub fn extend(&mut self, reads: &RecordCall, column: &mut Column, table: Table<'_>) {
        for row in table.after(column.len()) {
            match table.slot_at(row).filter(|_| !self.has_too_many) {
                Some(listed) => column.push(self.kind_of(reads, &listed.lasting_ad()).map(Value::from)),
                None => column.push_filler(),
            }
        }
    }

    fn kind_of(&mut self, reads: &RecordCall, slot: &Ad) -> Option<usize> {
        let read = reads.read(slot)?;
        self.elements.extend(read.elements);
        let kind = *self.by_fingerprint.entry(read.fingerprint).or_insert_with(|| {
            self.examples.push(slot.clone());
            self.examples.len() - 1
        });
        self.has_too_many |= kind >= MOST_KINDS;
        Some(kind)
    }

    /// A formula for what `call`, which is in `job`, gives against each row.
    pub fn stand_in(&mut self, call: &Expr, reads: &RecordCall, job: &Ad, cx: &dyn Context) -> Option<Residual> {
        if self.has_too_many || job.iter().any(|attribute| self.elements.contains(attribute.name())) {
            return None;
        }
        let mut text = call.to_new_syntax().into_bytes();
        // Within a record, a folded `TARGET.x` means another ad than a written one, but has the same text.
        text.extend(digest_of(call).to_le_bytes());
        for attribute in reads.names().iter().filter_map(|name| job.get(name)) {
            text.push(0);
            text.extend(attribute.line());
        }
        let results = self.results.entry(CallText(text), self.examples.len() * size_of::<Value>());
        for example in &self.examples[results.len()..] {
            results.push(plain_or_error(classad::evaluate(call, job, Some(example), cx)));
        }
        let by_kind = Residual::Constant(results.clone().into());
        let result = Residual::Binary(BinaryOp::Subscript, by_kind.into(), Residual::Other(self.column.clone()).into());
        if !results.iter().any(Value::is_error) {
            return Some(result);
        }
        // An evaluation that was cut off is `error` too, and says nothing of the other slots of its kind.
        let is_error = Residual::Call(Function::named("isError")?, vec![result.clone()]);
        Some(Residual::Conditional(is_error.into(), Residual::Opaque.into(), result.into()))
    }
}

/// A list of lists or records is not evaluated to the end where it is used, so its value would not stand for it.
fn plain_or_error(result: Value) -> Value {
    let is_nested = |element: &Value| matches!(element, Value::List(_) | Value::Record(_));
    if result.as_list().is_some_and(|elements| elements.iter().any(is_nested)) { Value::Error } else { result }
}
