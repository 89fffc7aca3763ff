//! Tables as people save them.

use serde_json::{Value, json};

use crate::harness::*;
use crate::samples::utf16;

/// The answer's text and its notes.
fn query(client: &mut StdioClient, content: impl AsRef<[u8]>, sql: &str, mut arguments: Value) -> (String, String) {
    client.write("a.csv", content);
    (arguments["ref"], arguments["sql"]) = ("a.csv".into(), sql.into());
    let answer = client.call("store_query", arguments);
    (answer.text().into(), answer.fields()["notes"].to_string())
}

#[test]
fn every_way_of_saving_gives_the_same_table() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let clean = "id,zip,note,total\n9007199254740993,01234,\"two\nlines\",1200.5\n2,99501,,3.0\n";
    let variants: [Vec<u8>; 8] = [
        clean.into(),
        format!("\u{FEFF}{clean}").into(),
        utf16(&clean.replace(',', "\t")),
        clean.replace('\n', "\r\n").into(),
        clean.replace(',', ";").replace("1200.5", "1.200,50").replace("3.0", "3").into(),
        format!("sep=|\n{}", clean.replace(',', "|")).into(),
        format!("Sales report,,,\nMade:,today\n\n{clean},,,\n\n").into(),
        clean.replace("1200.5", "\"1,200.50\",").replace("total", " total ,").trim_end().into(),
    ];
    for variant in variants {
        assert_eq!(query(&mut client, &variant, "SELECT * FROM t", json!({})).0, clean);
    }
    let shape = client.ok("store_inspect", json!({"ref": "a.csv"}));
    let types: Vec<_> = shape["columns"].as_array().unwrap().iter().map(|column| text(&column["type"])).collect();
    assert_eq!((types, &shape["rows"]), (vec!["integer", "text", "text", "real"], &json!(2)));
    assert_eq!(shape["first_rows"][1], json!([2, "99501", null, 3.0]));
    assert_eq!(query(&mut client, b"\xEF\xBB\xBFid\n1\n", "SELECT id FROM t", json!({})).0, "id\n1\n");
}

#[test]
fn what_is_unusual_is_kept_and_told() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let late = format!("k,n\n{}\nb,N/A\n", "a,1\n".repeat(50_000));
    for (content, sql, answer, note) in [
        (&*late, "SELECT count(n) c FROM t", "c\n50001\n", "line 50003 has"),
        (&*late, "SELECT count(k) c FROM t", "c\n50001\n", "null"),
        ("k,n\na,\"1,234\"\n", "SELECT typeof(n) c FROM t", "c\ntext\n", "thousands or decimals"),
        ("k;n\na;1.234\n", "SELECT typeof(n) c FROM t", "c\ntext\n", "thousands or decimals"),
        ("k,n\n0.5,\"1,234\"\n", "SELECT n FROM t", "n\n1234\n", "null"),
        ("k, n\na, b\n", "SELECT n FROM t", "n\nb\n", "null"),
        ("k,n\na,4 kg\n", "SELECT n FROM t", "n\n4 kg\n", "is text"),
        ("k,n\na,2 Jan 2024\n", "SELECT n FROM t", "n\n2 Jan 2024\n", "not YYYY-MM-DD"),
        ("k,n\na,$5\n", "SELECT n FROM t", "n\n$5\n", "is text"),
        ("k,n\na,18446744073709551615\n", "SELECT n FROM t", "n\n18446744073709551615\n", "is text"),
        ("k,n\na,01/02/2024\n", "SELECT n FROM t", "n\n01/02/2024\n", "day and month"),
        ("k,n\na,1\nTotal,1\n", "SELECT sum(n) s FROM t", "s\n2\n", "totals"),
        ("k,K,\na,1,2\nb\n", "SELECT * FROM t", "k,K_2,column3\na,1,2\nb,,\n", "fewer fields"),
        ("1,2\n3,4\n", "SELECT count(*) c FROM t", "c\n1\n", "header: 0"),
    ] {
        let (shown, notes) = query(&mut client, content, sql, json!({}));
        assert_eq!(shown, answer);
        assert_says(&notes, note);
    }
    for (content, arguments, answer) in [
        (&b"n\n\"1,234\"\n"[..], json!({"decimal": "point"}), "n\n1234\n"),
        (b"n\n\"1,234\"\n", json!({"decimal": "comma"}), "n\n1.234\n"),
        (b"1,2\n", json!({"header": 0}), "column1,column2\n1,2\n"),
        (b"n\ncaf\xE9\n", json!({"charset": "windows-1252"}), "n\ncafé\n"),
    ] {
        assert_eq!(query(&mut client, content, "SELECT * FROM t", arguments).0, answer);
    }
}

#[test]
fn what_cannot_be_read_rightly_is_refused_with_its_line() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    for (content, cause) in [
        (&b"a,b\r\n1,2\r\n\r\n3,4\r\n5,Smith, J\r\n"[..], "line 5 has 3 fields"),
        (b"a,b\n1,2\n3,\"open\n4,5\n", "opens in line 3"),
        (b"a,b\n1,caf\xE9\n", "line 2 is not valid UTF-8"),
        (b"a,b;c\n1,2;3\n", "`delimiter`"),
        (b"", "no table"),
    ] {
        client.write("a.csv", content);
        assert_says(
            &client.refused("store_query", json!({"ref": "a.csv", "sql": "SELECT 1"}), "InvalidArgument"),
            cause,
        );
    }
}
