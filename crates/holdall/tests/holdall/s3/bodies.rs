//! Framing, payload hashes and checksums.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use super::*;
use crate::harness::*;

const UNSIGNED_TRAILER: &str = "STREAMING-UNSIGNED-PAYLOAD-TRAILER";

#[test]
fn unsigned_chunks_with_a_trailer() {
    let home = Home::new();
    let server = home.serve(&[]);
    let s3 = server.s3();
    let put = |encoding: &str, length: &str, body: &str, http_chunked: bool| {
        let headers = [
            ("content-encoding", encoding),
            ("x-amz-decoded-content-length", length),
            ("x-amz-trailer", "x-amz-checksum-crc32"),
        ];
        let mut headers = s3.signed_headers("PUT", "/files/a", &headers, UNSIGNED_TRAILER);
        headers.extend(http_chunked.then(|| ("transfer-encoding".into(), "chunked".into())));
        s3.send_signed("PUT", "/files/a", &headers, body.as_bytes())
    };
    let good = "5\r\nhello\r\n0\r\nx-amz-checksum-crc32:NhCmhg==\r\n\r\n";
    for http_chunked in [false, true] {
        let wrong = [
            ("5", good.replace("NhCmhg", "AAAAAA"), "400 BadDigest"),
            ("5", "5\r\nhello\r\n0\r\n\r\n".into(), "400 MalformedTrailerError"),
            ("5", "5\r\nhello\r\n".into(), "400 IncompleteBody"),
            ("5", "5\r\nhel".into(), "400 IncompleteBody"),
            ("6", good.into(), "400 IncompleteBody"),
            ("4", good.into(), "400 IncompleteBody"),
            ("5", good.replace("5\r", "4\r"), "400 IncompleteBody"),
            ("5", "f".repeat(100_000), "400 IncompleteBody"),
        ];
        for (length, body, outcome) in wrong {
            assert_eq!(put("aws-chunked", length, &body, http_chunked).outcome(), outcome, "{body:.60?}");
        }
    }
    assert_eq!(s3.get("/files/a").outcome(), "404 NoSuchKey");
    for (sent, kept, http_chunked) in [("aws-chunked", "", false), ("gzip,aws-chunked", "gzip", true)] {
        assert_eq!(put(sent, "5", good, http_chunked).header("etag"), "\"5d41402abc4b2a76b9719d911017c592\"");
        assert_eq!(s3.ok("HEAD", "/files/a", &[], "").header("content-encoding"), kept);
        assert_eq!(s3.get("/files/a").text(), "hello");
    }
}

#[test]
fn signed_chunks_and_trailers() {
    let home = Home::new();
    let server = home.serve(&[]);
    let (s3, data) = (server.s3(), [&random(1, 200_000)[..], b"hello"].concat());
    for trailer in [None, Some(format!("x-amz-checksum-sha256:{}", encode(&hex::decode(sha256(&data)).unwrap())))] {
        let mut headers = vec![("content-encoding", "aws-chunked"), ("x-amz-decoded-content-length", "200005")];
        headers.extend(trailer.as_ref().map(|_| ("x-amz-trailer", "x-amz-checksum-sha256")));
        let kind = format!("STREAMING-AWS4-HMAC-SHA256-PAYLOAD{}", if trailer.is_some() { "-TRAILER" } else { "" });
        let headers = s3.signed_headers("PUT", "/files/a", &headers, &kind);
        let mut previous = headers.last().unwrap().1.rsplit('=').next().unwrap().to_owned();
        let mut sign = |kind: &str, hashes: String| {
            previous =
                s3.sign(&format!("AWS4-HMAC-SHA256-{kind}\n{}\n{}\n{previous}\n{hashes}", s3.date(), s3.scope()));
            previous.clone()
        };
        let mut body = Vec::new();
        for chunk in data.chunks(65_536).chain([&[][..]]) {
            let signature = sign("PAYLOAD", format!("{}\n{}", sha256(""), sha256(chunk)));
            body.extend([format!("{:x};chunk-signature={signature}\r\n", chunk.len()).as_bytes(), chunk].concat());
            body.extend(if chunk.is_empty() { "" } else { "\r\n" }.bytes());
        }
        if let Some(trailer) = trailer {
            let signature = sign("TRAILER", sha256(format!("{trailer}\n")));
            body.extend(format!("{trailer}\r\nx-amz-trailer-signature:{signature}\r\n").bytes());
        }
        body.extend(b"\r\n");
        for position in [100_000, body.len() - 10] {
            let mut altered = body.clone();
            altered[position] = if altered[position] == b'0' { b'1' } else { b'0' };
            assert_eq!(s3.send_signed("PUT", "/files/a", &headers, &altered).outcome(), "403 SignatureDoesNotMatch");
        }
        assert_eq!(s3.get("/files/a").status, 404);
        assert_eq!(s3.send_signed("PUT", "/files/a", &headers, &body).status, 200);
        assert!(s3.get("/files/a").body == data);
        s3.ok("DELETE", "/files/a", &[], "");
    }
}

