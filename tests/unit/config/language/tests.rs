use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::config::{Config, LoadOptions, Place};

fn error(text: &str) -> String {
    Config::from_text(text).and_then(|config| config.string("A")).unwrap_err().to_string()
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (text, expected) in [
        ("A = 1\nstray\n", "line 2: expected NAME = value, found \"stray\""),
        ("\nif true\nif false\nendif\n", "line 2: this `if` has no `endif`"),
        ("if true\nelse\nelse\nendif\n", "line 3: the `if` of line 1 has had its `else`"),
        ("if $(HOUR) > 2\nendif\n", "line 1: \"3600 > 2\" is not a condition"),
        ("A @=end\nx\n", "line 1: no line @end ends this block"),
        ("A\u{a0}= 1\n", "holds '\\u{a0}'"),
        ("A\0 \0=\0", "line 1: there is a NUL byte"),
        ("B = 1\n  A = 2", "line 2: the last line is indented and has no line end"),
        ("\nuse POLICY : WANT_HOLD_IF(X)\n", "line 2: POLICY:WANT_HOLD_IF needs at least 3"),
        ("B = x\nA = $INT(B)\n", "line 2: A = $INT(B): $INT(B): \"x\" is not a whole number"),
        ("A = $INT(1,%s)\n", "\"%s\" is not a format"),
        ("A = $CHOICE(2,a,b)\n", "the list has no item 2"),
        ("B = YOU_MUST_CHANGE_THIS_INVALID_CONDOR_CONFIGURATION_VALUE\n", "line 1: B still holds YOU_MUST"),
    ] {
        assert!(error(text).contains(expected), "{text:?} gave {}", error(text));
    }
}

#[test]
fn characters_that_only_look_like_line_ends_or_blanks_draw_a_warning() {
    let warnings =
        |text| Config::from_text(text).unwrap().warnings().iter().map(|each| each.to_string()).collect::<String>();
    assert!(warnings("# comment\rA = 1\r").starts_with("<text>, line 1: a CR does not end a line"));
    assert_eq!(warnings("# comment\r\nA = 1\r"), "");
    assert!(warnings("\nGROUP_NAMES = a,\u{a0}b\n").starts_with("<text>, line 2: GROUP_NAMES holds a no-break space"));
}

#[test]
fn cycles_are_refused_and_named() {
    assert!(error("A = x $(B)\nB = $(C) y\nC = $(A)\n").ends_with("macros refer to each other: B -> C -> A -> B"));
    assert!(error("A = $INT(B)\nB = $INT(A)\n").ends_with("macros refer to each other: B -> A -> B"));
    let repeated = Config::from_text("A = $(B)$(B)$(C:$(C:$(B)))\nB = $(D)\nD = 1\n").unwrap();
    assert_eq!(repeated.string("A").unwrap().unwrap(), "111");
}

#[test]
fn runaway_expansion_is_refused() {
    let doubling: String = (0..40).map(|level| format!("L{level} = $(L{0})$(L{0})\n", level + 1)).collect();
    assert!(error(&format!("A = $(L0)\n{doubling}")).contains("expand without end"));
    assert!(error(&format!("A = xx\n{}", "A = $(A)$(A)\n".repeat(40))).contains("more than 4 MB"));
    assert!(error("A = $INT(1,%999999999d)\n").contains("is not a format"));
    let chain: String = (0..500).map(|level| format!("L{level} = $INT(L{})\n", level + 1)).collect();
    assert!(error(&format!("A = $(L0)\n{chain}")).contains("nested more than 100 deep"));
}

#[test]
fn random_macros_are_drawn_at_each_read() {
    let config = Config::from_text("A = $RANDOM_INTEGER(1,6,2)$RANDOM_CHOICE(x,y)\n").unwrap();
    fastrand::seed(1);
    let drawn: std::collections::BTreeSet<String> = (0..200).map(|_| config.string("A").unwrap().unwrap()).collect();
    assert_eq!(Vec::from_iter(drawn), ["1x", "1y", "3x", "3y", "5x", "5y"]);
}

