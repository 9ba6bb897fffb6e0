//! Storage for the expressions that an evaluation makes as it goes.

use std::cell::OnceCell;

use crate::Expr;

/// A list that only grows, so that what is put in it can be borrowed for as long as the list lives.
#[derive(Default)]
pub(crate) struct ExprStore(OnceCell<Box<(Expr, ExprStore)>>);

impl ExprStore {
    /// Adds to the end of a list, which `self` must be. Gives the expression, and the new end.
    pub(super) fn push(&self, expr: Expr) -> (&Expr, &ExprStore) {
        let link = self.0.get_or_init(|| Box::new((expr, ExprStore::default())));
        (&link.0, &link.1)
    }
}

impl Drop for ExprStore {
    #[inline]
    fn drop(&mut self) {
        let mut next = self.0.take();
        while let Some(mut link) = next {
            next = link.1.0.take();
        }
    }
}
