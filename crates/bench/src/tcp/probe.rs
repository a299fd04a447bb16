//! Timing a pair's streams. The sender holds the clock, and stops it on the receiver's word.

use std::thread;
use std::time::{Duration, Instant};

use fabricbench_model::observed::Timing;
use fabricbench_model::{Bytes, Micros, stats, word_enum};

use super::flow::{CACHE_LINE, Flow};
use super::pair::{Pair, swap};
use crate::error::{Error, Result};
use crate::harness::{Batch, Pace, Probe};

const PINGS: usize = 31;
/// A batch also holds one round trip, which this many of them make small.
const ROUND_TRIPS_IN_A_BATCH: f64 = 200.0;

word_enum! {
    pub enum Measure {
        Bandwidth = "bandwidth",
        /// The size goes there and comes back.
        RoundTrip = "round-trip",
    }
}

pub struct Transfer<'a> {
    pub pair: &'a mut Pair,
    pub measure: Measure,
    pub size: Bytes,
    pub sends: bool,
    /// Rank 0, whose decisions count.
    pub leads: bool,
    pub verify: bool,
    /// Of one byte, on the idle path.
    pub round_trip: Micros,
}

impl Transfer<'_> {
    /// Finds the idle path's round-trip time.
    pub fn ping(&mut self) -> Result<()> {
        let (flow, sends, verify) = (&mut self.pair.flows[0], self.sends, self.verify);
        let mut ping = || {
            let start = Instant::now();
            echo(flow, 1, sends, verify).map(|()| Micros::from(start.elapsed()).0)
        };
        let times: Vec<f64> = (0..PINGS).map(|_| ping()).collect::<Result<_>>()?;
        self.pair.flows.iter_mut().for_each(Flow::align);
        self.round_trip = self.senders(Micros(stats::median(times).unwrap_or_default()))?;
        Ok(())
    }

    fn senders(&self, own: Micros) -> Result<Micros> {
        let theirs = swap(&self.pair.control, &own)?;
        Ok(if self.sends { own } else { theirs })
    }

    /// From the first stream's start to the last one's end. Each has its share of the size.
    fn stream(&mut self, iterations: u32) -> Result<Duration> {
        let (size, sends, verify) = (self.size.0, self.sends, self.verify);
        let streams = self.pair.flows.len() as u64;
        let work = move |flow: &mut Flow, number: u64| {
            let share = share(size, streams, number);
            if sends {
                flow.link.read(&mut [0])?;
                let start = Instant::now();
                (0..iterations).try_for_each(|_| flow.send(share))?;
                flow.link.read(&mut [0]).map(|()| (start, Instant::now()))
            } else {
                let start = Instant::now();
                flow.link.write(&[0])?;
                flow.receive(share.saturating_mul(iterations.into()), verify)?;
                flow.link.write(&[0]).map(|()| (start, Instant::now()))
            }
        };
        let spans: Vec<(Instant, Instant)> = thread::scope(|scope| {
            let flows = self.pair.flows.iter_mut().zip(0..);
            let threads: Vec<_> =
                flows.map(|(flow, number)| scope.spawn(move || work(flow, number))).collect();
            let joined = threads.into_iter().map(|thread| thread.join());
            joined
                .map(|span| span.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect::<Result<_>>()
        })?;
        let whole = spans.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        Ok(whole.map(|(start, end)| end - start).unwrap_or_default())
    }

    fn echoes(&mut self, iterations: u32) -> Result<Duration> {
        let (flow, start) = (&mut self.pair.flows[0], Instant::now());
        (0..iterations).try_for_each(|_| echo(flow, self.size.0, self.sends, self.verify))?;
        Ok(start.elapsed())
    }
}

/// Whole cache lines, as evenly as they divide. The last stream also takes the odd bytes.
fn share(size: u64, streams: u64, number: u64) -> u64 {
    let (lines, odd) = (size / CACHE_LINE as u64, size % CACHE_LINE as u64);
    let own_lines = lines / streams + u64::from(number < lines % streams);
    own_lines * CACHE_LINE as u64 + if number + 1 == streams { odd } else { 0 }
}

fn echo(flow: &mut Flow, bytes: u64, first: bool, verify: bool) -> Result<()> {
    if first {
        flow.send(bytes)?;
        flow.receive(bytes, verify)
    } else {
        flow.receive(bytes, verify)?;
        flow.send(bytes)
    }
}

impl Probe for Transfer<'_> {
    fn pace(&self) -> Pace {
        let pace = Pace::new(Timing::HostClock);
        if self.measure == Measure::RoundTrip {
            return pace;
        }
        let seconds = (ROUND_TRIPS_IN_A_BATCH * self.round_trip.0 / 1e6).clamp(0.05, 2.0);
        let batch = Duration::from_secs_f64(seconds);
        Pace { batch, budget: (8 * batch).max(Duration::from_secs(2)), ..pace }
    }

    fn run(&mut self, iterations: u32) -> Result<Batch> {
        let time = match self.measure {
            Measure::Bandwidth => self.stream(iterations)?,
            Measure::RoundTrip => self.echoes(iterations)?,
        };
        Ok(self.senders(time.into())?.into())
    }

    /// Each byte is checked as it arrives, so nothing stale can pass.
    fn poison(&mut self) -> Result<()> {
        Ok(())
    }

    fn verify(&mut self) -> Result<()> {
        let own: Option<Error> = self.pair.flows.iter().find_map(|flow| {
            Some(flow.first_mismatch?.along(&format!("the TCP stream from {}", flow.link.peer)))
        });
        let theirs = swap(&self.pair.control, &own)?;
        own.or(theirs).map_or(Ok(()), Err)
    }

    fn agree(&mut self, own: u32) -> Result<u32> {
        let theirs = swap(&self.pair.control, &own)?;
        Ok(if self.leads { own } else { theirs })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_streams_shares_make_up_the_size() {
        assert_eq!([0, 1, 2].map(|number| share(1100, 3, number)), [384, 384, 332]);
        assert_eq!([0, 1].map(|number| share(5, 2, number)), [0, 5]);
    }
}
