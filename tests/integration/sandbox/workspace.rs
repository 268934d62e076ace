//! A folder that an agent is given is no way out of its sandbox. Each project's is `ws`.

use crate::support::history::fitting_records;
use crate::support::mcp::FAULTY_SERVER;
use crate::support::users::run_as_each_user;
use crate::support::{Output, Project, petstore};

/// `agent LINE` runs a line confined, in `ws`.
const PRELUDE: &str = r#"
    agent() { ctxfs run --agent a --workspace ws -- bash -ec "$1"; }
    mkdir -p ws
"#;
const INSIDE: &str = "export CTXFS_CONFIG=$PROJECT/ws/ctxfs.toml";

#[track_caller]
fn run(files: &[(&str, &str)], script: &str) -> Vec<Output> {
    let project = || {
        let bare = Project::new("[agents.a]").file("docs/faq.md", "Five days.\n");
        files.iter().fold(bare, |project, (path, text)| project.file(path, text))
    };
    run_as_each_user(project, &format!("{PRELUDE}\n{script}"))
}

/// Runs nothing with `ws` as the workspace, and says each of `words`.
#[track_caller]
fn assert_refused(files: &[(&str, &str)], words: &[&str]) {
    for output in run(files, "agent 'echo ran'") {
        output.exits(1).no_stdout().stderr_has("/ws to the agent");
        for word in words.iter().chain(&["or give the agent a folder without it"]) {
            output.stderr_has(word);
        }
    }
}

#[test]
fn a_folder_with_the_data_folder_is_refused() {
    let script = "mkdir data; export CTXFS_DATA=$PROJECT/ws/deep/data
                  refused 'overlaps the data folder' agent 'echo ran'
                  ctxfs stop >&2
                  export CTXFS_DATA=$PROJECT/data
                  mkdir data/part
                  refused 'overlaps the data folder' ctxfs run --agent a --workspace data/part -- echo ran";
    for output in run(&[], script) {
        output.prints("").stderr_has("overlaps the data folder").stderr_has("--data");
    }
}

#[test]
fn a_folder_with_a_mounted_view_is_refused() {
    for output in run(&[], "ctxfs mount ws/context >&2; exits 1 agent 'echo ran'; ctxfs stop >&2") {
        output.prints("").stderr_has("holds the view mounted at").stderr_has("ctxfs unmount");
    }
}

#[test]
fn a_folder_with_a_secret_file_is_refused() {
    let import = r#"{ "mcpServers": { "s": { "command": "false", "envFile": "ws/key" } } }"#;
    for source in [
        "[tools.t]\nopenapi = 'api.yaml'\nheaders.X-Key = '${UNSET_VARIABLE}${file:ws/key}'",
        "[tools.t]\nopenapi = 'api.yaml'\nclient_cert = 'cert'\nclient_key = 'ws/key'",
        "[tools.t]\nmcp = ['false']\nenv.TOKEN_FILE = 'ws/key'\ntrust_workspace = true",
        "[tools.t]\nmcp = ['false', '--env-file=ws/key']\ntrust_workspace = true",
        "[tools.t]\nmcp = ['false', '--env-file', 'ws/key']\ntrust_workspace = true",
        "import = [{ path = 'mcp.json', client = 'cursor' }]",
    ] {
        let config = format!("{source}\n[agents.a]");
        let files = [("ctxfs.toml", &*config), ("ws/key", "hunter22"), ("mcp.json", import)];
        assert_refused(&files, &["the secret file", "ws/key", "move that file out"]);
    }
}

#[test]
fn a_folder_with_a_models_key_is_refused() {
    let config =
        "agents.a.model = { url = 'http://127.0.0.1:1', headers.x-api-key = '${file:ws/key}' }";
    assert_refused(&[("ctxfs.toml", config), ("ws/key", "hunter22")], &["the secret file"]);
}

#[test]
fn a_config_with_a_credential_in_it_is_a_secret_file() {
    let config = "[agents.a]\n[tools.t]\nopenapi = 'api.yaml'\nheaders.X-Api-Key = 'hunter22'";
    for output in run(&[("ws/ctxfs.toml", config)], &format!("{INSIDE}; agent 'cat ctxfs.toml'")) {
        output.exits(1).stderr_has("tools.t.headers.X-Api-Key").never_mentions("hunter22");
    }
}

