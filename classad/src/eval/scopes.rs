//! Finding what a name refers to.
//!
//! Scopes nest: a record lies in an ad, in a match each ad lies in a context that defines `TARGET`, and both
//! contexts lie in the match itself, which defines `LEFT` and `RIGHT`.

use std::sync::LazyLock;

use super::{Evaluator, Halt, Operand, Other};
use crate::expr::Kind;
use crate::name::Special;
use crate::{Ad, Attribute, Expr, Name, Value};

/// One of the two ads of a match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    My,
    Other,
}

impl Side {
    fn opposite(self) -> Self {
        if self == Self::My { Self::Other } else { Self::My }
    }

    fn ad(self) -> ScopeId {
        if self == Self::My { ScopeId::MY } else { ScopeId::OTHER }
    }

    fn context(self) -> ScopeId {
        if self == Self::My { ScopeId::MY_CONTEXT } else { ScopeId::OTHER_CONTEXT }
    }
}

/// A scope: one of the constants, or a nested record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ScopeId(u32);

impl ScopeId {
    pub const MY: Self = Self(0);
    pub const OTHER: Self = Self(1);
    const MY_CONTEXT: Self = Self(2);
    const OTHER_CONTEXT: Self = Self(3);
    const MATCH: Self = Self(4);
    /// That of a list which has lost its surroundings. No name means anything there.
    pub const DETACHED: Self = Self(5);
    const FIRST_FRAME: u32 = 6;
}

#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    ad: &'a Ad,
    parent: Option<ScopeId>,
    /// Where an unscoped name is sought last.
    alternate: Option<ScopeId>,
    side: Side,
}

/// What `MY.` or `TARGET.` stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Prefix {
    Ad(ScopeId),
    /// `TARGET`, outside a match.
    AbsentTarget,
}

