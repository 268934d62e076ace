use super::*;

fn with_body(schema: Value, is_required: bool) -> Fixture {
    let body =
        json!({"required": is_required, "content": {"application/json": {"schema": schema}}});
    Fixture::new(json!({"/a": {"post": {"requestBody": body}}}))
}

async fn input(fixture: &Fixture) -> Value {
    fixture.action().await.interface().input.clone()
}

#[tokio::test]
async fn colliding_names_say_where_they_go() {
    let id = |place| json!({"name": "id", "in": place});
    let schema = json!({"required": ["id"], "properties": {"id": {}, "n": {}}});
    let fixture = Fixture::new(json!({"/a/{id}": {
        "parameters": [id("path"), id("query")],
        "put": {
            "parameters": [id("query"), id("header"), id("cookie")],
            "requestBody": {"required": true, "content": {"application/json": {"schema": schema}}},
        },
    }}));
    assert_eq!(input(&fixture).await["required"], json!(["path.id", "body.id"]));
    let args = json!({"path.id": "a/b é", "query.id": "&", "header.id": "h", "cookie.id": "c;",
        "body.id": null, "n": i64::MAX});
    assert_eq!(
        fixture.preview(args).await,
        "PUT http://api.test/v1/a/a%2Fb%20%C3%A9?id=%26\nid: h\ncontent-type: application/json\n\
         cookie: id=c%3B\n\n{\"id\":null,\"n\":9223372036854775807}\n"
    );
}

#[tokio::test]
async fn a_value_cannot_leave_its_place() {
    let parameters = [("topic", "header"), ("filter", "query"), ("owner", "query")]
        .map(|(name, place)| json!({"name": name, "in": place}));
    let fixture = Fixture::new(json!({"/a/{barn}": {"get": {"parameters": parameters}}}));
    for barn in ["..", ".", "", "../b", "b\\.."] {
        assert!(fixture.refusal(json!({"barn": barn})).await.starts_with("`barn`"), "{barn}");
    }
    assert!(fixture.preview(json!({"barn": "%2e%2e"})).await.contains("/a/%252e%252e\n"));
    assert!(fixture.refusal(json!({"barn": 1, "topic": "a\r\nb: c"})).await.starts_with("`topic`"));
    let posing = json!({"barn": 1, "filter": {"owner": "other"}});
    assert!(fixture.refusal(posing).await.starts_with("`filter`"));
}

#[tokio::test]
async fn a_body_that_is_no_object_is_one_argument() {
    let fixture = with_body(json!({"oneOf": [{"type": "object"}, {"type": "string"}]}), true);
    assert_eq!(input(&fixture).await["required"], json!(["body"]));
    assert!(fixture.preview(json!({"body": "true"})).await.ends_with("\n\n\"true\"\n"));
}

#[tokio::test]
async fn a_free_form_body_takes_any_argument() {
    let fixture = with_body(json!({"type": "object"}), true);
    assert_eq!(input(&fixture).await["additionalProperties"], true);
    assert!(fixture.preview(json!({"x": [1]})).await.ends_with("{\"x\":[1]}\n"));
    assert!(fixture.preview(json!({})).await.ends_with("\n\n{}\n"));
}

#[tokio::test]
async fn an_optional_body_is_sent_whole_or_not_at_all() {
    let fixture = with_body(json!({"required": ["a"], "properties": {"a": {}, "b": {}}}), false);
    let input = input(&fixture).await;
    assert_eq!(
        (&input["required"], &input["dependentRequired"]["b"]),
        (&json!(null), &json!(["a"]))
    );
    assert_eq!(fixture.preview(json!({})).await, "POST http://api.test/v1/a\n");
}

#[tokio::test]
async fn a_union_of_objects_offers_every_property() {
    let variant = |kind: &str| {
        let properties = json!({"kind": {"const": kind}, kind: {}});
        json!({"required": ["kind", kind], "properties": properties})
    };
    let fixture = with_body(json!({"oneOf": [variant("cat"), variant("dog")]}), true);
    let expected = json!({
        "type": "object",
        "properties": {
            "kind": {"anyOf": [{"const": "cat"}, {"const": "dog"}]},
            "cat": {},
            "dog": {},
        },
        "required": ["kind"],
        "anyOf": [{"required": ["cat"]}, {"required": ["dog"]}],
        "additionalProperties": false,
    });
    assert_eq!(input(&fixture).await, expected);
}

#[tokio::test]
async fn credentials_are_no_arguments_and_follow_security() {
    let parameters = json!([{"name": "key", "in": "query"}, {"name": "X-Org", "in": "header"}]);
    let security = json!([{"header": [], "cookie": []}, {"query": []}]);
    let paths = json!({"/a": {"get": {"parameters": parameters, "security": security}}});
    let mut fixture = Fixture::new(paths).with_auth("header", "h").with_auth("query", "q");
    fixture.settings.headers.push(("x-org".into(), "acme".into()));
    assert_eq!(input(&fixture).await["properties"], json!({}));
    assert_eq!(fixture.preview(json!({})).await, "GET http://api.test/v1/a?key=***\nx-org: ***\n");
}

#[tokio::test]
async fn the_narrowest_server_wins_and_base_url_beats_all() {
    let servers = |host: &str| json!([{"url": format!("http://{host}.test")}]);
    let item = json!({"servers": servers("item"), "get": {"servers": servers("own")}});
    let mut fixture = Fixture::new(json!({"/a/?fixed=1": item}));
    assert_eq!(fixture.preview(json!({})).await, "GET http://own.test/a/?fixed=1\n");
    fixture.settings.base_url = "http://base.test/x".parse().ok();
    assert_eq!(fixture.preview(json!({})).await, "GET http://base.test/x/a/?fixed=1\n");
}

#[tokio::test]
async fn a_long_list_is_placed_in_linear_time() {
    let parameters = json!([{"name": "q", "in": "query"}, {"name": "c", "in": "cookie"}]);
    let fixture = Fixture::new(json!({"/a": {"get": {"parameters": parameters}}}));
    let list = vec![1; 100_000];
    let pairs = |pair: &str, separator: &str| vec![pair; list.len()].join(separator);
    let query = pairs("q=1", "&");
    let cookie = pairs("c=1", "; ");
    let preview = fixture.preview(json!({"q": list, "c": list})).await;
    assert!(preview == format!("GET http://api.test/v1/a?{query}\ncookie: {cookie}\n"));
}
