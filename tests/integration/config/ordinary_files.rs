//! Files as people save them, in the places where people keep them.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::mcp::FAULTY_SERVER;
use crate::support::petstore::{self, DESCRIPTION, GET_PET, TOKEN};
use crate::support::{Project, REPOSITORY};

type Save = fn(&str) -> Vec<u8>;

const FORMS: [(&str, Save); 7] = [
    ("plain", |text| text.into()),
    ("no final newline", |text| text.trim_end().into()),
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("byte-order mark", |text| format!("\u{feff}{text}").into()),
    ("PowerShell's >", |text| {
        utf16(&format!("\u{feff}{text}").replace('\n', "\r\n"), u16::to_le_bytes)
    }),
    ("UTF-16, big-endian", |text| utf16(&format!("\u{feff}{text}"), u16::to_be_bytes)),
    ("UTF-16 without a mark", |text| utf16(text, u16::to_le_bytes)),
];

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

const CONFIG: &str = r#"# Café
import = ["mcp.json", "codex.toml"]
[tools.json]
openapi = "api.json"
[tools.yaml]
openapi = "api.yaml"
base_url = "API_URL"
headers = { X-Key = "${file:key}" }
[tools.graph]
graphql = "API_URL"
schema = "schema.graphql"
[knowledge.docs]
dir = "docs"
[agents."rené"]
read = ["knowledge/docs"]
"#;

