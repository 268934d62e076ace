//! Tokens as money, and `max_cost_per_day`. The model is a server of the test's own.

use serde_json::{Value, json};

use crate::support::fleet::Fleet;
use crate::support::history::records_of_kind;
use crate::support::http::{Reply, Server};
use crate::support::{Output, Project};

const PRICES: &str = "prices.big = { input = 3, output = 15, cached = 0.3, cache_write = 3.75 }
                      prices.'small*' = { input = 1, output = 2 }\n";

fn model_table(model: &Server, keys: &str) -> String {
    format!("[agents.'bot*'.model]\nurl = '{}'\nurl_var = 'MODEL'\n{PRICES}{keys}", model.url())
}

/// Answers with the request's own body.
fn echo() -> Server {
    Server::new(|request| Reply::new(200, request.body.clone()))
}

/// Has the model give each of `replies`.
#[track_caller]
fn run(project: &Project, agent: &str, replies: &[&str]) -> Output {
    let lines = replies.iter().map(|reply| format!("curl -s -d '{reply}' $MODEL/chat\n"));
    let script = format!("trap '' TERM\n{}", lines.collect::<String>());
    std::fs::write(project.path("agent.sh"), script).unwrap();
    project.ctxfs(&format!(r#"run --agent {agent} -- bash -c "$(cat agent.sh)""#))
}

const COSTS_ONE: &str = r#"{"model":"small","usage":{"prompt_tokens":1000000}}"#;

fn last_outcome(project: &Project) -> Value {
    records_of_kind(project, "run").pop().unwrap()["outcome"].take()
}

#[test]
fn each_vendors_tokens_are_kept_apart_and_priced() {
    let model = echo();
    let project = Project::new(&model_table(&model, ""));
    let cases = [
        (
            r#"{"model":"big-2025-01-31","usage":{"prompt_tokens":1000,"prompt_tokens_details":{"cached_tokens":800},"completion_tokens":10}}"#,
            json!([200, 800, 10, 0.00099]),
        ),
        (
            r#"data: {"response":{"model":"small-2","usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":40},"output_tokens":5}}}"#,
            json!([60, 40, 5, 0.00011]),
        ),
        (
            "data: {\"message\":{\"model\":\"big\",\"usage\":{\"input_tokens\":10,\"cache_read_input_tokens\":1000,\"cache_creation_input_tokens\":400,\"cache_creation\":{\"ephemeral_1h_input_tokens\":100}}}}\n\ndata: {\"usage\":{\"output_tokens\":20}}\n",
            json!([410, 1000, 20, 0.002355]),
        ),
        (
            r#"{"modelVersion":"big","usageMetadata":{"promptTokenCount":500,"cachedContentTokenCount":400,"candidatesTokenCount":2,"thoughtsTokenCount":8}}"#,
            json!([100, 400, 10, 0.00057]),
        ),
        (r#"{"model":"other","usage":{"input_tokens":7}}"#, json!([7, 0, 0, null])),
    ];
    let context = project.mount();
    run(&project, "bot", &cases.each_ref().map(|case| case.0)).ok();
    let turns = records_of_kind(&project, "turn");
    let counts = |turn: &Value| {
        let tokens = |name: &str| turn[name].as_u64().unwrap_or(0);
        json!([
            tokens("input_tokens"),
            tokens("cached_tokens"),
            tokens("output_tokens"),
            turn["cost"]
        ])
    };
    assert_eq!(Vec::from_iter(turns.iter().map(counts)), cases.map(|case| case.1));
    assert!(turns.iter().all(|turn| turn.get("request").is_none() && turn.get("reply").is_none()));
    context.sh("grep ^ctxfs_model state/metrics").prints(
        "ctxfs_model_tokens_total{agent=\"bot\",direction=\"cached\"} 2240\n\
         ctxfs_model_tokens_total{agent=\"bot\",direction=\"input\"} 777\n\
         ctxfs_model_tokens_total{agent=\"bot\",direction=\"output\"} 45\n\
         ctxfs_model_cost_total{agent=\"bot\"} 0.004025\n",
    );
}

#[test]
fn the_days_bound_holds_across_runs_and_daemons_for_each_agent() {
    let model = echo();
    let project = Project::new(&model_table(&model, "max_cost_per_day = 2.5"));
    run(&project, "bot", &[COSTS_ONE; 2]).ok();
    project.ctxfs("stop").ok();
    let why = "has spent 3 in the last 24 hours, and its `max_cost_per_day` is 2.5";
    run(&project, "bot", &[COSTS_ONE; 3]).exits(125).stdout_has(why);
    assert_eq!(last_outcome(&project), "max_cost");
    run(&project, "bot", &[COSTS_ONE]).exits(125).stderr_has(why).stderr_has("wait 24h");
    model.assert_received(&["POST /chat"; 3]);
    run(&project, "bot-2", &[COSTS_ONE]).ok();
    project.sh("sed -i 's/day = 2.5/day = 4/' ctxfs.toml; ctxfs reload").ok();
    run(&project, "bot", &[COSTS_ONE]).ok();
}

#[test]
fn the_days_bound_holds_across_hosts() {
    let model = echo();
    let fleet = Fleet::new(&model_table(&model, "max_cost_per_day = 2"));
    for host in &fleet.hosts {
        run(host, "bot", &[COSTS_ONE]).ok();
    }
    for host in &fleet.hosts {
        run(host, "bot", &[COSTS_ONE]).exits(125).stdout_has("has spent 2 in");
    }
    model.assert_received(&["POST /chat"; 2]);
    fleet.verify_history();
}

#[test]
fn a_bound_that_cannot_be_kept_ends_the_run() {
    for (reply, why, cost) in [
        (r#"{"model":"other","usage":{"output_tokens":1000}}"#, "`other` has no price", 0.015),
        (r#"{"model":"small","text":"12345678"}"#, "reported no usage", 0.000013),
    ] {
        let model = echo();
        let project = Project::new(&model_table(&model, "max_cost_per_day = 100"));
        run(&project, "bot", &[reply, COSTS_ONE]).exits(125).stdout_has(why).stderr_has(why);
        model.assert_received(&["POST /chat"]);
        assert_eq!(records_of_kind(&project, "turn")[0]["cost"], cost);
        assert_eq!(last_outcome(&project), "max_cost");
    }
}

#[test]
fn an_error_costs_nothing_and_a_request_that_is_abandoned_does() {
    let late = Reply::new(200, COSTS_ONE).after(std::time::Duration::from_secs(30));
    let model = Server::script([Reply::new(529, "overloaded"), late]);
    let project = Project::new(&model_table(&model, "max_cost_per_day = 0.003"));
    let script =
        "curl -s -d {} $MODEL/chat; printf %04000d 0 | curl -s -m 1 -d @- $MODEL/chat; sleep 0.5";
    project.ctxfs(&format!("run --agent bot -- bash -c '{script}'")).ok();
    run(&project, "bot", &[COSTS_ONE]).exits(125).stdout_has("has spent 0.003 in");
}

#[test]
fn a_slip_in_the_prices_is_an_error() {
    for (keys, why) in [
        ("max_cost_per_day = 5", "add what tokens cost"),
        ("prices = { input = 3, output = 15 }", "prices go under a model's name"),
        ("prices.big = { input = 3 }", "add `output`"),
        ("prices.big = { input = -3, output = 1 }", "expected an amount"),
        ("prices.big = { input = nan, output = 1 }", "expected an amount"),
        ("prices.'*big' = { input = 3, output = 1 }", "only at the end"),
        ("prices.big = { input = 3, output = 1 }\nmax_cost_per_day = '$5'", "expected an amount"),
        ("prices.big = { input = 3, output = 1 }\nmax_cost_per_day = 0", "above zero"),
    ] {
        let config = format!("[agents.bot.model]\nurl = 'http://127.0.0.1:1'\n{keys}");
        Project::new(&config).ctxfs("check").exits(1).mentions(why);
    }
}

#[test]
fn runs_and_show_add_up_tokens_and_cost() {
    let model = echo();
    let project = Project::new(&model_table(&model, ""));
    run(&project, "bot", &[COSTS_ONE, COSTS_ONE]).ok();
    run(&project, "bot", &[COSTS_ONE]).ok();
    let figures = |flags: &str| {
        project.ctxfs(&format!("runs --format json {flags} | jq -c 'map([.tokens, .cost + 0])'"))
    };
    figures("").prints("[[1000000,1],[2000000,2]]\n");
    figures("--min-cost 1.5").prints("[[2000000,2]]\n");
    figures("--min-tokens 1000001").prints("[[2000000,2]]\n");
    project.ctxfs("show last").stdout_has("1000000 in, 0 cached, 0 out").stdout_has("1.00");
}
