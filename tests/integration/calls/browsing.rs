//! Looking around is safe and cheap.

use crate::support::errno::EACCES;
use crate::support::{mcp, petstore};

#[test]
fn walking_the_whole_mount_is_clean_and_sends_nothing() {
    let api = petstore::api();
    let project = petstore::project(&api, &mcp::everything());
    for view in [project.mount(), project.mount_as("triage")] {
        view.sh("grep -r refund .").ok().no_stderr().stdout_has("returns.md");
        view.sh("rg --hidden --no-ignore refund .").ok().no_stderr().stdout_has("returns.md");
        view.sh("find .").ok().no_stderr().stdout_has("./tools/petstore/pet/get-pet-by-id\n");
        view.sh("ls -lRa").ok().no_stderr().stdout_has("get-pet-by-id");
        view.sh("find . -type f -exec cat {} +").ok().no_stderr();
    }
    api.assert_received(&[]);
    assert_eq!(mcp::received(&project, "everything", "tools/call"), 0);
    assert_eq!(mcp::received(&project, "everything", "prompts/get"), 0);
}

#[test]
fn readmes_lead_from_the_root_to_an_action() {
    let project = petstore::project(&petstore::api(), "");
    let context = project.mount();
    assert!(context.sh("cat README.md").ok().stdout_has("tools").stdout.len() < 2000);
    context.sh("cat tools/README.md").ok().stdout_has("petstore");
    context.sh("cat tools/petstore/README.md").ok().stdout_has("Find, add and remove pets");
    context.sh("cat tools/petstore/pet/README.md").ok().stdout_has("get-pet-by-id");
}

#[test]
fn unlisted_folders_open_by_name() {
    let project = petstore::project(&petstore::api(), "");
    let context = project.mount();
    context.sh("find .").ok().never_mentions(".schema").never_mentions(".ctxfs");
    context.sh("ls tools/petstore/.schema/pet").ok().stdout_has("get-pet-by-id.json");
    context.sh("test -x .ctxfs/runner").ok();
}

#[test]
fn generated_files_report_their_true_size() {
    let project = petstore::project(&petstore::api(), "");
    let script = r#"
        for file in README.md $(find tools knowledge -type f); do
            [ "$(stat -c %s "$file")" = "$(cat "$file" | wc -c)" ] || echo "$file"
        done"#;
    project.mount().sh(script).prints("").no_stderr();
}

#[test]
fn tools_and_knowledge_are_read_only() {
    let project = petstore::project(&petstore::api(), "");
    let context = project.mount();
    for line in [
        "echo x > knowledge/handbook/returns.md",
        "rm -f knowledge/handbook/returns.md",
        "touch tools/new",
        "mkdir new",
    ] {
        context.sh(line).exits(1).stderr_has(EACCES);
    }
    project.sh("cat handbook/returns.md").prints("A refund takes five days.\n");
}
