//! Reads a file of ads. A bad ad costs only itself.

use std::path::{Path, PathBuf};

use classad::Ad;
use classad::forms::{self, FormError};
use encoding_rs::Encoding;
use tracing::warn;

use super::Error;

/// How the lines start that `condor_q` may print between ads.
const BANNERS: [&[u8]; 4] = [b"-- Schedd: ", b"-- Submitter: ", b"-- Failed to fetch ads", b"All queues are empty"];

/// Ads of one kind, not yet judged.
#[derive(Clone, Default)]
pub struct Ads {
    /// What warnings call them.
    origin: PathBuf,
    ads: Vec<Result<Ad, FormError>>,
}

impl Ads {
    /// Ads that are in memory already. Warnings name `origin` as they would a file.
    pub fn new(origin: impl Into<PathBuf>, ads: impl IntoIterator<Item = Ad>) -> Self {
        Self { origin: origin.into(), ads: ads.into_iter().map(Ok).collect() }
    }

    /// The ads of a file in any form.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bytes = std::fs::read(path).map_err(|cause| Error::Read { path: path.to_owned(), cause })?;
        let ads = forms::read(&without_banners(bytes));
        if ads.is_empty() {
            warn!("{} holds no ad: it is empty, or all of it is a comment", path.display());
        }
        Ok(Self { origin: path.to_owned(), ads })
    }

    /// Where they come from.
    pub fn origin(&self) -> &Path {
        &self.origin
    }

    /// Those that could be read.
    pub fn readable(&self) -> impl Iterator<Item = Ad> {
        self.ads.iter().flatten().cloned()
    }

    /// What is wrong with the others.
    pub fn flaws(&self) -> impl Iterator<Item = &FormError> {
        self.ads.iter().filter_map(|ad| ad.as_ref().err())
    }
}

/// Blanks the banners out, so that lines keep their numbers.
fn without_banners(file: Vec<u8>) -> Vec<u8> {
    // Without a byte-order mark the bytes stay as they are, since a ClassAd string need not be UTF-8.
    let decoded = Encoding::for_bom(&file).map(|(encoding, _)| encoding.decode(&file).0.into_owned());
    let mut file = decoded.map_or(file, String::into_bytes);
    let lines = file.split_mut(|byte| matches!(byte, b'\n' | b'\r'));
    lines.filter(|line| BANNERS.iter().any(|banner| line.starts_with(banner))).for_each(|line| line.fill(b' '));
    file
}

/// What `convert` makes of each ad. It is given the ad's position, from 1.
pub(super) fn read<T>(
    Ads { origin: path, ads }: Ads,
    my_type: &str,
    mut convert: impl FnMut(Ad, usize) -> Result<T, String>,
) -> Result<Vec<T>, Error> {
    let is_empty = ads.is_empty();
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
    if usable.is_empty() && !is_empty { Err(Error::NoUsableAd(path)) } else { Ok(usable) }
}
