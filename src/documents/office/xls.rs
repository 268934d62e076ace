//! Excel's binary XLS: a stream of records, each with a kind and a length (MS-XLS). It is rewritten
//! with nothing hidden, and with marks in the texts that have several fonts.

use std::collections::HashMap;
use std::io::{Cursor, Read, Write};

use anydoc::Format;
use cfb::CompoundFile;

use super::sheets::{self, Note, Sheet, edge_text};
use super::{number, parse};
use crate::Cause;
use crate::marks::{FILLER, Mark, comment};

const STREAM: &str = "Workbook";
const END: u16 = 0x000A;
const HEADER: u16 = 0x0014;
const FOOTER: u16 = 0x0015;
const NOTE: u16 = 0x001C;
const PASSWORD: u16 = 0x002F;
const FONT: u16 = 0x0031;
const CONTINUE: u16 = 0x003C;
const OBJECT: u16 = 0x005D;
const COLUMN: u16 = 0x007D;
const SHEET: u16 = 0x0085;
const NUMBERS: u16 = 0x00BD;
const STYLE: u16 = 0x00E0;
const STRINGS: u16 = 0x00FC;
const SHARED_LABEL: u16 = 0x00FD;
const OBJECT_TEXT: u16 = 0x01B6;
const LABEL: u16 = 0x0204;
const ROW: u16 = 0x0208;
const NUMBER_FORMAT: u16 = 0x041E;
/// The other cells that have a value: a formula, a number, a truth value and a short number.
const VALUES: [u16; 4] = [0x0006, 0x0203, 0x0205, 0x027E];

/// With the records that continue it.
struct Record {
    offset: usize,
    kind: u16,
    parts: Vec<Vec<u8>>,
}

#[derive(Default)]
struct Book {
    /// Each with the offset of its first record.
    sheets: Vec<(usize, Sheet)>,
    fonts: Vec<Option<Mark>>,
    struck_styles: Vec<bool>,
    /// The shared strings that have marks.
    marked: HashMap<usize, String>,
    object: usize,
    object_texts: HashMap<usize, String>,
    has_corner: bool,
}

pub fn convert(bytes: &[u8]) -> Result<String, Cause> {
    let (shown, sheets) = rewrite(bytes).unwrap_or_else(|| (bytes.to_vec(), Vec::new()));
    Ok(sheets::render(parse(&shown, Format::Excel)?, &sheets))
}

/// `None` for a file that is encrypted, older than Excel 97, or damaged.
fn rewrite(bytes: &[u8]) -> Option<(Vec<u8>, Vec<Sheet>)> {
    let mut file = CompoundFile::open(Cursor::new(bytes.to_vec())).ok()?;
    let mut stream = Vec::new();
    file.open_stream(STREAM).ok()?.read_to_end(&mut stream).ok()?;
    let mut book = Book::default();
    let mut written = Vec::new();
    let mut pointers = HashMap::new();
    for mut record in records(&stream) {
        if let Some(at) = pointers.remove(&record.offset) {
            let offset = written.len() as u32;
            written[at..at + 4].copy_from_slice(&offset.to_le_bytes());
            book.has_corner = false;
        }
        match record.kind {
            PASSWORD => return None,
            SHEET => _ = pointers.insert(number(&record.parts[0], 0, 4)?, written.len() + 4),
            // The table then begins at A1, so that the notes find their cells.
            END if !book.has_corner
                && book.sheet(record.offset).is_some_and(|it| !it.notes.is_empty()) =>
            {
                write(&mut written, LABEL, &label(&[0; 6], &FILLER.to_string()));
            }
            _ => {}
        }
        book.read(&mut record);
        for (at, part) in record.parts.iter().enumerate() {
            write(&mut written, if at == 0 { record.kind } else { CONTINUE }, part);
        }
    }
    file.create_stream(STREAM)
        .and_then(|mut it| it.write_all(&written).and_then(|()| it.flush()))
        .ok()?;
    Some((file.into_inner().into_inner(), book.sheets.into_iter().map(|it| it.1).collect()))
}

impl Book {
    fn sheet(&mut self, offset: usize) -> Option<&mut Sheet> {
        self.sheets.iter_mut().filter(|it| it.0 <= offset).max_by_key(|it| it.0).map(|it| &mut it.1)
    }

