//! The addresses in a page, an `llms.txt` or a sitemap. It builds no tree, so no depth can hurt it.

use std::io::Read;

use flate2::read::GzDecoder;
use html5gum::{Token, Tokenizer};
use pulldown_cmark::{Event, Parser, Tag};
use url::Url;

/// As the protocol of sitemaps has it.
const MAX_SITEMAP_BYTES: u64 = 50 << 20;

fn resolved(base: &Url, link: &str) -> Option<Url> {
    let mut url = base.join(link.trim()).ok().filter(|url| url.scheme().starts_with("http"))?;
    url.set_fragment(None);
    _ = url.set_password(None).and(url.set_username(""));
    Some(url)
}

pub fn in_markdown(text: &str, base: &Url) -> Vec<Url> {
    let links = Parser::new(text).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. }) => resolved(base, &dest_url),
        _ => None,
    });
    links.collect()
}

pub fn in_html(text: &str, own: &Url) -> Vec<Url> {
    let mut base = own.clone();
    let mut links = Vec::new();
    for token in Tokenizer::new(text).flatten() {
        let Token::StartTag(tag) = token else { continue };
        let value = |name: &[u8]| tag.attributes.get(name).map(|it| String::from_utf8_lossy(it));
        match &tag.name[..] {
            b"base" => base = value(b"href").and_then(|it| resolved(own, &it)).unwrap_or(base),
            b"a" | b"area" => links.extend(value(b"href").and_then(|it| resolved(&base, &it))),
            b"frame" | b"iframe" => links.extend(value(b"src").and_then(|it| resolved(&base, &it))),
            _ => {}
        }
    }
    links.sort();
    links.dedup();
    links
}

/// Also says whether they are those of other sitemaps.
pub fn in_sitemap(bytes: &[u8], base: &Url) -> (Vec<Url>, bool) {
    let mut unpacked = Vec::new();
    let is_packed =
        GzDecoder::new(bytes).take(MAX_SITEMAP_BYTES).read_to_end(&mut unpacked).is_ok();
    let text = String::from_utf8_lossy(if is_packed { &unpacked } else { bytes });
    let text = text.replace("<![CDATA[", "").replace("]]>", "");
    let mut urls = Vec::new();
    let mut is_index = false;
    let mut is_location = false;
    for token in Tokenizer::new(&text).flatten() {
        match token {
            Token::StartTag(tag) => {
                is_index |= &tag.name[..] == b"sitemapindex";
                is_location = &tag.name[..] == b"loc";
            }
            Token::String(text) if is_location => {
                urls.extend(resolved(base, &String::from_utf8_lossy(&text)))
            }
            Token::EndTag(_) => is_location = false,
            _ => {}
        }
    }
    (urls, is_index)
}
