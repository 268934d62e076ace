//! Refuses the commands in which a value would be more than a value, or a secret go astray.

use serde_json::{Map, Value};

use super::command_word::Text;
use super::named::Named;
use ctxfs_core::error::Result;
use ctxfs_core::wording::is_among;

/// A program whose first word that is no option is code, or else the file that has it.
struct Interpreter {
    names: &'static str,
    /// The letters of the options that make it code. With none, it always is.
    code_options: &'static str,
    /// The letters of those that take a value.
    value_options: &'static str,
}

const INTERPRETERS: [Interpreter; 5] = [
    Interpreter {
        names: "sh bash dash zsh ksh ash fish shell",
        code_options: "c",
        value_options: "oO",
    },
    Interpreter { names: "python", code_options: "c", value_options: "XW" },
    Interpreter { names: "node nodejs bun", code_options: "ep", value_options: "r" },
    Interpreter { names: "perl ruby", code_options: "eE", value_options: "I" },
    Interpreter { names: "awk gawk mawk", code_options: "", value_options: "vF" },
];
/// These run the program that their words name.
const WRAPPERS: &str = "env timeout nice nohup setsid stdbuf sudo doas xargs";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Program,
    Code,
    Other,
}

/// `run` is the program and its words.
pub fn check_words(run: &[Text], arguments: &Map<String, Value>) -> Result<()> {
    let outlines: Vec<_> = run.iter().map(Text::outline).collect();
    for (index, (word, role)) in run.iter().zip(roles(&outlines)).enumerate() {
        let name = word.arguments().next();
        let lists = word.arguments().filter(|name| arguments[*name]["type"] == "array").count();
        let before = index.checked_sub(1).map_or("", |before| &outlines[before]);
        let follows_option = before.starts_with('-') && before != "--" && !before.contains('=');
        let why = match (role, name, word.template.variable_names().next()) {
            (Role::Program, Some(_), _) => {
                "an argument cannot choose the program; make a command for each".to_owned()
            }
            (Role::Code, Some(name), _) => format!(
                r#"a value would become code here; pass it after the code, as in ["sh", "-c", 'echo "$1"', "sh", "{{{name}}}"]"#
            ),
            (Role::Code, _, Some(name)) => format!(
                "ctxfs would put your own ${{{name}}} into this code; for the script's, write $${{{name}}}, and set it in `env`"
            ),
            _ if lists > 1 => {
                "a word is repeated for each item of a list, so it can hold only one list"
                    .to_owned()
            }
            (_, Some(name), _)
                if lists == 1
                    && word.is_one_argument()
                    && follows_option
                    && index + 1 < run.len() =>
            {
                format!(
                    "only {{{name}}} would be repeated or left out, and not the option before it; join the two in one word, or put \"--\" between them"
                )
            }
            _ => continue,
        };
        return Err(word.template.position.error(why));
    }
    Ok(())
}

/// A secret belongs in `env`: other processes can read a command's words, and an agent's own
/// credentials would not replace it there.
pub fn check_no_secret(text: &Text, env: &[Named]) -> Result<()> {
    let is_set = |name: &str| env.iter().any(|it| it.0 == name);
    if !text.template.has_secret() && !text.template.variable_names().any(is_set) {
        return Ok(());
    }
    Err(text.template.position.error(
        "a secret, or a variable that `env` sets, cannot be expanded here; give it in `env`, \
         and have the program or a script read it from there",
    ))
}

fn roles(words: &[String]) -> Vec<Role> {
    let mut roles = vec![Role::Other; words.len()];
    let name_at = |at: usize| {
        let name = words[at].rsplit('/').next().unwrap_or_default();
        name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
    };
    let is_setting = |word: &str| {
        word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains('=')
    };
    let mut program = Some(0);
    while let Some(at) = program {
        roles[at] = Role::Program;
        program = (at + 1..words.len())
            .find(|next| is_among(name_at(at), WRAPPERS) && !is_setting(&words[*next]));
    }
    // Anywhere, since `docker exec` and its like start one too.
    for at in 0..words.len() {
        let interpreter = INTERPRETERS.iter().find(|it| is_among(name_at(at), it.names));
        match interpreter.and_then(|it| it.script(&words[at + 1..])) {
            Some((offset, role)) if role == Role::Code || roles[at] == Role::Program => {
                roles[at + 1 + offset] = role
            }
            _ => {}
        }
    }
    roles
}

impl Interpreter {
    fn script(&self, words: &[String]) -> Option<(usize, Role)> {
        let mut is_code = self.code_options.is_empty();
        let mut words = words.iter().enumerate();
        while let Some((at, word)) = words.next() {
            match (word.strip_prefix("--"), word.strip_prefix('-')) {
                (Some("eval" | "print" | "command"), _) => is_code = true,
                (Some(long), _) if long.starts_with("eval=") => return Some((at, Role::Code)),
                (Some(_), _) => {}
                (None, Some(letters)) => {
                    is_code |= letters.contains(|c| self.code_options.contains(c));
                    if letters.ends_with(|c| self.value_options.contains(c)) {
                        words.next();
                    }
                }
                (None, None) => {
                    return Some((at, if is_code { Role::Code } else { Role::Program }));
                }
            }
        }
        None
    }
}

#[test]
fn code_and_programs_are_told_from_other_words() {
    for (line, expected) in [
        ("bash -ce X Y", "P.C."),
        ("/bin/bash -o pipefail -c -- X Y", "P....C."),
        ("python3.12 -X utf8 s.py -c Y", "P..P.."),
        ("node --eval X", "P.C"),
        ("awk -v n=Y X Y", "P..C."),
        ("timeout 5 env A=Y X Y", "P.P.P."),
        ("docker exec web sh -c X", "P....C"),
        ("kubectl get node Y", "P..."),
    ] {
        let words: Vec<_> = line.split(' ').map(String::from).collect();
        let letter = |role| ['P', 'C', '.'][role as usize];
        assert_eq!(roles(&words).into_iter().map(letter).collect::<String>(), expected, "{line}");
    }
}
