//! The frame of every page, and the parts that several share.

mod chart;
mod parts;
mod text;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::chart::chart;
pub use self::parts::*;
pub use self::text::Text;
use crate::reply::Notice;

pub const STYLE: &str = include_str!("../assets/console.css");
pub const SCRIPT: &str = include_str!("../assets/console.js");
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E\
    %3Crect width='16' height='16' rx='4' fill='%233557d4'/%3E%3Cpath d='M10 4 6 12' stroke='white' stroke-width='2'/%3E%3C/svg%3E";

/// Each with its path and its key.
const SECTIONS: [(&str, &str, &str); 5] = [
    ("Needs you", "/", "n"),
    ("Runs", "/runs", "r"),
    ("Agents", "/agents", "a"),
    ("Memory", "/memory", "m"),
    ("Sources", "/sources", "s"),
];
const KEYS: [(&str, &str); 8] = [
    ("g, then n r a m s", "Go to Needs you, Runs, Agents, Memory or Sources"),
    ("j, k", "The next row, and the one before"),
    ("Enter", "Open the row"),
    ("x", "Select the request"),
    ("Shift A", "Approve the request"),
    ("d", "Say why it is denied"),
    ("/", "Search or filter"),
    ("?", "This list"),
];

pub struct Page {
    section: &'static str,
    title: String,
    body: Markup,
    is_live: bool,
}

impl Page {
    /// `section` is the path of the one that it belongs to.
    pub fn new(section: &'static str, title: &str, body: Markup) -> Self {
        Self { section, title: title.to_owned(), body, is_live: false }
    }

    /// Has the script keep it up to date.
    pub fn live(self, is_live: bool) -> Self {
        Self { is_live, ..self }
    }
}

pub fn in_console(page: &Page, person: &str, waiting: usize, notices: &[Notice]) -> Markup {
    let bar = html! {
        header #bar {
            a.brand href="/" { "ctxfs" }
            nav aria-label="Sections" {
                @for (name, path, key) in SECTIONS {
                    a href=(path) data-go=(key) aria-current=[(path == page.section).then_some("page")] {
                        (name)
                        @if path == "/" && waiting > 0 { span.count { (waiting) } }
                    }
                }
            }
            form.who method="post" action="/sign-out" {
                span.dim { (Text(person)) }
                button.quiet type="button" data-help title="Keys" { "?" }
                button.quiet { "Sign out" }
            }
        }
        dialog #keys {
            h2 { "Keys" }
            dl { @for (key, what) in KEYS { dt { kbd { (key) } } dd { (what) } } }
            form method="dialog" { button { "Close" } }
        }
    };
    let badge = if waiting > 0 { format!("({waiting}) ") } else { String::new() };
    document(page, &badge, &bar, notices)
}

/// For someone who has not signed in.
pub fn alone(page: &Page, notices: &[Notice]) -> Markup {
    document(page, "", &html! { header #bar { span.brand { "ctxfs" } } }, notices)
}

fn document(page: &Page, badge: &str, bar: &Markup, notices: &[Notice]) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (badge) (ctxfs_core::wording::spelt_out(&page.title)) " · ctxfs" }
                link rel="icon" href=(ICON);
                style { (PreEscaped(STYLE)) }
            }
            body {
                (bar)
                div #notices role="status" {
                    @for notice in notices { p.notice.bad[!notice.ok] { (Text(&notice.message)) } }
                    p #trouble.notice.bad hidden {}
                }
                main data-live[page.is_live] { (page.body) }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    }
}
