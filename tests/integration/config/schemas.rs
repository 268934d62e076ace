//! The JSON Schemas, against what ctxfs accepts and prints. `history/records.rs` has the records'.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use ctxfs_config::{Config, Inputs};
use jsonschema::Validator;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::http::{Reply, Server};
use crate::support::{REPOSITORY, mcp, petstore};

/// Has one of each table, and of each kind of tool source.
const EVERY_TABLE: &str = "
console_url = 'https://ctxfs.example'
import = [{ path = 'tools' }]
versions = {}
search = {}
spaces.s = {}
knowledge.k = { dir = '.' }
knowledge.git = { git = 'x' }
knowledge.rclone = { rclone = 'x:' }
knowledge.web = { web = 'http://127.0.0.1/', client_cert = 'x' }
knowledge.file = { file = 'x' }
tools.openapi = { openapi = 'x', client_cert = 'x', oauth = { client_id = 'x' } }
tools.graphql = { graphql = 'x', client_cert = 'x' }
tools.remote = { mcp = 'http://127.0.0.1/', client_cert = 'x' }
tools.local = { mcp = ['x'] }
tools.programs.commands.c = { description = 'x', run = ['x'] }
[agents.a]
trusted = ['tools']
untrusted = ['workspace']
private = ['network/a.example']
vouch = ['tools']
free = { tools = ['a'] }
steering = { '**' = [] }
credentials.openapi.headers.A = 'x'
credentials.local.env.A = 'x'
sandbox = {}
model = { url = 'x', client_cert = 'x', prices.m = { input = 1, output = 1 } }
limits = [{ path = 'tools', max_calls = 1, calls_per_day = 1 }]";

fn schema(name: &str) -> Value {
    read(format!("{REPOSITORY}/schemas/{name}.schema.json")).parse().unwrap()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn entries(folder: &str) -> impl Iterator<Item = PathBuf> {
    Path::new(REPOSITORY).join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path())
}

/// A key that the schema knows, in a table of [`EVERY_TABLE`].
struct Key {
    /// A JSON pointer.
    table: String,
    name: String,
    schema: Value,
}

fn keys() -> Vec<Key> {
    fn walk(schema: &Value, value: &Value, pointer: &str, keys: &mut Vec<Key>) {
        for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
            keys.push(Key { table: pointer.into(), name: name.clone(), schema: schema.clone() });
        }
        for (name, member) in value.as_object().into_iter().flatten() {
            let inner = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
            walk(inner, member, &format!("{pointer}/{name}"), keys);
        }
        if let Some(first) = value.get(0) {
            walk(&schema["items"], first, &format!("{pointer}/0"), keys);
        }
    }
    let mut keys = Vec::new();
    walk(&schema("config"), &toml::from_str(EVERY_TABLE).unwrap(), "", &mut keys);
    assert!(keys.len() > 80, "the schema has only {} keys", keys.len());
    keys
}

/// Puts changed forms of [`EVERY_TABLE`] to both ctxfs and the schema.
struct Judges {
    folder: TempDir,
    schema: Validator,
}

impl Judges {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("tools"), r#"{"mcpServers":{}}"#).unwrap();
        Self { folder, schema: jsonschema::validator_for(&schema("config")).unwrap() }
    }

    /// ctxfs's refusal, and whether the schema accepts it. `None` takes the key out.
    fn judge(&self, table: &str, key: &str, value: Option<&Value>) -> (Option<String>, bool) {
        let mut config: Value = toml::from_str(EVERY_TABLE).unwrap();
        let table = config.pointer_mut(table).unwrap().as_object_mut().unwrap();
        table.remove(key);
        table.extend(value.map(|value| (key.to_owned(), value.clone())));
        let path = self.folder.path().join("ctxfs.toml");
        fs::write(&path, toml::to_string(&config).unwrap()).unwrap();
        let refusal = Config::load(&path, &Inputs::default()).err();
        (refusal.map(|why| why.to_string()), self.schema.is_valid(&config))
    }
}

#[test]
fn the_ready_configs_and_those_in_the_docs_fit() {
    let mounts = entries("mounts").map(|folder| folder.join("ctxfs.toml"));
    let mut configs: Vec<_> = mounts.filter(|path| path.exists()).map(read).collect();
    assert!(configs.len() >= 8);
    let pages = ["docs/guide", "docs/reference", "docs/internals"]
        .into_iter()
        .flat_map(entries)
        .filter(|path| path.extension().is_some_and(|it| it == "md"));
    for page in pages.chain([Path::new(REPOSITORY).join("README.md")]).map(read) {
        let blocks = page.split("```toml\n").skip(1);
        configs.extend(blocks.map(|block| block.split_once("```").unwrap().0.to_owned()));
    }
    assert!(configs.len() >= 30);
    let schema = jsonschema::validator_for(&schema("config")).unwrap();
    for text in configs {
        let config: Value = toml::from_str(&text).unwrap_or_else(|why| panic!("{why}\n{text}"));
        schema.validate(&config).unwrap_or_else(|why| panic!("{why}\n{text}"));
    }
}

/// A schema cannot see what one key says of another.
fn is_about_other_key(why: &str) -> bool {
    let words = ["there is no [tools.", "` takes no `", "gives no credential", "goes nowhere"];
    words.iter().any(|it| why.contains(it))
}

