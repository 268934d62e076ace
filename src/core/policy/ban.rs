//! A rule against a program with certain arguments, written as a command: `git reset --hard`.

use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobMatcher};

use crate::run::Start;

/// `-rf` is two options, and `-delete` is one.
const MOST_JOINED_LETTERS: usize = 3;
/// Those that come before the subcommand.
const GIT_OPTIONS_WITH_VALUE: [&str; 6] =
    ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"];
/// A program, a spelling, and the option that it means.
const SYNONYMS: [(&str, &str, &str); 4] = [
    ("rm", "--recursive", "-r"),
    ("rm", "-R", "-r"),
    ("rm", "--force", "-f"),
    ("git", "--force", "-f"),
];

#[derive(Clone)]
pub struct Ban {
    pub text: String,
    program: GlobMatcher,
    subcommand: Option<String>,
    options: Vec<String>,
    operands: Vec<GlobMatcher>,
}

impl Ban {
    pub fn new(text: &str) -> Result<Self, String> {
        if text.contains(['|', ';', '&', '<', '>', '"', '\'', '`', '$', '~']) {
            return Err("a ban is one program and its arguments, which no shell reads; \
                        write it without quotes, operators, `$` or `~`"
                .into());
        }
        if text.contains(['‐', '‑', '–', '—', '−', '“', '”', '‘', '’']) {
            return Err("it has a typographic dash or quote, which no command has; \
                        type `-`, and no quotes"
                .into());
        }
        let mut words = text.split_whitespace();
        let program = words.next().filter(|name| !name.contains('/') && !is_option(name)).ok_or(
            r#"begin with the program's name, without its folder, as in "git reset --hard""#,
        )?;
        let (options, mut operands): (Vec<_>, Vec<_>) = words.partition(|word| is_option(word));
        let is_word = |word: &&str| word.chars().all(|c| c.is_alphanumeric() || c == '-');
        let subcommand = operands.first().is_some_and(is_word).then(|| operands.remove(0).into());
        let options = options.into_iter().filter(|option| *option != "--").flat_map(taken_apart);
        let operands =
            operands.into_iter().map(|word| glob(&tidy(word.as_ref()).to_string_lossy()));
        Ok(Self {
            text: text.trim().to_owned(),
            program: glob(program)?,
            subcommand,
            options: options.collect(),
            operands: operands.collect::<Result<_, _>>()?,
        })
    }

    pub fn matches(&self, start: &Start) -> bool {
        let names = [&start.program, &start.called].map(|path| name_of(path));
        let Some(name) = names.into_iter().find(|name| self.program.is_match(name)) else {
            return false;
        };
        // `git stash` and `git worktree add` do their work by `git reset --hard`.
        if name == "git" && name_of(&start.by) == "git" {
            return false;
        }
        let args = match &self.subcommand {
            Some(subcommand) => match position_of(subcommand, name, &start.args) {
                Some(at) => [&start.args[..at], &start.args[at + 1..]].concat(),
                None => return false,
            },
            None => start.args.clone(),
        };
        let (mixed, rest) = args.split_at(args.iter().take_while(|arg| *arg != "--").count());
        let (options, operands): (Vec<_>, Vec<_>) = mixed.iter().partition(|arg| is_option(arg));
        let has = |option: &str| options.iter().any(|given| means(name, given, option));
        let can_pretend =
            name == "git" && matches!(self.subcommand.as_deref(), Some("clean" | "push"));
        if can_pretend && (has("-n") || has("--dry-run")) {
            return false;
        }
        let mut operands = operands.into_iter().chain(rest.iter().skip(1));
        self.options.iter().all(|wanted| has(wanted))
            && self.operands.iter().all(|wanted| {
                operands.any(|given| {
                    wanted.is_match(tidy(given.as_ref()))
                        || wanted.glob().glob().starts_with('/')
                            && !given.is_empty()
                            && wanted.is_match(tidy(&Path::new(&start.folder).join(given)))
                })
            })
    }
}

fn glob(word: &str) -> Result<GlobMatcher, String> {
    Glob::new(word).map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

/// `-rf` gives `-r` and `-f`.
fn letters(option: &str) -> impl Iterator<Item = String> {
    option.chars().skip(1).take_while(char::is_ascii_alphanumeric).map(|c| format!("-{c}"))
}

/// The options that one word of a rule stands for.
fn taken_apart(option: &str) -> Vec<String> {
    let all: Vec<_> = letters(option).collect();
    let is_joined = all.len() == option.len() - 1 && all.len() <= MOST_JOINED_LETTERS;
    if is_joined { all } else { vec![option.to_owned()] }
}

fn means(program: &str, given: &str, wanted: &str) -> bool {
    let usual = |option: &str| {
        let synonym = SYNONYMS.iter().find(|(of, other, _)| *of == program && *other == option);
        synonym.map_or(option, |(.., usual)| usual).to_owned()
    };
    let whole = [given, given.split('=').next().unwrap_or(given)].map(String::from);
    whole.into_iter().chain(letters(given)).any(|option| usual(&option) == usual(wanted))
}

/// Only options and their values may come before a subcommand.
fn position_of(subcommand: &str, program: &str, args: &[String]) -> Option<usize> {
    let mut may_be_value = false;
    for (at, arg) in args.iter().enumerate() {
        if arg == subcommand && !(may_be_value && program == "git") {
            return Some(at);
        }
        if !is_option(arg) && !may_be_value {
            return None;
        }
        may_be_value = match program {
            "git" => GIT_OPTIONS_WITH_VALUE.contains(&arg.as_str()),
            _ => is_option(arg) && !arg.contains('='),
        };
    }
    None
}

/// Without `.`, `..` or spare slashes, as far as the text alone allows.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir if tidy.has_root() || tidy.file_name().is_some() => _ = tidy.pop(),
            Component::CurDir if path.components().count() > 1 => {}
            part => tidy.push(part),
        }
    }
    tidy
}
