//! The whole measuring path but the library: ranks are threads, and a model moves the data.

use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use fabricbench_model::collective::Collective;
use fabricbench_model::worker::{FromWorker, HostSetup};
use fabricbench_model::{Case, Micros, Rank, Sampling, Task, case, observed, uneven};

use super::backend::{Burst, Span};
use super::*;
use crate::session::Link;

/// Stands in for the controller's exchange, and for the wires between ranks.
struct Table<T> {
    seats: Mutex<Vec<T>>,
    everyone: Barrier,
}

impl<T: Clone + Default> Table<T> {
    fn new(ranks: usize) -> Arc<Self> {
        let seats = Mutex::new(vec![T::default(); ranks]);
        Arc::new(Self { seats, everyone: Barrier::new(ranks) })
    }

    fn put(&self, rank: u32, value: T) {
        self.seats.lock().unwrap()[rank as usize] = value;
    }

    fn read(&self) -> Vec<T> {
        self.everyone.wait();
        let all = self.seats.lock().unwrap().clone();
        self.everyone.wait();
        all
    }
}

struct Seat(u32, Arc<Table<String>>);

impl Link for Seat {
    fn send(&self, message: FromWorker) {
        if let FromWorker::Exchange { payload, .. } = message {
            self.1.put(self.0, payload);
        }
    }

    fn gathered(&self, _round: u32) -> Result<Vec<(u32, String)>> {
        Ok((0..).zip(self.1.read()).filter(|(_, payload)| !payload.is_empty()).collect())
    }
}

/// The bytes from each of three ranks to each, in an uneven exchange.
const COUNTS: [[u32; 3]; 3] = [[16, 70_000, 0], [0, 0, 0], [4096, 32, 160]];

/// Spoils the output that a rank is about to get.
type Fault = fn(&Operation, &mut Vec<u8>);

/// Sums bytes, and takes 10 µs an operation more on each higher rank.
struct Model {
    memory: Vec<u8>,
    wires: Arc<Table<Vec<u8>>>,
    fault: Fault,
}

impl Model {
    /// By the collectives' definitions, and not through [`Kind::sources`].
    fn output(operation: &Operation, inputs: &[Vec<u8>]) -> Vec<u8> {
        let Operation { rank, ranks, root, .. } = *operation;
        let inputs = Vec::from_iter(
            operation.split.members(operation.group).map(|own| inputs[own as usize].clone()),
        );
        if operation.kind.is_uneven {
            let from = |(sender, input): (usize, &Vec<u8>)| {
                let start: u32 = COUNTS[sender][..rank as usize].iter().sum();
                input[start as usize..][..COUNTS[sender][rank as usize] as usize].to_vec()
            };
            return inputs.iter().enumerate().flat_map(from).collect();
        }
        let chunk = operation.chunk() as usize;
        let mine = |whole: &[u8]| whole[rank as usize * chunk..][..chunk].to_vec();
        let add =
            |a: Vec<u8>, b: Vec<u8>| a.iter().zip(b).map(|(a, b)| a.wrapping_add(b)).collect();
        let sum = || inputs.iter().cloned().reduce(add).unwrap();
        match operation.kind.collective {
            Collective::Reduce | Collective::Gather if rank != root => Vec::new(),
            Collective::AllReduce | Collective::Reduce => sum(),
            Collective::AllGather | Collective::Gather => inputs.concat(),
            Collective::ReduceScatter => mine(&sum()),
            Collective::AllToAll => inputs.iter().flat_map(|input| mine(input)).collect(),
            Collective::Broadcast => inputs[root as usize].clone(),
            Collective::Scatter => mine(&inputs[root as usize]),
            Collective::SendRecv => inputs[((rank + ranks - 1) % ranks) as usize].clone(),
        }
    }
}

fn tiled<'a>(tile: &'a [u8], spans: &'a [Span]) -> impl Iterator<Item = (usize, u8)> {
    spans.iter().flat_map(|span| {
        let bytes = tile.iter().copied().cycle().skip(span.phase as usize);
        (span.offset as usize..).zip(bytes).take(span.length as usize)
    })
}

impl Backend for Model {
    fn prepare(&mut self, operation: &Operation) -> Result<()> {
        self.memory = vec![0; operation.workspace().0 as usize];
        Ok(())
    }

    fn run(&mut self, operation: &Operation, burst: Burst) -> Result<Micros> {
        for _ in 0..burst.iterations + u32::from(burst.lead_in) {
            let input = &self.memory[operation.input_offset() as usize..];
            self.wires.put(
                operation.in_job(operation.rank),
                input[..operation.length(operation.kind.input) as usize].into(),
            );
            let mut output = Self::output(operation, &self.wires.read());
            (self.fault)(operation, &mut output);
            self.memory[operation.output_offset() as usize..][..output.len()]
                .copy_from_slice(&output);
        }
        let own = 10.0 * f64::from((operation.in_job(operation.rank) + 1) * burst.iterations);
        Ok(Micros(own + Micros::from(burst.delay).0))
    }

