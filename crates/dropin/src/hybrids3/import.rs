//! A hybrids3 data folder: rows in `hybrids3.db`, and each object's bytes at `BUCKET/KEY`. The rows say what exists.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use holdall_s3::hybrids3::path_of;
use holdall_store::{
    Body, Caller, Code, Condition, Error, LogEntry, Note, ObjectRef, Result, Store, Timestamp, WriteOptions,
};

pub struct Archive {
    folder: PathBuf,
    root: Dir,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub bucket: String,
    pub key: String,
    content_type: String,
    size: u64,
    etag: String,
    uploaded_at: String,
    expires_at: Option<String>,
}

/// The book of notes on which upload of each key has been imported.
const IMPORTED: &str = "hybrids3 import";

/// What became of a row that is not at fault.
pub enum Verdict {
    Copied,
    /// From an earlier run, or written since.
    AlreadyThere,
    DeletedSince,
    Expired,
    /// hybrids3 could not serve it either.
    NoFile,
}

impl Archive {
    /// What tells a folder of hybrids3's.
    pub const DATABASE: &str = "hybrids3.db";

    pub fn open(folder: &Path) -> Result<Self> {
        let database = folder.join(Self::DATABASE);
        if !database.is_file() {
            return Err(Error::invalid(format!("{} has no {}", folder.display(), Self::DATABASE))
                .with_hint("Name the folder that was hybrids3's /data."));
        }
        let rows = read_rows(&database).map_err(|error| error.about(database.display()))?;
        Ok(Self { folder: folder.into(), root: Dir::open_ambient_dir(folder, cap_std::ambient_authority())?, rows })
    }

    /// Copies one object with its type and times, if its file has the size and MD5 that its row gives.
    pub async fn import(&self, row: &Row, store: &Store) -> Result<Verdict> {
        // Without the note, another run would bring back what has been deleted here since.
        let (log, name) = (store.change_log(), format!("{}/{}", row.bucket, row.key));
        let imported = Some(format!("{} {}", row.uploaded_at, row.etag));
        let was_imported = log.note(IMPORTED, &name)? == imported;
        let verdict = self.copy(row, store, was_imported).await?;
        if !was_imported && matches!(verdict, Verdict::Copied | Verdict::AlreadyThere) {
            log.commit(LogEntry { notes: vec![Note::new(IMPORTED, &name, imported)], ..LogEntry::default() }).await?;
        }
        Ok(verdict)
    }

    async fn copy(&self, row: &Row, store: &Store, was_imported: bool) -> Result<Verdict> {
        let (owner, object) = (&Caller::owner(), ObjectRef::new(&row.bucket, &row.key)?);
        let (written, expires) = (time(&row.uploaded_at)?, row.expires_at.as_deref().map(time).transpose()?);
        if expires.is_some_and(|expires| expires <= store.now()) {
            return Ok(Verdict::Expired);
        }
        // The condition keeps what a running server stores meanwhile.
        let condition = match store.head(owner, &object, None).await {
            Ok(there) if there.modified > written || (there.modified == written && there.etag == row.etag) => {
                return Ok(Verdict::AlreadyThere);
            }
            Ok(older) => Condition::matching(older.etag),
            Err(error) if error.code == Code::NoSuchKey && was_imported => return Ok(Verdict::DeletedSince),
            Err(error) if error.code == Code::NoSuchKey => Condition::absent(),
            Err(error) => return Err(error),
        };
        let Some(body) = self.body(row)? else { return Ok(Verdict::NoFile) };
        let mut options = WriteOptions {
            condition,
            content_type: Some(row.content_type.clone()).filter(|stored| !stored.is_empty()),
            written_at: Some(written),
            ttl: expires.map(|expires| expires.since(written)),
            ..WriteOptions::default()
        };
        let md5 = hex::decode(&row.etag).ok().and_then(|digest| digest.try_into().ok());
        options.integrity.md5 = Some(md5.ok_or_else(|| Error::invalid("its row's etag is not an MD5"))?);
        match store.put(owner, &object, body, options).await {
            Ok(_) => Ok(Verdict::Copied),
            Err(error) if error.code == Code::PreconditionFailed => Ok(Verdict::AlreadyThere),
            Err(error) if error.code == Code::BadDigest => Err(Error::invalid("its file has another MD5 than its row")),
            Err(error) => Err(error),
        }
    }

