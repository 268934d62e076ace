//! The flags of `history` and its commands.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use jiff::Timestamp;

use crate::cli::flags::{Format, host_path, time};
use ctxfs_core::action::Effect;
use ctxfs_core::record::Kind;
use ctxfs_core::reports::Selection;

#[derive(Args)]
pub struct HistoryArguments {
    #[command(flatten)]
    pub filters: Filters,
    /// Keep printing records as they come, starting with the last 10
    #[arg(long, short, conflicts_with = "until")]
    pub follow: bool,
    /// `json` prints one record a line
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(subcommand)]
    pub command: Option<HistoryCommand>,
}

#[derive(Subcommand)]
pub enum HistoryCommand {
    /// Check every chain, archive and blob, and name what was changed
    Verify {
        /// The output of an earlier `history head`
        #[arg(long, value_name = "FILE", value_parser = host_path())]
        against: Option<PathBuf>,
    },
    /// Print the end of each chain, to keep elsewhere for `verify --against`
    Head,
    /// Print records exactly as they are stored
    Export {
        /// Print each command with its task, output and exit code instead
        #[arg(long, conflicts_with_all = ["kinds", "effects", "path", "failed"])]
        traces: bool,
        #[command(flatten)]
        filters: Filters,
    },
    /// Rank the paths, flags and commands that agents tried and did not find
    Misses(MissesArguments),
    /// Print the large arguments or output that a record names by hash
    Blob {
        #[arg(value_parser = sha256)]
        sha256: String,
    },
    /// Delete one such blob for good, and record that
    Drop {
        #[arg(value_parser = sha256)]
        sha256: String,
    },
    /// Blank a text for good in every record and blob that holds it, and record that
    Redact {
        /// Without any, each line of stdin is one, which keeps it out of your shell's history
        #[arg(value_name = "TEXT")]
        texts: Vec<String>,
    },
    /// Move old days to compressed files in the data folder
    Archive {
        /// Takes the days that had ended by then, such as 30d or 2026-01-01
        #[arg(long, value_name = "TIME", value_parser = time)]
        before: Timestamp,
    },
}

#[derive(Args)]
pub struct MissesArguments {
    /// Only these agents
    #[arg(long = "agent", value_name = "NAME", value_delimiter = ',')]
    pub agents: Vec<String>,
    /// From this time on: 2h or 7d ago, 2026-01-31, or 2026-01-31T09:30 (UTC)
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub since: Option<Timestamp>,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args, Default, PartialEq)]
pub struct Filters {
    /// Only these agents
    #[arg(long = "agent", value_name = "NAME", value_delimiter = ',')]
    agents: Vec<String>,
    /// Only this run; `last` is the newest
    #[arg(long)]
    run: Option<String>,
    /// Only these kinds
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',')]
    #[arg(value_parser = kind_parser())]
    kinds: Vec<Kind>,
    /// Only the calls and results of actions with these effects
    #[arg(long = "effect", value_name = "EFFECT", value_delimiter = ',')]
    #[arg(value_parser = effect_parser())]
    effects: Vec<Effect>,
    /// Only records of this path or below it; it may have `*`, as in a grant
    #[arg(long, value_name = "PATTERN")]
    path: Option<String>,
    /// Only what failed or was refused
    #[arg(long)]
    failed: bool,
    /// From this time on: 2h or 7d ago, 2026-01-31, or 2026-01-31T09:30 (UTC)
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// Only the last N records
    #[arg(long, short = 'n', value_name = "N")]
    pub last: Option<usize>,
}

impl From<Filters> for Selection {
    fn from(
        Filters { agents, run, kinds, effects, path, failed, since, until, .. }: Filters,
    ) -> Self {
        Self { agents, run, kinds, effects, path, only_failures: failed, since, until }
    }
}

fn effect_parser() -> impl TypedValueParser<Value = Effect> {
    PossibleValuesParser::new(["read", "write", "destructive"])
        .try_map(|name| serde_json::from_value(name.into()))
}

fn kind_parser() -> impl TypedValueParser<Value = Kind> {
    PossibleValuesParser::new(Kind::known().map(Kind::name))
        .try_map(|name| serde_json::from_value(name.into()))
}

fn sha256(text: &str) -> Result<String, &'static str> {
    let is_hash = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let advice = "give the 64 hex digits of a record's `sha256` or `args_sha256`";
    is_hash.then(|| text.to_ascii_lowercase()).ok_or(advice)
}
