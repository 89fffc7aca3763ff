//! Many large MCP messages at once, in either direction.

use serde_json::json;

use super::*;

/// Each test asks for more than this, before any copy is counted.
const MOST_MIB: usize = 1100;

fn writing(text: &str) -> String {
    message(
        "tools/call",
        json!({"name": "store_write", "arguments": {"ref": "big", "text": text, "mode": "overwrite"}}),
    )
}

#[test]
fn many_large_calls_at_once_take_turns() {
    let home = Home::new();
    let server = home.serve_under("-n 1024");
    let call = writing(&"a".repeat(30 * MIB));
    let until_taken = || loop {
        let mut connection = server.begin("POST /mcp", call.len());
        connection.send(&call);
        match connection.reply() {
            reply if reply.status == 503 => assert_busy(&reply, "large messages"),
            reply => break assert_eq!(ToolResult(reply.json()["result"].clone()).fields()["size"], 30 * MIB),
        }
    };
    std::thread::scope(|scope| (0..48).for_each(|_| _ = scope.spawn(until_taken)));
    println!("48 calls of 30 MiB: {} MiB at the peak", server.peak_mib());
    assert!(server.peak_mib() < MOST_MIB);
}

#[test]
fn large_answers_that_nobody_reads_are_bounded_and_small_calls_go_on() {
    let home = Home::new();
    let server = home.serve_under("-n 1024");
    server.s3().put("/files/large", random(1, 5 * MIB));
    let call = message("resources/read", json!({"uri": "holdall://files/large"}));
    let ask = || {
        let mut connection = server.begin("POST /mcp", call.len());
        connection.send(&call);
        connection
    };
    // These fill all but 1 MiB of the room, and keep it for as long as their answers are unsent.
    let mut unread: Vec<_> = (0..51).map(|_| ask()).collect();
    unread.iter_mut().for_each(|connection| assert_eq!(connection.head().status, 200));

    let waiting: Vec<_> = (0..300).map(|_| ask()).collect();
    let write = writing(&"a".repeat(2 * MIB));
    let mut writer = server.begin("POST /mcp", write.len());
    writer.send(&write[..100_000]);
    server.client(MASTER_KEY).ok("store_write", json!({"ref": "small", "text": "still served"}));
    assert_busy(&writer.reply(), "large messages");
    for mut connection in waiting {
        assert_eq!(connection.reply().json()["error"]["data"]["error"], "ServiceUnavailable");
    }
    println!("351 reads of 5 MiB: {} MiB at the peak", server.peak_mib());
    assert!(server.peak_mib() < MOST_MIB);

    drop(unread);
    assert!(ask().reply().body.len() > 5 * MIB);
}

#[test]
fn many_searches_at_once_take_turns() {
    let home = Home::new();
    let server = home.serve_under("-n 2048");
    server.s3().put("/files/long", format!("{}\nneedle\n", "hay ".repeat(2 * MIB)));
    let until_taken = || loop {
        let answer = server.client(MASTER_KEY).call("store_search", json!({"ref": "long", "pattern": "needle"}));
        if answer.fields()["error"] != "ServiceUnavailable" {
            break assert_says(answer.text(), "2:needle");
        }
    };
    std::thread::scope(|scope| (0..300).for_each(|_| _ = scope.spawn(until_taken)));
    println!("300 searches of 8 MiB: {} MiB at the peak", server.peak_mib());
    // All at once, they take about 1,000.
    assert!(server.peak_mib() < 700);
}

/// Each scan of a large object waits for a second thread, and these are more than the runtime has.
#[test]
fn searches_of_many_objects_leave_threads_for_each_other() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    client.write("files/logs/0", "hay hay hay hay\n".repeat(7 * MIB / 16) + "needle\n");
    for copy in 1..8 {
        client.ok("store_copy", json!({"from": "files/logs/0", "to": format!("files/logs/{copy}")}));
    }
    let params = json!({"name": "store_search", "arguments": {"ref": "files/logs/", "pattern": "needle"}});
    for id in 0..200 {
        client.send(&json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string());
    }
    for _ in 0..200 {
        assert!(ToolResult(client.receive()["result"].take()).fields()["matches"].is_number());
    }
}
