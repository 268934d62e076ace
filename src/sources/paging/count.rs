//! Finds the next page where the server names none: by an offset, a number or an item's id.

use super::Paging;
use super::hints::PAGE_NUMBERS;
use super::next::{Answer, Next};
use super::page::text_of;
use super::parameter::{AFTER_ITEM, BEFORE_ITEM, OFFSETS, Parameter};
use crate::raw_json::member;
use ctxfs_net::http::Request;

/// How much was guessed about the page that was last asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guess {
    /// The server named it.
    Nothing,
    /// The server said that there is more, but not where.
    WhereItIs,
    ThatItExists,
    /// It is page 1, which is the first page again unless the server counts from 0.
    ThatItIsTheSecond,
}

pub struct Counter<'a> {
    paging: &'a Paging,
    pub guess: Guess,
    /// Whether any page but the first has been asked for.
    pub has_gone_on: bool,
    /// A first page of one item does not show which way the list runs, so both are tried.
    pub other_way: Option<Next>,
}

impl<'a> Counter<'a> {
    pub fn new(paging: &'a Paging) -> Self {
        Self { paging, guess: Guess::Nothing, has_gone_on: false, other_way: None }
    }

    /// A short page is not the end: a server may cap the size that was asked for.
    pub fn next(&mut self, answer: &Answer, is_sure: bool) -> Option<Next> {
        answer.items.last()?;
        self.guess = if is_sure { Guess::WhereItIs } else { Guess::ThatItExists };
        let rule = &self.paging.rule;
        let is_flagged = answer.hints.more.is_some();
        let next = match (&rule.offset, &rule.page) {
            (Some(_), _) => self.by_offset(answer, true),
            (_, Some(_)) => self.by_number(answer),
            _ => (is_flagged.then(|| self.by_item(answer)).flatten())
                .or_else(|| self.by_offset(answer, is_sure))
                .or_else(|| self.by_number(answer))
                .or_else(|| answer.page.is_bare_array().then(|| self.by_item(answer)).flatten()),
        };
        if next.is_none() {
            self.guess = Guess::Nothing;
        }
        next
    }

    fn by_offset(&self, answer: &Answer, is_sure: bool) -> Option<Next> {
        let offset = self.paging.counter(&self.paging.rule.offset, OFFSETS)?;
        // `start` is as often a time, unless the answer counts its items.
        let is_vague = offset.word() == "start" && !is_sure;
        let is_named = self.paging.rule.offset.is_some();
        if !is_named && (is_vague || !offset.counts) {
            return None;
        }
        let next = position(&offset, answer.request, 0)?.checked_add(answer.items.len() as u64)?;
        Some(Next::Set(offset, next.to_string()))
    }

    fn by_number(&mut self, answer: &Answer) -> Option<Next> {
        let page = self.paging.counter(&self.paging.rule.page, PAGE_NUMBERS)?;
        let stated = answer.hints.page_number.filter(|number| *number <= 1);
        let now = position(&page, answer.request, stated.unwrap_or(0))?;
        if now == 0 {
            self.guess = Guess::ThatItIsTheSecond;
        }
        Some(Next::Set(page, now.checked_add(1)?.to_string()))
    }

    fn by_item(&mut self, answer: &Answer) -> Option<Next> {
        let ids: Vec<_> = answer.items.iter().map(|item| id_of(item)).collect::<Option<_>>()?;
        let is_flagged = answer.hints.more.is_some();
        let taker = |names| self.paging.parameter(names).filter(|it| is_flagged || !it.takes_no_id);
        let after = taker(AFTER_ITEM);
        let before = taker(BEFORE_ITEM);
        let set = |to: &Parameter, id: &str| Next::Set(to.clone(), id.to_owned());
        // Stripe's way backwards, on which each page still runs forwards.
        if let Some(back) = taker("endingbefore").filter(|it| it.get(answer.request).is_some()) {
            return Some(set(back, ids.first()?));
        }
        let numbers = ids.iter().map(|id| text_of(id).parse::<u128>().ok());
        let numbers = numbers.collect::<Option<Vec<_>>>().filter(|_| !is_flagged);
        // With a flag, `after` means later in the list. Without one, it means a greater id.
        let Some(numbers) = numbers else { return Some(set(after?, ids.last()?)) };
        let by_size = || numbers.iter().zip(&ids);
        let least = by_size().min()?.1;
        let greatest = by_size().max()?.1;
        let is_given = |it: &&Parameter| it.get(answer.request).is_some();
        match (after, before) {
            (Some(after), _) if is_given(&after) => Some(set(after, greatest)),
            (_, Some(before)) if is_given(&before) => Some(set(before, least)),
            (_, Some(before)) if numbers.first() > numbers.last() => Some(set(before, least)),
            (Some(after), before) if numbers.is_sorted() => {
                self.other_way = before.filter(|_| ids.len() == 1).map(|it| set(it, least));
                Some(set(after, greatest))
            }
            (after, before) => after.or(before).map(|to| set(to, ids[ids.len() - 1])),
        }
    }
}

fn position(parameter: &Parameter, request: &Request, start: u64) -> Option<u64> {
    match parameter.get(request) {
        Some(given) => given.parse().ok(),
        None => Some(parameter.first().unwrap_or(start)),
    }
}

/// A member of a group, or a ban, has the id of its user.
fn id_of(item: &str) -> Option<&str> {
    member(item, "id").or_else(|| member(member(item, "user")?, "id"))
}
