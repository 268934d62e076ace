//! `init`: a first config, which imports the MCP configs that the user agrees to.

use std::env;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::output;
use crate::config::{Preview, usual_paths};
use crate::error::{Context, Error, Result};

const HEAD: &str = "\
# What agents find in their mount. After a change, run `ctxfs check`.

# MCP configs of other clients, read in place. ctxfs starts whatever servers they name.
";

const EXAMPLES: &str = r#"
# [tools.time]
# mcp = ["uvx", "mcp-server-time"]

# [tools.api]
# openapi = "openapi.json"
# headers = { Authorization = "Bearer ${API_TOKEN}" }

# [knowledge.docs]
# dir = "docs"

# An agent sees only what it is granted: ctxfs mount --agent coder DIR
# [agents.coder]
# allow = ["tools"]
# read = ["knowledge"]
"#;

pub fn init(config: &Path, yes: bool) -> Result<()> {
    if config.symlink_metadata().is_ok() {
        let path = config.display();
        return Err(Error::invalid(format!(
            "{path} exists; edit it, or name another with --config"
        )));
    }
    let base = config.parent().unwrap_or(config);
    let (mut lines, mut declined) = (String::new(), false);
    for path in usual_paths(base) {
        let Some(spelling) = spelling(&path, base) else { continue };
        if !show(&path, &spelling, base)? {
            continue;
        }
        let is_agreed = yes || ask()?;
        declined |= !is_agreed;
        let mark = if is_agreed { "" } else { "# " };
        lines.push_str(&format!("  {mark}{},\n", serde_json::Value::from(spelling)));
    }
    let import = match lines.as_str() {
        "" => "# import = [\".mcp.json\"]\n".into(),
        lines => format!("import = [\n{lines}]\n"),
    };
    let text = [HEAD, &import, EXAMPLES].concat();
    let written = File::create_new(config).and_then(|mut file| file.write_all(text.as_bytes()));
    written.context(|| format!("cannot write {}", config.display()))?;

    output::line(format_args!("Wrote {}.", config.display()))?;
    if declined {
        output::line("To import a config that was left out, remove the `#` before its line.")?;
    }
    output::line("To tell an agent of its context, add these lines to AGENTS.md or CLAUDE.md:\n")?;
    output::line(include_str!("instructions.md"))?;
    output::line("Next, run `ctxfs check`, then `ctxfs mount DIR`.")
}

/// Tells whether the file has anything to import.
fn show(path: &Path, spelling: &str, base: &Path) -> Result<bool> {
    match Preview::of(path, base) {
        Ok(Preview { servers, .. }) if servers.is_empty() => {}
        Ok(Preview { client, servers }) => {
            output::line(format_args!("{spelling} ({client}) would use:"))?;
            servers.iter().try_for_each(|server| output::line(format_args!("  {server}")))?;
            return Ok(true);
        }
        Err(why) => output::complain(format_args!("skipped {why}")),
    }
    Ok(false)
}

fn ask() -> Result<bool> {
    // Whoever answers must have seen the commands.
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return Ok(false);
    }
    output::write(b"Import it? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// The path as the config names it, so that it holds on another machine too.
fn spelling(path: &Path, base: &Path) -> Option<String> {
    let in_project = || {
        let mut folders = base.ancestors().enumerate();
        let (ups, rest) =
            folders.find_map(|(ups, dir)| Some((ups, path.strip_prefix(dir).ok()?)))?;
        let is_near = ups == 0 || base.ancestors().nth(ups)?.join(".git").exists();
        is_near.then(|| PathBuf::from("../".repeat(ups)).join(rest))
    };
    let at_home = || {
        let home = env::home_dir()?.canonicalize().ok()?;
        Some(Path::new("~").join(path.strip_prefix(home).ok()?))
    };
    let spellings = [at_home(), in_project(), Some(path.into())].into_iter().flatten();
    spellings.min_by_key(|path| path.iter().count())?.to_str().map(String::from)
}
