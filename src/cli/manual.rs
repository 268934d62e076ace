//! Shell completions and the manual page, both made from the commands' definitions.

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::arguments::Arguments;
use super::output;
use crate::error::Result;

const FILES: &str = r".SH FILES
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
    clap_complete::generate(shell, &mut Arguments::command(), "ctxfs", &mut script);
    output::write(&script)
}

/// One page, with a section for each command.
pub fn man() -> Result<()> {
    let (ctxfs, mut page) = (Arguments::command(), Vec::new());
    let top = Man::new(ctxfs.clone());
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    top.render_options_section(&mut page)?;
    page.extend(b".SH COMMANDS\n");
    describe_commands(&ctxfs, "ctxfs", &mut page)?;
    page.extend(FILES.as_bytes());
    output::write(&page)
}

fn describe_commands(parent: &clap::Command, prefix: &str, page: &mut Vec<u8>) -> Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = format!("{prefix} {}", command.get_name());
        let (own, mut text) = (Man::new(command.clone().disable_help_flag(true)), Vec::new());
        own.render_description_section(&mut text)?;
        own.render_options_section(&mut text)?;
        page.extend(format!(".SS \"{name}\"\n").as_bytes());
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        page.extend(lines.filter(|line| !line.starts_with(b".SH")).flatten());
        describe_commands(command, &name, page)?;
    }
    Ok(())
}
