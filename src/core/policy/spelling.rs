//! A remote document is named by a URI, which has many spellings. `hide` covers them all.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

/// Servers differ in how often they decode.
const MAX_DECODINGS: usize = 4;

/// The path as the most lenient server would read it, if that differs.
pub fn plain(path: &Path) -> Option<PathBuf> {
    let rest = path.to_str()?.strip_prefix("knowledge/")?;
    let is_respelt = rest.contains(['%', '?', '#', ';', '\\'])
        || rest.contains("/_/")
        || rest.split('/').any(|name| plain_number(name).is_some_and(|it| it != name));
    if !is_respelt {
        return None;
    }
    let (source, rest) = rest.split_once('/')?;
    let decode = |text: String, _| percent_decode_str(&text).decode_utf8_lossy().into_owned();
    let decoded = (0..MAX_DECODINGS).fold(rest.to_owned(), decode);
    let mut names = Vec::new();
    for name in decoded.split(['?', '#']).next()?.split(['/', '\\']) {
        match name.split(';').next()? {
            "" | "." => {}
            // It stands for an empty part, which counts only as the URI's host.
            "_" if names.len() != 1 => {}
            ".." => _ = names.pop(),
            name => names.push(plain_number(name).unwrap_or_else(|| name.to_owned())),
        }
    }
    Some(["knowledge", source].into_iter().chain(names.iter().map(String::as_str)).collect())
}

/// `07`, `+7` and `7.0` are all 7.
fn plain_number(name: &str) -> Option<String> {
    let number = name.trim().parse::<f64>().ok()?;
    (number.fract() == 0.0 && number.abs() < 1e15).then(|| number.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_leads_to_one() {
        for other in [
            "d/f/pay%2Etxt",
            "d/f/%2570ay.txt",
            "d/f%2Fpay.txt",
            "d/f/_/pay.txt",
            "d/f/pay.txt?v=1",
            "d/f/x%2F..%2Fpay.txt",
        ] {
            let plain = plain(&Path::new("knowledge/s").join(other));
            assert_eq!(plain, Some("knowledge/s/d/f/pay.txt".into()), "{other}");
        }
        for seven in ["07", "+7", "7.0", "%2B7"] {
            assert_eq!(plain(&Path::new("knowledge/s").join(seven)), Some("knowledge/s/7".into()));
        }
    }
}
