//! Times calls. Requests are encoded before the clock starts, and responses are checked after it
//! stops, so that the client's own work is not measured.

use std::iter;
use std::process::Command;
use std::time::Instant;

use serde_json::Value;

use crate::call::Call;
use crate::client::Client;
use crate::stats::median;
use crate::{Result, ensure};

/// How a call is sampled. Each round yields one sample: its mean time for a call.
#[derive(Clone, Copy)]
pub struct Sampling {
    pub rounds: usize,
    pub calls_per_round: usize,
    /// The most calls that may be waiting for a response at once.
    pub max_in_flight: usize,
}

impl Sampling {
    /// Small calls in sequence. There are many short rounds, so that a burst of noise falls on
    /// every side of a comparison alike.
    pub const ONE_AT_A_TIME: Self = Self {
        rounds: 41,
        calls_per_round: 250,
        max_in_flight: 1,
    };

    /// Small calls, with many in flight.
    pub const PIPELINED: Self = Self {
        rounds: 41,
        calls_per_round: 2000,
        max_in_flight: 64,
    };

    /// Returns the sampling in which each round is a single call.
    pub const fn single_calls(rounds: usize) -> Self {
        Self {
            rounds,
            calls_per_round: 1,
            max_in_flight: 1,
        }
    }
}

/// A function that runs one round of a workload, and returns the mean seconds for a call.
pub type Sampler<'a> = Box<dyn FnMut() -> Result<f64> + 'a>;

/// Returns a sampler that repeats `call` on `client`.
pub fn call_sampler<'a>(client: &'a mut Client, call: &'a Call, sampling: Sampling) -> Sampler<'a> {
    // The buffer is kept between rounds, so that its pages are not faulted in while the clock runs.
    let mut receive_buffer = Vec::new();
    Box::new(move || run_round(client, call, sampling, &mut receive_buffer))
}

/// Runs one round, and returns the mean seconds for a call.
fn run_round(
    client: &mut Client,
    call: &Call,
    sampling: Sampling,
    receive_buffer: &mut Vec<u8>,
) -> Result<f64> {
    let calls = iter::repeat_n(call, sampling.calls_per_round);
    let round = run_calls(client, calls, sampling.max_in_flight, receive_buffer)?;
    for response in &round.value {
        call.check(response)?;
    }
    Ok(round.seconds / sampling.calls_per_round as f64)
}

/// Makes `calls`, and returns their responses in the same order. They are parsed after the clock
/// has stopped.
pub fn run_calls<'a>(
    client: &mut Client,
    calls: impl ExactSizeIterator<Item = &'a Call>,
    max_in_flight: usize,
    receive_buffer: &mut Vec<u8>,
) -> Result<Timed<Vec<Value>>> {
    let call_count = calls.len();

    // The frame of call `i` is `frames[frame_offsets[i]..frame_offsets[i + 1]]`.
    let mut frames = Vec::new();
    let mut frame_offsets = vec![0];
    for call in calls {
        frames.extend(client.prepare_frame(call));
        frame_offsets.push(frames.len());
    }
    receive_buffer.clear();
    let mut message_ranges = Vec::with_capacity(call_count);
    let mut sent = 0;
    let mut answered = 0;

    let start = Instant::now();
    while answered < call_count {
        // Buffered responses are taken first, so that one write replaces all of their calls.
        let send_limit = call_count.min(answered + max_in_flight);
        if sent < send_limit && !client.socket.has_buffered_input() {
            let batch = &frames[frame_offsets[sent]..frame_offsets[send_limit]];
            client.socket.send(batch)?;
            sent = send_limit;
        }

        let message_start = receive_buffer.len();
        client.socket.receive(receive_buffer)?;
        if !is_notification(&receive_buffer[message_start..]) {
            answered += 1;
        }
        message_ranges.push(message_start..receive_buffer.len());
    }
    let seconds = start.elapsed().as_secs_f64();

    let mut value = Vec::with_capacity(call_count);
    for range in message_ranges {
        value.extend(client.handle_message(&receive_buffer[range])?);
    }
    value.sort_by_key(|response| response["id"].as_u64());
    Ok(Timed { seconds, value })
}

/// Guesses from its first key whether a message is a notification, without parsing it.
///
/// A wrong guess fails the run, which is left either waiting or with a call unanswered.
fn is_notification(message: &[u8]) -> bool {
    message.starts_with(br#"{"jsonrpc":"2.0","method""#) || message.starts_with(br#"{"method""#)
}

/// Returns the median of each sampler over `rounds` rounds.
///
/// The samplers take turns, and each round runs them in the reverse order of the one before. Some
/// extra rounds come first, which only warm them up.
pub fn interleaved_medians(rounds: usize, mut samplers: Vec<Sampler>) -> Result<Vec<f64>> {
    let warm_up_rounds = rounds.div_ceil(4);
    let mut samples = vec![Vec::new(); samplers.len()];
    let mut order: Vec<_> = (0..samplers.len()).collect();

    for round in 0..warm_up_rounds + rounds {
        for &index in &order {
            let sample = samplers[index]()?;
            if round >= warm_up_rounds {
                samples[index].push(sample);
            }
        }
        order.reverse();
    }
    Ok(samples.iter().map(|samples| median(samples)).collect())
}

/// Returns the median of one sampler over `rounds` rounds, after warming it up.
pub fn sampler_median(rounds: usize, sampler: Sampler) -> Result<f64> {
    let medians = interleaved_medians(rounds, vec![sampler])?;
    Ok(medians[0])
}

/// Returns the median seconds that `call` takes, when it is not compared with anything.
pub fn median_call_time(client: &mut Client, call: &Call, sampling: Sampling) -> Result<f64> {
    sampler_median(sampling.rounds, call_sampler(client, call, sampling))
}

/// A value, and how long it took to produce.
pub struct Timed<T> {
    pub seconds: f64,
    pub value: T,
}

/// Runs `work` and times it. Its value is handed back, so dropping the value is not timed.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Timed<T>> {
    let start = Instant::now();
    let value = work()?;
    let seconds = start.elapsed().as_secs_f64();
    Ok(Timed { seconds, value })
}

/// Runs a program, which must succeed, and returns the seconds from its start to its end.
pub fn time_command(command: &mut Command) -> Result<f64> {
    let run = timed(|| Ok(command.output()?))?;
    ensure!(
        run.value.status.success(),
        "{} failed: {}",
        command.get_program().display(),
        String::from_utf8_lossy(&run.value.stderr)
    );
    Ok(run.seconds)
}
