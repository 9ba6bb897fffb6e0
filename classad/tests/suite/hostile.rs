//! Input made to exhaust the stack, memory or time. Each test runs on a stack far smaller than a thread's usual one.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use classad::forms::{self, Form};
use classad::{Ad, Attribute, Context, Expr, Value, evaluate, flatten, specialize};

use crate::{NOW, ad, expr};

fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(512 * 1024).spawn(test).unwrap().join().unwrap();
}

/// Puts an expression through every walk, and gives its value.
fn exercise(expr: &Expr, my: &Ad) -> Value {
    let flat = flatten(expr, my, &NOW);
    for expr in [expr, &flat] {
        let _ = (specialize(expr, my, &NOW), expr.references(), expr.to_string());
    }
    evaluate(expr, my, Some(&Ad::new()), &NOW)
}

/// `A0` to `A{length}`, each defined from the next, which the template calls `@`.
fn chain(length: usize, template: &str, last: &str) -> Ad {
    let links = (0..length).map(|index| format!("A{index} = {}", template.replace('@', &format!("A{}", index + 1))));
    links.chain([format!("A{length} = {last}")]).map(|line| Attribute::parse(line.as_bytes()).unwrap()).collect()
}

#[test]
fn nesting_is_refused_beyond_the_limit_and_handled_up_to_it() {
    on_small_stack(|| {
        for (open, close) in [
            ("(", ")"),
            ("{", "}"),
            ("[a=", "]"),
            ("int(", ")"),
            ("!", ""),
            ("x?:", ""),
            ("x?1:", ""),
            ("x[", "]"),
            ("1||1&&1|1^1&1==1<1<<1+1*(", ")"),
        ] {
            let nested = |depth| Expr::parse(format!("{}x{}", open.repeat(depth), close.repeat(depth)));
            assert_eq!(nested(50_000).unwrap_err().expected(), "less deep nesting", "{open}");
            let deepest = (0..500).collect::<Vec<_>>().partition_point(|&depth| nested(depth).is_ok()) - 1;
            assert!(deepest >= 160, "{open}");
            let mut holder = Ad::new();
            holder.set("A", nested(deepest).unwrap());
            exercise(&expr("A"), &holder);
            for form in [Form::Long, Form::New, Form::Json, Form::Xml] {
                assert_eq!(forms::read(&forms::write(form, [&holder])).len(), 1, "{open} {form:?}");
            }
        }
    });
}

#[test]
fn long_chains_parse_but_abort() {
    on_small_stack(|| {
        for link in ["||x", ".x", "[0]"] {
            assert_eq!(exercise(&expr(&format!("x{}", link.repeat(1500))), &Ad::new()), Value::Error, "{link}");
            assert!(Expr::parse(format!("x{}", link.repeat(100_000))).is_err());
        }
        assert_eq!(exercise(&expr(&format!("x{}", "||x".repeat(19_000))), &Ad::new()), Value::Error);
    });
}

#[test]
fn long_chains_hold_where_operators_do_not_count_as_depth() {
    struct OlderRelease;
    impl Context for OlderRelease {
        fn now(&self) -> i64 {
            0
        }
        fn counts_operators_as_depth(&self) -> bool {
            false
        }
    }
    on_small_stack(|| {
        let value = |text: &str, my: &Ad| evaluate(&expr(text), my, None, &OlderRelease);
        assert_eq!(value(&format!("1{}", "+1".repeat(19_000)), &Ad::new()), Value::Integer(19_001));
        assert_eq!(value("A0", &chain(390, "@ + 1", "1")), Value::Integer(391));
        assert_eq!(value("A0", &chain(410, "@ + 1", "1")), Value::Error);
        assert_eq!(value("A0", &chain(3, &format!("@{}", "+1".repeat(19_000)), "1")), Value::Error);
    });
}

#[test]
fn endless_recursion_is_an_error() {
    on_small_stack(|| {
        for text in [
            "[a={sum(a)}].a[0]",
            "[a=self[\"a\"]].a",
            "[a=\"eval(a)\"; b=eval(a)].b",
            "[a={a.x}; b=a.x].b",
            "[a=evalInEachContext(a, {self})[0]].a",
        ] {
            assert_eq!(exercise(&expr(text), &Ad::new()), Value::Error, "{text}");
        }
        let nested_calls = format!("{}@{}", "int(".repeat(150), ")".repeat(150));
        assert_eq!(exercise(&expr("A0"), &chain(300, &nested_calls, "1")), Value::Error);
    });
}

#[test]
fn a_record_that_holds_itself_has_a_finite_value() {
    on_small_stack(|| {
        assert!(exercise(&expr("[a = self]"), &Ad::new()).to_string().contains("a = error"));
        assert_eq!(exercise(&expr("[a = self; b = self]"), &Ad::new()), Value::Error);
    });
}

