//! A resource's URI as a path, and back.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::text::is_invisible;
use ctxfs_core::record::hex;

pub const README: &str = "README.md";
/// In a folder, the resource that has the folder's own URI.
pub const SELF: &str = "_self";
/// Stands for nothing between two slashes.
pub const EMPTY: &str = "_";
/// Besides what is not ASCII, all that a name shows decoded.
const DECODED: &AsciiSet = &CONTROLS.add(b' ');
/// These leave room for a mark, and for the mount's own path.
const MAX_NAME_BYTES: usize = 200;
const MAX_PATH_BYTES: usize = 2000;
const MAX_DEPTH: usize = 64;
const MARK_BYTES: usize = 6;

/// The path below `knowledge/<source>/`. Where it could not be turned back into the URI, its last
/// name is marked with a digest, so no two URIs share a path.
pub fn resource_path(uri: &str) -> String {
    let mut names = names(uri);
    let mut length = 0;
    let fitting = names.iter().take(MAX_DEPTH).take_while(|name| {
        length += name.len() + 1;
        length <= MAX_PATH_BYTES
    });
    names.truncate(fitting.count());
    let is_exact = uri_of(&names) == uri && names != [README];
    if let Some(last) = names.last_mut().filter(|last| !is_exact || is_marked(last)) {
        let digest = format!("~{}", hex(&Sha256::digest(uri)[..MARK_BYTES]));
        last.insert_str(last.rfind('.').filter(|&dot| dot > 0).unwrap_or(last.len()), &digest);
    }
    names.join("/")
}

/// The URI's parts as safe names. Several URIs may give the same.
pub fn names(uri: &str) -> Vec<String> {
    let is_scheme = |scheme: &str| !scheme.is_empty() && !scheme.contains([':', '/']);
    let flat = match uri.split_once("://") {
        Some(("file", rest)) if rest.starts_with('/') => format!("file{rest}"),
        Some((scheme, rest)) if scheme != "file" && is_scheme(scheme) => format!("{scheme}/{rest}"),
        _ => uri.to_owned(),
    };
    let mut names: Vec<_> = flat.split('/').map(name).collect();
    if names.len() > 1 && names[0] == README {
        names[0].insert(0, '_');
    }
    names
}

pub fn uri_of(names: &[impl AsRef<str>]) -> String {
    let parts = names.iter().map(|name| match name.as_ref() {
        EMPTY => String::new(),
        name => utf8_percent_encode(name, DECODED).to_string(),
    });
    let flat = parts.collect::<Vec<_>>().join("/");
    match flat.split_once('/') {
        Some(("file", rest)) => format!("file:///{rest}"),
        Some((scheme, rest)) if !scheme.contains(':') => format!("{scheme}://{rest}"),
        _ => flat,
    }
}

fn name(part: &str) -> String {
    let unsafe_char = |c: char| c != ' ' && (c.is_control() || is_invisible(c));
    let decoded = readable(part).filter(|decoded| !decoded.contains(unsafe_char));
    let mut name = decoded.unwrap_or_else(|| part.replace(unsafe_char, "_"));
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    if matches!(name.as_str(), "" | "." | ".." | SELF) {
        name.insert(0, '_');
    }
    name
}

/// Decodes spaces and letters beyond ASCII. Other escapes stay, as they may carry meaning.
fn readable(part: &str) -> Option<String> {
    let mut pieces = part.split('%');
    let mut shielded = pieces.next()?.to_owned();
    for piece in pieces {
        let byte = piece.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok());
        shielded.push_str(if matches!(byte, Some(b' ' | 0x80..)) { "%" } else { "%25" });
        shielded.push_str(piece);
    }
    Some(percent_decode_str(&shielded).decode_utf8().ok()?.into_owned())
}

fn is_marked(name: &str) -> bool {
    name.split('~').skip(1).any(|rest| {
        rest.get(..MARK_BYTES * 2).is_some_and(|hex| hex.bytes().all(|c| c.is_ascii_hexdigit()))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn everyday_uris_read_well_and_turn_back() {
        for (uri, path) in [
            ("demo://docs/a.md", "demo/docs/a.md"),
            ("file:///srv/My%20Caf%C3%A9/.env", "file/srv/My Café/.env"),
            ("note:///1", "note/_/1"),
            ("db://rows/a%2Fb?limit=3", "db/rows/a%2Fb?limit=3"),
            ("urn:isbn:1", "urn:isbn:1"),
        ] {
            assert_eq!(resource_path(uri), path);
            assert_eq!(uri_of(&path.split('/').collect::<Vec<_>>()), uri);
        }
    }

    #[test]
    fn awkward_uris_get_safe_paths_of_their_own() {
        let odd = "|README.md|README.md/a|a/b|a://b|a:///b|a://_/b|a://b/|a://b/_|a://b/_self\
                   |a://..|a://_..|a://b c|a://b%20c|a://\0|a://\n|a://%FF|a://é|a://%c3%a9\
                   |file://b|file:///b|/";
        let mut uris: Vec<_> = odd.split('|').map(str::to_owned).collect();
        for long in ["é".repeat(300), "deep/".repeat(2000)] {
            uris.extend([format!("a://{long}1"), format!("a://{long}2")]);
        }
        uris.push(resource_path("a://\0").replace("a/", "a://"));
        let paths: HashSet<_> = uris.iter().map(|uri| resource_path(uri)).collect();
        assert_eq!(paths.len(), uris.len());
        for path in paths {
            assert!(path.len() < 2100 && path != README && !path.contains(['\0', '\n']), "{path}");
            for name in path.split('/') {
                assert!(name.len() <= 255 && !["", ".", "..", SELF].contains(&name), "{path}");
            }
        }
    }
}
