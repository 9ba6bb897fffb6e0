//! A test's second process: the same test again, which finds that it is the child and plays another part.

use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};

const FOLDER: &str = "NEGOTIATOR_TEST_CHILD_FOLDER";

/// The folder that the parent named, if this is the child.
pub fn folder() -> Option<PathBuf> {
    std::env::var_os(FOLDER).map(PathBuf::from)
}

/// Runs the test called `name` in `module`, which is a `module_path!()`.
pub fn command(module: &str, name: &str, folder: &Path) -> Command {
    let test = format!("{}::{name}", module.split_once("::").unwrap().1);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", &test]).env(FOLDER, folder).stdin(Stdio::null());
    command
}

/// Is killed when it is dropped.
pub struct Child(pub process::Child);

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
