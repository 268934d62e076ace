//! Fonts that draw other signs than their codes stand for.

/// Symbol's codes from 0x20 and from 0xA0.
const LOW: &str = " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼";
const HIGH: &str = "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑";
/// Those of Wingdings that forms and lists use.
const WINGDINGS: [(u32, char); 12] = [
    (0x20, ' '),
    (0x4A, '☺'),
    (0x4C, '☹'),
    (0x6F, '☐'),
    (0xA7, '▪'),
    (0xA8, '☐'),
    (0xDF, '←'),
    (0xE0, '→'),
    (0xFB, '✗'),
    (0xFC, '✓'),
    (0xFD, '☒'),
    (0xFE, '☑'),
];

pub fn is_symbolic(font: &str) -> bool {
    font == "Symbol" || font.starts_with("Wingdings")
}

/// What a code shows. Word adds 0xF000 to the codes of such fonts.
pub fn in_font(font: &str, code: u32) -> String {
    let own = if (0xF000..0xF100).contains(&code) { code - 0xF000 } else { code };
    let sign = match (font, own) {
        (_, 0x100..) => char::from_u32(own),
        ("Symbol", 0x20..0xA0) => LOW.chars().nth(own as usize - 0x20),
        ("Symbol", 0xA0..) => HIGH.chars().nth(own as usize - 0xA0),
        ("Wingdings", _) => WINGDINGS.iter().find(|it| it.0 == own).map(|it| it.1),
        _ => char::from_u32(own).filter(|_| own == code && !is_symbolic(font)),
    };
    sign.map_or_else(|| format!("[{font} sign {own:#04x}]"), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_halves_of_symbol_are_in_step_with_their_codes() {
        let signs = [0xF06D, 0x57, 0x7E, 0xF0A3, 0xF0B1, 0xF0B3, 0xF0B9, 0xF0D6, 0xF0E5];
        assert_eq!(signs.map(|code| in_font("Symbol", code)).concat(), "μΩ∼≤±≥≠√∑");
    }
}
