use alcove_core::sync::Budget;
use futures_util::{FutureExt, poll};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::time::sleep;

use super::*;

const KIB: usize = 1024;
const MASK: [u8; MASK_BYTES] = [1, 2, 3, 4];
const TEXT: OpCode = OpCode::Data(Data::Text);
const CONTINUE: OpCode = OpCode::Data(Data::Continue);
const PING: OpCode = OpCode::Control(Control::Ping);

/// A socket whose connection may hold 512 KiB, and whose messages may be as large.
struct Socket {
    frames: Frames<DuplexStream>,
    peer: DuplexStream,
    budget: ConnectionBudget,
    stall: Duration,
}

impl Socket {
    fn new() -> Self {
        let mut limits = Limits::default();
        limits.message = Size::kib(512);
        limits.in_flight = Size::mib(1);
        let budget = Budget::for_people(&limits).for_connection("ana");
        let (peer, ours) = tokio::io::duplex(4096 * KIB);
        Self {
            frames: Frames::new(ours, budget.clone(), Outbox::new(budget.clone()), &limits),
            peer,
            budget,
            stall: limits.stall.0,
        }
    }

    async fn send(&mut self, bytes: &[u8]) {
        self.peer.write_all(bytes).await.unwrap();
    }

    async fn message(&mut self) -> Vec<u8> {
        match self.frames.next().await {
            Ok(Incoming::Message(message)) => message.value,
            Ok(Incoming::Refused { error, .. }) => panic!("refused: {error}"),
            Err(code) => panic!("closed: {code}"),
        }
    }

    async fn refusal(&mut self) -> (Error, Vec<u8>) {
        match self.frames.next().await {
            Ok(Incoming::Refused { error, ends }) => (error, ends),
            _ => panic!("not refused"),
        }
    }
}

fn header(opcode: OpCode, length: u64) -> Vec<u8> {
    let header = FrameHeader {
        opcode,
        mask: Some(MASK),
        ..FrameHeader::default()
    };
    let mut bytes = Vec::new();
    header.format(length, &mut bytes).unwrap();
    bytes
}

fn frame(opcode: OpCode, payload: &[u8]) -> Vec<u8> {
    let masked = payload.iter().zip(MASK.iter().cycle()).map(|(a, b)| a ^ b);
    let mut bytes = header(opcode, payload.len() as u64);
    bytes.extend(masked);
    bytes
}

/// Returns a frame that more of its message follows.
fn fragment(opcode: OpCode, payload: &[u8]) -> Vec<u8> {
    let mut bytes = frame(opcode, payload);
    bytes[0] &= 0x7f;
    bytes
}

#[tokio::test(start_paused = true)]
async fn fragments_are_joined_around_a_ping() {
    let mut socket = Socket::new();
    socket.send(&fragment(TEXT, b"hel")).await;
    socket.send(&frame(PING, b"?")).await;
    socket.send(&frame(CONTINUE, b"lo")).await;

    assert_eq!(socket.message().await, b"hello");
}

