//! `mounts/wiki`, with a scripted model.

use serde_json::json;

use crate::support::http::{Reply, Server};
use crate::support::{Output, Project};

/// It repeats a document's first line, and makes up a link and a citation.
fn model() -> Server {
    Server::new(|request| {
        let body = request.json();
        let document = body["messages"][1]["content"].as_str().unwrap();
        let first = document.lines().nth(2).unwrap().trim_start_matches("1: ");
        let page = format!(
            "# Page\n\n{first} [line 1] [line 999]\n\nSee [[returns]] and [[invented]]. `a[[0]]`"
        );
        let reason = if first.contains("endless") { "length" } else { "stop" };
        Reply::json(
            200,
            json!({ "choices": [{ "message": { "content": page }, "finish_reason": reason }] }),
        )
    })
}

fn project(model: &Server) -> Project {
    Project::new(include_str!("../../../mounts/wiki/ctxfs.toml"))
        .env("DOCUMENTS", "raw")
        .env("MODEL_URL", &format!("{}/v1", model.url()))
        .env("MODEL_KEY", "sk-scripted-model")
        .file("compile.py", include_str!("../../../mounts/wiki/compile.py"))
        .file("raw/returns.md", "A refund takes 5 days.\n")
        .file("raw/terms: \"new\".html", "<p>Pay within 30 days.</p>")
        .file("raw/logo.bin", "\0\0\0")
}

fn compile(project: &Project) -> Output {
    project.ctxfs("run --agent wiki -- python3 - scripted < compile.py")
}

#[test]
fn only_what_is_new_or_changed_goes_to_the_model() {
    let model = model();
    let project = project(&model);
    compile(&project).ok().stderr_has("left out knowledge/raw/logo.bin");
    assert_eq!(model.requests().len(), 2);
    assert_eq!(model.last_request().header("authorization"), Some("Bearer sk-scripted-model"));
    let reader = project.mount_as("reader");
    reader.sh("cat memory/shared/wiki/index.md").prints("# Index\n\n- [[returns]]: A refund takes 5 days.\n- [[terms-new-html]]: Pay within 30 days.\n");
    reader
        .sh("cat memory/shared/wiki/pages/terms*")
        .stdout_has("30 days. [line 1]\n\nSee [[returns]] and invented. `a[[0]]`");

    let versions = "tools/ctx/versions memory/shared/wiki";
    let before = reader.sh(versions).stdout;
    compile(&project).ok().stderr_has("no page is out of date");
    assert_eq!((model.requests().len(), reader.sh(versions).stdout), (2, before));

    project.sh("echo 'A refund takes 9 days.' > raw/returns.md").ok();
    reader.sh("tools/ctx/pack refund").stdout_has("[stale: knowledge/raw/returns.md changed]");
    compile(&project).ok();
    assert_eq!(model.requests().len(), 3);
    reader
        .sh("tools/ctx/stale; tools/ctx/pack refund")
        .never_mentions("5 days")
        .never_mentions("[stale");

    project.sh("rm raw/returns.md").ok();
    compile(&project).ok().stderr_has("removed returns");
    reader
        .sh("cd memory/shared/wiki; ls pages; cat index.md pages/*")
        .stdout_has("See returns and")
        .never_mentions("[[returns]]");
    compile(&project).ok();
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn a_page_that_fails_is_told_of_and_tried_again_and_no_other_is_lost() {
    let model = model();
    let project = project(&model).file("raw/long.md", "An endless story.\n");
    project.ctxfs("exec --agent wiki 'cd /context/memory/shared/wiki; mkdir pages; echo Mine > pages/returns.md'").ok();
    compile(&project).exits(1).stderr_has(
        "cannot make long from knowledge/raw/long.md: the model's reply is empty or cut short",
    );
    project.sh("echo 'A short story.' > raw/long.md").ok();
    compile(&project).ok();
    assert_eq!(model.requests().len(), 4);
    project.sh("ctxfs stop; mv raw away").ok();
    compile(&project).exits(1);
    project.sh("ctxfs stop; mkdir raw").ok();
    compile(&project).exits(1).stderr_has("knowledge/raw is empty");
    project.sh("ctxfs stop; rmdir raw; mv away raw").ok();
    let pages = project.mount_as("reader").sh("cd memory/shared/wiki/pages; ls; cat returns.md");
    pages.prints("long.md\nreturns-2.md\nreturns.md\nterms-new-html.md\nMine\n");
}

#[test]
fn a_page_whose_front_matter_an_editor_has_rewritten_is_still_compiled() {
    let model = model();
    let project =
        project(&model).file("raw/.obsidian/app.json", "{}").file("raw/~$lock.txt", "Ada");
    compile(&project).ok();
    assert_eq!(model.requests().len(), 2);
    let edit = |sources: &str, days: u32| {
        let sed = format!(
            r#"sed -i "s|^sources.*|sources:{sources}|" /context/memory/shared/wiki/pages/returns.md"#
        );
        std::fs::write(project.path("edit.sh"), sed).unwrap();
        project.sh(&format!("ctxfs run --agent wiki -- sh < edit.sh; echo 'It takes {days} days.' > raw/returns.md")).ok();
        compile(&project)
    };
    edit(r"\n  - knowledge/raw/returns.md", 6).ok().stderr_has("wrote returns");
    edit(" ['knowledge/raw/returns.md']", 7).ok().stderr_has("wrote returns");
    for two in
        [" [knowledge/raw/returns.md, memory/b]", r"\n- knowledge/raw/returns.md\n- memory/b"]
    {
        edit(two, 8).exits(1).stderr_has("kept returns: give it one source");
    }
}
