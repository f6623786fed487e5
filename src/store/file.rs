//! A SQLite file: one process has it at a time, and knows if it is taken from under that process.

use std::{
    fs::{File, Metadata, OpenOptions, TryLockError},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::StoreError;

pub(super) struct StoreFile {
    pub path: PathBuf,
    /// Its device and inode.
    identity: (u64, u64),
    log: PathBuf,
    /// Some file systems do not allow SQLite's log.
    has_had_log: AtomicBool,
}

/// Keeps other processes off a SQLite file. The system lets go of it when this one dies.
pub(super) struct FileLock(File);

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing alone would leave it held by a child that is between fork and exec.
        let _ = self.0.unlock();
    }
}

impl StoreFile {
    pub fn existing(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let mut log = path.clone().into_os_string();
        log.push("-wal");
        Ok(Self { identity: identity(&path.metadata()?), path, log: log.into(), has_had_log: AtomicBool::new(false) })
    }

    /// Makes the file if need be.
    pub fn claim(path: &Path) -> io::Result<(Self, FileLock)> {
        if !path.is_file() {
            create(path)?;
        }
        let file = Self::existing(path)?;
        // A file of its own, since on some systems a lock on the database would block SQLite's.
        let lock = create(&file.path.with_added_extension("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other(
                "another Backstop process is using this file; stop it, give this one \
                 its own file, or use PostgreSQL to run replicas",
            ),
            TryLockError::Error(error) => error,
        })?;
        Ok((file, FileLock(lock)))
    }

    pub fn check_in_place(&self) -> Result<(), StoreError> {
        if self.path.metadata().is_ok_and(|now| identity(&now) == self.identity) {
            return Ok(());
        }
        Err(lost("its file"))
    }

    /// The bytes that are free on its volume, and those that its log has already.
    pub fn room_for_log(&self) -> io::Result<u64> {
        Ok(fs4::available_space(&self.path)? + self.log.metadata().map_or(0, |log| log.len()))
    }

    /// SQLite goes on writing to files that have been deleted, and the next start would have none of it.
    pub fn check_commit(&self) -> Result<(), StoreError> {
        self.check_in_place()?;
        let has_log = self.log.exists();
        if self.has_had_log.fetch_or(has_log, Relaxed) && !has_log { Err(lost("its -wal file")) } else { Ok(()) }
    }
}

/// Only its owner may read the file: whoever reads a private transaction can publish it.
pub(super) fn create(path: &Path) -> io::Result<File> {
    let created = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    created
        .map_err(|error| io::Error::other(format!("{error}; name a file in a directory that exists and is writable")))
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn lost(what: &str) -> StoreError {
    StoreError::Down(format!("{what} was deleted, moved or replaced; put it back, or restore a backup and restart"))
}
