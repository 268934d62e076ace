//! Puts a call's arguments into a command's words, where each stays a value.

use serde_json::{Map, Value};

use ctxfs_config::{CommandSettings, Piece};

/// The kernel's bound on one argument or variable, less room for a variable's name.
const MAX_WORD_BYTES: usize = 127 << 10;

type Arguments = Map<String, Value>;

pub struct Filled {
    /// With the program.
    pub words: Vec<String>,
    /// Each a name, and then its pieces with whether they are the config's own text.
    pub env: Vec<(String, Vec<(String, bool)>)>,
    pub stdin: Option<String>,
}

pub fn fill(command: &CommandSettings, arguments: &Arguments) -> Result<Filled, String> {
    let mut words = vec![command.program.clone()];
    let mut options_ended = false;
    for word in &command.words {
        for values in repetitions(word, arguments) {
            let text = joined(word, &values);
            check_fits(word, &text)?;
            if !options_ended {
                check_is_no_option(word, &text, &values, &command.arguments)?;
            }
            words.push(text);
        }
        // Any other word may be a further program, with options of its own.
        if let [Piece::Text(text)] = &word[..] {
            options_ended = text == "--";
        }
    }
    let mut env = Vec::new();
    for (name, word) in &command.env {
        check_fits(word, &joined(word, arguments))?;
        let piece = |piece| {
            (joined(std::slice::from_ref(piece), arguments), matches!(piece, Piece::Text(_)))
        };
        env.push((name.clone(), word.iter().map(piece).collect()));
    }
    Ok(Filled { words, env, stdin: command.stdin.as_ref().map(|word| joined(word, arguments)) })
}

fn names(word: &[Piece]) -> impl Iterator<Item = &String> {
    word.iter().filter_map(|piece| match piece {
        Piece::Argument(name) => Some(name),
        Piece::Text(_) => None,
    })
}

/// The word's own arguments: once, or once for each item of the list among them.
fn repetitions(word: &[Piece], arguments: &Arguments) -> Vec<Arguments> {
    let own: Arguments =
        names(word).filter_map(|name| Some((name.clone(), arguments.get(name)?.clone()))).collect();
    let Some((name, items)) = own.iter().find_map(|(name, value)| Some((name, value.as_array()?)))
    else {
        return vec![own];
    };
    let others: Arguments =
        own.iter().filter(|it| it.0 != name).map(|(k, v)| (k.clone(), v.clone())).collect();
    let with =
        |item: &Value| others.clone().into_iter().chain([(name.clone(), item.clone())]).collect();
    items.iter().map(with).collect()
}

fn joined(word: &[Piece], arguments: &Arguments) -> String {
    let text = |piece: &Piece| match piece {
        Piece::Text(text) => text.clone(),
        Piece::Argument(name) => match arguments.get(name) {
            Some(Value::String(text)) => text.clone(),
            // An integer may have been written as `1e3`.
            Some(Value::Number(it)) if it.is_f64() => {
                it.to_string().trim_end_matches(".0").to_owned()
            }
            other => other.map(Value::to_string).unwrap_or_default(),
        },
    };
    word.iter().map(text).collect()
}

fn check_fits(word: &[Piece], text: &str) -> Result<(), String> {
    match names(word).next() {
        Some(name) if text.contains('\0') => {
            Err(format!("`{name}` holds a NUL character, which no program can be given"))
        }
        Some(name) if text.len() > MAX_WORD_BYTES => Err(format!(
            "`{name}` is over {} KiB, which no program can be given",
            MAX_WORD_BYTES >> 10
        )),
        _ => Ok(()),
    }
}

/// A value may not supply a word's leading dash, nor the name after the config's own dashes,
/// unless the config lists it among the argument's choices.
fn check_is_no_option(
    word: &[Piece],
    text: &str,
    values: &Arguments,
    schemas: &Arguments,
) -> Result<(), String> {
    let mut before = String::new();
    for piece in word {
        let own = joined(std::slice::from_ref(piece), values);
        if let Piece::Argument(name) = piece
            && !own.is_empty()
            && text.starts_with('-')
            && before.trim_start_matches('-').is_empty()
        {
            let schema = &schemas[name];
            let is_listed = [schema, &schema["items"]]
                .iter()
                .any(|it| it.get("enum").or(it.get("const")).is_some());
            let is_count = !before.is_empty() && values[name].is_u64();
            if !is_listed && !is_count {
                return Err(match before.is_empty() {
                    true => format!(
                        "`{name}` starts with `-`, so the program would take it for an option; give another value"
                    ),
                    false => format!(
                        "`{name}` would name an option; the operator has to list its values in `enum`"
                    ),
                });
            }
        }
        before += &own;
    }
    Ok(())
}
