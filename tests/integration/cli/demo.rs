//! `scripts/demo`, with its own config and API.

use crate::support::demo::in_demo;

#[test]
fn the_example_api_and_documents_work() {
    let script = r#"
        [ "$PWD" = /context ]
        cd tools/petstore
        pet/get-pet-by-id --pet-id 1 | jq -r .name
        pet/add-pet --name Rex --status sold | jq .id
        pet/list-pets --status sold | jq -r '.[].name'
        pet/delete-pet 4 --confirm | jq -r .name
        store/get-inventory | jq -c .
        cd "$CONTEXT"
        grep -rl refund knowledge"#;
    in_demo("operator", script).prints(
        "Biscuit\n4\nRex\nRex\n{\"available\":2,\"pending\":1}\nknowledge/handbook/support/returns.md\n",
    );
}

#[test]
fn the_two_agents_have_different_views() {
    let script = "{ ls tools/petstore/pet; ls knowledge/handbook; } | xargs";
    in_demo("triage", script).prints("README.md get-pet-by-id list-pets support welcome.md\n");
    in_demo("clerk", script)
        .prints("README.md add-pet delete-pet get-pet-by-id list-pets support\n");
}

#[test]
fn the_commands_exit_code_is_passed_on() {
    in_demo("operator", "exit 42").exits(42).no_stdout();
}