    /// Neither a key nor a symbolic link can lead out of the bucket's directory.
    fn body(&self, row: &Row) -> Result<Option<Body>> {
        let path = row.path().ok_or_else(|| Error::invalid("its key leads out of its bucket's directory"))?;
        let opened = self.root.open_dir(&row.bucket).and_then(|bucket| {
            // Opening a named pipe would wait for ever.
            bucket.metadata(&path)?.is_file().then(|| bucket.open(&path)).transpose()
        });
        let file = match opened {
            Ok(Some(file)) => file.into_std(),
            Ok(None) => return Ok(None),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        match file.metadata()?.len() {
            size if size == row.size => Ok(Some(Body::from_file(file.into(), size))),
            size => Err(Error::invalid(format!("its file has {size} bytes, and its row says {}", row.size))),
        }
    }

    /// The files in a bucket's directory that no row names, such as abandoned uploads. They start at the folder.
    pub fn strays(&self, bucket: &str) -> Result<Vec<PathBuf>> {
        let rows = self.rows.iter().filter(|row| row.bucket == bucket);
        let named: HashSet<PathBuf> = rows.filter_map(|row| Some(Path::new(bucket).join(row.path()?))).collect();
        let (mut strays, mut directories) = (Vec::new(), vec![PathBuf::from(bucket)]);
        while let Some(directory) = directories.pop() {
            let entries = match self.root.read_dir(&directory) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                entries => entries.map_err(|error| Error::from(error).about(self.folder.join(&directory).display()))?,
            };
            for entry in entries {
                let entry = entry?;
                let path = directory.join(entry.file_name());
                if entry.file_type()?.is_dir() {
                    directories.push(path);
                } else if !named.contains(&path) {
                    strays.push(path);
                }
            }
        }
        strays.sort();
        Ok(strays)
    }
}

impl Row {
    fn path(&self) -> Option<PathBuf> {
        path_of(&self.key).filter(|path| !path.is_empty()).map(PathBuf::from_iter)
    }
}

/// Reads a copy, because SQLite writes beside a database that has a log, even to read it.
fn read_rows(database: &Path) -> Result<Vec<Row>> {
    let scratch = tempfile::tempdir()?;
    let copy = scratch.path().join(Archive::DATABASE);
    for extension in ["db", "db-wal"].into_iter().filter(|extension| database.with_extension(extension).exists()) {
        // Unlike `fs::copy`, this leaves the copy of a read-only file writable.
        let mut original = std::fs::File::open(database.with_extension(extension))?;
        std::io::copy(&mut original, &mut std::fs::File::create(copy.with_extension(extension))?)?;
    }
    let read = || {
        let connection = rusqlite::Connection::open(&copy)?;
        let mut query = connection.prepare(
            "SELECT bucket, key, content_type, size, etag, uploaded_at, expires_at FROM objects ORDER BY bucket, key",
        )?;
        let rows = query.query_map([], |row| {
            Ok(Row {
                bucket: row.get(0)?,
                key: row.get(1)?,
                content_type: row.get(2)?,
                size: row.get(3)?,
                etag: row.get(4)?,
                uploaded_at: row.get(5)?,
                expires_at: row.get(6)?,
            })
        });
        rows?.collect::<rusqlite::Result<_>>()
    };
    read().map_err(|error| Error::invalid(error.to_string()))
}

fn time(text: &str) -> Result<Timestamp> {
    let time: jiff::Timestamp =
        text.parse().map_err(|_| Error::invalid(format!("{text:?} in its row is not a time")))?;
    Ok(Timestamp(time.as_millisecond()))
}
