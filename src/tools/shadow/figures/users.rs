//! The submitters' shares and priorities in stock's accounting ads, against ours.

use std::collections::BTreeSet;

use super::accounts::{StockAccount, StockAccounts};
use super::{Figure, FigureKind, NO_ADS};
use crate::tools::shadow::compare::Evidence;
use crate::tools::shadow::logged_shares::FirstSpin;
use engine::fairshare::{Accountant, Field, PriorityScale, Settings};
use engine::pool::GroupId;

/// As a fraction. Stock keeps some figures in 32 bits.
const ADS_PRECISION: f64 = 1e-6;
/// Stock rounds a priority to six decimals, before and after it is aged.
const PRIORITY_ROUNDING: f64 = 2e-6;

/// The share of each submitter that stock negotiated with, in the last first spin that it had.
pub(super) fn shares(evidence: &Evidence<'_>, settings: &Settings) -> Vec<Figure> {
    let mut seen = BTreeSet::new();
    let mut figures = Vec::new();
    for spin in evidence.stock.shares.first_spins.iter().rev() {
        let names: Vec<&str> = spin.submitters.iter().map(String::as_str).filter(|name| seen.insert(*name)).collect();
        match evidence.stock_accounts {
            _ if names.is_empty() => {}
            Some(accounts) => figures.extend(shares_in(spin, &names, accounts, settings)),
            None => {
                figures.extend(
                    names.iter().map(|name| Figure::new(FigureKind::UserShare, name, None, None).unverified(NO_ADS)),
                );
            }
        }
    }
    figures
}

/// The log names only those who have idle jobs. A group's first round has the others too, whom the ads show by their shares.
fn shares_in(spin: &FirstSpin, names: &[&str], accounts: &StockAccounts, settings: &Settings) -> Vec<Figure> {
    let tree = &settings.groups;
    let group = spin.group.as_ref().map_or(GroupId::ROOT, |name| tree.group_of(name));
    let is_member = |name: &str| {
        let own = tree.group_of(name);
        own == group || group == GroupId::ROOT && tree.get(own).autoregroup
    };
    let logged: BTreeSet<&str> = spin.submitters.iter().map(String::as_str).collect();
    let scale = |includes: &dyn Fn(&str, &StockAccount) -> bool| {
        let included = accounts.submitters().filter(|(name, account)| includes(name, account));
        PriorityScale::new(&included.map(|(_, account)| account.effective_priority).collect::<Vec<_>>())
    };
    let among_logged = scale(&|name, _| logged.contains(name));
    let among_all = scale(&|name, account| account.share > 0.0 && is_member(name));
    let figure = |name: &&str| {
        let figure = |stock, ours| Figure::new(FigureKind::UserShare, name, stock, ours);
        let Some(account) = accounts.by_name.get(*name) else { return figure(None, None).unverified(NO_ADS) };
        let stock = account.share;
        let [most, usual] = [among_logged, among_all].map(|scale| scale.share(account.effective_priority));
        match [usual, most].into_iter().find(|ours| (ours - stock).abs() <= ADS_PRECISION * stock) {
            Some(ours) => figure(Some(stock), Some(ours)),
            None if stock > most => figure(Some(stock), Some(most)).doubtful("that is more than its priority gives it"),
            None => figure(Some(stock), None).unverified("stock does not tell all who shared with it"),
        }
    };
    names.iter().map(figure).collect()
}

/// The real priority of each submitter for whom it can have changed, aged from the cycle before.
pub(super) fn priorities(evidence: &Evidence<'_>, settings: &Settings) -> Vec<Figure> {
    let Some(now) = evidence.stock_accounts else {
        return vec![Figure::new(FigureKind::UserPriority, "", None, None).unverified(NO_ADS)];
    };
    let earlier = evidence.earlier_accounts.filter(|earlier| earlier.updated_at < now.updated_at);
    let aged = earlier.map(|earlier| age(earlier, now, settings));
    let figure = |(name, account): (&str, &StockAccount)| {
        let ours = aged.as_ref().and_then(|aged| aged.record(name)).map(|record| record.real_priority());
        let stock = account.real_priority;
        let figure = Figure::new(FigureKind::UserPriority, name, Some(stock), ours);
        match ours {
            None => figure.unverified("its priority in the cycle before is not known"),
            Some(ours) if (ours - stock).abs() <= PRIORITY_ROUNDING + ADS_PRECISION * stock => figure,
            Some(_) => figure.doubtful("our PRIORITY_HALFLIFE ages it otherwise"),
        }
    };
    let was_active =
        |name: &str| earlier.and_then(|earlier| earlier.by_name.get(name)).is_some_and(StockAccount::is_active);
    now.submitters().filter(|(name, account)| account.is_active() || was_active(name)).map(figure).collect()
}

/// Our accountant, given the `earlier` priorities and the usage that stock has billed since.
fn age(earlier: &StockAccounts, now: &StockAccounts, settings: &Settings) -> Accountant {
    let seconds = now.updated_at.saturating_sub(earlier.updated_at) as f64;
    let mut accountant = Accountant::new(settings.clone());
    accountant.update_priorities(earlier.updated_at);
    for (name, before) in earlier.submitters() {
        if let Some(after) = now.by_name.get(name) {
            let billed = after.accumulated_usage - before.accumulated_usage;
            accountant.set(name, Field::Priority, before.real_priority);
            accountant.set(name, Field::WeightedResourcesUsed, billed / seconds);
        }
    }
    accountant.update_priorities(now.updated_at);
    accountant
}
