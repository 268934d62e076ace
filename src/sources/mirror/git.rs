//! Fetches one commit into a bare repository, and copies out its files. With no checkout, none of
//! the repository's filters, attributes or submodules comes into play.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use url::Url;

use super::copy::{Entry, Update};
use super::program::Programs;
use ctxfs_core::error::{Error, Result};

const OWN_BRANCH: &str = "refs/mirror";
const SYMLINK: &str = "120000";
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";
const MAX_POINTER_BYTES: u64 = 1024;
const SETTINGS: [(&str, &str); 8] = [
    ("core.hooksPath", "/dev/null"),
    ("protocol.ext.allow", "never"),
    ("fetch.recurseSubmodules", "false"),
    ("credential.interactive", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "60"),
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
];

struct Wanted {
    name: String,
    blob: String,
    to: PathBuf,
    is_symlink: bool,
}

pub async fn fetch(
    update: &mut Update,
    mut git: Programs<'_>,
    url: &str,
    reference: Option<&str>,
    path: &Path,
) -> Result<()> {
    let url = configure(&mut git, &update.home.join("repository"), url);
    git.run("git", &["init", "--bare", "--quiet", "--template="], b"").await?;
    // A fetch that was killed leaves these, and no other is running.
    for lock in ["shallow.lock", "refs/mirror.lock"] {
        _ = fs::remove_file(update.home.join("repository").join(lock));
    }
    let wanted = format!("+{}:{OWN_BRANCH}", reference.unwrap_or("HEAD"));
    let fetch = async |depth| {
        git.run(
            "git",
            &["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", depth, "--", &url, &wanted],
            b"",
        )
        .await
    };
    match fetch("--depth=1").await {
        // A server that only serves files.
        Err(error) if error.to_string().contains("shallow") => fetch("--force").await,
        outcome => outcome,
    }?;
    let tree = format!("{OWN_BRANCH}:{}", path.display());
    let listing = git.run("git", &["ls-tree", "-r", "-l", "-z", &tree], b"").await;
    let listing = listing.map_err(|_| {
        Error::io(format!("the repository has no folder {}; correct `path`", path.display()))
    })?;
    let mut wanted = Vec::new();
    for line in listing.split(|byte| *byte == 0) {
        let line = String::from_utf8_lossy(line);
        let Some((about, name)) = line.split_once('\t') else { continue };
        let [mode, kind, blob, size] = about.split_whitespace().collect::<Vec<_>>()[..] else {
            continue;
        };
        if kind != "blob" {
            update.gaps.push((
                name.to_owned(),
                "it is a submodule; add that as a source of its own".into(),
            ));
            continue;
        }
        let entry = Entry {
            version: format!("{mode} {blob}"),
            size: size.parse().unwrap_or(0),
            ..Entry::default()
        };
        let to = update.add(name, entry)?;
        wanted.extend(to.map(|to| Wanted {
            name: name.to_owned(),
            blob: blob.to_owned(),
            to,
            is_symlink: mode == SYMLINK,
        }));
    }
    copy_out(&git, &wanted).await?;
    for Wanted { name, to, .. } in wanted.iter().filter(|it| !it.is_symlink) {
        if fs::metadata(to)?.len() < MAX_POINTER_BYTES && fs::read(to)?.starts_with(LFS_POINTER) {
            update.give_up(name, "it is kept in Git LFS; serve a clone with `dir`");
        }
    }
    Ok(())
}

/// Gives the URL without its password, which every user could read among git's arguments.
fn configure(git: &mut Programs, repository: &Path, url: &str) -> String {
    let mut settings: Vec<_> =
        SETTINGS.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
    let mut headers: Vec<_> =
        git.headers.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    let mut public = url.to_owned();
    if let Some(mut url) = Url::parse(url)
        .ok()
        .filter(|it| it.scheme().starts_with("http") && !it.username().is_empty())
    {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or(""));
        // A name alone is for the user's credential helper, unless it is a token.
        if url.password().is_some() || url.username().len() >= 20 {
            let login: Vec<_> = percent_decode_str(&login).collect();
            headers.push(format!("Authorization: Basic {}", BASE64_STANDARD.encode(login)));
            _ = url.set_password(None).and(url.set_username(""));
            public = url.into();
        }
    }
    // Git would take them along to another server.
    settings.extend((!headers.is_empty()).then(|| ("http.followRedirects".into(), "false".into())));
    settings.extend(headers.into_iter().map(|header| ("http.extraHeader".into(), header)));
    git.set("GIT_CONFIG_COUNT", settings.len().to_string());
    for (number, (key, value)) in settings.into_iter().enumerate() {
        git.set(format!("GIT_CONFIG_KEY_{number}"), key);
        git.set(format!("GIT_CONFIG_VALUE_{number}"), value);
    }
    git.set("GIT_DIR", repository.display().to_string());
    git.set("GIT_TERMINAL_PROMPT", "0");
    git.set("SSH_ASKPASS_REQUIRE", "never");
    git.set("LC_ALL", "C");
    public
}

async fn copy_out(git: &Programs<'_>, wanted: &[Wanted]) -> Result<()> {
    let (mut child, _group) = git.start("git", &["cat-file", "--batch"])?;
    let broken = || Error::io("git could not read what it had fetched");
    let (mut asked, answers) = child.stdin.take().zip(child.stdout.take()).ok_or_else(broken)?;
    let mut answers = BufReader::new(answers);
    for Wanted { blob, to, is_symlink, .. } in wanted {
        asked.write_all(format!("{blob}\n").as_bytes()).await?;
        let mut head = String::new();
        answers.read_line(&mut head).await?;
        let size: u64 =
            head.split_whitespace().nth(2).and_then(|it| it.parse().ok()).ok_or_else(broken)?;
        let mut content = (&mut answers).take(size);
        if *is_symlink {
            // Whether it may be followed is decided as for any folder's.
            let mut target = Vec::new();
            content.read_to_end(&mut target).await?;
            std::os::unix::fs::symlink(std::ffi::OsStr::from_bytes(&target), to)?;
        } else {
            let mut file = tokio::fs::File::create_new(to).await?;
            tokio::io::copy_buf(&mut content, &mut file).await?;
        }
        answers.read_u8().await?;
    }
    Ok(())
}
