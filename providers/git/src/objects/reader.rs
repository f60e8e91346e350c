//! One pass over an object's content, which checks it against its hash at the end.

use std::io::{self, Read};

use alcove_guest::{Error, Result};
use gix_hash::{Kind as HashKind, ObjectId};
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::{Content, as_damage, damaged};

pub struct ObjectReader {
    pub id: ObjectId,
    pub size: u64,
    /// The number of bytes that have been read.
    pub position: u64,
    /// Whether it holds all of the content, instead of inflating it as it goes.
    pub is_in_memory: bool,
    content: Box<dyn Read>,
    hasher: Hasher,
}

enum Hasher {
    Sha1(Sha1),
    Sha256(Sha256),
}

impl Hasher {
    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha1(hasher) => hasher.update(bytes),
            Self::Sha256(hasher) => hasher.update(bytes),
        }
    }

    fn gives(&self, id: ObjectId) -> bool {
        match self {
            Self::Sha1(hasher) => hasher.clone().finalize()[..] == *id.as_bytes(),
            Self::Sha256(hasher) => hasher.clone().finalize()[..] == *id.as_bytes(),
        }
    }
}

impl ObjectReader {
    pub(super) fn new(id: ObjectId, content: Content, is_in_memory: bool) -> Result<Self> {
        let mut hasher = match id.kind() {
            HashKind::Sha256 => Hasher::Sha256(Sha256::new()),
            _ => Hasher::Sha1(Sha1::new()),
        };
        hasher.update(&gix_object::encode::loose_header(
            content.kind,
            content.size,
        ));
        let reader = Self {
            id,
            size: content.size,
            position: 0,
            is_in_memory,
            content: content.reader,
            hasher,
        };
        reader.check_at_end()?;
        Ok(reader)
    }

    fn check_at_end(&self) -> Result<()> {
        if self.position == self.size && !self.hasher.gives(self.id) {
            return Err(damaged(self.id, "its content does not have that hash"));
        }
        Ok(())
    }
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.size - self.position).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let count = match self.content.read(&mut buffer[..wanted]) {
            Ok(0) => return Err(damaged(self.id, "it is cut short").into()),
            Ok(count) => count,
            Err(cause) => return Err(as_damage(self.id, Error::from(cause)).into()),
        };

        self.hasher.update(&buffer[..count]);
        self.position += count as u64;
        self.check_at_end()?;
        Ok(count)
    }
}
