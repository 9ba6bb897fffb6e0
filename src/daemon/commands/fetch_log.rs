//! `condor_fetchlog`. Files are opened with the rights of the condor account, never root's.

use std::fs::File;
use std::io::Read;

use tokio::task::block_in_place;
use tracing::warn;

use crate::config::Config;
use cedar::{self, Connection};

/// The other kinds are job histories, which a negotiator does not have.
const PLAIN_LOG: i64 = 0;
const SUCCESS: i64 = 0;
const CHUNK_BYTES: u32 = 262_144;
const EMPTY_FILE_MARK: i64 = 666;

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("no knob is named {0:?}")]
    NoKnob(String),
    #[error("cannot open {path:?}: {cause}")]
    CannotOpen { path: String, cause: String },
    #[error("logs of type {0} are not kept here")]
    BadKind(i64),
}

impl Refusal {
    fn code(&self) -> i64 {
        match self {
            Self::NoKnob(_) => 1,
            Self::CannotOpen { .. } => 2,
            Self::BadKind(_) => 3,
        }
    }
}

/// DC_FETCH_LOG.
pub async fn serve(connection: &mut Connection, config: &Config) -> cedar::Result<()> {
    let mut question = connection.receive().await?;
    let kind = question.int()?;
    let name = question.string()?;
    match block_in_place(|| open(kind, &name, config)) {
        Ok((file, size)) => send(connection, file, size).await,
        Err(refusal) => {
            warn!("Refusing DC_FETCH_LOG: {refusal}");
            connection.send(connection.message().int(refusal.code())).await
        }
    }
}

/// `name` is `X` or `X.ext`, for the file `$(X_LOG)` or `$(X_LOG).ext`.
fn open(kind: i64, name: &str, config: &Config) -> Result<(File, u64), Refusal> {
    if kind != PLAIN_LOG {
        return Err(Refusal::BadKind(kind));
    }
    let (stem, extension) = name.split_at(name.find('.').unwrap_or(name.len()));
    let knob = format!("{stem}_LOG");
    let path = config.string(&knob).ok().flatten().ok_or(Refusal::NoKnob(knob))? + extension;
    let refusal = |cause: &dyn ToString| Refusal::CannotOpen { path: path.clone(), cause: cause.to_string() };
    if extension.contains('/') {
        return Err(refusal(&"an extension may not hold a slash"));
    }
    let metadata = std::fs::metadata(&path).map_err(|error| refusal(&error))?;
    if !metadata.is_file() {
        return Err(refusal(&"it is not a file"));
    }
    Ok((File::open(&path).map_err(|error| refusal(&error))?, metadata.len()))
}

async fn send(connection: &mut Connection, mut file: File, size: u64) -> cedar::Result<()> {
    let uses_messages = connection.cipher() == Some(cedar::security::Cipher::Aes);
    let mut header = connection.message();
    header.int(SUCCESS).int(size.cast_signed());
    if uses_messages {
        header.int(CHUNK_BYTES);
    }
    connection.send(&header).await?;
    if size == 0 {
        return connection.send(connection.message().int(EMPTY_FILE_MARK)).await;
    }
    let mut chunk = Vec::new();
    for start in (0..size).step_by(CHUNK_BYTES as usize) {
        chunk.resize((size - start).min(CHUNK_BYTES.into()) as usize, 0);
        block_in_place(|| file.read_exact(&mut chunk))?;
        if uses_messages {
            connection.send(connection.message().bytes(&chunk)).await?;
        } else {
            connection.send_unframed(&chunk).await?;
        }
    }
    Ok(())
}
