//! Holds the source to the table of modules in `docs/internals/architecture.md`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::REPOSITORY;

struct Row {
    modules: Vec<String>,
    crates: Vec<String>,
}

fn table() -> Vec<Row> {
    let page =
        fs::read_to_string(Path::new(REPOSITORY).join("docs/internals/architecture.md")).unwrap();
    let quoted = |cell: &str| cell.split('`').skip(1).step_by(2).map(String::from).collect();
    let rows = page.lines().skip_while(|line| !line.starts_with("|---")).skip(1);
    let row = |line: &str| {
        let cells: Vec<_> = line.strip_prefix('|')?.split('|').collect();
        Some(Row { modules: quoted(cells[0]), crates: quoted(cells[2]) })
    };
    rows.map_while(row).collect()
}

/// A single file that the table does not name is in the row of `error`.
fn rank(table: &[Row], module: &str) -> usize {
    let find = |name| table.iter().position(|row| row.modules.iter().any(|it| it == name));
    let is_single = Path::new(REPOSITORY).join(format!("src/{module}.rs")).exists();
    find(module)
        .or(find("error").filter(|_| is_single))
        .unwrap_or_else(|| panic!("the table lacks `{module}`"))
}

/// Each file's path, its top module, and its code without comments or tests.
fn sources() -> Vec<(PathBuf, String, String)> {
    let src = Path::new(REPOSITORY).join("src");
    let mut unseen = vec![src.clone()];
    let mut sources = Vec::new();
    while let Some(path) = unseen.pop() {
        if ["tests", "tests.rs", "properties.rs", "src/lib.rs", "src/main.rs"]
            .iter()
            .any(|it| path.ends_with(it))
        {
            continue;
        }
        if path.is_dir() {
            unseen.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code = lines.filter(|line| !line.trim_start().starts_with("//"));
            let path = path.strip_prefix(&src).unwrap().to_owned();
            let module = path.with_extension("").iter().next().unwrap().display().to_string();
            sources.push((path, module, code.collect::<Vec<_>>().join("\n")));
        }
    }
    assert!(!sources.is_empty());
    sources
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The modules in `crate::a::B` and in `crate::{a, b}`.
fn imports(code: &str) -> impl Iterator<Item = &str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    let modules = paths.filter_map(|path| path.trim_start().split(|c| !is_in_name(c)).next());
    modules.filter(|module| !module.is_empty())
}

#[test]
fn imports_point_down_the_table() {
    let table = table();
    for (path, module, code) in sources() {
        let own = rank(&table, &module);
        for import in imports(&code) {
            assert!(rank(&table, import) >= own, "{path:?} imports `{import}`, which is above it");
        }
    }
}

#[test]
fn a_crate_that_the_table_names_is_imported_nowhere_else() {
    let table = table();
    let confined: Vec<_> = table.iter().flat_map(|row| &row.crates).collect();
    assert!(!confined.is_empty());
    for (path, module, code) in sources() {
        let allowed = &table[rank(&table, &module)].crates;
        for name in confined.iter().filter(|name| !allowed.contains(name)) {
            let is_start = |at| !code[..at].ends_with(|c| is_in_name(c) || c == ':');
            let is_used = code.match_indices(&format!("{name}::")).any(|(at, _)| is_start(at));
            assert!(!is_used, "{path:?} imports `{name}`");
        }
    }
}
