//! A delta, which builds an object from ranges of another and from bytes of its own.
//!
//! It starts with the sizes of its base and of its result. Each instruction after those is a copy
//! if its high bit is set, and otherwise the number of bytes that follow it and are inserted.

use std::io::Read;

use alcove_guest::{Error, Result};

use super::allocate;

/// The bit which says that another byte of a number follows.
pub const MORE: u8 = 0x80;

/// The bit which marks an instruction as a copy.
const COPY: u8 = 0x80;

/// The length of a copy that gives none.
const DEFAULT_COPY_BYTES: usize = 0x10000;

/// Reads a number of which each byte gives seven bits, with the lowest first.
pub fn read_size(reader: &mut impl Read) -> Result<u64> {
    let mut size = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let mut byte = [0];
        reader.read_exact(&mut byte)?;
        size |= u64::from(byte[0] & !MORE) << shift;
        if byte[0] & MORE == 0 {
            return Ok(size);
        }
    }
    Err(Error::other("a size has no end"))
}

/// Reads the start of a delta, and returns the size of its result.
pub fn result_size(delta: &mut impl Read) -> Result<u64> {
    let _base_size = read_size(delta)?;
    read_size(delta)
}

pub fn apply<'a>(base: &'a [u8], mut delta: &'a [u8]) -> Result<Vec<u8>> {
    let misfit = || Error::other("its delta does not fit its base");
    let size = result_size(&mut delta)?;
    let mut result = allocate(size)?;

    while !delta.is_empty() {
        let piece = next_piece(base, &mut delta).ok_or_else(misfit)?;
        if (result.len() + piece.len()) as u64 > size {
            return Err(misfit());
        }
        result.extend_from_slice(piece);
    }
    if result.len() as u64 != size {
        return Err(misfit());
    }
    Ok(result)
}

/// Takes one instruction off `delta`, and returns the bytes that it adds to the result.
fn next_piece<'a>(base: &'a [u8], delta: &mut &'a [u8]) -> Option<&'a [u8]> {
    let instruction = *delta.split_off_first()?;
    if instruction & COPY == 0 {
        return delta.split_off(..usize::from(instruction));
    }

    // Its low seven bits say which of four bytes of an offset, and three of a length, follow.
    let mut bytes = [0; 8];
    for (bit, byte) in bytes[..7].iter_mut().enumerate() {
        if instruction & (1 << bit) != 0 {
            *byte = *delta.split_off_first()?;
        }
    }
    let offset = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
    let length = match u32::from_le_bytes(*bytes.last_chunk()?) {
        0 => DEFAULT_COPY_BYTES,
        length => length as usize,
    };
    base.get(offset..)?.get(..length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_and_insertions_build_the_result() {
        let delta = [6, 5, 0x91, 4, 2, 3, b'x', b'y', b'z'];
        assert_eq!(apply(b"abcdef", &delta).unwrap(), b"efxyz");
    }

    #[test]
    fn a_delta_that_does_not_fit_is_refused() {
        let past_the_base: &[u8] = &[6, 3, 0x91, 4, 3];
        let past_its_end = &[6, 3, 3, b'x'];
        let too_long = &[6, 1, 0x90, 2];
        let too_short = &[6, 3, 0x90, 2];
        for delta in [past_the_base, past_its_end, too_long, too_short] {
            assert!(apply(b"abcdef", delta).is_err(), "{delta:?}");
        }
    }

    #[test]
    fn a_vast_result_is_refused_before_it_is_allocated() {
        let error = apply(b"", &[0, 0xff, 0xff, 0xff, 0xff, 0x7f]).unwrap_err();
        assert!(error.to_string().contains("limits.memory"), "{error}");
    }
}