    fn fill(&mut self, tile: &[u8], spans: &[Span]) -> Result<()> {
        tiled(tile, spans).for_each(|(at, byte)| self.memory[at] = byte);
        Ok(())
    }

    fn first_difference(&mut self, tile: &[u8], spans: &[Span]) -> Result<Option<(u64, u8)>> {
        let wrong = tiled(tile, spans).find(|(at, byte)| self.memory[*at] != *byte);
        Ok(wrong.map(|(at, _)| (at as u64, self.memory[at])))
    }

    fn least_budget(&self) -> Duration {
        Duration::ZERO
    }

    fn report(&mut self) -> RankReport {
        RankReport { nics: vec!["nic".into()], ..RankReport::default() }
    }
}

fn case(size: u64, in_place: bool) -> Case {
    let case = Case::new().with(case::DTYPE, "u8").with(case::OP, "sum").with(case::ROOT, 1);
    let case = case.with(uneven::ROUTING, "matrix").with(uneven::COUNTS, "counts");
    case.with(case::SIZE_BYTES, size).with(case::IN_PLACE, in_place)
}

/// Rank `r` is on the host `hr`. Every rank must come to the same outcome.
fn measure(kind: &'static Kind, ranks: u32, case: Case, fault: Fault) -> Result<Measurement> {
    let sampling = Sampling { iterations: Some(2), samples: Some(2), ..Sampling::default() };
    let case = PlannedCase { case, sampling, ..PlannedCase::default() };
    let on_host = |rank| Rank { host_name: format!("h{rank}"), ..Rank::default() };
    let counts = fabricbench_model::Table { columns: 3, values: COUNTS.concat() };
    let task = Task {
        ranks: (0..ranks).map(on_host).collect(),
        tables: [("counts".to_owned(), counts)].into(),
        ..Task::default()
    };
    let (controller, wires) = (Table::new(ranks as usize), Table::new(ranks as usize));
    let work = |rank| {
        let link = Box::new(Seat(rank, controller.clone()));
        let session = Session::new(task.clone(), rank, HostSetup::default(), link);
        let mut model = Model { memory: Vec::new(), wires: wires.clone(), fault };
        let mut result = case.measurement();
        let operation = Operation::of(kind, &session, &case)?;
        measure_on(&mut model, &session, &operation, &case, &mut result).map(|()| result)
    };
    let mut outcomes: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..ranks).map(|rank| scope.spawn(move || work(rank))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(outcomes.iter().all(|outcome| outcome.as_ref().err() == outcomes[0].as_ref().err()));
    outcomes.remove(0)
}

fn every_case() -> impl Iterator<Item = (&'static Kind, Case)> {
    let all = kinds::ALL.into_iter().flat_map(|kind| [(kind, false), (kind, true)]);
    let offered = all.filter(|(kind, in_place)| kind.in_place || !in_place);
    offered.map(|(kind, in_place)| (kind, case(200_000, in_place)))
}

#[test]
fn right_data_passes_in_every_collective() {
    for (kind, case) in every_case() {
        let outcome = measure(kind, 3, case.clone(), |_, _| {});
        assert_eq!(outcome.err(), None, "{} {case}", kind.collective);
    }
}

#[test]
fn corrupt_shifted_and_missing_data_fails_every_collective() {
    let faults: [Fault; 3] = [
        |operation, output| {
            output
                .iter_mut()
                .rev()
                .take((operation.rank == 1).into())
                .for_each(|last| *last = last.wrapping_add(1))
        },
        |_, output| {
            let shift = output.len().min(16);
            output.rotate_left(shift);
        },
        |_, output| output.clear(),
    ];
    for ((kind, case), fault) in
        every_case().flat_map(|case| faults.map(|fault| (case.clone(), fault)))
    {
        let outcome = measure(kind, 3, case.clone(), fault);
        assert!(matches!(outcome, Err(Error::WrongData(_))), "{} {case}", kind.collective);
    }
}

#[test]
fn wrong_data_names_both_ends_and_the_offset() {
    let fault: Fault = |operation, output| output[37] ^= u8::from(operation.rank == 1);
    let gather = kinds::named("all-gather").unwrap();
    let reason = measure(gather, 3, case(48, false), fault).unwrap_err().to_string();
    let start = "h1: the all-gather from rank 2 on h2 to rank 1 delivered wrong data";
    assert!(reason.starts_with(start) && reason.contains("offset 37"), "{reason}");
}

