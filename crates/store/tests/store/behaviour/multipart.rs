//! Behaviour suite: uploads in parts.

use bytes::Bytes;
use holdall_store::*;

use super::fixture::*;

on_every_backend!(parts_join_into_one_object, wrong_part_lists_are_refused,);
on_local_backends!(abandoned_uploads_go,);

async fn start(f: &Fixture, name: &str) -> UploadRef {
    let id = f.store.create_upload(&f.me, &at(name), UploadOptions::default()).await.unwrap().id;
    UploadRef { object: at(name), id }
}

async fn send(f: &Fixture, upload: &UploadRef, number: u32, bytes: Bytes) -> Result<CompletedPart> {
    let part = f.store.put_part(&f.me, upload, number, bytes.into(), PartOptions::default()).await?;
    Ok(CompletedPart { number, etag: part.etag, checksum: None })
}

async fn complete(f: &Fixture, upload: &UploadRef, parts: &[&CompletedPart]) -> Result<ObjectInfo> {
    let parts = parts.iter().copied().cloned().collect();
    f.store.complete_upload(&f.me, upload, CompleteOptions { parts, ..Default::default() }).await
}

async fn parts_join_into_one_object(f: Fixture) {
    let (upload, big) = (start(&f, "plain/a.zip").await, random(1, MIN_PART_SIZE as usize));
    let last = send(&f, &upload, 7, "tail".into()).await.unwrap();
    send(&f, &upload, 1, "replaced".into()).await.unwrap();
    send(&f, &upload, 3, "left out".into()).await.unwrap();
    let first = send(&f, &upload, 1, big.clone()).await.unwrap();
    assert_eq!(code(f.get("plain/a.zip").await), Some(Code::NoSuchKey));
    assert_eq!(f.store.list_parts(&f.me, &upload, 1, 10).await.unwrap().len(), 2);

    let info = complete(&f, &upload, &[&first, &last]).await.unwrap();
    let digests = [fast_md5::digest(&big), fast_md5::digest(b"tail")].concat();
    assert_eq!(info.etag, format!("{}-2", hex::encode(fast_md5::digest(&digests))));
    assert_eq!(info.content_type, "application/zip");
    assert!(!f.is_local || complete(&f, &upload, &[&first, &last]).await.unwrap() == info);
    f.store.sweep().await.unwrap();
    assert!(f.get("plain/a.zip").await.unwrap() == [&big[..], b"tail"].concat());
    assert_eq!(
        f.read("plain/a.zip", span(big.len() - 1, big.len() + 1)).await.unwrap(),
        [big[big.len() - 1], b't'][..]
    );
    let sizes: Vec<u64> =
        f.store.parts(&f.me, &upload.object, None).await.unwrap().1.iter().map(|part| part.size).collect();
    assert!(sizes == [MIN_PART_SIZE, 4] || (!f.is_local && sizes.is_empty()), "{sizes:?}");
    assert!(f.store.list_uploads(&f.me, "plain", ListOptions::default()).await.unwrap().is_empty());
}

async fn wrong_part_lists_are_refused(f: Fixture) {
    let upload = start(&f, "limited/a").await;
    let (one, two) =
        (send(&f, &upload, 1, "1".into()).await.unwrap(), send(&f, &upload, 2, Bytes::new()).await.unwrap());
    let unknown = CompletedPart { etag: two.etag.clone(), ..one.clone() };
    assert_eq!(code(complete(&f, &upload, &[&two, &one]).await), Some(Code::InvalidPartOrder));
    assert_eq!(code(complete(&f, &upload, &[&unknown]).await), Some(Code::InvalidPart));
    assert_eq!(code(complete(&f, &upload, &[&one, &two]).await), Some(Code::EntityTooSmall));
    assert_eq!(
        code(send(&f, &upload, 3, random(1, if f.is_local { 100_000 } else { 100_001 })).await),
        Some(Code::EntityTooLarge)
    );
    let other_key = UploadRef { object: at("limited/b"), ..upload.clone() };
    assert_eq!(code(complete(&f, &other_key, &[&one]).await), Some(Code::NoSuchUpload));

    assert_eq!(complete(&f, &upload, &[&two]).await.unwrap().expires.is_some(), f.is_local);
    assert_eq!(f.get("limited/a").await.unwrap(), "");
}

async fn abandoned_uploads_go(f: Fixture) {
    let (idle, busy, aborted) = (start(&f, "plain/a").await, start(&f, "plain/a").await, start(&f, "plain/b").await);
    f.store.abort_upload(&f.me, &aborted).await.unwrap();
    f.config.clock.advance(4 * DAY);
    send(&f, &busy, 1, "x".into()).await.unwrap();
    f.config.clock.advance(4 * DAY);
    f.store.sweep().await.unwrap();
    assert_eq!(code(send(&f, &idle, 1, "x".into()).await), Some(Code::NoSuchUpload));
    let left = f.store.list_uploads(&f.me, "plain", ListOptions::default()).await.unwrap().items;
    assert_eq!(left.into_iter().map(|upload| upload.id).collect::<Vec<_>>(), [busy.id]);
}
