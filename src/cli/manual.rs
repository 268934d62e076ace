//! Shell completions and the manual page, both made from the commands' definitions.

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::arguments::Arguments;
use super::output;
use ctxfs_core::error::Result;

const ENDING: &str = r".SH EXIT STATUS
A command exits 1 when it fails, 2 when it is misspelt, and 141 when its reader has gone.
.B call
exits as the action does.
.B run
and
.B exec
exit as their command does, or 124 at a timeout.
.SH EXAMPLES
.nf
ctxfs init
ctxfs add handbook ~/handbook
ctxfs run
.fi
.SH FILES
.TP
.I ./ctxfs.toml
The config.
.TP
.I ~/.local/state/ctxfs/
A data folder for each config, with the store and the daemon's log.
.TP
.I /usr/share/doc/ctxfs/
The full manual.
";

pub fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    // clap would offer the hidden commands too.
    let all = Arguments::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
    let mut ctxfs = clap::Command::new("ctxfs").version(env!("CARGO_PKG_VERSION"));
    ctxfs = ctxfs.args(all.get_arguments()).subcommands(shown);
    clap_complete::generate(shell, &mut ctxfs, "ctxfs", &mut script);
    output::write(&script)
}

/// One page, with a section for each command.
pub fn man() -> Result<()> {
    let ctxfs = Arguments::command();
    let mut page = Vec::new();
    let top = Man::new(ctxfs.clone());
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    top.render_options_section(&mut page)?;
    page.extend(b".SH COMMANDS\n");
    describe_commands(&ctxfs, "ctxfs", &mut page)?;
    page.extend(ENDING.as_bytes());
    output::write(&page)
}

fn describe_commands(parent: &clap::Command, prefix: &str, page: &mut Vec<u8>) -> Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = format!("{prefix} {}", command.get_name());
        let own = Man::new(command.clone().disable_help_flag(true));
        let mut text = Vec::new();
        own.render_description_section(&mut text)?;
        own.render_options_section(&mut text)?;
        page.extend(format!(".SS \"{name}\"\n").as_bytes());
        let usage = command.clone().bin_name(&name).render_usage().to_string();
        for line in usage.trim_start_matches("Usage:").lines() {
            page.extend(format!(".B {}\n.br\n", line.trim().replace('-', r"\-")).as_bytes());
        }
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        page.extend(lines.filter(|line| !line.starts_with(b".SH")).flatten());
        describe_commands(command, &name, page)?;
    }
    Ok(())
}
