//! `migrate`: moving the store to PostgreSQL, and back.

use std::env;

use indicatif::{HumanBytes, HumanCount};

use super::backup::make_way;
use super::{output, progress};
use crate::config::Database;
use crate::error::{Context, Error, Result};
use crate::protocol::{Project, variables};
use crate::store::{self, Moved};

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
    let moved = progress::during("Copying the store", || {
        make_way(project).and_then(|_lock| match to {
            SQLITE => store::move_to_sqlite(&database, &project.data, &tell),
            _ => store::move_to_postgres(&project.data, &database, &tell),
        })
    });
    let moved = moved.context(|| "nothing was moved")?;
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
