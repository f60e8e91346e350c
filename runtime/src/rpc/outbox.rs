//! What waits to be sent on a connection. Small messages share one buffer and one write, and pass
//! the large ones, which are encoded as they go.

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::message::notification;
use super::payload::Payload;
use crate::watch::{Batch, Sink};
use alcove_core::sync::{ConnectionBudget, Reservation};

const SMALL: usize = 32 * 1024;
/// Past this much unsent that the peer has asked for, no more is read from it.
const BACKLOG: usize = 256 * 1024;
/// What an answer whose payload is paid for adds to that backlog. A peer may read nothing while it
/// sends, as the official client does, so a full window of such answers must not stop the reading.
const PAID_ANSWER: usize = 512;
/// Past this much unsent, a watch's batches give way to one that says to look again.
const ACTION_BACKLOG: usize = 1 << 20;
/// Under the official Rust client's limit for one frame.
const MAX_FRAME: usize = 15 << 20;
/// A buffer that grew past this is not kept for an idle connection.
const KEPT: usize = 32 * 1024;

pub(super) struct Outbox {
    queue: Mutex<Queue>,
    budget: ConnectionBudget,
    drained: tokio::sync::Notify,
}

#[derive(Default)]
struct Queue {
    small: Vec<u8>,
    small_lease: Reservation,
    backlog: usize,
    large: VecDeque<Large>,
    /// What each channel owes a subscriber who fell behind.
    owed: HashMap<Arc<str>, Batch>,
    closing: Option<CloseCode>,
    writer: Option<Waker>,
}

/// A message of three parts.
struct Large {
    head: String,
    body: Payload,
    tail: &'static str,
    _reservation: Reservation,
}

fn start_frame(out: &mut Vec<u8>, opcode: OpCode, is_final: bool, length: usize) {
    // Writing to a vector cannot fail.
    let _ = FrameHeader {
        opcode,
        is_final,
        ..FrameHeader::default()
    }
    .format(length as u64, out);
}

fn frame(out: &mut Vec<u8>, opcode: OpCode, payload: &[u8]) {
    start_frame(out, opcode, true, payload.len());
    out.extend_from_slice(payload);
}

const TEXT: OpCode = OpCode::Data(Data::Text);

impl Outbox {
    pub fn new(budget: ConnectionBudget) -> Arc<Self> {
        Arc::new(Self {
            queue: Mutex::default(),
            budget,
            drained: Default::default(),
        })
    }

    fn change(&self, act: impl FnOnce(&mut Queue)) {
        let mut queue = self.queue.lock();
        if queue.closing.is_none() {
            act(&mut queue);
        }
        let writer = queue.writer.take();
        drop(queue);
        writer.into_iter().for_each(Waker::wake);
    }

    /// These are sent in order.
    pub fn send(&self, message: &str) {
        self.send_unpaid(TEXT, message.as_bytes());
    }

    fn send_unpaid(&self, opcode: OpCode, payload: &[u8]) {
        self.change(|queue| {
            let before = queue.small.len();
            frame(&mut queue.small, opcode, payload);
            queue.backlog += queue.small.len() - before;
        });
    }

    pub fn answer_in_parts(
        &self,
        head: String,
        body: Payload,
        tail: &'static str,
        reservation: Reservation,
    ) {
        self.send_parts(head, body, tail, reservation, PAID_ANSWER);
    }

    /// The peer did not ask for it, so it is no reason to stop reading from the peer.
    pub fn request_in_parts(
        &self,
        head: String,
        body: Payload,
        tail: &'static str,
        reservation: Reservation,
    ) {
        self.send_parts(head, body, tail, reservation, 0);
    }

    /// `reservation` must be of this connection's budget.
    fn send_parts(
        &self,
        head: String,
        body: Payload,
        tail: &'static str,
        reservation: Reservation,
        backlog: usize,
    ) {
        let length = head.len() + body.lengths.iter().sum::<usize>() + tail.len();
        self.change(|queue| {
            if length > SMALL {
                return queue.large.push_back(Large {
                    head,
                    body,
                    tail,
                    _reservation: reservation,
                });
            }
            start_frame(&mut queue.small, TEXT, true, length);
            queue.small.extend_from_slice(head.as_bytes());
            (0..body.lengths.len()).for_each(|index| body.encode_piece(index, &mut queue.small));
            queue.small.extend_from_slice(tail.as_bytes());
            queue.backlog += backlog;
            // Escapes can make a text six times as long as what was paid for.
            let unpaid = length - body.size();
            if backlog > 0 && unpaid > backlog {
                match self.budget.try_reserve(unpaid) {
                    Ok(more) => queue.small_lease.merge(more),
                    Err(_) => queue.backlog += unpaid,
                }
            }
            queue.small_lease.merge(reservation);
        });
    }

    pub fn pong(&self, payload: &[u8]) {
        self.send_unpaid(OpCode::Control(Control::Pong), payload);
    }

    /// What is queued is still sent.
    pub fn close(&self, code: CloseCode) {
        self.change(|queue| queue.closing = Some(code));
    }

