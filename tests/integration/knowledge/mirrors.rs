//! Documents from a Git server, an rclone remote and a website.

use std::collections::HashMap;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::support::errno::EACCES;
use crate::support::http::{Reply, Server};
use crate::support::{Project, Running, eventually};

const COMMIT: &str = "git add -A && git -c user.name=t -c user.email=t@example.com commit -qm c";
const LIST: &str = "cd knowledge/k && find . ! -type d | cut -c3- | sort | xargs";

/// Runs `line` with `$PORT` set to a free port, until the result is dropped.
fn serve(project: &Project, line: &str) -> (Running, u16) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = project.spawn(&format!("PORT={port}; exec {line}"));
    eventually("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (server, port)
}

fn repository() -> (Project, Running, String) {
    let project = Project::new("")
        .file("served/book.git/docs/a.md", "walrus one\n")
        .file("served/book.git/docs/old.md", "old\n")
        .file("served/book.git/docs/page.html", "<p>page")
        .file("served/book.git/docs/hr/pay.md", "walrus pay\n")
        .file("served/book.git/docs/big.csv", "version https://git-lfs.github.com/spec/v1\n")
        .file("served/book.git/code.rs", "");
    let links = "ln -s \"$PROJECT/ctxfs.toml\" docs/out; ln -s ../../status.json docs/up; ln -s a.md docs/in";
    project.sh(&format!("cd served/book.git; git init -qb main; {links}; chmod +x docs/a.md; {COMMIT}; git tag v1")).ok();
    let daemon = "git daemon --listen=127.0.0.1 --port=$PORT --export-all --base-path=served";
    let (server, port) = serve(&project, daemon);
    (project, server, format!("git://127.0.0.1:{port}/book.git"))
}

#[test]
fn a_repository_is_served_like_a_folder_and_outlives_its_server() {
    let (project, server, url) = repository();
    let config = format!(
        "knowledge.k = {{ git = '{url}', path = 'docs' }}
        knowledge.tagged = {{ git = '{url}', ref = 'v1' }}
        agents.a = {{ read = ['knowledge/k'], hide = ['knowledge/k/hr'] }}"
    );
    let project = project.file("ctxfs.toml", &config);
    project.ctxfs("sync").ok();
    let view = project.mount_as("a");
    view.sh(LIST).prints("a.md in old.md page.html page.html.md\n");
    view.sh("cat knowledge/k/page.html.md; test ! -x knowledge/k/a.md").ok().prints("page\n");
    project
        .sh(&format!("cd served/book.git; echo walrus two > docs/a.md; rm docs/old.md; {COMMIT}"))
        .ok();
    project.ctxfs("sync k").ok().stdout_has("1 fetched, 1 removed");
    eventually("it shows", || view.sh("cat knowledge/k/a.md").stdout == "walrus two\n");
    project
        .ctxfs("sync tagged && ctxfs cat --agent operator knowledge/tagged/docs/a.md")
        .stdout_has("walrus one");

    view.sh("cat state/sources.json").stdout_has("Git LFS");

    drop(server);
    project.ctxfs("sync k").exits(1).stderr_has("stays as it was");
    let mirror = &view.sh("cat state/sources.json").json()[0]["mirror"];
    assert!(mirror["age_seconds"].is_u64() && mirror["failure"].is_string(), "{mirror}");
    eventually("it is indexed", || {
        view.sh("tools/ctx/search walrus").stdout.contains("walrus two")
    });
    view.sh("tools/ctx/search walrus")
        .stderr_has("is a copy from")
        .stderr_has("refresh failed")
        .never_mentions("pay");
}

