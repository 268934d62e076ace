//! Turns templates into values, and registers the secrets among them.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use super::credentials::{
    is_credential_name, is_identity_name, random_values, secret_lines, secrets_of_variable,
    token_after_scheme,
};
use super::files::read_text;
use super::renewable::{Origin, Renewable, read_secret};
use super::secret_command::{SecretCommand, placeholder};
use super::template::{Part, Template};
use super::tokens::credentials_in;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::secret::Secrets;

/// The caller's values of the variables that a config names.
pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    File(PathBuf),
    Url(Url),
}

pub struct Expander<'a> {
    /// The config's folder, where relative paths start.
    pub base: &'a Path,
    pub variables: &'a Variables,
    pub secrets: &'a Secrets,
}

struct Expanded {
    text: String,
    /// The pieces of the text that came from an expansion. They are trimmed, since a server
    /// drops the space around a header's value before it can echo it.
    yielded: Vec<Yielded>,
}

struct Yielded {
    text: String,
    /// `None` for a file's content.
    variable: Option<String>,
}

impl Expander<'_> {
    pub fn path(&self, template: &Template) -> Result<PathBuf> {
        self.resolve(&self.expand(template)?.text).map_err(|why| template.position.error(why))
    }

    pub fn url(&self, template: &Template) -> Result<Url> {
        self.parse_url(template, &self.expand(template)?)
    }

    /// A value that is no secret.
    pub fn text(&self, template: &Template) -> Result<String> {
        Ok(self.expand(template)?.text)
    }

    /// The content of the file that `template` names.
    pub fn pem(&self, template: &Template) -> Result<Vec<u8>> {
        let path = self.path(template)?;
        let text = read_text(&path).context(|| format!("cannot read {} as PEM", path.display()));
        text.map(String::into_bytes).map_err(|why| template.position.error(why))
    }

    /// The first of the caller's variables `names` that is not empty.
    pub fn first_set(&self, names: &[&str]) -> Option<String> {
        let mut values = names.iter().filter_map(|&name| self.variables.get(name));
        let value = values.find(|value| !value.is_empty())?;
        self.register_url_password(value);
        Some(value.clone())
    }

    /// A URL if it has a scheme, and otherwise a path.
    pub fn location(&self, template: &Template) -> Result<Location> {
        let expanded = self.expand(template)?;
        if expanded.text.contains("://") {
            return self.parse_url(template, &expanded).map(Location::Url);
        }
        self.resolve(&expanded.text).map(Location::File).map_err(|why| template.position.error(why))
    }

    /// A program, which is a path if it has a slash, and then its arguments.
    pub fn command(&self, words: &[Template]) -> Result<Vec<String>> {
        let expand_word = |(index, template): (usize, &Template)| {
            let word = word_at_home(&self.expand(template)?.text);
            let is_program = index == 0;
            if !(is_program && (word.is_empty() || word.contains('/'))) {
                return Ok(word);
            }
            let path = self.resolve(&word).map_err(|why| template.position.error(why))?;
            let text = path.into_os_string().into_string();
            text.map_err(|_| template.position.error("the path is not UTF-8; rename its folder"))
        };
        words.iter().enumerate().map(expand_word).collect()
    }

    /// The value of a header or of an environment variable.
    pub fn named_value(&self, name: &str, template: &Template) -> Result<String> {
        let expanded = self.expand(template)?;
        self.register_within(&expanded);
        if is_credential_name(name) {
            self.register_credential(&expanded);
        }
        Ok(expanded.text)
    }

    /// The same, where a long random value is a secret even if it was written out.
    pub fn header_value(&self, name: &str, template: &Template) -> Result<String> {
        let text = self.named_value(name, template)?;
        random_values(&text).into_iter().for_each(|value| self.secrets.add(value));
        Ok(text)
    }

    /// A value that is secret however it was written, such as a key or `user:password`.
    pub fn credential(&self, template: &Template) -> Result<String> {
        let expanded = self.expand(template)?;
        self.register_within(&expanded);
        self.register_credential(&expanded);
        Ok(expanded.text)
    }

    /// The files and programs in these templates. `is_for_http` says that they are headers.
    pub fn renewable<'t>(
        &self,
        templates: impl Iterator<Item = &'t Template>,
        is_for_http: bool,
    ) -> Result<Renewable> {
        let mut origins = Vec::new();
        for template in templates {
            for path in template.files() {
                let path = self.path(&path)?;
                origins.push((Origin::File(path.clone()), read_secret(&path)?));
            }
            for words in template.commands() {
                let located =
                    host_command(self.base, words).map_err(|why| template.position.error(why))?;
                let command = SecretCommand::new(located, is_for_http, self.variables);
                let origin = (Origin::Command(command), placeholder(words));
                origins.extend((!origins.contains(&origin)).then_some(origin));
            }
        }
        Ok(Renewable::new(origins, self.secrets))
    }

    fn register_credential(&self, Expanded { text, yielded }: &Expanded) {
        // What is left of `Bearer ${EMPTY}` is an ordinary word.
        if text.trim().eq_ignore_ascii_case("bearer") {
            return;
        }
        secret_lines(text).chain([text.trim()]).for_each(|secret| self.secrets.add(secret));
        let (user, password) = text.split_once(':').unwrap_or(("", ""));
        // Some APIs take their key as the user's name, with a token password or none.
        let has_password = password.len() > 1;
        self.secrets.add(if has_password { password } else { user });
        random_values(text).into_iter().for_each(|value| self.secrets.add(value));
        for piece in yielded {
            let is_user = has_password && piece.text == user;
            let is_identity =
                yielded.len() > 1 && piece.variable.as_deref().is_some_and(is_identity_name);
            if !is_user && !is_identity {
                self.secrets.add(&piece.text);
            }
        }
    }

    /// Registers what is secret wherever it stands.
    fn register_within(&self, Expanded { text, yielded }: &Expanded) {
        let inside = credentials_in(text, "").into_iter().chain(token_after_scheme(text));
        inside.for_each(|secret| self.secrets.add(secret));
        for Yielded { text, variable } in yielded {
            match variable {
                Some(name) => {
                    secrets_of_variable(name, text).iter().for_each(|it| self.secrets.add(it))
                }
                None => secret_lines(text).chain([&**text]).for_each(|it| self.secrets.add(it)),
            }
        }
    }

    fn parse_url(&self, template: &Template, expanded: &Expanded) -> Result<Url> {
        self.register_within(expanded);
        let why = match Url::parse(&expanded.text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(url),
            Ok(_) => "it has another scheme".into(),
            Err(why) => why.to_string(),
        };
        Err(template.position.error(format_args!("expected an http:// or https:// URL ({why})")))
    }

    fn expand(&self, template: &Template) -> Result<Expanded> {
        let mut expanded = Expanded { text: String::new(), yielded: Vec::new() };
        for part in &template.parts {
            let piece = match part {
                Part::Text(text) => {
                    expanded.text.push_str(text);
                    continue;
                }
                Part::Variable { name, default } => self.variable(name, default.as_deref()),
                Part::File(path) => self.file(path),
                Part::Command(words) => Ok(placeholder(words)),
            };
            let piece = piece.map_err(|why| template.position.error(why))?;
            expanded.text.push_str(&piece);
            let variable = match part {
                Part::Variable { name, .. } => Some(name.clone()),
                _ => None,
            };
            expanded.yielded.push(Yielded { text: piece.trim().to_owned(), variable });
        }
        if expanded.text.contains('\0') {
            return Err(template.position.error("the value holds a NUL character; remove it"));
        }
        self.register_url_password(&expanded.text);
        Ok(expanded)
    }

    fn variable(&self, name: &str, default: Option<&str>) -> Result<String> {
        let value = self.variables.get(name).map(String::as_str);
        let value = value.filter(|value| !value.is_empty()).or(default).or(value);
        let value = value.ok_or_else(|| {
            Error::invalid(format!(
                "the variable {name} is not set; export it and run the command again, \
                 or give it a default with ${{{name}:-default}}"
            ))
        })?;
        Ok(value.to_owned())
    }

    fn file(&self, path: &str) -> Result<String> {
        read_secret(&self.resolve(path)?)
    }

    fn register_url_password(&self, text: &str) {
        if let Some(password) = Url::parse(text).ok().as_ref().and_then(Url::password) {
            self.secrets.add(password);
            self.secrets.add(&percent_decode_str(password).decode_utf8_lossy());
        }
    }

    fn resolve(&self, path: &str) -> Result<PathBuf> {
        resolve(self.base, path)
    }
}

