//! Splits a command line into reserved flags and what it assigns to arguments.

use std::iter::Peekable;
use std::slice;
use std::time::Duration;

use super::help::{keys, kind};
use super::names::{ARGUMENT_PREFIX, Names, RESERVED_PREFIX, Reserved, Target, nearest};
use ctxfs_core::action::{CallOption, Options};
use ctxfs_core::wording::{parse_duration, shown};

#[derive(Default)]
pub struct CommandLine<'a> {
    pub help: bool,
    pub schema: bool,
    pub dry_run: bool,
    pub confirm: bool,
    pub timeout: Option<Duration>,
    pub approval_code: Option<String>,
    pub options: Options,
    pub json: Option<Given>,
    pub assignments: Vec<Assignment<'a>>,
    pub problems: Vec<String>,
    pub unknown_flags: Vec<String>,
}

pub struct Assignment<'a> {
    /// As the caller spelled it.
    pub flag: String,
    pub target: Target<'a>,
    pub given: Given,
}

pub enum Given {
    Text(String),
    /// A path on the caller's side; `-` is stdin.
    File(Vec<u8>),
    /// It could not be had, and a problem says why.
    Unusable,
}

/// What a flag does with its argument.
enum Form {
    Value,
    Negated,
    File,
}

pub fn parse<'a>(words: &[Vec<u8>], names: &Names<'a>) -> CommandLine<'a> {
    let mut parser = Parser { names, words: words.iter().peekable(), line: CommandLine::default() };
    let mut flags_ended = false;
    while let Some(word) = parser.words.next() {
        let outcome = match word.as_slice() {
            _ if flags_ended => parser.positional(word),
            b"--" => {
                flags_ended = true;
                Ok(())
            }
            [b'-', b'-', flag @ ..] => parser.flag(flag),
            [b'-', letter, ..] if letter.is_ascii_alphabetic() => Err(format!(
                "{} is not a flag: flags start with `--`. \
                 To pass it as a value, put `--` before it",
                shown(word)
            )),
            _ => parser.positional(word),
        };
        parser.line.problems.extend(outcome.err());
    }
    parser.line
}

struct Parser<'a, 'p> {
    names: &'p Names<'a>,
    words: Peekable<slice::Iter<'p, Vec<u8>>>,
    line: CommandLine<'a>,
}

impl<'a, 'p> Parser<'a, 'p> {
    fn positional(&mut self, word: &[u8]) -> Result<(), String> {
        let Some(name) = self.names.positional().or(self.names.usual_positional) else {
            return Err(format!("{} needs a flag before it: --NAME VALUE", shown(word)));
        };
        let flag = self.names.flag(name);
        let given = Given::Text(text(&flag, word)?);
        self.line.assignments.push(Assignment { flag, target: self.names.target(name), given });
        Ok(())
    }

