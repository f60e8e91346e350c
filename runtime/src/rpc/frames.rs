//! Messages from a WebSocket. Each frame's length is known before its bytes, so a message is paid
//! for before it is held, and one that is too large is refused without closing the connection.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::outbox::Outbox;
use crate::resource::{Allowance, Charged, Error, Lease, Limits, Size};

const READ_BUFFER: usize = 16 * 1024;
/// Smaller messages are bounded by the count of calls alone, so that a ping always gets in.
const FREE: usize = 4096;
/// How much of each end of a refused message is kept, to find its id in.
const END: usize = 512;
/// Reading past more than this would be no quick refusal.
const MAX_DISCARDED: u64 = 1 << 30;
/// A large frame may take a second longer for each of these, so that a trickle cannot hold the budget.
const SLOWEST_BYTES_A_SECOND: u64 = 256 * 1024;
const MAX_CONTROL: u64 = 125;

pub(super) enum Incoming {
    Message(Charged<Vec<u8>>),
    /// With the message's two ends.
    Refused(Error, Vec<u8>),
}

pub(super) struct Frames<R> {
    socket: BufReader<R>,
    allowance: Allowance,
    outbox: Arc<Outbox>,
    largest: Size,
    stall: Duration,
    has_read: bool,
}

/// A message so far.
#[derive(Default)]
struct Partial {
    bytes: Vec<u8>,
    lease: Lease,
    length: u64,
    refusal: Option<Error>,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub fn new(socket: R, allowance: Allowance, outbox: Arc<Outbox>, limits: &Limits) -> Self {
        let socket = BufReader::with_capacity(READ_BUFFER, socket);
        Self { socket, allowance, outbox, largest: limits.message, stall: limits.stall.0, has_read: false }
    }

    /// Whether the next message will need no read from the socket to begin.
    pub fn has_more(&self) -> bool {
        !self.socket.buffer().is_empty()
    }

    /// Whether anything has come from the socket since this was last called.
    pub fn has_read_since_asked(&mut self) -> bool {
        std::mem::take(&mut self.has_read)
    }

    /// The error is the code to close with.
    pub async fn next(&mut self) -> Result<Incoming, CloseCode> {
        let (mut message, mut began) = (None::<Partial>, None);
        loop {
            self.has_read |= !self.has_more();
            if message.is_none() && self.socket.fill_buf().await.map_err(|_| CloseCode::Away)?.is_empty() {
                return Err(CloseCode::Away);
            }
            let so_far = message.as_ref().map_or(0, |message| message.length);
            let (stall, mut announced) = (self.stall, 0);
            let mut deadline = |length: u64| {
                let allowed = stall + Duration::from_secs(length.min(MAX_DISCARDED) / SLOWEST_BYTES_A_SECOND);
                *began.get_or_insert_with(tokio::time::Instant::now) + allowed
            };
            let header = tokio::time::timeout_at(deadline(so_far), self.header(&mut announced))
                .await
                .map_err(|_| CloseCode::Policy)??;
            let body = self.body(&header, announced, &mut message);
            tokio::time::timeout_at(deadline(so_far.saturating_add(announced)), body)
                .await
                .map_err(|_| CloseCode::Policy)??;
            match message.take_if(|_| header.is_final && matches!(header.opcode, OpCode::Data(_))) {
                Some(Partial { refusal: Some(refusal), bytes, .. }) => return Ok(Incoming::Refused(refusal, bytes)),
                Some(Partial { bytes, lease, .. }) => return Ok(Incoming::Message(Charged { value: bytes, lease })),
                None if message.is_none() => began = None,
                None => {}
            }
            // Control frames and empty fragments cost the sender almost nothing.
            self.outbox.has_room().await;
            tokio::task::consume_budget().await;
        }
    }

    pub async fn discard_the_rest(&mut self) {
        let _ = tokio::io::copy_buf(&mut self.socket, &mut tokio::io::sink()).await;
    }

