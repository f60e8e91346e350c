//! Messages from a WebSocket. Bytes are paid for as they arrive, so announcing a large frame holds
//! nothing. A message that is too large is refused without closing the connection.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::time::{Instant, timeout_at};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::outbox::Outbox;
use alcove_core::resource::{Error, Limits};
use alcove_core::sync::{ConnectionBudget, Reservation, Reserved};
use alcove_core::units::Size;

const READ_BUFFER: usize = 16 * 1024;
/// Smaller messages are bounded by the count of calls alone, so that a ping always gets in.
const FREE: usize = 4096;
/// How much of each end of a refused message is kept, to find its id in.
const END: usize = 512;
/// Reading past more than this would be no quick refusal.
const MAX_DISCARDED: u64 = 1 << 30;
/// The most that is read before it is paid for.
const PIECE: usize = 256 * 1024;
/// Room is made for the rest of a frame once that is no more than this many times what has come.
const MAX_AHEAD: usize = 15;
const MAX_CONTROL: u64 = 125;

pub(super) enum Incoming {
    Message(Reserved<Vec<u8>>),
    /// With the message's two ends.
    Refused(Error, Vec<u8>),
}

pub(super) struct Frames<R> {
    socket: BufReader<R>,
    budget: ConnectionBudget,
    outbox: Arc<Outbox>,
    largest: Size,
    stall: Duration,
    /// When the peer is cut off, unless more of its message has come. Pings do not put it off.
    deadline: Instant,
    has_read: bool,
}

/// A message so far.
#[derive(Default)]
struct Partial {
    bytes: Vec<u8>,
    reservation: Reservation,
    /// What its frames have announced so far.
    length: u64,
    refusal: Option<Error>,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub fn new(socket: R, budget: ConnectionBudget, outbox: Arc<Outbox>, limits: &Limits) -> Self {
        let socket = BufReader::with_capacity(READ_BUFFER, socket);
        let deadline = Instant::now();
        Self {
            socket,
            budget,
            outbox,
            largest: limits.message,
            stall: limits.stall.0,
            deadline,
            has_read: false,
        }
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
        let mut message = None::<Partial>;
        loop {
            self.has_read |= !self.has_more();
            if message.is_none() {
                if self
                    .socket
                    .fill_buf()
                    .await
                    .map_err(|_| CloseCode::Away)?
                    .is_empty()
                {
                    return Err(CloseCode::Away);
                }
                self.deadline = Instant::now() + self.stall;
            }
            let (header, length) = timeout_at(self.deadline, self.header())
                .await
                .map_err(|_| CloseCode::Policy)??;
            self.body(&header, length, &mut message).await?;
            match message.take_if(|_| header.is_final && matches!(header.opcode, OpCode::Data(_))) {
                Some(Partial {
                    refusal: Some(refusal),
                    bytes,
                    ..
                }) => return Ok(Incoming::Refused(refusal, bytes)),
                Some(Partial {
                    bytes, reservation, ..
                }) => {
                    return Ok(Incoming::Message(Reserved {
                        value: bytes,
                        reservation,
                    }));
                }
                None => {}
            }
            // Control frames and empty fragments cost the sender almost nothing.
            self.outbox.has_room().await;
            tokio::task::consume_budget().await;
            if message.is_some() && Instant::now() > self.deadline {
                return Err(CloseCode::Policy);
            }
        }
    }

    pub async fn discard_the_rest(&mut self) {
        let _ = tokio::io::copy_buf(&mut self.socket, &mut tokio::io::sink()).await;
    }

    /// A frame's header, and the length of its payload.
    async fn header(&mut self) -> Result<(FrameHeader, u64), CloseCode> {
        let mut bytes = [0; 14];
        self.fill(&mut bytes[..2]).await?;
        let end = 6 + [(126, 2), (127, 8)]
            .iter()
            .find(|(marker, _)| bytes[1] & 0x7f == *marker)
            .map_or(0, |(_, more)| *more);
        // A client must mask its frames.
        if bytes[1] & 0x80 == 0 {
            return Err(CloseCode::Protocol);
        }
        self.fill(&mut bytes[2..end]).await?;
        let parsed = FrameHeader::parse(&mut Cursor::new(&bytes[..end]))
            .ok()
            .flatten();
        parsed
            .filter(|(header, _)| !(header.rsv1 || header.rsv2 || header.rsv3))
            .ok_or(CloseCode::Protocol)
    }