    fn flag(&mut self, word: &'p [u8]) -> Result<(), String> {
        let mut halves = word.splitn(2, |byte| *byte == b'=');
        let name = text("a flag's name", halves.next().unwrap_or_default())?;
        let inline = halves.next();
        let flag = format!("--{name}");

        let bare = name.strip_prefix(RESERVED_PREFIX);
        if let Some(reserved) = bare.and_then(|bare| self.names.reserved(bare)) {
            return self.reserved(reserved, &flag, inline);
        }
        // An action that welcomes unlisted arguments must not take this for one of them.
        let is_foreign = Reserved::named(bare.unwrap_or(&name)).is_some()
            && self.names.resolve(&name, false).is_none();
        let problem = match self.names.reserved(&name).filter(|_| !self.names.keeps(&name)) {
            None if is_foreign => format!("{flag} does not apply to this action"),
            Some(_) if self.names.contains(&name) => format!(
                "{flag} is ambiguous: use --{ARGUMENT_PREFIX}{name} for this action's argument, \
                 or --{RESERVED_PREFIX}{name} for the ctxfs flag"
            ),
            Some(reserved) => return self.reserved(reserved, &flag, inline),
            None => match self.resolve(&name) {
                Some((target, form)) => {
                    self.assign(flag, target, form, inline);
                    return Ok(());
                }
                None if let Some(inside) = self.hint_inside(&name) => {
                    format!("unknown flag {}{inside}", shown(&flag))
                }
                None => match self.names.nearest_flag(&name) {
                    Some(right) => format!("unknown flag {}; did you mean {right}?", shown(&flag)),
                    None if name == "arg" => {
                        format!("--arg goes with {}", Reserved::Help.flag(self.names))
                    }
                    None if matches!(&*name, "agent" | "config" | "data") => {
                        format!(
                            "unknown flag {}; `ctxfs call` takes it before the action's path",
                            shown(&flag)
                        )
                    }
                    None => format!("unknown flag {}", shown(&flag)),
                },
            },
        };
        if !self.names.contains(&name) {
            self.line.unknown_flags.push(flag);
        }
        // Its value would only be reported as a second problem.
        if inline.is_none() {
            self.words.next_if(|next| !next.starts_with(b"--"));
        }
        Err(problem)
    }

    /// What the deepest known part of a dotted flag holds.
    fn hint_inside(&self, name: &str) -> Option<String> {
        let mut splits = name.rmatch_indices('.').map(|(dot, _)| (&name[..dot], &name[dot + 1..]));
        let (head, tail, shape) = splits
            .find_map(|(head, tail)| Some((head, tail, self.names.resolve(head, false)?.shape)))?;
        if shape.names().is_empty() {
            let item = shape.names_type("array").then(|| kind(&shape.items()))?;
            return Some(format!(
                ". --{head} is a list: repeat it, each time with one {item} as JSON"
            ));
        }
        let right = nearest(tail.split('.').next()?, shape.names().into_iter());
        let hint =
            right.map_or(".".to_owned(), |right| format!("; did you mean --{head}.{right}?"));
        Some(format!("{hint} --{head} has: {}", keys(&shape)))
    }

    /// A name that the schema lists wins over `no-` and `-file`, and those over an unlisted name.
    fn resolve(&self, name: &str) -> Option<(Target<'a>, Form)> {
        let listed = |name| self.names.resolve(name, false);
        let any = |name| self.names.resolve(name, true);
        if let Some(target) = listed(name) {
            return Some((target, Form::Value));
        }
        let name = name.strip_prefix(ARGUMENT_PREFIX).unwrap_or(name);
        let negated = || {
            let name = name.strip_prefix("no-")?;
            let target = listed(name.strip_prefix(ARGUMENT_PREFIX).unwrap_or(name))?;
            target.shape.names_type("boolean").then_some((target, Form::Negated))
        };
        (listed(name).map(|target| (target, Form::Value)))
            .or_else(negated)
            .or_else(|| Some((any(name.strip_suffix("-file")?)?, Form::File)))
            .or_else(|| Some((any(name)?, Form::Value)))
    }

    fn assign(&mut self, flag: String, target: Target<'a>, form: Form, inline: Option<&'p [u8]>) {
        let given = match form {
            Form::Negated if inline.is_some() => Err(format!("{flag} takes no value")),
            Form::Negated => Ok(Given::Text("false".to_owned())),
            Form::File => self.value(&flag, inline).map(|path| Given::File(path.to_vec())),
            Form::Value if target.shape.names_type("boolean") => {
                let takes_others = target.shape.types().len() > 1;
                text(&flag, self.switch(inline, takes_others)).map(Given::Text)
            }
            Form::Value => {
                self.value(&flag, inline).and_then(|value| text(&flag, value)).map(Given::Text)
            }
        };
        let given = given.unwrap_or_else(|problem| {
            self.line.problems.push(problem);
            Given::Unusable
        });
        self.line.assignments.push(Assignment { flag, target, given });
    }

