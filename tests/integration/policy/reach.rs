//! No second name for a thing reaches what the view lacks.

use crate::support::Project;
use crate::support::errno::{ENOENT, refusal_of};
use crate::support::petstore::{self, ADD_PET, GET_PET};

const SALARIES: &str = "knowledge/handbook/payroll/salaries.md";

#[test]
fn a_symlink_leads_only_where_its_reader_may_go() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let triage = project.mount_as("triage");
    triage.sh(&format!("ln -s ../{SALARIES} pad/pay; ln -s ../{ADD_PET} pad/add")).ok();
    triage.sh("cat pad/pay").exits(1).stderr_has(ENOENT);
    triage.sh("pad/add --name Rex").exits(127);
    project.ctxfs("cat --agent triage pad/pay").exits(1).stderr_has(ENOENT).no_stdout();
    project.ctxfs("call --agent triage pad/add --name Rex").exits(2).stderr_has("is not an action");

    triage.sh(r#"ln -s "$PROJECT/ctxfs.toml" pad/config"#).ok();
    project.ctxfs("cat --agent triage pad/config").exits(1).stderr_has("leads outside").no_stdout();
    api.assert_received(&[]);
}

#[test]
fn hard_links_and_renames_make_nothing_writable_or_visible() {
    let project = Project::new(
        "agents.writer = { write = ['memory/shared/team'], hide = ['**/*.env'] }
         agents.reader = { read = ['memory/shared/team'], hide = ['memory/shared/team/hr'] }",
    );
    project.mount().sh("cd memory/shared/team; mkdir hr; echo plan | tee plan hr/pay").ok();
    let reader = project.mount_as("reader");
    for line in ["ln plan ../../mine", "ln plan ../../../pad/", "mv plan other", "mv ../team ../b"]
    {
        reader.sh(&format!("cd memory/shared/team; {line}")).exits(1).stderr_has(refusal_of(line));
    }
    for program in ["ln", "mv"] {
        reader.sh(&format!("{program} memory/shared/team/hr/pay pad/")).exits(1).stderr_has(ENOENT);
        let renamed = format!("cd memory/shared/team; {program} plan plan.env");
        project.mount_as("writer").sh(&renamed).exits(1).stderr_has("Permission denied");
    }
    reader.sh("find pad memory -type f").prints("memory/shared/team/plan\n");
}

#[test]
fn the_channel_answers_for_a_hidden_action_as_for_one_that_never_was() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let triage = project.mount_as("triage");
    let call = |path: &str| {
        let frames = format!("action {}\\n{path}arg 6\\n--helpgo 0\\n", path.len());
        let answer = triage.sh(&format!("exec 3<> .ctxfs/call/$$; printf '{frames}' >&3; cat <&3"));
        answer.ok().stdout.replace(path, "PATH")
    };
    assert!(call(GET_PET).ends_with("exit 1\n0"));
    let detour = format!("{GET_PET}/../add-pet");
    for hidden in [ADD_PET, &detour, &format!("pad/../{ADD_PET}"), &format!("/{ADD_PET}")] {
        let answer = call(hidden);
        assert_eq!(answer, call(&hidden.replace("add-pet", "zap-pet")));
        assert!(!answer.ends_with("exit 1\n0"), "{answer}");
    }
    api.assert_received(&[]);
}

#[test]
fn a_symlink_among_documents_never_leads_the_daemon_outside() {
    let project = Project::new("knowledge.docs.dir = 'docs'")
        .file("docs/inner/key", "public")
        .file("private/key", "private");
    project.sh(r#"ln -s ../private/key docs/up; ln -s "$PROJECT/private" docs/out"#).ok();
    let view = project.mount();
    view.sh("ls knowledge/docs; cat knowledge/docs/inner/key").prints("inner\npublic");
    project.sh("rm -r docs/inner; ln -s ../private docs/inner").ok();
    for path in ["up", "out/key", "inner/key"] {
        view.sh(&format!("cat knowledge/docs/{path}")).exits(1).stderr_has(ENOENT).no_stdout();
        project
            .ctxfs(&format!("cat knowledge/docs/{path}"))
            .exits(1)
            .stderr_has(ENOENT)
            .no_stdout();
    }
}
