use super::*;
use ctxfs_core::action::Effect;
use ctxfs_core::policy::Pattern;

fn listing(catalog: &Catalog) -> Vec<String> {
    let line = |action: &Arc<Action>| format!("{} {}", action.path_in_source(), action.effect);
    catalog.actions.iter().map(line).collect()
}

#[tokio::test]
async fn a_bad_description_is_named_with_the_reason() {
    for (text, reason) in [
        ("{\"openapi\": ", "not valid JSON"),
        ("a: [", "not valid YAML"),
        ("<html>", "web page"),
        ("openapi: 4.0.0", "not supported"),
        ("", "no `openapi` key"),
    ] {
        let error = Fixture::from_text(text).catalog().await.err().unwrap().to_string();
        assert!(error.contains("api.json: ") && error.contains(reason), "{error}");
    }
    let fixture = Fixture::from_text("");
    std::fs::remove_file(fixture.folder.path().join("api.json")).unwrap();
    let error = fixture.catalog().await.err().unwrap().to_string();
    assert!(error.contains("api.json: No such file"), "{error}");
}

#[tokio::test]
async fn a_description_may_be_utf16_or_have_a_byte_order_mark() {
    let text = "\u{feff}openapi: 3.0.3\r\npaths: {/é: {get: {}}}\r\n";
    let fixture = Fixture::from_text("");
    for bytes in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        std::fs::write(fixture.folder.path().join("api.json"), bytes).unwrap();
        assert_eq!(listing(&fixture.catalog().await.unwrap()), ["é/get-é read"]);
    }
}

#[tokio::test]
async fn an_unknown_scheme_lists_the_known_ones() {
    let error = Fixture::new(json!({})).with_auth("token", "x").catalog().await.err().unwrap();
    assert!(error.to_string().contains("`auth.token`") && error.to_string().contains("\"bearer\""));
}

#[tokio::test]
async fn a_broken_operation_is_reported_and_the_rest_work() {
    let paths = json!({"/a": {"get": {}, "put": {"parameters": [{"$ref": "#/gone"}]}}, "/b": 7});
    let catalog = Fixture::new(paths).catalog().await.unwrap();
    assert_eq!(listing(&catalog), ["a/get-a read"]);
    assert_eq!(catalog.problems[0].message, "PUT /a is left out: `$ref` \"#/gone\" leads nowhere");
}

#[tokio::test]
async fn the_config_selects_actions_and_overrides_effects() {
    let op = json!({"operationId": "op"});
    let mut fixture = Fixture::new(json!({
        "/a": {"get": op, "put": op, "post": {}, "delete": {}},
        "/b": {"get": {}},
    }));
    let pattern = |text| Pattern::new(text).unwrap();
    fixture.tool.include = vec![pattern("a"), pattern("typo")];
    fixture.tool.exclude = vec![pattern("a/op")];
    fixture.tool.effects =
        vec![(pattern("a/*"), Effect::Write), (pattern("a/post-*"), Effect::Read)];
    let catalog = fixture.catalog().await.unwrap();
    assert_eq!(listing(&catalog), ["a/post-a read", "a/delete-a write"]);
    assert_eq!(catalog.problems.len(), 1);
    assert!(catalog.problems[0].message.starts_with("`typo` in `include` matches no action"));
}

#[tokio::test]
async fn a_mostly_destructive_source_gets_a_hint() {
    let paths = json!({"/a": {"get": {}, "delete": {}}, "/reset": {"post": {}}});
    let catalog = Fixture::new(paths).catalog().await.unwrap();
    assert!(catalog.problems[0].message.starts_with("2 of 3 actions are destructive"));
}

#[tokio::test]
async fn without_a_server_the_advice_is_base_url() {
    let fixture = Fixture::from_text("openapi: 3.0.3\npaths: {/a: {get: {}}}");
    assert!(fixture.catalog().await.unwrap().problems[0].message.contains("`base_url`"));
    assert!(fixture.prepare(json!({})).await.err().unwrap().message.contains("`base_url`"));
}
