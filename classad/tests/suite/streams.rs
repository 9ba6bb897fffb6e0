//! Reading files as streams.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read};

use classad::Ad;
use classad::forms::{self, Form, FormError, ReadError, Reader};

use crate::{ad, sample};

const FORMS: [Form; 4] = [Form::Long, Form::New, Form::Json, Form::Xml];

/// Gives a file a few bytes at a time, with an interruption before each piece, and counts what it has given.
struct InPieces<'a> {
    file: &'a [u8],
    piece: usize,
    given: &'a Cell<usize>,
    was_interrupted: bool,
}

impl<'a> InPieces<'a> {
    fn new(file: &'a [u8], piece: usize, given: &'a Cell<usize>) -> Self {
        Self { file, piece, given, was_interrupted: false }
    }
}

impl Read for InPieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.was_interrupted = !self.was_interrupted;
        if self.was_interrupted {
            return Err(ErrorKind::Interrupted.into());
        }
        let length = (&self.file[self.given.get()..]).take(self.piece as u64).read(buffer)?;
        self.given.update(|given| given + length);
        Ok(length)
    }
}

fn streamed(file: &[u8], piece: usize) -> Vec<Result<Ad, FormError>> {
    let without_io = |error| match error {
        ReadError::Form(error) => error,
        ReadError::Io(error) => panic!("{error}"),
    };
    Reader::new(InPieces::new(file, piece, &Cell::new(0))).map(|ad| ad.map_err(without_io)).collect()
}

fn small_ads() -> [Ad; 3] {
    ["a", "b", "c"].map(|name| ad(&[&format!("Name = \"{name}é\""), "L = { 1,[ x = \"]}//\" ] }", "R = A / 2"]))
}

#[test]
fn a_stream_gives_the_same_ads_wherever_it_is_cut() {
    for form in FORMS {
        let ads = small_ads();
        let text = String::from_utf8(forms::write(form, &ads)).unwrap();
        let utf_16 = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
        let files = [
            text.clone().into_bytes(),
            format!("\u{feff}# Saved by hand\n\n{text}").replace('\n', "\r\n").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            text.replace("\\/", "/").into_bytes(),
            text.trim_end().into(),
            utf_16(&text),
        ];
        for (variant, file) in files.iter().enumerate() {
            for piece in [1, 2, 3, 7, 64, 100_000] {
                assert_eq!(
                    streamed(file, piece),
                    ads.clone().map(Ok),
                    "{form:?}, variant {variant}, pieces of {piece}"
                );
            }
        }
    }
}

#[test]
fn comments_between_ads_may_be_cut_anywhere() {
    let file = b"/* [ x ] */ { // [\n[ a = 1 ] // ] [ b = 9 ]\n# [ c ]\n, [ a = /* ] */ 2 ] /* [ */ }";
    for piece in 1..file.len() {
        assert_eq!(streamed(file, piece), [Ok(ad(&["a = 1"])), Ok(ad(&["a = 2"]))], "pieces of {piece}");
    }
}

#[test]
fn a_damaged_stream_gives_the_errors_of_the_whole_file() {
    for form in FORMS {
        let whole = forms::write(form, &small_ads());
        for place in 0..whole.len() {
            let mut changed = whole.clone();
            changed[place] = b"(\"]}<\n"[place % 6];
            for file in [&whole[..place], &changed] {
                assert_eq!(streamed(file, 5), forms::read(file), "{}", String::from_utf8_lossy(file));
            }
        }
    }
}

#[test]
fn an_ad_comes_before_the_next_is_read() {
    for form in FORMS {
        let slot = sample("slot-partitionable.ad");
        let file = forms::write(form, [&slot; 4]);
        let given = Cell::new(0);
        let mut reader = Reader::new(InPieces::new(&file, 500, &given));
        for number in 1..=4 {
            assert_eq!(reader.next().unwrap().unwrap(), slot);
            assert!(given.get() <= number * file.len() / 4 + 700, "{form:?}");
        }
        assert!(reader.next().is_none());
    }
}

#[test]
fn a_broken_ad_in_a_long_stream_is_reported_before_the_end() {
    for form in FORMS {
        let filler = format!("Filler = \"{}\"", "x".repeat(50_000));
        let ads = Vec::from_iter((0..60).map(|number| ad(&[&filler, &format!("A = n{number}x")])));
        let text = String::from_utf8(forms::write(form, &ads)).unwrap();
        let line = text[..text.find("n5x").unwrap()].lines().count();
        let file = text.replace("n5x", "(");
        let given = Cell::new(0);
        let mut reader = Reader::new(InPieces::new(file.as_bytes(), 100_000, &given));
        assert!(matches!(reader.nth(5), Some(Err(ReadError::Form(error))) if error.line == line), "{form:?}");
        assert!(given.get() < file.len() * 3 / 4, "{form:?}");
        assert_eq!(reader.map(Result::unwrap).collect::<Vec<_>>(), ads[6..], "{form:?}");
    }
}

#[test]
fn a_later_mark_shows_that_a_json_string_is_no_expression() {
    let file = br#"[{"Note": "/Expr(1)/"}, {"Rank": "\/Expr(Memory)\/"}]"#;
    assert_eq!(streamed(file, 1), [Ok(ad(&["Note = \"/Expr(1)/\""])), Ok(ad(&["Rank = Memory"]))]);
}

#[test]
fn a_source_that_fails_ends_the_stream_without_half_an_ad() {
    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(ErrorKind::BrokenPipe.into())
        }
    }
    let results: Vec<_> = Reader::new(b"A = 1\n\nA = 2\n".chain(Failing)).collect();
    assert!(matches!(results[..], [Ok(_), Err(ReadError::Io(_))]), "{results:?}");
}
