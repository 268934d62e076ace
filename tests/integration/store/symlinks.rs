//! Another agent's symlink is served only if it stays inside its space.

use crate::support::errno::EACCES;
use crate::support::eventually;
use crate::support::space::{in_space, project, workers};

#[test]
fn only_its_author_follows_a_link_out_of_a_space() {
    let project = project();
    let [author, reader] = workers(&project);
    for view in [&author, &reader] {
        view.sh("echo private > pad/note").ok();
    }
    in_space(&reader, "ln -s ../../../pad mine; cat mine/note").prints("private\n");
    let make = r#"mkdir -p a/b; echo shared > note
        ln -s ../.. a/b/top; ln -s a/b/top/note inside; ln -s loop loop
        ln -s ../../../pad/note up; ln -s "$PROJECT/ctxfs.toml" absolute; ln -s up chain
        ln -s a/b/top/../../../pad/note through; ln -s mine/note borrowed
        ln -s ../../note a/b/twice; ln -P a/b/twice twice
        cat up chain through"#;
    in_space(&author, make).prints(&"private\n".repeat(3));
    in_space(&reader, "cat inside; readlink inside").prints("shared\na/b/top/note\n");
    in_space(&reader, "cat loop").exits(1).stderr_has("Too many levels");
    for link in ["up", "absolute", "chain", "through", "borrowed", "twice"] {
        in_space(&reader, &format!("cat {link}")).exits(1).no_stdout().stderr_has(EACCES);
        project
            .ctxfs(&format!("cat --agent worker-1 memory/shared/team/{link}"))
            .exits(1)
            .stderr_has("may lead out of its space")
            .no_stdout();
    }
    reader
        .sh("cat state/errors.log")
        .stdout_has("cannot follow memory/shared/team/up: another agent");
    in_space(&reader, "rm up").ok();
}

#[test]
fn a_link_is_judged_where_it_lies_now() {
    let project = project();
    let [mover, reader] = workers(&project);
    in_space(&mover, "mkdir -p a/b; echo shared > note; ln -s ../../note a/b/theirs").ok();
    in_space(&reader, "ln -s ../../note a/b/own; ln -s ../../note a/b/single").ok();
    in_space(&reader, "cat a/b/{theirs,own,single}").prints(&"shared\n".repeat(3));
    in_space(&mover, "mv a/b/single .; mv a/b .").ok();
    for link in ["b/theirs", "b/own", "single"] {
        eventually("the link is refused", || {
            in_space(&reader, &format!("cat {link}")).exits(1).stderr.contains(EACCES)
        });
    }
    in_space(&mover, "mv b a").ok();
    in_space(&reader, "cat a/b/{theirs,own}").prints(&"shared\n".repeat(2));
}
