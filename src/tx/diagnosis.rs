//! Why a transaction is not being mined, and the fees that would replace it. Pure.

use std::sync::LazyLock;

use alloy::primitives::U256;
use regex::Regex;

use crate::{
    store::transactions::{Cause, Diagnosis, Fees, Record, Refusal},
    text::shorten,
};

/// The highest of Ethereum's own types. Those past it may pay for gas in a token, or through a sponsor.
pub const LAST_STANDARD_TYPE: u8 = 4;
const WEI_PER_GWEI: f64 = 1e9;

/// A refusal that a higher fee would mend, in words or run together as in `FeeTooLow`.
static TOO_CHEAP: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = "(?i)under.?priced|(price|fee|tip).{0,40}(too.?low|below|less than|lower than|minimum)";
    Regex::new(pattern).expect("it is a valid pattern")
});

/// What the chain asks just now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prices {
    pub head: u64,
    pub base_fee: u128,
    /// The one that the provider suggests.
    pub tip: u128,
    /// Zero unless it was asked for.
    pub blob_fee: u128,
}

/// What is known of a waiting transaction's sender.
#[derive(Clone, Copy, Debug)]
pub struct SenderState {
    /// The next nonce that can be mined.
    pub count: u64,
    /// The lowest nonce from there on that is not being sent.
    pub gap: Option<u64>,
    pub balance: U256,
    /// Blocks have lately held its transactions, so the next in line has not had its turn for long.
    pub is_moving: bool,
}

impl Prices {
    /// Whether a block could hold a transaction with these fees.
    pub fn are_met_by(&self, fees: Fees) -> bool {
        fees.max_fee >= self.base_fee && fees.blob_fee.is_none_or(|fee| fee >= self.blob_fee)
    }

    /// What the block's builder would get for each unit of gas.
    fn tip_of(&self, fees: Fees) -> u128 {
        fees.tip.min(fees.max_fee.saturating_sub(self.base_fee))
    }
}

/// The most that the transaction can cost its sender at these fees.
pub fn cost(record: &Record, fees: Fees) -> U256 {
    let details = record.details.unwrap_or_default();
    let gas = if details.kind > LAST_STANDARD_TYPE { 0 } else { details.gas };
    details.value.saturating_add(U256::from(gas) * U256::from(fees.max_fee))
}

/// `None` if nothing is wrong with it but its place in line. `refusal` is a provider's, if no provider has it.
pub fn diagnose(
    record: &Record,
    siblings: &[Record],
    refusal: Option<&Refusal>,
    sender: &SenderState,
    prices: &Prices,
) -> Option<Diagnosis> {
    let (cause, explanation) = cause(record, refusal, sender, prices)?;
    let bids = siblings.iter().chain([record]).filter_map(Record::fees);
    Some(Diagnosis { cause, explanation, replace_with: replacement(bids, prices), head: prices.head })
}

fn cause(record: &Record, refusal: Option<&Refusal>, sender: &SenderState, prices: &Prices) -> Option<(Cause, String)> {
    let nonce = record.nonce().filter(|nonce| *nonce >= sender.count)?;
    let fees = record.fees()?;
    if let Some(gap) = sender.gap.filter(|gap| *gap < nonce) {
        return Some((Cause::NonceGap, format!("nonce {gap} must be mined first, and Backstop is not sending it")));
    }
    let (cost, balance) = (cost(record, fees), sender.balance);
    if balance < cost {
        return Some((Cause::InsufficientFunds, format!("it can cost {cost} wei, and its sender has {balance}")));
    }
    if fees.max_fee < prices.base_fee {
        let (cap, base_fee) = (gwei(fees.max_fee), gwei(prices.base_fee));
        return Some((Cause::Underpriced, format!("its fee cap is {cap}, and the base fee is {base_fee}")));
    }
    if let Some(cap) = fees.blob_fee.filter(|cap| *cap < prices.blob_fee) {
        let (cap, base_fee) = (gwei(cap), gwei(prices.blob_fee));
        return Some((Cause::Underpriced, format!("its blob fee cap is {cap}, and the blob base fee is {base_fee}")));
    }
    if nonce > sender.count || sender.is_moving {
        return None;
    }
    if let Some(Refusal { provider, error }) = refusal {
        let words = message_of(error);
        let cause = if TOO_CHEAP.is_match(&words) { Cause::Underpriced } else { Cause::Refused };
        return Some((cause, format!("no provider has it, and {provider} said: {}", shorten(&words, 300))));
    }
    if prices.tip_of(fees) < prices.tip {
        let (own, usual) = (gwei(prices.tip_of(fees)), gwei(prices.tip));
        return Some((Cause::Underpriced, format!("it tips {own}, and the provider suggests {usual}")));
    }
    Some((Cause::NotRelayed, "it pays enough, but has not reached a block builder".into()))
}

