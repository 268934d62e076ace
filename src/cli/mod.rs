//! The command line: parse a command, ask the daemon, print.

mod add;
mod approvals;
mod arguments;
mod backup;
mod browse;
mod check;
mod doctor;
mod exec;
mod flags;
mod history;
mod index;
mod init;
mod login;
mod manual;
mod migrate;
mod mount;
mod output;
mod policy;
mod progress;
mod purge;
mod reload;
mod review;
mod run;
mod runs;
mod schema;
mod serve;
mod show;
mod spelling;
mod status;
mod sync;
mod tasks;
mod terminal;
mod token;
mod trace;
mod trust;
mod undo;

use std::process::ExitCode;

use clap::Parser;

use self::arguments::{Arguments, Command};
use ctxfs_config::Telemetry;
use ctxfs_core::error::Result;
use ctxfs_daemon as daemon;
use ctxfs_protocol::Project;
use ctxfs_sandbox::confinement;

/// What a shell reports for a program that wrote to a closed pipe.
const BROKEN_PIPE: u8 = 141;

pub fn main() -> ExitCode {
    let stage = || confinement::stage(&std::env::args_os().nth(1)?);
    if let Some(code) = daemon::subprocess().or_else(stage) {
        return code;
    }
    match run(Arguments::parse()) {
        Ok(code) => code,
        Err(error) if error.errno == libc::EPIPE => ExitCode::from(BROKEN_PIPE),
        Err(error) => {
            output::complain(error);
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { config, data, command }: Arguments) -> Result<ExitCode> {
    // Some commands need no config and no home folder, as when a package is built.
    let project = Project::locate(&config, data.as_deref());
    if let Ok(project) = &project
        && let Command::Check { .. }
        | Command::Mount(_)
        | Command::Run(_)
        | Command::Mcp(_)
        | Command::Serve(_) = command
    {
        reload::warn_of_changes(project)?;
        if let Err(why) = Telemetry::from_env() {
            output::complain(format_args!("no traces are exported: {why}"));
        }
    }
    match command {
        Command::Check { agent } => return check::check(&project?, agent.as_deref()),
        Command::Call { agent, words } => return browse::call(&project?, agent.name, &words),
        Command::Run(options) => return run::run(&project?, options),
        Command::Undo(options) => return undo::undo(&project?, options),
        Command::Review(command) => return review::review(&project?, command),
        Command::Approval(command) => return approvals::run(&project?, command),
        Command::Exec(options) => return exec::exec(&project?, options),
        Command::Mcp(confinement) => return serve::mcp(&project?, confinement),
        Command::Index { fetch_only } => return index::index(&project?, fetch_only),
        Command::Sync { sources } => return sync::sync(&project?, sources),
        Command::Doctor => return doctor::doctor(&project?),
        Command::Add(source) => add::add(&project?, &source),
        Command::Init { yes } => init::init(&project?, yes),
        Command::Mount(options) => mount::mount(&project?, options),
        Command::Unmount { dir } => mount::unmount(&project?, &dir),
        Command::Login { source, device } => login::login(&project?, &source, device),
        Command::Serve(arguments) => serve::serve(&project?, arguments),
        Command::Token(command) => token::token(&project?, command),
        Command::Runs(arguments) => runs::list(&project?, arguments),
        Command::Show(arguments) => show::show(&project?, arguments),
        Command::Trace(arguments) => trace::trace(&project?, arguments),
        Command::Trust(arguments) => trust::trust(&project?, arguments),
        Command::Policy(command) => policy::policy(&project?, command),
        Command::Kill { run } => runs::kill(&project?, run),
        Command::Backup { file, restore: false } => backup::back_up(&project?, &file),
        Command::Backup { file, restore: true } => backup::restore(&project?, &file),
        Command::Migrate { to } => migrate::migrate(&project?, &to),
        Command::History(arguments) => history::history(&project?, arguments),
        Command::Purge { agent, path } => purge::purge(&project?, agent, path),
        Command::Reload { accept } => reload::reload(&project?, accept),
        Command::Stop => mount::stop(&project?),
        Command::Status { format } => status::status(&project?, format),
        Command::Ls { agent, path } => browse::list(&project?, agent.name, path),
        Command::Cat { agent, paths } => browse::cat(&project?, &agent.name, paths),
        Command::Daemon => daemon::run(&project?),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man => manual::man(),
        Command::Schema => schema::print(),
    }?;
    Ok(ExitCode::SUCCESS)
}