#[test]
fn every_hash_is_checked_and_checksums_come_back_for_whole_objects() {
    let home = Home::new();
    let server = home.serve(&[]);
    let s3 = server.s3();
    let hashes = [
        ("content-md5", "JfnnlDI7RTiF9RgfG2JNCw=="),
        ("x-amz-checksum-crc32", "y/Q5Jg=="),
        ("x-amz-checksum-crc32c", "4waSgw=="),
        ("x-amz-checksum-crc64nvme", "rosUhgp5mIg="),
        ("x-amz-checksum-sha1", "98O8HYCOBHMq32eZZczDTKeuNEE="),
        ("x-amz-checksum-sha256", "FeKw08M4keuw8e9gnsQZQgwg4yDOlMZfvIwzEkSOsiU="),
    ];
    for (name, value) in hashes {
        s3.ok("PUT", "/files/a", &[(name, value)], "123456789");
        assert_eq!(s3.send("PUT", "/files/a", &[(name, value)], "123456780").outcome(), "400 BadDigest", "{name}");
        let whole = s3.ok("GET", "/files/a", &[("x-amz-checksum-mode", "ENABLED")], "");
        assert_eq!((whole.text(), whole.header(name)), ("123456789", if name == "content-md5" { "" } else { value }));
        let part = s3.ok("GET", "/files/a", &[("x-amz-checksum-mode", "ENABLED"), ("range", "bytes=4-7")], "");
        assert_eq!((part.status, part.text(), part.header(name)), (206, "5678", ""));
    }
    let signed = s3.signed_headers("PUT", "/files/a", &[], &sha256("signed"));
    for body in [&b"swapped"[..], b"", &random(1, 1_000_000)] {
        assert_eq!(s3.send_signed("PUT", "/files/a", &signed, body).outcome(), "400 XAmzContentSHA256Mismatch");
    }
    assert_eq!(s3.get("/files/a").text(), "123456789");
}

#[test]
fn the_javascript_sdks_checksum_of_nothing_is_ignored_but_a_real_one_is_not() {
    let home = Home::new();
    let server = home.serve(&[]);
    let url = |crc: &str| {
        server.s3().presign(
            "PUT",
            &format!("/files/a?x-amz-checksum-crc32={crc}%3D%3D&x-amz-sdk-checksum-algorithm=CRC32&x-id=PutObject"),
            60,
        )
    };
    assert_eq!(fetch("PUT", &url("AAAAAA"), &[], b"anything").status, 200);
    assert_eq!(fetch("PUT", &url("NhCmhg"), &[], b"anything").outcome(), "400 BadDigest");
    assert_eq!(fetch("PUT", &url("NhCmhg"), &[], b"hello").status, 200);
}

#[test]
fn an_empty_put_that_expects_continue_leaves_its_connection_in_step() {
    let home = Home::new();
    let server = home.serve(&[]);
    let (s3, mut connection) = (server.s3(), TcpStream::connect(&server.address).unwrap());
    let lines = BufReader::new(connection.try_clone().unwrap()).lines().map(Result::unwrap);
    let mut statuses = lines.filter(|line| line.starts_with("HTTP/"));
    for (path, body) in [("/files/empty", ""), ("/files/next", "body"), ("/files/last", "")] {
        let headers: String = s3
            .signed_headers("PUT", path, &[], UNSIGNED)
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let (host, length) = (&server.address, body.len());
        write!(
            connection,
            "PUT {path} HTTP/1.1\r\nhost: {host}\r\nexpect: 100-continue\r\ncontent-length: {length}\r\n{headers}\r\n"
        )
        .unwrap();
        assert_eq!(statuses.next().unwrap(), "HTTP/1.1 100 Continue");
        connection.write_all(body.as_bytes()).unwrap();
        assert_eq!(statuses.next().unwrap(), "HTTP/1.1 200 OK");
    }
    assert_eq!(s3.get("/files?versions").all("Size"), ["0", "0", "4"]);
}
