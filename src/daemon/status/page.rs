//! The page, put together from the files in `page/`, and the JSON that it draws.

use std::sync::LazyLock;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::vitals::{PHASES, Vitals};
use engine::explain::{Answer, Idle, Overview, Verdict};

/// How many reserved slots and sleeping machines are named, and how many jobs that overstay.
const MOST_HOLDS: usize = 10;

const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    include_str!("page/elements.js"),
    include_str!("page/requests.js"),
    include_str!("page/why.js"),
    include_str!("page/cycles.js"),
    include_str!("page/reservations.js"),
    include_str!("page/bars.js"),
    include_str!("page/history.js"),
    include_str!("page/subpools.js"),
    include_str!("page/refresh.js"),
);

/// The same for every pool: all data comes as JSON.
pub static HTML: LazyLock<String> =
    LazyLock::new(|| include_str!("page/index.html").replace("/* style */", STYLE).replace("/* script */", SCRIPT));

/// Allows this style and this script, and forbids the script to turn any text into markup.
pub static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'"
    )
});

/// `/status.json`. `now` is in Unix seconds, since the browser's clock may differ.
pub fn status(vitals: &Vitals, pool: Option<Overview>, now: i64) -> String {
    let status = json!({
        "name": vitals.name,
        "version": env!("CARGO_PKG_VERSION"),
        "now": now,
        "health": vitals.health(Instant::now()),
        "phases": PHASES,
        "cycles": vitals.history,
        "last_cycle": vitals.last_finished,
        "pool": pool,
    });
    status.to_string()
}

/// `/idle.json`, from the answer about the pool.
pub fn causes(answer: &Answer) -> String {
    let (idle, holds, overstays) = match &answer.verdict {
        Verdict::Pool(pool) => (&pool.progress.idle[..], &pool.restrictions[..], &pool.overstays[..]),
        _ => Default::default(),
    };
    let worded = |Idle { cause, jobs, submitter, example, .. }: &Idle| {
        let words = cause.to_string();
        json!({ "cause": cause, "words": words, "jobs": jobs, "submitter": submitter, "example": example })
    };
    let causes = json!({
        "sentence": answer.sentence,
        "cycle": answer.cycle,
        "idle": idle.iter().map(worded).collect::<Vec<_>>(),
        "holds": holds.iter().rev().take(MOST_HOLDS).map(ToString::to_string).collect::<Vec<_>>(),
        "overstays": overstays.iter().take(MOST_HOLDS).map(ToString::to_string).collect::<Vec<_>>(),
        "omitted_overstays": overstays.len().saturating_sub(MOST_HOLDS),
        "omitted_holds": holds.len().saturating_sub(MOST_HOLDS),
    });
    causes.to_string()
}
