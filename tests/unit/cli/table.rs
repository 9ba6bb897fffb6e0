use super::*;

#[test]
fn control_characters_stay_text_and_columns_stay_in_line() {
    let mut out = Vec::new();
    print_table(&["A", "B"], vec![vec!["\x1b[2J".into(), "é".into()]], &mut out).unwrap();
    assert_eq!(String::from_utf8(out).unwrap(), "A          B\n\\u{1b}[2J  é\n\n");
}
