//! Reads a file of ads. A bad ad costs only itself.

use std::path::Path;

use classad::{Ad, forms};
use tracing::warn;

use super::Error;

/// What `convert` makes of each ad in the file. It is given the ad's position, from 1.
pub(super) fn read<T>(
    path: &Path,
    my_type: &str,
    mut convert: impl FnMut(Ad, usize) -> Result<T, String>,
) -> Result<Vec<T>, Error> {
    let bytes = std::fs::read(path).map_err(|cause| Error::Read { path: path.to_owned(), cause })?;
    let ads = forms::read(&bytes);
    let is_empty = ads.is_empty();
    if is_empty {
        warn!("{} holds no ad: it is empty, or all of it is a comment", path.display());
    }
    let mut usable = Vec::new();
    for (ad, position) in ads.into_iter().zip(1..) {
        let converted = ad.map_err(|error| error.to_string()).and_then(|ad| {
            let label = ad.string("Name").map(|name| format!(" ({})", name.escape_debug())).unwrap_or_default();
            let checked = match ad.string("MyType") {
                Some(other) if !other.eq_ignore_ascii_case(my_type) => Err(format!("its MyType is not {my_type}")),
                _ => convert(ad, position),
            };
            checked.map_err(|cause| format!("ad {position}{label}: {cause}"))
        });
        match converted {
            Ok(item) => usable.push(item),
            Err(cause) => warn!("{}: {cause}; the ad is ignored", path.display()),
        }
    }
    if usable.is_empty() && !is_empty { Err(Error::NoUsableAd(path.to_owned())) } else { Ok(usable) }
}
