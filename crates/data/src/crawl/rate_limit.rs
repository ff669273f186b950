//! A rate limiter for one host, shared by its pages, media and robots.txt.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::store::{RateLimit, now};

/// The longest delay in seconds. It also caps robots.txt's Crawl-delay, which may be `inf`.
pub const MAX_DELAY: f64 = 3_600.0;
/// The longest pause, in seconds, that a Retry-After header can cause.
const MAX_PAUSE: f64 = 86_400.0;
/// The number of concurrent requests to a host when the delay is 0. With a delay there is one at a time.
pub const CONNECTIONS: u32 = 8;

pub struct RateLimiter {
    rate: Mutex<RateLimit>,
    connections: Semaphore,
}

/// Permission to send one request. The delay starts when it is dropped.
pub struct Permit<'a> {
    limiter: &'a RateLimiter,
    _connections: Option<SemaphorePermit<'a>>,
}

impl RateLimiter {
    pub fn new(rate: RateLimit) -> Self {
        Self { rate: Mutex::new(rate), connections: Semaphore::new(CONNECTIONS as usize) }
    }

    fn lock(&self) -> MutexGuard<'_, RateLimit> {
        self.rate.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn rate(&self) -> RateLimit {
        *self.lock()
    }

    pub async fn acquire(&self) -> Permit<'_> {
        let needed = if self.rate().delay > 0.0 { CONNECTIONS } else { 1 };
        let connections = self.connections.acquire_many(needed).await.ok();
        // A pause may be extended during the sleep.
        while let Some(wait) = Some(self.rate().not_before - now()).filter(|wait| *wait > 0.0) {
            tokio::time::sleep(Duration::from_secs_f64(wait.min(MAX_PAUSE))).await;
        }
        Permit { limiter: self, _connections: connections }
    }

    pub fn pause(&self, seconds: f64) {
        let mut rate = self.lock();
        rate.not_before = rate.not_before.max(now() + seconds.min(MAX_PAUSE));
    }

    /// Applies a Crawl-delay, including after the request that has just fetched robots.txt.
    pub fn slow_to(&self, delay: f64) {
        if delay > self.rate().delay {
            self.lock().delay = delay.min(MAX_DELAY);
            self.pause(delay.min(MAX_DELAY));
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.limiter.pause(self.limiter.rate().delay);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_delay_or_pause_is_bounded() {
        let limiter = RateLimiter::new(RateLimit::default());
        limiter.slow_to(f64::INFINITY);
        limiter.slow_to(f64::NAN);
        limiter.pause(f64::INFINITY);
        assert_eq!(limiter.rate().delay, MAX_DELAY);
        assert!(limiter.rate().not_before <= now() + MAX_PAUSE);
    }
}
