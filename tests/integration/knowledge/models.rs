//! Getting search's models: the cache, and downloads from a stand-in for the hub.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ctxfs_core::record::hex;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::support::Project;
use crate::support::http::{Reply, Request, Server};

const FETCH: &str = "ctxfs index --fetch-only";
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const REPOSITORY: &str = "model-cache/models--acme--tiny";

/// A BERT without layers, whose word table is large enough for a progress bar.
fn tiny_model(file: &str) -> Option<Vec<u8>> {
    let json = match file {
        "model.safetensors" => return Some(tiny_weights()),
        "config.json" => json!({
            "model_type": "bert", "hidden_size": 4, "intermediate_size": 4, "vocab_size": 70_000,
            "num_attention_heads": 1, "num_hidden_layers": 0, "type_vocab_size": 1,
            "max_position_embeddings": 8,
        }),
        "tokenizer.json" => json!({
            "model": { "type": "WordLevel", "vocab": { "?": 0 }, "unk_token": "?" },
            "post_processor": { "type": "BertProcessing", "cls": ["?", 0], "sep": ["?", 0] },
        }),
        _ => return None,
    };
    Some(json.to_string().into())
}

fn tiny_weights() -> Vec<u8> {
    let tensors: [(&str, &[usize]); 5] = [
        ("word_embeddings.weight", &[70_000, 4]),
        ("position_embeddings.weight", &[8, 4]),
        ("token_type_embeddings.weight", &[1, 4]),
        ("LayerNorm.weight", &[4]),
        ("LayerNorm.bias", &[4]),
    ];
    let mut header = Map::new();
    let mut data = Vec::new();
    for (name, shape) in tensors {
        let start = data.len();
        data.extend(1f32.to_le_bytes().repeat(shape.iter().product()));
        let info = json!({ "dtype": "F32", "shape": shape, "data_offsets": [start, data.len()] });
        header.insert(format!("embeddings.{name}"), info);
    }
    let header = Value::from(header).to_string().into_bytes();
    [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat()
}

fn file_of(request: &Request) -> &str {
    request.line().splitn(6, '/').nth(5).unwrap_or_default()
}

fn described(reply: Reply, content: &[u8]) -> Reply {
    let checksum = format!("\"{}\"", hex(&Sha256::digest(content)));
    reply.header("X-Repo-Commit", COMMIT).header("X-Linked-ETag", &checksum)
}

fn serve(request: &Request) -> Reply {
    match tiny_model(file_of(request)) {
        Some(content) if request.line().starts_with("HEAD") => {
            described(Reply::new(200, ""), &content)
        }
        Some(content) => Reply::new(200, content),
        None => Reply::new(404, ""),
    }
}

fn is_download(request: &Request) -> bool {
    request.line().starts_with("GET") && file_of(request) == "model.safetensors"
}

fn downloads(hub: &Server) -> usize {
    hub.requests().into_iter().filter(is_download).count()
}

fn project(hub: &Server) -> Project {
    Project::new("[search]\nmodel = 'acme/tiny'\nreranker = false")
        .env("HF_HUB_OFFLINE", "0")
        .env("HF_ENDPOINT", &hub.url())
}

#[test]
fn a_model_is_fetched_once_into_the_usual_layout() {
    let hub = Server::new(serve);
    let project = project(&hub);
    project.sh(FETCH).ok().stderr_has("downloading model.safetensors (1.12 MB)").no_stdout();
    let blob = hex(&Sha256::digest(tiny_weights()));
    project
        .sh(&format!("cd {REPOSITORY}; readlink snapshots/$(cat refs/main)/model.safetensors"))
        .prints(&format!("../../blobs/{blob}\n"));

    let requests = hub.requests().len();
    project.sh(FETCH).ok().no_stderr();
    assert_eq!(hub.requests().len(), requests);

    fs::write(project.path(&format!("{REPOSITORY}/blobs/{blob}")), "damaged").unwrap();
    project.sh(FETCH).ok();
    assert_eq!(downloads(&hub), 2);
}

#[test]
fn the_cache_is_where_hugging_faces_variables_say() {
    let hub = Server::new(serve);
    let project = project(&hub);
    let unset = "unset HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_HOME XDG_CACHE_HOME";
    for (variables, cache) in [
        ("HOME=$PROJECT", ".cache/huggingface/hub"),
        ("XDG_CACHE_HOME=$PROJECT/xdg", "xdg/huggingface/hub"),
        ("XDG_CACHE_HOME=$PROJECT/xdg HF_HOME=hf", "hf/hub"),
        ("HOME=$PROJECT HF_HOME=hf HF_HUB_CACHE='~/own'", "own"),
    ] {
        let line =
            format!("{unset}; {variables} {FETCH}; cat {cache}/models--acme--tiny/refs/main");
        project.sh(&line).prints(COMMIT);
    }
}

#[test]
fn the_token_does_not_follow_a_redirect_to_another_origin() {
    let storage = Server::new(|_| Reply::new(200, tiny_weights()));
    let location = format!("{}/weights", storage.url());
    let hub = Server::new(move |request| match file_of(request) {
        "model.safetensors" => {
            described(Reply::new(302, "").header("Location", &location), &tiny_weights())
        }
        _ => serve(request),
    });
    project(&hub).env("HF_TOKEN", "hf_secret").sh(FETCH).ok().never_mentions("hf_secret");
    assert_eq!(hub.last_request().header("authorization"), Some("Bearer hf_secret"));
    storage.assert_received(&["GET /weights"]);
    assert_eq!(storage.last_request().header("authorization"), None);
}

#[test]
fn a_failed_download_leaves_nothing_and_the_next_one_succeeds() {
    let stalled = || Reply::new(200, "").after(Duration::from_secs(30));
    type Fault = fn() -> Reply;
    let faults: [(Fault, &str); 4] = [
        (|| Reply::new(200, "other bytes"), "does not match its checksum"),
        (|| Reply::new(503, ""), "HTTP 503"),
        (|| Reply::new(401, ""), "HF_TOKEN"),
        (stalled, "nothing came for 2s"),
    ];
    for (fault, words) in faults {
        let is_first = AtomicBool::new(true);
        let hub = Server::new(move |request| {
            let fails = is_download(request) && is_first.swap(false, Ordering::SeqCst);
            if fails { fault() } else { serve(request) }
        });
        let project = project(&hub).env("HF_HUB_DOWNLOAD_TIMEOUT", "2");
        project.sh(FETCH).exits(1).stderr_has(words).stderr_has("`ctxfs index` to try again");
        project
            .sh("find model-cache -name main -o -name '*.incomplete' -o -name '*tensors'")
            .prints("");
        project.sh(FETCH).ok();
    }
}

#[test]
fn fetches_at_once_share_one_download_and_clear_what_a_killed_one_left() {
    let hub = Server::new(|request| serve(request).after(Duration::from_millis(20)));
    let project = project(&hub).file(&format!("{REPOSITORY}/blobs/ctxfs.incomplete"), "half");
    project.sh(&format!("{FETCH} & {FETCH}; wait $!; find . -name '*.incomplete'")).prints("");
    assert_eq!(downloads(&hub), 1);
}

#[test]
fn a_model_that_cannot_be_had_or_run_is_explained_before_its_weights_are_fetched() {
    let is_known = Arc::new(AtomicBool::new(false));
    let known = is_known.clone();
    let hub = Server::new(move |_| {
        let status = if known.load(Ordering::SeqCst) { 200 } else { 404 };
        Reply::json(status, json!({ "model_type": "mpnet" })).header("X-Repo-Commit", COMMIT)
    });
    let project = project(&hub);
    project.sh(&format!("HF_HUB_OFFLINE=1 {FETCH}")).exits(1).stderr_has("HF_HUB_OFFLINE is set");
    hub.assert_received(&[]);
    project.sh(FETCH).exits(1).stderr_has("has no config.json under that name");
    is_known.store(true, Ordering::SeqCst);
    project.sh(FETCH).exits(1).stderr_has(r#"`model_type` is "mpnet""#);
    assert_eq!(downloads(&hub), 0);
}

#[test]
fn a_models_folder_is_checked_and_is_no_workspace() {
    let project = Project::new("[search]\nmodel = './work/tiny'\nreranker = false");
    let folder = project.path("work/tiny").display().to_string();
    project.sh(FETCH).exits(1).stderr_has("cannot read config.json").stderr_has(&folder);
    fs::create_dir_all(project.path("work/tiny")).unwrap();
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        fs::write(project.path("work/tiny").join(file), tiny_model(file).unwrap()).unwrap();
    }
    project.sh(FETCH).ok().no_stderr();
    project.ctxfs("run --workspace work -- true").exits(1).stderr_has("every agent's searches");
}

#[test]
fn the_default_models_work_from_the_cache_alone() {
    Project::new("").with_models().sh(FETCH).ok().no_stderr();
}

#[test]
fn a_model_of_the_wrong_kind_is_not_to_be_fetched_again() {
    let hub = Server::new(serve);
    let project =
        project(&hub).file("ctxfs.toml", "[search]\nmodel = false\nreranker = 'acme/tiny'");
    project.sh(FETCH).exits(1).stderr_has("not a cross-encoder").never_mentions("ctxfs index");
}
