//! Holds the code to the table of modules in `docs/architecture.md`: each imports only from the rows below its own.

use std::{collections::HashMap, fs, path::Path};

use regex::Regex;

fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap_or_default(),
    }
}

/// The modules that `text` names after `crate::`, alone or in braces.
fn imports(text: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    for (start, _) in text.match_indices("crate::") {
        let path = &text[start + "crate::".len()..];
        let Some(list) = path.strip_prefix('{') else {
            paths.push(path);
            continue;
        };
        paths.push(list);
        let mut depth = 0;
        for (at, mark) in list.match_indices(['{', '}', ',']) {
            match (mark, depth) {
                ("}", 0) => break,
                (",", 0) => paths.push(&list[at + 1..]),
                _ => depth += i32::from(mark == "{") - i32::from(mark == "}"),
            }
        }
    }
    paths.iter().filter_map(|path| path.trim_start().split(|c: char| !c.is_alphabetic() && c != '_').next()).collect()
}

#[test]
fn imports_point_down_the_table_of_modules() {
    let table = include_str!("../docs/architecture.md").split("| Module | Job |").nth(1).unwrap();
    let name = Regex::new(r"`(\w+)`").unwrap();
    let rows = table.lines().skip(2).map_while(|row| row.split('|').nth(1)).enumerate();
    let places: HashMap<_, _> =
        rows.flat_map(|(row, cell)| name.captures_iter(cell).map(move |name| (name[1].to_owned(), row))).collect();

    let mut upward = Vec::new();
    for (module, place) in &places {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module);
        let text = source(&path) + &source(&path.with_extension("rs"));
        assert!(!text.is_empty(), "the table names {module}, which does not exist");
        for import in imports(&text).into_iter().filter(|import| !import.is_empty() && import != module) {
            if places.get(import).is_none_or(|theirs| theirs <= place) {
                upward.push(format!("{module} imports {import}"));
            }
        }
    }

    assert_eq!(imports("use crate::{a::{x, y}, b}; crate::c::z()"), ["a", "b", "c"]);
    assert!(places.len() > 10 && upward.is_empty(), "{upward:?}");
}
