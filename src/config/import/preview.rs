//! What importing a config would start, in words that are safe to show.

use std::cmp::Reverse;
use std::path::Path;

use super::entry::Server;
use super::file::ClientConfig;
use super::translate::translate;
use crate::credentials::{is_credential_name, random_values};
use crate::tokens::credentials_in;
use crate::{Inputs, Variables};
use ctxfs_core::error::Result;
use ctxfs_core::secret::MASK;
use ctxfs_core::wording::{is_unsafe, shell_word};

pub struct Preview {
    pub client: &'static str,
    /// One line for each server that is turned on.
    pub servers: Vec<String>,
}

impl Preview {
    /// For a ctxfs config in the folder `base`.
    pub fn of(path: &Path, base: &Path) -> Result<Self> {
        let config = ClientConfig::read(path, None, base, &Inputs::default())?;
        let enabled = config.servers.iter().filter(|server| server.is_enabled);
        let lines = enabled.map(|server| escaped(&format!("{}: {}", server.name, launch(server))));
        Ok(Self { client: config.client.name(), servers: lines.collect() })
    }
}

fn launch(server: &Server) -> String {
    let placeholders = server.variable_names().into_iter().map(|n| (n.clone(), format!("${n}")));
    let placeholders: Variables = placeholders.collect();
    let server = translate(server, &placeholders);
    if !server.problems.is_empty() {
        return format!("cannot start: {}", server.problems.join("; "));
    }
    let named = |(name, value): (&String, &String)| {
        let is_variable = placeholders.values().any(|placeholder| value.ends_with(placeholder));
        let is_hidden = is_credential_name(name) && !is_variable;
        format!("{name}={}", if is_hidden { MASK.into() } else { masked(value, "") })
    };
    let mut words: Vec<_> = server.env.iter().map(named).collect();
    let before = [""].into_iter().chain(server.command.iter().map(String::as_str));
    words.extend(server.command.iter().zip(before).map(|(word, before)| masked(word, before)));
    words.extend(server.url.iter().map(|url| masked(url, "")));
    words.extend(server.headers.iter().map(|header| format!("(header {})", named(header))));
    words.extend(server.cwd.iter().map(|cwd| format!("(in {cwd})")));
    words.extend(server.env_file.iter().map(|file| format!("(with the variables in {file})")));
    words.join(" ")
}

/// Each word is masked alone, so that a made-up credential cannot hide the rest of a command.
fn masked(word: &str, before: &str) -> String {
    let mut hidden = credentials_in(word, before);
    hidden.extend(random_values(word));
    hidden.sort_by_key(|secret| Reverse(secret.len()));
    let shown = hidden.iter().fold(word.to_owned(), |word, secret| word.replace(secret, MASK));
    let is_one_word = !word.is_empty() && !word.contains(char::is_whitespace);
    if is_one_word { shown } else { shell_word(&shown).into() }
}

/// Spells out control characters: dropping them would misstate the command.
fn escaped(line: &str) -> String {
    let spell = |c: char| match is_unsafe(c) || c.is_control() {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    line.chars().map(spell).collect()
}
