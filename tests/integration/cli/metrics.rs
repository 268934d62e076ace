//! `state/metrics`.

use std::collections::HashMap;

use serde_json::json;

use crate::support::errno::ENOENT;
use crate::support::fleet::{ADD, Fleet};
use crate::support::http::{Reply, Server};
use crate::support::petstore::{self, DELETE_PET, GET_PET};
use crate::support::{Project, View, eventually};
use ctxfs_testing::cluster::control;

struct Samples(HashMap<String, f64>);

impl Samples {
    #[track_caller]
    fn of(view: &View) -> Self {
        let output = view.sh("cat state/metrics");
        let mut samples = HashMap::new();
        for line in output.ok().stdout.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let series = series.strip_prefix("ctxfs_").unwrap().replace('"', "'");
            assert_eq!(samples.insert(series, value.parse().unwrap()), None, "{line} is repeated");
        }
        Self(samples)
    }

    #[track_caller]
    fn are(&self, expected: &[(&str, u32)]) {
        for &(series, value) in expected {
            assert_eq!(self.0.get(series), Some(&value.into()), "{series} in {:#?}", self.0);
        }
    }
}

#[test]
fn calls_are_counted_and_timed_and_outlast_their_view() {
    let api = petstore::api();
    let project = petstore::project(&api, "[knowledge.gone]\ndir = 'gone'");
    let context = project.mount();
    let triage = project.mount_as("triage");
    triage.sh(&format!("{GET_PET} 1; {GET_PET} 1; {GET_PET} 2")).exits(1);
    triage.sh(&format!("{GET_PET} 99 --call-timeout 1.1")).exits(4);
    context.sh(&format!("{DELETE_PET} 1")).exits(3);
    Samples::of(&context).are(&[("views{agent='triage',confined='false'}", 1)]);
    project.ctxfs("unmount triage").ok();

    let samples = Samples::of(&context);
    samples.are(&[
        ("calls_total{agent='triage',source='petstore',exit='0'}", 2),
        ("calls_total{agent='triage',source='petstore',exit='1'}", 1),
        ("calls_total{agent='triage',source='petstore',exit='4'}", 1),
        ("call_duration_seconds_bucket{source='petstore',le='1'}", 3),
        ("call_duration_seconds_bucket{source='petstore',le='+Inf'}", 4),
        ("call_duration_seconds_count{source='petstore'}", 4),
        ("refusals_total{agent='operator',kind='call'}", 1),
        ("source_up{source='petstore',kind='openapi'}", 1),
        ("source_up{source='gone',kind='folder'}", 0),
        ("views{agent='operator',confined='false'}", 1),
    ]);
    assert!((1.1..10.0).contains(&samples.0["call_duration_seconds_sum{source='petstore'}"]));
    assert!(!samples.0.contains_key("views{agent='triage',confined='false'}"));
}

#[test]
fn only_the_operator_has_it_whatever_is_granted() {
    let project = Project::new("[agents.all]\nallow = ['**']");
    let all = project.mount_as("all");
    all.sh("ls state").ok().never_mentions("metrics");
    all.sh("cat state/metrics").exits(1).stderr_has("No such file");
    project.ctxfs("cat --agent all state/metrics").exits(1).stderr_has(ENOENT).no_stdout();
    project.ctxfs("cat state/metrics").ok().stdout_has("ctxfs_views{agent=\"all\"");
}

#[test]
fn a_run_shows_with_its_refusals_tokens_and_waiting_request() {
    let usage = json!({ "usage": { "input_tokens": 7, "output_tokens": 3 } });
    let model = Server::new(move |_| Reply::json(200, usage.clone()));
    let other = petstore::api();
    let config = format!(
        "[agents.scout]\nban = ['uname']\nmodel = {{ url = '{}', url_var = 'MODEL', record = true }}",
        model.url()
    );
    let script = format!(
        r#"uname; touch tools/x; curl -s --noproxy '' -x "$MODEL" {}; curl -s -d {{}} "$MODEL/v1/messages"
           ask 'May I?'"#,
        other.url()
    );
    let project = Project::new(&config).file("agent.sh", &script);
    let context = project.mount();
    let run = context.spawn(r#"ctxfs run --agent scout -- bash -c "$(cat "$PROJECT/agent.sh")""#);
    eventually("the request waits", || Samples::of(&context).0["approvals_waiting"] == 1.0);
    let samples = Samples::of(&context);
    samples.are(&[
        ("views{agent='scout',confined='true'}", 1),
        ("refusals_total{agent='scout',kind='program'}", 1),
        ("refusals_total{agent='scout',kind='file'}", 1),
        ("refusals_total{agent='scout',kind='connection'}", 1),
        ("model_tokens_total{agent='scout',direction='input'}", 7),
        ("model_tokens_total{agent='scout',direction='output'}", 3),
    ]);
    let age =
        jiff::Timestamp::now().as_second() as f64 - samples.0["approvals_oldest_timestamp_seconds"];
    assert!((0.0..60.0).contains(&age), "{age}");
    project.ctxfs("answer 1 yes").ok();
    run.wait().ok();
    Samples::of(&context).are(&[("approvals_waiting", 0)]);
    other.assert_received(&[]);
}

#[test]
fn a_quota_covers_memory_and_pad_as_the_agent_is_told() {
    let project = Project::new("[agents.ada]\nquota = '1MB'");
    let context = project.mount();
    let ada = project.mount_as("ada");
    ada.sh("head -c 30000 /dev/zero | tee pad/a > memory/a").ok();
    let quota = ada.sh("jq .quota state/agent.json").json();
    let told = |key: &str| u32::try_from(quota[key].as_u64().unwrap()).unwrap();
    assert!(told("used") > 60_000);
    let samples = Samples::of(&context);
    samples.are(&[
        ("quota_used_bytes{space='memory/ada'}", told("used")),
        ("quota_limit_bytes{space='memory/ada'}", told("limit")),
    ]);
    assert!(samples.0["store_used_bytes"] > told("used").into(), "the operator's files count too");
}

#[test]
fn it_answers_while_the_database_is_away_and_invents_nothing() {
    let fleet = Fleet::new("");
    let context = fleet.hosts[0].mount();
    context.sh(ADD).ok();
    Samples::of(&context).are(&[("store_up{engine='postgres'}", 1), ("approvals_waiting", 0)]);
    control("stop", fleet.cluster.folder.path());
    eventually("it has noticed", || fleet.hosts[0].status()["store"]["available"] == false);
    let samples = Samples::of(&context);
    samples.are(&[
        ("store_up{engine='postgres'}", 0),
        ("calls_total{agent='operator',source='api',exit='0'}", 1),
    ]);
    assert!(!samples.0.contains_key("approvals_waiting"));
    control("start", fleet.cluster.folder.path());
}
