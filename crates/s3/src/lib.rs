//! `/{bucket}/{key}`: the S3 API over a Holdall store, and the same routes in JSON for holders of a bearer token.
//!
//! A request is authenticated (`auth`), matched to one operation (`dispatch`), and carried out by a function in
//! `object` or `bucket` that translates it into calls of the store. What is not implemented is refused in `dispatch`.

mod auth;
mod bucket;
mod call;
mod dispatch;
mod error;
pub mod hybrids3;
mod object;
mod payload;
mod plain;
mod target;
mod time;
mod xml;

use holdall_http::{Query, Request, RequestId, Response, Site, bearer_token, header_text, json_error};
use holdall_store::{Caller, Code, Error, Result, Store};
use http::{HeaderName, Method, header};

use call::Call;
pub use error::xml_error;
use target::{Address, Target};

pub struct S3 {
    store: Store,
    site: Site,
}

/// What the router knows about a request.
pub struct Arrival<'a> {
    pub id: RequestId,
    /// The path, less any prefix.
    pub route: &'a str,
    /// The bucket that the Host names.
    pub host_bucket: Option<String>,
    /// Whoever it is may do everything, whatever credentials they show.
    pub trusted: bool,
}

impl S3 {
    pub fn new(store: Store, site: Site) -> Self {
        Self { store, site }
    }

    pub async fn answer(&self, arrival: Arrival<'_>, request: Request) -> Response {
        let is_presign = arrival.host_bucket.is_none() && arrival.route.starts_with(plain::PRESIGN_ROUTE);
        let in_json = is_presign || bearer_token(request.headers()).is_some();
        let manner = self.site.hybrids3.is_some().then(|| hybrids3::Manner::of(&request));
        let route = if is_presign { &arrival.route[plain::PRESIGN_ROUTE.len() - 1..] } else { arrival.route };
        let target = Target::parse(route, arrival.host_bucket.as_deref());
        let cors = match &target {
            Ok(target) if request.method() != Method::OPTIONS && request.headers().contains_key(header::ORIGIN) => {
                Box::pin(bucket::cors::for_response(&self.store, target, &request)).await
            }
            _ => None,
        };
        let run = async |call, in_json| match (is_presign, in_json) {
            (true, _) => plain::presign(call).await,
            (false, true) => plain::run(call).await,
            (false, false) => dispatch::run(call).await,
        };
        let answered = match (target.and_then(|target| self.begin(&arrival, target, request)), manner) {
            (Err(error), _) => Err(error),
            (Ok(call), None) if !in_json => dispatch::run(call).await,
            (Ok(call), None) => Box::pin(run(call, in_json)).await,
            (Ok(call), Some(manner)) => {
                Box::pin(hybrids3::discreetly(call, |call| run(call, in_json || manner.is_plain_read))).await
            }
        };
        let in_json = in_json || manner.is_some_and(|manner| !manner.speaks_s3);
        let render = if in_json { json_error } else { xml_error };
        let mut response = answered.unwrap_or_else(|error| render(&error, arrival.id));
        if let Some(cors) = cors {
            response.headers_mut().extend(cors);
        }
        response.headers_mut().insert(const { HeaderName::from_static("x-amz-request-id") }, arrival.id.into());
        response
    }

    /// Works out who is calling.
    fn begin<'a>(&'a self, arrival: &Arrival<'_>, target: Target, request: Request) -> Result<Call<'a>> {
        let (mut head, body) = request.into_parts();
        let query = Query::parse(head.uri.query())?;
        let (caller, signing) = match bearer_token(&head.headers) {
            _ if arrival.trusted => (Caller::owner(), auth::unchecked(&mut head, &query)?),
            // A wrong token opens what no token does.
            Some(token) => (self.store.authenticate(token).unwrap_or_else(|_| Caller::anonymous()), Default::default()),
            // A browser asks about a presigned URL with another method than the one that was signed.
            None if head.method == Method::OPTIONS => (Caller::anonymous(), Default::default()),
            None => {
                let host = header_text(&head.headers, header::HOST)
                    .ok_or_else(|| Error::new(Code::InvalidRequest, "the request has no Host"))?;
                let addresses = Address::candidates(&self.site, host, head.uri.path(), arrival);
                match auth::authenticate(&self.store, &mut head, &query, &addresses) {
                    Err(_) if self.site.hybrids3.is_some() => hybrids3::badly_signed(&head, &query)?,
                    signed => signed?,
                }
            }
        };
        Ok(Call { id: arrival.id, store: &self.store, site: &self.site, caller, signing, target, head, query, body })
    }
}
