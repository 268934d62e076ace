//! `store`: the PostgreSQL database that several hosts share, in place of the data folder's SQLite.

use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::document::{Item, template};
use super::expand::{Expander, resolve};
use super::template::{Part, Template};
use ctxfs_core::error::{Error, Result};

const EXAMPLE: &str = "postgres://USER:${PASSWORD}@HOST/DATABASE";

/// It holds a password, so it is not `Debug`.
pub struct Database {
    /// Without the two options below, which the client does not know.
    pub url: String,
    /// Whether to use TLS, and so to check the server's certificate and name, if the URL says.
    pub tls: Option<bool>,
    pub ca: Option<PathBuf>,
}

#[derive(Clone)]
pub struct StoreConfig {
    pub text: String,
    template: Template,
}

impl StoreConfig {
    pub(super) fn read(item: &Item) -> Result<Self> {
        let text = item.string()?.to_owned();
        let template = template(item)?;
        if !text.starts_with("${") {
            check_scheme(&text).map_err(|why| item.error(why))?;
        }
        Ok(Self { text, template })
    }

    pub fn database(&self, expander: &Expander) -> Result<Database> {
        let mut url = String::new();
        for part in &self.template.parts {
            let alone =
                Template { parts: vec![part.clone()], position: self.template.position.clone() };
            let piece = expander.text(&alone)?;
            if ends_in_password(&url) && !matches!(part, Part::Text(_)) {
                url.extend(utf8_percent_encode(&piece, NON_ALPHANUMERIC));
            } else {
                url.push_str(&piece);
            }
        }
        Database::parse(&url, expander.base).map_err(|why| self.template.position.error(why))
    }
}

impl Database {
    /// A relative `sslrootcert` starts at `base`.
    pub fn parse(url: &str, base: &Path) -> Result<Self> {
        check_scheme(url)?;
        let (address, options) = url.split_once('?').unwrap_or((url, ""));
        let mut database = Self { url: address.into(), tls: None, ca: None };
        let mut separator = "?";
        for option in options.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", "disable")) => database.tls = Some(false),
                Some(("sslmode", "require" | "verify-ca" | "verify-full")) => {
                    database.tls = Some(true);
                }
                Some(("sslmode", _)) => {
                    return Err(Error::invalid("write sslmode=verify-full or sslmode=disable"));
                }
                Some(("sslrootcert", "system")) => database.tls = Some(true),
                Some(("sslrootcert", file)) => {
                    database.ca =
                        Some(resolve(base, &percent_decode_str(file).decode_utf8_lossy())?);
                }
                _ => database.url.extend([std::mem::replace(&mut separator, "&"), option]),
            }
        }
        Ok(database)
    }
}

fn check_scheme(url: &str) -> Result<()> {
    if url.starts_with("postgres://") || url.starts_with("postgresql://") {
        return Ok(());
    }
    Err(Error::invalid(format!("expected a URL such as {EXAMPLE}")))
}

fn ends_in_password(url: &str) -> bool {
    let is_after_user = |(_, rest): (&str, &str)| rest.contains(':') && !rest.contains(['@', '/']);
    url.ends_with("password=") || url.split_once("://").is_some_and(is_after_user)
}