#[test]
fn ctxfs_and_the_schema_agree_on_the_type_of_every_key() {
    let without_text = json!([true, false, 5, 0, 1.5, [], [5], [{}], {}, { "a": 5 }, { "a": {} }]);
    let with_text = json!(["tools", "30s", "1GB", "postgres://h/d", ["tools"], { "a": "read" }]);
    let without_text = without_text.as_array().unwrap();
    let with_text = with_text.as_array().unwrap();
    let judges = Judges::new();
    let every_table: Value = toml::from_str(EVERY_TABLE).unwrap();
    let mut is_usable = BTreeMap::new();
    for Key { table, name, schema } in keys() {
        let offered = schema["enum"].as_array().into_iter().flatten().chain(schema.get("default"));
        let present = every_table.pointer(&format!("{table}/{name}"));
        for value in without_text.iter().chain(with_text).chain(offered).chain(present) {
            let (refusal, fits) = judges.judge(&table, &name, Some(value));
            // Only ctxfs knows whether a string is a good pattern, host or path.
            let is_about_text = |why: &String| {
                let of_the_form = [", not this ", "unknown key", "remove it", "duration", "a size"];
                let is_text = with_text.contains(value) || name == "client" && value.is_string();
                is_text && !of_the_form.iter().any(|words| why.contains(words))
            };
            let agree = fits == refusal.is_none()
                || refusal
                    .as_ref()
                    .is_some_and(|why| is_about_text(why) || is_about_other_key(why));
            assert!(agree, "{table}/{name} = {value}: fits is {fits}; ctxfs says {refusal:?}");
            *is_usable.entry(format!("{name}: {schema}")).or_insert(false) |= refusal.is_none();
        }
    }
    assert!(is_usable.len() > 80);
    is_usable.retain(|_, is_usable| !*is_usable);
    assert!(is_usable.is_empty(), "ctxfs takes no value for {is_usable:?}");
}

#[test]
fn ctxfs_and_the_schema_agree_on_missing_and_unknown_keys() {
    let judges = Judges::new();
    for Key { table, name, .. } in keys() {
        let (refusal, fits) = judges.judge(&table, &name, None);
        let agree = fits == refusal.is_none() || refusal.as_deref().is_some_and(is_about_other_key);
        assert!(agree, "without {table}/{name}: fits is {fits}; ctxfs says {refusal:?}");
        let (refusal, fits) = judges.judge(&table, &format!("{name}x"), Some(&true.into()));
        assert!(!fits && refusal.unwrap().contains("unknown key"), "{table}/{name}x");
    }
}

#[test]
fn every_spelling_of_a_duration_or_a_size_fits() {
    let judges = Judges::new();
    let durations = ["1h30m", "1.5h", "2 days", "1 hour, 5 minutes", "500ms", "PT5M", "00:30:00"];
    for (table, key, good, bad) in [
        ("", "pad_ttl", &durations[..], ["30", "soon", ""]),
        ("/spaces/s", "quota", &["1B", "1.5 gb", "2GiB", "500Kb"], ["500", "5 GBs", "1PB"]),
    ] {
        for text in good.iter().chain(&bad) {
            let (refusal, fits) = judges.judge(table, key, Some(&json!(text)));
            assert_eq!([refusal.is_none(), fits], [good.contains(text); 2], "{text}");
        }
    }
}

#[test]
fn every_key_is_in_the_manual() {
    let page = read(format!("{REPOSITORY}/docs/reference/config-keys.md"));
    let quoted = page.lines().flat_map(|line| line.split('`').skip(1).step_by(2));
    let words: Vec<_> = quoted.flat_map(|code| code.split(['.', '[', ']'])).collect();
    for Key { table, name, .. } in keys() {
        assert!(words.contains(&&*name), "docs/reference/config-keys.md lacks {table}/{name}");
    }
}

#[test]
fn the_actions_of_every_kind_of_source_fit() {
    let api = petstore::api();
    let graph = Server::new(|_| Reply::json(200, json!({})));
    let graph = format!("[tools.graph]\ngraphql = '{}'\nschema = 'graph.graphql'\n", graph.url());
    let project = petstore::project(&api, &(graph + &mcp::faulty(&[])))
        .file("graph.graphql", "type Query { pet(id: ID!): Pet }\ntype Pet { name: String }");
    let context = project.mount();
    let mut schema = schema("action");
    schema["additionalProperties"] = false.into();
    let schema = jsonschema::validator_for(&schema).unwrap();
    for source in ["petstore", "graph", "faulty", "ctx"] {
        let each =
            format!(r"find tools/{source} -type f -perm -u+x -exec {{}} --schema \; | jq -s");
        let actions = context.sh(&each).no_stderr().json();
        assert_ne!(actions, json!([]), "{source}");
        for action in actions.as_array().unwrap() {
            schema.validate(action).unwrap_or_else(|why| panic!("{why}: {action}"));
        }
    }
    let mut action = context.sh(&format!("{} --schema", petstore::GET_PET)).json();
    action["effect"] = "harmless".into();
    assert!(!schema.is_valid(&action));
}
