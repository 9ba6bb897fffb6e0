//! A slot's `Requirements` as the judge evaluates them.
//!
//! As in stock, they are *folded* until the slot's first match: the slot's own attributes are replaced by their values,
//! so that `RequestMemory <= Memory` becomes `RequestMemory <= 2048`. The folded tree takes more memory than the ad,
//! and the judge sees few slots. So only a digest is kept, and the tree is made again for a slot that needs it.

use std::hash::{BuildHasher, Hasher};
use std::sync::{Arc, LazyLock, OnceLock};

use classad::{Ad, Context, Expr, Name};

use super::Environment;
use super::listed_slot::requirements_of;

static DIGESTS: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);

#[derive(Debug, Clone)]
pub(super) enum SlotRequirements {
    AsWritten(Expr),
    Folded(Arc<Folded>),
}

#[derive(Debug)]
pub(super) struct Folded {
    /// The slot before the negotiator added its attributes, which are not folded in.
    ad: Ad,
    now: i64,
    digest: u64,
    /// Folding would give the same in any cycle.
    lasts: bool,
    has_read_random: bool,
    tree: OnceLock<Expr>,
}

impl SlotRequirements {
    /// `earlier` are those of the same ad in the last cycle.
    pub fn folded(ad: &Ad, earlier: Option<&Self>, cx: &Environment<'_>) -> Self {
        let earlier = earlier.and_then(Self::as_folded);
        if let Some(earlier) = earlier.filter(|earlier| earlier.lasts) {
            return Self::Folded(Arc::clone(earlier));
        }
        let folding = cx.afresh();
        let tree = fold(ad, &folding);
        let lasts = !folding.has_read_what_changes();
        let digest = digest_of(&tree);
        // A slot that has been judged will be again.
        let was_needed = earlier.is_some_and(|earlier| earlier.tree.get().is_some());
        let is_kept = was_needed || folding.has_read_what_is_not_repeated();
        let tree = if is_kept { OnceLock::from(tree) } else { OnceLock::new() };
        let has_read_random = folding.has_read_random();
        Self::Folded(Arc::new(Folded { ad: ad.clone(), now: folding.now(), digest, lasts, has_read_random, tree }))
    }

    /// Undoes a folding that has called `random()`, so that each evaluation calls it again.
    pub fn unfold_random(&mut self) {
        if let Some(folded) = self.as_folded().filter(|folded| folded.has_read_random) {
            *self = Self::AsWritten(requirements_of(&folded.ad));
        }
    }

    fn as_folded(&self) -> Option<&Arc<Folded>> {
        if let Self::Folded(folded) = self { Some(folded) } else { None }
    }

    /// Whether both are folded, and to the same.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.as_folded().zip(other.as_folded()).is_some_and(|(one, other)| one.digest == other.digest)
    }

    pub fn get(&self, cx: &dyn Context) -> &Expr {
        match self {
            Self::AsWritten(expr) => expr,
            Self::Folded(folded) => folded.tree.get_or_init(|| folded.fold_again(cx)),
        }
    }

    /// For a caller that reads them once.
    pub fn without_keeping(&self, cx: &dyn Context) -> Expr {
        match self {
            Self::AsWritten(expr) => expr.clone(),
            Self::Folded(folded) => folded.tree.get().cloned().unwrap_or_else(|| folded.fold_again(cx)),
        }
    }
}

impl Folded {
    fn fold_again(&self, cx: &dyn Context) -> Expr {
        fold(&self.ad, &AsWhenFolded { now: self.now, cx })
    }
}

/// The same for equal trees, while the process runs.
pub(super) fn digest_of(tree: &Expr) -> u64 {
    let mut hasher = DIGESTS.build_hasher();
    tree.hash_tree(&mut hasher);
    hasher.finish()
}

fn fold(slot: &Ad, cx: &dyn Context) -> Expr {
    classad::flatten(&requirements_of(slot), slot, cx)
}

/// A context with its clock put back, and without its limit on steps.
struct AsWhenFolded<'a> {
    now: i64,
    cx: &'a dyn Context,
}

impl Context for AsWhenFolded<'_> {
    fn now(&self) -> i64 {
        self.now
    }

    fn user_map(&self, map: &str, input: &str) -> Option<String> {
        self.cx.user_map(map, input)
    }

    fn provides(&self, function: &Name) -> bool {
        self.cx.provides(function)
    }
}
