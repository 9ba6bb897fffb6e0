//! The command line of the stock daemon: single-dash words, most of them known by their first letter.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// The options, for `--help` and the manual page.
pub const HELP: &str = "\
Without a command it runs as the daemon, with condor_negotiator's options:
  -f                stay in the foreground (the default)
  -b                go into the background
  -t                log to standard error, and stay in the foreground
  -c FILE           the root configuration file, in place of CONDOR_CONFIG
  -l DIR            the log folder, in place of LOG
  -a TEXT           add .TEXT to the name of the log
  -d                use LOG and SPOOL folders private to this process
  -local-name NAME  the prefix of this daemon's knobs, and its default name
  -n NAME           the negotiator's name
  -p PORT           the command port
  -sock ID          the shared-port id
  -pidfile FILE     write the process id to FILE
  -k FILE           stop the daemon whose process id is in FILE, and wait for it
  -r MINUTES        exit after that long
  -z                run one cycle, whose matches are real, and exit with status 1
  -q                accepted, without effect
  -v                print the version and platform";

/// What the daemon was asked to do. Each field is one option of [`HELP`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub background: bool,
    pub log_to_terminal: bool,
    pub config: Option<PathBuf>,
    pub log_folder: Option<String>,
    pub log_suffix: Option<String>,
    pub private_folders: bool,
    pub local_name: Option<String>,
    pub name: Option<String>,
    pub port: Option<u16>,
    pub shared_port_id: Option<String>,
    pub pid_file: Option<PathBuf>,
    pub kill: Option<PathBuf>,
    pub run_for: Option<Duration>,
    pub one_cycle: bool,
    pub version: bool,
}

/// A command line that the daemon does not understand.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum OptionError {
    #[error("unknown option {0:?}")]
    Unknown(OsString),
    #[error("{0} needs a value")]
    MissingValue(String),
    #[error("{option} cannot be {value:?}")]
    BadValue { option: String, value: OsString },
}

impl Options {
    /// Reads the arguments that follow the program's name.
    pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Self, OptionError> {
        let mut options = Self::default();
        let mut rest = arguments.into_iter();
        while let Some(argument) = rest.next() {
            let option = argument.to_string_lossy();
            let mut next = || rest.next().ok_or_else(|| OptionError::MissingValue(option.to_string()));
            match option.as_bytes() {
                b"-local-name" => options.local_name = Some(value(&option, next()?)?),
                b"-sock" => options.shared_port_id = Some(value(&option, next()?)?),
                b"-z" => options.one_cycle = true,
                [b'-', b'a', ..] => options.log_suffix = Some(value(&option, next()?)?),
                [b'-', b'b', ..] => options.background = true,
                [b'-', b'c', ..] => options.config = Some(next()?.into()),
                [b'-', b'd', ..] => options.private_folders = true,
                [b'-', b'f', ..] => options.background = false,
                [b'-', b'k', ..] => options.kill = Some(next()?.into()),
                [b'-', b'l', ..] => options.log_folder = Some(value(&option, next()?)?),
                [b'-', b'n', ..] => options.name = Some(value(&option, next()?)?),
                [b'-', b'p', b'i', ..] => options.pid_file = Some(next()?.into()),
                [b'-', b'p', ..] => options.port = Some(value(&option, next()?)?),
                [b'-', b'q', ..] => {}
                [b'-', b'r', ..] => {
                    let minutes: u32 = value(&option, next()?)?;
                    options.run_for = (minutes > 0).then(|| Duration::from_mins(minutes.into()));
                }
                [b'-', b't', ..] => options.log_to_terminal = true,
                [b'-', b'v', ..] => options.version = true,
                _ => return Err(OptionError::Unknown(argument)),
            }
        }
        Ok(options)
    }
}

fn value<T: FromStr>(option: &str, value: OsString) -> Result<T, OptionError> {
    let parsed = value.to_str().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| OptionError::BadValue { option: option.to_owned(), value })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options, OptionError> {
        Options::parse(line.split_whitespace().map(OsString::from))
    }

    #[test]
    fn options_that_share_a_first_letter_are_told_apart() {
        let expected = Options {
            local_name: Some("GPU".into()),
            log_folder: Some("/logs".into()),
            pid_file: Some("/run/n.pid".into()),
            port: Some(9614),
            ..Options::default()
        };
        assert_eq!(parse("-local-name GPU -log /logs -pidfile /run/n.pid -port 9614"), Ok(expected.clone()));
        assert_eq!(parse("-p 9614 -pi /run/n.pid -l /logs -local-name GPU -q"), Ok(expected));
    }

    #[test]
    fn the_last_of_foreground_and_background_wins() {
        assert!(parse("-f -b").unwrap().background);
        assert!(!parse("-background -foreground").unwrap().background);
    }

    #[test]
    fn the_run_time_is_in_minutes_and_zero_is_no_limit() {
        assert_eq!(parse("-r 2").unwrap().run_for, Some(Duration::from_secs(120)));
        assert_eq!(parse("-r 0").unwrap().run_for, None);
    }

    #[test]
    fn mistakes_name_the_option() {
        for (line, message) in [
            ("-f -x", r#"unknown option "-x""#),
            ("-f word", r#"unknown option "word""#),
            ("-c", "-c needs a value"),
            ("-p 70000", r#"-p cannot be "70000""#),
        ] {
            assert_eq!(parse(line).unwrap_err().to_string(), message);
        }
    }
}
