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
        self.view.observe(
            id(provider),
            Header { number, timestamp: Some(timestamp), ..Header::default() },
            asked,
            self.now,
        );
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
    assert!((80..=100).all(|number| bench.poll("only", number, number).nodes.is_none()));
    bench.view.show(100);

    assert!(bench.poll("only", 97, 97).nodes.is_some(), "from the first sign");
    let nodes = bench.poll("only", 100, 100).nodes.unwrap();
    (0..100).for_each(|_| _ = bench.poll("only", 99, 99));

    assert_eq!((nodes.all_have, bench.of("only").head, bench.snapshot().floor), (94, 99, 100));
}

#[test]
fn one_deep_dip_soon_costs_little_and_is_forgotten_in_the_end() {
    let mut bench = Bench::new();
    let near_head =
        [100, 70, 100].map(|number| bench.poll("only", number, number).nodes.map(|nodes| 100 - nodes.all_have));
    let later = [(); 601].map(|()| bench.poll("only", 100, 100).nodes.map(|nodes| 100 - nodes.all_have));

    assert_eq!(near_head, [None, Some(60), Some(60)]);
    assert_eq!([later[28], later[29], later[598], later[600]], [Some(60), Some(6), Some(6), None]);
}

#[test]
fn a_depth_that_recurs_keeps_counting() {
    let mut bench = Bench::new();
    [100, 90, 100, 91, 100, 99, 100].into_iter().for_each(|number| _ = bench.poll("only", number, number));
    let later = [(); 100].map(|()| bench.poll("only", 100, 100).nodes.unwrap().all_have);
    assert_eq!(later[99], 82);
}

#[test]
fn a_balanced_provider_has_gone_back_once_no_node_has_its_head() {
    // A node far behind, and a reorg to a shorter chain.
    for (number, timestamp) in [(100, 100), (198, 203)] {
        let mut bench = Bench::new();
        bench.view.tracks.iter_mut().for_each(|track| track.balanced = Some(true));
        bench.poll("only", 200, 200);
        bench.view.show(200);

        let floors = [(); 8].map(|()| {
            bench.poll("only", number, timestamp);
            bench.snapshot().floor
        });

        assert_eq!((floors[6], floors[7]), (200, number));
    }
}

#[test]
fn a_head_that_returns_is_not_judged_by_the_time_of_the_block_that_it_replaced() {
    for is_asked_for_its_head in [true, false] {
        let mut bench = Bench::new();
        bench.view.tracks.iter_mut().for_each(|track| track.balanced = Some(true));
        bench.poll("only", 200, 200);
        bench.poll("only", 199, 203);
        if is_asked_for_its_head {
            let asked = bench.snapshot().ask(id("only"), bench.now);
            bench.view.observe(id("only"), Header { number: 200, ..Header::default() }, asked, bench.now);
        } else {
            bench.view.claim(id("only"), 200, bench.now);
        }
        bench.view.show(200);

        (0..8).for_each(|_| _ = bench.poll("only", 199, 203));

        assert_eq!(bench.snapshot().floor, 200);
    }
}

#[test]
fn reads_share_the_wait_for_a_balanced_providers_lost_node_and_it_ends_on_an_idle_chain() {
    let mut bench = Bench::new();
    [99, 100, 99, 100].into_iter().for_each(|number| _ = bench.poll("only", number, 100));
    bench.view.show(100);

    let seen = [(); 39].map(|()| {
        bench.poll("only", 99, 100);
        (bench.snapshot().floor, bench.snapshot().floor_unserved_since.is_some())
    });

    assert_eq!([seen[6], seen[7], seen[37], seen[38]], [(100, false), (100, true), (100, true), (99, false)]);
}

#[test]
fn a_lower_head_after_an_operators_call_is_a_rewind() {
    let mut bench = Bench::new();
    bench.poll("only", 2, 100);
    bench.view.show(2);
    bench.view.expect_anything();

    bench.poll("only", 0, 100);

    assert_eq!(bench.snapshot().floor, 0);
    assert!(bench.poll("only", 3, 100).nodes.is_none());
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
