//! The socket, and the bounds on what callers can take.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::HttpAddress;
use super::routes::Site;

/// Further callers wait in the kernel's queue.
pub const MOST_CONNECTIONS: usize = 32;
/// Each connection carries one request, so this allows at most 100 a second.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);
/// In bytes. A browser sends the cookies of every other service on the host.
const LONGEST_HEAD: usize = 16 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// For the whole connection, so that a caller who does not read is dropped too.
const CONNECTION_TIMEOUT: Duration = Duration::from_mins(1);
const BIND_PAUSE: Duration = Duration::from_secs(2);

/// Serves at the latest of `addresses`.
pub async fn run(mut addresses: watch::Receiver<HttpAddress>, site: Arc<Site>) {
    loop {
        let address = addresses.borrow_and_update().clone();
        tokio::select! {
            () = async { serve(bind(&address).await, &address, &site).await } => {}
            changed = addresses.changed() => if changed.is_err() { return },
        }
    }
}

/// Tries until it works, since the port's owner may be a negotiator that is about to exit.
async fn bind(address: &HttpAddress) -> TcpListener {
    let mut has_warned = false;
    loop {
        match TcpListener::bind(address.to_string()).await {
            Ok(listener) => return listener,
            Err(error) if !std::mem::replace(&mut has_warned, true) => warn!(
                "WARNING: cannot listen at {address} (NEGOTIATOR_HTTP_ADDRESS): {error}; \
                 negotiation goes on, and the status page starts as soon as it can"
            ),
            Err(_) => {}
        }
        sleep(BIND_PAUSE).await;
    }
}

/// Never ends. Dropping it closes the connections.
pub async fn serve(listener: TcpListener, address: &HttpAddress, site: &Arc<Site>) {
    let is_loopback = listener.local_addr().is_ok_and(|local| local.ip().to_canonical().is_loopback());
    let audience = if is_loopback { "this host" } else { "anyone who can reach it" };
    info!("The status page is at http://{address}/, for {audience}");
    let mut connections = JoinSet::new();
    loop {
        // Those that have ended count until they are joined.
        if connections.len() >= MOST_CONNECTIONS {
            connections.join_next().await;
        }
        if let Ok((stream, _)) = listener.accept().await {
            connections.spawn(converse(stream, is_loopback.then(|| address.clone()), site.clone()));
        }
        sleep(ACCEPT_PAUSE).await;
    }
}

/// Failures are the caller's business, and are not logged: anybody could fill the log with them.
async fn converse(stream: TcpStream, only_as: Option<HttpAddress>, site: Arc<Site>) {
    let site = &site;
    let only_as = only_as.as_ref();
    let service = service_fn(move |request: hyper::Request<_>| async move {
        Ok::<_, Infallible>(site.respond(&request.into_parts().0, only_as).await)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_header_size(LONGEST_HEAD)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    let _ = timeout(CONNECTION_TIMEOUT, connection).await;
}