#[test]
fn exponential_work_is_cut_off() {
    // The string uses the steps up sooner, which keeps the test short.
    let last = format!("size(\"{}\")", "x".repeat(1000));
    on_small_stack(move || assert_eq!(exercise(&expr("isError(A0)"), &chain(60, "@ + @", &last)), Value::Error));
}

#[test]
fn long_strings_and_names_count_by_their_length() {
    let long = "x".repeat(100_000);
    for last in
        ["int(S == T)", "int(S < T)", "int(S =?= T)", "[a = 1][S] ?: 1", &long, &format!("size(unparse(y{long}))")]
    {
        let mut my = chain(14, "@ + @", last);
        my.set("S", long.as_str());
        my.set("T", long.as_str());
        my.set(long.as_str(), 1);
        assert!(evaluate(&expr("A12"), &my, None, &NOW).as_integer().is_some(), "{last:.20}");
        assert_eq!(exercise(&expr("A0"), &my), Value::Error, "{last:.20}");
    }
}

#[test]
fn copies_of_long_names_count_before_they_are_written() {
    let long = "x".repeat(100_000);
    for part in [format!("{{{long}}}"), format!("{{a.{long}}}"), format!("{{{long}()}}"), format!("[{long} = 1]")] {
        let my = ad(&[&format!("R = [a = {part}]")]);
        let copies = |count| evaluate(&expr(&format!("size({{{}}}.a)", vec!["R"; count].join(","))), &my, None, &NOW);
        assert_eq!((copies(10), copies(1000)), (Value::Integer(10), Value::Error), "{part:.9}");
    }
}

#[test]
fn strings_cannot_grow_without_bound() {
    on_small_stack(|| {
        let ten_times = format!("replace(\".*\", @, \"{}\")", "\\0".repeat(10));
        assert_eq!(exercise(&expr("size(A0)"), &chain(3, &ten_times, "\"x\"")), Value::Integer(1000));
        assert_eq!(exercise(&expr("size(A0)"), &chain(30, &ten_times, "\"x\"")), Value::Error);
    });
}

#[test]
fn back_tracking_is_bounded() {
    let my = ad(&[&format!("S = \"{}!\"", "a".repeat(60))]);
    for pattern in ["^(a|aa)+$", "(*LIMIT_MATCH=4000000000)^(a|aa)+$"] {
        assert_eq!(evaluate(&expr(&format!("regexp(\"{pattern}\", S)")), &my, None, &NOW), Value::Error);
    }
}

#[test]
fn back_tracking_is_bounded_over_all_starts_and_all_calls() {
    // Each start stays within its own limit.
    let piece = format!("{}!", "a".repeat(20));
    let my = ad(&[&format!("Short = \"{piece}\""), &format!("Long = \"{}\"", piece.repeat(2000))]);
    let value = |text: &str| evaluate(&expr(text), &my, None, &NOW);
    assert_eq!(value(r#"regexp("(a|aa)+$", Short)"#), Value::Boolean(false));
    assert_eq!(value(r#"regexp("(a|aa)+$", Long)"#), Value::Error);
    assert_eq!(value(r#"stringList_regexpMember("(a|aa)+$", replaceAll("!", Long, "!,"))"#), Value::Error);
    assert_eq!(value(r#"regexp(".*a!a+!b", Long)"#), Value::Boolean(false));
    let many = chain(14, "@ + @", &format!("int(regexp(\"(a|aa)+$\", \"{piece}\"))"));
    assert_eq!(evaluate(&expr("A0"), &many, None, &NOW), Value::Error);
}

#[test]
fn a_context_is_asked_for_long_evaluations_and_can_refuse() {
    struct Allowing(AtomicUsize);
    impl Context for Allowing {
        fn now(&self) -> i64 {
            0
        }
        fn allows(&self, steps: usize) -> bool {
            self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(steps)).is_ok()
        }
    }
    let (my, context) = (chain(14, "@ + @", "1"), Allowing(60_000.into()));
    assert_eq!(evaluate(&expr("A0"), &my, None, &context), Value::Integer(1 << 14));
    assert_eq!(evaluate(&expr("A0"), &my, None, &context), Value::Error);
    assert_eq!(evaluate(&expr("A4"), &my, None, &context), Value::Integer(1 << 10));
}

#[test]
fn odd_names_and_selections_are_written_so_that_they_read_back() {
    let original = ad(&["A = x.'y; Forged = 1'", "B = x.'true'"]);
    for form in [Form::Long, Form::New, Form::Json, Form::Xml] {
        assert_eq!(forms::read(&forms::write(form, [&original])), [Ok(original.clone())], "{form:?}");
    }
    assert_eq!(expr("1 .x").to_string(), "(1).x");
    assert!(Attribute::parse(b"A\0B = 1").is_err());
}

#[test]
fn deep_files_are_refused() {
    on_small_stack(|| {
        for file in [format!("{{\"a\":{}", "[".repeat(100_000)), format!("<c><a n=\"a\">{}", "<l>".repeat(100_000))] {
            assert!(matches!(forms::read(file.as_bytes())[..], [Err(_)]));
        }
    });
}
