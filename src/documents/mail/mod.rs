//! A mail: its decoded headers and text, and the names of its attachments.

pub mod outlook;

use mail_parser::{Address, Message, MessageParser, MimeHeaders, PartType};

use crate::{Cause, damaged, html, plain_line};

#[derive(Default)]
struct Mail {
    subject: String,
    headers: Vec<(&'static str, String)>,
    attachments: Vec<String>,
    /// Markdown: the text, and then any mails that are attached.
    parts: Vec<String>,
}

pub fn convert(bytes: &[u8]) -> Result<String, Cause> {
    let message =
        MessageParser::default().parse(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes));
    let has_headers =
        |it: &Message| it.subject().is_some() || it.from().is_some() || it.date().is_some();
    read(&message.filter(has_headers).ok_or_else(|| damaged("it has no headers of a mail"))?)
}

fn read(message: &Message) -> Result<String, Cause> {
    let people = |list: Option<&Address>| {
        let each = list.into_iter().flat_map(Address::iter);
        let each = each.map(|it| person(it.name().unwrap_or(""), it.address().unwrap_or("")));
        each.collect::<Vec<_>>().join(", ")
    };
    let mut mail = Mail {
        subject: message.subject().unwrap_or_default().to_owned(),
        headers: vec![
            ("From", people(message.from())),
            ("To", people(message.to())),
            ("Cc", people(message.cc())),
            ("Bcc", people(message.bcc())),
            ("Date", message.date().map(|date| date.to_rfc3339()).unwrap_or_default()),
        ],
        ..Mail::default()
    };
    // Of two forms of one text, the page has the tables, and the other may only point to it.
    for part in message.html_bodies() {
        match &part.body {
            PartType::Html(page) => mail.parts.push(html::from_text(page)?),
            PartType::Text(text) => mail.parts.push(plain(text)),
            _ => {}
        }
    }
    for part in message.attachments() {
        match &part.body {
            PartType::Message(attached) => mail.attach(&read(attached)?),
            _ => mail.attachments.push(part.attachment_name().unwrap_or("one with no name").into()),
        }
    }
    Ok(mail.to_markdown())
}

fn person(name: &str, address: &str) -> String {
    match (name, address) {
        ("", only) | (only, "") => only.to_owned(),
        _ => format!("{name} <{address}>"),
    }
}

fn plain(text: &str) -> String {
    text.lines().map(plain_line).collect::<Vec<_>>().join("\n")
}

impl Mail {
    fn attach(&mut self, markdown: &str) {
        self.parts.push(format!("## Attached mail: {}", markdown.trim_start_matches("# ")));
    }

    fn to_markdown(&self) -> String {
        let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let subject = if self.subject.is_empty() { "(no subject)" } else { &self.subject };
        let mut text = format!("# {}\n\n", one_line(subject));
        let attachments = ("Attachments", self.attachments.join(", "));
        for (name, value) in self.headers.iter().chain([&attachments]).filter(|it| !it.1.is_empty())
        {
            text += &format!("{name}: {}\n", one_line(value));
        }
        self.parts.iter().fold(text, |text, part| format!("{text}\n{}\n", part.trim()))
    }
}
