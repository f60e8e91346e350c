//! What waits to be sent on a connection.
//!
//! Small messages are framed into one buffer, and go out in one write. A large message waits in a
//! queue of its own, where small ones can pass it, and is encoded piece by piece as it is written.
//!
//! Three things keep the outbox bounded. A payload holds its reservation until it has been sent.
//! What has no reservation counts as *backlog*, and past a limit of that the connection is not read
//! from. A watch's batches, which the peer did not ask for one by one, give way to a single batch
//! that tells it to look again.

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use alcove_core::sync::{ConnectionBudget, Reservation};
use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::timeout;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::actions::{action_notification, items_json};
use super::payload::Payload;
use crate::watch::{Batch, Changes, Sink};

/// A longer message goes in the queue of large ones.
const MAX_SMALL: usize = 32 * 1024;

/// Past this much backlog, no more is read from the peer.
const MAX_BACKLOG: usize = 256 * 1024;

/// What an answer whose payload is reserved adds to the backlog. A peer may read nothing while it
/// sends, as the official client does, so a full window of such answers must not stop the reading.
const RESERVED_ANSWER_BACKLOG: usize = 512;

/// Past this much unsent, a watch's batches give way to one that says to look again.
const MAX_UNSENT_FOR_BATCHES: usize = 1 << 20;

/// This is under the official Rust client's limit for one frame.
const MAX_FRAME: usize = 15 << 20;

/// The stall timeout is for each write of at most this much, so that a peer which reads slowly
/// but steadily is not cut off.
const MAX_WRITE: usize = 256 * 1024;

/// A buffer that grew past this is not kept for an idle connection.
const KEPT_CAPACITY: usize = 32 * 1024;

/// A large message yields its thread after this many pieces.
const PIECES_PER_YIELD: usize = 8;

const TEXT: OpCode = OpCode::Data(Data::Text);

pub(super) struct Outbox {
    queue: Mutex<Queue>,
    budget: ConnectionBudget,
    /// It wakes the reader once a full backlog has been taken for writing.
    drained: Notify,
}

#[derive(Default)]
struct Queue {
    /// Whole frames of small messages.
    small: Vec<u8>,
    small_reservation: Reservation,
    backlog: usize,
    large: VecDeque<PayloadMessage>,
    /// For each channel whose batch found no room, the batch that says to look again.
    rescans: HashMap<Arc<str>, Batch>,
    closing: Option<CloseCode>,
    writer: Option<Waker>,
}

/// A message around a payload, which is encoded only as it is sent.
pub(super) struct PayloadMessage {
    pub head: String,
    pub payload: Payload,
    pub tail: &'static str,
    /// It must come from the budget of the connection that the message is sent on.
    pub reservation: Reservation,
}

/// What the writer has taken from the queue, besides the small messages.
struct Taken {
    _reservation: Reservation,
    backlog: usize,
    large: Option<PayloadMessage>,
    closing: Option<CloseCode>,
}

impl Outbox {
    pub fn new(budget: ConnectionBudget) -> Arc<Self> {
        Arc::new(Self {
            queue: Mutex::default(),
            budget,
            drained: Notify::new(),
        })
    }

    /// Queues a message that has no reservation. Such messages are sent in order.
    pub fn send(&self, message: &str) {
        self.send_unreserved(TEXT, message.as_bytes());
    }

    pub fn pong(&self, payload: &[u8]) {
        self.send_unreserved(OpCode::Control(Control::Pong), payload);
    }

    /// Queues the answer to one of the peer's requests.
    pub fn send_answer(&self, message: PayloadMessage) {
        self.update(|queue| {
            let length = message.len();
            if length > MAX_SMALL {
                queue.large.push_back(message);
                return;
            }

            // Escapes can make a text six times as long as what was reserved for it.
            let unreserved = length - message.payload.raw_len();
            if unreserved > RESERVED_ANSWER_BACKLOG {
                match self.budget.try_reserve(unreserved) {
                    Ok(more) => queue.small_reservation.merge(more),
                    Err(_) => queue.backlog += unreserved,
                }
            }
            queue.backlog += RESERVED_ANSWER_BACKLOG;
            queue.push_small(message, length);
        });
    }

