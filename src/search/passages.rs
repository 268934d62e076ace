//! Cuts a text into passages that a model can read whole.

use std::ops::Range;
use std::path::Path;

use super::corpus::{Annotations, Content, Passage};
use super::dates::first_date;
use super::links::Link;
use super::outline::Outline;
use super::setting::{self, is_row, place_in};
use ctxfs_core::encoding::with_line_feeds;

/// About the 256 tokens that the default model reads.
pub const MAX_PASSAGE_BYTES: usize = 1000;

/// Where to cut, best first. A cut falls after the mark.
const BREAKS: [&str; 6] = ["\n\n", ".\n", ". ", "。", "\n", " "];

pub fn cut_up(name: &Path, text: &str) -> Content {
    let text = &with_line_feeds(text);
    let outline = if may_be_markdown(name, text) {
        Outline::of_markdown(text)
    } else {
        Outline::of_plain(text)
    };
    let path = name.with_extension("");
    let stem = name.file_prefix().unwrap_or_default().display();
    let mut passages = Vec::new();
    let mut starts = Vec::new();
    let mut line = 1;
    let mut counted = 0;
    let mut settings = setting::Reader::new(name, text);
    let mut last_end = 0;
    for section in &outline.sections {
        let parts = by_place(text, section.range.clone()).into_iter();
        let ranges: Vec<_> = parts.flat_map(|part| ranges(text, part, settings.is_csv)).collect();
        for (number, range) in ranges.into_iter().enumerate() {
            line += newlines(&text[counted..range.start]);
            counted = range.start;
            let title = if number == 0 { "" } else { &section.title };
            let gap = &text[std::mem::replace(&mut last_end, range.end)..range.start];
            let mut body = &text[range];
            let setting = settings.next(gap, line, body);
            // The setting has the mark.
            let (first, rest) = body.split_once('\n').unwrap_or((body, ""));
            if place_in(first).is_some() {
                let skipped = body.len() - rest.trim_start().len();
                line += newlines(&body[..skipped]);
                counted += skipped;
                body = &body[skipped..];
                if body.is_empty() {
                    continue;
                }
            }
            let header = setting.header.as_ref().filter(|(at, _)| *at < line);
            let header = header.map(|(_, header)| format!("{header}\n")).unwrap_or_default();
            let gist = format!("{} {title}\n{header}{body}", section.above).trim_start().to_owned();
            let keywords = if passages.is_empty() { &outline.keywords } else { "" };
            let indexed_text = format!("{} {keywords} {gist}", path.display());
            let title = format!("{stem} {} {}", section.above, section.title);
            let last_line = line + newlines(body);
            passages.push(Passage {
                line,
                last_line,
                text: body.to_owned(),
                gist,
                indexed_text,
                title,
                details: String::new(),
                setting,
            });
            starts.push(counted);
        }
    }
    let links = outline.links.into_iter().map(|(offset, link)| Link {
        passage: starts.partition_point(|&start| start <= offset).saturating_sub(1),
        ..link
    });
    Content {
        passages,
        annotations: Annotations {
            is_pinned: outline.is_pinned,
            links: links.collect(),
            date: first_date(&outline.keywords).or_else(|| first_date(&name.to_string_lossy())),
            ..Annotations::default()
        },
    }
}

/// In a script, `#` begins a comment.
fn may_be_markdown(name: &Path, text: &str) -> bool {
    let Some(ending) = name.extension() else { return !text.starts_with("#!") };
    ["md", "markdown", "mdx", "txt"].iter().any(|it| ending.eq_ignore_ascii_case(it))
}

fn newlines(text: &str) -> u32 {
    text.bytes().filter(|&byte| byte == b'\n').count() as u32
}

/// No passage lies on two pages.
fn by_place(text: &str, section: Range<usize>) -> Vec<Range<usize>> {
    let marks =
        text[section.clone()].match_indices("\n<!-- ").map(|(at, _)| section.start + at + 1);
    let marks = marks.filter(|at| text[*at..].lines().next().and_then(place_in).is_some());
    let cuts: Vec<_> = [section.start].into_iter().chain(marks).chain([section.end]).collect();
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// Each cut depends only on what is near it, so that most passages survive an edit.
fn ranges(text: &str, section: Range<usize>, is_csv: bool) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut rest = text[section.clone()].trim_end();
    let end = section.start + rest.len();
    loop {
        rest = rest.trim_start();
        if rest.is_empty() {
            return ranges;
        }
        let length = first_length(rest, is_csv);
        let start = end - rest.len();
        ranges.push(start..start + rest[..length].trim_end().len());
        rest = &rest[length..];
    }
}

