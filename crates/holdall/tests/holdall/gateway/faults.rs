//! Upstreams that crash, hang, babble or are not there.

use std::process::Command;

use serde_json::{Value, json};

use super::{Agent, ERAS, FIXTURE, LEGACY, MODERN, Probe, fixture, home, listening, python};
use crate::harness::{Mcp, ToolResult, assert_says, eventually, text};

#[test]
fn a_crash_fails_the_calls_in_flight_and_none_is_repeated() {
    for era in ERAS {
        let home = home(json!({"mcpServers": {"only": fixture(era, json!({}))}}));
        let mut agent = Agent::start(&home, &["stdio"], LEGACY);
        agent.result("resources/subscribe", json!({"uri": "test://watched-resource"}));
        let (before, waiting) = (agent.state("")["pid"].take(), agent.begin("tools/call", json!({"name": "hang"})));
        let said = agent.refused("crash", json!({"log": home.path("log")}), "ServiceUnavailable");
        assert_says(&said, "exit status: 3");
        assert_says(&said, "may have taken effect");
        assert_eq!(ToolResult(agent.response(waiting)["result"].take()).fields()["error"], "ServiceUnavailable");

        assert!(agent.state("")["pid"].as_u64().is_some_and(|pid| before != pid));
        assert_eq!(std::fs::read_to_string(home.path("log")).unwrap(), "called\n");
        agent.call("touch", json!({"uri": "test://watched-resource"}));
        agent.hear("notifications/resources/updated");
    }
}

#[test]
fn noise_on_standard_output_is_left_out() {
    let home = home(json!({}));
    let script = format!("echo ready; echo '{{not json'; exec {} {FIXTURE} legacy", python());
    let mut agent = Agent::start(&home, &["wrap", "--", "sh", "-c", &script], LEGACY);
    assert_eq!(agent.call("noisy", json!({})).text(), "Quiet again.");
    assert_says(
        &agent.refused("dictated", json!({"result": "{\"content\": [}"}), "ServiceUnavailable"),
        "broken answer",
    );
    assert_eq!(agent.waiting, [""; 0]);
}

#[test]
fn a_hung_or_absent_upstream_holds_up_no_other() {
    let servers = json!({
        "good": fixture(LEGACY, json!({"list_timeout": 60})),
        "impatient": fixture(LEGACY, json!({"call_timeout": 1, "list_timeout": 60})),
        "mute": {"command": "sleep", "args": [600], "list_timeout": 1},
        "absent": {"command": "no-such-program"},
        "failing": {"command": "false"},
    });
    let home = home(json!({"mcpServers": servers}));
    let mut agent = Agent::start(&home, &["stdio"], LEGACY);
    assert_says(text(&agent.server["instructions"]), "there is no command \"no-such-program\"");
    agent.begin("tools/call", json!({"name": "mute__anything"}));
    agent.begin("tools/call", json!({"name": "good__hang"}));
    assert!(agent.tool_names().contains(&"good__state".into()) && agent.state("good__")["pid"].is_number());
    assert_says(&agent.refused("absent__x", json!({}), "ServiceUnavailable"), "The tool was not called.");
    assert_says(&agent.refused("failing__x", json!({}), "ServiceUnavailable"), "exit status: 1");
    assert_eq!(agent.waiting, [""; 0]);
    assert_says(&agent.refused("impatient__hang", json!({}), "ServiceUnavailable"), "gave no answer in 1");
}

#[test]
fn an_upstream_that_starts_late_is_announced() {
    let script = format!("test -e ready && exec {} {FIXTURE} legacy", python());
    let home = home(json!({"mcpServers": {"late": {"command": "sh", "args": ["-c", script]}}}));
    let mut agent = Agent::start(&home, &["stdio"], LEGACY);
    assert!(!agent.tool_names().contains(&"state".into()));
    std::fs::write(home.path("ready"), "").unwrap();
    agent.hear("notifications/tools/list_changed");
    assert!(agent.tool_names().contains(&"state".into()));
}

#[test]
fn a_list_that_comes_late_is_announced() {
    let home = home(json!({"mcpServers": {"slow": fixture(LEGACY, json!({"list_timeout": 1}))}}));
    let mut agent = Agent::start(&home, &["stdio"], LEGACY);
    agent.call("hold_lists", json!({"held": true}));
    assert!(!agent.tool_names().contains(&"state".into()));
    agent.call("hold_lists", json!({"held": false}));
    agent.hear("notifications/tools/list_changed");
    assert!(agent.tool_names().contains(&"state".into()));
}

#[test]
fn an_http_session_is_renewed_when_it_is_lost_and_ended_when_we_end() {
    let ((upstream, url), home) = (listening(LEGACY, "sse"), home(json!({})));
    let mut agent = Agent::start(&home, &["wrap", &url], LEGACY);
    agent.result("fixture/forget", json!({}));
    assert_eq!(agent.call("test_simple_text", json!({})).text(), "A simple text.");
    drop(agent.process.0.stdin.take());
    assert!(agent.process.0.wait().unwrap().success());

    let mut agent = Agent::start(&home, &["wrap", &url], LEGACY);
    assert_says(&agent.state("")["heard"].to_string(), "DELETE");
    drop(upstream);
    assert_says(&agent.refused("state", json!({}), "ServiceUnavailable"), "could not be reached");
}

#[test]
fn children_and_their_children_end_even_if_we_are_killed() {
    let is_running = |pid: &Value| {
        let state = Command::new("ps").args(["-o", "state=", "-p", &pid.to_string()]).output().unwrap().stdout;
        !matches!(state.trim_ascii(), [] | [b'Z', ..])
    };
    let home = home(json!({}));
    let mut agent = Agent::wrapping(&home, &[]);
    let pids = [agent.state("")["pid"].take(), agent.call("spawn", json!({})).fields()];
    assert!(pids.iter().all(is_running));
    drop(agent);
    eventually(|| !pids.iter().any(is_running));
}

#[test]
fn a_stream_that_is_refused_for_now_is_asked_for_again() {
    let ((_upstream, url), home) = (listening(LEGACY, "sse"), home(json!({})));
    let mut first = Agent::start(&home, &["wrap", &url], LEGACY);
    eventually(|| first.result("fixture/streams", json!({}))["count"] == 1);
    first.result("fixture/refuse_stream", json!({"status": 409}));
    let mut second = Agent::start(&home, &["wrap", &url], LEGACY);
    eventually(|| second.result("fixture/streams", json!({}))["count"] == 2);
}

#[test]
fn a_subscription_that_the_upstream_cancels_is_made_again() {
    let home = home(json!({"mcpServers": {"only": fixture(MODERN, json!({}))}}));
    let mut agent = Agent::start(&home, &["stdio"], LEGACY);
    eventually(|| agent.result("fixture/streams", json!({}))["count"] == 1);
    agent.result("fixture/end_streams", json!({}));
    eventually(|| agent.result("fixture/streams", json!({}))["count"] == 1);
}
