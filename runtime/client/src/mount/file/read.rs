//! Reads a file: from its draft if it has one, and otherwise from the host.

use std::ops::Range;

use alcove_core::resource::{ByteRange, Download, Error, ErrorKind, Result};
use bytes::Bytes;
use fuser::{FileHandle, INodeNo};
use rustix::io::Errno;

use super::Handle;
use super::reader::Reader;
use super::seam::Seam;
use crate::mount::Mount;
use crate::mount::errno::refusal;
use crate::mount::path_lock::{Access, Target};
use crate::mount::stat::Stat;
use crate::mount::tree::Presence;
use crate::remote::Remote;

/// How many times longer than the last a range is, while a file is read in order. A few reads
/// then waste little, and a whole file takes few requests.
const RANGE_GROWTH: u64 = 8;

/// How much of a file of unknown size is read when it is opened, in the hope of finding its end.
const MEASURED_BYTES: u64 = 1024 * 1024;

/// Where a handle is in reading from the host.
#[derive(Default)]
pub(super) struct ReadState {
    download: Option<OpenDownload>,
    seam: Option<Seam>,
    /// The seam of the version that was opened. The mount hears of no read that the kernel serves
    /// from its cache, so this is all that it knows of what the program has had.
    cached_seam: Option<Seam>,
    /// Whether the file was replaced under a read that had begun. The kernel repeats a read that
    /// fails, so all fail until the program starts again from the beginning.
    is_torn: bool,
}

struct OpenDownload {
    reader: Reader,
    /// The generation of the node when the download was opened.
    generation: u32,
    /// The size of the version that it gives, where the host tells it.
    size: Option<u64>,
    has_failed: bool,
}

impl Mount {
    pub async fn read(&self, number: FileHandle, offset: u64, length: u32) -> Result<Vec<Bytes>> {
        let handle = self.handles.get(number)?;
        let range = ByteRange::new(offset, length.into());
        if let Some(data) = self.read_draft(&handle, range).await? {
            return Ok(vec![data]);
        }
        self.read_host(&handle, range.within(u64::MAX)).await
    }

    /// Begins to read a file that the kernel cannot cache. If it is short, `fstat` then has its true
    /// size, on which programs such as `tar` rely.
    pub(super) async fn measure(&self, handle: &Handle) -> Result<()> {
        if handle.file.state.lock().await.draft.is_some() {
            return Ok(());
        }
        self.read_host(handle, 0..MEASURED_BYTES).await?;

        let reading = handle.reading.lock().await;
        let download = reading.download.as_ref();
        if let Some(size) = download.and_then(|it| it.reader.file_size().or(it.size)) {
            self.tree.lock().node_mut(handle.ino)?.measured_size = size;
        }
        Ok(())
    }

    async fn read_draft(&self, handle: &Handle, range: ByteRange) -> Result<Option<Bytes>> {
        let mut state = handle.file.state.lock().await;
        self.save_appended(handle.ino, &mut state).await?;
        // What was written here would pass for another version.
        if state.has_been_written {
            let mut reading = handle.reading.lock().await;
            reading.seam = None;
            reading.cached_seam = None;
        }
        let generation = self.tree.lock().node(handle.ino)?.generation;
        let draft = state
            .draft
            .as_ref()
            .filter(|it| it.is_content_of(generation));
        draft.map(|draft| draft.file.read(range)).transpose()
    }

    async fn read_host(&self, handle: &Handle, wanted: Range<u64>) -> Result<Vec<Bytes>> {
        let reading = &mut *handle.reading.lock().await;
        reading.is_torn &= wanted.start > 0;
        if reading.is_torn {
            return Err(refusal(Errno::STALE));
        }
        let (generation, stat) = {
            let tree = self.tree.lock();
            let node = tree.node(handle.ino)?;
            (node.generation, node.stat.clone())
        };
        if generation != handle.generation {
            if wanted.start > 0 {
                self.check_cached_seam(handle.ino, reading, &stat).await?;
            }
            reading.cached_seam = None;
        }

        let data = match reading.read_on(&wanted, generation, &stat).await {
            Some(data) => data,
            None => {
                self.read_anew(handle.ino, reading, wanted.clone(), &stat)
                    .await?
            }
        };
        reading.finish(&data, wanted, &stat);

        let mut tree = self.tree.lock();
        let node = tree.node_mut(handle.ino)?;
        if node.generation == generation && stat.is_cacheable() {
            node.seam = reading.seam;
        }
        Ok(data)
    }

    /// Fails if a file that has changed since it was opened has done more than grow.
    async fn check_cached_seam(
        &self,
        ino: INodeNo,
        reading: &mut ReadState,
        stat: &Stat,
    ) -> Result<()> {
        let Some(seam) = reading.cached_seam else {
            return Ok(());
        };
        let range = next_range(None, &seam.range(), stat);
        let mut download = self.open_download(ino, range, stat).await?;
        download.reader.read(seam.range()).await?;
        reading.check(seam, &download.reader)
    }

