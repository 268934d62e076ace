//! What a request can say to choose its page, and how that is read from one and written into one.

use reqwest::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use serde_json::{Value, json};
use url::form_urlencoded;

use super::hints::{PAGE_NUMBERS, PAGE_SIZES};
use super::page::{plain, text_of};
use ctxfs_core::wording::is_among;
use ctxfs_net::http::{Payload, Request, encode};

/// Parameters that take what an answer gave.
pub const TOKENS: &str = "cursor pagetoken startcursor pagecursor after pageafter paginationtoken \
    continuationtoken marker nexttoken continue";
pub const OFFSETS: &str = "offset skip startat startindex pageoffset start";
/// Parameters that take an item's `id`, and give the items past it in either direction.
pub const AFTER_ITEM: &str = "startingafter afterid sinceid after";
pub const BEFORE_ITEM: &str = "beforeid before";

#[derive(Clone, Default)]
pub struct Parameter {
    /// In a JSON body, a dotted path.
    pub name: String,
    pub location: ParameterLocation,
    /// Whether it holds a number.
    pub counts: bool,
    pub default: Option<u64>,
    pub minimum: Option<u64>,
    /// Whether the description says that it takes a time or a cursor, and so no item's id.
    pub takes_no_id: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ParameterLocation {
    #[default]
    Query,
    Header,
    Json,
    Form,
}

impl Parameter {
    /// Its name, as it is compared.
    pub fn word(&self) -> String {
        match self.location {
            ParameterLocation::Json => plain(self.name.rsplit('.').next().unwrap_or_default()),
            ParameterLocation::Header => {
                let name = self.name.to_ascii_lowercase();
                plain(name.trim_start_matches("x-").trim_start_matches("ms-"))
            }
            ParameterLocation::Query | ParameterLocation::Form => plain(&self.name),
        }
    }

    /// Whether its name says that it chooses a page.
    pub fn chooses_page(&self) -> bool {
        let word = self.word();
        [TOKENS, OFFSETS, AFTER_ITEM, PAGE_NUMBERS].iter().any(|names| is_among(&word, names))
            || ["cursor", "position", "pagetoken"].iter().any(|end| word.ends_with(end))
            || is_among(&word, "bookmark next nextpage token")
    }

    /// Whether its name suggests that it picks a part of a list, in some way that is not known.
    pub fn is_window(&self) -> bool {
        let word = self.word();
        ["offset", "limit", "skip", "size", "count"].iter().any(|end| word.ends_with(end))
            || is_among(&word, PAGE_SIZES)
            || is_among(&word, BEFORE_ITEM)
            || is_among(&word, "from max num n maxid minid range")
    }

    /// Its value for the first page, if the description tells.
    pub fn first(&self) -> Option<u64> {
        self.default.or(self.minimum)
    }

    pub fn get(&self, request: &Request) -> Option<String> {
        let in_pairs = |pairs: &[u8]| {
            let (_, value) = form_urlencoded::parse(pairs).find(|(name, _)| *name == self.name)?;
            Some(value.into_owned())
        };
        match self.location {
            ParameterLocation::Query => in_pairs(request.url.query()?.as_bytes()),
            ParameterLocation::Form => in_pairs(body(request)),
            ParameterLocation::Header => {
                Some(request.headers.get(&self.name)?.to_str().ok()?.to_owned())
            }
            ParameterLocation::Json => {
                let body: Value = serde_json::from_slice(body(request)).ok()?;
                let value = self.name.split('.').try_fold(&body, |value, name| value.get(name))?;
                (!value.is_null()).then(|| text_of(&value.to_string()))
            }
        }
    }

    /// `json` is the value as an answer would write it.
    pub fn set(&self, request: &mut Request, json: &str) -> Result<(), String> {
        let text = text_of(json);
        let unfit = || format!("`{}` cannot take what leads to the next page", self.name);
        let (media_type, bytes) = match self.location {
            ParameterLocation::Query => {
                let query = self.among(request.url.query().unwrap_or_default(), &text);
                request.url.set_query(Some(&query));
                return Ok(());
            }
            ParameterLocation::Header => {
                let name = HeaderName::try_from(&self.name).map_err(|_| unfit())?;
                request.headers.insert(name, text.try_into().map_err(|_| unfit())?);
                return Ok(());
            }
            ParameterLocation::Form => {
                let pairs = String::from_utf8_lossy(body(request));
                ("application/x-www-form-urlencoded", self.among(&pairs, &text))
            }
            ParameterLocation::Json => {
                let value = match text.parse::<u64>() {
                    Ok(number) if self.counts => number.into(),
                    _ if json.starts_with(['[', '{']) => json.parse().map_err(|_| unfit())?,
                    _ => text.into(),
                };
                ("application/json", self.within(body(request), value).ok_or_else(unfit)?)
            }
        };
        request.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type));
        request.body = Some(bytes.into());
        Ok(())
    }

    /// `pairs` with this one set, and the others spelled as before.
    fn among(&self, pairs: &str, value: &str) -> String {
        let is_other =
            |pair: &&str| form_urlencoded::parse(pair.as_bytes()).any(|(key, _)| key != self.name);
        let own = format!("{}={}", encode(&self.name), encode(value));
        pairs.split('&').filter(is_other).chain([&*own]).collect::<Vec<_>>().join("&")
    }

    fn within(&self, body: &[u8], value: Value) -> Option<String> {
        let mut body =
            if body.is_empty() { json!({}) } else { serde_json::from_slice(body).ok()? };
        let mut target = &mut body;
        for name in self.name.split('.') {
            if target.is_null() {
                *target = json!({});
            }
            target = target.as_object_mut()?.entry(name).or_insert(Value::Null);
        }
        *target = value;
        Some(body.to_string())
    }
}

pub fn body(request: &Request) -> &[u8] {
    request.body.as_ref().and_then(Payload::as_bytes).unwrap_or_default()
}
