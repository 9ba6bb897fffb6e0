//! The condor_master that started us.

use std::time::Duration;

use nix::errno::Errno;
use nix::unistd::Pid;
use tracing::{debug, warn};

use cedar::{self, Address, Client, Options};

const DC_CHILDALIVE: i32 = 60008;
const TRIES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// Our parent process.
#[derive(Clone)]
pub struct Master {
    client: Client,
    pid: Pid,
    address: Address,
}

impl Master {
    /// The master with this process id and command address.
    pub fn new(client: Client, pid: i32, address: Address) -> Self {
        Self { client, pid: Pid::from_raw(pid), address }
    }

    /// Its process id.
    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Whether its process has gone. It may be root's, so being refused a signal shows that it is there.
    pub fn is_gone(&self) -> bool {
        nix::sys::signal::kill(self.pid, None) == Err(Errno::ESRCH)
    }

    /// Tells it that we are alive, and that it may kill us if it hears no more for `patience`.
    pub async fn keep_alive(self, patience: Duration) {
        for attempt in 1..=TRIES {
            match self.send_alive(patience).await {
                Ok(()) => return debug!("Completed DC_CHILDALIVE to daemon at {}", self.address),
                Err(error) => {
                    warn!("Failed to send DC_CHILDALIVE to parent {} (try {attempt} of {TRIES}): {error}", self.address)
                }
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn send_alive(&self, patience: Duration) -> cedar::Result<()> {
        let mut connection =
            self.client.start_command(&self.address, DC_CHILDALIVE, Options::timeout(time_for_a_try(patience))).await?;
        let share_of_time_waiting_for_the_log = 0.0;
        let mut message = connection.message();
        message.int(std::process::id());
        message.int(i32::try_from(patience.as_secs()).unwrap_or(i32::MAX));
        message.double(share_of_time_waiting_for_the_log);
        connection.send(&message).await
    }
}

/// The pause between keep-alives: short enough for two of them to be lost.
pub fn keep_alive_period(patience: Duration) -> Duration {
    (patience / 3).saturating_sub(Duration::from_secs(30)).max(Duration::from_secs(1))
}

/// A master does one thing at a time, and may be busy for long, as when it reconfigures.
fn time_for_a_try(patience: Duration) -> Duration {
    (keep_alive_period(patience) / TRIES).max(Duration::from_secs(60))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keep_alives_come_well_within_the_patience() {
        for (patience, period) in [(3600, 1170), (120, 10), (90, 1), (3, 1)] {
            assert_eq!(keep_alive_period(Duration::from_secs(patience)), Duration::from_secs(period));
        }
    }

    #[test]
    fn a_busy_master_is_waited_for() {
        let seconds = |patience| time_for_a_try(Duration::from_secs(patience)).as_secs();
        assert_eq!([3600, 120].map(seconds), [390, 60]);
    }
}
