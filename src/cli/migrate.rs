//! `migrate`: moving the store to PostgreSQL, and back.

use std::env;

use indicatif::{HumanBytes, HumanCount};

use super::terminal::client;
use super::{output, progress};
use ctxfs_config::Database;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_daemon::offline::{self, Destination, Moved};
use ctxfs_protocol::{Project, variables};

const SQLITE: &str = "sqlite";
const POSTGRES: &str = "postgres";

pub fn migrate(project: &Project, to: &str) -> Result<()> {
    let config = project.load()?;
    let configured = || {
        let file = config.path.display();
        config.database(&variables(&config))?.ok_or_else(|| {
            Error::invalid(format!("{file} names no database; add store = \"postgres://...\""))
        })
    };
    let database = match to {
        SQLITE | POSTGRES => configured()?,
        url => Database::parse(url, &env::current_dir()?)
            .context(|| format!("--to takes `{POSTGRES}`, `{SQLITE}` or a URL"))?,
    };
    let tell = |moved: &Moved| progress::say(format!("Copied {}", amount(moved)));
    let destination = if to == SQLITE { Destination::Sqlite } else { Destination::Postgres };
    let moved = offline::migrate(&client(project), &database, destination, &tell)?;
    output::line(format!("Copied and verified {}. The source is unchanged.", amount(&moved)))?;
    if let Some(aside) = &moved.aside {
        output::line(format!("The SQLite store that it replaced is kept in {}", aside.display()))?;
    }
    let file = config.path.display();
    match to {
        POSTGRES => Ok(()),
        SQLITE => output::line(format!("Now remove `store` from {file}")),
        _ => output::line(format!("Now set `store` to that URL, at the top of {file}")),
    }
}

fn amount(moved: &Moved) -> String {
    format!("{} rows ({})", HumanCount(moved.rows), HumanBytes(moved.bytes))
}
