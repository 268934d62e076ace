//! What an agent or a server sends can neither end the daemon nor mislead a person who approves.

use std::fs;

use serde_json::{Value, json};

use crate::support::capped::{assert_unharmed, mount_capped};
use crate::support::http::{Reply, Server};
use crate::support::mcp::{self, result};
use crate::support::{Project, eventually, petstore};

/// C0, C1, bidi controls and line separators, and then a row like those of `ctxfs approvals`.
const ESCAPES: &str = "a\x1b[2J\x07\x08\x7f\r\u{85}\u{9b}2J\u{61c}\u{200e}\u{200f}\u{2028}\u{202e}\
    \u{2066}\u{e0041}\n9: bot, from tools/safe, until never";

/// `tools/s/NAME` for each of `schemas`. A call prints `called`.
fn with_tools(schemas: Value) -> (Server, Project) {
    let tool =
        |(name, schema)| json!({"name": name, "inputSchema": schema, "outputSchema": schema});
    let tools: Vec<_> = schemas.as_object().unwrap().iter().map(tool).collect();
    let server = mcp::http_server(move |message| match message["method"].as_str() {
        Some("tools/list") => result(message, json!({"tools": tools})),
        _ => result(message, json!({"content": [{"type": "text", "text": "called"}]})),
    });
    let project = Project::new(&format!("tools.s.mcp = '{}'", server.url()));
    (server, project)
}

/// Its argument `x` has the first of `count` schemas. `link` makes each from a `$ref` to the next.
fn linked(count: usize, link: impl Fn(Value) -> Value, last: Value) -> Value {
    let mut definitions: Value = (0..count).map(|n| (n.to_string(), link(to(n + 1)))).collect();
    definitions[count.to_string()] = last;
    json!({"properties": {"x": to(0)}, "required": ["x"], "$defs": definitions})
}

fn to(definition: usize) -> Value {
    json!({"$ref": format!("#/$defs/{definition}")})
}

fn nested(levels: usize, innermost: Value, wrap: impl Fn(Value) -> Value) -> Value {
    (0..levels).fold(innermost, |inner, _| wrap(inner))
}

