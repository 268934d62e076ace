//! Mirrors a website: the pages that its `llms.txt` lists, or its sitemap, or else those that links
//! lead to below the address.

mod links;
mod site;

use std::collections::{HashMap, HashSet, VecDeque};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use self::site::{Answer, Page, Site, Validators};
use super::copy::{Entry, Update};
use ctxfs_config::MirrorSettings;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::record::hex;

const MAX_SITEMAPS: usize = 50;
/// Links to these are not followed: they are a page's furniture, or no documents.
const NOT_DOCUMENTS: &str = "css js mjs map ico png jpg jpeg gif svg webp avif woff woff2 ttf mp3 mp4 webm zip gz tgz xz dmg exe whl";

/// What is kept about a page, to ask whether it has changed.
#[derive(Serialize, Deserialize)]
struct Memo {
    url: Url,
    validators: Validators,
    is_detour: bool,
    links: Vec<Url>,
}

struct Crawl<'a> {
    site: Site,
    update: &'a mut Update,
    /// Up to its last slash.
    base: Url,
    /// The pages of the last good copy, each with its path.
    known: HashMap<Url, (String, Memo)>,
    queue: VecDeque<Url>,
    seen: HashSet<Url>,
    /// The address of each page that has a path.
    saved: HashMap<String, Url>,
    /// Whether the pages come from a list of the site's, so that each is expected.
    is_listed: bool,
}

pub async fn fetch(
    update: &mut Update,
    settings: &MirrorSettings,
    start: &Url,
    max_pages: u64,
) -> Result<()> {
    let memos = update
        .before
        .iter()
        .filter_map(|(path, it)| Some((path.clone(), Memo::deserialize(&it.memo).ok()?)));
    let known = memos.map(|(path, memo)| (memo.url.clone(), (path, memo))).collect();
    let site = Site::open(settings, start).await?;
    let start = site.own(start.clone());
    let (queue, seen, saved) = Default::default();
    let mut crawl = Crawl {
        site,
        update,
        base: folder_of(&start),
        known,
        queue,
        seen,
        saved,
        is_listed: false,
    };
    let listed = crawl.listed(&start).await?;
    let follows_links = listed.is_empty();
    crawl.is_listed = !follows_links;
    let mut with_query = HashSet::new();
    crawl.enqueue(listed.into_iter().chain(follows_links.then(|| start.clone())));
    for _ in 0..max_pages {
        let Some(url) = crawl.queue.pop_front() else { break };
        let links = crawl.visit(&url, url == start).await?;
        if follows_links {
            let is_document = |url: &Url| {
                !url.path().rsplit_once('.').is_some_and(|(_, end)| {
                    NOT_DOCUMENTS.split(' ').any(|it| it.eq_ignore_ascii_case(end))
                })
            };
            let below = links.into_iter().filter(|it| crawl.is_below(it) && is_document(it));
            let (plain, others): (Vec<_>, Vec<_>) = below.partition(|it| it.query().is_none());
            crawl.enqueue(plain);
            with_query.extend(others.into_iter().filter(|it| *it != start));
        }
    }
    crawl.check_what_goes().await?;
    if !with_query.is_empty() {
        let why = format!("{} of its links have a query, and were not followed", with_query.len());
        crawl.update.gaps.push((String::new(), why));
    }
    if !crawl.queue.is_empty() {
        let why = format!(
            "it has more than {max_pages} pages, and the rest were not fetched; raise `max_pages`"
        );
        crawl.update.gaps.push((String::new(), why));
    }
    if crawl.update.is_empty() {
        let why = crawl.update.gaps.first().map_or("it is not there", |gap| &gap.1);
        return Err(Error::io(format!("no page could be fetched: {why}")));
    }
    Ok(())
}

fn tag(text: &str) -> String {
    hex(&Sha256::digest(text)[..3])
}

/// `/docs` is taken for `/docs/`, but `/docs/intro.html` is a page in that.
fn folder_of(start: &Url) -> Url {
    let path = start.path();
    let (folder, last) = path.rsplit_once('/').unwrap_or(("", path));
    let is_file = last
        .rsplit_once('.')
        .is_some_and(|(_, end)| end.starts_with(char::is_alphabetic) && end.len() > 1);
    let mut base = start.clone();
    base.set_path(&format!("{}/", if is_file || last.is_empty() { folder } else { path }));
    base.set_query(None);
    base
}

