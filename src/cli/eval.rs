//! `negotiator eval`: an expression's value.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

use classad::{Ad, Context, Expr, SystemClock, Value, forms};
use serde_json::json;

use super::{Outcome, complain};
use crate::config::{Config, LoadOptions, user_maps};
use engine::matching::{Environment, ExpressionSettings};

#[derive(clap::Args)]
#[command(
    after_help = "A file holds one ad, as -long, -long:new, -json or -xml write it. An empty file is an empty ad.\n\
                        The configuration is read only if the expression calls userMap."
)]
pub struct Arguments {
    /// The ad to evaluate in
    #[arg(long, value_name = "FILE")]
    my: Option<PathBuf>,
    /// The ad that it is matched with
    #[arg(long, value_name = "FILE")]
    target: Option<PathBuf>,
    /// Read the expression's strings with C's escapes
    #[arg(long)]
    new_syntax: bool,
    /// Print {"type", "value"}; a syntax error is then a result too
    #[arg(long)]
    json: bool,
    /// A ClassAd expression; put -- before one that starts with a minus
    #[arg(value_name = "EXPR", allow_negative_numbers = true)]
    expression: OsString,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    let my = arguments.my.as_deref().map(read_ad).transpose()?.unwrap_or_default();
    let target = arguments.target.as_deref().map(read_ad).transpose()?;
    let text = arguments.expression.as_encoded_bytes();
    let parsed = if arguments.new_syntax { Expr::parse_new(text) } else { Expr::parse(text) };
    let context = LazyConfig { now: SystemClock.now(), settings: OnceLock::new() };
    match parsed.map(|expr| classad::evaluate(&expr, &my, target.as_ref(), &context)) {
        Ok(value) if arguments.json => writeln!(out, "{}", described(&value))?,
        Ok(value) => writeln!(out, "{value}")?,
        Err(error) if arguments.json => {
            complain(error);
            writeln!(out, "{}", json!({"type": "syntax-error", "value": null}))?;
        }
        Err(error) => return Err(error.into()),
    }
    Ok(ExitCode::SUCCESS)
}

fn read_ad(path: &Path) -> Result<Ad, String> {
    let in_file = |cause: &dyn std::fmt::Display| format!("{}: {cause}", path.display());
    let file = std::fs::read(path).map_err(|error| in_file(&error))?;
    let mut ads = forms::read(&file).into_iter().collect::<Result<Vec<_>, _>>().map_err(|error| in_file(&error))?;
    if ads.len() > 1 {
        return Err(in_file(&format_args!("expected one ad but found {} (an empty line ends an ad)", ads.len())));
    }
    Ok(ads.pop().unwrap_or_default())
}

/// Reals are strings, because JSON's numbers have no infinities and readers round them.
fn described(value: &Value) -> serde_json::Value {
    let content = match value {
        Value::Undefined | Value::Error => json!(null),
        Value::Boolean(boolean) => json!(boolean),
        Value::Integer(integer) => json!(integer),
        Value::Real(real) | Value::RelTime(real) => json!(format!("{real:?}").to_lowercase()),
        Value::String(text) => json!(text.to_string_lossy()),
        Value::AbsTime { seconds, offset } => json!({"seconds": seconds, "offset": offset}),
        Value::List(elements) => elements.iter().map(described).collect(),
        Value::Record(ad) => {
            let entry = |name: &classad::Name| {
                (name.as_str().to_ascii_lowercase(), described(&ad.evaluate(name, None, &SystemClock)))
            };
            ad.iter().map(|attribute| entry(attribute.name())).collect()
        }
    };
    json!({"type": value.type_name(), "value": content})
}

/// Reads the configuration when an expression first needs it, so that the command also works without one.
struct LazyConfig {
    now: i64,
    settings: OnceLock<ExpressionSettings>,
}

impl Context for LazyConfig {
    fn now(&self) -> i64 {
        self.now
    }

    fn user_map(&self, map: &str, input: &str) -> Option<String> {
        let settings = self.settings.get_or_init(|| {
            let maps = Config::load(&LoadOptions::default()).and_then(|config| user_maps::read(&config));
            let maps = maps.inspect_err(|error| complain(format_args!("warning: userMap has no maps: {error}")));
            ExpressionSettings { user_maps: maps.unwrap_or_default(), ..ExpressionSettings::default() }
        });
        Environment::new(self.now, settings, None).user_map(map, input)
    }
}
