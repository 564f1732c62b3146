//! Files that stay in storage, for an operator that reads only parts of them.

use std::ops::Range;
use std::sync::Arc;
use std::{fmt, io};

use forebay_core::{Error, FileHandle, Result, printable};

use super::{FileVersion, Location, WRONG_SETTING, check_size, is_outage, local};

/// The bytes `within` one version of a file.
pub(super) struct Handle {
    location: Location,
    version: FileVersion,
    within: Range<u64>,
    /// The most bytes that one call may read.
    limit: u64,
    identity: Vec<u8>,
}

impl Handle {
    pub(super) fn new(location: Location, version: FileVersion, within: Range<u64>, limit: u64) -> Arc<Self> {
        let mut identity = location.identity();
        identity.extend(format!("\0{}\0{}\0{within:?}", version.version, version.size).bytes());
        Arc::new(Self { location, version, within, limit, identity })
    }

    /// Gives `None` once the bytes are no longer wanted.
    fn fetch(&self, ranges: &[Range<u64>], is_wanted: &dyn Fn() -> bool) -> io::Result<Option<Vec<Vec<u8>>>> {
        let total = ranges.iter().map(|range| range.end - range.start).sum();
        check_size(total, self.limit)
            .map_err(|error| io::Error::other(format!("of the part that is needed, {error}")))?;
        let ranges =
            ranges.iter().map(|range| self.within.start + range.start..self.within.start + range.end);
        match &self.location {
            _ if !is_wanted() => Ok(None),
            Location::Local { absolute, .. } => {
                let file = local::open_version(absolute, &self.version)?;
                let read = |range: Range<u64>| {
                    let mut bytes = vec![0; (range.end - range.start) as usize];
                    local::read_exact_at(&file, range.start, &mut bytes).map(|()| Some(bytes))
                };
                ranges.map(read).collect()
            }
            Location::Remote(remote) => {
                let start =
                    |range: Range<u64>| (!range.is_empty()).then(|| remote.get_range(range, &self.version));
                let downloads = Vec::from_iter(ranges.map(start)).into_iter();
                downloads
                    .map(|download| {
                        download.map_or(Some(Ok(Vec::new())), |each| each.wait_while(is_wanted)).transpose()
                    })
                    .collect()
            }
        }
    }
}

impl FileHandle for Handle {
    fn size(&self) -> u64 {
        self.within.end - self.within.start
    }

    fn identity(&self) -> &[u8] {
        &self.identity
    }

    fn read(
        &self,
        ranges: &[Range<u64>],
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Result<Vec<Vec<u8>>, String>> {
        match (self.fetch(ranges, is_wanted), &self.location) {
            (Ok(parts), _) => parts.map(Ok).ok_or(Error::Closed),
            // The file was served a moment ago, so a refusal now means that the credentials have expired.
            (Err(error), location)
                if is_outage(&error) || (location.is_remote() && error.kind() == super::REFUSED) =>
            {
                Err(Error::Storage(printable(format_args!("cannot read {self:?}: {error}"))))
            }
            (Err(error), Location::Local { absolute, .. }) => Ok(Err(local::explain(absolute, &error))),
            (Err(error), _) if error.kind() == WRONG_SETTING => Err(Error::Argument(error.to_string())),
            (Err(error), _) => Ok(Err(error.to_string())),
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.location.shown().display())
    }
}
