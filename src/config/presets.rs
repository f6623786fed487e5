//! Well-known chains, and where each vendor serves them.
//!
//! The vendors' names for the chains are those in eRPC's vendor tables, Alchemy's aa-sdk, Infura's documentation and
//! dRPC's public chain list. A chain's second name is that of the `alloy-chains` crate.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Vendor {
    Alchemy,
    Infura,
    Drpc,
    Ankr,
}

/// A chain's id, its names, and what each vendor calls it, if it serves it.
#[rustfmt::skip]
const CHAINS: &[(u64, &str, [&str; 4])] = &[
    (1, "ethereum mainnet", ["eth-mainnet", "mainnet", "ethereum", "eth"]),
    (10, "optimism", ["opt-mainnet", "optimism-mainnet", "optimism", "optimism"]),
    (56, "bsc", ["bnb-mainnet", "bsc-mainnet", "bsc", "bsc"]),
    (100, "gnosis xdai", ["gnosis-mainnet", "", "gnosis", "gnosis"]),
    (130, "unichain", ["unichain-mainnet", "unichain-mainnet", "unichain", ""]),
    (137, "polygon", ["polygon-mainnet", "polygon-mainnet", "polygon", "polygon"]),
    (143, "monad", ["monad-mainnet", "monad-mainnet", "monad-mainnet", ""]),
    (146, "sonic", ["sonic-mainnet", "", "sonic", ""]),
    (204, "opbnb opbnb-mainnet", ["opbnb-mainnet", "opbnb-mainnet", "opbnb", ""]),
    (324, "zksync", ["zksync-mainnet", "zksync-mainnet", "zksync", "zksync_era"]),
    (480, "worldchain world", ["worldchain-mainnet", "", "worldchain", ""]),
    (999, "hyperevm hyperliquid", ["hyperliquid-mainnet", "hyperevm-mainnet", "hyperliquid", ""]),
    (1_088, "metis", ["metis-mainnet", "", "metis", "metis"]),
    (1_329, "sei", ["sei-mainnet", "sei-mainnet", "sei", "sei_evm"]),
    (1_868, "soneium", ["soneium-mainnet", "", "soneium", ""]),
    (2_020, "ronin", ["ronin-mainnet", "", "ronin", ""]),
    (2_741, "abstract", ["abstract-mainnet", "", "abstract", ""]),
    (4_217, "tempo", ["tempo-mainnet", "", "tempo-mainnet", ""]),
    (4_326, "megaeth", ["megaeth-mainnet", "", "megaeth", ""]),
    (5_000, "mantle", ["mantle-mainnet", "mantle-mainnet", "mantle", "mantle"]),
    (8_453, "base", ["base-mainnet", "base-mainnet", "base", "base"]),
    (9_745, "plasma", ["plasma-mainnet", "", "plasma", ""]),
    (34_443, "mode", ["mode-mainnet", "", "mode", ""]),
    (42_161, "arbitrum", ["arb-mainnet", "arbitrum-mainnet", "arbitrum", "arbitrum"]),
    (42_220, "celo", ["celo-mainnet", "celo-mainnet", "celo", "celo"]),
    (43_114, "avalanche", ["avax-mainnet", "avalanche-mainnet", "avalanche", "avalanche"]),
    (57_073, "ink", ["ink-mainnet", "", "ink", ""]),
    (59_144, "linea", ["linea-mainnet", "linea-mainnet", "linea", "linea"]),
    (80_094, "berachain", ["berachain-mainnet", "", "berachain", ""]),
    (81_457, "blast", ["blast-mainnet", "blast-mainnet", "blast", "blast"]),
    (534_352, "scroll", ["scroll-mainnet", "scroll-mainnet", "scroll", "scroll"]),
    (7_777_777, "zora", ["zora-mainnet", "", "zora", ""]),
    (11_155_111, "sepolia", ["eth-sepolia", "sepolia", "sepolia", ""]),
    (560_048, "hoodi", ["eth-hoodi", "hoodi", "hoodi", ""]),
    (84_532, "base-sepolia", ["base-sepolia", "base-sepolia", "base-sepolia", ""]),
    (11_155_420, "optimism-sepolia", ["opt-sepolia", "optimism-sepolia", "optimism-sepolia", ""]),
    (421_614, "arbitrum-sepolia", ["arb-sepolia", "arbitrum-sepolia", "arbitrum-sepolia", ""]),
    (80_002, "polygon-amoy amoy", ["polygon-amoy", "polygon-amoy", "polygon-amoy", ""]),
    (97, "bsc-testnet", ["bnb-testnet", "bsc-testnet", "bsc-testnet", ""]),
    (43_113, "avalanche-fuji fuji", ["avax-fuji", "avalanche-fuji", "avalanche-fuji", ""]),
    (59_141, "linea-sepolia", ["linea-sepolia", "linea-sepolia", "linea-sepolia", ""]),
    (1_301, "unichain-sepolia", ["unichain-sepolia", "unichain-sepolia", "unichain-sepolia", ""]),
    (300, "zksync-sepolia zksync-testnet", ["zksync-sepolia", "zksync-sepolia", "zksync-sepolia", ""]),
    (10_143, "monad-testnet", ["monad-testnet", "monad-testnet", "monad-testnet", ""]),
];

impl Vendor {
    const ALL: [Self; 4] = [Self::Alchemy, Self::Infura, Self::Drpc, Self::Ankr];

    pub(super) fn name(self) -> &'static str {
        ["alchemy", "infura", "drpc", "ankr"][self as usize]
    }

    /// The vendor and the key in a URL such as `alchemy://KEY`.
    pub(super) fn of_url(url: &str) -> Option<(Self, &str)> {
        let (scheme, key) = url.split_once("://")?;
        let vendor = Self::ALL.into_iter().find(|vendor| vendor.name().eq_ignore_ascii_case(scheme))?;
        Some((vendor, key.trim_end_matches('/')))
    }

    /// `None` if it is not known to serve the chain.
    pub(super) fn url(self, chain_id: u64, key: &str) -> Option<String> {
        let name = CHAINS.iter().find(|chain| chain.0 == chain_id)?.2[self as usize];
        (!name.is_empty()).then(|| match self {
            Self::Alchemy => format!("https://{name}.g.alchemy.com/v2/{key}"),
            Self::Infura => format!("https://{name}.infura.io/v3/{key}"),
            Self::Drpc => format!("https://lb.drpc.org/ogrpc?network={name}&dkey={key}"),
            Self::Ankr => format!("https://rpc.ankr.com/{name}/{key}"),
        })
    }

    pub(super) fn serving(chain_id: u64) -> impl Iterator<Item = &'static str> {
        Self::ALL.into_iter().filter(move |vendor| vendor.url(chain_id, "").is_some()).map(Self::name)
    }
}

fn names() -> impl Iterator<Item = (&'static str, u64)> {
    CHAINS.iter().flat_map(|(id, names, _)| names.split(' ').map(|name| (name, *id)))
}

pub(super) fn chain_id(name: &str) -> Option<u64> {
    names().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, id)| id)
}

/// The well-known name that this one may be a slip for.
pub(super) fn nearest_name(name: &str) -> Option<&'static str> {
    super::load::nearest(name, names().map(|(known, _)| known))
}