    async fn read_anew(
        &self,
        ino: INodeNo,
        reading: &mut ReadState,
        wanted: Range<u64>,
        stat: &Stat,
    ) -> Result<Vec<Bytes>> {
        let seam = reading.seam.filter(|it| it.is_continued_at(wanted.start));
        let needed = match seam.map(|seam| seam.range()) {
            Some(seam) => wanted.start.min(seam.start)..wanted.end.max(seam.end),
            None => wanted.clone(),
        };
        let range = next_range(reading.download.take(), &needed, stat);

        let mut download = self.open_download(ino, range, stat).await?;
        download.reader.read(needed).await?;
        if let Some(seam) = seam {
            reading.check(seam, &download.reader)?;
        }
        let data = download.reader.held_part(wanted);
        reading.download = Some(download);
        Ok(data)
    }

    async fn open_download(
        &self,
        ino: INodeNo,
        range: ByteRange,
        stat: &Stat,
    ) -> Result<OpenDownload> {
        let locked = self.lock_path(Target::Node(ino), Access::Look).await?;
        if self.tree.lock().node(ino)?.presence != Presence::Present {
            return Err(refusal(Errno::STALE));
        }
        let uri = &self.uri_at(&locked.path)?;
        let opening = self
            .host
            .call(|remote, _| download(remote, uri, range, stat.size));
        let opened = opening.await;
        drop(locked);

        // The kernel would cut the content off at the size that it knows.
        let is_as_known = opened
            .as_ref()
            .is_ok_and(|(download, _)| is_version(download, stat));
        let is_missing = opened.as_ref().is_err_and(|it| it.is(ErrorKind::NotFound));
        if stat.is_cacheable() && (opened.is_ok() || is_missing) && !is_as_known {
            self.tree.lock().doubt_node(ino);
            self.kernel.invalidate_attributes_now(ino);
        }
        let (download, range) = Error::optional(opened)?.ok_or_else(|| refusal(Errno::STALE))?;
        Ok(OpenDownload {
            reader: Reader::new(download.body, range),
            generation: self.tree.lock().node(ino)?.generation,
            size: download.metadata.size,
            has_failed: false,
        })
    }
}

impl ReadState {
    pub fn new(cached_seam: Option<Seam>) -> Self {
        Self {
            cached_seam,
            ..Self::default()
        }
    }

    /// Reads from the download that is open, if that can serve.
    async fn read_on(
        &mut self,
        wanted: &Range<u64>,
        generation: u32,
        stat: &Stat,
    ) -> Option<Vec<Bytes>> {
        let download = self.download.as_mut();
        let download = download.filter(|it| it.can_serve(wanted, generation, stat))?;
        let data = download.reader.read(wanted.clone()).await;
        // Another download may succeed, as after a restart of the host.
        download.has_failed = data.is_err();
        data.ok()
    }

    fn check(&mut self, seam: Seam, reader: &Reader) -> Result<()> {
        self.is_torn = !seam.is_held_by(reader);
        if self.is_torn {
            return Err(refusal(Errno::STALE));
        }
        Ok(())
    }

    /// Notes the data of a read. Once the kernel has had the end of a file that it caches, the
    /// download is of no more use.
    fn finish(&mut self, data: &[Bytes], wanted: Range<u64>, stat: &Stat) {
        self.seam = Seam::at_end_of(data, wanted.start).or(self.seam);
        let size = self.download.as_ref().and_then(|download| download.size);
        if stat.is_cacheable() && size.is_some_and(|size| wanted.end >= size) {
            self.download = None;
        }
    }
}

impl OpenDownload {
    fn can_serve(&self, wanted: &Range<u64>, generation: u32, stat: &Stat) -> bool {
        // What the kernel does not cache is one version for as long as the handle reads on.
        let is_current = !stat.is_cacheable() || (self.generation == generation);
        // An append of this mount's is no new generation, but has bytes that the download lacks.
        let has_grown =
            stat.is_cacheable() && self.size < stat.size && self.size < Some(wanted.end);
        is_current && !has_grown && !self.has_failed && self.reader.can_serve(wanted)
    }
}

/// Returns the range to ask for, which is longer than `needed` if that goes on from the `last`.
fn next_range(last: Option<OpenDownload>, needed: &Range<u64>, stat: &Stat) -> ByteRange {
    let least = needed.end - needed.start;
    let last = last.filter(|last| last.reader.is_continued_at(needed.start));
    let length = match last.map(|last| last.reader.length()) {
        _ if !stat.is_cacheable() => None,
        Some(length) => length.map(|length| length.saturating_mul(RANGE_GROWTH).max(least)),
        None => Some(least),
    };
    ByteRange {
        offset: needed.start,
        length,
    }
}

/// Opens `range`, or all of the file where a part would cost as much. Returns what it has opened.
async fn download(
    remote: Remote,
    uri: &str,
    range: ByteRange,
    size: Option<u64>,
) -> Result<(Download, ByteRange)> {
    if remote.is_small(size) || !remote.can_stream(uri).await {
        return Ok((remote.fetch(uri, size).await?, ByteRange::ALL));
    }
    Ok((Box::pin(remote.download(uri, range)).await?, range))
}

fn is_version(download: &Download, stat: &Stat) -> bool {
    let metadata = &download.metadata;
    match (&metadata.etag, &stat.etag) {
        (Some(etag), Some(known)) => **etag == **known,
        _ => metadata.size.is_none() || metadata.size == stat.size,
    }
}
