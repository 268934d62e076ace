//! Tells which URIs an RFC 6570 template can expand to.

pub struct Template {
    parts: Vec<Part>,
}

enum Part {
    Literal(String),
    /// One or more bytes, none of them in `stops`. Where there is a `lead`, the value follows it,
    /// and both may be missing.
    Value {
        lead: Option<u8>,
        stops: &'static [u8],
    },
}

/// How the URIs of a template go on below a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Below {
    Nothing,
    /// A value may hold slashes, so only the server knows whether this is a folder.
    Perhaps,
    Certainly,
}

impl Template {
    /// `None` if a brace is left open.
    pub fn parse(text: &str) -> Option<Self> {
        let mut pieces = text.split('{');
        let mut parts = vec![Part::Literal(pieces.next()?.to_owned())];
        for piece in pieces {
            let (expression, literal) = piece.split_once('}')?;
            parts.extend(values(expression));
            parts.push(Part::Literal(literal.to_owned()));
        }
        Some(Self { parts })
    }

    pub fn matches(&self, uri: &str) -> bool {
        let ends =
            self.parts.iter().fold(vec![0], |starts, part| part.ends(uri.as_bytes(), &starts));
        ends.contains(&uri.len())
    }

    /// `folder` is a URI that ends in a slash.
    pub fn below(&self, folder: &str) -> Below {
        let folder = folder.as_bytes();
        let mut starts = vec![0];
        let mut verdict = Below::Certainly;
        for part in &self.parts {
            if matches!(part, Part::Value { stops, .. } if !stops.contains(&b'/')) {
                verdict = Below::Perhaps;
            }
            let ends = part.ends(folder, &starts);
            let goes_on = |&start: &usize| match part {
                Part::Literal(text) => text.as_bytes().starts_with(&folder[start..]),
                Part::Value { lead, .. } => folder[start..] == *lead.as_slice(),
            };
            if ends.contains(&folder.len()) || starts.iter().any(goes_on) {
                return verdict;
            }
            starts = ends;
        }
        Below::Nothing
    }
}

fn values(expression: &str) -> Vec<Part> {
    // Servers write `{path*}` for what the standard spells `{+path}`.
    let is_exploded = expression.ends_with('*');
    let (lead, stops, count): (_, &[u8], _) = match expression.bytes().next() {
        Some(b'+') => (None, b"", 1),
        Some(b'#') => (Some(b'#'), b"", 1),
        Some(b'/') if is_exploded => (Some(b'/'), b"?#", 1),
        Some(b'/') => (Some(b'/'), b"/?#", expression.split(',').count()),
        Some(lead @ (b'.' | b';')) => (Some(lead), b"/?#", 1),
        Some(lead @ (b'?' | b'&')) => (Some(lead), b"/#", 1),
        _ if is_exploded => (None, b"?#", 1),
        _ => (None, b"/?#", 1),
    };
    (0..count).map(|_| Part::Value { lead, stops }).collect()
}

impl Part {
    /// Where in `uri` this part can end, given where it can start. Both are in order.
    fn ends(&self, uri: &[u8], starts: &[usize]) -> Vec<usize> {
        match self {
            Self::Literal(text) => {
                let fitting = starts.iter().filter(|&&at| uri[at..].starts_with(text.as_bytes()));
                fitting.map(|at| at + text.len()).collect()
            }
            Self::Value { lead, stops } => {
                let is_start = |at: usize| starts.binary_search(&at).is_ok();
                let may_begin = |at: usize| match lead {
                    Some(lead) => at > 0 && uri[at - 1] == *lead && is_start(at - 1),
                    None => is_start(at),
                };
                let mut is_inside = false;
                let is_end = |&end: &usize| {
                    is_inside = end > 0
                        && (is_inside || may_begin(end - 1))
                        && !stops.contains(&uri[end - 1]);
                    is_inside || lead.is_some() && is_start(end)
                };
                (0..=uri.len()).filter(is_end).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_matches_what_it_expands_to() {
        for (template, fitting, others) in [
            ("a://{x}/b", "a://1/b a://1%2F2/b", "a:///b a://1/2/b a://1/bb"),
            ("a://{x}-{y}.md", "a://1-2-3.md", "a://1.md"),
            ("a://{+x}", "a://1 a://1/2", "a:// b://1"),
            ("a://{x*}/b", "a://1/2/b", "a://1/2"),
            ("a://b{/x,y}", "a://b a://b/1 a://b/1/2", "a://b/1/2/3 a://b1"),
            ("a://b{/x*}", "a://b/1/2/3", "a://b1"),
            ("a://b{.x}{;y}", "a://b.md;y=1 a://b", "a://bmd"),
            ("a://b{?x,y}{&z}{#f}", "a://b a://b?x=1&y=2&z=3#4", "a://b/1"),
        ] {
            let parsed = Template::parse(template).unwrap();
            assert!(fitting.split(' ').all(|uri| parsed.matches(uri)), "{template}");
            assert!(!others.split(' ').any(|uri| parsed.matches(uri)), "{template}");
        }
        assert!(Template::parse("a://{x").is_none());
    }

    #[test]
    fn folders_lead_to_matches() {
        let below = |template, folder| Template::parse(template).unwrap().below(folder);
        assert_eq!(below("a://{x}/b", "a://1/"), Below::Certainly);
        assert_eq!(below("a://{x}/b", "a://1/b/"), Below::Nothing);
        assert_eq!(below("a://b{/x}", "a://b/"), Below::Certainly);
        assert_eq!(below("a://{+x}", "a://1/2/"), Below::Perhaps);
    }
}
