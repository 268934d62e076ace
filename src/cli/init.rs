//! `init`: a first config, which imports the MCP configs that the user agrees to.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use super::{output, schema, spelling};
use ctxfs_config::{Preview, usual_paths};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_protocol::Project;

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
# guard = true    # what untrusted text tells it to do waits for you
"#;

pub fn init(project: &Project, yes: bool) -> Result<()> {
    let config = &project.config;
    let base = project.config_folder();
    if config.symlink_metadata().is_ok() {
        let path = config.display();
        return Err(Error::invalid(format!(
            "{path} exists; edit it, or name another with --config"
        )));
    }
    let mut lines = String::new();
    let mut declined = false;
    for path in usual_paths(base) {
        let spelling = spelling::portable(&path, base);
        let Some(spelling) = spelling.to_str() else { continue };
        if !show(&path, spelling, base)? {
            continue;
        }
        let is_agreed = yes || ask()?;
        declined |= !is_agreed;
        let mark = if is_agreed { "" } else { "# " };
        lines.push_str(&format!("  {mark}{},\n", serde_json::Value::from(spelling)));
    }
    let text = first_config(&lines);
    let written = File::create_new(config).and_then(|mut file| file.write_all(text.as_bytes()));
    written.context(|| format!("cannot write {}", config.display()))?;
    schema::write_beside(config);

    output::line(format_args!("Wrote {}.", config.display()))?;
    if declined {
        output::line("To import a config that was left out, remove the `#` before its line.")?;
    }
    output::line("To tell an agent of its context, add these lines to AGENTS.md or CLAUDE.md:\n")?;
    output::line(include_str!("instructions.md"))?;
    output::line("Next, add a source with `ctxfs add NAME FILE|URL|DIR`, then run `ctxfs run`.")?;
    super::index::offer_models(project)
}

/// `imports` are the lines of its `import` list.
pub fn first_config(imports: &str) -> String {
    let import = match imports {
        "" => "# import = [\".mcp.json\"]\n".into(),
        lines => format!("import = [\n{lines}]\n"),
    };
    format!("#:schema ./{}\n{HEAD}{import}{EXAMPLES}", schema::FILE)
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
    Ok(io::stdin().is_terminal() && io::stdout().is_terminal() && output::confirm("Import it?")?)
}