/// Outbids each of `bids` by what the strictest pools ask: an eighth, or for blobs as much again.
fn replacement(bids: impl Iterator<Item = Fees>, prices: &Prices) -> Fees {
    let highest = bids.fold(Fees::default(), |highest, bid| Fees {
        max_fee: highest.max_fee.max(bid.max_fee),
        tip: highest.tip.max(bid.tip),
        blob_fee: highest.blob_fee.max(bid.blob_fee),
    });
    let raise = |fee: u128| fee.saturating_add(if highest.blob_fee.is_some() { fee } else { fee.div_ceil(8) }.max(1));
    let tip = raise(highest.tip).max(prices.tip);
    Fees {
        max_fee: raise(highest.max_fee).max(prices.base_fee.saturating_mul(2).saturating_add(tip)),
        tip,
        blob_fee: highest.blob_fee.map(|fee| raise(fee).max(prices.blob_fee.saturating_mul(2))),
    }
}

fn message_of(error: &str) -> String {
    #[derive(serde::Deserialize)]
    struct Error {
        message: String,
    }

    serde_json::from_str::<Error>(error).map_or_else(|_| error.to_owned(), |error| error.message)
}

pub fn gwei(wei: u128) -> String {
    format!("{} gwei", wei as f64 / WEI_PER_GWEI)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::transactions::{Details, Origin};

    const PRICES: Prices = Prices { head: 1, base_fee: 100, tip: 10, blob_fee: 50 };
    const SENDER: SenderState = SenderState { count: 5, gap: Some(7), balance: U256::MAX, is_moving: false };

    fn record(nonce: u64, max_fee: u128, tip: u128) -> Record {
        let origin = Origin { from: Default::default(), nonce, max_fee, tip };
        Record { origin: Some(origin), details: Some(Details { gas: 10, ..Details::default() }), ..Record::default() }
    }

    fn cause_of(record: &Record, sender: SenderState, refusal: Option<&str>) -> Option<Cause> {
        let refusal = refusal.map(|error| Refusal { provider: "a".into(), error: error.into() });
        diagnose(record, &[], refusal.as_ref(), &sender, &PRICES).map(|diagnosis| diagnosis.cause)
    }

    #[test]
    fn each_cause_is_told_from_the_others() {
        let poor = SenderState { balance: U256::from(1_999), ..SENDER };
        assert_eq!(cause_of(&record(8, 1, 1), poor, None), Some(Cause::NonceGap));
        assert_eq!(cause_of(&record(5, 200, 10), poor, None), Some(Cause::InsufficientFunds));
        assert_eq!(cause_of(&record(6, 99, 10), SENDER, None), Some(Cause::Underpriced));
        assert_eq!(cause_of(&record(5, 109, 10), SENDER, None), Some(Cause::Underpriced));
        assert_eq!(cause_of(&record(5, 200, 10), SENDER, Some("transaction underpriced")), Some(Cause::Underpriced));
        assert_eq!(cause_of(&record(5, 200, 1), SENDER, Some("txpool is full")), Some(Cause::Refused));
        assert_eq!(cause_of(&record(5, 110, 10), SENDER, None), Some(Cause::NotRelayed));
    }

    #[test]
    fn a_refusal_of_a_low_price_is_known_in_any_wording_and_one_of_a_high_price_is_not() {
        let cause = |words| cause_of(&record(5, 200, 10), SENDER, Some(words));
        for low in ["FeeTooLowToCompete", "fee too low", "GAS_PRICE_TOO_LOW", "gas tip cap 1, minimum needed 25"] {
            assert_eq!(cause(low), Some(Cause::Underpriced), "{low}");
        }
        for other in ["tx fee (2 ether) exceeds the configured cap", "gas price too high", "intrinsic gas too low"] {
            assert_eq!(cause(other), Some(Cause::Refused), "{other}");
        }
    }

    #[test]
    fn what_is_mined_or_only_waits_its_turn_is_not_stuck() {
        assert_eq!(cause_of(&record(4, 1, 1), SENDER, None), None);
        assert_eq!(cause_of(&record(6, 200, 1), SENDER, None), None);
        assert_eq!(cause_of(&record(5, 200, 1), SenderState { is_moving: true, ..SENDER }, None), None);
    }

    #[test]
    fn a_replacement_outbids_every_sibling_and_survives_a_doubled_base_fee() {
        let fees = |max_fee, tip, blob_fee| Fees { max_fee, tip, blob_fee };
        let outbid = |bids: &[Fees]| replacement(bids.iter().copied(), &PRICES);
        assert_eq!(outbid(&[fees(50, 0, None)]), fees(210, 10, None));
        assert_eq!(outbid(&[fees(801, 8, None), fees(400, 80, None)]), fees(902, 90, None));
        assert_eq!(outbid(&[fees(300, 20, Some(7))]), fees(600, 40, Some(100)));
    }
}
