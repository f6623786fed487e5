use futures_util::FutureExt;

use super::{Testimony::*, *};

const HEAD: u64 = 1_000;
const RULE: Rule = Rule::TagOrDepth(64);

/// For each provider: what it says of `finalized`, and the fork that it is on. Those on the fork `LAGGING` or above lag.
struct Providers(Vec<(Testimony<u64>, u8)>);

const LAGGING: u8 = 100;

impl Providers {
    fn named(&self, lagging: bool) -> Vec<Arc<str>> {
        let places = (0..self.0.len()).filter(|place| (self.0[*place].1 >= LAGGING) == lagging);
        places.map(|place| place.to_string().into()).collect()
    }
}

impl Witnesses for Providers {
    fn witnesses(&self) -> Vec<Arc<str>> {
        self.named(false)
    }

    fn laggards(&self) -> Vec<Arc<str>> {
        self.named(true)
    }

    async fn block_at(&self, provider: &str, position: Position) -> Testimony<Block> {
        let (finalized, fork) = self.0[provider.parse::<usize>().unwrap()];
        let number = match position {
            Position::Latest => Says(HEAD),
            Position::Finalized => finalized,
            Position::Number(number) => Says(number),
        };
        number.map(|number| Block {
            number,
            hash: B256::repeat_byte(fork % LAGGING),
            parent: B256::ZERO,
            transactions: Vec::new(),
        })
    }
}

fn height(finality: &Finality, claims: &[Testimony<u64>]) -> Option<u64> {
    let providers = Providers(claims.iter().map(|claim| (*claim, 0)).collect());
    finality.claims(&providers, RULE).now_or_never().unwrap().height()
}

fn recalled(has_tag: bool) -> Finality {
    let finality = Finality::default();
    finality.recall(has_tag);
    finality
}

#[test]
fn two_usable_providers_must_say_so_or_the_only_one() {
    let finality = recalled(false);
    assert_eq!(height(&finality, &[Says(HEAD), Says(900)]), Some(900));
    assert_eq!(height(&finality, &[Says(5), Says(910), Says(900)]), Some(900));
    assert_eq!(height(&finality, &[Says(HEAD), Silent]), None);
    assert_eq!(height(&finality, &[Says(HEAD), Lacks]), None);
    assert_eq!(height(&recalled(false), &[Says(900)]), Some(900));
    assert_eq!(height(&finality, &[]), None);
}

#[test]
fn a_depth_stands_in_only_after_every_provider_has_lacked_the_tag_several_times() {
    let finality = recalled(false);
    let looks = [[Lacks, Lacks], [Lacks, Silent], [Lacks, Lacks], [Lacks, Lacks], [Silent, Silent]];
    assert_eq!(looks.map(|claims| height(&finality, &claims)), [None, None, None, Some(HEAD - 63), None]);
}

#[test]
fn a_depth_never_stands_in_where_the_tag_was_shown_or_may_have_been() {
    let shown_now = recalled(false);
    height(&shown_now, &[Says(1), Lacks]);
    for finality in [shown_now, recalled(true), Finality::default()] {
        assert!((0..10).all(|_| height(&finality, &[Lacks, Lacks]).is_none()));
    }
}

#[test]
fn a_block_is_final_only_under_a_hash_that_two_who_call_it_final_give_it() {
    let hash = |providers: &[(Testimony<u64>, u8)]| {
        let providers = Providers(providers.to_vec());
        let claims = recalled(true).claims(&providers, RULE).now_or_never().unwrap();
        claims.final_block(&providers, 900, |_| ()).now_or_never().unwrap().map(|(hash, ())| hash[0])
    };
    assert_eq!(hash(&[(Says(900), 1), (Says(900), 2)]), None);
    assert_eq!(hash(&[(Says(900), 1), (Says(900), 2), (Says(900), 2)]), Some(2));
    assert_eq!(hash(&[(Says(900), 1), (Says(899), 1), (Says(900), 2)]), None);
    assert_eq!(hash(&[(Says(900), 1)]), Some(1));
    assert_eq!(hash(&[(Says(900), 1), (Says(5), LAGGING + 1)]), Some(1));
    assert_eq!(hash(&[(Says(900), 1), (Says(5), LAGGING + 2)]), None);
}

#[test]
fn a_provider_that_drops_out_in_a_dispute_is_waited_for_and_one_that_agreed_is_not() {
    for (last_claim, waited) in [(900, 10), (HEAD, 0)] {
        let finality = recalled(true);
        height(&finality, &[Says(HEAD), Says(last_claim)]);
        height(&finality, &[Says(HEAD), Silent]);
        assert_eq!((0..20).position(|_| height(&finality, &[Says(HEAD)]).is_some()), Some(waited));
    }
}
