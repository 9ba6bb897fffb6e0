//! Text, serde, matching and walking, as another crate uses them.

use classad::forms::{self, Form};
use classad::{Ad, At, Expr, Node, Scope, Value, evaluate, flatten, matches, matches_in};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{NOW, ad, expr, sample, sample_file};

fn awkward() -> Ad {
    let mut awkward = ad(&[
        "Time = absTime(\"2024-02-29T12:34:56+05:30\")",
        "Span = relTime(\"1+02:03:04\")",
        "Deep = { {  },[ a = error; b = undefined; c = x + 1 ],-0.0 }",
        &format!("Deeper = {}1{}", "{".repeat(100), "}".repeat(100)),
        "Digits = regexp(\"\\d+\", Name) && A =?= B",
    ]);
    awkward.set("Path", "C:\\dir\\");
    awkward.set("Marker", "/Expr(1)/");
    awkward.set("Lines", "one\n\nForged = \"é\"");
    awkward.set("Bytes", Value::String(b"\xff"[..].into()));
    awkward.set("Infinite", f64::NEG_INFINITY);
    awkward.set("Sum", 0.1 + 0.2);
    awkward.set("Whole", 2.0);
    awkward.set("odd name", i64::MIN);
    awkward
}

/// What comes back through JSON, and through a format that does not describe itself.
fn copies<T: Serialize + DeserializeOwned>(original: &T) -> [T; 2] {
    [
        serde_json::from_str(&serde_json::to_string(original).unwrap()).unwrap(),
        postcard::from_bytes(postcard::to_slice(original, &mut vec![0; 1 << 16]).unwrap()).unwrap(),
    ]
}

#[test]
fn an_ad_reads_back_from_its_text_and_through_serde() {
    for original in [awkward(), sample("slot-partitionable.ad"), sample("job-idle.ad"), Ad::new()] {
        assert_eq!(original.to_string().parse(), Ok(original.clone()));
        assert_eq!(copies(&original), [original.clone(), original]);
    }
    let slot = sample("slot-static.ad");
    assert_eq!(format!("{slot:#}").parse(), Ok(slot));
}

#[test]
fn expressions_and_values_read_back_through_serde() {
    let awkward = awkward();
    for attribute in &awkward {
        let original = attribute.expr();
        assert_eq!(copies(original), [original.clone(), original.clone()]);
    }
    let mut values = Vec::from_iter(awkward.iter().map(|it| evaluate(it.expr(), &awkward, None, &NOW)));
    values.extend([Value::RelTime(90.5), Value::Real(f64::INFINITY), Value::Error, Value::Undefined]);
    for original in values {
        assert_eq!(copies(&original), [original.clone(), original]);
    }
}

#[test]
fn serde_and_htcondors_json_read_each_other() {
    let slot = sample("slot-partitionable.ad");
    assert_eq!(
        serde_json::from_slice::<Vec<Ad>>(&sample_file("slot-partitionable.json")).unwrap(),
        std::slice::from_ref(&slot)
    );
    assert_eq!(forms::read(&serde_json::to_vec(&[&slot]).unwrap()), [Ok(slot)]);
}

#[test]
fn bad_data_is_refused_with_its_cause() {
    let deep = format!("{{\"A\": {}{}}}", "[".repeat(100), "]".repeat(100));
    for (json, cause) in [
        (r#"{"A": "/Expr(1 +)/"}"#, "syntax error"),
        (r#"{"A": 9223372036854775808}"#, "above 2^63 - 1"),
        (r#"{"A": "\u0000"}"#, "NUL"),
        (r#"{"\u0000": 1}"#, "NUL"),
        ("[1]", "expected a ClassAd"),
        (&deep, "nested too deeply"),
    ] {
        let error = serde_json::from_str::<Ad>(json).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(serde_json::from_str::<Value>(r#"["/Expr(Memory)/"]"#).is_err());
}

#[test]
fn private_attributes_are_never_written() {
    let claimed = ad(&["A = 1", "ClaimId = \"secret\""]);
    assert_eq!(claimed.to_string(), "[ A = 1 ]");
    assert_eq!(format!("{claimed:#}"), "A = 1\n");
    assert_eq!(copies(&claimed), [ad(&["A = 1"]), ad(&["A = 1"])]);
}

#[test]
fn text_parses_as_exactly_one_ad() {
    let slot = sample("slot-partitionable.ad");
    for form in [Form::Long, Form::New, Form::Json, Form::Xml] {
        let parsed = |count| String::from_utf8(forms::write(form, vec![&slot; count])).unwrap().parse::<Ad>();
        assert_eq!(parsed(0), Ok(Ad::new()));
        assert_eq!(parsed(1), Ok(slot.clone()));
        assert_eq!(parsed(2).unwrap_err().cause, "expected one ad, but a second follows");
    }
    assert_eq!("A = 1\nB = (".parse::<Ad>().unwrap_err().line, 2);
    assert!("[ A = 1 ] B".parse::<Ad>().is_err());
}

#[test]
fn a_match_needs_both_sides() {
    let willing = ad(&["Requirements = true", "Memory = 10"]);
    for (requirements, expected) in
        [("Memory > 5", true), ("Memory > 50", false), ("1", true), ("Disk > 5", false), ("\"true\"", false)]
    {
        let other = ad(&[&format!("Requirements = {requirements}")]);
        assert_eq!([matches(&willing, &other), matches(&other, &willing)], [expected; 2], "{requirements}");
    }
    assert!(!matches(&willing, &Ad::new()));
    let after_2020 = ad(&["Requirements = time() > 1600000000"]);
    assert!(matches(&willing, &after_2020));
    assert!(!matches_in(&willing, &after_2020, &At(0)));
}

#[test]
fn a_walk_visits_each_part_in_the_order_written() {
    let whole = expr("!(MY.a) ? f(b.c, {d}) : [e = TARGET.g][.h]");
    let parts: Vec<_> = whole.walk().skip(1).map(|part| part.to_string().replace(' ', "")).collect();
    let expected = "!(MY.a) (MY.a) MY.a f(b.c,{d}) b.c b {d} d [e=TARGET.g][.h] [e=TARGET.g] TARGET.g .h";
    assert_eq!(parts.join(" "), expected);

    let flat = flatten(&expr("TARGET.Memory"), &Ad::new(), &NOW);
    assert_eq!(flat.node(), Node::Reference(Scope::Target, &"Memory".into()));
    assert_eq!(Expr::parse(format!("x{}", "+x".repeat(19_000))).unwrap().walk().count(), 38_001);
}
