//! What the fuzz targets share.

use classad::{Ad, At, Attribute};

pub const NOW: At = At(1_800_000_000);

/// The ad of those lines that parse.
pub fn ad_of<'a>(lines: impl IntoIterator<Item = &'a [u8]>) -> Ad {
    lines.into_iter().filter_map(|line| Attribute::parse(line).ok()).collect()
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// Each message as one packet in the clear, so that a change of its length leaves it well framed.
pub fn packets<'a>(messages: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    messages.into_iter().flat_map(|body| [&[1], &(body.len() as u32).to_be_bytes()[..], body].concat()).collect()
}

/// Makes the working folder the whole file system, so that no input can reach a file outside it or a program.
pub fn confine() {
    assert!(std::path::Path::new("corpus").is_dir(), "start this target with tests/fuzz/run");
    // The stack's size is read from /proc when first needed.
    classad::Expr::parse(format!("{}1{}", "(".repeat(100), ")".repeat(100))).unwrap();
    std::os::unix::fs::chroot(".").expect("start this target with tests/fuzz/run");
}
