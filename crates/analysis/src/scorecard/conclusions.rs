//! What a scorecard comes to, in the sentences that every form of it opens with.

use fabricbench_model::case;
use fabricbench_model::text::{clipped, counted};

use super::{LinkKind, ScoreCell, ScoreRow, Scorecard};
use crate::headline::change;
use crate::shifts::FILLS_A_LINK;
use crate::stats::grouped;

/// Of a host list in a sentence.
const LONGEST_LIST: usize = 120;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Conclusion {
    pub gravity: Gravity,
    pub text: String,
}

/// The gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gravity {
    WrongData,
    Slower,
    SlowHosts,
    Failures,
    SlowerCases,
    SmallSizes,
    NothingInCommon,
    NoLoss,
    Detail,
}

impl Scorecard {
    /// The gravest first.
    pub fn conclusions(&self) -> Vec<Conclusion> {
        let mut all =
            Vec::from_iter((1..self.sides.len()).flat_map(|side| self.beside_reference(side)));
        let mut add = |gravity, text| all.push(Conclusion { gravity, text });
        for (place, side) in self.sides.iter().enumerate() {
            let label = &side.label;
            let on = |hosts: &String| match hosts.is_empty() {
                true => String::new(),
                false => format!(" on {}", clipped(hosts, LONGEST_LIST)),
            };
            if let Some(hosts) = side.wrong_data_hosts.as_ref().map(on) {
                add(Gravity::WrongData, format!("In {label}, data arrived wrong{hosts}."));
            }
            if let Some(hosts) = side.failed_hosts.as_ref().map(on) {
                add(Gravity::Failures, format!("In {label}, some cases failed{hosts}."));
            }
            let collapse = |(row, cell): (&ScoreRow, &ScoreCell)| {
                Some(format!("In {label}, {} falls to {}.", row.test, cell.collapse(&row.metric)?))
            };
            self.cells(place)
                .find_map(collapse)
                .into_iter()
                .for_each(|text| add(Gravity::SlowHosts, text));
            let slow =
                self.cells(place).filter_map(|(row, cell)| Some((row.link, cell.slow_host()?)));
            if let Some((link, worst)) = slow.min_by(|a, b| a.1.of_peers.total_cmp(&b.1.of_peers)) {
                let worst = clipped(&worst.words(), 2 * LONGEST_LIST);
                add(Gravity::SlowHosts, format!("{label} is uneven in {}: {worst}.", link.words()));
            }
        }
        let accused = self.sides.iter().filter(|side| side.open_findings > 0);
        let accused = Vec::from_iter(accused.map(|side| {
            format!("{} has {}", side.label, counted(side.open_findings, "open finding"))
        }));
        if !accused.is_empty() {
            add(Gravity::Failures, accused.join("; ") + ".");
        }
        self.unlike_steps().into_iter().for_each(|text| add(Gravity::Failures, text));
        self.small_sizes().into_iter().for_each(|text| add(Gravity::SmallSizes, text));
        self.fastest().into_iter().for_each(|text| add(Gravity::NoLoss, text));
        all.sort_by_key(|conclusion| conclusion.gravity);
        all
    }

    fn cells(&self, side: usize) -> impl Iterator<Item = (&ScoreRow, &ScoreCell)> {
        self.rows.iter().filter_map(move |row| Some((row, row.cells[side].as_ref()?)))
    }

