//! A first session, from mounting to a second agent's view.

use serde_json::json;

use crate::support::{mcp, petstore};

#[test]
fn a_first_session() {
    let api = petstore::api();
    let project = petstore::project(&api, &mcp::everything());
    let context = project.mount();

    context.sh("ls").prints("README.md\nhistory\nknowledge\nmemory\npad\nstate\ntools\n");
    context
        .sh("cat tools/petstore/pet/get-pet-by-id")
        .ok()
        .stdout_has("Find a pet by its id")
        .stdout_has("--pet-id");
    context.sh("tools/petstore/pet/get-pet-by-id --pet-id 1 | jq .name").prints("\"Biscuit\"\n");
    context.sh("tools/everything/echo --message hi").prints("Echo: hi\n");
    context
        .sh("grep -r refund knowledge")
        .prints("knowledge/handbook/returns.md:A refund takes five days.\n");
    context.sh("echo 'prefers tea' > memory/facts/user.md").ok();

    let records = context.sh(r#"jq -s 'map(select(.kind | IN("call", "result", "write")) | .kind)' history/operator/*.jsonl"#);
    assert_eq!(records.json(), json!(["call", "result", "call", "result", "write"]));

    project.ctxfs("stop").ok();
    project.mount().sh("cat memory/facts/user.md").prints("prefers tea\n");

    let triage = project.mount_as("triage");
    triage.sh("ls tools").prints("README.md\nctx\npetstore\n");
    triage.sh("tools/petstore/pet/get-pet-by-id 1 | jq .id").prints("1\n");
    triage.sh("ls memory/facts").prints("");
}
