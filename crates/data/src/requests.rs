//! The policy of retries and waits for chat servers, the Hub, buckets and datasets on the web.
//!
//! The crawler has a slower one of its own, since a site has not asked to be visited.

use std::fmt::Display;
use std::pin::pin;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use hvo_core::console::note;
use hvo_core::retry::{Backoff, retry};
use regex::Regex;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};

/// No wait is longer than five minutes, which is how long the Hub's rate limits last.
pub const BACKOFF: Backoff =
    Backoff { tries: 5, first_delay: 0.5, max_delay: 300.0, retry_after: None, made_progress: false };
/// These waits add up to two minutes, and so outlast a limit of requests per minute.
pub const RATE_LIMIT_BACKOFF: Backoff = Backoff { tries: 8, first_delay: 1.0, ..BACKOFF };

const SILENCE_BEFORE_NOTE: Duration = Duration::from_secs(10);
const NOTE_INTERVAL: Duration = Duration::from_secs(30);

/// Returns how to retry after a response, or `None` if another try would get the same.
pub fn backoff_after(status: StatusCode, headers: &HeaderMap, body: &str) -> Option<Backoff> {
    let backoff = match status.as_u16() {
        429 => RATE_LIMIT_BACKOFF,
        408 | 409 | 500.. => BACKOFF,
        _ => return None,
    };
    Some(Backoff { retry_after: named_wait(status, headers, body), ..backoff })
}

/// Besides Retry-After, the Hub names a wait in `RateLimit: "api";r=0;t=55`, and Gemini in `"retryDelay": "39s"`.
fn named_wait(status: StatusCode, headers: &HeaderMap, body: &str) -> Option<f64> {
    static WAIT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:;\s*t=|"retryDelay":\s*")([0-9.]+)"#).expect("the pattern is valid"));
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let wait_in = |text: &str| WAIT.captures(text)?[1].parse().ok();
    // The Hub sends RateLimit with every response, whether or not the limit is reached.
    let until_reset = header("ratelimit").filter(|_| status == StatusCode::TOO_MANY_REQUESTS).and_then(wait_in);
    header(RETRY_AFTER.as_str()).and_then(retry_after).or(until_reset).or_else(|| wait_in(body))
}

/// Converts a Retry-After header, which holds seconds or a date, to seconds from now.
pub(crate) fn retry_after(header: &str) -> Option<f64> {
    let from_date = || {
        let date = httpdate::parse_http_date(header.trim()).ok()?;
        Some(date.duration_since(std::time::SystemTime::now()).unwrap_or_default().as_secs_f64())
    };
    header.trim().parse::<f64>().ok().filter(|seconds| *seconds >= 0.0).or_else(from_date)
}

/// Repeats `attempt` as `backoff` says, and notes each wait. `what` names the server or the file.
pub async fn with_retries<T, E: Display, F: Future<Output = Result<T, E>>>(
    what: &str,
    attempt: impl FnMut() -> F,
    backoff: impl Fn(&E) -> Option<Backoff>,
) -> Result<T, E> {
    let pause = |error: &E, delay: f64, will_retry: bool| {
        if will_retry {
            note!("Trying {what} again in {delay:.1} s: {error:#}");
            std::thread::sleep(Duration::from_secs_f64(delay));
        }
    };
    retry(attempt, backoff, pause).await
}

/// Awaits `response`, and says now and then what is taking so long. Concurrent requests share one note.
pub async fn waiting_for<T>(what: &str, response: impl Future<Output = T>) -> T {
    static LAST_NOTE: Mutex<Option<Instant>> = Mutex::new(None);
    let start = Instant::now();
    let mut response = pin!(response);
    loop {
        if let Ok(response) = tokio::time::timeout(SILENCE_BEFORE_NOTE, &mut response).await {
            return response;
        }
        let mut last_note = LAST_NOTE.lock().unwrap_or_else(PoisonError::into_inner);
        if last_note.is_none_or(|noted| noted.elapsed() >= NOTE_INTERVAL) {
            *last_note = Some(Instant::now());
            note!("Still waiting for {what}, after {} s", start.elapsed().as_secs());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_takes_seconds_and_dates() {
        assert_eq!(retry_after(" 120 "), Some(120.0));
        assert_eq!(retry_after("Wed, 21 Oct 2015 07:28:00 GMT"), Some(0.0));
        let in_an_hour = httpdate::fmt_http_date(std::time::SystemTime::now() + Duration::from_secs(3_600));
        assert!((3_000.0..=3_600.0).contains(&retry_after(&in_an_hour).unwrap()));
        assert_eq!([retry_after("soon"), retry_after("-5"), retry_after("NaN")], [None; 3]);
    }

    #[test]
    fn a_wait_is_read_wherever_a_server_names_it() {
        let after = |status: u16, rate_limit: &str, body: &str| {
            let headers = HeaderMap::from_iter([("ratelimit".parse().unwrap(), rate_limit.parse().unwrap())]);
            let backoff = backoff_after(StatusCode::from_u16(status).unwrap(), &headers, body)?;
            Some((backoff.tries, backoff.retry_after))
        };
        assert_eq!(after(429, r#""api";r=0;t=55"#, ""), Some((8, Some(55.0))));
        assert_eq!(after(503, r#""api";r=9;t=55"#, ""), Some((5, None)));
        assert_eq!(after(429, "", r#"[{"error": {"details": [{"retryDelay": "39.5s"}]}}]"#), Some((8, Some(39.5))));
        assert_eq!([after(429, "", "Slow down."), after(404, "", "")], [Some((8, None)), None]);
    }
}
