//! For random trees and grants, a view is the same whether the hidden things exist or not.
//! `HIDING_SEEDS=FIRST..LAST` tries other seeds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::{env, fs};

use fastrand::Rng;
use globset::GlobBuilder;
use serde_json::{Value, json};

use crate::support::Project;

const HOMES: [&str; 7] = [
    "knowledge/one",
    "knowledge/two",
    "tools/api",
    "tools/erp",
    "memory/shared/red",
    "memory/shared/blue",
    "memory/agents/owner",
];
const FOLDERS: [&str; 3] = ["hr", "ops", "web"];
const FILES: [&str; 4] = ["plan.md", "pay.md", "keys.env", "notes"];
const ACTIONS: [(&str, &str); 3] = [("list", "get"), ("show", "get"), ("make", "post")];

/// All that the agent can learn by walking, and by asking for each path in `$PROJECT/probes`.
const OBSERVE: &str = r#"
    set +e; exec 2>&1
    for root in README.md tools knowledge memory memory/.versions tools/{api,erp}/.schema; do
        find $root -printf '%p %y %m %s %n %l\n' | sort
        find $root -type f | sort | xargs -r tail -n +1
    done
    mapfile -t probes < "$PROJECT/probes"
    for query in content 'pay plan' 'hr ops web' 'make show list'; do
        tools/ctx/search "$query" --limit 5 --format json
    done
    grep -v '/\.' "$PROJECT/probes" | awk 'NR % 4 == 0' | xargs -n 1 tools/ctx/search 'content list' --in
    stat -c '%n %F' "${probes[@]}"; ls -a "${probes[@]}"; head -n 1 "${probes[@]}"
    touch "${probes[@]}"; mkdir "${probes[@]}"; rm -d "${probes[@]}"
    ln "${probes[@]}" pad; mv "${probes[@]}" pad/
    for path in $(grep -E '^memory/[^.]' "$PROJECT/probes"); do
        tools/ctx/versions "$path"; tools/ctx/restore "$path" --version 1
    done
    cat state/{agent,sources}.json state/errors.log
    jq -c 'select(.kind != "read" and .kind != "miss") | [.kind, .path, .exit]' history/agent/* | sort"#;

#[derive(Clone)]
enum Thing {
    Folder,
    File,
    Symlink(String),
    Action(&'static str),
}

type World = BTreeMap<String, Thing>;

#[derive(Debug)]
struct Grants {
    allow: Vec<String>,
    read: Vec<String>,
    hide: Vec<String>,
}

#[test]
fn a_view_is_the_same_whether_the_hidden_things_exist_or_not() {
    let mut shown = 0;
    let mut hidden = 0;
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let whole = random_world(&mut rng);
        let grants = random_grants(&mut rng, &whole);
        let bare = grants.visible_part(&whole);
        shown += bare.len();
        hidden += whole.len() - bare.len();
        let [with, without] = [&whole, &bare].map(|world| observe(world, &grants, &whole));
        for (path, _) in bare.iter().filter(|(_, thing)| matches!(thing, Thing::File)) {
            assert!(with.contains(&content(path)), "seed {seed}: {grants:?} must show {path}");
            assert!(with.contains(r#""score":"#), "seed {seed}: search must find something");
        }
        let difference = similar::TextDiff::from_lines(&without, &with).unified_diff().to_string();
        assert!(difference.is_empty(), "seed {seed}: {grants:?}\n{difference}");
    }
    assert!(shown > 0 && hidden > 0, "{shown} things shown, {hidden} hidden");
}

fn seeds() -> Range<u64> {
    let range = env::var("HIDING_SEEDS").unwrap_or("0..12".into());
    let (first, last) = range.split_once("..").expect("FIRST..LAST");
    first.parse().unwrap()..last.parse().unwrap()
}

fn random_world(rng: &mut Rng) -> World {
    let standard = ["facts", "procedures"].map(|name| format!("memory/agents/owner/{name}"));
    let mut world = World::from(standard.map(|path| (path, Thing::Folder)));
    for home in HOMES {
        world.insert(home.into(), Thing::Folder);
        for _ in 0..rng.usize(1..6) {
            let is_tool = home.starts_with("tools");
            let mut folder = home.to_owned();
            for _ in 0..if is_tool { 1 } else { rng.usize(..3) } {
                folder = format!("{folder}/{}", rng.choice(FOLDERS).unwrap());
                world.insert(folder.clone(), Thing::Folder);
            }
            if is_tool {
                let (name, method) = rng.choice(ACTIONS).unwrap();
                world.insert(format!("{folder}/{name}"), Thing::Action(method));
            } else if rng.usize(..5) > 0 {
                let file = format!("{folder}/{}", rng.choice(FILES).unwrap());
                if home.starts_with("knowledge") && rng.bool() {
                    let target = file[home.len() + 1..].to_owned();
                    world.insert(format!("{home}/link"), Thing::Symlink(target));
                }
                world.insert(file, Thing::File);
            }
        }
    }
    world
}

fn random_grants(rng: &mut Rng, world: &World) -> Grants {
    let mut patterns = |count: Range<usize>| -> Vec<String> {
        (0..rng.usize(count)).map(|_| random_pattern(rng, world)).collect()
    };
    Grants { allow: patterns(1..4), read: patterns(3..8), hide: patterns(1..5) }
}

fn random_pattern(rng: &mut Rng, world: &World) -> String {
    let mut names: Vec<_> = rng.choice(world.keys()).unwrap().split('/').collect();
    let fixed = if names[0] == "memory" { 2 } else { 1 };
    names.truncate(rng.usize(fixed + 1..=names.len()));
    let at = rng.usize(fixed..names.len());
    match rng.usize(..6) {
        0 | 1 => names[at] = "*",
        2 if at + 1 < names.len() => names[at] = "**",
        _ => {}
    }
    names.join("/")
}

impl Grants {
    /// Worked out apart from the product's own policy.
    fn visible_part(&self, world: &World) -> World {
        let granted = world.iter().filter(|(path, thing)| {
            let reads = covers(&self.read, path) && !matches!(thing, Thing::Action("post"));
            let is_group = path.starts_with("tools") && matches!(thing, Thing::Folder);
            (covers(&self.allow, path) || reads) && !covers(&self.hide, path) && !is_group
        });
        let needed: BTreeSet<_> =
            granted.flat_map(|(path, _)| Path::new(path).ancestors()).collect();
        let mut part = world.clone();
        part.retain(|path, _| needed.contains(Path::new(path)));
        part
    }
}

fn covers(patterns: &[String], path: &str) -> bool {
    patterns.iter().any(|pattern| {
        let glob = GlobBuilder::new(pattern).literal_separator(true).build().unwrap();
        let matcher = glob.compile_matcher();
        Path::new(path).ancestors().any(|above| matcher.is_match(above))
    })
}

fn content(path: &str) -> String {
    format!("content of {path}\n")
}

fn observe(world: &World, grants: &Grants, asked: &World) -> String {
    let project = Project::new(&config(world, grants)).file("probes", &probes(asked));
    let mut fill_memory = String::new();
    for (path, thing) in world {
        match (path.split('/').next().unwrap(), thing) {
            ("knowledge", Thing::Folder) => fs::create_dir_all(project.path(path)).unwrap(),
            ("knowledge", Thing::File) => fs::write(project.path(path), content(path)).unwrap(),
            (_, Thing::Symlink(to)) => std::os::unix::fs::symlink(to, project.path(path)).unwrap(),
            ("memory", Thing::Folder) => fill_memory += &format!("mkdir -p {path}\n"),
            ("memory", _) => fill_memory += &format!("printf '{}' > {path}\n", content(path)),
            _ if HOMES.contains(&&**path) => {
                let file = project.path(&path.replace('/', "-"));
                fs::write(file, description(world, path).to_string()).unwrap();
            }
            _ => {}
        }
    }
    project.mount().sh(&fill_memory).ok();
    let unclocked = r"sed -E 's/[0-9]{4}-?[0-9]{2}-?[0-9]{2}[-T ][0-9a-f:.-]+Z?/TIME/g'";
    let seen = project.mount_as("agent").sh(&format!("({OBSERVE}) | {unclocked}"));
    seen.ok().stdout.replace(project.path("").to_str().unwrap(), "")
}

fn probes(world: &World) -> String {
    let by_other_names = world.keys().flat_map(|path| {
        let version = path.strip_prefix("memory/").map(|rest| format!("memory/.versions/{rest}/1"));
        let action = path.strip_prefix("tools/").and_then(|rest| rest.split_once('/'));
        let schema = action.map(|(source, rest)| format!("tools/{source}/.schema/{rest}.json"));
        [Some(path.clone()), version, schema].into_iter().flatten()
    });
    by_other_names.map(|path| path + "\n").collect()
}

fn config(world: &World, grants: &Grants) -> String {
    let Grants { allow, read, hide } = grants;
    let mut config = format!(
        "agents.agent = {{ allow = {allow:?}, read = {read:?}, hide = {hide:?}, may_match_nothing = {hide:?} }}\n"
    );
    for home in HOMES.into_iter().filter(|home| world.contains_key(*home)) {
        config += &match home.rsplit_once('/').unwrap() {
            ("knowledge", name) => {
                format!("knowledge.{name} = {{ dir = '{home}', serve_secrets = ['**'] }}\n")
            }
            ("tools", name) => format!("tools.{name}.openapi = 'tools-{name}'\n"),
            ("memory/shared", name) => format!("spaces.{name} = {{}}\n"),
            (_, name) => format!("agents.{name} = {{}}\n"),
        };
    }
    config
}

fn description(world: &World, home: &str) -> Value {
    let mut paths = json!({});
    for (path, thing) in world {
        if let (Some(route), Thing::Action(method)) = (path.strip_prefix(home), thing) {
            let (group, name) = route[1..].split_once('/').unwrap();
            let id = format!("{group}-{name}");
            paths[route][method] = json!({"tags": [group], "operationId": id, "summary": path});
        }
    }
    let info = json!({"title": home, "version": "1"});
    let server = "http://127.0.0.1:9";
    json!({"openapi": "3.0.3", "info": info, "servers": [{"url": server}], "paths": paths})
}
