//! Tells which of an answer's arrays is the list, or that this is in doubt.

use std::collections::HashSet;

use url::Url;

use super::hints::{PAGING_OBJECTS, is_about_paging, is_pointer_name};
use super::page::{Field, Page, plain};
use super::{Ambiguity, quoted};
use crate::raw_json::parts;
use ctxfs_core::wording::is_among;

const USUAL: &str = "items data results result value values records entries hits rows elements \
    content contents objects resources list nodes edges docs documents";
const NOT_LISTS: &str = "errors errormessages warnings links link included includes schemas \
    unreachable sort warningmessages";
/// What an answer may say besides that its list is empty.
const COURTESIES: &str = "kind etag object ok success apiversion requestid odatacontext \
    odatadeltalink synctoken nextsynctoken took url self historyid";

const MIN_OWN_FIELDS: usize = 6;

/// What the pages so far have shown of the list.
#[derive(Default)]
pub struct List {
    /// Where the items are.
    place: Option<String>,
    /// The places of all that stood beside them.
    beside: HashSet<String>,
    is_guessed: bool,
}

impl List {
    pub fn new(place: Option<String>) -> Self {
        Self { place, ..Self::default() }
    }

    /// The last name on the way to the items.
    pub fn name(&self) -> String {
        plain(self.place.as_deref().unwrap_or_default().rsplit('.').next().unwrap_or_default())
    }

    /// The array of the page's items, as the server wrote it.
    pub fn find<'a>(&mut self, page: &Page<'a>, url: &Url) -> Result<&'a str, Ambiguity> {
        if self.place.is_none() {
            self.place = choose(page, url)?;
            self.is_guessed = true;
        }
        // An earlier page may have left out the real list, for being empty.
        let is_rival = |field: &&Field| {
            field.is_array()
                && !field.is_blank()
                && is_among(field.name(), USUAL)
                && field.path.len() == 1
        };
        let is_open = self.is_guessed && !self.beside.is_empty() && !is_among(&self.name(), USUAL);
        if let Some(rival) =
            page.in_body().filter(|it| is_open && !self.beside.contains(&it.place)).find(is_rival)
        {
            let rival = quoted(&rival.place);
            return Err(Ambiguity::new(
                format!("a later page has another list, {rival}"),
                format!("items = {rival}"),
            ));
        }
        let array = self.place.as_deref().and_then(|place| page.body_at(place));
        if let Some(array) = array.filter(|json| json.starts_with('[')) {
            self.beside.extend(page.in_body().map(|field| field.place.clone()));
            return Ok(array);
        }
        // Some servers leave an empty list out.
        let is_expected = |field: &Field| {
            field.is_blank()
                || is_among(field.name(), COURTESIES)
                || is_about_paging(field)
                || self.beside.contains(&field.place) && Some(&field.place) != self.place.as_ref()
        };
        if page.in_body().all(is_expected) {
            return Ok("[]");
        }
        Err(match &self.place {
            Some(place) => Ambiguity::new(
                format!("an answer has no list at {}", quoted(place)),
                r#"items = "PATH.TO.LIST""#,
            ),
            None => Ambiguity::plain("the answer holds no JSON list; call without this flag"),
        })
    }
}

/// The likeliest list where it is in doubt.
pub fn longest<'p>(page: &'p Page) -> &'p str {
    let at_top = page.in_body().filter(|field| field.is_array() && field.path.len() == 1);
    at_top.map(|field| &*field.json).max_by_key(|json| json.len()).unwrap_or("[]")
}

/// `None` if no array has items.
fn choose(page: &Page, url: &Url) -> Result<Option<String>, Ambiguity> {
    let is_candidate = |field: &&Field| {
        let is_aside = |name: &String| is_among(name, NOT_LISTS) || is_among(name, PAGING_OBJECTS);
        field.is_array()
            && (is_among(field.name(), USUAL) || !field.path.iter().any(is_aside))
            && !is_pointer_name(field.name())
    };
    let mut arrays: Vec<_> = page.in_body().filter(is_candidate).collect();
    // Beside an array at the top, those inside other things are parts of them.
    if arrays.iter().any(|array| array.path.len() == 1 && parts(&array.json).next().is_some()) {
        arrays.retain(|array| {
            array.path.len() <= 1 || array.path.iter().any(|name| is_among(name, USUAL))
        });
    }
    // Something with an id, or much else of its own, is one thing, of which an array is only a part.
    let is_own = |it: &&Field| {
        it.path.len() == 1
            && !it.is_array()
            && !is_about_paging(it)
            && !is_among(it.name(), COURTESIES)
    };
    let is_one_thing = page.in_body().any(|field| field.path == ["id"])
        || page.in_body().filter(is_own).count() >= MIN_OWN_FIELDS;
    if arrays.iter().all(|array| parts(&array.json).next().is_none()) {
        let is_list = |only: &&&Field| arrays.len() == 1 && (only.path.len() == 1 || !is_one_thing);
        let usual =
            arrays.iter().find(|array| array.path.len() == 1 && is_among(array.name(), USUAL));
        return Ok(usual.or(arrays.first().filter(is_list)).map(|only| only.place.clone()));
    }
    let subject =
        plain(url.path().trim_end_matches(".json").rsplit(['/', '.']).next().unwrap_or(""));
    let is_counted = |name: &str| {
        let counts = [format!("total{name}"), format!("{name}total"), format!("{name}count")];
        page.in_body().any(|it| it.path.len() == 1 && counts.iter().any(|name| name == it.name()))
    };
    let is_named = |array: &&&Field| {
        let is_list_name = |name: &String| is_among(name, USUAL) || *name == subject;
        array.path.first().is_some_and(is_list_name)
            && (!is_one_thing || array.path.last().is_some_and(is_list_name))
            || array.path.len() == 1 && is_counted(array.name())
    };
    let named: Vec<_> = arrays.iter().filter(is_named).collect();
    let usual: Vec<_> = named.iter().filter(|array| is_among(array.name(), USUAL)).collect();
    let share_a_parent = named.iter().all(|array| array.path[0] == named[0].path[0]);
    match (&arrays[..], &named[..], &usual[..]) {
        (_, [only], _) => Ok(Some(only.place.clone())),
        (_, _, [only]) if share_a_parent => Ok(Some(only.place.clone())),
        ([only], ..) if !is_one_thing => Ok(Some(only.place.clone())),
        _ => {
            let mut arrays = arrays.clone();
            arrays.sort_by_key(|array| std::cmp::Reverse(array.json.len()));
            let places: Vec<_> = arrays.iter().take(8).map(|array| quoted(&array.place)).collect();
            let why = format!("it is not clear which array is the list: {}", places.join(" or "));
            Err(Ambiguity::new(why, format!("items = {}", places[0])))
        }
    }
}
