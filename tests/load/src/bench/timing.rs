//! Timing calls. Requests are encoded before the clock starts, and answers checked after it stops.

use std::time::Instant;

use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::report::Figure::Seconds;
use crate::report::{Table, Target, median};

/// How one workload is sampled.
#[derive(Clone, Copy)]
pub struct Pace {
    pub rounds: usize,
    /// In each round.
    pub calls: usize,
    pub in_flight: usize,
}

impl Pace {
    /// Many short rounds, so that a burst of noise falls on every side alike.
    pub const ONE_AT_A_TIME: Self = Self {
        rounds: 41,
        calls: 250,
        in_flight: 1,
    };
    pub const PIPELINED: Self = Self {
        rounds: 41,
        calls: 2000,
        in_flight: 64,
    };

    pub const fn singly(rounds: usize) -> Self {
        Self {
            rounds,
            calls: 1,
            in_flight: 1,
        }
    }
}

/// One side of a comparison: it runs a round, and gives the seconds for each call.
pub type Side<'a> = Box<dyn FnMut() -> Result<f64> + 'a>;

pub fn calling<'a>(client: &'a mut Client, call: &'a Call, pace: Pace) -> Side<'a> {
    // Kept between rounds, so that its pages are not faulted in while the clock runs.
    let mut received = Vec::new();
    Box::new(move || round(client, call, pace, &mut received))
}

fn round(client: &mut Client, call: &Call, pace: Pace, received: &mut Vec<u8>) -> Result<f64> {
    let (mut frames, mut frame_ends) = (Vec::new(), vec![0]);
    for _ in 0..pace.calls {
        frames.extend(client.prepare(call));
        frame_ends.push(frames.len());
    }
    received.clear();
    let (mut sent, mut answered, mut messages) = (0, 0, Vec::with_capacity(pace.calls));

    let began = Instant::now();
    while answered < pace.calls {
        let allowed = pace.calls.min(answered + pace.in_flight);
        if sent < allowed && !client.socket.has_more() {
            client
                .socket
                .send(&frames[frame_ends[sent]..frame_ends[allowed]])?;
            sent = allowed;
        }
        let start = received.len();
        client.socket.receive(received)?;
        answered += usize::from(!is_notification(&received[start..]));
        messages.push(start..received.len());
    }
    let took = began.elapsed();

    for message in messages {
        client
            .accept(&received[message])?
            .iter()
            .try_for_each(|answer| call.check(answer))?;
    }
    Ok(took.as_secs_f64() / pace.calls as f64)
}

/// A wrong guess fails the run: it is left waiting, or with a call unanswered.
fn is_notification(message: &[u8]) -> bool {
    let head = message
        .strip_prefix(br#"{"jsonrpc":"2.0","#)
        .or(message.strip_prefix(b"{"));
    head.is_some_and(|head| head.starts_with(br#""method""#))
}

/// The median of each side. They take turns, each round in the reverse order of the last, after
/// some rounds that only warm them up.
pub fn in_turns<'a>(rounds: usize, sides: impl IntoIterator<Item = Side<'a>>) -> Result<Vec<f64>> {
    let mut sides: Vec<_> = sides.into_iter().map(|side| (side, Vec::new())).collect();
    let (warm_up, mut order) = (rounds.div_ceil(4), (0..sides.len()).collect::<Vec<_>>());
    for _ in 0..warm_up + rounds {
        for &index in &order {
            let (side, samples) = &mut sides[index];
            samples.push(side()?);
        }
        order.reverse();
    }
    Ok(sides
        .into_iter()
        .map(|(_, samples)| median(samples.into_iter().skip(warm_up)))
        .collect())
}

pub fn alone(client: &mut Client, call: &Call, pace: Pace) -> Result<f64> {
    Ok(in_turns(pace.rounds, [calling(client, call, pace)])?[0])
}

/// Gives how many seconds `work` took, and its value.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let began = Instant::now();
    work().map(|value| (began.elapsed().as_secs_f64(), value))
}

/// A small read, and what to call it in the table.
pub struct Reader<'a> {
    pub name: &'a str,
    pub client: Client,
    pub read: &'a Call,
}

/// Adds a row for each pace, in which `subject` may take `most` times as long as `baseline`.
pub fn compare_small_reads<'a>(
    table: &mut Table,
    mut subject: Reader<'a>,
    mut baseline: Reader<'a>,
    most: f64,
) -> Result {
    for (manner, pace) in [
        ("one at a time", Pace::ONE_AT_A_TIME),
        ("64 in flight", Pace::PIPELINED),
    ] {
        let sides = [&mut subject, &mut baseline]
            .map(|reader| calling(&mut reader.client, reader.read, pace));
        // The differences sought are of a few percent.
        let medians = in_turns(3 * pace.rounds, sides)?;
        let (name, other) = (
            format!("1 KiB read {}, {manner}", subject.name),
            (Seconds(medians[1]), baseline.name),
        );
        table.compare(&name, Seconds(medians[0]), Some(other), Target::Times(most));
    }
    Ok(())
}
