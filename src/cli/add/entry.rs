//! A source's table, and its place in the text of a config.

use toml_edit::{Document, InlineTable, Key, Table, Value};

use ctxfs_core::error::{Error, Result};
use ctxfs_core::health::SourceKind;
use ctxfs_daemon::offline::Capabilities;

pub struct Entry {
    pub name: String,
    pub kind: SourceKind,
    keys: Table,
}

impl Entry {
    /// `location` is its file, URL, folder or command.
    pub fn new(name: &str, kind: SourceKind, location: impl Into<Value>) -> Self {
        let key = match kind {
            SourceKind::Folder => "dir",
            other => other.name(),
        };
        Self { name: name.to_owned(), kind, keys: Table::new() }.with(key, Some(location))
    }

    pub fn of_file(name: &str, path: &str) -> Self {
        Self { name: name.to_owned(), kind: SourceKind::Folder, keys: Table::new() }
            .with("file", Some(string(path)))
    }

    pub fn is_file(&self) -> bool {
        self.keys.contains_key("file")
    }

    pub fn with(mut self, key: &str, value: Option<impl Into<Value>>) -> Self {
        self.keys.extend(value.map(|value| (key, value.into())));
        self
    }

    /// The config's table that it goes in, which is also its tree in a view.
    fn tree(&self) -> &'static str {
        Capabilities::of(self.kind).root()
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.tree(), self.name)
    }

    /// A config with this source alone.
    pub fn text(&self) -> String {
        format!("[{}.{}]\n{}", self.tree(), Key::new(&self.name), self.keys)
    }

    /// It only inserts: printing a parsed document again would change its line ends.
    pub fn inserted_into(&self, config: &str) -> Result<String> {
        let document = Document::parse(config).map_err(|why| Error::invalid(why.message()))?;
        let text = match document.get(self.tree()).and_then(|tree| tree.as_inline_table()) {
            Some(sources) => self.inserted_inline(config, sources),
            None => self.appended_to(config),
        };
        Document::parse(&*text).map_err(|why| Error::invalid(why.message()))?;
        Ok(text)
    }

    fn appended_to(&self, config: &str) -> String {
        let newline = if config.contains("\r\n") { "\r\n" } else { "\n" };
        let gap = match config.lines().next_back() {
            Some(_) if !config.ends_with('\n') => 2,
            Some(last) if !last.is_empty() => 1,
            _ => 0,
        };
        [config, &newline.repeat(gap), &self.text().replace('\n', newline)].concat()
    }

    /// TOML lets nothing add to `tools = { ... }` from outside its braces.
    fn inserted_inline(&self, config: &str, sources: &InlineTable) -> String {
        let pair = format!("{} = {}", Key::new(&self.name), self.keys.clone().into_inline_table());
        let ends =
            sources.get_values().into_iter().filter_map(|(_, value)| Some(value.span()?.end));
        let (at, addition) = match ends.max() {
            Some(end) => (end, format!(", {pair}")),
            None => (sources.span().map_or(0, |span| span.start + 1), format!(" {pair} ")),
        };
        [&config[..at], &addition, &config[at..]].concat()
    }
}

/// A string on one line, which no change of line ends can alter.
pub fn string(text: &str) -> Value {
    let escaped = || serde_json::Value::from(text).to_string().parse().ok();
    text.contains('\n').then(escaped).flatten().unwrap_or_else(|| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_is_only_added_to() {
        let entry = Entry::new("a.b", SourceKind::Folder, string("x\ny"));
        let table = "[knowledge.\"a.b\"]\ndir = \"x\\ny\"\n";
        let pair = r#""a.b" = { dir = "x\ny" }"#;
        for (before, after) in [
            ("", table.to_owned()),
            ("# note", format!("# note\n\n{table}")),
            ("# note\n\n", format!("# note\n\n{table}")),
            ("# note\r\n", format!("# note\n\n{table}").replace('\n', "\r\n")),
            ("knowledge.c.dir='c'\n", format!("knowledge.c.dir='c'\n\n{table}")),
            ("knowledge = {} # none", format!("knowledge = {{ {pair} }} # none")),
            ("knowledge={c.dir='c', # c\n}", format!("knowledge={{c.dir='c', {pair}, # c\n}}")),
        ] {
            assert_eq!(entry.inserted_into(before).unwrap(), after);
        }
    }
}
