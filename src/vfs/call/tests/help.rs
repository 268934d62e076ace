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
        "$defs": {
            "pet": {"type": "object", "properties": {"id": {"type": "integer"}, "mate": pet}},
        },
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
  --pet-id integer(>=5)  Its number
  --code string
  --tags [string]
  --owner {name, age?}
Optional:
  --state open|closed (default open)
Returns: [{id, mate{}}]
Example: /context/tools/api/act --pet-id 5 --code aaa --tags TAGS --owner '{"name":"NAME"}'
Also: repeat --tags for each item, --owner JSON or --owner.KEY VALUE, --json '{ARGS}', --dry-run, --help --arg NAME, --schema (all details)
"#;
    assert_eq!(action_file(&bench().action, Path::new("/context")), expected);
}

fn help_of(input: Value, output: Value) -> String {
    let interface = Interface { input, output, ..Interface::default() };
    action_file(&Bench::with_interface(Effect::Read, interface).action, Path::new("/context"))
}

#[test]
fn a_flag_says_what_it_takes() {
    let link = "Read [the guide](https://example.com/a). For more information, see \"Pages.\" End.";
    for (schema, row) in [
        (json!({"type": "integer", "minimum": 1, "maximum": 100}), "integer(1..100)"),
        (
            json!({"type": "string", "format": "date", "deprecated": true}),
            "string(date) (deprecated)",
        ),
        (json!({"type": "array", "items": {"enum": ["a", "b"]}}), "[a|b]"),
        (json!({"anyOf": [{"enum": ["auto"]}, {"type": "string"}]}), "auto|string"),
        (json!({"description": link}), "any  Read the guide. End."),
        (json!({"description": "> [!NOTE]\n> **Not** `**` or a/**"}), "any  Not `**` or a/**"),
        (json!({"description": "A whole sentence. ".repeat(14)}), "any  A whole sentence."),
    ] {
        let help = help_of(json!({"properties": {"x": schema}}), json!({}));
        assert!(help.contains(&format!("\n  --x {row}")) && !help.contains("..."), "{help}");
    }
    let file = json!({"properties": {"x": {"type": "string", "format": "binary"}}});
    assert!(help_of(file, json!({})).contains("\n  --x-file PATH\n"));
}

#[test]
fn a_wide_action_stays_short_and_counts_what_it_leaves_out() {
    let member = json!({"type": "string", "description": "Many words. ".repeat(50)});
    let mut members: Value = (0..500).map(|n| (format!("some_name{n}"), member.clone())).collect();
    members["id"] = member;
    let items = json!({"type": "array", "items": {"properties": members}});
    let help = help_of(json!({"properties": members}), json!({"properties": {"items": items}}));
    assert!(help.len() < 2_500 && help.matches(" more").count() == 2, "{help}");
    assert!(help.contains("Returns: {items: [{id, some_name0, "), "{help}");
}

#[test]
fn alternatives_are_named_and_a_default_is_not_asked_for() {
    let input = json!({
        "properties": {"id": {}, "email": {}, "version": {"default": "v1"}},
        "required": ["version"],
        "anyOf": [{"required": ["id"]}, {"required": ["email"]}],
    });
    let help = help_of(input, json!({}));
    assert!(help.contains("act [flags]\nRequires one of: --id | --email\n"), "{help}");
    assert!(help.contains("Example: /context/tools/api/act --id ID\n"), "{help}");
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
