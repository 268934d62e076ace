//! From the command line to a source's table.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{self, Path, PathBuf};

use toml_edit::{Array, InlineTable};

use super::arguments::AddArguments;
use super::entry::{Entry, string};
use crate::cli::spelling;
use ctxfs_config::{Ledger, expand_home, literal};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::health::SourceKind;

pub struct Draft<'a> {
    pub arguments: &'a AddArguments,
    /// The config's folder.
    pub base: &'a Path,
    pub ledger: &'a Ledger,
}

impl Draft<'_> {
    /// `identify` is asked about a URL of no stated kind, in an entry that serves to expand it.
    pub fn entry(&self, identify: impl FnOnce(&Entry) -> Result<SourceKind>) -> Result<Entry> {
        let Some(target) = &self.arguments.target else { return self.command() };
        let stated = self.arguments.stated_kind().or_else(|| mirror_by_name(target));
        if stated == Some(SourceKind::Rclone)
            || stated == Some(SourceKind::Git) && target.contains(':')
        {
            return self.api(stated.unwrap_or(SourceKind::Git), target);
        }
        if target.starts_with("file:") {
            return Err(Error::invalid("name a file or folder by its path, without `file:`"));
        }
        if is_url(target) {
            let kind =
                stated.map_or_else(|| identify(&self.api(SourceKind::GraphQl, target)?), Ok)?;
            return self.api(kind, target);
        }
        let path = self.find(Path::new(target)).map_err(|error| match error.is_not_found() {
            true => Error::invalid(format!(
                "there is no file or folder {target}; a URL starts with https://, and a command \
                 follows `--`"
            )),
            false => error,
        })?;
        let spelt = self.spell(Path::new(target), &path)?;
        let is_schema = path.extension().is_some_and(|end| end == "graphql" || end == "gql");
        let is_description =
            |end| ["json", "yaml", "yml"].iter().any(|it| OsStr::eq_ignore_ascii_case(end, it));
        let is_document = !is_schema
            && self.arguments.headers.is_empty()
            && path.extension().is_some_and(|it| !is_description(it));
        match stated {
            Some(SourceKind::Git) => self.api(SourceKind::Git, &spelt),
            None if path.is_dir() && self.arguments.headers.is_empty() => {
                Ok(Entry::new(&self.arguments.name, SourceKind::Folder, string(&spelt)))
            }
            _ if path.is_dir() => Err(Error::invalid(format!(
                "{target} is a folder, and the flags are for an API; leave them out, or name a file"
            ))),
            None if is_program(&path) => Err(Error::invalid(format!(
                "{target} is a program; if it is an MCP server, put `--` before it"
            ))),
            Some(SourceKind::Folder) => Ok(Entry::of_file(&self.arguments.name, &spelt)),
            None if is_document => Ok(Entry::of_file(&self.arguments.name, &spelt)),
            Some(SourceKind::Web) => Err(Error::invalid("give the site's URL")),
            None | Some(SourceKind::OpenApi) if !is_schema => self.api(SourceKind::OpenApi, &spelt),
            Some(SourceKind::Mcp) => {
                Err(Error::invalid("give the server's URL, or its command after `--`"))
            }
            _ => Err(Error::invalid("give the GraphQL endpoint's URL, and this file as --schema")),
        }
    }

    fn api(&self, kind: SourceKind, location: &str) -> Result<Entry> {
        let AddArguments { name, headers, base_url, auth, schema, reference, path, .. } =
            self.arguments;
        let schema = schema.as_deref().map(|schema| match is_url(schema) {
            true => Ok(schema.to_owned()),
            false => self.path(Path::new(schema)),
        });
        Ok(Entry::new(name, kind, string(location))
            .with("ref", reference.as_deref().map(string))
            .with("path", path.as_deref().map(string))
            .with("base_url", base_url.as_deref().map(string))
            .with("schema", schema.transpose()?.as_deref().map(string))
            .with("headers", pairs("--header", ':', headers)?)
            .with("auth", pairs("--auth", '=', auth)?))
    }

    fn command(&self) -> Result<Entry> {
        let AddArguments { name, command, env, cwd, trust_workspace, .. } = self.arguments;
        let mut words: Vec<_> = command.iter().map(|word| literal(word)).collect();
        let program = Path::new(&command[0]);
        if command[0].contains('/') && program.is_relative() {
            let spelt = self.path(program)?;
            words[0] = if spelt.contains('/') { spelt } else { format!("./{spelt}") };
        }
        // An argument that names a file here has to find it from wherever the config is.
        let is_here = |word: &String| {
            word.split('=').map(Path::new).any(|path| path.is_relative() && path.exists())
        };
        let stays_here = command[1..].iter().any(is_here) && env::current_dir()? != self.base;
        let cwd = cwd.as_deref().or(stays_here.then_some(Path::new(".")));
        let passed_on = |pair: &String| match pair.contains('=') {
            true => pair.clone(),
            false => format!("{pair}=${{{pair}}}"),
        };
        Ok(Entry::new(
            name,
            SourceKind::Mcp,
            words.iter().map(|word| string(word)).collect::<Array>(),
        )
        .with("env", pairs("--env", '=', &Vec::from_iter(env.iter().map(passed_on)))?)
        .with("cwd", cwd.map(|cwd| self.path(cwd)).transpose()?.as_deref().map(string))
        .with("trust_workspace", trust_workspace.then_some(true)))
    }

    fn path(&self, typed: &Path) -> Result<String> {
        self.spell(typed, &self.find(typed)?)
    }

    /// Canonical but for its last name, since a symlink there may be meant to move.
    fn find(&self, typed: &Path) -> Result<PathBuf> {
        let find = || {
            let path = path::absolute(expand_home(typed)?)?;
            let real = self.ledger.resolve(&path)?;
            real.metadata()?;
            Result::<_>::Ok(match path.parent().zip(path.file_name()) {
                Some((folder, name)) => folder.canonicalize()?.join(name),
                None => real,
            })
        };
        find().context(|| format!("cannot use {}", typed.display()))
    }

    fn spell(&self, typed: &Path, path: &Path) -> Result<String> {
        let spelt = match typed.is_absolute() || typed.starts_with("~") {
            true => spelling::portable(path, self.base),
            false => spelling::relative(path, self.base),
        };
        let unfit = || Error::invalid(format!("{} is not UTF-8; rename it", path.display()));
        spelt.to_str().map(literal).ok_or_else(unfit)
    }
}

