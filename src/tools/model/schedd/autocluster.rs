//! Autoclusters: a schedd treats jobs as alike if they agree in the significant attributes.

use std::collections::BTreeSet;

use classad::{Ad, Name, Scope};
use foldhash::{HashMap, HashSet};

/// What a schedd adds to the negotiator's significant attributes.
pub const ALWAYS_SIGNIFICANT: [&str; 4] = ["Requirements", "Rank", "ConcurrencyLimits", "FlockTo"];

/// `AutoClusterId`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AutoclusterId(pub(super) i64);

/// A job's autocluster.
pub struct Autocluster {
    pub id: AutoclusterId,
    /// The job, cut down to its significant attributes.
    pub significant: Ad,
}

/// The significant attributes, and the autoclusters that have been formed by them.
#[derive(Default)]
pub struct Autoclusters {
    significant: Vec<Name>,
    ids: HashMap<Signature, AutoclusterId>,
}

impl Autoclusters {
    /// Takes the negotiator's list. If a name in it is new, the autoclusters so far are forgotten and the result is true.
    pub fn add_significant(&mut self, list: &str) -> bool {
        let listed = list.split(',').filter(|name| !name.is_empty()).chain(ALWAYS_SIGNIFICANT).map(Name::new);
        let names: BTreeSet<Name> = self.significant.iter().cloned().chain(listed).collect();
        let has_grown = names.len() > self.significant.len();
        if has_grown {
            *self = Self { significant: names.into_iter().collect(), ids: HashMap::default() };
        }
        has_grown
    }

    pub fn of(&mut self, job: &Ad) -> Autocluster {
        let significant = self.significant_part(job);
        let next = AutoclusterId(self.ids.len() as i64 + 1);
        let id = *self.ids.entry(Signature::of(&significant)).or_insert(next);
        Autocluster { id, significant }
    }

    pub fn significant_part(&self, job: &Ad) -> Ad {
        project(job, &self.significant)
    }
}

/// The text of an ad, in a form that can be hashed.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Signature(Vec<(Name, Vec<u8>)>);

impl Signature {
    pub fn of(ad: &Ad) -> Self {
        let mut lines: Vec<_> = ad.iter().map(|each| (each.name().clone(), each.text().to_vec())).collect();
        lines.sort_unstable();
        Self(lines)
    }
}

/// The attributes of `ad` with these names, and all of its own that they refer to.
pub fn project(ad: &Ad, names: &[Name]) -> Ad {
    let mut pending: Vec<&Name> = names.iter().collect();
    let mut seen = HashSet::default();
    let mut kept = Vec::new();
    while let Some(name) = pending.pop() {
        if let Some(attribute) = ad.get(name)
            && seen.insert(name)
        {
            let own = attribute.references().iter().filter(|reference| reference.scope != Scope::Target);
            pending.extend(own.map(|reference| &reference.name));
            kept.push(attribute.clone());
        }
    }
    kept.into_iter().collect()
}