    /// Queues a request of ours. The peer did not ask for it, so it adds nothing to the backlog.
    pub fn send_request(&self, message: PayloadMessage) {
        self.update(|queue| match message.len() {
            length @ ..=MAX_SMALL => queue.push_small(message, length),
            _ => queue.large.push_back(message),
        });
    }

    /// Closes the connection once what is queued has been sent.
    pub fn close(&self, code: CloseCode) {
        self.update(|queue| queue.closing = Some(code));
    }

    /// Gives back at once all that a connection which has gone still holds.
    pub fn discard(&self) {
        *self.queue.lock() = Queue {
            closing: Some(CloseCode::Away),
            ..Queue::default()
        };
    }

    /// Spares the writer a wake-up, for a task that is about to poll it anyway.
    pub fn skip_next_wake(&self) {
        self.queue.lock().writer = None;
    }

    /// Waits until the backlog is small enough to read more from the peer.
    pub async fn wait_for_room(&self) {
        while self.queue.lock().backlog > MAX_BACKLOG {
            self.drained.notified().await;
        }
    }

    /// Writes until the connection is closed, or the peer has taken nothing for `stall`.
    pub async fn write_to(
        &self,
        socket: impl AsyncWrite + Unpin,
        stall: Duration,
    ) -> io::Result<()> {
        let mut writer = Writer {
            socket,
            buffer: Vec::new(),
            stall,
        };
        loop {
            let taken = poll_fn(|context| self.poll_take(context, &mut writer.buffer)).await;
            if taken.backlog > MAX_BACKLOG {
                self.drained.notify_one();
            }
            if let Some(large) = taken.large {
                writer.write_large(large).await?;
            }
            if let Some(code) = taken.closing {
                return writer.close(code).await;
            }
            writer.flush().await?;
            writer.buffer.shrink_to(KEPT_CAPACITY);
        }
    }

    /// Swaps the small messages into `buffer`, which must be empty, and takes one large one.
    fn poll_take(&self, context: &Context, buffer: &mut Vec<u8>) -> Poll<Taken> {
        let mut queue = self.queue.lock();
        queue.push_rescans();
        if queue.small.is_empty() && queue.large.is_empty() && queue.closing.is_none() {
            queue.writer = Some(context.waker().clone());
            return Poll::Pending;
        }

        std::mem::swap(buffer, &mut queue.small);
        let large = queue.large.pop_front();
        let is_last = queue.large.is_empty();
        Poll::Ready(Taken {
            _reservation: std::mem::take(&mut queue.small_reservation),
            backlog: std::mem::take(&mut queue.backlog),
            large,
            closing: if is_last { queue.closing } else { None },
        })
    }

    fn send_unreserved(&self, opcode: OpCode, payload: &[u8]) {
        self.update(|queue| {
            let before = queue.small.len();
            push_frame(&mut queue.small, opcode, payload);
            queue.backlog += queue.small.len() - before;
        });
    }

    /// Changes the queue, unless the connection is closing, and wakes the writer.
    fn update(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = self.queue.lock();
        if queue.closing.is_none() {
            change(&mut queue);
        }
        let writer = queue.writer.take();
        drop(queue);

        if let Some(writer) = writer {
            writer.wake();
        }
    }
}

impl Sink for Outbox {
    fn prepare(&self, changes: &Changes) {
        items_json(changes);
    }

    fn deliver(&self, batch: &Arc<Batch>) {
        self.update(|queue| {
            // Once one batch has given way, all do, so that their numbers still arrive in order.
            let has_room = queue.rescans.is_empty() && queue.small.len() < MAX_UNSENT_FOR_BATCHES;
            if has_room && let Ok(reservation) = self.budget.try_reserve(batch.changes.weight()) {
                push_frame(
                    &mut queue.small,
                    TEXT,
                    action_notification(batch).as_bytes(),
                );
                queue.small_reservation.merge(reservation);
            } else {
                queue
                    .rescans
                    .insert(batch.channel.clone(), batch.as_rescan());
            }
        });
    }
}

