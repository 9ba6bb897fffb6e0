//! Expressions and values to text.

use fish_printf::sprintf;

use crate::expr::Kind;
use crate::name::compare_ignoring_case;
use crate::operators::{POSTFIX_PRECEDENCE, UNARY_PRECEDENCE};
use crate::parse::tokens;
use crate::{Ad, Attribute, BinaryOp, Expr, Name, Value, calendar, stack};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// Old syntax, as on the wire.
    Old,
    New,
    /// New syntax, with lists and records spread over lines.
    Pretty,
    /// New syntax, with every digit of a real.
    Exact,
}

pub(crate) struct Writer {
    out: Vec<u8>,
    style: Style,
    indent: usize,
}

impl Writer {
    pub fn write(style: Style, write: impl FnOnce(&mut Self)) -> Vec<u8> {
        let mut writer = Self { out: Vec::new(), style, indent: 0 };
        write(&mut writer);
        writer.out
    }

    pub fn push(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(bytes);
    }

    pub fn expr(&mut self, expr: &Expr) {
        stack::with_room(|| self.node(expr.kind()));
    }

    fn node(&mut self, kind: &Kind) {
        match kind {
            Kind::Literal(value) => self.value(value),
            Kind::Duration(seconds) => self.push(&format!("relTime(\"{}\")", calendar::readable_duration(*seconds))),
            Kind::Reference(name) => self.name(name),
            Kind::Absolute(name) => {
                self.push(".");
                self.name(name);
            }
            Kind::Select(base, name) => {
                // After a number the dot would pass for a decimal point.
                let is_number = matches!(base.as_literal(), Some(Value::Integer(_)));
                self.operand(base, POSTFIX_PRECEDENCE + u8::from(is_number));
                self.selector(name);
            }
            Kind::Target(name) => {
                self.push("TARGET");
                if let Some(name) = name {
                    self.selector(name);
                }
            }
            Kind::Parentheses(inner) => self.bracketed("(", inner, ")"),
            Kind::Unary(op, operand) => {
                self.push(" ");
                self.push(op.symbol());
                self.operand(operand, UNARY_PRECEDENCE);
            }
            Kind::Binary(op, left, right) => self.binary(*op, left, right),
            Kind::Conditional(condition, yes, no) => {
                self.operand(condition, 1);
                self.bracketed(" ? ", yes, " : ");
                self.expr(no);
            }
            Kind::Call(call) => {
                self.push(call.name.as_str());
                self.push("(");
                for (index, argument) in call.arguments.iter().enumerate() {
                    self.bracketed(if index == 0 { "" } else { "," }, argument, "");
                }
                self.push(")");
            }
            Kind::List(elements) => self.list(elements, Self::expr),
            Kind::Record(ad) => self.record(ad),
        }
    }

    fn bracketed(&mut self, open: &str, expr: &Expr, close: &str) {
        self.push(open);
        self.expr(expr);
        self.push(close);
    }

    /// A parsed tree has all the brackets it needs, but a flattened one may not.
    fn operand(&mut self, expr: &Expr, loosest: u8) {
        let precedence = match expr.kind() {
            Kind::Conditional(..) => 0,
            Kind::Binary(op, ..) => op.precedence(),
            Kind::Unary(..) => UNARY_PRECEDENCE,
            _ => POSTFIX_PRECEDENCE,
        };
        if precedence < loosest { self.bracketed("(", expr, ")") } else { self.expr(expr) }
    }

    fn binary(&mut self, op: BinaryOp, left: &Expr, right: &Expr) {
        self.operand(left, op.precedence());
        let symbol = match op {
            BinaryOp::Subscript => return self.bracketed("[", right, "]"),
            BinaryOp::Is if self.style != Style::Old => "is",
            BinaryOp::Isnt if self.style != Style::Old => "isnt",
            _ => op.symbol(),
        };
        self.push(" ");
        self.push(symbol);
        self.push(" ");
        self.operand(right, POSTFIX_PRECEDENCE.min(op.precedence() + 1));
    }

    /// HTCondor never quotes a name after a dot, and then cannot read it back, or reads it as further attributes.
    /// Only old syntax, which has one attribute to a line, does likewise.
    fn selector(&mut self, name: &Name) {
        self.push(".");
        if self.style == Style::Old || name.as_str().eq_ignore_ascii_case("parent") {
            self.push(name.as_str())
        } else {
            self.name(name)
        }
    }

