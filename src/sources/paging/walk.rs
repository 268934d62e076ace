//! `--all-pages`: asks for one page after another, and streams their items as one JSON array.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Response, StatusCode};
use url::Url;

use super::count::Guess;
use super::hints::{Hints, outcomes, reported_error};
use super::list::List;
use super::next::{Answer, Next, Pager};
use super::page::Page;
use super::{Ambiguity, MAX_PAGE_MIB, Paging, WHOLE, parameter, quoted};
use crate::json;
use crate::raw_json::{members, parts};
use crate::relay::Relay;
use ctxfs_core::action::{Exit, Failure, Output};
use ctxfs_core::wording::{brief, is_among};
use ctxfs_net::http::{Client, Request, cause, read_body, redirect};

/// How many items are remembered, to notice one that comes again.
const MAX_REMEMBERED: usize = 1_000_000;
const MAX_QUOTED_BYTES: usize = 2_000;

pub async fn all_pages(
    client: &Client,
    mut request: Request,
    paging: &Paging,
    relay: Relay,
    output: &mut dyn Output,
) -> Result<(), Failure> {
    let mut walk = Walk::new(paging, &request, relay);
    let mut goes_on = Ok(true);
    while matches!(goes_on, Ok(true)) {
        goes_on = walk.step(client, &mut request, output).await;
    }
    end_list(goes_on.map(drop), walk.items as u64, output).await
}

/// Closes the array. After a failure it stays open, so that no program takes a part for the whole.
pub async fn end_list(
    outcome: Result<(), Failure>,
    items: u64,
    output: &mut dyn Output,
) -> Result<(), Failure> {
    if let Err(mut failure) = outcome {
        if items > 0 {
            failure.message += &format!("\nThe list stops short, at item {items}.");
        }
        return Err(failure);
    }
    output.stdout(if items == 0 { b"[]\n" } else { b"]\n" }).await;
    Ok(())
}

struct Walk<'a> {
    paging: &'a Paging,
    relay: Relay,
    first: Request,
    pager: Pager<'a>,
    list: List,
    items: usize,
    hasher: RandomState,
    asked: HashSet<u64>,
    /// The items so far that have an identity.
    seen: HashSet<u64>,
    last_page: Option<u64>,
    /// Those of the first page.
    outcomes: Option<Vec<(String, String)>>,
}

impl<'a> Walk<'a> {
    fn new(paging: &'a Paging, first: &Request, relay: Relay) -> Self {
        Self {
            paging,
            relay,
            first: first.clone(),
            pager: Pager::new(paging, first),
            list: List::new(paging.rule.items.clone()),
            items: 0,
            hasher: RandomState::new(),
            asked: HashSet::new(),
            seen: HashSet::new(),
            last_page: None,
            outcomes: None,
        }
    }

    /// Prints one page. If there is another, turns `request` into the one for it.
    async fn step(
        &mut self,
        client: &Client,
        request: &mut Request,
        output: &mut dyn Output,
    ) -> Result<bool, Failure> {
        let paging = self.paging;
        let failed = |ambiguity: Ambiguity| paging.failure(ambiguity);
        if !self.asked.is_empty() {
            output.next_page().await?;
        }
        self.asked.insert(self.fingerprint(request));
        tracing::debug!(page = self.asked.len(), items_so_far = self.items, "asking for a page");
        let response = client.send_until_ready(request.clone(), output).await?;
        let status = response.status();
        let is_guess =
            matches!(self.pager.counter.guess, Guess::ThatItExists | Guess::ThatItIsTheSecond);
        let is_past_the_end = match status.as_u16() {
            404 => self.pager.unmet_items().is_none(),
            400 | 416 | 422 => self.pager.has_stated_total(),
            _ => false,
        };
        if is_guess && is_past_the_end {
            return Ok(false);
        }
        if !status.is_success() || status == StatusCode::ACCEPTED {
            return Err(self.relay.refusal(response, output).await);
        }
        self.relay.show_head(&response, output).await;
        let base = response.url().clone();
        let headers = response.headers().clone();
        let text = read(response).await?;
        let text = if status == StatusCode::NO_CONTENT { "null" } else { &text };
        let no_json =
            || failed(Ambiguity::plain("the answer holds no JSON list; call without this flag"));
        let page = Page::parse(&headers, text).ok_or_else(no_json)?;
        let array = self.list.find(&page, &self.first.url);
        let outcomes = outcomes(&page);
        let usual = self.outcomes.get_or_insert_with(|| outcomes.clone());
        let is_empty = array.as_ref().map_or(true, |array| parts(array).next().is_none());
        let is_unusual =
            |it: &&(String, String)| is_empty && !usual.contains(it) && it.1 != "ZERO_RESULTS";
        if let Some(place) =
            reported_error(&page).or(outcomes.iter().find(is_unusual).map(|it| quoted(&it.0)))
        {
            output
                .stderr(format!("{}\n", brief(&output.masked(text), MAX_QUOTED_BYTES)).as_bytes())
                .await;
            let why = format!("the answer is HTTP {status}, but its {place} reports a failure");
            return Err(failed(Ambiguity::plain(why)));
        }
        let array = array.map_err(failed)?;
        let items: Vec<_> = parts(array).collect();
        let hints = Hints::of(&page, &self.list.name());
        let asked = request.clone();
        let answer = Answer { request: &asked, page: &page, items: &items, hints };
        if !self.repeats(array, &items) {
            self.print(array, &items, output).await;
            self.pager.note(&answer);
        } else if self.pager.counter.guess == Guess::ThatItExists && self.pager.has_stated_total() {
            // Some servers answer past the end with their last page.
            return Ok(false);
        } else if self.pager.counter.guess != Guess::ThatItIsTheSecond {
            return Err(failed(stuck()));
        } else if items.len() < self.items {
            // Page 1 is a part of the first answer, which therefore was not paged at all.
            return self.end(&answer, request, &base);
        }
        let Some(next) = self.pager.next(&answer) else { return self.end(&answer, request, &base) };
        self.turn(request, next, &base).map_err(failed)?;
        if !self.asked.contains(&self.fingerprint(request)) {
            return Ok(true);
        }
        // Some servers end a list by handing back the cursor that they got.
        if items.is_empty() && answer.hints.more.is_none() {
            return self.end(&answer, request, &base);
        }
        Err(failed(stuck()))
    }

