//! The ethereum/execution-apis fixtures, replayed by a provider, come back byte for byte.

use std::{collections::HashMap, env, fs, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, value::RawValue};

use crate::support::{Anvil, Call, Fault, Gateway, Provider, Rule, chain_toml};

#[derive(Clone)]
struct Exchange {
    file: PathBuf,
    request: String,
    call: Value,
    payload: String,
}

impl Exchange {
    fn answers(&self, call: &Call) -> bool {
        let params = |params: &Value| params.as_array().cloned().unwrap_or_default();
        self.call["method"] == call.method && params(&self.call["params"]) == params(&call.params)
    }
}

/// A reply's `"result":…` or `"error":…`, exactly as written.
fn payload(reply: &str) -> String {
    let members: HashMap<&str, &RawValue> = serde_json::from_str(reply).unwrap();
    let name = if members.contains_key("error") { "error" } else { "result" };
    format!(r#""{name}":{}"#, members[name])
}

fn exchanges() -> Vec<Exchange> {
    let root = env::var("EXECUTION_APIS_DIR").expect("EXECUTION_APIS_DIR names the fixtures' folder");
    let entries = |dir: PathBuf| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries(root.into()).filter(|path| path.is_dir()).flat_map(entries).collect();
    files.sort();
    let mut exchanges = Vec::new();
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let lines = |prefix| text.lines().filter_map(move |line| line.strip_prefix(prefix));
        exchanges.extend(lines(">> ").zip(lines("<< ")).map(|(request, reply)| Exchange {
            file: file.clone(),
            request: request.into(),
            call: serde_json::from_str(request).unwrap(),
            payload: payload(reply),
        }));
    }
    exchanges
}

#[tokio::test]
#[ignore = "needs EXECUTION_APIS_DIR"]
async fn the_execution_apis_fixtures_come_back_unchanged() {
    let exchanges = exchanges();
    assert!(exchanges.iter().any(|exchange| exchange.file.ends_with("eth_sendRawTransaction/send-blob-tx.io")));
    let anvil = Anvil::start().await;
    let provider = Provider::start("replay", &anvil);
    // Some requests appear twice with different replies, so the one being checked is looked up first.
    let (current, all) = (Arc::new(Mutex::new(0)), exchanges.clone());
    let first = Arc::clone(&current);
    provider.inject(Rule::hook(move |call| {
        let recorded = all[*first.lock()..].iter().chain(&all).find(|exchange| exchange.answers(call));
        let payload = recorded.map_or(r#""result":null"#, |exchange| &exchange.payload);
        Some(Fault::Text(format!(r#"{{"jsonrpc":"2.0","id":$ID,{payload}}}"#)))
    }));
    let settings = "allow_methods = ['testing_buildBlockV1']";
    let gateway = Gateway::start(&chain_toml(settings, &[provider.toml("")])).await;

    let mut changed = Vec::new();
    for (index, exchange) in exchanges.iter().enumerate() {
        *current.lock() = index;
        let response = gateway.post(&[], exchange.request.clone()).await;
        if response.status != 200
            || payload(&response.text) != exchange.payload
            || response.json()["id"] != exchange.call["id"]
        {
            changed.push(format!("{}: {:.300}", exchange.file.display(), response.text));
        }
    }

    assert!(changed.is_empty(), "{} of {} changed:\n{}", changed.len(), exchanges.len(), changed.join("\n"));
    let health = gateway.provider("replay").await;
    assert_eq!(health["state"], "healthy", "{health}");
}
