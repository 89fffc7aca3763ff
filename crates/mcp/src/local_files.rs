//! The files on this machine that `store_copy` may read and write.
//!
//! A path is judged with its symbolic links resolved. It is then opened through a handle on the allowed directory,
//! which refuses to leave it, so swapping a link in between gains nothing.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, OpenOptions};
use futures_util::StreamExt;
use holdall_store::maintenance::is_data_folder;
use holdall_store::{Body, Code, Error, Result, folder};
use percent_encoding::percent_decode_str;
use tokio::io::AsyncWriteExt;

pub struct LocalFiles {
    allowed: Vec<(PathBuf, Arc<Dir>)>,
    forbidden: Vec<PathBuf>,
}

/// A path inside an allowed directory. It need not exist.
pub(crate) struct LocalPath {
    root: Arc<Dir>,
    relative: PathBuf,
    pub full: PathBuf,
}

impl LocalFiles {
    /// `forbidden` paths stay closed even inside an allowed directory: they hold Holdall's keys and data.
    pub fn new(allowed: &[PathBuf], forbidden: &[PathBuf]) -> Result<Self> {
        let open = |path: &PathBuf| {
            let real = path.canonicalize()?;
            Dir::open_ambient_dir(&real, cap_std::ambient_authority()).map(|directory| (real, Arc::new(directory)))
        };
        let named = |path: &PathBuf| {
            open(path).map_err(|error| Error::invalid(format!("--allow-dir {}: {error}", path.display())))
        };
        Ok(Self {
            allowed: allowed.iter().map(named).collect::<Result<_>>()?,
            forbidden: forbidden
                .iter()
                .map(|path| real_path(&std::path::absolute(path)?))
                .collect::<io::Result<_>>()?,
        })
    }

    pub(crate) fn directories(&self) -> String {
        self.allowed.iter().map(|(path, _)| path.display().to_string()).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn locate(&self, url: &str) -> Result<LocalPath> {
        let outside = || {
            Error::new(Code::AccessDenied, format!("{url} is outside the directories that may be used")).with_hint(
                format!("Use a path under {}, or move the file with store_link and curl.", self.directories()),
            )
        };
        let full = real_path(&path_of(url)?).map_err(|_| outside())?;
        // A backup has the same keys as the data folder.
        if self.forbidden.iter().any(|forbidden| full.starts_with(forbidden)) || full.ancestors().any(is_data_folder) {
            return Err(Error::new(Code::AccessDenied, format!("{url} belongs to Holdall's own data or config"))
                .with_hint("Refer to stored objects as bucket/key."));
        }
        let inside = |(path, root): &(PathBuf, Arc<Dir>)| {
            Some((root.clone(), Path::new(".").join(full.strip_prefix(path).ok()?)))
        };
        let (root, relative) = self.allowed.iter().find_map(inside).ok_or_else(outside)?;
        Ok(LocalPath { root, relative, full })
    }
}

pub(crate) fn is_file_url(text: &str) -> bool {
    text.get(..7).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file://"))
}

fn path_of(url: &str) -> Result<PathBuf> {
    let path = &url["file://".len()..];
    let path = percent_decode_str(path.strip_prefix("localhost").unwrap_or(path)).decode_utf8_lossy();
    // Windows writes `file:///C:/dir`.
    let path = PathBuf::from(if cfg!(windows) { path.trim_start_matches('/') } else { &path });
    if !path.is_absolute() {
        return Err(Error::invalid(format!("{url} is not an absolute path"))
            .with_hint("Write it as in file:///home/me/report.pdf."));
    }
    Ok(path)
}

/// Resolves the links in as much of `path` as exists.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.parent(), path.components().next_back()) {
        // A link to nothing is not a free name: writing to it would land wherever it points.
        (Err(_), Some(parent), Some(Component::Normal(name))) if !path.is_symlink() => {
            Ok(real_path(parent)?.join(name))
        }
        (real, ..) => real,
    }
}

impl LocalPath {
    pub fn is_directory(&self) -> bool {
        self.root.is_dir(&self.relative)
    }

    pub async fn read(&self) -> Result<Body> {
        // Checked before opening, which would wait for ever on a named pipe.
        if !self.root.metadata(&self.relative).map_err(|error| self.failure(error))?.is_file() {
            return Err(Error::invalid(format!("{} is not a regular file", self.full.display()))
                .with_hint("Copy one file at a time."));
        }
        let file = self.root.open(&self.relative).map_err(|error| self.failure(error))?.into_std();
        let length = file.metadata()?.len();
        Ok(Body::from_file(file.into(), length))
    }

    /// Writes beside the file and renames, so that an interrupted copy leaves the old one whole.
    pub async fn write(&self, mut body: Body, overwrite: bool) -> Result<()> {
        let old = self.root.metadata(&self.relative).ok();
        if old.as_ref().is_some_and(|old| !overwrite || !old.is_file()) {
            return Err(self.failure(io::ErrorKind::AlreadyExists.into()));
        }
        let failure = |error| self.failure(error);
        self.root.create_dir_all(self.relative.parent().unwrap_or(Path::new("."))).map_err(failure)?;
        let draft = Draft(self, self.relative.with_file_name(format!(".holdall-{}.tmp", folder::random_hex::<6>())));
        let new_file = OpenOptions::new().write(true).create_new(true).clone();
        let file = self.root.open_with(&draft.1, &new_file).map_err(failure)?;
        old.map_or(Ok(()), |old| file.set_permissions(old.permissions())).map_err(failure)?;
        let mut file = tokio::fs::File::from_std(file.into_std());
        while let Some(chunk) = body.next().await {
            file.write_all(&chunk?).await.map_err(failure)?;
        }
        // Tokio reports a failed write only on the next flush.
        file.flush().await.map_err(failure)?;
        file.sync_all().await.map_err(failure)?;
        if !overwrite {
            // Takes the name, or fails if something else has meanwhile.
            self.root.open_with(&self.relative, &new_file).map_err(failure)?;
        }
        self.root.rename(&draft.1, &self.root, &self.relative).map_err(failure)?;
        self.full.parent().map_or(Ok(()), folder::sync_dir).map_err(failure)
    }

    fn failure(&self, error: io::Error) -> Error {
        let path = self.full.display();
        match error.kind() {
            io::ErrorKind::AlreadyExists => Error::new(Code::PreconditionFailed, format!("{path} already exists"))
                .with_hint("Choose another name, or replace a regular file with `mode: \"overwrite\"`."),
            io::ErrorKind::NotFound => {
                Error::no_such_key(path).with_hint("Check the path. A % in a name is written %25.")
            }
            _ => Error::new(Code::InvalidRequest, format!("{path}: {error}")).with_hint("Choose another path."),
        }
    }
}

/// Removes a file that was not renamed into place.
struct Draft<'a>(&'a LocalPath, PathBuf);

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = self.0.root.remove_file(&self.1);
    }
}
