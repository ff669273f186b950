//! The fixture site, compiled in and served on loopback.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use include_dir::{Dir, include_dir};
use percent_encoding::percent_decode_str;
use tiny_http::{HTTPVersion, Response, Server};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/fixtures/site");

/// The origin in the site's own links, which becomes the server's.
const PLACEHOLDER: &str = "https://howto.example";

/// Serves until dropped.
pub struct DemoSite {
    server: Arc<Server>,
    origin: String,
}

impl DemoSite {
    pub fn serve() -> Result<Self> {
        let server =
            Arc::new(Server::http("127.0.0.1:0").map_err(|cause| anyhow!("cannot listen on loopback: {cause}"))?);
        let site = Self { origin: format!("http://{}", server.server_addr()), server: server.clone() };
        let origin = site.origin.clone();
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let path = percent_decode_str(request.url().trim_start_matches('/')).decode_utf8_lossy().into_owned();
                let file = FILES.get_file(&path).or_else(|| FILES.get_file(format!("{path}.html")));
                let body = file.map(|file| {
                    file.contents_utf8()
                        .map_or(file.contents().to_vec(), |text| text.replace(PLACEHOLDER, &origin).into())
                });
                let status = if body.is_some() { 200 } else { 404 };
                let response = Response::from_data(body.unwrap_or_default()).with_status_code(status);
                // HTTP/1.0 ends each connection. tiny_http can leave a new one waiting behind those that are kept alive.
                let mut connection = request.into_writer();
                response
                    .raw_print(&mut connection, HTTPVersion(1, 0), &[], false, None)
                    .and_then(|()| connection.flush())
                    .ok();
            }
        });
        Ok(site)
    }

    pub fn sitemap(&self) -> String {
        format!("{}/sitemap.xml", self.origin)
    }
}

impl Drop for DemoSite {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
