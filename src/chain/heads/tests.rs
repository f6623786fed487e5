use super::*;

struct Bench {
    heads: Heads,
    now: Instant,
    down: Vec<&'static str>,
}

impl Bench {
    fn new() -> Self {
        Self { heads: Heads::default(), now: Instant::now(), down: Vec::new() }
    }

    /// A second later, `provider` reports block `number`, made at `timestamp`.
    fn poll(&mut self, provider: &str, number: u64, timestamp: u64) -> View {
        self.now += Duration::from_secs(1);
        let head = Sighting { number, hash: None, timestamp: Some(timestamp) };
        self.heads.observe(&provider.into(), head, self.heads.ask(self.now), self.now);
        self.review(provider)
    }

    fn prove(&mut self, provider: &str, number: u64, timestamp: Option<u64>) -> View {
        self.heads.prove(provider, number, timestamp, self.now);
        self.review(provider)
    }

    fn review(&mut self, provider: &str) -> View {
        self.heads.review(|name| !self.down.contains(&name), self.now);
        self.heads.view(provider)
    }
}

#[test]
fn the_lag_allowed_follows_the_block_time() {
    for (blocks_in_12_seconds, allowed) in [(1, 3), (48, 40)] {
        let mut bench = Bench::new();
        bench.poll("a", 1000, 0);
        let head = 1000 + blocks_in_12_seconds;
        bench.poll("a", head, 12);
        bench.poll("c", head, 12);

        assert!(!bench.poll("b", head - allowed, 0).lagging);
        assert!(bench.poll("b", head - allowed - 1, 0).lagging);
        assert!(bench.poll("b", head - allowed, 0).lagging, "it must catch up well before it returns");
        assert!(!bench.poll("b", head, 12).lagging);
    }
}

#[test]
fn a_provider_is_not_lagging_for_having_been_polled_long_ago() {
    let mut bench = Bench::new();
    bench.poll("standby", 0, 0);
    (1..100).for_each(|number| assert!(bench.poll("primary", number, number).credible));
    assert!(!bench.heads.view("standby").lagging);
}

#[test]
fn one_that_stands_still_a_block_behind_is_lagging() {
    let mut bench = Bench::new();
    bench.poll("a", 11, 0);
    let lagging: Vec<_> = (0..5).map(|_| bench.poll("b", 10, 0).lagging).collect();
    assert_eq!(lagging, [false, false, false, true, true]);
}

#[test]
fn a_large_lead_benches_others_only_once_it_is_proven() {
    for (block_made, believed) in [(None, false), (Some(100), false), (Some(200_000_000), true)] {
        let mut bench = Bench::new();
        bench.poll("leader", 20_000_000, block_made.unwrap_or(100));
        bench.heads.show(20_000_000);
        assert!(!bench.poll("other", 10, 100).lagging);
        assert!(bench.heads.view("leader").needs_proof);

        assert_eq!(bench.prove("leader", 20_000_000, block_made).lagging, !believed);

        assert_eq!(bench.poll("other", 10, 100).lagging, believed);
        assert_eq!(bench.heads.floor(), if believed { 20_000_000 } else { 10 });
    }
}

#[test]
fn the_floor_stays_while_its_only_holder_is_down() {
    let mut bench = Bench::new();
    bench.poll("primary", 10, 100);
    bench.heads.show(10);
    bench.down.push("primary");

    (0..100).for_each(|_| assert!(!bench.poll("standby", 8, 80).lagging));
    assert_eq!(bench.heads.floor(), 10);

    bench.poll("standby", 9, 110);
    assert_eq!(bench.heads.floor(), 9, "a newer block at a lower height is another fork");
}

#[test]
fn the_floor_follows_a_chain_that_stays_back_but_not_a_provider_that_wavers() {
    let mut bench = Bench::new();
    for number in [10, 9, 9, 10, 9, 9, 9] {
        bench.poll("only", number, number);
        bench.heads.show(number);
        assert_eq!(bench.heads.floor(), 10);
    }
    bench.poll("only", 9, 9);
    assert_eq!(bench.heads.floor(), 9);
}
