//! Source names for imported servers, and patterns for the tools that their filters name.

use sha2::{Digest, Sha256};

use crate::names::{RESERVED, check_name};
use ctxfs_core::record::hex;

/// Leaves room for the suffixes.
const MAX_STEM_BYTES: usize = 100;

/// A name for each of `servers`, which all differ. A server keeps its own if it can.
pub fn source_names(servers: &[String], folders: &[&str]) -> Vec<String> {
    let is_taken = |name: &str| RESERVED.contains(&name) || folders.contains(&name);
    let preferred = |server: &String| {
        let name = if check_name(server).is_ok() { server.clone() } else { stem(server) };
        if is_taken(&name) { format!("{}-mcp", stem(&name)) } else { name }
    };
    let all_preferred: Vec<_> = servers.iter().map(preferred).collect();
    let settle = |(server, preferred): (&String, &String)| {
        let is_contested =
            is_taken(preferred) || all_preferred.iter().filter(|w| *w == preferred).count() > 1;
        if preferred == server || !is_contested {
            return preferred.clone();
        }
        format!("{preferred}-{}", hex(&Sha256::digest(server)[..4]))
    };
    servers.iter().zip(&all_preferred).map(settle).collect()
}

fn stem(server: &str) -> String {
    let words = server.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '.'));
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    match joined.trim_start_matches(['.', '-']) {
        "" => "server".into(),
        stem => stem[..stem.floor_char_boundary(MAX_STEM_BYTES)].into(),
    }
}

/// Matches the action of the tool called `name`, if its file name can be told.
pub fn tool_pattern(name: &str) -> Option<String> {
    let spaced = name.replace(['/', ' '], "_");
    let is_plain = spaced.len() <= 128
        && spaced.chars().all(|c| c.is_ascii_graphic() && c != '\\' || c.is_alphanumeric());
    let needs_prefix = spaced.is_empty() || spaced.starts_with(['.', '-']) || name == "README.md";
    let prefix = if needs_prefix { "_" } else { "" };
    is_plain.then(|| format!("{prefix}{}", globset::escape(&spaced)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_server_gets_a_safe_name_of_its_own() {
        let servers = ["com.example/server", "../..", "ctx", "docs", "a b", "a-b", "a/b"];
        let names = source_names(&servers.map(String::from), &["docs"]);
        assert_eq!(names[..4], ["com.example-server", "server", "ctx-mcp", "docs-mcp"]);
        assert_eq!(names[4..], ["a-b-c8687a08", "a-b", "a-b-c14cddc0"]);
    }
}
