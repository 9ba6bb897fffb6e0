use std::fs;
use std::io::Write;

use super::*;

#[test]
fn no_line_is_lost_or_repeated() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("MatchLog");
    let write =
        |text: &str| File::options().append(true).create(true).open(&path).unwrap().write_all(text.as_bytes()).unwrap();
    let rotate = || fs::rename(&path, folder.path().join("MatchLog.old")).unwrap();
    let read = |tail: &mut Tail| {
        let mut lines = Vec::new();
        tail.read(&mut |line| lines.push(line.to_owned())).unwrap();
        lines.join(" ")
    };
    let mut early = Tail::open(&path).unwrap();
    write("before\n");
    let mut tail = Tail::open(&path).unwrap();
    write("one\ntw");
    assert_eq!((read(&mut early), read(&mut tail)), ("before one".into(), "one".into()));
    write("o\n");
    rotate();
    assert_eq!(read(&mut tail), "two");
    write("three\n");
    assert_eq!(read(&mut tail), "three");
    for line in ["four\n", "five\n"] {
        write(line);
        rotate();
    }
    write("the sixth\n");
    assert_eq!(read(&mut tail), "four five the sixth");
    fs::write(&path, "seven\n").unwrap();
    assert_eq!((read(&mut tail), read(&mut tail)), ("seven".into(), String::new()));
    assert!(Tail::open(&folder.path().join("none/MatchLog")).is_err());
}
