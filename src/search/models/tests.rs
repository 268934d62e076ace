//! These use the real models, which `scripts/test` fetches.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use tempfile::TempDir;

use super::files::{POOLING, PROMPTS, TOKENIZER, WEIGHTS};
use super::*;
use ctxfs_config::Inputs;

const CACHE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/test-tools/models");
/// The references were computed in 32-bit floats.
const INT8_TOLERANCE: f32 = 0.008;
const QUESTION: &str = "How do I get my money back?";

/// A caller's variables that lead to the default models.
fn variables() -> Variables {
    [(MODEL_CACHE.to_owned(), CACHE.to_owned())].into()
}

fn config(folder: &Path, search: &str) -> Result<Config> {
    let path = folder.join("ctxfs.toml");
    fs::write(&path, format!("[search]\n{search}")).unwrap();
    Config::load(&path, &Inputs::default())
}

fn models_in(folder: &Path, search: &str) -> Models {
    let models = Models::default();
    models.configure(&config(folder, search).unwrap(), &variables());
    models
}

fn models(search: &str) -> Models {
    models_in(TempDir::new().unwrap().path(), search)
}

fn embedder(models: &Models) -> Arc<Embedder> {
    models.embedder().unwrap().unwrap()
}

fn snapshot() -> PathBuf {
    let repository = Repository::new(Path::new(CACHE), "sentence-transformers/all-MiniLM-L6-v2");
    repository.complete_snapshot(Role::Embedder).expect("scripts/test has fetched the models")
}

/// A folder with the default embedder, but for one file.
fn folder_with(file: &str, content: impl AsRef<[u8]>) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("1_Pooling")).unwrap();
    for other in Role::Embedder.files().iter().filter(|other| **other != file) {
        symlink(snapshot().join(other), folder.path().join(other)).unwrap();
    }
    fs::write(folder.path().join(file), content).unwrap();
    folder
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < tolerance);
    assert!(is_close, "{found:?} is not {expected:?}");
}

#[test]
fn embeddings_are_near_those_of_onnxruntime_and_the_same_alone_and_in_a_batch() {
    let embedder = embedder(&models(""));
    let too_long = "refund policy ".repeat(5000);
    let cases = [
        (QUESTION, [-0.01478, 0.04772, 0.04458, -0.01861]),
        (&too_long, [-0.04590, -0.07000, 0.00927, -0.04856]),
        ("Café déjà vu: 退款 takes 5 days.", [-0.01933, 0.00671, 0.03207, -0.04697]),
    ];
    let vectors = embedder.embed_passages(&cases.map(|(text, _)| text), Cores::All).unwrap();
    assert_eq!((vectors.len(), embedder.dimensions()), (3, 384));
    // Where sums could saturate, the weights have one bit less.
    let is_coarse = rten_gemm::GemmExecutor::<u8, i8, i32>::new().may_saturate();
    let tolerance = if is_coarse { 2.0 * INT8_TOLERANCE } else { INT8_TOLERANCE };
    for (vector, (_, expected)) in vectors.iter().zip(cases) {
        assert_close(&[0, 1, 200, 383].map(|index| vector[index]), &expected, tolerance);
    }
    assert_close(&embedder.embed_query(QUESTION).unwrap(), &vectors[0], 1e-5);
    assert!(embedder.embed_passages(&[], Cores::All).unwrap().is_empty());
}

#[test]
fn the_reranker_gives_the_logits_of_a_numpy_reference() {
    let reranker = models("").reranker().unwrap().unwrap();
    let texts = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square \
         kilometers.",
        "Berlin is well known for its museums.",
    ];
    let scores = reranker.score("How many people live in Berlin?", &texts).unwrap();
    assert_close(&scores, &[8.60714, -4.32008], 0.15);
}

