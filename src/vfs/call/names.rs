//! How flags are spelled: the reserved ones, and those that stand for an action's arguments.

use std::collections::HashMap;

use heck::ToKebabCase;
use indexmap::IndexSet;

use super::shape::Shape;
use ctxfs_core::action::{Action, CallOption};

/// How much of a mistyped name is looked at.
const MAX_COMPARED: usize = 100;
/// Sets an argument apart from a reserved flag of the same spelling.
pub const ARGUMENT_PREFIX: &str = "arg.";
/// Sets a reserved flag apart from an argument of the same spelling.
pub const RESERVED_PREFIX: &str = "ctx.";

/// How many objects deep `--a.b.c` may reach.
const MAX_PATH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reserved {
    Help,
    Schema,
    Json,
    DryRun,
    Confirm,
    CallTimeout,
    ApprovalCode,
    Option(CallOption),
}

const RESERVED: [(Reserved, &str); 14] = [
    (Reserved::Help, "help"),
    (Reserved::Schema, "schema"),
    (Reserved::Json, "json"),
    (Reserved::DryRun, "dry-run"),
    (Reserved::Confirm, "confirm"),
    (Reserved::CallTimeout, "call-timeout"),
    (Reserved::ApprovalCode, "approval-code"),
    (Reserved::Option(CallOption::AllPages), "all-pages"),
    (Reserved::Option(CallOption::Accept), "accept"),
    (Reserved::Option(CallOption::ContentType), "content-type"),
    (Reserved::Option(CallOption::IdempotencyKey), "idempotency-key"),
    (Reserved::Option(CallOption::Select), "select"),
    (Reserved::Option(CallOption::ShowHeaders), "show-headers"),
    (Reserved::Option(CallOption::Structured), "structured"),
];

impl Reserved {
    pub fn named(name: &str) -> Option<Self> {
        RESERVED.iter().find(|(_, known)| *known == name).map(|(flag, _)| *flag)
    }

    /// The spelling that works on an action with these arguments.
    pub fn flag(self, arguments: &Names) -> String {
        let name = RESERVED.iter().find(|(flag, _)| *flag == self).map_or("", |(_, name)| name);
        let is_shared = arguments.contains(name) || arguments.keeps(name);
        let prefix = if is_shared { RESERVED_PREFIX } else { "" };
        format!("--{prefix}{name}")
    }
}

/// The properties of one object, under both of their spellings.
pub struct Names<'a> {
    pub shape: Shape<'a>,
    exact: IndexSet<&'a str>,
    /// `None` where several properties share a kebab-case spelling.
    kebab: HashMap<String, Option<&'a str>>,
    options: Vec<CallOption>,
    yielding: Vec<CallOption>,
    /// The one that needs no flag where no limit applies.
    pub usual_positional: Option<&'a str>,
}

/// The place in the arguments that a flag sets.
pub struct Target<'a> {
    pub path: Vec<String>,
    pub shape: Shape<'a>,
}

impl<'a> Names<'a> {
    pub fn of(shape: Shape<'a>) -> Self {
        let exact = shape.names();
        let mut kebab = HashMap::new();
        for name in &exact {
            kebab.entry(to_kebab(name)).and_modify(|shared| *shared = None).or_insert(Some(*name));
        }
        Self {
            shape,
            exact,
            kebab,
            options: Vec::new(),
            yielding: Vec::new(),
            usual_positional: None,
        }
    }

    /// An action's arguments, among the flags that it reserves.
    pub fn of_action(action: &'a Action) -> Self {
        let options = action.operation.options();
        let yielding = action.operation.yielding_options();
        let original = action.operation.narrows().map(|(it, _)| Shape::of(&it.interface().input));
        let usual_positional = original.and_then(|shape| Self::of(shape).positional());
        Self {
            options,
            yielding,
            usual_positional,
            ..Self::of(Shape::of(&action.interface().input))
        }
    }

    /// Whether an argument keeps this spelling, though a reserved flag has it too.
    pub fn keeps(&self, spelling: &str) -> bool {
        let yields = match Reserved::named(spelling) {
            Some(Reserved::Option(option)) => self.yielding.contains(&option),
            reserved => reserved == Some(Reserved::ApprovalCode),
        };
        yields && self.find(spelling).is_some()
    }