#[test]
fn references_that_chain_or_branch_without_measure_refuse_their_tool_alone() {
    let text = || json!({"type": "string"});
    let (_server, project) = with_tools(json!({
        "chain": linked(5000, |next| json!({"allOf": [next], "minLength": 1}), text()),
        "fork": linked(40, |next| json!({"anyOf": [next, next]}), text()),
        "ring": linked(3, |next| json!({"allOf": [next]}), json!({"type": "string", "allOf": [to(0)]})),
        "inward": linked(5000, |next| json!({"properties": {"x": next}}), text()),
    }));
    let view = mount_capped(&project);
    view.sh("cat tools/s/* tools/s/.schema/* > /dev/null").ok();
    for tool in ["chain", "fork"] {
        view.sh(&format!("tools/s/{tool} a")).exits(2).stderr_has("chain more than 128 schemas");
    }
    view.sh("tools/s/ring a; tools/s/inward --x.x.x.x a").prints("called\ncalled\n");
    view.sh(r#"tools/s/ring --json '{"x": 1}'"#).exits(2).stderr_has("is not of type");
    assert_unharmed(&project, &view);
}

#[test]
fn the_deepest_arguments_are_checked_against_the_longest_chains() {
    let inside = json!({"type": "array", "items": to(0)});
    let (_server, project) = with_tools(json!({
        "long": linked(60, |next| json!({"anyOf": [next, {"type": "null"}]}), inside.clone()),
        "wide": linked(0, |next| next, json!({"anyOf": [inside, inside, {"type": "null"}]})),
    }));
    let view = mount_capped(&project);
    for (tool, why) in [
        ("long", r#"--x[0][0]: "wrong" is not of type "array""#),
        ("wide", "no allowed form fits --x"),
    ] {
        let call = |levels, innermost| {
            let arguments = json!({"x": nested(levels, innermost, |inner| json!([inner]))});
            view.sh(&format!("tools/s/{tool} --json '{arguments}'"))
        };
        call(120, Value::Null).prints("called\n");
        call(120, json!("wrong")).exits(2).stderr_has("too deeply nested to say where");
        call(2, json!("wrong")).exits(2).stderr_has(why);
    }
    assert_unharmed(&project, &view);
}

#[test]
fn odd_schemas_have_a_help_and_their_calls_an_end() {
    let needs: Value = (0..5000).map(|n| (n.to_string(), json!([(n + 1).to_string()]))).collect();
    let odd = [
        json!({"type": "array", "minItems": u64::MAX, "uniqueItems": true}),
        json!({"type": "string", "minLength": u64::MAX, "maxLength": 0}),
        json!({"type": "string", "pattern": "((a{9999}){9999}){9999}"}),
        json!({"type": "string", "pattern": "(".repeat(50_000)}),
        json!({"type": "number", "multipleOf": 5e-324, "minimum": f64::MAX, "maximum": f64::MIN}),
        json!({"type": "integer", "multipleOf": 0, "exclusiveMinimum": u64::MAX}),
        json!({"type": "object", "required": ["0"], "dependentRequired": needs}),
        json!({"type": [[]], "properties": 1, "required": {}, "enum": "é", "items": [0], "$ref": 1}),
        json!({"$dynamicAnchor": "x", "$dynamicRef": "#x", "$ref": "#", "$id": "%"}),
        json!({"description": format!("&#x110000;<é`{ESCAPES}"), "enum": [ESCAPES]}),
        nested(115, json!({}), |inner| json!({"not": inner, "unevaluatedProperties": false})),
        nested(115, json!({}), |inner| json!({"type": "array", "minItems": 2, "items": inner})),
    ];
    let tool = |(n, x)| (format!("t{n}"), json!({"properties": {"x": x}, "required": ["x"]}));
    let (_server, project) = with_tools(odd.iter().enumerate().map(tool).collect());
    let view = mount_capped(&project);
    for n in 0..odd.len() {
        view.sh(&format!("cat tools/s/t{n}; tools/s/t{n} --schema > /dev/null")).ok();
        for x in ["1e308", "-9223372036854775808", r#""é""#, "[[1]]", r#"{"0":{}}"#] {
            let call = view.sh(&format!(r#"tools/s/t{n} --json '{{"x": {x}}}'"#));
            assert!([0, 2].contains(&call.code), "{call}");
        }
    }
    assert_unharmed(&project, &view);
}

#[test]
fn odd_mcp_answers_fail_their_call_alone() {
    let deep = format!("{}{}", "[".repeat(99_999), "]".repeat(99_999));
    let answers = [
        format!(r#""result": {{"structuredContent": {deep}}}"#).into_bytes(),
        b"\"result\": {\"content\": [{\"type\": \"text\", \"text\": \"\xff\xc3\"}]}".to_vec(),
        br#""result": {"content": [{"type": "text", "text": "\ud800"}]}"#.to_vec(),
        br#""result": {"content": 1e999}"#.to_vec(),
        br#""result": {"content": "text"}"#.to_vec(),
        br#""result": {"resultType": "task", "taskId": {}, "pollIntervalMs": -1}"#.to_vec(),
        br#""result": {"resultType": "input_required", "inputRequests": {"a": 1}}"#.to_vec(),
        br#""error": {"code": 99999999999999999999, "message": null}"#.to_vec(),
    ];
    let count = answers.len();
    let server = mcp::http_server(move |message| {
        let Some(n) = message["params"]["arguments"]["n"].as_u64() else {
            return result(message, json!({"tools": [{"name": "get", "inputSchema": {}}]}));
        };
        let start = format!(r#"{{"jsonrpc": "2.0", "id": {}, "#, message["id"]);
        Reply::new(200, [start.as_bytes(), &answers[n as usize], b"}"].concat())
            .header("Mcp-Session-Id", "é")
    });
    let project = Project::new(&format!("tools.s.mcp = '{}'", server.url()));
    let view = mount_capped(&project);
    for n in 0..count {
        let call = view.sh(&format!("tools/s/get --n {n} --call-timeout 5"));
        match n {
            2 => _ = call.prints("\u{fffd}\n"),
            4..=6 => _ = call.exits(1),
            _ => _ = call.exits(4).stderr_has("gave an unusable answer"),
        }
        call.never_mentions("a bug in ctxfs");
    }
    assert_unharmed(&project, &view);
}

#[test]
fn an_answer_that_is_not_json_fails_its_call_at_once_with_the_cause() {
    const SERVER: &str = r#"while read -r line; do
        id=$(jq -c .id <<< "$line")
        case $(jq -r .method <<< "$line") in
          initialize) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}';;
          tools/list) result='{"tools":[{"name":"get","inputSchema":{}}]}';;
          tools/call) jq -r .params.arguments.line <<< "$line" | sed "s/ID/$id/"; continue;;
          notifications/*) continue;;
          *) echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"error\":{\"code\":-32601,\"message\":\"no\"}}"; continue;;
        esac
        echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
    done"#;
    let streaming = mcp::http_server(|message| {
        let Some(line) = message["params"]["arguments"]["line"].as_str() else {
            return result(message, json!({"tools": [{"name": "get", "inputSchema": {}}]}));
        };
        Reply::new(200, format!("data: {}\n\n", line.replace("ID", &message["id"].to_string())))
            .header("Content-Type", "text/event-stream")
    });
    let config = format!("tools.a.mcp = ['bash', 's.sh']\ntools.b.mcp = '{}'", streaming.url());
    let project = Project::new(&config).file("s.sh", SERVER);
    let view = project.mount();
    let deep = format!(r#""result":{}{},"id":ID"#, "[".repeat(200), "]".repeat(200));
    for source in ["a", "b"] {
        let call = |fields: &str| {
            view.sh(&format!(r#"tools/{source}/get --line '{{"jsonrpc":"2.0",{fields}}}'"#))
        };
        for (fields, cause) in [
            (r#""id":ID,"result":{"mean":NaN}"#, "expected value"),
            (r#""id":ID,"error":{"code":1e30,"message":""}"#, "expected i32"),
            (&deep, "recursion limit"),
        ] {
            call(fields).exits(4).stderr_has("gave an unusable answer").stderr_has(cause);
        }
        call(r#""result":{"text":"cut \ud83d"},"id":ID"#).exits(1).stderr_has("cut \u{fffd}");
        call(r#""id":ID,"result":{"content":[{"type":"text","text":"fine"}]}"#).prints("fine\n");
    }
}

#[test]
fn odd_headers_and_frames_fail_their_call_alone() {
    let headers = [
        (503, "Retry-After", "1e19"),
        (503, "Retry-After", "Fri, 31 Dec 9999 23:59:59 -2359"),
        (302, "Location", "http://[é"),
        (200, "Content-Encoding", "gzip"),
        (200, "Content-Length", "18446744073709551615"),
        (401, "WWW-Authenticate", r#"Bearer é=,="\"#),
    ];
    let api = Server::new(move |request| {
        let (status, name, value) =
            headers[request.line()["GET /pets/".len()..].parse::<usize>().unwrap() - 1];
        Reply::new(status, b"\xff").header(name, value)
    });
    let project = petstore::project(&api, "");
    let view = mount_capped(&project);
    for (n, (status, ..)) in (1..).zip(headers) {
        let call = view.sh(&format!("{} {n} --call-timeout 9e9", petstore::GET_PET));
        match status {
            200 => call.exits(4),
            _ => call.exits(1).stderr_has(&format!("HTTP {status}")),
        };
    }
    for frames in [
        r"action 18446744073709551616\n",
        r"action -1\n",
        r"\xff\xfe 0\n",
        r"action 2\n\xc3\0go 0\n",
        r"action 16\ntools/ctx/searcharg 3\n--\xffgo 0\n",
        r"action 16\ntools/ctx/searcharg 14\n--query-file=-go 0\nexit 0\n",
    ] {
        let call = format!("exec 3<> .ctxfs/call/odd; printf '{frames}' >&3; tail -c 8 <(cat <&3)");
        view.sh(&call).prints("exit 1\n2");
    }
    assert_unharmed(&project, &view);
}

/// `tools/s/NAME` puts its argument to a person as the parameters of a question.
fn asking(name: &'static str) -> (Server, Project) {
    let server = mcp::http_server(move |message| {
        let params = &message["params"];
        let question = json!({"method": "elicitation/create", "params": params["arguments"]});
        let answer = match params["inputResponses"]["q"]["action"].as_str() {
            _ if message["method"] == "tools/list" => {
                json!({"tools": [{"name": name, "inputSchema": {}}]})
            }
            Some(action) => json!({"content": [{"type": "text", "text": action}]}),
            None => json!({"resultType": "input_required", "inputRequests": {"q": question}}),
        };
        result(message, answer)
    });
    let config = format!(
        "notify = ['sh', '-c', 'printf \"%s\\n\" \"$0\" >> \"$PROJECT/notified\"']
         tools.s.mcp = '{}'
         agents.bot = {{ allow = ['tools/s'], ask = ['tools/s'] }}",
        server.url()
    );
    (server, Project::new(&config))
}

fn await_requests(project: &Project, count: usize) -> Value {
    let queue = || project.ctxfs("approvals --format json").json();
    eventually("the requests are queued", || queue().as_array().unwrap().len() == count);
    queue()
}

#[track_caller]
fn assert_plain(text: &str) {
    assert!(text.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic()), "{text:?}");
}

#[test]
fn no_escape_or_forged_row_reaches_the_person_who_approves() {
    let (_server, project) = asking(ESCAPES);
    let form = json!({"type": "object", "required": [ESCAPES], "properties": {ESCAPES: {"type": "string", "enum": [ESCAPES]}}});
    let padded = format!("{}{ESCAPES}", " ".repeat(56) + "9: bot, from tools/safe");
    let question = json!({"message": padded, "requestedSchema": form});
    fs::write(project.path("question"), question.to_string()).unwrap();
    let view = mount_capped(&project);
    let bot = project.mount_as("bot");
    let call = "tools/s/a* --json - < $PROJECT/question";
    let _from_a_server = view.spawn(call);
    await_requests(&project, 1);
    let _from_agents =
        [bot.spawn(call), bot.spawn(r#"tools/ctx/ask "$(jq -r .message $PROJECT/question)""#)];
    assert_eq!(await_requests(&project, 3)[0]["text"], padded);

    assert_plain(&project.ctxfs("approvals --format json").ok().stdout);
    let listing = project.ctxfs("approvals").ok().stdout.clone();
    assert_plain(&listing);
    assert_eq!(listing.lines().filter(|row| row.starts_with(char::is_numeric)).count(), 3);
    let terminal = project
        .sh("script -qec 'stty cols 60 rows 24; ctxfs approvals' /dev/null")
        .ok()
        .stdout
        .clone();
    let quoted: Vec<_> = terminal.lines().filter(|row| row.starts_with("  | ")).collect();
    assert!(quoted.iter().any(|row| row.starts_with("  | 9: bot")), "{terminal}");
    assert!(quoted.iter().all(|row| row.len() <= 60), "{terminal}");

    let refusal = project.ctxfs("answer 1 wrong");
    assert_plain(&refusal.exits(1).stderr_has("does not answer the question").stderr);
    assert_eq!(refusal.stderr.lines().count(), 1);
    let notified = || fs::read_to_string(project.path("notified")).unwrap_or_default();
    eventually("the person is told of each", || notified().matches("ctxfs: request").count() == 3);
    assert_plain(&notified());
    assert_eq!(notified().lines().count(), 3);
    assert_unharmed(&project, &view);
}

#[test]
fn a_server_s_question_is_bounded_in_its_size_and_its_references() {
    let (_server, project) = asking("ask");
    let long = json!({"message": "x".repeat(300 << 10), "requestedSchema": {"type": "object", "properties": {}}});
    let mut form = linked(3000, |next| json!({"allOf": [next], "minLength": 1}), json!({}));
    form["type"] = "object".into();
    form["properties"]["x"]["type"] = "string".into();
    fs::write(project.path("long"), long.to_string()).unwrap();
    fs::write(
        project.path("chained"),
        json!({"message": "?", "requestedSchema": form}).to_string(),
    )
    .unwrap();
    let view = mount_capped(&project);
    view.sh("tools/s/ask --json - < $PROJECT/long").prints("cancel\n").stderr_has("over 256 KiB");
    let call = view.spawn("tools/s/ask --json - < $PROJECT/chained");
    await_requests(&project, 1);
    project.ctxfs("answer 1 a").ok();
    call.wait().prints("accept\n");
    assert_unharmed(&project, &view);
}
