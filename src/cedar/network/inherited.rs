//! What `condor_master` tells its child in `CONDOR_INHERIT`.

use std::os::fd::RawFd;

use crate::{Address, Error, Result};

/// The parent daemon, and the sockets that it made for us.
#[derive(Clone, Debug, PartialEq)]
pub struct Inherited {
    /// The parent's process id.
    pub parent_pid: i32,
    /// Where the parent takes commands.
    pub parent_address: Address,
    pub(super) sockets: Vec<Socket>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Socket {
    SharedPort { id: String, descriptor: RawFd },
    Tcp(RawFd),
    Udp(RawFd),
}

impl Inherited {
    /// Reads the variable's text. The descriptors are taken only when a server starts.
    pub fn parse(text: &str) -> Result<Self> {
        // The text names the shared port cookie, which is a secret, so it is not quoted.
        let malformed = |part| Error::Protocol(format!("CONDOR_INHERIT has no valid {part}"));
        let mut words = text.split_whitespace();
        let parent_pid = words.next().and_then(|word| word.parse().ok()).ok_or_else(|| malformed("process id"))?;
        let parent_address = words.next().and_then(|word| word.parse().ok()).ok_or_else(|| malformed("address"))?;
        let mut words = words.skip_while(|word| *word != "0").skip(1).take_while(|word| *word != "0");
        let mut sockets = Vec::new();
        while let Some(word) = words.next() {
            sockets.push(socket(word, &mut words).ok_or_else(|| malformed("socket"))?);
        }
        Ok(Self { parent_pid, parent_address, sockets })
    }
}

fn socket<'a>(word: &str, rest: &mut impl Iterator<Item = &'a str>) -> Option<Socket> {
    let descriptor = |fields: &str| fields.split('*').next()?.parse().ok();
    match word {
        "1" => descriptor(rest.next()?).map(Socket::Tcp),
        "2" => descriptor(rest.next()?).map(Socket::Udp),
        _ => {
            let (path, fields) = word.strip_prefix("SharedPort:")?.split_once('*')?;
            Some(Socket::SharedPort { id: path.rsplit('/').next()?.into(), descriptor: descriptor(fields)? })
        }
    }
}
