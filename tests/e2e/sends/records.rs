//! What a record says of its payment, how it is found, and who may have its bytes.

use serde_json::{Value, json};

use super::{PATIENT, send_keyed, settings};
use crate::support::{Account, Anvil, Gateway, chain_toml, eventually, provider_toml};

const WORKER_KEY: &str = "worker-key-0123456789";
const ADMIN: (&str, &str) = ("authorization", "Bearer admin-token-0123456789");
const READER: (&str, &str) = ("authorization", "Bearer read-token-0123456789");

async fn guarded() -> (Gateway, Anvil) {
    let access = format!(
        "[access]\nadmin_token = 'admin-token-0123456789'\nadmin_read_token = 'read-token-0123456789'\nrequire_key = false\n\
         keys = [{{ name = 'worker', key = '{WORKER_KEY}' }}]\n"
    );
    let anvil = Anvil::start().await;
    anvil.set_automine(false).await;
    let chain = chain_toml(&settings(PATIENT), &[provider_toml("node", anvil.url(), "")]);
    let gateway = Gateway::start(&(access + &chain)).await;
    gateway.wait_for_head(0).await;
    (gateway, anvil)
}

#[tokio::test]
async fn a_record_has_its_recipient_value_fees_and_key_and_is_found_by_key_client_and_nonce() {
    let (gateway, _anvil) = &guarded().await;
    let (worker, other) = (Account::dev(0).transfer(17), Account::dev(1).transfer(0));
    send_keyed(&gateway.at(&format!("/{WORKER_KEY}")), "invoice 1/a", &worker).await.result();
    send_keyed(gateway, "invoice 1/a", &other).await.result();
    let found = async |filter: &str| -> Vec<Value> {
        let page = gateway.admin.get_with(&[READER], &format!("/transactions?{filter}")).await.json();
        page["transactions"].as_array().unwrap().clone()
    };

    assert_eq!(found("idempotency_key=invoice+1/a").await.len(), 2);
    for filter in
        ["idempotency_key=invoice%201%2Fa&client=worker", "client=worker", "nonce=17", "nonce=0x11&status=pending"]
    {
        let [record] = &found(filter).await[..] else { panic!("not one record for {filter}") };
        let fields =
            ["hash", "to", "value", "gas", "max_fee_per_gas", "max_priority_fee_per_gas", "client", "idempotency_key"];
        assert_eq!(
            json!(fields.map(|field| &record[field])),
            json!([
                worker.hash,
                Account::RECIPIENT,
                "0x1",
                "0x5208",
                "0x2540be400",
                "0x3b9aca00",
                "worker",
                "invoice 1/a"
            ])
        );
    }
    for filter in ["idempotency_key=invoice", "client=nobody", "nonce=17&status=confirmed"] {
        assert_eq!(found(filter).await.len(), 0, "{filter}");
    }
}

#[tokio::test]
async fn only_the_admin_token_gets_the_signed_bytes_and_only_until_the_end() {
    let (gateway, anvil) = &guarded().await;
    let payment = Account::dev(0).transfer(0);
    let path = format!("/transactions/{}/raw", payment.hash);
    gateway.send(&payment).await.result();

    assert_eq!(gateway.admin.get_with(&[ADMIN], &path).await.json()["raw"], json!(payment.raw));
    assert_eq!(gateway.admin.get_with(&[READER], &path).await.status, 403);

    anvil.mine(2).await;
    eventually("its bytes are gone", async || gateway.admin.get_with(&[ADMIN], &path).await.status == 410).await;
}
