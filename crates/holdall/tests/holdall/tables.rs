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
        (&*late, "SELECT count(n) c FROM t", "c\n50000\n", "in line 50003"),
        (&*late, "SELECT count(k) c FROM t", "c\n50001\n", "null"),
        ("k,n\na,\"1,234\"\n", "SELECT typeof(n) c FROM t", "c\ntext\n", "thousands or decimals"),
        ("k;n\na;1.234\n", "SELECT typeof(n) c FROM t", "c\ntext\n", "thousands or decimals"),
        ("k,n\n0.5,\"1,234\"\n", "SELECT n FROM t", "n\n1234\n", "null"),
        ("k\tt\tn\n1\t\"Heroes\t10\n2\tLow\t20\n3\t12\"\t30\n", "SELECT sum(n) s FROM t", "s\n60\n", "null"),
        ("k,t,n\n1,\"Heroes,10\n2,Low,20\n3,12\",30\n", "SELECT sum(n) s FROM t", "s\n30\n", "whole rows"),
        ("Sales,Q1,\n\nid,v,w\n1,2,3\n3,4,5\n", "SELECT sum(w) s FROM t", "s\n8\n", "left out"),
        ("k,n\nØlen,1\n", "SELECT n FROM t WHERE k LIKE 'ø%' AND k = 'øLEN' COLLATE NOCASE", "n\n1\n", "null"),
        ("k,n\nÅs,1\nås,2\n", "SELECT upper(k) k, sum(n) s FROM t GROUP BY lower(k)", "k,s\nÅS,3\n", "null"),
        ("k, n\na, b\n", "SELECT n FROM t", "n\nb\n", "If that is data"),
        ("k, n\n1, \"b,  \"\"c\"\", d\"\n", "SELECT n FROM t", "n\n\"b,  \"\"c\"\", d\"\n", "null"),
        ("1, \"Smith, J\"\n2, \"Li\"\n", "SELECT column2 n FROM t", "n\n\"Smith, J\"\nLi\n", "taken for data"),
        ("2024-01-01,Oslo\n2024-01-02,Rome\n", "SELECT count(*) c FROM t", "c\n2\n", "taken for data"),
        ("a@example.com,A\nb@example.com,B\n", "SELECT count(*) c FROM t", "c\n2\n", "taken for data"),
        ("id,user\n1,user\n2,user\n", "SELECT count(user) c FROM t", "c\n2\n", "null"),
        ("k, t\n1, \"Heroes\" live\n2, \"5\n", "SELECT sum(length(t)) c FROM t", "c\n15\n", "null"),
        (
            "Ann,N/A,x\nBo,5,y\nCy,—,z\nDi,7,w\n",
            "SELECT count(*) c, sum(column2) s FROM t",
            "c,s\n4,12\n",
            "taken for data",
        ),
        ("Ann,,x\nBo,5,y\nCy,6,z\n", "SELECT count(*) c FROM t", "c\n2\n", "If that is data"),
        ("\u{FEFF}\"k\",v\na,1\n\u{FEFF}\"k\",v\nb,2\n", "SELECT sum(v) s FROM t", "s\n3\n", "repeat the header"),
        ("yes,no\nno,no\nyes,no\nno,yes\n", "SELECT count(*) c FROM t", "c\n3\n", "If that is data"),
        ("k,t\n1, \"b, c\"\n2, d\n", "SELECT t FROM t", "t\n\"b, c\"\nd\n", "null"),
        ("city,2024-01-01\nOslo,5\n", "SELECT city FROM t", "city\nOslo\n", "null"),
        ("k,n\na,9\nk,n\nb,10\n", "SELECT count(*) c, max(n) m FROM t", "c,m\n2,10\n", "repeat the header"),
        ("k,n\nNA,9\nb,n/a\nc,10\n", "SELECT min(k) k, max(n) m FROM t", "k,m\nNA,10\n", "NULL for 1 values"),
        ("k,n\na,4 kg\n", "SELECT n FROM t", "n\n4 kg\n", "is text"),
        ("k,n\na,2 Jan 2024\n", "SELECT n FROM t", "n\n2 Jan 2024\n", "not YYYY-MM-DD"),
        ("k,n\na,$5\n", "SELECT n FROM t", "n\n$5\n", "is text"),
        ("k,n\na,18446744073709551615\n", "SELECT n FROM t", "n\n18446744073709551615\n", "is text"),
        ("k,n\na,01/02/2024\n", "SELECT n FROM t", "n\n01/02/2024\n", "day and month"),
        ("k,n\na,1\nTotal,1\n", "SELECT sum(n) s FROM t", "s\n2\n", "totals"),
        ("k,K,\na,1,2\nb\n", "SELECT * FROM t", "k,K_2,column3\na,1,2\nb,,\n", "fewer fields"),
        ("1,2\n3,4\n", "SELECT sum(column2) s FROM t", "s\n6\n", "taken for data"),
        ("Prices\nnut;2,5;x\nbolt;4;y\n", "SELECT sum(column2) s FROM t", "s\n6.5\n", "header: 2"),
        ("city,2025,2026\na,1,2\n", "SELECT sum(\"2026\") s FROM t", "s\n2\n", "header: 0"),
        (",0,1,2\n0,5,6,7\n", "SELECT \"2\" s FROM t", "s\n7\n", "header: 0"),
    ] {
        let (shown, notes) = query(&mut client, content, sql, json!({}));
        assert_eq!(shown, answer);
        assert_says(&notes, note);
    }
    for (content, arguments, answer) in [
        (&b"n\n\"1,234\"\n"[..], json!({"decimal": "point"}), "n\n1234\n"),
        (b"n\n\"1,234\"\n", json!({"decimal": "comma"}), "n\n1.234\n"),
        (b"n\n3.10\n3.1\n", json!({"as_text": true}), "n\n3.10\n3.1\n"),
        (b"1,2\n", json!({"header": 0}), "column1,column2\n1,2\n"),
        (b"n\ncaf\xE9\n", json!({"charset": "windows-1252"}), "n\ncafé\n"),
    ] {
        assert_eq!(query(&mut client, content, "SELECT * FROM t", arguments).0, answer);
    }
}