pub fn resolve(base: &Path, path: &str) -> Result<PathBuf> {
    if path.is_empty() {
        return Err(Error::invalid("the path is empty; write `.` for the config's folder"));
    }
    Ok(base.join(expand_home(path.as_ref())?).components().collect())
}

/// With the program's path made absolute, if it has a slash.
pub fn host_command(base: &Path, words: &[String]) -> Result<Vec<String>> {
    let mut command: Vec<_> = words.iter().map(|word| word_at_home(word)).collect();
    if let Some(program) = command.first_mut().filter(|program| program.contains('/')) {
        *program = resolve(base, program)?.to_string_lossy().into_owned();
    }
    Ok(command)
}

/// Puts the home folder for a leading `~`, where no shell has.
pub fn expand_home(path: &Path) -> Result<PathBuf> {
    let Ok(below) = path.strip_prefix("~") else { return Ok(path.to_owned()) };
    let unknown = || Error::invalid("cannot tell where `~` is; write the full path");
    Ok(env::home_dir().ok_or_else(unknown)?.iter().chain(below).collect())
}

/// The same for a word of a command. The rest of it may be no path, and so stays as it is.
pub fn word_at_home(word: &str) -> String {
    match env::home_dir().filter(|_| Path::new(word).starts_with("~")) {
        Some(home) => format!("{}{}", home.display(), &word[1..]),
        None => word.to_owned(),
    }
}
