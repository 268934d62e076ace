//! Typed reading of a TOML document, where every error names its file, line and key.
//!
//! Values may be secrets, so errors about them say what was expected and not what was found.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Number, Value};
use toml::de::{DeTable, DeValue};

use super::keys::{Keys, Shape, names};
use super::position::Position;
use super::root::ROOT_KEYS;
use super::spelling::nearest;
use super::template::{NamedFiles, Template};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::policy::Pattern;
use ctxfs_core::wording::parse_duration;

pub struct Document<'a> {
    file: Option<Arc<Path>>,
    line_ends: Vec<usize>,
    root: DeTable<'a>,
    placeholder: Option<&'a str>,
    /// Those that the templates read so far name.
    variables: RefCell<BTreeSet<String>>,
    named_files: RefCell<NamedFiles>,
}

impl<'a> Document<'a> {
    pub fn parse(file: &Path, text: &'a str) -> Result<Self> {
        let line_ends: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let root = DeTable::parse(text).map_err(|error| {
            let line = line_at(&line_ends, error.span().map_or(0, |span| span.start));
            let why = error.message();
            let hint = ctxfs_core::wording::pasting_hint(text, line);
            Error::invalid(format!("{}:{line}: invalid TOML: {why}{hint}", file.display()))
        })?;
        let root = root.into_inner();
        Ok(Self {
            file: Some(file.into()),
            line_ends,
            root,
            placeholder: None,
            variables: RefCell::default(),
            named_files: RefCell::default(),
        })
    }

    /// Text that is in no file, so that its errors name only the key.
    pub fn generated(text: &'a str) -> Result<Self> {
        Ok(Self { file: None, ..Self::parse(Path::new(""), text)? })
    }

    /// Errors at this dotted key do not name it.
    pub fn with_placeholder(self, placeholder: Option<&'a str>) -> Self {
        Self { placeholder, ..self }
    }

    pub fn root(&self) -> Table<'_> {
        self.table(&self.root, "")
    }

    pub fn variables(&self) -> BTreeSet<String> {
        self.variables.borrow().clone()
    }

    pub fn named_files(&self) -> NamedFiles {
        self.named_files.borrow().clone()
    }

    fn table<'d>(&'d self, table: &'d DeTable<'d>, parent: &str) -> Table<'d> {
        let items = table.iter().map(|(name, value)| {
            let shown = name.get_ref().escape_debug();
            let key =
                if parent.is_empty() { shown.to_string() } else { format!("{parent}.{shown}") };
            let position = self.position(name.span().start, key);
            Item { document: self, name: name.get_ref(), value: value.get_ref(), position }
        });
        Table { items: items.collect() }
    }

    fn position(&self, offset: usize, key: String) -> Position {
        let is_placeholder = self.placeholder == Some(&key);
        Position {
            file: self.file.clone(),
            line: line_at(&self.line_ends, offset),
            key,
            is_placeholder,
        }
    }
}

fn line_at(line_ends: &[usize], offset: usize) -> usize {
    line_ends.partition_point(|&end| end < offset) + 1
}

#[derive(Default)]
pub struct Table<'d> {
    items: Vec<Item<'d>>,
}

impl<'d> Table<'d> {
    pub fn get(&self, key: &str) -> Option<&Item<'d>> {
        self.items.iter().find(|item| item.name == key)
    }

    pub fn optional<T>(&self, key: &str, read: impl Fn(&Item) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// A missing key reads as the default that `keys` declare for it.
    pub fn or_default<T>(
        &self,
        keys: Keys,
        key: &str,
        read: impl Fn(&Item) -> Result<T>,
    ) -> Result<T> {
        if let Some(item) = self.get(key) {
            return read(item);
        }
        let default = keys.iter().find(|declared| declared.name == key).and_then(|key| key.default);
        let line = format!("{key} = {}", default.expect("the key is declared with a default"));
        read(&Document::generated(&line)?.root().items[0])
    }

    /// A table with only these keys, which is empty if it is missing.
    pub fn section(&self, key: &str, keys: Keys) -> Result<Self> {
        self.get(key).map_or(Ok(Self::default()), |item| item.table_of(&[keys]))
    }

    /// A list, which is empty if the key is missing.
    pub fn list<T>(&self, key: &str, read: impl Fn(&Item) -> Result<T>) -> Result<Vec<T>> {
        self.get(key).map_or(Ok(Vec::new()), |item| item.list(read))
    }

    /// A table whose keys the user chooses, which is empty if it is missing.
    pub fn entries<T, C>(&self, key: &str, read: impl Fn(&Item) -> Result<T>) -> Result<C>
    where
        C: FromIterator<T> + Default,
    {
        self.get(key)
            .map_or(Ok(C::default()), |item| item.table()?.items.iter().map(read).collect())
    }

    pub fn refuse_unknown(&self, keys: &[&str]) -> Result<()> {
        let Some(item) = self.items.iter().find(|item| !keys.contains(&item.name)) else {
            return Ok(());
        };
        // TOML puts a line that is added at the end of the file into the last table.
        let is_misplaced = ROOT_KEYS.iter().copied().flatten().any(|key| {
            key.name == item.name && !matches!(key.shape, Shape::Map(_) | Shape::Table(_))
        });
        if is_misplaced {
            return Err(item.error("unknown key in this table; move it above the first [table]"));
        }
        Err(item.error(format_args!(
            "unknown key; the nearest valid one is `{}` (valid here: {})",
            nearest(item.name, keys),
            keys.join(", ")
        )))
    }
}

