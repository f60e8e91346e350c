//! Reads messages from a WebSocket.
//!
//! A WebSocket library would allocate a frame as soon as its header announced it, and would close
//! the connection on a message that is too large. Here bytes are reserved as they arrive, so
//! announcing a large frame holds nothing. A message that is too large, or that the budget has no
//! room for, is read to its end and refused, and the connection goes on.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Error, Limits, Reason};
use alcove_core::sync::{ConnectionBudget, Reservation, Reserved};
use alcove_core::units::Size;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::time::{Instant, timeout_at};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::outbox::Outbox;

/// Every connection has a buffer of this size, so it is small.
const READ_BUFFER: usize = 16 * 1024;

/// Smaller messages are bounded by the count of calls alone, so that a ping always gets in.
const UNRESERVED_BYTES: usize = 4096;

/// How much of each end of a refused message is kept, to find its id in.
const KEPT_END: usize = 512;

/// Reading past more than this would be no quick refusal, so the connection is closed instead.
const MAX_DISCARDED: u64 = 1 << 30;

/// The most that is read before it is reserved.
const MAX_READ: usize = 256 * 1024;

/// Room is made for the rest of a frame once that is at most this many times what has come.
const MAX_ALLOCATE_AHEAD: usize = 15;

/// The sizes and bits of a frame's header, from RFC 6455, section 5.2.
const MAX_CONTROL_PAYLOAD: u64 = 125;
const MAX_HEADER: usize = 14;
const FIXED_HEADER: usize = 2;
const MASK_BYTES: usize = 4;
const MASKED_BIT: u8 = 0x80;

pub(super) enum Incoming {
    Message(Reserved<Vec<u8>>),
    /// A message that was discarded, but for its two `ends`.
    Refused {
        error: Error,
        ends: Vec<u8>,
    },
}

/// The reading half of a WebSocket. Each error is the code to close it with.
pub(super) struct Frames<R> {
    socket: BufReader<R>,
    budget: ConnectionBudget,
    outbox: Arc<Outbox>,
    max_message: Size,
    stall: Duration,
    /// When the peer is cut off, unless more of its message has come. Pings do not put it off.
    deadline: Instant,
    has_read: bool,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub fn new(socket: R, budget: ConnectionBudget, outbox: Arc<Outbox>, limits: &Limits) -> Self {
        Self {
            socket: BufReader::with_capacity(READ_BUFFER, socket),
            budget,
            outbox,
            max_message: limits.message,
            stall: limits.stall.0,
            deadline: Instant::now(),
            has_read: false,
        }
    }

    /// Whether the next message can begin with no read from the socket.
    pub fn has_buffered_input(&self) -> bool {
        !self.socket.buffer().is_empty()
    }

    /// Whether anything has come from the socket since this was last called.
    pub fn take_has_read(&mut self) -> bool {
        std::mem::take(&mut self.has_read)
    }

    /// Reads the next whole message, and answers any pings on the way.
    pub async fn next(&mut self) -> Result<Incoming, CloseCode> {
        let mut message = None::<Partial>;
        loop {
            self.has_read |= !self.has_buffered_input();
            if message.is_none() {
                self.wait_for_input().await?;
                self.deadline = Instant::now() + self.stall;
            }

            let header = timeout_at(self.deadline, self.read_header()).await;
            let (header, length) = header.map_err(|_| CloseCode::Policy)??;
            self.read_body(&header, length, &mut message).await?;

            let ends_message = header.is_final && matches!(header.opcode, OpCode::Data(_));
            if ends_message && let Some(whole) = message.take() {
                return Ok(whole.into_incoming());
            }

            // Control frames and empty fragments cost the sender almost nothing, so a flood of
            // them must not fill the outbox, keep the thread or put off the deadline.
            self.outbox.wait_for_room().await;
            tokio::task::consume_budget().await;
            if message.is_some() && Instant::now() > self.deadline {
                return Err(CloseCode::Policy);
            }
        }
    }

    pub async fn discard_the_rest(&mut self) {
        let _ = tokio::io::copy_buf(&mut self.socket, &mut tokio::io::sink()).await;
    }

    /// Between messages, the peer may be silent for as long as it likes.
    async fn wait_for_input(&mut self) -> Result<(), CloseCode> {
        match self.socket.fill_buf().await {
            Ok([_, ..]) => Ok(()),
            Ok([]) | Err(_) => Err(CloseCode::Away),
        }
    }

    /// Returns a frame's header, and the length of its payload.
    async fn read_header(&mut self) -> Result<(FrameHeader, u64), CloseCode> {
        let mut bytes = [0; MAX_HEADER];
        self.read_exact(&mut bytes[..FIXED_HEADER]).await?;

        // A client must mask its frames.
        if bytes[1] & MASKED_BIT == 0 {
            return Err(CloseCode::Protocol);
        }
        let length_bytes = match bytes[1] & !MASKED_BIT {
            126 => 2,
            127 => 8,
            _ => 0,
        };
        let end = FIXED_HEADER + length_bytes + MASK_BYTES;
        self.read_exact(&mut bytes[FIXED_HEADER..end]).await?;

        let Ok(Some((header, length))) = FrameHeader::parse(&mut Cursor::new(&bytes[..end])) else {
            return Err(CloseCode::Protocol);
        };
        // These bits are for extensions, and none was agreed.
        if header.rsv1 || header.rsv2 || header.rsv3 {
            return Err(CloseCode::Protocol);
        }
        Ok((header, length))
    }

