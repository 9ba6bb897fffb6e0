//! The library's tests, in one binary because linking is slow.

mod ads;
mod corpus;
mod forms;
mod functions;
mod hostile;
mod long;
mod partial;
mod properties;
mod streams;
mod traits;

use classad::{Ad, At, Attribute, Context, Expr, Residual, Value, specialize};

const NOW: At = At(1_800_000_000);

fn ad(lines: &[&str]) -> Ad {
    lines.iter().map(|line| Attribute::parse(line.as_bytes()).unwrap()).collect()
}

fn expr(text: &str) -> Expr {
    Expr::parse(text).unwrap()
}

fn sample_file(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/cases/ads/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn sample(name: &str) -> Ad {
    let [ad] = &classad::forms::read(&sample_file(name))[..] else { panic!("{name} should hold one ad") };
    ad.clone().unwrap()
}

/// Works a residual out against the other ad, or gives `None` where `specialize` promises nothing.
fn finish(residual: &Residual, other: &Ad, context: &dyn Context) -> Option<Value> {
    let finish = |part: &Residual| finish(part, other, context);
    Some(match residual {
        Residual::Constant(value) => value.clone(),
        Residual::Other(name) => match other.get(name).map(|found| specialize(found.expr(), other, context)) {
            None => Value::Undefined,
            Some(Residual::Constant(value)) => value,
            Some(_) => return None,
        },
        Residual::Unary(op, operand) => op.apply(&finish(operand)?),
        Residual::Binary(op, left, right) => {
            let left = finish(left)?;
            op.short_circuit(&left).or_else(|| Some(op.apply(&left, &finish(right)?)))?
        }
        Residual::Conditional(condition, yes, no) => match finish(condition)?.branch() {
            Ok(truth) => finish(if truth { yes } else { no })?,
            Err(result) => result,
        },
        Residual::Call(function, arguments) => {
            function.apply(&arguments.iter().map(finish).collect::<Option<Vec<_>>>()?, context)
        }
        Residual::Opaque => return None,
    })
}
