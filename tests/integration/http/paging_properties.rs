//! For random paging conventions and faults, `--all-pages` gives exactly the server's items, or
//! does not exit 0. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` choose other cases.

use std::sync::Arc;

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};
use serde_json::{Value, json};

use crate::support::api::{operation, project};
use crate::support::http::{Reply, Request, Server};

/// The last is one that ctxfs has never heard of.
const PARAMETERS: [&str; 6] = ["cursor", "pageToken", "starting_after", "#offset", "#page", "from"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lead {
    LinkHeader,
    Url(&'static str),
    Cursor(&'static str),
    /// Its value while there is more.
    Flag(&'static str, bool),
    Total(&'static str),
    /// A total that counts only its page.
    PageTotal,
    /// Only the parameter's name tells.
    Silence,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Status(u16),
    ErrorInside,
    Html,
    CutShort,
    FirstPageAgain,
}

#[derive(Clone, Debug)]
struct Api {
    length: usize,
    page_size: usize,
    list: &'static str,
    has_other_array: bool,
    parameter: &'static str,
    leads: Vec<Lead>,
    /// With the index of the page that has it.
    fault: Option<(usize, Fault)>,
}

fn apis() -> impl Strategy<Value = Api> {
    let flags = vec![("has_more", true), ("IsTruncated", true), ("done", false), ("isLast", false)];
    let lead = prop_oneof![
        Just(Lead::LinkHeader),
        select(vec!["next", "links.next", "nextRecordsUrl", "header.Next-Page"])
            .prop_map(Lead::Url),
        select(vec!["next_cursor", "nextPageToken", "meta.next_cursor", "header.X-Next-Cursor"])
            .prop_map(Lead::Cursor),
        select(flags).prop_map(|(name, more)| Lead::Flag(name, more)),
        select(vec!["total", "meta.total_count", "header.X-Total-Count"]).prop_map(Lead::Total),
        Just(Lead::PageTotal),
        Just(Lead::Silence),
    ];
    let fault = select(vec![
        Fault::Status(400),
        Fault::Status(500),
        Fault::ErrorInside,
        Fault::Html,
        Fault::CutShort,
        Fault::FirstPageAgain,
    ]);
    let shape =
        (0..12usize, 1..5usize, select(vec!["", "data", "pets", "result.rows"]), any::<bool>());
    let ways = (select(&PARAMETERS[..]), prop::collection::vec(lead, 1..3));
    (shape, ways, prop::option::weighted(0.4, (0..4usize, fault)))
        .prop_map(|((length, page_size, list, has_other_array), (parameter, leads), fault)| Api {
            length,
            page_size,
            list,
            has_other_array,
            parameter,
            leads,
            fault,
        })
        .prop_filter("nobody could know that there is more", Api::is_knowable)
}

impl Api {
    fn items(&self, from: usize, count: usize) -> Value {
        (from..self.length).take(count).map(|at| json!({ "id": format!("i{}", at + 1) })).collect()
    }

    /// A bare array has room for nothing else.
    fn leads(&self) -> impl Iterator<Item = Lead> {
        self.leads.iter().copied().filter(|lead| match lead {
            Lead::Url(place) | Lead::Cursor(place) | Lead::Flag(place, _) | Lead::Total(place) => {
                !self.list.is_empty() || place.starts_with("header.")
            }
            Lead::LinkHeader | Lead::PageTotal | Lead::Silence => true,
        })
    }

    fn counts(&self) -> bool {
        self.parameter.starts_with('#')
    }

    fn is_knowable(&self) -> bool {
        // Such a server looks just like one that has given its whole list.
        let denies_more = self.leads.contains(&Lead::PageTotal)
            && matches!(self.fault, Some((1, Fault::FirstPageAgain | Fault::Status(400))));
        self.counts() && !denies_more
            || self.leads().any(|lead| !matches!(lead, Lead::Silence | Lead::PageTotal))
    }

    /// Whether it must be paged with no help from the config.
    fn is_plain(&self) -> bool {
        let is_followed = |lead| match lead {
            Lead::LinkHeader | Lead::Url(_) => true,
            Lead::Cursor(_) => PARAMETERS[..2].contains(&self.parameter),
            Lead::Flag(..) | Lead::Total(_) | Lead::PageTotal | Lead::Silence => false,
        };
        let is_led = self.leads().any(|lead| matches!(lead, Lead::Cursor(_)));
        let has_way = self.leads().any(is_followed) || self.counts() && !is_led;
        has_way && self.fault.is_none() && !self.has_other_array
    }

    fn answer(&self, request: &Request) -> Reply {
        let name = self.parameter.trim_start_matches('#');
        let given = request.query(name).map(|it| it.trim_start_matches('i').parse().unwrap());
        let mut at: usize = match (name, given) {
            ("page", Some(number)) => (number - 1) * self.page_size,
            (_, given) => given.unwrap_or(0),
        };
        let fault = self.fault.filter(|(page, _)| at / self.page_size == *page).map(|it| it.1);
        match fault {
            Some(Fault::Status(status)) => return Reply::json(status, json!({})),
            Some(Fault::ErrorInside) => return Reply::json(200, json!({"error": "overloaded"})),
            Some(Fault::Html) => return Reply::new(200, "<h1>Down for maintenance</h1>"),
            Some(Fault::CutShort) => return Reply::new(200, r#"[{"id":"#),
            Some(Fault::FirstPageAgain) => at = 0,
            None => {}
        }
        let end = at + self.page_size;
        let cursor = (end < self.length).then(|| match name {
            "page" => (end / self.page_size + 1).to_string(),
            "offset" => end.to_string(),
            _ => format!("i{end}"),
        });
        let url = cursor.as_ref().map(|cursor| format!("{}?{name}={cursor}", request.address()));
        let mut fields = vec![(self.list, self.items(at, self.page_size))];
        if self.has_other_array && !self.list.is_empty() {
            fields.push(("columns", json!(["a", "b", "c", "d", "e"])));
        }
        fields.extend(self.leads().filter_map(|lead| match lead {
            Lead::LinkHeader => {
                Some(("header.Link", format!("<{}>; rel=next", url.as_ref()?).into()))
            }
            Lead::Url(place) => Some((place, json!(url))),
            Lead::Cursor(place) => Some((place, json!(cursor))),
            Lead::Flag(place, more) => Some((place, (cursor.is_some() == more).into())),
            Lead::Total(place) => Some((place, self.length.into())),
            Lead::PageTotal => {
                Some(("header.X-Total", self.length.saturating_sub(at).min(self.page_size).into()))
            }
            Lead::Silence => None,
        }));
        reply(fields)
    }
}

fn reply(fields: Vec<(&str, Value)>) -> Reply {
    let mut body = Value::Null;
    let mut headers = Vec::new();
    for (place, value) in fields {
        match (place.strip_prefix("header."), value) {
            (Some(_), Value::Null) => {}
            (Some(name), Value::String(text)) => headers.push((name, text)),
            (Some(name), value) => headers.push((name, value.to_string())),
            (None, value) => {
                *place.split_terminator('.').fold(&mut body, |at, name| &mut at[name]) = value;
            }
        }
    }
    headers.iter().fold(Reply::json(200, body), |reply, (name, value)| reply.header(name, value))
}

#[test]
fn all_pages_gives_exactly_the_items_or_does_not_exit_0() {
    let current = Arc::new(Mutex::new(None::<Api>));
    let shared = current.clone();
    let server = Server::new(move |request| shared.lock().as_ref().unwrap().answer(request));
    let index = |parameter| PARAMETERS.iter().position(|it| *it == parameter).unwrap();
    let path = |parameter| {
        let name = format!("list{}", index(parameter));
        (format!("/{name}"), json!({ "get": operation(&name, parameter) }))
    };
    let project = project(&server, PARAMETERS.into_iter().map(path).collect(), "");
    let context = project.mount();

    let rng_seed = RngSeed::Fixed(0);
    let failure_persistence = None;
    let usual = Config { cases: 600, rng_seed, failure_persistence, ..Config::default() };
    let outcome = TestRunner::new(contextualize_config(usual)).run(&apis(), |api| {
        *current.lock() = Some(api.clone());
        let output = context.sh(&format!("tools/api/g/list{} --all-pages", index(api.parameter)));
        let printed = serde_json::from_str::<Value>(&output.stdout).ok();
        let expected = (output.code == 0 || api.is_plain()).then(|| api.items(0, api.length));
        prop_assert_eq!(printed, expected, "{}", output);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
