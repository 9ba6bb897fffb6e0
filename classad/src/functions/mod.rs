//! The built-in functions. Each file has a table of those that it defines.

pub(crate) mod convert;
mod jobs;
mod lists;
mod numbers;
mod patterns;
pub(crate) mod regex;
mod string_lists;
mod strings;
mod time;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::eval::MAX_STEPS;
use crate::{Context, Name, Value};
use regex::SearchSteps;

/// The longest string that a function makes. A longer one is `error`.
const MAX_TEXT: usize = 4 << 20;

/// A function's result. `Err` is `undefined` or `error`, so that `?` can pass those on.
type Answer = Result<Value, Value>;
type Arguments<'a> = &'a [&'a Value];

struct Builtin {
    name: &'static str,
    arity: RangeInclusive<usize>,
    reads: fn(usize, usize) -> Reads,
    body: Body,
    /// Whether this result, for the first elements of a list, is the result for all of it.
    stops_at: fn(&Value) -> bool,
    extra_steps: usize,
}

#[derive(Clone, Copy)]
enum Body {
    Plain(fn(Arguments<'_>, &dyn Context) -> Answer),
    /// It runs a regular expression, so the size of its arguments does not tell its cost.
    Searching(fn(Arguments<'_>, &mut SearchSteps) -> Answer),
}

impl Builtin {
    const fn new(
        name: &'static str,
        arity: RangeInclusive<usize>,
        run: fn(Arguments<'_>, &dyn Context) -> Answer,
    ) -> Self {
        Self::with_body(name, arity, Body::Plain(run))
    }

    const fn searching(
        name: &'static str,
        arity: RangeInclusive<usize>,
        run: fn(Arguments<'_>, &mut SearchSteps) -> Answer,
    ) -> Self {
        Self::with_body(name, arity, Body::Searching(run))
    }

    const fn with_body(name: &'static str, arity: RangeInclusive<usize>, body: Body) -> Self {
        Self { name, arity, reads: |_, _| Reads::Shape, body, stops_at: Value::is_error, extra_steps: 0 }
    }

    /// Says what is read of each argument, given its index and the number of arguments.
    const fn reading(self, reads: fn(usize, usize) -> Reads) -> Self {
        Self { reads, ..self }
    }

    const fn on_text(self) -> Self {
        self.reading(|_, _| Reads::Text)
    }

    /// For functions whose second argument is a list.
    const fn on_list(self) -> Self {
        self.reading(|index, _| if index == 1 { Reads::Elements } else { Reads::Shape })
    }

    const fn stopping_at(self, stops_at: fn(&Value) -> bool) -> Self {
        Self { stops_at, ..self }
    }

    const fn costing(self, extra_steps: usize) -> Self {
        Self { extra_steps, ..self }
    }
}

/// What a function reads of a list or record, whose parts are not evaluated unless they must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reads {
    /// Its type and size.
    Shape,
    /// How it is written.
    Text,
    /// The elements of a list, evaluated in the caller's scope.
    Elements,
    ElementsAsText,
    Everything,
}

/// A built-in function whose result depends only on the values of its arguments and on the [`Context`].
#[derive(Clone, Copy)]
pub struct Function(&'static Builtin);

impl Function {
    /// The function with this name, in any case. Those that do not take plain values, such as `eval`, and
    /// `random` have none.
    pub fn named(name: &str) -> Option<Self> {
        match Callee::named(&Name::new(name)) {
            Callee::Pure(function) => Some(function),
            _ => None,
        }
    }

    /// The name, as HTCondor's manual spells it.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// Calls the function.
    pub fn apply(self, arguments: &[Value], context: &dyn Context) -> Value {
        self.run(&arguments.iter().collect::<SmallVec<[_; 4]>>(), context)
    }

    /// As [`apply`](Self::apply), for values that lie in different places.
    #[inline]
    pub fn run(self, arguments: &[&Value], context: &dyn Context) -> Value {
        self.run_counting(arguments, context).0
    }

    /// As [`run`](Self::run), with the steps that it took besides the [`weight`](Value::weight) of its arguments.
    ///
    /// The count depends on the arguments alone.
    #[inline]
    pub fn run_counting(self, arguments: &[&Value], context: &dyn Context) -> (Value, usize) {
        self.run_within(arguments, context, MAX_STEPS)
    }

    /// As [`run_counting`](Self::run_counting), but a search that would take more than `most_steps` is not made.
    /// The result is then `error`, and the count is above `most_steps`.
    #[inline]
    pub fn run_within(self, arguments: &[&Value], context: &dyn Context, most_steps: usize) -> (Value, usize) {
        if !self.accepts(arguments.len()) {
            return (Value::Error, 0);
        }
        let mut steps = SearchSteps::up_to(most_steps);
        let (Ok(result) | Err(result)) = match self.0.body {
            Body::Plain(run) => run(arguments, context),
            Body::Searching(run) => run(arguments, &mut steps),
        };
        if steps.taken() > most_steps {
            return (Value::Error, steps.taken());
        }
        let steps = steps.taken() + self.0.extra_steps + result.weight();
        (result, steps)
    }

    #[inline]
    pub(crate) fn accepts(self, count: usize) -> bool {
        self.0.arity.contains(&count)
    }

    pub(crate) fn aborts_on_wrong_count(self) -> bool {
        self.0.name == "userHome"
    }

    pub(crate) fn reads(self, index: usize, count: usize) -> Reads {
        (self.0.reads)(index, count)
    }

    pub(crate) fn stops_at(self, result: &Value) -> bool {
        (self.0.stops_at)(result)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The functions that the evaluator carries out itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SpecialForm {
    IfThenElse,
    Debug,
    Eval,
    Random,
    Unparse,
    Unresolved,
    EvalInEachContext,
    CountMatches,
}

const SPECIAL_FORMS: [(&str, SpecialForm); 8] = [
    ("ifThenElse", SpecialForm::IfThenElse),
    ("debug", SpecialForm::Debug),
    ("eval", SpecialForm::Eval),
    ("random", SpecialForm::Random),
    ("unparse", SpecialForm::Unparse),
    ("unresolved", SpecialForm::Unresolved),
    ("evalInEachContext", SpecialForm::EvalInEachContext),
    ("countMatches", SpecialForm::CountMatches),
];

/// What a call calls, as settled by the parser.
#[derive(Clone, Copy)]
pub(crate) enum Callee {
    Pure(Function),
    SpecialForm(SpecialForm),
    /// Left to [`Context::call`].
    Host,
}

impl Callee {
    pub fn named(name: &Name) -> Self {
        static CALLEES: LazyLock<HashMap<Name, Callee>> = LazyLock::new(|| {
            let tables = [
                convert::TABLE,
                numbers::TABLE,
                lists::TABLE,
                strings::TABLE,
                string_lists::TABLE,
                patterns::TABLE,
                time::TABLE,
                jobs::TABLE,
            ];
            let pure = tables.into_iter().flatten().map(|builtin| (builtin.name, Callee::Pure(Function(builtin))));
            let forms = SPECIAL_FORMS.into_iter().map(|(name, form)| (name, Callee::SpecialForm(form)));
            pure.chain(forms).map(|(name, callee)| (Name::new(name), callee)).collect()
        });
        CALLEES.get(name).copied().unwrap_or(Self::Host)
    }
}

/// Passes `undefined` on.
fn defined(arguments: Arguments<'_>) -> Result<(), Value> {
    if arguments.iter().any(|argument| argument.is_undefined()) { Err(Value::Undefined) } else { Ok(()) }
}

/// Passes `error` on, or failing that `undefined`.
fn strict(arguments: Arguments<'_>) -> Result<(), Value> {
    if arguments.iter().any(|argument| argument.is_error()) { Err(Value::Error) } else { defined(arguments) }
}

fn string(value: &Value) -> Result<&[u8], Value> {
    value.as_bytes().ok_or(Value::Error)
}

fn string_or<'a>(arguments: Arguments<'a>, index: usize, default: &'a [u8]) -> Result<&'a [u8], Value> {
    arguments.get(index).map_or(Ok(default), |argument| string(argument))
}

fn list(value: &Value) -> Result<&[Value], Value> {
    value.as_list().ok_or(Value::Error)
}

/// Adds to a string that a function is making.
fn append(text: &mut Vec<u8>, more: &[u8]) -> Result<(), Value> {
    if text.len() + more.len() > MAX_TEXT {
        return Err(Value::Error);
    }
    text.extend_from_slice(more);
    Ok(())
}
