//! The code in the manual, taken from its page and run.

mod ladder;
mod process;
mod tutorial;
mod worker;

use std::{fs, path::Path};

/// The code blocks in one language on a page of the manual.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page)).unwrap();
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}
