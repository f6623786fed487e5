//! Values of one kind, by the call that they are about: in memory, and on disk if there is a folder for that.

use std::sync::Arc;

use moka::policy::EvictionPolicy;
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::Disk;
use crate::jsonrpc::{Call, Json};

/// The bookkeeping of one value, roughly.
const OVERHEAD: usize = 320;

pub type ByCall<T> = moka::sync::Cache<Call, T, foldhash::fast::RandomState>;

pub trait Kept: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Tells its values from those of other kinds on disk.
    const KIND: &str;

    fn bytes(&self) -> usize;
}

#[derive(Clone)]
pub struct Keeper<T> {
    pub memory: ByCall<T>,
    /// The disk, and the shelf's generation, which is part of every key there.
    pub disk: Option<(Arc<Disk>, u128)>,
}

pub fn weight(call: &Call, bytes: usize) -> usize {
    OVERHEAD + call.size() + bytes
}

/// A copy that does not keep the rest of its request in memory.
pub fn detached(call: &Call) -> Call {
    Call { method: call.method.clone(), params: call.params.as_ref().map(Json::detached) }
}

impl<T: Kept> Keeper<T> {
    pub fn new(size: u64, disk: Option<(Arc<Disk>, u128)>) -> Self {
        let weigher = |call: &Call, kept: &T| u32::try_from(weight(call, kept.bytes())).unwrap_or(u32::MAX);
        // What comes back from the disk must be let in, however seldom it is asked for.
        let policy = if disk.is_some() { EvictionPolicy::lru() } else { EvictionPolicy::tiny_lfu() };
        let memory = moka::sync::Cache::builder().max_capacity(size).weigher(weigher).eviction_policy(policy);
        Self { memory: memory.build_with_hasher(Default::default()), disk }
    }

    /// From memory, or else from the disk into memory.
    pub async fn recall(&self, call: &Call) -> Option<T> {
        if let Some(kept) = self.memory.get(call) {
            return Some(kept);
        }
        let (disk, key) = self.on_disk(call)?;
        let kept = serde_json::from_slice(&disk.get(&key).await?).ok()?;
        Some(self.memory.get_with(detached(call), || kept))
    }

    pub fn keep(&self, call: &Call, kept: T) {
        self.write(call, &kept);
        self.memory.insert(detached(call), kept);
    }

    pub fn write(&self, call: &Call, kept: &T) {
        if let Some((disk, key)) = self.on_disk(call) {
            disk.put(key, serde_json::to_vec(kept).unwrap_or_default());
        }
    }

    pub fn forget(&self, call: &Call) {
        self.memory.invalidate(call);
        // A removal would not outlive a restart, and an empty value does.
        if let Some((disk, key)) = self.on_disk(call) {
            disk.put(key, Vec::new());
        }
    }

    fn on_disk(&self, call: &Call) -> Option<(&Disk, Vec<u8>)> {
        let (disk, generation) = self.disk.as_ref()?;
        let params = call.params.as_ref().map_or(&[][..], |params| params.as_bytes());
        let digest = Sha256::new_with_prefix(format!("{generation} {} {} ", T::KIND, call.name())).chain_update(params);
        Some((disk, digest.finalize().to_vec()))
    }
}
