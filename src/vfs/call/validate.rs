//! Checks arguments against an action's input schema, and words the problems in terms of flags.

use std::sync::Arc;

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{Draft, JsonType, ValidationError, Validator};
use serde_json::{Value, json};

use super::complexity;
use super::help::{keys, kind};
use super::names::Names;
use super::shape::{Shape, list};
use ctxfs_core::action::Interface;
use ctxfs_core::wording::{brief, shown};

type Compiled = Result<Validator, String>;

const MAX_CHOICES: usize = 30;
const TOO_MUCH_TO_EXPLAIN: &str = "the arguments do not fit the schema, and are too many or too \
    deeply nested to say where; try a small part of them with --dry-run";

/// Everything that is wrong with `arguments`, but for the absence of those named in `spoiled`.
pub fn problems(
    interface: &Interface,
    names: &Names,
    arguments: &Value,
    spoiled: &[String],
) -> Vec<String> {
    let cached = interface.validator.get_or_init(|| Arc::new(compile(&interface.input)));
    let validator = match cached.downcast_ref::<Compiled>() {
        Some(Ok(validator)) => validator,
        unusable => {
            let why = unusable.and_then(|compiled| compiled.as_ref().err());
            return vec![format!(
                "the source's schema for this action is invalid, so no call can be checked: {}",
                why.map_or("", String::as_str)
            )];
        }
    };
    let is_news = |error: &ValidationError| match error.kind() {
        Kind::Required { property } if error.instance_path().is_empty() => {
            !spoiled.iter().any(|name| property == name)
        }
        _ => true,
    };
    errors(validator, &interface.input, arguments, |error| {
        if is_news(error) { explain(error, names) } else { Vec::new() }
    })
}

/// What `word` says of each way in which `value` misses `schema`, of which `validator` was made.
pub fn errors(
    validator: &Validator,
    schema: &Value,
    value: &Value,
    word: impl Fn(&ValidationError) -> Vec<String> + Send,
) -> Vec<String> {
    let check = move || {
        if validator.is_valid(value) {
            Vec::new()
        } else if complexity::can_explain(schema, value) {
            validator.iter_errors(value).flat_map(|error| word(&error)).collect()
        } else {
            vec![TOO_MUCH_TO_EXPLAIN.to_owned()]
        }
    };
    complexity::with_stack_for(value, check)
        .unwrap_or_else(|error| vec![format!("the arguments cannot be checked: {error}")])
}

pub fn compile(schema: &Value) -> Compiled {
    complexity::check_schema(schema)?;
    build(schema).or_else(|_| {
        let mut schema = schema.clone();
        drop_invalid_patterns(&mut schema);
        build(&schema)
    })
}

fn build(schema: &Value) -> Compiled {
    let options = jsonschema::options().with_draft(Draft::Draft202012);
    options.should_validate_formats(false).build(schema).map_err(|error| {
        format!("{} at `{}`", brief(&error.to_string(), 200), error.instance_path())
    })
}

/// Vendors write patterns in their own language's dialect. The server still checks those.
fn drop_invalid_patterns(schema: &mut Value) {
    let is_valid = |pattern: &str| build(&json!({ "pattern": pattern })).is_ok();
    match schema {
        Value::Array(members) => members.iter_mut().for_each(drop_invalid_patterns),
        Value::Object(keywords) => {
            if keywords.get("pattern").and_then(Value::as_str).is_some_and(|p| !is_valid(p)) {
                keywords.shift_remove("pattern");
            }
            if let Some(Value::Object(patterns)) = keywords.get_mut("patternProperties")
                && !patterns.keys().all(|pattern| is_valid(pattern))
            {
                patterns.retain(|pattern, _| is_valid(pattern));
                keywords.insert("additionalProperties".to_owned(), true.into());
            }
            keywords.values_mut().for_each(drop_invalid_patterns);
        }
        _ => {}
    }
}

