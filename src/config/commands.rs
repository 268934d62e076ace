//! A tool source with `commands`: programs of the host, as actions.

use std::time::Duration;

use serde_json::{Map, Value};

use super::command_checks::{check_no_secret, check_words};
use super::command_word::Text;
use super::document::{Item, Table, boolean, duration, json, template, text};
use super::expand::{Expander, host_command, word_at_home};
use super::footprint::Program;
use super::keys::{Keys, keys};
use super::limits::tighten;
use super::mcp::{COMMAND_KEYS, SandboxConfig};
use super::named::{Named, source_variable};
use super::settings::{CommandSettings, CommandsSettings, Invocation, Piece};
use super::template::Template;
use super::tools::effect;
use ctxfs_core::action::Effect;
use ctxfs_core::error::Result;
use ctxfs_core::policy::Rule;

pub const SOURCE_KEYS: Keys = keys! {
    /// Programs to offer as actions, by name. The source's `env`, `cwd` and `sandbox` hold for all.
    commands: Map(&Table(&[KEYS, COMMAND_KEYS])),
    /// One line on what the commands are for.
    description: Text,
};

const KEYS: Keys = keys! {
    /// What it does. Search finds it by this.
    description: Required(&Text),
    /// The program and its arguments, where "{name}" is the argument `name`. No shell is involved.
    run: Required(&List(&Text)),
    /// A JSON Schema for each argument, by name. One without a `default` is required.
    args: Map(&JsonSchema),
    /// What a call may do. By default "write", or "destructive" if the name says so.
    effect: Word(&["read", "write", "destructive"]),
    /// What the program reads, such as "{body}". By default nothing.
    stdin: Text,
    /// How long a call may take. By default the source's `timeout`.
    timeout: Duration,
};

#[derive(Clone)]
pub struct CommandsConfig {
    description: String,
    pub commands: Vec<CommandConfig>,
}

#[derive(Clone)]
pub struct CommandConfig {
    name: String,
    description: String,
    /// Never empty.
    run: Vec<Text>,
    arguments: Map<String, Value>,
    effect: Option<Effect>,
    stdin: Option<Text>,
    timeout: Option<Duration>,
    /// The source's, and then its own.
    pub env: Vec<Named>,
    cwd: Option<Template>,
    sandbox: Option<SandboxConfig>,
    trusts_workspace: bool,
}

impl CommandsConfig {
    pub fn read(commands: &Item, source: &Table) -> Result<Self> {
        let all: Vec<_> = source.entries("commands", |item| CommandConfig::read(item, source))?;
        if all.is_empty() {
            return Err(commands.error(
                r#"add a command, as in `hello = { description = "Greet", run = ["echo", "hi"] }`"#,
            ));
        }
        let description = source.optional("description", text)?.unwrap_or_default();
        Ok(Self { description, commands: all })
    }

    pub fn settings(&self, expander: &Expander) -> Result<CommandsSettings> {
        let commands = self.commands.iter().map(|command| command.settings(expander));
        Ok(CommandsSettings {
            description: self.description.clone(),
            commands: commands.collect::<Result<_>>()?,
        })
    }
}

