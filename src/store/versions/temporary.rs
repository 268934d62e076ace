//! The names that programs give to files which nobody means to keep.

use std::ffi::OsStr;

/// An editor's swap, backup, lock or probe file, or SQLite's journal. It never has versions.
pub fn is_side_file(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let is_vim_swap = name.starts_with('.')
        && matches!(
            name.as_bytes(),
            [.., b'.', b's', b'w', b'a'..=b'p' | b'x'] | [.., b'.', b's', b'w', b'p', b'x']
        );
    is_vim_swap
        || name == "4913"
        || name.ends_with('~')
        || name.starts_with(".#")
        || name.starts_with('#') && name.ends_with('#')
        || [".kate-swp", "___jb_tmp___", "___jb_old___"].iter().any(|end| name.ends_with(end))
        || name.strip_suffix("-journal").is_some_and(|database| {
            [".db", ".sqlite", ".sqlite3"].iter().any(|end| database.ends_with(end))
        })
}

/// A name under which content is prepared before it gets its real one, `target`. People use such
/// names too, so the file has versions for as long as its content is nowhere else.
pub fn is_staging(name: &OsStr, target: Option<&OsStr>) -> bool {
    let name = name.to_string_lossy();
    let bare = name.trim_start_matches('.');
    let extends = |target: &OsStr| {
        let rest = bare.strip_prefix(target.to_string_lossy().trim_start_matches('.'));
        rest.is_some_and(|rest| rest.starts_with('.'))
    };
    target.is_some_and(extends)
        || bare.starts_with("tmp")
        || bare.starts_with("goutputstream-")
        || bare.contains(".tmp")
        || name.len() == "sedXXXXXX".len() && name.starts_with("sed") && !name.contains('.')
        || name.len() == "XXXXXXXX".len() && name.starts_with("XX") && !name.contains('.')
        || [".temp", ".lock", ".new", ".part"].iter().any(|end| name.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_are_not_taken_for_temporary_ones() {
        for name in [".a.md.swp", ".a.swo", ".a.swpx", "a~", "4913", ".#a", "#a#", "a.db-journal"] {
            assert!(is_side_file(name.as_ref()), "{name}");
        }
        for name in
            ["sedAb3xYz", "XXTW7kr3", "tmpk2_x9a", ".a.md.Xy12Zq", "a.md.8412", "index.lock"]
        {
            assert!(is_staging(name.as_ref(), Some("a.md".as_ref())), "{name}");
        }
        for name in [
            "movie.swf",
            "my-journal",
            "#channel",
            "49130",
            "sedans.md",
            "template",
            "a.mdx",
            ".a.md",
        ] {
            assert!(!is_side_file(name.as_ref()), "{name}");
            assert!(!is_staging(name.as_ref(), Some("a.md".as_ref())), "{name}");
        }
    }
}
