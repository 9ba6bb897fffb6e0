//! Answers recorded from HTCondor 25.14's own library, with `TZ=UTC`.

use std::collections::HashMap;
use std::process::Command;

use classad::{
    Ad, Attribute, Context, Expr, ParseError, UserMap, Value, evaluate, evaluate_as_right, flatten, specialize,
};
use serde_json::Value as Json;

use crate::{NOW, finish};

struct Case {
    json: Json,
    expr: Result<Expr, ParseError>,
    my: Ad,
    target: Option<Ad>,
    maps: HashMap<String, UserMap>,
}

impl Context for Case {
    fn now(&self) -> i64 {
        NOW.0
    }

    fn user_map(&self, map: &str, input: &str) -> Option<String> {
        self.maps.get(&map.to_lowercase())?.lookup(input)
    }
}

fn texts(json: &Json) -> impl Iterator<Item = (&String, &str)> {
    json.as_object().into_iter().flatten().map(|(name, text)| (name, text.as_str().unwrap()))
}

fn ad(json: &Json) -> Ad {
    texts(json).map(|(name, text)| Attribute::parse(format!("{name} = {text}").as_bytes()).unwrap()).collect()
}

fn cases() -> impl Iterator<Item = Case> {
    include_str!("../cases/classad.jsonl").lines().map(|line| {
        let json: Json = serde_json::from_str(line).unwrap();
        let text = json["expr"].as_str().unwrap();
        Case {
            expr: if json["syntax"] == "new" { Expr::parse_new(text) } else { Expr::parse(text) },
            my: ad(&json["my"]),
            target: json.get("target").map(ad),
            maps: texts(&json["maps"]).map(|(name, text)| (name.to_lowercase(), UserMap::parse(text))).collect(),
            json,
        }
    })
}

/// Runs `check` on each case, which gives `None` to skip it and else what is wrong with it, if anything.
fn check_all(at_least: usize, check: impl Fn(&Case) -> Option<Result<(), String>>) {
    // The zone is the process's, and a test may not change that.
    if std::env::var_os("TZ").is_none_or(|zone| zone != "UTC") {
        let test = std::thread::current().name().unwrap().to_owned();
        let output =
            Command::new(std::env::current_exe().unwrap()).args(["--exact", &test]).env("TZ", "UTC").output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains(" 1 passed"), "{report}");
    }
    let results: Vec<_> = cases()
        .filter_map(|case| Some(check(&case)?.map_err(|fault| format!("{fault}\n    {:.400}", case.json.to_string()))))
        .collect();
    let faults: Vec<_> = results.iter().filter_map(|result| result.clone().err()).collect();
    assert!(faults.is_empty(), "{} cases fail:\n{}", faults.len(), faults.join("\n"));
    assert!(results.len() >= at_least, "only {} cases were checked", results.len());
}

fn verdict(good: bool, got: impl std::fmt::Debug) -> Option<Result<(), String>> {
    Some(if good { Ok(()) } else { Err(format!("got {got:?}")) })
}

fn agrees(value: &Value, answer: &Json) -> bool {
    let expected = &answer["value"];
    answer["type"] == value.type_name()
        && match value {
            Value::Undefined | Value::Error => true,
            Value::Boolean(boolean) => expected == boolean,
            Value::Integer(integer) => expected == integer,
            Value::Real(real) | Value::RelTime(real) => {
                let expected: f64 = expected.as_str().unwrap().parse().unwrap();
                expected.to_bits() == real.to_bits() || expected.is_nan() && real.is_nan()
            }
            Value::String(text) => expected.as_str().unwrap().as_bytes() == text.as_bytes(),
            Value::AbsTime { seconds, offset } => expected["seconds"] == *seconds && expected["offset"] == *offset,
            Value::List(elements) => {
                let expected = expected.as_array().unwrap();
                expected.len() == elements.len()
                    && elements.iter().zip(expected).all(|(got, answer)| agrees(got, answer))
            }
            Value::Record(ad) => {
                let expected = expected.as_object().unwrap();
                expected.len() == ad.len()
                    && expected
                        .iter()
                        .all(|(name, answer)| ad.contains(name) && agrees(&ad.evaluate(name, None, &NOW), answer))
            }
        }
}

#[test]
fn values_are_htcondors() {
    check_all(3400, |case| match &case.expr {
        Ok(expr) => {
            let value = evaluate(expr, &case.my, case.target.as_ref(), case);
            verdict(agrees(&value, &case.json), value)
        }
        Err(error) => verdict(case.json["type"] == "syntax-error", error),
    });
}

#[test]
fn expressions_are_written_as_daemons_write_them() {
    check_all(100, |case| {
        let (expected, written) = (case.json.get("unparsed")?, case.expr.as_ref().map(Expr::to_string));
        verdict(written.as_ref().is_ok_and(|written| expected == written), written)
    });
}

#[test]
fn flattened_requirements_match_as_in_htcondor() {
    check_all(500, |case| {
        let (expr, target) = (case.expr.as_ref().ok()?, case.target.as_ref()?);
        let flat = flatten(expr, &case.my, case);
        let holds = |value: Value| value.as_bool() == Some(true);
        let as_written = holds(evaluate(expr, &case.my, Some(target), case));
        let expected = ["job", "slot"].map(|side| case.json["as_requirements"][side].as_bool().unwrap_or(as_written));
        let got = [evaluate(&flat, &case.my, Some(target), case), evaluate_as_right(&flat, &case.my, target, case)]
            .map(holds);
        verdict(got == expected, (got, flat))
    });
}

#[test]
fn specializing_preserves_meaning() {
    for flattened in [false, true] {
        check_all(2700, |case| {
            let (expr, target) = (case.expr.as_ref().ok()?, case.target.clone().unwrap_or_default());
            let expr = if flattened { flatten(expr, &case.my, case) } else { expr.clone() };
            let value = finish(&specialize(&expr, &case.my, case), &target, case)?;
            verdict(value == evaluate(&expr, &case.my, Some(&target), case), value)
        });
    }
}

#[test]
fn a_line_is_read_lazily_as_it_would_be_at_once() {
    check_all(3300, |case| {
        let expr = case.expr.as_ref().ok().filter(|_| case.json["syntax"] != "new")?;
        let attribute = Attribute::parse(format!("A = {}", case.json["expr"].as_str()?).as_bytes());
        let same = |line: &Attribute| line.expr() == expr && line.is_constant() == expr.as_literal().is_some();
        verdict(attribute.as_ref().is_ok_and(same), attribute)
    });
}
