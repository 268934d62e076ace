//! Writes a value in a parameter's `style`.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

use super::parameter::ParameterLocation;
use ctxfs_net::http::encode;

/// Even with `allowReserved`, a value must not end its own pair or change its meaning.
const QUERY_SYNTAX: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%').add(b'&').add(b'+');
/// In a path it must not end its segment, or the path.
const PATH_SYNTAX: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'/')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    /// Only Swagger 2.0 has this, or a delimited style outside a query.
    TabDelimited,
    DeepObject,
    /// Like a form, with nothing percent-encoded.
    Cookie,
}

impl Style {
    pub fn of(location: ParameterLocation, name: Option<&str>) -> Self {
        match (location, name) {
            (_, Some("spaceDelimited")) => Self::SpaceDelimited,
            (_, Some("pipeDelimited")) => Self::PipeDelimited,
            (_, Some("tabDelimited")) => Self::TabDelimited,
            (ParameterLocation::Path, Some("label")) => Self::Label,
            (ParameterLocation::Path, Some("matrix")) => Self::Matrix,
            (ParameterLocation::Path | ParameterLocation::Header, _) => Self::Simple,
            (ParameterLocation::Query, Some("deepObject")) => Self::DeepObject,
            (ParameterLocation::Cookie, Some("cookie")) => Self::Cookie,
            (ParameterLocation::Query | ParameterLocation::Cookie, _) => Self::Form,
        }
    }

    /// What stands between members: as it is, and in a URL.
    fn separator(self) -> (&'static str, &'static str) {
        match self {
            Self::SpaceDelimited => (" ", "%20"),
            Self::PipeDelimited => ("|", "%7C"),
            Self::TabDelimited => ("\t", "%09"),
            _ => (",", ","),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Format {
    pub style: Style,
    pub explode: bool,
    pub allow_reserved: bool,
    /// In a path, its slashes stay.
    pub spans_segments: bool,
    /// The whole value is one JSON text.
    pub as_json: bool,
}

/// A value's encoded members, each with its key if the value is an object.
type Members = Vec<(Option<String>, String)>;

impl Format {
    /// With every reserved character encoded.
    pub fn new(style: Style, explode: bool) -> Self {
        Self { style, explode, allow_reserved: false, spans_segments: false, as_json: false }
    }

    pub fn strict(self) -> Self {
        Self { allow_reserved: false, spans_segments: false, ..self }
    }

    /// What stands in for `{name}` in a path.
    pub fn path(self, name: &str, value: &Value) -> String {
        let in_segment = |text: &str| match self.allow_reserved {
            true => encode_syntax(text, PATH_SYNTAX),
            false => encode(text),
        };
        let members = self.members(value, |text| match self.spans_segments {
            true => text.split('/').map(in_segment).collect::<Vec<_>>().join("/"),
            false => in_segment(text),
        });
        match self.style {
            Style::Matrix => {
                let pairs = self.named(&encode(name), members, ",");
                pairs.iter().map(|pair| format!(";{}", pair.trim_end_matches('='))).collect()
            }
            Style::Label => {
                format!(".{}", self.joined(members, if self.explode { "." } else { "," }))
            }
            _ => self.joined(members, self.style.separator().1),
        }
    }

    pub fn header(self, value: &Value) -> String {
        self.joined(self.members(value, str::to_owned), self.style.separator().0)
    }

    /// The encoded `name=value` pairs of a query, a cookie or a form.
    pub fn pairs(self, name: &str, value: &Value) -> Vec<String> {
        if self.style == Style::DeepObject && !self.as_json {
            return bracketed(encode(name), value);
        }
        let (_, separator) = self.style.separator();
        if self.style == Style::Cookie {
            return self.named(name, self.members(value, str::to_owned), separator);
        }
        let escape = |text: &str| match self.allow_reserved {
            true => encode_syntax(text, QUERY_SYNTAX),
            false => encode(text),
        };
        self.named(&encode(name), self.members(value, escape), separator)
    }

    /// Whether [`Self::pairs`] names each member of an object by its key alone.
    pub fn spreads_keys(self) -> bool {
        let has_pairs = matches!(
            self.style,
            Style::Form | Style::Cookie | Style::SpaceDelimited | Style::PipeDelimited
        );
        has_pairs && self.explode && !self.as_json
    }

    fn members(self, value: &Value, escape: impl Fn(&str) -> String) -> Members {
        let member = |value: &Value| match value.as_array() {
            Some(items) if self.style.separator().0 != "," => {
                items.iter().map(|item| escape(&text(item))).collect::<Vec<_>>().join(",")
            }
            _ => escape(&text(value)),
        };
        match value {
            _ if self.as_json => vec![(None, escape(&value.to_string()))],
            Value::Array(items) => items.iter().map(|item| (None, member(item))).collect(),
            Value::Object(object) => {
                // A key is followed by `=`, so it cannot hold one.
                let key = |key: &str| Some(escape(key).replace('=', "%3D"));
                let repeated = |(name, value): (&String, &Value)| match value.as_array() {
                    Some(items) if self.spreads_keys() => {
                        items.iter().map(|item| (key(name), member(item))).collect()
                    }
                    _ => vec![(key(name), member(value))],
                };
                object.iter().flat_map(repeated).collect()
            }
            scalar => vec![(None, member(scalar))],
        }
    }

    fn named(self, name: &str, members: Members, separator: &str) -> Vec<String> {
        if !self.explode {
            return vec![format!("{name}={}", self.joined(members, separator))];
        }
        let pair = |(key, value): (Option<String>, _)| {
            format!("{}={value}", key.as_deref().unwrap_or(name))
        };
        members.into_iter().map(pair).collect()
    }

    fn joined(self, members: Members, separator: &str) -> String {
        let after_key = if self.explode { "=" } else { separator };
        let texts = members.into_iter().map(|(key, value)| match key {
            Some(key) => format!("{key}{after_key}{value}"),
            None => value,
        });
        texts.collect::<Vec<_>>().join(separator)
    }
}

/// `a[b][0]=c`, to any depth.
fn bracketed(name: String, value: &Value) -> Vec<String> {
    let below = |key: String, value: &Value| match value.as_object() {
        Some(object) if object.is_empty() => vec![format!("{name}%5B{key}%5D=")],
        _ => bracketed(format!("{name}%5B{key}%5D"), value),
    };
    match value {
        Value::Object(object) => object.iter().flat_map(|(key, v)| below(encode(key), v)).collect(),
        // This is how such APIs are told to clear a list.
        Value::Array(items) if items.is_empty() => vec![format!("{name}=")],
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(index, v)| below(index.to_string(), v)).collect()
        }
        scalar => vec![format!("{name}={}", encode(&text(scalar)))],
    }
}

/// What is percent-encoded already stays as it is.
fn encode_syntax(text: &str, syntax: &'static AsciiSet) -> String {
    let mut parts = text.split('%').map(|part| utf8_percent_encode(part, syntax).to_string());
    let first = parts.next().unwrap_or_default();
    parts.fold(first, |encoded, part| {
        let is_triplet =
            part.get(..2).is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
        encoded + if is_triplet { "%" } else { "%25" } + &part
    })
}

/// No style says how to nest, so a nested value is JSON.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A string, an array and an object, each in `style`.
    fn written(style: Style, explode: bool) -> [String; 3] {
        let format = Format::new(style, explode);
        [json!("a,b"), json!(["x", 2]), json!({"k": 1, "l": true})].map(|value| match style {
            Style::Simple | Style::Label | Style::Matrix => format.path("p", &value),
            _ => format.pairs("p", &value).join("&"),
        })
    }