#[tokio::test(start_paused = true)]
async fn an_idle_peer_is_not_cut_off() {
    let mut socket = Socket::new();
    let silence = tokio::time::timeout(socket.stall * 100, socket.frames.next()).await;
    assert!(silence.is_err());

    socket.send(&frame(TEXT, b"late")).await;
    assert_eq!(socket.message().await, b"late");
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_stops_within_a_message_is_cut_off_at_the_stall() {
    let mut socket = Socket::new();
    socket.send(&header(TEXT, 10)).await;
    let began = Instant::now();

    assert_eq!(socket.frames.next().await.err(), Some(CloseCode::Policy));
    assert_eq!(began.elapsed(), socket.stall);
}

#[tokio::test(start_paused = true)]
async fn a_slow_but_steady_peer_gets_its_message_through() {
    let mut socket = Socket::new();
    let text = b"one byte at a time";
    socket.send(&header(TEXT, text.len() as u64)).await;
    let payload = frame(TEXT, text).split_off(FIXED_HEADER + MASK_BYTES);
    let trickle = async {
        for byte in payload {
            sleep(socket.stall / 2).await;
            socket.peer.write_all(&[byte]).await.unwrap();
        }
    };

    let (incoming, ()) = tokio::join!(socket.frames.next(), trickle);
    assert!(matches!(incoming, Ok(Incoming::Message(message)) if message.value == text));
}

#[tokio::test(start_paused = true)]
async fn pings_do_not_keep_an_unfinished_message_alive() {
    let mut socket = Socket::new();
    socket.send(&fragment(TEXT, b"never ends")).await;
    let began = Instant::now();
    let ping = async {
        for _ in 0..100 {
            sleep(socket.stall / 7).await;
            socket.peer.write_all(&frame(PING, b"")).await.unwrap();
        }
    };

    tokio::select! {
        incoming = socket.frames.next() => assert_eq!(incoming.err(), Some(CloseCode::Policy)),
        () = ping => panic!("the peer was never cut off"),
    }
    assert_eq!(began.elapsed(), socket.stall);
}

#[tokio::test(start_paused = true)]
async fn announcing_a_large_frame_reserves_nothing() {
    let mut socket = Socket::new();
    socket.send(&header(TEXT, 512 * KIB as u64)).await;
    let mut reading = socket.frames.next().boxed();
    assert!(poll!(&mut reading).is_pending());

    assert!(socket.budget.try_reserve(512 * KIB).is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_message_holds_its_bytes_of_the_budget_until_it_is_dropped() {
    let mut socket = Socket::new();
    socket.send(&frame(TEXT, &[b'a'; 400 * KIB])).await;

    let message = socket.frames.next().await.unwrap();
    assert!(socket.budget.try_reserve(400 * KIB).is_err());
    drop(message);
    assert!(socket.budget.try_reserve(400 * KIB).is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_message_past_the_limit_is_refused_and_the_next_is_read() {
    let mut socket = Socket::new();
    let large = [b"start".as_slice(), &[b'a'; 600 * KIB], b"end"].concat();
    socket.send(&frame(TEXT, &large)).await;
    socket.send(&frame(TEXT, b"next")).await;

    let (error, ends) = socket.refusal().await;
    assert_eq!(error.reason(), Some(Reason::TooLarge));
    assert_eq!(ends.len(), 2 * KEPT_END);
    assert!(ends.starts_with(b"start") && ends.ends_with(b"end"));
    assert_eq!(socket.message().await, b"next");
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_refuses_a_large_message_but_lets_a_small_one_in() {
    let mut socket = Socket::new();
    let _share = socket.budget.try_reserve(512 * KIB).unwrap();
    let _private_pool = socket.budget.try_reserve(64 * KIB).unwrap();
    socket.send(&frame(TEXT, &[b'a'; 100 * KIB])).await;
    socket.send(&frame(TEXT, b"ping")).await;

    assert_eq!(socket.refusal().await.0.reason(), Some(Reason::Busy));
    assert_eq!(socket.message().await, b"ping");
}

#[tokio::test(start_paused = true)]
async fn a_frame_that_cannot_be_served_closes_the_connection() {
    let unmasked = vec![0x81, 0];
    for (bytes, code) in [
        (unmasked, CloseCode::Protocol),
        (frame(CONTINUE, b"a"), CloseCode::Protocol),
        (frame(PING, &[0; 126]), CloseCode::Protocol),
        (
            frame(OpCode::Data(Data::Binary), b"a"),
            CloseCode::Unsupported,
        ),
        (header(TEXT, MAX_DISCARDED + 1), CloseCode::Size),
        (
            frame(OpCode::Control(Control::Close), b""),
            CloseCode::Normal,
        ),
    ] {
        let mut socket = Socket::new();
        socket.send(&bytes).await;
        assert_eq!(socket.frames.next().await.err(), Some(code));
    }
}
