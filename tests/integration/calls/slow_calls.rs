//! A slow call can be ended, and holds up nobody.

use std::time::Duration;

use rustix::process::Signal;

use crate::support::petstore::{self, GET_PET};
use crate::support::{eventually, mcp};

const AT_ONCE: Duration = Duration::from_secs(3);
const SLOW_TOOL: &str = "tools/everything/trigger-long-running-operation --duration 120";

#[test]
fn ctrl_c_ends_a_request_at_once() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let call = project.mount().spawn(&format!("{GET_PET} 99"));
    eventually("the request arrives", || api.requests().len() == 1);
    call.signal(Signal::INT);
    call.wait_at_most(AT_ONCE).exits(130);
    eventually("the daemon hangs up", || api.hang_ups() == 1);
    api.assert_received(&["GET /pets/99"]);
}

#[test]
fn ctrl_c_cancels_a_tool_call_at_the_server() {
    let project = petstore::project(&petstore::api(), &mcp::everything());
    let received = |method| mcp::received(&project, "everything", method);
    let context = project.mount();
    let call = context.spawn(SLOW_TOOL);
    eventually("the call arrives", || received("tools/call") == 1);
    call.signal(Signal::INT);
    call.wait_at_most(AT_ONCE).exits(130);
    eventually("the server is told", || received("notifications/cancelled") == 1);
    context.sh("tools/everything/echo --message again").prints("Echo: again\n");
}

#[test]
fn slow_calls_hold_up_nobody() {
    let api = petstore::api();
    let project = petstore::project(&api, &mcp::everything());
    let context = project.mount();
    let mut slow: Vec<_> = (0..20).map(|_| context.spawn(&format!("{GET_PET} 99"))).collect();
    slow.push(context.spawn(SLOW_TOOL));
    eventually("all are under way", || {
        api.requests().len() == 20 && mcp::received(&project, "everything", "tools/call") == 1
    });

    context.sh(&format!("{GET_PET} 1 | jq .id")).prints("1\n");
    context.sh("tools/everything/echo --message hi").prints("Echo: hi\n");
    context.sh("ls -lR > /dev/null; echo note > memory/note; cat memory/note").prints("note\n");
    assert!(slow.iter_mut().all(|call| call.is_running()));
}

#[test]
fn a_call_that_times_out_exits_4_and_is_not_sent_again() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    project.mount().sh(&format!("{GET_PET} 99 --call-timeout 2s")).exits(4).no_stdout();
    api.assert_received(&["GET /pets/99"]);
}