    async fn header(&mut self, length: &mut u64) -> Result<FrameHeader, CloseCode> {
        let mut bytes = [0; 14];
        self.fill(&mut bytes[..2]).await?;
        let end =
            6 + [(126, 2), (127, 8)].iter().find(|(marker, _)| bytes[1] & 0x7f == *marker).map_or(0, |(_, more)| *more);
        // A client must mask its frames.
        if bytes[1] & 0x80 == 0 {
            return Err(CloseCode::Protocol);
        }
        self.fill(&mut bytes[2..end]).await?;
        let parsed = FrameHeader::parse(&mut Cursor::new(&bytes[..end])).ok().flatten();
        let (header, announced) =
            parsed.filter(|(header, _)| !(header.rsv1 || header.rsv2 || header.rsv3)).ok_or(CloseCode::Protocol)?;
        *length = announced;
        Ok(header)
    }

    async fn fill(&mut self, bytes: &mut [u8]) -> Result<(), CloseCode> {
        self.has_read |= self.socket.buffer().len() < bytes.len();
        self.socket.read_exact(bytes).await.map(drop).map_err(|_| CloseCode::Away)
    }

    /// Adds `length` unmasked bytes to `bytes`.
    async fn append(&mut self, bytes: &mut Vec<u8>, length: usize, mask: [u8; 4]) -> Result<(), CloseCode> {
        const PIECE: usize = 256 * 1024;
        bytes.reserve(length);
        for done in (0..length).step_by(PIECE) {
            let start = bytes.len();
            bytes.resize(start + PIECE.min(length - done), 0);
            self.fill(&mut bytes[start..]).await?;
            let (words, rest) = bytes[start..].as_chunks_mut();
            words
                .iter_mut()
                .for_each(|word| *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes());
            rest.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
        }
        Ok(())
    }

    async fn body(
        &mut self,
        header: &FrameHeader,
        length: u64,
        message: &mut Option<Partial>,
    ) -> Result<(), CloseCode> {
        let mask = header.mask.unwrap_or_default();
        let message = match (header.opcode, message) {
            (OpCode::Control(kind), _) if header.is_final && length <= MAX_CONTROL => {
                let mut payload = Vec::new();
                self.append(&mut payload, length as usize, mask).await?;
                if kind == Control::Ping {
                    self.outbox.pong(&payload);
                }
                return if kind == Control::Close { Err(CloseCode::Normal) } else { Ok(()) };
            }
            (OpCode::Data(Data::Text), fresh @ None) => fresh.insert(Partial::default()),
            (OpCode::Data(Data::Continue), Some(message)) => message,
            (OpCode::Data(Data::Binary), None) => return Err(CloseCode::Unsupported),
            _ => return Err(CloseCode::Protocol),
        };
        message.length = message.length.saturating_add(length);
        if message.refusal.is_none() {
            message.refusal = self.pay(message, length).err();
        }
        if message.refusal.is_none() {
            return self.append(&mut message.bytes, length as usize, mask).await;
        }
        if message.length > MAX_DISCARDED {
            return Err(CloseCode::Size);
        }
        message.lease = Lease::default();
        for done in (0..length as usize).step_by(4 * READ_BUFFER) {
            self.append(&mut message.bytes, (4 * READ_BUFFER).min(length as usize - done), mask).await?;
            if message.bytes.len() > 2 * END {
                message.bytes = [&message.bytes[..END], &message.bytes[message.bytes.len() - END..]].concat();
            }
        }
        Ok(())
    }

    fn pay(&self, message: &mut Partial, more: u64) -> Result<(), Error> {
        if message.length > self.largest.0 {
            return Err(Error::invalid(format!(
                "the message is too large: the limit is {} (limits.message)",
                self.largest
            )));
        }
        if message.length > FREE as u64 {
            message.lease.absorb(self.allowance.try_take(more as usize)?);
        }
        Ok(())
    }
}
