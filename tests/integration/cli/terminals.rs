//! What every command owes a terminal and a pipe.

use std::time::Duration;

use crate::support::http::{Reply, Server};
use crate::support::petstore::{self, DESCRIPTION, GET_PET};
use crate::support::{Output, Project};

fn on_a_terminal(project: &Project, line: &str) -> Output {
    project.sh(&format!("TERM=xterm script -qec 'stty cols 80 rows 24; {line}' /dev/null"))
}

fn has_colour(text: &str) -> bool {
    let is_parameter = |c: char| c.is_ascii_digit() || c == ';';
    text.split("\u{1b}[").skip(1).any(|code| code.trim_start_matches(is_parameter).starts_with('m'))
}

/// Every command that `--help` lists.
fn commands(project: &Project) -> Vec<String> {
    let listed = project.sh(r"ctxfs --help | sed -n '/^Commands:/,/^$/ s/^  \([a-z]*\) .*/\1/p'");
    let commands: Vec<_> = listed.ok().stdout.lines().map(String::from).collect();
    assert!(commands.len() > 20, "{listed}");
    commands
}

#[test]
fn slow_work_shows_progress_on_a_terminal_only() {
    let host = Server::new(|_| Reply::new(200, DESCRIPTION).after(Duration::from_millis(700)));
    let project = Project::new("").env("NO_COLOR", "1");
    let add = format!("add p {} --kind openapi", host.url());
    for line in [&add, "check", "mount context"] {
        let shown = on_a_terminal(&project, &format!("ctxfs {line}"));
        let (spinner, result) = shown.ok().stdout.rsplit_once("\u{1b}[2K").expect(line);
        assert!(spinner.contains("Loading") && !result.contains("Loading"), "{shown}");
        assert!(!result.is_empty() && !has_colour(&shown.stdout), "{shown}");
    }
    for line in [&add.replace(" p ", " q "), "check", "reload"] {
        project.ctxfs(line).ok().never_mentions("Loading").never_mentions("\u{1b}");
    }
}

#[test]
fn no_color_is_respected() {
    let project = petstore::project(&petstore::api(), "");
    assert!(has_colour(&on_a_terminal(&project, "env -u NO_COLOR ctxfs --help").ok().stdout));
    let helps = commands(&project).into_iter().map(|command| format!("ctxfs {command} --help"));
    let others = ["--help", "misspelt", "check", "doctor", "ls", "status", "history", "cat none"];
    let lines = Vec::from_iter(helps.chain(others.map(|words| format!("ctxfs {words}"))));
    let shown = on_a_terminal(&project, &format!("export NO_COLOR=1; {}", lines.join("; ")));
    assert!(!has_colour(&shown.stdout_has("Usage").stdout_has("5 actions").stdout), "{shown}");
}

#[test]
fn a_closed_pipe_ends_every_command_quietly() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let call = format!("call {GET_PET} --pet-id 1");
    project.ctxfs(&call).ok();
    // Descriptor 3 is a pipe whose reader has gone.
    project.sh("mkfifo pipe").ok();
    let closed = |words: &str| project.sh(&format!("exec 4<>pipe 3>pipe 4<&-; ctxfs {words}"));
    for words in [
        "check",
        "status",
        "status --format json",
        "ls tools",
        "cat README.md",
        &call,
        "history",
        "history -f",
        "history export",
        "history head",
        "history verify",
        "approvals --format json",
        "exec --agent operator 'echo a'",
        "run --agent operator -- yes",
        "backup copy.db",
        "add more handbook",
        "--config new.toml init",
        "completions bash",
        "man",
        "schema",
    ] {
        closed(&format!("{words} >&3")).exits(141).no_stderr();
    }
    for command in commands(&project) {
        closed(&format!("help {command} >&3")).ok().no_stderr();
    }
    closed("--help >&3").ok().no_stderr();
    closed("cat none 2>&3").exits(1);
    closed("misspelt 2>&3").exits(2);
    project.sh("ctxfs history -f | head -1").exits(141).no_stderr();
}

#[test]
fn the_manuals_need_no_home_and_no_config() {
    // Every other command fails at a data folder that lies below a file.
    let project = Project::new("").env("CTXFS_DATA", "/dev/null/data");
    project.ctxfs("status").exits(1);
    for words in ["completions zsh", "man", "schema"] {
        let line = format!("env -u HOME ctxfs --config /none/ctxfs.toml {words} | grep -c .");
        project.sh(&line).ok().no_stderr();
    }
}

#[test]
fn the_manuals_show_how_to_call_each_command_and_no_hidden_one() {
    let project = Project::new("");
    project.ctxfs("man").ok().stdout_has(r"ctxfs add [OPTIONS] <NAME> \-\- <CMD>...");
    project.ctxfs("completions bash").ok().stdout_has("--config").never_mentions("daemon");
}
