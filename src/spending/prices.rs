//! What each vendor charges for a method.
//!
//! The figures are from Alchemy's table of compute unit costs, Infura's table of credit costs, and the price pages of
//! dRPC and Ankr.

use crate::{
    config::{self, Vendor},
    jsonrpc::Method,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    /// What counts toward a budget.
    pub units: u64,
    /// What counts toward a rate limit.
    pub throughput: u64,
}

impl Price {
    /// By the method's row.
    pub fn list(provider: &config::Provider) -> Vec<Self> {
        let price = |label| match provider.units.get(label) {
            Some(units) => Self { units: (*units).into(), throughput: (*units).into() },
            None => Self::at(provider.prices, label),
        };
        Method::labels().map(price).collect()
    }

    fn at(vendor: Option<Vendor>, method: &str) -> Self {
        let units = match (vendor, method) {
            (Some(Vendor::Alchemy), "eth_sendPrivateTransaction") => 250,
            (None | Some(Vendor::Alchemy), _) => Method::named(method).units().into(),
            (Some(Vendor::Infura), _) => infura_credits(method),
            (Some(Vendor::Drpc), "eth_chainId") => 0,
            (Some(Vendor::Drpc), _) => 20,
            (Some(Vendor::Ankr), _) => 200,
        };
        let throughput = if vendor == Some(Vendor::Alchemy) { alchemy_throughput(method) } else { None };
        Self { units, throughput: throughput.unwrap_or(units) }
    }
}

/// Where it differs from what is billed.
fn alchemy_throughput(method: &str) -> Option<u64> {
    match method {
        "eth_sendUserOperation" => Some(100),
        "eth_sendRawTransaction" | "eth_sendRawTransactionSync" => Some(250),
        "eth_getBlockReceipts" => Some(500),
        _ if method.starts_with("debug_trace") => Some(1_000),
        _ if method.starts_with("trace_replay") => Some(3_000),
        _ => None,
    }
}

fn infura_credits(method: &str) -> u64 {
    match method {
        "eth_chainId" | "net_version" | "net_listening" | "eth_syncing" => 5,
        "eth_getProof" => 150,
        _ if method.contains("Uncle") || method.contains("TransactionCountBy") || method.ends_with("AndIndex") => 150,
        "eth_getLogs" => 255,
        "eth_estimateGas" | "eth_blobBaseFee" | "eth_simulateV1" => 300,
        _ if method.starts_with("trace_") => 300,
        "eth_getBlockReceipts" => 1_000,
        _ if method.starts_with("debug_") => 1_000,
        "eth_sendUserOperation" => 4_950,
        _ => 80,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_alchemy_throttles_by_other_units_than_it_bills() {
        let vendors = [None, Some(Vendor::Alchemy), Some(Vendor::Infura), Some(Vendor::Ankr)];
        let prices = vendors.map(|vendor| Price::at(vendor, "eth_getBlockReceipts"));

        assert_eq!(
            prices.map(|price| (price.units, price.throughput)),
            [(20, 20), (20, 500), (1_000, 1_000), (200, 200)]
        );
    }
}
