//! What kind of thing some bytes are, for a reader who cannot be shown them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binary {
    pub name: &'static str,
    pub extension: &'static str,
    /// A command that reads it, with `FILE` for its path.
    pub reader: &'static str,
    /// Set for the images that models take.
    pub image_type: Option<&'static str>,
}

/// On its way to an MCP client.
#[derive(Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

/// `None` for text, which may be in an old encoding or hold terminal escapes.
pub fn binary(bytes: &[u8]) -> Option<Binary> {
    let other = |name, extension, reader| Binary { name, extension, reader, image_type: None };
    let image = |name, extension, media_type| Binary {
        image_type: Some(media_type),
        ..other(name, extension, "see FILE")
    };
    let is_text = !bytes.contains(&0) && !has_much_noise(bytes);
    Some(match bytes {
        [0x89, b'P', b'N', b'G', ..] => image("a PNG image", "png", "image/png"),
        [0xFF, 0xD8, 0xFF, ..] => image("a JPEG image", "jpg", "image/jpeg"),
        [0x1F, 0x8B, ..] => other("gzip data", "gz", "zcat FILE"),
        // Its first part often is text.
        [b'%', b'P', b'D', b'F', b'-', ..] if !is_text || str::from_utf8(bytes).is_err() => {
            other("a PDF document", "pdf", "pdftotext FILE -")
        }
        _ if is_text => return None,
        [b'G', b'I', b'F', b'8', ..] => image("a GIF image", "gif", "image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => {
            image("a WebP image", "webp", "image/webp")
        }
        [b'P', b'K', 3, 4, ..] => other("a ZIP archive", "zip", "unzip -l FILE"),
        [0xFD, b'7', b'z', b'X', b'Z', ..] => other("xz data", "xz", "xzcat FILE"),
        [0x28, 0xB5, 0x2F, 0xFD, ..] => other("Zstandard data", "zst", "zstdcat FILE"),
        [0x7F, b'E', b'L', b'F', ..] => other("an ELF program", "bin", "strings FILE | head"),
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
            other("UTF-16 text", "txt", "iconv -f UTF-16 -t UTF-8 FILE")
        }
        _ if bytes.starts_with(b"SQLite format 3\0") => {
            other("an SQLite database", "db", "sqlite3 FILE .schema")
        }
        _ if bytes.get(257..262) == Some(b"ustar") => other("a tar archive", "tar", "tar -tf FILE"),
        _ if !has_much_noise(bytes) && !bytes.windows(2).any(|pair| pair == [0, 0]) => {
            other("text with NUL bytes", "bin", r"tr '\0' '\n' < FILE")
        }
        _ => other("data of an unknown kind", "bin", "od -A d -t x1z FILE | head"),
    })
}

/// Judged by the start. Accents in an old encoding are broken UTF-8 too, but fewer.
fn has_much_noise(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(8 << 10)];
    let broken: usize = start.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    let is_odd = |byte: &&u8| matches!(byte, 1..7 | 0x10..=0x1A | 0x1C..0x20);
    broken * 10 > start.len() * 3 || start.iter().filter(is_odd).count() > 2 + start.len() / 16
}

/// `12 bytes`, `3.4 KB`, `16.0 MB`.
pub fn size(bytes: u64) -> String {
    match bytes {
        1 => "1 byte".to_owned(),
        ..1024 => format!("{bytes} bytes"),
        1024..0x10_0000 => format!("{:.1} KB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MB", bytes as f64 / 1024.0 / 1024.0),
    }
}
