use super::*;
use crate::pool::stored_ad::StoredAd;

const FILE: &str = "107 3 CreationTimestamp 1798199077\n101 Customer.é@x * *\n103 Customer.é@x Priority 12.500000\n\
                    105 \n103 Customer.é@x Priority 34.500000\n103 Customer.é@x Floor 8\n106 \n\
                    105 \n101 Gone * *\n102 Gone\n104 Customer.é@x Floor\n106 #comment\n";

fn state(journal: Journal) -> (Option<f64>, Option<i64>) {
    let ads = journal.into_ads();
    assert!(!ads.contains_key("Gone"));
    ads.get("Customer.é@x").map_or((None, None), |ad| (ad.stored_number("Priority"), ad.stored_integer("Floor")))
}

#[test]
fn a_file_cut_at_any_byte_gives_a_committed_state() {
    let mut states: Vec<_> =
        (0..=FILE.len()).map(|length| state(Journal::read(&FILE.as_bytes()[..length]).unwrap())).collect();
    states.dedup();
    assert_eq!(states, [(None, None), (Some(12.5), None), (Some(34.5), Some(8)), (Some(34.5), None)]);
}

#[test]
fn an_unfinished_end_is_reported_with_its_line() {
    for tail in ["103 Customer.é@x Priority 9", "105 \n103 Customer.é@x Priority 9\n", "\0\0\0\0"] {
        let journal = Journal::read(format!("{FILE}{tail}").as_bytes()).unwrap();
        assert_eq!(journal.losses, [Loss::Unfinished(13)], "{tail}");
        assert_eq!(state(journal).0, Some(34.5));
    }
    let journal = Journal::read(format!("{FILE}105 \n\0\0ority 9\n103 Customer.é@x Floor 1\n").as_bytes()).unwrap();
    assert!(matches!(journal.losses[..], [Loss::BadEnd { damage: Damage { line: 14, .. }, from: 13 }]));
}

#[test]
fn damage_with_history_after_it_is_an_error() {
    let line_of_damage = |text: String| Journal::read(text.as_bytes()).unwrap_err().line;
    assert_eq!(line_of_damage(FILE.replace("34.500000", "34.5103 Customer.a")), 5);
    assert_eq!(line_of_damage(FILE.replace("102 Gone", "102")), 10);
    assert_eq!(line_of_damage(FILE.replace("104", "199")), 11);
    assert_eq!(line_of_damage(FILE.replace("Floor 8", "Fl=or 8")), 6);
    assert_eq!(line_of_damage("107 1 CreationTimestamp 1\n101 A * *\n1#3 A B 1\n101 C * *\n".to_owned()), 3);
}

#[test]
fn another_kind_of_file_is_not_taken_for_an_empty_one() {
    let utf16: Vec<u8> = FILE.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [&utf16[..], b"users and priorities\n", b"\0\0\0\0", FILE.replace('\n', "\r").as_bytes()] {
        assert_eq!(Journal::read(bytes).unwrap_err().line, 1);
    }
}

#[test]
fn an_editors_line_ends_and_byte_order_mark_change_nothing() {
    let edited = format!("\u{feff}{}\r\n", FILE.replace(" \n", "\n\n").replace('\n', "\r\n"));
    let journal = Journal::read(edited.as_bytes()).unwrap();
    assert_eq!((journal.header, &journal.losses[..]), (Some(Header { sequence: 3, created_at: 1798199077 }), &[][..]));
    assert_eq!(state(journal), (Some(34.5), None));
}