#[test]
fn overrides_come_last_and_names_lose_our_prefixes() {
    let environment = [("_CONDOR_A", "1"), ("_CONDOR_gpu.x_LIMIT", "2"), ("_CONDOR_NO_DNS", "true")];
    let config = Config::load(&LoadOptions {
        root: Some("ONLY_ENV".into()),
        local_name: Some("GPU".into()),
        environment: environment.map(|(name, value)| (name.into(), value.into())).into(),
        overrides: vec![("A".into(), "$(A) 2".into())],
        ..LoadOptions::default()
    })
    .unwrap();
    assert_eq!(config.origin("a").map(|origin| (origin.raw, origin.place)), Some(("1 2".into(), Place::Override)));
    assert!(config.names().contains(&"x_LIMIT".to_owned()));
    assert!(config.is_set("x_LIMIT") && !config.is_set("NEGOTIATOR_INTERVAL") && !config.is_set("PID"));
}

#[test]
fn every_default_and_template_expands() {
    let headings = include_str!("../../../../src/config/language/templates.txt")
        .lines()
        .filter_map(|line| line.strip_prefix('[')?.split_once(']'));
    for (template, _) in headings {
        let config = Config::from_text(&format!("use {template}(1, 2, 3, 4, 5)\n")).unwrap();
        for knob in config.names().iter().filter(|knob| config.is_set(knob) || template == "ROLE:Personal") {
            assert!(config.string(knob).is_ok(), "{template}: {knob}");
        }
    }
}

#[test]
fn a_configuration_can_be_shared_between_threads() {
    let config = Config::from_text("A = 1\n").unwrap();
    assert_eq!(std::thread::scope(|scope| scope.spawn(|| config.integer("A", ..)).join().unwrap()), Ok(1));
}

/// Nothing here can name a file or a command.
const PIECES: &[&str] = &[
    "A",
    "B",
    "a",
    "NEGOTIATOR.A",
    " ",
    "\n",
    "\n",
    "\nA = ",
    "\nB = ",
    "\nA += ",
    "\r\n",
    "\\\n",
    "#",
    "=",
    ":",
    "@=",
    "@",
    ",",
    "(",
    ")",
    ")",
    ")",
    "$",
    "$(",
    "$(A)",
    "$(B)",
    "$(A:",
    "$(DOLLAR)",
    "$INT(",
    "$REAL(",
    "$STRING(",
    "$EVAL(",
    "$SUBSTR(A,",
    "$CHOICE(",
    "$RANDOM_INTEGER(",
    "$RANDOM_CHOICE(",
    "$Fdb(",
    "$Fpnxq(",
    "$Fxb(",
    "$BASENAME(",
    "$ENV(",
    "%",
    "%d",
    "%.3s",
    "%*f",
    "-",
    "0",
    "1",
    "9223372036854775807",
    "-9223372036854775808",
    "/",
    ".",
    "\"",
    "é",
    "\u{feff}",
    "\nif ",
    "\nelif ",
    "\nelse\n",
    "\nendif\n",
    "defined ",
    "version >= ",
    "!",
    "\nuse FEATURE:StaticSlots(",
    "\nuse SECURITY:recommended(",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_gives_a_value_or_an_error_with_its_line(pieces in prop::collection::vec(prop::sample::select(PIECES), 0..24)) {
        let text = format!("BIN = /dev/null\nB = é/é.é\nA = {}\n", pieces.concat());
        if let Err(error) = Config::from_text(&text).and_then(|config| config.string("A")) {
            prop_assert!(error.to_string().starts_with("<text>, line "), "{error}");
        }
    }
}

#[test]
fn a_precision_may_end_within_a_character() {
    let config = crate::config::Config::from_text("A = $STRING(aéb,%.2s) $STRING(aéb,é%5.3s)").unwrap();
    assert_eq!(config.string("A").unwrap().unwrap(), "a\u{fffd} é  aé");
}