#[test]
fn a_dash_is_null_only_where_there_is_no_other_text() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    client.write("a.json", json!([{"n": 5, "op": 5}, {"n": "-", "op": "-"}, {"n": 7, "op": "+"}]).to_string());
    let answer = client.call("store_query", json!({"ref": "a.json", "sql": "SELECT count(n) n, count(op) o FROM t"}));
    assert_eq!(answer.text(), "n,o\n2,3\n");
}

#[test]
fn a_late_value_decides_the_type_of_the_early_ones() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    for (early, late, first) in [
        ("7", "8", "integer,7"),
        ("7", "0.5", "real,7.0"),
        ("7", "007", "text,7"),
        ("1.50", "x", "text,1.50"),
        ("1.234", "\"0,5\"", "real,1234.0"),
        ("", "3", "null,"),
    ] {
        let content = format!("k,n\n{}b,{late}\n", format!("a,{early}\n").repeat(40_000));
        let sql = "SELECT typeof(n) k, n, (SELECT count(*) FROM t) c FROM t LIMIT 1";
        assert_eq!(query(&mut client, content, sql, json!({})).0, format!("k,n,c\n{first},40001\n"));
    }
}

#[test]
fn sums_are_exact_and_refuse_text() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let table = "id,price,tenth\n9007199254740993,$5,0.1\n2,7,0.2\n4,N/A,0.3\n";
    for (sql, answer) in [
        ("SELECT sum(id) a, sum(tenth) b, total(NULL) c, avg(NULL) d FROM t", "a,b,c,d\n9007199254740999,0.6,0.0,\n"),
        ("SELECT avg(replace(nullif(price, 'N/A'), '$', '')) a FROM t", "a\n6.0\n"),
        ("SELECT sum(id) OVER (ROWS 1 PRECEDING) a FROM t", "a\n9007199254740993\n9007199254740995\n6\n"),
    ] {
        assert_eq!(query(&mut client, table, sql, json!({})).0, answer);
    }
    for function in ["sum", "avg", "total"] {
        let arguments = json!({"ref": "a.csv", "sql": format!("SELECT {function}(price) FROM t")});
        assert_says(&client.refused("store_query", arguments, "InvalidArgument"), "\"$5\" is not a number");
    }
    client.write("b.csv", "k;n\na;1.200\nb;950\n");
    let ambiguous = json!({"ref": "b.csv", "sql": "SELECT sum(n) FROM t"});
    assert_says(&client.refused("store_query", ambiguous, "InvalidArgument"), "`decimal`");
    client.ok("store_delete", json!({"ref": "b.csv"}));
    let cached = || std::fs::read_dir(home.path("data/cache")).unwrap().count();
    assert!(cached() > 0);
    client.ok("store_delete", json!({"ref": "a.csv"}));
    assert_eq!(cached(), 0);
}

#[test]
fn a_loaded_table_goes_with_its_object_whoever_deletes_that() {
    let home = Home::with_config("buckets: {files: {versioning: false}}");
    let (mut client, server) = (home.stdio(&[]), home.serve(&[]));
    query(&mut client, "n\n1\n", "SELECT n FROM t", json!({}));
    let cached = || std::fs::read_dir(home.path("data/cache")).unwrap().count();
    assert_eq!(cached(), 1);
    server.s3().ok("DELETE", "/files/a.csv", &[], "");
    eventually(|| cached() == 0);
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
