//! A confined run's proxy: granted hosts, the model's key, and their records. Every server is the
//! test's own, on loopback, and no name but `localhost` is looked up.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::history::records_of_kind;
use crate::support::http::{Reply, Server};
use crate::support::node::NodeServer;
use crate::support::tls::MAKE_CERTIFICATES;
use crate::support::users::{can_test_as_root, run_without_root};
use crate::support::{Output, Project, system};

const KEY: &str = "sk-test-91c4e07b5a2d";

/// Runs a script in the project's folder.
type User = fn(&Project, &str) -> Output;

fn as_each_user(test: impl Fn(User)) {
    system::require_fuse();
    test(Project::sh);
    if can_test_as_root() {
        test(run_without_root);
    }
}

fn project(keys: &str) -> Project {
    Project::new(&format!("[agents.scout]\n{keys}")).env("MODEL_KEY", KEY)
}

fn model(url: &str) -> String {
    format!(
        "[agents.scout.model]\nurl = '{url}'\nurl_var = 'MODEL'\n\
         headers = {{ x-api-key = '${{MODEL_KEY}}' }}\n"
    )
}

/// A line that runs `script` in the sandbox.
fn confined(script: &str) -> String {
    let script = script.replace('\'', r"'\''");
    format!("ctxfs run --agent scout -- bash -e -o pipefail -c '{script}'")
}

fn hello() -> Server {
    Server::new(|_| Reply::new(200, "hello\n"))
}

fn port(url: &str) -> u16 {
    url.rsplit(':').next().unwrap().parse().unwrap()
}

/// These fields of each `connect` record.
fn connections(project: &Project, fields: &[&str]) -> Value {
    let records = records_of_kind(project, "connect").into_iter();
    records.map(|record| Value::from_iter(fields.iter().map(|name| record[name].clone()))).collect()
}

/// Runs `script`, and then takes the project back from its user, to read the history.
fn run_and_keep(user: User, project: Project, script: &str) -> (Output, Project) {
    let output = user(&project, script);
    project.sh("chown -R \"$(id -u)\" .").ok();
    (output, project)
}

#[test]
fn the_network_is_off_without_a_grant() {
    as_each_user(|user| {
        let server = hello();
        let script = format!("env | grep -i _proxy || [ $? = 1 ]; curl -sS {}", server.url());
        user(&project(""), &confined(&script)).exits(7).no_stdout();
        server.assert_received(&[]);
    });
}

#[test]
fn only_a_granted_host_is_reached_and_all_is_recorded() {
    as_each_user(|user| {
        let granted = hello();
        let other = hello();
        let open = port(&granted.url());
        let shut = port(&other.url());
        let script = confined(&format!(
            "curl -sS -H 'Host: elsewhere' -d tea '127.0.0.1:{open}/plain?a=1'
             curl -sS --proxytunnel 127.0.0.1:{open}/tunnel
             curl -sS 127.0.0.1:{shut}
             curl -s --proxytunnel -w '%{{http_connect}}\n' 127.0.0.1:{shut} || [ $? = 56 ]
             curl -s --noproxy '*' 127.0.0.1:{open} || {{ [ $? = 7 ]; echo no way around; }}
             curl -sS -x $http_proxy ftp://127.0.0.1:{open}/"
        ));
        let (output, project) =
            run_and_keep(user, project(&format!("network = ['127.0.0.1:{open}']")), &script);
        output.prints(&format!(
            "hello\nhello\nctxfs: 127.0.0.1:{shut} is not granted; the operator can add it to \
             `network`\n403\nno way around\n\
             ctxfs: this proxy takes an http:// URL, or CONNECT with HOST:PORT\n"
        ));
        granted.assert_received(&["POST /plain?a=1", "GET /tunnel"]);
        let plain = &granted.requests()[0];
        assert_eq!(plain.header("host"), Some(&*format!("127.0.0.1:{open}")));
        assert_eq!((plain.header("proxy-connection"), &*plain.body), (None, &b"tea"[..]));
        other.assert_received(&[]);
        assert_eq!(
            connections(&project, &["agent", "method", "port", "allowed", "address"]),
            json!([
                ["scout", "POST", open, true, "127.0.0.1"],
                ["scout", "CONNECT", open, true, "127.0.0.1"],
                ["scout", "GET", shut, false, null],
                ["scout", "CONNECT", shut, false, null],
                ["scout", "GET", open, false, null],
            ])
        );
    });
}

