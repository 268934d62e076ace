//! The ready configs in `mounts/`, with the real filesystem and Git servers.

use std::fs;
use std::path::Path;

use crate::support::errno::ENOENT;
use crate::support::{Project, REPOSITORY};

/// The tests' own installation stands in for `folder`, and has its interpreter beside it.
#[track_caller]
fn ready_config(name: &str, version: &str, folder: &str, installed: &str) -> Project {
    let config = fs::read_to_string(format!("{REPOSITORY}/mounts/{name}/ctxfs.toml")).unwrap();
    let installed = Path::new(REPOSITORY).join("target/test-tools").join(installed).canonicalize();
    let installed = installed.expect("scripts/test installs it").display().to_string();
    assert!(config.contains(version), "the config names another version than the tests use");
    let interpreter = match folder {
        "venv" => format!("{installed}/bin/python"),
        _ => Project::new("").sh("node -p process.execPath").ok().stdout.trim().to_owned(),
    };
    let interpreter = fs::canonicalize(interpreter).unwrap();
    let home = interpreter.ancestors().nth(2).filter(|home| !home.starts_with("/usr"));
    let read: Vec<_> = [Path::new(&installed)].into_iter().chain(home).collect();
    let config = config.replace(&format!("[{folder:?}]"), &format!("{read:?}"));
    Project::new(&config.replace(&format!("\"{folder}/"), &format!("\"{installed}/")))
}

#[test]
fn the_filesystem_server_reads_and_writes_within_its_folder() {
    let project =
        ready_config("filesystem", "server-filesystem@2026.8.31", "node_modules", "node_modules");
    let project = project.file("notes/a.txt", "alpha\n").env("FILES", "notes");
    let reader = project.mount_as("reader");
    let editor = project.mount_as("editor");
    let write = "tools/files/write_file --path $PROJECT/notes/b.txt --content 1234567890.123456";
    reader.sh(write).exits(127);
    editor.sh(write).exits(3);
    editor.sh(&format!("{write} --confirm")).ok();
    project.sh("cat notes/b.txt").prints("1234567890.123456");
    reader.sh("tools/files/read_text_file --path $PROJECT/notes/a.txt").prints("alpha\n");
    reader.sh("tools/files/list_directory --path $PROJECT/notes").stdout_has("b.txt");
    reader
        .sh("tools/files/read_text_file --path $PROJECT/ctxfs.toml")
        .exits(1)
        .stderr_has("denied");
}

#[test]
fn the_git_server_commits_and_shows_the_log() {
    let project = ready_config("git", "mcp-server-git==2026.10.19", "venv", "python");
    let project = project.file("repo/a.txt", "alpha\n").env("REPO", "repo");
    let identity = "git config user.name Test && git config user.email test@example.com";
    project.sh(&format!("cd repo && git init -q && {identity}")).ok();
    let reader = project.mount_as("reader");
    let committer = project.mount_as("committer");
    reader.sh("tools/git/git_status --repo_path $PROJECT/repo").stdout_has("a.txt");
    reader.sh("ls tools/git/git_commit").exits(2).stderr_has(ENOENT);
    committer.sh("tools/git/git_add --repo_path $PROJECT/repo --files a.txt").ok();
    committer.sh("tools/git/git_commit --repo_path $PROJECT/repo --message 'Add alpha'").ok();
    reader.sh("tools/git/git_log --repo_path $PROJECT/repo").stdout_has("Add alpha");
    project.sh("git -C repo log --format=%s").prints("Add alpha\n");
}