impl CommandConfig {
    fn read(item: &Item, source: &Table) -> Result<Self> {
        let table = item.table_of(&[KEYS, COMMAND_KEYS])?;
        let nearest = |key| if table.get(key).is_some() { &table } else { source };
        let description = table.optional("description", text)?.filter(|it| !it.trim().is_empty());
        let arguments: Map<_, _> = table.entries("args", argument)?;
        let with_arguments = |item: &Item| Text::new(template(item)?, &arguments);
        let run = table.list("run", with_arguments)?;
        if run.is_empty() {
            return Err(item.error(r#"add the program, as in `run = ["program", "argument"]`"#));
        }
        check_words(&run, &arguments)?;
        let mut env: Vec<_> = source.entries("env", source_variable)?;
        let own: Vec<_> = table.entries("env", source_variable)?;
        let own_texts = own.iter().map(|(_, value)| Text::new(value.clone(), &arguments));
        let own_texts: Vec<_> = own_texts.collect::<Result<_>>()?;
        let stdin = table.optional("stdin", with_arguments)?;
        let used: Vec<_> =
            run.iter().chain(&stdin).chain(&own_texts).flat_map(Text::arguments).collect();
        if let Some(name) = arguments.keys().find(|name| !used.contains(&name.as_str())) {
            return Err(item.error(format_args!(
                "the argument `{name}` goes nowhere; write {{{name}}} in `run`, `stdin` or `env`"
            )));
        }
        env.extend(own);
        run.iter().chain(&stdin).try_for_each(|text| check_no_secret(text, &env))?;
        Ok(Self {
            name: item.name.to_owned(),
            description: description
                .ok_or_else(|| item.error("add a `description`, by which agents find it"))?,
            effect: table.optional("effect", effect)?,
            timeout: table.optional("timeout", duration)?,
            cwd: nearest("cwd").optional("cwd", template)?,
            sandbox: nearest("sandbox").optional("sandbox", SandboxConfig::read)?,
            trusts_workspace: nearest("trust_workspace").or_default(
                COMMAND_KEYS,
                "trust_workspace",
                boolean,
            )?,
            run,
            arguments,
            stdin,
            env,
        })
    }

    fn settings(&self, expander: &Expander) -> Result<CommandSettings> {
        let word = |text: &Text| {
            let mut word = text.expand(|part| expander.text(part))?;
            if let Some(Piece::Text(start)) = word.first_mut() {
                *start = word_at_home(start);
            }
            Ok(word)
        };
        let variable = |(name, value): &Named| {
            let text = Text::lenient(value.clone(), &self.arguments);
            Ok((name.clone(), text.expand(|part| expander.named_value(name, part))?))
        };
        let cwd = self.cwd.as_ref().map(|cwd| expander.path(cwd)).transpose()?;
        let stdin = self.stdin.as_ref().map(|text| text.expand(|part| expander.text(part)));
        Ok(CommandSettings {
            name: self.name.clone(),
            description: self.description.clone(),
            program: expander.command(std::slice::from_ref(&self.run[0].template))?.remove(0),
            words: self.run[1..].iter().map(word).collect::<Result<_>>()?,
            arguments: self.arguments.clone(),
            effect: self.effect,
            env: self.env.iter().map(variable).collect::<Result<_>>()?,
            env_secrets: expander.renewable(super::named::values(&self.env), false)?,
            cwd: cwd.unwrap_or_else(|| expander.base.into()),
            stdin: stdin.transpose()?,
            timeout: self.timeout,
            sandbox: self.sandbox.as_ref().map(|sandbox| sandbox.settings(expander)).transpose()?,
        })
    }

    /// Without the values that cannot be expanded.
    pub fn program(&self, source: &str, expander: &Expander) -> Program {
        let words: Vec<_> =
            self.run.iter().filter_map(|word| expander.text(&word.template).ok()).collect();
        let variable = |(name, value): &Named| Some((name.clone(), expander.text(value).ok()?));
        let cwd = self.cwd.as_ref().and_then(|cwd| expander.path(cwd).ok());
        let advice = format!(
            "keep the program and its `cwd` elsewhere, set `trust_workspace = true` in \
             [tools.{source}.commands.{}]",
            self.name
        );
        Program {
            title: format!("the command `{source}/{}`", self.name),
            source: Some(source.into()),
            serves_its_folders: false,
            command: Invocation {
                command: host_command(expander.base, &words).unwrap_or(words),
                env: self.env.iter().filter_map(variable).collect(),
                cwd: cwd.unwrap_or_else(|| expander.base.into()),
            },
            sandbox: self.sandbox.as_ref().and_then(|sandbox| sandbox.settings(expander).ok()),
            advice: (!self.trusts_workspace).then_some(advice),
        }
    }
}

fn argument(item: &Item) -> Result<(String, Value)> {
    if !super::command_word::is_name(item.name) {
        return Err(item.error("name an argument with letters, digits, `_` and `-`"));
    }
    let mut schema = json(item)?;
    let notes = ["default", "description", "examples", "title"];
    let notes = notes.map(|key| Some((key, schema.as_object_mut()?.shift_remove(key)?)));
    tighten(&mut schema).map_err(|why| item.error(why))?;
    if ["type", "enum", "const", "anyOf", "oneOf"].iter().all(|key| schema.get(key).is_none()) {
        schema["type"] = "string".into();
    }
    notes.into_iter().flatten().for_each(|(key, note)| schema[key] = note);
    let rule = Rule::new(item.name, schema.clone()).map_err(|why| item.error(why))?;
    if schema.get("default").is_some_and(|default| !rule.admits(default)) {
        return Err(item.error("the `default` does not fit the rest of this schema"));
    }
    Ok((item.name.to_owned(), schema))
}
