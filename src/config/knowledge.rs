//! `[knowledge.<name>]`

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::access::{AccessConfig, CERTIFICATE_KEYS};
use super::document::{Item, Table, boolean, count, duration, pattern, template, text};
use super::expand::Expander;
use super::keys::{Keys, keys};
use super::named::{Named, expand_each, expand_headers, header, source_variable, values, variable};
use super::quota::size;
use super::settings::{ConverterProgram, FolderSettings, MirrorSettings, Origin};
use super::template::Template;
use ctxfs_core::error::Result;
use ctxfs_core::health::SourceKind;
use ctxfs_core::os::mount_table::canonicalize_outside_ctxfs;
use ctxfs_core::policy::Pattern;

pub const KEYS: Keys = keys! {
    /// A folder to serve, read-only.
    dir: Text,
    /// A single file to serve.
    file: Text,
    /// A Git repository to mirror: a URL, or `user@host:path`.
    git: Text,
    /// A folder to mirror with your own rclone, as `remote:path`.
    rclone: Text,
    /// A website to mirror: the pages below this URL.
    web: Text,
    /// For `dir`: whether to leave out the files that git ignores.
    gitignore: Boolean = true,
    /// Patterns, within the folder, for files to serve although they seem to hold credentials.
    serve_secrets: List(&Text),
    /// For `git`: the branch, tag or commit. By default the repository's own choice.
    r#ref: Text,
    /// For `git`: the folder of the repository to serve.
    path: Text,
    /// For a mirror: how often to fetch what has changed.
    refresh: Duration = "1h",
    /// For a mirror: the most that its files may hold together.
    max_size: Size = "5GB",
    /// For `web`: the most pages to fetch.
    max_pages: Count = 1000,
    /// For `web` and `git`: headers to send, such as { Authorization = "Bearer ${TOKEN}" }.
    headers: Map(&Text),
    /// For `git` and `rclone`: further variables for that program.
    env: Map(&Text),
    /// Programs that print a file's text, by pattern: { "*.png" = ["tesseract", "{}", "-"] }.
    convert: Map(&List(&Text)),
    /// Folders that those programs may read, besides the system's.
    convert_read: List(&Text),
    /// Variables for those programs.
    convert_env: Map(&Text),
    /// How long one of them may take for a file.
    convert_timeout: Duration = "10m",
};

pub(super) const PLACES: [(&str, SourceKind); 5] = [
    ("dir", SourceKind::Folder),
    ("file", SourceKind::Folder),
    ("git", SourceKind::Git),
    ("rclone", SourceKind::Rclone),
    ("web", SourceKind::Web),
];
const MIRRORS: &[&str] = &["git", "rclone", "web"];
/// The keys that go with only some of [`PLACES`].
pub(super) const PARTICULAR: [(&str, &[&str]); 11] = [
    ("gitignore", &["dir"]),
    ("ref", &["git"]),
    ("path", &["git"]),
    ("refresh", MIRRORS),
    ("max_size", MIRRORS),
    ("max_pages", &["web"]),
    ("headers", &["git", "web"]),
    ("env", &["git", "rclone"]),
    ("ca_file", &["web"]),
    ("client_cert", &["web"]),
    ("client_key", &["web"]),
];

/// A source of documents as it was written, with its variables still to be expanded.
#[derive(Clone)]
pub struct FolderConfig {
    pub kind: SourceKind,
    place: Template,
    is_file: bool,
    gitignore: bool,
    serve_secrets: Vec<Pattern>,
    convert: Converters,
    reference: Option<String>,
    path: PathBuf,
    refresh: Duration,
    max_size: u64,
    max_pages: u64,
    headers: Vec<Named>,
    env: Vec<Named>,
    access: AccessConfig,
}

#[derive(Clone)]
struct Converters {
    commands: Vec<(Pattern, Vec<Template>)>,
    readable: Vec<Template>,
    env: Vec<Named>,
    timeout: Duration,
}

