//! A report as one table for a spreadsheet.

use std::error::Error;

use serde::Serialize;

use crate::daemon::history::report::{AccountReport, Report, Seconds, Usage};

/// The columns. A row leaves empty those that do not apply to its `kind`.
#[derive(Clone, Default, Serialize)]
struct Row {
    kind: &'static str,
    /// Empty for the whole pool.
    subpool: String,
    name: String,
    cause: String,
    core_seconds: Option<u64>,
    gpu_seconds: Option<u64>,
    weight_seconds: Option<u64>,
    entitlement_core_seconds: Option<u64>,
    entitlement_gpu_seconds: Option<u64>,
    entitlement_weight_seconds: Option<u64>,
    demand_core_seconds: Option<u64>,
    demand_gpu_seconds: Option<u64>,
    demand_weight_seconds: Option<u64>,
    shortfall_core_seconds: Option<u64>,
    shortfall_gpu_seconds: Option<u64>,
    shortfall_weight_seconds: Option<u64>,
    started_jobs: Option<u64>,
    mean_wait_seconds: Option<u64>,
    waiting_job_seconds: Option<u64>,
    since: i64,
    until: i64,
}

/// The rows of the subpools follow only if there are several, so that a plain pool's can be summed as they are.
pub fn table(report: &Report) -> Result<Vec<u8>, Box<dyn Error>> {
    let blank = Row { since: report.since, until: report.until, ..Row::default() };
    let mut rows = rows_of(&report.pool, &blank);
    for subpool in report.several_subpools() {
        rows.extend(rows_of(&subpool.usage, &Row { subpool: as_text(&subpool.name), ..blank.clone() }));
    }
    rows.extend(report.gaps.iter().map(|gap| Row { kind: "gap", since: gap.start, until: gap.end, ..Row::default() }));
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.serialize(row)?;
    }
    Ok(writer.into_inner()?)
}

fn rows_of(usage: &Usage, blank: &Row) -> Vec<Row> {
    let mut rows = vec![blank.of_amount("capacity", usage.capacity), blank.of_amount("used", usage.used)];
    for idle in &usage.idle {
        rows.push(Row { cause: idle.cause.label(), ..blank.of_amount("idle", idle.amount) });
    }
    for waiting in &usage.waiting {
        let waiting_job_seconds = Some(waiting.job_seconds);
        rows.push(Row { kind: "waiting", cause: as_text(&waiting.cause), waiting_job_seconds, ..blank.clone() });
    }
    rows.extend(usage.users.iter().map(|user| blank.of_account("user", user)));
    rows.extend(usage.groups.iter().map(|group| blank.of_account("group", group)));
    rows
}

impl Row {
    fn of_amount(&self, kind: &'static str, amount: Seconds) -> Self {
        Self {
            kind,
            core_seconds: Some(amount.core_seconds),
            gpu_seconds: Some(amount.gpu_seconds),
            weight_seconds: Some(amount.weight_seconds),
            ..self.clone()
        }
    }

    fn of_account(&self, kind: &'static str, account: &AccountReport) -> Self {
        Self {
            name: as_text(&account.name),
            cause: account.waiting.first().map_or_else(String::new, |longest| as_text(&longest.cause)),
            entitlement_core_seconds: Some(account.entitlement.core_seconds),
            entitlement_gpu_seconds: Some(account.entitlement.gpu_seconds),
            entitlement_weight_seconds: Some(account.entitlement.weight_seconds),
            demand_core_seconds: Some(account.demand.core_seconds),
            demand_gpu_seconds: Some(account.demand.gpu_seconds),
            demand_weight_seconds: Some(account.demand.weight_seconds),
            shortfall_core_seconds: Some(account.shortfall.core_seconds),
            shortfall_gpu_seconds: Some(account.shortfall.gpu_seconds),
            shortfall_weight_seconds: Some(account.shortfall.weight_seconds),
            started_jobs: Some(account.started_jobs),
            mean_wait_seconds: account.mean_wait_seconds,
            waiting_job_seconds: Some(account.waiting.iter().map(|each| each.job_seconds).sum()),
            ..self.of_amount(kind, account.usage)
        }
    }
}

/// Users choose their names, and a spreadsheet would run `=1+1` and make a number of `007`. An apostrophe in front keeps
/// it from that. The characters that could end the cell under another separator are replaced, if a formula could follow.
fn as_text(name: &str) -> String {
    let starts_formula = |text: &str| text.trim_start_matches(['"', ' ']).starts_with(['=', '+', '-', '@']);
    let name = engine::words::printable(name);
    let name = if name.split(';').skip(1).any(starts_formula) { name.replace(';', ";'") } else { name };
    let is_plain = match name.chars().next() {
        Some(first) if first.is_numeric() => name.contains('@'),
        Some(first) => first.is_alphabetic() || "<_".contains(first),
        None => true,
    };
    if is_plain { name } else { format!("'{name}") }
}
