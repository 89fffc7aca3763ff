//! `store_read` on text, images and other bytes.

use image::{DynamicImage, ImageFormat, RgbImage};
use serde_json::json;

use crate::harness::*;
use crate::samples::{gzip, packings, pdf};

#[test]
fn pages_are_bounded_and_rejoin_exactly() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let texts = [
        "我".repeat(171),
        "a".repeat(1023) + "あ",
        "🧳".repeat(9000),
        format!("[{}0]", "{\"key\": \"value\"},".repeat(6000)),
        "line\r\n".repeat(3000),
        "\n".repeat(1000),
        "\u{1}\0\u{1b}[0m".into(),
    ];
    for (index, text) in texts.iter().enumerate() {
        let name = format!("{index}");
        client.ok("store_write", json!({"ref": name, "text": text}));
        for (max_bytes, most) in [(None, 10_000), (Some(1024), 1500), (Some(1_000_000), 40_000)] {
            let pages = client.pages(json!({"ref": name, "max_bytes": max_bytes}));
            for page in &pages {
                assert!(page.shown().len() < most && (most == 40_000 || page.shown().lines().count() < 250));
                assert!(page.0.get("structuredContent").is_none() && page.fields().get("note").is_none());
            }
            assert!(pages.iter().map(ToolResult::text).collect::<String>() == *text, "text {index}, {max_bytes:?}");
        }
    }
}

#[test]
fn byte_order_marks_are_understood_and_downloads_unchanged() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let cases: [(&[u8], &str); 3] =
        [(b"\xFF\xFEh\0i\0", "hi"), (b"\xFE\xFF\0h\0i", "hi"), (b"\xEF\xBB\xBFid\n1\n", "id\n1\n")];
    for (bytes, expected) in cases {
        client.write("a", bytes);
        assert_eq!(client.read("a"), expected);
        assert_eq!(get(&client.link("a", "GET")).body, bytes);
        client.ok("store_write", json!({"ref": "a", "text": "é\n", "mode": "append"}));
        assert_eq!(client.read("a"), format!("{expected}é\n"));
    }
    client.write("old.csv", b"caf\xE9\n");
    let page = client.call("store_read", json!({"ref": "old.csv"}));
    assert_eq!(page.text(), "caf\u{FFFD}\n");
    assert_says(text(&page.fields()["note"]), "not valid UTF-8");
}

