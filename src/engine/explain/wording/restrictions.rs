//! What policies keep back. Each restriction has its own words.

use super::page::Page;
use crate::pool::SlotRestriction;

const MOST_LISTED: usize = 20;

/// `now` is when the last cycle began.
pub(super) fn list(restrictions: &[SlotRestriction], now: i64, page: &mut Page) {
    if !restrictions.is_empty() {
        page.paragraph("Kept back:");
    }
    for restriction in restrictions.iter().take(MOST_LISTED) {
        page.line(format!("  - {}", restriction.in_full(now)));
    }
    if restrictions.len() > MOST_LISTED {
        page.line(format!("  - {} more, which --json lists.", restrictions.len() - MOST_LISTED));
    }
}
