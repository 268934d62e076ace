//! The labels of an HTML list's items, by which its text may refer to them.

use htmd::element_handler::{Element, HandlerResult, Handlers};

const NUMERALS: [(i64, &str); 13] = [
    (1000, "m"),
    (900, "cm"),
    (500, "d"),
    (400, "cd"),
    (100, "c"),
    (90, "xc"),
    (50, "l"),
    (40, "xl"),
    (10, "x"),
    (9, "ix"),
    (5, "v"),
    (4, "iv"),
    (1, "i"),
];

/// The library counts every list upwards in digits.
pub fn ordered_list(handlers: &dyn Handlers, list: &Element) -> Option<HandlerResult> {
    let children = list.node.children();
    let items: Vec<_> = children.iter().filter(|it| it.tag_name() == Some("li")).collect();
    let kind = list.node.attr("type").map(|it| it.to_string()).unwrap_or_default();
    let is_reversed = list.node.attr("reversed").is_some();
    if !is_reversed
        && matches!(&*kind, "" | "1")
        && items.iter().all(|it| it.attr("value").is_none())
    {
        return handlers.fallback(list);
    }
    let start = list.node.attr("start").and_then(|it| it.trim().parse::<i32>().ok());
    let mut number = start.map_or(if is_reversed { items.len() as i64 } else { 1 }, i64::from);
    let mut lines = Vec::new();
    for child in children.iter() {
        if child.tag_name() != Some("li") {
            let whole = handlers.handle(&child, list.context);
            lines.extend(whole.map(|it| it.content.trim().to_owned()).filter(|it| !it.is_empty()));
            continue;
        }
        let content = handlers.walk_children_content(&child, list.context);
        number = child
            .attr("value")
            .and_then(|it| it.trim().parse::<i32>().ok())
            .map_or(number, i64::from);
        lines.push(format!("{}. {}", label(number, &kind), content.trim().replace('\n', "\n    ")));
        number += if is_reversed { -1 } else { 1 };
    }
    Some(format!("\n\n{}\n\n", lines.join("\n")).into())
}

fn label(mut number: i64, kind: &str) -> String {
    let mut text = String::new();
    match (kind, number) {
        ("a" | "A", 1..) => {
            while number > 0 {
                text.insert(0, char::from(b'a' + ((number - 1) % 26) as u8));
                number = (number - 1) / 26;
            }
        }
        ("i" | "I", 1..4000) => {
            for (value, numeral) in NUMERALS {
                text += &numeral.repeat((number / value) as usize);
                number %= value;
            }
        }
        _ => return number.to_string(),
    }
    if matches!(kind, "A" | "I") { text.to_uppercase() } else { text }
}

#[test]
fn items_have_the_labels_that_a_browser_shows() {
    for (list, text) in [
        ("<ol type=a start=26><li>x<li>y</ol>", "z. x\naa. y"),
        ("<ol type=I><li>x<li value=14>y<li>z</ol>", "I. x\nXIV. y\nXV. z"),
        ("<ol reversed><li>x<li>y</ol>", "2. x\n1. y"),
        ("<ol type=a>Either:<li>x</li>or<li>y</li></ol>", "Either:\na. x\nor\nb. y"),
    ] {
        assert_eq!(crate::html::from_text(list).unwrap().trim(), text);
    }
}
