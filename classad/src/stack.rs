//! Room for recursion, whatever the size of the caller's stack.

/// More than any walk uses between two calls of [`with_room`], in an unoptimized build.
const RED_ZONE: usize = 192 * 1024;
const SEGMENT: usize = 2 * 1024 * 1024;

/// Runs `work`, on a new stack segment if this one is nearly full.
#[inline]
pub(crate) fn with_room<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(RED_ZONE, SEGMENT, work)
}

/// As [`with_room`], but looks only at every sixteenth level, which makes it free for ordinary expressions.
#[inline(always)]
pub(crate) fn at_depth<T>(depth: u32, work: impl FnOnce() -> T) -> T {
    #[cold]
    #[inline(never)]
    fn look<T>(work: impl FnOnce() -> T) -> T {
        with_room(work)
    }
    if depth % 16 == 15 { look(work) } else { work() }
}
