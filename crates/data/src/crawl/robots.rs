//! Fetches and applies robots.txt, following RFC 9309.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use hvo_source::page::normalize_escapes;
use regex::Regex;
use texting_robots::Robot;
use tokio::sync::Mutex;
use url::Url;

use super::fetch::{Answer, FetchError, Fetcher, MAX_REDIRECTS, Purpose};
use crate::store::Validators;

/// The RFC asks that at least this much be read, and allows the rest to be ignored.
pub const MAX_BYTES: u64 = 512 << 10;
const LIFETIME: Duration = Duration::from_secs(24 * 3_600);

struct Rules {
    read_at: Instant,
    /// `None` where there is no file, which allows everything.
    robot: Option<Robot>,
}

/// Each origin's rules, behind a lock of its own so that they are fetched once.
#[derive(Default)]
pub struct Robots(Mutex<HashMap<url::Origin, Arc<Mutex<Option<Rules>>>>>);

impl Robots {
    pub async fn check(&self, fetcher: &Fetcher, url: &Url) -> Result<(), FetchError> {
        let slot = self.0.lock().await.entry(url.origin()).or_default().clone();
        let mut slot = slot.lock().await;
        if slot.as_ref().is_none_or(|rules| rules.read_at.elapsed() > LIFETIME) {
            let robot = fetch(fetcher, url).await?;
            if let Some(delay) = robot.as_ref().and_then(|robot| robot.delay) {
                fetcher.limiter(url).slow_to(delay.into());
            }
            *slot = Some(Rules { read_at: Instant::now(), robot });
        }
        match slot.as_ref().and_then(|rules| rules.robot.as_ref()) {
            Some(robot) if !robot.allowed(&normalize_escapes(url.as_str())) => {
                Err(FetchError::Skipped("robots.txt disallows it".into()))
            }
            _ => Ok(()),
        }
    }
}

/// A file that is unavailable (4xx) allows everything; one that is unreachable (5xx, no answer) allows nothing.
async fn fetch(fetcher: &Fetcher, page: &Url) -> Result<Option<Robot>, FetchError> {
    let mut url = page.join("/robots.txt").map_err(|error| FetchError::Final(error.to_string()))?;
    let closed = |cause| FetchError::Unreachable(format!("robots.txt cannot be read, so nothing is allowed: {cause}"));
    for _ in 0..=MAX_REDIRECTS {
        match fetcher.get_regardless_of_robots(&url, Purpose::Robots, &Validators::default()).await {
            Ok(Answer::Redirect(next)) => url = next,
            Ok(Answer::Body(text, _)) => {
                // The crate matches the product token exactly, so it must come without a version.
                let token = fetcher.user_agent.split(['/', ' ']).next().unwrap_or_default();
                return Robot::new(token, normalized(&text).as_bytes())
                    .map(Some)
                    .map_err(|error| closed(error.to_string()));
            }
            Ok(_) | Err(FetchError::Final(_) | FetchError::Unreadable(_)) => return Ok(None),
            Err(FetchError::Unreachable(cause) | FetchError::Skipped(cause)) => return Err(closed(cause)),
            Err(other) => return Err(other),
        }
    }
    Ok(None)
}

/// Works around two departures of the parser from the RFC. It compares percent escapes literally, and it treats an
/// empty `Disallow:` as `Allow: /`, which then overrides `Disallow: /`. Such a line is replaced by a harmless rule and
/// not deleted, because it must still end its group.
fn normalized(robots: &[u8]) -> String {
    static EMPTY_RULE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?imR)^[ \t]*(?:dis)?allow[ \t]*:[ \t]*(?:#.*)?$").expect("the pattern is valid")
    });
    let text = String::from_utf8_lossy(robots);
    normalize_escapes(&EMPTY_RULE.replace_all(&text, "Disallow: /robots.txt$$"))
}