    async fn fill(&mut self, bytes: &mut [u8]) -> Result<(), CloseCode> {
        self.has_read |= self.socket.buffer().len() < bytes.len();
        self.socket
            .read_exact(bytes)
            .await
            .map(drop)
            .map_err(|_| CloseCode::Away)
    }

    /// Adds to `bytes` what has arrived, up to `most`, and gives how much that was.
    async fn read_some(&mut self, bytes: &mut Vec<u8>, most: usize) -> Result<usize, CloseCode> {
        self.has_read |= !self.has_more();
        bytes.reserve(most);
        let mut socket = (&mut self.socket).take(most as u64);
        match timeout_at(self.deadline, socket.read_buf(bytes))
            .await
            .map_err(|_| CloseCode::Policy)?
        {
            Ok(count @ 1..) => Ok(count),
            _ => Err(CloseCode::Away),
        }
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
                let mut payload = vec![0; length as usize];
                timeout_at(self.deadline, self.fill(&mut payload))
                    .await
                    .map_err(|_| CloseCode::Policy)??;
                unmask(&mut payload, mask);
                if kind == Control::Ping {
                    self.outbox.pong(&payload);
                }
                return if kind == Control::Close {
                    Err(CloseCode::Normal)
                } else {
                    Ok(())
                };
            }
            (OpCode::Data(Data::Text), fresh @ None) => fresh.insert(Partial::default()),
            (OpCode::Data(Data::Continue), Some(message)) => message,
            (OpCode::Data(Data::Binary), None) => return Err(CloseCode::Unsupported),
            _ => return Err(CloseCode::Protocol),
        };
        message.length = message.length.saturating_add(length);
        if message.length > self.largest.0 {
            if message.length > MAX_DISCARDED {
                return Err(CloseCode::Size);
            }
            let limit = self.largest;
            message.refuse(Error::invalid(format!(
                "the message is too large: the limit is {limit} (limits.message)"
            )));
        }
        self.payload(message, length as usize, mask).await
    }

    async fn payload(
        &mut self,
        message: &mut Partial,
        length: usize,
        mut mask: [u8; 4],
    ) -> Result<(), CloseCode> {
        let mut remaining = length;
        while remaining > 0 {
            message.make_room(remaining);
            let start = message.bytes.len();
            let count = self
                .read_some(&mut message.bytes, remaining.min(PIECE))
                .await?;
            unmask(&mut message.bytes[start..], mask);
            mask.rotate_left(count % 4);
            remaining -= count;
            self.deadline = Instant::now() + self.stall;
            if message.refusal.is_some() {
                message.keep_only_ends();
            } else if message.bytes.len() > FREE {
                match self.budget.try_reserve(count) {
                    Ok(reservation) => message.reservation.merge(reservation),
                    Err(refusal) => message.refuse(refusal),
                }
            }
        }
        Ok(())
    }
}

impl Partial {
    /// Moves to a block with room for `rest` too, since a new block gets huge pages and a grown one does not.
    fn make_room(&mut self, rest: usize) {
        let so_far = self.bytes.len();
        // Each move at least doubles the block, or many fragments would each copy all that came before.
        let is_due = (so_far..=so_far.saturating_mul(MAX_AHEAD)).contains(&rest);
        if is_due && self.bytes.capacity() < so_far + rest {
            let mut whole = Vec::with_capacity(so_far + rest);
            whole.extend_from_slice(&self.bytes);
            self.bytes = whole;
        }
    }

    /// The rest of it is still read, but is neither kept nor paid for.
    fn refuse(&mut self, refusal: Error) {
        self.refusal.get_or_insert(refusal);
        self.keep_only_ends();
        self.reservation = Reservation::default();
    }

    fn keep_only_ends(&mut self) {
        if self.bytes.len() > 2 * END {
            self.bytes = [&self.bytes[..END], &self.bytes[self.bytes.len() - END..]].concat();
        }
    }
}

fn unmask(bytes: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = bytes.as_chunks_mut();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    for (byte, mask) in rest.iter_mut().zip(mask) {
        *byte ^= mask;
    }
}