#[test]
fn a_local_address_needs_a_grant_by_name() {
    as_each_user(|user| {
        let named = hello();
        let unnamed = hello();
        let open = port(&named.url());
        let shut = port(&unnamed.url());
        let script = confined(&format!(
            "curl -sS --noproxy '' localhost:{open} localhost:{shut} 127.0.0.1:{shut}"
        ));
        let keys = format!("network = ['*:{shut}', 'localhost:{open}']");
        let (output, project) = run_and_keep(user, project(&keys), &script);
        output.ok().stdout_has(&format!("hello\nctxfs: localhost:{shut} leads to a local address"));
        unnamed.assert_received(&[]);
        assert_eq!(
            connections(&project, &["host", "allowed"]),
            json!([["localhost", true], ["localhost", false], ["127.0.0.1", false]])
        );
    });
}

#[test]
fn a_grant_that_is_taken_away_ends_open_connections() {
    as_each_user(|user| {
        let server = Server::new(|_| Reply::new(200, "late").after(Duration::from_secs(99)));
        let url = server.url();
        let waits = confined(&format!(
            "cut() {{ curl -fs $1 {url} || case $? in 22 | 52 | 56) echo cut; esac; }}
             cut & cut --proxytunnel; wait"
        ));
        let script = format!(
            "{waits} &
             until [ \"$(ctxfs history export | grep -c '\"connect\"')\" = 2 ]; do sleep 0.05; done
             echo '[agents.scout]' > ctxfs.toml
             ctxfs run --agent scout -- true
             wait $!"
        );
        let project = project(&format!("network = ['127.0.0.1:{}']", port(&url)));
        user(&project, &format!("ctxfs run --agent scout -- true\n{script}")).prints("cut\ncut\n");
    });
}

#[test]
fn the_model_gets_its_key_and_the_agent_never_does() {
    as_each_user(|user| {
        let server = Server::new(|request| {
            let key = request.header("x-api-key").unwrap_or_default();
            Reply::new(401, format!("bad key {key}\n")).header("X-Seen", key)
        });
        let script = confined(
            r#"curl -si -H 'X-Api-Key: unused' -H 'Authorization: Bearer unused' \
                   -H 'Anthropic-Version: 1' -d '{}' "$MODEL/messages?beta=true"
               curl -s --noproxy '' "$MODEL/by-proxy"
               curl -s --noproxy '' --proxytunnel "$MODEL/by-tunnel"
               curl -s --path-as-is "$MODEL/../admin"
               cat /proc/[0-9]*/{environ,cmdline} /context/history/scout/* 2>&1 || true"#,
        );
        let keys = model(&format!("{}/v1", server.url()));
        let (output, project) = run_and_keep(user, project(&keys), &script);
        output.ok().never_mentions(KEY).stdout_has("HTTP/1.1 401").stdout_has("x-seen: ***");
        output.stdout_has("bad key ***\nbad key ***\nbad key ***\nctxfs: the path could lead");
        output.stdout_has("MODEL=http://127.0.0.1:");
        server.assert_received(&[
            "POST /v1/messages?beta=true",
            "GET /v1/by-proxy",
            "GET /v1/by-tunnel",
        ]);
        let first = &server.requests()[0];
        let headers = ["x-api-key", "authorization", "anthropic-version"];
        assert_eq!(headers.map(|name| first.header(name)), [Some(KEY), None, Some("1")]);
        assert_eq!(first.json(), json!({}));
        assert_eq!(
            connections(&project, &["model", "allowed"]),
            json!([[true, true], [true, true], [true, true], [true, false]])
        );
    });
}

#[test]
fn the_models_key_goes_nowhere_else() {
    as_each_user(|user| {
        let other = hello();
        let elsewhere = other.url();
        let server = Server::new(move |request| match request.line() {
            "GET /moved" => Reply::new(307, "").header("Location", &elsewhere),
            _ => Reply::new(200, KEY).header("Content-Encoding", "br"),
        });
        let keys =
            format!("network = ['127.0.0.1:{}']\n{}", port(&other.url()), model(&server.url()));
        let script = format!("curl -sL $MODEL/moved; curl -s $MODEL/packed {}", server.url());
        user(&project(&keys), &confined(&script))
            .ok()
            .stdout_has("hello\nctxfs: the model's reply was withheld")
            .stdout_has("is not granted")
            .never_mentions(KEY);
        assert_eq!(other.last_request().header("x-api-key"), None);
        server.assert_received(&["GET /moved", "GET /packed"]);
    });
}

/// Sends its first event, and the rest only after a second request. The key straddles the pause.
fn pausing_model() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = move |text: &str| -> TcpStream {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{text}").unwrap();
        stream
    };
    thread::spawn(move || {
        let (start, end) = KEY.split_at(9);
        let mut events = answer(&format!("data: one\ndata: {start}"));
        drop(answer(""));
        writeln!(events, "{end}").unwrap();
    });
    url
}

#[test]
fn the_models_reply_streams() {
    as_each_user(|user| {
        let script = "curl -sN $MODEL | { read -r first; echo $first; curl -s $MODEL; cat; }";
        user(&project(&model(&pausing_model())), &confined(script))
            .prints("data: one\ndata: ***\n");
    });
}

#[test]
fn tls_works_to_the_model_to_a_host_and_through_the_operators_proxy() {
    as_each_user(|user| {
        let project = project("");
        project.sh(MAKE_CERTIFICATES).ok();
        let server = NodeServer::start("tls_server.cjs", &[project.path("").to_str().unwrap()]);
        let (url, proxy) = server.address.split_once(' ').unwrap();
        let config = format!(
            "[agents.scout]\nnetwork = ['127.0.0.1:{}', 'api.test']\n{}\
             ca_file = 'ca.pem'\nclient_cert = 'client.pem'\nclient_key = 'client.key'",
            port(url),
            model(url)
        );
        let proxies = ["https_proxy", "HTTPS_PROXY"].map(|name| (name, proxy));
        let direct = ["no_proxy", "NO_PROXY"].map(|name| (name, "127.0.0.1"));
        let project = proxies
            .into_iter()
            .chain(direct)
            .fold(project, |project, (name, value)| project.env(name, value));
        let script = format!("curl -sSk $MODEL/me {url}/me https://api.test/me | jq -c '[.[]]'");
        user(&project.file("ctxfs.toml", &config), &confined(&script))
            .prints("[\"client\",false]\n[null,false]\n[null,true]\n");
    });
}

#[test]
fn nothing_runs_with_a_bad_grant_or_a_key_that_is_missing_or_exposed() {
    let server = hello();
    let usable = model(&server.url());
    as_each_user(|user| {
        for (keys, complaint) in [
            ("network = ['https://localhost']".to_owned(), "a host with no scheme or path"),
            ("model = {}".to_owned(), "add the `url`"),
            (usable.replace("MODEL_KEY", "UNSET_KEY"), "UNSET_KEY"),
            (format!("sandbox.env.K = '${{MODEL_KEY}}'\n{usable}"), "its model's key in \"K\""),
        ] {
            let output = user(&project(&keys), &confined("echo ran"));
            output.exits(1).no_stdout().stderr_has(complaint).never_mentions(KEY);
        }
    });
}

#[test]
fn check_lists_what_an_agent_can_reach() {
    let url = hello().url();
    let project = project(&format!("network = ['*.Example.test', '[::1]:81']\n{}", model(&url)));
    let listed = format!("can reach:\n  *.example.test\n  [::1]:81\n  {url}/ (its model)\n");
    project.ctxfs("check --agent scout").ok().stdout_has(&listed);
    project.sh("env -u MODEL_KEY ctxfs check --agent scout").exits(1).stdout_has("MODEL_KEY");
}

#[test]
fn a_workspace_cannot_hold_the_models_key_or_certificates() {
    let usable = model(&hello().url());
    as_each_user(|user| {
        for (keys, content) in [
            (usable.replace("MODEL_KEY", "file:work/held"), "echo $MODEL_KEY"),
            (
                format!("{usable}client_cert = 'client.pem'\nclient_key = 'work/held'"),
                "cat client.key",
            ),
            (format!("{usable}ca_file = 'work/held'"), "cat ca.pem"),
        ] {
            let project = project(&keys);
            project.sh(&format!("{MAKE_CERTIFICATES}\nmkdir work; {content} > work/held")).ok();
            let output = user(&project, "ctxfs run --agent scout --workspace work -- echo ran");
            output.exits(1).no_stdout().stderr_has("work/held");
        }
    });
}

#[test]
fn a_get_keeps_a_body_of_unknown_length() {
    let server = hello();
    let grant = format!("network = ['127.0.0.1:{}']\n", port(&server.url()));
    let project = project(&(grant + &model(&server.url())));
    for url in [&server.url(), "$MODEL"] {
        let curl = format!("curl -sS -X GET -H 'Transfer-Encoding: chunked' -d '[1]' {url}/a");
        project.sh(&confined(&curl)).prints("hello\n");
        assert_eq!(server.last_request().json(), json!([1]));
    }
}

#[test]
fn a_redirect_of_the_model_can_be_followed_through_the_proxy() {
    let moved = Reply::new(307, "").header("Location", "/v1/new?a=1");
    let server = Server::script([moved, Reply::new(200, "hello\n")]);
    let project = project(&model(&format!("{}/v1", server.url())));
    project.sh(&confined("curl -sSL $MODEL/old")).prints("hello\n");
    server.assert_received(&["GET /v1/old", "GET /v1/new?a=1"]);
}
