//! A request's query, and the form in its body.

use std::str::FromStr;

use url::form_urlencoded::{self, Serializer};

use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::shown;

#[derive(Clone, Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        // A browser ends the lines of a text with CRLF.
        let pairs = form_urlencoded::parse(encoded)
            .map(|(name, value)| (name.into_owned(), value.replace("\r\n", "\n")));
        Self(pairs.collect())
    }

    pub fn all(&self, name: &str) -> Vec<String> {
        let given = self.0.iter().filter(|(other, value)| other == name && !value.is_empty());
        given.map(|(_, value)| value.clone()).collect()
    }

    /// `None` if it is empty too, as a form leaves what is not filled in.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(other, value)| other == name && !value.is_empty())
            .map(|(_, value)| &**value)
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::invalid(format!("give `{name}`")))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.get(name).map(number).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        match self.get(name).map(str::to_ascii_lowercase).as_deref() {
            None | Some("0" | "false" | "no" | "off") => Ok(false),
            Some("1" | "true" | "yes" | "on") => Ok(true),
            Some(_) => Err(Error::invalid(format!("`{name}` is 1 or 0"))),
        }
    }

    /// A field that is misspelt, or empty like an unset variable, must not widen what is done.
    pub fn check(&self, known: &[&str]) -> Result<()> {
        for (name, value) in &self.0 {
            if !known.contains(&&**name) {
                let taken = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                let why =
                    format!("there is no field {}; as a form, this takes {taken}", shown(name));
                return Err(Error::invalid(why));
            }
            if value.is_empty() && name != "reason" {
                return Err(Error::invalid(format!(
                    "`{name}` is empty; fill it in, or leave it out"
                )));
            }
        }
        Ok(())
    }

    /// The same as a query, with one field changed.
    pub fn with(&self, name: &str, value: &str) -> String {
        let others = self.0.iter().filter(|(other, value)| other != name && !value.is_empty());
        format!(
            "?{}",
            Serializer::new(String::new()).extend_pairs(others).append_pair(name, value).finish()
        )
    }
}

pub fn number<T: FromStr>(text: &str) -> Result<T> {
    text.parse()
        .map_err(|_| Error::invalid(format!("{} is not a number that fits here", shown(text))))
}

/// A link within the console. Each of its parts stays that part, whatever it holds.
pub fn link(segments: &[&str], query: &[(&str, &str)]) -> String {
    let encoded = |text: &&str| {
        form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
    };
    let path = format!("/{}", segments.iter().map(encoded).collect::<Vec<_>>().join("/"));
    if query.is_empty() {
        path
    } else {
        format!("{path}?{}", Serializer::new(String::new()).extend_pairs(query).finish())
    }
}
