//! A provider with no transaction index answers null for what is mined, so another is asked.

use serde_json::json;

use super::*;

/// The wait for a receipt that no provider gives is short, so that giving up on it would show.
async fn with_unindexed_primary() -> Stack {
    let stack = mining(&format!("{PATIENT}, dead_letter_after = '2s'")).await;
    stack.primary.drop_index();
    stack
}

#[tokio::test]
async fn a_mined_transaction_and_its_receipt_come_from_a_provider_that_has_them() {
    let stack = with_unindexed_primary().await;
    let Stack { anvil, gateway, .. } = &stack;
    let payment = Account::dev(0).transfer(0);
    send(gateway, &payment).await;
    for status in ["included", "confirmed"] {
        gateway.wait_for_status(&payment, status).await;
        for method in [RECEIPT, LOOKUP] {
            let (served, mined) =
                tokio::join!(gateway.call(method, json!([payment.hash])), anvil.call(method, json!([payment.hash])));
            assert_eq!(served, mined, "{method} while it is {status}");
        }
        anvil.mine(1).await;
    }
}

#[tokio::test]
async fn a_revert_is_learned_from_a_provider_that_has_the_receipt() {
    let stack = with_unindexed_primary().await;
    let call = reverting_call(&stack, &Account::dev(0), 0).await;
    send(&stack.gateway, &call).await;
    assert_eq!(mine_until(&stack, &call, "confirmed").await["reverted"], true);
}
