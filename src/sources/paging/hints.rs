//! What a page says about the rest of its list. Names are compared as `plain` gives them.

use super::page::{Field, Page};
use super::quoted;
use ctxfs_core::wording::is_among;

/// Objects whose members are about the answer, and not part of it.
pub const PAGING_OBJECTS: &str = "meta metadata responsemetadata paging pagination pageinfo \
    pager pages page pageable cursor cursors links resultinfo info";
pub const PAGE_SIZES: &str = "limit perpage pagesize maxresults size count top take first rows \
    maxitems maxkeys pagelimit pagelen hitsperpage itemsperpage";
pub const PAGE_NUMBERS: &str = "page pagenumber pagenum pageindex pageno currentpage";
const MORE: &str = "more moreresults morerecords moreavailable moreitems moreitemsincollection \
    moredata morepages exceededtransferlimit";
const LAST: &str = "islast islastpage lastpage endofstream";
/// These words have other uses too, so a cursor overrules them.
const FINISHED: &str = "last done";
const TOTALS: &str = "total totalcount totalresults totalitems totalsize totalelements \
    totalrecords totalobjects totalentries totalrows totalhits totalrecordcount totalitemcount \
    odatacount numfound nbhits";
/// As often of the page as of the list.
const COUNTS: &str = "count resultcount recordcount itemcount";
const PAGE_TOTALS: &str = "totalpages pagecount lastpage pages numpages nbpages";
/// These may tell where the page ends or where it began, whether or not another follows.
const POSITIONS: &str = "cursor endcursor after aftercursor offset marker pagetoken bookmark \
    paginationtoken scrollid scrollparam searchafter";
const ERRORS: &str = "error errors errcode errorcode errormessage errormessages unreachable \
    timedout incompleteresults incompletesearch";

pub struct Hints<'p> {
    /// A flag that says that there is more.
    pub more: Option<&'p Field<'p>>,
    /// Whether a flag says that there is no more.
    pub is_last: bool,
    /// What leads to the next page.
    pub pointers: Vec<&'p Field<'p>>,
    /// What may lead there.
    pub positions: Vec<&'p Field<'p>>,
    /// Whether the server is one that names the next page, so that its silence means the end.
    pub is_led: bool,
    pub total: Option<Total>,
    pub page_total: Option<Total>,
    pub page_number: Option<u64>,
    pub page_size: Option<u64>,
}

#[derive(Clone)]
pub struct Total {
    pub count: u64,
    pub place: String,
    /// If not, the list is at least so long.
    pub is_exact: bool,
}

impl<'p> Hints<'p> {
    /// `list` is the name of the items' array.
    pub fn of(page: &'p Page<'p>, list: &str) -> Self {
        let fields = || page.fields.iter();
        let near = || fields().filter(|field| is_near(field));
        let filled = |field: &&Field| !field.is_blank() && field.flag().is_none();
        let pointers: Vec<_> = fields().filter(|field| is_pointer(field)).filter(filled).collect();
        let says_last = |field: &Field| {
            says_more(field) == Some(false) && (pointers.is_empty() || !is_vague(field.name()))
        };
        let more = near().find(|field| says_more(field) == Some(true));
        let is_position = |field: &&Field| {
            // A numeric `offset` tells where this page starts, not the next.
            is_among(field.name(), POSITIONS)
                && !(field.name() == "offset" && field.number().is_some())
        };
        let leads = |field: &Field| {
            is_pointer(field)
                || field.name().starts_with("odata")
                || field.path.first().is_some_and(|it| it == "link")
                    && is_among(field.name(), "prev previous first last")
        };
        let number = |names: &str| {
            near().filter(|field| is_among(field.name(), names)).find_map(Field::number)
        };
        let page_total = near().filter(|field| is_among(field.name(), PAGE_TOTALS));
        Self {
            more,
            is_last: more.is_none() && near().any(says_last),
            positions: near().filter(is_position).filter(filled).collect(),
            pointers,
            is_led: fields().any(leads),
            total: near()
                .filter_map(|field| total(field, list))
                .max_by_key(|it| (it.is_exact, it.count)),
            page_total: page_total
                .filter_map(|field| Total::of(field, field.number()?, true))
                .next(),
            page_number: number(PAGE_NUMBERS),
            page_size: number("limit perpage pagesize maxresults"),
        }
    }
}

impl Total {
    fn of(field: &Field, count: u64, is_exact: bool) -> Option<Self> {
        Some(Self { count, place: field.place.clone(), is_exact })
    }
}

