//! Memory and file descriptors stay flat over the life of the last process.

use std::{fs, time::Duration};

use tokio::time::sleep;

use crate::world::World;

const INTERVAL: Duration = Duration::from_millis(250);

/// How long the gateway keeps an idle connection to a provider.
const POOLED_FOR: Duration = Duration::from_secs(50);

pub struct Sample {
    kilobytes: usize,
    descriptors: usize,
}

/// The samples since the last kill.
pub async fn sample(world: &World) -> Vec<Sample> {
    let (mut samples, mut sampled) = (Vec::new(), None);
    while world.calm.run_until_cancelled(sleep(INTERVAL)).await.is_some() {
        let Some(pid) = world.gateway.try_pid().await else { continue };
        if sampled.replace(pid) != Some(pid) {
            samples.clear();
        }
        samples.extend(read(pid));
    }
    samples
}

fn read(pid: u32) -> Option<Sample> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kilobytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(Sample { kilobytes, descriptors: fs::read_dir(format!("/proc/{pid}/fd")).ok()?.count() })
}

/// Compares the middle third of the samples with the last. The first is the warm-up.
pub fn judge(world: &World, samples: &[Sample]) {
    let third = samples.len() / 3;
    let compare = |what: &str, figure: fn(&Sample) -> usize, rank: usize, slack: Option<usize>| {
        let [middle, last] = [&samples[third..2 * third], &samples[2 * third..]].map(|samples| {
            let mut figures: Vec<_> = samples.iter().map(figure).collect();
            figures.sort_unstable();
            figures[rank]
        });
        println!("{what}: {middle}, then {last}{}", if slack.is_none() { " (too short a soak to judge)" } else { "" });
        if slack.is_some_and(|slack| last > middle + middle / 10 + slack) {
            world.violation(format!("{what} grew from {middle} to {last}"));
        }
    };
    compare("median resident kB", |sample| sample.kilobytes, third / 2, Some(2048));
    // Pools swell in each episode and empty later, so a leak shows in the lowest count.
    let pools_had_time = INTERVAL * third as u32 > POOLED_FOR;
    compare("fewest file descriptors", |sample| sample.descriptors, 0, pools_had_time.then_some(16));
}