#[test]
fn lines_are_found_anywhere() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let log: String = (1..=100_000).map(|n| format!("é {n}\n")).collect();
    client.write("utf8", &log);
    client.write("utf16", format!("\u{FEFF}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    client.write("unended", log.trim_end());
    for name in ["utf8", "utf16", "unended"] {
        let page = client.call("store_read", json!({"ref": name, "line": 70_000, "lines": 2}));
        assert_eq!((page.text(), &page.fields()["line"]), ("é 70000\né 70001\n", &json!(70_000)));
        let next = client.call("store_read", json!({"ref": name, "cursor": page.fields()["cursor"], "line": 100_000}));
        assert_eq!((next.text().trim_end(), &next.fields()["complete"]), ("é 100000", &json!(true)));
        for line in [100_001, 999_999] {
            assert_says(
                &client.refused("store_read", json!({"ref": name, "line": line}), "InvalidRange"),
                "has 100000 lines",
            );
        }
    }
    assert_eq!(client.call("store_read", json!({"ref": "utf8", "lines": 2000})).text().lines().count(), 2000);
}

#[test]
fn a_cursor_stays_with_its_version() {
    let home = Home::with_config("buckets: {plain: {}}");
    let mut client = home.stdio(&[]);
    let [kept, lost] = ["files/a", "plain/a"].map(|name| {
        client.write(name, "old one\nold two\n");
        let cursor = client.ok("store_read", json!({"ref": name, "lines": 1}))["cursor"].take();
        client.write(name, "new one\nnew two\n");
        cursor
    });
    assert_eq!(client.call("store_read", json!({"ref": "files/a", "cursor": kept})).text(), "old two\n");
    client.ok("store_delete", json!({"ref": "files/a"}));
    assert_eq!(client.call("store_read", json!({"ref": "files/a", "cursor": kept})).text(), "old two\n");
    client.refused("store_read", json!({"ref": "plain/a", "cursor": lost}), "PreconditionFailed");
    client.refused(
        "store_read",
        json!({"ref": "files/a", "cursor": text(&kept).replacen('8', "9", 1)}),
        "PreconditionFailed",
    );
    client.refused("store_read", json!({"ref": "plain/a", "cursor": "next"}), "InvalidArgument");
}

fn picture(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    let pixels = RgbImage::from_raw(width, height, random(1, (width * height * 3) as usize)).unwrap();
    let mut bytes = std::io::Cursor::new(Vec::new());
    DynamicImage::from(pixels).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

#[test]
fn only_images_that_clients_accept_go_out_as_images() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let jpeg = picture(40, 30, ImageFormat::Jpeg);
    assert_eq!(client.write("misnamed.png", &jpeg)["content_type"], "image/jpeg");
    let block = &client.call("store_read", json!({"ref": "misnamed.png"})).0["content"][0];
    assert_eq!((&block["mimeType"], decode(text(&block["data"]))), (&json!("image/jpeg"), jpeg));

    for (width, height) in [(8001, 20), (900, 900)] {
        let original = picture(width, height, ImageFormat::Png);
        client.write("big.png", &original);
        let result = client.call("store_read", json!({"ref": "big.png"}));
        let (block, fields) = (&result.0["content"][0], result.fields());
        let format = ImageFormat::from_mime_type(text(&block["mimeType"])).unwrap();
        let shown = image::load_from_memory_with_format(&decode(text(&block["data"])), format).unwrap();
        assert!(shown.width() <= 2000 && text(&block["data"]).len() < 1_000_000 && fields["width"] == width);
        assert!(get(&client.link("big.png", "GET")).body == original);
    }

    client.write("logo.svg", "<svg xmlns='http://www.w3.org/2000/svg'/>");
    assert_says(&client.read("logo.svg"), "<svg");
    client.write("cut.png", &picture(50, 50, ImageFormat::Png)[..500]);
    assert_says(&client.read("cut.png"), "does not decode");
    let photo = picture(200, 200, ImageFormat::Jpeg);
    client.write("cut.jpg", &photo[..photo.len() * 9 / 10]);
    assert_says(&client.read("cut.jpg"), "cut short");
    let shape = client.ok("store_inspect", json!({"ref": "misnamed.png"}));
    assert_eq!((&shape["width"], &shape["height"]), (&json!(40), &json!(30)));
}

#[test]
fn other_bytes_get_a_link_and_base64_only_on_request() {
    let home = Home::new();
    let (mut client, bytes) = (home.stdio(&[]), random(1, 20_000));
    client.write("blob", &bytes);
    let described = client.call("store_read", json!({"ref": "blob"}));
    assert!(described.shown().len() < 1000);
    assert!(get(text(&described.fields()["url"])).body == bytes);
    let pages = client.pages(json!({"ref": "blob", "encoding": "base64"}));
    assert!(decode(&pages.iter().map(ToolResult::text).collect::<String>()) == bytes);
}

#[test]
fn compressed_text_reads_as_plain_text_does() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let log: String = (1..=120_000).map(|n| format!("é {n} was answered\n")).collect();
    for (name, bytes) in packings(&log) {
        client.write(name, bytes);
        let pages = client.pages(json!({"ref": name, "max_bytes": 39_000}));
        assert!(pages.iter().map(ToolResult::text).collect::<String>() == log, "{name}");
        // Another process has no decoder waiting at the cursor.
        let arguments = json!({"ref": name, "max_bytes": 39_000, "cursor": pages[50].fields()["cursor"]});
        assert_eq!(home.stdio(&[]).call("store_read", arguments).text(), pages[51].text());
        assert_eq!(client.ok("store_inspect", json!({"ref": name}))["lines"], 120_000);
        for line in [119_999, 2, 70_000, 120_000] {
            let page = client.call("store_read", json!({"ref": name, "line": line, "lines": 1}));
            assert_eq!(page.text(), format!("é {line} was answered\n"), "{name}");
        }
        let said = client.refused("store_read", json!({"ref": name, "line": 120_001}), "InvalidRange");
        assert_says(&said, "has 120000 lines");
    }
    let whole = gzip("one\ntwo\n");
    client.write("cut.gz", &whole[..whole.len() - 4]);
    let page = client.call("store_read", json!({"ref": "cut.gz"}));
    assert_eq!((page.text(), &page.fields()["complete"]), ("one\ntwo\n", &json!(false)));
    client.refused("store_read", json!({"ref": "cut.gz", "cursor": page.fields()["cursor"]}), "IncompleteBody");
}

#[test]
fn a_pdf_reads_by_page() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    client.write("a.pdf", pdf(&["First page", "", "Total due"]));
    let pages = client.pages(json!({"ref": "a.pdf"}));
    assert_eq!(pages.iter().map(ToolResult::text).collect::<Vec<_>>(), ["First page\n", "\n", "Total due\n"]);
    assert_says(text(&pages[1].fields()["note"]), "scan");
    assert_eq!(client.call("store_read", json!({"ref": "a.pdf", "page": 3})).text(), "Total due\n");
    client.refused("store_read", json!({"ref": "a.pdf", "page": 4}), "InvalidRange");
    assert_eq!(client.ok("store_inspect", json!({"ref": "a.pdf"}))["pages"], 3);
    assert_eq!(
        client.call("store_search", json!({"ref": "a.pdf", "pattern": "due"})).text(),
        "files/a.pdf\n3:Total due\n"
    );
    assert_eq!(client.ok("store_read", json!({"ref": "a.pdf", "line": 3}))["page"], 3);
    client.write("broken.pdf", "%PDF-1.4\nnothing");
    assert_says(&client.read("broken.pdf"), "does not open");
}
