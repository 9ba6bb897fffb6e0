//! Whether two ads accept each other.

use crate::{Ad, Context, SystemClock, evaluate, evaluate_as_right};

/// Whether the `Requirements` of each ad is true with the other as its `TARGET`, by the system's clock.
///
/// A number other than 0 counts as true. An ad without `Requirements` matches nothing. The expressions are evaluated
/// as they are written; HTCondor's negotiator would [`flatten`](crate::flatten) them first.
///
/// ```
/// use classad::Ad;
///
/// let slot: Ad = r#"[ Memory = 4096; Requirements = TARGET.Owner != "eve" ]"#.parse()?;
/// let mut job: Ad = r#"[ Owner = "ann"; Requirements = TARGET.Memory >= 1024 ]"#.parse()?;
/// assert!(classad::matches(&job, &slot));
///
/// job.set("Owner", "eve");
/// assert!(!classad::matches(&job, &slot));
/// # Ok::<(), classad::forms::FormError>(())
/// ```
pub fn matches(a: &Ad, b: &Ad) -> bool {
    matches_in(a, b, &SystemClock)
}

/// As [`matches()`], with the clock, user maps and functions of `context`.
pub fn matches_in(a: &Ad, b: &Ad, context: &dyn Context) -> bool {
    let Some(of_a) = a.get("Requirements") else { return false };
    let Some(of_b) = b.get("Requirements") else { return false };
    evaluate(of_a.expr(), a, Some(b), context).as_bool() == Some(true)
        && evaluate_as_right(of_b.expr(), b, a, context).as_bool() == Some(true)
}
