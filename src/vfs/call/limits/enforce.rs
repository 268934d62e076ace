//! Holds a call's arguments to its limits. Whatever cannot be checked is outside them.

use heck::ToSnakeCase;
use serde_json::{Map, Value};

use super::sites::{self, Bound, Step};
use ctxfs_core::action::{Action, Call};
use ctxfs_core::policy::{Limit, Rule, Terms};
use ctxfs_core::wording::{brief, shown};

const BODY: &str = "body";
/// Words in the names of arguments that `--all-pages` may set by itself.
const PAGING_WORDS: &str = "page offset skip start starting cursor after before since token \
    marker continue continuation next first last limit";

/// One way in which a call lies outside a limit.
pub struct Breach {
    /// The same for all calls that breach the limit in this way.
    pub rule: String,
    pub why: String,
    pub asks: bool,
}

pub fn fill_in(original: &Action, terms: &Terms, args: &mut Map<String, Value>) {
    for rule in terms.limits.iter().flat_map(|limit| &limit.rules) {
        let Some(constant) = rule.constant() else { continue };
        for site in sites::declared(&original.interface().input, rule) {
            fill(args, &site, constant);
        }
    }
}

fn fill(object: &mut Map<String, Value>, site: &[Step], constant: &Value) {
    let Some((step, rest)) = site.split_first() else { return };
    if !object.contains_key(&step.name) && !step.is_list {
        let value = if rest.is_empty() { constant.clone() } else { Map::new().into() };
        object.insert(step.name.clone(), value);
    }
    match object.get_mut(&step.name) {
        Some(Value::Object(inner)) => fill(inner, rest, constant),
        Some(Value::Array(items)) => {
            let items = items.iter_mut().filter_map(Value::as_object_mut);
            items.for_each(|item| fill(item, rest, constant));
        }
        _ => {}
    }
}

/// The names of the arguments that a limit makes required, and that the call lacks.
pub fn absent(original: &Action, limit: &Limit, args: &Map<String, Value>) -> Vec<String> {
    let input = &original.interface().input;
    let sites = limit.rules.iter().flat_map(|rule| sites::declared(input, rule));
    let absent = sites.filter(|site| !is_present(args, site));
    absent.map(|site| site.iter().map(|step| &*step.name).collect::<Vec<_>>().join(".")).collect()
}

fn is_present(object: &Map<String, Value>, site: &[Step]) -> bool {
    let Some((step, rest)) = site.split_first() else { return true };
    let holds_rest = |value: &Value| value.as_object().is_some_and(|it| is_present(it, rest));
    match object.get(&step.name) {
        None => false,
        Some(_) if rest.is_empty() => true,
        Some(Value::Array(items)) => !items.is_empty() && items.iter().all(holds_rest),
        Some(value) => holds_rest(value),
    }
}

pub fn breaches(original: &Action, terms: &Terms, call: &Call) -> Vec<Breach> {
    let has_raw_body = original.operation.has_raw_body(call);
    let mut breaches = Vec::new();
    for limit in terms.limits.iter().filter(|limit| !limit.rules.is_empty()) {
        let absent = absent(original, limit, &call.args).into_iter();
        let plain = |why: String| Breach { rule: why.clone(), why, asks: limit.asks };
        breaches.extend(absent.map(|name| plain(format!("{} is not given", shown(name)))));
        for rule in &limit.rules {
            let given = sites::given(&call.args, rule);
            let whys = given.iter().filter_map(|bound| misfit(rule, bound, call));
            breaches.extend(
                whys.map(|why| Breach {
                    rule: format!("{} {}", rule.key, rule.schema),
                    ..plain(why)
                }),
            );
            if call.options.all_pages
                && (is_for_paging(rule) || original.operation.pages_by(&rule.key))
            {
                breaches.push(plain(format!(
                    "--all-pages cannot be held to the limit on `{}`",
                    rule.key
                )));
            }
        }
        if has_raw_body && !lets_raw_body_pass(limit) {
            breaches.push(plain("`body` is sent as it is, so it cannot be checked".to_owned()));
        }
    }
    breaches
}

fn misfit(rule: &Rule, bound: &Bound, call: &Call) -> Option<String> {
    let name = shown(&bound.name);
    let schema = &rule.schema;
    if rule.is_empty() {
        return None;
    }
    let Some(value) = bound.value else {
        return Some(format!("{name} is a piece of `{}`; give that whole", rule.key));
    };
    if holds_upload(value, call) {
        return Some(format!("{name} is an upload, so it cannot be checked"));
    }
    let text = || brief(&value.to_string(), 60);
    (!rule.admits(value)).then(|| format!("{name} is {}, and must fit {schema}", text()))
}

fn holds_upload(value: &Value, call: &Call) -> bool {
    match value {
        Value::String(text) => call.uploads.contains_key(text),
        Value::Array(items) => items.iter().any(|item| holds_upload(item, call)),
        Value::Object(members) => members.values().any(|member| holds_upload(member, call)),
        _ => false,
    }
}

/// It does if it speaks of nothing but `body`, or says `body = {}`.
fn lets_raw_body_pass(limit: &Limit) -> bool {
    limit.rules.iter().all(|rule| rule.key == BODY)
        || limit.rules.iter().any(|rule| rule.key == BODY && rule.is_empty())
}

fn is_for_paging(rule: &Rule) -> bool {
    let is_paging = |word| PAGING_WORDS.split_whitespace().any(|known| known == word);
    rule.key.to_snake_case().split('_').map(str::to_owned).any(is_paging)
}
