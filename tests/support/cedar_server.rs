//! A way into a server that needs no socket. This is a module of `cedar::server`.

use super::{Request, Server};
use crate::{Connection, Result};

impl Server {
    /// Opens the command on a connection that came by another way than our sockets.
    pub async fn open(&self, connection: Connection) -> Result<Option<Request>> {
        self.acceptor.open(connection, self.acceptor.callers.admit(None)).await
    }
}