fn first_length(text: &str, is_csv: bool) -> usize {
    if text.len() <= MAX_PASSAGE_BYTES {
        return text.len();
    }
    // Leaves no scrap at either end.
    let least = MAX_PASSAGE_BYTES / 3;
    let most = text.floor_char_boundary(MAX_PASSAGE_BYTES.min(text.len() - least));
    let after = |mark: &&str| Some(text[..most].rfind(mark)? + mark.len());
    // A table is cut between its rows, but not right after its headings.
    let row = after(&"\n").filter(|at| is_csv || is_row(&text[*at..]));
    if let Some(row) =
        row.filter(|at| !text[*at..].starts_with("| ---") && !text[*at..].starts_with("|---"))
    {
        return row;
    }
    BREAKS.iter().filter_map(after).find(|&length| length >= least).unwrap_or(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passages(name: &str, text: &str) -> Vec<Passage> {
        cut_up(name.as_ref(), text).passages
    }

    #[test]
    fn a_section_knows_its_lines_and_the_headings_above_it() {
        let text =
            "# Leave\r\n\r\n## Paid\r\nTen days.\r\n```\r\n# code\r\n```\r\n## Sick\r\nAsk.\r\n";
        let found = passages("a.md", text);
        let lines: Vec<_> = found.iter().map(|it| (it.line, it.last_line)).collect();
        assert_eq!(lines, [(1, 7), (8, 9)]);
        assert_eq!(found[1].text, "## Sick\nAsk.");
        assert!(found[1].gist.starts_with("Leave") && !found[1].gist.contains("Paid"));
    }

    #[test]
    fn front_matter_is_read_and_not_shown() {
        let text =
            "---\nagent: \"ada\"\ntopic: \"drinks\"\npinned: true\n---\nTea. See [[Kettle]].\n";
        let Content { passages, annotations } = cut_up("f.md".as_ref(), text);
        assert!(annotations.is_pinned && annotations.links[0].is_wiki);
        assert_eq!((passages[0].line, passages[0].gist.as_str()), (6, "Tea. See [[Kettle]]."));
        assert!(
            passages[0].indexed_text.contains("drinks")
                && !passages[0].indexed_text.contains("ada")
        );
    }

    #[test]
    fn a_pin_is_seen_however_it_is_written() {
        for matter in ["pinned: True", "pinned: true # keep", "seen on: Monday\npinned: true"] {
            let text = format!("---\n{matter}\n---\nTea.\n");
            assert!(cut_up("note".as_ref(), &text).annotations.is_pinned, "{matter}");
        }
        for text in [
            "--- \npinned: true \n--- \nTea. \n",
            "---\rpinned: true\r---\rTea.\r",
            "\n  ---\n  pinned: true\n  ---\n  Tea.\n",
        ] {
            let Content { passages, annotations } = cut_up("note.md".as_ref(), text);
            assert!(annotations.is_pinned && passages[0].text.trim() == "Tea.", "{text:?}");
        }
    }

    #[test]
    fn any_text_is_kept_whole_in_passages_that_start_where_they_say() {
        let pieces = ["word ", "\n", "\n\n", "# H\n", "字。", ". ", "> # q\n", "===\n", "é", "- "];
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text = String::from("start\n");
            for _ in 0..random.usize(..60) {
                text += &pieces[random.usize(..pieces.len())].repeat(random.usize(1..40));
            }
            let found = passages("a.md", &text);
            let solid = |text: &str| text.split_whitespace().collect::<String>();
            assert_eq!(found.iter().map(|it| solid(&it.text)).collect::<String>(), solid(&text));
            for passage in found {
                assert!(passage.text.len() <= MAX_PASSAGE_BYTES);
                let line = text.lines().nth(passage.line as usize - 1).unwrap();
                assert!(line.contains(passage.text.lines().next().unwrap()), "seed {seed}");
            }
        }
    }

    #[test]
    fn appending_changes_only_the_last_passages() {
        let text: String = (0..500).map(|n| format!("Line number {n} says little.\n")).collect();
        let before = passages("log", &text);
        let after = passages("log", &(text + "One more.\n"));
        let same = before.iter().zip(&after).filter(|(a, b)| a.gist == b.gist).count();
        assert!(same >= before.len() - 2);
    }
}
