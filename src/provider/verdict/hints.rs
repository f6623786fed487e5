//! Numbers that a refusal offers: how long to wait, and how much to ask for.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;

use super::{Limit, wording::any_of};

/// A wait in the wording. A date, a timestamp or an unknown unit is no wait, and neither is one that is very long.
pub fn wait_in(wording: &str) -> Option<Duration> {
    const LONGEST: f64 = 3600.0;
    static WAIT: LazyLock<Regex> = LazyLock::new(|| {
        any_of(&[
            r#"(?:(?:retry|again|wait)[ _-]?(?:in|after|for)?|backoff_seconds)[": ]{1,4}(\d+(?:\.\d+)?) ?([a-z]*)"#,
        ])
    });
    let found = WAIT.captures(wording)?;
    let next = wording[found.get(0)?.end()..].chars().next().unwrap_or(' ');
    let unit = match &found[2] {
        "" if !next.is_ascii() || "-:/".contains(next) => return None,
        "ms" | "millis" | "milliseconds" => 0.001,
        "" | "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        _ => return None,
    };
    // The rest of "1m30s" is rounded up.
    let seconds = (found[1].parse::<f64>().ok()? + f64::from(next.is_ascii_digit())) * unit;
    (seconds <= LONGEST).then(|| Duration::from_secs_f64(seconds))
}

pub fn limit(status: u16, wording: &str) -> Limit {
    static BLOCKS: LazyLock<Regex> = LazyLock::new(|| {
        any_of(&[
            r"(?:up to|limited to|at most|maximum of|more than|over) (?:a )?(\d[\d,]*k?)[ -](?:blocks?|range)",
            r"range~{0,40}?(?:limit(?:ed)?|max(?:imum)?|allowed|greater than)(?: is| of| to)?[ :=(]+(\d[\d,]*k?)\b",
            r"(?:max(?:imum)?|limit)~{0,20}?range(?: limit)?(?: is| of)?[ :=(]+(\d[\d,]*k?)\b",
        ])
    });
    static RANGE: LazyLock<Regex> =
        LazyLock::new(|| any_of(&[r"\[(0x[0-9a-f]+), ?(0x[0-9a-f]+)\]", r"range (\d+)-(\d+)"]));
    static CALLS: LazyLock<Regex> =
        LazyLock::new(|| any_of(&[r"(?:limit|max(?:imum)?|more than|up to)[a-z :=(]{1,20}(\d[\d,]*)"]));

    let suggested = match numbers(&RANGE, wording)[..] {
        [from, to] => to.checked_sub(from).map(|blocks| blocks.saturating_add(1)),
        _ => None,
    };
    // Alchemy names a range that is always safe beside a cap on logs; wider ranges often pass.
    let safe_range = wording.contains("any block range");
    let blocks = numbers(&BLOCKS, wording).pop().filter(|blocks| *blocks > 0 && !safe_range);
    let calls = wording.contains("batch").then(|| numbers(&CALLS, wording).pop().unwrap_or(0) as usize);
    let of_request = calls.is_some() || wording.contains("response too large") || (status == 413 && blocks.is_none());
    Limit { blocks, suggested, of_request, calls }
}

/// The numbers that the first match captures: decimal with commas or a `k`, or hex.
fn numbers(pattern: &Regex, wording: &str) -> Vec<u64> {
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.replace(',', "").replace('k', "000").parse().ok(),
    };
    let groups = pattern.captures(wording);
    groups
        .iter()
        .flat_map(|groups| groups.iter().skip(1).flatten())
        .filter_map(|group| number(group.as_str()))
        .collect()
}
