//! Weights, and request headers that are passed on.

use super::*;

async fn weighted() -> (Anvil, Gateway, [Provider; 3]) {
    let anvil = Anvil::start().await;
    let [a, b, c] = ["a", "b", "c"].map(|name| Provider::start(name, &anvil));
    let config = chain_toml(NO_HEDGING, &[a.toml("weight = 3"), b.toml("weight = 1"), c.toml("")]);
    (anvil, started(Launch::config(&config)).await, [a, b, c])
}

#[tokio::test]
async fn neighbours_share_their_place_by_weight_and_stand_in_for_each_other() {
    let (_anvil, gateway, [a, b, c]) = weighted().await;
    read_many(&gateway, 8, 50).await;
    // A fair draw falls outside this less than once in 10^11 runs.
    assert!((40..=165).contains(&b.count(READ)) && a.count(READ) + b.count(READ) == 400, "{}", b.count(READ));

    a.refuse().await;

    assert_eq!((read_many(&gateway, 1, 20).await, c.count(READ)), (vec!["b".to_owned(); 20], 0));
}

#[tokio::test]
async fn a_provider_with_a_weight_serves_no_older_chain_and_hides_no_write() {
    let (anvil, gateway, [_a, b, _c]) = weighted().await;
    b.freeze(0);
    let paid = Account::dev(0).transfer(0);
    gateway.send(&paid).await.result();
    gateway.receipt(&paid).await;
    anvil.set_automine(false).await;
    gateway.send(&Account::dev(0).transfer(1)).await.result();

    for _ in 0..30 {
        assert_eq!((gateway.paid().await, gateway.nonce(Account::dev(0).address(), "pending").await), (1, 2));
    }
}

#[tokio::test]
async fn a_chosen_header_reaches_only_its_provider_and_its_answer_only_its_caller() {
    let settings = "forward_headers = ['X-Tenant', 'x-token']\nheaders = { x-token = 'configured' }";
    let Stack { gateway, primary, standby, .. } =
        &Stack::with_primary(&format!("{RARE_POLLS}\nmax_age = '1m'"), settings).await;
    let (echo, given) = (Echo::next(), [("x-tenant", "blue"), ("x-token", "callers"), ("x-other", "1")]);
    let seen = |provider: &Provider, method| {
        let call = provider.calls(method).pop().unwrap();
        given.map(|(name, _)| call.http.headers.get(name).map_or(String::new(), |value| value.to_str().unwrap().into()))
    };

    gateway.ask_with(&given, READ, echo.params()).await.result();
    assert_eq!(seen(primary, READ), ["blue", "configured", ""]);
    gateway.call(READ, echo.params()).await;
    assert_eq!(seen(primary, READ), ["", "configured", ""]);
    gateway.ask_with(&given, SEND, json!([Account::dev(0).transfer(0).raw])).await.result();
    assert_eq!(seen(primary, SEND)[0], "blue");
    Socket::try_open(gateway, &[("x-tenant", "green")]).await.unwrap().read().await;
    assert_eq!(seen(primary, READ)[0], "green");

    primary.refuse().await;
    gateway.ask_with(&given, READ, echo.params()).await.result();
    assert_eq!(seen(standby, READ), ["", "", ""]);
}

#[tokio::test]
async fn a_header_that_holds_callers_keys_is_never_passed_on() {
    let provider = provider_toml("a", "http://127.0.0.1:1", "forward_headers = ['Authorization']");

    let refusal = Launch::config(&(client_toml("k", "") + &chain_toml("", &[provider]))).refusal().await;

    assert!(refusal.contains("would give callers' keys to the provider"), "{refusal}");
}