impl Queue {
    fn push_small(&mut self, message: PayloadMessage, length: usize) {
        push_header(
            &mut self.small,
            FrameHeader {
                opcode: TEXT,
                ..FrameHeader::default()
            },
            length,
        );
        self.small.extend_from_slice(message.head.as_bytes());
        for index in 0..message.payload.piece_count() {
            message.payload.encode_piece(index, &mut self.small);
        }
        self.small.extend_from_slice(message.tail.as_bytes());
        self.small_reservation.merge(message.reservation);
    }

    fn push_rescans(&mut self) {
        let mut rescans: Vec<_> = self.rescans.drain().map(|(_, batch)| batch).collect();
        rescans.sort_by_key(|batch| batch.seq);
        for batch in rescans {
            push_frame(
                &mut self.small,
                TEXT,
                action_notification(&batch).as_bytes(),
            );
        }
    }
}

impl PayloadMessage {
    fn len(&self) -> usize {
        let pieces = 0..self.payload.piece_count();
        self.head.len() + self.payload.encoded_len(pieces) + self.tail.len()
    }

    /// Returns the pieces of the frame that starts at `first`: as many as fit, and at least one.
    fn pieces_of_frame(&self, first: usize) -> Range<usize> {
        let mut length = if first == 0 { self.head.len() } else { 0 };
        let mut end = first;
        while end < self.payload.piece_count() {
            length += self.payload.encoded_len(end..end + 1);
            if end > first && length > MAX_FRAME {
                break;
            }
            end += 1;
        }
        first..end
    }
}

struct Writer<W> {
    socket: W,
    /// The bytes that are next to be written.
    buffer: Vec<u8>,
    stall: Duration,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    /// Writes a large message, and leaves its last piece in the buffer.
    async fn write_large(&mut self, message: PayloadMessage) -> io::Result<()> {
        let piece_count = message.payload.piece_count();
        let mut opcode = TEXT;
        let mut head = message.head.as_str();
        let mut next = 0;
        loop {
            let pieces = message.pieces_of_frame(next);
            next = pieces.end;
            let is_final = next == piece_count;
            let tail = if is_final { message.tail } else { "" };

            let header = FrameHeader {
                opcode,
                is_final,
                ..FrameHeader::default()
            };
            let length = head.len() + message.payload.encoded_len(pieces.clone()) + tail.len();
            push_header(&mut self.buffer, header, length);
            self.buffer.extend_from_slice(head.as_bytes());
            for index in pieces {
                message.payload.encode_piece(index, &mut self.buffer);
                let written = index + 1;
                if written < piece_count {
                    self.write_buffer().await?;
                    if written % PIECES_PER_YIELD == 0 {
                        tokio::task::yield_now().await;
                    }
                }
            }
            self.buffer.extend_from_slice(tail.as_bytes());

            if is_final {
                return Ok(());
            }
            opcode = OpCode::Data(Data::Continue);
            head = "";
        }
    }

    async fn write_buffer(&mut self) -> io::Result<()> {
        let mut unsent = self.buffer.as_slice();
        while !unsent.is_empty() {
            let chunk = &unsent[..unsent.len().min(MAX_WRITE)];
            match timeout(self.stall, self.socket.write(chunk)).await?? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                sent => unsent = &unsent[sent..],
            }
        }
        self.buffer.clear();
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.write_buffer().await?;
        timeout(self.stall, self.socket.flush()).await?
    }

    async fn close(&mut self, code: CloseCode) -> io::Result<()> {
        let payload = u16::from(code).to_be_bytes();
        push_frame(&mut self.buffer, OpCode::Control(Control::Close), &payload);
        self.flush().await?;
        timeout(self.stall, self.socket.shutdown()).await?
    }
}

fn push_header(out: &mut Vec<u8>, header: FrameHeader, length: usize) {
    // Writing to a vector cannot fail.
    let _ = header.format(length as u64, out);
}

/// Adds a frame that is a whole message.
fn push_frame(out: &mut Vec<u8>, opcode: OpCode, payload: &[u8]) {
    let header = FrameHeader {
        opcode,
        is_final: true,
        ..FrameHeader::default()
    };
    push_header(out, header, payload.len());
    out.extend_from_slice(payload);
}
