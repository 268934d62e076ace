//! Text files in the forms that editors save them.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::{Error, Result};

/// Reads UTF-8 or UTF-16, and drops a byte-order mark. An error never quotes the text.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    if let [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] = bytes {
        return Err(Error::invalid("it is UTF-32 text; save it as UTF-8"));
    }
    let (encoding, mark) =
        Encoding::for_bom(bytes).unwrap_or((ascii_in_utf16(bytes).unwrap_or(UTF_8), 0));
    let bytes = &bytes[mark..];
    encoding.decode_without_bom_handling_and_without_replacement(bytes).ok_or_else(|| {
        if encoding != UTF_8 {
            return Error::invalid("it is damaged UTF-16 text; save it as UTF-8");
        }
        let line = bytes[..Encoding::utf8_valid_up_to(bytes)].split(|&byte| byte == b'\n').count();
        Error::invalid(format!("line {line} is not UTF-8 text; save the file as UTF-8"))
    })
}

/// The same, for text that is only searched or shown. What cannot be read becomes U+FFFD.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes))
}

/// A carriage return alone ends a line only in a text that has no line feed.
pub fn with_line_feeds(text: &str) -> String {
    text.replace(if text.contains('\n') { "\r\n" } else { "\r" }, "\n")
}

/// With no mark, UTF-16 shows in the zero halves of its first characters.
fn ascii_in_utf16(bytes: &[u8]) -> Option<&'static Encoding> {
    match bytes {
        [b'\t'..0x80, 0, b'\t'..0x80, 0, ..] => Some(UTF_16LE),
        [0, b'\t'..0x80, 0, b'\t'..0x80, ..] => Some(UTF_16BE),
        _ => None,
    }
}

/// Reads a document in any common encoding, which may be cut off mid-character, and drops a
/// byte-order mark. `None` if it is not text.
pub fn decode_document(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let text = decode(bytes).unwrap_or_else(|_| {
        if is_damaged_utf8(bytes) {
            return UTF_8.decode(bytes).0;
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(bytes, false);
        detector.guess(None, Utf8Detection::Deny).decode(bytes).0
    });
    let start = head(text.as_bytes());
    match count_zeros(start) {
        0 => (count_controls(start) <= 1 + start.len() / 32).then_some(text),
        _ => has_stray_zero(start).then(|| text.replace('\0', " ").into()),
    }
}

/// The detector rules out UTF-8 at one bad byte, which would garble every other letter of a file.
/// Legacy text forms UTF-8 characters only by chance, and far fewer than it breaks.
fn is_damaged_utf8(bytes: &[u8]) -> bool {
    let whole = |text: &str| text.chars().filter(|c| !c.is_ascii()).count();
    let (whole, chunks) =
        bytes.utf8_chunks().fold((0, 0), |(sum, count), it| (sum + whole(it.valid()), count + 1));
    // Damage at the very end parts no chunks: the text was only cut off.
    whole > 2 * (chunks - 1)
}

/// The part that a file is judged by.
fn head(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(8 << 10)]
}

fn count_zeros(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == 0).count()
}

fn count_controls(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| matches!(byte, 1..8 | 0x0E..0x1A | 0x1C..0x20)).count()
}

/// Whether one NUL is all that is odd, in enough text to tell.
fn has_stray_zero(bytes: &[u8]) -> bool {
    bytes.len() >= 16 && count_zeros(bytes) == 1 && count_controls(bytes) == 0
}

/// Why the kernel cannot start a script, if that lies in how it was saved. Its own error misleads.
pub fn script_flaw(program: &Path) -> Option<&'static str> {
    // As much as the kernel reads.
    const HEAD_BYTES: u64 = 256;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(program).ok()?;
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    match head.split(|&byte| byte == b'\n').next()? {
        [b'#', b'!', .., b'\r'] => Some("its `#!` line ends in CRLF; save it with LF line ends"),
        line => Encoding::for_bom(line)
            .map(|_| "it starts with a byte-order mark; save it as UTF-8 without one"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_form_gives_the_same_text() {
        let text = "name = \"café 🦀\"\r\n";
        for saved in [text.to_owned(), format!("\u{feff}{text}")] {
            let little = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [little, big, saved.into_bytes()] {
                assert_eq!(decode(&bytes).unwrap(), text);
                assert_eq!(decode_document(&bytes).unwrap(), text);
            }
        }
    }

    #[test]
    fn a_document_may_be_old_damaged_or_cut_off_but_not_binary() {
        for (bytes, text) in [
            (&b"\x93caf\xE9\x94 \x805"[..], Some("“café” €5")),
            (b"caf\xE9", Some("café")),
            (b"caf\xC3\xA9 \xE6\x97", Some("café \u{fffd}")),
            (b"\xC3\xA9t\xC3\xA9 \xFF caf\xC3\xA9", Some("été \u{fffd} café")),
            (b"\xFF\xFEa\0b", Some("a\u{fffd}")),
            (b"", Some("")),
            (b"\x89PNG\r\n\x1A\n\0\0\0\rIHDR", None),
            (b"\x01\x02\x03\x04\xFF", None),
        ] {
            assert_eq!(decode_document(bytes).as_deref(), text);
        }
    }

    #[test]
    fn a_legacy_encoding_is_recognised() {
        for (label, text) in [
            ("shift_jis", "返品は商品到着後、三十日以内に受け付けます。"),
            ("windows-1251", "Возврат товара возможен в течение тридцати дней."),
            ("gbk", "退货申请须在收到商品后三十天内提出。"),
        ] {
            let bytes = Encoding::for_label(label.as_bytes()).unwrap().encode(text).0;
            assert_eq!(decode_document(&bytes).as_deref(), Some(text));
        }
    }

    #[test]
    fn a_stray_zero_leaves_it_text() {
        assert_eq!(decode_document(b"one line of a log\n\0\0\0\0"), None);
        assert_eq!(decode_document(b"one line of my log\n\0").unwrap(), "one line of my log\n ");
        assert_eq!(
            decode_document(b"the caf\xE9\0is open today").unwrap(),
            "the café is open today"
        );
        let program = std::fs::read("/bin/sh").unwrap();
        let numbers: Vec<_> = (1..4000).flat_map(u16::to_le_bytes).collect();
        assert!(decode_document(&program).is_none() && decode_document(&numbers).is_none());
    }

    #[test]
    fn other_bytes_are_refused_with_the_cause() {
        for (bytes, cause) in [
            (&b"ok\ncaf\xE9"[..], "line 2 is not UTF-8"),
            (b"\xFF\xFEa\0b", "damaged UTF-16"),
            (b"\xFF\xFE\x00\xD8", "damaged UTF-16"),
            (b"\xFF\xFE\0\0a\0\0\0", "UTF-32"),
        ] {
            assert!(decode(bytes).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