/// The kinds of mirror that show in how they are written.
fn mirror_by_name(target: &str) -> Option<SourceKind> {
    let (start, rest) = target.split_once(':').filter(|_| !Path::new(target).exists())?;
    let last = rest.trim_end_matches('/').rsplit('/').next()?;
    match start {
        "git" | "ssh" | "git+ssh" if rest.starts_with("//") => Some(SourceKind::Git),
        _ if last.ends_with(".git") || start.contains('@') && !rest.starts_with("//") => {
            Some(SourceKind::Git)
        }
        _ if rest.starts_with("//") => {
            ["llms.txt", "sitemap.xml"].contains(&last).then_some(SourceKind::Web)
        }
        _ if start == "file"
            || start.contains(['/', '$'])
            || rest.starts_with(|it: char| it.is_ascii_digit()) && start == "localhost" =>
        {
            None
        }
        _ => Some(SourceKind::Rclone),
    }
}

fn is_url(target: &str) -> bool {
    target.contains("://") || target.starts_with("${") && !Path::new(target).exists()
}

/// Not by its mode: on some filesystems every file is executable.
fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start.starts_with(b"#!") || start == *b"\x7fELF")
}

/// An error quotes no value, as that may be a secret.
fn pairs(flag: &str, separator: char, given: &[String]) -> Result<Option<InlineTable>> {
    let mut table = InlineTable::new();
    for pair in given {
        let unpaired = || Error::invalid(format!("{flag} takes 'NAME{separator}VALUE'"));
        let (name, value) = pair.split_once(separator).ok_or_else(unpaired)?;
        let is_header = separator == ':';
        let value = if is_header { value.trim() } else { value };
        let is_respelt = is_header && table.iter().any(|(had, _)| had.eq_ignore_ascii_case(name));
        if is_respelt || table.insert(name, string(value)).is_some() {
            return Err(Error::invalid(format!("{flag} gives {name} twice; keep one")));
        }
    }
    Ok((!table.is_empty()).then_some(table))
}