    /// Gives back at once all that a connection which has gone still holds.
    pub fn discard(&self) {
        *self.queue.lock() = Queue {
            closing: Some(CloseCode::Away),
            ..Queue::default()
        };
    }

    /// For the task that polls the writer next anyway, and need not be woken for it.
    pub fn hush(&self) {
        self.queue.lock().writer = None;
    }

    pub async fn has_room(&self) {
        while self.queue.lock().backlog > BACKLOG {
            self.drained.notified().await;
        }
    }

    /// Runs until the connection is closed, or has taken nothing for `stall`.
    pub async fn write_to(
        &self,
        mut socket: impl AsyncWrite + Unpin,
        stall: Duration,
    ) -> io::Result<()> {
        let mut buffer = Vec::new();
        loop {
            let (_reservation, backlog, large, closing) = poll_fn(|context| {
                let queue = &mut *self.queue.lock();
                let mut owed: Vec<_> = queue.owed.drain().map(|(_, batch)| batch).collect();
                owed.sort_by_key(|batch| batch.seq);
                owed.iter().for_each(|batch| {
                    frame(
                        &mut queue.small,
                        TEXT,
                        notification("action", &batch.envelope()).as_bytes(),
                    )
                });
                if queue.small.is_empty() && queue.large.is_empty() && queue.closing.is_none() {
                    queue.writer = Some(context.waker().clone());
                    return Poll::Pending;
                }
                std::mem::swap(&mut buffer, &mut queue.small);
                Poll::Ready((
                    std::mem::take(&mut queue.small_lease),
                    std::mem::take(&mut queue.backlog),
                    queue.large.pop_front(),
                    queue.closing.filter(|_| queue.large.is_empty()),
                ))
            })
            .await;
            if backlog > BACKLOG {
                self.drained.notify_one();
            }
            if let Some(large) = large {
                large.write_to(&mut socket, &mut buffer, stall).await?;
            }
            if let Some(code) = closing {
                frame(
                    &mut buffer,
                    OpCode::Control(Control::Close),
                    &u16::from(code).to_be_bytes(),
                );
            }
            write(&mut socket, &mut buffer, stall).await?;
            tokio::time::timeout(stall, socket.flush()).await??;
            if closing.is_some() {
                return tokio::time::timeout(stall, socket.shutdown()).await?;
            }
            buffer.shrink_to(KEPT);
        }
    }
}

impl Large {
    /// Leaves its last bytes in `buffer`.
    async fn write_to(
        self,
        socket: &mut (impl AsyncWrite + Unpin),
        buffer: &mut Vec<u8>,
        stall: Duration,
    ) -> io::Result<()> {
        let (lengths, mut next) = (&self.body.lengths, 0);
        loop {
            let (first, mut length) = (next, if next == 0 { self.head.len() } else { 0 });
            while next < lengths.len() && (next == first || length + lengths[next] <= MAX_FRAME) {
                (length, next) = (length + lengths[next], next + 1);
            }
            let (opcode, head) = if first == 0 {
                (TEXT, self.head.as_str())
            } else {
                (OpCode::Data(Data::Continue), "")
            };
            let is_final = next == lengths.len();
            start_frame(
                buffer,
                opcode,
                is_final,
                length + if is_final { self.tail.len() } else { 0 },
            );
            buffer.extend_from_slice(head.as_bytes());
            for index in first..next {
                self.body.encode_piece(index, buffer);
                if index + 1 < lengths.len() {
                    write(socket, buffer, stall).await?;
                    if index % 8 == 7 {
                        tokio::task::yield_now().await;
                    }
                }
            }
            if is_final {
                buffer.extend_from_slice(self.tail.as_bytes());
                return Ok(());
            }
        }
    }
}

async fn write(
    socket: &mut (impl AsyncWrite + Unpin),
    buffer: &mut Vec<u8>,
    stall: Duration,
) -> io::Result<()> {
    let mut unsent = &buffer[..];
    // The timeout is for each write, so that a peer which reads slowly but steadily is not cut off.
    while !unsent.is_empty() {
        match tokio::time::timeout(stall, socket.write(&unsent[..unsent.len().min(BACKLOG)]))
            .await??
        {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            sent => unsent = &unsent[sent..],
        }
    }
    buffer.clear();
    Ok(())
}

impl Sink for Outbox {
    fn deliver(&self, batch: &Arc<Batch>) {
        self.change(|queue| {
            // Once anything is owed, all is, so that numbers still arrive in order.
            let has_room = queue.owed.is_empty() && queue.small.len() < ACTION_BACKLOG;
            match has_room
                .then(|| self.budget.try_reserve(batch.items.len()).ok())
                .flatten()
            {
                Some(reservation) => {
                    frame(
                        &mut queue.small,
                        TEXT,
                        notification("action", &batch.envelope()).as_bytes(),
                    );
                    queue.small_lease.merge(reservation);
                }
                None => _ = queue.owed.insert(batch.channel.clone(), batch.as_rescan()),
            }
        });
    }
}