#[test]
fn an_rclone_remote_refreshes_by_itself_and_fetches_only_what_changed() {
    let project = Project::new("").file("drive/a b.md", "one\n").file("drive/sub/c.md", "same\n");
    let line = "rclone serve webdav drive --addr 127.0.0.1:$PORT --dir-cache-time 0 --user u --pass p -v --log-file log";
    let (_server, port) = serve(&project, line);
    project.sh(&format!("rclone --config remotes config create drive webdav url=http://127.0.0.1:{port} user=u pass=p")).ok();
    let remotes = project.path("remotes").display().to_string();
    let project = project
        .env("RCLONE_CONFIG", &remotes)
        .file("ctxfs.toml", "knowledge.k = { rclone = 'drive:', refresh = '1s' }");
    project.ctxfs("sync").ok().stdout_has("2 files");
    let view = project.mount();
    view.sh("cat knowledge/k/a*").prints("one\n");
    project.sh("echo changed > 'drive/a b.md'").ok();
    eventually("it shows", || view.sh("cat knowledge/k/a*").stdout == "changed\n");
    project.sh("grep -c 'sub/c.md.*GET' log").prints("1\n");
    project.sh("rm -r drive/*; ctxfs sync").exits(1).stderr_has("lists no files");
    view.sh("cat knowledge/k/a*").prints("changed\n");
}

type Pages = Arc<Mutex<HashMap<&'static str, (u16, String)>>>;

