//! A schedd that never falls silent for long, but takes its matches too slowly. Time is simulated.

use super::*;
use crate::daemon::peers::schedd::wire::{JOB_INFO, NEGOTIATE, NO_MORE_JOBS};
use cedar::{Commands, Level, Listen, Node, Server};
use sys::time::{self, simulated};

/// Together far more than the system's buffers hold.
const MATCHES: usize = 128;
const MATCH_SIZE: usize = 512 << 10;

/// Offers one request, and then reads a message every two seconds.
async fn read_slowly(mut server: Server) -> cedar::Result<()> {
    let mut connection = server.accept().await.unwrap().connection;
    connection.set_timeout(Duration::MAX);
    let (_header, _call_for_requests) = (connection.receive().await?, connection.receive().await?);
    connection.queue(connection.message().int(JOB_INFO).ad_lines(["ClusterId = 1", "ProcId = 0"]))?;
    connection.send(connection.message().int(NO_MORE_JOBS)).await?;
    loop {
        time::timeout(Duration::from_secs(2), std::future::pending::<()>()).await;
        connection.receive().await?;
    }
}

#[test]
fn a_schedd_that_reads_its_matches_slowly_costs_one_time_out() {
    simulated::run(|runtime| {
        let node = Node::new(crate::open_security::unencrypted());
        let commands = Commands::new().add(NEGOTIATE, "NEGOTIATE", &[Level::Read]);
        let server = simulated::block_on(Server::start(&node, Listen::default(), commands)).unwrap();
        let ann = submitter("ann", &server.address().to_string());
        runtime.spawn(read_slowly(server));
        let settings = config::peers::read_schedd(&Config::from_text("").unwrap(), "us").unwrap();
        let mut connections = Connections::new(node.client(), runtime, settings);
        let mut large = made("", Some("a"), &[]);
        large.ad.set("Padding", "x".repeat(MATCH_SIZE));

        let began = time::now();
        connections.begin_turn(&queue(&ann)).unwrap();
        let request = connections.next_request().unwrap().unwrap();
        for _ in 0..MATCHES {
            connections.send_match(&request, &large).unwrap();
        }
        connections.finish();
        assert_eq!(time::since(began), Duration::from_secs(30));
    });
}
