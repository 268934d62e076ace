//! Text that an agent or a tool may have written.

use maud::{Markup, Render, html};

use ctxfs_core::wording::spelling;

/// It is escaped, set apart so that its direction cannot reorder what is around it, and has
/// whatever would not show spelt out.
pub struct Text<'a>(pub &'a str);

impl Render for Text<'_> {
    fn render(&self) -> Markup {
        let spell = |c: char| spelling(c).filter(|_| c != '\n');
        html! {
            bdi dir="ltr" {
                @for piece in self.0.split_inclusive(|c| spell(c).is_some()) {
                    @match piece.chars().next_back().and_then(|last| Some((last, spell(last)?))) {
                        Some((last, spelt)) => { (piece[..piece.len() - last.len_utf8()]) span.spelt { (spelt) } }
                        None => { (piece) }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_is_escaped_and_what_is_invisible_is_spelt_out() {
        let shown = Text("<b>é\u{202e}\n&").render().into_string();
        assert_eq!(
            shown,
            "<bdi dir=\"ltr\">&lt;b&gt;é<span class=\"spelt\">\\u{202e}</span>\n&amp;</bdi>"
        );
    }
}
