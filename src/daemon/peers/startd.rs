//! MATCH_INFO: tells a startd that one of its claim ids has been handed out.

use std::time::Duration;

use tracing::warn;

use cedar::{self, Address, Client, Options};
use engine::pool::{ClaimId, Slot};

const MATCH_INFO: i32 = 440;

/// Whether the slot's startd was told. A failure is logged.
pub async fn inform(client: &Client, slot: &Slot, claim: &ClaimId, timeout: Duration) -> bool {
    let address = slot.startd_address().unwrap_or_default();
    let sent = async {
        let address: Address = address.parse().map_err(|error| cedar::Error::Unreachable(format!("{error}")))?;
        let mut connection = client.start_command(&address, MATCH_INFO, Options::timeout(timeout)).await?;
        let mut message = connection.message();
        connection.send(message.secret(claim.expose())).await
    };
    let result = sent.await;
    if let Err(error) = &result {
        warn!("      Failed to send MATCH_INFO to {} {address}: {error}", slot.name());
    }
    result.is_ok()
}
