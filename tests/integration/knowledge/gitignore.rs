//! What git ignores is left out of a knowledge folder.

use crate::support::errno::ENOENT;
use crate::support::{Project, View, eventually};

const CONFIG: &str = "knowledge.docs.dir = 'repo/docs'";

fn files(view: &View) -> String {
    let line =
        "cd knowledge/docs; find . ! -type d ! -name .gitignore -printf '%P\\n' | sort | xargs";
    view.sh(line).stdout.trim().to_owned()
}

#[test]
fn the_listing_is_that_of_git() {
    let project = Project::new(CONFIG);
    let make = r"git init -q repo; cd repo; mkdir -p docs/{build,sub/build,sub/deep,logs}
        printf '*.log\n/docs/build/\n!keep.log\n[\n' > .gitignore
        echo private.md > .git/info/exclude; cd docs
        printf '\xef\xbb\xbf.env\r\nlogs/\r\n*.html\r\n' > .gitignore
        printf '!wanted.log\n/top.md\n' > sub/.gitignore
        touch a.md a.log keep.log .env private.md page.html build/out.md logs/keep.log
        touch sub/{wanted.log,other.log,top.md,deep/top.md,build/in.md}
        git ls-files -o --exclude-standard | grep -v gitignore | sort | xargs";
    let expected = "a.md keep.log sub/build/in.md sub/deep/top.md sub/wanted.log";
    project.sh(make).prints(&format!("{expected}\n"));
    project.sh("cd repo/docs; ln -s .env env; ln -s build out; ln -s ../logs/keep.log sub/l").ok();
    let view = project.mount();
    assert_eq!(files(&view), expected);
    for name in [".env", "env", "out/out.md", "sub/l", "build/out.md", "page.html.md"] {
        view.sh(&format!("cat knowledge/docs/{name}")).exits(1).stderr_has("No such file");
    }
}

#[test]
fn changed_rules_apply_at_once() {
    let project = Project::new(CONFIG);
    project.sh("git init -q repo; mkdir -p repo/docs/sub; cd repo/docs; touch a b sub/{c,d}").ok();
    let view = project.mount();
    assert_eq!(files(&view), "a b sub/c sub/d");
    for (change, left) in [
        ("echo c > docs/sub/.gitignore", "a b sub/d"),
        ("echo a > .gitignore", "b sub/d"),
        ("echo b >> .git/info/exclude", "sub/d"),
        ("mv docs/sub docs/old; mkdir docs/sub; touch docs/sub/c", "old/d sub/c"),
        ("rm .gitignore docs/old/.gitignore", "a old/c old/d sub/c"),
    ] {
        project.sh(&format!("cd repo; {change}")).ok();
        eventually(change, || files(&view) == left);
    }
    view.sh("cat knowledge/docs/b").exits(1).stderr_has(ENOENT);
}

#[test]
fn an_ignored_dir_is_served_and_a_key_serves_everything() {
    let project = Project::new(CONFIG);
    let make = "git init -q repo; cd repo; mkdir docs; touch docs/{a,b}
        echo '*' > .gitignore; echo b > docs/.gitignore";
    project.sh(make).ok();
    let view = project.mount();
    assert_eq!(files(&view), "a");
    project.sh("printf '\\nknowledge.docs.gitignore = false' >> ctxfs.toml; ctxfs reload").ok();
    eventually("all is served", || files(&view) == "a b");
}

#[test]
fn braces_are_literal() {
    let project = Project::new(CONFIG);
    let make = r"git init -q repo; mkdir -p 'repo/docs/{{name}}'; cd repo/docs
        printf '%s\n' '{{name}}/' 'x{y' '*.{c,d}' 'e\{' 'f[{]' > .gitignore
        touch '{{name}}/a' 'x{y' 'a.{c,d}' 'e{' 'f{' a.c name
        git ls-files -o --exclude-standard | grep -v gitignore | sort | xargs";
    project.sh(make).prints("a.c name\n");
    assert_eq!(files(&project.mount()), "a.c name");
}

#[test]
fn a_link_to_what_is_left_out_is_left_out() {
    let project = Project::new(CONFIG);
    let make = "git init -q repo/docs; cd repo/docs; echo .env > .gitignore; touch .env a
        mkfifo pipe; ln -s pipe piped; ln -s .git/config git; ln -s loop loop
        ln -s .env env; ln -s env env2; ln -s ../../ctxfs.toml out; ln -s out out2
        ln -s a b; ln -s b c";
    project.sh(make).ok();
    let view = project.mount();
    assert_eq!(files(&view), "a b c");
    view.sh("grep -R needle knowledge").exits(1).no_stderr();
}
