//! Columns against the language's own operators, on values chosen to be awkward.

use classad::{At, BinaryOp, Name, Residual, Value};

use super::column::Column;
use super::formula::{self, Leaves};
use super::rows::Members;
use super::vector::Vector;

struct Columns([Column; 2]);

impl<'a> Leaves<'a> for &'a Columns {
    fn constant(&self, value: &Value) -> Vector<'a> {
        Vector::Same(Some(value.clone()))
    }

    fn other(&self, name: &Name) -> Vector<'a> {
        let column = &self.0[usize::from(name.as_str() == "b")];
        column.vector(&Members::Run(0..column.len()))
    }
}

#[test]
fn every_operator_gives_down_a_column_what_it_gives_on_each_row() {
    use BinaryOp::*;
    let ops =
        [Add, Subtract, Multiply, Divide, Less, LessOrEqual, Greater, GreaterOrEqual, Equal, NotEqual, Is, And, Or];
    let kinds: [Vec<Value>; 6] = [
        [0, 1, -1, 7, -7, 1000].map(Value::from).into(),
        [3, -5, 94_906_267, (1i64 << 53) - 1, -(1 << 52)].map(Value::from).into(),
        [0.0, -0.0, 0.1, -2.5, 1e308].map(Value::from).into(),
        [0.5, 3.0, -1e-300].map(Value::from).into(),
        [true, false].map(Value::from).into(),
        vec![Value::Undefined, Value::Error, i64::MAX.into(), f64::NAN.into(), "a".into(), 2.into()],
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..4000 {
        let len = [1, 3, 20, 300][rng.usize(..4)];
        let values = [(); 2].map(|()| {
            let kind = &kinds[rng.usize(..kinds.len())];
            let kind = &kind[rng.usize(..kind.len())..];
            (0..len).map(|_| kind[rng.usize(..kind.len())].clone()).collect::<Vec<_>>()
        });
        let mut columns = Columns(Default::default());
        for (column, values) in columns.0.iter_mut().zip(&values) {
            values.iter().for_each(|value| column.push(Some(value.clone())));
        }
        let (inner, outer) = (ops[rng.usize(..ops.len())], ops[rng.usize(..ops.len())]);
        let [a, b] = ["a", "b"].map(|name| Box::new(Residual::Other(Name::new(name))));
        let formula = Residual::Binary(outer, Box::new(Residual::Binary(inner, a, b.clone())), b);

        let results = formula::evaluate(&formula, &&columns, len, &At(0)).to_vec(len, Clone::clone);
        for ((a, b), got) in values[0].iter().zip(&values[1]).zip(results) {
            assert_eq!(got, Some(outer.apply(&inner.apply(a, b), b)), "({a} {inner:?} {b}) {outer:?} {b}");
        }
    }
}