impl Crawl<'_> {
    fn is_below(&self, url: &Url) -> bool {
        url.origin() == self.base.origin()
            && format!("{}/", url.path()).starts_with(self.base.path())
    }

    fn enqueue(&mut self, urls: impl IntoIterator<Item = Url>) {
        self.queue.extend(urls.into_iter().filter(|url| self.seen.insert(url.clone())));
    }

    /// The pages that the site itself lists, if any.
    async fn listed(&mut self, start: &Url) -> Result<Vec<Url>> {
        let beside = |name: &str| self.base.join(name).ok();
        let is_sitemap = start.path().ends_with(".xml") || start.path().ends_with(".xml.gz");
        let mut lists: Vec<_> = ["llms.txt", "/llms.txt"]
            .into_iter()
            .filter(|_| !is_sitemap)
            .filter_map(beside)
            .collect();
        lists.dedup();
        let mut sitemaps: Vec<_> = match is_sitemap {
            true => vec![start.clone()],
            false => ["sitemap.xml", "/sitemap.xml"]
                .into_iter()
                .filter_map(beside)
                .chain(self.site.sitemaps())
                .collect(),
        };
        for list in lists {
            let Some(page) = self.site.probe(&list).await?.filter(|page| !page.is_html()) else {
                continue;
            };
            let is_own = self.is_below(&list);
            let mut urls = links::in_markdown(&page.text(), &page.url);
            urls.retain(|url| is_own || self.is_below(url));
            let elsewhere = urls.extract_if(.., |url| url.origin() != start.origin()).count();
            if !urls.is_empty() {
                let why = format!(
                    "{elsewhere} of the links in llms.txt lead to other sites, and were not fetched"
                );
                self.update.gaps.extend((elsewhere > 0).then(|| (String::new(), why)));
                return Ok(is_own.then_some(list).into_iter().chain(urls).collect());
            }
        }
        let mut pages = Vec::new();
        let mut asked = HashSet::new();
        // By an index of sitemaps, so they must be there.
        let mut named = HashSet::new();
        while let Some(sitemap) = sitemaps.pop() {
            if asked.len() == MAX_SITEMAPS {
                self.update.gaps.push((
                    String::new(),
                    format!("only {MAX_SITEMAPS} of its sitemaps were read"),
                ));
                break;
            }
            if !asked.insert(sitemap.clone()) {
                continue;
            }
            let page = match self.site.probe(&sitemap).await? {
                Some(page) => page,
                None if !named.contains(&sitemap) => continue,
                None => {
                    return Err(Error::io(format!(
                        "its sitemap {} cannot be read",
                        sitemap.path()
                    )));
                }
            };
            let (urls, is_index) = links::in_sitemap(&page.bytes, &page.url);
            if is_index {
                named.extend(urls.iter().filter(|it| it.origin() == start.origin()).cloned());
            }
            if is_index { &mut sitemaps } else { &mut pages }.extend(urls);
        }
        pages.retain(|url| self.is_below(url));
        Ok(pages)
    }

    /// Pages to which nothing leads any more go, unless the site has only shut us out.
    async fn check_what_goes(&self) -> Result<()> {
        let Some((url, (path, memo))) = self.known.iter().min_by_key(|it| it.0) else {
            return Ok(());
        };
        match self.site.get(url, None).await.context(|| url.path().to_owned())? {
            Answer::Page(page) => self.check_detour(&page, path, memo),
            _ => Ok(()),
        }
    }

    fn check_detour(&self, page: &Page, path: &str, memo: &Memo) -> Result<()> {
        if page.is_detour && !memo.is_detour && self.path_of(&page.url, page.is_html()) != path {
            let (from, to) = (memo.url.path(), page.url.path());
            return Err(Error::denied(format!(
                "{from} now leads to {to}, perhaps for a login; check `headers`"
            )));
        }
        Ok(())
    }

    /// Gives its links. It fails only if the copy would lose by that.
    async fn visit(&mut self, url: &Url, is_start: bool) -> Result<Vec<Url>> {
        let known = self.known.remove(url);
        let answer = self.site.get(url, known.as_ref().map(|(_, memo)| &memo.validators)).await;
        let why = match (answer, known) {
            (Ok(Answer::Page(page)), known) => {
                known.iter().try_for_each(|(path, memo)| self.check_detour(&page, path, memo))?;
                return self.save(url, &page);
            }
            (Ok(Answer::Unchanged), Some((path, memo))) => {
                if self.saved.insert(path.clone(), url.clone()).is_none() {
                    let entry = self.update.before[&path].clone();
                    self.update.add(&path, entry)?;
                }
                return Ok(memo.links);
            }
            (Ok(Answer::Gone), _) if !self.is_listed => return Ok(Vec::new()),
            (Ok(Answer::Gone), _) => Error::io("the site lists it, but does not have it"),
            (Ok(Answer::Barred(why)), _) if !is_start => Error::io(why),
            (Ok(Answer::Barred(why)), _) => return Err(Error::io(why)),
            (Ok(Answer::Unchanged), None) => Error::io("it answers HTTP 304 unasked"),
            (Err(why), None) if !is_start => why,
            (Err(why), _) => return Err(Error::io(format!("{}: {why}", url.path()))),
        };
        self.update.gaps.push((self.path_of(url, true), format!("it was not fetched: {why}")));
        Ok(Vec::new())
    }

    fn save(&mut self, asked: &Url, page: &Page) -> Result<Vec<Url>> {
        let mut path = self.path_of(&page.url, page.is_html());
        if !self.is_listed && !self.is_below(&page.url) {
            let why = format!("it was not fetched: it has moved to {}", page.url.path());
            self.update.gaps.push((self.path_of(asked, true), why));
            return Ok(Vec::new());
        }
        let version = hex(&Sha256::digest(&page.bytes));
        if let Some(other) = self.saved.get(&path) {
            if *other == page.url || self.update.version_of(&path) == Some(&version) {
                return Ok(Vec::new());
            }
            path.insert_str(
                path.rfind('/').map_or(0, |at| at + 1),
                &format!("{}_", tag(page.url.path())),
            );
        }
        if self.saved.insert(path.clone(), page.url.clone()).is_some() {
            return Ok(Vec::new());
        }
        self.seen.insert(page.url.clone());
        let mut links =
            if page.is_html() { links::in_html(&page.text(), &page.url) } else { Vec::new() };
        links.retain(|url| self.is_below(url));
        let memo = Memo {
            url: asked.clone(),
            validators: page.validators.clone(),
            is_detour: page.is_detour,
            links,
        };
        let entry = Entry {
            version,
            size: page.bytes.len() as u64,
            memo: serde_json::to_value(&memo).unwrap_or_default(),
        };
        if let Some(to) = self.update.add(&path, entry)? {
            std::fs::write(to, &page.bytes)?;
        }
        Ok(memo.links)
    }

    /// A web page's name ends in `.html`, so that it gets a twin.
    fn path_of(&self, url: &Url, is_html: bool) -> String {
        let path = url.path();
        let own = path
            .strip_prefix(self.base.path())
            .unwrap_or_else(|| if self.is_below(url) { "" } else { &path[1..] });
        let plain = |name: &str| {
            percent_decode_str(name)
                .decode_utf8_lossy()
                .replace(|it: char| it == '/' || it.is_control(), "_")
        };
        let mut names: Vec<_> = own.split('/').map(plain).collect();
        let mut last = names.pop().filter(|it| !it.is_empty()).unwrap_or_else(|| "index".into());
        // A query may hold a secret.
        if let Some(query) = url.query() {
            last.insert_str(last.rfind('.').unwrap_or(last.len()), &format!("_{}", tag(query)));
        }
        if is_html && ![".html", ".htm"].iter().any(|end| last.ends_with(end)) {
            last += ".html";
        }
        names.retain(|name| !name.is_empty());
        names.push(last);
        names.join("/")
    }
}
