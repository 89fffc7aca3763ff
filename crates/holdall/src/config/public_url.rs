//! The address at which others reach this server.

use std::str::FromStr;

use holdall_store::Error;
use http::Uri;

#[derive(Clone)]
pub struct PublicUrl {
    pub scheme: String,
    /// Host and port, in lower case.
    pub authority: String,
    /// Empty, or with a slash at its start and none at its end.
    pub path: String,
}

impl FromStr for PublicUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let uri: Uri = text.parse().ok().filter(|_| !text.contains(['?', '#', '@']))?;
            let scheme = uri.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https"))?;
            let authority = uri.authority()?.as_str().to_ascii_lowercase();
            // Clients leave the scheme's own port out of Host, and so out of what they sign.
            let authority = authority.trim_end_matches(if scheme == "https" { ":443" } else { ":80" }).into();
            Some(Self { scheme: scheme.into(), authority, path: uri.path().trim_end_matches('/').into() })
        };
        parse().ok_or_else(|| {
            Error::invalid(format!("{text:?} is not a plain http or https URL"))
                .with_hint("Write it as in https://example.com/storage.")
        })
    }
}

impl std::fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.path)
    }
}
