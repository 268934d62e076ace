//! Paths as a config names them. `base` is its folder, and all that are given here are absolute.

use std::env;
use std::path::{Path, PathBuf};

/// The shortest form that is likely to hold on another machine too.
pub fn portable(path: &Path, base: &Path) -> PathBuf {
    let common = common_folder(path, base);
    let in_project = (common == base || common.join(".git").exists()).then(|| relative(path, base));
    let at_home = || {
        let home = env::home_dir()?.canonicalize().ok()?;
        Some(Path::new("~").join(path.strip_prefix(home).ok()?))
    };
    let spellings = [at_home(), in_project, Some(path.into())].into_iter().flatten();
    spellings.min_by_key(|path| path.iter().count()).unwrap_or_default()
}

pub fn relative(path: &Path, base: &Path) -> PathBuf {
    let shared = common_folder(path, base).iter().count();
    let ups = base.iter().skip(shared).map(|_| "..".as_ref());
    let relative: PathBuf = ups.chain(path.iter().skip(shared)).collect();
    match relative.iter().next() {
        None => ".".into(),
        Some(first) if first == "~" => Path::new(".").join(relative),
        Some(_) => relative,
    }
}

fn common_folder<'a>(path: &Path, base: &'a Path) -> &'a Path {
    base.ancestors().find(|folder| path.starts_with(folder)).unwrap_or(base)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_path_leads_from_the_base_to_the_same_place() {
        for (path, spelt) in [
            ("/a/b", "."),
            ("/a/b/c", "c"),
            ("/a/bc/d", "../bc/d"),
            ("/", "../.."),
            ("/a/b/~", "./~"),
        ] {
            assert_eq!(relative(Path::new(path), Path::new("/a/b")).as_os_str(), spelt);
        }
    }
}
