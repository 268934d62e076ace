use super::*;

fn bench() -> Arc<Bench> {
    let input = json!({
        "type": "object",
        "properties": {
            "title": {"type": "string", "pattern": "(?<broken"},
            "perPage": {"type": "integer", "maximum": 100},
            "id": {"type": "integer"},
            "draft": {"type": "boolean"},
            "state": {"enum": ["open", "closed"]},
            "labels": {"type": "array", "items": {"type": "string"}},
            "either": {"oneOf": [{"type": "string"}, {"type": "integer"}, {"type": "null"}]},
            "expand": {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"enum": [""]}]},
            "owner": {"allOf": [{"$ref": "#/$defs/owner"}]},
            "meta": {"type": "object", "additionalProperties": {"type": "string"}},
            "path.petId": {"type": "integer"},
            "$filter": {"type": "string", "format": "email"},
            "confirm": {"type": "boolean"},
            "dryRun": {"type": "boolean"},
            "key_file": {"type": "string"},
        },
        "$defs": {"owner": {
            "properties": {"zipCode": {"type": "string"}, "boss": {"$ref": "#/$defs/owner"}},
        }},
    });
    Bench::new(Effect::Read, input)
}

async fn assert_sends(bench: &Arc<Bench>, words: &[&str], expected: Value) {
    let answer = bench.call(words).await;
    assert_eq!(answer.exit, 0, "{words:?}: {}", answer.stderr);
    assert_eq!(serde_json::from_slice::<Value>(&answer.stdout).unwrap(), expected, "{words:?}");
}

async fn assert_refuses(bench: &Arc<Bench>, words: &[&str], complaints: &[&str]) {
    bench.log.lock().clear();
    let answer = bench.call(words).await;
    assert_eq!((answer.exit, bench.kinds()), (2, vec![]), "{words:?}");
    let problems: Vec<_> = answer.stderr.lines().filter(|line| line.starts_with("  ")).collect();
    assert_eq!(problems.len(), complaints.len(), "{words:?}: {}", answer.stderr);
    for complaint in complaints {
        assert!(answer.stderr.contains(complaint), "{words:?}: {}", answer.stderr);
    }
}

