//! `reload` brings live views in line with the config.

use crate::support::users::run_as_each_user;
use crate::support::{Output, Project, petstore};

const DOCS: &str = "knowledge.docs.dir = 'docs'\n";

/// Mounts `before` for the agent `a` at `view`. In `script`, `reload` changes to `after`.
#[track_caller]
fn run(before: &str, after: &str, script: &str) -> Vec<Output> {
    let project = || {
        Project::new(&format!("{DOCS}{before}"))
            .file("after.toml", &format!("{DOCS}{after}"))
            .file("petstore.yaml", petstore::DESCRIPTION)
            .file("docs/faq.md", "Five days.\n")
            .file("docs/hr/pay.md", "34,000\n")
    };
    let prelude = r#"
        reload() { cp "$PROJECT/after.toml" "$PROJECT/ctxfs.toml"; ctxfs reload; }
        ctxfs mount --agent a view >&2"#;
    run_as_each_user(project, &format!("{prelude}\n{script}"))
}

#[test]
fn new_sources_and_grants_reach_a_live_view() {
    let api = petstore::api();
    let after = "tools.petstore = { openapi = 'petstore.yaml', base_url = '${API}' }
        agents.a = { read = ['tools/petstore', 'knowledge'], write = ['memory/shared/team'] }";
    let script = format!(
        "cd view; ls -R > /dev/null
         for path in tools/petstore knowledge/docs/faq.md memory/shared/team; do
             refused 'No such file' stat $path
         done
         API={} reload
         {} 1 | jq -r .name
         cat knowledge/docs/faq.md
         echo plan > memory/shared/team/plan.md
         ls tools knowledge",
        api.url(),
        petstore::GET_PET
    );
    for output in run("[agents.a]", after, &script) {
        output
            .prints("Biscuit\nFive days.\nknowledge:\ndocs\n\ntools:\nREADME.md\nctx\npetstore\n");
    }
}

#[test]
fn a_revoked_path_is_gone_at_once_however_well_it_was_cached() {
    let source = "tools.petstore = { openapi = 'petstore.yaml', base_url = 'http://127.0.0.1:1' }";
    let before = format!("{source}\nagents.a.read = ['tools', 'knowledge', 'memory/shared/team']");
    let after = format!("{source}\nagents.a = {{ read = ['knowledge'], hide = ['**/hr'] }}");
    let script = format!(
        r#"cd view
        paths=(knowledge/docs/hr/pay.md knowledge/docs/hr {} tools/petstore memory/shared/team)
        ls -lR > /dev/null; stat "${{paths[@]}}" > /dev/null; cat "${{paths[0]}}" > /dev/null
        exec 3< knowledge/docs/hr/pay.md
        cd knowledge/docs/hr
        reload
        refused 'No such file' cat pay.md
        refused 'No such file' cat <&3
        cd "$PROJECT/view"
        for path in "${{paths[@]}}"; do
            refused 'No such file' stat "$path"; refused 'No such file' cat "$path"
        done
        ls knowledge/docs tools"#,
        petstore::GET_PET
    );
    for output in run(&before, &after, &script) {
        output.prints("knowledge/docs:\nfaq.md\n\ntools:\nREADME.md\nctx\n");
    }
}

#[test]
fn a_file_that_is_open_takes_no_more_once_writing_is_revoked() {
    let script = "exec 3>> view/memory/shared/team/log
                  echo before >&3
                  reload
                  refused 'Permission denied' echo after >&3
                  cat view/memory/shared/team/log";
    let grant = |key| format!("agents.a.{key} = ['memory/shared/team']");
    for output in run(&grant("write"), &grant("read"), script) {
        output.prints("before\n");
    }
}

#[test]
fn a_reload_reaches_a_confined_run() {
    let script = "mkdir ws
        ctxfs run --agent a --workspace ws -- bash -c '
            cat /context/knowledge/docs/hr/pay.md; touch started
            until [ -e done ]; do sleep 0.02; done
            cat /context/knowledge/docs/{hr/pay.md,faq.md}; true' &
        until [ -e ws/started ]; do sleep 0.02; done
        reload; touch ws/done; wait $!";
    let grant = |path| format!("agents.a.read = ['knowledge/docs/{path}']");
    for output in run(&grant("hr"), &grant("faq.md"), script) {
        output.prints("34,000\nFive days.\n").stderr_has("No such file");
    }
}

#[test]
fn an_agent_that_left_the_config_loses_its_grants() {
    for output in
        run("agents.a.read = ['knowledge']", "", "ls view/knowledge; reload; ls view/knowledge")
    {
        output.prints("docs\n");
    }
}

#[test]
fn a_changed_config_is_recorded_once() {
    let script = r#"reload; ctxfs reload
        recorded=$(ctxfs history export --kind config | jq -r .sha256)
        echo "$recorded  ctxfs.toml" | sha256sum --check"#;
    for output in run("agents.a.read = ['knowledge']", "[agents.a]", script) {
        output.prints("ctxfs.toml: OK\n");
    }
}

#[test]
fn a_bad_config_changes_nothing() {
    for (after, why) in [
        ("agents.a.read = [", "invalid TOML"),
        ("agents.a.raed = []", "unknown key"),
        ("[agents.a]\nnotify = ['true']", "move it above the first [table]"),
        ("import = ['missing.json']\n[agents.a]", "missing.json"),
    ] {
        let script = "exits 1 reload; cat view/knowledge/docs/faq.md";
        for output in run("agents.a.read = ['knowledge']", after, script) {
            output.prints("Five days.\n").stderr_has(why).stderr_has("ctxfs.toml:");
        }
    }
}
