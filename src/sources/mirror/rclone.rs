//! Lists a remote with rclone, and has it copy the files that have changed.

use serde::Deserialize;

use super::copy::{Entry, Update};
use super::program::Programs;
use ctxfs_core::error::{Error, Result};

/// The remote goes by this name, since its own may hold a password, which arguments would show.
const ALIAS: &str = "ctxfsmirror:";
const FLAGS: [&str; 6] = [
    "--quiet",
    "--log-format=",
    "--ask-password=false",
    "--contimeout=20s",
    "--timeout=60s",
    "--low-level-retries=3",
];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    path: String,
    /// It is -1 for a document that Google Drive has yet to export.
    size: i64,
    mod_time: String,
}

pub async fn fetch(update: &mut Update, mut rclone: Programs<'_>, remote: &str) -> Result<()> {
    rclone.set("RCLONE_CONFIG_CTXFSMIRROR_TYPE", "alias");
    rclone.set("RCLONE_CONFIG_CTXFSMIRROR_REMOTE", remote);
    let words =
        [&["lsjson", "--recursive", "--files-only", "--no-mimetype", ALIAS], &FLAGS[..]].concat();
    let listing = rclone.run("rclone", &words, b"").await?;
    let listing: Vec<Listed> = serde_json::from_slice(&listing)
        .map_err(|why| Error::io(format!("rclone's listing cannot be read: {why}")))?;
    // A drive that is not mounted, or no longer shared, looks the same.
    if listing.is_empty() {
        return Err(Error::io("rclone lists no files there; name a folder that has some"));
    }
    let mut wanted = String::new();
    for Listed { path, size, mod_time } in listing {
        let entry = Entry {
            version: format!("{size} {mod_time}"),
            size: size.max(0).cast_unsigned(),
            ..Entry::default()
        };
        if update.add(&path, entry)?.is_some() {
            wanted.extend([&path, "\n"]);
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }
    let incoming = update.incoming.display().to_string();
    let words =
        [&["copy", "--files-from-raw=-", "--retries=1", ALIAS, &incoming], &FLAGS[..]].concat();
    rclone.run("rclone", &words, wanted.as_bytes()).await?;
    for path in wanted.lines() {
        if !update.incoming.join(path).exists() {
            update.give_up(path, "rclone lists it, but did not copy it");
        }
    }
    Ok(())
}
