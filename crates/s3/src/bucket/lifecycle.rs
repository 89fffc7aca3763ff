//! A bucket's lifecycle rules, to and from XML. The store applies them.

use std::collections::HashSet;

use holdall_http::Response;
use holdall_store::{BucketChange, Code, Error, Expiration, LifecycleFilter, LifecycleRule, Result, folder};
use http::Method;

use super::settings;
use crate::call::Call;
use crate::error::{invalid_request, not_implemented};
use crate::object::tagging;
use crate::time::parse_iso;
use crate::xml::{Document, Element, malformed};

const MAX_RULES: usize = 1000;

pub async fn set(mut call: Call<'_>, bucket: &str) -> Result<Response> {
    let mut rules = Vec::new();
    if call.head.method == Method::PUT {
        let request =
            call.optional_xml(&["LifecycleConfiguration", "BucketLifecycleConfiguration"]).await?.unwrap_or_default();
        rules = request.only(&["Rule"])?.children.iter().map(read_rule).collect::<Result<_>>()?;
        if !(1..=MAX_RULES).contains(&rules.len()) {
            return Err(malformed(format_args!("there must be from 1 to {MAX_RULES} rules")));
        }
        if rules.iter().map(|rule| &rule.id).collect::<HashSet<_>>().len() < rules.len() {
            return Err(Error::invalid("two rules have the same ID"));
        }
    }
    settings::change(&call, bucket, BucketChange::Lifecycle(rules)).await
}

fn read_rule(element: &Element) -> Result<LifecycleRule> {
    if element.children.iter().any(|child| child.name.ends_with("Transition")) {
        return Err(not_implemented("transitions between storage classes"));
    }
    element.only(&[
        "ID",
        "Status",
        "Prefix",
        "Filter",
        "Expiration",
        "NoncurrentVersionExpiration",
        "AbortIncompleteMultipartUpload",
    ])?;
    let mut rule = LifecycleRule {
        id: element.text_of("ID").filter(|id| !id.is_empty()).map_or_else(folder::random_hex::<8>, String::from),
        enabled: match element.required("Status")? {
            "Enabled" => true,
            "Disabled" => false,
            _ => return Err(malformed("<Status> must be Enabled or Disabled")),
        },
        filter: read_filter(element)?,
        ..LifecycleRule::default()
    };
    if rule.id.chars().count() > 255 {
        return Err(Error::invalid("a rule's ID may have 255 characters"));
    }
    if let Some(expiration) = element.child("Expiration") {
        if expiration.only(&["Days", "Date", "ExpiredObjectDeleteMarker"])?.children.len() != 1 {
            return Err(malformed("<Expiration> must hold one of <Days>, <Date> and <ExpiredObjectDeleteMarker>"));
        }
        rule.expire_delete_markers = expiration.parsed("ExpiredObjectDeleteMarker")? == Some(true);
        let date = expiration.text_of("Date").map(|date| {
            parse_iso(date)
                .filter(|date| date.0 % (24 * 3600 * 1000) == 0)
                .ok_or_else(|| Error::invalid("<Date> must be a midnight UTC"))
        });
        rule.expiration =
            positive(expiration, "Days")?.map(Expiration::Days).or(date.transpose()?.map(Expiration::Date));
    }
    if let Some(noncurrent) = element.child("NoncurrentVersionExpiration") {
        noncurrent.only(&["NoncurrentDays", "NewerNoncurrentVersions"])?.required("NoncurrentDays")?;
        rule.noncurrent_days = positive(noncurrent, "NoncurrentDays")?;
        rule.newer_noncurrent_versions = positive(noncurrent, "NewerNoncurrentVersions")?;
    }
    if let Some(abort) = element.child("AbortIncompleteMultipartUpload") {
        abort.required("DaysAfterInitiation")?;
        rule.abort_upload_days = positive(abort, "DaysAfterInitiation")?;
    }
    let by_more_than_prefix =
        !rule.filter.tags.is_empty() || rule.filter.larger_than.or(rule.filter.smaller_than).is_some();
    if by_more_than_prefix && (rule.abort_upload_days.is_some() || rule.expire_delete_markers) {
        return Err(invalid_request("uploads and delete markers have no tags or size to filter by"));
    }
    if element.child("Expiration").is_none() && rule.noncurrent_days.or(rule.abort_upload_days).is_none() {
        return Err(invalid_request("a rule needs at least one action"));
    }
    Ok(rule)
}

