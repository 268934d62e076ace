//! Fills in a path template, so that no value can lead to another operation's path.

use percent_encoding::percent_decode_str;
use url::Url;

use ctxfs_net::http::append_query;

/// The value of one `{name}` in a path.
#[derive(PartialEq)]
pub struct PathValue<'a> {
    pub name: &'a str,
    pub argument: &'a str,
    pub encoded: String,
}

/// What stands in braces: `name`, `+name`, `name+`, `*name`, `name*` or `name=shelves/*`.
#[derive(Clone, Copy)]
pub struct Variable<'a> {
    pub name: &'a str,
    /// Whether it takes RFC 6570's reserved expansion.
    pub is_reserved: bool,
    pub spans_segments: bool,
    /// The segments that its value must have, where `*` is any one and `**` any number.
    form: Option<&'a str>,
}

impl<'a> Variable<'a> {
    fn new(inside: &'a str) -> Self {
        let (marked, form) = inside.split_once('=').map_or((inside, None), |(a, b)| (a, Some(b)));
        let name = marked.trim_matches(['+', '*']);
        let spans_segments = name != marked || form.is_some_and(|form| form != "*");
        Self { name, is_reserved: marked.starts_with('+'), spans_segments, form }
    }
}

/// Each variable, with the text before it. The last piece has only text.
fn pieces(mut template: &str) -> Vec<(&str, Option<Variable<'_>>)> {
    let mut pieces = Vec::new();
    while let Some((before, rest)) = template.split_once('{')
        && let Some((inside, after)) = rest.split_once('}')
    {
        pieces.push((before, Some(Variable::new(inside))));
        template = after;
    }
    pieces.push((template, None));
    pieces
}

pub fn variables(template: &str) -> impl Iterator<Item = Variable<'_>> {
    pieces(template).into_iter().filter_map(|(_, variable)| variable)
}

/// Descriptions use `#` and `?` to tell apart operations that share a path.
fn path_and_query(template: &str) -> (&str, &str) {
    let template = template.split('#').next().unwrap_or_default();
    template.split_once('?').unwrap_or((template, ""))
}

/// Appends the filled `template` to the path of `base`, with the pairs of its query that it `keeps`.
pub fn url(
    mut base: Url,
    template: &str,
    path_values: &[PathValue],
    keeps: impl Fn(&str) -> bool,
    problems: &mut Vec<String>,
) -> Url {
    let (path, query) = path_and_query(template);
    let filled = fill(path.strip_prefix('/').unwrap_or(path), path_values, problems);
    let full = format!("{}/{filled}", base.path().trim_end_matches('/'));
    base.set_path(&full);
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        if keeps(pair.split('=').next().unwrap_or_default()) {
            append_query(&mut base, &fill(pair, path_values, &mut Vec::new()));
        }
    }
    base
}

fn fill(template: &str, path_values: &[PathValue], problems: &mut Vec<String>) -> String {
    let mut filled = String::new();
    let mut values = Vec::new();
    for (text, variable) in pieces(template) {
        filled += text;
        let path_value =
            |it: Variable| path_values.iter().find(|path_value| path_value.name == it.name);
        let Some((variable, path_value)) = variable.and_then(|it| Some((it, path_value(it)?)))
        else {
            continue;
        };
        // Such values are often given with the slash that the template has already.
        let is_at_start = filled.is_empty() || filled.ends_with('/');
        let value = path_value.encoded.strip_prefix('/').filter(|_| is_at_start);
        let value = value.unwrap_or(&path_value.encoded);
        values.push((variable, path_value.argument, filled.len()..filled.len() + value.len()));
        filled += value;
    }
    for (variable, argument, range) in values {
        let start = filled[..range.start].rfind('/').map_or(0, |slash| slash + 1);
        let end = filled[range.end..].find('/').map_or(filled.len(), |slash| range.end + slash);
        let why = flaw(&filled[start..end]).map(str::to_owned).or_else(|| {
            let form = variable.form.filter(|form| !has_form(&filled[range], form))?;
            Some(format!("must have the form {form}"))
        });
        problems
            .extend(why.map(|why| format!("`{argument}` goes into the URL's path, so it {why}")));
    }
    filled
}

fn flaw(segments: &str) -> Option<&'static str> {
    // Some servers decode `%2F` before they route.
    let decoded = percent_decode_str(segments).decode_utf8_lossy();
    let climbs = decoded.split(['/', '\\']).any(|part| part == "..");
    let is_here = |part: &str| part == "." || part.eq_ignore_ascii_case("%2e");
    match segments {
        "" => Some("cannot be empty"),
        _ if climbs || segments.split('/').any(is_here) => {
            Some("cannot be `.` or have `..` as a part")
        }
        _ if segments.starts_with('/') || segments.contains("//") => {
            Some("cannot have an empty part")
        }
        _ => None,
    }
}

fn has_form(value: &str, form: &str) -> bool {
    let mut segments = value.split('/');
    for wanted in form.split('/') {
        match segments.next() {
            _ if wanted == "**" => return true,
            Some(segment) if wanted == "*" || wanted == segment => {}
            _ => return false,
        }
    }
    segments.next().is_none()
}

/// Whether the filled path is also that of one of `others`, which spells out more of it.
pub fn fits_another<'a>(
    template: &str,
    path_values: &[PathValue],
    others: impl Iterator<Item = &'a str>,
) -> bool {
    let own = path_and_query(template).0;
    let path = fill(own, path_values, &mut Vec::new());
    let spelled = |path: &str| pieces(path).iter().map(|(text, _)| text.len()).sum::<usize>();
    // The other's value may span segments where this one's does.
    let shared: Vec<_> =
        path_values.iter().filter(|it| it.encoded.contains('/')).map(|it| it.name).collect();
    let fits = |other: &str| {
        let mut ends = vec![0];
        for (text, variable) in pieces(other) {
            ends.retain(|at| path.as_bytes()[*at..].starts_with(text.as_bytes()));
            ends.iter_mut().for_each(|at| *at += text.len());
            let Some(variable) = variable else { break };
            let spans = variable.spans_segments || shared.contains(&variable.name);
            let mut is_open = false;
            let reached = (0..path.len()).filter(|at| {
                is_open |= ends.binary_search(at).is_ok();
                is_open &= spans || path.as_bytes()[*at] != b'/';
                is_open
            });
            ends = reached.map(|at| at + 1).collect();
        }
        ends.contains(&path.len())
    };
    others.map(|other| path_and_query(other).0).any(|it| spelled(it) > spelled(own) && fits(it))
}
