//! The cache folder of indexes, inflated copies and blocks: its permissions, atomic writes, locks and eviction.
//!
//! A cache file's name is 32 hexadecimal digits and an extension. No other file in the folder is touched.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use forebay_core::{Error, Result, printable};
use sha2::{Digest, Sha256};

pub(crate) const INDEX: &str = "index";
pub(crate) const COPY: &str = "tar";
/// A part of a shard or of a Parquet file; see [`super::BlockCache`].
pub(super) const BLOCK: &str = "block";
/// Locked while an entry is being made.
const LOCK: &str = "lock";
/// Lists the copies that a dataset reads, and is locked while the dataset is open.
const LEASE: &str = "lease";
/// A file that has not yet been renamed to its final name.
const PART: &str = "part";

/// The extensions of the files that make up an entry.
const CONTENT: [&str; 3] = [INDEX, COPY, BLOCK];

const NAME_LEN: usize = 32;
/// A [`PART`] file that has not been written to for this long belongs to a process that was killed.
const PART_LIFETIME: Duration = Duration::from_secs(3600);
const LOCK_POLL: Duration = Duration::from_millis(10);

fn default_folder() -> PathBuf {
    let chosen = std::env::var_os("FOREBAY_CACHE").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    chosen.unwrap_or_else(|| dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("forebay"))
}

/// The cache name for `key`: a hash, to which each of the entry's files adds its extension.
pub(crate) fn name_for(key: &[u8]) -> String {
    hex::encode(&Sha256::digest(key)[..NAME_LEN / 2])
}

#[derive(Clone)]
pub(crate) struct Cache {
    folder: PathBuf,
}

/// Keeps other processes from building the same entry. Dropping the lock removes its file.
pub(crate) struct BuildLock {
    path: PathBuf,
    file: File,
}

impl Drop for BuildLock {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.path));
        // Closing the file would not do, since a child that was forked meanwhile has it open too.
        drop(self.file.unlock());
    }
}

/// The total size and the last use of the files that share a name.
#[derive(Default)]
struct Usage {
    bytes: u64,
    last_use: Option<SystemTime>,
    is_block: bool,
}

/// The entries in the folder at one time.
pub(crate) struct Inventory {
    entries: HashMap<String, Usage>,
    leased: HashSet<String>,
}

impl Inventory {
    pub(super) fn bytes(&self) -> u64 {
        self.entries.values().map(|usage| usage.bytes).sum()
    }
}

impl Cache {
    /// The cache in `folder`, or else in `FOREBAY_CACHE` or the user's cache folder.
    pub(crate) fn new(folder: Option<&Path>) -> Result<Self> {
        let folder = folder.map_or_else(default_folder, Path::to_owned);
        Ok(Self { folder: std::path::absolute(&folder).map_err(|error| Error::listing(&folder, error))? })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The name for `key`. In a shared folder the first name may be taken by another user's private files, and is
    /// then hashed again.
    pub(crate) fn free_name(&self, key: &[u8]) -> String {
        let names = std::iter::successors(Some(name_for(key)), |name| Some(name_for(name.as_bytes())));
        names.take(64).find(|name| !self.belongs_to_another_user(name)).unwrap_or_else(|| name_for(key))
    }

    pub(crate) fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.folder.join(format!("{name}.{extension}"))
    }

    /// Whether files of this name exist and belong to another user, so that they cannot be read.
    fn belongs_to_another_user(&self, name: &str) -> bool {
        let is_denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        CONTENT.iter().any(|extension| File::open(self.path(name, extension)).is_err_and(is_denied))
    }

    fn create_folder(&self) -> io::Result<()> {
        let mut builder = fs::DirBuilder::new();
        builder.recursive(true);
        self.folder.parent().map_or(Ok(()), |parent| builder.create(parent))?;
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.create(&self.folder)
    }

    fn open_private(&self, path: &Path) -> io::Result<File> {
        self.create_folder()?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.read(true).write(true).create(true).truncate(false).open(path)
    }

    /// Waits for the exclusive right to build an entry, as ranks start together and only one needs to build
    /// it. Locking may fail without harm: each rank then builds the same files.
    pub(crate) fn lock(&self, name: &str) -> Option<BuildLock> {
        let path = self.path(name, LOCK);
        let file = self.open_private(&path).ok()?;
        drop(file.lock());
        Some(BuildLock { path, file })
    }

    /// As [`lock`](Self::lock), but gives up after `patience`, as the holder may be stopped or be an orphaned child.
    pub(super) fn lock_within(&self, name: &str, patience: Duration) -> Option<BuildLock> {
        let (path, start) = (self.path(name, LOCK), Instant::now());
        let file = self.open_private(&path).ok()?;
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < patience {
            std::thread::sleep(LOCK_POLL);
        }
        Some(BuildLock { path, file })
    }

    pub(super) fn unwritable(&self, error: &io::Error) -> io::Error {
        io::Error::other(format!(
            "cannot write to the cache in {}: {error}; set FOREBAY_CACHE to another folder",
            printable(self.folder.display())
        ))
    }

    /// Creates a file without a name, which leaves nothing behind however the process ends.
    pub(crate) fn draft(&self) -> io::Result<File> {
        self.create_folder()
            .and_then(|()| tempfile::tempfile_in(&self.folder))
            .map_err(|error| self.unwritable(&error))
    }

