//! What functions get from their context.

use classad::{Ad, Context, Name, Residual, UserMap, Value, evaluate, flatten, specialize};

use crate::{ad, expr};

struct Host;

impl Context for Host {
    fn now(&self) -> i64 {
        42
    }

    fn user_home(&self, user: &str) -> Option<String> {
        (user == "alice").then(|| "/home/alice".into())
    }

    fn call(&self, function: &Name, args: &[Value]) -> Option<Value> {
        let twice = || Some(Value::Integer(2 * args.first()?.as_integer()?));
        (*function == Name::new("twice")).then(|| twice().unwrap_or(Value::Error))
    }
}

#[test]
fn the_context_supplies_clock_homes_and_functions() {
    let value =
        evaluate(&expr(r#"{time(), CurrentTime, userHome("alice"), TWICE(4), thrice(4)}"#), &Ad::new(), None, &Host);
    assert_eq!(value.to_string(), r#"{ 42,42,"/home/alice",8,error }"#);
}

#[test]
fn partial_evaluation_calls_host_functions_on_constants() {
    let my = ad(&["N = 4"]);
    assert_eq!(flatten(&expr("{twice(N), twice(X), thrice(X)}"), &my, &Host).to_string(), "{ 8,twice(X),error }");
    assert_eq!(specialize(&expr("twice(N)"), &my, &Host), Residual::Constant(8.into()));
    assert_eq!(specialize(&expr("twice(X)"), &my, &Host), Residual::Opaque);
    assert_eq!(specialize(&expr("thrice(N)"), &my, &Host), Residual::Opaque);
}

#[test]
fn the_password_database_gives_homes_by_default() {
    assert!(crate::NOW.user_home("root").is_some_and(|home| home.starts_with('/')));
}

#[test]
fn random_numbers_vary_within_their_bound() {
    let draw = |_| evaluate(&expr("random(3)"), &Ad::new(), None, &Host).as_integer().unwrap();
    assert_eq!((0..500).map(draw).collect::<std::collections::BTreeSet<_>>(), [0, 1, 2].into());
}

#[test]
fn a_user_map_takes_the_first_line_that_fits_and_skips_bad_ones() {
    let map = UserMap::parse(
        "\u{feff}# who\r\n* a first\r\n* /(/ x\n* lonely\n* /^(a|b)$/ \"got \\1\"\n* b late\nSSL c by-ssl",
    );
    assert_eq!(["a", "b", "c"].map(|user| map.lookup(user)), [Some("first".into()), Some("got b".into()), None]);
    assert_eq!(map.lookup_method("ssl", "c").as_deref(), Some("by-ssl"));
    assert_eq!(map.problems().iter().map(|problem| problem.line).collect::<Vec<_>>(), [3, 4]);
}

#[test]
fn a_prefix_map_takes_the_longest_prefix() {
    let map = UserMap::parse_prefixes("* /a short\n* /a/b long");
    assert_eq!(
        ["/a/b/c", "/a/c", "/b"].map(|path| map.lookup(path)),
        [Some("long".into()), Some("short".into()), None]
    );
}

#[test]
fn replacing_all_fails_on_an_empty_match_at_the_end_as_in_htcondor() {
    let value =
        evaluate(&expr(r#"{replaceAll("b*", "abc", "-"), replaceAll("(?=b)", "abc", "-")}"#), &Ad::new(), None, &Host);
    assert_eq!(value.to_string(), r#"{ error,"a-bc" }"#);
}

#[test]
fn a_duration_keeps_32_bits_when_it_becomes_a_number() {
    assert_eq!(evaluate(&expr("int(relTime(1e10))"), &Ad::new(), None, &Host), i32::MIN.into());
}