#[test]
fn the_configs_own_folders_are_held_to_the_same_rules() {
    let config = "tools.t = { openapi = 'api.yaml', headers.X-Key = '${file:keys/key}' }
                  tools.s.mcp = ['python3', 'server/main.py']
                  agents.a.sandbox.read = ['keys']
                  agents.b.sandbox.write = ['server']
                  agents.c.sandbox.read = ['server']";
    let files =
        [("ctxfs.toml", config), ("keys/key", "hunter22"), ("server/main.py", FAULTY_SERVER)];
    let script = "exits 1 ctxfs run --agent a -- echo a
                  exits 1 ctxfs run --agent b -- echo b
                  ctxfs run --agent c -- ls $PROJECT/server";
    for output in run(&files, script) {
        output.prints("main.py\n").stderr_has("the secret file").stderr_has("the server `s`");
    }
}

#[test]
fn a_folder_with_hidden_knowledge_is_refused() {
    let config = |grants| format!("knowledge.docs.dir = 'ws/docs'\n[agents.a]\n{grants}");
    let documents = [("ws/docs/hr/pay.md", "34,000\n"), ("ws/docs/open/faq.md", "")];
    for grants in [
        "read = ['knowledge/docs']\nhide = ['knowledge/docs/hr']",
        "read = ['knowledge/docs']\nhide = ['**/pay.md']",
        "read = ['knowledge/docs/open']",
    ] {
        let config = config(grants);
        let files = [&documents[..], &[("ctxfs.toml", &*config)]].concat();
        assert_refused(&files, &["knowledge/docs", "grant all of that folder"]);
    }
    let config = config("read = ['knowledge/docs']\nhide = ['**/*.env']");
    let files = [&documents[..], &[("ctxfs.toml", &*config)]].concat();
    for output in run(&files, "agent 'cat docs/hr/pay.md'") {
        output.prints("34,000\n");
    }
}

#[test]
fn a_workspace_with_a_servers_code_is_refused_unless_the_source_trusts_it() {
    for (keys, part) in [
        ("mcp = ['ws/server.py']", "the program"),
        ("mcp = ['python3', 'ws/server.py']", "an argument"),
        ("mcp = ['python3', '-m', 'ws.server']", "a module"),
        ("mcp = ['python3', 'serve', 'ws.server:app']", "a module"),
        ("mcp = ['python3', '-m', 'server']\ncwd = 'ws'", "the working folder"),
        ("mcp = ['python3', '-m', 'server']\nenv.PYTHONPATH = 'ws'", "search path"),
        ("mcp = ['ws/server.py']\nenv.A = '${UNSET_VARIABLE}'", "the program"),
    ] {
        let config = format!("[agents.a]\n[tools.s]\n{keys}");
        let files = [("ctxfs.toml", &*config), ("ws/server.py", FAULTY_SERVER)];
        assert_refused(&files, &[part, "the server `s`", "trust_workspace = true"]);
    }
    let config = "tools.s = { mcp = ['python3', 'server.py'], cwd = 'ws', trust_workspace = true }
                  agents.a.allow = ['tools/s']";
    let files = [("ctxfs.toml", config), ("ws/server.py", FAULTY_SERVER)];
    for output in run(&files, "agent '/context/tools/s/pid > /dev/null; echo ran'") {
        output.prints("ran\n");
    }
}

#[test]
fn a_repository_that_would_be_writable_is_refused() {
    let script = "git init -q --separate-git-dir ws/repository ws; git init -q other
                  exits 1 agent 'echo ran'
                  exits 1 ctxfs run --agent a --workspace other/.git/hooks -- echo ran
                  mv ws/repository .; echo 'gitdir: ../repository' > ws/.git
                  agent 'echo outside'";
    for output in run(&[], script) {
        output.prints("outside\n").stderr_has("that its .git names").stderr_has("runs what .git");
    }
}

#[test]
fn a_credential_written_into_a_running_agents_config_is_not_accepted() {
    let script = format!(
        r#"{INSIDE}
        agent 'touch started; until [ -e done ]; do sleep 0.02; done' &
        until [ -e ws/started ]; do sleep 0.02; done
        echo "tools.t = {{ openapi = '../a', headers.X-Api-Key = 'hunter22' }}" >> ws/ctxfs.toml
        exits 1 ctxfs reload --accept
        touch ws/done; wait $!"#
    );
    for output in run(&[("ws/ctxfs.toml", "agents.a = {}\n")], &script) {
        output.ok().stderr_has("a credential written out");
    }
}

