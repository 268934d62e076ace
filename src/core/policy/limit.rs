//! The terms on which an agent has an action: limits on its arguments and calls, and who must agree.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::Duration;

use jsonschema::Validator;
use serde_json::Value;

use super::Pattern;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    pub limits: Vec<Arc<Limit>>,
    pub confirm: bool,
    pub ask: bool,
}

#[derive(Debug, PartialEq)]
pub struct Limit {
    pub path: Pattern,
    pub except: Vec<Pattern>,
    pub rules: Vec<Rule>,
    /// Whether an action that lacks one of the arguments is hidden.
    pub hides_lacking: bool,
    /// Whether a call outside it goes to a person, rather than being refused.
    pub asks: bool,
    pub caps: Vec<Cap>,
}

impl Limit {
    pub fn covers(&self, action: &str) -> bool {
        self.path.governs(action) && !self.excepts(action)
    }

    pub(super) fn excepts(&self, action: &str) -> bool {
        self.except.iter().any(|except| except.covers(action))
    }
}

/// What every argument of one name must fit.
pub struct Rule {
    pub key: String,
    pub schema: Value,
    validator: Validator,
}

impl Rule {
    pub fn new(key: &str, schema: Value) -> Result<Self, String> {
        let validator = jsonschema::options().should_validate_formats(true).build(&schema);
        let validator = validator.map_err(|error| format!("not a valid JSON Schema: {error}"))?;
        Ok(Self { key: key.to_owned(), schema, validator })
    }

    pub fn admits(&self, value: &Value) -> bool {
        self.validator.is_valid(value)
    }

    pub fn is_empty(&self) -> bool {
        self.schema.as_object().is_some_and(serde_json::Map::is_empty)
    }

    pub fn constant(&self) -> Option<&Value> {
        self.schema.get("const")
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.schema == other.schema
    }
}

impl Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.key, self.schema)
    }
}

/// The most calls that an agent may make in a sliding window, or ever.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cap {
    /// Its key in the config.
    pub name: &'static str,
    pub most: u64,
    pub window: Option<Duration>,
    /// What the store counts under. It may spell out hidden names.
    pub tally: String,
}

/// What an agent has left of a [`Cap`].
#[derive(Clone, Copy, Debug)]
pub struct Left {
    pub calls: u64,
    /// When none is left: how long until one is, if ever.
    pub renews_in: Option<Duration>,
}

impl Left {
    pub fn used_up(self, cap: &Cap) -> String {
        let wait = self.renews_in.map(|wait| format!(" for the next {} s", wait.as_secs() + 1));
        format!("{} = {} is used up{}", cap.name, cap.most, wait.unwrap_or_default())
    }
}