    fn name(&mut self, name: &Name) {
        let text = name.as_str().as_bytes();
        if tokens::is_word(text) && !tokens::is_keyword(text) && !text.eq_ignore_ascii_case(b"parent") {
            self.out.extend_from_slice(text);
        } else {
            self.quoted(text, b'\'');
        }
    }

    pub fn value(&mut self, value: &Value) {
        match value {
            Value::Undefined => self.push("undefined"),
            Value::Error => self.push("error"),
            Value::Boolean(boolean) => self.push(if *boolean { "true" } else { "false" }),
            Value::Integer(integer) => self.push(&integer.to_string()),
            Value::Real(real) => self.real(*real),
            Value::String(text) => self.quoted(text.as_bytes(), b'"'),
            Value::AbsTime { seconds, offset } => {
                self.push(&format!("absTime(\"{}\")", calendar::moment(*seconds, *offset)))
            }
            Value::RelTime(seconds) => self.push(&format!("relTime(\"{}\")", calendar::duration(*seconds))),
            Value::List(elements) => stack::with_room(|| self.list(elements, Self::value)),
            Value::Record(ad) => self.record(ad),
        }
    }

    fn real(&mut self, real: f64) {
        if real.is_nan() {
            self.push("real(\"NaN\")");
        } else if real.is_infinite() {
            self.push(if real < 0.0 { "real(\"-INF\")" } else { "real(\"INF\")" });
        } else if real == 0.0 || self.style == Style::Exact {
            self.push(&format!("{real:?}"));
        } else if self.style == Style::Old {
            let text = sprintf!("%.16G", real);
            self.push(&text);
            self.push(if text.contains(['.', 'E']) { "" } else { ".0" });
        } else {
            self.push(&sprintf!("%.15E", real));
        }
    }

    fn quoted(&mut self, text: &[u8], quote: u8) {
        self.out.push(quote);
        self.escaped(text, Some(quote));
        self.out.push(quote);
    }

    pub fn escaped(&mut self, text: &[u8], quote: Option<u8>) {
        for &byte in text {
            if Some(byte) == quote {
                self.out.extend([b'\\', byte]);
            } else if self.style == Style::Old || matches!(byte, b' '..=b'~') && byte != b'\\' {
                self.out.push(byte);
            } else if let Some(escape) = tokens::ESCAPES.iter().find(|escape| escape.1 == byte) {
                self.out.extend([b'\\', escape.0]);
            } else {
                self.push(&format!("\\{byte:03o}"));
            }
        }
    }

    fn list<T>(&mut self, elements: &[T], write: impl Fn(&mut Self, &T)) {
        self.container(["{", ",", "}"], 3, elements, write);
    }

    fn record(&mut self, ad: &Ad) {
        self.attributes(&in_record_order(ad));
    }

    pub fn attributes(&mut self, attributes: &[&Attribute]) {
        self.container(["[", "; ", "]"], 4, attributes, |writer, attribute| {
            writer.name(attribute.name());
            writer.bracketed(" = ", attribute.expr(), "");
        });
    }

    fn container<T>(
        &mut self,
        [open, separator, close]: [&str; 3],
        step: usize,
        items: &[T],
        write: impl Fn(&mut Self, &T),
    ) {
        let padding = if self.style == Style::Pretty { "" } else { " " };
        self.indent += step;
        self.new_line();
        self.push(open);
        self.push(padding);
        self.indent += step;
        for (index, item) in items.iter().enumerate() {
            self.push(if index == 0 { "" } else { separator });
            self.new_line();
            write(self, item);
        }
        self.indent -= step;
        self.new_line();
        self.push(padding);
        self.push(close);
        self.indent -= step;
    }

    fn new_line(&mut self) {
        if self.style == Style::Pretty {
            self.out.push(b'\n');
            self.out.resize(self.out.len() + self.indent, b' ');
        }
    }
}

/// A record's attributes as HTCondor writes them: by the length of the name, then by name.
pub(crate) fn in_record_order(ad: &Ad) -> Vec<&Attribute> {
    let mut attributes: Vec<_> = ad.iter().collect();
    attributes.sort_by(|a, b| {
        let a = a.name().as_str().as_bytes();
        let b = b.name().as_str().as_bytes();
        a.len().cmp(&b.len()).then_with(|| compare_ignoring_case(a, b))
    });
    attributes
}