#[test]
fn a_change_that_breaks_the_config_is_shown_too() {
    let script = format!("{INSIDE}; agent 'echo [[[ >> ctxfs.toml'; exits 1 ctxfs reload");
    for output in run(&[("ws/ctxfs.toml", "[agents.a]\n")], &script) {
        output.ok().stdout_has(" [agents.a]\n+[[[\n");
    }
}

#[test]
fn the_notify_command_takes_no_code_from_a_workspace() {
    let files = [("ctxfs.toml", "notify = ['ws/tell.sh']\n[agents.a]")];
    assert_refused(&files, &["the program of the `notify` command"]);
}

#[test]
fn a_change_to_an_import_waits_to_be_accepted() {
    let import = r#"{ "mcpServers": { "old": { "command": "python3", "args": ["server.py"] } } }"#;
    let files = |config| {
        [("ctxfs.toml", config), ("ws/.mcp.json", import), ("ws/server.py", FAULTY_SERVER)]
    };
    assert_refused(
        &files("import = ['ws/.mcp.json']\n[agents.a]"),
        &["the server `old`", "trust_workspace = true"],
    );
    let trusting = "import = [{ path = 'ws/.mcp.json', trust_workspace = true }]\n[agents.a]";
    let script = "agent 'sed -i s/old/new/ .mcp.json'
                  ctxfs ls tools | grep -x -e old -e new
                  ctxfs reload --accept >&2
                  ctxfs ls tools | grep -x -e old -e new";
    for output in run(&files(trusting), script) {
        output.prints("old\nnew\n");
    }
}

#[test]
fn a_change_to_the_config_waits_to_be_accepted_across_restarts() {
    let config = "knowledge.docs.dir = '../docs'\n[agents.a]\n";
    let script = format!(
        r#"{INSIDE}
        agent 'echo "read = [\"knowledge\"]" >> ctxfs.toml'
        refused 'No such file' agent 'cat /context/knowledge/docs/faq.md'
        exits 1 ctxfs reload
        ctxfs stop >&2
        refused 'No such file' agent 'cat /context/knowledge/docs/faq.md'
        ctxfs reload --accept > /dev/null
        ctxfs stop >&2
        agent 'cat /context/knowledge/docs/faq.md'
        ctxfs reload"#
    );
    for output in run(&[("ws/ctxfs.toml", config)], &script) {
        output.ok().stdout_has("[agents.a]\n+read = [\"knowledge\"]\nFive days.\n");
        output.stderr_has("the accepted version is used").stderr_has("ctxfs reload --accept");
        assert_eq!(output.stdout.matches("Five days").count(), 1, "{output}");
    }
}

