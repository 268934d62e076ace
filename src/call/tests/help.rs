use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use super::*;
use crate::call::{action_file, schema_json};

fn bench() -> Arc<Bench> {
    let input = json!({
        "type": "object",
        "properties": {
            "state": {"enum": ["open", "closed"], "default": "open"},
            "petId": {"type": "integer", "minimum": 5, "description": "Its \u{7}number"},
            "code": {"type": "string", "pattern": "^[a-f]{3}$"},
            "tags": {"type": "array", "items": {"type": "string"}},
            "owner": {"properties": {"name": {"type": "string"}, "age": {}}, "required": ["name"]},
        },
        "required": ["petId", "code", "tags", "owner"],
    });
    let pet = json!({"$ref": "#/$defs/pet"});
    let output = json!({
        "type": "array",
        "items": pet,
        "$defs": {"pet": {"type": "object", "properties": {"id": {"type": "integer"}, "mate": pet}}},
    });
    let description = "More about\nit.".to_owned();
    Bench::with_interface(
        Effect::Write,
        Interface { description, input, output, ..Interface::default() },
    )
}

#[test]
fn an_action_file_is_a_script_and_its_help() {
    let expected = r#"#!/context/.ctxfs/runner
exec '/context/.ctxfs/runner' "$0" "$@"; exit 126

Does a thing
More about it.
POST /act (write)

Usage: /context/tools/api/act --pet-id INTEGER --code STRING --tags ITEM... --owner JSON [flags]
Required:
  --pet-id integer  Its number
  --code string
  --tags string...
  --owner {name,age?}
Optional:
  --state open|closed (default open)
Returns: [{id, mate{}}]
Example: /context/tools/api/act --pet-id 5 --code aaa --tags TAGS --owner '{"name":"NAME"}'
Also: --json JSON|-, --NAME-file PATH|-, --dry-run, --schema (in full)
"#;
    assert_eq!(action_file(&bench().action, Path::new("/context")), expected);
}

#[tokio::test]
async fn the_example_runs() {
    let bench = bench();
    let help = String::from_utf8(bench.call(&["--help"]).await.stdout).unwrap();
    let example = help.lines().find_map(|line| line.strip_prefix("Example: ")).unwrap();
    let words: Vec<_> = example.split(' ').skip(1).map(|word| word.trim_matches('\'')).collect();
    let answer = bench.call(&words).await;
    assert_eq!(answer.exit, 0, "{answer:?}");
}

#[test]
fn any_mount_path_reaches_the_runner() {
    let home = tempfile::tempdir().unwrap();
    for name in [&b"it's $HOME"[..], b"line\nbreak", b"\xff", &[b'x'; 200]] {
        let mount = home.path().join(OsStr::from_bytes(name));
        fs::create_dir_all(mount.join(".ctxfs")).unwrap();
        symlink("/bin/sh", mount.join(".ctxfs/runner")).unwrap();
        let file = action_file(&bench().action, &mount);
        assert!(file.starts_with("#!/bin/sh\n"), "{file}");
        // The stand-in runner gets `$0` and `$@`, which here make it `sh -c 'echo reached'`.
        let shell = Command::new("sh").args(["-c", &file, "-c", "echo reached"]).output().unwrap();
        assert_eq!(shell.stdout, b"reached\n", "{shell:?}");
    }
}

#[test]
fn the_output_schema_stops_at_depth_two() {
    let schema: Value = serde_json::from_str(&schema_json(&bench().action)).unwrap();
    let pet =
        |mate| json!({"type": "object", "properties": {"id": {"type": "integer"}, "mate": mate}});
    let cut = json!({"type": "object", "x-truncated": true});
    assert_eq!(schema["output"], json!({"type": "array", "items": pet(pet(cut))}));
    assert_eq!((&schema["effect"], &schema["origin"]), (&json!("write"), &json!("POST /act")));
}
