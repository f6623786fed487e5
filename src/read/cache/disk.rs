//! The folder in which the cache outlives a restart. Whatever goes wrong with it is a miss.
//!
//! Values are in foyer's files, which have a size cap and a checksum for each value. Beside them each chain has a
//! manifest, which says which of the values are its own and what they rest on.

use std::{
    error::Error,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use foyer::{BlockEngineConfig, DeviceBuilder, FsDeviceBuilder, HybridCache, HybridCacheBuilder, HybridCachePolicy};
use tokio::time::timeout;

use crate::{config, tasks::Tasks};

/// Space is freed a file at a time, and no value spans two. There are at least this many, of at most this size.
const FILES: (usize, usize) = (8, 16 << 20);

/// How long a disk that hangs can hold up the start or the stop, and one read.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(1));

const RESULTS: &str = "results-";

type Failure = Box<dyn Error + Send + Sync>;

pub struct Disk {
    folder: PathBuf,
    values: HybridCache<Vec<u8>, Vec<u8>>,
    pub(super) largest_value: u64,
    pub(super) tasks: Tasks,
    _lock: File,
}

impl Disk {
    /// `None` if the config has no folder, or if that cannot be used.
    pub async fn open(config: &config::Cache, tasks: &Tasks) -> Option<Arc<Self>> {
        let folder = config.path.clone()?;
        let size = usize::try_from(config.size.0).unwrap_or(usize::MAX);
        // A task of its own, so that a panic over a damaged file ends only that.
        let opening = tokio::spawn(timeout(PATIENCE.0, Self::try_open(folder.clone(), size, tasks.clone())));
        let opened = async { opening.await?? };
        let warn = |error: &Failure| {
            let (path, error) = (folder.display().to_string(), error.to_string());
            tracing::warn!(path, error, "cannot use cache.path, so results are kept in memory only");
        };
        match opened.await {
            Ok(disk) => Some(Arc::new(disk)),
            Err(error) => {
                warn(&error);
                None
            }
        }
    }

    async fn try_open(folder: PathBuf, size: usize, tasks: Tasks) -> Result<Self, Failure> {
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        lock.try_lock().map_err(|_| "another process is using it")?;
        let results = folder.join(format!("{RESULTS}{size}"));
        remove_other_sizes(&folder, &results)?;

        let file_size = (size / FILES.0).min(FILES.1);
        let engine = BlockEngineConfig::new(FsDeviceBuilder::new(results).with_capacity(size).build()?)
            .with_block_size(file_size)
            .with_buffer_pool_size(FILES.1);
        // Each chain has a cache in memory already.
        let builder =
            HybridCacheBuilder::new().with_policy(HybridCachePolicy::WriteOnInsertion).memory(1).with_shards(1);
        let values = builder.storage().with_engine_config(engine).build().await?;
        Ok(Self { folder, values, largest_value: file_size as u64 * 3 / 4, tasks, _lock: lock })
    }

    /// Waits for what is being written.
    pub async fn close(&self) {
        let _ = timeout(PATIENCE.0, self.values.close()).await;
    }

    pub(super) async fn get(&self, key: &Vec<u8>) -> Option<Vec<u8>> {
        Some(timeout(PATIENCE.1, self.values.get(key)).await.ok()?.ok()??.value().clone())
    }

    /// It is written in the background, or dropped if the disk cannot keep up.
    pub(super) fn put(&self, key: Vec<u8>, value: Vec<u8>) {
        self.values.insert(key, value);
    }

    pub(super) fn manifest(&self, chain: &str) -> Option<Vec<u8>> {
        fs::read(self.manifest_path(chain)).ok()
    }

    /// With no manifest, none of the chain's values is found again. So one that cannot be written is removed.
    pub(super) fn set_manifest(&self, chain: &str, manifest: Option<&[u8]>) {
        let path = self.manifest_path(chain);
        let write = |manifest| -> io::Result<()> {
            let draft = path.with_extension("draft");
            let mut file = File::create(&draft)?;
            file.write_all(manifest).and_then(|()| file.sync_all())?;
            fs::rename(draft, &path)
        };
        let outcome = match manifest.map(write) {
            Some(Ok(())) => Ok(()),
            unwritten => fs::remove_file(&path)
                .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
                .and(unwritten.unwrap_or(Ok(()))),
        };
        let synced = File::open(&self.folder).and_then(|folder| folder.sync_all());
        if let Err(error) = outcome.and(synced) {
            tracing::warn!(chain, %error, "cannot write to cache.path");
        }
    }

    /// Drops what was kept for any other chain, since no purge would reach it.
    pub fn keep_only(&self, is_wanted: impl Fn(&str) -> bool) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let file = entry.file_name();
            let chain = file.to_str().and_then(|name| name.strip_prefix("chain-")?.strip_suffix(".json"));
            if let Some(chain) = chain
                && !is_wanted(chain)
            {
                self.set_manifest(chain, None);
            }
        }
    }

    fn manifest_path(&self, chain: &str) -> PathBuf {
        self.folder.join(format!("chain-{chain}.json"))
    }
}

/// Results that were kept under another `cache.size` would take room beyond the cap.
fn remove_other_sizes(folder: &Path, kept: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let size = path.file_name().and_then(|name| name.to_str()?.strip_prefix(RESULTS)?.parse::<u64>().ok());
        if size.is_some() && path != kept {
            fs::remove_dir_all(path)?;
        }
    }
    Ok(())
}
