//! The root README. It names no source, so its size does not depend on what is mounted.

use crate::view::View;

const TEXT: &str = include_str!("readme.md");

pub fn render(view: &View) -> String {
    TEXT.replace("{agent}", view.agent())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_longest_agent_name_leaves_it_under_2000_bytes() {
        let text = super::TEXT.replace("{agent}", &"a".repeat(ctxfs_core::node::MAX_NAME_BYTES));
        assert!(text.len() < 2000, "{} bytes", text.len());
    }
}
