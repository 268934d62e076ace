//! `--all-pages` gives every item, or leaves its array open and says what would settle it.

use serde_json::{Value, json};

use crate::support::Output;
use crate::support::api::{operation, project};
use crate::support::http::{Reply, Request, Server};

const ALL_PAGES: &str = "call tools/api/g/list --all-pages";

fn items(ids: impl Iterator<Item = usize>) -> Value {
    ids.map(|id| json!({ "id": id.to_string() })).collect()
}

/// Of five items, the two after `cursor`, and the cursor of the rest.
fn cut(cursor: Option<String>) -> (Value, Option<String>) {
    let at: usize = cursor.map_or(0, |it| it.trim_start_matches('c').parse().unwrap());
    (items((at + 1..=5).take(2)), (at + 2 < 5).then(|| format!("c{}", at + 2)))
}

fn ok(body: Value) -> Reply {
    Reply::json(200, body)
}

fn call(server: &Server, query: &str, keys: &str, line: &str) -> Output {
    project(server, json!({"/list": {"get": operation("list", query)}}), keys).ctxfs(line)
}

#[track_caller]
fn assert_whole(query: &str, keys: &str, requests: usize, serve: fn(&Request) -> Reply) {
    let server = Server::new(serve);
    let output = call(&server, query, keys, ALL_PAGES);
    assert_eq!(output.no_stderr().json(), items(1..=5));
    assert_eq!(server.requests().len(), requests);
}

#[track_caller]
fn assert_open(output: &Output) -> &Output {
    assert!(serde_json::from_str::<Value>(&output.stdout).is_err(), "{output}");
    output.exits(1)
}

#[test]
fn hubspot() {
    assert_whole("after #limit", "", 3, |request| match cut(request.query("after")) {
        (page, Some(after)) => ok(json!({"results": page, "paging": {"next": {"after": after}}})),
        (page, None) => ok(json!({ "results": page })),
    });
}

#[test]
fn asana() {
    assert_whole("offset #limit", "", 3, |request| {
        let (page, more) = cut(request.query("offset"));
        let next = more.map(|offset| {
            let uri = format!("{}?offset={offset}", request.address());
            json!({"offset": offset, "path": format!("/wrong?offset={offset}"), "uri": uri})
        });
        ok(json!({"data": page, "next_page": next}))
    });
}

#[test]
fn discord_in_both_directions() {
    assert_whole("after before #limit", "", 4, |request| ok(cut(request.query("after")).0));
    let newest_first = Server::new(|request| {
        let before = request.query("before").map_or(6, |id| id.parse().unwrap());
        ok(items((1..before).rev().take(2)))
    });
    let output = call(&newest_first, "after before #limit", "", ALL_PAGES);
    assert_eq!(output.json(), items((1..=5).rev()));
}

#[test]
fn box_events() {
    assert_whole("stream_position #limit", "", 4, |request| {
        let (page, more) = cut(request.query("stream_position"));
        let size = page.as_array().unwrap().len();
        let position = more.unwrap_or("c5".into());
        ok(json!({"chunk_size": size, "next_stream_position": position, "entries": page}))
    });
}

#[test]
fn salesforce() {
    assert_whole("q", "", 3, |request| {
        let (page, more) = cut(request.line().split_once("/query/").map(|it| it.1.into()));
        let mut body = json!({"totalSize": 5, "done": more.is_none(), "records": page});
        more.inspect(|cursor| body["nextRecordsUrl"] = format!("/query/{cursor}").into());
        ok(body)
    });
}

