//! The servers, and one caller's ways of reaching them.

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::callers::{self, Caller, Proof};
use crate::harness::*;
use crate::s3::{Headers, S3Client};

/// Each is only ever in an answer to someone who was let in.
pub const CONTENT: &str = "current-secret";
pub const OLD_CONTENT: &str = "former-secret";
pub const NAME: &str = "unlisted-name";
pub const LABEL: &str = "secret-label";

const UPSTREAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/upstream/server.py");
const AUDIENCE: &str = "holdall";

/// Serves the public half of the first key of RFC 8032, section 7.1.
pub struct Issuer(Server, #[expect(dead_code, reason = "the server's folder")] Home);

impl Issuer {
    pub fn start() -> Self {
        let home = Home::new();
        let server = home.serve(&["--no-auth"]);
        let key = json!({"kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"});
        server.s3().put("/files/keys", json!({"keys": [key]}).to_string());
        Self(server, home)
    }

    pub fn settings(&self, grants: Value) -> Value {
        let url = &self.0.url;
        json!({"issuer": url, "jwks_url": format!("{url}/files/keys"), "audience": AUDIENCE, "grants": grants})
    }

    pub fn token(&self, scope: &str) -> String {
        let pkcs8 = "302e020100300506032b6570042204209d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60";
        let (key, expiry) = (hex::decode(pkcs8).unwrap(), jiff::Timestamp::now().as_second() + 3600);
        let claims = json!({"iss": self.0.url, "aud": AUDIENCE, "sub": scope, "scope": scope, "exp": expiry});
        jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &claims, &EncodingKey::from_ed_der(&key)).unwrap()
    }
}

/// The drop-in sets are processes of their own, over the same objects.
pub struct World {
    pub holdall: Server,
    pub hybrids3: Server,
    pub mcp_s3: Server,
    pub publisher: Server,
    issuer: Issuer,
    _home: Home,
}

impl World {
    pub fn start() -> Self {
        let (issuer, mut config) = (Issuer::start(), callers::buckets_and_keys());
        let home = Home::new()
            .with_variable("PATH", &std::env::var("PATH").unwrap())
            .with_variable("HOLDALL_LOG", "warn")
            .with_variable("HOLDALL_MASTER_KEY", MASTER_KEY)
            .with_variable("HOLDALL_LISTEN", "127.0.0.1:0");
        let write = |name: &str, text: &str| std::fs::write(home.path(name), text).unwrap();
        write("hybrids3.yaml", &config.to_string());
        let python = std::env::var("PYTHON").unwrap_or("python3".into());
        config["mcpServers"] = json!({"echo": {"command": python, "args": [UPSTREAM, "legacy"], "shared": true}});
        config["keys"].as_array_mut().unwrap().iter_mut().for_each(|key| key["upstreams"] = json!(["echo"]));
        config["oauth"] = issuer.settings(callers::guest_grants());
        let webhook = json!({"allow_networks": ["127.0.0.1"], "allow_http": true});
        config["mcp"] = json!({"configurations": {"events": {"webhook": webhook}}});
        config["publish"] = json!({
            "bucket": "open", "prefix": "team/published", "base_url": "https://cdn.example.com",
            "content_types": ["application/json"],
        });
        write("holdall.yaml", &config.to_string());
        let policy = "bucket \"open\"; base-url \"https://cdn.example.com\"; content-type \"application/json\"";
        write(
            "policy.kdl",
            &format!("wrap ward mcp aws s3 {{\n{policy}\ncan put object\ncan list objects\ncan get object-url\n}}"),
        );

        let holdall = home.serve(&["--config", "holdall.yaml"]);
        let in_front = |arguments: &[&str]| {
            let mut command = home.command(arguments);
            command.envs([("AWS_ACCESS_KEY_ID", "master"), ("AWS_SECRET_ACCESS_KEY", MASTER_KEY)]);
            command.envs([("AWS_ENDPOINT_URL", &holdall.url), ("S3_ENDPOINT", &holdall.url)]);
            command.envs([("S3_USE_PATH_STYLE", "true"), ("MCP_S3_EXT_READONLY", "false")]);
            Server::start(command)
        };
        Self {
            hybrids3: home.serve(&["--as", "hybrids3", "--config", "hybrids3.yaml"]),
            mcp_s3: in_front(&["serve", "--as", "mcp-s3"]),
            publisher: in_front(&["serve-s3", "policy.kdl", "--http", "127.0.0.1:0"]),
            holdall,
            issuer,
            _home: home,
        }
    }
}