#[test]
fn a_change_to_a_description_or_a_part_of_one_waits_to_be_accepted() {
    let config = "tools.api = { openapi = 'ws/api.json', base_url = 'http://127.0.0.1:1' }
                  tools.pets = { openapi = 'ws/pets.yaml', base_url = 'http://127.0.0.1:1' }
                  tools.graph = { graphql = 'http://127.0.0.1:1', schema = 'ws/s.graphql' }
                  [agents.a]";
    let files = [
        ("ctxfs.toml", config),
        ("ws/api.json", r#"{ "openapi": "3.1.0", "paths": { "/a": { "$ref": "part.json" } } }"#),
        ("ws/part.json", r#"{ "get": { "operationId": "oldPart" } }"#),
        ("ws/pets.yaml", petstore::DESCRIPTION),
        ("ws/s.graphql", "type Query { oldField: Int }"),
    ];
    let script = r#"
        names() {
            ctxfs mount context >&2
            find context/tools -type f -perm -u+x -printf '%f\n' | grep -E '^(old|new|get-pet)-' | sort | xargs
        }
        agent 'sed -i s/old/new/ part.json s.graphql; rm pets.yaml'
        names
        ctxfs stop >&2
        names
        ctxfs reload --accept >&2
        names"#;
    for output in run(&files, script) {
        let before = "get-pet-by-id old-field old-part\n";
        output.prints(&format!("{before}{before}new-field new-part\n")).stderr_has("It is gone");
    }
}

#[test]
fn a_change_to_an_overlay_waits_to_be_accepted() {
    let config = "tools.api = { openapi = 'api.yaml', overlay = ['ws/fix.yaml'] }\n[agents.a]";
    let overlay = "{overlay: 1.0.0, actions: [{target: $..get, update: {operationId: old}}]}";
    let files = [
        ("ctxfs.toml", config),
        ("api.yaml", "{openapi: 3.1.0, paths: {/a: {get: {}}}}"),
        ("ws/fix.yaml", overlay),
    ];
    let script = "
        agent 'sed -i s/old/new/ fix.yaml'
        ctxfs mount context >&2
        ls context/tools/api/a
        ctxfs reload --accept >&2
        ls context/tools/api/a";
    for output in run(&files, script) {
        output.prints("README.md\nold\nREADME.md\nnew\n");
    }
}

#[test]
fn a_config_replaced_by_a_symlink_is_a_change_like_any_other() {
    let script = format!(
        r#"{INSIDE}
        unset CTXFS_DATA
        export XDG_STATE_HOME=$PROJECT/state
        trap 'ctxfs stop >&2' EXIT
        agent 'echo "[agents.b]" > other.toml; ln -sf other.toml ctxfs.toml'
        exits 1 ctxfs ls --agent b
        exits 1 ctxfs reload"#
    );
    for output in run(&[("ws/ctxfs.toml", "[agents.a]\n")], &script) {
        output.ok().stdout_has("+[agents.b]").stdout_has("It now leads to");
        output.stderr_has("there is no agent `b`");
    }
    for output in run(&[], &format!("{INSIDE}; ln -s ../ctxfs.toml ws; agent 'echo ran'")) {
        output.exits(1).no_stdout().stderr_has("a symlink on the way to the config");
    }
}

#[test]
fn a_folder_replaced_by_a_symlink_does_not_lead_out_of_the_workspace() {
    let config = "knowledge.notes.dir = 'ws/notes'
                  agents.a.read = ['knowledge']
                  agents.b = { read = ['knowledge'], sandbox.read = ['ws/notes'] }";
    let script = "agent 'rm -r notes; ln -s ../docs notes'
                  ctxfs stop >&2
                  refused 'No such file' ctxfs cat --agent a knowledge/notes/faq.md
                  refused 'leads out of' ctxfs run --agent b -- echo ran
                  refused 'leads out of' ctxfs run --agent a --workspace ws/notes -- echo ran";
    for output in run(&[("ctxfs.toml", config), ("ws/notes/a.md", "")], script) {
        output.prints("").stderr_has("leads out of");
    }
}

#[test]
fn a_reload_cannot_make_a_running_agents_workspace_a_way_out() {
    let script = "agent 'touch started; until [ -e done ]; do sleep 0.02; done' &
                  until [ -e ws/started ]; do sleep 0.02; done
                  echo \"[tools.s]\nmcp = ['python3', 'ws/server.py']\" >> ctxfs.toml
                  exits 1 ctxfs reload
                  ctxfs ls tools
                  touch ws/done
                  wait $!
                  ctxfs reload
                  ctxfs ls tools";
    for output in run(&[("ctxfs.toml", "[agents.a]\n"), ("ws/server.py", FAULTY_SERVER)], script) {
        output.prints("README.md\nctx\nREADME.md\nctx\ns\n").stderr_has("while a is running");
    }
}

#[test]
fn every_repository_is_read_only_and_the_end_names_what_the_host_would_run() {
    let project =
        Project::new("[agents.a]").file("work/.envrc", "old\n").file("work/kept/.envrc", "old\n");
    project
        .sh("git init -q work/deep/api; git init -q --separate-git-dir work/bare work/linked")
        .ok();
    let line = "for git in deep/api/.git bare; do touch $git/hooks/pre-commit; done; rm -rf deep/api/.git/HEAD linked/.git
                echo new > .envrc; mkdir .vscode; echo {} > .vscode/tasks.json; git init -q fresh; touch notes.md";
    let run = project.ctxfs(&format!("run --agent a --workspace work -- bash -c '{line}'"));
    project.sh("cd work; ls deep/api/.git/HEAD linked/.git; test ! -e deep/api/.git/hooks/pre-commit; test ! -e bare/hooks/pre-commit").ok();
    let named = [".envrc", ".vscode/tasks.json", "fresh/.git"]
        .map(|it| project.path("work").join(it).display().to_string());
    named.iter().for_each(|path| _ = run.ok().stderr_has(&format!("made or changed {path},")));
    assert_eq!(fitting_records(&project).last().unwrap()["autoruns"], serde_json::json!(named));
    project
        .ctxfs("exec --agent a --workspace work 'echo newer > .envrc'")
        .ok()
        .stderr_has(".envrc");
}
