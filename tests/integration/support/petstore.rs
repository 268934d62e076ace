//! The demo's API description in front of a recording server, with a few documents.

use std::time::Duration;

use serde_json::json;

use super::Project;
use super::http::{Reply, Server};

pub const DESCRIPTION: &str = include_str!("../../../mounts/demo/petstore.yaml");
pub const TOKEN: &str = "tok-5f0c1e7a9b3d4862";
pub const GET_PET: &str = "tools/petstore/pet/get-pet-by-id";
pub const ADD_PET: &str = "tools/petstore/pet/add-pet";
pub const DELETE_PET: &str = "tools/petstore/pet/delete-pet";

/// Pet 1 is Biscuit, pet 99 takes two minutes to fetch, and no other exists.
pub fn api() -> Server {
    Server::new(|request| match request.line() {
        "GET /pets/1" | "DELETE /pets/1" => Reply::json(200, json!({ "id": 1, "name": "Biscuit" })),
        "GET /pets/99" => Reply::json(200, json!({ "id": 99 })).after(Duration::from_secs(120)),
        "POST /pets" => Reply::json(201, request.json()),
        _ => Reply::json(404, json!({ "message": "no such pet" })),
    })
}

/// Has `tools/petstore`, `knowledge/handbook`, the agent `triage`, and then `more_config`.
pub fn project(api: &Server, more_config: &str) -> Project {
    let config = format!(
        r#"
[tools.petstore]
openapi = "petstore.yaml"
base_url = "{}"
headers = {{ Authorization = "Bearer ${{PETSTORE_TOKEN}}" }}

[knowledge.handbook]
dir = "handbook"

[agents.triage]
read = ["tools/petstore/pet", "knowledge/handbook"]
hide = ["knowledge/handbook/payroll"]

{more_config}"#,
        api.url()
    );
    Project::new(&config)
        .env("PETSTORE_TOKEN", TOKEN)
        .file("petstore.yaml", DESCRIPTION)
        .file("handbook/returns.md", "A refund takes five days.\n")
        .file("handbook/payroll/salaries.md", "The groomer earns 34,000.\n")
}