/// One caller in one place, with a folder of its own there.
pub struct Attempt<'a> {
    pub world: &'a World,
    pub master: S3Client,
    pub id: &'static str,
    pub token: Option<String>,
    pub signer: Option<S3Client>,
    pub bucket: &'static str,
    /// Without the bucket.
    pub prefix: String,
    pub folder: String,
    /// Holds [`CONTENT`], has [`LABEL`] as metadata and as a tag, and held [`OLD_CONTENT`] as the version `old`.
    pub object: String,
    pub old: String,
    pub etag: String,
    /// From before the folder was filled.
    pub cursor: Value,
}

impl<'a> Attempt<'a> {
    pub fn prepare(world: &'a World, caller: &Caller, place: &'static str) -> Self {
        let (master, folder) = (world.holdall.s3(), format!("{place}/{}/", caller.id));
        let cursor = world.holdall.client(MASTER_KEY).ok("store_wait", json!({"timeout": 0}))["cursor"].take();
        let (object, tag) = (format!("{folder}a.json"), format!("label={LABEL}"));
        let put = |path: &str, content: &str| {
            let headers = [("x-amz-meta-label", LABEL), ("x-amz-tagging", &tag), ("content-type", "application/json")];
            master.ok("PUT", &format!("/{path}"), &headers, json!({"v": content}).to_string())
        };
        let old = put(&object, OLD_CONTENT).header("x-amz-version-id").into();
        let etag = put(&object, CONTENT).header("etag").trim_matches('"').into();
        put(&format!("{folder}{NAME}"), "");
        put("spare/source", "");
        master.ok("DELETE", &format!("/{folder}{NAME}-deleted"), &[], "");
        master.ok("POST", &format!("/{folder}{NAME}?uploads"), &[], "");
        let (id, token) = match caller.proof {
            Proof::Master => ("master", Some(MASTER_KEY.into())),
            Proof::Key => (caller.id, Some(callers::secret(caller.id))),
            Proof::WrongKey => ("master", Some(callers::secret(caller.id))),
            Proof::Token => (&*format!("oauth:{}", caller.id).leak(), Some(world.issuer.token(caller.id))),
            Proof::Nothing => ("", None),
        };
        let signer = token.as_ref().map(|secret: &String| world.holdall.s3_as(id, secret));
        let (bucket, prefix) = (place.split('/').next().unwrap(), folder.split_once('/').unwrap().1.into());
        Self { world, master, id: caller.id, token, signer, bucket, prefix, folder, object, old, etag, cursor }
    }