/// A value, with the key that it stands under.
pub struct Item<'d> {
    document: &'d Document<'d>,
    value: &'d DeValue<'d>,
    pub name: &'d str,
    pub position: Position,
}

impl<'d> Item<'d> {
    pub fn error(&self, message: impl Display) -> Error {
        self.position.error(message)
    }

    pub fn table(&self) -> Result<Table<'d>> {
        let table = self.value.as_table().ok_or_else(|| self.expected("a table"))?;
        Ok(self.document.table(table, &self.position.key))
    }

    /// A table with only these keys.
    pub fn table_of(&self, keys: &[Keys]) -> Result<Table<'d>> {
        let table = self.table()?;
        table.refuse_unknown(&names(keys))?;
        Ok(table)
    }

    pub fn list<T>(&self, read: impl Fn(&Item) -> Result<T>) -> Result<Vec<T>> {
        let list = self.value.as_array().ok_or_else(|| self.expected("a list in [brackets]"))?;
        list.iter()
            .map(|element| {
                let position =
                    self.document.position(element.span().start, self.position.key.clone());
                read(&Item { value: element.get_ref(), position, ..*self })
            })
            .collect()
    }

    pub fn string(&self) -> Result<&'d str> {
        self.value.as_str().ok_or_else(|| self.expected("a string in quotes"))
    }

    fn expected(&self, what: &str) -> Error {
        self.error(format_args!("expected {what}, not this {}", self.value.type_str()))
    }
}

pub fn text(item: &Item) -> Result<String> {
    item.string().map(String::from)
}

pub fn boolean(item: &Item) -> Result<bool> {
    item.value.as_bool().ok_or_else(|| item.expected("true or false"))
}

pub fn count(item: &Item) -> Result<u64> {
    let number = item
        .value
        .as_integer()
        .and_then(|number| u32::from_str_radix(number.as_str(), number.radix()).ok());
    number
        .filter(|number| *number > 0)
        .map(u64::from)
        .ok_or_else(|| item.error("expected a whole number above zero, such as 100"))
}

pub fn duration(item: &Item) -> Result<Duration> {
    let has_unit = |text: &&str| text.parse::<f64>().is_err();
    item.value.as_str().filter(has_unit).and_then(parse_duration).ok_or_else(|| {
        item.error(r#"expected a duration above zero, such as "30s", "5m", "1h30m" or "7d""#)
    })
}

pub fn json(item: &Item) -> Result<Value> {
    let value = match item.value {
        DeValue::String(text) => Some(text.to_string().into()),
        DeValue::Boolean(value) => Some((*value).into()),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).ok().map(Value::from)
        }
        DeValue::Float(number) => {
            number.as_str().parse().ok().and_then(Number::from_f64).map(Value::from)
        }
        DeValue::Datetime(_) => None,
        DeValue::Array(_) => Some(item.list(json)?.into()),
        DeValue::Table(_) => {
            let member = |member: &Item| Ok((member.name.to_owned(), json(member)?));
            Some(Value::Object(item.table()?.items.iter().map(member).collect::<Result<_>>()?))
        }
    };
    value.ok_or_else(|| item.error("JSON has no such value; put it in quotes"))
}

pub fn restriction(item: &Item) -> Result<Pattern> {
    Pattern::restriction(item.string()?).map_err(|why| item.error(why))
}

pub fn pattern(item: &Item) -> Result<Pattern> {
    Pattern::new(item.string()?).map_err(|why| item.error(why))
}

pub fn template(item: &Item) -> Result<Template> {
    let template = credential(item)?;
    if template.commands().next().is_some() {
        return Err(item.error(
            "`${cmd:...}` gives a secret, and so works only in `headers`, `auth`, \
             `oauth.client_secret` and a source's `env`",
        ));
    }
    Ok(template)
}

/// A template that may also hold `${cmd:...}`.
pub fn credential(item: &Item) -> Result<Template> {
    let template = Template::parse(item.string()?, item.position.clone())?;
    item.document.named_files.borrow_mut().commands.extend(template.commands().cloned());
    item.document.variables.borrow_mut().extend(template.variable_names().map(String::from));
    item.document.named_files.borrow_mut().secrets.extend(template.files());
    Ok(template)
}

/// The path of a file that holds a secret.
pub fn secret_file(item: &Item) -> Result<Template> {
    let path = template(item)?;
    item.document.named_files.borrow_mut().secrets.push(path.clone());
    Ok(path)
}

/// The path of a file that says whom to trust.
pub fn authority_file(item: &Item) -> Result<Template> {
    let path = template(item)?;
    item.document.named_files.borrow_mut().authorities.push(path.clone());
    Ok(path)
}
