//! Works out how to ask for the next page. Names are compared as [`plain`] gives them.

use reqwest::header::{HeaderMap, LINK};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::link;
use super::page::{Page, plain};
use crate::sources::http::{append_query, encode};

const MORE: [&str; 5] = ["hasmore", "hasnextpage", "hasnext", "more", "moreresults"];
const LAST: [&str; 3] = ["islast", "islastpage", "last"];
const LINKS: [&str; 8] = [
    "next",
    "nexturl",
    "nextlink",
    "odatanextlink",
    "nextpage",
    "nextpageurl",
    "nextpageuri",
    "nextpagelink",
];
/// Fields that hold a cursor, each with the parameters that may take it besides its namesake.
const CURSORS: [(&[&str], &[&str]); 5] = [
    (&["nextoffset", "nextpagestart"], &OFFSETS),
    (
        &["nextcursor", "nextpagetoken", "nexttoken", "nextmarker", "nextpagecursor", "endcursor"],
        &TOKENS,
    ),
    (&["nextpage", "next"], &["cursor", "pagetoken", "after", "page", "pagenumber", "offset"]),
    (&["continue", "continuationtoken", "after", "cursor", "paginationtoken"], &TOKENS),
    (&["offset", "marker", "pagetoken", "bookmark"], &[]),
];
const TOKENS: [&str; 9] = [
    "cursor",
    "pagetoken",
    "startcursor",
    "pagecursor",
    "after",
    "pageafter",
    "paginationtoken",
    "continuationtoken",
    "marker",
];
/// Parameters that take the `id` of the last item.
const AFTER_ITEM: [&str; 3] = ["startingafter", "afterid", "after"];
const OFFSETS: [&str; 6] = ["offset", "skip", "startat", "startindex", "pageoffset", "start"];
const PAGES: [&str; 4] = ["page", "pagenumber", "pagenum", "pageindex"];
const TOTALS: [&str; 6] =
    ["total", "totalcount", "totalresults", "totalitems", "totalsize", "totalelements"];
const PAGE_TOTALS: [&str; 3] = ["totalpages", "pagecount", "lastpage"];

/// A query parameter of the operation.
pub struct Parameter {
    pub name: String,
    /// Whether it may hold a number.
    pub counts: bool,
    /// Its value for the first page, if the description tells.
    pub first: Option<u64>,
}

impl Parameter {
    /// Whether its name says that it chooses a page.
    pub fn chooses_page(&self) -> bool {
        let cursors = CURSORS.iter().flat_map(|(fields, names)| fields.iter().chain(*names));
        let name = plain(&self.name);
        cursors.chain(&AFTER_ITEM).chain(&PAGES).any(|known| *known == name)
    }
}

pub enum Next {
    End,
    /// From the server, and so not to be trusted.
    Link(String),
    Url(Url),
}

#[derive(Default)]
pub struct Pager {
    parameters: Vec<Parameter>,
    /// Whether the server names the next page itself, so that its silence means the end.
    is_led: bool,
    items: u64,
    /// The number of the first page, once the server's answers have shown it.
    first_page: Option<u64>,
    guess: Guess,
}

/// How much was guessed about the page that was last asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Guess {
    #[default]
    Nothing,
    ThatItExists,
    /// It is page 1, which is the first page again unless the server counts from 0.
    ThatItIsTheSecond,
}

impl Pager {
    pub fn new(parameters: Vec<Parameter>) -> Self {
        Self { parameters, ..Self::default() }
    }

    /// Whether "not found" would only mean that the list has ended.
    pub fn is_guessing(&self) -> bool {
        self.guess != Guess::Nothing
    }

    /// Says whether getting the same page again was to be expected.
    pub fn excuse_repeat(&mut self, page: &Page) -> bool {
        if self.guess == Guess::ThatItIsTheSecond {
            self.first_page = Some(1);
            self.items -= page.items().len() as u64;
        }
        self.guess == Guess::ThatItIsTheSecond
    }

    pub fn next(&mut self, url: &Url, headers: &HeaderMap, page: &Page) -> Result<Next, String> {
        if std::mem::take(&mut self.guess) == Guess::ThatItIsTheSecond {
            self.first_page.get_or_insert(0);
        }
        self.items += page.items().len() as u64;
        let flag = |names: &[&str]| first(page, names, Value::as_bool);
        let has_more = flag(&MORE).or(flag(&LAST).map(|is_last| !is_last));
        if let Some(link) = self.link_in_headers(headers) {
            return Ok(Next::Link(link));
        }
        if has_more == Some(false) {
            return Ok(Next::End);
        }
        if let Some(next) = self.named_in_body(url, page) {
            self.is_led = true;
            return Ok(next);
        }
        let says_end = |name: &&str| page.fields(name).iter().any(|it| it.is_null() || *it == "");
        let mut pointers = LINKS.iter().chain(CURSORS[..2].iter().flat_map(|(fields, _)| *fields));
        if has_more.is_none() && (self.is_led || pointers.any(says_end)) {
            return Ok(Next::End);
        }
        match self.counted(url, page, has_more.is_some()) {
            Some((url, guess)) => {
                self.guess = guess;
                Ok(Next::Url(url))
            }
            None if has_more.is_none() => Ok(Next::End),
            None => Err("the server has more, but pages in an unknown way; page by hand".into()),
        }
    }

