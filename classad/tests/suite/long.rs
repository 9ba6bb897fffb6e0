//! Long lists and patterns, as sites write them, and the steps that they count for.

use std::sync::Mutex;

use classad::{Ad, Context, Function, Value, evaluate};

use crate::{NOW, ad, expr};

fn host(number: usize) -> String {
    format!("node{number:05}.cluster.example.org")
}

fn hosts(count: usize, separator: &str) -> String {
    (0..count).map(host).collect::<Vec<_>>().join(separator)
}

/// Allows so many steps, and one for each byte. Keeps the `Who` of the ads that ran out.
struct Limited {
    steps: usize,
    at_fault: Mutex<Vec<String>>,
}

impl Limited {
    fn to(steps: usize) -> Self {
        Self { steps, at_fault: Mutex::default() }
    }
}

impl Context for Limited {
    fn now(&self) -> i64 {
        0
    }

    fn max_steps(&self, text_bytes: usize) -> usize {
        self.steps + text_bytes
    }

    fn note_out_of_steps(&self, ad: &Ad) {
        self.at_fault.lock().unwrap().push(ad.string("Who").unwrap());
    }
}

#[test]
fn a_long_list_gives_the_answers_of_a_short_one_however_often_it_is_read() {
    let with_filler = |count| {
        let filler = hosts(count, ",");
        let quoted = hosts(count, "\",\"");
        ad(&[
            &format!("S = \"Ann, bob ; x,,{filler}\""),
            &format!("L = {{\"Ann\", 7, undefined, \"bob\", \"{quoted}\"}}"),
        ])
    };
    let short = with_filler(1);
    let long = with_filler(300);
    let calls = [
        "stringListMember(@, S)",
        "stringListIMember(@, S)",
        "stringListMember(@, S, \";\")",
        "stringListSubsetMatch(@, S)",
        "stringListISubsetMatch(@, S)",
        "stringListsIntersect(@, S)",
        "stringListsIntersect(S, @, \",\")",
        "member(@, L)",
        "identicalMember(@, L)",
        "member(@, split(S))",
        "member(@, split(S, \";\"))",
    ];
    let items = ["Ann", "ann", "bob", " bob ; x", "Ann, bob", "Ann, bob ", "ANN,x", "", ",", "7", "eve"];
    for call in calls {
        for item in items.iter().map(|item| format!("{item:?}")).chain(["7", "undefined", "error"].map(String::from)) {
            let call = expr(&call.replace('@', &item));
            for _ in 0..6 {
                assert_eq!(evaluate(&call, &long, None, &NOW), evaluate(&call, &short, None, &NOW), "{call}");
            }
        }
    }
}

#[test]
fn a_search_counts_the_same_each_time_and_on_each_thread() {
    let count = || {
        let pattern = Value::from(format!(".*({})$", hosts(1000, "|")));
        Function::named("regexp").unwrap().run_counting(&[&pattern, &host(1000).into()], &NOW)
    };
    let first = count();
    assert_eq!(first.0, Value::Boolean(false));
    assert_eq!(count(), first);
    assert_eq!(std::thread::spawn(count).join().unwrap(), first);
}

#[test]
fn a_pattern_may_be_as_large_as_in_htcondor() {
    // HTCondor 25.14 and 23.9 take 1,129 such names, and 6,158 numbers. PCRE2 compiles no more than 64 KiB.
    let numbers = |count: usize| (0..count).map(|number| number.to_string()).collect::<Vec<_>>().join("|");
    for (alternatives, subject, expected) in [
        (hosts(1129, "|"), host(1128), Value::Boolean(true)),
        (hosts(1130, "|"), host(1128), Value::Error),
        (hosts(10_000, "|"), host(1128), Value::Error),
        (numbers(6158), "6157".into(), Value::Boolean(true)),
        (numbers(6159), "6157".into(), Value::Error),
    ] {
        let call = expr(&format!("regexp(\"^({alternatives})$\", \"{subject}\")"));
        assert_eq!(evaluate(&call, &Ad::new(), None, &NOW), expected);
    }
}

#[test]
fn a_limit_on_steps_grows_with_the_text() {
    let list = hosts(10_000, ",");
    let my = ad(&["Who = \"me\"", &format!("L = \"{list}\"")]);
    let context = Limited::to(1000);
    assert_eq!(evaluate(&expr("size(split(L))"), &my, None, &context), Value::Integer(10_000));
    let in_the_expression = expr(&format!("size(split(\"{list}\"))"));
    assert_eq!(evaluate(&in_the_expression, &Ad::new(), None, &context), Value::Integer(10_000));
    assert_eq!(evaluate(&expr(&["size(split(L))"; 5].join(" + ")), &my, None, &context), Value::Error);
    assert_eq!(*context.at_fault.lock().unwrap(), ["me"]);
}

#[test]
fn the_ad_that_took_the_steps_is_named() {
    let mut costly = ad(&["Who = \"costly\"", "A30 = 1"]);
    for level in 0..30 {
        costly.set(format!("A{level}"), expr(&format!("A{0} + A{0}", level + 1)));
    }
    let plain = ad(&["Who = \"plain\""]);
    let context = Limited::to(50_000);
    assert_eq!(evaluate(&expr("A0"), &costly, Some(&plain), &context), Value::Error);
    assert_eq!(evaluate(&expr("TARGET.A0"), &plain, Some(&costly), &context), Value::Error);
    assert_eq!(evaluate(&expr("random(0)"), &plain, Some(&costly), &context), Value::Error);
    assert_eq!(*context.at_fault.lock().unwrap(), ["costly", "costly"]);
}

#[test]
fn what_pcre2_reads_within_one_of_its_steps_counts() {
    let my = ad(&["Who = \"me\"", &format!("S = \"{}\"", "a".repeat(20_000))]);
    for pattern in ["a*[bc]", "a*+[bc]", "(?>a*)[bc]", "(?=a*)[bc]?$x", "a{9000}[bc]", "^x|a*[bc]", "^[(]|a*[bc]"] {
        let search = expr(&format!("regexp(\"{pattern}\", S)"));
        assert_eq!(evaluate(&search, &my, None, &Limited::to(500_000)), Value::Error, "{pattern}");
    }
}
