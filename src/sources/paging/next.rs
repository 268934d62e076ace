//! Works out how to ask for the next page, and whether the list may be called whole without one.

use url::Url;

use super::count::{Counter, Guess};
use super::hints::{Hints, PAGE_NUMBERS, PAGE_SIZES, Total};
use super::page::{Field, Page, is_blank, text_of};
use super::parameter::{OFFSETS, Parameter, TOKENS};
use super::{Ambiguity, Paging, WHOLE, quoted};
use ctxfs_config::AnswerField;
use ctxfs_core::wording::is_among;
use ctxfs_net::http::Request;

const USUAL_PAGE_SIZES: [u64; 11] = [10, 15, 20, 25, 30, 50, 100, 200, 250, 500, 1000];

pub enum Next {
    /// From the server, and so not to be trusted.
    Link(String),
    /// Gives the parameter this JSON.
    Set(Parameter, String),
}

/// A page, with the request that it answers.
pub struct Answer<'a> {
    pub request: &'a Request,
    pub page: &'a Page<'a>,
    pub items: &'a [&'a str],
    pub hints: Hints<'a>,
}

pub struct Pager<'a> {
    paging: &'a Paging,
    pub counter: Counter<'a>,
    /// Whether the server names the next page itself, so that its silence means the end.
    is_led: bool,
    /// How many items lie before the next page. Unknown if the caller chose a page to start from.
    position: Option<u64>,
    /// Known only if the list was read from its start.
    pages: Option<u64>,
    total: Option<Total>,
    page_total: Option<Total>,
}

impl<'a> Pager<'a> {
    pub fn new(paging: &'a Paging, first: &Request) -> Self {
        let mut position = Some(0);
        for parameter in paging.parameters.iter().filter(|it| paging.pages_by(it)) {
            let Some(given) = parameter.get(first) else { continue };
            let is_offset = paging
                .counter(&paging.rule.offset, OFFSETS)
                .is_some_and(|it| it.name == parameter.name);
            position = match given.parse::<u64>() {
                Ok(offset) if is_offset => {
                    Some(offset.saturating_sub(parameter.first().unwrap_or(0)))
                }
                Ok(number) if number <= parameter.first().unwrap_or(1) => position,
                _ => None,
            };
        }
        let pages = position.filter(|skipped| *skipped == 0);
        Self {
            paging,
            counter: Counter::new(paging),
            is_led: false,
            position,
            pages,
            total: None,
            page_total: None,
        }
    }

    /// Takes in a page whose items are new.
    pub fn note(&mut self, answer: &Answer) {
        self.position = self.position.map(|at| at.saturating_add(answer.items.len() as u64));
        self.pages = self.pages.map(|pages| pages + 1);
        self.is_led |= answer.hints.is_led;
        let total = match &self.paging.rule.total {
            AnswerField::Unstated => answer.hints.total.clone(),
            AnswerField::Absent => None,
            AnswerField::At(place) => {
                let count = answer.page.at(place, &[]).and_then(|it| text_of(it).parse().ok());
                count.map(|count| Total { count, place: place.clone(), is_exact: true })
            }
        };
        self.page_total = answer.hints.page_total.clone().or(self.page_total.take());
        // Some servers state it on the first page alone, and zero on the others.
        self.total = total.filter(|total| total.count > 0).or(self.total.take());
    }

    /// `None` if there is no way on.
    pub fn next(&mut self, answer: &Answer) -> Option<Next> {
        let rule = &self.paging.rule;
        let hints = &answer.hints;
        self.counter.guess = Guess::Nothing;
        let in_link_header = hints.pointers.iter().any(|it| it.is_header && it.path[0] == "link");
        if hints.is_last && !in_link_header {
            return None;
        }
        match &rule.cursor {
            AnswerField::Absent => return None,
            AnswerField::At(place) => return self.as_configured(place, answer),
            AnswerField::Unstated => {}
        }
        let must_count = rule.offset.is_some() || rule.page.is_some();
        if !must_count && let Some(next) = self.as_named(answer) {
            self.is_led = true;
            return Some(next);
        }
        let is_sure = hints.more.is_some()
            || !hints.pointers.is_empty()
            || self.unmet_total(answer).is_some();
        let is_flagged = hints.more.is_some() || !hints.pointers.is_empty();
        if !is_flagged && (self.is_total_reached(answer) || self.is_led && !is_sure && !must_count)
        {
            return None;
        }
        self.counter.next(answer, is_sure)
    }

