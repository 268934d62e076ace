//! `[tools.<name>.paging."<pattern>"]`: how an API pages, where its answers do not make that plain.

use super::document::{Item, boolean, text};
use super::keys::{Keys, keys};
use ctxfs_core::error::Result;
use ctxfs_core::policy::Pattern;

pub const KEYS: Keys = keys! {
    /// Where an answer has its list, as a dotted path such as "data.rows".
    items: Text,
    /// Where an answer has the next page's cursor or link: a dotted path, "header.NAME", or
    /// "item.FIELD" for a field of its last item. With false, one answer is the whole list.
    cursor: OrFalse(&Text),
    /// The parameter that takes the cursor. Without it, the cursor is a link.
    param: Text,
    /// The parameter that takes the number of items to skip.
    offset: Text,
    /// The parameter that takes a page's number.
    page: Text,
    /// Where an answer states how many items there are. With false, no such number is believed.
    total: OrFalse(&Text),
};

#[derive(Clone, Default, PartialEq)]
pub struct PagingRule {
    pub items: Option<String>,
    pub cursor: AnswerField,
    pub param: Option<String>,
    pub offset: Option<String>,
    pub page: Option<String>,
    pub total: AnswerField,
}

/// Where an answer has something.
#[derive(Clone, Default, PartialEq)]
pub enum AnswerField {
    #[default]
    Unstated,
    Absent,
    At(String),
}

pub(super) fn read(item: &Item) -> Result<(Pattern, PagingRule)> {
    let table = item.table_of(&[KEYS])?;
    let rule = PagingRule {
        items: table.optional("items", text)?,
        cursor: table.optional("cursor", answer_field)?.unwrap_or_default(),
        param: table.optional("param", text)?,
        offset: table.optional("offset", text)?,
        page: table.optional("page", text)?,
        total: table.optional("total", answer_field)?.unwrap_or_default(),
    };
    if ["cursor", "offset", "page"].into_iter().filter_map(|key| table.get(key)).count() > 1 {
        return Err(item.error("keep only one of `cursor`, `offset` and `page`"));
    }
    if rule.param.is_some() && !matches!(rule.cursor, AnswerField::At(_)) {
        return Err(item.error("`param` takes a cursor; add `cursor`, which says where that is"));
    }
    Ok((Pattern::new(item.name).map_err(|why| item.error(why))?, rule))
}

fn answer_field(item: &Item) -> Result<AnswerField> {
    match boolean(item) {
        Ok(false) => Ok(AnswerField::Absent),
        _ => text(item).map(AnswerField::At),
    }
}