    fn beside_reference(&self, side: usize) -> Vec<Conclusion> {
        let (label, reference) = (&self.sides[side].label, &self.sides[0].label);
        let kinds =
            grouped(self.cells(side).filter(|(_, cell)| cell.ratio.is_some()), |(row, _)| row.link);
        let (mut slower, mut faster) = (Vec::new(), Vec::new());
        for (link, cells) in &kinds {
            let telling = cells
                .iter()
                .filter(|(row, _)| std::ptr::eq(*row, cells[0].0) || row.adds_to(cells[0].0));
            let real = telling.filter_map(|(row, cell)| Some((cell.lowest_ratio()?, *row, *cell)));
            let lowest = real.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|own| own.0 < 1.0);
            if let Some((ratio, row, cell)) = lowest {
                let test = (!row.is_headline).then(|| format!(" in {}", row.test));
                let at = cell.weakest.as_ref().map(|weakest| format!(" at {}", weakest.at));
                let place = String::from_iter(test.into_iter().chain(at));
                slower.push(difference(*link, ratio, &place, (row, cell)));
            }
            let (row, cell) = cells[0];
            if let Some(ratio) = cell.ratio.filter(|ratio| ratio.low > 1.0) {
                let size = cell.size_bytes.map(|size| format!(" at {size}")).unwrap_or_default();
                let place = lowest.map(|_| format!(" in {}{size}", row.test));
                faster.push(difference(
                    *link,
                    ratio.value,
                    &place.unwrap_or_default(),
                    (row, cell),
                ));
            }
        }
        let sentence = |gravity, word: &str, links: Vec<String>| {
            let text = format!("{label} is {word} than {reference} in {}.", links.join("; "));
            (!links.is_empty()).then_some(Conclusion { gravity, text })
        };
        let real = [
            sentence(Gravity::Slower, "slower", slower),
            sentence(Gravity::NoLoss, "faster", faster),
        ];
        match (Vec::from_iter(real.into_iter().flatten()), kinds.is_empty()) {
            (_, true) => {
                let text = format!("{label} has no test in common with {reference}.");
                vec![Conclusion { gravity: Gravity::NothingInCommon, text }]
            }
            (none, _) if none.is_empty() => {
                let links = Vec::from_iter(kinds.iter().map(|(link, _)| link.words())).join(", ");
                let text = format!(
                    "The medians of {label} show no real difference from {reference} in {links}."
                );
                vec![Conclusion { gravity: Gravity::NoLoss, text }]
            }
            (real, _) => real,
        }
    }

    /// What keeps the times of a step from being taken at face value.
    fn unlike_steps(&self) -> Vec<String> {
        let steps = || self.rows.iter().filter(|row| row.link == LinkKind::TrainingStep);
        let incomplete = steps().filter(|row| row.case.get(case::INCOMPLETE).is_some());
        let names = incomplete.filter_map(|row| row.case.text(case::WORKLOAD));
        let why = "some of its traffic could not be replayed";
        let mut all = Vec::from_iter(
            names.map(|name| format!("The time of the step {name} is incomplete: {why}.")),
        );
        let has = |side: usize| steps().any(|row| row.cells[side].is_some());
        for side in (1..self.sides.len()).filter(|side| has(0) && has(*side)) {
            let shared =
                steps().filter_map(|row| row.cells[0].as_ref().zip(row.cells[side].as_ref()));
            let shared = Vec::from_iter(shared);
            let how = if shared.is_empty() {
                "different steps"
            } else if shared.iter().any(|(usual, own)| usual.ranks != own.ranks) {
                "a step on different numbers of ranks"
            } else {
                continue;
            };
            let [reference, label] = [0, side].map(|own| &self.sides[own].label);
            all.push(format!(
                "{label} and {reference} replayed {how}, so their times are not compared."
            ));
        }
        all
    }

    /// A sentence if some side's short curve keeps the others' large sizes out of a headline.
    fn small_sizes(&self) -> Option<String> {
        self.rows.iter().filter(|row| row.is_headline).find_map(|row| {
            let cells = row.cells.iter().zip(&self.sides);
            let cells = cells.filter_map(|(cell, side)| Some((cell.as_ref()?, side)));
            let (cell, side) = cells.clone().min_by_key(|(cell, _)| cell.largest_size_bytes)?;
            let most = cells.filter_map(|(cell, _)| cell.largest_size_bytes).max()?;
            let size = cell.size_bytes.filter(|size| *size < FILLS_A_LINK && most >= FILLS_A_LINK)?;
            Some(format!(
                "{} is compared at only {size}, which may not fill the link. {} was measured up to {}.",
                row.link.title(), side.label, cell.largest_size_bytes?
            ))
        })
    }

    /// Of three sides or more, a sentence for each that is the fastest in some kind of link.
    fn fastest(&self) -> Vec<String> {
        let headlines = self.rows.iter().filter(|row| row.is_headline && self.sides.len() > 2);
        let link = |row: &ScoreRow| {
            let others = self.rows.iter().filter(|other| other.link == row.link);
            match others.filter_map(|other| other.fastest).all(|side| Some(side) == row.fastest) {
                true => row.link.words().to_owned(),
                false => format!("{} ({})", row.link.words(), row.benchmark),
            }
        };
        let winners = headlines.filter_map(|row| Some((row.fastest?, link(row))));
        let mut winners = grouped(winners, |(side, _)| *side);
        winners.sort_by_key(|(_, links)| std::cmp::Reverse(links.len()));
        let sentence = |(side, links): (usize, Vec<(_, String)>)| {
            let links = Vec::from_iter(links.into_iter().map(|(_, link)| link)).join(", ");
            format!("{} is the fastest in {links}.", self.sides[side].label)
        };
        winners.into_iter().map(sentence).collect()
    }
}

fn difference(
    link: LinkKind,
    ratio: f64,
    place: &str,
    (row, cell): (&ScoreRow, &ScoreCell),
) -> String {
    let job = |cell: &ScoreCell| (cell.size_bytes, cell.hosts, cell.ranks);
    let rough = if row.cells[0].as_ref().map(job) != Some(job(cell)) {
        ", in jobs of different sizes"
    } else {
        ""
    };
    format!("{} ({}{place}{rough})", link.words(), change(ratio))
}
