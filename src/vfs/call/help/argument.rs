//! `--help --arg NAME`: one argument, or one place inside it.

use serde_json::Value;

use super::flags::{describe_members, is_deprecated};
use super::outline::{joined, keys, kind, plain};
use super::prose::gist;
use crate::call::names::{ARGUMENT_PREFIX, Names, Reserved, nearest};
use crate::call::shape::{Shape, type_of};
use ctxfs_core::wording::{brief, printable, shell_word, shown};

/// For an argument with keys to list too, and for one without.
const DESCRIPTION_BYTES: [usize; 2] = [240, 900];
/// Members get a line each if that takes no more, and are otherwise only named.
const MEMBERS_BYTES: usize = 600;
/// Every value is listed, since a caller has no other short way to learn it.
const CHOICES_BYTES: usize = 4000;
const MAX_LIST_DEPTH: usize = 4;
const BOUNDS: &str = "pattern minLength maxLength exclusiveMinimum exclusiveMaximum multipleOf \
    minItems maxItems";

/// The value of `--arg` on a command line that asks for help. It is empty if it was left out.
pub fn asked_about(words: &[Vec<u8>]) -> Option<String> {
    let flags = words.split(|word| word == b"--").next()?;
    let inline = flags.iter().find_map(|word| word.strip_prefix(b"--arg="));
    let next = || {
        let at = flags.iter().position(|word| word == b"--arg")?;
        Some(flags.get(at + 1).map_or(&b""[..], Vec::as_slice))
    };
    inline.or_else(next).map(|name| String::from_utf8_lossy(name).into_owned())
}

/// `path` is as a flag or an error spells it: `spec.containers[0].ports`. An error names what is there.
pub fn explain(names: &Names, path: &str) -> Result<String, String> {
    let Place { spelling, shape, is_required } =
        find(names, path).map_err(|why| printable(&why))?;
    let inner = within_lists(&shape);
    let has_members = !inner.names().is_empty();
    let types = Vec::from_iter(shape.types()).join("|");
    let outline = match has_members || inner.choices().len() > 1 {
        true => types.replace("array", "list"),
        false => kind(&shape),
    };
    let mut notes = vec![if is_required { "required" } else { "optional" }.to_owned()];
    notes.extend(shape.default().map(|default| format!("default {}", brief(&plain(default), 80))));
    notes.extend(is_deprecated(&shape).then(|| "deprecated".into()));
    notes.extend(BOUNDS.split_whitespace().filter_map(|bound| {
        let value = shape.keyword(bound).or(inner.keyword(bound))?;
        Some(format!("{bound} {}", brief(&plain(value), 200)))
    }));
    let mut lines = vec![format!("--{spelling} {outline} ({})", notes.join(", "))];
    let description = shape.keyword("description").or(inner.keyword("description"));
    lines.extend(description.and_then(Value::as_str).map(|text| {
        let start = gist(text, DESCRIPTION_BYTES[usize::from(!has_members)]);
        let is_cut = !start.ends_with("...") && start != gist(text, usize::MAX);
        start + if is_cut { " ..." } else { "" }
    }));
    if let choices @ [_, _, ..] = &inner.choices()[..] {
        let is_open =
            |name: &&str| inner.takes_any(name) || choices.iter().all(|it| type_of(it) != *name);
        let others =
            inner.types().into_iter().filter(is_open).map(|name| format!(", or any {name}"));
        let listed = joined(choices.iter().map(|it| plain(it)), "|", CHOICES_BYTES);
        lines.push(format!("Values: {listed}{}", others.collect::<String>()));
    }
    if has_members {
        let title = if shape.names_type("array") { "Keys of each item" } else { "Keys" };
        lines.push(match describe_members(&inner, MEMBERS_BYTES) {
            Some(rows) => format!("{title} (? is optional):\n{rows}"),
            None => format!("{title} (? is optional): {}", keys(&inner)),
        });
        let help = Reserved::Help.flag(names);
        lines.push(format!("More: {help} --arg {}", shell_word(&format!("{spelling}.KEY"))));
    } else if let Some(others) = inner.keyword("additionalProperties").filter(|it| it.is_object()) {
        let values =
            others.as_object().filter(|it| !it.is_empty()).map(|_| kind(&inner.property("")));
        lines.push(format!("Any keys, with values of type {}", values.as_deref().unwrap_or("any")));
    }
    lines.retain(|line| !line.is_empty());
    Ok(printable(&lines.join("\n")))
}

struct Place<'a> {
    spelling: String,
    shape: Shape<'a>,
    is_required: bool,
}

fn find<'a>(names: &Names<'a>, path: &str) -> Result<Place<'a>, String> {
    let path = path.trim_start_matches('-');
    let mut rest =
        path.strip_prefix(ARGUMENT_PREFIX).filter(|_| !names.contains("arg")).unwrap_or(path);
    let mut place =
        Place { spelling: String::new(), shape: names.shape.clone(), is_required: true };
    loop {
        let here = Names::of(within_lists(&place.shape));
        // A name may itself hold dots or brackets, so the longest wins.
        let ends = [rest.len()].into_iter().chain(rest.rmatch_indices(['.', '[']).map(|it| it.0));
        let Some((name, end)) =
            ends.into_iter().find_map(|end| Some((here.find(&rest[..end])?, end)))
        else {
            if place.spelling.is_empty()
                || !here.shape.allows_type("object")
                || !here.shape.is_open()
            {
                return Err(not_found(&place, &here, rest));
            }
            let spelling = format!("{}.{rest}", place.spelling);
            return Ok(Place { spelling, shape: here.shape.property(rest), is_required: false });
        };
        place = Place {
            spelling: match &*place.spelling {
                "" => names.flag(name)[2..].to_owned(),
                above => format!("{above}.{name}"),
            },
            shape: here.shape.property(name),
            is_required: here.shape.first_choice().required().contains(name),
        };
        rest = rest[end..].trim_start_matches(|c: char| c.is_ascii_digit() || "[]".contains(c));
        match rest.strip_prefix('.') {
            None if rest.is_empty() => return Ok(place),
            further => rest = further.unwrap_or(rest),
        }
    }
}

fn not_found(place: &Place, here: &Names, rest: &str) -> String {
    let name = rest.split('.').next().unwrap_or_default();
    let hint = nearest(name, here.iter()).map(|it| format!("; did you mean {}?", shown(it)));
    let start = match &*place.spelling {
        "" if name.is_empty() => "--arg needs the name of an argument".to_owned(),
        "" => format!("there is no argument {}", shown(name)),
        above => format!("--{above} has no key {}", shown(name)),
    };
    let known = match here.iter().next() {
        Some(_) => format!("Valid here: {}", keys(&here.shape)),
        None => "The description names none there.".to_owned(),
    };
    format!("{start}{}\n{known}", hint.unwrap_or_default())
}

/// What a list holds, or else the shape itself.
fn within_lists<'a>(shape: &Shape<'a>) -> Shape<'a> {
    let is_list = |shape: &Shape| shape.names_type("array") && shape.names().is_empty();
    (0..MAX_LIST_DEPTH)
        .fold(shape.clone(), |shape, _| if is_list(&shape) { shape.items() } else { shape })
}
