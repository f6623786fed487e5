//! A gateway's wall clock, which libfaketime lets a test move. Its monotonic clock is left alone.

use std::{env::consts::ARCH, fs, path::Path};

use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use super::{Gateway, Launch, eventually};

const OFFSET_FILE: &str = "offset";

pub struct WallClock(TempDir);

impl WallClock {
    /// A clock that is right until it jumps.
    pub fn start() -> Self {
        let clock = Self(TempDir::new().unwrap());
        clock.set_offset(0);
        clock
    }

    /// Makes the launched program read this clock.
    pub fn govern(&self, launch: Launch) -> Launch {
        let library = format!("/usr/lib/{ARCH}-linux-gnu/faketime/libfaketimeMT.so.1");
        assert!(Path::new(&library).exists(), "{library} is missing: scripts/setup/faketime installs it");
        launch
            .env("LD_PRELOAD", &library)
            .env("FAKETIME_TIMESTAMP_FILE", self.0.path().join(OFFSET_FILE).to_str().unwrap())
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
    }

    /// Sets it `hours` ahead of the true time, and waits until the gateway's replies bear that date.
    pub async fn jump_ahead(&self, gateway: &Gateway, hours: i64) {
        self.set_offset(hours);
        eventually("the gateway's clock has jumped", async || {
            let reply = gateway.get("/livez").await;
            let date = Timestamp::try_from(httpdate::parse_http_date(reply.header("date").unwrap()).unwrap()).unwrap();
            let expected = Timestamp::now() + SignedDuration::from_hours(hours);
            date.duration_since(expected).abs() < SignedDuration::from_mins(10)
        })
        .await;
    }

    /// Sets it `hours` behind the true time. This cannot be seen in replies, since their date never goes back.
    pub fn jump_back(&self, hours: i64) {
        self.set_offset(-hours);
    }

    /// Renames a new file into place, so that the library never reads half of one.
    fn set_offset(&self, hours: i64) {
        let draft = self.0.path().join("draft");
        fs::write(&draft, format!("{hours:+}h\n")).unwrap();
        fs::rename(draft, self.0.path().join(OFFSET_FILE)).unwrap();
    }
}
