//! The macro functions: `$INT()`, `$ENV()` and the rest.

use classad::{Elvis, Expr, Value};
use fish_printf::{Arg, ToArg};

use super::macros::Expander;
use super::{paths, trim, value};
use crate::config::error::excerpt;

#[derive(Clone, Copy, PartialEq)]
pub enum Function<'a> {
    /// The plain `$(NAME)`.
    Knob,
    Env,
    Int,
    Real,
    String,
    Eval,
    Substr,
    Choice,
    RandomChoice,
    RandomInteger,
    Basename,
    Dirname,
    /// `$F` and the letters that follow it.
    Path(&'a str),
}

impl<'a> Function<'a> {
    /// The function that the word between `$` and `(` names.
    pub fn named(word: &'a str) -> Option<Self> {
        let are_path_letters = |letters: &&str| letters.chars().all(|c| "pdnxbqafuw".contains(c.to_ascii_lowercase()));
        Some(match word {
            "" => Self::Knob,
            "ENV" => Self::Env,
            "INT" => Self::Int,
            "REAL" => Self::Real,
            "STRING" => Self::String,
            "EVAL" => Self::Eval,
            "SUBSTR" => Self::Substr,
            "CHOICE" => Self::Choice,
            "RANDOM_CHOICE" => Self::RandomChoice,
            "RANDOM_INTEGER" => Self::RandomInteger,
            "BASENAME" => Self::Basename,
            "DIRNAME" => Self::Dirname,
            _ => Self::Path(word.strip_prefix('F').filter(are_path_letters)?),
        })
    }
}

type Outcome = Result<String, String>;

pub fn call(function: Function<'_>, body: &str, expander: &mut Expander<'_>) -> Outcome {
    let (first, rest) = body.split_once(',').map_or((body, None), |(first, rest)| (first, Some(rest)));
    let elvis = expander.table.release.elvis();
    match function {
        Function::Knob => Ok(expander.knob(body)?.unwrap_or_default()),
        Function::Env => {
            let (name, default) = body.split_once(':').unwrap_or((body, "UNDEFINED"));
            Ok(expander.table.environment.get(name).map_or(default, String::as_str).to_owned())
        }
        Function::Int => format(rest.unwrap_or("%lld"), "diouxX", integer(first, expander)?.to_arg()),
        Function::Real => real(&expander.knob_or_text(first)?, rest, elvis),
        Function::String => string(&expander.knob_or_text(first)?, rest, elvis),
        Function::Eval => eval(body, expander),
        Function::Substr => substring(first, rest.ok_or("expected a knob and a start")?, expander),
        Function::Choice => choice(first, rest.ok_or("expected an index and a list")?, expander),
        Function::RandomChoice => random_choice(body, expander),
        Function::RandomInteger => random_integer(body),
        Function::Basename => {
            let (path, suffix) = body.rsplit_once(',').unwrap_or((body, ""));
            Ok(paths::base_name(&expander.knob_or_text(path)?, trim(suffix)))
        }
        Function::Dirname => Ok(paths::parts(&expander.knob_or_text(body)?, "p")),
        Function::Path(letters) => Ok(paths::parts(&expander.knob_or_text(body)?, letters)),
    }
}

fn integer(argument: &str, expander: &mut Expander<'_>) -> Result<i64, String> {
    let text = expander.knob_or_text(argument)?;
    value::integer(&text, expander.table.release.elvis())
        .ok_or_else(|| format!("{:?} is not a whole number", excerpt(&text)))
}

fn real(text: &str, template: Option<&str>, elvis: Elvis) -> Outcome {
    let number = value::real(text, elvis).ok_or_else(|| format!("{:?} is not a number", excerpt(text)))?;
    let printed = format(template.unwrap_or("%.16G"), "eEfFgGaA", number.to_arg())?;
    Ok(if template.is_some() && !printed.contains('.') { printed + ".0" } else { printed })
}

fn string(text: &str, template: Option<&str>, elvis: Elvis) -> Outcome {
    let evaluated = value::evaluate(text, elvis);
    let mut bytes = evaluated.as_ref().and_then(Value::as_str).unwrap_or(text).bytes();
    // A precision counts bytes, and the library panics if it ends within a character. So it prints stand-ins.
    let printed = format(template.unwrap_or("%s"), "s", "\0".repeat(bytes.len()).as_str().to_arg())?;
    let filled = printed.bytes().filter_map(|byte| if byte == 0 { bytes.next() } else { Some(byte) });
    Ok(String::from_utf8_lossy(&filled.collect::<Vec<_>>()).into_owned())
}