impl FolderConfig {
    pub(super) fn read(item: &Item) -> Result<Self> {
        let table = item.table_of(&[KEYS, CERTIFICATE_KEYS])?;
        let mut places =
            PLACES.into_iter().filter_map(|(key, kind)| Some((key, kind, table.get(key)?)));
        let missing =
            || item.error(r#"add `dir = "FOLDER"`, or one of `file`, `git`, `rclone` and `web`"#);
        let (key, kind, place) = places.next().ok_or_else(missing)?;
        if let Some((_, _, other)) = places.next() {
            return Err(
                other.error(format_args!("it has `{key}` already; make this a source of its own"))
            );
        }
        for (name, goes_with) in PARTICULAR.into_iter().filter(|(_, with)| !with.contains(&key)) {
            if let Some(stray) = table.get(name) {
                return Err(stray.error(format_args!(
                    "this goes only with `{}`; remove it",
                    goes_with.join("` or `")
                )));
            }
        }
        Ok(Self {
            kind,
            place: template(place)?,
            is_file: key == "file",
            gitignore: key == "dir" && table.or_default(KEYS, "gitignore", boolean)?,
            serve_secrets: table.list("serve_secrets", pattern)?,
            convert: Converters::read(&table)?,
            reference: table.optional("ref", reference)?,
            path: table.optional("path", path_in_repository)?.unwrap_or_default(),
            refresh: table.or_default(KEYS, "refresh", duration)?,
            max_size: table.or_default(KEYS, "max_size", size)?,
            max_pages: table.or_default(KEYS, "max_pages", count)?,
            headers: table.entries("headers", header)?,
            env: table.entries("env", source_variable)?,
            access: AccessConfig::read(&table)?,
        })
    }

    /// The folder or file of the host that it serves. A mirror has none.
    pub(super) fn host_path(&self, expander: &Expander) -> Result<Option<PathBuf>> {
        (self.kind == SourceKind::Folder).then(|| expander.path(&self.place)).transpose()
    }

    /// A mirror's have no `dir`.
    pub(super) fn settings(&self, expander: &Expander) -> Result<FolderSettings> {
        let mut dir = self.host_path(expander)?.unwrap_or_default();
        let mut only = None;
        if self.is_file {
            let file = canonicalize_outside_ctxfs(&dir).ok().filter(|it| it.is_file());
            let why =
                || self.place.position.error("there is no such file; for a folder, write `dir`");
            dir = file.ok_or_else(why)?;
            only = dir.file_name().map(Into::into);
            dir.pop();
        }
        Ok(FolderSettings {
            dir,
            only,
            gitignore: self.gitignore,
            serve_secrets: self.serve_secrets.clone(),
            convert: self.convert.settings(expander)?,
            ..FolderSettings::default()
        })
    }

    pub(super) fn mirror_settings(&self, expander: &Expander) -> Result<MirrorSettings> {
        let origin = match self.kind {
            SourceKind::Web => {
                Origin::Web { url: expander.url(&self.place)?, max_pages: self.max_pages }
            }
            SourceKind::Rclone => {
                let remote = expander.named_value("rclone", &self.place)?;
                if !remote.contains(':') {
                    return Err(self
                        .place
                        .position
                        .error("expected `remote:path`; for a local folder, write `dir`"));
                }
                Origin::Rclone { remote }
            }
            _ => {
                let url = expander.named_value("git", &self.place)?;
                let is_local = !url.contains(':');
                Origin::Git {
                    url: if is_local {
                        expander.path(&self.place)?.display().to_string()
                    } else {
                        url
                    },
                    reference: self.reference.clone(),
                    path: self.path.clone(),
                }
            }
        };
        Ok(MirrorSettings {
            origin,
            refresh: self.refresh,
            max_size: self.max_size,
            headers: expand_headers(&self.headers, expander)?,
            env: expand_each(&self.env, |name, value| expander.named_value(name, value))?,
            env_secrets: expander.renewable(values(&self.env), false)?,
            network: self.access.settings(expander, values(&self.headers).collect())?.network,
            folder: self.settings(expander)?,
        })
    }
}

impl Converters {
    fn read(table: &Table) -> Result<Self> {
        let command = |item: &Item| {
            // As in `.gitignore`, a name alone matches in every folder.
            let anywhere = if item.name.contains('/') { "" } else { "**/" };
            let pattern = Pattern::restriction(&format!("{anywhere}{}", item.name))
                .map_err(|why| item.error(why))?;
            match item.list(template)? {
                words if words.is_empty() => {
                    Err(item.error(r#"name a program, as in ["tesseract", "{}", "-"]"#))
                }
                words => Ok((pattern, words)),
            }
        };
        Ok(Self {
            commands: table.entries("convert", command)?,
            readable: table.list("convert_read", template)?,
            env: table.entries("convert_env", variable)?,
            timeout: table.or_default(KEYS, "convert_timeout", duration)?,
        })
    }

    fn settings(&self, expander: &Expander) -> Result<Vec<(Pattern, ConverterProgram)>> {
        let program = |(pattern, words): &(Pattern, Vec<Template>)| {
            let program = ConverterProgram {
                command: expander.command(words)?,
                readable: self
                    .readable
                    .iter()
                    .map(|it| expander.path(it))
                    .collect::<Result<_>>()?,
                env: expand_each(&self.env, |name, value| expander.named_value(name, value))?,
                timeout: self.timeout,
                config_folder: expander.base.to_owned(),
            };
            Ok((pattern.clone(), program))
        };
        self.commands.iter().map(program).collect()
    }
}

fn reference(item: &Item) -> Result<String> {
    let name = text(item)?;
    let is_odd = |letter: char| letter.is_whitespace() || ":*^~".contains(letter);
    if name.is_empty() || name.starts_with(['-', '+']) || name.contains(is_odd) {
        return Err(item.error("expected the name of a branch or tag, or a whole commit id"));
    }
    Ok(name)
}

fn path_in_repository(item: &Item) -> Result<PathBuf> {
    let names = Path::new(item.string()?).iter().filter(|name| *name != "." && *name != "/");
    let path: PathBuf = names.collect();
    if path.iter().any(|name| name == "..") {
        return Err(item.error("name a folder within the repository, without `..`"));
    }
    Ok(path)
}
