//! The files that hold signing keys, the pool password and our tokens. They are read at each use, so that a new token
//! or a removed key takes effect at once.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pcre2::bytes::Regex;
use zeroize::Zeroizing;

use super::Tokens;
use crate::error::printable;
use sys::as_root;

pub type Secret = Zeroizing<Vec<u8>>;

const POOL: &str = "POOL";
const MAX_FILE_SIZE: u64 = 1 << 20;

/// A folder's files in name order, without the excluded names.
pub fn files_in(directory: &Path, excluded: Option<&Regex>) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name();
        if entry.path().is_file()
            && !excluded.is_some_and(|regex| regex.is_match(name.as_encoded_bytes()).unwrap_or(false))
        {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// Reads a file that only the account we were started as can have read or written.
fn read_secret(path: &Path) -> Result<Secret, String> {
    let read = || {
        let file = as_root(|| std::fs::File::open(path))?;
        let metadata = file.metadata()?;
        if metadata.uid() != nix::unistd::getuid().as_raw() {
            return Err(io::Error::other("it is not owned by the account that the daemon was started as"));
        }
        if metadata.mode() & 0o077 != 0 {
            return Err(io::Error::other("it is open to group or others"));
        }
        let mut content = Secret::default();
        file.take(MAX_FILE_SIZE).read_to_end(&mut content)?;
        Ok(content)
    };
    read().map_err(|error| format!("cannot use {}: {error}", path.display()))
}

/// Key files are lightly scrambled. As a password, one ends at its first NUL, before unscrambling or after.
fn read_key(path: &Path, is_password: bool) -> Result<Secret, String> {
    let scrambled = read_secret(path)?;
    let pairs = scrambled.iter().zip([0xde, 0xad, 0xbe, 0xef].into_iter().cycle());
    let pairs = pairs.take_while(|&(&byte, mask)| !is_password || (byte != 0 && byte != mask));
    let key = Secret::new(pairs.map(|(byte, mask)| byte ^ mask).collect());
    if key.is_empty() { Err(format!("{} holds an empty key", path.display())) } else { Ok(key) }
}

impl Tokens {
    /// The pool password, doubled as the protocol uses it.
    pub(super) fn password(&self) -> Result<Secret, String> {
        let path = self.password_file.as_deref().ok_or("SEC_PASSWORD_FILE is not set")?;
        Ok(Secret::new(read_key(path, true)?.repeat(2)))
    }

    pub(crate) fn signing_key(&self, name: &str) -> Result<Secret, String> {
        if name == POOL {
            let path = self.pool_key_file.as_deref().ok_or("SEC_TOKEN_POOL_SIGNING_KEY_FILE is not set")?;
            return Ok(Secret::new(read_key(path, self.pool_key_is_password)?.repeat(2)));
        }
        let path = self.key_files().into_iter().find(|path| path.file_name().is_some_and(|file| file == name));
        read_key(&path.ok_or_else(|| format!("there is no signing key named '{}'", printable(name)))?, false)
    }

    /// The keys that we can check a token with.
    pub(crate) fn signing_key_names(&self) -> Vec<String> {
        let files = self.key_files();
        let names = files.iter().filter_map(|path| path.file_name()?.to_str()).filter(|name| *name != POOL);
        let has_pool = self.pool_key_file.as_ref().is_some_and(|path| as_root(|| path.is_file()));
        has_pool.then_some(POOL).into_iter().chain(names).map(String::from).collect()
    }

    fn key_files(&self) -> Vec<PathBuf> {
        self.files(self.key_directory.as_deref())
    }

    pub(super) fn token_files(&self) -> Vec<PathBuf> {
        let mut files = self.files(self.token_directory.as_deref());
        files.sort_by_key(|path| !path.ends_with("negotiator_auto_generated_token"));
        files
    }

    fn files(&self, directory: Option<&Path>) -> Vec<PathBuf> {
        let listing = directory.map(|directory| as_root(|| files_in(directory, self.excluded_names.as_ref())));
        listing.and_then(Result::ok).unwrap_or_default()
    }
}

/// The lines of a token file that are not comments.
pub fn read_tokens(path: &Path) -> Result<Vec<Zeroizing<String>>, String> {
    let content = read_secret(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&content);
    let lines = text.lines().map(str::trim);
    Ok(lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| line.to_owned().into()).collect())
}
