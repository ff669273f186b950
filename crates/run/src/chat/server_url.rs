//! A chat server's URL, and the record that the user has allowed hvo to send to it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::create_folder;
use percent_encoding::percent_decode_str;
use url::Url;

use super::KEY_VARIABLE;
use crate::hub::user_cache;

pub fn is_server_url(model: &str) -> bool {
    model.contains("://")
}

pub struct ServerUrl {
    /// An example is `http://localhost:8080/v1`.
    pub base: Url,
    /// The model's name is written after a `#`.
    pub model: Option<String>,
}

impl ServerUrl {
    /// Takes a bare host, the API's base URL, or the URL of its completions.
    pub fn parse(text: &str) -> Result<Self> {
        let mut base = Url::parse(text).with_context(|| format!("{text} is not a URL"))?;
        ensure!(["http", "https"].contains(&base.scheme()), "a server's URL starts with http:// or https://");
        ensure!(
            base.username().is_empty() && base.password().is_none() && base.query().is_none(),
            "a server's URL is stored and shown, so it may have no login or query. Put the key in {KEY_VARIABLE}"
        );
        let fragment = base.fragment().filter(|name| !name.is_empty());
        let model = fragment.map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned());
        base.set_fragment(None);
        let path = base.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
        base.set_path(if path.is_empty() { "/v1" } else { &path });
        Ok(Self { base, model })
    }

    pub fn endpoint(&self, name: &str) -> String {
        format!("{}/{name}", self.base)
    }

    /// The folder is in the user's cache, so that a copied run or workspace cannot bring the permission with it.
    fn folder(&self) -> Result<PathBuf> {
        let cache = user_cache().context("set XDG_CACHE_HOME to say where a server's replies are kept")?;
        Ok(cache.join("hvo/replies").join(Digest::of(self.base.as_str()).short()))
    }

    /// Call this only for a URL that the user has typed.
    pub fn allow(&self) -> Result<()> {
        create_folder(&self.folder()?)
    }

    /// Returns the folder of cached replies, which exists only if the server has been allowed.
    pub fn replies(&self) -> Result<PathBuf> {
        let folder = self.folder()?;
        ensure!(
            folder.is_dir(),
            "this would send steps to {0}, which you have never named on this machine. If you trust it, give it once \
             to `hvo order`, `check` or `train`, as --model {0}",
            self.base
        );
        Ok(folder)
    }
}

impl std::fmt::Display for ServerUrl {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut whole = self.base.clone();
        whole.set_fragment(self.model.as_ref().map(|name| name.replace('%', "%25")).as_deref());
        whole.fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_an_address_gives_the_same_endpoint_and_none_holds_a_secret() {
        for path in ["", "/", "/v1", "/v1/", "/v1/chat/completions", "#a", "/v1#"] {
            let server_url = ServerUrl::parse(&format!("http://localhost:1{path}")).unwrap();
            assert_eq!(server_url.endpoint("models"), "http://localhost:1/v1/models");
        }
        let named =
            ServerUrl { model: Some("a/b:7 100%41".into()), ..ServerUrl::parse("https://h.example/api").unwrap() };
        assert_eq!(ServerUrl::parse(&named.to_string()).unwrap().model, named.model);
        for wrong in ["http://me:pw@h.example", "http://h.example/v1?key=k", "ftp://h.example", "http://"] {
            assert!(ServerUrl::parse(wrong).is_err(), "{wrong}");
        }
    }
}
