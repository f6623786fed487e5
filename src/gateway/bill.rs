//! What providers have been asked for since this process started, by account, chain, client and method.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;

use super::{BudgetReport, Gateway};
use crate::spending::{Spent, Tally};

/// The client names for the gateway's own calls and for callers without a key. No key's name has brackets.
const GATEWAY: &str = "(gateway)";
const KEYLESS: &str = "(no key)";

#[derive(Serialize)]
pub struct Bill {
    pub total: Spent,
    /// This list and the next three are sorted by units spent, highest first.
    pub accounts: Vec<Line>,
    pub chains: Vec<Line>,
    pub clients: Vec<Line>,
    pub methods: Vec<Line>,
    pub budgets: Vec<BudgetReport>,
}

#[derive(Serialize)]
pub struct Line {
    pub name: Arc<str>,
    #[serde(flatten)]
    pub spent: Spent,
}

pub(super) struct Item {
    pub chain: Arc<str>,
    pub client: Arc<str>,
    pub method: &'static str,
    pub spent: Spent,
}

impl Gateway {
    pub fn bill(&self) -> Bill {
        let items = self.bill_items();
        let by = |name: fn(&Item) -> Arc<str>| lines(items.iter().map(|item| (name(item), item.spent)));
        let mut total = Spent::default();
        items.iter().for_each(|item| total += item.spent);
        Bill {
            total,
            accounts: self.bill_of_accounts(),
            chains: by(|item| item.chain.clone()),
            clients: by(|item| item.client.clone()),
            methods: by(|item| item.method.into()),
            budgets: self.budgets(),
        }
    }

    pub(super) fn bill_of_accounts(&self) -> Vec<Line> {
        let accounts = self.accounts.all();
        lines(
            accounts
                .iter()
                .flat_map(|(name, account)| account.tally.by_method().map(|(_, spent)| (name.clone(), spent))),
        )
    }

    pub(super) fn bill_items(&self) -> Vec<Item> {
        let mut items = Vec::new();
        for endpoint in self.endpoints.load().iter() {
            let mut add = |client: Arc<str>, tally: &Tally| {
                let chain = endpoint.chain.name();
                items.extend(tally.by_method().map(|(method, spent)| Item {
                    chain: chain.clone(),
                    client: client.clone(),
                    method,
                    spent,
                }));
            };
            let tabs = endpoint.tabs.load();
            add(GATEWAY.into(), endpoint.chain.own_tally());
            add(KEYLESS.into(), &tabs.keyless.tally);
            tabs.by_key.iter().for_each(|(name, tab)| add(name.clone(), &tab.tally));
        }
        items
    }
}

fn lines(items: impl Iterator<Item = (Arc<str>, Spent)>) -> Vec<Line> {
    let mut sums = BTreeMap::<_, Spent>::new();
    items.for_each(|(name, spent)| *sums.entry(name).or_default() += spent);
    let mut lines: Vec<_> = sums.into_iter().map(|(name, spent)| Line { name, spent }).collect();
    lines.sort_by_key(|line| std::cmp::Reverse(line.spent.units));
    lines
}