    fn link_in_headers(&mut self, headers: &HeaderMap) -> Option<String> {
        let values =
            headers.get_all(LINK).iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
        let links: Vec<_> = values.flat_map(link::relations).collect();
        self.is_led |=
            links.iter().any(|(to, _)| matches!(&**to, "next" | "prev" | "first" | "last"));
        links.iter().find(|(to, _)| to == "next").map(|(_, target)| (*target).to_owned())
    }

    fn named_in_body(&self, url: &Url, page: &Page) -> Option<Next> {
        // Beside a field that is named for the next page, the others describe this one.
        let mut named_next = CURSORS[..3].iter().flat_map(|(fields, _)| *fields);
        let is_explicit = named_next.any(|field| !page.fields(field).is_empty());
        let kinds = if is_explicit { &CURSORS[..3] } else { &CURSORS[..] };
        let cursor = kinds.iter().find_map(|(fields, takers)| {
            fields.iter().find_map(|field| {
                let parameter = self.parameter(&[field]).or_else(|| self.parameter(takers))?;
                let value = first(page, &[field], scalar).filter(|value| !is_link(value, url))?;
                // A numeric `offset` tells where this page starts, not the next.
                let is_echo = parameter.counts && *field == "offset";
                (!is_echo).then(|| with(url, &parameter.name, &value))
            })
        });
        let link = first(page, &LINKS, |value| {
            let target = [value, &value["href"], &value["url"]].into_iter().find_map(Value::as_str);
            target
                .filter(|target| {
                    is_link(target, url) || cursor.is_none() && target.starts_with('/')
                })
                .map(str::to_owned)
        });
        link.map(Next::Link).or(cursor.map(Next::Url))
    }

    /// A short page is not the end: a server may cap the size that was asked for.
    fn counted(&self, url: &Url, page: &Page, has_more: bool) -> Option<(Url, Guess)> {
        let mut guess = if has_more { Guess::Nothing } else { Guess::ThatItExists };
        let last = page.items().last()?;
        if let Some(parameter) = self.parameter(&AFTER_ITEM).filter(|_| has_more)
            && let Some(id) = scalar(&last["id"])
        {
            return Some((with(url, &parameter.name, &id), guess));
        }
        let total = |names: &[&str]| first(page, names, Value::as_u64).filter(|_| !has_more);
        if total(&TOTALS) == Some(self.items) {
            return None;
        }
        let position = |names: &[&str], start| {
            // `start` is as often a time, unless the answer counts its items.
            let is_vague = |name: &str| name == "start" && !has_more && total(&TOTALS).is_none();
            let parameter = self.parameter(names).filter(|it| !is_vague(&it.name))?;
            if !parameter.counts && names != PAGES {
                return None;
            }
            let now = match url.query_pairs().find(|(name, _)| *name == parameter.name) {
                Some((_, given)) => given.parse().ok()?,
                None => parameter.first.unwrap_or(start),
            };
            Some((parameter, now))
        };
        let (parameter, next, end) = match position(&OFFSETS[..], 0_u64) {
            Some((offset, now)) => {
                let end =
                    total(&TOTALS).map(|total| total.saturating_add(offset.first.unwrap_or(0)));
                (offset, now.checked_add(page.items().len() as u64)?, end)
            }
            None => {
                let start = first(page, &PAGES, Value::as_u64).filter(|&number| number <= 1);
                let (number, now) = position(&PAGES[..], start.unwrap_or(0))?;
                if now == 0 {
                    guess = Guess::ThatItIsTheSecond;
                }
                let first_page = self.first_page.or(number.first).unwrap_or(now.min(1));
                let end = total(&PAGE_TOTALS).map(|total| total.saturating_add(first_page));
                (number, now.checked_add(1)?, end)
            }
        };
        (end != Some(next)).then(|| (with(url, &parameter.name, &next.to_string()), guess))
    }

    fn parameter(&self, names: &[&str]) -> Option<&Parameter> {
        names.iter().find_map(|name| self.parameters.iter().find(|it| plain(&it.name) == *name))
    }
}

fn first<T>(page: &Page, names: &[&str], read: impl Fn(&Value) -> Option<T>) -> Option<T> {
    names.iter().flat_map(|name| page.fields(name)).find_map(read)
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) if number.as_u64().is_some_and(|n| n > 0) => Some(number.to_string()),
        _ => None,
    }
}

/// A cursor in base64 may start with a slash, too.
fn is_link(text: &str, current: &Url) -> bool {
    ["http://", "https://", "?", current.path()].iter().any(|start| text.starts_with(start))
        || text.starts_with('/') && text.contains('?')
}

/// `url` with one query parameter set, and the others spelled as before.
fn with(url: &Url, name: &str, value: &str) -> Url {
    let is_other =
        |pair: &&str| form_urlencoded::parse(pair.as_bytes()).any(|(key, _)| key != name);
    let others: Vec<_> = url.query().unwrap_or_default().split('&').filter(is_other).collect();
    let mut next = url.clone();
    next.set_query(Some(&others.join("&")));
    append_query(&mut next, &format!("{}={}", encode(name), encode(value)));
    next
}
