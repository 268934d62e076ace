//! A project with a folder of documents, and the agents `ann`, `bo` and `cy`.

use std::fs;

use super::Project;

const CONFIG: &str = "knowledge.docs.dir = 'docs'
    agents.ann = { read = ['knowledge/docs'], hide = ['knowledge/docs/secret*'], may_match_nothing = ['knowledge/docs/secret*'], write = ['memory/shared/team'] }
    agents.bo.read = ['memory/shared/team']
    agents.cy = {}";

/// Has these files in `knowledge/docs`.
pub fn library(files: &[(&str, &str)]) -> Project {
    let project = Project::new(CONFIG);
    fs::create_dir(project.path("docs")).unwrap();
    files.iter().fold(project, |project, (name, text)| project.file(&format!("docs/{name}"), text))
}
