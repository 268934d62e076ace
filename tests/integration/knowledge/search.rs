//! `search`, with no model unless a test asks for the real one.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::documents::library;
use crate::support::errno::ENOENT;
use crate::support::{Project, View, eventually, petstore};

/// Best first, with paths from the mount's root.
#[track_caller]
fn hits(view: &View, arguments: &str) -> Vec<Value> {
    let line = format!("tools/ctx/search --format json {arguments} | sed \"s|$PWD/||g\"");
    view.sh(&line).json().as_array().unwrap().clone()
}

#[track_caller]
fn paths(view: &View, arguments: &str) -> Vec<String> {
    hits(view, arguments).iter().map(|hit| hit["path"].as_str().unwrap().to_owned()).collect()
}

/// Waits until a search finds just these files, in any order.
#[track_caller]
fn await_paths(view: &View, arguments: &str, sorted: &[&str]) {
    let deadline = Instant::now() + Duration::from_secs(15);
    loop {
        let mut found = paths(view, arguments);
        found.sort();
        found.dedup();
        if found == sorted {
            return;
        }
        assert!(Instant::now() < deadline, "{arguments} finds {found:?}, not {sorted:?}");
    }
}

#[test]
fn a_query_is_plain_text_in_any_script() {
    let project = library(&[
        ("cpp.md", "---\ntitle: x\n---\nIn C++ the foo template is slow.\n"),
        ("ratio.md", "Write the ratio as a:b here.\n"),
        ("camel.md", "Call fetchOwlByRing first.\n"),
        ("snake.md", "Set max_wing_span too.\n"),
        ("zh.md", "退款需要五个工作日才能到账。\n"),
        ("ja.md", "東京の倉庫からパッケージを発送します。\n"),
    ]);
    let context = project.mount();
    for (query, file) in [
        (r#"C++ "foo"#, "cpp"),
        ("a:b AND", "ratio"),
        ("fetchOwlByRing", "camel"),
        ("owl ring", "camel"),
        ("max_wing_span", "snake"),
        ("wing", "snake"),
        ("退款", "zh"),
        ("工作日", "zh"),
        ("倉庫", "ja"),
        ("パッケージ", "ja"),
    ] {
        let arguments = format!("'{query}' --in knowledge");
        let path = format!("knowledge/docs/{file}.md");
        assert_eq!(paths(&context, &arguments).first(), Some(&path), "{query}");
    }
    context.sh(r#"for query in '(' '"' '*' 'NOT' '[a TO' '\' '^~'; do tools/ctx/search "$query"; done"#).ok();
    let line = format!(
        "{}:4: In C++ the foo template is slow.\n",
        project.path("context/knowledge/docs/cpp.md").display()
    );
    context.sh("tools/ctx/search template --limit 1").prints(&line).stderr_has("ctxfs index");
}

#[test]
fn utf_16_and_windows_1252_are_read_as_such() {
    let project = library(&[]);
    let wide = "\u{feff}Grüße aus Zürich\r\n".encode_utf16();
    fs::write(
        project.path("docs/le.txt"),
        wide.clone().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    )
    .unwrap();
    fs::write(project.path("docs/be.txt"), wide.flat_map(u16::to_be_bytes).collect::<Vec<_>>())
        .unwrap();
    fs::write(project.path("docs/old.txt"), b"A cr\xe8me br\xfbl\xe9e costs 5 \x80\n").unwrap();
    let context = project.mount();
    await_paths(&context, "Zürich", &["knowledge/docs/be.txt", "knowledge/docs/le.txt"]);
    await_paths(&context, "brûlée", &["knowledge/docs/old.txt"]);
    context.sh("tools/ctx/search brûlée").stdout_has("A crème brûlée costs 5 €");
}

#[test]
fn a_tool_is_found_by_its_name_and_summary_if_the_agent_has_it() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let operator = project.mount();
    let triage = project.mount_as("triage");
    for (query, action) in
        [("getPetById", petstore::GET_PET), ("'remove from the books'", petstore::DELETE_PET)]
    {
        assert_eq!(paths(&operator, query)[0], action);
    }
    triage
        .sh("tools/ctx/search 'remove pet'")
        .ok()
        .stdout_has("get-pet")
        .never_mentions("delete-pet");
}

#[test]
fn memory_is_found_as_it_is_the_moment_it_changes() {
    let project = library(&[]);
    let context = project.mount();
    let after = |line: &str, query: &str| {
        let search =
            format!("tools/ctx/search {query} --in memory --format json | jq -r '.[].path'");
        context.sh(&format!("{line}; {search} | sed \"s|$PWD/||\""))
    };
    after("mkdir memory/d; echo walrus > memory/d/a", "walrus").prints("memory/d/a\n");
    after("echo narwhal > memory/d/a", "walrus").prints("");
    after("echo beluga >> memory/d/a", "beluga").prints("memory/d/a\n");
    after("mv memory/d/a memory/d/b", "narwhal").prints("memory/d/b\n");
    after("mv memory/d memory/e", "narwhal").prints("memory/e/b\n");
    after("rm memory/e/b", "narwhal").prints("");
    after("tools/ctx/restore memory/e/b --version 1 > /dev/null", "narwhal").prints("memory/e/b\n");
    after("echo dugong > pad/a", "dugong").prints("");
}

#[test]
fn a_change_on_the_host_is_found_within_five_seconds() {
    let project = library(&[("a.md", "walrus\n")]);
    let context = project.mount();
    await_paths(&context, "walrus", &["knowledge/docs/a.md"]);
    for (change, found) in [
        ("echo narwhal > a.md", &["knowledge/docs/a.md"][..]),
        ("mkdir -p new/deep; mv a.md new/deep/b.md", &["knowledge/docs/new/deep/b.md"]),
        ("mv new old", &["knowledge/docs/old/deep/b.md"]),
        ("rm -r old", &[]),
    ] {
        project.sh(&format!("cd docs; {change}")).ok();
        let changed = Instant::now();
        await_paths(&context, "narwhal", found);
        assert!(changed.elapsed() < Duration::from_secs(5), "{change}: {:?}", changed.elapsed());
    }
}

#[test]
fn in_narrows_to_a_folder_a_file_or_the_history() {
    let project = library(&[
        ("sea/a.md", "walrus\n"),
        ("sea/b.md", "walrus too\n"),
        ("seal.md", "a walrus\n"),
        ("secret.md", "walrus\n"),
    ]);
    let ann = project.mount_as("ann");
    ann.sh("echo walrus > memory/quokka").ok();
    let [a, b] = ["knowledge/docs/sea/a.md", "knowledge/docs/sea/b.md"];
    await_paths(&ann, "walrus", &[a, b, "knowledge/docs/seal.md", "memory/quokka"]);
    await_paths(&ann, "walrus --in knowledge/docs/sea", &[a, b]);
    await_paths(&ann, &format!("walrus --in \"$PWD/{b}\" --in memory/"), &[b, "memory/quokka"]);

    let in_history = |view: &View, arguments: &str| {
        paths(view, arguments).iter().any(|path| path.starts_with("history/ann/"))
    };
    eventually("the write is found", || in_history(&ann, "quokka --in history"));
    assert!(!in_history(&ann, "quokka"));
    assert!(!in_history(&project.mount_as("cy"), "quokka --in history"));

    let [hidden, missing] = ["secret", "absent"].map(|name| {
        let output = ann.sh(&format!("tools/ctx/search walrus --in knowledge/docs/{name}.md"));
        (output.exits(2).stderr_has(ENOENT).no_stdout().code, output.stderr.replace(name, "NAME"))
    });
    assert_eq!(hidden, missing);
    ann.sh("tools/ctx/search walrus --in /etc").exits(2);
}

#[test]
fn a_shared_space_is_searched_by_those_who_have_it() {
    let project = library(&[]);
    let [ann, bo, cy] = ["ann", "bo", "cy"].map(|agent| project.mount_as(agent));
    ann.sh("echo 'shared walrus' > memory/shared/team/a; echo 'own walrus' > memory/b").ok();
    assert_eq!(paths(&bo, "walrus"), ["memory/shared/team/a"]);
    assert_eq!(paths(&cy, "walrus"), [""; 0]);
    await_paths(&ann, "walrus", &["memory/b", "memory/shared/team/a"]);
    await_paths(&project.mount(), "walrus", &["memory/agents/ann/b", "memory/shared/team/a"]);
}

#[test]
fn one_hop_follows_links_and_the_order_of_memories() {
    let project = library(&[
        ("start.md", "The walrus: see [this](sub/linked.md) and [[Tusks]].\n"),
        ("sub/linked.md", "Lives on ice. [More](../far.md)\n"),
        ("sub/Tusks.md", "Made of ivory.\n"),
        ("far.md", "Two hops away.\n"),
    ]);
    let context = project.mount();
    let near =
        ["knowledge/docs/start.md", "knowledge/docs/sub/Tusks.md", "knowledge/docs/sub/linked.md"];
    await_paths(&context, "walrus", &near);
    assert_eq!(paths(&context, "walrus")[0], near[0]);

    context
        .sh("cd memory; echo 'Where is the narwhal?' > z; echo 'Off Greenland.' > m
                for n in {1..6}; do echo \"Lunch $n\" > lunch$n; done; echo 'Much later.' > y")
        .ok();
    let found = paths(&context, "narwhal");
    assert_eq!(found[..2], ["memory/z", "memory/m"]);
    assert!(!found.contains(&"memory/y".to_owned()), "{found:?}");
}

#[test]
fn hidden_files_lend_no_hop_take_no_place_and_move_no_score() {
    let open = [
        ("a.md", "A walrus on the ice. [More](secret0.md)\n"),
        ("b.md", "Ice, more ice, and a long tale about ice.\n"),
        ("c.md", "Reached only through a hidden file.\n"),
    ];
    let mut crowded = library(&open);
    for n in 0..300 {
        crowded =
            crowded.file(&format!("docs/secret{n}.md"), "walrus walrus ice [on](c.md) [[b]]\n");
    }
    let operator = crowded.mount();
    eventually("the hidden files are indexed", || {
        paths(&operator, "walrus --limit 50").len() == 50
    });
    let [with, without] = [&crowded, &library(&open)].map(|project| {
        let ann = project.mount_as("ann");
        await_paths(
            &ann,
            "'walrus ice' --limit 3",
            &["knowledge/docs/a.md", "knowledge/docs/b.md"],
        );
        hits(&ann, "'walrus ice'")
    });
    assert_eq!(with, without);
}

#[test]
fn a_lost_or_damaged_index_rebuilds_itself() {
    let project = library(&[("a.md", "walrus\n")]);
    project.mount().sh("echo 'my walrus' > memory/b").ok();
    for harm in [
        "true",
        "rm -r data/search",
        "find data/search -type f -exec shred -n 1 -x {} +",
        "find data/search -type f -exec truncate -s 0 {} +",
        "find data/search -type f ! -name '*.json' -size +0 -exec shred -n 1 -s 24 {} +",
    ] {
        project.sh(&format!("ctxfs stop; {harm}")).ok();
        await_paths(&project.mount(), "walrus", &["knowledge/docs/a.md", "memory/b"]);
    }
}

#[test]
fn a_purged_memory_is_in_no_index_and_no_record_of_a_search_or_pack() {
    let project = library(&[]);
    let context = project.mount();
    context
        .sh("echo 'The password is swordfish' > memory/short; echo 'Another password' > memory/kept
             for n in {1..200}; do echo \"password $n is swordfish\"; done > memory/long")
        .ok();
    for action in ["search", "pack"] {
        for place in ["memory/short", "memory"] {
            context
                .sh(&format!("tools/ctx/{action} password --in {place}"))
                .ok()
                .stdout_has("swordfish");
        }
    }
    let results =
        r#"jq -c 'select(.kind == "result") | [has("sha256"), has("output"), has("kept")]'"#;
    context.sh(&format!("{results} history/operator/*")).prints(&"[true,false,false]\n".repeat(4));
    project.ctxfs("stop").ok();
    let context = project.mount();
    project
        .sh("ctxfs purge --agent operator memory/short; ctxfs purge --agent operator memory/long")
        .ok();
    assert!(!project.holds("swordfish"));
    assert_eq!(paths(&context, "password"), ["memory/kept"]);
}

fn pets() -> Project {
    library(&[
        ("vet.md", "Puppies need vaccines from a veterinarian.\n"),
        ("tax.md", "Invoices are due within thirty days.\n"),
        ("car.md", "Change the engine oil every spring.\n"),
    ])
    .with_models()
}

#[test]
fn the_model_finds_a_document_that_shares_no_word_with_the_query() {
    let project = pets();
    let context = project.mount();
    project.ctxfs("index").ok();
    for (query, file) in
        [("dog doctor", "vet"), ("bill payment deadline", "tax"), ("automobile maintenance", "car")]
    {
        assert_eq!(paths(&context, &format!("'{query}'"))[0], format!("knowledge/docs/{file}.md"));
    }

    context.sh("tools/ctx/pack 'dog doctor' --rerank").ok().stdout_has("Puppies");
}

#[test]
fn reranking_lifts_the_answer_and_drops_nothing() {
    let project = library(&[
        (
            "echo.md",
            "How many people live in Berlin? Many people ask how many people live in Berlin.\n",
        ),
        ("answer.md", "Berlin had a population of 3,520,031 registered inhabitants.\n"),
        ("other.md", "Berlin is well known for its museums.\n"),
    ])
    .with_models();
    let context = project.mount();
    project.ctxfs("index").ok();
    let query = "'How many people live in Berlin?' --in knowledge";
    let plain = hits(&context, query);
    let reranked = hits(&context, &format!("{query} --rerank"));
    let lead = |hits: &[Value]| {
        let score = |name: &str| {
            let hit = hits.iter().find(|hit| hit["path"] == format!("knowledge/docs/{name}.md"));
            hit.unwrap()["score"].as_f64().unwrap()
        };
        (score("answer") - score("other")) / (score("echo") - score("other"))
    };
    assert!(lead(&reranked) > lead(&plain).max(0.0), "{plain:?}\n{reranked:?}");
    assert_eq!(reranked.len(), plain.len());
}

#[test]
fn a_restart_embeds_nothing_again() {
    let project = pets();
    let vectors = || {
        project.ctxfs("index").ok();
        project.sh("find data/search/vectors -type f -printf '%s %i %T@'").ok().stdout.clone()
    };
    project.mount().sh("echo 'Ada prefers tea' > memory/a").ok();
    let before = vectors();
    project.ctxfs("stop").ok();
    let context = project.mount();
    assert_eq!(vectors(), before);
    assert_eq!(paths(&context, "'favourite hot drink'")[0], "memory/a");

    project.sh("mv docs/car.md docs/van.md; echo 'Owls hunt at night.' > docs/owl.md").ok();
    eventually("the new file is read", || paths(&context, "owls")[0].ends_with("owl.md"));
    let size = |listing: &str| listing.split(' ').next().unwrap().parse::<usize>().unwrap();
    // A vector has 384 bytes, and a few to name and check it.
    assert!((384..2 * 384).contains(&(size(&vectors()) - size(&before))));
}

#[test]
fn after_index_nothing_is_left_to_embed() {
    let project = pets();
    let context = project.mount();
    project.ctxfs("index").ok();
    context.sh("tools/ctx/search 'dog doctor'").ok().no_stderr();
}

#[test]
fn a_file_in_place_of_the_index_is_damage_like_any_other() {
    let project = library(&[("a.md", "A walrus.")]).file("data/search", "in the way");
    assert_eq!(paths(&project.mount(), "walrus"), ["knowledge/docs/a.md"]);
}

#[test]
fn no_cut_lets_part_of_a_secret_out() {
    let config = "knowledge.docs.dir = 'docs'
        tools.api = { openapi = 'api.json', base_url = 'http://127.0.0.1:9', headers.key = '${file:key}' }";
    let secret = "sk9SECRET".repeat(5);
    let lines = [210, 980]
        .map(|length| format!("ocelot {}={secret}={}", "x".repeat(length), "y".repeat(900)));
    let project = Project::new(config)
        .file("api.json", r#"{"openapi": "3.0.0", "paths": {}}"#)
        .file("key", &secret)
        .file("docs/a", &lines[0])
        .file("docs/b", &lines[1].replace(' ', "="));
    let line = "tools/ctx/search ocelot; tools/ctx/pack ocelot --budget 9000";
    let printed = project.mount().sh(line).ok().stdout.clone();
    assert!(printed.contains("***") && !printed.contains("SECRET"), "{printed}");
}
