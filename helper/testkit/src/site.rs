//! A web site of one page, on loopback.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::server::{Reply, Request, Server};

pub struct Site {
    server: Server,
    visits: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// Serves `page` at every path.
    pub fn start(page: impl Into<Bytes>) -> Self {
        let page = page.into();
        let visits = Arc::new(Mutex::new(Vec::new()));
        let log = visits.clone();
        let server = Server::start(None, move |Request { head, .. }| {
            log.lock().push(head.uri.to_string());
            Reply::text(200, "text/html", page.clone())
        });
        Self { server, visits }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// The path and query of each request so far, the icon's aside.
    pub fn visits(&self) -> Vec<String> {
        self.visits.lock().iter().filter(|path| *path != "/favicon.ico").cloned().collect()
    }
}
