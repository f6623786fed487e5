//! Holds the code to the table of modules in `docs/architecture.md`: each imports only from the rows below its own.
//! Within the largest modules, no file imports itself by way of others.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    path::Path,
    sync::LazyLock,
};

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

/// The modules whose files must not import each other in a circle.
const WITHOUT_CIRCLES: [&str; 3] = ["server", "store", "tx"];

/// Each file's code, by the path of its module, such as `crate::tx::live`.
type Files = BTreeMap<String, String>;

/// Adds the file of `module` and those below it, without tests and comments.
fn read_files(module: &str, files: &mut Files) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(module.replacen("crate", "src", 1).replace("::", "/"));
    let text = fs::read_to_string(path.with_extension("rs")).or_else(|_| fs::read_to_string(path.join("mod.rs")));
    let not_code = Regex::new(r"(?m)^ *//.*|#\[cfg\(test\)\]\n(pub )?mod \w+(;| \{(?s:.*))").unwrap();
    let code = not_code.replace_all(&text.unwrap(), "").into_owned();
    for child in Regex::new(r"(?m)^(?:pub\S* )?mod (\w+);").unwrap().captures_iter(&code) {
        read_files(&format!("{module}::{}", &child[1]), files);
    }
    files.insert(module.to_owned(), code);
}

/// The paths into this crate that the file of `module` names, each written out from `crate`.
fn paths_in(module: &str, files: &Files) -> Vec<String> {
    static LIST: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"((?:\w+::)+)\{([^{}]*)\}").unwrap());
    static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+(?:::\w+)+").unwrap());

    // From `a::{b, c}` to `a::b, a::c`, innermost list first.
    let mut code = files[module].clone();
    while let Some(list) = LIST.captures(&code) {
        let items = list[2].split(',').map(str::trim).filter(|item| !item.is_empty());
        let written_out: Vec<_> = items.map(|item| format!("{}{item}", &list[1])).collect();
        code = code.replacen(&list[0], &written_out.join(", "), 1);
    }

    let mut paths = Vec::new();
    for path in PATH.find_iter(&code) {
        let names: Vec<_> = path.as_str().split("::").collect();
        let mut full: Vec<_> = match names[0] {
            "crate" => Vec::new(),
            "self" | "super" => module.split("::").collect(),
            child if files.contains_key(&format!("{module}::{child}")) => module.split("::").collect(),
            _ => continue,
        };
        for name in names {
            if name == "super" {
                full.pop();
            } else if name != "self" {
                full.push(name);
            }
        }
        paths.push(full.join("::"));
    }
    paths
}

/// The module that defines what `path` names, past any re-exports, and the item's name unless it is the module itself.
fn definition(path: &str, files: &Files) -> Option<(String, Option<String>)> {
    if files.contains_key(path) {
        return Some((path.to_owned(), None));
    }
    let (module, name) = path.rsplit_once("::")?;
    if !files.contains_key(module) {
        return definition(module, files);
    }
    match paths_in(module, files).iter().find(|other| *other != path && other.ends_with(&format!("::{name}"))) {
        Some(original) => definition(original, files),
        None => Some((module.to_owned(), Some(name.to_owned()))),
    }
}

/// The other files that the file of `module` imports from.
///
/// A type whose `impl` blocks are spread over its module's children is one unit, so their import of it does not count.
fn imported_files(module: &str, files: &Files) -> BTreeSet<String> {
    static IMPL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^impl.* (\w+)(?:<.*>)? \{").unwrap());
    let implemented: Vec<_> = IMPL.captures_iter(&files[module]).map(|header| header[1].to_owned()).collect();
    let parent = module.rsplit_once("::").map_or("", |(parent, _)| parent);

    let mut imported = BTreeSet::new();
    for (file, name) in paths_in(module, files).iter().filter_map(|path| definition(path, files)) {
        let is_own_type = file == parent && name.is_some_and(|name| implemented.contains(&name));
        if file != module && !is_own_type {
            imported.insert(file);
        }
    }
    imported
}

/// The files that are in a circle of imports, or on the way from one circle to another.
fn files_in_circles(files: &Files) -> Vec<String> {
    let mut left: BTreeMap<_, _> = files.keys().map(|module| (module.clone(), imported_files(module, files))).collect();
    loop {
        let before = left.clone();
        left.retain(|module, imported| {
            imported.iter().any(|other| before.contains_key(other))
                && before.values().any(|imported| imported.contains(module))
        });
        if left.len() == before.len() {
            return left.into_keys().collect();
        }
    }
}

#[test]
fn no_files_of_a_module_import_each_other_in_a_circle() {
    for module in WITHOUT_CIRCLES {
        let mut files = Files::new();
        read_files(&format!("crate::{module}"), &mut files);
        let circles = files_in_circles(&files);
        assert!(files.len() > 10 && circles.is_empty(), "{circles:?}");
    }
}

#[test]
fn a_circle_is_found_through_re_exports_but_not_in_a_spread_impl() {
    let circles = |code_of_b: &str| {
        let files = [
            ("crate::m", "pub use self::{a::A, b::B};\npub struct M;"),
            ("crate::m::a", "use super::B;"),
            ("crate::m::b", code_of_b),
        ];
        files_in_circles(&files.map(|(module, code)| (module.to_owned(), code.to_owned())).into())
    };

    assert!(circles("").is_empty());
    assert!(circles("use super::M;\nimpl M {}").is_empty());
    assert_eq!(circles("use crate::{m::{A}};"), ["crate::m::a", "crate::m::b"]);
    assert_eq!(circles("use super::M;"), ["crate::m", "crate::m::a", "crate::m::b"]);
}