#[test]
fn prompts_come_from_the_model_unless_the_config_has_its_own() {
    let plain = embedder(&models(""));
    let folder = folder_with(PROMPTS, r#"{"prompts": {"query": "ask: ", "passage": "tell: "}}"#);
    let prompted = embedder(&models_in(folder.path(), "model = '.'"));
    assert_eq!(prompted.embed_query("why"), plain.embed_query("ask: why"));
    assert_eq!(
        prompted.embed_passages(&["so"], Cores::All),
        plain.embed_passages(&["tell: so"], Cores::All)
    );
    assert_ne!(prompted.identity(), plain.identity());

    let keys = "model = '.'\nquery_prefix = 'query: '\npassage_prefix = ''";
    let overridden = embedder(&models_in(folder.path(), keys));
    assert_eq!(overridden.embed_query("why"), plain.embed_query("query: why"));
    assert_eq!(overridden.identity(), plain.identity());
}

#[test]
fn a_model_may_pool_by_its_first_token() {
    let folder = folder_with(POOLING, r#"{"pooling_mode_cls_token": true}"#);
    let vector = embedder(&models_in(folder.path(), "model = '.'")).embed_query(QUESTION).unwrap();
    assert_close(
        &[0, 1, 200, 383].map(|index| vector[index]),
        &[-0.02945, 0.04595, -0.01391, -0.02701],
        INT8_TOLERANCE,
    );
}

#[test]
fn an_unusable_model_is_explained_without_its_path() {
    let config = fs::read_to_string(snapshot().join(CONFIG)).unwrap();
    let cases = [
        (CONFIG, config.replace("\"bert\"", "\"mpnet\""), r#"`model_type` is "mpnet""#),
        (CONFIG, config.replace("384", "768"), "[30522, 384], not [30522, 768]"),
        (CONFIG, config.replace("heads\": 12", "heads\": 0"), "config.json is damaged"),
        (CONFIG, config.replace("heads\": 12", "heads\": 7"), "the heads do not divide"),
        (WEIGHTS, String::new(), "cut short"),
        (WEIGHTS, "version 1 of a pointer".into(), "Git LFS"),
        (WEIGHTS, "\x02\0\0\0\0\0\0\0{}more".into(), "not what its header says"),
        (TOKENIZER, "{}".into(), "tokenizer.json is damaged"),
        (POOLING, r#"{"pooling_mode_max_tokens": true}"#.into(), "max_tokens"),
        (files::MODULES, r#"[{"type": "models.Dense"}]"#.into(), r#"a "Dense" module"#),
        (files::INPUT, r#"{"max_seq_length": 1}"#.into(), "only 1 tokens"),
    ];
    for (file, content, expected) in cases {
        let folder = folder_with(file, content);
        let error = models_in(folder.path(), "model = '.'").embedder().err().unwrap().to_string();
        assert!(error.contains(expected) && !error.contains('/'), "{error}");
    }
    let error = models("reranker = 'sentence-transformers/all-MiniLM-L6-v2'").reranker().err();
    assert!(error.unwrap().to_string().contains("not a cross-encoder"));
}

#[test]
fn a_missing_model_is_found_once_it_is_there() {
    let folder = TempDir::new().unwrap();
    let models = Models::default();
    let cache = folder.path().join("cache");
    let variables = [(MODEL_CACHE.to_owned(), cache.display().to_string())].into();
    let configure = |keys| models.configure(&config(folder.path(), keys).unwrap(), &variables);
    configure("");
    let error = models.embedder().err().unwrap().to_string();
    assert!(error.contains("not downloaded; run `ctxfs index`"), "{error}");

    symlink(CACHE, &cache).unwrap();
    let loaded = embedder(&models);
    configure("reranker = false");
    assert!(Arc::ptr_eq(&loaded, &embedder(&models)));
    assert!(models.reranker().unwrap().is_none());
}

#[test]
fn a_name_that_could_leave_the_cache_or_bend_a_url_is_refused() {
    let folder = TempDir::new().unwrap();
    for value in ["'a/..'", "'a/b/c'", "'a/b?c'", "'a--b/c'", "'bare'", "''", "true", "1"] {
        let error = config(folder.path(), &format!("model = {value}")).err().unwrap();
        assert!(error.to_string().contains(":2: search.model: expected a Hugging"), "{error}");
    }
}
