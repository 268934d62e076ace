//! `--all-pages`: asks for one page after another, and streams their items as one JSON array.

mod link;
mod next;
mod page;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use reqwest::{Response, StatusCode};

pub use self::next::Parameter;
use self::next::{Next, Pager};
use self::page::Page;
use super::{Client, Request, read_body, redirect, relay};
use crate::action::{Exit, Failure, Output};
use crate::sources::json;

const MAX_PAGE_MIB: usize = 64;

/// After a failure the array stays open, so that no program takes a part for the whole.
pub async fn all_pages(
    client: &Client,
    mut request: Request,
    parameters: Vec<Parameter>,
    output: &mut dyn Output,
) -> Result<(), Failure> {
    let mut walk = Walk { pager: Pager::new(parameters), ..Walk::default() };
    loop {
        match walk.step(client, &mut request, output).await {
            Ok(true) => {}
            Ok(false) => break,
            Err(mut failure) => {
                if walk.items > 0 {
                    failure.message += &format!("\nThe list stops short, at item {}.", walk.items);
                }
                return Err(failure);
            }
        }
    }
    output.stdout(if walk.items == 0 { b"[]\n" } else { b"]\n" }).await;
    Ok(())
}

#[derive(Default)]
struct Walk {
    pager: Pager,
    /// Where the first page had its items.
    list: Option<Vec<String>>,
    items: usize,
    hasher: RandomState,
    asked: HashSet<u64>,
    last_items: Option<u64>,
}

impl Walk {
    /// Prints one page. If there is another, turns `request` into the one for it.
    async fn step(
        &mut self,
        client: &Client,
        request: &mut Request,
        output: &mut dyn Output,
    ) -> Result<bool, Failure> {
        if !self.asked.insert(self.hasher.hash_one(&request.url)) {
            return Err(stuck());
        }
        let response = client.send(request.clone()).await?;
        if response.status() == StatusCode::NOT_FOUND && self.pager.is_guessing() {
            return Ok(false);
        }
        if response.status().as_u16() >= 400 {
            return relay(response, output).await.map(|()| false);
        }
        let (base, headers) = (response.url().clone(), response.headers().clone());
        let text = read(response).await?;
        let page = Page::parse(&text, &mut self.list).map_err(failed)?;
        if !page.items().is_empty() {
            let hash = Some(self.hasher.hash_one(page.items_text));
            if std::mem::replace(&mut self.last_items, hash) != hash {
                let lead = if self.items == 0 { "[" } else { "," };
                output.stdout(format!("{lead}{}", page.items_text).as_bytes()).await;
                self.items += page.items().len();
                // Only here, so that empty pages without end meet the timeout.
                output.progress();
            } else if !self.pager.excuse_repeat(&page) {
                return Err(stuck());
            }
        }
        match self.pager.next(&request.url, &headers, &page).map_err(failed)? {
            Next::End => return Ok(false),
            Next::Url(url) => request.url = url,
            Next::Link(link) => {
                let refused = |why| failed(format!("the next page's link was not followed: {why}"));
                let target = base.join(&link).map_err(|error| refused(error.to_string()))?;
                redirect::redirect(request, StatusCode::TEMPORARY_REDIRECT, target.as_str())
                    .map_err(refused)?;
            }
        }
        Ok(true)
    }
}

async fn read(mut response: Response) -> Result<String, Failure> {
    let cut_short = |error| {
        let cause = super::cause(error);
        let message = format!("a page was cut short: {cause}. The call is safe to repeat.");
        Failure::new(Exit::Unreachable, message)
    };
    let bytes = read_body(&mut response, MAX_PAGE_MIB << 20).await.map_err(cut_short)?;
    let too_large = || failed(format!("a page exceeds {MAX_PAGE_MIB} MiB; ask for smaller pages"));
    let bytes = bytes.ok_or_else(too_large)?;
    json::check_count(&bytes)
        .map_err(|why| failed(format!("a page {why}; ask for smaller pages")))?;
    String::from_utf8(bytes).map_err(|_| failed(page::NO_LIST.to_owned()))
}

fn stuck() -> Failure {
    failed("the server does not advance: it offers the same page again".to_owned())
}

fn failed(why: String) -> Failure {
    Failure::new(Exit::Failed, format!("--all-pages: {why}."))
}
