//! The text of a source: a file, or the output of a command.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::process::{Command, ExitStatus, Stdio};

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{is_not, take_till1};
use nom::character::complete::char;
use nom::combinator::{all_consuming, opt};
use nom::multi::{many0, many1};
use nom::sequence::{delimited, preceded, terminated};

use super::{Parsed, blanks, is_blank, trim};

const LARGEST: u64 = 64 << 20;

pub fn is_command(source: &str) -> bool {
    source.contains('|')
}

/// A folder reads as an empty file, as it does in HTCondor.
pub fn read_file(path: &str) -> io::Result<String> {
    match read(File::open(path)?) {
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => Ok(String::new()),
        text => text,
    }
}

pub fn read(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take(LARGEST).read_to_end(&mut bytes)? as u64 == LARGEST {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it holds 64 MB or more"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Runs a command, which may end in `|`, without a shell.
pub fn run(source: &str, environment: &BTreeMap<String, String>) -> io::Result<(String, ExitStatus)> {
    if is_command(source) && !source.ends_with('|') {
        return Err(io::Error::other("`|` may only end a command, since no shell is involved"));
    }
    let words = words(source.trim_end_matches(['|', ' '])).ok_or_else(|| io::Error::other("a quote is not closed"))?;
    let (program, arguments) = words.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
    let mut command = Command::new(program);
    let mut child =
        command.args(arguments).env_clear().envs(environment).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let output = child.stdout.take().map_or(Ok(String::new()), read);
    let status = child.wait()?;
    Ok((output?, status))
}

/// Words split at blanks. If the whole is in double quotes, single quotes group, and a doubled quote is that quote.
fn words(command: &str) -> Option<Vec<String>> {
    let Some(quoted) = trim(command).strip_prefix('"') else {
        return Some(command.split(is_blank).filter(|word| !word.is_empty()).map(str::to_owned).collect());
    };
    let text = quoted.strip_suffix('"')?.replace("\"\"", "\"");
    let words = all_consuming(preceded(blanks, many0(terminated(word, blanks)))).parse(&text);
    words.ok().map(|(_, words)| words)
}

fn word(input: &str) -> Parsed<'_, String> {
    let quoted = delimited(char('\''), opt(is_not("'")).map(Option::unwrap_or_default), char('\''));
    let plain = take_till1(|c| is_blank(c) || c == '\'').map(str::to_owned);
    many1(alt((many1(quoted).map(|pieces: Vec<&str>| pieces.join("'")), plain)))
        .map(|parts| parts.concat())
        .parse(input)
}
