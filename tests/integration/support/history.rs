//! A project's records: reading them, checking their chain, and changing them behind its back.

use rusqlite::Connection;
use serde_json::Value;

use super::Project;

/// Prints each line that does not follow from the one before, then the number of lines.
pub const CHECK_CHAIN: &str = r#"
    prev=$(printf '0%.0s' {1..64}) seq=0
    while IFS= read -r line; do
        seq=$((seq + 1))
        [ "$(jq -r '"\(.seq) \(.prev)"' <<< "$line")" = "$seq $prev" ] || echo "broken: $line"
        prev=$(printf %s "$line" | sha256sum | cut -d ' ' -f 1)
    done < <(cat history/operator/*.jsonl)
    [ "$seq" -gt 0 ]
    echo "$seq""#;

/// All records, each checked against the schema, which must also name each of its fields.
pub fn fitting_records(project: &Project) -> Vec<Value> {
    let mut schema: Value = include_str!("../../../schemas/record.schema.json").parse().unwrap();
    schema["unevaluatedProperties"] = false.into();
    let schema = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
    let lines = project.ctxfs("history export");
    let fitting = |line: &str| {
        let record = line.parse().unwrap();
        schema.validate(&record).unwrap_or_else(|error| panic!("{error}: {line}"));
        record
    };
    lines.ok().stdout.lines().map(fitting).collect()
}

pub fn records_of_kind(project: &Project, kind: &str) -> Vec<Value> {
    fitting_records(project).into_iter().filter(|record| record["kind"] == kind).collect()
}

/// Stops the daemon and runs `sql` on its store.
pub fn alter(project: &Project, sql: &str) {
    project.ctxfs("stop").ok();
    Connection::open(project.path("data/store.db")).unwrap().execute_batch(sql).unwrap();
}
