//! Why a conversation failed.

use std::io;
use std::time::Duration;

use tokio::sync::Notify;

/// Why a conversation failed. No variant ever holds a key, token or session id.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system refused a socket or file operation.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The peer was silent, or did not read, for this long.
    #[error("timed out after {0:?}")]
    Timeout(Duration),
    /// The peer hung up.
    #[error("the peer closed the connection")]
    Closed,
    /// The peer's bytes made no sense. The connection is of no further use.
    #[error("protocol error: {0}")]
    Protocol(String),
    /// One ad did not parse. It has been consumed, and the connection is still good.
    #[error("malformed ad: {0}")]
    BadAd(String),
    /// The server knows who we are and refused the command.
    #[error("permission denied: {0}")]
    Denied(String),
    /// Authentication failed, or the two sides' security settings do not meet.
    #[error("{0}")]
    Security(String),
    /// No connection could be made.
    #[error("{0}")]
    Unreachable(String),
}

/// The outcome of a step in a conversation.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(super) fn protocol(cause: impl Into<String>) -> Self {
        Self::Protocol(cause.into())
    }

    pub(super) fn security(cause: impl Into<String>) -> Self {
        Self::Security(cause.into())
    }

    pub(super) fn wrong_key_length() -> Self {
        Self::security("the session's key has the wrong length for its cipher")
    }
}

/// Fails with [`Error::Timeout`] unless `work` ends within `limit`.
pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    sys::time::timeout(limit, work).await.unwrap_or(Err(Error::Timeout(limit)))
}

/// Fails if `close_signal` is notified before `work` ends, or ever was.
pub(super) async fn unless_displaced<T>(
    close_signal: Option<&Notify>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some(close_signal) = close_signal else { return work.await };
    tokio::select! {
        biased;
        () = close_signal.notified() => {
            // For the next wait on this connection.
            close_signal.notify_one();
            Err(io::Error::other("too many connections are open, and this was the oldest of the host with the most").into())
        }
        outcome = work => outcome,
    }
}

/// A peer's text, made short and kept on one line, for a log.
pub(super) fn printable(text: &str) -> String {
    text.chars().take(300).map(|c| if c.is_control() { '?' } else { c }).collect()
}
