//! The ready configs in `mounts/`, with the real filesystem and Git servers.

use std::fs;
use std::path::Path;

use crate::support::{Project, REPOSITORY};

/// The installed program stands in for the words that would download it.
#[track_caller]
fn ready_config(name: &str, download: &str, installed: &str) -> Project {
    let config = fs::read_to_string(format!("{REPOSITORY}/mounts/{name}/ctxfs.toml")).unwrap();
    let program = format!("{REPOSITORY}/target/test-tools/{installed}");
    assert!(Path::new(&program).exists(), "{program} is missing; scripts/test installs it");
    assert!(config.contains(download), "the config names another version than the tests use");
    Project::new(&config.replace(download, &format!("'{program}'")))
}

#[test]
fn the_filesystem_server_reads_and_writes_within_its_folder() {
    let download = r#""npx", "--yes", "@modelcontextprotocol/server-filesystem@2026.8.31""#;
    let project = ready_config("filesystem", download, "node_modules/.bin/mcp-server-filesystem");
    let project = project.file("notes/a.txt", "alpha\n").env("FILES", "notes");
    let (reader, editor) = (project.mount_as("reader"), project.mount_as("editor"));
    let write = "tools/files/write_file --path $PROJECT/notes/b.txt --content 1234567890.123456";
    reader.sh(write).fails();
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
    let download = r#""uvx", "mcp-server-git==2026.10.19""#;
    let project = ready_config("git", download, "python/bin/mcp-server-git");
    let project = project.file("repo/a.txt", "alpha\n").env("REPO", "repo");
    let identity = "git config user.name Test && git config user.email test@example.com";
    project.sh(&format!("cd repo && git init -q && {identity}")).ok();
    let (reader, committer) = (project.mount_as("reader"), project.mount_as("committer"));
    reader.sh("tools/git/git_status --repo_path $PROJECT/repo").stdout_has("a.txt");
    reader.sh("ls tools/git/git_commit").fails();
    committer.sh("tools/git/git_add --repo_path $PROJECT/repo --files a.txt").ok();
    committer.sh("tools/git/git_commit --repo_path $PROJECT/repo --message 'Add alpha'").ok();
    reader.sh("tools/git/git_log --repo_path $PROJECT/repo").stdout_has("Add alpha");
    project.sh("git -C repo log --format=%s").prints("Add alpha\n");
}
