//! Asking a large model for the order, in several shuffles. Each reply is a vote on every pair.

use std::sync::Arc;

use anyhow::Result;
use hvo_core::question::{RawStep, order_in, question};

use crate::methods::Server;
use crate::ordering::{Order, PairOdds, Prediction, Replies};
use crate::random::Rng;

/// Concurrent requests are few enough for a local server's slots and a hosted one's rate limits.
const AT_ONCE: usize = 4;

pub struct ChatOrderer {
    pub server: Arc<dyn Server>,
    pub shuffles: usize,
    pub frames: usize,
}

impl ChatOrderer {
    pub fn order(&self, steps: &[&RawStep], beam: usize) -> Result<Prediction> {
        let mut replies = Vec::new();
        for showings in self.showings(steps.len()).chunks(AT_ONCE) {
            std::thread::scope(|scope| {
                let asked: Vec<_> = showings.iter().map(|shown| scope.spawn(|| self.ask(steps, shown))).collect();
                for thread in asked {
                    replies.push(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
                }
                anyhow::Ok(())
            })?;
        }
        let votes: Vec<Vec<usize>> = replies.iter().flatten().map(Order::ranks).collect();
        // Half a vote for each side keeps the odds finite.
        let support = |a: usize, b: usize| votes.iter().filter(|ranks| ranks[a] < ranks[b]).count() as f64 + 0.5;
        let log_odds = PairOdds::pairs(steps.len()).map(|(a, b)| (support(a, b) / support(b, a)).ln());
        Ok(Prediction {
            replies: Some(Replies { n: replies.len(), bad: replies.len() - votes.len() }),
            is_guess: votes.is_empty(),
            ..PairOdds::new(steps.len(), log_odds).best(beam)
        })
    }

    /// Each shuffle is also shown reversed, so that a liking for a position cancels exactly. None is shown twice.
    fn showings(&self, steps: usize) -> Vec<Vec<usize>> {
        let mut rng = Rng::keyed(0, "showings");
        let mut showings: Vec<Vec<usize>> = Vec::new();
        for _ in 0..self.shuffles {
            let mut shown: Vec<usize> = (0..steps).collect();
            rng.shuffle(&mut shown);
            if !showings.contains(&shown) {
                showings.push(shown.iter().rev().copied().collect());
                showings.push(shown);
            }
        }
        showings
    }

    /// `None` for a bad reply.
    fn ask(&self, steps: &[&RawStep], shown: &[usize]) -> Result<Option<Order>> {
        let question = question(&shown.iter().map(|&step| steps[step]).collect::<Vec<_>>(), self.frames);
        let reply = self.server.ask(&question, &|reply| order_in(reply, steps.len()).is_some())?;
        let order = reply.and_then(|reply| order_in(&reply, steps.len()));
        Ok(order.and_then(|order| Order::new(order.positions().iter().map(|&at| shown[at]).collect())))
    }
}

#[cfg(test)]
mod tests {
    use hvo_core::question::ContentPart;

    use super::*;

    struct Says(&'static str);

    impl Server for Says {
        fn ask(&self, _: &[ContentPart], valid: &dyn Fn(&str) -> bool) -> Result<Option<String>> {
            Ok(valid(self.0).then(|| self.0.into()))
        }
    }

    fn predicted(reply: &'static str) -> Prediction {
        let asker = ChatOrderer { server: Arc::new(Says(reply)), shuffles: 3, frames: 1 };
        asker.order(&[&RawStep::default(); 4], 1).unwrap()
    }

    #[test]
    fn repeating_the_order_shown_says_nothing_and_bad_replies_make_a_guess() {
        let echo = predicted("[1, 2, 3, 4]");
        assert_eq!((echo.confidence(), echo.is_guess, echo.replies.unwrap().bad), (vec![0.5; 3], false, 0));
        let refusal = predicted("I cannot say.");
        assert!(refusal.is_guess && refusal.replies.unwrap().are_all_bad());
    }
}