    /// Gives a draft its name atomically, readable only by its owner.
    pub(crate) fn publish(&self, mut draft: File, name: &str, extension: &str) -> io::Result<()> {
        let (prefix, suffix) = (format!("{name}."), format!(".{PART}"));
        let mut builder = tempfile::Builder::new();
        builder.prefix(&prefix).suffix(&suffix);
        let mut publish = || {
            draft.sync_data()?;
            let part = match builder.make_in(&self.folder, |path| link(&draft, path)) {
                Ok(part) => part.into_temp_path(),
                Err(_) => {
                    let mut part = builder.tempfile_in(&self.folder)?;
                    draft.rewind()?;
                    io::copy(&mut draft, part.as_file_mut())?;
                    part.as_file().sync_data().map(|()| part.into_temp_path())?
                }
            };
            part.persist(self.path(name, extension)).map_err(|error| error.error)
        };
        publish().map_err(|error| self.unwritable(&error))
    }

    /// Protects the files of these names from eviction, for as long as the returned file is open.
    pub(crate) fn lease(&self, names: &[&str]) -> io::Result<File> {
        let text = names.join("\n");
        let mut file = self.open_private(&self.path(&name_for(text.as_bytes()), LEASE))?;
        if file.metadata()?.len() != text.len() as u64 {
            file.write_all(text.as_bytes())?;
        }
        file.lock_shared().map(|()| file)
    }

    /// Lists the entries, and removes the leftovers of processes that have ended.
    pub(crate) fn inventory(&self) -> io::Result<Inventory> {
        let (mut entries, mut leased) = (HashMap::<String, Usage>::new(), HashSet::new());
        for file in self.folder.read_dir()?.flatten() {
            let (path, file_name) = (file.path(), file.file_name());
            let Some((name, extension)) = file_name.to_str().and_then(parse_file_name) else { continue };
            let Ok(metadata) = file.metadata() else { continue };
            let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
            match extension {
                INDEX | COPY | BLOCK => {
                    let usage = entries.entry(name.into()).or_default();
                    usage.bytes += metadata.len();
                    usage.is_block = extension == BLOCK;
                    usage.last_use =
                        usage.last_use.max(metadata.accessed().ok()).max(metadata.modified().ok());
                }
                LOCK | LEASE if is_abandoned(&path) => drop(fs::remove_file(path)),
                LEASE => leased.extend(fs::read_to_string(path).unwrap_or_default().lines().map(Into::into)),
                PART if age.is_some_and(|age| age > PART_LIFETIME) => drop(fs::remove_file(path)),
                _ => {}
            }
        }
        Ok(Inventory { entries, leased })
    }

    /// Evicts entries until the folder has at most `limit` bytes, and returns the bytes that remain. Blocks go first,
    /// as each is quick to fetch again, and then the other entries that `may_evict` allows and no lease protects.
    /// Among each kind, those used longest ago go first.
    pub(crate) fn trim(&self, inventory: &Inventory, limit: u64, may_evict: impl Fn(&str) -> bool) -> u64 {
        let mut total = inventory.bytes();
        let is_unused = |name: &String| may_evict(name) && !inventory.leased.contains(name);
        let mut unused = Vec::from_iter(
            inventory.entries.iter().filter(|(name, usage)| usage.is_block || is_unused(name)),
        );
        unused.sort_by_key(|(_, usage)| (!usage.is_block, usage.last_use));
        for (name, usage) in unused {
            if total > limit && !self.belongs_to_another_user(name) && self.remove(name) {
                total -= usage.bytes;
            }
        }
        total
    }

    /// Removes the files of this name, and tells whether they are gone.
    pub(crate) fn remove(&self, name: &str) -> bool {
        CONTENT.iter().all(|extension| {
            let path = self.path(name, extension);
            fs::remove_file(&path).is_ok() || !path.exists()
        })
    }
}

/// Splits a cache file's name into the entry's name and the last extension. `None` for any other file.
fn parse_file_name(file_name: &str) -> Option<(&str, &str)> {
    let (name, extension) = (file_name.split_once('.')?.0, file_name.rsplit_once('.')?.1);
    let is_own = name.len() == NAME_LEN && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_own && (extension == PART || file_name.len() == NAME_LEN + 1 + extension.len()))
        .then_some((name, extension))
}

/// Whether no process holds a lock on this file.
fn is_abandoned(path: &Path) -> bool {
    File::options().read(true).write(true).open(path).is_ok_and(|file| file.try_lock().is_ok())
}

/// Gives a name to a file that was made with `O_TMPFILE`. Fails on file systems without that feature.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn link(file: &File, path: &Path) -> io::Result<()> {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::PermissionsExt;

    file.set_permissions(fs::Permissions::from_mode(0o600))?;
    let from = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let to = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: both pointers are to strings that end in a zero and outlive the call.
    let status = unsafe {
        libc::linkat(libc::AT_FDCWD, from.as_ptr(), libc::AT_FDCWD, to.as_ptr(), libc::AT_SYMLINK_FOLLOW)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(target_os = "linux"))]
fn link(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