pub(crate) enum Found<'a> {
    /// An attribute of the scope that is now current.
    Attribute(&'a Attribute),
    Operand(Operand<'a>),
    Nothing,
}

fn ad_of(lines: &[&str]) -> Ad {
    lines.iter().filter_map(|line| Attribute::parse(line.as_bytes()).ok()).collect()
}

static EMPTY: LazyLock<Ad> = LazyLock::new(Ad::new);
static MATCH_RESULTS: LazyLock<Ad> = LazyLock::new(|| {
    ad_of(&[
        "symmetricMatch = RIGHT.requirements && LEFT.requirements",
        "leftMatchesRight = RIGHT.requirements",
        "rightMatchesLeft = LEFT.requirements",
        "leftRankValue = LEFT.rank",
        "rightRankValue = RIGHT.rank",
    ])
});

impl<'a> Evaluator<'a> {
    /// Makes a scope of a nested record.
    pub fn enter(&mut self, ad: &'a Ad, parent: ScopeId) -> ScopeId {
        let side = self.side(parent);
        self.add_frame(Frame { ad, parent: (parent != ScopeId::DETACHED).then_some(parent), alternate: None, side })
    }

    fn add_frame(&mut self, frame: Frame<'a>) -> ScopeId {
        self.frames.push(frame);
        ScopeId(ScopeId::FIRST_FRAME + self.frames.len() as u32 - 1)
    }

    /// A record of one of the matched ads, made to fall back on the opposite ad as its holder does.
    pub(super) fn with_holders_alternate(&mut self, record: ScopeId) -> ScopeId {
        match self.frame(record) {
            Some(&frame) if let Some(holder @ (ScopeId::MY | ScopeId::OTHER)) = frame.parent => {
                self.add_frame(Frame { alternate: self.alternate(holder), ..frame })
            }
            _ => record,
        }
    }

    #[inline]
    fn frame(&self, scope: ScopeId) -> Option<&Frame<'a>> {
        self.frames.get(scope.0.checked_sub(ScopeId::FIRST_FRAME)? as usize)
    }

    #[inline]
    fn in_match(&self) -> bool {
        !matches!(self.other, Other::Absent)
    }

    #[inline]
    pub(super) fn side(&self, scope: ScopeId) -> Side {
        match scope {
            ScopeId::OTHER | ScopeId::OTHER_CONTEXT => Side::Other,
            _ => self.frame(scope).map_or(Side::My, |frame| frame.side),
        }
    }

    #[inline]
    pub(super) fn ad(&self, scope: ScopeId) -> Result<&'a Ad, Halt> {
        match (scope, self.other) {
            (ScopeId::MY, _) => Ok(self.my),
            (ScopeId::OTHER, Other::Known(ad)) => Ok(ad),
            (ScopeId::OTHER, Other::Unknown) => Err(Halt::Unknown),
            (ScopeId::MATCH, _) => Ok(&MATCH_RESULTS),
            _ => Ok(self.frame(scope).map_or_else(|| &*EMPTY, |frame| frame.ad)),
        }
    }

    fn parent(&self, scope: ScopeId) -> Option<ScopeId> {
        match scope {
            ScopeId::MY | ScopeId::OTHER if self.in_match() => Some(self.side(scope).context()),
            ScopeId::MY_CONTEXT | ScopeId::OTHER_CONTEXT => Some(ScopeId::MATCH),
            _ => self.frame(scope)?.parent,
        }
    }

    fn root(&self, mut scope: ScopeId) -> ScopeId {
        while let Some(parent) = self.parent(scope) {
            scope = parent;
        }
        scope
    }

    #[inline]
    fn alternate(&self, scope: ScopeId) -> Option<ScopeId> {
        match scope {
            ScopeId::MY if self.in_match() => Some(ScopeId::OTHER),
            ScopeId::OTHER => Some(ScopeId::MY),
            _ => self.frame(scope)?.alternate,
        }
    }

    /// Looks up a reference of any form, and leaves the current scope where the search ended.
    #[inline]
    pub fn find(&mut self, reference: &'a Kind) -> Result<Found<'a>, Halt> {
        match reference {
            Kind::Reference(name) => {
                let start = self.current;
                match self.search(start, name)? {
                    Found::Nothing if let Some(alternate) = self.alternate(start) => self.search(alternate, name),
                    found => Ok(found),
                }
            }
            // Finding the base takes two levels. With none left HTCondor gives `error`, with one it aborts.
            Kind::Select(..) if self.depth + 2 > self.max_depth => match self.limit_reached() {
                Halt::Abort if self.depth >= self.max_depth => Ok(Found::Operand(Operand::ERROR)),
                halt => Err(halt),
            },
            Kind::Select(base, name) => match self.plain_prefix(base) {
                Some(Prefix::Ad(scope)) => self.search(scope, name),
                Some(Prefix::AbsentTarget) => Ok(Found::Nothing),
                None => self.deeper(|this| this.eval(base)).and_then(|base| self.select(base, name)),
            },
            Kind::Target(Some(name)) if self.in_match() => self.search(self.holder.opposite().ad(), name),
            Kind::Target(None) if self.in_match() => Ok(Found::Operand(Operand::Record(self.holder.opposite().ad()))),
            Kind::Absolute(name) => self.search(self.root(self.current), name),
            _ => Ok(Found::Nothing),
        }
    }

    /// The ad that `MY` or `TARGET` stands for, where that takes no search.
    #[inline]
    pub fn plain_prefix(&self, base: &Expr) -> Option<Prefix> {
        let Kind::Reference(name) = base.kind() else { return None };
        let ad = match (self.current, self.other) {
            (ScopeId::MY, _) => self.my,
            (ScopeId::OTHER, Other::Known(ad)) => ad,
            _ => return None,
        };
        match name.special() {
            _ if ad.may_hide_special_name() && ad.contains(name) => None,
            Special::My => Some(Prefix::Ad(self.current)),
            Special::Target => Some(self.alternate(self.current).map_or(Prefix::AbsentTarget, Prefix::Ad)),
            _ => None,
        }
    }

    /// Seeks a name in a scope and those around it.
    #[inline]
    pub(super) fn search(&mut self, start: ScopeId, name: &Name) -> Result<Found<'a>, Halt> {
        // A name that is found is read to its end. Real ones are too short to count.
        self.charge(name.as_str().len() / 64)?;
        if !matches!(start, ScopeId::MY | ScopeId::OTHER) || name.special() != Special::No {
            return self.search_outwards(start, name);
        }
        // Around an ad there are only special names.
        let attribute = self.ad(start)?.get(name);
        self.current = if attribute.is_none() && self.in_match() { ScopeId::MATCH } else { start };
        Ok(attribute.map_or(Found::Nothing, Found::Attribute))
    }

    fn search_outwards(&mut self, start: ScopeId, name: &Name) -> Result<Found<'a>, Halt> {
        let mut next = (start != ScopeId::DETACHED).then_some(start);
        while let Some(scope) = next {
            self.current = scope;
            if let Some(attribute) = self.ad(scope)?.get(name) {
                return Ok(Found::Attribute(attribute));
            }
            if let Some(operand) = self.special_meaning(scope, name)? {
                return Ok(Found::Operand(operand));
            }
            next = self.parent(scope);
        }
        Ok(Found::Nothing)
    }

    fn special_meaning(&self, scope: ScopeId, name: &Name) -> Result<Option<Operand<'a>>, Halt> {
        let is_context = matches!(scope, ScopeId::MY_CONTEXT | ScopeId::OTHER_CONTEXT);
        let record = match name.special() {
            Special::CurrentTime => return Ok(Some(Value::Integer(self.context.now()).into())),
            Special::My => scope,
            Special::Root => self.root(scope),
            Special::Parent => return Ok(self.parent(scope).map(Operand::Record)),
            Special::Target if is_context => self.side(scope).opposite().ad(),
            Special::Ad if is_context => self.side(scope).ad(),
            Special::No | Special::Target | Special::Ad | Special::MatchResult => return Ok(None),
            _ if scope != ScopeId::MATCH => return Ok(None),
            _ if self.is_speculative() => return Err(Halt::Unknown),
            Special::Left => self.left.ad(),
            Special::Right => self.left.opposite().ad(),
            Special::LeftContext => self.left.context(),
            Special::RightContext => self.left.opposite().context(),
        };
        Ok(Some(Operand::Record(record)))
    }
}
