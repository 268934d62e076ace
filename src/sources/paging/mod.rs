//! Lists that come in pages. A list is called whole only when nothing suggests that it goes on.

mod count;
mod hints;
mod link_header;
mod list;
mod next;
mod page;
mod parameter;
mod walk;

use reqwest::header::HeaderMap;
use serde_json::Value;

use self::hints::{Hints, PAGE_NUMBERS};
use self::list::List;
use self::next::{Answer, Pager};
use self::page::{Page, is_blank};
pub use self::parameter::{Parameter, ParameterLocation};
pub use self::walk::{all_pages, end_list};
use crate::raw_json::parts;
use ctxfs_config::{AnswerField, PagingRule};
use ctxfs_core::action::{Exit, Failure};
use ctxfs_core::wording::{brief, is_among};
use ctxfs_net::http::Request;

pub const MAX_PAGE_MIB: usize = 64;
const WHOLE: &str = "\nIf one answer is the whole list: `cursor = false`.";

/// What is known of an action's pages before the first is asked for.
#[derive(Default)]
pub struct Paging {
    pub source: String,
    /// `[<group>/]<name>`
    pub action: String,
    pub rule: PagingRule,
    pub parameters: Vec<Parameter>,
    /// Where a parameter goes that the rule names and the description does not.
    pub usual_location: ParameterLocation,
}

/// Why a list cannot be called whole.
struct Ambiguity {
    why: String,
    /// The keys of a `paging` rule that would settle it.
    rule: Option<String>,
    /// What else might.
    or_else: &'static str,
}

impl Ambiguity {
    fn new(why: impl Into<String>, rule: impl Into<String>) -> Self {
        Self { rule: Some(rule.into()), ..Self::plain(why) }
    }

    fn plain(why: impl Into<String>) -> Self {
        Self { why: why.into(), rule: None, or_else: "" }
    }

    fn of_total(why: String) -> Self {
        let or_else = "\nIf that number does not count the items: `total = false`.";
        Self { or_else, ..Self::new(why, r#"offset = "NAME""#) }
    }
}

impl Paging {
    /// Asks for the first page by its number, where that is known and is the only way to page.
    /// Some servers, GitHub's `compare` among them, page only a request that names a page.
    pub fn start(&self, request: &mut Request) {
        let mut choosers = self.parameters.iter().filter(|it| self.pages_by(it));
        if let (Some(page), None) = (choosers.next(), choosers.next())
            && let Some(first) = page.default.filter(|_| is_among(&page.word(), PAGE_NUMBERS))
            && page.get(request).is_none()
            && self.rule.cursor == AnswerField::Unstated
        {
            // A request that cannot take it fails when it is asked to take the second.
            let _ = page.set(request, &first.to_string());
        }
    }

    /// A line for the caller of a single page, if that page suggests more. `body` is missing if it
    /// was no JSON.
    pub fn notice(
        &self,
        request: &Request,
        headers: &HeaderMap,
        body: Option<&str>,
    ) -> Option<String> {
        let page = body.and_then(|body| Page::parse(headers, body));
        let page = page.unwrap_or_else(|| Page::of_headers(headers));
        let mut list = List::new(self.rule.items.clone());
        let found = list.find(&page, &request.url);
        let items: Vec<_> =
            parts(found.as_deref().unwrap_or_else(|_| list::longest(&page))).collect();
        let mut hints = Hints::of(&page, &list.name());
        if page.in_body().any(|field| field.path == ["id"]) {
            // One thing has a `total` or a `next_step` of its own.
            hints.pointers.retain(|it| {
                it.is_header || it.name().contains("page") || it.name().contains("cursor")
            });
            hints.total = hints.total.filter(|total| total.place.starts_with("header."));
            hints.positions.clear();
        }
        if items.is_empty() {
            // With no items to count, only what is plainly about pages is believed.
            let has_lists = found.as_ref().err().is_none_or(|ambiguity| ambiguity.rule.is_some());
            hints
                .pointers
                .retain(|it| it.is_header || has_lists && it.name() != "nextstreamposition");
            hints.more = hints.more.filter(|it| it.is_header || has_lists);
            hints.total = None;
        }
        let answer = Answer { request, page: &page, items: &items, hints };
        let mut pager = Pager::new(self, request);
        pager.note(&answer);
        let why = match &self.rule.cursor {
            AnswerField::At(place)
                if !answer.hints.is_last && page.at(place, &[]).is_some_and(|it| !is_blank(it)) =>
            {
                format!("{} leads on", quoted(place))
            }
            _ => match pager.sign_of_more(&answer) {
                Some(sign) => sign.why,
                None => {
                    let why = pager.hint_of_more(&answer)?.why;
                    return Some(format!(
                        "this may be one page of a list ({why}); --all-pages gets every item."
                    ));
                }
            },
        };
        Some(format!("this is one page of a list ({why}); --all-pages gets every item."))
    }

    /// Whether paging may set it.
    pub fn pages_by(&self, parameter: &Parameter) -> bool {
        let PagingRule { param, offset, page, .. } = &self.rule;
        let mut named = [param, offset, page].into_iter().flatten();
        parameter.chooses_page() || named.any(|name| *name == parameter.name)
    }

    /// The first that has one of `words`, which spaces separate.
    fn parameter(&self, words: &str) -> Option<&Parameter> {
        words
            .split_whitespace()
            .find_map(|word| self.parameters.iter().find(|it| it.word() == word))
    }

    /// One that the rule names.
    fn named(&self, name: &str) -> Parameter {
        let declared = self.parameters.iter().find(|it| it.name == name).cloned();
        declared.unwrap_or(Parameter {
            name: name.into(),
            location: self.usual_location,
            ..Parameter::default()
        })
    }

    /// The one that the rule names for counting, or else the usual one.
    fn counter(&self, named: &Option<String>, words: &str) -> Option<Parameter> {
        match named {
            Some(name) => Some(Parameter { counts: true, ..self.named(name) }),
            None => self.parameter(words).cloned(),
        }
    }

    fn failure(&self, Ambiguity { why, rule, or_else }: Ambiguity) -> Failure {
        let advice = rule.map(|rule| {
            let source = &self.source;
            let action = quoted(&self.action);
            format!(
                "\nThe operator can say how this action pages, under [tools.{source}] in the \
                 config:\n  paging.{action} = {{ {rule} }}{or_else}"
            )
        });
        Failure::new(Exit::Failed, format!("--all-pages: {why}.{}", advice.unwrap_or_default()))
    }
}

/// As a string of TOML.
fn quoted(name: &str) -> String {
    Value::from(brief(name, 200)).to_string()
}
