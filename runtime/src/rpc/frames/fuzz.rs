//! The fuzz target for WebSocket frames. Its oracle is `tungstenite`.

use std::io::{self, Read, Write};

use alcove_core::resource::{Limits, Reason};
use alcove_core::sync::Budget;
use alcove_core::units::Size;
use futures_util::stream;
use tokio::io::AsyncRead;
use tokio_util::io::StreamReader;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{Role, WebSocketConfig};
use tungstenite::{Message, WebSocket};

use super::{Frames, Incoming, KEPT_END};
use crate::rpc::outbox::Outbox;

/// One byte of the input gives `limits.message`, as a multiple of this.
const LIMIT_STEP: u64 = 64;

/// What `tungstenite` has read, up to where it or we must stop.
struct Expected {
    texts: Vec<Vec<u8>>,
    stop: Stop,
}

#[derive(Debug)]
enum Stop {
    Close,
    /// We leave this check to the parser of JSON, and so read on.
    NotUtf8,
    /// It is a binary message, a broken rule of the protocol, or the end of the input.
    Other,
}

/// Panics unless we read the messages that `tungstenite` does, however the bytes are cut.
///
/// The first byte of `input` gives the limit of a message, and the next three give the lengths of
/// the pieces in which the rest arrives.
pub(crate) fn frames(input: &[u8]) {
    let Some(([limit, piece_lengths @ ..], sent)) = input.split_first_chunk::<4>() else {
        return;
    };
    let mut limits = Limits::default();
    limits.message = Size(u64::from(*limit) * LIMIT_STEP);

    let reading = read_all(in_pieces(sent, piece_lengths), &limits);
    let (messages, close_code) = crate::fuzz::block_on(reading);
    let expected = read_with_tungstenite(sent);

    let count = expected.texts.len();
    assert!(messages.len() >= count, "closed with {close_code}");
    for (message, text) in messages.iter().zip(&expected.texts) {
        check_message(message, text, limits.message);
    }
    if !matches!(expected.stop, Stop::NotUtf8) {
        assert_eq!(messages.len(), count, "read past {:?}", expected.stop);
    }
    if matches!(expected.stop, Stop::Close) {
        // The first fragment of a binary message is enough for us to close.
        let is_orderly = matches!(close_code, CloseCode::Normal | CloseCode::Unsupported);
        assert!(is_orderly, "closed with {close_code}");
    }
}

fn check_message(message: &Incoming, text: &[u8], limit: Size) {
    match message {
        Incoming::Message(message) => {
            assert!(text.len() <= limit.bytes());
            assert_eq!(message.value, text);
        }
        Incoming::Refused { error, ends } => {
            assert!(text.len() > limit.bytes());
            assert_eq!(error.reason(), Some(Reason::TooLarge));

            let (head, rest) = text.split_at(text.len().min(KEPT_END));
            let tail = &rest[rest.len().saturating_sub(KEPT_END)..];
            assert_eq!(*ends, [head, tail].concat());
        }
    }
}

/// Returns a reader that gives one piece at each read. A length of 0 stands for all the rest.
fn in_pieces<'a>(mut bytes: &'a [u8], lengths: &[u8]) -> impl AsyncRead + Unpin + use<'a> {
    let mut pieces = Vec::new();
    for &length in lengths.iter().cycle() {
        let length = usize::from(length);
        if length == 0 || length >= bytes.len() {
            break;
        }
        let (piece, rest) = bytes.split_at(length);
        pieces.push(io::Result::Ok(piece));
        bytes = rest;
    }
    pieces.push(Ok(bytes));
    StreamReader::new(stream::iter(pieces))
}

async fn read_all(socket: impl AsyncRead + Unpin, limits: &Limits) -> (Vec<Incoming>, CloseCode) {
    let budget = Budget::for_people(limits).for_connection("ana");
    let mut frames = Frames::new(socket, budget.clone(), Outbox::new(budget), limits);
    let mut messages = Vec::new();
    loop {
        match frames.next().await {
            Ok(message) => messages.push(message),
            Err(code) => return (messages, code),
        }
    }
}

fn read_with_tungstenite(sent: &[u8]) -> Expected {
    // It would otherwise allocate all that a frame announces.
    let config = WebSocketConfig::default()
        .read_buffer_size(sent.len().max(1))
        .max_frame_size(Some(sent.len()));
    let mut socket = WebSocket::from_raw_socket(Recording(sent), Role::Server, Some(config));

    let mut texts = Vec::new();
    let stop = loop {
        match socket.read() {
            Ok(Message::Text(text)) => texts.push(text.as_bytes().to_vec()),
            Ok(Message::Ping(_) | Message::Pong(_)) => {}
            Ok(Message::Close(_)) => break Stop::Close,
            Err(tungstenite::Error::Utf8(_)) => break Stop::NotUtf8,
            Ok(Message::Binary(_) | Message::Frame(_)) | Err(_) => break Stop::Other,
        }
    };
    Expected { texts, stop }
}

/// A socket that gives what a peer has sent, and discards the answers.
struct Recording<'a>(&'a [u8]);

impl Read for Recording<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Recording<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
