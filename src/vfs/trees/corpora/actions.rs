//! A source's actions, one passage each.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use serde_json::Value;

use crate::call::Shape;
use ctxfs_core::action::Action;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::brief;
use ctxfs_search::{
    ActionFacts, Annotations, Content, Corpus, ListedDocument, Listing, MAX_PASSAGE_BYTES, Passage,
    spelt_as_words,
};
use ctxfs_sources::Catalog;

/// An action file has two lines of script before its help.
const FIRST_LINE_OF_HELP: u32 = 3;
/// How much of each argument is indexed: the start of its description, and its first values.
const ARGUMENT_BYTES: usize = 120;
const ARGUMENT_VALUES: usize = 20;

type Current = Box<dyn Fn() -> Option<Arc<Catalog>> + Send + Sync>;

pub struct Actions {
    current: Current,
    last_listed: Mutex<LastListed>,
}

#[derive(Default)]
struct LastListed {
    catalog: Option<Arc<Catalog>>,
    actions: HashMap<PathBuf, Arc<Action>>,
    count: u64,
}

impl Actions {
    pub fn new(current: impl Fn() -> Option<Arc<Catalog>> + Send + Sync + 'static) -> Box<Self> {
        Box::new(Self { current: Box::new(current), last_listed: Mutex::default() })
    }
}

impl Corpus for Actions {
    fn has_news(&self) -> bool {
        let current = (self.current)();
        current.as_ref().map(Arc::as_ptr)
            != self.last_listed.lock().catalog.as_ref().map(Arc::as_ptr)
    }

    fn list(&self, whole: bool) -> Result<Vec<Listing>> {
        // A listing has all read anew, and each round of a long reading asks for one.
        if !whole && !self.has_news() {
            return Ok(Vec::new());
        }
        let catalog = (self.current)();
        let actions = catalog.iter().flat_map(|catalog| &catalog.actions);
        let actions = actions.map(|action| (action.path_in_source().into(), action.clone()));
        let mut last_listed = self.last_listed.lock();
        *last_listed =
            LastListed { actions: actions.collect(), catalog, count: last_listed.count + 1 };
        let listed = |name: &PathBuf| ListedDocument {
            name: name.as_path().into(),
            piece: 0,
            stamp: last_listed.count,
            written: UNIX_EPOCH,
        };
        let documents = last_listed.actions.keys().map(listed).collect();
        Ok(vec![Listing { top: Path::new("").into(), documents }])
    }

    fn read(&self, document: &ListedDocument) -> Result<Content> {
        let last_listed = self.last_listed.lock();
        let found =
            last_listed.actions.get(&*document.name).cloned().zip(last_listed.catalog.clone());
        drop(last_listed);
        let (action, catalog) = found.ok_or(Error::not_found())?;
        Ok(content(&action, &catalog))
    }
}

fn content(action: &Action, catalog: &Catalog) -> Content {
    let Action { source, name, summary, origin, .. } = action;
    // Not `Action::interface`, which would keep the schemas of every action in memory.
    let interface = action.operation.interface();
    let description = brief(&interface.description, MAX_PASSAGE_BYTES);
    let about = match description.starts_with(summary.trim_end_matches('.')) {
        true => description,
        false => format!("{summary} {description}"),
    };
    let input = Shape::of(&interface.input);
    let names = Vec::from_iter(input.names());
    let required = Vec::from_iter(input.required());
    let facts = ActionFacts::new(action, &about, names.len(), &required, &catalog.team_words);
    let arguments = names.join(" ");
    let team_words = facts.team_words().collect::<Vec<_>>().join(" ");
    let path = action.path_in_source();
    let source_summary = &catalog.summary;
    let origin_words = if origin.ends_with(name.as_str()) { "" } else { origin };
    let passage = Passage {
        line: FIRST_LINE_OF_HELP,
        last_line: FIRST_LINE_OF_HELP,
        text: if summary.is_empty() { origin.clone() } else { summary.clone() },
        gist: format!("{} {about}", spelt_as_words(&format!("{source} {origin}"))),
        indexed_text: format!(
            "{source} {path} {origin_words} {about} {arguments} {source_summary} {team_words}"
        ),
        title: format!("{source} {name}"),
        details: names.iter().map(|name| details(name, &input)).collect(),
        setting: Default::default(),
    };
    let annotations = Annotations { action: Some(facts.into()), ..Annotations::default() };
    Content { passages: vec![passage], annotations }
}

fn details(name: &str, input: &Shape) -> String {
    let shape = input.property(name);
    let description = shape.keyword("description").and_then(Value::as_str).unwrap_or_default();
    let sentence = description.split(". ").next().unwrap_or_default();
    let mut words = vec![name];
    words.extend(shape.choices().into_iter().filter_map(Value::as_str).take(ARGUMENT_VALUES));
    // A GraphQL mutation has all that it can set in one required object.
    if input.required().contains(name) {
        words.extend(shape.names());
    }
    format!("{} {} ", words.join(" "), brief(sentence, ARGUMENT_BYTES))
}

#[test]
fn a_catalog_is_listed_again_only_once_it_has_changed() {
    let catalog = Arc::new(Mutex::new(Arc::<Catalog>::default()));
    let current = catalog.clone();
    let corpus = Actions::new(move || Some(current.lock().clone()));
    let listings = |whole| corpus.list(whole).unwrap().len();
    assert_eq!([listings(true), listings(false)], [1, 0]);
    *catalog.lock() = Arc::default();
    assert_eq!([listings(false), listings(false), listings(true)], [1, 0, 1]);
}