    fn end(&mut self, answer: &Answer, request: &mut Request, base: &Url) -> Result<bool, Failure> {
        let outcome = match self.pager.counter.other_way.take() {
            Some(next) => {
                *request = self.first.clone();
                self.pager.counter.guess = Guess::ThatItExists;
                self.turn(request, next, base).map(|()| true)
            }
            None => self
                .pager
                .sign_of_more(answer)
                .or_else(|| {
                    self.pager.hint_of_more(answer).filter(|_| !self.pager.has_stated_total())
                })
                .map_or(Ok(false), |sign| {
                    let why =
                        format!("the list may go on, but the way there is not known: {}", sign.why);
                    Err(Ambiguity { why, ..sign })
                }),
        };
        outcome.map_err(|ambiguity| self.paging.failure(ambiguity))
    }

    /// Whether the page was there before, or, where its place was a guess, any of its items.
    fn repeats(&self, array: &str, items: &[&str]) -> bool {
        let was_seen = |item: &&str| self.seen.contains(&self.hasher.hash_one(item));
        !items.is_empty()
            && match self.pager.counter.guess {
                _ if self.last_page == Some(self.hasher.hash_one(array)) => true,
                Guess::Nothing => false,
                Guess::ThatItIsTheSecond => items.iter().all(was_seen),
                Guess::WhereItIs | Guess::ThatItExists => items.iter().any(was_seen),
            }
    }

    async fn print(&mut self, array: &str, items: &[&str], output: &mut dyn Output) {
        if items.is_empty() {
            return;
        }
        let lead = if self.items == 0 { "[" } else { "," };
        output.stdout(format!("{lead}{}", array[1..array.len() - 1].trim()).as_bytes()).await;
        // Only here, so that empty pages without end meet the timeout.
        output.progress();
        self.items += items.len();
        self.last_page = Some(self.hasher.hash_one(array));
        let has_identity = |item: &&&str| {
            members(item).any(|(name, _)| is_among(&name, "id _id gid uuid sha key ts user"))
        };
        let capacity = MAX_REMEMBERED.saturating_sub(self.seen.len());
        let known = items.iter().filter(has_identity).take(capacity);
        self.seen.extend(known.map(|item| self.hasher.hash_one(item)));
    }

    fn turn(&mut self, request: &mut Request, next: Next, base: &Url) -> Result<(), Ambiguity> {
        self.pager.counter.has_gone_on = true;
        let link = match next {
            Next::Set(parameter, json) => {
                return parameter.set(request, &json).map_err(Ambiguity::plain);
            }
            Next::Link(link) => link,
        };
        let refused =
            |why| Ambiguity::plain(format!("the next page's link was not followed: {why}"));
        let target = base.join(&link).map_err(|error| refused(error.to_string()))?;
        // Only the action's own address is known to take its body, and to do no harm with it.
        if target.origin() != self.first.url.origin() || target.path() != self.first.url.path() {
            request.method = Method::GET;
            request.body = None;
            request.headers.remove(CONTENT_TYPE);
        }
        redirect(request, StatusCode::TEMPORARY_REDIRECT, target.as_str()).map_err(refused)
    }

    fn fingerprint(&self, request: &Request) -> u64 {
        let mut headers: Vec<_> =
            request.headers.iter().map(|(name, it)| (name.as_str(), it)).collect();
        headers.sort();
        self.hasher.hash_one((&request.url, headers, parameter::body(request)))
    }
}

async fn read(mut response: Response) -> Result<String, Failure> {
    let failed = |why: String| Failure::new(Exit::Failed, format!("--all-pages: {why}."));
    let cut_short = |error| {
        let message =
            format!("a page was cut short: {}. The call is safe to repeat.", cause(error));
        Failure::new(Exit::Unreachable, message)
    };
    let bytes = read_body(&mut response, MAX_PAGE_MIB << 20).await.map_err(cut_short)?;
    let too_large = || failed(format!("a page exceeds {MAX_PAGE_MIB} MiB; ask for smaller pages"));
    let bytes = bytes.ok_or_else(too_large)?;
    json::check_count(&bytes)
        .map_err(|why| failed(format!("a page {why}; ask for smaller pages")))?;
    String::from_utf8(bytes)
        .map_err(|_| failed("a page is not UTF-8; call without this flag".into()))
}

fn stuck() -> Ambiguity {
    let why = "the server does not advance: it gives the same items or the same cursor again. \
        If the list changed meanwhile, repeat the call";
    Ambiguity {
        or_else: WHOLE,
        ..Ambiguity::new(why, r#"cursor = "PATH.TO.CURSOR", param = "NAME""#)
    }
}
