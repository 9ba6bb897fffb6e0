//! What it costs to keep an ad.

use classad::Ad;

/// Shorter lines are mostly shared with other ads.
const LONG_LINE: usize = 200;

/// Roughly the bytes that only this ad keeps alive.
pub fn footprint(ad: &Ad) -> usize {
    let own_text = |length: usize| if length > LONG_LINE { length } else { 0 };
    500 + ad.iter().map(|attribute| 24 + own_text(attribute.line().len())).sum::<usize>()
}