    #[test]
    fn every_style_is_written_as_the_standard_says() {
        for (style, explode, expected) in [
            (Style::Simple, false, ["a%2Cb", "x,2", "k,1,l,true"]),
            (Style::Simple, true, ["a%2Cb", "x,2", "k=1,l=true"]),
            (Style::Label, false, [".a%2Cb", ".x,2", ".k,1,l,true"]),
            (Style::Label, true, [".a%2Cb", ".x.2", ".k=1.l=true"]),
            (Style::Matrix, false, [";p=a%2Cb", ";p=x,2", ";p=k,1,l,true"]),
            (Style::Matrix, true, [";p=a%2Cb", ";p=x;p=2", ";k=1;l=true"]),
            (Style::Form, false, ["p=a%2Cb", "p=x,2", "p=k,1,l,true"]),
            (Style::Form, true, ["p=a%2Cb", "p=x&p=2", "k=1&l=true"]),
            (Style::SpaceDelimited, false, ["p=a%2Cb", "p=x%202", "p=k%201%20l%20true"]),
            (Style::PipeDelimited, false, ["p=a%2Cb", "p=x%7C2", "p=k%7C1%7Cl%7Ctrue"]),
            (
                Style::DeepObject,
                true,
                ["p=a%2Cb", "p%5B0%5D=x&p%5B1%5D=2", "p%5Bk%5D=1&p%5Bl%5D=true"],
            ),
        ] {
            assert_eq!(written(style, explode), expected, "{style:?} {explode}");
        }
    }

    #[test]
    fn a_reserved_value_cannot_start_another_pair() {
        let format = Format { allow_reserved: true, ..Format::new(Style::Form, true) };
        assert_eq!(format.pairs("p", &json!("a/b:c&d=1#e")), ["p=a/b:c%26d=1%23e"]);
        assert_eq!(format.pairs("p", &json!("a%20b 5%")), ["p=a%20b%205%25"]);
    }

    #[test]
    fn an_inner_list_is_repeated_or_joined_by_commas() {
        let format = Format::new;
        assert_eq!(format(Style::Form, true).pairs("q", &json!({"l": [1, 2]})), ["l=1", "l=2"]);
        assert_eq!(
            format(Style::PipeDelimited, false).pairs("p", &json!([[1, 2], [3]])),
            ["p=1,2%7C3"]
        );
    }
}