fn read_filter(rule: &Element) -> Result<LifecycleFilter> {
    let filter = match (rule.text_of("Prefix"), rule.child("Filter")) {
        (Some(prefix), None) => {
            return Ok(LifecycleFilter { prefix: Some(prefix.into()), bare_prefix: true, ..Default::default() });
        }
        (None, Some(filter)) if filter.children.len() <= 1 && filter.text.trim().is_empty() => {
            filter.child("And").unwrap_or(filter)
        }
        // A rule that lost its filter on the way would expire the whole bucket.
        _ => return Err(malformed("a rule needs either <Prefix> or <Filter>, with several conditions inside <And>")),
    };
    filter.only(&["Prefix", "Tag", "ObjectSizeGreaterThan", "ObjectSizeLessThan"])?;
    if filter.child("Prefix").is_some_and(|prefix| !prefix.children.is_empty()) {
        return Err(malformed("<Prefix> holds text, not elements"));
    }
    Ok(LifecycleFilter {
        prefix: filter.text_of("Prefix").map(String::from),
        tags: tagging::from_children(filter)?,
        larger_than: filter.parsed("ObjectSizeGreaterThan")?,
        smaller_than: filter.parsed("ObjectSizeLessThan")?,
        bare_prefix: false,
    })
}

fn positive(element: &Element, name: &str) -> Result<Option<u32>> {
    let checked = |count: i64| {
        u32::try_from(count)
            .ok()
            .filter(|count| *count > 0)
            .ok_or_else(|| Error::invalid(format!("<{name}> must be 1 or more")))
    };
    element.parsed(name)?.map(checked).transpose()
}

pub async fn get(call: Call<'_>, bucket: &str) -> Result<Response> {
    let rules = settings::read(&call, bucket).await?.lifecycle;
    if rules.is_empty() {
        return Err(Error::new(
            Code::NoSuchLifecycleConfiguration,
            format!("bucket {bucket:?} has no lifecycle rules"),
        ));
    }
    let mut document = Document::new("LifecycleConfiguration");
    rules.iter().for_each(|rule| _ = document.element("Rule", |element| write_rule(element, rule)));
    Ok(document.into_response())
}

fn write_rule(document: &mut Document, rule: &LifecycleRule) {
    document.text("ID", &rule.id).text("Status", if rule.enabled { "Enabled" } else { "Disabled" });
    write_filter(document, &rule.filter);
    if rule.expiration.is_some() || rule.expire_delete_markers {
        document.element("Expiration", |element| {
            match rule.expiration {
                Some(Expiration::Days(days)) => element.value("Days", days),
                Some(Expiration::Date(date)) => element.value("Date", date),
                None => element.value("ExpiredObjectDeleteMarker", true),
            };
        });
    }
    if let Some(days) = rule.noncurrent_days {
        document.element("NoncurrentVersionExpiration", |element| {
            element.value("NoncurrentDays", days).optional("NewerNoncurrentVersions", rule.newer_noncurrent_versions);
        });
    }
    if let Some(days) = rule.abort_upload_days {
        document.element("AbortIncompleteMultipartUpload", |element| _ = element.value("DaysAfterInitiation", days));
    }
}

fn write_filter(document: &mut Document, filter: &LifecycleFilter) {
    let conditions = |element: &mut Document| {
        tagging::write(element.optional("Prefix", filter.prefix.as_ref()), &filter.tags);
        element
            .optional("ObjectSizeGreaterThan", filter.larger_than)
            .optional("ObjectSizeLessThan", filter.smaller_than);
    };
    let count = filter.prefix.iter().count()
        + filter.tags.len()
        + filter.larger_than.iter().chain(&filter.smaller_than).count();
    match count {
        _ if filter.bare_prefix => conditions(document),
        0 | 1 => _ = document.element("Filter", conditions),
        _ => _ = document.element("Filter", |element| _ = element.element("And", conditions)),
    }
}
