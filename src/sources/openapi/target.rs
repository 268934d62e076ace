//! Fills in a path template, so that no value can lead to another operation's path.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::sources::http::append_query;

/// The value of one `{name}` in a path.
pub struct Filling<'a> {
    pub name: &'a str,
    pub argument: &'a str,
    pub encoded: String,
}

/// The names in braces.
pub fn variables(template: &str) -> impl Iterator<Item = &str> {
    template.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

/// Appends the filled `template` to the path of `base`.
pub fn url(mut base: Url, template: &str, fillings: &[Filling], problems: &mut Vec<String>) -> Url {
    // Descriptions use `#` and `?` to tell apart operations that share a path.
    let template = template.split('#').next().unwrap_or_default();
    let (path, query) = template.split_once('?').unwrap_or((template, ""));
    let mut full = base.path().trim_end_matches('/').to_owned();
    for segment in path.strip_prefix('/').unwrap_or(path).split('/') {
        let filled = fill(segment, fillings);
        problems.extend(check_segment(segment, &filled, fillings).err());
        full.push('/');
        full.push_str(&filled);
    }
    base.set_path(&full);
    if !query.is_empty() {
        append_query(&mut base, &fill(query, fillings));
    }
    base
}

/// An encoded value holds no braces, so it is never filled in again.
fn fill(template: &str, fillings: &[Filling]) -> String {
    fillings.iter().fold(template.to_owned(), |text, filling| {
        text.replace(&format!("{{{}}}", filling.name), &filling.encoded)
    })
}

fn check_segment(template: &str, filled: &str, fillings: &[Filling]) -> Result<(), String> {
    let is_here = |filling: &&Filling| variables(template).any(|name| name == filling.name);
    let Some(filling) = fillings.iter().find(is_here) else { return Ok(()) };
    // Some servers decode `%2F` before they route.
    let decoded = percent_decode_str(filled).decode_utf8_lossy();
    let climbs = decoded.split(['/', '\\']).any(|part| part == "..");
    let why = match filled {
        "" => "cannot be empty",
        _ if climbs || filled == "." => "cannot be `.` or have `..` as a part",
        _ => return Ok(()),
    };
    Err(format!("`{}` goes into the URL's path, so it {why}", filling.argument))
}