    fn as_configured(&mut self, place: &str, answer: &Answer) -> Option<Next> {
        let cursor = answer.page.at(place, answer.items)?;
        self.is_led = true;
        if place.starts_with("item.") {
            self.counter.guess = Guess::ThatItExists;
        } else if is_blank(cursor) {
            return None;
        }
        Some(match &self.paging.rule.param {
            Some(name) => Next::Set(self.paging.named(name), cursor.to_owned()),
            None => Next::Link(text_of(cursor)),
        })
    }

    /// The way on that the answer names. A cursor for a parameter of its own name comes before a
    /// link in the body, which may lack the caller's filters.
    fn as_named(&self, answer: &Answer) -> Option<Next> {
        let Answer { request, hints, items, .. } = answer;
        // Box gives a position in its stream of events for ever.
        let is_spent = |field: &&&Field| items.is_empty() && field.name() == "nextstreamposition";
        let pointers = || hints.pointers.iter().filter(|field| !is_spent(field)).copied();
        let links = || pointers().filter(|field| is_link(field, &request.url));
        let link = |field: &Field| Next::Link(field.text());
        let cursors: Vec<_> = match hints.is_led {
            // Beside a field that is named for the next page, the others describe this one.
            true => pointers().filter(|field| !is_link(field, &request.url)).collect(),
            false => self.fresh_positions(answer).filter(|_| !items.is_empty()).collect(),
        };
        let taken_by = |takers: fn(&Field) -> Vec<String>| {
            cursors.iter().find_map(|field| {
                let parameter = self.paging.parameter(&takers(field).join(" "))?;
                Some(Next::Set(parameter.clone(), field.json.to_string()))
            })
        };
        let path = || cursors.iter().find(|it| it.name() == "next" && it.text().starts_with('/'));
        (links().find(|field| field.is_header).map(link))
            .or_else(|| taken_by(namesakes))
            .or_else(|| links().min_by_key(|field| field.name() == "path").map(link))
            .or_else(|| taken_by(relatives))
            .or_else(|| path().map(|field| link(field)))
    }

