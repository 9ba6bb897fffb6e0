//! What can be asked of a history, and the command with which a daemon is asked.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plots::{Choices, Plots};
use super::report::Report;
use super::{Error, Reader, Runs, why};
use cedar::{Address, Client, Connection, Options};
use engine::explain::{Job, Question, Unanswered};

/// Our own command. It takes a [`Query`] as JSON. It gives 0 and a sentence, or the answer's JSON in parts: each in a
/// message of its own after a 1, and the last one empty.
pub const COMMAND: i32 = 97_002;

/// In bytes.
const LONGEST_PART: usize = 1 << 20;
const CALLER_TIMEOUT: Duration = Duration::from_secs(120);

/// A question about the past. Times are Unix seconds.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    /// It is answered with a [`PastAnswer`](engine::explain::PastAnswer).
    Why {
        question: Question,
        at: i64,
        /// The jobs with the question's id that schedds have, or remember. The daemon looks them up.
        #[serde(skip)]
        jobs: Vec<Job>,
    },
    /// It is answered with a [`Report`].
    Report { since: i64, until: i64 },
    /// It is answered with what the status page draws.
    Plots(Choices),
    /// It is answered with [`Runs`].
    Runs { since: i64 },
}

impl Query {
    /// The answer, as JSON.
    pub fn answer(&self, reader: &Reader) -> Result<String, Error> {
        match self {
            Self::Why { question, at, jobs } => json(&why::answer(reader, question, *at, jobs)?),
            Self::Report { since, until } => json(&Report::read(reader, *since, *until)?),
            Self::Plots(choices) => json(&Plots::read(reader, choices)?),
            Self::Runs { since } => json(&Runs::since(reader, *since)?),
        }
    }
}

fn json(answer: &impl Serialize) -> Result<String, Error> {
    Ok(serde_json::to_string(answer).map_err(|error| Unanswered::Failed(error.to_string()))?)
}

/// The daemon's side of [`COMMAND`], once it has the answer.
pub async fn reply(connection: &mut Connection, answer: Result<String, Unanswered>) -> cedar::Result<()> {
    let json = match answer {
        Ok(json) => json,
        Err(unanswered) => return connection.send(connection.message().int(0).string(unanswered.to_string())).await,
    };
    for part in json.as_bytes().chunks(LONGEST_PART).chain([&[][..]]) {
        connection.send(connection.message().int(1).int(part.len() as i64).bytes(part)).await?;
    }
    Ok(())
}

/// The caller's side of [`COMMAND`].
pub async fn call(client: &Client, daemon: &Address, query: &Query) -> cedar::Result<Result<Vec<u8>, Unanswered>> {
    let mut connection = client.start_command(daemon, COMMAND, Options::default()).await?;
    let query = serde_json::to_string(query).map_err(std::io::Error::from)?;
    connection.send(connection.message().string(query)).await?;
    connection.set_timeout(CALLER_TIMEOUT);
    let mut json = Vec::new();
    loop {
        let mut reply = connection.receive().await?;
        if reply.int()? == 0 {
            return Ok(Err(Unanswered::Failed(reply.string()?)));
        }
        match usize::try_from(reply.int()?).unwrap_or(0) {
            0 => return Ok(Ok(json)),
            length => json.extend_from_slice(reply.bytes(length)?),
        }
    }
}
