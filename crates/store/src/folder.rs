//! Small durable things in a data folder: directories, lock files and secrets.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use crate::{Error, Result};

/// Options for a file that only its owner may read.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Opens a file that exists to be locked. The system drops a lock when its holder dies, however that happens.
pub fn lock_file(path: &Path) -> io::Result<File> {
    private_file().create(true).open(path)
}

/// Creates a directory and its parents, for their owner alone, so that they survive a power cut.
pub fn create_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    create_dir(parent)?;
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    // `recursive` lets another process win the race.
    builder.recursive(true).create(path)?;
    sync_dir(parent)
}

/// Makes a directory's entries survive a power cut. Windows has no such call, and its file systems need none.
pub fn sync_dir(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// Replaces a small file in one step, so that neither a reader nor a power cut meets half of it.
pub fn replace_file(folder: &Path, name: &str, contents: &str) -> io::Result<()> {
    let draft = folder.join(format!("{name}.{}.tmp", random_hex::<4>()));
    let mut file = private_file().create_new(true).open(&draft)?;
    file.write_all(contents.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, folder.join(name))?;
    sync_dir(folder)
}

/// The secret kept in the file `name`, which the first caller makes.
pub fn secret(folder: &Path, name: &str) -> Result<String> {
    let path = folder.join(name);
    let read = || -> io::Result<String> {
        if !path.exists() {
            let _setup = setup_lock(folder)?;
            if !path.exists() {
                replace_file(folder, name, &format!("{}\n", random_hex::<24>()))?;
            }
        }
        fs::read_to_string(&path)
    };
    match read().map_err(|error| Error::from(error).about(path.display()))?.trim() {
        "" => {
            Err(Error::invalid(format!("{} is empty", path.display())).with_hint("Delete it to have a new key made."))
        }
        secret => Ok(secret.into()),
    }
}

/// Held while a process sets something up for the whole folder, because several clients may start their servers at once.
pub fn setup_lock(folder: &Path) -> io::Result<File> {
    create_dir(folder)?;
    let lock = lock_file(&folder.join("setup.lock"))?;
    lock.lock()?;
    Ok(lock)
}

/// `BYTES` unguessable bytes, in hex.
pub fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the operating system has a source of randomness");
    hex::encode(bytes)
}