    /// Those that do not merely repeat what the request said.
    fn fresh_positions<'p>(&self, answer: &'p Answer) -> impl Iterator<Item = &'p Field<'p>> {
        let sent = self.paging.parameters.iter().filter_map(|it| it.get(answer.request));
        let sent: Vec<_> = sent.collect();
        answer.hints.positions.iter().copied().filter(move |field| !sent.contains(&field.text()))
    }

    fn is_total_reached(&self, answer: &Answer) -> bool {
        let total = self.total.as_ref().filter(|total| total.is_exact);
        // On the first page it may be that page's own total, as some of Gitea's are.
        let is_vague = self.pages == Some(1) && answer.hints.page_size.is_none();
        let pages = answer.hints.page_total.as_ref().filter(|_| self.total.is_none());
        total.is_some_and(|total| Some(total.count) == self.position) && !is_vague
            || pages.is_some_and(|pages| Some(pages.count) == self.pages)
    }

    fn is_full(&self, answer: &Answer) -> bool {
        let asked = self.paging.parameter(PAGE_SIZES).and_then(|size| {
            size.get(answer.request).and_then(|given| given.parse().ok()).or(size.default)
        });
        !answer.items.is_empty()
            && answer.hints.page_size.or(asked) == Some(answer.items.len() as u64)
    }

    /// Whether as many items have come as the server said that there are.
    pub fn has_stated_total(&self) -> bool {
        self.total
            .as_ref()
            .is_some_and(|total| total.is_exact && Some(total.count) == self.position)
    }

    /// Why a page that gives no sign may be cut short all the same, by a size that the server chose.
    pub fn hint_of_more(&self, answer: &Answer) -> Option<Ambiguity> {
        let paging = self.paging;
        let count = answer.items.len() as u64;
        let is_settled = paging.rule.cursor == AnswerField::Absent
            || answer.hints.is_last
            || self.is_led
            || self.takes_cursor(answer)
            || self.total.is_some() && !answer.page.is_bare_array();
        let windows: Vec<_> =
            paging.parameters.iter().filter(|it| paging.pages_by(it) || it.is_window()).collect();
        let has_range =
            answer.page.fields.iter().any(|it| it.is_header && it.name() == "contentrange");
        let given: Vec<u64> =
            windows.iter().filter_map(|it| it.get(answer.request)?.parse().ok()).collect();
        let usual = paging.parameter(PAGE_SIZES).and_then(|size| size.default);
        let is_suspect = given.contains(&count)
            || USUAL_PAGE_SIZES.contains(&count) && usual.is_none_or(|usual| usual <= count);
        ((has_range || !windows.is_empty()) && count > 1 && !is_settled && is_suspect).then(|| {
            Ambiguity {
                or_else: WHOLE,
                ..Ambiguity::new(format!("it has exactly {count} items"), r#"offset = "NAME""#)
            }
        })
    }

    /// An API that takes a cursor ends its list by giving none.
    fn takes_cursor(&self, answer: &Answer) -> bool {
        !answer.page.is_bare_array() && self.paging.parameter(TOKENS).is_some()
    }

    pub fn unmet_items(&self) -> Option<String> {
        let Total { count, place, .. } = self.total.as_ref()?;
        let reached = self.position?;
        (reached < *count)
            .then(|| format!("{} is {count}, and {reached} items came", quoted(place)))
    }

    fn unmet_total(&self, answer: &Answer) -> Option<String> {
        let pages = || {
            let Total { count, place, .. } = self.page_total.as_ref()?;
            let reached = self.pages?;
            let is_believed = self.paging.rule.total == AnswerField::Unstated;
            (is_believed
                && self.total.is_none()
                && reached < *count
                && (reached > 1 || !answer.items.is_empty()))
            .then(|| format!("{} is {count}, and this is page {reached}", quoted(place)))
        };
        self.unmet_items().or_else(pages)
    }

    /// What suggests that the list goes on after this page.
    pub fn sign_of_more(&self, answer: &Answer) -> Option<Ambiguity> {
        let rule = &self.paging.rule;
        let hints = &answer.hints;
        if rule.cursor == AnswerField::Absent {
            return None;
        }
        let cursor = |field: &Field| {
            let place = quoted(&field.place);
            let taker =
                if is_link(field, &answer.request.url) { "" } else { r#", param = "NAME""# };
            Ambiguity::new(format!("{place} leads on"), format!("cursor = {place}{taker}"))
        };
        let is_ruled = rule.cursor != AnswerField::Unstated && self.counter.has_gone_on;
        let is_spent = answer.items.is_empty() && self.counter.has_gone_on;
        let pointer = hints.pointers.first().filter(|_| !hints.is_last && !is_ruled && !is_spent);
        let is_open = !hints.is_last
            && !self.is_led
            && !answer.items.is_empty()
            && self.total.as_ref().is_none_or(|total| Some(total.count) != self.position);
        let position = || self.fresh_positions(answer).next().filter(|_| is_open);
        if let Some(field) = pointer.copied().or_else(position) {
            return Some(cursor(field));
        }
        if let Some(flag) = hints.more {
            let why = format!("{} is {}", quoted(&flag.place), flag.text());
            return Some(Ambiguity::new(why, r#"cursor = "PATH.TO.CURSOR", param = "NAME""#));
        }
        if let Some(why) = self.unmet_total(answer) {
            return Some(Ambiguity::of_total(why));
        }
        (is_open && !self.takes_cursor(answer) && self.is_full(answer)).then(|| {
            Ambiguity::new(
                format!("the page is full, with {} items", answer.items.len()),
                r#"offset = "NAME""#,
            )
        })
    }
}

/// `next_stream_position` is for `stream_position`.
fn namesakes(field: &Field) -> Vec<String> {
    let name = field.name();
    let bare = name.strip_prefix("next").filter(|bare| !bare.is_empty());
    let is_size = is_among(name, PAGE_SIZES);
    // The bare `page` of a `next_page` that is no number would be a mistake.
    let bare = bare.filter(|bare| *bare != "page" || field.number().is_some());
    [Some(name), bare].into_iter().flatten().filter(|_| !is_size).map(str::to_owned).collect()
}

/// The parameters that usually take a cursor of this name.
fn relatives(field: &Field) -> Vec<String> {
    let name = field.name();
    let names = match name.strip_prefix("next").unwrap_or(name) {
        "offset" | "pagestart" | "start" if name.starts_with("next") => OFFSETS,
        "page" if field.number().is_some() => PAGE_NUMBERS,
        "" | "page" => "cursor pagetoken after page pagenumber offset",
        "cursor" | "pagetoken" | "token" | "marker" | "pagecursor" | "endcursor" | "continue"
        | "continuationtoken" | "continuation" | "after" | "paginationtoken" => TOKENS,
        _ => "",
    };
    vec![names.to_owned()]
}

/// A cursor in base64 may start with a slash, too.
fn is_link(field: &Field, current: &Url) -> bool {
    let text = field.text();
    let is_named_so = field.is_header && field.path[0] == "link"
        || ["url", "uri", "link", "href"].iter().any(|end| field.name().ends_with(end));
    is_named_so && !field.is_array()
        || ["http://", "https://", "?"].iter().any(|start| text.starts_with(start))
        || text.starts_with('/') && (text.contains('?') || text.starts_with(current.path()))
}