#[test]
fn sentry() {
    assert_whole("cursor", "", 3, |request| {
        let (page, more) = cut(request.query("cursor"));
        let address = request.address();
        let results = more.is_some();
        let cursor = more.unwrap_or("c5".into());
        let link = format!(r#"<{address}?cursor={cursor}>; rel="next"; results="{results}""#);
        ok(page).header("Link", &link)
    });
}

#[test]
fn microsoft_graph() {
    assert_whole("#$top #$skip", "", 3, |request| {
        let (page, more) = cut(request.query("$skiptoken"));
        let mut body = json!({"@odata.context": "users", "value": page});
        let link = |token: &String| format!("{}?$skiptoken={token}", request.address());
        more.inspect(|token| body["@odata.nextLink"] = link(token).into());
        Reply::json(if request.query("$skip").is_some() { 400 } else { 200 }, body)
    });
}

#[test]
fn kinto() {
    assert_whole("#_limit _token", "", 3, |request| {
        let (page, more) = cut(request.query("_token"));
        let link = more.map(|token| format!("{}?_token={token}", request.address()));
        link.iter().fold(ok(json!({ "data": page })), |reply, it| reply.header("Next-Page", it))
    });
}

#[test]
fn githubs_compare_gives_the_commits_and_not_the_files() {
    assert_whole("#page #per_page", "", 3, |request| {
        let number: usize = request.query("page").map_or(1, |page| page.parse().unwrap());
        let (page, more) = cut(Some((number * 2 - 2).to_string()));
        let mut body = json!({"total_commits": 5, "commits": page});
        if number == 1 {
            body["files"] = json!(["a", "b", "c"].map(|name| json!({ "filename": name })));
        }
        let (to, relation) = if more.is_some() { (number + 1, "next") } else { (1, "first") };
        ok(body).header("Link", &format!("<{}?page={to}>; rel={relation}", request.address()))
    });
}

#[test]
fn an_answer_that_leaves_its_empty_list_out_is_an_empty_list() {
    for body in [json!({"resultSizeEstimate": 0}), json!({})] {
        call(&Server::script([ok(body)]), "pageToken", "", ALL_PAGES).prints("[]\n");
    }
    let one_thing = Server::script([ok(json!({"id": 7, "name": "Rex"}))]);
    assert_open(&call(&one_thing, "pageToken", "", ALL_PAGES)).stderr_has("no JSON list");
}

#[test]
fn a_post_pages_if_its_effect_is_read() {
    let server = Server::new(|request| {
        assert_eq!(request.json()["state"], "failed");
        ok(cut(request.json().get("offset").map(Value::to_string)).0)
    });
    let mut filter = operation("list", "");
    filter["requestBody"] = json!({"content": {"application/json": {"schema": {"properties": {
        "state": {"type": "string"}, "offset": {"type": "integer"},
    }}}}});
    let line = format!("{ALL_PAGES} --state failed");
    let run = |keys| project(&server, json!({"/list": {"post": filter}}), keys).ctxfs(&line);
    run("").exits(2).stderr_has("--all-pages");
    server.assert_received(&[]);
    assert_eq!(run("effects = { 'g/list' = 'read' }").json(), items(1..=5));
}

#[test]
fn every_sign_of_more_leaves_the_array_open_and_names_a_rule() {
    let two = items(1..=2);
    for (first, rule) in [
        (ok(json!({"items": two, "total": 5})), "offset = "),
        (ok(two.clone()).header("X-Total-Count", "5"), "offset = "),
        (ok(json!({"items": two, "next_cursor": "c2"})), r#"cursor = "next_cursor", param"#),
        (ok(two.clone()).header("Next-Page", "c2"), r#"cursor = "header.next-page", param"#),
        (ok(json!({"Contents": two, "IsTruncated": true})), "cursor = "),
        (ok(json!({"records": two, "done": false})), "cursor = "),
        (ok(json!({"cats": two, "dogs": two})), r#"items = "cats""#),
    ] {
        let output = call(&Server::script([first]), "from", "", ALL_PAGES);
        assert_open(&output).stderr_has(&format!(r#"paging."g/list" = {{ {rule}"#));
    }
}

#[test]
fn an_error_inside_a_200_ends_no_list() {
    let first = json!({"ok": true, "messages": items(1..=2), "next_cursor": "c2"});
    let server = Server::script([first, json!({"ok": false, "error": "ratelimited"})].map(ok));
    assert_open(&call(&server, "cursor", "", ALL_PAGES)).stderr_has("ratelimited");
}

#[test]
fn a_paging_table_settles_any_other_api() {
    let rule = "paging.'g/*' = { items = 'out.dogs', cursor = 'out.resume', param = 'from' }";
    assert_whole("from", rule, 3, |request| {
        let (page, more) = cut(request.query("from"));
        ok(json!({"out": {"cats": [1, 2, 3], "dogs": page, "resume": more}}))
    });
    let rule = "paging.'g/list' = { cursor = 'header.X-Resume', param = 'undeclared' }";
    assert_whole("", rule, 3, |request| {
        let (page, more) = cut(request.query("undeclared"));
        ok(page).header("X-Resume", &more.unwrap_or_default())
    });
    let by_from = |request: &Request| ok(cut(request.query("from")).0);
    assert_whole("from", "paging.'g/list' = { cursor = 'item.id', param = 'from' }", 4, by_from);
    assert_whole("from", "paging.'g/list' = { offset = 'from' }", 4, by_from);
    let priced = |_: &Request| ok(json!({"items": items(1..=5), "total": 990}));
    assert_whole("", "paging.'g/list' = { total = false }", 1, priced);
}

#[test]
fn a_rule_that_cannot_work_is_an_error_in_the_config() {
    let check = |keys| call(&Server::script([]), "", keys, "check");
    check("paging.'g/list' = { param = 'from' }").exits(1).stderr_has("add `cursor`");
    check("paging.'g/list' = { offset = 'a', page = 'b' }").exits(1).stderr_has("only one of");
    check("paging.'g/lost' = { offset = 'a' }").mentions("`g/lost` in `paging` matches no action");
}

#[test]
fn one_page_says_in_one_line_that_there_is_more() {
    let server = Server::new(|request| {
        let (page, more) = cut(request.query("cursor"));
        ok(json!({"items": page, "next_cursor": more}))
    });
    let first = call(&server, "cursor", "", "call tools/api/g/list");
    assert_eq!(first.stderr_has("--all-pages").json()["items"], items(1..=2));
    assert_eq!(first.stderr.lines().count(), 1);
    call(&server, "cursor", "", "call tools/api/g/list --cursor c4").ok().no_stderr();
}

#[test]
fn one_page_is_never_read_as_a_whole_file() {
    let server = Server::new(|_| ok(json!({"items": [1], "has_more": true})));
    let project =
        project(&server, json!({"/list": {"get": operation("list", "")}}), "browse = true");
    let context = project.mount();
    context.sh("cat knowledge/api/list.json").exits(1).no_stdout();
    context.sh("cat state/errors.log").stdout_has("--all-pages");
}

#[test]
fn a_page_that_the_server_cut_without_a_sign_is_noted_and_followed() {
    let server = Server::new(|request| {
        let skip = 30 * (request.query("page").map_or(1, |page| page.parse().unwrap()) - 1);
        let page: Vec<_> = (0..55).skip(skip).take(30).map(|id| json!({ "id": id })).collect();
        ok(json!(page)).header("X-Total-Count", &page.len().to_string())
    });
    call(&server, "#page", "", "call tools/api/g/list").ok().stderr_has("may be one page");
    let all = call(&server, "#page", "", "call tools/api/g/list --page 1 --all-pages");
    assert_eq!(all.json().as_array().unwrap().len(), 55);
}

#[test]
fn an_array_deep_inside_one_thing_is_no_list() {
    for cells in [json!([]), json!([1])] {
        let notebook = json!({"name": "n", "path": "d/n", "type": "notebook", "format": "json",
            "created": "today", "writable": true, "content": {"cells": cells}});
        let server = Server::new(move |_| ok(notebook.clone()));
        call(&server, "", "", "call tools/api/g/list --all-pages").exits(1).no_stdout();
    }
}

#[test]
fn a_page_of_a_usual_size_is_in_doubt_where_the_way_on_is_not_known() {
    let server = Server::new(|request| {
        ok(items(1..=request.query("max").map_or(20, |it| it.parse().unwrap())))
    });
    for flags in ["", "--max 7"] {
        let line = format!("call tools/api/g/list {flags}");
        call(&server, "#from #max", "", &line).ok().stderr_has("may be one page");
        call(&server, "#from #max", "", &format!("{line} --all-pages"))
            .exits(1)
            .stderr_has("cursor = false");
    }
    call(&server, "name", "", "call tools/api/g/list --all-pages").ok().no_stderr();
}

#[test]
fn a_later_page_that_ends_the_list_oddly_is_a_failure() {
    for (first, second) in [
        (
            json!({"status": "OK", "results": [1]}),
            json!({"status": "INVALID_REQUEST", "results": []}),
        ),
        (json!({"code": 0, "data": {"items": [1]}}), json!({"code": 99991400, "data": {}})),
        (json!({"total_pages": 3, "items": [1]}), json!({})),
        (json!({"prefixes": ["a/"]}), json!({"prefixes": ["b/"], "items": [1]})),
    ] {
        let mut first = first;
        first["next_cursor"] = "c".into();
        let server = Server::script([ok(first), ok(second)]);
        call(&server, "cursor", "", "call tools/api/g/list --all-pages").exits(1);
    }
}

#[test]
fn one_thing_is_no_page_and_some_answers_are_plainly_whole() {
    let order = json!({"id": 7, "total": 4999, "items": [1, 2], "next_step": "ship"});
    call(&Server::new(move |_| ok(order.clone())), "", "", "call tools/api/g/list")
        .ok()
        .no_stderr();
    for (answer, expected) in [
        (json!({"summary": "Work", "defaultReminders": [], "items": []}), json!([])),
        (
            json!({"_shards": {"total": 5, "failed": 0}, "hits": {"total": {"value": 1}, "hits": [1]}}),
            json!([1]),
        ),
        (json!({"statuses": [1], "repository": {"topics": ["a"]}}), json!([1])),
    ] {
        let server = Server::new(move |_| ok(answer.clone()));
        assert_eq!(call(&server, "", "", "call tools/api/g/list --all-pages").json(), expected);
    }
}
