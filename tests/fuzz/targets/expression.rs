//! ClassAd text. The first line is an expression; the others are, in turn, of its own ad and of the other.
#![no_main]

use classad::{Expr, Interner, evaluate, evaluate_as_right, flatten, specialize};
use negotiator_fuzz::{NOW, ad_of};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.split(|&byte| byte == b'\n');
    let text = lines.next().unwrap_or_default();
    let (my, target) = (ad_of(lines.clone().step_by(2)), ad_of(lines.skip(1).step_by(2)));
    Expr::parse_new(text).iter().for_each(write_and_read);
    let line = Interner::new().attribute([b"A = ", text].concat());
    let Ok(expr) = Expr::parse(text) else { return };
    assert_eq!(line.unwrap().expr(), &expr);
    write_and_read(&expr);

    let flat = flatten(&expr, &my, &NOW);
    let _ = (specialize(&expr, &my, &NOW), expr.references(), flat.to_string());
    let _ = (evaluate(&expr, &my, Some(&target), &NOW).to_string(), evaluate_as_right(&flat, &my, &target, &NOW));
});

/// What is written can be read. That may tidy it, as `- 7` becomes a literal, but a second time changes nothing.
fn write_and_read(expr: &Expr) {
    let once = Expr::parse_new(expr.to_new_syntax()).unwrap();
    let text = once.to_new_syntax();
    let twice = Expr::parse_new(&text).unwrap();
    // As in HTCondor, a year before 1000, a duration's seventh digit and the sign of `-0` do not survive.
    assert!(twice == once || text.contains("Time(\"") || text.contains(" -0"), "{once} became {twice}");
}