#[tokio::test]
async fn the_schema_decides_each_type() {
    let bench = bench();
    for (line, expected) in [
        ("--title 007 --per-page=5", json!({"title": "007", "perPage": 5})),
        ("--title --help --perPage 5", json!({"title": "--help", "perPage": 5})),
        (
            "--title=a=@b --id -9007199254740993",
            json!({"title": "a=@b", "id": -9007199254740993_i64}),
        ),
        ("--id 18446744073709551615", json!({"id": u64::MAX})),
        ("--draft --state open", json!({"draft": true, "state": "open"})),
        ("--no-draft", json!({"draft": false})),
        ("--draft false", json!({"draft": false})),
        ("--draft=false", json!({"draft": false})),
        ("--labels 1", json!({"labels": ["1"]})),
        ("--labels [1]", json!({"labels": ["[1]"]})),
        ("--labels a,b --labels c", json!({"labels": ["a,b", "c"]})),
        (r#"--labels ["a","b"]"#, json!({"labels": ["a", "b"]})),
        ("--either 7", json!({"either": 7})),
        ("--either 007", json!({"either": "007"})),
        ("--either null", json!({"either": "null"})),
        ("--either 99999999999999999999", json!({"either": "99999999999999999999"})),
        ("--expand a", json!({"expand": ["a"]})),
        ("--expand=", json!({"expand": ""})),
        ("--owner.boss.zip-code 1", json!({"owner": {"boss": {"zipCode": "1"}}})),
        (r#"--meta.a.b 1 --meta {"c":"2"}"#, json!({"meta": {"c": "2", "a.b": "1"}})),
        ("--path.pet-id 3 --$filter x", json!({"path.petId": 3, "$filter": "x"})),
        ("--arg.confirm --ctx.confirm --dryRun", json!({"confirm": true, "dryRun": true})),
        ("--key-file note --title-file note", json!({"key_file": "note", "title": "007\n"})),
        (r#"--id 2 --json {"id":1,"either":null}"#, json!({"id": 2, "either": null})),
        (
            r#"--json {"title":"\\\"99999999999999999999"}"#,
            json!({"title": "\\\"99999999999999999999"}),
        ),
        ("--json -", json!({"title": "in"})),
    ] {
        assert_sends(&bench, &line.split(' ').collect::<Vec<_>>(), expected).await;
    }
}

#[tokio::test]
async fn every_problem_is_reported_and_nothing_is_sent() {
    let bench = bench();
    let cases: &[(&str, &[&str])] = &[
        (
            "--titel x --per-page 101 --state shut --id one",
            &["did you mean --title?", "--per-page: 101", r#""open", "closed""#, "--id: \"one\""],
        ),
        ("--confirm", &["--arg.confirm for this action's argument, or --ctx.confirm"]),
        ("--zip-code 1", &["did you mean --owner.zip-code?"]),
        ("--owner.zip 1", &["did you mean --owner.zipCode?"]),
        (r#"--json {"titl":1,"labels":["a",2]}"#, &["did you mean `title`?", "--labels[1]"]),
        (r#"--json {"id":18446744073709551616}"#, &["does not fit in 64 bits"]),
        ("--id 18446744073709551616", &["does not fit in 64 bits"]),
        ("--json [] --owner {", &["needs an object", "--owner: not valid JSON"]),
        ("--id 1 --id 2 stray -h", &["takes one value", "needs a flag", "is not a flag"]),
        ("--title-file binary --id-file absent", &["not UTF-8", "`absent`: missing"]),
        ("--json - --title-file -", &["only one flag can read stdin"]),
        ("--call-timeout soon --title", &["needs a duration", "--title needs a value"]),
    ];
    for (line, complaints) in cases {
        assert_refuses(&bench, &line.split(' ').collect::<Vec<_>>(), complaints).await;
    }
}

#[tokio::test]
async fn required_arguments_may_be_positional_or_defaulted() {
    let properties = json!({
        "query": {"type": "string"},
        "version": {"type": "integer", "default": 2},
        "limit": {"type": "integer", "default": 10},
    });
    let input = json!({"properties": properties, "required": ["query", "version"]});
    let bench = Bench::new(Effect::Read, input);
    assert_sends(&bench, &["a b"], json!({"query": "a b", "version": 2})).await;
    assert_sends(&bench, &["--", "--help"], json!({"query": "--help", "version": 2})).await;
    assert_refuses(&bench, &[], &["--query is required"]).await;
    assert_refuses(&bench, &["--query-file", "absent"], &["missing"]).await;
}

#[tokio::test]
async fn the_word_null_points_to_json() {
    let limit = json!({"anyOf": [{"type": "integer"}, {"type": "null"}]});
    let bench = Bench::new(Effect::Read, json!({"properties": {"limit": limit}}));
    assert_refuses(&bench, &["--limit", "null"], &["only be given in --json"]).await;
}

#[tokio::test]
async fn unknown_arguments_need_an_invitation() {
    let lists_none = Bench::new(Effect::Read, json!({"type": "object", "properties": {}}));
    assert_sends(&lists_none, &["--a.b", "1", "--c", "x"], json!({"a": {"b": 1}, "c": "x"})).await;
    let input = json!({"properties": {"a": {}}, "additionalProperties": {"type": "string"}});
    assert_sends(&Bench::new(Effect::Read, input), &["--b", "1"], json!({"b": "1"})).await;
    let closed = Bench::new(Effect::Read, json!({"additionalProperties": false}));
    assert_refuses(&closed, &["--b", "1"], &["unknown flag `--b`"]).await;
}