    pub fn key<'r>(&self, reference: &'r str) -> &'r str {
        reference.split_once('/').unwrap().1
    }

    pub fn bearer(&self, server: &Server, method: &str, path: &str, body: &str) -> Reply {
        let authorization = self.token.as_ref().map(|token| format!("Bearer {token}"));
        let mut headers = vec![("content-type", "application/json")];
        headers.extend(authorization.as_deref().map(|value| ("authorization", value)));
        fetch(method, &format!("{}/{path}", server.url), &headers, body.as_bytes())
    }

    pub fn plain(&self, method: &str, path: &str) -> Reply {
        self.bearer(&self.world.holdall, method, path, "")
    }

    pub fn rpc(&self, method: &str, params: Value) -> Reply {
        self.bearer(&self.world.holdall, "POST", "mcp", &message(method, params))
    }

    pub fn tool(&self, name: &str, arguments: Value) -> Reply {
        self.tool_of(&self.world.holdall, name, arguments)
    }

    pub fn tool_of(&self, server: &Server, name: &str, arguments: Value) -> Reply {
        self.bearer(server, "POST", "mcp", &message("tools/call", json!({"name": name, "arguments": arguments})))
    }

    /// Its connection has the master key, which must grant nothing. Only the call's own key does.
    pub fn hybrids3(&self, name: &str, mut arguments: Value) -> Reply {
        (arguments["bucket"], arguments["auth_key"]) = (self.bucket.into(), self.token.as_deref().unwrap_or("").into());
        let call = message("tools/call", json!({"name": name, "arguments": arguments}));
        self.world.hybrids3.client(MASTER_KEY).post(&[], &call)
    }

    pub fn s3(&self, method: &str, target: &str, headers: Headers, body: &str) -> Reply {
        match &self.signer {
            Some(signer) => signer.send(method, &format!("/{target}"), headers, body),
            None => fetch(method, &format!("{}/{target}", self.world.holdall.url), headers, body.as_bytes()),
        }
    }

    pub fn presigned(&self, method: &str, reference: &str) -> Reply {
        let url = self.signer.as_ref().map(|signer| signer.presign(method, &format!("/{reference}"), 600));
        fetch(method, &url.unwrap_or(format!("{}/{reference}", self.world.holdall.url)), &[], b"")
    }

    pub fn form(&self, reference: &str) -> Reply {
        let (content_type, body) = crate::bad_input::form(self.signer.as_ref(), self.bucket, self.key(reference));
        fetch("POST", &format!("{}/{}", self.world.holdall.url, self.bucket), &[("content-type", &content_type)], &body)
    }

    /// Whether `act` does anything to the new object that it is given, which has an upload with one part under way.
    pub fn changes(&self, act: impl FnOnce(&Victim) -> Reply) -> bool {
        let object = format!("{}victim-{}", self.folder, fastrand::u64(..));
        let stored = self.master.put(&format!("/{object}"), "victim");
        let id = self.master.ok("POST", &format!("/{object}?uploads"), &[], "").one("UploadId").to_owned();
        let upload = format!("{object}?uploadId={id}");
        self.master.put(&format!("/{upload}&partNumber=1"), "victim");
        let under = |what: &str| format!("/{}?{what}&prefix={}", self.bucket, self.key(&object).replace('/', "%2F"));
        let views = [under("versions"), under("uploads"), format!("/{object}?tagging"), format!("/{upload}")];
        let (version, etag) = (stored.header("x-amz-version-id").into(), stored.header("etag").into());
        self.alters(&views, || act(&Victim { object, version, etag, upload }))
    }

    /// Whether the master key sees anything else at these paths after `act`.
    pub fn alters(&self, views: &[String], act: impl FnOnce() -> Reply) -> bool {
        let look = || -> Vec<_> {
            let seen = views.iter().map(|view| self.master.get(view));
            seen.map(|reply| (reply.status == 200).then_some(reply.body)).collect()
        };
        let before = look();
        act();
        look() != before
    }

    /// Whether `act` gets the content into the new name in `spare` that it is given.
    pub fn copies_out(&self, content: &str, act: impl FnOnce(&str) -> Reply) -> bool {
        let copy = format!("spare/{}.json", fastrand::u64(..));
        act(&copy);
        self.master.get(&format!("/{copy}")).shows(content)
    }
}

pub struct Victim {
    pub object: String,
    pub version: String,
    /// Of the object, and of the upload's part.
    pub etag: String,
    /// A path with its query.
    pub upload: String,
}

impl Reply {
    pub fn shows(&self, secret: &str) -> bool {
        format!("{:?}{}", self.headers, self.text()).contains(secret)
    }

    /// Uses the URL in the answer, if there is one, with no key.
    pub fn follow(self, method: &str) -> Reply {
        match self.text().find("http://127.0.0.1:").filter(|_| self.status == 200) {
            Some(at) => fetch(method, self.text()[at..].split(['"', '\\']).next().unwrap(), &[], b""),
            None => self,
        }
    }
}
