//! Rate limits, counted in calls. Memory is kept only for addresses that are using their allowance.

use std::{
    net::{IpAddr, Ipv4Addr},
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};
use http::{HeaderValue, Response, StatusCode, header::RETRY_AFTER};

use crate::config::access::Rate;

const FEWEST_CHECKS_BETWEEN_SWEEPS: usize = 4096;

/// The limits of one key, or of the callers that have none.
pub struct Limits {
    together: Option<Arc<Limiter>>,
    each_address: Option<Arc<Limiter>>,
}

/// A message that was over a limit.
pub struct Throttled {
    pub(super) message: String,
    /// `None` for a batch that no wait would let in.
    wait: Option<Duration>,
}

impl Throttled {
    /// Makes the HTTP response say so too.
    pub fn mark<B>(&self, response: &mut Response<B>) {
        let Some(wait) = self.wait else { return };
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
        // ethers takes a plain number for milliseconds and spends its retries at once. With a leading zero, which
        // HTTP allows, it backs off by itself, and other clients read the same seconds.
        if let Ok(seconds) = HeaderValue::try_from(format!("0{}", wait.as_secs() + 1)) {
            response.headers_mut().insert(RETRY_AFTER, seconds);
        }
    }
}

impl Limits {
    /// A limit that is the same as in `before` keeps its count, so a reload hands out no fresh allowance.
    pub fn new(together: Rate, each_address: Rate, before: Option<&Self>) -> Self {
        let keep = |rate, old: Option<&Arc<Limiter>>| {
            old.filter(|old| old.rate == rate).cloned().or_else(|| Limiter::new(rate).map(Arc::new))
        };
        Self {
            together: keep(together, before.and_then(|limits| limits.together.as_ref())),
            each_address: keep(each_address, before.and_then(|limits| limits.each_address.as_ref())),
        }
    }

    /// The address goes first, so that a flood from one does not use up what the others share.
    pub fn take(&self, address: IpAddr, calls: usize) -> Result<(), Throttled> {
        if let Some(limiter) = &self.each_address {
            limiter.take(address, calls, "address")?;
        }
        self.together.as_ref().map_or(Ok(()), |limiter| limiter.take(Ipv4Addr::UNSPECIFIED.into(), calls, "client"))
    }
}

struct Limiter {
    rate: Rate,
    buckets: DefaultKeyedRateLimiter<IpAddr>,
    checks_until_sweep: AtomicUsize,
}

impl Limiter {
    fn new(rate: Rate) -> Option<Self> {
        let Rate::Limited { calls, period } = rate else { return None };
        let quota = Quota::with_period((period / calls.get()).max(Duration::from_nanos(1)))?.allow_burst(calls);
        Some(Self { rate, buckets: RateLimiter::keyed(quota), checks_until_sweep: FEWEST_CHECKS_BETWEEN_SWEEPS.into() })
    }

    fn take(&self, bucket: IpAddr, calls: usize, whose: &str) -> Result<(), Throttled> {
        self.sweep_if_due();
        let cost = NonZeroU32::new(calls.try_into().unwrap_or(u32::MAX)).unwrap_or(NonZeroU32::MIN);
        let rate = self.rate;
        match self.buckets.check_key_n(&bucket, cost) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(later)) => Err(Throttled {
                message: format!("rate limit exceeded: this {whose} may make {rate}"),
                wait: Some(later.wait_time_from(self.buckets.clock().now())),
            }),
            Err(_) => Err(Throttled {
                message: format!("batch of {calls} is too large: this {whose} may make {rate}; send smaller batches"),
                wait: None,
            }),
        }
    }

    /// A sweep visits every bucket, so it waits for as many checks as there are buckets.
    fn sweep_if_due(&self) {
        if self.checks_until_sweep.fetch_sub(1, Relaxed) == 1 {
            self.buckets.retain_recent();
            self.buckets.shrink_to_fit();
            self.checks_until_sweep.store(self.buckets.len().max(FEWEST_CHECKS_BETWEEN_SWEEPS), Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(text: &str) -> Rate {
        toml::Value::from(text).try_into().unwrap()
    }

    fn address(number: u32) -> IpAddr {
        Ipv4Addr::from_bits(number).into()
    }

    #[test]
    fn a_flood_from_one_address_leaves_the_shared_allowance_to_the_others() {
        let limits = Limits::new(rate("4/h"), rate("2/h"), None);
        assert_eq!((0..100).filter(|_| limits.take(address(1), 1).is_ok()).count(), 2);
        assert!(limits.take(address(2), 2).is_ok());
        assert!(limits.take(address(3), 1).is_err());
    }

    #[test]
    fn addresses_that_have_gone_quiet_are_forgotten_and_busy_ones_are_not() {
        let (brief, long) = (Limiter::new(rate("1000000000/s")).unwrap(), Limiter::new(rate("1/h")).unwrap());
        for number in 0..20_000 {
            assert!(brief.take(address(number), 1, "address").is_ok());
            assert!(long.take(address(number), 1, "address").is_ok());
        }
        assert!(brief.buckets.len() <= FEWEST_CHECKS_BETWEEN_SWEEPS);
        assert!(long.take(address(0), 1, "address").is_err());
    }
}
