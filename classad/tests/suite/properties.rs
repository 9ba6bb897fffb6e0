//! Laws that hold for all expressions and ads. The seed is fixed.

use std::cell::Cell;
use std::collections::BTreeMap;

use classad::{Ad, Attribute, Expr, evaluate, flatten, forms, specialize};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::{NOW, finish, sample_file};

fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value) -> Result<(), TestCaseError>) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    TestRunner::new(config).run(&strategy, test).unwrap();
}

const LEAVES: &str = r#"0 1 2 -3 2.5 1e308 9223372036854775807 true false undefined error "" "a" "A,b" "1" "B+1" {1,2} {"a"} {} relTime(90)
    absTime(5,0) A B C D E A B C D E MY.A MY.C TARGET.A TARGET.B TARGET.D other.E CurrentTime MY TARGET parent .A LEFT.B"#;

/// Each `@` stands for an expression.
const SHAPES: &str = r#"(@) !@ -(@) ~@ @+@ @-@ @*@ @/@ @%@ @<@ @>=@ @==@ @!=@ @=?=@ @=!=@ @&&@ @&&@ @||@ @||@ @&@ @>>@ @>>>@ (@)?:(@) (@?@:@)
    (@)[@] (@).A {@,@} [A=@;F=@] [F=@].F ifThenElse(@,@,@) isUndefined(@) isList(@) size(@) sum(@) max(@) member(@,@) string(@)
    strcat(@,@) join(@,@) split(@) substr(@,@) int(@) bool(@) quantize(@,@) pow(@,@) regexp(@,@) replaceAll(@,@,@) stringListMember(@,@)
    anyCompare("<",@,@) versionGE(@,@) eval(@) debug(@) unparse(@) unresolved(@) countMatches(@,@) evalInEachContext(@,@)
    splitTime(@) formatTime(@,@) interval(@) userMap(@,@,@,@) nothing(@) size(@,@)"#;

fn text(depth: u32) -> impl Strategy<Value = String> {
    let words = |list: &'static str| select(list.split_whitespace().collect::<Vec<_>>());
    words(LEAVES).prop_map(String::from).prop_recursive(depth, 24, 2, move |inner| {
        (words(SHAPES), vec(inner, 4))
            .prop_map(|(shape, parts)| parts.iter().fold(shape.to_owned(), |text, part| text.replacen('@', part, 1)))
    })
}

fn any_expr() -> impl Strategy<Value = Expr> {
    text(4).prop_map(|text| Expr::parse(text).unwrap())
}

fn any_ad() -> impl Strategy<Value = Ad> {
    let attribute = (select(&["A", "B", "C", "D", "E"][..]), text(2))
        .prop_map(|(name, text)| Attribute::new(name, Expr::parse(text).unwrap()));
    vec(attribute, 0..6).prop_map(Ad::from_iter)
}

#[test]
fn specializing_preserves_meaning() {
    let decided = Cell::new(0);
    check(3000, (any_expr(), any_ad(), any_ad()), |(expr, my, target)| {
        for expr in [flatten(&expr, &my, &NOW), expr] {
            if let Some(value) = finish(&specialize(&expr, &my, &NOW), &target, &NOW) {
                prop_assert_eq!(value, evaluate(&expr, &my, Some(&target), &NOW));
                decided.set(decided.get() + 1);
            }
        }
        Ok(())
    });
    assert!(decided.get() > 3000, "only {} residuals gave an answer", decided.get());
}

#[test]
fn what_is_written_reads_back_the_same() {
    check(1500, any_expr(), |expr| {
        prop_assert_eq!(&Expr::parse(expr.to_string())?, &expr);
        prop_assert_eq!(&Expr::parse_new(expr.to_new_syntax())?, &expr);
        Ok(())
    });
}

#[test]
fn any_bytes_survive_as_a_string_in_new_syntax() {
    check(500, vec(1..=255u8, 0..12), |bytes| {
        let expr = Expr::from(classad::Text::from(&bytes[..]));
        prop_assert_eq!(Expr::parse_new(expr.to_new_syntax())?, expr);
        Ok(())
    });
}

#[test]
fn a_line_is_accepted_only_if_its_expression_can_be_had() {
    check(5000, vec(select(&b"{},\"\\ 019.e-x\n\0"[..]), 0..8), |text| {
        let line = Attribute::parse(&[b"A = ", &text[..]].concat());
        // These bytes cannot spell `error`, which is what a lazily parsed line would give if it were wrong.
        prop_assert!(line.iter().all(|line| line.expr().to_string() != "error"));
        if let Ok(expr) = Expr::parse(&text) {
            prop_assert_eq!(line?.expr().clone(), expr);
        }
        Ok(())
    });
}

#[test]
fn damaged_files_give_errors_on_lines_that_exist() {
    let files = ["ad", "new", "json", "xml"].map(|form| sample_file(&format!("slot-partitionable.{form}")));
    let damage = (any::<prop::sample::Index>(), select(&b"\"\\<>[]{}&,\n\0\xff"[..]));
    check(400, (select(files.to_vec()), vec(damage, 1..6)), |(mut file, damage)| {
        for (place, byte) in damage {
            *place.get_mut(&mut file) = byte;
        }
        let lines = file.split(|&byte| byte == b'\n').count();
        let ads = forms::read(&file);
        prop_assert!(!ads.is_empty() && ads.iter().filter_map(|ad| ad.as_ref().err()).all(|error| error.line <= lines));
        Ok(())
    });
}

#[test]
fn an_ad_is_a_map_and_its_clones_are_independent() {
    check(60, vec((0..150u32, any::<Option<i32>>()), 0..400), |changes| {
        let (mut ad, mut model, mut snapshots) = (Ad::new(), BTreeMap::new(), Vec::new());
        for (step, (key, value)) in changes.into_iter().enumerate() {
            match value {
                Some(value) => {
                    _ = (ad.set(format!("Key{key}"), value), model.insert(format!("Key{key}"), i64::from(value)))
                }
                None => prop_assert_eq!(
                    ad.remove(format!("KEY{key}")).is_some(),
                    model.remove(&format!("Key{key}")).is_some()
                ),
            }
            if step % 37 == 0 {
                snapshots.push((ad.clone(), model.clone()));
            }
        }
        for (ad, model) in snapshots {
            let listed: BTreeMap<_, _> =
                ad.iter().map(|found| (found.name().to_string(), ad.integer(found.name()).unwrap())).collect();
            prop_assert_eq!((ad.len(), ad.iter().count()), (model.len(), model.len()));
            prop_assert_eq!(listed, model);
        }
        Ok(())
    });
}