fn eval(argument: &str, expander: &mut Expander<'_>) -> Outcome {
    let text = expander.knob_or_text(argument)?;
    Ok(match value::evaluate(&text, expander.table.release.elvis()) {
        Some(Value::String(string)) => string.to_string_lossy().into(),
        Some(other) => Expr::from(other).to_new_syntax(),
        // HTCondor gives back what it cannot parse only if there were macros in it.
        None if expander.table.raw(argument).unwrap_or(argument).contains('$') => text,
        None => String::new(),
    })
}

/// `printf` with one argument, whose conversion must be one of `conversions`.
fn format(template: &str, conversions: &str, argument: Arg<'_>) -> Outcome {
    let bare = template.replace("%%", "");
    let directive = bare.split_once('%').map_or("", |(_, rest)| rest);
    let (modifiers, rest) =
        directive.split_at(directive.find(|c: char| c.is_alphabetic() && c != 'l').unwrap_or_default());
    // C takes 32 bits unless there is an `l`, and prints a negative number's bits for an unsigned conversion.
    let argument = match (argument, modifiers.contains('l'), rest.starts_with(['d', 'i'])) {
        (Arg::SInt(number, _), true, false) => (number as u64).to_arg(),
        (Arg::SInt(number, _), false, false) => (number as u32).to_arg(),
        (Arg::SInt(number, _), false, true) => (number as i32).to_arg(),
        (argument, ..) => argument,
    };
    let mut printed = Bounded(String::new());
    let fits = rest.starts_with(|conversion| conversions.contains(conversion))
        && fish_printf::printf_c_locale(&mut printed, template, &mut [argument]).is_ok();
    if fits { Ok(printed.0) } else { Err(format!("{:?} is not a format for this function", excerpt(template))) }
}

/// Stops a width such as `%999999999d` from filling the memory.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 20 { Err(std::fmt::Error) } else { Ok(()) }
    }
}

fn substring(knob: &str, arguments: &str, expander: &mut Expander<'_>) -> Outcome {
    let (start, length) = match arguments.split_once(',') {
        Some((start, length)) => (integer(start, expander)?, integer(length, expander)?),
        None => (integer(arguments, expander)?, i64::MAX),
    };
    // A negative number counts from the end.
    let position = |bytes: &[u8], offset: i64| {
        let distance = usize::try_from(offset.unsigned_abs()).unwrap_or(usize::MAX).min(bytes.len());
        if offset < 0 { bytes.len() - distance } else { distance }
    };
    let text = expander.knob(knob)?.unwrap_or_default();
    let tail = &text.as_bytes()[position(text.as_bytes(), start)..];
    Ok(String::from_utf8_lossy(&tail[..position(tail, length)]).into_owned())
}

fn choice(index: &str, items: &str, expander: &mut Expander<'_>) -> Outcome {
    let index = integer(trim(index), expander)?;
    let list = match items.contains(',') {
        true => items.to_owned(),
        false => expander.knob(trim(items))?.ok_or("the list is not defined")?,
    };
    let item = usize::try_from(index).ok().and_then(|index| list.split(',').nth(index));
    item.map(|item| trim(item).to_owned()).ok_or_else(|| format!("the list has no item {index}"))
}

fn random_choice(body: &str, expander: &mut Expander<'_>) -> Outcome {
    let given: Vec<&str> = value::comma_list(body).collect();
    let named = if let [knob] = given[..] { expander.knob(knob)? } else { None };
    let items = named.as_deref().map_or(given, |list| value::list(list).collect());
    fastrand::choice(items).map(str::to_owned).ok_or_else(|| "the list is empty".into())
}

fn random_integer(body: &str) -> Outcome {
    let leading_number = |item| nom::character::complete::i64::<_, ()>(item).ok().map(|(_, number)| i128::from(number));
    let numbers: Option<Vec<i128>> = value::comma_list(body).map(leading_number).collect();
    let (least, most, step) = match numbers.as_deref() {
        Some(&[least, most]) if least <= most => (least, most, 1),
        Some(&[least, most, step, ..]) if least <= most && step > 0 => (least, most, step),
        _ => return Err("expected a minimum, a maximum and perhaps a positive step".into()),
    };
    Ok((least + step * fastrand::i128(0..=(most - least) / step)).to_string())
}
