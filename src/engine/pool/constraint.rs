//! The constraints by which a negotiator is shown only part of a pool.

use classad::{Ad, Context, Expr};

/// Whether the ad passes a constraint, as a collector or a schedd would judge it.
pub fn passes(ad: &Ad, constraint: Option<&Expr>, context: &dyn Context) -> bool {
    constraint.is_none_or(|constraint| classad::evaluate(constraint, ad, None, context).as_bool() == Some(true))
}
