//! A payments worker pays each invoice exactly once, on anvil.

use parking_lot::Mutex;

use super::settings;
use crate::support::{Anvil, Fault, Gateway, Provider, Rule, SEND, chain_of, payments};

fn fail_half_of_all_sends(provider: &Provider, seed: u64) {
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    provider.inject(Rule::hook(move |call| match (call.method == SEND).then(|| random.lock().u8(..4))? {
        0 => Some(Fault::DropBeforeDelivery),
        1 => Some(Fault::DropAfterDelivery),
        _ => None,
    }));
}

#[tokio::test]
async fn a_thousand_payments_arrive_exactly_once_through_failing_sends_and_ten_kills() {
    let anvil = Anvil::start_with(&["--block-time", "0.5"]).await;
    let providers = [Provider::start("primary", &anvil), Provider::start("standby", &anvil)];
    providers.iter().zip(1..).for_each(|(provider, seed)| fail_half_of_all_sends(provider, seed));
    let settings = settings(r#"confirmations = 2, resend_after = "1s", max_resends = 100"#);
    let gateway = Gateway::start(&chain_of(&settings, &providers)).await;

    payments::pay_all_through_kills(&gateway).await;
    payments::assert_all_paid_once(&anvil, &gateway).await;
}
