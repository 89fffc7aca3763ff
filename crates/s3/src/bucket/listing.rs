//! ListObjects in both versions, ListObjectVersions and ListMultipartUploads.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use holdall_http::Response;
use holdall_store::{Entry, Error, ListOptions, MAX_PAGE, PATH_ESCAPES, Page, Position, Result};
use percent_encoding::utf8_percent_encode;

use crate::call::Call;
use crate::xml::Document;

/// A listing being written, with keys URL-encoded if the client asked: XML cannot hold every key.
struct Listing {
    options: ListOptions,
    url_encoded: bool,
}

impl Listing {
    fn new(call: &Call, limit_parameter: &str, after: Option<Position>) -> Result<Self> {
        let options = ListOptions {
            prefix: call.query.get("prefix").unwrap_or_default().into(),
            delimiter: call.query.given("delimiter").map(String::from),
            after,
            limit: call.query.number(limit_parameter)?.unwrap_or(MAX_PAGE),
        };
        match call.query.given("encoding-type") {
            Some(other) if other != "url" => Err(Error::invalid("encoding-type must be url")),
            encoding => Ok(Self { options, url_encoded: encoding.is_some() }),
        }
    }

    fn key<'d>(&self, document: &'d mut Document, name: &str, key: Option<&str>) -> &'d mut Document {
        match key {
            Some(key) if self.url_encoded => document.value(name, utf8_percent_encode(key, PATH_ESCAPES)),
            Some(key) => document.text(name, key),
            None => document,
        }
    }

    /// Writes what every listing has around its own fields and items. `names` are of its root, bucket and limit.
    fn answer<T>(
        &self,
        names: [&'static str; 3],
        bucket: &str,
        page: &Page<T>,
        own: impl FnOnce(&mut Document),
    ) -> Response {
        let mut document = Document::new(names[0]);
        document.reserve(page.len() * 256);
        self.key(document.text(names[1], bucket), "Prefix", Some(&self.options.prefix));
        self.key(&mut document, "Delimiter", self.options.delimiter.as_deref());
        document.value(names[2], self.options.limit).value("IsTruncated", page.next.is_some());
        document.optional("EncodingType", self.url_encoded.then_some("url"));
        own(&mut document);
        for prefix in &page.prefixes {
            document.element("CommonPrefixes", |element| _ = self.key(element, "Prefix", Some(prefix)));
        }
        document.into_response()
    }

    fn entry<'d>(&self, document: &'d mut Document, entry: &Entry) -> &'d mut Document {
        self.key(document, "Key", Some(&entry.key)).value("LastModified", entry.modified)
    }

    /// The markers of a listing that can stop within a key. `id` is the name of the second.
    fn markers(&self, document: &mut Document, id: &str, next: Option<&Position>) {
        let after = self.options.after.as_ref();
        self.key(document, "KeyMarker", Some(after.map_or("", |after| &after.key)));
        document.text(id, after.and_then(|after| after.id.as_deref()).unwrap_or_default());
        self.key(document, "NextKeyMarker", next.map(|next| &*next.key));
        document.optional(&format!("Next{id}"), next.and_then(|next| next.id.as_ref()));
    }
}

fn content<'d>(document: &'d mut Document, entry: &Entry) -> &'d mut Document {
    document.etag(&entry.etag).value("Size", entry.size).text("StorageClass", "STANDARD")
}

fn marked(call: &Call, id_parameter: &str) -> Option<Position> {
    Some(Position { key: call.query.given("key-marker")?.into(), id: call.query.given(id_parameter).map(String::from) })
}

pub async fn objects(call: Call<'_>, bucket: &str) -> Result<Response> {
    let (query, is_v2) = (&call.query, call.query.get("list-type") == Some("2"));
    let after = match query.given("continuation-token").filter(|_| is_v2) {
        Some(token) => {
            let key = URL_SAFE_NO_PAD.decode(token).ok().and_then(|key| String::from_utf8(key).ok());
            Some(key.ok_or_else(|| Error::invalid("the continuation token is not one that a listing returned"))?)
        }
        None => query.given(if is_v2 { "start-after" } else { "marker" }).map(String::from),
    };
    let listing = Listing::new(&call, "max-keys", after.map(Position::key))?;
    let page = call.store.list(&call.caller, bucket, listing.options.clone()).await?;
    let (next, with_owner) =
        (page.next.as_ref().map(|next| &*next.key), !is_v2 || query.get("fetch-owner") == Some("true"));
    Ok(listing.answer(["ListBucketResult", "Name", "MaxKeys"], bucket, &page, |document| {
        if is_v2 {
            document.value("KeyCount", page.len()).optional("ContinuationToken", query.get("continuation-token"));
            document.optional("NextContinuationToken", next.map(|key| URL_SAFE_NO_PAD.encode(key)));
            listing.key(document, "StartAfter", query.get("start-after"));
        } else {
            listing.key(document, "Marker", Some(query.get("marker").unwrap_or_default()));
            listing.key(document, "NextMarker", next);
        }
        for entry in &page.items {
            document.element("Contents", |element| {
                content(listing.entry(element, entry), entry);
                if with_owner {
                    element.account("Owner");
                }
            });
        }
    }))
}

pub async fn versions(call: Call<'_>, bucket: &str) -> Result<Response> {
    let listing = Listing::new(&call, "max-keys", marked(&call, "version-id-marker"))?;
    let page = call.store.list_versions(&call.caller, bucket, listing.options.clone()).await?;
    Ok(listing.answer(["ListVersionsResult", "Name", "MaxKeys"], bucket, &page, |document| {
        listing.markers(document, "VersionIdMarker", page.next.as_ref());
        for version in &page.items {
            document.element(if version.is_delete_marker { "DeleteMarker" } else { "Version" }, |element| {
                listing
                    .entry(element, &version.entry)
                    .text("VersionId", &version.version)
                    .value("IsLatest", version.is_latest);
                if !version.is_delete_marker {
                    content(element, &version.entry);
                }
                element.account("Owner");
            });
        }
    }))
}

pub async fn uploads(call: Call<'_>, bucket: &str) -> Result<Response> {
    let listing = Listing::new(&call, "max-uploads", marked(&call, "upload-id-marker"))?;
    let page = call.store.list_uploads(&call.caller, bucket, listing.options.clone()).await?;
    Ok(listing.answer(["ListMultipartUploadsResult", "Bucket", "MaxUploads"], bucket, &page, |document| {
        listing.markers(document, "UploadIdMarker", page.next.as_ref());
        for upload in &page.items {
            document.element("Upload", |element| {
                listing
                    .key(element, "Key", Some(&upload.key))
                    .text("UploadId", &upload.id)
                    .value("Initiated", upload.created);
                element.account("Initiator").account("Owner").text("StorageClass", "STANDARD");
            });
        }
    }))
}
