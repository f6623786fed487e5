use super::*;

const NAMES: [&str; 8] = ["a", "b", "c", "primary", "standby", "leader", "other", "only"];

struct Bench {
    view: View,
    now: Instant,
    down: Vec<&'static str>,
}

fn id(name: &str) -> ProviderId {
    ProviderId(NAMES.iter().position(|other| *other == name).unwrap() as u64)
}

impl Bench {
    fn new() -> Self {
        let tracks = NAMES.map(|name| Track { id: id(name), serves_reads: true, ..Track::default() }).into();
        Self { view: View { tracks, ..View::default() }, now: Instant::now(), down: Vec::new() }
    }

    /// A second later, `provider` reports block `number`, made at `timestamp`.
    fn poll(&mut self, provider: &str, number: u64, timestamp: u64) -> ProviderView {
        self.now += Duration::from_secs(1);
        let asked = self.snapshot().ask(id(provider), self.now);
        self.view.observe(id(provider), Header { number, hash: None, timestamp: Some(timestamp) }, asked, self.now);
        self.of(provider)
    }

    fn prove(&mut self, provider: &str, number: u64, timestamp: Option<u64>) -> ProviderView {
        self.view.prove(id(provider), number, timestamp, self.now);
        self.of(provider)
    }

    fn of(&mut self, provider: &str) -> ProviderView {
        *self.snapshot().provider(id(provider)).unwrap()
    }

    fn snapshot(&mut self) -> Snapshot {
        let state = |name| if self.down.contains(&name) { State::Down } else { State::Healthy };
        self.view.hear(NAMES.into_iter().map(|name| Report { state: state(name), ..Report::default() }), 0);
        self.view.review(self.now);
        self.view.snapshot(self.now)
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

        assert!(!bench.poll("b", head - allowed, 0).is_lagging);
        let head = head + 1;
        bench.poll("a", head, 12);
        assert!(bench.poll("b", head - allowed - 1, 0).is_lagging);
        assert!(bench.poll("b", head - allowed, 0).is_lagging, "it must catch up well before it returns");
        assert!(!bench.poll("b", head, 12).is_lagging);
    }
}

#[test]
fn a_provider_is_not_lagging_for_having_been_polled_long_ago() {
    let mut bench = Bench::new();
    bench.poll("standby", 0, 0);
    (1..100).for_each(|number| assert_eq!(bench.poll("primary", number, number).head, number));
    assert!(!bench.of("standby").is_lagging);
}

#[test]
fn one_that_stands_still_a_block_behind_is_lagging() {
    let mut bench = Bench::new();
    bench.poll("a", 11, 0);
    let lagging: Vec<_> = (0..5).map(|_| bench.poll("b", 10, 0).is_lagging).collect();
    assert_eq!(lagging, [false, false, false, true, true]);
}

#[test]
fn a_large_lead_benches_others_only_once_it_is_proven() {
    for (block_made, believed) in [(None, false), (Some(100), false), (Some(200_000_000), true)] {
        let mut bench = Bench::new();
        bench.poll("leader", 20_000_000, block_made.unwrap_or(100));
        bench.view.show(20_000_000);
        assert!(!bench.poll("other", 10, 100).is_lagging);
        assert!(bench.of("leader").needs_proof);

        assert_eq!(bench.prove("leader", 20_000_000, block_made).is_lagging, !believed);

        assert_eq!(bench.poll("other", 10, 100).is_lagging, believed);
        assert_eq!(bench.snapshot().floor, if believed { 20_000_000 } else { 10 });
    }
}

#[test]
fn the_floor_stays_while_its_only_holder_is_down() {
    let mut bench = Bench::new();
    bench.poll("primary", 10, 100);
    bench.view.show(10);
    bench.down.push("primary");

    (0..100).for_each(|_| assert!(!bench.poll("standby", 8, 80).is_lagging));
    assert_eq!(bench.snapshot().floor, 10);

    bench.down.clear();
    bench.poll("primary", 9, 110);
    assert_eq!(bench.snapshot().floor, 9, "a newer block at a lower height is another fork");
}

#[test]
fn the_floor_follows_a_chain_that_stays_back() {
    let mut bench = Bench::new();
    bench.poll("only", 10, 10);
    bench.view.show(10);

    let floors = [(); 24].map(|()| {
        bench.poll("only", 9, 9);
        bench.snapshot().floor
    });

    assert_eq!((floors[22], floors[23]), (10, 9));
    assert!(bench.poll("only", 10, 11).nodes.is_none(), "a rewind is no sign of several nodes");
}

#[test]
fn a_head_that_goes_back_and_returns_shows_several_nodes_and_lowers_no_floor() {
    let mut bench = Bench::new();
    assert!(bench.poll("only", 100, 100).nodes.is_none());
    bench.view.show(100);

    assert!(bench.poll("only", 97, 97).nodes.is_some(), "from the first sign");
    let nodes = bench.poll("only", 100, 100).nodes.unwrap();
    (0..100).for_each(|_| _ = bench.poll("only", 99, 99));

    assert_eq!((nodes.all_have, bench.of("only").head, bench.snapshot().floor), (94, 99, 100));
}

#[test]
fn a_head_that_stands_still_is_a_halt_unless_the_chain_makes_blocks_on_demand() {
    for blocks_on_demand in [false, true] {
        let mut bench = Bench::new();
        bench.view.config = Arc::new(config::Chain { blocks_on_demand, ..config::Chain::default() });
        (0..20).for_each(|number| _ = bench.poll("only", number, number));
        assert!(!bench.snapshot().is_halted);

        (0..125).for_each(|_| _ = bench.poll("only", 19, 19));

        assert_eq!(bench.snapshot().is_halted, !blocks_on_demand);
    }
}

#[test]
fn a_provider_that_gave_no_header_is_asked_for_one_again_at_its_recheck() {
    let mut bench = Bench::new();
    bench.view.due_polls(&[], false, bench.now);
    bench.view.set_headerless(id("only"));

    let is_headerless = [60, 600].map(|seconds| {
        bench.view.due_polls(&[], false, bench.now + Duration::from_secs(seconds));
        bench.of("only").is_headerless
    });

    assert_eq!(is_headerless, [true, false]);
}