fn total(field: &Field, list: &str) -> Option<Total> {
    let name = match &field.path[..] {
        [.., outer, inner] if outer == "total" && inner == "value" => outer,
        _ => field.name(),
    };
    let is_of_list = !list.is_empty()
        && [name.strip_prefix("total"), name.strip_suffix("total"), name.strip_suffix("count")]
            .contains(&Some(list));
    if field.is_header && name == "contentrange" {
        return Total::of(field, field.text().rsplit_once('/')?.1.parse().ok()?, true);
    }
    let is_exact = is_among(name, TOTALS) || is_of_list;
    Total::of(field, field.number().filter(|_| is_exact || is_among(name, COUNTS))?, is_exact)
}

/// Whether it lies at the top, or in objects that only wrap the list or speak of paging.
fn is_near(field: &Field) -> bool {
    let wraps = |name: &String| {
        is_among(name, PAGING_OBJECTS)
            || is_among(name, "data result results response hits d total additionaldata")
            || name.contains("pag")
    };
    field.path.len() <= 2
        && !field.path.first().is_some_and(|it| is_among(it, "stats summary shards clusters"))
        || field.path.split_last().is_some_and(|(_, outer)| outer.iter().all(wraps))
}

fn says_more(field: &Field) -> Option<bool> {
    let name = field.name();
    if name == "remainingitemcount" {
        return Some(field.number()? > 0);
    }
    let flag = field.flag()?;
    let is_more = ["hasmore", "hasnext"].iter().any(|start| name.starts_with(start))
        || is_among(name, MORE)
        || name.ends_with("truncated")
        || name == "next";
    if is_more {
        return Some(flag);
    }
    (is_among(name, LAST) || is_among(name, FINISHED)).then_some(!flag)
}

fn is_vague(flag: &str) -> bool {
    is_among(flag, FINISHED) || flag.ends_with("truncated")
}

pub fn is_pointer_name(name: &str) -> bool {
    let name = name.strip_prefix("odata").unwrap_or(name);
    let is_other = ["sync", "nextjs", "nextcloud"].iter().any(|word| name.contains(word))
        || ["date", "time", "at", "run"].iter().any(|end| name.ends_with(end))
            && !name.ends_with("startat");
    name.starts_with("next") && !is_other
        || name.contains("continuation")
        || is_among(name, "continue lastevaluatedkey")
}

fn is_pointer(field: &Field) -> bool {
    let Some(at) = field.path.iter().position(|name| is_pointer_name(name)) else { return false };
    let words = ["page", "cursor", "token", "link", "url", "uri", "marker", "offset"];
    at <= 1
        || words.iter().any(|word| field.path[at].contains(word))
        || field.path[..at].iter().any(|name| is_among(name, PAGING_OBJECTS))
}

pub fn is_about_paging(field: &Field) -> bool {
    let name = field.name();
    is_pointer(field)
        || says_more(field).is_some()
        || field.path.iter().any(|name| is_among(name, PAGING_OBJECTS))
        || [TOTALS, COUNTS, PAGE_TOTALS, PAGE_SIZES, PAGE_NUMBERS, POSITIONS]
            .iter()
            .any(|names| is_among(name, names))
        || ["prev", "start", "resultsize"].iter().any(|start| name.starts_with(start))
}

/// What marks an answer as a failure, or as missing items, though its status is a success.
pub fn reported_error(page: &Page) -> Option<String> {
    let is_error = |field: &&Field| match field.path.first().map_or("", String::as_str) {
        "ok" | "success" => field.flag() == Some(false),
        "status" | "stat" | "result" if field.path.len() == 1 => {
            let status = field.text().to_ascii_lowercase();
            !field.is_array()
                && ["error", "fail", "denied", "invalid", "limit"]
                    .iter()
                    .any(|word| status.contains(word))
        }
        "shards" => field.name() == "failed" && !field.is_blank(),
        name => is_among(name, ERRORS) && !field.is_blank(),
    };
    page.in_body().find(is_error).map(|field| quoted(&field.place))
}

/// The fields by which an answer may say how it went. One that changes as a list ends is a failure.
pub fn outcomes(page: &Page) -> Vec<(String, String)> {
    let is_outcome = |it: &&Field| {
        it.path.len() == 1 && is_among(it.name(), "status stat code ret statuscode resultcode")
    };
    page.in_body().filter(is_outcome).map(|field| (field.place.clone(), field.text())).collect()
}
