//! Asking an installation of HTCondor for its version, its defaults and its templates.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use cedar::Version;
use nix::unistd::{Uid, User, geteuid};

use super::VERSION_KNOB;
use crate::config::SUBSYSTEM;
use crate::config::error::excerpt;

const CONFIG_VAL: &str = "condor_config_val";
const VERSION: &str = "condor_version";

/// The programs answer in milliseconds, unless their file system hangs.
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_ANSWER: u64 = 16 << 20;
const NO_GROUP: u32 = 65534;

/// What a dump has that is no default: facts that we detect ourselves, and what we set to spare the programs DNS.
const NOT_DEFAULTS: &str = "ARCH CondorIsAdmin CONFIG_ROOT DETECTED_CORES DETECTED_CPUS DETECTED_MEMORY \
    DETECTED_PHYSICAL_CPUS FULL_HOSTNAME HOSTNAME IP_ADDRESS IP_ADDRESS_IS_IPV6 IPV4_ADDRESS IPV6_ADDRESS LOCALNAME \
    NETWORK_HOSTNAME PID PPID REAL_GID REAL_UID SUBSYSTEM TILDE USERNAME";

/// The programs of one installation. Two values differ if a program has been replaced between them.
#[derive(Clone, PartialEq, Eq)]
pub struct Programs {
    folder: PathBuf,
    config_val: FileIdentity,
    version: Option<FileIdentity>,
    environment: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct FileIdentity {
    owner: u32,
    inode: u64,
    changed: (i64, i64),
}

impl FileIdentity {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some(Self { owner: file.uid(), inode: file.ino(), changed: (file.ctime(), file.ctime_nsec()) })
    }
}

impl Programs {
    /// None unless `folder` has a `condor_config_val`.
    pub fn in_folder(folder: &Path, environment: &BTreeMap<String, String>) -> Option<Self> {
        let config_val = FileIdentity::of(&folder.join(CONFIG_VAL))?;
        let mut environment = environment.clone();
        environment.retain(|name, _| !name.to_ascii_uppercase().starts_with("_CONDOR_"));
        environment.insert("CONDOR_CONFIG".into(), "ONLY_ENV".into());
        environment.insert("_CONDOR_NETWORK_HOSTNAME".into(), "localhost".into());
        Some(Self {
            folder: folder.to_owned(),
            config_val,
            version: FileIdentity::of(&folder.join(VERSION)),
            environment,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The version, and the name and raw value of each default that is not empty.
    pub fn describe(&self) -> Result<(Version, Vec<(String, String)>), String> {
        let defaults = parse_dump(&self.run(CONFIG_VAL, self.config_val, &["-subsystem", SUBSYSTEM, "-dump"])?);
        if defaults.is_empty() {
            return Err(format!("{} listed no defaults", self.folder.join(CONFIG_VAL).display()));
        }
        let version = match self.version {
            Some(file) => Version::parse(&self.run(VERSION, file, &[])?),
            None => defaults.iter().find(|(name, _)| name == VERSION_KNOB).and_then(|(_, raw)| Version::parse(raw)),
        };
        let version = version.ok_or_else(|| format!("the programs in {} name no version", self.folder.display()))?;
        Ok((version, defaults))
    }

    /// A template's statements, or a category's templates. None if the release has no such name.
    pub fn template(&self, name: &str) -> Result<Option<String>, String> {
        let answer = self.run(CONFIG_VAL, self.config_val, &["use", name])?;
        let (heading, text) = answer.split_once('\n').unwrap_or((&answer, ""));
        if heading.to_ascii_uppercase().starts_with(&format!("USE {} ", name.to_ascii_uppercase())) {
            Ok(Some(text.to_owned()))
        } else if heading.is_empty() || heading.starts_with("Not defined") {
            Ok(None)
        } else {
            Err(format!("{CONFIG_VAL} answered {:?}", excerpt(heading)))
        }
    }

    fn run(&self, program: &str, file: FileIdentity, arguments: &[&str]) -> Result<String, String> {
        let path = self.folder.join(program);
        let mut command = Command::new(&path);
        command.args(arguments).env_clear().envs(&self.environment);
        // Whoever can change the program must not gain root by it.
        if geteuid().is_root() && file.owner != 0 {
            let owner = User::from_uid(Uid::from_raw(file.owner)).ok().flatten();
            command.uid(file.owner).gid(owner.map_or(NO_GROUP, |owner| owner.gid.as_raw()));
        }
        output_of(command).map_err(|cause| format!("{}: {cause}", path.display()))
    }
}

fn output_of(mut command: Command) -> std::io::Result<String> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let pipe = child.stdout.take().ok_or(std::io::ErrorKind::BrokenPipe)?;
    let (sender, receiver) = mpsc::channel();
    let reader = std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = sender.send(pipe.take(LONGEST_ANSWER).read_to_end(&mut bytes).map(|_| bytes));
    });
    let Ok(bytes) = receiver.recv_timeout(PATIENCE) else {
        // One that is stuck in the kernel does not end at once, so it is not waited for here.
        let _ = child.kill();
        std::thread::spawn(move || child.wait());
        return Err(std::io::Error::other(format!("no answer in {} s", PATIENCE.as_secs())));
    };
    // The daemon may fork next.
    let _ = reader.join();
    let status = child.wait()?;
    if !status.success() {
        return Err(std::io::Error::other(status.to_string()));
    }
    Ok(String::from_utf8_lossy(&bytes?).into_owned())
}

/// Reads `NAME = value`, and `NAME @=tag` with the lines up to `@tag`.
fn parse_dump(dump: &str) -> Vec<(String, String)> {
    let mut defaults = Vec::new();
    let mut lines = dump.lines();
    while let Some(line) = lines.next() {
        let Some((name, rest)) = line.split_once(' ').filter(|(name, _)| !name.starts_with('#')) else { continue };
        let raw = if let Some(tag) = rest.strip_prefix("@=") {
            let block = lines.by_ref().take_while(|line| line.strip_prefix('@') != Some(tag));
            block.map(str::trim).collect::<Vec<_>>().join("\n")
        } else if let Some(value) = rest.strip_prefix('=') {
            value.trim().to_owned()
        } else {
            continue;
        };
        if !raw.is_empty() && !NOT_DEFAULTS.split(' ').any(|other| other.eq_ignore_ascii_case(name)) {
            defaults.push((name.to_owned(), raw));
        }
    }
    defaults
}
