//! Outlook's `.msg`: a compound file with a stream for each property (MS-OXMSG).

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use cfb::CompoundFile;
use encoding_rs::UTF_16LE;
use jiff::Timestamp;

use super::{Mail, person, plain};
use crate::{Cause, Converted, damaged, html};
use ctxfs_core::encoding::decode_document;

const SUBJECT: u16 = 0x0037;
const SENT_AT: u16 = 0x0039;
const RECIPIENT_KIND: u16 = 0x0C15;
const SENDER_NAME: u16 = 0x0C1A;
const SENDER_ADDRESSES: [u16; 2] = [0x5D01, 0x0C1F];
const RECEIVED_AT: u16 = 0x0E06;
const BODY: u16 = 0x1000;
const RTF_BODY: u16 = 0x1009;
const HTML_BODY: u16 = 0x1013;
const NAME: u16 = 0x3001;
const ADDRESSES: [u16; 2] = [0x39FE, 0x3003];
const FILE_NAMES: [u16; 3] = [0x3707, 0x3704, NAME];
const ATTACHED_MAIL: &str = "__substg1.0_3701000D";
/// From 1601, where Windows counts from, to 1970.
const EPOCH_SECONDS: i64 = 11_644_473_600;

struct File<'a> {
    streams: CompoundFile<Cursor<&'a [u8]>>,
    gaps: Vec<Cause>,
}

pub fn convert(bytes: &[u8]) -> Result<Converted, Cause> {
    let streams = CompoundFile::open(Cursor::new(bytes));
    let streams = streams.ok().filter(|it| it.exists("/__properties_version1.0"));
    let streams = streams.ok_or_else(|| damaged("it is no message of Outlook's"))?;
    let mut file = File { streams, gaps: Vec::new() };
    Ok(Converted { text: file.mail(Path::new("/"))?, gaps: file.gaps })
}

impl File<'_> {
    fn mail(&mut self, at: &Path) -> Result<String, Cause> {
        let from = person(&self.text(at, &[SENDER_NAME]), &self.text(at, &SENDER_ADDRESSES));
        let mut recipients: [Vec<String>; 3] = Default::default();
        for folder in self.folders(at, "__recip_version1.0_") {
            let kind = self.number(&folder, RECIPIENT_KIND).unwrap_or(1) as usize & 3;
            let who = person(&self.text(&folder, &[NAME]), &self.text(&folder, &ADDRESSES));
            recipients[kind.max(1) - 1].push(who);
        }
        let [to, cc, bcc] = recipients.map(|list| list.join(", "));
        let ticks = self.number(at, SENT_AT).or_else(|| self.number(at, RECEIVED_AT));
        let date =
            ticks.and_then(|it| Timestamp::from_second(it / 10_000_000 - EPOCH_SECONDS).ok());
        let date = date.map(|it| it.to_string()).unwrap_or_default();
        let mut mail = Mail {
            subject: self.text(at, &[SUBJECT]),
            headers: vec![("From", from), ("To", to), ("Cc", cc), ("Bcc", bcc), ("Date", date)],
            ..Mail::default()
        };
        let page = self.text(at, &[HTML_BODY]);
        let text = self.text(at, &[BODY]);
        match self.stream(at, HTML_BODY, 0x0102) {
            Some(page) => mail.parts.push(html::convert(&page)?),
            None if !page.is_empty() => mail.parts.push(html::from_text(&page)?),
            None if text.is_empty() && self.stream(at, RTF_BODY, 0x0102).is_some() => {
                self.gaps.push("its text is only in compressed RTF; save it as .eml".into());
            }
            None => mail.parts.push(plain(&text)),
        }
        for folder in self.folders(at, "__attach_version1.0_") {
            let attached = folder.join(ATTACHED_MAIL);
            if self.streams.is_storage(&attached) {
                mail.attach(&self.mail(&attached)?);
            } else {
                mail.attachments.push(self.text(&folder, &FILE_NAMES));
            }
        }
        Ok(mail.to_markdown())
    }

    fn folders(&self, at: &Path, prefix: &str) -> Vec<PathBuf> {
        let entries = self.streams.read_storage(at).into_iter().flatten();
        entries.filter(|it| it.name().starts_with(prefix)).map(|it| it.path().into()).collect()
    }

    fn read(&mut self, path: PathBuf) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.streams.open_stream(path).ok()?.read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    fn stream(&mut self, at: &Path, property: u16, kind: u16) -> Option<Vec<u8>> {
        self.read(at.join(format!("__substg1.0_{property:04X}{kind:04X}")))
    }

    /// The first of these properties that it has.
    fn text(&mut self, at: &Path, properties: &[u16]) -> String {
        let text =
            properties.iter().find_map(|&property| match self.stream(at, property, 0x001F) {
                Some(wide) => Some(UTF_16LE.decode(&wide).0.trim_end_matches('\0').to_owned()),
                None => {
                    let narrow = self.stream(at, property, 0x001E)?;
                    decode_document(narrow.strip_suffix(&[0]).unwrap_or(&narrow)).map(Into::into)
                }
            });
        text.unwrap_or_default()
    }

    /// Entries of 16 bytes end the stream, after a header whose length depends on where it lies.
    fn number(&mut self, at: &Path, property: u16) -> Option<i64> {
        let properties = self.read(at.join("__properties_version1.0"))?;
        let entry = properties.rchunks_exact(16).find(|it| it[2..4] == property.to_le_bytes())?;
        Some(i64::from_le_bytes(*entry.last_chunk()?))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_message_has_its_headers_its_text_and_the_names_of_its_attachments() {
        let mut file = CompoundFile::create(Cursor::new(Vec::new())).unwrap();
        let (recipient, attachment) =
            ("/__recip_version1.0_#00000000", "/__attach_version1.0_#00000000");
        for folder in [recipient, attachment] {
            file.create_storage(folder).unwrap();
        }
        file.create_stream("/__properties_version1.0").unwrap();
        for (folder, property, text) in [
            ("", "0037", "Größe"),
            ("", "1000", "Order nutmeg"),
            (recipient, "39FE", "shop@example.com"),
            (attachment, "3707", "map.png"),
        ] {
            let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let name = format!("{folder}/__substg1.0_{property}001F");
            file.create_stream(name).unwrap().write_all(&wide).unwrap();
        }
        let text = convert(file.into_inner().get_ref()).unwrap().text;
        for fact in ["# Größe", "To: shop@example.com", "Attachments: map.png", "Order nutmeg"] {
            assert!(text.contains(fact), "{text}");
        }
    }
}
