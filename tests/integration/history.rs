//! The log: what it holds, its chain, and that nobody can change it.

use serde_json::json;

use crate::support::petstore::{self, GET_PET};

/// Prints each line that does not follow from the one before, then the number of lines.
const CHECK_CHAIN: &str = r#"
    prev=$(printf '0%.0s' {1..64}) seq=0
    while IFS= read -r line; do
        seq=$((seq + 1))
        [ "$(jq -r '"\(.seq) \(.prev)"' <<< "$line")" = "$seq $prev" ] || echo "broken: $line"
        prev=$(printf %s "$line" | sha256sum | cut -d ' ' -f 1)
    done < <(cat history/operator/*.jsonl)
    echo "$seq""#;

#[test]
fn sha256sum_can_check_the_chain_across_a_restart() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let work = format!("for n in 1 2 3; do {GET_PET} 1 & echo $n > memory/é$n; done; wait");
    project.mount().sh(&work).ok();
    project.ctxfs("stop").ok();
    let context = project.mount();
    context.sh(&work).ok();
    let lines = context.sh(CHECK_CHAIN).json();
    assert!(lines.as_u64().unwrap() >= 18, "{lines} records for six calls and six writes");
}

#[test]
fn calls_results_and_writes_are_recorded_and_the_pad_is_not() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let context = project.mount();
    context.sh(&format!("{GET_PET} 2")).exits(1);
    context.sh("echo a > memory/facts/kept; echo b > pad/scribble").ok();

    let of_kind = |kind: &str| {
        context.sh(&format!(r#"jq 'select(.kind == "{kind}")' history/operator/*.jsonl"#)).json()
    };
    let call = of_kind("call");
    assert_eq!(call["agent"], "operator");
    assert_eq!(call["path"], GET_PET);
    assert_eq!(call["args"], json!({ "petId": 2 }));
    assert!(call["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok(), "{call}");
    assert_eq!(of_kind("result")["exit"], 1);
    assert_eq!(of_kind("write")["path"], "memory/facts/kept");
    context.sh("cat history/operator/*.jsonl").ok().never_mentions("scribble");
}

#[test]
fn not_even_the_operator_can_change_history() {
    let project = petstore::project(&petstore::api(), "");
    let context = project.mount();
    context.sh("echo a > memory/note").ok();
    let before = context.sh("cat history/operator/*.jsonl");
    for change in
        [": > $log", "echo {} >> $log", "rm -f $log", "mv $log $log.old", "truncate -s 0 $log"]
    {
        context.sh(&format!("log=$(ls history/operator/*.jsonl | tail -n 1); {change}")).fails();
    }
    context.sh("cat history/operator/*.jsonl").stdout_has(&before.stdout_has("memory/note").stdout);
}