/// The arguments of `sh` for an MCP server that first writes its variable `WORD` to a file.
fn noting_server(file: &str) -> Value {
    let script = format!(r#"printenv WORD > {file}; exec python3 "$0""#);
    json!(["-c", script, format!("{REPOSITORY}/tests/tools/faulty_mcp.py")])
}

/// One of each kind that ctxfs reads as text.
fn files(url: &str) -> [(&'static str, String); 13] {
    let paths = json!({ "/menu": { "get": { "operationId": "show", "summary": "Café" } } });
    let description = json!({ "openapi": "3.0.3", "servers": [{ "url": url }], "paths": paths });
    let server = json!({ "command": "sh", "args": noting_server("one"), "envFile": "one.env" });
    let codex = "[mcp_servers.two]\ncommand = 'sh'\nenv.WORD = 'Café'\nargs =";
    [
        ("ctxfs.toml", CONFIG.replace("API_URL", url)),
        ("mcp.json", format!("{:#}\n", json!({ "servers": { "one": server } }))),
        ("one.env", "WORD=Café\nOTHER=1\n".into()),
        ("codex.toml", format!("{codex} {}\n", noting_server("two"))),
        ("api.json", format!("{description:#}\n")),
        ("api.yaml", DESCRIPTION.replace("List the pets.", "Café")),
        ("schema.graphql", "type Query {\n  \"\"\"\n  Café\n  \"\"\"\n  menu: String\n}\n".into()),
        ("key", format!("{TOKEN}\n")),
        ("pet.json", "{\n  \"name\": \"Café\"\n}\n".into()),
        ("task.md", "Café first.\n".into()),
        ("docs/menu.md", "# Menu\n\nThe Café has scones.\n".into()),
        ("docs/page.html", "<!doctype html>\n<p>Café</p>\n".into()),
        ("docs/.gitignore", "# Café\nCafé.md\n".into()),
    ]
}

/// Lines that print `Café` once they have read those files rightly.
const READERS: [&str; 10] = [
    "view/tools/one/pid >&2; cat one",
    "view/tools/two/pid >&2; cat two",
    "view/tools/json/menu/show --schema | jq -r .description",
    "view/tools/yaml/pet/list-pets --schema | jq -r .description",
    "view/tools/graph/query/menu --schema | jq -r .description",
    "view/tools/yaml/pet/add-pet --json - < pet.json | jq -r .name",
    "view/tools/yaml/pet/add-pet --name-file task.md | jq -r '.name[:4]'",
    "ctxfs run --agent rené --task task.md -- grep -o ^Café /context/state/task.md",
    "view/tools/ctx/search scones --in knowledge | grep -o Café",
    "test ! -e view/knowledge/docs/Café.md; cat view/knowledge/docs/page.html.md",
];

#[test]
fn every_kind_of_file_reads_the_same_in_every_form() {
    let api = petstore::api();
    for (form, save) in FORMS {
        println!("{form}");
        let project = Project::new("").file("docs/Café.md", "Ignored.\n");
        for (path, text) in files(&api.url()) {
            fs::write(project.path(path), save(&text)).unwrap();
        }
        project.mount_with("", "view");
        for line in READERS {
            project.sh(line).prints("Café\n");
        }
        assert_eq!(api.last_request().header("x-key"), Some(TOKEN));

        let heads = project.ctxfs("history head").ok().stdout.clone();
        fs::write(project.path("heads"), save(&heads)).unwrap();
        project.ctxfs("history verify --against heads").ok().stdout_has("the earlier head");
    }
}

/// To a call, a bad file is a bad argument.
fn failure_code(line: &str) -> i32 {
    if line.starts_with("call ") { 2 } else { 1 }
}

#[test]
fn a_file_in_an_old_encoding_is_refused_with_the_cause() {
    let api = petstore::api();
    let files = files(&api.url());
    let project =
        files.iter().fold(Project::new(""), |project, (path, text)| project.file(path, text));
    let project = project.file("heads", "");
    for (path, line) in [
        ("ctxfs.toml", "check"),
        ("mcp.json", "check"),
        ("one.env", "check"),
        ("codex.toml", "check"),
        ("api.json", "check"),
        ("api.yaml", "check"),
        ("schema.graphql", "check"),
        ("key", "check"),
        ("pet.json", "call tools/yaml/pet/add-pet --json - < pet.json"),
        ("heads", "history verify --against heads"),
    ] {
        let clean = fs::read(project.path(path)).unwrap();
        fs::write(project.path(path), [&b"\nCaf\xE9\n"[..], &clean].concat()).unwrap();
        let name = if path == "pet.json" { "--json" } else { path };
        project
            .ctxfs(line)
            .exits(failure_code(line))
            .mentions(name)
            .mentions("line 2 is not UTF-8 text; save");
        fs::write(project.path(path), clean).unwrap();
    }
    api.assert_received(&[]);
}

#[test]
fn what_pasting_does_to_a_file_is_named() {
    let api = petstore::api();
    let files = files(&api.url());
    let project =
        files.iter().fold(Project::new(""), |project, (path, text)| project.file(path, text));
    let add_pet = "call tools/yaml/pet/add-pet --json - < pet.json";
    for (path, text, line, cause) in [
        ("ctxfs.toml", "pad_ttl =\u{a0}'7d'", "check", "no-break"),
        ("ctxfs.toml", "# Mine\npad_ttl = “7d”", "check", "curly quotes"),
        ("codex.toml", "```toml\n[mcp_servers]\n```", "check", "Markdown fence"),
        ("mcp.json", "{\n“servers”: {} }", "check", "curly quotes"),
        ("mcp.json", r#"{ "one": { "command": "sh" } }"#, "check", "under `mcpServers`"),
        ("pet.json", "{\"name\":\u{a0}\"Rex\"}", add_pet, "no-break"),
        ("pet.json", r#"{"name": "Rex", "name": "Biscuit"}"#, add_pet, "the same key twice"),
        ("pet.json", "\n```", "history verify --against pet.json", "line 2 is no head"),
    ] {
        let clean = fs::read(project.path(path)).unwrap();
        fs::write(project.path(path), text).unwrap();
        project.ctxfs(line).exits(failure_code(line)).stderr_has(cause);
        fs::write(project.path(path), clean).unwrap();
    }
    fs::write(project.path("key"), "\n").unwrap();
    project.ctxfs("check").exits(1).stdout_has("is empty");
    api.assert_received(&[]);
}

#[test]
fn every_path_may_start_at_home_and_hold_spaces_and_accents() {
    const HOME: &str = "chez Zoé";
    let api = petstore::api();
    let config = format!(
        r#"
        import = ["~/mes outils/mcp.json"]
        inspect = ["sh", "~/mes outils/note.sh"]
        [tools.petstore]
        openapi = "~/mes outils/pet store.yaml"
        base_url = "{url}"
        headers = {{ X-Key = "${{file:~/clé}}" }}
        [tools.graph]
        graphql = "{url}"
        schema = "~/mes outils/schéma.graphql"
        [tools.own]
        mcp = ["python3", "~/mes outils/serveur.py"]
        cwd = "~/mes outils"
        [knowledge.docs]
        dir = "~/mes écrits"
        [agents.a]
        read = ["knowledge/docs"]
        hide = ["knowledge/docs/privé"]
        sandbox = {{ read = ["~/à lire"], write = ["~/à écrire"] }}
        after = ["sh", "~/à lire/après.sh"]"#,
        url = api.url()
    );
    let imported = json!({ "command": "python3", "args": ["~/mes outils/serveur.py"] });
    let files = [
        ("réglages/ctx fs.toml", &*config),
        ("mes outils/mcp.json", &json!({ "mcpServers": { "imported": imported } }).to_string()),
        ("mes outils/note.sh", "echo vu"),
        ("mes outils/pet store.yaml", DESCRIPTION),
        ("mes outils/schéma.graphql", "type Query { menu: String }"),
        ("mes outils/serveur.py", FAULTY_SERVER),
        ("mes écrits/l'été.md", "Il fait beau.\n"),
        // As macOS spells it.
        ("mes écrits/prive\u{301}/paie.md", "34,000\n"),
        ("clé", TOKEN),
        ("à lire/après.sh", "echo fini"),
        ("à écrire/.keep", ""),
        ("mon travail/tâche.md", "Lire.\n"),
    ];
    let add = |project: Project, (path, text): &(&str, &str)| {
        project.file(&format!("{HOME}/{path}"), text)
    };
    let project = files.iter().fold(Project::new(""), add);
    let home = project.path(HOME).display().to_string();
    // So that the harness finds the daemon, and ends it.
    fs::create_dir(project.path(HOME).join("mes données")).unwrap();
    symlink(project.path(HOME).join("mes données"), project.path("data")).unwrap();
    // No shell expands these: they might be in an MCP client's config, or a systemd unit.
    let project = project
        .env("HOME", &home)
        .env("CTXFS_CONFIG", "~/réglages/ctx fs.toml")
        .env("CTXFS_DATA", "~/mes données");

    project.ctxfs("check").ok();
    project.mount_with("", "~/point de montée");
    let in_view = |line: &str| project.sh(&format!("cd ~/'point de montée'; {line}"));
    in_view(&format!("{GET_PET} 1 | jq -r .name")).prints("Biscuit\n").stderr_has("note: vu");
    assert_eq!(api.last_request().header("x-key"), Some(TOKEN));
    in_view("tools/own/pid; tools/imported/pid; tools/graph/query/menu --help").ok();
    in_view("cat \"$(tools/ctx/search beau --in knowledge --format json | jq -r '.[0].path')\"")
        .prints("Il fait beau.\n");

    let line = r#"ls /context/knowledge/docs; cat tâche.md; echo oui > "$0/à écrire/réponse""#;
    let project = project.env("LINE", line);
    project
        .sh(r#"ctxfs run --agent a --workspace '~/mon travail' --task='~/mon travail/tâche.md' \
                -- sh -c "$LINE" ~
            cat ~/'à écrire/réponse'; test ! -e '~'"#)
        .prints("l'été.md\nLire.\noui\n")
        .stderr_has("fini");
    project
        .sh(r#"git init -q ~/dépôt
            git -C ~/dépôt -c user.name=Z -c user.email=z@example.com commit -q --allow-empty -m un
            ctxfs run --agent a --checkout='~/dépôt' -- git log --format=%s
            ctxfs history head > ~/tête; ctxfs history verify --against='~/tête' >&2"#)
        .prints("un\n");
}

#[test]
fn a_script_that_was_saved_on_windows_is_named_as_such() {
    let script = "#!/bin/sh\r\necho\r\n";
    let project = Project::new("inspect = ['./marked.sh']\ntools.own.mcp = ['./crlf.sh']")
        .file("crlf.sh", script)
        .file("work/crlf.sh", script)
        .file("marked.sh", "\u{feff}#!/bin/sh\n");
    project.sh("chmod +x *.sh work/*.sh").ok();
    project.ctxfs("check").exits(1).mentions("ends in CRLF");
    project.ctxfs("call tools/own/pid").exits(2).stderr_has("own failed to load");
    project.ctxfs("call tools/ctx/search tea").exits(6);
    project.sh("cat data/daemon.log").ok().stdout_has("byte-order mark");
    project.ctxfs("run --workspace work -- ./crlf.sh").exits(127).stderr_has("ends in CRLF");
}
