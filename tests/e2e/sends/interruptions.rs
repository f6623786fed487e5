//! Time in which a transaction could not be resent does not count toward its `dead_letter_after`.

use std::time::Duration;

use tokio::time::sleep;

use super::*;
use crate::support::{Anvil, Launch, WallClock, chain_of};

const DEAD_LETTER_AFTER: Duration = Duration::from_secs(5);

async fn short_of_time() -> Stack {
    mining(&format!("{EAGER}, dead_letter_after = '{}s'", DEAD_LETTER_AFTER.as_secs())).await
}

/// Its `dead_letter_after` is the default, an hour.
async fn on_clock(clock: &WallClock) -> Stack {
    let anvil = Anvil::start().await;
    let (primary, standby) = (Provider::start("primary", &anvil), Provider::start("standby", &anvil));
    let gateway = clock.govern(Launch::config(&chain_of(&settings(EAGER), [&primary, &standby]))).serve().await;
    Stack { gateway, primary, standby, anvil }
}

/// A payment that no provider relays until it recovers, and that has had its first resend.
async fn lost_payment(stack: &Stack) -> Signed {
    let payment = Account::dev(0).transfer(0);
    poison(stack);
    send(&stack.gateway, &payment).await;
    wait_for_resends(&stack.gateway, &payment, 1).await;
    payment
}

/// Waits for `more` rounds of resends, through which it must stay pending.
async fn wait_for_resends(gateway: &Gateway, payment: &Signed, more: u64) {
    let wanted = gateway.record(payment).await["resends"].as_u64().unwrap() + more;
    eventually("it is resent", async || {
        let record = gateway.record(payment).await;
        assert_eq!(record["status"], "pending", "{record}");
        record["resends"].as_u64() >= Some(wanted)
    })
    .await;
}

async fn assert_mined_without_an_operator(stack: &Stack, payment: &Signed) {
    stack.primary.recover();
    stack.standby.recover();
    eventually("it is confirmed", async || {
        stack.anvil.mine(1).await;
        let record = stack.gateway.record(payment).await;
        assert!(!history(&record, "status").contains(&"dead_letter"), "{record}");
        record["status"] == "confirmed"
    })
    .await;
}

#[tokio::test]
async fn an_outage_of_every_provider_that_outlasts_its_time_is_followed_by_a_resend() {
    let stack = short_of_time().await;
    let payment = lost_payment(&stack).await;
    stack.primary.refuse().await;
    stack.standby.refuse().await;
    // The length of the outage is under test.
    sleep(DEAD_LETTER_AFTER + Duration::from_secs(1)).await;
    assert_mined_without_an_operator(&stack, &payment).await;
}

#[tokio::test]
async fn downtime_of_the_gateway_that_outlasts_its_time_is_followed_by_a_resend() {
    let stack = short_of_time().await;
    let payment = lost_payment(&stack).await;
    stack.gateway.kill().await;
    // The length of the downtime is under test.
    sleep(DEAD_LETTER_AFTER).await;
    stack.primary.recover();
    stack.gateway.restart().await;
    assert_mined_without_an_operator(&stack, &payment).await;
}

async fn assert_all_goes_on(stack: &Stack, payment: &Signed) {
    // One round may have been under way at the jump.
    wait_for_resends(&stack.gateway, payment, 2).await;
    assert_mined_without_an_operator(stack, payment).await;

    let later = Account::dev(0).transfer(1);
    send(&stack.gateway, &later).await;
    mine_until(stack, &later, "confirmed").await;
}

#[tokio::test]
async fn a_wall_clock_that_jumps_two_hours_ahead_makes_no_dead_letter() {
    let clock = WallClock::start();
    let stack = on_clock(&clock).await;
    let payment = lost_payment(&stack).await;
    clock.jump_ahead(&stack.gateway, 2).await;
    assert_all_goes_on(&stack, &payment).await;
}

#[tokio::test]
async fn a_wall_clock_that_jumps_two_hours_back_stops_no_resend() {
    let clock = WallClock::start();
    let stack = on_clock(&clock).await;
    let payment = lost_payment(&stack).await;
    clock.jump_back(2);
    assert_all_goes_on(&stack, &payment).await;
}
