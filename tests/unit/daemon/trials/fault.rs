//! The ways in which a peer goes wrong.

use std::future::pending;
use std::time::Duration;

use fastrand::Rng;

use cedar::{self, Connection, Incoming, Message};
use sys::time;

/// Less than any time-out of the trials.
pub const PAUSE: Duration = Duration::from_secs(13);
/// What a busy schedd may take for each answer.
pub const LAG: Duration = Duration::from_millis(200);
/// A peer's own time-out, which never comes.
pub const NEVER: Duration = Duration::MAX;

/// What a peer does in place of its answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Falls silent.
    Stalls,
    /// Hangs up.
    Vanishes,
    /// Hangs up after a pause.
    Dawdles,
    /// Pauses before each byte.
    Drips,
    /// Sends random bytes.
    Babbles,
    /// Ends a message too soon.
    BreaksOff,
    /// Answers well, each time after a pause.
    Crawls,
    /// A schedd answers well, each time after a moment.
    Lags,
    /// Sends ads that make no sense.
    Garbles,
    /// A schedd offers the same hopeless request again and again.
    Repeats,
    /// A schedd offers nothing but malformed requests, again and again.
    Raves,
}

use Fault::*;

/// Those that end a conversation.
pub const BREAKING: [Fault; 6] = [Stalls, Vanishes, Dawdles, Drips, Babbles, BreaksOff];

/// A fault that sets in after some messages, and lasts for the rest of the cycle.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    pub fault: Option<Fault>,
    pub after: usize,
}

impl Plan {
    /// Counts a message, and gives the fault if it has set in.
    pub fn next(&mut self) -> Option<Fault> {
        let has_set_in = self.after == 0;
        self.after = self.after.saturating_sub(1);
        self.fault.filter(|_| has_set_in)
    }
}

pub async fn sleep(pause: Duration) {
    time::timeout(pause, pending::<()>()).await;
}

/// Sends `message`, or with a breaking fault a part of it.
pub async fn send(to: &mut Connection, message: Message, fault: Option<Fault>, rng: &mut Rng) -> cedar::Result<()> {
    let Some(fault) = fault.filter(|fault| BREAKING.contains(fault)) else { return to.send(&message).await };
    let length = message.size();
    let mut message = Incoming::from(message);
    let (start, rest) = message.bytes(length)?.split_at(rng.usize(1..length - 1));
    to.send_unframed(&packet(false, start)).await?;
    match fault {
        Vanishes => return Err(cedar::Error::Closed),
        Dawdles => {
            sleep(PAUSE).await;
            return Err(cedar::Error::Closed);
        }
        Drips => {
            for byte in packet(true, rest) {
                sleep(PAUSE).await;
                to.send_unframed(&[byte]).await?;
            }
            return Ok(());
        }
        Babbles => to.send_unframed(&Vec::from_iter((0..rng.usize(1..40)).map(|_| rng.u8(..)))).await?,
        BreaksOff => to.send_unframed(&packet(true, &rest[..1])).await?,
        _ => {}
    }
    pending().await
}

fn packet(is_last: bool, body: &[u8]) -> Vec<u8> {
    [&[u8::from(is_last)][..], &(body.len() as u32).to_be_bytes(), body].concat()
}
