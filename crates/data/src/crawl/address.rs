//! Stops links on web pages from leading the crawler into the user's private network.

use std::collections::{BTreeSet, HashSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use hvo_core::console::note;
use itertools::Itertools;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use crate::store::Transaction;

/// Whether `address` is on the public internet, according to IANA's registries of special-purpose IP addresses.
fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0 | 2, _]
                | [198, 18..=19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
        ),
        IpAddr::V6(address) => {
            let embedded = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into();
            match address.segments() {
                // NAT64 and 6to4 lead to the IPv4 address inside them.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => is_public(embedded(high, low)),
                [0x2001, 0..=0x1ff | 0xdb8, ..] => false,
                [first, ..] => (0x2000..=0x3ffe).contains(&first),
            }
        }
    }
}

/// A host that the user named is always allowed. Any other host must have only public IP addresses.
fn may_contact(host: &str, addresses: &[IpAddr], named: &HashSet<String>) -> bool {
    named.contains(host) || addresses.iter().all(|&address| is_public(address))
}

/// Returns the IP address of `url`'s host, if it is known without DNS.
fn literal_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(name) => {
            (name.trim_end_matches('.').rsplit('.').next() == Some("localhost")).then_some(Ipv4Addr::LOCALHOST.into())
        }
    }
}

/// Whether `url` is known to be private without a DNS lookup.
pub fn is_plainly_private(url: &Url) -> bool {
    literal_address(url).is_some_and(|address| !is_public(address))
}

/// Allows a host, and queues its skipped URLs again. Only the user may allow a host, never a file or a page.
pub async fn allow_host(tx: &mut Transaction<'_>, host: &str) -> Result<()> {
    tx.name_host(host).await?;
    tx.retry_skipped(host, REFUSAL).await
}

/// Prints the flags that would let a crawl fetch these URLs.
pub fn report_private_hosts(urls: impl Iterator<Item = Url>) {
    let hosts: BTreeSet<String> = urls.filter_map(|url| Some(url.host_str()?.to_owned())).collect();
    if !hosts.is_empty() {
        let flags = hosts.iter().take(HOSTS_SHOWN).map(|host| format!("--allow-host {host}")).join(" ");
        note!("Some addresses are private or loopback, and are not fetched. If you trust them, crawl with {flags}");
    }
}

const HOSTS_SHOWN: usize = 10;
pub const REFUSAL: &str = "a private or loopback address that you did not name; allow its host with --allow-host";

#[derive(Clone)]
pub struct AddressGuard {
    named: Arc<HashSet<String>>,
    /// Host names from links that resolved to public IP addresses. Only these are checked again on connecting, because
    /// the resolver also resolves proxies, which may be private.
    linked: Arc<Mutex<HashSet<String>>>,
}

impl AddressGuard {
    pub fn new(named: HashSet<String>) -> Self {
        Self { named: Arc::new(named), linked: Arc::default() }
    }

    /// The resolver alone is not enough, since it sees neither literal IP addresses nor hosts behind a proxy.
    pub async fn allows(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        if let Some(address) = literal_address(url) {
            return may_contact(host, &[address], &self.named);
        }
        if self.named.contains(host) || self.is_linked(host) {
            return true;
        }
        // A name that does not resolve here either fails in the request or is resolved by the proxy.
        let is_allowed = self.resolves_publicly(host, &lookup(host).await.unwrap_or_default());
        if is_allowed && let Ok(mut linked) = self.linked.lock() {
            linked.insert(host.to_owned());
        }
        is_allowed
    }

    fn is_linked(&self, host: &str) -> bool {
        self.linked.lock().is_ok_and(|linked| linked.contains(host))
    }

    fn resolves_publicly(&self, host: &str, addresses: &[SocketAddr]) -> bool {
        may_contact(host, &addresses.iter().map(SocketAddr::ip).collect::<Vec<_>>(), &self.named)
    }
}

async fn lookup(host: &str) -> std::io::Result<Vec<SocketAddr>> {
    tokio::net::lookup_host((host, 0)).await.map(Iterator::collect)
}

/// Checks again at each connection, since a name can resolve to another IP address after it was allowed.
impl Resolve for AddressGuard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let addresses = lookup(name.as_str()).await?;
            if guard.is_linked(name.as_str()) && !guard.resolves_publicly(name.as_str(), &addresses) {
                return Err(REFUSAL.into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decides from the URL's spelling alone: nothing is resolved or connected to.
    fn is_allowed(host: &str, named: &[&str]) -> bool {
        let url: Url = format!("http://{host}/").parse().unwrap();
        let named = named.iter().map(|host| host.to_string()).collect();
        may_contact(url.host_str().unwrap(), &[literal_address(&url).unwrap()], &named)
    }

    #[test]
    fn private_addresses_are_refused_in_every_spelling() {
        for host in [
            "127.0.0.1",
            "127.1",
            "2130706433",
            "0x7f.0.0.1",
            "0177.0.0.1",
            "0.0.0.0",
            "localhost",
            "a.LOCALHOST.",
            "10.1.2.3",
            "172.31.255.255",
            "192.168.0.1",
            "169.254.169.254",
            "100.100.100.200",
            "255.255.255.255",
            "[::1]",
            "[::]",
            "[::ffff:10.0.0.1]",
            "[::127.0.0.1]",
            "[fe80::1]",
            "[fd00:ec2::254]",
            "[64:ff9b::a00:1]",
            "[2002:7f00:1::]",
            "[ff02::1]",
        ] {
            assert!(!is_allowed(host, &["howto.example"]), "{host}");
        }
        for host in ["172.32.0.1", "100.128.0.1", "93.184.215.14", "[2606:2800::1]", "[64:ff9b::5db8:d70e]"] {
            assert!(is_allowed(host, &[]), "{host}");
        }
    }

    #[test]
    fn naming_a_host_allows_that_host_alone() {
        assert!(is_allowed("127.0.0.1:8080", &["127.0.0.1"]));
        assert!(!is_allowed("127.0.0.2", &["127.0.0.1"]));
        let mixed = ["93.184.215.14".parse().unwrap(), "10.0.0.1".parse().unwrap()];
        assert!(!may_contact("howto.example", &mixed, &HashSet::new()));
        assert!(may_contact("howto.example", &mixed, &HashSet::from(["howto.example".to_owned()])));
    }
}
