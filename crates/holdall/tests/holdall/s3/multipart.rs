//! Multipart uploads.

use crate::harness::*;

#[test]
fn parts_are_uploaded_copied_listed_joined_and_read_back() {
    let home = Home::new();
    let server = home.serve(&[]);
    let (s3, first) = (server.s3(), random(1, 5 << 20));
    s3.put("/files/source", "0123456789");
    let checksums =
        [("x-amz-checksum-algorithm", "CRC32"), ("x-amz-checksum-type", "FULL_OBJECT"), ("x-amz-meta-by", "me")];
    let upload = format!("/files/big?uploadId={}", s3.ok("POST", "/files/big?uploads", &checksums, "").one("UploadId"));
    let copy = |range| {
        s3.send(
            "PUT",
            &format!("{upload}&partNumber=4"),
            &[("x-amz-copy-source", "files/source"), ("x-amz-copy-source-range", range)],
            "",
        )
    };
    assert_eq!([copy("bytes=5-10").status, copy("bytes=5-").status], [416, 400]);
    let etags = [
        s3.put(&format!("{upload}&partNumber=1"), &first).header("etag").to_owned(),
        copy("bytes=2-4").one("ETag").into(),
    ];
    assert_eq!(s3.get("/files?uploads").all("Key"), ["big"]);
    let page = s3.get(&format!("{upload}&max-parts=1"));
    assert_eq!((page.one("IsTruncated"), page.one("NextPartNumberMarker")), ("true", "1"));
    assert_eq!(s3.get(&format!("{upload}&part-number-marker=1")).all("Size"), ["3"]);

    let blob_files = || {
        let shelf = std::fs::read_dir(home.path("data/blobs")).unwrap().next().unwrap().unwrap().path();
        std::fs::read_dir(shelf).unwrap().map(|file| file.unwrap().path()).collect::<Vec<_>>()
    };
    let before = blob_files();
    let parts: String = [1, 4]
        .iter()
        .zip(&etags)
        .map(|(number, etag)| format!("<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>"))
        .collect();
    let list = format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>");
    assert_eq!(s3.send("POST", &upload, &[("x-amz-checksum-crc32", "AAAAAA==")], &list).outcome(), "400 BadDigest");
    let completed = s3.ok("POST", &upload, &[], &list);
    assert_eq!(blob_files(), before);

    let whole = [&first[..], b"234"].concat();
    let read = s3.get("/files/big");
    assert!(read.body == whole && read.header("x-amz-meta-by") == "me" && read.header("etag").ends_with("-2\""));
    s3.ok("PUT", "/files/same", &[("x-amz-checksum-crc32", completed.one("ChecksumCRC32"))], &whole);
    let second = s3.get("/files/big?partNumber=2");
    assert_eq!((second.status, second.text(), second.header("x-amz-mp-parts-count")), (206, "234", "2"));
    assert_eq!(s3.get("/files/big?partNumber=3").outcome(), "400 InvalidPart");
    let attributes =
        s3.ok("GET", "/files/big?attributes", &[("x-amz-object-attributes", "ObjectParts,ObjectSize")], "");
    assert_eq!((attributes.all("Size"), attributes.one("ObjectSize")), (vec!["5242880", "3"], "5242883"));
    assert_eq!(s3.send("DELETE", &upload, &[], "").outcome(), "404 NoSuchUpload");
}
