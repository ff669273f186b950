//! The retry loop of every request to a server.

/// How to retry after one failure. Times are in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    /// The loop gives up after this many failures in a row.
    pub tries: u32,
    /// The delay doubles with each further failure.
    pub first_delay: f64,
    pub max_delay: f64,
    /// The server's Retry-After, which replaces the doubled delay.
    pub retry_after: Option<f64>,
    /// An attempt that made progress before it failed counts as the first failure again.
    pub made_progress: bool,
}

/// Repeats `attempt` until it succeeds, runs out of tries, or fails with an error that has no `backoff`.
///
/// `pause` gets the error, the delay, and whether another try follows. The caller does the waiting, because the
/// crawler pauses a whole host, even after the last try.
pub async fn retry<T, E, F: Future<Output = Result<T, E>>>(
    mut attempt: impl FnMut() -> F,
    backoff: impl Fn(&E) -> Option<Backoff>,
    mut pause: impl FnMut(&E, f64, bool),
) -> Result<T, E> {
    let mut failures = 0;
    loop {
        let error = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let Some(backoff) = backoff(&error) else { return Err(error) };
        failures = if backoff.made_progress { 1 } else { failures + 1 };
        let delay = backoff.retry_after.unwrap_or(backoff.first_delay * 2f64.powi(failures as i32 - 1));
        pause(&error, delay.min(backoff.max_delay), failures < backoff.tries);
        if failures >= backoff.tries {
            return Err(error);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Poll, Waker};

    use super::*;

    /// Returns whether the loop got past these failures, and its pauses.
    fn pauses_after(failures: &[Option<Backoff>]) -> (bool, Vec<(f64, bool)>) {
        let mut failures = failures.iter().copied();
        let mut pauses = Vec::new();
        let attempt = || std::future::ready(failures.next().map_or(Ok(()), Err));
        let mut looping = Box::pin(retry(attempt, |&backoff| backoff, |_, delay, again| pauses.push((delay, again))));
        let succeeded = matches!(looping.as_mut().poll(&mut Context::from_waker(Waker::noop())), Poll::Ready(Ok(())));
        drop(looping);
        (succeeded, pauses)
    }

    #[test]
    fn delays_double_until_the_limit_unless_the_server_names_one_or_there_is_progress() {
        let plain = Backoff { tries: 4, first_delay: 1.0, max_delay: 5.0, ..Backoff::default() };
        let expected = vec![(1.0, true), (2.0, true), (4.0, true), (5.0, false)];
        assert_eq!(pauses_after(&[Some(plain); 9]), (false, expected));

        let named = Backoff { retry_after: Some(3.0), ..plain };
        let resumed = Backoff { made_progress: true, ..plain };
        let expected = [1.0, 3.0, 1.0, 2.0].map(|delay| (delay, true)).to_vec();
        assert_eq!(pauses_after(&[plain, named, resumed, plain].map(Some)), (true, expected));
        assert_eq!(pauses_after(&[None]), (false, Vec::new()));
    }
}
