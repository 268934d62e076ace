//! `mounts/distil`, as an agent's `after`.

use serde_json::json;

use crate::support::http::Server;
use crate::support::petstore::{self, ADD_PET, DELETE_PET, GET_PET};
use crate::support::{Output, Project};

const CONFIG: &str = r#"
[agents.keeper]
allow = ["tools/petstore"]
sandbox.read = ["${PROJECT}/distil"]
after = ["python3", "@/distil/distil.py"]
"#;
const HOSTILE: &str = "\"\"\" ''' $(touch /context/memory/ran) {0} %s \\\n`id` é";

fn project(api: &Server) -> Project {
    let project = petstore::project(api, CONFIG);
    let config = std::fs::read_to_string(project.path("ctxfs.toml")).unwrap();
    let config = config.replace("@/", project.path("").to_str().unwrap());
    let script = include_str!("../../../mounts/distil/distil.py");
    project.file("ctxfs.toml", &config).file("distil/distil.py", script).file("hostile", HOSTILE)
}

/// Its stdin is [`HOSTILE`].
fn agent(project: &Project, line: &str) -> Output {
    project.ctxfs(&format!("run --agent keeper -- bash -ec '{line}' < hostile"))
}

fn adopt(name: &str) -> String {
    format!("{GET_PET} 2 || [ $? = 1 ]; {GET_PET} 1; {ADD_PET} --name {name}")
}

const COUNT: &str = "ls memory/procedures | wc -l";

#[test]
fn a_recurring_sequence_becomes_a_procedure_that_runs() {
    let api = petstore::api();
    let project = project(&api);
    agent(&project, &adopt("Ada")).ok();
    agent(&project, &format!("{}; exit 1", adopt("Failed"))).exits(1);
    agent(&project, COUNT).prints("0\n");
    agent(&project, &adopt("Bo")).ok();
    agent(&project, COUNT).prints("1\n");

    let run = "name=$(ls memory/procedures); $name --help; $name --name \"$(cat)\"";
    agent(&project, run)
        .ok()
        .stdout_has("PROPOSED")
        .stdout_has("--name TEXT")
        .stdout_has("Biscuit");
    assert_eq!(api.requests().last().unwrap().json(), json!({ "name": HOSTILE }));
}

#[test]
fn a_proposal_that_was_edited_or_deleted_stays_so() {
    let api = petstore::api();
    let project = project(&api);
    agent(&project, &adopt("Ada")).ok();
    agent(&project, &adopt("Bo")).ok();
    let edit = "echo mine > memory/procedures/proposed-*; rm memory/procedures/.distilled";
    agent(&project, &format!("{edit}; {}", adopt("Cy"))).ok();
    agent(&project, "cat memory/procedures/*; rm memory/procedures/*").prints("mine\n");
    agent(&project, &adopt("Di")).ok();
    agent(&project, COUNT).prints("0\n");
}

#[test]
fn recorded_values_stay_text_and_nothing_is_confirmed_unasked() {
    let api = petstore::api();
    let project = project(&api);
    for _ in 0..2 {
        agent(&project, &format!("{ADD_PET} --name \"$(cat)\"; {DELETE_PET} 1 --confirm")).ok();
    }
    agent(&project, "memory/procedures/*").exits(3).stderr_has("stopped at step 2 of 2");
    assert_eq!(api.requests().last().unwrap().json(), json!({ "name": HOSTILE }));
    agent(&project, "memory/procedures/* --confirm; [ ! -e memory/ran ]").ok();
    assert_eq!(api.requests().last().unwrap().line(), "DELETE /pets/1");
}