#[test]
fn the_time_is_the_mean_over_ranks_even_in_a_bootstrap_group_of_several_levels() {
    let result =
        measure(kinds::named("all-to-all").unwrap(), 40, case(1000, false), |_, _| {}).unwrap();
    assert_eq!(result.case.count(case::SIZE_BYTES), Some(640));
    assert_eq!(result.observed.count(observed::REQUESTED_SIZE_BYTES), Some(1000));
    assert_eq!(result.time_us, Some(Micros(205.0)));
    let bus = result.bus_bandwidth_gbs.unwrap().0;
    assert!((bus - 640.0 / 205e3 * 39.0 / 40.0).abs() < 1e-12);
    let times = result.parts.iter().map(|part| part.time_us.unwrap().0);
    assert!(times.eq((1..=40).map(|rank| 10.0 * f64::from(rank))));
    assert_eq!(result.placement.nics[39].host, "h39");
}

#[test]
fn every_collective_runs_in_all_its_groups_and_names_the_slowest() {
    for (kind, case) in every_case() {
        let case = case.with(case::RANKS, 3).with(case::GROUPS, 2).with(case::STRIDE, 2);
        let result = measure(kind, 6, case, |_, _| {}).unwrap();
        let seen = |key| result.observed.number(key).unwrap();
        assert_eq!(
            [observed::FASTEST_GROUP_US, observed::SLOWEST_GROUP_US].map(seen),
            [30.0, 40.0]
        );
        assert_eq!(
            result.observed.text(observed::SLOWEST_GROUP),
            Some("ranks 1, 3 ... 5 on h[1,3,5]")
        );
        assert_eq!(result.time_us, Some(Micros(35.0)));
        let factor = result.bus_bandwidth_gbs.unwrap().0 / result.bandwidth_gbs.unwrap().0;
        assert!((factor - kind.collective.bus_factor(3)).abs() < 1e-12);
    }
}

#[test]
fn wrong_data_in_a_group_names_the_ranks_of_the_job() {
    let case = case(48, false).with(case::RANKS, 3).with(case::GROUPS, 2).with(case::STRIDE, 2);
    let fault: Fault = |own, output| output[37] ^= u8::from((own.group, own.rank) == (1, 1));
    let reason =
        measure(kinds::named("all-gather").unwrap(), 6, case, fault).unwrap_err().to_string();
    assert!(reason.starts_with("h3: the all-gather from rank 5 on h5 to rank 3"), "{reason}");
}

#[test]
fn an_uneven_exchange_has_the_size_of_its_busiest_rank() {
    let result =
        measure(kinds::named("all-to-all-v").unwrap(), 3, case(1, false), |_, _| {}).unwrap();
    assert_eq!(result.case.count(case::SIZE_BYTES), Some(70_032));
    assert_eq!(result.observed.number(observed::IMBALANCE), Some(70_032.0 / 24_768.0));
}

#[test]
fn a_planted_delay_shows_in_its_ranks_time() {
    let delayed =
        case(64, false).with(case::Key::new("delay_us"), 500).with(case::Key::new("delay_rank"), 1);
    let result = measure(kinds::named("broadcast").unwrap(), 2, delayed, |_, _| {}).unwrap();
    let times: Vec<f64> = result.parts.iter().map(|part| part.time_us.unwrap().0).collect();
    assert_eq!(times, [10.0, 520.0]);
}

#[test]
fn a_root_outside_the_group_is_skipped() {
    let outcome = measure(kinds::named("reduce").unwrap(), 1, case(64, false), |_, _| {});
    assert!(matches!(outcome, Err(Error::Skipped(reason)) if reason.contains("last rank is 0")));
}

#[test]
fn only_an_unexplained_figure_above_the_nics_rate_is_flagged() {
    let flagged = |collective, bus| {
        let mut result = Measurement::new("", Default::default(), Default::default());
        result.observed.set(super::LINK_RATE_GBS, 50.0);
        result.bus_bandwidth_gbs = Some(super::Bandwidth(bus));
        super::exceeds_its_link(collective, &result)
    };
    assert!(flagged(super::Collective::AllGather, 51.0));
    assert!(!flagged(super::Collective::AllGather, 49.0));
    assert!(!flagged(super::Collective::AllReduce, 90.0));
}

#[test]
fn the_slowest_group_is_never_faster_than_the_mean() {
    use fabricbench_model::{Measurement, Part, Split};
    let part = |time| Part { time_us: Some(Micros(time)), ..Part::default() };
    let mut result = Measurement::new("all-reduce", case(8, false), Default::default());
    (result.parts, result.time_us) =
        ([10.0, 10.0, 30.0, 30.0].map(part).into(), Some(Micros(40.0)));
    super::report::of_groups(Split { ranks: 2, groups: 2, stride: 1 }, &mut result);
    assert_eq!(result.observed.number(observed::SLOWEST_GROUP_US), Some(60.0));
}