    /// The flag of this spelling, if the action reserves it.
    pub fn reserved(&self, name: &str) -> Option<Reserved> {
        Reserved::named(name).filter(|flag| match flag {
            Reserved::Option(option) => self.options.contains(option),
            _ => true,
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &'a str> {
        self.exact.iter().copied()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.exact.contains(name)
    }

    pub fn find(&self, spelling: &str) -> Option<&'a str> {
        self.exact.get(spelling).copied().or_else(|| *self.kebab.get(spelling)?)
    }

    /// The spelling to recommend for an argument: kebab-case, wherever that reaches it.
    pub fn flag(&self, name: &str) -> String {
        let kebab = to_kebab(name);
        let is_taken = |flag: &str| {
            let bare = flag.strip_prefix(RESERVED_PREFIX).unwrap_or(flag);
            flag.is_empty() || self.reserved(bare).is_some() && !self.keeps(flag)
        };
        if self.find(&kebab) == Some(name) && !is_taken(&kebab) {
            format!("--{kebab}")
        } else if is_taken(name) {
            format!("--{ARGUMENT_PREFIX}{name}")
        } else {
            format!("--{name}")
        }
    }

    /// The argument that may be given without a flag.
    pub fn positional(&self) -> Option<&'a str> {
        let mut required = self.shape.required();
        if required.len() > 1 {
            required.retain(|name| self.shape.property(name).default().is_none());
        }
        required.first().copied().filter(|_| required.len() == 1)
    }

    pub fn target(&self, name: &str) -> Target<'a> {
        Target { path: vec![name.to_owned()], shape: self.shape.property(name) }
    }

    /// Follows a spelling through the properties that the schema names and, with `or_unlisted`,
    /// into any object that welcomes others. A name may itself hold dots; the longest wins.
    pub fn resolve(&self, spelling: &str, or_unlisted: bool) -> Option<Target<'a>> {
        if let Some(name) = self.find(spelling) {
            return Some(self.target(name));
        }
        if spelling.is_empty() || spelling.matches('.').count() >= MAX_PATH {
            return None;
        }
        let mut splits =
            spelling.rmatch_indices('.').map(|(dot, _)| (&spelling[..dot], &spelling[dot + 1..]));
        if let Some((head, tail)) = splits.find_map(|(head, tail)| Some((self.find(head)?, tail))) {
            return self.descend(head, tail, or_unlisted);
        }
        if !or_unlisted || !self.shape.is_open() {
            return None;
        }
        let nested =
            spelling.split_once('.').and_then(|(head, tail)| self.descend(head, tail, true));
        nested.or_else(|| Some(self.target(spelling)))
    }

    fn descend(&self, head: &str, tail: &str, or_unlisted: bool) -> Option<Target<'a>> {
        let inner = Some(self.shape.property(head)).filter(|inner| inner.allows_type("object"))?;
        let mut target = Self::of(inner).resolve(tail, or_unlisted)?;
        target.path.insert(0, head.to_owned());
        Some(target)
    }

    /// The flag that a mistyped one most likely stood for.
    pub fn nearest_flag(&self, spelling: &str) -> Option<String> {
        let mut flags: Vec<String> = self.iter().map(|name| self.flag(name)).collect();
        let mut within = flags.iter().map(|flag| format!("{flag}.{spelling}"));
        if spelling.len() <= MAX_COMPARED
            && let Some(flag) = within.find(|flag| self.resolve(&flag[2..], false).is_some())
        {
            return Some(flag);
        }
        let reserved = RESERVED.iter().filter_map(|(_, name)| self.reserved(name));
        flags.extend(reserved.map(|flag| flag.flag(self)));
        nearest(spelling, flags.iter().map(String::as_str)).map(str::to_owned)
    }
}

pub fn nearest<'n>(wrong: &str, names: impl Iterator<Item = &'n str>) -> Option<&'n str> {
    const LEAST_LIKENESS: f64 = 0.75;
    let wrong = wrong.chars().take(MAX_COMPARED).collect::<String>().to_kebab_case();
    let likeness = |name: &str| {
        let name = name.to_kebab_case();
        let holds_it = name.split('-').any(|word| word == wrong);
        strsim::jaro_winkler(&wrong, &name).max(if holds_it { LEAST_LIKENESS } else { 0.0 })
    };
    let scored = names.map(|name| (likeness(name), name));
    let best = scored.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
    (best.0 >= LEAST_LIKENESS).then_some(best.1)
}

fn to_kebab(name: &str) -> String {
    name.split('.').map(ToKebabCase::to_kebab_case).collect::<Vec<_>>().join(".")
}