    fn reserved(
        &mut self,
        reserved: Reserved,
        flag: &str,
        inline: Option<&'p [u8]>,
    ) -> Result<(), String> {
        match reserved {
            Reserved::Help => self.line.help = self.boolean(flag, inline)?,
            Reserved::Schema => self.line.schema = self.boolean(flag, inline)?,
            Reserved::DryRun => self.line.dry_run = self.boolean(flag, inline)?,
            Reserved::Confirm => self.line.confirm = self.boolean(flag, inline)?,
            Reserved::Option(option) => self.option(option, flag, inline)?,
            Reserved::CallTimeout => {
                let value = text(flag, self.value(flag, inline)?)?;
                let problem = || format!("{flag} needs a duration such as 30s or 5m");
                self.line.timeout = Some(parse_duration(&value).ok_or_else(problem)?);
            }
            Reserved::ApprovalCode => {
                // As people read it out, or write it down.
                let code = text(flag, self.value(flag, inline)?)?.replace([' ', '-'], "");
                if code.len() != 6 || !code.bytes().all(|byte| byte.is_ascii_digit()) {
                    return Err(format!("{flag} needs the six digits that a person gives you"));
                }
                self.line.approval_code = Some(code);
            }
            Reserved::Json => {
                let given = match self.value(flag, inline)? {
                    b"-" => Given::File(b"-".to_vec()),
                    value => Given::Text(text(flag, value)?),
                };
                if self.line.json.replace(given).is_some() {
                    return Err(format!("{flag} is given more than once"));
                }
            }
        }
        Ok(())
    }

    fn option(
        &mut self,
        option: CallOption,
        flag: &str,
        inline: Option<&'p [u8]>,
    ) -> Result<(), String> {
        let field: fn(&mut Options) -> &mut Option<String> = match option {
            CallOption::AllPages => {
                self.line.options.all_pages = self.boolean(flag, inline)?;
                return Ok(());
            }
            CallOption::ShowHeaders => {
                self.line.options.show_headers = self.boolean(flag, inline)?;
                return Ok(());
            }
            CallOption::Structured => {
                self.line.options.structured = self.boolean(flag, inline)?;
                return Ok(());
            }
            CallOption::Accept => |options| &mut options.accept,
            CallOption::ContentType => |options| &mut options.content_type,
            CallOption::IdempotencyKey => |options| &mut options.idempotency_key,
            CallOption::Select => |options| &mut options.select,
        };
        let value = text(flag, self.value(flag, inline)?)?;
        if value.trim().is_empty() {
            return Err(format!("{flag} cannot be empty"));
        }
        match field(&mut self.line.options).replace(value) {
            Some(_) => Err(format!("{flag} is given more than once")),
            None => Ok(()),
        }
    }

    fn value(&mut self, flag: &str, inline: Option<&'p [u8]>) -> Result<&'p [u8], String> {
        let value = inline.or_else(|| self.words.next().map(Vec::as_slice));
        value.ok_or_else(|| format!("{flag} needs a value"))
    }

    /// The value of a flag that means `true` when it stands alone.
    fn switch(&mut self, inline: Option<&'p [u8]>, takes_others: bool) -> &'p [u8] {
        let is_value = |next: &&Vec<u8>| {
            matches!(&next[..], b"true" | b"false") || (takes_others && !next.starts_with(b"--"))
        };
        inline.or_else(|| self.words.next_if(is_value).map(Vec::as_slice)).unwrap_or(b"true")
    }

    fn boolean(&mut self, flag: &str, inline: Option<&'p [u8]>) -> Result<bool, String> {
        match self.switch(inline, false) {
            b"true" => Ok(true),
            b"false" => Ok(false),
            other => Err(format!("{flag} takes true or false, not {}", shown(other))),
        }
    }
}

fn text(what: &str, bytes: &[u8]) -> Result<String, String> {
    String::from_utf8(bytes.to_vec()).map_err(|_| format!("{what} is not UTF-8 text"))
}