    fn read(&mut self, record: &mut Record) -> Option<()> {
        let Record { offset, kind, parts } = record;
        let word = |at| number(&parts[0], at, 2);
        let mut rest = Reader { parts, at: 0 };
        match *kind {
            SHEET => {
                let (start, state) = (rest.number(4)?, rest.number(2)?);
                let length = rest.number(1)?;
                let name = String::from_utf16_lossy(&rest.flagged_letters(length)?);
                self.sheets
                    .push((start, Sheet { name, is_hidden: state & 3 != 0, ..Sheet::default() }));
                parts[0][4] &= !3;
            }
            COLUMN => *parts[0].get_mut(8)? &= !0x01,
            ROW => *parts[0].get_mut(12)? &= !0x20,
            FONT => {
                // No font has the number 4.
                self.fonts.extend((self.fonts.len() == 4).then_some(None));
                self.fonts.push(match word(8)? {
                    1 => Some(Mark::Superscript),
                    2 => Some(Mark::Subscript),
                    _ => (word(2)? & 8 != 0).then_some(Mark::Struck),
                });
            }
            STYLE => self.struck_styles.push(self.fonts.get(word(0)?) == Some(&Some(Mark::Struck))),
            STRINGS => {
                for index in 0..rest.number(4).and(rest.number(4))? {
                    let marked = rest.rich_text(&self.fonts)?;
                    self.marked.extend(marked.map(|text| (index, text)));
                }
            }
            HEADER | FOOTER => {
                let length = rest.number(2)?;
                let text = String::from_utf16_lossy(&rest.flagged_letters(length)?);
                self.sheet(*offset)?.edges.push(edge_text(&text));
            }
            NUMBER_FORMAT => {
                let length = rest.number(2).and(rest.number(2))?;
                let format =
                    sheets::with_sign(&String::from_utf16_lossy(&rest.flagged_letters(length)?))?;
                parts[0] = label(&parts[0][..2], &format);
            }
            OBJECT => self.object = word(6)?,
            OBJECT_TEXT => {
                let text = Reader { parts: parts.get(1..)?, at: 0 }.flagged_letters(word(10)?)?;
                self.object_texts.insert(self.object, String::from_utf16_lossy(&text));
            }
            NOTE => {
                let text = comment("", self.object_texts.get(&word(6)?)?);
                self.sheet(*offset)?.notes.push(((word(0)?, word(2)?), Note::Comment(text)));
            }
            cell if VALUES.contains(&cell) || [NUMBERS, LABEL, SHARED_LABEL].contains(&cell) => {
                let (row, column) = (word(0)?, word(2)?);
                self.has_corner |= (row, column) == (0, 0);
                for at in 0..if cell == NUMBERS { parts[0].len().saturating_sub(6) / 6 } else { 1 }
                {
                    if self.struck_styles.get(word(4 + 6 * at)?) == Some(&true) {
                        self.sheet(*offset)?.notes.push(((row, column + at), Note::Struck));
                    }
                }
                let text =
                    self.marked.get(&number(&parts[0], 6, 4).filter(|_| cell == SHARED_LABEL)?)?;
                // A record's length has 16 bits.
                parts[0] = Some(label(&parts[0][..6], text))
                    .filter(|it| it.len() <= usize::from(u16::MAX))?;
                *kind = LABEL;
            }
            _ => {}
        }
        Some(())
    }
}

struct Reader<'a> {
    parts: &'a [Vec<u8>],
    at: usize,
}

impl Reader<'_> {
    /// Goes on to the next record if this one has ended, and says whether it did.
    fn turn(&mut self) -> Option<bool> {
        let has_ended = self.at == self.parts.first()?.len();
        if has_ended {
            (self.parts, self.at) = (&self.parts[1..], 0);
        }
        Some(has_ended)
    }

    fn number(&mut self, length: usize) -> Option<usize> {
        self.turn()?;
        self.at += length;
        number(self.parts.first()?, self.at - length, length)
    }

    fn flagged_letters(&mut self, count: usize) -> Option<Vec<u16>> {
        let flags = self.number(1)?;
        self.letters(count, flags)
    }

    /// Each record says anew whether its letters take two bytes.
    fn letters(&mut self, count: usize, mut flags: usize) -> Option<Vec<u16>> {
        let letter = |_| {
            if self.turn()? {
                flags = self.number(1)?;
            }
            Some(self.number(1 + (flags & 1))? as u16)
        };
        (0..count).map(letter).collect()
    }

    /// The inner `None` is for a text with no marks.
    fn rich_text(&mut self, fonts: &[Option<Mark>]) -> Option<Option<String>> {
        let (count, flags) = (self.number(2)?, self.number(1)?);
        let runs = if flags & 8 == 0 { 0 } else { self.number(2)? };
        let phonetic_bytes = if flags & 4 == 0 { 0 } else { self.number(4)? };
        let letters = self.letters(count, flags)?;
        let mut starts = vec![(0, None)];
        for _ in 0..runs {
            starts
                .push((self.number(2)?.min(count), fonts.get(self.number(2)?).copied().flatten()));
        }
        (0..phonetic_bytes).try_for_each(|_| self.number(1).map(drop))?;
        starts.push((count, None));
        let run = |pair: &[(usize, Option<Mark>)]| {
            let text = String::from_utf16_lossy(letters.get(pair[0].0..pair[1].0)?);
            Some(pair[0].1.map_or(text.clone(), |mark| mark.around(&text)))
        };
        Some(
            starts
                .iter()
                .any(|it| it.1.is_some())
                .then(|| starts.windows(2).map(run).collect())
                .flatten(),
        )
    }
}

fn records(stream: &[u8]) -> Vec<Record> {
    let mut all: Vec<Record> = Vec::new();
    let mut offset = 0;
    while let Some((kind, length)) = number(stream, offset, 2).zip(number(stream, offset + 2, 2)) {
        let part = stream[offset + 4..stream.len().min(offset + 4 + length)].to_vec();
        match all.last_mut().filter(|_| kind == usize::from(CONTINUE)) {
            Some(last) => last.parts.push(part),
            None => all.push(Record { offset, kind: kind as u16, parts: vec![part] }),
        }
        offset += 4 + length;
    }
    all
}

fn write(stream: &mut Vec<u8>, kind: u16, content: &[u8]) {
    stream.extend([&kind.to_le_bytes(), &(content.len() as u16).to_le_bytes(), content].concat());
}

/// A record that ends in a text. A cell's starts with its row, column and style.
fn label(start: &[u8], text: &str) -> Vec<u8> {
    let letters: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [start, &((letters.len() / 2) as u16).to_le_bytes(), &[1], &letters].concat()
}