fn explain(error: &ValidationError, names: &Names) -> Vec<String> {
    let place = place(error, None, names);
    let value = || brief(&error.instance().to_string(), 60);
    let problem = match error.kind() {
        Kind::Required { property } => {
            let missing = self::place(error, property.as_str(), names);
            match property.as_str().filter(|_| !error.instance_path().is_empty()) {
                Some(name) => format!(
                    "{missing} is required: {}",
                    kind(&shape_at(error, names).property(name))
                ),
                None => format!("{missing} is required"),
            }
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            let unknown: Vec<_> = unexpected.iter().take(MAX_CHOICES).map(shown).collect();
            let shape = shape_at(error, names);
            let known = (!shape.names().is_empty()).then(|| format!("; it has: {}", keys(&shape)));
            format!("{place} has no member {}{}", unknown.join(" or "), known.unwrap_or_default())
        }
        Kind::Enum { options } => {
            let options = list(options);
            let first: Vec<_> = options.iter().take(MAX_CHOICES).map(Value::to_string).collect();
            let more =
                if options.len() > MAX_CHOICES { ", ... (--help --arg lists all)" } else { "" };
            format!("{place}: {} is not one of {}{more}", value(), first.join(", "))
        }
        Kind::Type { .. } | Kind::AnyOf { .. } if error.instance().as_str() == Some("null") => {
            format!("{place}: the word `null` does not fit; a null can only be given in --json")
        }
        Kind::Type { .. }
            if !error.instance().is_object() && is_structured(&shape_at(error, names)) =>
        {
            format!(
                "{place}: {}; it takes {}",
                brief(&error.masked_with(value()).to_string(), 300),
                kind(&shape_at(error, names))
            )
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            return explain_union(error, context, names);
        }
        Kind::OneOfMultipleValid { .. } => {
            format!("{place}: {} fits several forms, and must fit exactly one", value())
        }
        _ => format!("{place}: {}", brief(&error.masked_with(value()).to_string(), 300)),
    };
    vec![problem]
}

/// Members of another type than the value's were hardly meant, so their complaints come last.
fn explain_union(
    union: &ValidationError,
    members: &[Vec<ValidationError>],
    names: &Names,
) -> Vec<String> {
    let is_other_type = |error: &ValidationError| {
        matches!(error.kind(), Kind::Type { .. })
            && error.instance_path().as_str() == union.instance_path().as_str()
    };
    let mut meant: Vec<_> =
        members.iter().filter(|errors| !errors.iter().any(is_other_type)).collect();
    if meant.is_empty() {
        let takes_only_null = |error: &ValidationError| {
            matches!(error.kind(), Kind::Type { kind: TypeKind::Single(JsonType::Null) })
        };
        meant.extend(members.iter().filter(|errors| !errors.iter().any(takes_only_null)));
    }
    let mut complaints: Vec<Vec<String>> = (meant.iter())
        .map(|errors| errors.iter().flat_map(|error| explain(error, names)).collect())
        .collect();
    if complaints.len() == 1 {
        return complaints.remove(0);
    }
    let forms: Vec<_> = complaints.iter().map(|problems| problems.join(", and ")).collect();
    let place = place(union, None, names);
    vec![format!("no allowed form fits {place}: {}", brief(&forms.join("; or "), 600))]
}

fn is_structured(shape: &Shape) -> bool {
    !shape.names().is_empty() || !shape.items().names().is_empty()
}

fn steps<'a>(error: &'a ValidationError) -> impl Iterator<Item = String> + 'a {
    let steps = error.instance_path().as_str().split('/').skip(1);
    steps.map(|step| step.replace("~1", "/").replace("~0", "~"))
}

/// What the schema wants where an error is.
fn shape_at<'a>(error: &ValidationError, names: &Names<'a>) -> Shape<'a> {
    steps(error).fold(names.shape.clone(), |shape, step| match step.parse() {
        Ok(index) if shape.names_type("array") => shape.item_at(index),
        _ => shape.property(&step),
    })
}

/// Where an error is, or its `member`, as in `--owner.tags[2]`.
fn place(error: &ValidationError, member: Option<&str>, names: &Names) -> String {
    let mut steps = steps(error).chain(member.map(str::to_owned));
    let Some(argument) = steps.next() else { return "the arguments".to_owned() };
    steps.fold(names.flag(&argument), |place, step| match step.parse::<usize>() {
        Ok(index) => format!("{place}[{index}]"),
        Err(_) => format!("{place}.{step}"),
    })
}