    /// Reads a frame's payload. That of a data frame is added to `message`.
    async fn read_body(
        &mut self,
        header: &FrameHeader,
        length: u64,
        message: &mut Option<Partial>,
    ) -> Result<(), CloseCode> {
        let mask = header.mask.unwrap_or_default();
        let message = match (header.opcode, message) {
            (OpCode::Control(kind), _) if header.is_final && length <= MAX_CONTROL_PAYLOAD => {
                return self.read_control(kind, length as usize, mask).await;
            }
            (OpCode::Data(Data::Text), slot @ None) => slot.insert(Partial::default()),
            (OpCode::Data(Data::Continue), Some(message)) => message,
            (OpCode::Data(Data::Binary), None) => return Err(CloseCode::Unsupported),
            _ => return Err(CloseCode::Protocol),
        };

        message.announced = message.announced.saturating_add(length);
        let limit = self.max_message;
        if message.announced > limit.0 {
            if message.announced > MAX_DISCARDED {
                return Err(CloseCode::Size);
            }
            let why = format!("the message is too large: the limit is {limit} (limits.message)");
            message.refuse(Error::invalid(why).with_reason(Reason::TooLarge));
        }
        self.read_data(message, length as usize, mask).await
    }

    async fn read_control(
        &mut self,
        kind: Control,
        length: usize,
        mask: [u8; MASK_BYTES],
    ) -> Result<(), CloseCode> {
        let mut payload = vec![0; length];
        let read = timeout_at(self.deadline, self.read_exact(&mut payload)).await;
        read.map_err(|_| CloseCode::Policy)??;
        unmask(&mut payload, mask);

        match kind {
            Control::Close => return Err(CloseCode::Normal),
            Control::Ping => self.outbox.pong(&payload),
            _ => {}
        }
        Ok(())
    }

    async fn read_data(
        &mut self,
        message: &mut Partial,
        length: usize,
        mut mask: [u8; MASK_BYTES],
    ) -> Result<(), CloseCode> {
        let mut remaining = length;
        while remaining > 0 {
            message.make_room(remaining);
            let start = message.bytes.len();
            let count = self
                .read_some(&mut message.bytes, remaining.min(MAX_READ))
                .await?;
            remaining -= count;
            self.deadline = Instant::now() + self.stall;

            unmask(&mut message.bytes[start..], mask);
            mask.rotate_left(count % MASK_BYTES);

            if message.refusal.is_some() {
                message.keep_only_ends();
            } else if message.bytes.len() > UNRESERVED_BYTES {
                match self.budget.try_reserve(count) {
                    Ok(reservation) => message.reservation.merge(reservation),
                    Err(refusal) => message.refuse(refusal),
                }
            }
        }
        Ok(())
    }

    async fn read_exact(&mut self, bytes: &mut [u8]) -> Result<(), CloseCode> {
        self.has_read |= self.socket.buffer().len() < bytes.len();
        match self.socket.read_exact(bytes).await {
            Ok(_) => Ok(()),
            Err(_) => Err(CloseCode::Away),
        }
    }

    /// Adds to `bytes` what has arrived, up to `max`, and returns how much that was.
    async fn read_some(&mut self, bytes: &mut Vec<u8>, max: usize) -> Result<usize, CloseCode> {
        self.has_read |= !self.has_buffered_input();
        bytes.reserve(max);
        let mut socket = (&mut self.socket).take(max as u64);
        match timeout_at(self.deadline, socket.read_buf(bytes)).await {
            Ok(Ok(0) | Err(_)) => Err(CloseCode::Away),
            Ok(Ok(count)) => Ok(count),
            Err(_) => Err(CloseCode::Policy),
        }
    }
}

/// A message so far.
#[derive(Default)]
struct Partial {
    bytes: Vec<u8>,
    reservation: Reservation,
    /// The sum of the lengths that its frames have announced.
    announced: u64,
    refusal: Option<Error>,
}

impl Partial {
    /// Moves to a block that has room for `rest` too, once enough has come to believe the sender.
    ///
    /// A new block gets huge pages from the daemon's allocator, and a grown one does not.
    fn make_room(&mut self, rest: usize) {
        let so_far = self.bytes.len();
        // Each move must at least double the block, or many small fragments would each copy all
        // that came before.
        let doubles = rest >= so_far;
        let is_believed = rest <= so_far.saturating_mul(MAX_ALLOCATE_AHEAD);
        if doubles && is_believed && self.bytes.capacity() < so_far + rest {
            let mut block = Vec::with_capacity(so_far + rest);
            block.extend_from_slice(&self.bytes);
            self.bytes = block;
        }
    }

    /// The rest of the message is still read, but is neither kept nor reserved.
    fn refuse(&mut self, refusal: Error) {
        self.refusal.get_or_insert(refusal);
        self.keep_only_ends();
        self.reservation = Reservation::default();
    }

    fn keep_only_ends(&mut self) {
        let length = self.bytes.len();
        if length > 2 * KEPT_END {
            self.bytes = [&self.bytes[..KEPT_END], &self.bytes[length - KEPT_END..]].concat();
        }
    }

    fn into_incoming(self) -> Incoming {
        match self.refusal {
            Some(error) => Incoming::Refused {
                error,
                ends: self.bytes,
            },
            None => Incoming::Message(Reserved {
                value: self.bytes,
                reservation: self.reservation,
            }),
        }
    }
}

fn unmask(bytes: &mut [u8], mask: [u8; MASK_BYTES]) {
    let (words, rest) = bytes.as_chunks_mut();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    for (byte, mask) in rest.iter_mut().zip(mask) {
        *byte ^= mask;
    }
}

#[cfg(all(any(test, fuzzing), feature = "cli", feature = "files-bridge"))]
pub(super) mod fuzz;
#[cfg(test)]
mod tests;
