use super::*;

#[test]
fn durations_need_a_unit_and_a_sane_length() {
    for (text, seconds) in [("45s", 45), ("90m", 5400), ("12H", 43_200), ("1d12h", 129_600), ("1.5h", 5400)] {
        assert_eq!(parse_duration(text), Ok(seconds), "{text}");
    }
    for text in ["", "90", "0s", "-1h", "367d", "1 month", "soon", "99999999999999999999d"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
    assert_eq!([0, 59, 3600, 5400, 90_061].map(duration), ["0s", "59s", "1h", "1h30m", "1d1h"]);
}

#[test]
fn a_setting_is_split_at_its_first_equals_sign() {
    assert_eq!(parse_setting(" A.b = x == 1 "), Ok(("A.b".into(), "x == 1".into())));
    assert_eq!(parse_setting("A="), Ok(("A".into(), String::new())));
    assert!(["A", "=1", "A B=1"].iter().all(|text| parse_setting(text).is_err()));
}
