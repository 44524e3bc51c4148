//! The rate limit: a token bucket for each principal, kept as the time at which it is full again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use crate::config::RateLimit;
use crate::handler::Caller;
use crate::protocol::RpcError;

const FIRST_SWEEP_AT: usize = 1024;

pub(crate) struct RateLimiter {
    limit: RateLimit,
    /// The time that one request takes to earn back.
    cost: Duration,
    /// How far behind a bucket may be and still admit a request.
    credit: Duration,
    buckets: Mutex<Buckets>,
}

#[derive(Default)]
struct Buckets {
    /// A subject is never empty, so that name is free for callers without one.
    full_at: HashMap<String, Instant>,
    sweep_at: usize,
}

impl RateLimiter {
    pub(crate) fn new(limit: RateLimit) -> Self {
        let cost = limit.per / limit.requests;
        let credit = cost.saturating_mul(limit.burst.unwrap_or(limit.requests) - 1);
        Self { limit, cost, credit, buckets: Mutex::default() }
    }

    /// Counts one request. One that is refused costs nothing.
    pub(crate) fn admit(&self, caller: &Caller) -> Result<(), RpcError> {
        self.take(caller.subject().unwrap_or_default(), Instant::now()).map_err(|wait| {
            let (requests, per) = (self.limit.requests, self.limit.per.as_secs_f64());
            let seconds = wait.as_nanos().div_ceil(1_000_000) as f64 / 1000.0;
            let message = format!("More than {requests} requests in {per} s (rate_limit); try again in {seconds} s");
            RpcError::invalid_request(message).with_data(json!({"retryAfter": seconds}))
        })
    }

    /// The error is the time until a request would be admitted.
    pub(super) fn take(&self, subject: &str, now: Instant) -> Result<(), Duration> {
        let mut buckets = self.buckets.lock();
        if let Some(full_at) = buckets.full_at.get_mut(subject) {
            let behind = full_at.saturating_duration_since(now);
            if behind > self.credit {
                return Err(behind - self.credit);
            }
            *full_at = now + behind + self.cost;
            return Ok(());
        }
        // A full bucket is the same as none, so memory follows the callers who are active.
        if buckets.full_at.len() >= buckets.sweep_at {
            buckets.full_at.retain(|_, full_at| *full_at > now);
            buckets.sweep_at = FIRST_SWEEP_AT.max(2 * buckets.full_at.len());
        }
        buckets.full_at.insert(subject.into(), now + self.cost);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_decides_like_a_bucket_that_is_filled_each_millisecond() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..200 {
            let (cost, requests, burst) = (random.u64(1..50), random.u32(1..10), random.u32(1..10));
            let per = Duration::from_millis(cost) * requests;
            let limiter = RateLimiter::new(RateLimit { requests, per, burst: Some(burst) });
            let (capacity, mut now) = (cost * u64::from(burst), Instant::now());
            let mut levels = [capacity; 2];
            for _ in 0..200 {
                let (pause, who) = (random.u64(0..cost), random.usize(0..2));
                now += Duration::from_millis(pause);
                levels = levels.map(|level| capacity.min(level + pause));
                let rest = levels[who].checked_sub(cost).ok_or_else(|| Duration::from_millis(cost - levels[who]));
                let expected = rest.map(|rest| levels[who] = rest);
                assert_eq!(limiter.take(["ann", "bob"][who], now), expected);
            }
        }
    }

    #[test]
    fn callers_who_have_gone_quiet_are_forgotten() {
        let limiter = RateLimiter::new(RateLimit { requests: 1, per: Duration::from_secs(1), burst: None });
        let start = Instant::now();
        for caller in 0..20_000 {
            let now = start + Duration::from_millis(10 * caller);
            assert_eq!(limiter.take(&caller.to_string(), now), Ok(()));
            assert!(limiter.take(&caller.saturating_sub(50).to_string(), now).is_err());
        }
        assert!(limiter.buckets.lock().full_at.len() <= FIRST_SWEEP_AT);
    }
}
