//! The structure of a text: its front matter, sections and links.

use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};

use super::links::Link;
use ctxfs_core::front_matter::{lines_and_body, says_pinned};
use ctxfs_core::wording::brief;

const MAX_TITLE_BYTES: usize = 250;
/// The keys of facts and episodes that say nothing of what they are about.
const BOOKKEEPING: [&str; 10] = [
    "agent", "time", "run", "replaces", "expires", "pinned", "exit", "started", "seconds", "tokens",
];

#[derive(Default)]
pub struct Outline {
    pub is_pinned: bool,
    /// The values in the front matter.
    pub keywords: String,
    pub sections: Vec<Section>,
    /// Each with its offset.
    pub links: Vec<(usize, Link)>,
}

pub struct Section {
    pub range: Range<usize>,
    /// The headings above it, which it does not hold itself.
    pub above: String,
    /// What it begins with: its headings, or else a short line that stands alone.
    pub title: String,
}

impl Outline {
    pub fn of_plain(text: &str) -> Self {
        let title = first_line(text).to_owned();
        let sections = vec![Section { range: 0..text.len(), above: String::new(), title }];
        Self { sections, ..Self::default() }
    }

    pub fn of_markdown(text: &str) -> Self {
        let mut outline = Self::default();
        let (title, start) = outline.read_front_matter(text);
        // `None` ranks above every heading.
        let mut trail: Vec<(Option<HeadingLevel>, String)> = vec![(None, title)];
        let joined = |trail: &[(_, String)]| {
            trail.iter().map(|(_, heading)| heading.as_str()).collect::<Vec<_>>().join(" ")
        };
        let title = first_line(&text[start..]).to_owned();
        let mut section = Section { range: start..text.len(), above: joined(&trail), title };
        let mut heading = None::<String>;
        let mut body_start = start;
        let events = Parser::new_ext(&text[start..], Options::ENABLE_WIKILINKS).into_offset_iter();
        for (event, range) in events {
            let range = start + range.start..start + range.end;
            match event {
                Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
                Event::Text(words) | Event::Code(words) => {
                    heading.iter_mut().for_each(|heading| heading.push_str(&words));
                }
                Event::End(TagEnd::Heading(level)) => {
                    trail.retain(|(other, _)| *other < Some(level));
                    // Headings with nothing between them begin one section.
                    if !text[body_start..range.start].trim().is_empty() {
                        let above = joined(&trail);
                        let title = String::new();
                        let next = Section { range: range.start..text.len(), above, title };
                        section.range.end = range.start;
                        outline.sections.push(std::mem::replace(&mut section, next));
                    }
                    let words = brief(&heading.take().unwrap_or_default(), MAX_TITLE_BYTES);
                    trail.push((Some(level), words));
                    section.title = joined(&trail).replacen(&section.above, "", 1);
                    body_start = range.end;
                }
                Event::Start(Tag::Link { link_type, dest_url, .. }) => {
                    let is_wiki = matches!(link_type, LinkType::WikiLink { .. });
                    outline.links.extend(Link::new(&dest_url, is_wiki).map(|it| (range.start, it)));
                }
                _ => {}
            }
        }
        outline.sections.push(section);
        outline
    }

    /// Gives the title, and where the body starts. What is not all keys and values is body.
    fn read_front_matter(&mut self, text: &str) -> (String, usize) {
        let is_field =
            |line: &str| line.is_empty() || line.starts_with([' ', '-', '#']) || line.contains(':');
        let (lines, body) = lines_and_body(text);
        if !lines.iter().all(|line| is_field(line)) || body.trim().is_empty() {
            return (String::new(), 0);
        }
        self.is_pinned = says_pinned(&lines);
        let mut title = String::new();
        for line in lines {
            let (key, value) = line.split_once(':').unwrap_or(("", line));
            match (key, value.trim()) {
                ("title", value) => title = brief(value.trim_matches(['"', '\'']), MAX_TITLE_BYTES),
                (key, _) if BOOKKEEPING.contains(&key) => {}
                (_, value) => self.keywords.extend([value, " "]),
            }
        }
        (title, text.len() - body.len())
    }
}

fn first_line(text: &str) -> &str {
    let mut lines = text.trim_start().lines();
    let first = lines.next().filter(|line| line.len() <= MAX_TITLE_BYTES);
    first.filter(|_| lines.next().is_none_or(str::is_empty)).unwrap_or("")
}
