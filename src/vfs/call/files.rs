//! Gets from the caller the files that a command line names.

use std::io;

use serde_json::Value;

use super::channel::Channel;
use super::example::is_file;
use super::flags::{CommandLine, Given};
use super::shape::Shape;
use ctxfs_core::action::{Operation, Uploads};
use ctxfs_core::encoding::decode;
use ctxfs_core::share::Claim;
use ctxfs_core::upload::{IN_MEMORY, Spool};
use ctxfs_core::wording::shown;

/// Each holds some memory or a file descriptor.
const MAX_UPLOADS: usize = 100;
/// For a file that is only looked at, which may be a device without end.
const MAX_LOOKED_AT_MIB: u64 = 256;

/// What a call's uploads take until it ends, and what all of its agent's may.
pub struct Spooled {
    pub claim: Claim,
    pub quota: Option<u64>,
}

/// What an action does with a file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Text,
    Uploaded,
    /// The argument is its path, so it needs no `-file`.
    LookedAt,
}

/// Replaces each file with its text, or with the label of an upload where `operation` takes one.
pub async fn read(
    line: &mut CommandLine<'_>,
    operation: &dyn Operation,
    channel: &mut Channel,
    spooled: &mut Spooled,
) -> io::Result<Uploads> {
    let mut mistaken = Vec::new();
    let json = line.json.iter_mut().map(|given| ("--json", Use::Text, given));
    let flags = line.assignments.iter_mut().map(|each| {
        let name = if let [name] = &each.target.path[..] { Some(name) } else { None };
        let usage = match name {
            Some(name) if operation.names_file(name) => Use::LookedAt,
            Some(name) if operation.takes_upload(name, &line.options) => Use::Uploaded,
            _ => Use::Text,
        };
        if usage == Use::LookedAt
            && let Given::Text(path) = &each.given
        {
            each.given = Given::File(path.clone().into_bytes());
        }
        if let Given::Text(text) = &each.given
            && is_meant_as_path(text, &each.target.shape, usage)
        {
            let flag = &each.flag;
            mistaken.push(format!(
                "{flag} takes a file's content: to send a file, write {flag}-file PATH; \
                 to send text, put it in --json, or pipe it to {flag}-file -"
            ));
            each.given = Given::Unusable;
        }
        (each.flag.as_str(), usage, &mut each.given)
    });
    let mut uploads = Uploads::new();
    let mut stdin_is_used = false;
    for (flag, usage, given) in json.chain(flags).collect::<Vec<_>>() {
        let Given::File(path) = given else { continue };
        let is_upload = usage != Use::Text;
        let text = if path == b"-" && stdin_is_used {
            Err("only one flag can read stdin".to_owned())
        } else if is_upload && uploads.len() >= MAX_UPLOADS {
            Err(format!("a call takes at most {MAX_UPLOADS} files"))
        } else if is_upload {
            let most_mib = (usage == Use::LookedAt).then_some(MAX_LOOKED_AT_MIB);
            upload(path, most_mib, channel, spooled, &mut uploads).await?
        } else {
            let text =
                |bytes: Vec<u8>| decode(&bytes).map(Into::into).map_err(|why| why.to_string());
            channel.fetch(path).await?.and_then(text)
        };
        stdin_is_used |= path == b"-";
        *given = match text {
            Ok(text) => Given::Text(text),
            Err(why) => {
                line.problems.push(format!("{flag}: cannot use {}: {why}", shown(path)));
                Given::Unusable
            }
        };
    }
    line.problems.extend(mistaken);
    Ok(uploads)
}

/// One line is never meant as a file's bytes. Where an argument may be text too, the value's look decides.
fn is_meant_as_path(text: &str, shape: &Shape, usage: Use) -> bool {
    if shape.keyword("format").is_some_and(|format| format == "byte") {
        return text.contains('.');
    }
    if usage != Use::Uploaded && !is_file(shape) || text.trim().contains('\n') {
        return false;
    }
    let is_one_word = !text.contains(|c: char| c.is_whitespace() || "<{[=".contains(c));
    let has_extension = mime_guess::from_path(text).first().is_some() && !text.contains("://");
    let is_path = has_extension && !text.contains('@')
        || text.starts_with(['@', '/', '~'])
        || text.starts_with("./");
    let is_markup = text.trim_start().starts_with(['<', '{', '[']);
    let media = shape.keyword("contentMediaType").and_then(Value::as_str).unwrap_or_default();
    let is_text = ["text", "xml", "json", "yaml"].iter().any(|kind| media.contains(kind));
    let is_content = is_text && (is_markup || !is_one_word && !is_path);
    usage == Use::Uploaded && is_file(shape) && !is_content
        || is_one_word && (is_path || text == "-")
}

/// Gives the upload's label, or the caller's reason for not handing it over.
async fn upload(
    path: &[u8],
    most_mib: Option<u64>,
    channel: &mut Channel,
    spooled: &mut Spooled,
    uploads: &mut Uploads,
) -> io::Result<Result<String, String>> {
    let unheld = |error| io::Error::other(format!("cannot take in {}: {error}", shown(path)));
    let mut spool = Spool::default();
    let mut size = 0;
    channel.ask_for(path).await?;
    loop {
        match channel.incoming.upload_piece().await? {
            Ok(Some(bytes)) => {
                let held = bytes.len().min(IN_MEMORY.saturating_sub(size as usize));
                channel
                    .incoming
                    .memory
                    .grow(held)
                    .map_err(|why| unheld(io::Error::other(why.to_string())))?;
                size += bytes.len() as u64;
                let quota = spooled.quota.unwrap_or(u64::MAX);
                if !spooled.claim.grow(bytes.len() as u64, quota) {
                    return Err(unheld(io::Error::other(format!(
                        "this agent's uploads in flight would exceed its quota of {quota} bytes; \
                         send less at once, or ask the operator to raise `quota`"
                    ))));
                }
                if let Some(most) = most_mib.filter(|most| size > most << 20) {
                    return Err(unheld(io::Error::other(format!(
                        "it is over {most} MB; try `ls -l`"
                    ))));
                }
                spool = spool.add(&bytes).await.map_err(unheld)?;
            }
            Ok(None) => break,
            Err(why) => return Ok(Err(why)),
        }
    }
    let name = path.rsplit(|byte| *byte == b'/').next().filter(|_| path != b"-");
    let name = name.map(|name| String::from_utf8_lossy(name).into_owned());
    let upload = spool.finish(name).await.map_err(unheld)?;
    let label = upload.label();
    uploads.insert(label.clone(), upload);
    Ok(Ok(label))
}
