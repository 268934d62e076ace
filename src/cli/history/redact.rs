//! `history redact`

use std::io::{self, Read};

use crate::cli::output;
use crate::cli::terminal::client;
use ctxfs_core::encoding::decode;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::reports::Redacted;
use ctxfs_core::wording::count;
use ctxfs_protocol::{Project, Redact, RedactReport};

/// A shorter one would be blanked all over the history, and that cannot be undone.
const MIN_BYTES: usize = 4;

pub fn redact(project: &Project, mut texts: Vec<String>) -> Result<()> {
    if texts.is_empty() {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes)?;
        let lines = decode(&bytes).context(|| "cannot read stdin")?;
        texts.extend(
            lines
                .split(['\r', '\n'])
                .map(str::trim)
                .filter(|line| !line.is_empty())
                .map(String::from),
        );
    }
    if texts.is_empty() || texts.iter().any(|text| text.trim().len() < MIN_BYTES) {
        return Err(Error::invalid(format!(
            "nothing was changed: give texts of at least {MIN_BYTES} bytes each"
        )));
    }
    let given = texts.len();
    let RedactReport { redacted, missing } = client(project).request(Redact { texts })?;
    summary(&redacted).map_or(Ok(()), output::line)?;
    warn_of_the_rest(&redacted);
    // By number, since the texts are secrets.
    let numbers: Vec<_> = missing.iter().map(|at| (at + 1).to_string()).collect();
    let which = match missing.len() {
        0 => return Ok(()),
        all if all == given => "that".to_owned(),
        _ => format!("text {} of the {given}", numbers.join(", ")),
    };
    let why = format!("nothing in the history holds {which}; letter case and spaces count");
    Err(Error::new(libc::ENOENT, why))
}

/// `None` if nothing was blanked.
pub fn summary(&Redacted { records, blobs, summaries, outputs, .. }: &Redacted) -> Option<String> {
    let parts =
        [(records, "record"), (blobs, "blob"), (summaries, "run report"), (outputs, "pad file")];
    let parts: Vec<_> = parts
        .into_iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, noun)| count(number, noun))
        .collect();
    (!parts.is_empty()).then(|| format!("blanked the text in {}", parts.join(", ")))
}

pub fn warn_of_the_rest(&Redacted { requests, held, .. }: &Redacted) {
    if requests > 0 {
        output::complain(format_args!(
            "withdrew {} that held the text",
            count(requests, "request")
        ));
    }
    if held > 0 {
        output::complain(format_args!(
            "the work that is held of {} was not searched; `ctxfs runs --waiting` lists it, and `ctxfs discard` removes it",
            count(held, "run")
        ));
    }
}
