//! All that is kept for one chain, and what it rests on.
//!
//! A purge replaces the shelf whole, so that an answer that was on its way lands in the old one.

use std::{sync::Arc, time::Duration};

use alloy::primitives::{B256, keccak256};
use serde::{Deserialize, Serialize};

use super::{
    Claim, Disk,
    checkpoint::Checkpoint,
    intervals::Intervals,
    keeper::{Keeper, Kept},
};
use crate::{chain::BlockLink, config, jsonrpc::Json, spending::Payer};

/// The parts of `cache_size` that all claims take, and the log intervals, and that one result may.
const CLAIMS_PART: u64 = 4;
const INTERVALS_PART: u64 = 16;
const LARGEST_PART: u64 = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub result: Json,
    /// The providers that gave it, from the one whose bytes these are.
    pub witnesses: Arc<[Arc<str>]>,
    /// Set if a key with these providers had no other to ask, though the chain has. To other callers it is only a claim.
    pub only_for: Option<Arc<[String]>>,
}

impl Entry {
    /// What it is to a caller that it has too little evidence for.
    pub fn as_claim_for(&self, payer: &Payer) -> Option<Claim> {
        let is_for_other_providers =
            self.only_for.as_deref().is_some_and(|names| payer.providers().is_none_or(|own| own != names));
        if !is_for_other_providers {
            return None;
        }
        let provider = self.witnesses.first()?;
        Some(Claim::new(provider.clone(), self.result.clone(), 0, Duration::ZERO))
    }
}

impl Kept for Entry {
    const KIND: &str = "entry";

    fn bytes(&self) -> usize {
        self.result.as_bytes().len()
    }
}

/// The settings that it was filled under.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Basis {
    checks: bool,
    complete_logs: bool,
    /// A hash of each one's name and URL.
    providers: Vec<B256>,
}

impl Basis {
    pub fn of(config: &config::Chain) -> Self {
        let digest = |provider: &config::Provider| keccak256(format!("{} {}", provider.name, provider.url.expose()));
        Self {
            checks: config.checks,
            complete_logs: config.complete_logs,
            providers: config.providers.iter().map(digest).collect(),
        }
    }

    /// Whether the same is checked, and every provider whose word may be held is still there.
    pub fn holds_under(&self, new: &Self) -> bool {
        (self.checks, self.complete_logs) == (new.checks, new.complete_logs)
            && self.providers.iter().all(|provider| new.providers.contains(provider))
    }
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    generation: u128,
    basis: Basis,
    checkpoint: BlockLink,
}

#[derive(Clone)]
pub struct Shelf {
    /// Drawn anew at each purge. It is part of every key on disk.
    pub generation: u128,
    pub size: u64,
    /// The most bytes of one result.
    pub largest: u64,
    pub basis: Basis,
    pub checkpoint: Option<Checkpoint>,
    pub entries: Keeper<Entry>,
    pub claims: Keeper<Claim>,
    pub intervals: Keeper<Intervals>,
}

impl Shelf {
    pub fn empty(config: &config::Chain, disk: Option<&Arc<Disk>>) -> Self {
        Self::of_generation(fastrand::u128(..), config, disk)
    }

    /// What an earlier run left, if that still holds. None of it is served until its checkpoint has been renewed.
    pub fn restored(config: &config::Chain, disk: &Arc<Disk>) -> Option<Self> {
        let manifest: Manifest = serde_json::from_slice(&disk.manifest(&config.name)?).ok()?;
        let shelf = Self::of_generation(manifest.generation, config, Some(disk));
        let checkpoint = Some(Checkpoint::unchecked(manifest.checkpoint));
        manifest.basis.holds_under(&shelf.basis).then_some(Self { checkpoint, ..shelf })
    }

    fn of_generation(generation: u128, config: &config::Chain, disk: Option<&Arc<Disk>>) -> Self {
        let size = config.cache_size.0;
        let disk = if size > 0 { disk.map(|disk| (disk.clone(), generation)) } else { None };
        let on_disk = disk.as_ref().map_or(0, |(disk, _)| disk.largest_value.min(size / CLAIMS_PART));
        Self {
            generation,
            size,
            largest: on_disk.max(size / LARGEST_PART),
            basis: Basis::of(config),
            checkpoint: None,
            entries: Keeper::new(size - size / CLAIMS_PART - size / INTERVALS_PART, disk.clone()),
            claims: Keeper::new(size / CLAIMS_PART, disk.clone()),
            intervals: Keeper::new(size / INTERVALS_PART, disk),
        }
    }

    /// `None` while it has no checkpoint.
    pub fn manifest(&self) -> Option<Vec<u8>> {
        let manifest =
            Manifest { generation: self.generation, basis: self.basis.clone(), checkpoint: self.checkpoint?.block };
        serde_json::to_vec(&manifest).ok()
    }
}
