//! Appends to one file of the ledger, and reads a range of its bytes in either direction.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::record::MAX_LINE;

/// The size of one read, in bytes. It is several times the longest record, so that a block which is
/// read backwards holds whole lines even when its first is cut off.
const BLOCK_BYTES: u64 = 4 * MAX_LINE;

/// Appends `lines` and syncs them to the disk. The file is created if need be.
///
/// An advisory lock on the file keeps other appends out meanwhile, from this process or another.
/// A failed append is cut off again, since the caller may retry it and must not charge twice.
pub(super) fn append(path: &Path, lines: &str) -> io::Result<()> {
    let mut file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?;
    file.lock()?;
    let size = file.metadata()?.len();

    // A line that a crash left unfinished must not take the next one with it.
    let text = if ends_in_torn_line(&file, size)? {
        format!("\n{lines}")
    } else {
        lines.to_owned()
    };

    let result = write_and_sync(&mut file, &text);
    if result.is_err() {
        let _ = file.set_len(size);
    }
    result
}

fn ends_in_torn_line(file: &File, size: u64) -> io::Result<bool> {
    if size == 0 {
        return Ok(false);
    }
    let mut last_byte = [0];
    file.read_exact_at(&mut last_byte, size - 1)?;
    Ok(last_byte != [b'\n'])
}

fn write_and_sync(file: &mut File, text: &str) -> io::Result<()> {
    file.write_all(text.as_bytes())?;
    file.sync_data()
}

/// Returns a buffered reader of the bytes in `extent`.
pub(super) fn open_extent(path: &Path, extent: Range<u64>) -> io::Result<impl BufRead> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(extent.start))?;
    let limited = file.take(extent.end - extent.start);
    Ok(BufReader::with_capacity(BLOCK_BYTES as usize, limited))
}

/// Calls `on_line` with each line in `extent`, from the last to the first, until it breaks.
///
/// A line is given without its newline. `on_line` is also given an empty line at some boundaries,
/// and a line that is longer than a block in pieces.
pub(super) fn read_lines_backwards(
    path: &Path,
    mut extent: Range<u64>,
    mut on_line: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> io::Result<()> {
    let file = File::open(path)?;
    while !extent.is_empty() {
        let block_start = extent.end.saturating_sub(BLOCK_BYTES).max(extent.start);
        let mut block = vec![0; (extent.end - block_start) as usize];
        file.read_exact_at(&mut block, block_start)?;

        // The block's first line may begin before it, and is then left for the next block.
        let skipped = if block_start == extent.start {
            0
        } else {
            block.iter().position(|&byte| byte == b'\n').unwrap_or(0)
        };

        for line in block[skipped..].rsplit(|&byte| byte == b'\n') {
            if on_line(line).is_break() {
                return Ok(());
            }
        }
        extent.end = block_start + skipped as u64;
    }
    Ok(())
}