/// Each page has its length for an `ETag`. `SITE` in a page stands for the site's address.
fn site(pages: &[(&'static str, &str)]) -> (Server, Pages) {
    let pages: Pages = Arc::new(Mutex::new(
        pages.iter().map(|(path, text)| (*path, (200, (*text).to_owned()))).collect(),
    ));
    let served = pages.clone();
    let server = Server::new(move |request| {
        let path = &request.line()["GET ".len()..];
        let Some((status, text)) = served.lock().get(path).cloned() else {
            return Reply::new(404, "");
        };
        let tag = format!("\"{}\"", text.len());
        if status == 200 && request.header("if-none-match") == Some(&tag) {
            return Reply::new(304, "");
        }
        let kind = if path.contains('.') { "text/plain" } else { "text/html" };
        let text = text.replace("SITE", &format!("http://{}", request.header("host").unwrap()));
        let reply = Reply::new(status, &*text);
        let reply = if status == 302 { reply.header("Location", &text) } else { reply };
        reply.header("Content-Type", kind).header("ETag", &tag)
    });
    (server, pages)
}

fn mirror_of(server: &Server, more: &str) -> Project {
    Project::new(&format!("[knowledge.k]\nweb = '{}/docs/'\n{more}", server.url()))
}

#[test]
fn a_site_is_read_by_its_list_or_else_its_sitemap_or_else_its_links() {
    let pages = [
        ("/docs/llms.txt", "- [Listed](listed.md)"),
        (
            "/sitemap.xml",
            "<urlset><url><loc>SITE/docs/mapped</loc></url><url><loc>SITE/blog</loc></url></urlset>",
        ),
        ("/robots.txt", "User-agent: *\nDisallow: /docs/barred"),
        ("/docs/", "<a href=linked>a</a> <a href=barred>b</a> <a href=/blog>c</a>"),
        ("/docs/listed.md", "listed"),
        ("/docs/mapped", "mapped"),
        ("/docs/linked", "linked"),
    ];
    for (skipped, files) in [
        (0, "listed.md llms.txt\n"),
        (1, "mapped.html mapped.html.md\n"),
        (2, "index.html index.html.md linked.html linked.html.md\n"),
    ] {
        let (server, _) = site(&pages[skipped..]);
        let project = mirror_of(&server, "");
        project.ctxfs("sync").ok();
        project.mount().sh(LIST).prints(files);
        assert!(
            server
                .requests()
                .iter()
                .all(|it| !it.line().contains("barred") && !it.line().contains("blog"))
        );
    }
}

#[test]
fn a_refresh_that_fails_halfway_changes_nothing_and_shows_no_credential() {
    let (server, pages) = site(&[
        ("/docs/", "<a href=a>a</a><a href=b>b</a>"),
        ("/docs/a", "one"),
        ("/docs/b", "bee"),
    ]);
    let token = "tok-51c8e0a7d3b94f26";
    let project = mirror_of(&server, "headers.Authorization = 'Bearer ${SITE_TOKEN}'")
        .env("SITE_TOKEN", token);
    project.ctxfs("sync").ok();
    project.ctxfs("sync").ok().stdout_has("3 files, 0 fetched");
    assert!(
        server.requests().iter().all(|it| it.header("authorization").unwrap().ends_with(token))
    );
    pages.lock().extend([("/docs/a", (200, "second".into())), ("/docs/b", (500, token.into()))]);
    project.ctxfs("sync").exits(1).never_mentions(token);
    let view = project.mount();
    view.sh("cat knowledge/k/[ab].html.md").prints("one\nbee\n");
    view.sh("cat state/sources.json").stdout_has("500").never_mentions(token);
    pages.lock().remove("/docs/b");
    project.ctxfs("sync").ok();
    eventually("it shows", || view.sh("cat knowledge/k/[ab].html.md").stdout == "second\n");
}

#[test]
fn a_site_that_shuts_us_out_takes_no_page_away() {
    let index = "<sitemapindex><sitemap><loc>SITE/1.xml</loc></sitemap><sitemap><loc>SITE/2.xml</loc></sitemap></sitemapindex>";
    let maps = ["a", "b?key=hush"]
        .map(|it| format!("<urlset><url><loc>SITE/docs/{it}</loc></url></urlset>"));
    let pages = [
        ("/sitemap.xml", index),
        ("/1.xml", &maps[0]),
        ("/2.xml", &maps[1]),
        ("/docs/a", "one"),
        ("/docs/b?key=hush", "two"),
        ("/docs/login", "Sign in"),
    ];
    let (server, pages) = site(&pages);
    let project = mirror_of(&server, "");
    project.ctxfs("sync").ok();
    let view = project.mount();
    view.sh(LIST).never_mentions("hush");
    for (path, status) in [("/2.xml", 403), ("/docs/a", 302)] {
        let before = pages.lock().insert(path, (status, "/docs/login".into())).unwrap();
        project.ctxfs("sync").exits(1).stderr_has(path);
        view.sh("cat knowledge/k/*.md").prints("one\ntwo\n");
        pages.lock().insert(path, before);
    }
    pages.lock().remove("/docs/a");
    project.ctxfs("sync").ok();
    view.sh("cat state/sources.json").stdout_has("the site lists it, but does not have it");
}

#[test]
fn browsing_does_not_wait_for_a_first_copy() {
    let server = Server::new(|_| Reply::new(404, "").after(Duration::from_secs(50)));
    let project = mirror_of(&server, "");
    project.sh("timeout 15 ctxfs ls knowledge/k").ok().stdout_has("NOT-FETCHED-YET");
    project
        .mount()
        .sh("timeout 5 tools/ctx/search anything")
        .ok()
        .stderr_has("has not been fetched yet");
}

#[test]
fn inspect_sees_what_is_mirrored() {
    let (server, _) =
        site(&[("/docs/", "<a href=bad>fine walrus</a>"), ("/docs/bad", "POISON walrus")]);
    let config = format!(
        "inspect = ['sh', '-c', '! grep -q POISON']\nknowledge.k.web = '{}/docs/'",
        server.url()
    );
    let project = Project::new(&config);
    project.ctxfs("sync").ok();
    let view = project.mount();
    view.sh("cat knowledge/k/index.html.md").ok().stdout_has("fine");
    view.sh("cat knowledge/k/bad.html knowledge/k/bad.html.md")
        .exits(1)
        .no_stdout()
        .stderr_has(EACCES);
    view.sh("tools/ctx/search walrus; tools/ctx/pack walrus").never_mentions("POISON");
}

#[test]
fn add_tells_each_kind_of_knowledge() {
    let (project, _server, url) = repository();
    let (server, _) = site(&[("/docs/", "<html><p>Hello")]);
    let project = project
        .file("one.txt", "single\n")
        .file("other.txt", "")
        .env("RCLONE_CONFIG_DISK_TYPE", "local");
    let remote = format!("disk:{}", project.path("served/book.git/docs/hr").display());
    for (key, target) in [
        ("git", url),
        ("web", server.url() + "/docs/"),
        ("rclone", remote),
        ("file", "one.txt".into()),
    ] {
        project.ctxfs(&format!("add {key} {target}")).ok();
        project.sh("cat ctxfs.toml").stdout_has(&format!("[knowledge.{key}]\n{key} = "));
    }
    project.ctxfs("sync").ok();
    let view = project.mount();
    view.sh("cd knowledge; cat git/docs/a.md web/index.html.md rclone/pay.md file/*")
        .prints("walrus one\nHello\nwalrus pay\nsingle\n");
    view.sh("ls knowledge/file").prints("one.txt\n");
}
